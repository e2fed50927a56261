"""Where to start, and which start to go on from.

A few slacks of each task are run briefly from a few fixed starts. If those end with different
slopes, the network has several local optima there, and random starts are added. A point that one
slack found may suit another, so every row then takes the best point that its task has.
"""

import math
from typing import NamedTuple

import numpy as np

from dimer.problem.problem import Batch
from dimer.problem.reductions import subsampled
from dimer.search.local import minibatch, tuning
from dimer.search.local.pieces import in_pieces
from dimer.search.local.steps import (
    KNAPSACK,
    Point,
    StepSolver,
    descend,
    merit,
    point_at,
    shrinking,
)
from dimer.search.settings import Settings
from dimer.solvers.records import pick, stack

# The first starts: all gates open, all shut, and half open. Single examples do without the third.
_FIXED_STARTS = (1.0, 0.0, 0.5)


class _Pool(NamedTuple):
    """The points found so far, sorted by the row of the batch that found each."""

    row: np.ndarray
    point: Point

    def joined(self, other: "_Pool") -> "_Pool":
        row = np.concatenate([self.row, other.row])
        order = np.argsort(row, kind="stable")
        return _Pool(row[order], pick(stack([self.point, other.point]), order))


def multistart(batch: Batch, settings: Settings) -> Point:
    """A promising point for each row of a batch that is sorted by task and ε."""
    sample = subsampled(batch, tuning.SAMPLED_PAIRS)
    point = _best_of_starts(sample, settings)
    if sample is batch:
        return point

    def on_all_pairs(some: Batch, rows: slice) -> Point:
        start = pick(point, rows)
        if minibatch.is_used(some):
            start = minibatch.descend(some, start, settings.effort)
        return point_at(some, start.gate, KNAPSACK, start.price)

    return in_pieces(on_all_pairs, batch)


def spare_starts(batch: Batch, settings: Settings) -> float:
    """The random starts that each row gets with no sign that it needs them."""
    share = tuning.SHARED_STARTS / (settings.feature_count * batch.problem.interpolation.pairs)
    if share >= tuning.FEWEST_SPARE_STARTS:
        return min(share, tuning.MOST_SPARE_STARTS)
    return len(_FIXED_STARTS) if settings.effort > 1 else 0


def _best_of_starts(batch: Batch, settings: Settings) -> Point:
    every_row = np.arange(batch.rows)
    probed = _evenly_spaced(batch, every_row, tuning.PROBED_SLACKS)
    fixed = 2 if settings.mode == "example" else len(_FIXED_STARTS)
    number = np.tile(np.arange(fixed), len(probed))
    pool = _from_starts(batch, probed.repeat(fixed), number, settings, tuning.MIDDLE_RUN)
    wanted = _random_starts_wanted(batch, pool, fixed, settings)
    if wanted.any():
        pool = _with_random_starts(batch, pool, wanted, fixed, settings)
    return _most_promising(batch, pool, every_row, 1, final=True)


def _with_random_starts(
    batch: Batch, pool: _Pool, wanted: np.ndarray, first: int, settings: Settings
) -> _Pool:
    """The pool, with what the random starts find. Their numbers begin at `first`."""
    rugged = np.flatnonzero(wanted)
    probed = _evenly_spaced(batch, rugged, tuning.PROBED_SLACKS)
    slacks = np.bincount(batch.task[probed])[batch.task[probed]]
    # A task's slacks learn from each other, so each needs fewer starts of its own.
    rows = probed.repeat(np.ceil(wanted[probed] / np.sqrt(slacks)).astype(int))
    within_task = np.arange(len(rows)) - np.searchsorted(batch.task[rows], batch.task[rows])
    pool = pool.joined(_from_starts(batch, rows, first + within_task, settings, tuning.LONG_RUN))

    # Some slacks go on from their few best points. What they find then spreads to the others.
    width = max(1, round(math.sqrt(wanted.max()) / 2))
    some = _evenly_spaced(batch, rugged, 2 * tuning.PROBED_SLACKS)
    pool = pool.joined(_from_best_points(batch, pool, some, width, settings))
    if slacks.max() > 1:
        pool = pool.joined(_from_best_points(batch, pool, rugged, math.ceil(width / 2), settings))
    return pool


def _from_starts(
    batch: Batch, rows: np.ndarray, number: np.ndarray, settings: Settings, steps: int
) -> _Pool:
    """Take so many steps in each of these rows, from the start with the number beside it."""
    solver = StepSolver(highs=settings.solver == "highs")
    radii = shrinking(tuning.WIDE_RADIUS, tuning.MIDDLE_RADIUS, steps, settings.effort)

    def run(some: Batch, part: slice) -> Point:
        gate = _starting_gates(some, number[part], settings.seed)
        return descend(some, point_at(some, gate, solver), radii, solver)[0]

    return _Pool(rows, in_pieces(run, batch.take(rows)))


