"""Features against shuffles: on nets solved on paper, and on shuffles that dimer did not make."""

import shutil
from importlib import import_module
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from threadpoolctl import threadpool_limits

import dimer
from dimer import Gates
from dimer.genomics import read_sequences
from dimer.network import Builder, backend
from dimer.search.sampled import ranking
from dimer.search.sampled.sampler import Sampler

sampled_solve = import_module("dimer.search.sampled.solve")
MOTIF, LENGTH = "GTCACGTG", 60
QUESTIONS = ("sufficient", "necessary")


def detector(kind, sign=1):
    """The best match to the motif, less 5 and at least 0: as a number, or as a label's logit."""
    build = Builder((LENGTH, 4))
    matches = build.conv("input", read_sequences([MOTIF]).X[0][..., None], bias=[-5.0])
    best = build.reshape(build.pool(matches, "max", (LENGTH - len(MOTIF) + 1,)), (1,))
    best = build.activation(best, "relu")
    if kind == "number":
        return dimer.Model(build.graph(build.dense(best, [[sign * 2.0]], [1.0])))
    logits = build.dense(best, [[0, 3.0, 0.5]], [0, -5.0, -2.0])
    return dimer.Model(build.graph(build.softmax(logits)), classes=["free", "bound", "other"])


def planted(count, starts=(20,), seed=0):
    letters = np.random.default_rng(seed).choice(list("ACGT"), (count, LENGTH))
    for start in starts:
        letters[:, start : start + len(MOTIF)] = list(MOTIF)
    return read_sequences(["".join(row) for row in letters])


def extract(model, data, **options):
    return dimer.extract(model, data, **({"reference": "example", "epsilon": 0.1} | options))


def positions(result, example=0, epsilon=None):
    return np.flatnonzero(result.gate(epsilon=epsilon, example=example)[:, 0]).tolist()


def walked(sequence, count, random):
    """Dinucleotide shuffles by another method: random walks, of which dead ends are thrown away."""
    bases, walks = sequence.argmax(axis=1).tolist(), []
    exits = [[b for a, b in pairwise(bases) if a == base] for base in range(4)]
    while len(walks) < count:
        left, walk = [random.permutation(each).tolist() for each in exits], bases[:1]
        while left[walk[-1]]:
            walk.append(left[walk[-1]].pop())
        walks += [walk] * (len(walk) == len(bases))
    return np.eye(4)[walks]


@pytest.mark.parametrize(("kind", "sign"), [("number", 1), ("number", -1), ("classes", 1)])
def test_the_sufficient_feature_is_the_motif(kind, sign):
    # One base less loses a third of the match on three backgrounds in four.
    result = extract(detector(kind, sign), planted(3))
    assert [positions(result, n) for n in range(3)] == [list(range(20, 28))] * 3
    assert result.summary.status.eq("verified").all()
    assert result.features.gate.eq(1).all()


@pytest.mark.parametrize("kind", ["number", "classes"])
def test_two_copies_are_both_necessary_and_one_is_sufficient(kind):
    data = planted(10, starts=(8, 40))
    removed, kept = (extract(detector(kind), data, question=q) for q in QUESTIONS[::-1])
    on = np.array(
        [[removed.gate(example=n)[a : a + 8, 0].sum() for a in (8, 40)] for n in range(10)]
    )
    assert (on > 0).all()
    assert on.sum() > 0.75 * removed.summary.n_gates.sum()
    assert kept.summary.n_gates.median() == 8


@pytest.mark.parametrize("question", QUESTIONS)
@pytest.mark.parametrize("whole", [None, False])
def test_the_bound_holds_on_other_shuffles_and_the_summary_on_its_own(question, whole):
    random, build = np.random.default_rng(1), Builder((LENGTH, 4))
    hidden = build.activation(
        build.conv("input", random.normal(size=(5, 4, 6)), bias=[-2.0] * 6), "relu"
    )
    total = build.dense(build.reshape(hidden, (56 * 6,)), random.normal(size=(56 * 6, 1)))
    model, data = dimer.Model(build.graph(total)), planted(40)
    data = read_sequences(
        [
            "".join(np.array(list("ACGT"))[x.argmax(1)])
            for x in data.X[np.argsort(model.predict(data)[:, 0])[:3]]
        ]
    )
    result = extract(model, data, epsilon=0.3, question=question, gates=Gates(whole=whole))
    assert result.summary.status.eq("verified").all()
    assert result.features.gate.eq(1).all() == (whole is None)

    def kept(row, baselines):
        reference, gate = data.X[row.example], result.gate(example=row.example)
        x = baselines + (gate if question == "sufficient" else 1 - gate) * (reference - baselines)
        full, none, some = (model.predict(each)[:, 0] for each in (reference[None], baselines, x))
        share = (some - none).mean() / (full - none).mean()
        error = (some - none - share * (full - none)).std(ddof=1) / abs((full - none).mean())
        return share, error / len(baselines) ** 0.5

    for row in result.summary.itertuples():
        own = kept(row, result.baselines(example=row.example))
        assert own == pytest.approx((row.kept, row.standard_error), abs=1e-4)
        share, _ = kept(row, walked(data.X[row.example], 1500, random))
        lost = 1 - share if question == "sufficient" else share
        assert 0.05 < lost <= 0.3


