from importlib import import_module

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, sparse

import dimer
from dimer.network import Builder, Model
from dimer.solvers.packing import solve_packing
from tests.proofs import nets

EPSILONS = [0, 1e-12, 0.05, 10]
KINDS = [*nets.CHAINS, *nets.SMOOTH]


def run(model, X, y, **options):
    options = {"epsilon": EPSILONS, "reference": "example", "method": "layerwise"} | options
    return nets.extract(model, X, y, **options)


def assert_promise(model, result):
    summary = result.summary.dropna(subset="area")
    assert len(summary)
    for row in summary.itertuples():
        key = {"label": row.label, "example": getattr(row, "example", None)}
        gate = result.gate(epsilon=row.epsilon, **key)
        ends = result.reference(**key), result.baselines(**key)
        nets.assert_accepted(model, row.label, row.epsilon, gate, *ends)
    areas = result.summary.area.to_numpy().reshape(-1, len(result.epsilons))
    assert not (np.diff(areas) > 0).any()


@settings(max_examples=40)
@given(
    st.sampled_from(KINDS),
    st.integers(0, 10_000),
    st.sampled_from([2, 4]),
    st.sampled_from([3.0, 800.0]),
    st.sampled_from(["auto", "highs"]),
)
def test_the_promise_holds_on_random_chains(kind, seed, classes, sharpness, solver):
    model, X, y = nets.random_case(kind, seed, classes, sharpness, examples=1)
    assert_promise(model, run(model, X, y, solver=solver))


@pytest.mark.parametrize("kind", KINDS)
def test_the_boxes_are_sound_before_any_mending(kind, monkeypatch):
    margins = []

    def unmended(batch, gate, settings):
        margins.extend(batch.margin(batch.problem.achieved(batch.task, gate)))
        return gate

    monkeypatch.setattr(import_module("dimer.search.layerwise.solve"), "_confirmed", unmended)
    result = run(*nets.random_case(kind, 1, classes=3, examples=2), epsilon=[0.01, 0.5])
    assert min(margins) > -1e-5
    assert result.summary.area_fraction.min() < 1


def paper_model():
    """z = 3·relu(x₀ + x₁) + relu(2·x₂) − 2, beside a ReLU that is dead."""
    build = Builder((3,))
    x = build.dense("input", [[1, 0, -1], [1, 0, -1], [0, 2, -1]], [0, 0, -1])
    x = build.dense(build.activation(x, "relu"), [[3], [1], [-5]], [-2])
    return Model(build.graph(build.activation(x, "sigmoid")))


def test_a_net_solved_on_paper():
    # On (1, 1, 1), z = 6. For z ≥ 5 the top LP keeps the first unit's 2 and 1 of the second's 2.
    epsilon = np.logaddexp(0, -5) - np.logaddexp(0, -6)
    result = run(paper_model(), np.ones((1, 3)), [1], epsilon=epsilon, reference="mean")
    np.testing.assert_allclose(result.gate(), [1, 1, 0.5], atol=1e-6)
    assert result.summary.status.tolist() == ["verified"]


def test_costs_and_groups_shape_the_last_lp():
    # The label alone asks for x₀ + x₁ ≥ 2/3.
    arguments = {"model": paper_model(), "X": np.ones((1, 3)), "y": [1], "epsilon": 10}
    cheap = run(**arguments, gates=dimer.Gates(cost=[5, 1, 1])).gate()
    tied = run(**arguments, gates=dimer.Gates(groups=[0, 0, 1])).gate()
    whole = run(**arguments, gates=dimer.Gates(cost=[1, 5, 1], whole=True)).gate()
    barred = run(**arguments, gates=dimer.Gates(constraints=lambda gate: [gate[0] <= 0.5])).gate()
    np.testing.assert_allclose(cheap, [0, 2 / 3, 0], atol=1e-3)
    np.testing.assert_allclose(tied, [1 / 3, 1 / 3, 0], atol=1e-3)
    assert whole.tolist() == [1, 0, 0]
    assert barred[0] <= 0.5 + 1e-9 and barred.sum() == pytest.approx(2 / 3, abs=1e-3)


