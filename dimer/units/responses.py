"""The activations of a layer's units, in pieces of bounded size."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from dimer.data.dataset import Dataset, as_dataset, finite_chunks
from dimer.data.stores.rows import CHUNK_VALUES
from dimer.errors import InputError, listing
from dimer.network import Model

# Past this many activations, the examples are run again for each further group of units.
HELD_VALUES = 2**27
_BLOCK_VALUES = 2**18


class Units:
    """Chosen units of one layer, of a model that takes inputs laid out as `data` has them."""

    def __init__(self, model: Model, layer: str, unit: Any = None, data: Dataset | None = None):
        if not isinstance(model, Model):
            raise InputError(
                f"model is a {type(model).__name__}. Get a dimer model from dimer.load_model, "
                "dimer.from_torch, dimer.from_sklearn or dimer.train."
            )
        self.model = model if data is None else model.for_axes(data.axes)
        self.layer = layer
        self.shape = self.model.until(layer).output_shape
        self.width = math.prod(self.shape)
        self.numbers = np.arange(self.width) if unit is None else np.ravel(unit)
        integral = self.numbers.dtype.kind in "iu" and len(self.numbers) > 0
        if not integral or self.numbers.min() < 0 or self.numbers.max() >= self.width:
            raise InputError(
                f"unit=[{listing(self.numbers)}] does not fit the layer {layer!r}, of the shape "
                f"{self.shape}. Give one or more whole numbers from 0 to {self.width - 1}."
            )

    def respond(self, x: np.ndarray) -> np.ndarray:
        """The whole layer's activations (n, width) for flat inputs."""
        return self.model.forward(x, self.layer)

    def activations(self, *parts: Dataset) -> Iterator[np.ndarray]:
        """The chosen units' activations (a few units, all the examples), in their order."""
        return by_unit(self.respond, self.width, self.numbers, *parts)


def examples(X: Any, y: Any = None, model: Model | None = None) -> Dataset:
    """X and y as a dataset that is not empty. A plain array has the model's letters."""
    data = as_dataset(X, y, getattr(model, "input_axes", None))
    if not len(data):
        raise InputError("X has no examples. Give at least one.")
    return data


def flat_pieces(data: Dataset, width: int = 1) -> Iterator[tuple[slice, np.ndarray]]:
    """Flat float rows, few enough at a time that `width` outputs for each stay small."""
    dtype = np.float32 if data.X.dtype == np.float32 else np.float64
    step = max(1, CHUNK_VALUES // width)
    for place, chunk in finite_chunks(data):
        flat = np.asarray(chunk, dtype).reshape(len(chunk), -1)
        for start in range(0, len(flat), step):
            piece = flat[start : start + step]
            yield slice(place.start + start, place.start + start + len(piece)), piece


def by_unit(
    respond: Callable[[np.ndarray], np.ndarray], width: int, numbers: np.ndarray, *parts: Dataset
) -> Iterator[np.ndarray]:
    """As `Units.activations`, for any function from flat inputs to `width` outputs."""
    count = sum(map(len, parts))
    held = max(1, HELD_VALUES // count)
    step = max(1, _BLOCK_VALUES // count)
    for start in range(0, len(numbers), held):
        group = numbers[start : start + held]
        pieces = []
        for data in parts:
            pieces += [respond(x).take(group, axis=1) for _, x in flat_pieces(data, width)]
        for at in range(0, len(group), step):
            yield np.concatenate([piece[:, at : at + step] for piece in pieces]).T.copy()
        del pieces


def to_sphere(x: np.ndarray, radius: float = 1.0) -> np.ndarray:
    """The rows at this Euclidean length. A row of zeros stays."""
    lengths = np.linalg.norm(x, axis=1, keepdims=True)
    return x / np.where(lengths > 0, lengths, 1) * radius
