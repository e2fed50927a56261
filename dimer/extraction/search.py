"""Where to start the steps, and which starts to follow.

A few slacks of each task are scouted from a few starts. Where the starts disagree, many more are
tried. Every slack then goes on from the most promising points that its task has, whichever slack
found them, and is refined until it has settled.
"""

import math
from collections.abc import Callable
from typing import NamedTuple, TypeVar

import numpy as np

from dimer.extraction.compact import thinned
from dimer.extraction.features import Settings
from dimer.extraction.glide import glide
from dimer.extraction.problem import Lanes
from dimer.extraction.steps import Cuts, Point, Solver, descend, merit, point_at
from dimer.extraction.tuning import TUNING, Gait, Schedule
from dimer.network.engine.threads import even_parts, share_out
from dimer.solvers.records import pick, put, stack

Value = TypeVar("Value")


class Pool(NamedTuple):
    """Points found so far, sorted by the lane that found them."""

    lane: np.ndarray
    point: Point

    def joined(self, other: "Pool") -> "Pool":
        lane = np.concatenate([self.lane, other.lane])
        order = np.argsort(lane, kind="stable")
        return Pool(lane[order], pick(stack([self.point, other.point]), order))


def explore(lanes: Lanes, settings: Settings) -> Point:
    """A promising point for each lane. Lanes are sorted by task and ε."""
    thin = thinned(lanes, TUNING.scout_pairs)
    point = _scouted(thin, settings, Solver(settings.solver == "highs"))

    def with_all_pairs(some: Lanes, part: slice) -> Point:
        start = pick(point, part)
        if _glides(some):
            return glide(some, start, settings.effort)
        return point_at(some, start.gate, Solver(), start.price)

    return point if thin is lanes else stack(in_pieces(with_all_pairs, lanes))


def _glides(lanes: Lanes) -> bool:
    return len(lanes.problem.target.weight) > TUNING.glide.fewest_pairs


def _scouted(lanes: Lanes, settings: Settings, solver: Solver) -> Point:
    def run(
        rows: np.ndarray, start: np.ndarray, schedule: Schedule, gait: Gait | None = None
    ) -> Pool:
        def piece(some: Lanes, part: slice) -> Point:
            point = point_at(some, _starts(some, start[part], settings.seed), solver)
            return descend(some, point, schedule.reaches(settings.effort), solver, gait)[0]

        return Pool(rows, stack(in_pieces(piece, lanes.take(rows))))

    everyone = np.arange(len(lanes.task))
    scouts = _spread_out(lanes, everyone, TUNING.scouted_slacks)
    first = TUNING.bulk_starts if settings.mode == "example" else TUNING.starts
    pool = run(scouts.repeat(first), np.tile(np.arange(first), len(scouts)), TUNING.scout)
    wanted = _more_starts(lanes, pool, first, settings)
    if len(rugged := np.flatnonzero(wanted)):
        scouts = _spread_out(lanes, rugged, TUNING.scouted_slacks)
        sharing = np.bincount(lanes.task[scouts])[lanes.task[scouts]]
        rows = scouts.repeat(np.ceil(wanted[scouts] / np.sqrt(sharing)).astype(int))
        # Each start of a task is another, whichever of its slacks it is for.
        start = first + np.arange(len(rows)) - np.searchsorted(lanes.task[rows], lanes.task[rows])
        pool = pool.joined(run(rows, start, TUNING.rugged, TUNING.roaming))

        # Some slacks follow their few best points. What they find then spreads to all the others.
        width = int(np.clip(np.sqrt(wanted.max()) / 2, 1, TUNING.most_followed).round())
        rounds = [(_spread_out(lanes, rugged, TUNING.spread_slacks), width)]
        for some, count in rounds + [(rugged, math.ceil(width / 2))] * int(sharing.max() > 1):
            rows, point = some.repeat(count), _promising(lanes, pool, some, count)
            point = _follow(lanes.take(rows), point, TUNING.spread.reaches(settings.effort), solver)
            pool = pool.joined(Pool(rows, point))
    return _promising(lanes, pool, everyone, 1, last=True)