def _from_best_points(
    batch: Batch, pool: _Pool, rows: np.ndarray, count: int, settings: Settings
) -> _Pool:
    """Run each of these rows from each of the `count` best points that its task has."""
    solver = StepSolver(highs=settings.solver == "highs")
    radii = shrinking(tuning.WIDE_RADIUS, tuning.MIDDLE_RADIUS, tuning.FURTHER_RUN, settings.effort)
    start = _most_promising(batch, pool, rows, count)

    def run(some: Batch, part: slice) -> Point:
        return descend(some, pick(start, part), radii, solver)[0]

    rows = rows.repeat(count)
    return _Pool(rows, in_pieces(run, batch.take(rows)))


def _starting_gates(batch: Batch, number: np.ndarray, seed: int) -> np.ndarray:
    """Each row's gates, given the number of its start: the fixed starts first, then random ones."""
    distinct, which = np.unique(number, return_inverse=True)
    generators = [np.random.default_rng((seed, start)) for start in distinct.tolist()]
    noise = np.array([each.random(batch.problem.size, np.float32) for each in generators])[which]
    density = np.take(tuning.START_DENSITIES, number, mode="wrap")
    gate = (noise < density[:, None]).astype(np.float32)
    fixed = number < len(_FIXED_STARTS)
    gate[fixed] = np.take(_FIXED_STARTS, number[fixed])[:, None]

    # Far outside the box, units are active that no random gates activate, and some optima need
    # those. A far start opens the gates whose slope is positive out there.
    far = np.flatnonzero((number >= tuning.FIRST_FAR_START) & (number % 2 == 0))
    if len(far):
        outside = 0.5 + tuning.FAR_SPREAD * (2 * noise[far] - 1)
        gate[far] = batch.take(far).tangent(outside).slope > 0
    return gate


def _evenly_spaced(batch: Batch, rows: np.ndarray, most: int) -> np.ndarray:
    """At most this many of each task's rows."""
    _, first, counts = np.unique(batch.task[rows], return_index=True, return_counts=True)
    places = (np.arange(most) + 0.5) / most * counts[:, None]
    return rows[np.unique(first[:, None] + places.astype(int))]


def _random_starts_wanted(batch: Batch, pool: _Pool, starts: int, settings: Settings) -> np.ndarray:
    """How many random starts each row deserves, given so many fixed ones for each probed row.

    Starts that share a basin end with much the same slope. So the least cosine between their slopes
    shows how rugged a task is, and foretells the gain far better than their areas do.
    """
    slope = pool.point.slope.reshape(-1, starts, batch.problem.size).astype(float)
    slope /= np.maximum(np.linalg.norm(slope, axis=2, keepdims=True), 1e-300)
    of_probe = 1 - (slope @ slope.mT).min(axis=(1, 2))
    task = batch.task[pool.row[::starts]]
    disagreement = np.bincount(task, of_probe)[batch.task] / np.bincount(task)[batch.task]

    deserved = np.minimum(disagreement, 1) * tuning.STARTS_PER_DISAGREEMENT
    if settings.mode == "example":
        # Single examples come in bulk, where the last few starts would save under 1%.
        deserved /= 4
    deserved[disagreement <= tuning.LEAST_DISAGREEMENT] = 0
    return np.maximum(deserved, spare_starts(batch, settings)) * math.sqrt(settings.effort)


def _most_promising(
    batch: Batch, pool: _Pool, rows: np.ndarray, count: int, final: bool = False
) -> Point:
    """For each of these rows in turn, the `count` points of its task with the best merit there."""
    candidate, distinct = _nearby_points(batch, pool, rows, count)
    objective = pool.point.objective[candidate]
    margin = batch.take(rows).margin(pool.point.achieved[candidate])
    # One point's price is a noisy guide, so of it and the usual one, the less flattering counts.
    price = pool.point.price[candidate]
    usual_price = np.exp(np.log(price).mean(axis=0, where=distinct))
    guess = np.maximum(merit(objective, margin, price), merit(objective, margin, usual_price))

    eligible = distinct
    if final:
        # A looser slack's point may lie in a basin that cannot meet this row's bound at any price.
        # So a row that has points of its own passes over those.
        finder = pool.row[candidate]
        eligible = distinct & ((finder <= rows) | ~(finder == rows).any(axis=0))
    best = np.argsort(np.where(eligible, guess, np.inf), axis=0, kind="stable")[:count]
    return pick(pool.point, np.take_along_axis(candidate, best, axis=0).T.ravel())


def _nearby_points(
    batch: Batch, pool: _Pool, rows: np.ndarray, fewest: int
) -> tuple[np.ndarray, np.ndarray]:
    """The places (candidates, rows) in the pool of the points from each row's nearest slacks.

    A task with too few points repeats them, and the second array is False at the repeats.
    """
    owner = batch.task[pool.row]
    first = np.searchsorted(owner, batch.task[rows])
    end = np.searchsorted(owner, batch.task[rows], side="right")
    width = min(tuning.NEARBY_POINTS, int((end - first).max()))
    middle = (np.searchsorted(pool.row, rows) + np.searchsorted(pool.row, rows, side="right")) // 2
    begin = np.maximum(first, np.minimum(middle - width // 2, end - width))
    offset = np.arange(max(width, fewest))[:, None]
    return begin + offset % (end - begin), offset < end - begin
