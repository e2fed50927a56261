"""A *scan*: a convolution and the maximum over the whole sequence after it, as in DNA nets.

Each filter's gradient goes to the one window that won, and behind a ReLU many have none. So the way
back visits those windows alone.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from dimer.network.layers.convolution import complete_conv
from dimer.network.layers.layer import Layer, Shape, Step
from dimer.network.layers.windows import Windows, cropped
from dimer.network.layers.words import Words


def complete_scan(layer: Layer, shape: Shape) -> tuple[dict, dict, Shape]:
    weights, config, output = complete_conv(layer, shape)
    return weights, config, (1, output[-1])


def prepare_scan(layer: Layer, shapes: Sequence[Shape], dtype: np.dtype) -> Step:
    """Each example is computed by itself, so that its batch changes no bit of it."""
    windows = Windows.of(layer, shapes[0])
    kernel = layer.weights["kernel"].astype(dtype, order="C")
    bias = layer.weights["bias"].astype(dtype)
    width, channels, filters = kernel.shape
    places = windows.output[0]
    words = Words(windows, kernel)
    matrix = kernel.reshape(-1, filters)
    by_filter = np.ascontiguousarray(matrix.T)
    size = math.prod(windows.padded) * channels
    # Where each window starts in one padded example, and where its values lie from that start.
    starts = np.arange(places) * windows.strides[0] * channels
    offsets = windows.view(np.arange(size).reshape(1, -1, channels))[0, 0].ravel()
    # Of equal windows the first wins, as it has the highest rank.
    ranks = np.arange(places, dtype=np.min_scalar_type(places))[::-1, None, None]

    def scores_of(x: np.ndarray) -> np.ndarray:
        """The convolution as (places, n, filters), whose maximum takes passes over whole arrays."""
        readable = words.readable(x)
        if readable.all():
            return words.scores(x)
        rows = np.empty((len(x), places, width, channels), dtype)
        windows.copy(rows, windows.view(windows.pad(x)))
        scores = np.empty((places, len(x), filters), dtype)
        np.matmul(rows.reshape(len(x), places, -1), matrix, out=scores.swapaxes(0, 1))
        if readable.any():
            scores[:, readable] = words.scores(x[readable])
        return scores

    def step(x: np.ndarray) -> Any:
        scores = scores_of(x)
        best = np.maximum.reduce(scores)

        def back(g: np.ndarray) -> Any:
            example, active = np.nonzero(g[:, 0])
            highest = np.maximum.reduce((scores == best).view(np.uint8) * ranks)
            winner = places - 1 - highest[example, active]
            total = np.zeros(len(g) * size, dtype)
            shares = by_filter.take(active, axis=0)
            shares *= g[example, :, active]
            index = (size * example + starts[winner])[:, None] + offsets
            np.add.at(total, index.ravel(), shares.ravel())
            return (cropped(total.reshape(len(g), -1, channels), windows.inside),)

        return (best + bias)[:, None], back

    return step