def refined(lanes: Lanes, point: Point, settings: Settings) -> tuple[Point, Cuts, np.ndarray]:
    """The best point from here, the tangents near it, and how far (n, 1) those are trusted."""
    solver = Solver(settings.solver == "highs")
    plan = TUNING.refine_glided if _glides(lanes) else TUNING.refine
    reach = np.full((len(lanes.task), 1), plan.finish_reach)
    point, cuts = descend(lanes, point, plan.steps.reaches(settings.effort), solver)
    promise = _promise(lanes, point, plan.promise_reach)
    rough = np.flatnonzero(promise > TUNING.settled / settings.effort)
    reach[rough] = plan.polished_reach
    for _ in range(TUNING.most_polishes):
        if not len(rough):
            break
        some, start = lanes.take(rough), pick(point, rough)
        better, near = descend(some, start, plan.polish.reaches(settings.effort), solver)
        put((*point, *cuts), rough, (*better, *near))
        before, after = (
            merit(p.objective, some.margin(p.standing), better.price) for p in (start, better)
        )
        rough = rough[after < (1 - plan.polish_again) * before]
    area = lanes.cost_for(point.gate) * point.gate
    felt = area > TUNING.dust_share * area.sum(axis=1, keepdims=True)
    return point._replace(gate=point.gate * (felt | (point.gate > TUNING.dust_gate))), cuts, reach


def _promise(lanes: Lanes, point: Point, reach: float) -> np.ndarray:
    """The share of the area that one more step would save, if the tangent held."""
    cost, margin = lanes.cost_for(point.gate), lanes.margin(point.standing)
    gate, _ = Solver().step(cost, point.gate, point.slope, -margin, (reach, reach))
    guess = merit(point.objective, margin, point.price)
    return np.abs(1 - np.vecdot(cost, gate) / np.maximum(guess, 1e-30))


def _follow(lanes: Lanes, point: Point, reaches: np.ndarray, solver: Solver) -> Point:
    """Go on from one point in each lane."""
    parts = in_pieces(
        lambda some, part: descend(some, pick(point, part), reaches, solver, TUNING.roaming), lanes
    )
    return stack([point for point, _ in parts])