def test_constraints_that_cannot_be_met_give_no_feature():
    gates = dimer.Gates(constraints=lambda gate: [gate <= 0.01])
    result = run(paper_model(), np.ones((1, 3)), [1], gates=gates)
    assert set(result.summary.status) == {"constraints_unmet"}


@pytest.mark.parametrize(
    "options",
    [
        {"baseline": np.random.default_rng(0).normal(size=(3, 3, 4, 1)) / 5},
        {"baseline": "shuffle", "epsilon": [0.1]},
        {"gates": dimer.Gates(smoothness=0.5)},
        {"gates": dimer.Gates(cost="count", groups=np.arange(12) // 2, whole=True)},
        {"reference": "mean", "baseline": -0.2},
    ],
)
def test_the_promise_holds_in_other_modes(options):
    model, X, y = nets.random_case("pooled", 3, examples=2)
    assert_promise(model, run(model, X, y, **options))


def test_one_layer_gives_the_exact_lp():
    model, X, y = nets.random_case(lambda build, random: "input", 0, examples=1)
    result = run(model, X, y, epsilon=0.1)
    sign, x = 2 * y[0] - 1, X.ravel()
    shut, *opened = sign * np.diff(model.logits(np.r_[[0 * x], np.diag(x)])).ravel()
    level = -np.log(np.expm1(result.summary.reference_cross_entropy[0] + 0.1))
    exact = optimize.linprog(np.abs(x), [shut - np.array(opened)], [shut - level], bounds=(0, 1))
    assert result.summary.area[0] == pytest.approx(exact.fun, rel=1e-5)
    assert result.summary.status[0] == "optimal"


def test_the_order_of_slacks_does_not_matter():
    case = nets.random_case("relu", 5, classes=3)
    assert run(*case).summary.equals(run(*case, epsilon=EPSILONS[::-1]).summary)


@pytest.mark.parametrize(
    ("body", "options", "named"),
    [
        ("residual", {}, "'shortcut' .add. joins"),
        (nets.mlp("gelu"), {}, "gelu.* is neither"),
        ("relu", {"reference": "cohort"}, "cohort"),
    ],
)
def test_other_networks_and_cohorts_are_refused_by_name(body, options, named):
    with pytest.raises(dimer.DimerError, match=f'{named}.*method="joint"'):
        run(*nets.random_case(body, 0, examples=40), **options)


def test_rows_added_on_demand_reach_the_optimum_of_all_rows():
    random = np.random.default_rng(0)
    rows = sparse.random_array((3000, 60), density=0.1, random_state=random, format="csr")
    rows.data -= 0.3
    cost, slack = random.random(60) + 0.1, random.random(3000)
    x, *_ = solve_packing(cost, rows, slack)
    exact = optimize.linprog(-cost, rows, slack, bounds=(0, 1))
    assert cost @ (1 - x) == pytest.approx(-exact.fun, rel=1e-6)


@settings(max_examples=8, deadline=None, derandomize=True)
@given(st.integers(0, 2**32), st.floats(0, 0.6), st.floats(0, 3))
def test_gates_freed_on_demand_reach_the_optimum_of_all_gates(seed, looseness, spread):
    random = np.random.default_rng(seed)
    rows, cost = random.normal(0.3, 1, (6, 9000)), random.lognormal(0, spread, 9000)
    slack = looseness * random.random(6) * rows.clip(min=0).sum(axis=1)
    x, *_ = solve_packing(cost, sparse.csr_array(rows), slack)
    exact = optimize.linprog(-cost, rows, slack, bounds=(0, 1), options={"presolve": False})
    assert (rows @ (1 - x) <= slack + 1e-5).all()
    assert cost @ x == pytest.approx(cost.sum() + exact.fun, rel=1e-6, abs=1e-6)
