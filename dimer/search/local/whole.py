"""Gates of 0 or 1: try every choice where there are few; else round, and then flip gates."""

from functools import cache

import numpy as np

from dimer.problem.problem import Batch
from dimer.search.local import tuning
from dimer.search.local.flips import improved_by_flips
from dimer.search.local.steps import UNBOUNDED_PRICE, Cuts, Point, StepSolver, gaining, joined_cuts
from dimer.search.settings import Settings
from dimer.solvers import Programs, Structure, solve_programs
from dimer.solvers.records import pick

# So many choices are run through the network at once.
_CHOICES_AT_ONCE = 64
# Integer programs are solved with up to so many cuts, and under constraints so often in all.
_CUTS = 4
_MOST_PROGRAMS = 16
# Room for a solver's tolerance.
_TOLERANCE = 1e-6


def enumerated(batch: Batch, structure: Structure) -> np.ndarray:
    """Each row's best whole gates, or NaN where none meet the bound and the constraints."""
    problem = batch.problem
    choices = ((np.arange(2**problem.size)[:, None] >> np.arange(problem.size)) & 1).astype(float)
    is_admitted = cache(lambda number: structure.admits(choices[number]))
    best = np.full((batch.rows, problem.size), np.nan)
    for task in np.unique(batch.task):
        objective = choices @ problem.relative_cost[task] + structure.roughness(choices)
        cheapest_first = np.argsort(objective, kind="stable")
        waiting = np.flatnonzero(batch.task == task).tolist()
        for start in range(0, len(choices), _CHOICES_AT_ONCE):
            tried = cheapest_first[start : start + _CHOICES_AT_ONCE]
            achieved = problem.achieved(np.full(len(tried), task), choices[tried])
            for row in waiting.copy():
                met = tried[batch.take(np.array([row])).margin(achieved) >= 0]
                number = next(filter(is_admitted, met.tolist()), None)
                if number is not None:
                    best[row] = choices[number]
                    waiting.remove(row)
            if not waiting:
                break
    return best


def best_rounding(
    batch: Batch, relaxed: Point, solver: StepSolver, settings: Settings, tries: int
) -> np.ndarray:
    """The best of so many roundings of each row's gates, each under more noise than the last."""
    opened = np.count_nonzero(relaxed.gate, axis=1)
    counts = np.where(opened <= tuning.FEW_GATES, tries, 1)
    rows = np.arange(batch.rows).repeat(counts)
    first = counts.cumsum() - counts
    many = batch.take(rows)
    start = pick(relaxed, rows)
    if many.rows > batch.rows:
        noise = np.random.default_rng(settings.seed).random((tries, batch.problem.size)) - 0.5
        noise *= np.linspace(0, tuning.ROUNDING_NOISE, tries)[:, None]
        # Of thousands of shut gates, only about as many as are open take part.
        near = _ranks(many, start) < 2 * opened[rows, None] + tuning.FLIPS_TRIED
        attempt = np.arange(many.rows) - first[rows]
        start = start._replace(gate=(start.gate + near * noise[attempt]).clip(0, 1))
    gate = _rounded(many, start, solver, settings.effort)
    by_row_and_objective = np.lexsort((solver.objective(many.cost, gate), rows))
    return gate[by_row_and_objective[first]]


def _rounded(batch: Batch, relaxed: Point, solver: StepSolver, effort: float) -> np.ndarray:
    """Whole gates near each row's relaxed ones that the network confirms, or NaN."""
    gate = _shortest_prefix(batch, relaxed)
    if solver.highs:
        for row in range(batch.rows):
            one = batch.take(np.array([row]))
            gate[row] = _best_admitted(one, relaxed.gate[[row]].astype(float), gate[row], solver)
    rows = np.flatnonzero(~np.isnan(gate[:, 0]))
    if len(rows):
        patience = round(tuning.FLIP_PATIENCE * effort)
        price = relaxed.price[rows]
        gate[rows] = improved_by_flips(batch.take(rows), gate[rows], price, solver, patience)
    return gate


