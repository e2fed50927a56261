"""Each label's average input, in one pass over data that need not fit in memory."""

import math

import numpy as np

from dimer.data.dataset import Dataset
from dimer.data.stores.rows import chunks

# So many values are added at a time, which stay in the cache while they are widened to float64.
_VALUES_AT_ONCE = 2**17


def label_means(
    data: Dataset, codes: np.ndarray, with_errors: bool
) -> tuple[np.ndarray, np.ndarray | None]:
    """The mean inputs (labels, D) and their standard errors. NaN and infinity are refused."""
    counts = np.bincount(codes)[:, None]
    inputs = math.prod(data.X.shape[1:])
    sums = np.zeros((len(counts), inputs))
    squares = np.zeros(sums.shape if with_errors else 0)
    step = max(1, _VALUES_AT_ONCE // inputs)
    for place, values in chunks(data.X):
        rows = values.reshape(len(values), -1)
        order = np.argsort(codes[place], kind="stable")
        labels, first = np.unique(codes[place][order], return_index=True)
        for label, own in zip(labels, np.split(order, first[1:]), strict=True):
            for start in range(0, len(own), step):
                some = rows[own[start : start + step]].astype(float, copy=False)
                with np.errstate(invalid="ignore", over="ignore"):
                    sums[label] += some.sum(axis=0)
                    if with_errors:
                        squares[label] += np.einsum("nd,nd->d", some, some)
        if not np.isfinite(sums[labels]).all():
            data.check_finite(values, place)
    means = sums / counts
    if not with_errors:
        return means, None
    variances = np.maximum(squares / counts - means**2, 0)
    return means, np.sqrt(variances / np.maximum(counts - 1, 1))
