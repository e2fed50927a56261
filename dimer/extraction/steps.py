"""Sequences of linear programs: `descend` toward less area, then `land` inside the bound.

Each step replaces the bound by its tangent at the current gates m₀, and solves

    minimise  cost·m   subject to  margin + slope·(m − m₀) ≥ 0,  |m − m₀| ≤ reach,  0 ≤ m ≤ 1
"""

from collections import deque
from typing import Any, NamedTuple

import numpy as np

from dimer.compiled import compiled
from dimer.extraction.problem import Lanes, Tangent
from dimer.extraction.tuning import TUNING, Gait
from dimer.solvers import Batch, Shaping, Solution, solve_batch, solve_knapsack
from dimer.solvers.records import put
from dimer.solvers.smooth import solve_smooth

# So high that a program meets its rows whenever its box allows.
UNBOUNDED_PRICE = 1e30
Reach = np.ndarray | float


def programs_around(
    cost: np.ndarray,
    gate: np.ndarray,
    rows: np.ndarray,
    need: np.ndarray,
    reach: tuple[Reach, Reach] = (1, 1),
    penalty: np.ndarray | float = UNBOUNDED_PRICE,
) -> Batch:
    """The LPs with these rows (n, R, K), in a box that reaches down and up from the gates."""
    lower, upper = gate - reach[0], gate + reach[1]
    box = np.maximum(lower, 0, out=lower), np.minimum(upper, 1, out=upper)
    return Batch(cost, rows, need, *box, penalty + np.zeros(len(gate)))


