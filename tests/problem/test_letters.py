"""Sequences in plain arrays, in other alphabets and orders, and against their other alleles."""

from collections import Counter

import h5py
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib import pyplot

import dimer
from dimer import DimerError, DimerWarning, genomics
from dimer.genomics.sequences import bases
from dimer.network import Builder
from dimer.problem.baselines.alleles import check_unshifted

PROTEIN = "ARNDCQEGHILKMFPSTWYV"
QUICK = {"epsilon": 0.1, "effort": 0.25}


def text_of(seed, length, alphabet="ACGT"):
    return "".join(np.random.default_rng(seed).choice(list(alphabet), length))


def one_hot(texts, alphabet="ACGT"):
    return np.array([[[letter == each for each in alphabet] for letter in t] for t in texts], float)


def finder(word, length, alphabet="ACGT"):
    """One number: about 0.73 for each copy of the word, and a little for a partial one."""
    build = Builder((length, len(alphabet)))
    match = build.conv("input", 2 * one_hot([word], alphabet)[0, :, :, None], [1.0 - 2 * len(word)])
    flat = build.flatten(build.activation(match, "sigmoid"))
    return dimer.Model(build.graph(build.dense(flat, np.ones((length - len(word) + 1, 1)))))


@pytest.mark.parametrize(
    "ambiguous", [[0.5, 0, 0.5, 0], [0, 0.33, 0.33, 0.33], [1, 0, 1, 0], [1, 1, 1, 1], [0] * 4]
)
def test_an_ambiguous_base_leaves_an_array_dna_and_stays_in_place(ambiguous):
    X = one_hot([text_of(0, 14) + "GATACAGC" + text_of(1, 18)])
    X[0, 3] = ambiguous
    result = dimer.extract(finder("GATACAGC", 40), X, **QUICK)
    assert (result.baselines()[:, 3] == ambiguous).all()
    assert result.runs()["sequence"].tolist() == ["GATACAGC"]
    assert bases.spelled(bases.letters_of(result)[0])[3] == "N"
    figure = result.plot()
    assert figure.axes[0].get_ylabel() == "kept"
    pyplot.close(figure)


@pytest.mark.parametrize("alphabet", ["ACGT", "ACGTN", PROTEIN, PROTEIN + "X"])
@pytest.mark.parametrize("length", [4, 20, 50])
def test_one_hot_arrays_are_sequences_in_both_layouts_and_with_padding(alphabet, length):
    X = one_hot([text_of(seed, length, alphabet) for seed in range(9)], alphabet)
    assert list(dimer.Dataset(X).axes) == ["position", "base"]
    assert list(dimer.Dataset(X.mT.astype(bool)).axes) == ["base", "position"]
    padded = np.pad(X, ((0, 0), (0, 3 * length), (0, 0)))
    assert list(dimer.Dataset(padded).axes) == ["position", "base"]


def test_peaks_and_pictures_are_no_sequences():
    random = np.random.default_rng(0)
    blocks = np.zeros((8, 4, 60))
    blocks[np.arange(8), np.arange(8) % 4, 10:25] = 1
    sparse = [random.random((8, 4, 60)) < share for share in (0.02, 0.25, 0.6)]
    for X in (blocks, *sparse, random.random((8, 20, 20)), np.zeros((8, 20, 20))):
        assert dimer.Dataset(X).kind == "image"


@pytest.fixture(scope="module")
def protein():
    texts = [text_of(n, 9, PROTEIN) + "RGDWC" + text_of(9, 16, PROTEIN) + "-" * 10 for n in (1, 2)]
    return finder("RGDWC", 40, PROTEIN), one_hot(texts, PROTEIN)


def test_protein_is_permuted_without_its_padding_and_spelled_in_its_own_letters(protein, tmp_path):
    model, X = protein
    model = model.replace(input_axes={"position": range(40), "base": list(PROTEIN)})
    dimer.extract(model, X, **QUICK).save(tmp_path / "r.h5")
    result = dimer.load_result(tmp_path / "r.h5")
    others = result.baselines(example=0)
    assert (others.sum(axis=1) == X[0].sum(axis=0)).all()
    assert not others[:, 30:].any()
    assert (others != X[0]).any(axis=(0, 2))[:30].all()
    assert result.runs()[["from", "sequence"]].to_numpy().tolist() == [[9, "RGDWC"]] * 2
    kept = result.features.query("reference == 1 and example == 0")
    assert "".join(kept["base"]) == "RGDWC"
    pyplot.close(result.plot())
    with pytest.raises(DimerError, match="DNA or RNA"):
        genomics.motifs(result)


def test_residues_without_names_are_not_guessed(protein):
    result = dimer.extract(*protein, **QUICK)
    with pytest.warns(DimerWarning, match="no names"):
        assert result.runs()[["from", "sequence"]].to_numpy().tolist() == [[9, "XXXXX"]] * 2


