"""The checked arguments of one call of `dimer.rules`."""

from typing import Any, NamedTuple

from dimer.data.dataset import Dataset
from dimer.network.backend import Backend
from dimer.problem.gates import Gates


class Request(NamedTuple):
    """All that decides the rules."""

    backend: Backend  # the model, and where it runs
    data: Dataset  # with the label of every example, or its group for a model of one number
    epsilon: float
    labels: Any  # as the user gave them; None for all
    parts: Gates | None  # a gate for each part; None where the user chose none
    baseline: Any  # as the user gave it; None for the default
    test: Any  # unseen examples, as the user gave them, or None
    doubted: tuple[int, ...]  # the class numbers that have no signal; 0 for one number
    seed: int
    progress: bool | None
