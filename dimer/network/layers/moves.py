"""Layers that only move values: reshape, permute, pad, take and concatenate."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from dimer.network.layers.layer import Layer, Shape, Step, axis_of, expect, pairs, whole_numbers


def complete_reshape(layer: Layer, shape: Shape) -> tuple[dict, dict, Shape]:
    target = whole_numbers("shape", layer.config["shape"], least=-1)
    known = -math.prod(target)
    if target.count(-1) == 1 and known:
        target = tuple(math.prod(shape) // known if n == -1 else n for n in target)
    expect(
        math.prod(target) == math.prod(shape) and -1 not in target,
        f"the shape {shape} cannot become {layer.config['shape']}",
    )
    return {}, {"shape": target}, target


def prepare_reshape(layer: Layer, shapes: Sequence[Shape], dtype: np.dtype) -> Step:
    before = (-1, *shapes[0])
    after = (-1, *layer.config["shape"])
    return lambda x: (x.reshape(after), lambda g: (g.reshape(before),))


def complete_permute(layer: Layer, shape: Shape) -> tuple[dict, dict, Shape]:
    order = tuple(axis_of(axis, shape) for axis in layer.config["order"])
    expect(
        sorted(order) == list(range(len(shape))),
        f"the order {order} does not name each axis of {shape} once",
    )
    return {}, {"order": order}, tuple(shape[axis] for axis in order)


def prepare_permute(layer: Layer, shapes: Sequence[Shape], dtype: np.dtype) -> Step:
    order = (0, *(axis + 1 for axis in layer.config["order"]))
    inverse = np.argsort(order).tolist()
    return lambda x: (x.transpose(order), lambda g: (g.transpose(inverse),))


def complete_pad(layer: Layer, shape: Shape) -> tuple[dict, dict, Shape]:
    widths = pairs("widths", layer.config["widths"], len(shape))
    output = tuple(n + sum(pair) for n, pair in zip(shape, widths, strict=True))
    return {}, {"widths": widths, "value": float(layer.config.get("value", 0))}, output


def prepare_pad(layer: Layer, shapes: Sequence[Shape], dtype: np.dtype) -> Step:
    output = complete_pad(layer, shapes[0])[2]
    sizes = zip(shapes[0], layer.config["widths"], strict=True)
    inside = (slice(None), *(slice(before, before + n) for n, (before, _) in sizes))

    def step(x: np.ndarray) -> Any:
        y = np.full((len(x), *output), layer.config["value"], dtype)
        y[inside] = x
        return y, lambda g: (g[inside],)

    return step


def complete_take(layer: Layer, shape: Shape) -> tuple[dict, dict, Shape]:
    axis = axis_of(layer.config["axis"], shape)
    indices = layer.weights["indices"]
    expect(
        indices.ndim == 1 and np.all((indices >= 0) & (indices < shape[axis]) & (indices % 1 == 0)),
        f"its indices must be a list of whole numbers from 0 to {shape[axis] - 1}",
    )
    output = (*shape[:axis], len(indices), *shape[axis + 1 :])
    return {"indices": indices.astype(np.int64)}, {"axis": axis}, output


def as_slice(indices: np.ndarray) -> slice | None:
    """Indices that rise in equal steps, as the slice that takes them without a copy."""
    steps = np.diff(indices)
    step = int(steps[0]) if len(steps) else 1
    regular = step > 0 and np.all(steps == step)
    return slice(int(indices[0]), int(indices[-1]) + 1, step) if regular else None


def prepare_take(layer: Layer, shapes: Sequence[Shape], dtype: np.dtype) -> Step:
    axis = layer.config["axis"] + 1
    indices = layer.weights["indices"]
    order = np.argsort(indices, kind="stable")
    sources, starts = np.unique(indices[order], return_index=True)
    before = (slice(None),) * axis
    places = as_slice(indices)

    def back(g: np.ndarray) -> Any:
        total = np.zeros((len(g), *shapes[0]), dtype)
        if len(sources) == len(indices):
            total[*before, places or indices] = g
        else:
            total[*before, sources] = np.add.reduceat(g.take(order, axis), starts, axis)
        return (total,)

    return lambda x: (x[*before, places] if places else x.take(indices, axis), back)


def complete_concatenate(layer: Layer, *shapes: Shape) -> tuple[dict, dict, Shape]:
    axis = axis_of(layer.config.get("axis", -1), shapes[0])
    expect(
        len({(len(shape), shape[:axis], shape[axis + 1 :]) for shape in shapes}) == 1,
        f"the shapes {shapes} differ on another axis than {axis}",
    )
    length = sum(shape[axis] for shape in shapes)
    return {}, {"axis": axis}, (*shapes[0][:axis], length, *shapes[0][axis + 1 :])


def prepare_concatenate(layer: Layer, shapes: Sequence[Shape], dtype: np.dtype) -> Step:
    axis = layer.config["axis"]
    cuts = np.cumsum([shape[axis] for shape in shapes[:-1]], dtype=int).tolist()
    return lambda *xs: (np.concatenate(xs, axis + 1), lambda g: np.split(g, cuts, axis + 1))
