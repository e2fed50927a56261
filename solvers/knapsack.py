"""An LP with one row and a box is a fractional knapsack, which needs no simplex method.

Its optimum raises the variables in the order of gain per cost, until the row is met.
"""

import numpy as np

from dimer.solvers.programs import Programs, Solution


def solve_knapsack(programs: Programs) -> Solution:
    """Solve programs of one row at a vertex, in the dtype of their box."""
    count, size = programs.lower.shape
    each = np.arange(count)
    gain = programs.rows[:, 0]
    missing = programs.need[:, 0] - np.vecdot(gain, programs.lower)
    room = programs.upper - programs.lower
    offer = gain * room
    # A variable is raised only where its gain costs less than the penalty for doing without.
    ratio = gain / programs.cost
    least_ratio = (1 / programs.penalty).astype(ratio.dtype)
    worthy = (ratio > least_ratio[:, None]) & (offer > 0)
    offer *= worthy

    rank = _ranks(ratio * worthy)
    ranked = np.sort(rank, axis=1)[:, : max(1, np.count_nonzero(worthy, axis=1).max())]
    order = ranked & _place_bits(size)
    offered = offer.take(order + size * each[:, None]).cumsum(axis=1)

    # The variables before the marginal one are raised whole, and it is raised in part.
    short = offered[:, -1] < missing * (1 - 1e-6)
    aim = np.minimum(missing.astype(offered.dtype), offered[:, -1])
    last = (offered >= aim[:, None]).argmax(axis=1)
    marginal = order[each, last]
    before = np.where(last > 0, offered[each, last - 1], 0)
    raising = aim > 0
    share = np.divide(aim - before, offer[each, marginal], out=np.zeros(count), where=raising)
    x = programs.lower + room * (rank < ranked[each, last, None])
    x[each, marginal] += np.where(short & raising, 1, share.clip(0, 1)) * room[each, marginal]

    price = np.divide(1, ratio[each, marginal], out=np.zeros(count), where=raising, dtype=float)
    price = np.where(short, programs.penalty, price)
    return Solution(np.minimum(x, programs.upper, out=x), price[:, None])


def _ranks(ratio: np.ndarray) -> np.ndarray:
    """Integers that rise as the ratios (n, G) fall, and end in the bits of their own place.

    Positive floats order as their bits do, and sorting these is thrice as quick as `argsort`.
    """
    rank = np.abs(ratio, dtype=float).view(np.int64)
    rank |= _place_bits(ratio.shape[1])
    np.invert(rank, out=rank)
    rank |= np.arange(ratio.shape[1])
    return rank


def _place_bits(size: int) -> int:
    return 2 ** size.bit_length() - 1


def approach(programs: Programs, paces: np.ndarray) -> Solution:
    """A guess at the optimum of programs of several rows, from knapsacks on a blend of the rows.

    The right blend is in proportion to the rows' dual values. So after each knapsack, the rows that
    it leaves short gain weight, by up to the factor exp(pace).
    """
    height = programs.rows.shape[1]
    blend = np.full(programs.need.shape, 1 / height)
    for pace in paces if height > 1 else ():
        x = _solve_blend(programs, blend).x
        short = programs.need - np.vecdot(programs.rows, x[:, None])
        short -= np.vecdot(blend, short)[:, None]
        short /= np.abs(short).max(axis=1, keepdims=True) + 1e-300
        blend *= np.exp(pace * short)
        blend /= blend.sum(axis=1, keepdims=True)
    solution = _solve_blend(programs, blend)
    return Solution(solution.x, solution.prices * blend)


def _solve_blend(programs: Programs, blend: np.ndarray) -> Solution:
    rows = programs.worth(blend)[:, None]
    need = np.vecdot(blend, programs.need)[:, None]
    return solve_knapsack(programs._replace(rows=rows, need=need))


def spend(gain: np.ndarray, cost: np.ndarray, budget: float) -> tuple[np.ndarray, np.ndarray]:
    """Maximise gain·x subject to cost·x ≤ budget and 0 ≤ x ≤ 1, for each row of gain (n, G).

    Gives x, and an upper bound on the maximum. The bound is the dual's value at the last gain per
    cost that is bought, so it holds whatever the rounding.
    """
    # What is left unbought loses the least gain that brings the cost down to the budget.
    useless = gain <= 0
    unbought = Programs(
        cost=np.where(useless, 1, gain),
        rows=np.tile(cost, (len(gain), 1, 1)),
        need=np.full((len(gain), 1), cost.sum() - budget),
        lower=useless.astype(float),
        upper=np.ones(gain.shape),
        penalty=np.full(len(gain), 1e300),
    )
    left, price = solve_knapsack(unbought)
    return 1 - left, price[:, 0] * budget + np.maximum(gain - price * cost, 0).sum(axis=1)