def in_pieces(function: Callable[[Lanes, slice], Value], lanes: Lanes) -> list[Value]:
    """Work on even runs of lanes, short enough to stay in cache, on all the cores allowed."""
    count, problem = len(lanes.task), lanes.problem
    most = max(TUNING.piece_lanes, TUNING.piece_values // problem.ends.size)
    parts = even_parts(count, most, count > most)

    def run(part: slice) -> Value:
        # Far from the data a network may overflow. Such points fail the bound, as they should.
        with np.errstate(over="ignore", invalid="ignore"):
            return function(lanes.take(part), part)

    # A user's own module may keep state, and PyTorch has threads of its own.
    native = problem.model.graph is not None
    return share_out(run, parts, TUNING.threads) if native else [run(part) for part in parts]


def _spread_out(lanes: Lanes, rows: np.ndarray, most: int) -> np.ndarray:
    """At most this many of each task's rows, evenly spaced."""
    _, first, counts = np.unique(lanes.task[rows], return_index=True, return_counts=True)
    places = (np.arange(most) + 0.5) / most * counts[:, None]
    return rows[np.unique(first[:, None] + places.astype(int))]


def _starts(lanes: Lanes, start: np.ndarray, seed: int) -> np.ndarray:
    """Starts by number: all open, all shut, half open, and then random ones of every density."""
    numbers, which = np.unique(start, return_inverse=True)
    size, fixed = lanes.problem.ends.size, np.array([1, 0, 0.5], np.float32)
    if numbers[-1] < len(fixed):
        return fixed[start, None].repeat(size, axis=1)
    random = (np.random.default_rng((seed, n)).random(size, np.float32) for n in numbers.tolist())
    noise = np.stack(list(random))[which]
    gate = noise < np.take(TUNING.start_densities, start, mode="wrap")[:, None]
    if len(rows := np.flatnonzero((start >= TUNING.first_far_start) & (start % 2 == 0))):
        far = lanes.take(rows)
        slope = far.tangent(0.5 + TUNING.far_start_spread * (2 * noise[rows] - 1)).slope
        rank = np.argsort(np.argsort(-slope / far.cost, axis=1), axis=1)
        density = np.take(TUNING.far_start_densities, start[rows] // 2, mode="wrap")
        gate[rows] = (slope > 0) & (rank < size * density[:, None])
    return np.where(start[:, None] < len(fixed), fixed.take(start, mode="clip")[:, None], gate)


def _more_starts(lanes: Lanes, pool: Pool, starts: int, settings: Settings) -> np.ndarray:
    """How many more starts each lane deserves.

    Starts that share a basin end with much the same slope, so 1 − the least cosine between their
    slopes measures how rugged a task is. It foretells the gain far better than their areas do.
    """
    slope = pool.point.slope.reshape(-1, starts, pool.point.slope.shape[1]).astype(float)
    slope /= np.maximum(np.linalg.norm(slope, axis=2, keepdims=True), 1e-300)
    apart = 1 - (slope @ slope.swapaxes(1, 2)).min(axis=(1, 2))
    task = lanes.task[pool.lane[::starts]]
    apart = np.bincount(task, apart)[lanes.task] / np.bincount(task)[lanes.task]
    alone = settings.mode == "example"
    each = TUNING.bulk_starts_per_disagreement if alone else TUNING.starts_per_disagreement
    deserved = np.minimum(apart, TUNING.rugged_above) * each * (apart > TUNING.smooth_below)
    return np.maximum(deserved, spare_starts(lanes, settings)) * math.sqrt(settings.effort)


def spare_starts(lanes: Lanes, settings: Settings) -> float:
    """The starts that each lane gets with no sign that it needs them."""
    fewest, most = TUNING.spare_starts
    share = TUNING.shared_starts / (settings.features * len(lanes.problem.target.weight))
    return min(share, most) if share >= fewest else TUNING.effort_starts * (settings.effort > 1)


def _promising(lanes: Lanes, pool: Pool, rows: np.ndarray, count: int, last: bool = False) -> Point:
    """For each of these lanes in turn, the `count` points of its task with the best merit there.

    A looser slack's point may lie in a basin that cannot reach this one's level at any price. So
    in the last choice, a lane that has points of its own passes over those.
    """
    owner, task = lanes.task[pool.lane], lanes.task[rows]
    first, end = np.searchsorted(owner, task), np.searchsorted(owner, task, side="right")
    width = min(TUNING.nearby_points, int((end - first).max()))
    middle = (np.searchsorted(pool.lane, rows) + np.searchsorted(pool.lane, rows, "right")) // 2
    begin = np.maximum(first, np.minimum(middle - width // 2, end - width))
    steps = np.arange(max(width, count))[:, None]
    near, fresh = begin + steps % (end - begin), steps < end - begin

    point = pool.point
    margin = lanes.take(rows).margin(point.standing[near])
    # One point's price is a noisy guide, so of it and the usual one, the less flattering counts.
    price = point.price[near]
    usual = np.exp(np.log(price).mean(axis=0, where=fresh))
    guess = np.maximum(*(merit(point.objective[near], margin, each) for each in (price, usual)))
    if last:
        finder = pool.lane[near]
        fresh &= (finder <= rows) | ~(finder == rows).any(axis=0)
    best = np.argsort(np.where(fresh, guess, np.inf), axis=0, kind="stable")[:count]
    return pick(point, np.take_along_axis(near, best, axis=0).T.ravel())
