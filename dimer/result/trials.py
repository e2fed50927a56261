"""The four trials that `evaluate` makes of each feature, and what they are set against."""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from dimer.data.dataset import Dataset
from dimer.network.backend import NumpyBackend
from dimer.problem.baselines.averages import label_means
from dimer.problem.baselines.choices import Baselines, Shuffles
from dimer.problem.baselines.choosing import choose_baselines
from dimer.problem.labels import chosen_labels
from dimer.problem.tasks import Tasks
from dimer.result import lookup

if TYPE_CHECKING:
    from dimer.result.result import Result

OWN_MEAN = (
    'baseline="mean" is the mean of the X that you pass, and without other examples that would set '
    "an example against itself. Pass other examples as X, or give the baseline as an array."
)


class Trial(NamedTuple):
    """Which gate is tried, and what is done with the inputs that it covers."""

    gate: str
    inputs: str


TRIALS = (
    Trial("feature", "kept"),
    Trial("feature", "removed"),
    Trial("random", "kept"),
    Trial("random", "removed"),
)


def rows_to_try(result: "Result", tasks: np.ndarray) -> np.ndarray:
    """The rows of these tasks that have a feature."""
    rows = lookup.rows_of(result, tasks)
    return rows[result.found.present[rows]]


def kept_in_trials(result: "Result", task: int, cost: np.ndarray, seed: int) -> np.ndarray:
    """How much of each input is kept (rows × TRIALS, D), for a task whose gates cost so much."""
    tasks = np.array([task])
    gates = lookup.gates(result, rows_to_try(result, tasks))
    feature = lookup.input_gates(result, tasks, gates)
    random = lookup.input_gates(result, tasks, _random_gates(gates @ cost, cost, seed))
    kept = np.stack([feature, 1 - feature, random, 1 - random], axis=1)
    return kept.reshape(-1, result.tasks.inputs)


def _random_gates(areas: np.ndarray, cost: np.ndarray, seed: int) -> np.ndarray:
    """Gates opened in a random order until they have each area."""
    order = np.random.default_rng(seed).permutation(np.flatnonzero(cost > 0))
    gates = np.zeros((len(areas), len(cost)))
    gates[:, order] = np.clip(1 + (areas[:, None] - cost[order].cumsum()) / cost[order], 0, 1)
    return gates


def baselines_from(
    backend: NumpyBackend, data: Dataset, tasks: Tasks, baseline: Any, seed: int
) -> Baselines | Shuffles:
    """The baselines that `baseline` names for these tasks' labels, taken from labelled data."""
    chosen = chosen_labels(backend.model, data, tasks.labels, tasks.mode)
    codes, _ = pd.factorize(data.y)
    means, _ = label_means(data, codes, with_errors=False)
    return choose_baselines(
        backend, data, tasks.mode, baseline, tasks.gate_map, means=means, chosen=chosen, seed=seed
    )


def is_itself(reference: np.ndarray, baseline: np.ndarray) -> np.ndarray:
    """Whether each baseline (…, D) is its own reference, to the digits that float32 keeps."""
    return (reference.astype(np.float32) == baseline.astype(np.float32)).all(axis=-1)
