"""Restoring feasibility: from gates near the bound to gates that the network confirms."""

import numpy as np

from dimer.problem.problem import Batch, Tangent
from dimer.search.local import tuning
from dimer.search.local.steps import KNAPSACK, StepSolver, gaining, programs_around

# A gate below this, which is ten times float32's rounding of one, may be open by rounding alone.
_TINY_GATE = 1e-6
# Halvings that leave a hundredth of the way.
_BISECTIONS = 7
# Each step asks for this much more than it needs, so that a margin of exactly 0 is passed.
_NUDGE = 1e-9


def restore(
    batch: Batch, gate: np.ndarray, solver: StepSolver, tangent: Tangent | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Gates near these that the network confirms in float64, or NaN; and the slopes there.

    Each step aims just past the bound. The first few also give back any margin that is not needed.
    `tangent` is the one at these gates, if it is known.
    """
    start = gate.astype(float)
    cost = batch.cost
    if tangent is None:
        tangent = batch.tangent(start)
    confirmed = np.full(start.shape, np.nan)
    least = np.full(batch.rows, np.inf)
    slope = tangent.slope.astype(float)
    distance = np.abs(tangent.margin)
    # The rows that took the later, bolder steps, and so may end well inside the bound.
    overshot = np.zeros(batch.rows, bool)
    # The rows that are still stepping, and their gates.
    active = np.arange(batch.rows)
    gate = start
    boost = np.ones(batch.rows)

    for step in range(tuning.LONG_RUN):
        margin = tangent.margin
        one_way = step < tuning.ONE_WAY_STEPS
        overshot[active] = not one_way
        objective = solver.objective(cost[active], gate)
        better = (margin >= 0) & (objective < least[active])
        confirmed[active[better]] = gate[better]
        least[active[better]] = objective[better]

        going = np.isinf(least[active])
        if step + 1 < tuning.ONE_WAY_STEPS:
            unused = margin > tuning.UNUSED_MARGIN * np.abs(np.vecdot(tangent.slope, gate))
            going |= unused | (margin < 0)
        if not going.any():
            break
        active = active[going]
        margin = margin[going]

        overshoot = tuning.OVERSHOOT * 2.0**step * (np.abs(margin) if one_way else distance[active])
        gain = overshoot - boost[going] * margin + _NUDGE
        gate = _stepped(cost[active], gate[going], slope[active], gain, step, solver)
        tangent = batch.take(active).tangent(gate)
        slope[active] = (slope[active] + tangent.slope) / 2
        # Where this step gained less than its tangent promised, so will the next.
        promised_over_gained = gain / np.maximum(tangent.margin - margin, 1e-30)
        boost = np.where(tangent.margin < 0, promised_over_gained.clip(1, tuning.MOST_BOOST), 1)

    rows = np.flatnonzero(overshot)
    if len(rows):
        confirmed[rows] = _bisected(batch.take(rows), start[rows], confirmed[rows], solver)
    if not solver.structure:
        _shut_tiny_gates(batch, confirmed)
    return confirmed, slope


def _stepped(
    cost: np.ndarray,
    gate: np.ndarray,
    slope: np.ndarray,
    gain: np.ndarray,
    step: int,
    solver: StepSolver,
) -> np.ndarray:
    """The cheapest gates that gain so much margin, within the radius of this step."""
    one_way = step < tuning.ONE_WAY_STEPS
    radius = min(tuning.MIDDLE_RADIUS * tuning.GROW**step, tuning.WIDE_RADIUS)
    # Under the user's constraints, one gate may open only if another shuts.
    may_trade = not one_way or (solver.highs and solver.structure is not None)
    against = tuning.TRADE * radius if may_trade else 0.0
    opening = (gain > 0)[:, None]
    down = np.where(opening, against, radius)
    up = np.where(opening, radius, against)
    if solver.structure and not solver.highs:
        # A smooth step is too rough for so short a way. A knapsack takes it, and starts no new run.
        solver = KNAPSACK
        up = up * (gate > 0) if one_way else up
    return solver.step(programs_around(cost, gate, gaining(gate, slope, gain), down, up), gate).x


def _bisected(
    batch: Batch, failing: np.ndarray, confirmed: np.ndarray, solver: StepSolver
) -> np.ndarray:
    """Confirmed gates, moved back toward failing ones. Where there are none, all open will do."""
    lost = np.isnan(confirmed[:, :1])
    if solver.structure and solver.structure.constraints:
        return np.where(lost & solver.structure.admits(np.ones(failing.shape[1])), 1.0, confirmed)
    # The gates that are partly open go first, since they alone add no inputs.
    confirmed = np.where(lost, np.ceil(failing), confirmed)
    confirmed[lost[:, 0] & ~batch.meets(confirmed)] = 1
    for _ in range(_BISECTIONS):
        middle = (failing + confirmed) / 2
        met = batch.meets(middle)[:, None]
        failing = np.where(met, failing, middle)
        confirmed = np.where(met, middle, confirmed)
    return confirmed


def _shut_tiny_gates(batch: Batch, gate: np.ndarray) -> None:
    """Where the optimum is a corner, rounding alone can open the next gate very slightly."""
    tiny = (gate > 0) & (gate < _TINY_GATE)
    rows = np.flatnonzero(tiny.any(axis=1))
    if len(rows):
        clean = gate[rows] * ~tiny[rows]
        met = batch.take(rows).meets(clean)
        gate[rows[met]] = clean[met]
