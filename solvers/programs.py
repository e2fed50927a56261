"""Many small dense LPs, handed to HiGHS as the diagonal blocks of one."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dimer.errors import DimerError
from dimer.solvers.highs import LP, Structure, solve_lp
from dimer.solvers.records import pick, put, stack

# Small programs share one call, which spreads cvxpy's fixed cost. The simplex method's time grows
# faster than the size, so large ones do not.
_VARIABLES_PER_CALL = 4000
# HiGHS drops entries below 1e-9, so a higher cost changes nothing, and some versions fail on it.
_MOST_COST = 1e9
# HiGHS's own tolerance on a reduced cost.
_TOLERANCE = 1e-7


class Programs(NamedTuple):
    """n independent LPs, each over G variables with R rows::

        minimise    cost·x + penalty·shortfall
        subject to  rows·x + shortfall ≥ need,  lower ≤ x ≤ upper,  shortfall ≥ 0

    The shortfall makes every program feasible: where the box cannot meet the rows, the solution
    comes as close as is worth the penalty. Costs are positive.
    """

    cost: np.ndarray  # (n, G)
    rows: np.ndarray  # (n, R, G)
    need: np.ndarray  # (n, R)
    lower: np.ndarray  # (n, G)
    upper: np.ndarray  # (n, G)
    penalty: np.ndarray  # (n,)

    def worth(self, prices: np.ndarray) -> np.ndarray:
        """Each variable's worth to the rows at these prices; shape (n, G)."""
        return (prices[:, None] @ self.rows)[:, 0]

    def dual_bound(self, prices: np.ndarray) -> np.ndarray:
        """A lower bound on the cost of meeting the rows, valid for any prices ≥ 0; shape (n,)."""
        reduced = self.cost - self.worth(prices)
        corner = np.where(reduced < 0, self.upper, self.lower)
        return np.vecdot(prices, self.need) + np.vecdot(reduced, corner)


class Solution(NamedTuple):
    """The optimum of each program. x is NaN where a structure's constraints cannot be met."""

    x: np.ndarray  # (n, G)
    prices: np.ndarray  # (n, R): the rows' dual values, in cost per unit of need


def solve_programs(
    programs: Programs, price: np.ndarray, structure: Structure | None = None
) -> Solution:
    """Solve each program at a vertex. Whole programs have no prices, and get 0.

    `price` (n,) is a rough guess at the sum of each program's prices, which sets its scale.
    """
    free = np.ones(programs.cost.shape, bool)
    return _solve_freed(programs, free, programs.lower, price, structure)


def solve_by_pricing(programs: Programs, guess: Solution, spare: int) -> Solution:
    """The same optimum as that of `solve_programs`, many times sooner, from a guess at it.

    Only the variables near the margin are freed, `spare` beyond those that the guess gets wrong.
    That is the optimum over all of them once none that is held has a reduced cost of the wrong
    sign. Until then, those that do are freed too.
    """
    best = Solution(guess.x.astype(float), guess.prices.astype(float))
    free = (best.x > programs.lower) & (best.x < programs.upper)
    price = best.prices.sum(axis=1)
    active = np.arange(len(free))
    is_first = True
    while True:
        some = pick(programs, active)
        # How far each held variable is from being worth a move, as a share of its cost.
        reluctance = 1 - some.worth(best.prices[active]) / some.cost
        reluctance[best.x[active] > some.lower] *= -1
        reluctance[free[active] | (some.lower == some.upper)] = np.inf
        wrong = np.count_nonzero(reluctance < -_TOLERANCE, axis=1)
        going = np.flatnonzero((wrong > 0) | is_first)
        if not len(going):
            return best
        active = active[going]
        reluctance = reluctance[going]

        # Wild prices make thousands look wrong, so the free ones at most double at a time.
        count = spare + np.minimum(wrong[going], spare + free[active].sum(axis=1))
        ranked = np.sort(reluctance, axis=1)
        last = ranked[np.arange(len(active)), np.minimum(count, ranked.shape[1]) - 1]
        free[active] |= reluctance <= last[:, None]
        solution = _solve_freed(pick(some, going), free[active], best.x[active], price[active])
        put(best, active, solution)
        spare *= 2
        is_first = False


def _solve_freed(
    programs: Programs,
    free: np.ndarray,
    x: np.ndarray,
    price: np.ndarray,
    structure: Structure | None = None,
) -> Solution:
    """The optima over the `free` variables, in calls of HiGHS that are each of a fair size."""
    if structure:
        call = np.arange(len(x))
    else:
        call = free.sum(axis=1).cumsum() // _VARIABLES_PER_CALL
    solutions = []
    for number in np.unique(call):
        own = np.flatnonzero(call == number)
        some = pick(programs, own)
        solutions.append(_solve_together(some, free[own], x[own], price[own], structure))
    return stack(solutions)


def _solve_together(
    programs: Programs,
    free: np.ndarray,
    x: np.ndarray,
    price: np.ndarray,
    structure: Structure | None,
) -> Solution:
    """One call of HiGHS, on the variables that are `free`. The others stay as they are in x."""
    from scipy import sparse

    count, height = programs.need.shape
    program, variable = np.nonzero(free)
    x = np.where(free, 0, x).astype(float)
    need = programs.need - np.vecdot(programs.rows, x[:, None])
    columns = programs.rows[program, :, variable].astype(float)

    # HiGHS's tolerances are absolute, so each program is scaled to rows and a price near 1.
    row_unit = np.full(count, np.finfo(np.float32).tiny, float)
    np.maximum.at(row_unit, program, np.abs(columns).max(axis=1))
    dearest = programs.cost.max(axis=1)
    cost_unit = np.where(price > 0, np.minimum(price * row_unit, dearest), dearest)
    if structure:
        cost_unit = np.maximum(cost_unit, structure.smoothness)
        structure = replace(structure, smoothness=structure.smoothness / cost_unit[0])
    reachable = free.sum(axis=1, keepdims=True) + 1

    # The LP's variables are the free ones, and then each program's shortfall.
    owner = np.r_[program, np.arange(count)]
    cost = np.r_[programs.cost[free], programs.penalty * row_unit]
    entries = np.r_[columns / row_unit[program, None], np.ones((count, height))].ravel()
    places = (owner[:, None] * height + np.arange(height)).ravel()
    lp = LP(
        cost=np.minimum(cost / cost_unit[owner], _MOST_COST),
        rows=sparse.csc_array((entries, places, np.arange(len(owner) + 1) * height)),
        need=np.clip(need / row_unit[:, None], -reachable, reachable).ravel(),
        lower=np.r_[programs.lower[free], np.zeros(count)],
        upper=np.r_[programs.upper[free], np.full(count, np.inf)],
    )
    solved = solve_lp(lp, structure)
    if solved.x is None and not structure:
        raise DimerError(
            "HiGHS failed on a feasible linear program. Upgrade highspy and cvxpy, and report it "
            "if it persists."
        )
    x[free] = np.nan if solved.x is None else solved.x[:-count]
    prices = np.maximum(solved.prices, 0).reshape(count, height)
    return Solution(x, prices * (cost_unit / row_unit)[:, None])
