"""From a promising point to a local optimum: more steps, until they promise no further saving."""

import numpy as np

from dimer.problem.problem import Batch
from dimer.search.local import minibatch, tuning
from dimer.search.local.steps import (
    Cuts,
    Point,
    StepSolver,
    descend,
    gaining,
    merit,
    programs_around,
    shrinking,
)
from dimer.search.settings import Settings
from dimer.solvers import solve_knapsack
from dimer.solvers.records import pick, put

# A gate below the first, with less than the second share of the area, is left out of a feature.
_TINY_GATE = 0.01
_TINY_AREA = 1e-3


def refine(batch: Batch, point: Point, settings: Settings) -> tuple[Point, Cuts, np.ndarray]:
    """The best point from here, the tangents near it, and the radius (n, 1) in which those hold."""
    solver = StepSolver(highs=settings.solver == "highs")
    effort = settings.effort
    if minibatch.is_used(batch):
        first_radius = tuning.NARROW_RADIUS
        last_radius = tuning.FINE_RADIUS
        polish_radius = tuning.MIDDLE_RADIUS / 2
        finest_radius = tuning.FINE_RADIUS
    else:
        first_radius = tuning.WIDE_RADIUS / 2
        last_radius = tuning.MIDDLE_RADIUS
        polish_radius = tuning.MIDDLE_RADIUS * 2
        finest_radius = tuning.NARROW_RADIUS
    first_run = shrinking(first_radius, last_radius, tuning.SHORT_RUN, effort)
    polish = shrinking(polish_radius, finest_radius, tuning.FURTHER_RUN, effort)

    point, cuts = descend(batch, point, first_run, solver)
    rough = np.flatnonzero(_promised_saving(batch, point, first_radius) > tuning.SETTLED / effort)
    # A point that needs polishing lies where tangents hold only a short way.
    radius = np.full((batch.rows, 1), last_radius)
    radius[rough] = finest_radius
    for _ in range(tuning.MOST_POLISHES):
        if not len(rough):
            break
        some = batch.take(rough)
        start = pick(point, rough)
        better, near = descend(some, start, polish, solver)
        put(point, rough, better)
        put(cuts, rough, near)
        # A polish that saves much was still on its way, and is repeated.
        before = merit(start.objective, some.margin(start.achieved), better.price)
        after = merit(better.objective, some.margin(better.achieved), better.price)
        rough = rough[after < (1 - tuning.SETTLED) * before]
    return point._replace(gate=_without_tiny_gates(batch, point.gate)), cuts, radius


def _promised_saving(batch: Batch, point: Point, radius: float) -> np.ndarray:
    """The share of the area that one more step would save, if the tangent held."""
    cost = batch.cost_like(point.gate)
    margin = batch.margin(point.achieved)
    cut = gaining(point.gate, point.slope, -margin)
    gate = solve_knapsack(programs_around(cost, point.gate, cut, radius, radius)).x
    guess = merit(point.objective, margin, point.price)
    return np.abs(1 - np.vecdot(cost, gate) / np.maximum(guess, 1e-30))


def _without_tiny_gates(batch: Batch, gate: np.ndarray) -> np.ndarray:
    """Shut the gates that are hardly open and hold no area, which would only lengthen a table."""
    area = batch.cost_like(gate) * gate
    holds_area = area > _TINY_AREA * area.sum(axis=1, keepdims=True)
    return gate * (holds_area | (gate > _TINY_GATE))
