"""The layers that take a model from the user's units to those it is trained in."""

import math
from collections.abc import Iterator
from functools import partial

import numpy as np

from dimer.data.axes import spatial_axes
from dimer.data.dataset import Dataset, finite_chunks
from dimer.data.stores.rows import chunks
from dimer.errors import InputError
from dimer.training.networks import Layers, Log, Standardize


def scaling(data: Dataset, *, log: bool, scale: bool) -> Layers:
    """log(1 + x) if `log`, then if `scale` z-scores for each track, channel or column."""
    if log:
        yield "log", Log()
    if scale:
        yield "scale", Standardize(*_moments(data, log))


def check_values(data: Dataset, *, log: bool) -> None:
    """Refuse values that no training can take."""
    for _, values in finite_chunks(data):
        if log and values.min() < 0:
            raise InputError(
                f"log=True takes log(1 + x) of counts or signal, but X holds {values.min():g}. "
                "Leave log out for data that is already logged or centred."
            )


def departures(data: Dataset, log: bool) -> tuple[np.ndarray, Iterator[tuple[slice, np.ndarray]]]:
    """One value of each track, channel or column, and all values less that, in pieces.

    Sums about one of the values are exact for a constant, and safe from cancellation.
    """
    taken = partial(np.log1p if log else np.array, dtype=float)
    places = spatial_axes(data.axes)
    first = tuple(slice(1 if axis in places else None) for axis in range(len(data.axes)))
    origin = taken(data.X[:1][0][first])
    return origin, ((rows, taken(values) - origin) for rows, values in chunks(data.X))


def _moments(data: Dataset, log: bool) -> tuple[np.ndarray, np.ndarray]:
    pooled = (0, *(axis + 1 for axis in spatial_axes(data.axes)))
    origin, pieces = departures(data, log)
    sums = sum(np.stack([x.sum(pooled), np.square(x).sum(pooled)]) for _, x in pieces)
    total, squares = np.reshape(sums, (2, *origin.shape))
    count = math.prod(data.X.shape[axis] for axis in pooled)
    variance = squares / count - (total / count) ** 2
    # Nothing can be learned of an input that never varied, so the model is made blind to it.
    spread = np.sqrt(np.where(variance > 0, variance, np.inf))
    return origin + total / count, spread