def test_an_effect_within_its_sampling_error_is_none():
    model = detector("number")
    with pytest.warns(dimer.DimerWarning, match="no effect"):
        result = extract(model, read_sequences(["AT" * 30, "N" * 60]))
    assert result.summary.status.eq("baseline_suffices").all()


def test_answers_depend_on_the_seed_alone(monkeypatch):
    model, data = detector("classes"), planted(5, starts=(8, 40))
    options = {"question": "necessary", "epsilon": [0.05, 0.3]}

    def gates(result, ids=range(5)):
        return [positions(result, n, epsilon) for n in ids for epsilon in (0.05, 0.3)]

    first = gates(extract(model, data, **options))
    assert gates(extract(model, data[::-1], **options)) == first
    assert gates(extract(model, data[[3]], **options), [3]) == first[6:8]
    assert gates(extract(model, data, seed=1, **options)) != first
    monkeypatch.setattr(backend, "_PROCESSOR_ROOM", 2**21)
    assert gates(extract(model, data, **options)) == first


def test_area_never_grows_along_the_default_sweep():
    result = extract(
        detector("classes"), planted(2, starts=(8, 40)), epsilon=None, question="necessary"
    )
    areas = result.summary.area.to_numpy().reshape(2, -1)
    assert (np.diff(areas) <= 0).all()
    assert (areas[:, 0] > areas[:, -1]).all()


def test_costs_groups_and_windows_choose_between_copies():
    model, data = detector("number"), planted(1, starts=(8, 40))
    for start, dear in ((8, slice(30, None)), (40, slice(30))):
        cost = np.ones(LENGTH)
        cost[dear] = 5
        assert positions(extract(model, data, gates=Gates(cost=cost))) == list(
            range(start, start + 8)
        )
    tens = np.arange(LENGTH).repeat(4).reshape(-1, 4) // 10
    assert positions(extract(model, planted(1, (28,)), gates=Gates(groups=tens))) == [
        *range(20, 40)
    ]

    # The second copy is outside the window, so it stays, and the first adds nothing to it.
    with pytest.warns(dimer.DimerWarning, match="no effect"):
        extract(model, data, gates=Gates(within=(0, 30)))
    one = planted(1)
    result = extract(model, one, gates=Gates(within=(20, 50)))
    assert positions(result) == list(range(20, 28))
    moved = (result.baselines() != one.X[0]).any(axis=(0, 2))
    assert np.flatnonzero(moved).tolist() == list(range(20, 50))


def test_shaped_gates_are_confirmed():
    model, data = detector("number"), planted(1, starts=(8, 40))
    for banned, start in ((slice(30), 40), (slice(30, None), 8)):
        gates = Gates(constraints=lambda gate, banned=banned: [gate[banned] == 0])
        assert positions(extract(model, data, gates=gates, effort=0.5)) == list(
            range(start, start + 8)
        )
    with pytest.warns(dimer.DimerWarning, match="constraints"):
        none = extract(model, data, gates=Gates(constraints=lambda g: [g.sum() <= 3]), effort=0.3)
    assert none.summary.status.item() == "constraints_unmet"
    smooth = extract(model, planted(1), question="necessary", gates=Gates(smoothness=2), effort=0.5)
    assert set(np.diff(positions(smooth))) == {1}
    assert smooth.summary.kept.item() <= 0.1


@pytest.mark.parametrize(
    "options", [{"reference": "cohort"}, {"reference": "mean"}, {"method": "layerwise"}]
)
def test_other_modes_and_methods_find_an_aligned_motif(options):
    X = np.r_[planted(30).X, planted(30, starts=(), seed=1).X]
    data = dimer.Dataset(X, np.repeat(["bound", "free"], 30))
    data = data[:1] if "method" in options else data
    result = extract(detector("classes"), data, labels="bound", **options)
    assert np.flatnonzero(result.gate()[:, 0]).tolist() == list(range(20, 28))
    assert result.summary.standard_error.notna().all()
    assert 0 < result.lp().solve() <= result.summary.area.item() + 1e-6


def test_shuffled_tracks_get_fractions_that_hold_exactly():
    # The mean shuffle is known, and the net is linear, so the share kept is known too.
    random, build = np.random.default_rng(0), Builder((2, 30))
    weights, X = random.normal(size=(60, 1)), random.normal(size=(1, 2, 30))
    X += 2 * weights.reshape(X.shape)
    model = dimer.Model(build.graph(build.dense(build.reshape("input", (60,)), weights)))
    result = extract(model, dimer.Dataset(X, axes=["track", "offset"]), baseline="shuffle")
    gains = weights.reshape(2, 30) * (X[0] - X[0].mean(axis=1, keepdims=True))
    assert 0.9 <= (gains * result.gate()).sum() / gains.sum() < 0.96
    assert result.summary.area_fraction.item() < 0.7


