"""What the local and the layerwise search share: all that comes before and after them."""

from functools import partial

import numpy as np

from dimer.network.backend import Backend
from dimer.problem.features import (
    BASELINE_SUFFICES,
    MISCLASSIFIED,
    NO_SIGNAL,
    TO_SEARCH,
    FeatureTable,
    Found,
)
from dimer.problem.problem import Batch, Pairs, pose
from dimer.problem.reductions import compacted, expanded
from dimer.search import local
from dimer.search.float32 import safe_in_float32
from dimer.search.report import report
from dimer.search.settings import Settings
from dimer.solvers.records import put

# A feature whose gates are all below this may owe its effect to rounding.
_TINY_GATE = 1e-12


def solve_pairs(backend: Backend, pairs: Pairs, settings: Settings) -> FeatureTable:
    """The features of tasks whose baselines are fixed."""
    full = pose(backend, settings.target, pairs, settings.gate_map, settings.structure)
    if settings.method == "layerwise":
        # This search alone needs scipy's sparse matrices, which are slow to import.
        from dimer.search import layerwise

        problem = full
        search = partial(layerwise.solve, settings=settings)
    else:
        problem = compacted(full)
        search = partial(local.solve, settings=settings)

    task = np.arange(len(pairs.label)).repeat(len(settings.epsilons))
    batch = problem.batch(task, np.resize(settings.epsilons, len(task)))
    found = Found.empty(batch.rows, problem.size, _statuses(batch, settings))
    unsettled = np.flatnonzero(found.status == TO_SEARCH)
    if len(unsettled):
        put(found, unsettled, search(batch.take(unsettled)))

    noise = _explaining_rounding(batch, found.gate)
    put(found, noise, Found.empty(len(noise), problem.size, BASELINE_SUFFICES))

    outputs = safe_in_float32(batch, found, search)
    found = expanded(batch, found._replace(price=found.price * problem.cost_unit[task]))
    inputs = full.interpolation.changed_inputs()
    return report(found, outputs, full.target, full.cost, inputs, settings)


def _explaining_rounding(batch: Batch, gate: np.ndarray) -> np.ndarray:
    """The rows whose whole effect is a rounding error, as that of 0.1 + 0.2 − 0.3 is.

    Their gates are tiny, and opened in full they would do vastly more than all gates together do.
    """
    widest = gate.max(axis=1)
    rows = np.flatnonzero((widest > 0) & (widest < _TINY_GATE))
    if not len(rows):
        return rows
    target = batch.problem.target
    task = batch.task[rows]
    shut = target.at_shut()[task, 0]
    by_these = batch.problem.achieved(task, gate[rows] / widest[rows, None])[:, 0] - shut
    by_all = target.at_open()[task, 0] - shut
    return rows[by_these * np.sqrt(_TINY_GATE) > by_all]


def _statuses(batch: Batch, settings: Settings) -> np.ndarray:
    """The status of each row that the two ends decide; TO_SEARCH where a search is needed."""
    target = batch.problem.target
    structure = batch.problem.structure
    status = target.statuses()[batch.task]
    status[(status == TO_SEARCH) & (batch.margin(target.at_open()[batch.task]) < 0)] = MISCLASSIFIED
    suffices = (status == TO_SEARCH) & (batch.margin(target.at_shut()[batch.task]) >= 0)
    if structure and suffices.any():
        suffices &= structure.admits(np.zeros(structure.size))
    status[suffices] = BASELINE_SUFFICES
    status[np.isin(target.label[batch.task], settings.doubted)] = NO_SIGNAL
    return status
