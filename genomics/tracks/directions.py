"""Whether a label's average departs from its baseline by more than sampling error.

The search chooses its bins by looking at the averages, so it keeps some that differ by chance. All
bins are therefore tested, kept or not, and a region has a direction only if it holds one that
passes. Benjamini and Hochberg's correction, which allows for neighbours that move together, is
made for each track and direction by itself. So enrichment along a track lends no weight to a dip
in it. The level is shared among them, so that noise alone passes with probability `LEVEL` at most.
"""

from typing import Any

import numpy as np
import pandas as pd

from dimer.data.axes import shape_of
from dimer.genomics.tracks.compared import as_tracks, bins_of, control_of
from dimer.genomics.tracks.evidence import LEVEL
from dimer.problem.baselines.choices import OF_CONTROL

UNCLEAR = "unclear"


def with_unclear(table: pd.DataFrame, result: Any) -> pd.DataFrame:
    """The table of regions, with the direction ``unclear`` where no genes bear it out."""
    is_clear = _holds_a_clear_bin(table, result)
    if "q_value" in table:
        is_clear |= table["q_value"].to_numpy() < LEVEL
    return table.assign(direction=table["direction"].where(is_clear, UNCLEAR))


def _holds_a_clear_bin(table: pd.DataFrame, result: Any) -> np.ndarray:
    """For each region, whether the genes that shaped it show its direction."""
    # A single example is no sample: its direction is a fact about that example.
    is_clear = np.ones(len(table), bool)
    if result.tasks.errors is None:
        return is_clear
    track, first, stop = bins_of(table, result)
    directions = table["direction"].to_numpy()

    for label, rows in table.groupby("label", sort=False, observed=True).indices.items():
        count = result.tasks.counts[result.labels.tolist().index(label)]
        if count == 1:
            continue
        clear = _clear_bins(result, label, count)
        for row in rows:
            is_clear[row] = clear[directions[row]][track[row], first[row] : stop[row]].any()
    return is_clear


def _clear_bins(result: Any, label: Any, count: int) -> dict[str, np.ndarray]:
    """For each direction, the bins in which a label of `count` genes shows it; (tracks, bins)."""
    from scipy.stats import false_discovery_control, t

    difference = _by_bin(result.reference(label) - result.baseline(label), result)
    error = _chance_error(result, label, count)
    # Genes that are all alike have no sampling error, so any difference counts.
    with np.errstate(divide="ignore", invalid="ignore"):
        statistic = np.nan_to_num(difference / error)
    level = LEVEL / (2 * len(difference))
    clear = {}
    for direction, sign in (("enriched", 1), ("depleted", -1)):
        p_values = t.sf(sign * statistic, count - 1)
        clear[direction] = false_discovery_control(p_values, axis=1) < level
    return clear


def _chance_error(result: Any, label: Any, count: int) -> np.ndarray:
    """The standard error of average − baseline, had the label no effect; (tracks, bins).

    Where peaks are rare, a group that happens to have none in a bin seems to have no variance
    there. So this is the largest of Welch's error, the pooled one, and the track's usual one.
    """
    average = _by_bin(result.reference(label), result)
    baseline = _by_bin(result.baseline(label), result)
    own_variance = count * _by_bin(result.reference_error(label), result) ** 2
    # The result does not count the other side. All other genes stand in for it, or else as many.
    total = result.settings.get("mean_size") or len(result.seen)
    others = total - count if total > count else count
    # A mean of all genes holds the label's own, so it shows only this share of a difference.
    share = others / (count + others) if result.settings.get("mean_size") else 1

    if result.tasks.control_error is not None and label != control_of(result):
        control_error = result.tasks.control_error.reshape(shape_of(result.axes))
        other_variance = others * _by_bin(control_error, result) ** 2
    elif result.settings["baseline"] in ("mean", "others", OF_CONTROL):
        excess = np.maximum(baseline - average, 0) / share
        other_variance = own_variance + excess * _dispersion(average, own_variance)
    else:
        other_variance = np.zeros(average.shape)

    welch = own_variance / count + other_variance / others
    pooled = own_variance / others + other_variance / count
    variance = np.maximum(welch, pooled) if other_variance.any() else welch
    usual = variance.mean(axis=1, keepdims=True)
    return share * np.sqrt(np.maximum(variance, usual))


def _dispersion(average: np.ndarray, variance: np.ndarray) -> np.ndarray:
    """Each track's variance for a unit of signal, as (tracks, 1); 0 if the signal has a sign.

    Peaks and reads vary more where there are more of them. That gives the variance of other genes,
    of which a result keeps only the mean.
    """
    signal = average.sum(axis=1, keepdims=True)
    is_count = (average >= 0).all(axis=1, keepdims=True) & (signal > 0)
    return variance.sum(axis=1, keepdims=True) / np.where(is_count, signal, np.inf)


def _by_bin(values: np.ndarray, result: Any) -> np.ndarray:
    """Values in the shape of one input, as (tracks, bins)."""
    return as_tracks(values[None], result.axes)[0]
