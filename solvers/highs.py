"""Linear and mixed-integer programs, stated in cvxpy and solved by HiGHS."""

import threading
import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from dimer.errors import InputError

if TYPE_CHECKING:
    import cvxpy

# cvxpy keeps global state, and so does the filter on warnings.
_ONE_AT_A_TIME = threading.RLock()
# A limit on nodes, unlike one on time, gives the same answer on every machine.
_BRANCHING = {"presolve": "on", "mip_max_nodes": 200, "mip_rel_gap": 1e-6}
# HiGHS's tolerance, by which the bound of its branching is lowered.
_TOLERANCE = 1e-6


@dataclass(frozen=True)
class Structure:
    """What a program asks of its first variables beyond rows and a box.

    Attributes
    ----------
    size : int
        The number of those variables, G.
    neighbours : array, shape (2, pairs), optional
        Each unit of difference within a pair costs `smoothness`.
    whole : bool
        Variables are 0 or 1.
    constraints : callable, optional
        From the cvxpy variable, shape (G,), to a list of constraints.
    """

    size: int
    neighbours: np.ndarray | None = None
    smoothness: float = 0.0
    whole: bool = False
    constraints: Callable[[Any], list[Any]] | None = None

    @property
    def couples_gates(self) -> bool:
        """Whether smoothness or constraints tie one variable to another."""
        return self.neighbours is not None or self.constraints is not None

    @cached_property
    def differences(self) -> Any:
        """The sparse matrix (pairs, G) that gives the difference within each pair."""
        from scipy import sparse

        assert self.neighbours is not None
        identity = sparse.eye_array(self.size, format="csr", dtype=np.float32)
        return identity[self.neighbours[0]] - identity[self.neighbours[1]]

    def roughness(self, x: np.ndarray) -> np.ndarray:
        """The smoothness term for each x (n, G)."""
        if self.neighbours is None:
            return np.zeros(len(x))
        return self.smoothness * np.abs(self.differences @ x.T).sum(axis=0)

    def stated(self, x: Any) -> tuple[Any, list[Any]]:
        """The smoothness term and the constraints, on the cvxpy variable x."""
        import cvxpy as cp

        roughness = 0
        constraints = []
        if self.neighbours is not None:
            # |difference| = rise + fall, which needs one row a pair where cp.abs needs two.
            rise, fall = (cp.Variable(self.neighbours.shape[1], nonneg=True) for _ in range(2))
            roughness = self.smoothness * (cp.sum(rise) + cp.sum(fall))
            constraints.append(self.differences @ x == rise - fall)
        if self.whole:
            constraints.append(x == cp.Variable(self.size, boolean=True))
        return roughness, constraints + self._users(x)

    def _users(self, x: Any) -> list[Any]:
        given = self.constraints(x) if self.constraints else []
        return list(given) if isinstance(given, Iterable) else [given]

    def matrices(self) -> list[Any]:
        """`constraints` as plain numbers, which tell two functions apart. Bad ones are refused."""
        if self.constraints is None:
            return []
        import cvxpy as cp

        try:
            x = cp.Variable(self.size)
            data = cp.Problem(cp.Minimize(cp.sum(x)), self._users(x)).get_problem_data(cp.HIGHS)[0]
        except Exception as error:
            raise InputError(
                f"constraints failed on a cvxpy variable of shape ({self.size},) with "
                f"{type(error).__name__}: {error}\nIt must return a list of linear constraints, "
                "such as [cvxpy.sum(gate) <= 20, gate[:10] == 0]."
            ) from error
        keys = ("A", "b", "lower_bounds", "upper_bounds", "bool_vars_idx", "int_vars_idx")
        return [repr(data["dims"]), *(data.get(key) for key in keys)]

    def admits(self, x: np.ndarray) -> bool:
        """Whether one point (G,) meets `constraints`, which may bring variables of their own."""
        return self.is_feasible(x, x)

    def is_feasible(self, lower: Any = 0.0, upper: Any = 1.0) -> bool:
        """Whether any point in this box meets `constraints`."""
        if self.constraints is None:
            return True
        box = LP(np.ones(self.size), np.ones((1, self.size)), np.zeros(1), lower, upper)
        return solve_lp(box, Structure(self.size, constraints=self.constraints)).x is not None


