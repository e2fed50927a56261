"""How the inputs are laid out and named along the axes of a figure."""

from typing import Any, NamedTuple

import numpy as np

from dimer.data.axes import Axes, shape_of
from dimer.plots.style import plain


class DistanceAxis(NamedTuple):
    """The axis along which tracks are drawn."""

    edges: np.ndarray  # of the bins
    name: str
    has_origin: bool  # whether its 0 is a landmark, such as the TSS


def inputs_along(axes: Axes, first: str, second: str) -> np.ndarray:
    """The flat inputs' numbers in the shape (first, second, all other axes in one)."""
    shape = shape_of(axes)
    names = list(axes)
    grid = np.arange(np.prod(shape)).reshape(shape)
    grid = np.moveaxis(grid, (names.index(first), names.index(second)), (0, 1))
    return grid.reshape(*grid.shape[:2], -1)


def input_names(axes: Axes, inputs: np.ndarray) -> list[str]:
    """What to call these flat inputs on an axis of a figure."""
    places = np.unravel_index(inputs, shape_of(axes))
    coordinates = [values[at] for values, at in zip(axes.values(), places, strict=True)]
    # An axis of length 1 tells no inputs apart.
    telling = [coordinates[axis] for axis, length in enumerate(shape_of(axes)) if length > 1]
    names = []
    for parts in zip(*(telling or coordinates[:1]), strict=True):
        names.append(plain(", ".join(map(str, parts)), 36))
    return names


def distance_axis(offsets: np.ndarray, attrs: dict[str, Any]) -> DistanceAxis:
    """The axis for bins that start at these offsets."""
    if offsets.dtype.kind not in "iuf" or (np.diff(offsets.astype(float)) <= 0).any():
        return DistanceAxis(np.arange(len(offsets) + 1), "bin", has_origin=False)
    step = offsets[-1] - offsets[-2] if len(offsets) > 1 else attrs.get("bin_size", 1)
    edges = np.append(offsets, offsets[-1] + step)
    if "bin_size" not in attrs:
        return DistanceAxis(edges, "offset", has_origin=False)
    origin = "scaled body's start" if "body" in attrs else plain(attrs.get("origin", "TSS"))
    if edges[-1] - edges[0] >= 2000:
        return DistanceAxis(edges / 1000, f"distance from the {origin} (kb)", has_origin=True)
    return DistanceAxis(edges.astype(float), f"distance from the {origin} (bp)", has_origin=True)