def test_a_result_that_names_no_rule_has_the_shuffles_of_the_first(protein, tmp_path):
    data = dimer.Dataset(protein[1], axes={"position": None, "base": list(PROTEIN)})
    dimer.extract(protein[0], data, **QUICK).save(tmp_path / "old.h5")
    with h5py.File(tmp_path / "old.h5", "r+") as file:
        del file.attrs["shuffle_rule"]
    dimer.load_result(tmp_path / "old.h5").save(tmp_path / "again.h5")
    others = dimer.load_result(tmp_path / "again.h5").baselines(example=0)
    assert (others[..., PROTEIN.index("R")] == data.X[0, :, PROTEIN.index("R")]).all()


def test_a_model_that_orders_its_letters_agct(tmp_path):
    texts = [text_of(n, 15) + "GGATCACG" + text_of(n + 9, 17) for n in range(6)]
    model = finder("GGATCACG", 40, "AGCT")
    model.replace(input_axes={"position": range(40), "base": list("AGCT")}).save(tmp_path / "m.h5")
    model = dimer.load_model(tmp_path / "m.h5")
    for X in (genomics.read_sequences(texts), one_hot(texts, "AGCT")):
        assert model.predict(X).min() > 0.7
        result = dimer.extract(model, X, **QUICK)
        assert result.runs()["sequence"].tolist() == ["GGATCACG"] * 6
        assert genomics.motifs(result).summary["consensus"].tolist() == ["GGATCACG"]
        assert result.evaluate(model)["kept"].iloc[0] > 0.9


@pytest.mark.parametrize("within", [None, (10, 30)])
def test_the_baseline_is_the_mean_of_the_shuffles_even_in_a_repeat(within):
    X = one_hot(["TG" * 9 + "GATCAC" + "TG" * 8, text_of(0, 18) + "GATCAC" + text_of(1, 16)])
    result = dimer.extract(finder("GATCAC", 40), X, gates=dimer.Gates(within=within), **QUICK)
    for example in (0, 1):
        mean = result.baselines(example=example).mean(axis=0)
        np.testing.assert_allclose(result.baseline(example=example), mean, atol=1e-12)
        rows = result.features[result.features["example"] == example]
        listed = mean[rows["position"], ["ACGT".index(base) for base in rows["base"]]]
        np.testing.assert_allclose(rows["baseline"], listed, atol=1e-6)


def check(example, baselines, alphabet="ACGT"):
    data = dimer.Dataset(one_hot([example], alphabet))
    check_unshifted(data, one_hot(baselines, alphabet).reshape(1, len(baselines), -1))


@settings(max_examples=150, derandomize=True)
@given(
    seed=st.integers(0, 10**6),
    at=st.integers(20, 150),
    size=st.integers(1, 30),
    anchor=st.sampled_from(["left", "right", "padded"]),
    alphabet=st.sampled_from(["ACGT", PROTEIN]),
)
def test_any_indel_is_refused_in_either_allele(seed, at, size, anchor, alphabet):
    genome = text_of(seed, 300, alphabet)
    deleted = genome[: 50 + at] + genome[50 + at + size :]
    windows = {
        "left": deleted[50:250],
        "right": deleted[50 - size : 250 - size],
        "padded": deleted[50 : 250 - size] + "-" * size,
    }
    for pair in ((genome[50:250], windows[anchor]), (windows[anchor], genome[50:250])):
        with pytest.raises(DimerError, match=r"insertion or a deletion.*variants"):
            check(pair[0], [pair[1]], alphabet)


@settings(max_examples=150, derandomize=True)
@given(seed=st.integers(0, 10**6), at=st.integers(5, 100), size=st.integers(1, 90))
def test_substitutions_and_backgrounds_are_no_indels(seed, at, size):
    text = text_of(seed, 200)
    check(text, [text[:at] + text_of(seed + 1, size) + text[at + size :]])
    scattered = np.random.default_rng(seed).random(200) < size / 400
    check(text, ["".join(np.where(scattered, list(text_of(seed + 1, 200)), list(text)))])
    check(text, [text_of(seed + 1, 200)])


def test_a_site_that_is_moved_and_shuffles_of_a_repeat_are_no_indels():
    text = text_of(0, 120)
    site = "CCGCGAGGTGGCAG"
    check(text[:20] + site + text[34:], [text[:80] + site + text[94:]])
    data = genomics.read_sequences(["CA" * 30 + "GATAAG" + "CA" * 27], negatives=20)
    assert len(Counter(row.tobytes() for row in data.X)) > 10
    for shuffle in data.X[1:]:
        check_unshifted(data[:1], np.stack([shuffle, data.X[1]]).reshape(1, 2, -1))


def test_extract_explains_a_substitution_and_refuses_a_deletion():
    left, right = text_of(0, 30), text_of(1, 30)
    model = finder("GATACAGC", 68)
    X = one_hot([left + "GATACAGC" + right] * 2)
    others = one_hot([left + "GATTCAGC" + right, left + "GATCAGC" + right + "A"])
    result = dimer.extract(model, X[:1], baseline=others[:1, None], epsilon=0.1)
    assert result.runs()[["from", "to"]].to_numpy().tolist() == [[33, 34]]
    with pytest.raises(DimerError, match=r"example 1 .*shifted by 1 from the position 34"):
        dimer.extract(model, X, baseline=others[:, None], epsilon=0.1)
    with pytest.raises(DimerError, match="variants"):
        dimer.extract(model, X, baseline=others[1], epsilon=0.1)
