"""An LP with one row and a box is a fractional knapsack, which needs no simplex method.

Its optimum raises the variables in order of gain per cost, until the row is met. Only the ratio at
which that happens need be known, and bisection finds it without a sort.
"""

import numpy as np

from dimer.compiled import compiled
from dimer.solvers.batch import Batch, Solution


def solve_knapsack(batch: Batch) -> Solution:
    """Solve programs of one row at a vertex, in the dtype of their box."""
    dtype = batch.lower.dtype
    arrays = (batch.cost, batch.rows[:, 0], batch.lower, batch.upper)
    x, price = np.empty(batch.lower.shape, dtype), batch.penalty.astype(float)
    ratio, offer = np.empty((2, x.shape[1]), dtype)
    need, rank = batch.need[:, 0].astype(float), ratio.view(f"i{dtype.itemsize}")
    cost, gain, lower, upper = [np.ascontiguousarray(array, dtype) for array in arrays]
    # Compiled code does not check its indices.
    fits = cost.shape == gain.shape == upper.shape == x.shape and len(need) == len(price) == len(x)
    if not fits:
        raise ValueError("The arrays of a batch of programs differ in their shapes.")
    _fill(cost, gain, lower, upper, need, x, price, ratio, rank, offer)
    return Solution(x, price[:, None])


def approach(batch: Batch, paces: np.ndarray) -> Solution:
    """A guess at the optimum of programs of several rows, from knapsacks on a blend of the rows.

    The right blend is in proportion to the rows' dual values. So after each knapsack, the rows that
    it leaves short gain weight, by up to the factor exp(pace).
    """
    blend = np.full(batch.need.shape, 1 / batch.rows.shape[1])
    for pace in (*paces[: len(paces) * (batch.rows.shape[1] > 1)], None):
        rows, need = batch.worth(blend)[:, None], np.vecdot(blend, batch.need)[:, None]
        x, price = solve_knapsack(batch._replace(rows=rows, need=need))
        if pace is not None:
            short = batch.need - np.vecdot(batch.rows, x[:, None])
            short -= np.vecdot(blend, short)[:, None]
            blend *= np.exp(pace * short / (np.abs(short).max(axis=1, keepdims=True) + 1e-300))
            blend /= blend.sum(axis=1, keepdims=True)
    return Solution(x, price * blend)


def spend(gain: np.ndarray, cost: np.ndarray, budget: float) -> tuple[np.ndarray, np.ndarray]:
    """Maximise gain·x subject to cost·x ≤ budget and 0 ≤ x ≤ 1, for each row of gain (n, G).

    Gives x, and an upper bound on the maximum. The bound is the dual's value at the last gain per
    cost that is bought, so it holds whatever the rounding.
    """
    # What is left unbought loses the least gain that brings the cost down to the budget.
    useless, count = gain <= 0, len(gain)
    rows, need = np.tile(cost, (count, 1, 1)), np.full((count, 1), cost.sum() - budget)
    box, penalty = (1.0 * useless, np.ones(gain.shape)), np.full(count, 1e300)
    left, price = solve_knapsack(Batch(np.where(useless, 1, gain), rows, need, *box, penalty))
    return 1 - left, price[:, 0] * budget + np.maximum(gain - price * cost, 0).sum(axis=1)


@compiled
def _fill(
    cost: np.ndarray,
    gain: np.ndarray,
    lower: np.ndarray,
    upper: np.ndarray,
    need: np.ndarray,
    x: np.ndarray,
    price: np.ndarray,
    ratio: np.ndarray,
    rank: np.ndarray,
    offer: np.ndarray,
) -> None:
    """Write x, and the price where it is below the penalty that `price` comes with.

    The last three arrays are room for one program. `rank` is `ratio` read as integers: positive
    floats order as their bits do, and the middle of two such integers is near the geometric mean.
    """
    real, whole, size = x.dtype.type, rank.dtype.type, x.shape[1]
    zero, nothing, beyond = real(0), whole(0), whole(np.iinfo(rank.dtype).max)
    for n in range(len(x)):
        given, offered, least = zero, zero, real(1 / price[n])
        for g in range(size):
            given += gain[n, g] * lower[n, g]
            each, amount = gain[n, g] / cost[n, g], gain[n, g] * (upper[n, g] - lower[n, g])
            worthy = (each > least) & (amount > zero)
            ratio[g], offer[g] = each if worthy else zero, amount if worthy else zero
            offered += offer[g]
        missing = need[n] - given

        # The offers above `high` come to `taken`, too little; with those from `low` up, enough.
        low, high, taken = nothing, beyond, 0.0
        if missing <= 0:
            low, price[n] = beyond, 0
        elif offered < missing * (1 - 1e-6):
            high = nothing
        middle = nothing
        while low < high:
            above, up, down = zero, beyond, nothing
            for g in range(size):
                over = rank[g] > middle
                above += offer[g] if over else zero
                up = min(up, rank[g] if over else beyond)
                down = max(down, nothing if over else rank[g])
            if above >= missing or middle == nothing:
                low = up
            else:
                high, taken = down, above
            middle = whole(low + (high - low) // 2)

        for g in range(size):
            x[n, g] = upper[n, g] if rank[g] > high else lower[n, g]
        for g in range(size if nothing < high < beyond else 0):
            if rank[g] == high:
                share = min(max((missing - taken) / offer[g], 0.0), 1.0)
                x[n, g] += share * (upper[n, g] - lower[n, g])
                taken, price[n] = taken + offer[g], 1 / ratio[g]
                if taken >= missing:
                    break
