"""What each part does by itself and by its removal, and what two parts do beyond their sum."""

from collections.abc import Callable, Sequence
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from dimer.logic.enumeration import as_matrix

# For k subsets of the parts, as a boolean matrix (k, parts): the output (k, P) on each of P
# backgrounds or examples, which are the same in every call.
Measure = Callable[[np.ndarray], np.ndarray]


class Effects(NamedTuple):
    """The effects of some parts, as the first columns of the tables `parts` and `pairs`."""

    parts: pd.DataFrame  # part, alone, loss, alone_error, loss_error
    pairs: pd.DataFrame  # first, second, interaction, standard_error


class Mean(NamedTuple):
    """Means over backgrounds or examples."""

    value: np.ndarray
    error: np.ndarray  # the standard error, which is 0 for a single background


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


def effects_of(names: Sequence[Any], kept: Measure, removed: Measure | None = None) -> Effects:
    """Measure the effects of the parts with these names.

    `kept` gives the outputs with a subset's parts alone. `removed` gives those with a subset's
    parts taken from the whole input. It is needed only where the input has more than the parts.
    """
    count = len(names)
    alone = single_effects(kept, count)
    change = single_effects(removed or (lambda subsets: kept(~subsets)), count)
    interaction = interactions(kept, count)
    parts = {
        "part": pd.Series(list(names), dtype=object),
        "alone": alone.value,
        "loss": 0 - change.value,
        "alone_error": alone.error,
        "loss_error": change.error,
    }
    pairs = pairs_of(count).tolist()
    of_pairs = {
        "first": pd.Series([names[first] for first, _ in pairs], dtype=object),
        "second": pd.Series([names[second] for _, second in pairs], dtype=object),
        "interaction": interaction.value,
        "standard_error": interaction.error,
    }
    return Effects(pd.DataFrame(parts), pd.DataFrame(of_pairs))
