"""From the gates that a search found to the summary's figures."""

import numpy as np

from dimer.problem.features import OPTIMAL, VERIFIED, FeatureTable, Found, has_feature
from dimer.problem.target import Target
from dimer.search.settings import Settings
from dimer.search.statistics import standard_error
from dimer.solvers.records import pick


def report(
    found: Found,
    outputs: np.ndarray,
    target: Target,
    cost: np.ndarray,
    inputs: np.ndarray,
    settings: Settings,
    sampled: bool = False,
) -> FeatureTable:
    """The features of T tasks at rising slacks, measured on the network's `outputs` for each.

    `cost` (T, G) is each gate's area, and `inputs` (T, G) counts the inputs that it changes.
    `sampled` says that the pairs are a sample of shuffles, so that the figures have an error.
    """
    task = np.arange(len(cost)).repeat(len(settings.epsilons))
    area = np.where(has_feature(found.status), np.vecdot(cost[task], found.gate), np.nan)
    chosen = _never_growing(area.reshape(len(cost), -1))
    stands_in = chosen != np.arange(len(chosen))
    status = np.where(stands_in & (found.status != OPTIMAL), VERIFIED, found.status)
    present = has_feature(status)
    found = pick(found, chosen)
    area = area[chosen]
    outputs = np.where(present[:, None, None], outputs[chosen], np.nan)

    is_open = found.gate > 0
    if not (settings.structure and settings.structure.couples_gates):
        # A gate that changes nothing is left out, unless its place matters to its neighbours.
        is_open &= inputs[task] > 0
    total = cost.sum(axis=1)[task]
    error = standard_error(target, task, outputs) if sampled else 0.0
    figures = {
        "status": status,
        "area": area,
        "area_fraction": area / np.where(total > 0, total, 1),
        "n_gates": is_open.sum(axis=1),
        **target.figures(task, outputs),
        "standard_error": np.where(present, error, np.nan),
        "price": np.where(present, found.price, np.nan),
        "n_pairs": np.full(len(task), len(target.weight)),
        "n_features": np.vecdot(inputs[task], is_open).astype(int),
    }
    number = np.nonzero(is_open)[1].astype(np.int32)
    score = found.score[is_open].astype(np.float32)
    return FeatureTable(figures, number, found.gate[is_open], score, found.lps)


def _never_growing(area: np.ndarray) -> np.ndarray:
    """For each task and ε, the row whose feature is reported: a tighter ε's, if it is smaller."""
    area = np.nan_to_num(area, nan=np.inf)
    rows = np.arange(area.size).reshape(area.shape)
    least_so_far = area <= np.minimum.accumulate(area, axis=1)
    # The latest row so far whose area was the least so far.
    return np.maximum.accumulate(rows * least_so_far, axis=1).ravel()
