"""Wide convolutions along a sequence in about half the multiplications, by Winograd's method.

To convolve is to multiply two polynomials, which takes one product at each of a few points. So a
tile of the input is taken to those points, multiplied there by the kernel's values, and taken back.
This rounds a few times worse than the plain sum, and leaves no exact zeros. It serves the search
in float32, never the confirmation in float64.
"""

import math
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from dimer.network.layers.layer import Step
from dimer.network.layers.windows import Windows

# Real points round too badly for longer tiles. Those take the roots of unity, at three real
# products for each conjugate pair.
_REAL_TILES = (4, 5, 6, 7, 8)
_COMPLEX_TILES = (12, 16, 24, 32, 48, 64, 96, 128)
# With fewer channels or filters, the transforms cost more than they save.
_LEAST_CHANNELS = 24
# A multiply-add in a transform's small matrices takes as long as this many in a large product.
_TRANSFORM_COST = 2
# The values of one block of tiles should stay in a core's cache.
_BLOCK_VALUES = 2**17


def prepare(windows: Windows, kernel: np.ndarray, bias: np.ndarray) -> Step | None:
    """The step for this convolution; None if the plain way is as good."""
    axis = int(np.argmax(windows.padded))
    length = windows.size[axis]
    outputs = windows.output[axis]
    span = windows.span[axis]
    if (
        kernel.dtype != np.float32
        or min(kernel.shape[-2:]) < _LEAST_CHANNELS
        or math.prod(windows.padded) > windows.padded[axis]
        or windows.strides[axis] > 1
        or max(windows.padding[axis]) >= span
    ):
        return None
    kernel = kernel.reshape(-1, *kernel.shape[-2:])
    gap = windows.dilation[axis]
    before = windows.padding[axis][0]
    forward = _convolution(kernel, bias, gap, before, outputs)
    if forward is None:
        return None
    # The gradient is a convolution too, with the kernel turned round.
    backward = _convolution(kernel[::-1].mT, 0, gap, span - 1 - before, length)
    if backward is None:
        return None

    def back(g: np.ndarray) -> Any:
        gradient = backward(g.reshape(len(g), outputs, -1))
        return (gradient.reshape(len(g), *windows.size, -1),)

    def step(x: np.ndarray) -> Any:
        y = forward(x.reshape(len(x), length, -1))
        return y.reshape(len(x), *windows.output, -1), back

    return step


def _points(tile: int, terms: int) -> np.ndarray:
    """The matrix from a polynomial's coefficients to its values at the points."""
    powers = np.arange(terms)
    if tile in _REAL_TILES:
        angles = np.pi * np.arange(tile)[:, None] / tile
        return np.sin(angles) ** powers * np.cos(angles) ** powers[::-1]
    angles = 2 * np.pi * np.arange(tile // 2 + 1)[:, None] / tile * powers
    return np.vstack(
        [np.cos(angles), np.sin(angles)[1:-1], (np.cos(angles) + np.sin(angles))[1:-1]]
    )


@cache
def _transforms(tile: int, window: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """From a tile of inputs to the points, from the kernel to them, and from them to outputs."""
    outputs = _points(tile, tile - window + 1)
    taps = _points(tile, window)
    products = (outputs[:, :, None] * taps[:, None]).reshape(len(taps), -1)
    reads = np.add.outer(np.arange(tile - window + 1), np.arange(window)).ravel()
    return np.linalg.lstsq(products.T, np.eye(tile)[reads])[0], taps, outputs.T


def _convolution(
    kernel: np.ndarray, bias: Any, gap: int, before: int, length: int
) -> Callable[[np.ndarray], np.ndarray] | None:
    """From (n, any, channels), with `before` zeros put in front, to (n, length, filters)."""
    window, channels, filters = kernel.shape

    def cost(tile: int) -> float:
        per_tile = tile - window + 1
        each = channels * filters + _TRANSFORM_COST * (tile * channels + per_tile * filters)
        return math.ceil(length / (per_tile * gap)) * gap * len(_points(tile, 1)) * each

    tile = min((n for n in _REAL_TILES + _COMPLEX_TILES if n > window), key=cost, default=0)
    if not tile or cost(tile) >= length * kernel.size:
        return None
    to_points, taps, to_outputs = _transforms(tile, window)
    per_tile, points = to_outputs.shape
    weights = np.tensordot(taps, kernel, 1).astype(np.float32)
    # The bias comes in as one more point, which every output takes whole.
    to_points = to_points.astype(np.float32)
    to_outputs = np.c_[to_outputs, np.ones(per_tile)].astype(np.float32)
    tiles = math.ceil(length / (per_tile * gap))
    row = gap * channels
    # Each block reads all the weights, so with many of them it needs more tiles.
    block = math.ceil(max(_BLOCK_VALUES, weights.size) / (points * gap * max(channels, filters)))

    def run(x: np.ndarray) -> np.ndarray:
        count = len(x)
        end = before + x.shape[1]
        padded = np.empty((count, (tiles * per_tile + window - 1) * gap, channels), np.float32)
        padded[:, :before] = 0
        padded[:, before:end] = x
        padded[:, end:] = 0
        # The places between two cells of a dilated window lie side by side, like more channels.
        item = padded.itemsize
        strides = (padded.strides[0], item * per_tile * row, item * row, item)
        view = np.ndarray((count, tiles, tile, row), np.float32, padded, 0, strides)
        y = np.empty((count, tiles, per_tile, gap * filters), np.float32)
        for start in range(0, tiles, block):
            part = view[:, start : start + block]
            values = np.empty((points, *part.shape[:2], row), np.float32)
            np.matmul(to_points, part, out=values.transpose(1, 2, 0, 3))
            products = np.empty((points + 1, values[0].size // channels, filters), np.float32)
            np.matmul(values.reshape(points, -1, channels), weights, out=products[:-1])
            products[-1] = bias
            products = products.reshape(points + 1, *part.shape[:2], -1).transpose(1, 2, 0, 3)
            np.matmul(to_outputs, products, out=y[:, start : start + block])
        return y.reshape(count, -1, filters)[:, :length]

    return run
