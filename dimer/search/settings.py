"""The choices of one call of `extract` that a search needs to know."""

from typing import NamedTuple

import numpy as np

from dimer.problem.gates import GateMap
from dimer.problem.target import Target
from dimer.solvers import Structure

METHODS = ("joint", "layerwise")


class Settings(NamedTuple):
    """All that decides a block's features, beside the model and the block itself."""

    target: type[Target]
    epsilons: np.ndarray  # rising
    gate_map: GateMap
    structure: Structure | None = None
    mode: str = "mean"
    method: str = "joint"
    solver: str = "auto"
    effort: float = 1.0
    seed: int = 0
    device: str | None = None  # where PyTorch runs the search; None for NumPy
    doubted: tuple[int, ...] = ()  # the class numbers that have no signal; 0 for one number
    feature_count: int = 1  # how many features the whole call asks for
    batch_size: int | None = None  # the user's cap on the inputs in one call of the network

    @property
    def skips_highs(self) -> bool:
        """Whether the last LP is left out, as for single examples, which come by the thousand."""
        return self.mode == "example" and self.solver != "highs"
