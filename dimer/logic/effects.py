"""What each part does by itself and by its removal, and what two parts do beyond their sum."""

from collections.abc import Callable
from itertools import combinations
from typing import NamedTuple

import numpy as np

from dimer.logic.enumeration import as_matrix

# For k subsets of the parts, as a boolean matrix (k, parts): the output (k, P) on each of P
# backgrounds or examples, which are the same in every call.
Measure = Callable[[np.ndarray], np.ndarray]
# A mean so many standard errors from 0 leaves no doubt.
CLEAR = 3.0


class Mean(NamedTuple):
    """Means over backgrounds or examples."""

    value: np.ndarray
    error: np.ndarray  # the standard error, which is 0 for a single background

    def times(self, factor: float) -> "Mean":
        """In another unit. Adding 0 turns −0 into 0."""
        return Mean(self.value * factor + 0, self.error * abs(factor))


def mean_of(values: np.ndarray) -> Mean:
    """The mean of each row of values (k, P)."""
    count = values.shape[-1]
    spread = values.std(axis=-1, ddof=min(1, count - 1))
    return Mean(values.mean(axis=-1), spread / np.sqrt(count))


def pairs_of(count: int) -> np.ndarray:
    """The numbers (pairs, 2) of the parts in each pair, in the order of the table `pairs`."""
    return np.array(list(combinations(range(count), 2)), int).reshape(-1, 2)


def single_effects(measure: Measure, count: int) -> Mean:
    """For each part, the output of its subset less that of the empty subset."""
    outputs = measure(np.eye(count + 1, count, k=-1, dtype=bool))
    return mean_of(outputs[1:] - outputs[0])


def interactions(measure: Measure, count: int) -> Mean:
    """For each pair, the effect of both less the sum of each one's effect."""
    pairs = pairs_of(count)
    outputs = measure(as_matrix([(), *zip(range(count), strict=True), *pairs], count))
    effect = outputs[1:] - outputs[0]
    return mean_of(effect[count:] - effect[pairs].sum(axis=1))


def effects_beside_each(measure: Measure, count: int) -> Mean:
    """What part i adds to part j, at [i, j]; and at [i, i], what it does by itself."""
    each = np.eye(count, dtype=bool)
    with_it = measure((each[:, None] | each).reshape(count**2, count))
    without = measure((~each[:, None] & each).reshape(count**2, count))
    return mean_of((with_it - without).reshape(count, count, with_it.shape[1]))
