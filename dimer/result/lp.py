"""A feature's last LP, for the user to read, extend and solve."""

from typing import TYPE_CHECKING, Any

import numpy as np

from dimer.errors import InputError, warn
from dimer.problem.features import BASELINE_SUFFICES, STATUSES, LastLP
from dimer.problem.gates import neighbours
from dimer.problem.intake import model_for
from dimer.result import lookup
from dimer.search.local.last_lp import finish_by_cuts, lps_at, trusted_radius
from dimer.search.local.steps import KNAPSACK, Cuts, StepSolver
from dimer.solvers import LP, Structure

if TYPE_CHECKING:
    import cvxpy

    from dimer.result.result import Result


def last_lp(result: "Result", row: int, constraints: Any) -> "cvxpy.Problem":
    """See `Result.lp`. `constraints` is the user's function, if the result still has it."""
    import cvxpy as cp
    from scipy import sparse

    status = result.found.figures["status"][row]
    if not result.found.present[row]:
        raise InputError(
            f"There is no feature here (status {list(STATUSES)[status]}), and so no LP. Choose a "
            "row of `summary` that has an area."
        )
    if result.settings.get("constrained") and constraints is None:
        warn(
            "This result was stored without its constraints, which are a function, so the LP lacks "
            "them. Add them again: cvxpy.Problem(lp.objective, lp.constraints + yours(gate))."
        )
    cost = result.tasks.costs(np.array([row // len(result.epsilons)]))
    gate = lookup.gates(result, np.array([row]))
    if status == BASELINE_SUFFICES:
        last = LastLP(rows=np.zeros(cost.shape), need=np.zeros(1), centre=gate[0], radius=1.0)
    else:
        last = result.found.lps[row] or _posed_again(result, row, gate)

    # Its gates may be only those that change something.
    numbers = np.arange(len(last.centre)) if last.gates is None else last.gates
    placing = sparse.eye_array(result.tasks.gate_count, format="csr")[numbers]
    rows = sparse.csr_array(last.rows, dtype=float) @ placing
    centre = last.centre @ placing
    structure = _as_constraints(result, gate, constraints)
    radius = last.radius
    if np.isnan(radius):
        # Gates that cost nothing need a trifle, for the knapsack's sake.
        positive = np.maximum(cost, 1e-12 * cost.min(initial=1, where=cost > 0))
        cut = Cuts(rows.toarray()[None], last.need[None])
        solver = StepSolver(structure is not None, structure)
        radius = trusted_radius(positive, gate, cut, solver)[0, 0]
    problem, x = LP(cost[0], rows, last.need, 0.0, 1.0).stated(structure)
    near = [x >= centre - radius, x <= centre + radius] if radius < 1 else []
    return cp.Problem(problem.objective, [*problem.constraints, *near])


def _posed_again(result: "Result", row: int, gate: np.ndarray) -> LastLP:
    """The LP at a feature's own gates, for those found in bulk or stored without theirs."""
    if result.mode == "cohort":
        raise InputError(
            "This cohort was stored without its LP, and its examples are not kept. Extract again."
        )
    task, place = divmod(row, len(result.epsilons))
    model = model_for(lookup.model_of(result), result.axes)
    problem = lookup.posed(result, model, np.array([task]))
    batch = problem.batch(np.zeros(1, int), result.epsilons[[place]])
    if model.is_linear and problem.target.is_concave and not result.settings.get("shaped"):
        return finish_by_cuts(batch, gate, KNAPSACK, skips_highs=False).lps[0]
    return lps_at(gate, batch.tangent(gate))[0]


def _as_constraints(result: "Result", gate: np.ndarray, constraints: Any) -> Structure | None:
    """The user's constraints, and smoothness as "no rougher than the feature is"."""
    import cvxpy as cp

    users = Structure(result.tasks.gate_count, constraints=constraints)
    if not result.settings.get("smoothness"):
        return users if constraints else None
    first, second = neighbours(result.tasks.gate_map, result.axes)
    edges = np.abs(gate[0, first] - gate[0, second]).sum()

    def stated(x: "cvxpy.Variable") -> list[Any]:
        _, own = users.stated(x)
        return [cp.norm1(x[first] - x[second]) <= edges, *own]

    return Structure(result.tasks.gate_count, constraints=stated)
