"""The LP that picks smooth or constrained gates by their scores."""

import numpy as np

from dimer.search.local.steps import Cuts, StepSolver, programs_around
from dimer.solvers import Structure

# The price of a shortfall, in typical gates for the best gate's score.
_PENALTY = 1e5


def cheapest(
    cost: np.ndarray,
    score: np.ndarray,
    need: float,
    structure: Structure,
    upper: np.ndarray | float = 1.0,
) -> np.ndarray:
    """The gates (G,) of least cost and roughness whose scores reach `need`, or come nearest.

    They are NaN where the constraints admit none.
    """
    scale = max(np.abs(score).max(), 1e-300)
    cut = Cuts(score[None, None] / scale, np.array([[need / scale]]))
    shut = np.zeros((1, len(cost)))
    programs = programs_around(cost[None], shut, cut, 0.0, upper, _PENALTY)
    return StepSolver(True, structure).solve(programs).x[0]
