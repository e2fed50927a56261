"""The four targets, against a forward pass and solvers that are not dimer's."""

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import log_softmax, logsumexp

import dimer
from tests.nets import Net, labelled, least_area, quietly, random_net

QUESTIONS = ["sufficient", "necessary"]
MODES = ["mean", "cohort", "example"]


def _case(seed, widths, count=40, function="relu"):
    net = random_net(seed, widths, function)
    X, y = labelled(net, seed, count)
    return net, X, y if widths[-1] > 1 else 1 * (net.logits(X)[:, 0] > 0)


def _as_row(net, question, label, epsilon, reference, baseline):
    """For one output or two: the ends, and the bound as weights·outputs ≥ need."""
    shut, opened = (baseline, reference) if question == "sufficient" else (reference, baseline)
    low, high = net.logits(shut), net.logits(opened)
    if len(low) == 1:
        sign = np.sign(high - low)
        return shut, opened, sign, (sign * (high - epsilon * (high - low)))[0]
    winner = label if question == "sufficient" else 1 - label
    odds = -np.log(np.expm1(epsilon - log_softmax(high)[winner]))
    return shut, opened, np.where(np.arange(2) == winner, 1, -1), max(odds, 1e-4)


@pytest.mark.parametrize("question", QUESTIONS)
@pytest.mark.parametrize("outputs", [1, 2])
@pytest.mark.parametrize("hidden", [[], [8]])
@pytest.mark.parametrize("mode", ["mean", "example"])
def test_areas_equal_an_independent_solve(question, outputs, hidden, mode):
    net, X, y = _case(outputs, [20, *hidden, outputs], 40 if mode == "mean" else 5)
    options = {"question": question, "reference": mode, "baseline": "others"}
    result = quietly(net.model(), X, y, epsilon=[0.02, 0.2], **options)
    solved = result.summary.query("area > 0")
    assert len(solved) > 1 and set(solved.status) == {"verified" if hidden else "optimal"}
    proof = dimer.certify(net.model(), result.select(epsilon=0.2)) if mode == "mean" else None
    for row in solved.itertuples():
        example = getattr(row, "example", None)
        ends = result.reference(row.label, example), result.baseline(row.label, example)
        best = least_area(net, *_as_row(net, question, row.label, row.epsilon, *ends))
        excess = 1e-6 if not hidden else 0.005 if mode == "mean" else 0.1
        assert best * (1 - 1e-4) <= row.area <= best * (1 + excess)
        if proof is not None and row.epsilon == 0.2:
            bound = proof.lower_bound[proof.label == row.label].item()
            assert 0.99 * best <= bound <= best * (1 + 1e-4)
        optimum = result.lp(row.label, row.epsilon, example).solve(solver=cp.CLARABEL)
        assert optimum == pytest.approx(row.area, rel=0.02 if hidden else 1e-6)


@pytest.mark.parametrize("seed", range(4))
def test_losing_one_of_several_labels_takes_the_cheapest_rival(seed):
    net, X, y = _case(seed, [25, 5], 200)
    result = quietly(net.model(), X, y, epsilon=50, question="necessary", baseline="others")
    proof = dimer.certify(net.model(), result)
    for row in result.summary.query("area > 0").itertuples():
        ends, unit = (result.reference(row.label), result.baseline(row.label)), np.eye(5)
        rivals = [rival for rival in range(5) if rival != row.label]
        best = min(least_area(net, *ends, unit[r] - unit[row.label], 1e-4) for r in rivals)
        assert row.area == pytest.approx(best, rel=2e-3)
        assert proof.lower_bound[row.Index] == pytest.approx(best, rel=2e-3)


