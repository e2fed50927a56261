"""The last LP of a feature: over all gates, with all the tangents gathered near the answer.

    minimise  cost·m   subject to  slope_k·m ≥ need_k for each tangent k,  m in a box

One row cannot see a kink, and several can: the optimum is a vertex on it, and the rows' dual values
say what each gate is worth. With one layer and a concave target, every tangent is a cutting plane
that holds everywhere, and the same LP proves how small a feature can be.
"""

import numpy as np

from dimer.problem.features import OPTIMAL, Found, LastLP, no_lps
from dimer.problem.problem import Batch, Tangent
from dimer.search.local import tuning
from dimer.search.local.restore import restore
from dimer.search.local.steps import (
    KNAPSACK,
    UNBOUNDED_PRICE,
    Cuts,
    Point,
    StepSolver,
    gaining,
    joined_cuts,
    marginal_price,
    merit,
    programs_around,
    shrinking,
)
from dimer.solvers import Programs, Solution, approach, solve_by_pricing, solve_knapsack
from dimer.solvers.records import pick, put

# A feature is called optimal once no feature can be smaller by this share of its area.
GAP = 1e-6
# A limit far above need: ten labels take about twenty cutting planes.
_MOST_CUTS = 80


def finish_nearby(
    batch: Batch, point: Point, cuts: Cuts, radius: np.ndarray, solver: StepSolver, thorough: bool
) -> Found:
    """Confirmed features, from LPs in a small box around each point.

    Where the network and the LP disagree on the area, the tangent at the LP's optimum is added, and
    it is solved again around the best confirmed gates. The last round's box is so small that they
    must agree.
    """
    rounds = tuning.THOROUGH_ROUNDS if thorough else 1
    agreement = tuning.THOROUGH_AGREEMENT if thorough else tuning.AGREEMENT
    centre = point.gate.astype(float)
    found = Found.of(centre, np.empty(centre.shape), np.empty(batch.rows))
    area = np.full(batch.rows, np.inf)
    active = np.arange(batch.rows)
    cuts = Cuts(cuts.slope.astype(float), cuts.need)
    penalty: np.ndarray | float = tuning.PRICE_RANGE * point.price

    for done in range(rounds + 1):
        some = batch.take(active)
        programs = programs_around(some.cost, centre, cuts, radius, radius, penalty)
        solution = _by_highs(programs)
        found.lps[active] = _as_kept(programs, solution, centre, radius[:, 0])
        # An LP that binds nowhere in its box has no prices to give, and takes the point's.
        unbound = ~solution.prices.any(axis=1)
        solution.prices[unbound, -1] = point.price[active[unbound]]
        found.score[active] = programs.worth(solution.prices) / programs.cost
        found.price[active] = solution.prices.sum(axis=1)

        # Have the network confirm gates near the LP's optimum, and keep the smallest so far.
        gate = solution.x
        optimum = np.vecdot(programs.cost, gate)
        tangent = some.tangent(gate)
        cuts = joined_cuts(cuts, gaining(gate, tangent.slope, -tangent.margin))
        if done == 0:
            _keep_better_points(batch, point, gate, tangent)
        confirmed = restore(some, gate, solver, tangent)[0]
        confirmed_area = np.vecdot(programs.cost, confirmed)
        smaller = confirmed_area < area[active]
        found.gate[active[smaller]] = confirmed[smaller]
        area[active[smaller]] = confirmed_area[smaller]

        # Where the two areas are still apart, move the box to the confirmed gates.
        apart = np.abs(optimum - area[active]) / np.maximum(area[active], 1e-300)
        going = unbound | (apart > agreement)
        if done == rounds or not going.any():
            break
        active = active[going]
        centre = found.gate[active]
        radius = radius[going]
        penalty = UNBOUNDED_PRICE
        tangent = batch.take(active).tangent(centre)
        newest = gaining(centre, tangent.slope, -tangent.margin)
        cuts = _admitting(joined_cuts(pick(cuts, going), newest), centre)
        if done == rounds - 1:
            radius = trusted_radius(batch.cost[active], centre, newest)

    # `restore` may have left even the last box for something better. `Result.lp` is to be within
    # AGREEMENT of the area in any case, so those features get the LP of their own tangent.
    outside = active[apart > tuning.AGREEMENT]
    if len(outside):
        gate = found.gate[outside]
        found.lps[outside] = lps_at(gate, batch.take(outside).tangent(gate))
    return found


def _keep_better_points(batch: Batch, point: Point, gate: np.ndarray, tangent: Tangent) -> None:
    """Put the point back in `gate` and `tangent`, where the network prefers it to those gates."""
    before = merit(point.objective, batch.margin(point.achieved), point.price)
    after = merit(np.vecdot(batch.cost, gate), tangent.margin, point.price)
    worse = np.flatnonzero(after > before)
    if len(worse):
        gate[worse] = point.gate[worse]
        put(tangent, worse, batch.take(worse).tangent(gate[worse]))


