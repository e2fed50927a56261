"""The local search for gates that are whole, smooth or constrained.

The starts are run without that structure, which is cheap, and only the last steps have it.
"""

from dataclasses import replace

import numpy as np

from dimer.problem.features import CONSTRAINTS_UNMET, OPTIMAL, VERIFIED, Found
from dimer.problem.problem import Batch
from dimer.search.local import tuning, whole
from dimer.search.local.last_lp import lps_at, scored
from dimer.search.local.multistart import multistart, spare_starts
from dimer.search.local.pieces import in_pieces
from dimer.search.local.refine import refine
from dimer.search.local.restore import restore
from dimer.search.local.steps import (
    Cuts,
    Point,
    StepSolver,
    descend,
    gaining,
    merit,
    point_at,
    programs_around,
    shrinking,
)
from dimer.search.settings import Settings
from dimer.solvers import Structure, solve_programs
from dimer.solvers.records import pick


def solve_structured(batch: Batch, structure: Structure, settings: Settings) -> Found:
    """As `solve`, for a problem that has this structure."""
    if not structure.is_feasible():
        return Found.empty(batch.rows, batch.problem.size, CONSTRAINTS_UNMET)
    if structure.whole and structure.size <= tuning.MOST_ENUMERATED:
        found = _with_tangent_lp(batch, whole.enumerated(batch, structure), settings)
        if not structure.smoothness:
            found.status[found.status == VERIFIED] = OPTIMAL
        return found

    # With one layer HiGHS gives the exact answer, which is worth its time for a label's feature.
    exact = batch.problem.backend.model.is_linear and not settings.skips_highs
    highs = settings.solver == "highs" or exact or structure.constraints is not None
    solver = StepSolver(highs, structure)
    promising = multistart(batch, settings)
    finish = _whole_gates if structure.whole else _fractional_gates

    def run(some: Batch, rows: slice) -> Found:
        return _with_tangent_lp(
            some, finish(some, pick(promising, rows), solver, settings), settings
        )

    return in_pieces(run, batch)


def _whole_gates(batch: Batch, point: Point, solver: StepSolver, settings: Settings) -> np.ndarray:
    """Confirmed gates of 0 or 1, rounded from the best fractions; or NaN."""
    assert solver.structure
    if solver.structure.couples_gates:
        fractional = solver._replace(structure=replace(solver.structure, whole=False))
        relaxed = _descend_with_structure(batch, point, fractional, settings)[0]
    else:
        relaxed = refine(batch, point, settings)[0]
    tries = tuning.ROUNDINGS if spare_starts(batch, settings) and not solver.highs else 1
    return whole.best_rounding(batch, relaxed, solver, settings, tries)


def _fractional_gates(
    batch: Batch, point: Point, solver: StepSolver, settings: Settings
) -> np.ndarray:
    """Confirmed smooth or constrained gates, or NaN."""
    point, cuts = _descend_with_structure(batch, point, solver, settings)
    gate = point.gate
    if not solver.highs:
        gate = gate * (gate > tuning.TINY_SHARE * gate.max(axis=1, keepdims=True))
    if not (solver.highs or settings.skips_highs):
        # The steps were solved roughly, so the last LP goes through HiGHS.
        radius = tuning.MIDDLE_RADIUS
        penalty = tuning.PRICE_RANGE * point.price
        programs = programs_around(batch.cost, gate, cuts, radius, radius, penalty)
        gate = solve_programs(programs, point.price, solver.structure).x
    return restore(batch, gate, solver)[0]


def _descend_with_structure(
    batch: Batch, point: Point, solver: StepSolver, settings: Settings
) -> tuple[Point, Cuts]:
    """The best point under smoothness or constraints, and the tangents near it."""
    # The structure may rule out the basin that was found without it, so all open is a start too.
    twice = np.arange(batch.rows).repeat(2)
    both = batch.take(twice)
    gate = point.gate[twice].astype(float if solver.highs else np.float32)
    gate[1::2] = 1

    # One step with no trust radius brings the gates within the constraints.
    cost = both.cost_like(gate)
    tangent = both.tangent(gate)
    programs = programs_around(cost, gate, gaining(gate, tangent.slope, -tangent.margin))
    first = solver.step(programs, gate)
    # Roughness has its price too, which may dwarf that of the gates.
    least_price = point.price[twice]
    price = np.clip(first.prices[:, 0], least_price, least_price + solver.objective(cost, first.x))

    wide = shrinking(
        tuning.WIDE_RADIUS, 2 * tuning.MIDDLE_RADIUS, tuning.SHORT_RUN, settings.effort
    )
    tried = descend(both, point_at(both, first.x, solver, price), wide, solver)[0]
    merits = merit(tried.objective, both.margin(tried.achieved), tried.price).reshape(-1, 2)
    better = pick(tried, 2 * np.arange(batch.rows) + merits.argmin(axis=1))
    radii = shrinking(
        tuning.WIDE_RADIUS / 2, tuning.NARROW_RADIUS, tuning.FURTHER_RUN, settings.effort
    )
    return descend(batch, better, radii, solver)


def _with_tangent_lp(batch: Batch, gate: np.ndarray, settings: Settings) -> Found:
    """Confirmed gates, with the scores and the LP of the tangent there."""
    known = np.nan_to_num(gate)
    tangent = batch.tangent(known)
    found = scored(batch, gate, tangent.slope)
    return found if settings.skips_highs else found._replace(lps=lps_at(known, tangent))