@pytest.mark.parametrize("question", QUESTIONS)
@settings(max_examples=40)
@given(
    st.integers(0, 10**6),
    st.sampled_from([[], [7], [6, 5]]),
    st.integers(1, 3),
    st.sampled_from(["relu", "tanh"]),
    st.sampled_from(MODES),
    st.sampled_from(["others", "stack", "paired"]),
    st.sampled_from([{}, {}, {"whole": True}, {"smoothness": 0.3}, {"within": (2, 11)}]),
    st.sampled_from(["joint", "joint", "layerwise"]),
)
def test_the_promise_holds(question, seed, hidden, outputs, function, mode, kind, gates, method):
    net, X, y = _case(seed, [14, *hidden, outputs], 4 if mode == "example" else 16, function)
    if outputs > 1 and question == "sufficient" and mode == "cohort":
        mode = "mean"
    given = np.random.default_rng(seed).normal(size=(len(X) if kind == "paired" else 1, 2, 14))
    options = {"question": question, "reference": mode, "gates": dimer.Gates(**gates)}
    options |= {"baseline": kind if kind == "others" else given, "epsilon": [0, 0.1, 0.6]}
    result = quietly(net.model(), X, y, method="joint" if mode == "cohort" else method, **options)
    for row in result.summary.itertuples():
        example = getattr(row, "example", None)
        rows = np.flatnonzero(y == row.label) if example is None else [example]
        b = X[y != row.label].mean(axis=0)[None, None] if kind == "others" else given
        r, b = X[rows, None], b[rows] if kind == "paired" else b
        r, b = (r.mean(axis=0), b.mean(axis=0)) if mode == "mean" else (r, b)
        r, b = (end.reshape(-1, 14) for end in np.broadcast_arrays(r, b))
        b = np.where(np.isin(np.arange(14), range(2, 11)), b, r) if "within" in gates else b
        gate = result.gate(row.label, row.epsilon, example)
        x = b + gate * (r - b) if question == "sufficient" else r + gate * (b - r)
        if mode != "cohort":
            found = result.array(row.label, row.epsilon, example)
            np.testing.assert_allclose(found, x.mean(axis=0), atol=1e-12)
        if outputs == 1:
            at_x, at_r, at_b = (net.logits(each).mean() for each in (x, r, b))
            np.testing.assert_allclose(
                [at_x, at_r, at_b],
                [row.output, row.reference_output, row.baseline_output],
                atol=1e-9,
            )
            if not np.isnan(row.kept):
                assert row.kept == pytest.approx((at_x - at_b) / (at_r - at_b), abs=1e-6)
                assert (row.kept if question == "necessary" else 1 - row.kept) <= row.epsilon + 1e-9
            continue
        logs = [log_softmax(net.logits(each), axis=1) for each in (x, r, b)]
        has = [logsumexp(each, axis=0).argmax() == row.label for each in logs]
        assert (row.status == "reference_misclassified") == (not has[1])
        if has[1] and question == "sufficient":
            assert has[0] and (logs[1] - logs[0])[:, row.label].mean() <= row.epsilon + 1e-9
        elif has[1] and has[2]:
            assert row.status == "baseline_suffices"
        elif has[1]:
            rest = [logsumexp(np.delete(each, row.label, axis=1), axis=1).mean() for each in logs]
            assert not has[0] and rest[2] - rest[0] <= row.epsilon + 1e-9


def test_the_necessary_feature_finds_what_is_redundant():
    # The output is max(a, b) − 2c, and either of a and b is enough.
    net = Net([([[1, 0, 0], [-1, 1, 0], [0, 0, 1]], [0, 0, 0]), ([[1], [1], [-2]], [0])])
    X = np.array([[1.0, 0.9, 0]])
    kept, removed = (dimer.extract(net.model(), X, epsilon=0.1, question=q) for q in QUESTIONS)
    assert kept.summary.n_features[0] == 1 and removed.features.feature.tolist() == [0, 1]
    np.testing.assert_allclose(removed.array(), [0.1, 0.1, 0], atol=5e-3)
    np.testing.assert_allclose(removed.features.removed, [0.9, 0.8], atol=5e-3)
    assert "removed" in repr(removed) and removed.summary.inputs[0] == "removed"


def test_an_effect_may_lower_the_output_or_be_nil():
    model, X = Net([([[-3], [-1], [1]], [10])]).model(), np.array([[1.0, 1, 1], [0, 1, 1]])
    with pytest.warns(dimer.DimerWarning, match="no effect to lose"):
        summary = dimer.extract(model, X, epsilon=0.5).summary
    assert summary.status.tolist() == ["optimal", "baseline_suffices"]
    figures = summary.loc[0, ["area", "output", "reference_output", "baseline_output", "kept"]]
    np.testing.assert_allclose(figures.to_numpy(float), [0.5, 8.5, 7, 10, 0.5])


