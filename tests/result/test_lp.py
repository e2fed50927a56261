"""Each per-label feature ends in an LP over all gates, which HiGHS solves and the user can have."""

from pathlib import Path

import cvxpy as cp
import highspy
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import dimer
from dimer.search.local import last_lp
from tests.nets import adder, labelled, quietly, random_net


@settings(max_examples=30)
@given(
    st.integers(0, 10**6),
    st.sampled_from([[], [12], [10, 10]]),
    st.integers(2, 4),
    st.sampled_from(["relu", "tanh"]),
    st.sampled_from(["mean", "cohort", "example"]),
    st.sampled_from([{}, {}, {"cost": "count"}, {"groups": np.arange(40) // 3}, {"smoothness": 1}]),
    st.sampled_from(["joint", "joint", "layerwise"]),
)
def test_another_solver_finds_the_area(seed, hidden, classes, function, mode, gates, method):
    net = random_net(seed, [40, *hidden, classes], function)
    X, y = labelled(net, seed, 3 if mode == "example" else 40)
    X[:, :15] *= seed % 2
    options = {"reference": mode, "gates": dimer.Gates(**gates), "require_signal": False}
    method = "joint" if mode == "cohort" else method
    result = quietly(net.model(), X, y, epsilon=[0, 0.03, 0.3], method=method, **options)
    for row in result.summary.dropna().itertuples():
        problem = result.lp(row.label, row.epsilon, getattr(row, "example", None))
        assert problem.var_dict["gate"].size == (14 if "groups" in gates else 40)
        exact = row.status == "optimal"
        optimum = problem.solve(solver=cp.CLARABEL)
        assert optimum == pytest.approx(row.area, rel=1e-5 if exact else 0.02, abs=1e-7)


@pytest.mark.parametrize("widths", [[300, 2], [300, 4], [300, 20, 3]])
@pytest.mark.parametrize("mode", ["mean", "cohort"])
def test_highs_solves_the_last_lp_over_all_gates(widths, mode, monkeypatch):
    solved, solve, runs, run = [], last_lp.solve_by_pricing, [], highspy.Highs.run
    monkeypatch.setattr(highspy.Highs, "run", lambda self: runs.append(1) or run(self))

    def recording(batch, *arguments):
        solution = solve(batch, *arguments)
        solved.append((batch, solution.x.copy()))
        return solution

    monkeypatch.setattr(last_lp, "solve_by_pricing", recording)
    net = random_net(1, widths)
    quietly(net.model(), *labelled(net, 2), epsilon=0.1, reference=mode)
    batch, x = solved[-1]
    cost, rows, need, lower, upper = (part[-1] for part in batch[:5])
    gate, short = cp.Variable(300, bounds=[lower, upper]), np.max(need - rows @ x[-1], initial=0)
    best = cp.Problem(cp.Minimize(cost @ gate), [rows @ gate >= need - short])
    assert runs and cost @ x[-1] == pytest.approx(best.solve(solver=cp.CLARABEL), rel=1e-5)


@pytest.mark.parametrize("widths", [[30, 2], [30, 8, 3]])
@pytest.mark.parametrize(
    "options", [{}, {"reference": "cohort"}, {"reference": "example", "solver": "highs"}], ids=str
)
def test_without_highs_there_is_no_feature(widths, options, monkeypatch):
    def broken(self):
        raise ValueError

    monkeypatch.setattr(highspy.Highs, "run", broken)
    net = random_net(0, widths)
    with pytest.raises(dimer.DimerError, match="HiGHS failed"):
        quietly(net.model(), *labelled(net, 0), epsilon=0.1, **options)


def test_solver_highs_sends_every_step_through_it(monkeypatch):
    runs, run, counts = [], highspy.Highs.run, []
    monkeypatch.setattr(highspy.Highs, "run", lambda self: runs.append(1) or run(self))
    net = random_net(0, [30, 8, 3])
    for solver in ("auto", "highs"):
        quietly(net.model(), *labelled(net, 0), epsilon=0.1, solver=solver)
        counts.append(len(runs) - sum(counts))
    assert counts[1] > counts[0] + 10


def test_the_lp_can_be_extended_and_keeps_the_users_constraints():
    # The log-odds are 3a + 2b + c − 4, and only the label must stay.
    model, X = adder([3, 2, 1], -4).model(), np.ones((1, 3))
    problem = dimer.extract(model, X, [1], epsilon=10).lp()
    capped = [*problem.constraints, problem.var_dict["gate"][0] <= 0.5]
    assert problem.solve() == pytest.approx(1.5, rel=1e-3)
    assert cp.Problem(problem.objective, capped).solve() == pytest.approx(2, rel=1e-3)
    gates = dimer.Gates(constraints=lambda gate: [gate[0] <= 0.5])
    held = dimer.extract(model, X, [1], epsilon=10, gates=gates).lp()
    assert len(held.constraints) == 2 and held.solve() == pytest.approx(2, rel=1e-3)


def test_no_feature_has_no_lp():
    result = quietly(adder([1], -4).model(), np.ones((1, 1)), [1], epsilon=0.1)
    with pytest.raises(dimer.DimerError, match="reference_misclassified"):
        result.lp()


def test_results_of_format_version_1():
    folder = Path(__file__).parents[1] / "core" / "version_1"
    result = dimer.load_result(folder / "result.h5")
    assert result.lp(epsilon=1).solve() == pytest.approx(result.summary.area.iloc[-1], rel=0.02)
    with pytest.raises(dimer.DimerError, match="Extract again"):
        dimer.load_result(folder / "cohort.h5").lp("induced")


def test_a_stored_result_says_that_its_lp_lacks_the_constraints(tmp_path):
    gates = dimer.Gates(constraints=lambda gate: [gate[0] <= 0.5])
    result = dimer.extract(
        adder([3, 2, 1], -4).model(), np.ones((1, 3)), [1], epsilon=10, gates=gates
    )
    result.save(tmp_path / "result.h5")
    with pytest.warns(dimer.DimerWarning, match="without its constraints"):
        dimer.load_result(tmp_path / "result.h5").lp()
