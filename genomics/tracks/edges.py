"""How firm a region's edges are.

A signal seldom ends in a step. It fades, and another seed or other genes end the region elsewhere
on that flank. So each edge is given as the whole flank: from where the signal has faded into its
noise, to where it is clear and has half of the region's height.
"""

from typing import Any

import numpy as np
import pandas as pd

from dimer.genomics.tracks.compared import as_tracks, bin_size, bins_of, difference_error, signs_of

EDGES = ["from_low", "from_high", "to_low", "to_high"]
# In standard errors: a difference from the baseline that has faded, and one that is clear.
_FADED = 1
_CLEAR = 2


def with_edges(table: pd.DataFrame, result: Any) -> pd.DataFrame:
    """A table of labels' regions, with the range of each edge. Single examples have none."""
    if result.tasks.errors is None:
        return table
    offsets = np.sort(result.axes["offset"])
    ends = offsets + bin_size(result)
    track, first, stop = bins_of(table, result)
    sign = signs_of(table)

    ranges = np.empty((len(table), len(EDGES)), ends.dtype)
    for label, rows in table.groupby("label", sort=False, observed=True).indices.items():
        both = [result.reference(label) - result.baseline(label), difference_error(result, label)]
        difference, error = as_tracks(np.array(both), result.axes)
        for row in rows:
            height = sign[row] * difference[track[row]]
            outer = _until_faded(height, error[track[row]], first[row], stop[row])
            core = _core(height, error[track[row]], first[row], stop[row])
            # Where no bin is clear, either edge may lie anywhere in the region.
            from_high = offsets[core[0]] if len(core) else ends[stop[row] - 1]
            to_low = ends[core[-1]] if len(core) else offsets[first[row]]
            ranges[row] = offsets[outer[0]], from_high, to_low, ends[outer[-1]]
    return table.assign(**dict(zip(EDGES, ranges.T, strict=True)))


def _until_faded(height: np.ndarray, error: np.ndarray, first: int, stop: int) -> range:
    """The region's bins, and those on either side up to two faded ones in a row."""
    stands_out = height > _FADED * error
    while stands_out[max(first - 2, 0) : first].any():
        first -= 1
    while stands_out[stop : stop + 2].any():
        stop += 1
    return range(first, stop)


def _core(height: np.ndarray, error: np.ndarray, first: int, stop: int) -> np.ndarray:
    """The region's bins that are clear, and have at least half of its greatest height."""
    inside = height[first:stop]
    firm = (inside > _CLEAR * error[first:stop]) & (inside >= inside.max() / 2)
    return first + np.flatnonzero(firm)