def test_a_continuous_y_gives_its_top_and_bottom_quarters():
    X = np.random.default_rng(0).normal(size=(40, 3))
    model, order = Net([([[2], [0.1], [0]], [0])]).model(), np.argsort(X[:, 0])
    result = dimer.extract(model, X, X[:, 0], epsilon=0.1)
    assert result.labels.tolist() == ["high", "low"] and result.counts.tolist() == [10, 10]
    np.testing.assert_allclose(result.reference("high"), X[order[30:]].mean(axis=0))
    np.testing.assert_allclose(result.reference("low"), X[order[:10]].mean(axis=0))
    assert len(dimer.extract(model, X, X[:, 0], epsilon=0.1, reference="example").summary) == 40
    assert dimer.stability(model, X, X[:, 0], epsilon=0.1, n=3).frequency.tolist() == [1, 1]


def test_a_stack_with_a_row_for_each_example_must_say_what_it_is():
    model, X = Net([([[1], [1]], [0])]).model(), np.array([[1.0, 2], [3, 5]])
    alleles = np.array([[0.0, 2], [3, 1]])
    with pytest.raises(dimer.DimerError, match=r"baseline\[:, None\].*baseline\[None\]"):
        dimer.extract(model, X, baseline=alleles)
    with pytest.raises(dimer.DimerError, match="stacks for 3 examples"):
        dimer.extract(model, X, baseline=np.zeros((3, 1, 2)))
    paired = dimer.extract(model, X, epsilon=0, baseline=alleles[:, None])
    assert paired.features[["example", "feature"]].to_numpy().tolist() == [[0, 0], [1, 1]]
    np.testing.assert_array_equal(paired.select(example=1).baselines(), alleles[1:])
    shared = dimer.extract(model, X[::-1] + 1, epsilon=0, baseline=alleles[None])
    np.testing.assert_array_equal(shared.baselines(example=1), alleles)


@pytest.mark.parametrize("question", QUESTIONS)
@pytest.mark.parametrize("outputs", [1, 3])
@pytest.mark.parametrize("mode", MODES)
def test_saving_and_checkpoints_keep_everything(question, outputs, mode, tmp_path):
    net, X, y = _case(4, [12, 6, outputs], 18)
    options = {"epsilon": [0.05, 0.3], "question": question, "reference": mode}
    options |= {"baseline": -X[:, None], "gates": dimer.Gates(within=(1, 11))}
    result = quietly(net.model(), X, y, **options, checkpoint=tmp_path / "blocks")
    result.save(tmp_path / "result.h5")
    resumed = quietly(net.model(), X, y, **options, checkpoint=tmp_path / "blocks")
    row = result.summary.query("area > 0").iloc[-1]
    which = row.label, row.epsilon, row.get("example")
    for other in (dimer.load_result(tmp_path / "result.h5"), resumed):
        for table in ("summary", "features", "hidden"):
            pd.testing.assert_frame_equal(getattr(other, table), getattr(result, table))
        assert other.question == question
        assert other.lp(*which).solve(solver=cp.CLARABEL) == pytest.approx(row.area, rel=0.02)


def test_evaluate_gives_the_share_of_the_effect_on_other_examples():
    model, random = Net([([[3], [1], [0]], [5])]).model(), np.random.default_rng(0)
    X, unseen = random.random((2, 30, 3))
    result = dimer.extract(model, X, epsilon=0.5, reference="cohort")
    table = result.evaluate(model, unseen).query("gate == 'feature'")
    share = (unseen * result.gate()).mean(axis=0) @ [3, 1, 0] / (unseen.mean(axis=0) @ [3, 1, 0])
    np.testing.assert_allclose(table.kept, [share, 1 - share], rtol=1e-5)


