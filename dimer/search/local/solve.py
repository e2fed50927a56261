"""The stages of the local search, in their order."""

import numpy as np

from dimer.problem.features import Found
from dimer.problem.problem import Batch
from dimer.search.local.last_lp import finish_by_cuts, finish_nearby, scored
from dimer.search.local.multistart import multistart, spare_starts
from dimer.search.local.pieces import in_pieces
from dimer.search.local.refine import refine
from dimer.search.local.restore import restore
from dimer.search.local.steps import StepSolver
from dimer.search.local.structured import solve_structured
from dimer.search.settings import Settings
from dimer.solvers.records import pick


def solve(batch: Batch, settings: Settings) -> Found:
    """Confirmed features for a batch that is sorted by task and ε.

    The empty feature must fail the bound at each of those tasks and slacks.
    """
    problem = batch.problem
    if problem.structure:
        return solve_structured(batch, problem.structure, settings)
    solver = StepSolver(highs=settings.solver == "highs")
    if problem.backend.model.is_linear and problem.target.is_concave:
        return _solve_convex(batch, solver, settings)
    promising = multistart(batch, settings)

    def finish(some: Batch, rows: slice) -> Found:
        point, cuts, radius = refine(some, pick(promising, rows), settings)
        if settings.skips_highs:
            gate, slope = restore(some, point.gate, solver)
            return scored(some, gate, slope)
        thorough = spare_starts(some, settings) > 0
        return finish_nearby(some, point, cuts, radius, solver, thorough)

    return in_pieces(finish, batch)


def _solve_convex(batch: Batch, solver: StepSolver, settings: Settings) -> Found:
    """One layer with a concave target, whose optimum is found and proved by cutting planes."""
    if batch.problem.target.is_linear:
        # The one tangent is the bound itself, wherever it is taken.
        start = np.zeros((batch.rows, batch.problem.size))
    else:
        start = multistart(batch, settings).gate

    def finish(some: Batch, rows: slice) -> Found:
        return finish_by_cuts(some, start[rows], solver, settings.skips_highs)

    return in_pieces(finish, batch)
