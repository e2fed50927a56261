"""Runs of ONNX nodes that exporters write for one operation, which dimer reads as a whole."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from dimer.formats import tensors
from dimer.formats.importer import Importer, Unsupported, only
from dimer.formats.onnx import arrays, batches
from dimer.formats.onnx.arrays import on_constants
from dimer.formats.operations import MASKED
from dimer.formats.tensors import SOFTPLUS_IS_LINEAR, Value, integers, known
from dimer.network import Layer


@dataclass(frozen=True)
class _Exceeds:
    """The condition x > limit."""

    x: str
    limit: float
    readers = ("Where",)
    problem = "it takes a comparison of a layer, which has no gradient"


# The values in the middle of an idiom, which only the operators in their `readers` can take.
PENDING = (_Exceeds, batches.Moved)


def _shape(build: Importer, x: Value, *, start: int = 0, end: int | None = None) -> Value:
    return np.array(batches.shape(build, x)[start:end], np.int64)


def _reshape(build: Importer, x: Value, shape: Value, *, allowzero: int = 0) -> Value:
    before = batches.shape(build, x)
    target = [n if n or allowzero else before[axis] for axis, n in enumerate(integers(shape))]
    return batches.reshape(build, x, target)


def _flatten(build: Importer, x: Value, *, axis: int = 1) -> Value:
    shape = batches.shape(build, x)
    return batches.reshape(build, x, [math.prod(shape[:axis]), math.prod(shape[axis:])])


def _gather_nd(build: Importer, x: Value, indices: Value, *, batch_dims: int = 0) -> Value:
    """PyTorch writes `x[:, [3, 2, 1, 0]]` as this between two transpositions."""
    only("batch_dims", batch_dims, 0)
    if known(indices).shape[1:] != (1,):
        raise Unsupported("it does more than pick places along one axis")
    return batches.run("Gather", arrays.RULES["Gather"], build, [x, known(indices)[:, 0]], {})


def _greater(build: Importer, x: Value, y: Value) -> Value:
    if isinstance(x, str) and not isinstance(y, str) and known(y).size == 1:
        return _Exceeds(x, known(y).item())
    return on_constants(np.greater)(build, x, y)


def _where(build: Importer, condition: Value, a: Value, b: Value) -> Value:
    # PyTorch writes softplus as: x where beta * x > 20, else softplus(beta * x) / beta.
    if isinstance(condition, _Exceeds) and isinstance(a, str) and isinstance(b, str):
        soft, outer = _unscaled(build, b)
        if soft.config.get("function") == "softplus" and condition.limit >= SOFTPLUS_IS_LINEAR:
            sides = [_unscaled(build, x) for x in (condition.x, soft.inputs[0], a)]
            sources, (tested, inner, linear) = zip(*sides, strict=True)
            same = len({source.name for source in sources}) == 1
            if same and np.allclose([tested, inner * outer], [inner, linear], rtol=1e-6, atol=0):
                return b
    # A constant mask chooses between a layer and a constant, as in `masked_fill`.
    if isinstance(condition, np.ndarray) and isinstance(a, str) != isinstance(b, str):
        x, filling, kept = (a, b, condition) if isinstance(a, str) else (b, a, ~condition)
        filling = np.where(kept, 0, np.maximum(tensors.data(filling), MASKED))
        x = tensors.arithmetic(build, "multiply", x, kept)
        return tensors.arithmetic(build, "add", x, filling)
    return on_constants(np.where)(build, condition, a, b)


def _unscaled(build: Importer, x: str) -> tuple[Layer, float]:
    """The layer of which x is a multiple, and the factor."""
    layer = build.layer(x)
    factor = 1.0
    while layer.kind in ("permute", "affine"):
        scale = layer.weights.get("scale", np.ones(()))
        if scale.size > 1 or np.any(layer.weights.get("shift", 0)):
            break
        layer = build.layer(layer.inputs[0])
        factor = factor * scale.item()
    return layer, factor


def _concat(build: Importer, *xs: Value, axis: int) -> Value:
    # scikit-learn's two classes are written as (1 - p, p), which is the softmax of (0, z).
    if len(xs) == 2 and all(isinstance(x, str) and build.shape(x) == (1,) for x in xs):
        other, p = map(build.layer, xs)
        weights = {key: value.item() for key, value in other.weights.items() if value.size == 1}
        complement = other.inputs == (p.name,) and weights == {"scale": -1, "shift": 1}
        if complement and p.config.get("function") == "sigmoid" and axis != 0:
            return build.softmax(build.dense(p.inputs[0], [[0.0, 1.0]]))
    return tensors.concatenate(build, xs, axis)


RULES: dict[str, Callable[..., Any]] = {
    "Shape": _shape,
    "Reshape": _reshape,
    "Flatten": _flatten,
    "Transpose": batches.transpose,
    "GatherND": _gather_nd,
    "Greater": _greater,
    "Where": _where,
    "Concat": _concat,
}
