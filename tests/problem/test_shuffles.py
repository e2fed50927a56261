"""Shuffles, against counts made letter by letter and against every shuffle there is."""

from collections import Counter
from itertools import pairwise, permutations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import chisquare

import dimer
from dimer.genomics import read_sequences
from dimer.problem.shuffling import shuffles
from dimer.problem.shuffling.stream import Stream


def shuffled(data, count, seed=0, within=None, convert=np.asarray):
    places = shuffles.Places.of(data.axes, within)
    supply = Stream(data.X.reshape(len(data), 1, -1), places, seed, convert)
    others = supply.shuffles(supply.draw(np.arange(count), np.zeros(count, int), 2**20))
    return np.asarray(others).reshape(-1, count, *data.X.shape[1:])


def spelled(X):
    letters = np.array(list("ACGTN"))[np.where(X.max(axis=-1) == 1, X.argmax(axis=-1), 4)]
    return ["".join(row) for row in letters]


@settings(max_examples=40)
@given(st.text("ACGTACGTN", min_size=1, max_size=60), st.integers(0, 2**70))
def test_dinucleotides_are_kept_and_n_stays(text, seed):
    for other in spelled(shuffled(read_sequences([text]), 4, seed)[0]):
        assert Counter(pairwise(other)) == Counter(pairwise(text))
        assert [c == "N" for c in other] == [c == "N" for c in text]


@pytest.mark.parametrize("text", ["ACGTACCGA", "AACAGATAC", "TGTTCTGGC"])
def test_every_shuffle_is_equally_likely(text):
    pairs = Counter(pairwise(text))
    inner = {text[0] + "".join(p) + text[-1] for p in permutations(text[1:-1])}
    possible = {other for other in inner if Counter(pairwise(other)) == pairs}
    seen = Counter(spelled(shuffled(read_sequences([text]), 6000)[0]))
    assert seen.keys() == possible
    assert len(possible) > 3
    assert chisquare(list(seen.values())).pvalue > 1e-3


@pytest.fixture(scope="module")
def data():
    letters = np.random.default_rng(0).choice(list("ACGT"), (3, 40))
    letters[1, :5] = letters[2, 20:23] = "N"
    return read_sequences(["".join(row) for row in letters])


def test_shuffles_depend_on_the_seed_and_the_sequence_alone(data):
    together = shuffled(data, 6)
    assert np.array_equal(shuffled(data[[2, 0]], 3), together[[2, 0], :3])
    assert np.array_equal(shuffled(data.replace(X=data.X.astype(np.uint8)), 6), together)
    assert np.array_equal(shuffled(data.transpose("base", "position"), 6).mT, together)
    assert not np.array_equal(shuffled(data, 6, seed=1), together)


def test_rna_and_quarters_for_n_are_shuffled_as_dna(data):
    X = np.where(data.X.any(axis=2, keepdims=True), data.X, 0.25)
    rna = dimer.Dataset(X, axes={"position": None, "base": list("ACGU")})
    for original, others in zip(X, shuffled(rna, 5), strict=True):
        assert ((others == 0.25) == (original == 0.25)).all()
        pairs = [Counter(pairwise(text)) for text in spelled(others)]
        assert pairs == [Counter(pairwise(spelled(original[None])[0]))] * 5
        assert len(set(spelled(others))) == 5


def test_only_a_window_is_shuffled_and_all_of_it(data):
    within = np.zeros((40, 4), bool)
    within[10:30] = True
    others = shuffled(data[:1], 50, within=within.ravel())[0]
    assert np.array_equal((others != data.X[0]).any(axis=(0, 2)), within[:, 0])
    pairs = Counter(pairwise(spelled(data.X)[0]))
    assert all(Counter(pairwise(text)) == pairs for text in spelled(others))


def test_other_inputs_are_permuted_with_their_tracks_and_average_as_stated():
    X = np.random.default_rng(0).normal(size=(2, 3, 6))
    tracks = dimer.Dataset(X, axes=["track", "offset"])
    others = shuffled(tracks, 4000)
    assert sorted(map(tuple, others[1, 7].T)) == sorted(map(tuple, X[1].T))
    mean, distance = shuffles.expected(X.reshape(2, -1), shuffles.Places.of(tracks.axes))
    assert mean == pytest.approx(others.mean(axis=1).reshape(2, -1), abs=0.08)
    assert distance == pytest.approx(abs(others - X[:, None]).mean(axis=1).reshape(2, -1), abs=0.08)


def test_torch_gives_the_same_shuffles(data):
    torch = pytest.importorskip("torch")
    with_average = data.replace(X=np.r_[data.X[:2], data.X.mean(axis=0, keepdims=True) / 2 + 0.1])
    for each in (data, with_average):
        assert np.array_equal(shuffled(each, 5, convert=torch.asarray), shuffled(each, 5))


def test_shuffles_never_change_since_saved_results_rely_on_them():
    data = read_sequences(["ACGTTGCAAGGCTTACGATCNNGATTACAGT"])
    assert spelled(shuffled(data, 2, seed=7)[0]) == [
        "ATAGCAACGGTTTCGCTGACNNGTAGACATT",
        "AGGCTATTGTTCGAACGCACNNGTTACAGAT",
    ]


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.lists(st.text("ACGTACGTACGTN", min_size=90, max_size=90), min_size=2, max_size=2))
def test_few_shuffles_are_the_first_of_many(texts):
    """A few walk one by one, and many step together."""
    data = read_sequences(texts)
    assert np.array_equal(shuffled(data, 3), shuffled(data, 40)[:, :3])


def test_few_shuffles_are_the_same_in_pytorch():
    torch = pytest.importorskip("torch")
    data = read_sequences(["".join(np.random.default_rng(0).choice(list("ACGTN"), 900))])
    assert np.array_equal(shuffled(data, 3, convert=torch.tensor), shuffled(data, 40)[:, :3])