def _ranks(batch: Batch, relaxed: Point) -> np.ndarray:
    """Each gate's place in line: from the widest open on, and then by gain per cost."""
    order = np.lexsort((-relaxed.slope / batch.cost, -relaxed.gate))
    rank = np.empty_like(order)
    np.put_along_axis(rank, order, np.arange(order.shape[1]), axis=1)
    return rank


def _shortest_prefix(batch: Batch, relaxed: Point) -> np.ndarray:
    """Open the gates in the order of their ranks, until the network agrees."""
    rank = _ranks(batch, relaxed)
    # From the nearest count, stride up until it is enough, and then bisect. All open is enough.
    too_few = np.count_nonzero(relaxed.gate > 0.5, axis=1) - 1
    enough = np.full(batch.rows, batch.problem.size)
    stride = 1
    while (enough > too_few + 1).any():
        rows = np.flatnonzero(enough > too_few + 1)
        count = np.minimum(too_few[rows] + stride, (too_few[rows] + enough[rows]) // 2)
        met = batch.take(rows).meets(rank[rows] < count[:, None])
        enough[rows[met]] = count[met]
        too_few[rows[~met]] = count[~met]
        stride *= 2
    return (rank < enough[:, None]).astype(float)


def _best_admitted(
    one: Batch, relaxed: np.ndarray, prefix: np.ndarray, solver: StepSolver
) -> np.ndarray:
    """For one row, the best of an integer program's gates, the prefix and all open; or NaN."""
    assert solver.structure
    options = [prefix, np.ones(len(prefix))]
    by_program = _by_integer_programs(one, relaxed, solver.structure)
    if by_program is not None:
        options.insert(0, by_program)
    admitted = np.array([gate for gate in options if solver.structure.admits(gate)])
    if not len(admitted):
        return np.full(len(prefix), np.nan)
    return admitted[solver.objective(one.cost, admitted).argmin()]


def _by_integer_programs(one: Batch, gate: np.ndarray, structure: Structure) -> np.ndarray | None:
    """The first whole gates that an integer program finds and the network confirms, if any.

    At first each tangent is added as a cut, which rules out the choice that it was taken at. Under
    constraints there may be no other answer in hand, so single tangents then ask for ever more.
    """
    tangent = one.tangent(gate)
    lower, upper = _undecided(gate, tangent.slope / one.cost, structure)
    cuts: list[Cuts] = []
    for attempt in range(_MOST_PROGRAMS if structure.constraints else _CUTS):
        if attempt >= _CUTS:
            cuts = []
        more = np.abs(tangent.margin) * max(0, attempt - _CUTS) + _TOLERANCE
        cuts.append(gaining(gate, tangent.slope, more - tangent.margin))
        rows = joined_cuts(*cuts)
        penalty = np.array([UNBOUNDED_PRICE])
        programs = Programs(one.cost, rows.slope, rows.need, lower, upper, penalty)
        gate = solve_programs(programs, np.zeros(1), structure).x
        if np.isnan(gate).any():
            return None
        tangent = one.tangent(gate)
        if tangent.margin[0] >= 0:
            return gate[0]
    return None


def _undecided(
    gate: np.ndarray, ratio: np.ndarray, structure: Structure
) -> tuple[np.ndarray, np.ndarray]:
    """A box that frees the partly open gates, the weakest open ones and the strongest shut ones."""
    if structure.constraints:
        return np.zeros(gate.shape), np.ones(gate.shape)
    lower = np.floor(gate + _TOLERANCE)
    upper = np.abs(np.ceil(gate - _TOLERANCE))
    weakest = np.argsort(np.where(lower > 0, ratio, np.inf)[0])[: tuning.SPARE_GATES]
    strongest = np.argsort(np.where(upper < 1, -ratio, np.inf)[0])[: tuning.SPARE_GATES]
    lower[0, weakest] = 0
    upper[0, strongest] = 1
    return lower, upper
