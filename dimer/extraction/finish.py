"""The last LP of a feature: over all gates, with all the tangents gathered near the answer.

    minimise  cost·m   subject to  slope_k·m ≥ need_k for each tangent k,  m in a box

One row cannot see a kink, and several can: the optimum is a vertex on it, and the rows' dual values
say what each gate is worth. With one layer and a concave target, every tangent is a cutting plane
that holds everywhere, and the same LP proves how small a feature can be.
"""

import numpy as np

from dimer.extraction.features import OPTIMAL, VERIFIED, Features, LastLP
from dimer.extraction.problem import Lanes, Tangent
from dimer.extraction.steps import (
    UNBOUNDED_PRICE,
    Cuts,
    Point,
    Solver,
    land,
    marginal_price,
    merit,
    programs_around,
)
from dimer.extraction.tuning import TUNING
from dimer.solvers import Batch, Solution, approach, solve_by_pricing, solve_knapsack
from dimer.solvers.records import pick, put

# A feature is called optimal once no feature can be smaller by this share of its area.
GAP = 1e-6


def finish_at_kinks(
    lanes: Lanes, point: Point, cuts: Cuts, reach: np.ndarray, solver: Solver, thorough: bool
) -> Features:
    """Confirmed features, from LPs in a small box around each point.

    Where the network and the LP disagree on the area, the tangent at the LP's optimum is added, and
    it is solved again around the best confirmed gates. The last round's box is so small that they
    must agree.
    """
    n, centre = len(lanes.task), point.gate.astype(float)
    gate, area = centre.copy(), np.full(n, np.inf)
    worth, price, lps = np.empty(gate.shape), np.empty(n), np.full(n, None)
    active, some, penalty = np.arange(n), lanes, TUNING.price_range * point.price
    cuts = Cuts(cuts.slope.astype(float), cuts.need)
    rounds = TUNING.finish_rounds if thorough else 1
    for done in range(rounds + 1):
        batch = programs_around(some.cost, centre, *cuts, (reach, reach), penalty)
        x, prices = _solved(batch)
        optimum, tangent = np.vecdot(batch.cost, x), some.tangent(x)
        last = np.fromiter(_last_lps(batch, Solution(x, prices), centre, reach[:, 0]), object)
        # An LP that binds nowhere in its box has no prices to give.
        idle = ~prices.any(axis=1)
        prices[:, -1] += idle * point.price[active]
        put((worth, price, lps), active, (batch.worth(prices), prices.sum(axis=1), last))
        cuts = _with(cuts, tangent, x)

        if not done:
            # The point stays where the network prefers it.
            before = merit(point.objective, lanes.margin(point.standing), point.price)
            if len(rows := np.flatnonzero(merit(optimum, tangent.margin, point.price) > before)):
                put((x, *tangent), rows, (centre[rows], *lanes.take(rows).tangent(centre[rows])))
        landed = land(some, x, solver, tangent)[0]
        found = np.vecdot(batch.cost, landed)
        gained = found < area[active]
        put((gate, area), active[gained], (landed[gained], found[gained]))
        close = TUNING.finish_settled if thorough else TUNING.finish_agreement
        apart = np.abs(optimum - area[active]) / np.maximum(area[active], 1e-300)
        going = idle | (apart > close)
        if done == rounds or not going.any():
            break

        active, some, reach = active[going], some.take(going), reach[going]
        centre, penalty = gate[active], np.full(len(active), UNBOUNDED_PRICE)
        slope, need = _with(pick(cuts, going), some.tangent(centre), centre)
        # Beyond one layer a tangent may cut off confirmed gates, and is then moved to let them in.
        cuts = Cuts(slope, np.minimum(need, np.vecdot(slope, centre[:, None])))
        if done == rounds - 1:
            reach = trusted_reach(some.cost, centre, slope[:, -1], need[:, -1])
    # Landing may have left even that box, for something better.
    if len(rows := active[apart > TUNING.finish_agreement]):
        lps[rows] = lps_at(gate[rows], lanes.take(rows).tangent(gate[rows]))
    return Features.of(gate, worth / lanes.cost, price, lps=list(lps))


def lps_at(gate: np.ndarray, tangent: Tangent) -> np.ndarray:
    """For confirmed gates that are no LP's optimum: the LP of their tangent, with no reach yet."""
    # They may have been confirmed on other shuffles than these.
    need = (tangent.need(gate) + np.minimum(tangent.margin, 0))[:, None]
    lps = (LastLP(tangent.slope[[n]], need[n], gate[n], np.nan) for n in range(len(gate)))
    return np.fromiter(lps, object)


