"""Dense layers, normalization, softmax, and arithmetic between layers."""

import math
from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np

from dimer.network.layers.layer import Layer, Shape, Step, axis_of, bias_of, expect, fitted


def complete_dense(layer: Layer, shape: Shape) -> tuple[dict, dict, Shape]:
    kernel = layer.weights["kernel"]
    expect(
        kernel.ndim == 2 and kernel.shape[:1] == shape[-1:],
        f"its kernel has the shape {kernel.shape}, but an input of shape {shape} needs "
        "(length of the last axis, units)",
    )
    weights = {"kernel": kernel, "bias": bias_of(layer, kernel.shape[1:])}
    return weights, {}, (*shape[:-1], kernel.shape[1])


def prepare_dense(
    layer: Layer, shapes: Sequence[Shape], dtype: np.dtype, rowwise: bool = False
) -> Step:
    kernel = np.ascontiguousarray(layer.weights["kernel"], dtype)
    transposed = np.ascontiguousarray(kernel.T)
    bias = layer.weights["bias"].astype(dtype)
    inputs, units = kernel.shape
    places = shapes[0][:-1]
    rows = (-1, math.prod(places)) if rowwise else (-1,)

    def back(g: np.ndarray) -> Any:
        return ((g.reshape(*rows, units) @ transposed).reshape(-1, *places, inputs),)

    def step(x: np.ndarray) -> Any:
        y = x.reshape(*rows, inputs) @ kernel
        y += bias
        return y.reshape(-1, *places, units), back

    return step


def complete_affine(layer: Layer, shape: Shape) -> tuple[dict, dict, Shape]:
    scale = fitted(layer, "scale", shape, 1)
    shift = fitted(layer, "shift", shape, 0)
    return {"scale": scale, "shift": shift}, {}, shape


def spread(weight: np.ndarray, shape: Shape, dtype: np.dtype) -> np.ndarray:
    """A weight at an example's full shape: NumPy broadcasts slowly along a short last axis."""
    return np.broadcast_to(weight, shape).astype(dtype, order="C")


def prepare_affine(layer: Layer, shapes: Sequence[Shape], dtype: np.dtype) -> Step:
    scale = spread(layer.weights["scale"], shapes[0], dtype)
    shift = spread(layer.weights["shift"], shapes[0], dtype)

    def step(x: np.ndarray) -> Any:
        y = x * scale
        y += shift
        return y, lambda g: (g * scale,)

    return step


def complete_prelu(layer: Layer, shape: Shape) -> tuple[dict, dict, Shape]:
    return {"slope": fitted(layer, "slope", shape)}, {}, shape


def prepare_prelu(layer: Layer, shapes: Sequence[Shape], dtype: np.dtype) -> Step:
    slope = spread(layer.weights["slope"], shapes[0], dtype)

    def step(x: np.ndarray) -> Any:
        factor = (x > 0) + (x <= 0) * slope
        return x * factor, lambda g: (g * factor,)

    return step


def complete_layer_norm(layer: Layer, shape: Shape) -> tuple[dict, dict, Shape]:
    axes = tuple(sorted({axis_of(axis, shape) for axis in layer.config.get("axes", [-1])}))
    epsilon = float(layer.config["epsilon"])
    expect(0 <= epsilon < math.inf, f"its epsilon is {epsilon}")
    return {}, {"axes": axes, "epsilon": epsilon}, shape


def prepare_layer_norm(layer: Layer, shapes: Sequence[Shape], dtype: np.dtype) -> Step:
    axes = tuple(axis + 1 for axis in layer.config["axes"])

    def mean(x: np.ndarray) -> np.ndarray:
        return x.mean(axes, keepdims=True)

    def step(x: np.ndarray) -> Any:
        y = x - mean(x)
        deviation = np.sqrt(mean(y * y) + layer.config["epsilon"])
        y /= deviation
        return y, lambda g: ((g - mean(g) - y * mean(g * y)) / deviation,)

    return step


def complete_softmax(layer: Layer, shape: Shape) -> tuple[dict, dict, Shape]:
    axis = axis_of(layer.config.get("axis", -1), shape)
    return {}, {"axis": axis, "log": bool(layer.config.get("log", False))}, shape


