"""The way in to the searches: one block of tasks, at every slack."""

import numpy as np

from dimer.network import Model, one_blas_thread
from dimer.network.backend import backend_for
from dimer.problem.features import FeatureTable
from dimer.problem.problem import Pairs
from dimer.problem.shuffling.shuffled import Shuffled
from dimer.search import fixed, sampled
from dimer.search.settings import Settings

# Some tasks with their baselines, or with what is needed to draw their shuffles.
Block = Pairs | Shuffled


def solve_block(model: Model, block: Block, settings: Settings) -> FeatureTable:
    """The features of a block, task by task and within each task by rising ε."""
    backend = backend_for(model, settings.device, settings.batch_size)
    # Far from the data a network may overflow. Such points fail the bound, as they should.
    with one_blas_thread(), np.errstate(over="ignore", invalid="ignore"):
        if isinstance(block, Shuffled):
            return sampled.solve(backend, block, settings)
        return fixed.solve_pairs(backend, block, settings)
