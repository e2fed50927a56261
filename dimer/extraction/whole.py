"""Gates of 0 or 1: try every choice where there are few; else round, and then flip gates."""

from functools import cache

import numpy as np

from dimer.extraction.features import Settings
from dimer.extraction.problem import Lanes
from dimer.extraction.steps import UNBOUNDED_PRICE, Point, Solver
from dimer.extraction.tuning import TUNING
from dimer.solvers import Batch, Shaping, solve_batch
from dimer.solvers.records import pick, put


def enumerate_whole(lanes: Lanes, shaping: Shaping) -> np.ndarray:
    """Each lane's best whole gates, or NaN where none meet the bound and the shaping."""
    problem, size = lanes.problem, shaping.size
    choices = ((np.arange(2**size)[:, None] >> np.arange(size)) & 1).astype(float)
    admitted = cache(lambda number: shaping.admits(choices[number]))
    best = np.full((len(lanes.task), size), np.nan)
    for task in np.unique(lanes.task):
        order = np.argsort(
            Solver(True, shaping).objective(problem.unit_cost[task], choices), kind="stable"
        )
        waiting = np.flatnonzero(lanes.task == task).tolist()
        for batch in np.array_split(order, max(1, len(order) // 64)):
            standing = problem.standing(np.full(len(batch), task), choices[batch])
            for lane in waiting.copy():
                met = batch[lanes.take(np.array([lane])).margin(standing) >= 0]
                if (number := next(filter(admitted, met.tolist()), None)) is not None:
                    best[lane] = choices[number]
                    waiting.remove(lane)
            if not waiting:
                break
    return best


def best_rounding(
    lanes: Lanes, relaxed: Point, solver: Solver, settings: Settings, tries: int
) -> np.ndarray:
    """The best of so many roundings of each lane's gates, each under more noise than the last."""
    opened = np.count_nonzero(relaxed.gate, axis=1)
    counts = np.where(opened <= TUNING.few_gates, tries, 1)
    rows = np.arange(len(counts)).repeat(counts)
    first, many, start = counts.cumsum() - counts, lanes.take(rows), pick(relaxed, rows)
    if len(rows) > len(counts):
        noise = np.random.default_rng(settings.seed).random((tries, start.gate.shape[1])) - 0.5
        noise *= np.linspace(0, TUNING.rounding_noise, tries)[:, None]
        # Of thousands of shut gates, only about as many as are open take part.
        near = _ranks(many, start) < 2 * opened[rows, None] + TUNING.flips_tried
        shaken = start.gate + near * noise[np.arange(len(rows)) - first[rows]]
        start = start._replace(gate=shaken.clip(0, 1))
    gate = _rounded(many, start, solver, settings.effort)
    return gate[np.lexsort((solver.objective(many.cost, gate), rows))[first]]


def _rounded(lanes: Lanes, relaxed: Point, solver: Solver, effort: float) -> np.ndarray:
    """Whole gates near each lane's relaxed ones that the network confirms, or NaN."""
    shaping, cost = solver.shaping, lanes.cost
    assert shaping
    gate = _shortest_prefix(lanes, relaxed)
    if solver.highs:
        for n, start in enumerate(relaxed.gate.astype(float)):
            found = [*_by_integer_programs(lanes.take(slice(n, n + 1)), start[None], shaping)]
            found = [
                each for each in (*found, gate[n], np.ones(len(start))) if shaping.admits(each)
            ]
            gate[n] = min(
                found, key=lambda g: solver.objective(cost[n], g[None])[0], default=np.nan
            )
    if len(rows := np.flatnonzero(~np.isnan(gate[:, 0]))):
        patience = round(TUNING.flip_patience * effort)
        gate[rows] = _flipped(lanes.take(rows), gate[rows], relaxed.price[rows], solver, patience)
    return gate


def _ranks(lanes: Lanes, relaxed: Point) -> np.ndarray:
    """Each gate's place in line: from the widest on, and then by gain per cost."""
    order = np.lexsort((-relaxed.slope / lanes.cost, -relaxed.gate))
    rank = np.empty_like(order)
    np.put_along_axis(rank, order, np.arange(order.shape[1]), axis=1)
    return rank


def _shortest_prefix(lanes: Lanes, relaxed: Point) -> np.ndarray:
    """Open the gates in the order of their ranks, until the network agrees."""
    rank, size = _ranks(lanes, relaxed), relaxed.gate.shape[1]
    # From the nearest count, stride up until it is enough, and then bisect. All open is enough.
    count = np.count_nonzero(relaxed.gate > 0.5, axis=1)
    few, enough, stride, rows = count - 1, np.full(len(rank), size), 1, np.arange(len(rank))
    while len(rows := rows[enough[rows] > few[rows] + 1]):
        count = np.minimum(few[rows] + stride, (few[rows] + enough[rows]) // 2)
        met = lanes.take(rows).meets(rank[rows] < count[:, None])
        enough[rows[met]], few[rows[~met]], stride = count[met], count[~met], 2 * stride
    return 1.0 * (rank < enough[:, None])


def _flipped(
    lanes: Lanes, best: np.ndarray, price: np.ndarray, solver: Solver, patience: int
) -> np.ndarray:
    """A tabu search from confirmed gates, for all lanes at once.

    A lane shuts a gate while it costs as much as its best, and else opens one. The slope picks a
    few flips, and the network says which of them trades area for margin best.
    """
    shaping, gate, n = solver.shaping, best.astype(np.float32), len(best)
    assert shaping
    least, tried = solver.objective(lanes.cost, best), min(TUNING.flips_tried, best.shape[1])
    objective, active, due = least.copy(), np.arange(n), np.full(n, patience)
    banned_until, step = np.zeros(gate.shape, np.int32), 0
    while len(active):
        some, each, step = lanes.take(active), np.arange(len(active)), step + 1
        cost, sign = some.cost_for(gate), 1 - 2 * gate
        rise = sign * cost + _rougher(gate, shaping)
        shutting = objective >= least[active] * (1 - 1e-6)
        allowed = ((sign < 0) == shutting[:, None]) & (banned_until < step)
        worth = sign * some.tangent(gate).slope * price[active, None].astype(np.float32) - rise
        flips = np.argpartition(np.where(allowed, -worth, np.inf), tried - 1, axis=1)[:, :tried].T

        trials = np.tile(gate, (tried, 1, 1))
        trials[np.arange(tried)[:, None], each, flips] += sign[each, flips]
        standing = some.problem.standing(
            np.tile(some.task, tried), trials.reshape(-1, gate.shape[1])
        )
        margin = some.margin(standing.reshape(tried, len(each), -1))
        objectives = objective + rise[each, flips]
        # A flip that gives a new best wins over any other.
        wins = (margin >= 0) & (objectives < least[active] * (1 - 1e-6))
        loss = objectives - price[active] * margin
        loss = np.where(allowed[each, flips] & (wins | ~wins.any(axis=0)), loss, np.inf)
        choice = loss.argmin(axis=0)
        ban = TUNING.flip_bans[step % len(TUNING.flip_bans)]
        gate, banned_until[each, flips[choice, each]] = trials[choice, each], step + ban
        objective = solver.objective(some.cost, gate)

        if len(rows := np.flatnonzero(wins[choice, each] & (objective < least[active]))):
            rows = rows[some.take(rows).meets(gate[rows])]
            rows = (
                rows[[shaping.admits(gate[row].astype(float)) for row in rows]]
                if shaping.constraints
                else rows
            )
            put((best, least), active[rows], (gate[rows], objective[rows]))
            due[active[rows]] = step + patience
        going = due[active] > step
        active, gate, objective = active[going], gate[going], objective[going]
        banned_until = banned_until[going]
    return best


def _rougher(gate: np.ndarray, shaping: Shaping) -> np.ndarray | float:
    """What flipping each whole gate adds to the price of roughness."""
    if shaping.neighbours is None:
        return 0.0
    touches = abs(shaping.differences)
    alike = 1 - 2 * np.abs(shaping.differences @ gate.T)
    return shaping.smoothness * (touches.T @ alike).T


def _by_integer_programs(lane: Lanes, gate: np.ndarray, shaping: Shaping) -> list[np.ndarray]:
    """The first whole gates that an integer program finds and the network confirms, if any."""
    rows: list[np.ndarray] = []
    needs: list[np.ndarray] = []
    tangent = lane.tangent(gate)
    lower, upper = _undecided(gate, tangent.slope / lane.cost, shaping)
    # Without constraints, rounding up has an answer in hand.
    retries = TUNING.rounding_retries if shaping.constraints else 0
    for attempt in range(-TUNING.rounding_cuts, retries):
        if attempt >= 0:
            rows, needs = [], []
        # Each tangent cuts off the choice that it was taken at.
        rows.append(tangent.slope)
        needs.append(tangent.need(gate) + np.abs(tangent.margin) * max(0, attempt) + 1e-6)
        penalty = np.array([UNBOUNDED_PRICE])
        batch = Batch(lane.cost, np.stack(rows, 1), np.stack(needs, 1), lower, upper, penalty)
        gate = solve_batch(batch, np.zeros(1), shaping).x
        if np.isnan(gate).any():
            break
        tangent = lane.tangent(gate)
        if tangent.margin[0] >= 0:
            return [gate[0]]
    return []


def _undecided(
    gate: np.ndarray, ratio: np.ndarray, shaping: Shaping
) -> tuple[np.ndarray, np.ndarray]:
    """A box that frees the partly open gates, the weakest open ones and the strongest shut ones."""
    if shaping.constraints:
        return np.zeros(gate.shape), np.ones(gate.shape)
    lower, upper = np.floor(gate + 1e-6), np.ceil(gate - 1e-6) + 0.0
    weakest = np.argsort(np.where(lower > 0, ratio, np.inf)[0])[: TUNING.undecided_gates]
    strongest = np.argsort(np.where(upper < 1, -ratio, np.inf)[0])[: TUNING.undecided_gates]
    lower[0, weakest], upper[0, strongest] = 0, 1
    return lower, upper
