"""Many small steps on a few pairs at a time, for problems with too many pairs to run often.

A mean over hundreds of pairs is smooth, and an LP's steps, which take each gate to the end of its
box, overshoot on it. These follow the gradient of  area − price × margin,  scaled as in Adam, while
the price rises or falls to bring the margin to zero. LPs on all the pairs go on from there.
"""

import math

import numpy as np

from dimer.extraction.compact import thinned
from dimer.extraction.problem import Lanes
from dimer.extraction.steps import Point, Solver, point_at
from dimer.extraction.tuning import TUNING


def glide(lanes: Lanes, start: Point, effort: float) -> Point:
    """Where the steps from these points end, as it stands with all the pairs."""
    target, tuning = lanes.problem.target, TUNING.glide
    size = min(tuning.pairs, math.ceil(len(target.weight) / tuning.batches))
    gate, slope, price, cost = start.gate, start.slope, start.price, lanes.cost_for(start.gate)
    # The margin of the open end, which is all that the slack allows.
    allowed = np.maximum(lanes.margin(target.best[lanes.task]), 1e-12)
    (margin, noise), squares = np.zeros((2, len(gate))), None
    for turn, reach in enumerate(tuning.steps.reaches(effort).tolist()):
        tangent = thinned(lanes, size, turn).tangent(gate)
        slope = slope + tuning.news * (tangent.slope - slope)
        noise += tuning.news * (np.abs(tangent.margin - margin) - noise)
        margin += tuning.news * (tangent.margin - margin)
        # The price would swing wildly after a room that the batches cannot resolve.
        room = np.maximum(allowed, noise)
        # At this price the open end is worth its whole area.
        dearest = cost.sum(axis=1) / room
        # The shortfall as a share of the area that it would cost, and of the room.
        scale = price / np.maximum(np.vecdot(cost, gate), 1e-30) + tuning.room_weight / room
        short = np.clip(-margin * scale, -1, 1)
        price = np.minimum(price * np.exp(tuning.price_pace * short), dearest)
        # A price that looks ahead swings less.
        ahead = (price * np.exp(tuning.price_lead * short))[:, None]

        square = (tangent.slope * ahead - cost) ** 2
        squares = square if squares is None else squares + tuning.news / 2 * (square - squares)
        move = reach * (slope * ahead - cost) / np.sqrt(squares + 1e-300)
        # A lane that stays short near that price is on a lesser peak, and is drawn to the open end.
        move += (reach * tuning.draw * np.maximum(short, 0) * price / dearest)[:, None] * (1 - gate)
        before, gate = gate, np.clip(gate + move, 0, 1).astype(gate.dtype)
        margin += np.vecdot(slope, gate - before)
    return point_at(lanes, gate, Solver(), price)
