"""How finely the default net for tracks tells places apart."""

import math

import numpy as np

from dimer.data.axes import spatial_axes
from dimer.data.dataset import Dataset
from dimer.training.scaling import deviations

_PLACES = (10, 20, 40, 80)
# A finer net has more weights with which to fit noise. It is chosen only if its best z² is this
# many times the coarser one's, and beyond what the best of some thousand places has by chance.
_GAIN = 1.5
_CHANCE = 30
# A difference as clear as this leaves examples to spare, so the coarsest net is passed over.
_CLEAR = 300


def places_for(data: Dataset, targets: np.ndarray, *, log: bool) -> int:
    """Few places where labels differ over broad stretches, and more where they differ in a spot.

    A stretch's mean goes best with the targets (examples, any) if it is as wide as the difference.
    """
    axis = spatial_axes(data.axes)[0] + 1
    length = data.X.shape[axis]
    sums = {places: Correlations(targets) for places in _PLACES}
    for rows, values in deviations(data, log):
        for places in _PLACES:
            starts = np.arange(0, length, max(2, math.ceil(length / places)))
            stretches = np.add.reduceat(values, starts, axis).reshape(len(values), -1)
            sums[places].add(rows, stretches)

    chosen = _PLACES[0]
    needed = 0.0
    for places in _PLACES:
        best = sums[places].squared_z().max()
        if best >= needed:
            chosen = places
            needed = max(_GAIN * best, _CHANCE)
        if places == _PLACES[0] and best > _CLEAR:
            needed = 0
    return chosen


class Correlations:
    """Running sums over the examples, for the correlation of each value with each target."""

    def __init__(self, targets: np.ndarray) -> None:
        self.targets = (targets - targets.mean(axis=0)) / np.maximum(targets.std(axis=0), 1e-12)
        self.total: np.ndarray | float = 0.0
        self.squares: np.ndarray | float = 0.0
        self.products: np.ndarray | float = 0.0

    def add(self, rows: slice, values: np.ndarray) -> None:
        """Count these examples, whose values have the shape (examples, any)."""
        self.total += values.sum(axis=0)
        self.squares += np.square(values).sum(axis=0)
        self.products += self.targets[rows].T @ values

    def squared_z(self) -> np.ndarray:
        """The z² of each correlation; shape (targets, values)."""
        spread = self.squares - self.total**2 / len(self.targets)
        return np.square(self.products) / np.where(spread > 0, spread, np.inf)