def _with(cuts: Cuts, tangent: Tangent, gate: np.ndarray) -> Cuts:
    """The cuts, and one more from the tangent at these gates."""
    slope = np.concatenate([cuts.slope, tangent.slope[:, None]], axis=1)
    return Cuts(slope, np.c_[cuts.need, tangent.need(gate)])


def trusted_reach(
    cost: np.ndarray,
    gate: np.ndarray,
    slope: np.ndarray,
    need: np.ndarray,
    solver: Solver | None = None,
) -> np.ndarray:
    """The widest reach (n, 1) in which a tangent at confirmed gates promises little less area."""
    least, reach = np.vecdot(cost, gate) * (1 - TUNING.finish_agreement), np.ones((len(gate), 1))
    while True:
        batch = programs_around(cost, gate, slope[:, None], need[:, None], (reach, reach))
        wide = (np.vecdot(cost, (solver or Solver())(batch).x) < least) & (reach[:, 0] > GAP)
        if not wide.any():
            return reach
        reach[wide] /= 2


def finish_by_cuts(lanes: Lanes, gate: np.ndarray, solver: Solver, in_bulk: bool) -> Features:
    """Cutting planes for a linear network, from these gates on, until the area is proved least."""
    gate, cost, n = gate.astype(float), lanes.cost, len(gate)
    tangent = lanes.tangent(gate)
    batch = programs_around(cost, gate, tangent.slope[:, None], tangent.need(gate)[:, None])
    x, prices = solve_knapsack(batch) if in_bulk else _solved(batch)
    worth, price, bound, least = cost.copy(), np.zeros(n), np.zeros(n), np.full(n, np.inf)
    active = np.arange(n)
    lps: dict[int, LastLP] = {}
    for _ in range(TUNING.most_cuts):
        paid, tangent = prices.sum(axis=1), lanes.take(active).tangent(x)
        bound[active] = np.maximum(bound[active], batch.dual_bound(prices))
        guess = np.vecdot(batch.cost, x) + 2 * paid * np.maximum(-tangent.margin, 0)
        guess[(paid == 0) & (tangent.margin < 0)] = np.inf
        better = guess <= least[active]
        here = (x, batch.worth(prices), paid, guess)
        put((gate, worth, price, least), active[better], tuple(part[better] for part in here))
        if not in_bulk:
            last = _last_lps(batch, Solution(x, prices), 0 * x, np.ones(len(x)))
            lps |= dict(zip(active.tolist(), last, strict=True))

        going = least[active] * (1 - GAP / 2) > bound[active]
        if not going.any():
            break
        rows, need = _with(Cuts(batch.rows, batch.need), tangent, x)
        batch = pick(batch._replace(rows=rows, need=need), going)
        active, guessed = active[going], Solution(x[going], np.pad(prices[going], ((0, 0), (0, 1))))
        x, prices = solve_by_pricing(batch, guessed, TUNING.spare_gates)

    gate, _ = land(lanes, gate, solver)
    status = np.where(np.vecdot(cost, gate) * (1 - GAP) <= bound, OPTIMAL, VERIFIED)
    return Features.of(gate, worth / cost, price, status, list(lps.values()))


def scored(lanes: Lanes, gate: np.ndarray, slope: np.ndarray, proved: bool = False) -> Features:
    """Features whose gates are worth their slope, at the marginal price of the tangent."""
    cost = lanes.cost
    price = marginal_price(cost, np.nan_to_num(gate), slope, 0.0)
    return Features.of(gate, slope * price[:, None] / cost, price, OPTIMAL if proved else VERIFIED)


def _solved(batch: Batch) -> Solution:
    """The optimum by HiGHS. Knapsacks on blends of the rows tell it which gates to look at."""
    return solve_by_pricing(batch, approach(batch, TUNING.blends.reaches()), TUNING.spare_gates)


def _last_lps(
    batch: Batch, solution: Solution, centre: np.ndarray, reach: np.ndarray
) -> list[LastLP]:
    """Solved programs as they are kept: without their shortfall, and with the rows that bind."""
    need = np.minimum(batch.need, np.vecdot(batch.rows, solution.x[:, None]))
    binds = solution.prices > 0
    binds[:, -1] |= ~binds.any(axis=1)
    return [
        LastLP(batch.rows[n, rows], need[n, rows], centre[n].astype(np.float32), reach[n])
        for n, rows in enumerate(binds)
    ]
