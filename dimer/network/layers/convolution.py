"""Convolution, and its locally connected form with unshared weights, as matrix products."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from dimer.network.layers import winograd
from dimer.network.layers.layer import Layer, Shape, Step, bias_of, expect, whole_numbers
from dimer.network.layers.windows import Windows, cropped, embedded

# Groups are run together, with zeros between them, up to this many channels.
_BUNDLE_CHANNELS = 32
_WIDEST_TILE = 64
# An example whose windows hold more values than this is run in stretches that fit in the cache.
_STRETCH_VALUES = 2**20


def complete_conv(layer: Layer, shape: Shape) -> tuple[dict, dict, Shape]:
    kernel = layer.weights["kernel"]
    (groups,) = whole_numbers("groups", layer.config.get("groups", 1), 1)
    expect(
        kernel.ndim == len(shape) + 1
        and kernel.shape[-2] * groups == shape[-1]
        and kernel.shape[-1] % groups == 0,
        f"its kernel has the shape {kernel.shape}, but an input of shape {shape} in {groups} "
        "group(s) needs (window…, channels / groups, filters)",
    )
    windows = Windows.of(layer, shape)
    weights = {"kernel": kernel, "bias": bias_of(layer, kernel.shape[-1:])}
    return weights, windows.config | {"groups": groups}, (*windows.output, kernel.shape[-1])


def prepare_conv(layer: Layer, shapes: Sequence[Shape], dtype: np.dtype) -> Step:
    windows = Windows.of(layer, shapes[0])
    groups = layer.config["groups"]
    kernel = layer.weights["kernel"].astype(dtype)
    bias = layer.weights["bias"].astype(dtype)
    if groups == 1:
        return winograd.prepare(windows, kernel, bias) or _in_stretches(windows, kernel, bias)
    most = max(1, _BUNDLE_CHANNELS // kernel.shape[-2])
    together = max(n for n in range(1, most + 1) if groups % n == 0)
    count = groups // together
    bundles = zip(np.split(kernel, count, -1), np.split(bias, count), strict=True)
    steps = [_in_stretches(windows, ungrouped(k, together), b) for k, b in bundles]
    return steps[0] if count == 1 else _side_by_side(steps)


def _side_by_side(steps: list[Step]) -> Step:
    """Runs each step on an equal share of the channels."""

    def step(x: np.ndarray) -> Any:
        outputs = []
        pullbacks = []
        for run, channels in zip(steps, np.split(x, len(steps), -1), strict=True):
            y, pullback = run(channels)
            outputs.append(y)
            pullbacks.append(pullback)

        def back(g: np.ndarray) -> Any:
            pairs = zip(pullbacks, np.split(g, len(steps), -1), strict=True)
            return (np.concatenate([pullback(part)[0] for pullback, part in pairs], -1),)

        return np.concatenate(outputs, -1), back

    return step


class _Stretch(NamedTuple):
    """A part of a long convolution, with the places that it reads and those that it makes."""

    step: Step
    reads: slice
    makes: slice


def _in_stretches(windows: Windows, kernel: np.ndarray, bias: np.ndarray) -> Step:
    """A convolution cut along its first axis, if one example is long."""
    length = windows.output[0]
    stride = windows.strides[0]
    span = windows.span[0]
    values = math.prod(windows.output) * kernel[..., 0].size
    most = max(8 * math.ceil(span / stride), length * _STRETCH_VALUES // values)
    if length <= 2 * most:
        return _convolution(windows, kernel, bias)

    @cache
    def step_for(outputs: int) -> Step:
        size = ((outputs - 1) * stride + span, *windows.padded[1:])
        unpadded = replace(windows, size=size, padding=((0, 0),) * len(size))
        return _convolution(unpadded, kernel, bias)

    stretches = []
    for start in range(0, length, most):
        stop = min(start + most, length)
        reads = slice(start * stride, (stop - 1) * stride + span)
        stretches.append(_Stretch(step_for(stop - start), reads, slice(start, stop)))

    def step(x: np.ndarray) -> Any:
        x = windows.pad(x)
        outputs = []
        pullbacks = []
        for stretch in stretches:
            y, pullback = stretch.step(x[:, stretch.reads])
            outputs.append(y)
            pullbacks.append(pullback)

        def back(g: np.ndarray) -> Any:
            total = np.zeros((len(g), *windows.padded, kernel.shape[-2]), g.dtype)
            for stretch, pullback in zip(stretches, pullbacks, strict=True):
                total[:, stretch.reads] += pullback(g[:, stretch.makes])[0]
            return (cropped(total, windows.inside),)

        return np.concatenate(outputs, 1), back

    return step


def _convolution(windows: Windows, kernel: np.ndarray, bias: np.ndarray) -> Step:
    """Copies the windows into the rows of a matrix, with a last column of ones for the bias.

    With few channels or filters that matrix is too thin to multiply fast, and mostly repeats
    itself. So one row holds a tile of neighbouring windows, and the kernel becomes a band.
    """
    channels, filters = kernel.shape[-2:]
    widths = range(1, min(windows.output[-1], _WIDEST_TILE) + 1)
    width = min(widths, key=lambda width: _time(windows, width, channels, filters))
    tiles = _tiles(windows, width)
    band = _band(windows, width, kernel)
    matrix = np.vstack([band.reshape(-1, width * filters), np.tile(bias, width)])
    transposed = np.ascontiguousarray(matrix[:-1].T)
    patch = (-1, *tiles.output, *tiles.window, channels)
    covered = (*tiles.output[:-1], tiles.output[-1] * width)
    wanted = (slice(None), *map(slice, windows.output))

    def back(g: np.ndarray) -> Any:
        g = embedded(g, covered, wanted).reshape(-1, len(transposed))
        return (tiles.scatter((g @ transposed).reshape(patch)),)

    def step(x: np.ndarray) -> Any:
        rows = np.empty((len(x) * math.prod(tiles.output), len(matrix)), x.dtype)
        tiles.copy(rows[:, :-1].reshape(patch), tiles.view(tiles.pad(x)))
        rows[:, -1] = 1
        return cropped((rows @ matrix).reshape(-1, *covered, filters), wanted), back

    return step


def _tiles(windows: Windows, width: int) -> Windows:
    """Windows that each span `width` of these along the last axis."""
    if width == 1:
        return windows
    stride = windows.strides[-1]
    before, after = windows.padding[-1]
    span = (width - 1) * stride + windows.span[-1]
    reach = (math.ceil(windows.output[-1] / width) - 1) * width * stride + span
    return replace(
        windows,
        window=(*windows.window[:-1], span),
        strides=(*windows.strides[:-1], width * stride),
        dilation=(*windows.dilation[:-1], 1),
        padding=(*windows.padding[:-1], (before, after + max(0, reach - windows.padded[-1]))),
    )


def _band(windows: Windows, width: int, kernel: np.ndarray) -> np.ndarray:
    """The kernel of a tile: (*its window, channels, width, filters)."""
    if width == 1:
        return kernel
    shape = (*_tiles(windows, width).window, kernel.shape[-2], width, kernel.shape[-1])
    band = np.zeros(shape, kernel.dtype)
    for place in range(width):
        start = place * windows.strides[-1]
        band[..., start : start + windows.span[-1] : windows.dilation[-1], :, place, :] = kernel
    return band


def _time(windows: Windows, width: int, channels: int, filters: int) -> float:
    """Roughly the nanoseconds that an example takes, forward and back, with tiles this wide.

    It is a formula and not a timing, because the choice changes the result's last bits.
    """
    tiles = _tiles(windows, width)
    rows = math.prod(tiles.output)
    columns = math.prod(tiles.window) * channels
    outputs = width * filters
    lines = math.prod(tiles.window[:-1])
    # BLAS computes eight columns at a time.
    forward = columns * 8 * math.ceil(outputs / 8)
    backward = outputs * 8 * math.ceil(columns / 8)
    products = 0.019 * (forward + backward)
    # A last tile that hangs over the end has to be cropped, which copies the output once more.
    copies = 2 if windows.output[-1] % width else 1
    moves = 0.45 * columns + 0.3 * outputs * copies
    sums = tiles.overlap * (0.1 * math.prod(tiles.padded) * channels + 2 * rows + 400)
    sums = min(sums, 3 * rows * columns)
    return rows * (products + moves + 2 * lines) + sums + 0.1 * columns * outputs


def ungrouped(kernel: np.ndarray, groups: int) -> np.ndarray:
    """A grouped kernel as an ordinary one, with zeros between the groups."""
    if groups == 1:
        return kernel
    *window, channels, filters = kernel.shape
    blocks = kernel.reshape(*window, 1, channels, groups, filters // groups)
    spread = blocks * np.eye(groups, dtype=kernel.dtype)[:, None, :, None]
    return spread.reshape(*window, groups * channels, filters)


def complete_local(layer: Layer, shape: Shape) -> tuple[dict, dict, Shape]:
    kernel = layer.weights["kernel"]
    windows = Windows.of(layer, shape)
    wanted = (*windows.output, *windows.window, shape[-1], kernel.shape[-1])
    expect(kernel.shape == wanted, f"its kernel has the shape {kernel.shape}, not {wanted}")
    output = (*windows.output, kernel.shape[-1])
    return {"kernel": kernel, "bias": bias_of(layer, output)}, windows.config, output


def prepare_local(layer: Layer, shapes: Sequence[Shape], dtype: np.dtype) -> Step:
    windows = Windows.of(layer, shapes[0])
    kernel = layer.weights["kernel"].astype(dtype)
    bias = layer.weights["bias"].astype(dtype)
    places = math.prod(windows.output)
    matrices = kernel.reshape(places, -1, kernel.shape[-1])

    def at_each_place(values: np.ndarray, matrices: np.ndarray) -> np.ndarray:
        return (values.reshape(len(values), places, -1).swapaxes(0, 1) @ matrices).swapaxes(0, 1)

    def back(g: np.ndarray) -> Any:
        patches = at_each_place(g, matrices.mT)
        return (windows.scatter(patches.reshape(len(g), *kernel.shape[:-1])),)

    def step(x: np.ndarray) -> Any:
        y = at_each_place(windows.view(windows.pad(x)), matrices)
        return np.add(y.reshape(len(x), *bias.shape), bias, order="C"), back

    return step
