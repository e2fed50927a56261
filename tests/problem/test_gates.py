"""Costs, groups and shapes, on nets whose answer is known."""

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest

import dimer
from dimer import Gates
from tests.nets import Net, adder, check_promise, labelled, quietly, random_net


def _extract(weights, bias, X, gates, hidden=False, **options):
    """The least that keeps label 1: weights·x + bias > 0."""
    net = adder(weights, bias)
    net.layers[:0] = [(np.eye(len(weights)), np.zeros(len(weights)))] * hidden
    model = net.model(np.shape(getattr(X, "X", X))[1:])
    return dimer.extract(model, X, [1], epsilon=10, gates=gates, **{"baseline": "zero"} | options)


@pytest.mark.parametrize("hidden", [False, True])
def test_counting_prefers_one_strong_input_to_many_faint_ones(hidden):
    X, weights = np.array([[4.0, 0.25, 0.25, 0.25]]), [1, 2, 2, 2]
    by_area = _extract(weights, -1.4, X, None, hidden)
    by_count = _extract(weights, -1.4, X, Gates(cost="count"), hidden)
    assert by_area.features.feature.tolist() == [1, 2, 3]
    assert by_count.features.feature.tolist() == [0]
    assert by_count.summary.area[0] == pytest.approx(0.35, rel=1e-3)


def test_costs_and_groups_by_name():
    X = pd.DataFrame([[1.0] * 4], columns=["Gata1", "Tal1", "Klf1", "Actb"])
    cost = pd.Series({"Actb": 1, "Klf1": 9, "Tal1": 0, "Gata1": 9})
    result = _extract([1, 1, 1, 1], -1.5, X, Gates(cost=cost))
    assert result.features.feature.tolist() == ["Tal1", "Actb"]
    assert result.summary.area[0] == pytest.approx(0.5, rel=1e-3)

    sets = {"Klf1": "erythroid", "Gata1": "erythroid"}
    result = _extract([1, 1.5, 1, 0], -1.9, X, Gates(groups=sets, cost="count", whole=True))
    assert result.features[["feature", "group", "area"]].to_numpy().tolist() == [
        ["Gata1", "erythroid", 0.5],
        ["Klf1", "erythroid", 0.5],
    ]


def test_which_tracks_are_enough():
    data = dimer.Dataset(np.ones((1, 3, 2)), axes={"track": ["a", "b", "c"], "offset": [-1, 0]})
    weights = [1, 1, 0, 3, 2, 0.5]
    for cost, kept in (("count", "bc"), ({"a": 1, "b": 9, "c": 1}, "ac")):
        gates = Gates(groups="track", whole=True, cost=cost)
        result = _extract(weights, -4.2 if kept == "ac" else -5.2, data, gates, baseline="zero")
        assert "".join(result.features.track.unique()) == kept
        assert result.summary.loc[0, ["status", "n_gates", "n_features"]].tolist() == [
            "optimal",
            2,
            4,
        ]


@pytest.mark.parametrize("hidden", [False, True])
def test_smoothness_prefers_a_run(hidden):
    weights, X = [0, 1.1, 0, 1.1, 0, 1.1, 0, 0, 1, 1, 1, 0], np.ones((1, 12))
    assert _extract(weights, -2.99, X, None, hidden).features.feature.tolist() == [1, 3, 5]
    smooth = _extract(weights, -2.99, X, Gates(smoothness=0.5), hidden)
    assert smooth.features.query("gate > 0.01").feature.tolist() == [8, 9, 10]


@pytest.mark.parametrize("whole", [False, True])
def test_constraints_are_met(whole):
    net = random_net(4, [20, 12, 2])
    X, y = labelled(net, 4)
    free = quietly(net.model(), X, y, epsilon=0.2, labels=[1], baseline="others")
    needed, unused = free.gate().argmax(), free.gate().argmin()
    gates = Gates(whole=whole, constraints=lambda gate: [gate[needed] == 0, gate[unused] == 1])
    result = quietly(net.model(), X, y, epsilon=0.2, labels=[1], baseline="others", gates=gates)
    check_promise(net, result, X, y)
    np.testing.assert_allclose(result.gate()[[needed, unused]], [0, 1], atol=1e-7)
    assert result.summary.area[0] > free.summary.area[0]


