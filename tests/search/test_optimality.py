"""Areas against optima found on paper, by a convex solver, by a MILP and by enumeration."""

import itertools

import cvxpy as cp
import numpy as np
import pytest
from scipy.special import log_softmax

import dimer
from tests.nets import adder, labelled, least_area, quietly, random_net


def _least_odds(net, reference, label, epsilon):
    allowed = epsilon - log_softmax(net.logits(reference))[label]
    return max(-np.log(np.expm1(allowed)), 1e-4)


def test_a_net_solved_on_paper():
    # The log-odds are 3a + 2b + c − 1, so 5 on the reference. To reach 2.5, open a and b / 4.
    epsilon = np.log1p(np.exp(-2.5)) - np.log1p(np.exp(-5))
    result = dimer.extract(adder([3, 2, 1], -1).model(), np.ones((1, 3)), [1], epsilon=epsilon)
    row = result.summary.iloc[0]
    assert (row.status, row.n_features) == ("optimal", 2)
    np.testing.assert_allclose(result.array(1, epsilon), [1, 0.25, 0], atol=1e-8)
    np.testing.assert_allclose([row.area, row.area_fraction, row.price], [1.25, 1.25 / 3, 0.5])
    np.testing.assert_allclose(result.features.score, [1.5, 1])


@pytest.mark.parametrize("reference", ["mean", "example"])
@pytest.mark.parametrize(("seed", "classes"), [(0, 2), (1, 3), (2, 5), (3, 10)])
def test_one_layer_equals_a_convex_solve(seed, classes, reference):
    net = random_net(seed, [60, classes], scale=3)
    X, y = labelled(net, seed, 200 if reference == "mean" else 4)
    kernel, bias = net.layers[0]
    result = quietly(net.model(), X, y, epsilon=[0.003, 0.1, 3], reference=reference)
    solved = result.summary.query("status != 'baseline_suffices'")
    assert set(solved.status) == {"optimal"}
    for row in solved.itertuples():
        mean = result.reference(row.label, getattr(row, "example", None))
        gate = cp.Variable(60, bounds=[0, 1])
        logits = cp.multiply(gate, mean) @ kernel + bias
        leads = logits[row.label] - logits[np.arange(classes) != row.label]
        odds = -np.log(np.expm1(row.reference_cross_entropy + row.epsilon))
        bound = [cp.log_sum_exp(-leads) <= -odds, leads >= 1e-4]
        best = cp.Problem(cp.Minimize(np.abs(mean) @ gate), bound).solve(solver=cp.CLARABEL)
        assert row.area == pytest.approx(best, rel=1e-5, abs=1e-6)


@pytest.mark.parametrize("effort", [1, 4])
@pytest.mark.parametrize("seed", range(8))
def test_joint_is_within_half_a_percent_of_a_milp(seed, effort):
    net = random_net(seed, [30, 10, 2])
    X, y = labelled(net, seed)
    result = quietly(net.model(), X, y, epsilon=[0.01, 0.1], effort=effort)
    solved = result.summary.query("status == 'verified'")
    assert len(solved)
    for row in solved.itertuples():
        mean, lead = X[y == row.label].mean(axis=0), np.where(np.arange(2) == row.label, 1, -1)
        best = least_area(net, 0 * mean, mean, lead, _least_odds(net, mean, row.label, row.epsilon))
        assert best * (1 - 1e-3) <= row.area <= best * 1.005


@pytest.mark.parametrize(
    ("inputs", "status", "excess"), [(8, "optimal", 1e-9), (15, "verified", 0.1)]
)
@pytest.mark.parametrize("seed", range(3))
def test_whole_gates_against_enumeration(seed, inputs, status, excess):
    net = random_net(seed, [inputs, 8, 2])
    X, y = labelled(net, seed)
    result = quietly(
        net.model(), X, y, epsilon=0.05, gates=dimer.Gates(whole=True), baseline="others"
    )
    choices = np.array(list(itertools.product([0, 1], repeat=inputs)))
    solved = result.summary.query("area > 0")
    assert set(solved.status) == {status}
    for row in solved.itertuples():
        mean, others = X[y == row.label].mean(axis=0), X[y != row.label].mean(axis=0)
        logits = net.logits(others + choices * (mean - others))
        odds = logits[:, row.label] - logits[:, 1 - row.label]
        best = (
            choices[odds >= _least_odds(net, mean, row.label, 0.05)] @ np.abs(mean - others)
        ).min()
        assert best - 1e-9 <= row.area <= best * (1 + excess)
        assert set(result.gate(row.label)) <= {0, 1}
