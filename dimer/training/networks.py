"""Architectures as PyTorch modules."""

import math
from collections import OrderedDict
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import nn

from dimer.data.axes import Axes, shape_of, spatial_axes
from dimer.formats.torch.module import from_torch
from dimer.network import Model
from dimer.training.architectures import Architecture

Layers = Iterator[tuple[str, nn.Module]]

# The name of a module that the user brought, which alone may need autograd.
OWN = "net"
ACTIVATIONS = {"relu": nn.ReLU, "sigmoid": nn.Sigmoid, "tanh": nn.Tanh}
CONVOLUTIONS: dict[int, type[nn.Module]] = {1: nn.Conv1d, 2: nn.Conv2d}
POOLS: dict[str, dict[int, type[nn.Module]]] = {
    "max": {1: nn.MaxPool1d, 2: nn.MaxPool2d},
    "average": {1: nn.AvgPool1d, 2: nn.AvgPool2d},
}


class WeightGroups(NamedTuple):
    """A layer's weights, in the groups of the group lasso."""

    weight: torch.Tensor
    shape: tuple[int, ...]  # to view the weight in
    within: tuple[int, ...]  # the axes of that view along which one group runs


class Log(nn.Module):
    """log(1 + x)."""

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return torch.log1p(x)


class Standardize(nn.Module):
    """(x − mean) / spread, with constants that broadcast over one input."""

    factor: torch.Tensor
    shift: torch.Tensor

    def __init__(self, mean: np.ndarray, spread: np.ndarray) -> None:
        super().__init__()
        self.register_buffer("factor", torch.tensor(1 / spread, dtype=torch.float32))
        self.register_buffer("shift", torch.tensor(-mean / spread, dtype=torch.float32))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return (x * self.factor).add_(self.shift)


class ChannelsFirst(nn.Module):
    """From the data's own layout to (channels, places…)."""

    def __init__(self, axes: Axes) -> None:
        super().__init__()
        shape = shape_of(axes)
        spatial = spatial_axes(axes)
        others = [axis for axis in range(len(shape)) if axis not in spatial]
        self.order = [0] + [axis + 1 for axis in others + spatial]
        self.channels = math.prod(shape[axis] for axis in others)
        self.lengths = [shape[axis] for axis in spatial]
        # The shape in which a value for each channel broadcasts over one input.
        self.channel_shape = [1 if axis in spatial else n for axis, n in enumerate(shape)]

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return x.permute(self.order).reshape(-1, self.channels, *self.lengths)


def sequence(layers: Iterable[tuple[str, nn.Module]]) -> nn.Sequential:
    """Named layers, one after the other."""
    return nn.Sequential(OrderedDict(layers)).float()


def body(plan: Architecture, axes: Axes, outputs: int) -> Layers:
    """The layers from an input laid out as `axes` to the logits, or to one number."""
    width = math.prod(shape_of(axes))
    if plan.filters:
        arrange = ChannelsFirst(axes)
        yield "arrange", arrange
        channels = arrange.channels
        lengths = arrange.lengths
        for number, filters in enumerate(plan.filters, 1):
            places = plan.places if number == len(plan.filters) else None
            windows = tuple(_window(length, places) for length in lengths)
            yield from _convolution(plan, number, channels, filters, windows)
            channels = filters
            lengths = [math.ceil(n / window) for n, window in zip(lengths, windows, strict=True)]
        width = channels * math.prod(lengths)
    yield "flatten", nn.Flatten()
    for number, units in enumerate([*plan.hidden, outputs], 1):
        if plan.dropout and (plan.filters or number > 1):
            yield f"dropout{number}", nn.Dropout(plan.dropout)
        if number > len(plan.hidden):
            last = nn.Linear(width, units)
            if not (plan.filters or plan.hidden):
                # A linear model has no symmetry to break, and random weights would only be noise.
                for values in last.parameters():
                    nn.init.zeros_(values)
            yield "logits" if outputs > 1 else "number", last
        else:
            yield f"dense{number}", nn.Linear(width, units)
            yield f"hidden{number}", ACTIVATIONS[plan.activation]()
        width = units


def _window(length: int, places: int | None) -> int:
    return min(length, max(2, math.ceil(length / (places or length))))


def _convolution(
    plan: Architecture, number: int, channels: int, filters: int, windows: tuple[int, ...]
) -> Layers:
    rank = len(windows)
    yield f"conv{number}", CONVOLUTIONS[rank](channels, filters, plan.kernel, padding="same")
    # Rounding up keeps the last places of an axis that the window does not divide.
    pool = POOLS[plan.pooling][rank](windows, ceil_mode=True)
    activation = ACTIVATIONS[plan.activation]()
    if plan.pooling == "max":
        # A rising activation commutes with the maximum, and costs less after it.
        yield f"pool{number}", pool
        yield f"filters{number}", activation
    else:
        yield f"active{number}", activation
        yield f"filters{number}", pool


def by_track(net: nn.Module, axes: Axes) -> WeightGroups | None:
    """The first layer's weights, in a group for each track, channel or column that they read."""
    if hasattr(net, OWN):
        return None
    first = next(weight for weight in net.parameters() if weight.ndim > 1)
    if first.ndim > 2:
        # A convolution's weight has the shape (filters, channels, kernel…).
        return WeightGroups(first, tuple(first.shape), within=(0, *range(2, first.ndim)))
    # A dense layer's weight is viewed as (units, the input's own axes…).
    places = [axis + 1 for axis in spatial_axes(axes)]
    return WeightGroups(first, (len(first), *shape_of(axes)), within=(0, *places))


def as_model(net: nn.Module, axes: Axes, classes: list[Any] | None, last: nn.Module) -> Model:
    """The trained net as an ordinary model, with `last` to give probabilities or y's units."""
    layers = list(net.named_children())
    layers.append(("softmax" if classes else "units", last))
    ended = sequence(layers).eval()
    native = None if hasattr(net, OWN) else True
    return from_torch(ended, shape_of(axes), classes, native=native).replace(input_axes=axes)
