"""The step of the local search, and a run of such steps.

A step replaces the bound by its tangent at the current gates m₀, and solves the LP

    minimise  cost·m   subject to  margin + slope·(m − m₀) ≥ 0,  |m − m₀| ≤ radius,  0 ≤ m ≤ 1

The LP's dual value is the *price*: the area that one more unit of margin costs. The points of a run
seldom meet the bound exactly, so they are compared by their `merit`.
"""

import math
from collections import deque
from typing import NamedTuple

import numpy as np

from dimer.problem.problem import Batch
from dimer.search.local import tuning
from dimer.solvers import Programs, Solution, Structure, solve_knapsack, solve_programs
from dimer.solvers.smooth import solve_smooth

# So high a price that an LP meets its rows whenever its box allows.
UNBOUNDED_PRICE = 1e30
Radius = np.ndarray | float


class Point(NamedTuple):
    """Gates for each of n rows, which may still miss the bound, and what is known there."""

    gate: np.ndarray  # (n, K)
    slope: np.ndarray  # (n, K): averaged over the steps that led here
    objective: np.ndarray  # (n,): the area, plus any price on roughness
    achieved: np.ndarray  # (n, C)
    price: np.ndarray  # (n,)


class Cuts(NamedTuple):
    """R tangents for each of n rows, as the rows of an LP:  slope·m ≥ need."""

    slope: np.ndarray  # (n, R, K)
    need: np.ndarray  # (n, R)


def shrinking(first: float, last: float, steps: int, effort: float = 1.0) -> np.ndarray:
    """Trust radii that fall geometrically. Effort goes half into steps and half into starts."""
    count = max(3, round(steps * math.sqrt(effort)))
    return first * (last / first) ** (np.arange(count) / (count - 1))


def programs_around(
    cost: np.ndarray,
    gate: np.ndarray,
    cuts: Cuts,
    down: Radius = 1.0,
    up: Radius = 1.0,
    penalty: np.ndarray | float = UNBOUNDED_PRICE,
) -> Programs:
    """The LPs with these cuts, in a box that reaches `down` and `up` from the gates."""
    lower = (gate - down).clip(0, 1)
    upper = (gate + up).clip(0, 1)
    return Programs(cost, cuts.slope, cuts.need, lower, upper, penalty + np.zeros(len(gate)))


def gaining(gate: np.ndarray, slope: np.ndarray, gain: np.ndarray | float) -> Cuts:
    """The cut that asks for so much more margin than these gates have, if the slope holds."""
    return Cuts(slope[:, None], (np.vecdot(slope, gate) + gain)[:, None])


class StepSolver(NamedTuple):
    """How the LP of a step is solved: as a knapsack, by a primal-dual method, or by HiGHS."""

    highs: bool = False
    structure: Structure | None = None

    def solve(self, programs: Programs) -> Solution:
        """The optima. They are NaN where the user's constraints cannot be met."""
        plain = solve_knapsack(programs)
        price = plain.prices[:, 0]
        if self.highs:
            return solve_programs(programs, price, self.structure)
        if self.structure:
            return solve_smooth(programs, price, self.structure, tuning.SMOOTH_ITERATIONS)
        return plain

    def step(self, programs: Programs, gate: np.ndarray) -> Solution:
        """The optima of LPs around these gates, in their dtype; where there is none, the gates."""
        solution = self.solve(programs)
        x = np.where(np.isnan(solution.x), gate, solution.x) if self.structure else solution.x
        return Solution(x.astype(gate.dtype, copy=False), solution.prices)

    def objective(self, cost: np.ndarray, gate: np.ndarray) -> np.ndarray:
        """The area of each vector of gates, plus any price on its roughness."""
        area = np.vecdot(cost, gate)
        return area + self.structure.roughness(gate) if self.structure else area


KNAPSACK = StepSolver()