def prepare_softmax(layer: Layer, shapes: Sequence[Shape], dtype: np.dtype) -> Step:
    axis = layer.config["axis"] + 1

    def step(x: np.ndarray) -> Any:
        shifted = x - x.max(axis, keepdims=True)
        p = np.exp(shifted)
        total = p.sum(axis, keepdims=True)
        p /= total
        if layer.config["log"]:
            return shifted - np.log(total), lambda g: (g - p * g.sum(axis, keepdims=True),)
        return p, lambda g: (p * (g - (g * p).sum(axis, keepdims=True)),)

    return step


def complete_constant(layer: Layer, shape: Shape) -> tuple[dict, dict, Shape]:
    return {"value": layer.weights["value"]}, {}, layer.weights["value"].shape


def prepare_constant(layer: Layer, shapes: Sequence[Shape], dtype: np.dtype) -> Step:
    value = layer.weights["value"].astype(dtype)
    return lambda x: (np.repeat(value[None], len(x), 0), lambda g: (np.zeros(x.shape, dtype),))


def complete_merge(layer: Layer, *shapes: Shape) -> tuple[dict, dict, Shape]:
    expect(len(set(map(len, shapes))) == 1, f"its inputs {shapes} differ in their number of axes")
    return {}, {}, np.broadcast_shapes(*shapes)


def complete_add(layer: Layer, *shapes: Shape) -> tuple[dict, dict, Shape]:
    factors = tuple(map(float, layer.config.get("factors", [1] * len(shapes))))
    expect(
        len(factors) == len(shapes) and np.isfinite(factors).all(),
        f"its factors are {factors}, not one number for each of its {len(shapes)} inputs",
    )
    return {}, {"factors": factors}, complete_merge(layer, *shapes)[2]


def _summed_to(shape: Shape, g: np.ndarray) -> np.ndarray:
    """The gradient of an input that was broadcast."""
    if g.shape[1:] == shape:
        return g
    return g.sum(tuple(axis + 1 for axis, n in enumerate(shape) if n == 1), keepdims=True)


def prepare_add(layer: Layer, shapes: Sequence[Shape], dtype: np.dtype) -> Step:
    def scaled(terms: Sequence[np.ndarray]) -> list[np.ndarray]:
        return [x if c == 1 else c * x for c, x in zip(layer.config["factors"], terms, strict=True)]

    def back(g: np.ndarray) -> Any:
        return scaled([_summed_to(shape, g) for shape in shapes])

    return lambda *xs: (reduce(np.add, scaled(xs)), back)


def prepare_multiply(layer: Layer, shapes: Sequence[Shape], dtype: np.dtype) -> Step:
    def step(*xs: np.ndarray) -> Any:
        def back(g: np.ndarray) -> Any:
            gradients = []
            for number, shape in enumerate(shapes):
                others = xs[:number] + xs[number + 1 :]
                gradients.append(_summed_to(shape, reduce(np.multiply, others, g)))
            return gradients

        return reduce(np.multiply, xs), back

    return step


def prepare_extreme(layer: Layer, shapes: Sequence[Shape], dtype: np.dtype) -> Step:
    choose = np.maximum if layer.kind == "maximum" else np.minimum

    def step(*xs: np.ndarray) -> Any:
        y = reduce(choose, xs)

        def back(g: np.ndarray) -> Any:
            # Of equal inputs the first takes the gradient.
            gradients = []
            for x, shape in zip(xs, shapes, strict=True):
                won = g * (x == y)
                g = g - won
                gradients.append(_summed_to(shape, won))
            return gradients

        return y, back

    return step


def complete_matmul(layer: Layer, *shapes: Shape) -> tuple[dict, dict, Shape]:
    expect(len(shapes) == 2, f"it has {len(shapes)} inputs")
    left, right = shapes
    expect(
        len(left) == len(right) > 1 and left[-1] == right[-2],
        f"matrices of the shapes {left} and {right} cannot be multiplied",
    )
    return {}, {}, (*np.broadcast_shapes(left[:-2], right[:-2]), left[-2], right[-1])


def prepare_matmul(layer: Layer, shapes: Sequence[Shape], dtype: np.dtype) -> Step:
    def step(left: np.ndarray, right: np.ndarray) -> Any:
        def back(g: np.ndarray) -> Any:
            g_left = _summed_to(shapes[0], g @ right.swapaxes(-1, -2))
            return g_left, _summed_to(shapes[1], left.swapaxes(-1, -2) @ g)

        return left @ right, back

    return step
