"""Runs of ONNX nodes that exporters write for one operation, which dimer reads as a whole."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from dimer.formats import tensors
from dimer.formats.importer import Importer, Unsupported, apply, only
from dimer.formats.onnx.arrays import on_constants
from dimer.formats.tensors import SOFTPLUS_IS_LINEAR, Value, integers, known
from dimer.network import Layer


class Pending:
    """A value in the middle of an idiom, which only the operators in `readers` can take."""

    readers: ClassVar[tuple[str, ...]]
    problem: ClassVar[str]


@dataclass(frozen=True)
class _Exceeds(Pending):
    """The condition x > limit."""

    x: str
    limit: float
    readers = ("Where",)
    problem = "it takes a comparison of a layer, which has no gradient"


@dataclass(frozen=True)
class _Turned(Pending):
    """x transposed so that the examples are not first, as for PyTorch's `x[:, [3, 2, 1, 0]]`."""

    x: str
    order: list[int]
    readers = ("Transpose", "GatherND")
    problem = "its input is transposed so that the examples are not on the first axis"


@dataclass(frozen=True)
class _Folded(Pending):
    """x, of shape (examples, places, channels), reshaped to (examples × places, channels).

    That is how TensorFlow applies a dense layer at each place.
    """

    x: str
    readers = ("Reshape", "Shape", "MatMul", "Gemm", "Add", "Relu", "LeakyRelu", "Tanh", "Sigmoid")
    problem = "its input is reshaped in a way that mixes the examples of a batch"


def run(
    rule: Callable[..., Any], build: Importer, inputs: list[Value], attributes: dict[str, Any]
) -> Value:
    """Apply a rule. One that acts on each row of a folded batch acts on the layer beneath."""
    if rule in (_shape, _reshape) or not any(isinstance(x, _Folded) for x in inputs):
        return apply(rule, build, *inputs, settings=attributes)
    x, *weights = inputs
    if not isinstance(x, _Folded) or attributes.get("transA"):
        raise Unsupported(_Folded.problem)
    weights = [None if weight is None else known(weight) for weight in weights]
    result = apply(rule, build, x.x, *weights, settings=attributes)
    if len(build.shape(result)) != 2 or any(np.ndim(weight) > 2 for weight in weights):
        raise Unsupported(_Folded.problem)
    return _Folded(result)


def _shape(build: Importer, x: Value, *, start: int = 0, end: int | None = None) -> Value:
    lengths = tensors.shape(build, x.x if isinstance(x, _Folded) else x)
    lengths = (lengths[0] * lengths[1], lengths[2]) if isinstance(x, _Folded) else lengths
    return np.array(lengths[start:end], np.int64)


def _reshape(build: Importer, x: Value, shape: Value, *, allowzero: int = 0) -> Value:
    before = _shape(build, x).tolist()
    target = [n if n or allowzero else before[axis] for axis, n in enumerate(integers(shape))]
    x = x.x if isinstance(x, _Folded) else x
    if isinstance(x, str) and len(target) == 2 and target[1] > 0:
        places = math.prod(build.shape(x)) // target[1]
        if places > 1 and target[0] in (-1, build.batch * places):
            return _Folded(build.reshape(x, [places, target[1]]))
    return tensors.reshape(build, x, target)


def _transpose(build: Importer, x: Value, perm: Any = None) -> Value:
    if isinstance(x, _Turned):
        perm = x.order[::-1] if perm is None else [x.order[axis] for axis in perm]
        x = x.x
    if isinstance(x, str) and perm and perm[0] != 0:
        return _Turned(x, perm)
    return tensors.transpose(build, x, perm)


def _gather_nd(build: Importer, x: Value, indices: Value, *, batch_dims: int = 0) -> Value:
    only("batch_dims", batch_dims, 0)
    if not isinstance(x, _Turned) or known(indices).shape[1:] != (1,):
        raise Unsupported("it does more than pick places along one axis")
    return _Turned(tensors.take(build, x.x, x.order[0], integers(indices)), x.order)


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
    "Transpose": _transpose,
    "GatherND": _gather_nd,
    "Greater": _greater,
    "Where": _where,
    "Concat": _concat,
}
