"""A convolution and the max pooling after it, as one step.

Each output's gradient goes to the one window that won, and behind a ReLU many have none. So the way
back visits those windows alone. A *scan* takes the maximum over a whole sequence, as in DNA nets.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from dimer.compiled import compiled
from dimer.network.layers.convolution import complete_conv, prepare_conv
from dimer.network.layers.layer import Layer, Shape, Step
from dimer.network.layers.pooling import cell_rows
from dimer.network.layers.windows import Windows, cropped
from dimer.network.layers.words import Words


def complete_pooled(layer: Layer, shape: Shape) -> tuple[dict, dict, Shape]:
    weights, config, output = complete_conv(layer, shape)
    pool: Windows = layer.config["pool"]
    return weights, config | {"pool": pool}, (*pool.output, output[-1])


def prepare_pooled(layer: Layer, shapes: Sequence[Shape], dtype: np.dtype) -> Step:
    conv, pool = prepare_conv(layer, shapes, dtype), layer.config["pool"]
    return _maximum(layer, shapes[0], dtype, lambda x: cell_rows(pool, conv(x)[0], -np.inf))


def prepare_scan(layer: Layer, shapes: Sequence[Shape], dtype: np.dtype) -> Step:
    """Each example is computed by itself, so that its batch changes no bit of it."""
    windows = Windows.of(layer, shapes[0])
    kernel, bias = (layer.weights[name].astype(dtype, order="C") for name in ("kernel", "bias"))
    (places,), (width, channels, filters) = windows.output, kernel.shape
    words, matrix = Words(windows, kernel), kernel.reshape(-1, filters)

    def scores_of(x: np.ndarray) -> np.ndarray:
        if (readable := words.readable(x)).all():
            return words.scores(x)
        rows = np.empty((len(x), places, width, channels), dtype)
        windows.copy(rows, windows.view(windows.pad(x)))
        scores = np.empty((places, len(x), filters), dtype)
        np.matmul(rows.reshape(len(x), places, -1), matrix, out=scores.swapaxes(0, 1))
        if readable.any():
            scores[:, readable] = words.scores(x[readable])
        return scores

    unbiased = _maximum(layer, shapes[0], dtype, scores_of)

    def step(x: np.ndarray) -> Any:
        y, back = unbiased(x)
        return y + bias, back

    return step


def _maximum(
    layer: Layer, shape: Shape, dtype: np.dtype, scores_of: Callable[[np.ndarray], np.ndarray]
) -> Step:
    """The step, given the convolution with each cell of the pool's windows first."""
    windows, pool, kernel = Windows.of(layer, shape), layer.config["pool"], layer.weights["kernel"]
    padded, filters = (*windows.padded, shape[-1]), kernel.shape[-1]
    first: Any = (0,) * len(windows.size)
    places = windows.view(np.arange(math.prod(padded)).reshape(1, *padded))
    # A window is so many lines, each of which is contiguous in the padded input.
    window = places[0, *first, ..., 0]
    lines = (window[..., 0] if windows.dilation[-1] == 1 else window).ravel().astype(np.uintp)
    starts = cell_rows(pool, places[..., *first, :1], 0).astype(np.uintp)
    weights = kernel.reshape(len(lines), -1, filters).transpose(2, 0, 1).astype(dtype, order="C")

    def step(x: np.ndarray) -> Any:
        scores = scores_of(x).reshape(len(starts), len(x), -1, filters)
        best = np.maximum.reduce(scores)

        def back(g: np.ndarray) -> Any:
            total = np.zeros((len(g), math.prod(padded)), dtype)
            g = np.ascontiguousarray(g, dtype).reshape(best.shape)
            _spread(scores, best, g, starts, lines, weights, total)
            return (cropped(total.reshape(-1, *padded), windows.inside),)

        return best.reshape(-1, *pool.output, filters), back

    return step


@compiled
def _spread(
    scores: np.ndarray,  # (cells, n, outputs, filters)
    best: np.ndarray,  # (n, outputs, filters), as is g
    g: np.ndarray,
    starts: np.ndarray,  # (cells, outputs): where each cell's window begins
    lines: np.ndarray,
    weights: np.ndarray,  # (filters, lines, values of a line)
    total: np.ndarray,  # (n, padded values)
) -> None:
    """Add each winning window's weights, times its output's gradient, to `total`."""
    cells, count, outputs, filters = scores.shape
    won, active = np.zeros(filters, np.uint32), np.zeros(filters, np.uint32)
    for n in range(count):
        for place in range(outputs):
            # These two loops have no branch, since no processor could guess which way it goes.
            found = 0
            for f in range(filters):
                active[found], won[f] = f, 0
                found += g[n, place, f] != 0
            if not found:
                continue
            # Of equal cells the first wins.
            for step in range(cells):
                cell = np.uint32(cells - 1 - step)
                for f in range(filters):
                    won[f] = cell if scores[cell, n, place, f] == best[n, place, f] else won[f]
            for number in range(found):
                f = active[number]
                share, start = g[n, place, f], starts[won[f], place]
                for line in range(len(lines)):
                    first = start + lines[line]
                    for k in range(weights.shape[2]):
                        total[n, first + np.uintp(k)] += share * weights[f, line, k]
