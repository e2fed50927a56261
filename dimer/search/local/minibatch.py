"""Many small steps on a few pairs at a time, for a cohort with too many pairs to run often.

A mean over hundreds of pairs is smooth, and an LP's steps, which take each gate to the end of its
box, overshoot on it. These steps follow the gradient of  area − price × margin,  scaled as in Adam,
while the price rises or falls to bring the margin to zero:

    log price += PRICE_PACE × shortfall,   where the shortfall is −margin, scaled to within ±1
    gate      += radius × (price × slope − cost) / its recent root mean square

LPs on all the pairs go on from there.
"""

import math

import numpy as np

from dimer.problem.problem import Batch
from dimer.problem.reductions import subsampled
from dimer.search.local import tuning
from dimer.search.local.steps import Point, shrinking


def is_used(batch: Batch) -> bool:
    """Whether the problem has so many pairs that it takes these steps."""
    return batch.problem.interpolation.pairs > tuning.MINIBATCH_ABOVE


def descend(batch: Batch, start: Point, effort: float) -> Point:
    """The start, with the gates and the price at which the steps end."""
    pairs = min(2 * tuning.SAMPLED_PAIRS, math.ceil(batch.problem.interpolation.pairs / 8))
    radii = shrinking(tuning.WIDE_RADIUS / 2, tuning.NARROW_RADIUS, tuning.MINIBATCH_STEPS, effort)
    weight = tuning.MINIBATCH_WEIGHT
    cost = batch.cost_like(start.gate)
    # The margin of the open end, which is all that the slack allows.
    allowed = np.maximum(batch.margin(batch.problem.target.at_open()[batch.task]), 1e-12)
    gate = start.gate
    price = start.price
    # Running means over the last few minibatches.
    slope = start.slope
    margin = np.zeros(batch.rows)
    noise = np.zeros(batch.rows)
    mean_square = None

    for turn, radius in enumerate(radii.tolist()):
        tangent = subsampled(batch, pairs, turn).tangent(gate)
        slope = slope + weight * (tangent.slope - slope)
        noise += weight * (np.abs(tangent.margin - margin) - noise)
        margin += weight * (tangent.margin - margin)

        # The margin's own scale: what the slack allows, or the minibatches' noise if that is more.
        room = np.maximum(allowed, noise)
        # At this price the open end is worth its whole area.
        highest_price = cost.sum(axis=1) / room
        # The shortfall counts as a share of the area that it would cost, and of the room.
        area = np.maximum(np.vecdot(cost, gate), 1e-30)
        shortfall = np.clip(-margin * (price / area + weight / room), -1, 1)
        price = np.minimum(price * np.exp(tuning.PRICE_PACE * shortfall), highest_price)
        # A price that looks ahead swings less.
        ahead = (price * np.exp(shortfall / 2))[:, None]

        square = (tangent.slope * ahead - cost) ** 2
        if mean_square is None:
            mean_square = square
        mean_square = mean_square + weight / 2 * (square - mean_square)
        direction = (slope * ahead - cost) / np.sqrt(mean_square + 1e-300)
        # Where even the highest price leaves a shortfall, no gates nearby meet the bound. Such a
        # row is drawn toward the open end, which does.
        stuck = tuning.PRICE_PACE * np.maximum(shortfall, 0) * price / highest_price
        direction += stuck[:, None] * (1 - gate)
        moved = np.clip(gate + radius * direction, 0, 1).astype(gate.dtype)
        margin += np.vecdot(slope, moved - gate)
        gate = moved
    return start._replace(gate=gate, price=price)
