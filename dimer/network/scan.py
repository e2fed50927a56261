"""A convolution along a sequence and the maximum over all of it, as one step.

This is the motif scan of DNA nets. Each filter's gradient comes from the one window that won, so
the way back adds up few values. Each example is computed by itself: see `simplify.is_rowwise`.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from dimer.network.convolution import complete_conv
from dimer.network.layer import Layer, Shape, Step
from dimer.network.pooling import winners
from dimer.network.windows import Windows, cropped
from dimer.network.words import Words


def complete_scan(layer: Layer, shape: Shape) -> tuple[dict, dict, Shape]:
    weights, config, (_, filters) = complete_conv(layer, shape)
    return weights, config, (1, filters)


def prepare_scan(layer: Layer, shapes: Sequence[Shape], dtype: np.dtype) -> Step:
    windows = Windows.of(layer, shapes[0])
    kernel, bias = (layer.weights[name].astype(dtype) for name in ("kernel", "bias"))
    (places,), (width, channels, filters) = windows.output, kernel.shape
    words = Words(windows, kernel, np.zeros_like(bias))
    matrix = np.ascontiguousarray(kernel.reshape(-1, filters))
    motifs = np.ascontiguousarray(matrix.T)
    size, stride = windows.padded[0] * channels, np.intp(windows.strides[0] * channels)
    offsets = windows.view(np.arange(size).reshape(1, -1, channels))[0, 0].ravel()

    def scores_of(x: np.ndarray) -> np.ndarray:
        """With the places first, so that the best is found by passes over whole arrays."""
        if (readable := words.readable(x)).all():
            return words.scores(x, places_first=True)
        rows = np.empty((len(x), places, width, channels), dtype)
        windows.copy(rows, windows.view(windows.pad(x)))
        scores = np.empty((places, len(x), filters), dtype)
        np.matmul(rows.reshape(len(x), places, -1), matrix, out=scores.swapaxes(0, 1))
        if readable.any():
            scores[:, readable] = words.scores(x[readable], places_first=True)
        return scores

    def step(x: np.ndarray) -> Any:
        scores = scores_of(x)
        best = np.maximum.reduce(scores)

        def back(g: np.ndarray) -> Any:
            total = np.zeros(len(g) * size, dtype)
            row, motif = np.nonzero(g[:, 0])
            starts = winners(scores, best)[row, motif] * stride + row * size
            shares = g[row, :, motif] * motifs.take(motif, axis=0)
            np.add.at(total, (starts[:, None] + offsets).ravel(), shares.ravel())
            return (cropped(total.reshape(len(g), -1, channels), windows.inside),)

        return (best + bias)[:, None], back

    return step
