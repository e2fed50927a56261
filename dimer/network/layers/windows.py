"""The sliding windows that convolution and pooling share. Channels are the last axis.

NumPy is several times slower on short strided runs than on whole arrays. So arithmetic is done on
contiguous arrays only, and values are moved a run at a time, each run as one opaque item.
"""

import math
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import product
from typing import Any

import numpy as np

from dimer.network.layers.layer import Layer, Shape, expect, pairs, whole_numbers

# With a few windows almost as large as the input, the sheets of `scatter` would be nearly empty.
_MOST_SHEETS = 16


@cache
def _item(size: int) -> np.dtype:
    return np.dtype((np.void, size))


def runs(x: np.ndarray) -> np.ndarray:
    """A view in which each run along the last axis, which must be contiguous, is one item."""
    return x.view(_item(x.shape[-1] * x.itemsize))


def _lines(x: np.ndarray) -> np.ndarray:
    """Runs along the last two axes together, which must be contiguous."""
    return runs(x.reshape(*x.shape[:-2], -1))


def cropped(x: np.ndarray, index: tuple[slice, ...]) -> np.ndarray:
    """A contiguous copy of a part of a contiguous batch, with all its channels."""
    part = x[index]
    return x if part.shape == x.shape else _lines(part).copy().view(x.dtype).reshape(part.shape)


def embedded(x: np.ndarray, size: Shape, index: tuple[slice, ...], value: float = 0) -> np.ndarray:
    """The inverse of `cropped`: a contiguous batch of this size, with x at `index`."""
    x = np.ascontiguousarray(x)
    if x.shape[1:-1] == size:
        return x
    shape = (len(x), *size, x.shape[-1])
    outer = np.full(shape, value, x.dtype) if value else np.zeros(shape, x.dtype)
    _lines(outer[index])[...] = _lines(x)
    return outer


@dataclass(frozen=True)
class Windows:
    """Where the windows lie on an input of shape (*size, channels).

    Parameters
    ----------
    size, window, strides, dilation : tuple of int
        One number for each spatial axis.
    padding : tuple of pairs
        (before, after) for each spatial axis.

    Examples
    --------
    >>> Windows(size=(20,), window=(5,), strides=(2,), dilation=(1,), padding=((0, 0),)).output
    (8,)
    """

    size: Shape
    window: Shape
    strides: Shape
    dilation: Shape
    padding: tuple[Shape, ...]

    @classmethod
    def of(cls, layer: Layer, shape: Shape) -> "Windows":
        """The windows of a convolution, pooling or locally connected layer on this input."""
        rank = len(shape) - 1
        config = layer.config
        expect(1 <= rank <= 3, f"its input has the shape {shape}, not (1 to 3 axes, channels)")
        pools = layer.kind.endswith("pool")
        window = config["window"] if pools else layer.weights["kernel"].shape[-2 - rank : -2]
        windows = cls(
            shape[:-1],
            whole_numbers("window", window, rank),
            whole_numbers("strides", config.get("strides", window if pools else 1), rank),
            whole_numbers("dilation", config.get("dilation", 1), rank),
            pairs("padding", config.get("padding", 0), rank),
        )
        expect(min(windows.output) > 0, f"its window {window} is larger than its input {shape}")
        return windows

    @property
    def config(self) -> dict[str, Any]:
        return {"strides": self.strides, "padding": self.padding, "dilation": self.dilation}

    @cached_property
    def padded(self) -> Shape:
        return tuple(n + sum(pair) for n, pair in zip(self.size, self.padding, strict=True))

    @cached_property
    def span(self) -> Shape:
        """How far one window reaches."""
        return tuple((k - 1) * d + 1 for k, d in zip(self.window, self.dilation, strict=True))

    @cached_property
    def output(self) -> Shape:
        sizes = zip(self.padded, self.span, self.strides, strict=True)
        return tuple((n - span) // stride + 1 for n, span, stride in sizes)

    @property
    def is_global(self) -> bool:
        """Whether one window holds the whole input and nothing else."""
        return self.window == self.size == self.padded

    @cached_property
    def inside(self) -> tuple[slice, ...]:
        """Where a batch lies within its padded copy."""
        sizes = zip(self.size, self.padding, strict=True)
        return (slice(None), *(slice(before, before + n) for n, (before, _) in sizes))

    @cached_property
    def _starts(self) -> list[range]:
        """On each axis, where the parts of a window start that do not overlap in other windows."""
        sizes = zip(self.window, self.strides, self.dilation, self.output, strict=True)
        starts = []
        for cells, stride, gap, outputs in sizes:
            if outputs == 1:
                part = cells
            elif gap == 1:
                part = stride
            else:
                part = 1
            starts.append(range(0, cells, part))
        return starts

    @cached_property
    def _blocks(self) -> list[tuple[slice, ...]]:
        """The index of each such part within a window."""
        by_axis = []
        for starts in self._starts:
            by_axis.append([slice(start, start + starts.step) for start in starts])
        return list(product(*by_axis))

    @cached_property
    def overlap(self) -> int:
        """The number of such parts in a window."""
        return math.prod(map(len, self._starts))

    def pad(self, x: np.ndarray, value: float = 0) -> np.ndarray:
        """A batch with its padding, contiguous in memory."""
        return embedded(x, self.padded, self.inside, value)

    def view(self, padded: np.ndarray) -> np.ndarray:
        """The windows of what `pad` gave, without a copy: (n, *output, *window, channels)."""
        channels = padded.shape[-1]
        steps = [padded.itemsize * channels]
        for n in self.padded[::-1]:
            steps.insert(0, steps[0] * n)
        between = [step * stride for step, stride in zip(steps[1:], self.strides, strict=True)]
        within = [step * gap for step, gap in zip(steps[1:], self.dilation, strict=True)]
        shape = (len(padded), *self.output, *self.window, channels)
        strides = (steps[0], *between, *within, padded.itemsize)
        return np.ndarray(shape, padded.dtype, padded, 0, strides)

    def copy(self, target: np.ndarray, source: np.ndarray) -> None:
        """Copy between windows and an array of their shape, in the longest runs there are."""
        as_runs = _lines if self.dilation[-1] == 1 else runs
        as_runs(target)[...] = as_runs(source)

    def scatter(self, patches: np.ndarray) -> np.ndarray:
        """The transpose of padding and viewing: add each window's values where they came from."""
        patches = np.ascontiguousarray(patches)
        count = len(patches)
        shape = (count, *self.padded, patches.shape[-1])
        if self.overlap * math.prod(shape) > _MOST_SHEETS * patches.size:
            total = np.zeros(math.prod(shape), patches.dtype)
            index = self.view(np.arange(total.size).reshape(shape))
            np.add.at(total, index.ravel(), patches.ravel())
            return cropped(total.reshape(shape), self.inside)
        # Each part of the window is laid on a sheet of its own, and the sheets are summed.
        sheets = np.zeros((self.overlap * count, *shape[1:]), patches.dtype)
        view = self.view(sheets).reshape(-1, *patches.shape)
        for sheet, block in zip(view, self._blocks, strict=True):
            place: tuple[Any, ...] = (..., *block, slice(None))
            self.copy(sheet[place], patches[place])
        if self.overlap > 1:
            sheets = np.add.reduce(sheets.reshape(-1, *shape))
        return cropped(sheets, self.inside)