@pytest.mark.parametrize("whole", [False, True])
@pytest.mark.parametrize("most", [1, -1], ids=["too tight for the bound", "contradictory"])
def test_constraints_that_cannot_be_met_are_reported(most, whole):
    gates = Gates(whole=whole, constraints=lambda gate: cp.sum(gate) <= most)
    with pytest.warns(dimer.DimerWarning, match="Loosen the constraints"):
        result = _extract([1] * 14, -2.5, np.ones((1, 14)), gates)
    assert result.summary.status[0] == "constraints_unmet" and np.isnan(result.summary.area[0])


def test_a_baseline_that_breaks_the_constraints_does_not_suffice():
    result = _extract([1, 1], 5, np.ones((1, 2)), Gates(constraints=lambda gate: [gate[1] >= 0.5]))
    np.testing.assert_allclose(result.gate(), [0, 0.5], atol=1e-7)


def test_dna_is_gated_by_position_against_shuffles():
    sequence = np.eye(4)[np.random.default_rng(0).integers(4, size=30)]
    kernel = np.zeros((30, 4))
    kernel[10:14] = sequence[10:14]
    net = Net([(kernel.reshape(-1, 1), [-2.5]), ([[0, 8]], [4, 0])])
    result = dimer.extract(
        net.model((30, 4)), sequence[None], [1], epsilon=0.05, reference="example"
    )
    check_promise(net, result, sequence[None], np.array([1]))
    gate = result.gate()
    assert (gate == gate[:, :1]).all() and np.flatnonzero(gate[:, 0]).tolist() == [10, 11, 12, 13]
    assert (result.baselines().sum(axis=1) == sequence.sum(axis=0)).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cost": "size"}, "cost='size'"),
        ({"cost": [1, -1, 1]}, "cost holds -1"),
        ({"cost": [1, 1]}, r"cost has the shape \(2,\)"),
        ({"cost": {"Gata1": 1}}, "names 'Gata1'"),
        ({"groups": "track"}, "groups='track'.*'feature'"),
        ({"smoothness": -1}, "smoothness=-1"),
        ({"smoothness": 1, "groups": [0, 0, 0]}, "side by side"),
        ({"whole": "yes"}, "True or False"),
        ({"constraints": []}, "must be a function"),
        ({"constraints": lambda gate: [cp.norm(gate) <= 1]}, "linear constraints"),
        ({"constraints": lambda gate: [gate[7] == 0]}, r"shape \(3,\)"),
    ],
)
def test_bad_gates_are_named(options, message):
    with pytest.raises(dimer.DimerError, match=message):
        _extract([1, 1, 1], -1, np.ones((1, 3)), Gates(**options))


GENES = pd.DataFrame([[1.0, 1, 1, 1]], columns=["Kit", "Tal1", "Hbb", "Myc"])


def test_a_cost_for_each_numbered_group_goes_by_its_number():
    gates = Gates(groups=[1, 1, 0, 0], cost=[1, 100])
    assert _extract([1, 1, 1, 1], -1, GENES, gates).features.feature.tolist() == ["Hbb", "Myc"]


def test_gene_sets_may_list_their_genes_and_name_absent_ones():
    sets = {"stem": ["Kit", "Tal1", "Kit"], "red": ["Hbb", "Hba"]}
    with pytest.warns(dimer.DimerWarning, match="lacks: 'Hba'"):
        result = _extract([2, 2, 1, 1], -1, GENES, Gates(groups=sets))
    assert result.features[["feature", "group"]].to_numpy().tolist() == [
        ["Kit", "stem"],
        ["Tal1", "stem"],
    ]
    assert "Kit (stem)" in [text.get_text() for text in result.plot().axes[0].get_yticklabels()]


@pytest.mark.parametrize(
    ("gates", "message"),
    [
        (Gates(groups=["sets.csv"]), "'sets.csv' is not known"),
        (Gates(groups={"a": ["Kit"], "b": ["Kit", "Hbb"]}), "'Kit' in several groups"),
        (Gates(groups=["b", "b", "a", "a"], cost=[1, 2]), "no evident order"),
    ],
)
def test_doubtful_groups_are_refused(gates, message):
    with pytest.raises(dimer.DimerError, match=message):
        _extract([1, 1, 1, 1], -1, GENES, gates)


def test_layerwise_meets_constraints_that_its_boxes_rule_out():
    net = Net([([[1, 0], [0, 2]], [0, 0]), ([[0, 5], [0, 2]], [0, -1])])
    gates = Gates(constraints=lambda gate: [gate[0] == 0])
    result = dimer.extract(
        net.model(), np.ones((1, 2)), [1], epsilon=10, gates=gates, method="layerwise"
    )
    np.testing.assert_allclose(result.gate(), [0, 0.25], atol=1e-3)
