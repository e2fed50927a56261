"""One layer's LP, whose rows all hold at x = 1:

    minimise  cost·x   subject to  rows·(1 − x) ≤ slack,  0 ≤ x ≤ 1,   where slack ≥ 0

A convolution gives it many rows and a wide dense layer many gates. Few of either decide the
optimum, and HiGHS gets only those.
"""

import numpy as np
from scipy import sparse

from dimer.solvers.highs import LP, Solved, Structure, solve_lp

# Rows join the LP only once a solution breaks them, this many at a time or as many as it has.
_FIRST_ROWS = 1000
# No more gates lie between 0 and 1 than there are rows. The first choice leaves room for a poor
# guess at which they are, and choosing pays only if it leaves out most of the gates.
_GATES_A_ROW = 4
_FEWEST_GATES = 200
_WORTH_CHOOSING = 8
# The guess comes from the LP on every so many gates.
_THINNING = 4
_TOLERANCE = 1e-7


def solve_packing(
    cost: np.ndarray, rows: sparse.csr_array, slack: np.ndarray, structure: Structure | None = None
) -> tuple[np.ndarray, np.ndarray, LP]:
    """The optimum x, each variable's worth at the rows' dual prices, and the LP that decides it.

    Where HiGHS finds no point, x is all ones, or NaN if `structure` does not admit that.
    """
    full = _breakable(cost, rows, slack).scaled()[0]
    used = np.full(len(full.need), len(full.need) <= _FIRST_ROWS)
    ones = np.ones(len(cost))
    used[0] = True
    while True:
        lp = full if used.all() else full._replace(rows=full.rows[used], need=full.need[used])
        x, prices, _ = solve_lp(lp, structure) if structure else _by_few_gates(lp)
        if x is None:
            return ones if structure is None or structure.admits(ones) else ones * np.nan, cost, lp
        excess = np.where(used, 0, full.need - full.rows @ x)
        if not len(broken := _worst(excess, _TOLERANCE, max(_FIRST_ROWS, used.sum()))):
            return x, prices @ lp.rows if prices.any() else cost, lp
        used[broken] = True


def _breakable(cost: np.ndarray, rows: sparse.csr_array, slack: np.ndarray) -> LP:
    """The LP of the rows that some x breaks, after a row of zeros so that it is never empty."""
    can_break = np.flatnonzero(rows.maximum(0).sum(axis=1) > slack)
    chosen = rows[can_break]
    starts = np.insert(chosen.indptr, 0, 0)
    rows = sparse.csr_array((chosen.data, chosen.indices, starts), (len(starts) - 1, len(cost)))
    return _stated(cost, rows, np.r_[0, slack[can_break]])


def _stated(cost: np.ndarray, rows: sparse.csr_array, slack: np.ndarray) -> LP:
    return LP(cost, rows, rows.sum(axis=1) - slack, 0.0, 1.0)


def _worst(faults: np.ndarray, least: float, count: int) -> np.ndarray:
    """The places of the `count` greatest faults, among those above `least`."""
    worst = np.argsort(-faults, kind="stable")[:count]
    return worst[faults[worst] > least]


def _by_few_gates(lp: LP) -> Solved:
    """The optimum, from LPs in which only the gates in doubt have a variable of their own.

    Those that look worth their cost share one variable and the rest another, so x = 1 stays
    feasible. A gate is set free once its reduced cost shows that it would move.
    """
    size = len(lp.cost)
    count = _GATES_A_ROW * len(lp.need) + _FEWEST_GATES
    if size <= _WORTH_CHOOSING * count:
        return solve_lp(lp)
    slack = (lp.rows.sum(axis=1) - lp.need).clip(min=0) / _THINNING
    guess = _by_few_gates(_stated(lp.cost[::_THINNING], lp.rows[:, ::_THINNING], slack)).prices
    gain = guess @ lp.rows / lp.cost - 1
    free = np.isin(np.arange(size), np.abs(gain).argsort()[:count])
    while True:
        variable = np.where(free, free.cumsum() + 1, gain > 0)
        sharing = sparse.csr_array((np.ones(size), (np.arange(size), variable)))
        shared, prices, _ = solve_lp(lp._replace(cost=lp.cost @ sharing, rows=lp.rows @ sharing))
        if shared is None:
            return Solved(None, prices)
        x = shared[variable]
        reduced = lp.cost - prices @ lp.rows
        # What each gate adds to the gap between the area and the dual bound.
        regret = np.where(free, 0, reduced * (x - (reduced < 0)))
        if regret.sum() <= _TOLERANCE * (lp.cost @ x):
            return Solved(x, prices)
        free[_worst(regret, 0, max(count, free.sum() // 2))] = True