def _admitting(cuts: Cuts, gate: np.ndarray) -> Cuts:
    """Beyond one layer a tangent may cut off confirmed gates, and is then moved to let them in."""
    return Cuts(cuts.slope, np.minimum(cuts.need, np.vecdot(cuts.slope, gate[:, None])))


def trusted_radius(
    cost: np.ndarray, gate: np.ndarray, cut: Cuts, solver: StepSolver = KNAPSACK
) -> np.ndarray:
    """The widest radius (n, 1) in which the cut at confirmed gates promises little less area."""
    least = np.vecdot(cost, gate) * (1 - tuning.AGREEMENT)
    radius = np.ones((len(gate), 1))
    while True:
        optimum = solver.solve(programs_around(cost, gate, cut, radius, radius)).x
        too_wide = (np.vecdot(cost, optimum) < least) & (radius[:, 0] > GAP)
        if not too_wide.any():
            return radius
        radius[too_wide] /= 2


def finish_by_cuts(batch: Batch, gate: np.ndarray, solver: StepSolver, skips_highs: bool) -> Found:
    """Cutting planes for a linear network, from these gates on, until the area is proved least."""
    cost = batch.cost
    found = Found.of(gate.astype(float), np.ones(cost.shape), np.zeros(batch.rows))
    tangent = batch.tangent(found.gate)
    cut = gaining(found.gate, tangent.slope, -tangent.margin)
    programs = programs_around(cost, found.gate, cut)
    solution = solve_knapsack(programs) if skips_highs else _by_highs(programs)
    lower_bound = np.zeros(batch.rows)
    least = np.full(batch.rows, np.inf)
    active = np.arange(batch.rows)

    for _ in range(_MOST_CUTS):
        tangent = batch.take(active).tangent(solution.x)
        price = solution.prices.sum(axis=1)
        lower_bound[active] = np.maximum(lower_bound[active], programs.dual_bound(solution.prices))
        # The area once the shortfall is made up, at twice its price to be safe.
        guess = np.vecdot(programs.cost, solution.x) + 2 * price * np.maximum(-tangent.margin, 0)
        guess[(price == 0) & (tangent.margin < 0)] = np.inf
        better = guess <= least[active]
        rows = active[better]
        least[rows] = guess[better]
        found.gate[rows] = solution.x[better]
        found.score[rows] = programs.worth(solution.prices)[better] / cost[rows]
        found.price[rows] = price[better]
        if not skips_highs:
            origin = np.zeros(solution.x.shape)
            found.lps[active] = _as_kept(programs, solution, origin, np.ones(len(active)))

        going = least[active] * (1 - GAP / 2) > lower_bound[active]
        if not going.any():
            break
        cut = gaining(solution.x, tangent.slope, -tangent.margin)
        cuts = joined_cuts(Cuts(programs.rows, programs.need), cut)
        programs = pick(programs._replace(rows=cuts.slope, need=cuts.need), going)
        previous = Solution(solution.x[going], np.pad(solution.prices[going], ((0, 0), (0, 1))))
        solution = solve_by_pricing(programs, previous, tuning.SPARE_GATES)
        active = active[going]

    found.gate[:] = restore(batch, found.gate, solver)[0]
    found.status[np.vecdot(cost, found.gate) * (1 - GAP) <= lower_bound] = OPTIMAL
    return found


def scored(batch: Batch, gate: np.ndarray, slope: np.ndarray) -> Found:
    """Confirmed gates that are worth their slope, at the marginal price of the tangent."""
    cost = batch.cost
    price = marginal_price(cost, np.nan_to_num(gate), slope, 0.0)
    return Found.of(gate, slope * price[:, None] / cost, price)


def lps_at(gate: np.ndarray, tangent: Tangent) -> np.ndarray:
    """For confirmed gates that are no LP's optimum: the LP of their tangent, with no radius yet."""
    # They may have been confirmed on other shuffles than these.
    need = tangent.need(gate) + np.minimum(tangent.margin, 0)
    lps = no_lps(len(gate))
    for row in range(len(gate)):
        lps[row] = LastLP(tangent.slope[[row]], need[[row]], gate[row], np.nan)
    return lps


def _by_highs(programs: Programs) -> Solution:
    """The optima. Knapsacks on blends of the rows first tell HiGHS which gates to look at."""
    guess = approach(programs, shrinking(1, tuning.MIDDLE_RADIUS, tuning.MIDDLE_RUN))
    return solve_by_pricing(programs, guess, tuning.SPARE_GATES)


def _as_kept(
    programs: Programs, solution: Solution, centre: np.ndarray, radius: np.ndarray
) -> np.ndarray:
    """Solved LPs as a result keeps them: without their shortfall, and with the rows that bind."""
    cuts = _admitting(Cuts(programs.rows, programs.need), solution.x)
    binds = solution.prices > 0
    binds[:, -1] |= ~binds.any(axis=1)
    lps = no_lps(len(centre))
    for row, binding in enumerate(binds):
        middle = centre[row].astype(np.float32)
        lps[row] = LastLP(cuts.slope[row, binding], cuts.need[row, binding], middle, radius[row])
    return lps