class LP(NamedTuple):
    """One program over N variables, of which the last `binaries` are 0 or 1::

    minimise  cost·x   subject to  rows·x ≥ need (= need, where `equal`),  lower ≤ x ≤ upper
    """

    cost: np.ndarray  # (N,)
    rows: Any  # (R, N), dense or sparse
    need: np.ndarray  # (R,)
    lower: Any  # (N,), or one number
    upper: Any
    equal: np.ndarray | None = None  # (R,)
    binaries: int = 0

    def stated(self, structure: Structure | None = None) -> tuple["cvxpy.Problem", Any]:
        """The program in cvxpy, and its variable. The rows are its first constraints."""
        import cvxpy as cp

        # The box goes in as the variable's bounds: as constraints it would cost a row each.
        real = len(self.cost) - self.binaries
        box = [np.broadcast_to(end, len(self.cost))[:real] for end in (self.lower, self.upper)]
        x: Any = cp.Variable(real, bounds=box, name="gate")
        x = cp.hstack([x, cp.Variable(self.binaries, boolean=True)]) if self.binaries else x
        if self.equal is None:
            constraints = [self.rows @ x >= self.need]
        else:
            constraints = [self.rows[~self.equal] @ x >= self.need[~self.equal]]
            constraints.append(self.rows[self.equal] @ x == self.need[self.equal])
        objective = self.cost @ x
        if structure:
            roughness, more = structure.stated(x[: structure.size])
            objective = objective + roughness
            constraints = constraints + more
        return cp.Problem(cp.Minimize(objective), constraints), x

    def dual_bound(self, prices: np.ndarray) -> float:
        """A lower bound from any prices at all, so that it owes nothing to a solver's tolerance."""
        signed = False if self.equal is None else self.equal
        prices = np.where(signed, prices, np.maximum(prices, 0))
        reduced = self.cost - prices @ self.rows
        return prices @ self.need + reduced @ np.where(reduced < 0, self.upper, self.lower)

    def scaled(self) -> tuple["LP", np.ndarray]:
        """With each sparse row in units of its largest entry, for HiGHS's fixed tolerances."""
        from scipy import sparse

        unit = np.maximum(abs(self.rows).max(axis=1).toarray().ravel(), 1e-30)
        rows = sparse.diags_array(1 / unit) @ self.rows
        return self._replace(rows=rows, need=self.need / unit), unit


class Solved(NamedTuple):
    """What HiGHS found, wherever it stopped."""

    x: np.ndarray | None  # the best feasible point, if there is one
    prices: np.ndarray  # the rows' dual values; 0 unless a continuous program was solved
    branched: float = -np.inf  # the lower bound of the branching, for a mixed-integer program


def solve_lp(lp: LP, structure: Structure | None = None, **options: Any) -> Solved:
    """Solve a program with HiGHS, whose options these are."""
    import cvxpy as cp

    solved = Solved(None, np.zeros(len(lp.need)))
    with _ONE_AT_A_TIME, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Solution may be inaccurate")
        problem, x = lp.stated(structure)
        integer = problem.is_mixed_integer()
        # Presolve takes quadratic time on a dense row, and finds nothing to remove in these LPs.
        usual = _BRANCHING if integer else {"presolve": "off"}
        try:
            problem.solve(solver=cp.HIGHS, **(usual | options))
        except (cp.SolverError, ValueError):
            return solved
    if problem.status not in (cp.OPTIMAL, cp.USER_LIMIT):
        return solved
    highs: Any = problem.solver_stats.extra_stats
    # At a limit cvxpy fills the variables with zeros whether or not HiGHS has a point.
    if problem.status == cp.OPTIMAL or highs.primal_solution_status == 2:
        point = np.clip(x.value, lp.lower, lp.upper)
        # Rounding can leave 1e-17 where a constraint asks for 0, which would count as an open gate.
        point = np.where(point - lp.lower < 1e-15, lp.lower, point)
        if structure and structure.whole:
            point[: structure.size] = point[: structure.size].round()
        solved = solved._replace(x=point)
    if integer:
        bound = highs.mip_dual_bound
        return solved._replace(branched=bound - _TOLERANCE * (1 + abs(bound)))
    if problem.status == cp.OPTIMAL and lp.equal is None:
        solved.prices[:] = problem.constraints[0].dual_value
    elif problem.status == cp.OPTIMAL and lp.equal is not None:
        solved.prices[~lp.equal] = problem.constraints[0].dual_value
        solved.prices[lp.equal] = -problem.constraints[1].dual_value
    return solved


def bound_below(lp: LP, seconds: float, gap: float = 0.0) -> tuple[float, np.ndarray | None]:
    """A lower bound on the optimum in a finite box, valid wherever HiGHS stops, and its best point.

    Branching stops at this relative `gap`.
    """
    scaled, unit = lp.scaled()
    options = {"mip_rel_gap": gap, "mip_abs_gap": 0.0, "mip_max_nodes": 2**31 - 1}
    x, prices, branched = solve_lp(scaled, None, time_limit=max(seconds, 0.0), **options)
    return max(branched, lp.dual_bound(prices / unit)), x
