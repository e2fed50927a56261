"""Unchanged genes that are expressed as strongly as the genes that change."""

from bisect import bisect_left

import numpy as np
import pandas as pd

from dimer.data.control import is_control
from dimer.data.seen import fingerprints

# The match is restored in this many classes of expression, each of which needs so many genes.
_STRATA = 5
_FEWEST = 30
# That never leaves fewer unchanged genes than this for each changed one.
_LEAST_RATIO = 0.5


def matched(changed: pd.Series, candidates: pd.Series) -> pd.Index:
    """For each changed gene, the candidate nearest in expression that is not yet taken.

    Both are levels, indexed by distinct names. A hash of the names decides the order of choosing
    and all ties, so the choice depends neither on the order of the rows nor on a seed.
    """
    changed = _in_hash_order(changed)
    candidates = _in_hash_order(candidates)
    # Ranks make the choice the same for counts and for their logarithms.
    ranks = pd.Series(np.r_[changed, candidates]).rank(na_option="top").to_numpy()
    wanted = ranks[: len(changed)]
    offered = ranks[len(changed) :]
    order = np.argsort(offered, kind="stable")
    free_ranks = offered[order].tolist()
    free_names = candidates.index[order].tolist()

    chosen = []
    for rank in wanted[: len(candidates)]:
        above = bisect_left(free_ranks, rank)
        neighbours = [place for place in (above, above - 1) if 0 <= place < len(free_ranks)]
        distances = [abs(free_ranks[place] - rank) for place in neighbours]
        nearest = neighbours[distances.index(min(distances))]
        del free_ranks[nearest]
        chosen.append(free_names.pop(nearest))
    return pd.Index(chosen, dtype=object)


def surplus(levels: pd.Series, labels: np.ndarray) -> np.ndarray:
    """The unchanged genes to leave out, so that those with a window match the changed ones again.

    An annotation lacks weakly expressed genes most, and unchanged ones more than changed ones. So
    each class of expression keeps as many for each changed gene as the worst-served class has.
    `levels` is indexed by name, and NaN for a gene that took no part in the matching.
    """
    known = levels.notna().to_numpy()
    control = known & is_control(labels)
    changed = known & ~control
    left_out = np.zeros(len(levels), bool)
    if changed.sum() < _STRATA * _FEWEST:
        return left_out
    cuts = np.quantile(levels[changed], np.arange(1, _STRATA) / _STRATA)
    stratum = np.searchsorted(cuts, levels)
    n_changed = np.bincount(stratum[changed], minlength=_STRATA)
    n_control = np.bincount(stratum[control], minlength=_STRATA)
    filled = np.flatnonzero(n_changed)
    ratio = max(_LEAST_RATIO, (n_control[filled] / n_changed[filled]).min())
    order = np.argsort(fingerprints(levels.index))
    for number in filled:
        members = order[(control & (stratum == number))[order]]
        left_out[members[round(ratio * n_changed[number]) :]] = True
    return left_out


def _in_hash_order(levels: pd.Series) -> pd.Series:
    return levels.iloc[np.argsort(fingerprints(levels.index))]