@pytest.mark.parametrize("question", QUESTIONS)
def test_evaluate_tries_an_examples_gate_on_new_baselines(question):
    model, X = Net([([[3], [1]], [0])]).model(), np.ones((1, 2))
    result = dimer.extract(model, X, epsilon=0.25, question=question)
    inputs = "kept" if question == "sufficient" else "removed"
    asked = f"gate == 'feature' and inputs == '{inputs}'"
    # The first input has 3 of 4 of the effect against zero, but 3 of 6 against (0, −2).
    for baseline, holds, share in ((0, True, 0.75), ([0, -2], False, 0.5)):
        row = result.evaluate(model, baseline=baseline).query(asked).iloc[0]
        assert row.holds == holds
        assert row.kept == pytest.approx(share if question == "sufficient" else 1 - share)
    with pytest.raises(dimer.DimerError, match="Pass baseline="):
        result.evaluate(model)


@pytest.mark.parametrize(
    "within",
    [(0, 200), slice(0, 200), [False, True, True, False], {"offset": [0, 100, 100]}],
    ids=str,
)
def test_a_window_leaves_the_rest_as_it_is(within):
    axes = {"track": ["a", "b"], "offset": [-100, 0, 100, 200]}
    data, model = (
        dimer.Dataset(np.ones((1, 2, 4)), axes=axes),
        Net([(np.c_[1:9], [0])]).model((2, 4)),
    )
    result = dimer.extract(model, data, epsilon=0.5, baseline=0, gates=dimer.Gates(within=within))
    # The window's weights are 2, 3, 6 and 7, and half of their sum is 7 and a third of 6.
    np.testing.assert_allclose(result.array(), [[1, 0, 0, 1], [1, 1 / 3, 1, 1]], atol=1e-7)


@pytest.mark.parametrize("within", [(5, 2), [True], {"gene": (0, 1)}, "promoter"], ids=str)
def test_a_bad_window_is_named(within):
    with pytest.raises(dimer.DimerError, match="within"):
        dimer.extract(
            random_net(0, [6, 1]).model(), np.ones((1, 6)), gates=dimer.Gates(within=within)
        )


def test_an_effect_that_is_only_rounding_is_nil():
    result = quietly(Net([([[1], [1], [-1]], [0])]).model(), [[0.1, 0.2, 0.3]], epsilon=0.1)
    assert result.summary.loc[0, ["status", "area"]].tolist() == ["baseline_suffices", 0]


def test_opposing_inputs_give_a_margin_even_at_no_slack():
    # The reference adds 3 − 2. To keep that, a third of the first input is enough.
    model = Net([([[3], [-2]], [-2000])]).model()
    result = dimer.extract(model, [[2001, 2001]], epsilon=0, baseline=2000)
    np.testing.assert_allclose(result.gate(), [1 / 3, 0], atol=0.01)


def test_counts_are_continuous_and_tied_zeros_are_low():
    X = np.random.default_rng(0).random((200, 2))
    model, counts = Net([([[1], [0]], [0])]).model(), (100 * X[:, 0] ** 3).astype(int)
    assert quietly(model, X, counts, epsilon=0.1).labels.tolist() == ["high", "low"]
    mostly_zero = np.where(X[:, 0] > 0.9, X[:, 0], 0)
    result = quietly(model, X, mostly_zero, epsilon=0.1)
    assert result.counts.to_dict() == {"high": (X[:, 0] > 0.9).sum(), "low": (X[:, 0] <= 0.9).sum()}
    with pytest.raises(dimer.DimerError, match="their labels"):
        result.evaluate(model, X)


def test_paired_baselines_stay_with_their_examples():
    # Only the first input differs from an example's own baseline.
    X = np.random.default_rng(0).normal(size=(30, 3))
    model, y = Net([([[1], [5], [5]], [0])]).model(), np.arange(30) % 2
    own = (X - [1, 0, 0])[:, None]
    for stack in (own, tuple(own)):
        table = dimer.stability(model, X, y, epsilon=0.1, baseline=stack, reference="cohort", n=3)
        assert table.feature.tolist() == [0, 0]
    cohort = dimer.extract(model, X, y, epsilon=0.1, baseline=own, reference="cohort")
    with pytest.raises(dimer.DimerError, match="own baseline"):
        cohort.evaluate(model, X, y)
    each = dimer.extract(model, X, y, epsilon=0.1, baseline=own, reference="example", labels=[1])
    kept = each.evaluate(model, baseline=own).query("gate == 'feature' and inputs == 'kept'").kept
    np.testing.assert_allclose(kept, np.full(15, 0.9))
