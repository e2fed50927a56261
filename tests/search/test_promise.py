"""Every feature meets its bound on an independent forward pass, in every mode."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import dimer
from tests.nets import adder, check_promise, labelled, quietly, random_net

seeds = st.integers(0, 10**6)
nets = st.builds(
    lambda seed, inputs, hidden, classes, function, scale: random_net(
        seed, [inputs, *hidden, classes], function, scale
    ),
    seeds,
    st.integers(3, 16),
    st.lists(st.integers(4, 10), max_size=2),
    st.integers(2, 4),
    st.sampled_from(["relu", "tanh", "sigmoid"]),
    st.sampled_from([1.0, 3.0, 8.0]),
)
slacks = st.lists(st.sampled_from([0, 1e-12, 1e-4, 0.01, 0.1, 0.5, 10]), min_size=1, max_size=4)
baselines = st.sampled_from(["zero", "mean", "others", "one", "stack"])


def _baseline(name, X):
    return {"one": X[0] / 2 + 1, "stack": X[:3] / 2 + 1}.get(name, name)


@pytest.mark.parametrize("reference", ["mean", "cohort", "example"])
@given(nets, seeds, slacks, baselines)
def test_the_promise_holds(reference, net, seed, epsilon, baseline):
    X, y = labelled(net, seed, 8 if reference == "example" else 40)
    baseline = _baseline(baseline, X)
    result = quietly(net.model(), X, y, epsilon=epsilon, reference=reference, baseline=baseline)
    check_promise(net, result, X, y)


@pytest.mark.parametrize("reference", ["mean", "example"])
@settings(max_examples=10)
@given(nets, seeds, slacks)
def test_the_promise_holds_against_shuffles(reference, net, seed, epsilon):
    X, y = labelled(net, seed, 6)
    result = quietly(net.model(), X, y, epsilon=epsilon, reference=reference, baseline="shuffle")
    check_promise(net, result, X, y)
    example = 0 if reference == "example" else None
    shuffles = result.baselines(y[0], example)
    assert np.allclose(np.sort(shuffles), np.sort(result.reference(y[0], example)))


@settings(max_examples=12)
@given(
    nets,
    seeds,
    st.sampled_from(["mean", "cohort", "example"]),
    st.sampled_from([{"whole": True}, {"smoothness": 0.5}, {"cost": "count"}, {"groups": 2}]),
)
def test_the_promise_holds_for_shaped_gates(net, seed, reference, shape):
    X, y = labelled(net, seed, 3 if reference == "example" else 30)
    if "groups" in shape:
        shape = {"groups": np.arange(X.shape[1]) // 2}
    gates = dimer.Gates(**shape)
    result = quietly(net.model(), X, y, epsilon=[0.01, 0.2], reference=reference, gates=gates)
    check_promise(net, result, X, y)


@pytest.mark.parametrize("widths", [[12, 2], [12, 4], [12, 8, 3]])
def test_highs_gives_the_same_areas_as_the_knapsack(widths):
    net = random_net(1, widths)
    X, y = labelled(net, 1)
    sort, highs = (
        quietly(net.model(), X, y, epsilon=[0.01, 0.2], solver=solver)
        for solver in ("auto", "highs")
    )
    check_promise(net, highs, X, y)
    np.testing.assert_allclose(highs.summary.area, sort.summary.area, rtol=1e-3)
    assert sort.summary.area.max() > 0


def test_the_order_of_the_slacks_does_not_matter():
    net = random_net(2, [20, 12, 3])
    X, y = labelled(net, 2)
    one, other = (
        quietly(net.model(), X, y, epsilon=e) for e in ([0.3, 0, 0.02], [0, 0.02, 0.3, 0])
    )
    pd.testing.assert_frame_equal(one.summary, other.summary, check_exact=True)
    pd.testing.assert_frame_equal(one.features, other.features, check_exact=True)


@pytest.mark.parametrize("epsilon", [0.003, 0.1])
def test_a_large_cohort_comes_near_the_optimum_of_a_convex_case(epsilon):
    from scipy.optimize import minimize

    random = np.random.default_rng(0)
    weights, X = random.normal(size=40) / 2, random.normal(size=(3000, 40))
    y = 1 * (X @ weights + random.logistic(size=3000) > 0)
    share = 1 / (2 * np.bincount(y)[y])
    cost = share @ np.abs(X)

    def loss(gate):
        return share @ np.logaddexp(0, (1 - 2 * y) * (X @ (gate * weights)))

    bound = {"type": "ineq", "fun": lambda gate: 100 * (loss(1) + epsilon - loss(gate))}
    best = minimize(cost.dot, np.ones(40), bounds=[(0, 1)] * 40, constraints=bound)
    options = {"epsilon": epsilon, "reference": "cohort", "labels": [1]}
    result = quietly(adder(weights).model(), X, y, **options)
    assert best.success and loss(result.gate(1)) <= loss(1) + epsilon + 1e-12
    assert result.summary.area[0] == pytest.approx(best.fun, rel=0.005)


def test_a_cohort_larger_than_a_batch_is_confirmed_whole(monkeypatch):
    monkeypatch.setattr(dimer.Model, "batch_size", 500)
    net = random_net(3, [10, 8, 3], scale=4)
    X, y = labelled(net, 3, 1500)
    result = quietly(net.model(), X, y, epsilon=0.1, reference="cohort")
    check_promise(net, result, X, y)
    assert (result.summary.n_pairs == 1500).all() and (result.summary.area_fraction < 0.9).all()


def test_a_sure_cohort_with_a_few_errors_stays_small_at_no_slack():
    # Damping the one input that counts softens the errors, so a tenth of it loses nothing.
    random = np.random.default_rng(0)
    X = random.normal(size=(2000, 12))
    y = 1 * (X[:, 0] > 0)
    X[:, 0] += 2 * y - 1
    y[:3] = 1 - y[:3]
    net = adder(np.r_[40, np.zeros(11)])
    result = quietly(net.model(), X, y, epsilon=0, reference="cohort", labels=[1])
    check_promise(net, result, X, y)
    assert result.gate(1)[0] < 0.1 and not result.gate(1)[1:].any()
