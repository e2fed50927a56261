"""Max and average pooling. Padding never wins a maximum and is not counted in an average."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from dimer.network.layers.layer import Layer, Shape, Step, expect
from dimer.network.layers.windows import Windows, cropped, runs

# In windows this small, to write every cell is quicker than to look up the winner.
_FEW_CELLS = 4
# Cells are added one after another, so in float32 a longer sum would lose digits.
_MANY_CELLS = 2048


def complete_pool(layer: Layer, shape: Shape) -> tuple[dict, dict, Shape]:
    windows = Windows.of(layer, shape)
    expect(
        all(max(pair) < span for pair, span in zip(windows.padding, windows.span, strict=True)),
        f"its padding {windows.padding} would fill a whole window {windows.window}",
    )
    return {}, windows.config | {"window": windows.window}, (*windows.output, shape[-1])


def _by_cell(windows: Windows, padded: np.ndarray) -> np.ndarray:
    """A view of the windows, (*window, n, *output, all channels as one item)."""
    rank = len(windows.window)
    batch_and_output = range(rank + 1)
    window = range(rank + 1, 2 * rank + 1)
    return runs(windows.view(padded)).transpose(*window, *batch_and_output, -1)


def cell_rows(windows: Windows, x: np.ndarray, padding: float) -> np.ndarray:
    """A contiguous matrix with a row for each cell of a window, and a column for each output."""
    view = _by_cell(windows, windows.pad(x, padding))
    return view.copy().view(x.dtype).reshape(math.prod(windows.window), -1)


def prepare_max_pool(layer: Layer, shapes: Sequence[Shape], dtype: np.dtype) -> Step:
    windows = Windows.of(layer, shapes[0])
    channels = shapes[0][-1]
    padded = (*windows.padded, channels)
    count = math.prod(windows.window)
    size = math.prod(padded)
    places = windows.view(np.arange(size).reshape(1, *padded))[0]
    first = (0,) * len(windows.window)
    # Where each window starts in one padded example, and where the cell of each rank lies in it.
    corners = places[..., *first, :].ravel()
    offsets = places[*first, ..., 0].ravel()[::-1].copy()
    # Of equal cells the first wins, as it has the highest rank.
    ranks = np.arange(count, dtype=np.min_scalar_type(count))[::-1, None].copy()

    def step(x: np.ndarray) -> Any:
        cells = cell_rows(windows, x, -np.inf)
        y = np.maximum.reduce(cells)
        winners = np.maximum.reduce((cells == y).view(np.uint8) * ranks)

        def back(g: np.ndarray) -> Any:
            total = np.zeros(len(g) * size, dtype)
            if count <= _FEW_CELLS and windows.overlap == 1:
                view = _by_cell(windows, total.reshape(-1, *padded))
                view[...] = (g.ravel() * (winners == ranks)).view(view.dtype).reshape(view.shape)
            else:
                index = offsets.take(winners).reshape(len(g), -1)
                index += corners
                index += np.arange(0, len(g) * size, size)[:, None]
                np.add.at(total, index.ravel(), g.ravel())
            return (cropped(total.reshape(-1, *padded), windows.inside),)

        return y.reshape(-1, *windows.output, channels), back

    return step


def prepare_avg_pool(layer: Layer, shapes: Sequence[Shape], dtype: np.dtype) -> Step:
    windows = Windows.of(layer, shapes[0])
    channels = shapes[0][-1]
    output = (*windows.output, channels)
    count = math.prod(windows.window)
    share = 1 / cell_rows(windows, np.ones((1, *shapes[0]), dtype), 0).sum(0).reshape(output)

    def back(g: np.ndarray) -> Any:
        each = runs(np.multiply(g, share, order="C")).repeat(count, -1).view(dtype)
        return (windows.scatter(each.reshape(-1, *windows.output, *windows.window, channels)),)

    def step(x: np.ndarray) -> Any:
        precision = float if count > _MANY_CELLS else dtype
        total = np.add.reduce(cell_rows(windows, x, 0), dtype=precision)
        return np.multiply(total.reshape(-1, *output), share, dtype=dtype), back

    return step