def test_results_are_saved_resumed_evaluated_and_posed_as_programs(tmp_path, monkeypatch):
    model, data = detector("number"), planted(2)
    options = {"gates": Gates(within=(5, 55)), "seed": 2**70, "checkpoint": tmp_path / "blocks"}
    result = extract(model, data, **options)
    result.save(tmp_path / "result.h5")
    loaded = dimer.load_result(tmp_path / "result.h5")
    assert np.array_equal(loaded.select(example=1).baselines(), result.baselines(example=1))
    pd.testing.assert_frame_equal(loaded.features, result.features)
    assert result.features.groupby("example").area.sum().tolist() == pytest.approx(
        result.summary.area
    )

    trials = loaded.evaluate(model).set_index(["gate", "inputs"]).sort_index()
    assert trials.holds["feature", "kept"].all()
    assert not trials.holds["random", "kept"].any()
    assert loaded.lp(example=0).solve() <= result.summary.area[0] + 1e-6
    assert len(loaded.hidden)
    stable = dimer.stability(model, data[:1], epsilon=0.1, n=2)
    assert stable.frequency.eq(1).all()

    monkeypatch.setattr(Sampler, "outputs", None)
    pd.testing.assert_frame_equal(extract(model, data, **options).summary, result.summary)
    shutil.rmtree(tmp_path / "blocks")
    with pytest.raises(TypeError):
        extract(model, data, **options)


@pytest.mark.parametrize("baseline", [None, "zero"])
def test_torch_finds_what_numpy_finds(baseline):
    pytest.importorskip("torch")
    model, data = detector("classes"), planted(3)
    here, there = (extract(model, data, baseline=baseline, device=d) for d in (None, "cpu"))
    pd.testing.assert_frame_equal(here.summary, there.summary, rtol=1e-3, atol=1e-6)
    with pytest.raises(dimer.DimerError, match="device='abacus'"):
        extract(model, data, device="abacus")


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("number", {"question": "necessary", "gates": Gates(within=(5, 50), whole=False)}),
        ("classes", {"reference": "cohort", "labels": "bound"}),
        ("classes", {"epsilon": [0.1, 0.2]}),
    ],
)
def test_the_ranking_keeps_its_arrays_on_the_device(monkeypatch, kind, options):
    """PyTorch's meta device holds no values, and refuses any tensor that is not on it."""
    pytest.importorskip("torch")
    fetched = []

    def to_host(_, values):
        assert values.device.type == "meta"
        fetched.append(tuple(values.shape))
        return np.ones(values.shape)

    monkeypatch.setattr(backend.TorchBackend, "to_host", to_host)
    data = planted(4).replace(y=["bound", "free"] * 2)
    calls = []
    monkeypatch.setattr(sampled_solve, "rank", lambda *a: calls.append(a) or ranking.rank(*a))
    extract(detector(kind), data if "labels" in options else data[::2], effort=0.2, **options)
    sampler, target, required, effort = calls[0]
    there = Sampler(backend.TorchBackend(detector(kind), "meta"), sampler.tasks, sampler.settings)
    ranking.rank(there, target, required, effort)
    # A step reads back the network's outputs alone. Scores and gates come once for each slack.
    assert sum(shape[-1] >= LENGTH for shape in fetched) == 2 * len(required)


def test_a_label_that_the_shuffles_have_gets_an_empty_feature_on_all_of_them():
    model, data = detector("classes"), planted(2, starts=(), seed=3).replace(y=["free"] * 2)
    with pytest.warns(dimer.DimerWarning):
        result = extract(model, data, epsilon=1.0)
    assert result.summary.status.eq("baseline_suffices").all()
    wanted = [model.predict(result.baselines(example=n))[:, 0].mean() for n in range(2)]
    assert result.summary.probability.tolist() == pytest.approx(wanted, abs=1e-5)


def test_a_deep_net_s_answers_depend_on_neither_threads_nor_other_sequences():
    random, build = np.random.default_rng(0), Builder((LENGTH, 4))
    x = "input"
    for shape in ((7, 4, 64), (11, 64, 64)):
        x = build.conv(x, random.normal(size=shape) / 8, padding="same")
        x = build.activation(build.pool(x, "max", 2), "relu")
    model = dimer.Model(build.graph(build.dense(build.flatten(x), random.normal(size=(960, 1)))))
    data, found = planted(3), []
    for threads, rows in ((1, [0, 1, 2]), (2, [2, 1, 0]), (2, [1])):
        with threadpool_limits(threads):
            summary = extract(model, data[rows], effort=0.25).summary.set_index("example")
        found.append(summary.loc[1, ["n_gates", "kept", "standard_error"]].tolist())
    assert found[0] == found[1] == found[2] and 0 < found[0][0] < LENGTH
