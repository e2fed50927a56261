"""The joint method for gates that are whole, smooth or constrained."""

from dataclasses import replace

import numpy as np

from dimer.extraction import whole
from dimer.extraction.features import Features, Settings
from dimer.extraction.finish import lps_at, scored
from dimer.extraction.problem import Lanes
from dimer.extraction.search import explore, in_pieces, refined, spare_starts
from dimer.extraction.steps import (
    Cuts,
    Point,
    Solver,
    descend,
    land,
    merit,
    point_at,
    programs_around,
)
from dimer.extraction.tuning import TUNING
from dimer.solvers import Shaping, solve_batch
from dimer.solvers.records import pick


def solve_shaped(lanes: Lanes, shaping: Shaping, settings: Settings) -> Features:
    """Explore without the shaping, which is cheap, and then take steps that have it."""
    enumerated = shaping.whole and shaping.size <= TUNING.most_enumerated
    # With one layer HiGHS gives the exact answer, which is worth its time for a label's feature.
    exact = lanes.problem.model.is_linear and not settings.in_bulk
    solver = Solver(settings.solver == "highs" or exact or bool(shaping.constraints), shaping)
    point = None if enumerated else explore(lanes, settings)

    def finish(some: Lanes, part: slice) -> Features:
        if point is None:
            gate = whole.enumerate_whole(some, shaping)
        elif shaping.whole:
            relaxed = solver._replace(shaping=replace(shaping, whole=False))
            best = _relaxed(some, pick(point, part), relaxed, settings)[0]
            tries = TUNING.roundings if spare_starts(some, settings) and not solver.highs else 1
            gate = whole.best_rounding(some, best, solver, settings, tries)
        else:
            best, cuts = _relaxed(some, pick(point, part), solver, settings)
            haze = TUNING.haze * best.gate.max(axis=1, keepdims=True) * (not solver.highs)
            gate = best.gate * (best.gate > haze)
            if not (solver.highs or settings.in_bulk):
                reach = (TUNING.refine.finish_reach,) * 2
                batch = programs_around(
                    some.cost, gate, *cuts, reach, TUNING.price_range * best.price
                )
                gate = solve_batch(batch, best.price, shaping).x
            gate = land(some, gate, solver)[0]
        known = np.nan_to_num(gate)
        tangent = some.tangent(known)
        features = scored(some, gate, tangent.slope, enumerated and not shaping.smoothness)
        return features if settings.in_bulk else features._replace(lps=lps_at(known, tangent))

    if shaping.constraints and not shaping.is_feasible():
        nothing = np.zeros(lanes.cost.shape)
        return Features.of(nothing + np.nan, nothing, nothing[:, 0])
    return Features.joined(in_pieces(finish, lanes))


def _relaxed(lanes: Lanes, point: Point, solver: Solver, settings: Settings) -> tuple[Point, Cuts]:
    """The best point under a shaping whose gates may be fractions."""
    if not (solver.shaping and solver.shaping.is_placed):
        return refined(lanes, point, settings)[:2]
    # The shaping may rule out the basin that was found without it, so all open is a start too.
    twice = np.arange(len(lanes.task)).repeat(2)
    both, point = lanes.take(twice), pick(point, twice)
    gate = point.gate.astype(float if solver.highs else np.float32)
    gate[1::2] = 1
    # One step with no limit on its reach brings the gates within the constraints.
    tangent, cost = both.tangent(gate), both.cost_for(gate)
    gate, paid = solver.step(cost, gate, tangent.slope, -tangent.margin)
    # Roughness has its price too, which may dwarf that of the gates.
    price = np.clip(paid, point.price, point.price + solver.objective(cost, gate))
    reaches = TUNING.shaped_scout.reaches(settings.effort)
    point = descend(both, point_at(both, gate, solver, price), reaches, solver)[0]
    guess = merit(point.objective, both.margin(point.standing), point.price).reshape(-1, 2)
    point = pick(point, 2 * np.arange(len(guess)) + guess.argmin(axis=1))
    return descend(lanes, point, TUNING.shaped.reaches(settings.effort), solver)
