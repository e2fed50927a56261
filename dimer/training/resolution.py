"""How finely the default net for tracks tells places apart."""

import math

import numpy as np

from dimer.data.axes import spatial_axes
from dimer.data.dataset import Dataset
from dimer.training.scaling import departures

_PLACES = (10, 20, 40, 80)
# A finer net has more weights with which to fit noise. It is chosen only if its best z² is this
# many times the coarser one's, and beyond what the best of some thousand places has by chance.
_GAIN, _CHANCE = 1.5, 30
# A difference as clear as this leaves examples to spare, so the coarsest net is passed over.
_CLEAR = 300


def places_for(data: Dataset, targets: np.ndarray, *, log: bool) -> int:
    """Few places where labels differ over broad stretches, and more where they differ in a spot.

    A stretch's mean goes best with the targets (examples, any) if it is as wide as the difference.
    """
    axis = spatial_axes(data.axes)[0] + 1
    length = data.X.shape[axis]
    starts = [np.arange(0, length, max(2, math.ceil(length / places))) for places in _PLACES]
    targets = (targets - targets.mean(axis=0)) / np.maximum(targets.std(axis=0), 1e-12)
    sums: list = [0.0] * len(_PLACES)
    for rows, values in departures(data, log)[1]:
        for level, edges in enumerate(starts):
            x = np.add.reduceat(values, edges, axis).reshape(len(values), -1)
            sums[level] += np.vstack([x.sum(axis=0), np.square(x).sum(axis=0), targets[rows].T @ x])
    chosen, needed = _PLACES[0], 0.0
    for places, (total, squares, *products) in zip(_PLACES, sums, strict=True):
        spread = squares - total**2 / len(data)
        best = (np.square(products) / np.where(spread > 0, spread, np.inf)).max()
        if best >= needed:
            chosen, needed = places, max(_GAIN * best, _CHANCE)
        if places == _PLACES[0] and best > _CLEAR:
            needed = 0
    return chosen
