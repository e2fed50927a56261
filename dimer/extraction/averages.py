"""Each label's average input, in one pass over data that need not fit in memory."""

import math

import numpy as np

from dimer.compiled import compiled
from dimer.data.dataset import Dataset
from dimer.data.stores.rows import chunks


def label_means(
    data: Dataset, codes: np.ndarray, with_errors: bool
) -> tuple[np.ndarray, np.ndarray | None]:
    """The mean inputs (labels, D) and their standard errors. NaN and infinity are refused."""
    counts = np.bincount(codes)[:, None]
    sums = np.zeros((1 + with_errors, len(counts), math.prod(data.X.shape[1:])))
    for place, values in chunks(data.X):
        dtype = np.float32 if np.can_cast(values.dtype, np.float32) else float
        rows = np.ascontiguousarray(values, dtype).reshape(len(values), -1).view()
        rows.flags.writeable = False  # As some data is, which then needs no loop of its own.
        if not math.isfinite(_add_up(rows, codes[place], sums)):
            data.check_finite(values, place)
    means = sums[0] / counts
    if not with_errors:
        return means, None
    return means, np.sqrt(np.maximum(sums[1] / counts - means**2, 0) / np.maximum(counts - 1, 1))


@compiled
def _add_up(rows: np.ndarray, codes: np.ndarray, sums: np.ndarray) -> float:
    """Add each row to its label's sum, and to any sum of squares. Gives the total of all."""
    total = 0.0
    for n, code in enumerate(codes):
        for d in range(rows.shape[1]):
            sums[0, code, d] += rows[n, d]
            total += rows[n, d]
        for d in range(rows.shape[1] if len(sums) > 1 else 0):
            sums[1, code, d] += np.float64(rows[n, d]) ** 2
    return total