def point_at(
    batch: Batch, gate: np.ndarray, solver: StepSolver, price: np.ndarray | None = None
) -> Point:
    """Run the network at these gates."""
    cost = batch.cost_like(gate)
    tangent = batch.tangent(gate)
    if price is None:
        price = marginal_price(cost, gate, tangent.slope, tangent.margin)
    return Point(gate, tangent.slope, solver.objective(cost, gate), tangent.achieved, price)


def marginal_price(
    cost: np.ndarray, gate: np.ndarray, slope: np.ndarray, margin: np.ndarray | float
) -> np.ndarray:
    """What a unit of margin would cost at the bound, if the tangent held everywhere."""
    price = solve_knapsack(programs_around(cost, gate, gaining(gate, slope, -margin))).prices[:, 0]
    # Where shut gates meet the tangent, or no gates do, half of all its gain is priced instead.
    unpriced = (price == 0) | (price >= UNBOUNDED_PRICE)
    if unpriced.any():
        cost = cost[unpriced]
        slope = slope[unpriced]
        shut = np.zeros_like(cost)
        half = gaining(shut, slope, np.maximum(slope, 0).sum(axis=1) / 2)
        halfway = solve_knapsack(programs_around(cost, shut, half)).prices[:, 0]
        price[unpriced] = np.where(halfway > 0, halfway, cost.sum(axis=1))
    return price


def merit(objective: np.ndarray, margin: np.ndarray, price: np.ndarray) -> np.ndarray:
    """A cautious guess at the objective once the margin has been brought to zero."""
    correction = price * (tuning.PRICE_DOUBT * np.abs(margin) - margin)
    return np.maximum(objective + correction, objective * tuning.PRICE_DOUBT)


def descend(
    batch: Batch, start: Point, radii: np.ndarray, solver: StepSolver
) -> tuple[Point, Cuts]:
    """Take a step for each radius. Gives the point of best merit, and the last few tangents."""
    cost = batch.cost_like(start.gate)
    tangent_at = batch.tangent_function(start.gate.dtype)
    gate = start.gate
    slope = start.slope
    margin = batch.margin(start.achieved)
    price = start.price
    best = Point(*(field.copy() for field in start))
    best_margin = margin.copy()
    # Each gate has a radius of its own, which is the step's times this scale.
    scale = np.ones_like(gate)
    last_move = np.zeros_like(gate)
    recent: deque[Cuts] = deque(maxlen=tuning.KEPT_TANGENTS)

    for radius in radii.tolist():
        reach = scale * radius
        cut = gaining(gate, slope, -margin)
        programs = programs_around(cost, gate, cut, reach, reach, tuning.PRICE_RANGE * price)
        solution = solver.step(programs, gate)
        move = solution.x - gate
        gate = solution.x
        scale = _rescaled(scale, move * last_move)
        last_move = move

        tangent = tangent_at(gate)
        recent.append(gaining(gate, tangent.slope, -tangent.margin))
        margin = tangent.margin
        # At a kink the slope flips from step to step, and its mean points along the ridge.
        slope = (slope + tangent.slope) / 2
        paid = np.maximum(solution.prices[:, 0], price / tuning.PRICE_RANGE)
        price = np.sqrt(price * paid)

        objective = solver.objective(cost, gate)
        better = merit(objective, margin, price) < merit(best.objective, best_margin, price)
        best.gate[better] = gate[better]
        best.slope[better] = slope[better]
        best.objective[better] = objective[better]
        best.achieved[better] = tangent.achieved[better]
        best_margin[better] = margin[better]
    return best._replace(price=price), joined_cuts(*recent)


def _rescaled(scale: np.ndarray, turn: np.ndarray) -> np.ndarray:
    """The scale grown where a gate kept its direction (turn > 0), and shrunk where it turned."""
    real = scale.dtype.type
    factor = 1 + (turn > 0) * real(tuning.GROW - 1) + (turn < 0) * real(tuning.SHRINK - 1)
    return scale * factor


def joined_cuts(*cuts: Cuts) -> Cuts:
    """All these cuts, for the same rows."""
    slope = np.concatenate([each.slope for each in cuts], axis=1)
    need = np.concatenate([each.need for each in cuts], axis=1)
    return Cuts(slope, need)
