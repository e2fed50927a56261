"""A feature's last LP, for the user to read, extend and solve."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from dimer.errors import InputError, warn
from dimer.network import Model
from dimer.problem.features import BASELINE_SUFFICES, STATUSES, LastLP
from dimer.problem.gates import neighbours
from dimer.problem.tasks import model_for
from dimer.result.index import Index, posed
from dimer.search.local.last_lp import finish_by_cuts, lps_at, trusted_radius
from dimer.search.local.steps import KNAPSACK, Cuts, StepSolver
from dimer.solvers import LP, Structure

if TYPE_CHECKING:
    import cvxpy


def last_lp(
    sweep: Index, row: int, model: Callable[[], Model], settings: dict[str, Any], constraints: Any
) -> "cvxpy.Problem":
    """See `Result.lp`. `model` is called only where the LP was not kept."""
    import cvxpy as cp
    from scipy import sparse

    status, task = sweep.found.figures["status"][row], np.array([row // len(sweep.epsilons)])
    if not sweep.found.present[row]:
        raise InputError(
            f"There is no feature here (status {list(STATUSES)[status]}), and so no LP. Choose a "
            "row of `summary` that has an area."
        )
    if settings.get("constrained") and constraints is None:
        warn(
            "This result was stored without its constraints, which are a function, so the LP lacks "
            "them. Add them again: cvxpy.Problem(lp.objective, lp.constraints + yours(gate))."
        )
    cost, gate = sweep.tasks.gate_map.cost(sweep.ends(task).spread), sweep.gates(np.array([row]))
    last = sweep.found.lps[row]
    if status == BASELINE_SUFFICES:
        last = LastLP(np.zeros(cost.shape), np.zeros(1), gate[0], 1.0)
    last = last or _posed_again(sweep, row, model(), settings)

    # Its gates may be only those that change something.
    numbers = np.arange(len(last.centre)) if last.gates is None else last.gates
    placing = sparse.eye_array(sweep.size, format="csr")[numbers]
    rows, centre = sparse.csr_array(last.rows, dtype=float) @ placing, last.centre @ placing
    structure, radius = _as_constraints(sweep, gate, settings, constraints), last.radius
    if np.isnan(radius):
        # Gates that cost nothing need a trifle, for the knapsack's sake.
        positive = np.maximum(cost, 1e-12 * cost.min(initial=1, where=cost > 0))
        cut = Cuts(rows.toarray()[None], last.need[None])
        solver = StepSolver(structure is not None, structure)
        radius = trusted_radius(positive, gate, cut, solver)[0, 0]
    problem, x = LP(cost[0], rows, last.need, 0.0, 1.0).stated(structure)
    near = [x >= centre - radius, x <= centre + radius] if radius < 1 else []
    return cp.Problem(problem.objective, [*problem.constraints, *near])


def _posed_again(sweep: Index, row: int, model: Model, settings: dict[str, Any]) -> LastLP:
    """The LP at a feature's own gates, for those found in bulk or stored without theirs."""
    if sweep.tasks.mode == "cohort":
        raise InputError(
            "This cohort was stored without its LP, and its examples are not kept. Extract again."
        )
    task, place = divmod(row, len(sweep.epsilons))
    model = model_for(model, sweep.tasks.references.axes)
    problem, gate = posed(sweep, model, np.array([task])), sweep.gates(np.array([row]))
    batch = problem.batch(np.zeros(1, int), sweep.epsilons[[place]])
    if model.is_linear and problem.target.is_concave and not settings.get("shaped"):
        return finish_by_cuts(batch, gate, KNAPSACK, in_bulk=False).lps[0]
    return lps_at(gate, batch.tangent(gate))[0]


def _as_constraints(
    sweep: Index, gate: np.ndarray, settings: dict[str, Any], constraints: Any
) -> Structure | None:
    """The user's constraints, and smoothness as "no rougher than the feature is"."""
    import cvxpy as cp

    users = Structure(sweep.size, constraints=constraints)
    if not settings.get("smoothness"):
        return users if constraints else None
    first, second = neighbours(sweep.tasks.gate_map, sweep.tasks.references.axes)
    edges = np.abs(gate[0, first] - gate[0, second]).sum()
    return Structure(
        sweep.size,
        constraints=lambda x: [cp.norm1(x[first] - x[second]) <= edges, *users.stated(x)[1]],
    )
