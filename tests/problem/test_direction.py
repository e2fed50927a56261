"""Gates that keep only inputs above the baseline, or only those below it."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linprog

import dimer
from dimer import Gates
from tests.nets import Net, adder, labelled, quietly, random_net

UP = Gates(direction="up")
# The inputs add 4, 3, 2 and 1, and the first and third do so by lying below zero.
X = np.array([[-1.0, 1, -1, 1]])
SUM = Net([(np.array([[-4.0], [3], [-2], [1]]), np.zeros(1))]).model()


@pytest.mark.parametrize("question", ["sufficient", "necessary"])
@pytest.mark.parametrize(
    ("direction", "gate"), [("up", [0, 2 / 3, 0, 0]), ("down", [0.75, 0, 0, 0])]
)
def test_half_of_the_effect_of_one_side(tmp_path, question, direction, gate):
    gates = Gates(direction=direction)
    dimer.extract(SUM, X, epsilon=0.5, gates=gates, question=question).save(tmp_path / "result.h5")
    result = dimer.load_result(tmp_path / "result.h5")
    np.testing.assert_allclose(result.gate(), gate, atol=1e-5)
    np.testing.assert_array_equal(result.reference(), X[0])
    np.testing.assert_array_equal(result.baseline(), 0)
    assert SUM.predict(result.array()[None])[0, 0] == pytest.approx(result.summary.output[0])
    assert result.lp().solve() == pytest.approx(sum(gate), abs=1e-4)
    assert dimer.certify(SUM, result).lower_bound[0] == pytest.approx(sum(gate), rel=0.01)


@given(st.integers(0, 1000))
def test_the_area_is_that_of_the_lp_with_the_other_side_shut(seed):
    weights, x = np.random.default_rng(seed).normal(size=(2, 8))
    x[0] = weights[0] = 9
    model = Net([(weights[:, None], np.zeros(1))]).model()
    gain = weights * x * (x > 0)
    best = linprog(abs(x), [-gain], [-0.99 * gain.sum()], bounds=(0, 1))
    result = dimer.extract(model, x[None], epsilon=0.01, gates=UP)
    assert result.summary.area[0] == pytest.approx(best.fun, rel=1e-3)


def test_an_open_group_leaves_its_other_side_at_the_baseline():
    gates = Gates(groups=[0, 0, 1, 1], whole=True, direction="up")
    result = dimer.extract(SUM, X, epsilon=0.3, gates=gates)
    assert result.array().tolist() == [0, 1, 0, 0]
    assert (result.features.feature.tolist(), result.summary.n_features[0]) == ([1], 1)
    tried = result.evaluate(SUM, baseline=0.5).query("gate == 'feature'")
    # Against 0.5 the sum is -1. The feature adds 1.5 to that, and takes it from the full 10.
    assert tried.output.tolist() == pytest.approx([0.5, 8.5])
    # The permitted inputs add 2 in all.
    assert tried.kept.iloc[0] == pytest.approx(0.75)


@pytest.mark.parametrize("reference", ["mean", "cohort", "example"])
def test_features_are_confirmed_over_several_baselines(reference):
    net = random_net(3, [12, 8, 2])
    data, y = labelled(net, 0, 40)
    stack = np.random.default_rng(1).normal(size=(3, 12)) / 3
    gates = Gates(groups=np.arange(12) // 2, direction="up")
    result = quietly(
        net.model(), data, y, epsilon=0.1, reference=reference, baseline=stack, gates=gates
    )
    kept = result.features
    assert len(kept) and (kept.reference > kept.baseline).all()
    for row in result.summary.dropna().itertuples():
        which = {"label": row.label, "example": getattr(row, "example", None)}
        own = data[y == row.label] if reference == "cohort" else result.reference(**which)[None]
        logits = net.logits(stack + result.gate(**which) * (own[:, None] - stack))
        odds = np.exp(logits[..., row.label]) / np.exp(logits).sum(axis=-1)
        assert odds.mean() == pytest.approx(row.probability)
    if reference == "cohort":
        tried = result.evaluate(net.model(), data, y).query(
            "gate == 'feature' and inputs == 'kept'"
        )
        losses = (tried.cross_entropy + tried.other_cross_entropy) / 2
        np.testing.assert_allclose(losses, result.summary.cross_entropy, rtol=1e-4)


def test_a_label_that_the_permitted_side_cannot_give():
    model = adder([-2.0, 0.1], bias=-1).model()
    with pytest.warns(dimer.DimerWarning, match="above the baseline are together not enough"):
        result = dimer.extract(model, [[-1, 1]], [1], epsilon=0.1, gates=UP)
    assert result.summary.status.tolist() == ["reference_misclassified"]


@pytest.mark.parametrize("kind", ["linear", "deep"])
@pytest.mark.parametrize("seed", range(3))
def test_every_cell_type_gets_genes_that_it_expresses(kind, seed):
    from sklearn.linear_model import LogisticRegression
    from sklearn.neural_network import MLPClassifier

    # One type is most of the cells, and one is known mostly by the genes that it lacks.
    y = np.repeat(["T", "B", "NK", "faint"], [200, 40, 30, 60])
    owner = np.repeat(["T", "B", "NK", "faint", "none"], [12, 6, 6, 3, 10])
    level = (y[:, None] == owner) * np.where(owner == "faint", 1, 3)
    noise = np.random.default_rng(seed).normal(0, 0.4, level.shape)
    cells = pd.DataFrame((level + noise).clip(0)).add_prefix("gene")
    deep = MLPClassifier([16], solver="lbfgs", alpha=1, tol=0.01, random_state=seed)
    fitted = (LogisticRegression() if kind == "linear" else deep).fit(cells, y)
    gates = Gates(cost="count", whole=True, direction="up")
    result = dimer.extract(dimer.from_sklearn(fitted), cells, y, epsilon=0.5, gates=gates)
    found = result.features
    assert set(found.label) == set(y)
    assert (pd.Series(owner, cells.columns)[found.feature].to_numpy() == found.label).all()
    for label in set(y):
        ends = pd.DataFrame([result.baseline(label), result.array(label)], columns=cells.columns)
        assert (fitted.predict(ends) == label).tolist() == [False, True]


def test_what_has_no_direction_is_refused():
    with pytest.raises(dimer.DimerError, match="'up', 'down'"):
        Gates(direction="high")
    with pytest.raises(dimer.DimerError, match="needs a fixed baseline"):
        dimer.extract(random_net(0, [20, 1]).model(), np.eye(4)[[[0, 1, 2, 3, 3]]], gates=UP)
    with pytest.raises(dimer.DimerError, match="needs a classifier"):
        dimer.extract(SUM, X, baseline="matched")