class Solver(NamedTuple):
    """How programs of one row are solved, and under what shaping. Constraints need HiGHS."""

    highs: bool = False
    shaping: Shaping | None = None

    def __call__(self, batch: Batch) -> Solution:
        unshaped = solve_knapsack(batch)
        if self.highs:
            return solve_batch(batch, unshaped.prices[:, 0], self.shaping)
        if self.shaping:
            return solve_smooth(
                batch, unshaped.prices[:, 0], self.shaping, TUNING.smooth_iterations
            )
        return unshaped

    def objective(self, cost: np.ndarray, gate: np.ndarray) -> np.ndarray:
        """The area of each gate vector, plus any price on its roughness."""
        area = np.vecdot(cost, gate)
        return area + self.shaping.roughness(gate) if self.shaping else area

    def step(
        self,
        cost: np.ndarray,
        gate: np.ndarray,
        slope: np.ndarray,
        gain: Reach,
        reach: tuple[Reach, Reach] = (1, 1),
        penalty: np.ndarray | float = UNBOUNDED_PRICE,
    ) -> tuple[np.ndarray, np.ndarray]:
        """The cheapest gates within `reach` (down, up) that gain this much, and the price paid."""
        need = (np.vecdot(slope, gate) + gain)[:, None]
        return self.moved(programs_around(cost, gate, slope[:, None], need, reach, penalty), gate)

    def moved(self, programs: Batch, gate: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The optima of programs around these gates, or else the gates; and the prices."""
        x, prices = self(programs)
        x = np.where(np.isnan(x), gate, x) if self.shaping else x
        return x.astype(gate.dtype, copy=False), prices[:, 0]


class Point(NamedTuple):
    """Gates for each of n lanes, which may still miss the bound, and what is known there."""

    gate: np.ndarray  # (n, K)
    slope: np.ndarray  # (n, K): averaged over the steps that led here
    objective: np.ndarray  # (n,)
    standing: np.ndarray  # (n, C)
    price: np.ndarray  # (n,): of a unit of margin


class Cuts(NamedTuple):
    """R tangents for each of n lanes, as the rows  slope·m ≥ need."""

    slope: np.ndarray  # (n, R, K)
    need: np.ndarray  # (n, R)


def point_at(
    lanes: Lanes, gate: np.ndarray, solver: Solver, price: np.ndarray | None = None
) -> Point:
    """Run the network at these gates."""
    cost = lanes.cost_for(gate)
    margin, slope, standing = lanes.tangent(gate)
    price = marginal_price(cost, gate, slope, margin) if price is None else price
    return Point(gate, slope, solver.objective(cost, gate), standing, price)


def merit(objective: Any, margin: Any, price: Any, doubt: float = TUNING.price_doubt) -> Any:
    """A cautious guess at the objective once the margin has been brought to zero."""
    return np.maximum(objective + price * (doubt * np.abs(margin) - margin), objective * doubt)


def descend(
    lanes: Lanes, start: Point, reaches: np.ndarray, solver: Solver, gait: Gait | None = None
) -> tuple[Point, Cuts]:
    """Take a step for each reach, and give the best point with the last few tangents."""
    passed: deque[tuple[Tangent, np.ndarray]] = deque(maxlen=TUNING.gathered_tangents)
    best, slope = Point(*(values.copy() for values in start)), start.slope.copy()
    cost, margin = lanes.cost_for(start.gate), lanes.margin(start.standing)
    # Each gate's stretch, its last move, and the ends of its box.
    stride, need = np.zeros((4, *slope.shape), slope.dtype), np.empty((len(slope), 1))
    programs = Batch(cost, slope[:, None], need, stride[2], stride[3], np.empty(len(slope)))
    stride[0], before, gate, best_margin = 1, start.gate, start.gate, margin.copy()
    stretch, shrink, news = gait or TUNING.settling
    stretches = stretch, shrink, TUNING.most_stretch
    weights = TUNING.price_range, TUNING.price_doubt, news
    for reach in reaches.tolist():
        _aim(before, gate, slope, margin, reach, stretches, stride, need)
        np.multiply(best.price, TUNING.price_range, out=programs.penalty)
        before, (gate, paid) = gate, solver.moved(programs, gate)
        tangent = lanes.tangent(gate)
        passed.append((tangent, gate))
        margin, objective = tangent.margin, solver.objective(cost, gate)
        _arrive(gate, objective, paid, *tangent, weights, slope, *best, best_margin)
    cuts = zip(*((tangent.slope, tangent.need(gate)) for tangent, gate in passed), strict=True)
    return best, Cuts(*(np.stack(part, axis=1) for part in cuts))


@compiled
def _aim(
    before: np.ndarray,
    gate: np.ndarray,
    slope: np.ndarray,
    margin: np.ndarray,
    reach: float,
    stretches: tuple[float, ...],
    stride: np.ndarray,
    need: np.ndarray,
) -> None:
    """Write the next programs. A gate gets more room if it keeps its direction, and else less."""
    real = gate.dtype.type
    longer, shorter, most = real(stretches[0]), real(stretches[1]), real(stretches[2])
    for n in range(len(gate)):
        stretch, last, lower, upper = stride[0, n], stride[1, n], stride[2, n], stride[3, n]
        for k in range(gate.shape[1]):
            move = gate[n, k] - before[n, k]
            turn = move * last[k]
            factor = longer if turn > 0 else shorter if turn < 0 else real(1)
            stretch[k], last[k] = min(stretch[k] * factor, most), move
        given = real(0)
        for k in range(gate.shape[1]):
            lower[k] = max(gate[n, k] - stretch[k] * real(reach), real(0))
            upper[k] = min(gate[n, k] + stretch[k] * real(reach), real(1))
            given += slope[n, k] * gate[n, k]
        need[n, 0] = given - margin[n]


@compiled
def _arrive(
    gate: np.ndarray,
    objective: np.ndarray,
    paid: np.ndarray,
    margin: np.ndarray,
    slope: np.ndarray,
    standing: np.ndarray,
    weights: tuple[float, ...],
    mean_slope: np.ndarray,
    best_gate: np.ndarray,
    best_slope: np.ndarray,
    best_objective: np.ndarray,
    best_standing: np.ndarray,
    price: np.ndarray,
    best_margin: np.ndarray,
) -> None:
    """Take a step's price and slope into the running ones, and keep its point if it is the best."""
    price_range, doubt, news = weights[0], weights[1], gate.dtype.type(weights[2])
    for n in range(len(gate)):
        price[n] = np.sqrt(price[n] * max(paid[n], price[n] / price_range))
        # At a kink the slope flips from step to step, and its mean points along the ridge.
        for k in range(gate.shape[1]):
            mean_slope[n, k] += (slope[n, k] - mean_slope[n, k]) * news
        record = merit(best_objective[n], best_margin[n], price[n], doubt)
        if merit(objective[n], margin[n], price[n], doubt) < record:
            best_objective[n], best_margin[n] = objective[n], margin[n]
            for k in range(gate.shape[1]):
                best_gate[n, k], best_slope[n, k] = gate[n, k], mean_slope[n, k]
            for c in range(standing.shape[1]):
                best_standing[n, c] = standing[n, c]


def marginal_price(
    cost: np.ndarray, gate: np.ndarray, slope: np.ndarray, margin: Reach
) -> np.ndarray:
    """What the bound would cost at the margin if the tangent held everywhere."""
    _, paid = Solver().step(cost, gate, slope, -margin)
    if (unpaid := (paid == 0) | (paid >= UNBOUNDED_PRICE)).any():
        # The tangent is met by nothing or by no gates at all: take the price of half its gain.
        cost, slope = cost[unpaid], slope[unpaid]
        _, half = Solver().step(cost, 0 * cost, slope, np.maximum(slope, 0).sum(axis=1) / 2)
        paid[unpaid] = np.where(half > 0, half, cost.sum(axis=1))
    return paid


def land(
    lanes: Lanes, gate: np.ndarray, solver: Solver, tangent: Tangent | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Gates near these that the network confirms in float64, or NaN; and the slopes there.

    `tangent` is the one at these gates, if it is known.
    """
    # A smooth step is too rough for so short a way. A knapsack takes it, and starts no new run.
    keeps_runs = solver.shaping is not None and not solver.highs
    stepper = Solver() if keeps_runs else solver
    start, cost, n = gate.astype(float), lanes.cost, len(gate)
    landed, least, late = np.full(gate.shape, np.nan), np.full(n, np.inf), np.zeros(n, bool)
    gate, slope, active, (before, aim) = start, np.zeros(gate.shape), np.arange(n), np.zeros((2, n))
    for step in range(TUNING.landing_steps):
        tangent = lanes.take(active).tangent(gate) if step or tangent is None else tangent
        gentle = step <= TUNING.gentle_steps
        margin, objective = tangent.margin, solver.objective(cost[active], gate)
        slope[active] = (slope[active] + tangent.slope) / 2 if step else tangent.slope
        if not step:
            distance = np.abs(margin)
        better = (margin >= 0) & (objective < least[active])
        put((landed, least), active[better], (gate[better], objective[better]))
        late[active] = not gentle

        # Go on while nothing is confirmed, or for a while if much of the margin is unused.
        unused = margin > TUNING.unused_margin * np.abs(np.vecdot(tangent.slope, gate))
        going = np.isinf(least[active]) | ((step < TUNING.gentle_steps) & (unused | (margin < 0)))
        if not going.any():
            break
        active, gate, margin = active[going], gate[going], margin[going]
        first, growth, most = TUNING.landing_reach
        short, reach = (margin < 0)[:, None], min(most, first * growth**step)
        trade = reach * (
            TUNING.shaped_trade * bool(stepper.shaping) if gentle else TUNING.kink_trade
        )
        down, up = np.where(short, trade, reach), np.where(short, reach, trade)
        up = up * (gate > 0) if keeps_runs and gentle else up
        share, most = TUNING.overshoot
        spare = share * 2.0**step * (np.abs(margin) if gentle else distance[active])
        # Where the last step gained less than its tangent promised, so will this one.
        fell_short = (aim[active] - before[active]) / np.maximum(margin - before[active], 1e-30)
        boost = np.where(margin < 0, fell_short.clip(1, TUNING.most_boost), 1) if step else 1
        gain = np.minimum(spare, most) - boost * margin + 1e-9
        before[active], aim[active] = margin, margin + gain
        gate, _ = stepper.step(cost[active], gate, slope[active], gain, (down, up))

    if len(rows := np.flatnonzero(late)):
        landed[rows] = _drawn_back(lanes.take(rows), start[rows], landed[rows], solver.shaping)
    # Where the optimum is a corner, rounding alone can open the next gate by a hair.
    hair = (landed > 0) & (landed < TUNING.hair)
    if len(rows := np.flatnonzero(hair.any(axis=1))) and not solver.shaping:
        clean = landed[rows] * ~hair[rows]
        met = lanes.take(rows).meets(clean)
        landed[rows[met]] = clean[met]
    return landed, slope


def _drawn_back(
    lanes: Lanes, gate: np.ndarray, ends: np.ndarray, shaping: Shaping | None
) -> np.ndarray:
    """Bisect from confirmed gates toward these. Where there are none, all open gates will do."""
    lost = np.isnan(ends[:, :1])
    if shaping and shaping.constraints:
        return np.where(lost & shaping.admits(np.ones(gate.shape[1])), 1.0, ends)
    # The gates that are partly open go first, since they alone add no inputs.
    ends = np.where(lost, np.ceil(gate), ends)
    ends[lost[:, 0] & ~lanes.meets(ends)] = 1
    for _ in range(TUNING.bisections):
        middle = (gate + ends) / 2
        met = lanes.meets(middle)[:, None]
        gate, ends = np.where(met, gate, middle), np.where(met, middle, ends)
    return ends
