"""The layers that take a model from the user's units to those it is trained in."""

import math
from collections.abc import Iterator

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
        mean, spread = _moments(data, log)
        yield "scale", Standardize(mean, spread)


def check_values(data: Dataset, *, log: bool) -> None:
    """Refuse values that no training can take."""
    for _, values in finite_chunks(data):
        if log and values.min() < 0:
            raise InputError(
                f"log=True takes log(1 + x) of counts or signal, but X holds {values.min():g}. "
                "Leave log out for data that is already logged or centred."
            )


def deviations(data: Dataset, log: bool) -> Iterator[tuple[slice, np.ndarray]]:
    """The values in pieces, less the first value of their track, channel or column.

    Sums about one of the values are exact for a constant, and safe from cancellation.
    """
    origin = _first_values(data, log)
    for rows, values in chunks(data.X):
        yield rows, _as_floats(values, log) - origin


def _first_values(data: Dataset, log: bool) -> np.ndarray:
    """The first example at its first place, in a shape that broadcasts over an input."""
    first = [slice(None)] * len(data.axes)
    for axis in spatial_axes(data.axes):
        first[axis] = slice(1)
    return _as_floats(data.X[:1][0][tuple(first)], log)


def _as_floats(values: np.ndarray, log: bool) -> np.ndarray:
    return np.log1p(values, dtype=float) if log else np.array(values, dtype=float)


def _moments(data: Dataset, log: bool) -> tuple[np.ndarray, np.ndarray]:
    pooled = (0, *(axis + 1 for axis in spatial_axes(data.axes)))
    origin = _first_values(data, log)
    total = np.zeros(origin.shape)
    squares = np.zeros(origin.shape)
    for _, values in deviations(data, log):
        total += values.sum(pooled).reshape(origin.shape)
        squares += np.square(values).sum(pooled).reshape(origin.shape)
    count = math.prod(data.X.shape[axis] for axis in pooled)
    variance = squares / count - (total / count) ** 2
    # Nothing can be learned of an input that never varied, so the model is made blind to it.
    spread = np.sqrt(np.where(variance > 0, variance, np.inf))
    return origin + total / count, spread
