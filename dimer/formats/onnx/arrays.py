"""ONNX operators that do arithmetic, move values, or compute with shapes and constants."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from dimer.formats import operations, tensors
from dimer.formats.importer import Importer, Unsupported, only
from dimer.formats.onnx.file import number_type
from dimer.formats.tensors import Value, arithmetic, integers, known

_PAD_MODES = ("constant", "reflect", "edge", "wrap")


def _arithmetic(operation: str, build: Importer, *xs: Value, broadcast: int = 1) -> Value:
    if operation == "add" and any(isinstance(x, str) for x in xs):
        # An attention mask adds minus infinity.
        xs = tuple(x if isinstance(x, str) else _finite(known(x)) for x in xs)
    result = xs[0] if len(xs) == 1 else arithmetic(build, operation, *xs)
    integral = not isinstance(result, str) and all(known(x).dtype.kind in "iu" for x in xs)
    return np.trunc(result).astype(np.int64) if integral and operation == "divide" else result


def _finite(mask: np.ndarray) -> np.ndarray:
    one = tensors.unbroadcast(mask)
    if not np.isneginf(one).any():
        return mask
    return np.broadcast_to(np.where(np.isneginf(one), operations.MASKED, one), mask.shape)


def _mean(build: Importer, *xs: Value) -> Value:
    return arithmetic(build, "divide", _arithmetic("add", build, *xs), float(len(xs)))


def on_constants(function: Callable[..., Any]) -> Callable[..., Value]:
    def rule(build: Importer, *xs: Value) -> Value:
        if any(isinstance(x, str) for x in xs):
            raise Unsupported("dimer computes it for constants only, and it depends on the input")
        build.afford(np.broadcast_shapes(*(known(x).shape for x in xs)))
        return np.asarray(function(*map(known, xs)))

    return rule


def _constant(build: Importer, **given: Any) -> Value:
    ((key, value),) = given.items()
    only("attribute", key, "value", "value_float", "value_floats", "value_int", "value_ints")
    return known(value)


def _filled(build: Importer, shape: Value, *, value: Value = 0.0) -> Value:
    return tensors.broadcast(build, known(value).reshape(()), integers(shape))


def _range(build: Importer, *limits: Value) -> Value:
    start, stop, step = (tensors.data(limit).item() for limit in limits)
    build.afford([(stop - start) // step])
    return np.arange(start, stop, step)


def _cast(build: Importer, x: Value, *, to: int, saturate: int = 1) -> Value:
    dtype = number_type(to)
    if dtype.kind in "biu" and isinstance(x, str):
        raise Unsupported(f"it rounds a layer to {dtype}")
    if isinstance(x, str):
        return x
    build.afford(known(x).shape)
    if dtype.kind in "biu":
        # The stand-in for the number of examples would overflow a narrow integer.
        return known(x).astype(bool if dtype.kind == "b" else np.int64)
    return tensors.data(x).astype(float)


def _cast_like(build: Importer, x: Value, like: Value, *, saturate: int = 1) -> Value:
    integral = not isinstance(like, str) and known(like).dtype.kind in "iu"
    return _cast(build, x, to=7 if integral else 1)


def _triangle(build: Importer, x: Value, k: Value = 0, *, upper: int = 1) -> Value:
    build.afford(known(x).shape)
    return (np.triu if upper else np.tril)(known(x), known(k).item())


def _slice(
    build: Importer, x: Value, starts: Value, ends: Value, axes: Value = None, steps: Value = None
) -> Value:
    count = len(integers(starts))
    axes = range(count) if axes is None else integers(axes)
    steps = [1] * count if steps is None else integers(steps)
    for axis, start, end, step in zip(axes, integers(starts), integers(ends), steps, strict=True):
        # Unlike Python, ONNX clamps a start before the axis to its first place when going back.
        start = max(start, -tensors.shape(build, x)[axis])
        x = tensors.take(build, x, axis, slice(start, end, step))
    return x


def _split(
    build: Importer, x: Value, split: Value = None, *, axis: int = 0, num_outputs: int
) -> tuple[Value, ...]:
    size = -(-tensors.shape(build, x)[axis] // num_outputs)
    return operations.split(build, x, axis, size if split is None else known(split).ravel())


def _pad(
    build: Importer,
    x: Value,
    pads: Value,
    value: Value = None,
    axes: Value = None,
    *,
    mode: str = "constant",
) -> Value:
    only("mode", mode, *_PAD_MODES)
    widths = np.zeros((len(tensors.shape(build, x)), 2), np.int64)
    widths[slice(None) if axes is None else integers(axes)] = known(pads).reshape(2, -1).T
    return tensors.pad(build, x, widths, mode, 0 if value is None else value)


def _tile(build: Importer, x: Value, repeats: Value) -> Value:
    for axis, (n, times) in enumerate(zip(tensors.shape(build, x), integers(repeats), strict=True)):
        if times != 1:
            build.afford([n, times])
            x = tensors.take(build, x, axis, np.tile(np.arange(n), times))
    return x


def _resize(
    build: Importer,
    x: str,
    roi: Value = None,
    scales: Value = None,
    sizes: Value = None,
    *,
    mode: str = "nearest",
    coordinate_transformation_mode: str = "half_pixel",
    nearest_mode: str = "round_prefer_floor",
    keep_aspect_ratio_policy: str = "stretch",
    # These four do not act on nearest neighbours.
    antialias: int = 0,
    cubic_coeff_a: float = 0,
    exclude_outside: int = 0,
    extrapolation_value: float = 0,
) -> str:
    """Only the resizing that repeats each value a whole number of times."""
    only("mode", mode, "nearest")
    only("keep_aspect_ratio_policy", keep_aspect_ratio_policy, "stretch")
    rounding = (coordinate_transformation_mode, nearest_mode)
    only("the rounding", rounding, ("asymmetric", "floor"), ("half_pixel", "round_prefer_floor"))
    first, *factors = known(scales) if sizes is None else known(sizes) / tensors.shape(build, x)
    if first != 1 or np.any(np.mod(factors, 1)):
        raise Unsupported(f"it scales by {np.round(factors, 3).tolist()}, not by whole numbers")
    for axis, times in enumerate(factors):
        x = x if times == 1 else build.repeat(x, axis, int(times))
    return x


def _upsample(build: Importer, x: str, scales: Value, *, mode: str = "nearest") -> str:
    return _resize(build, x, None, scales, mode=mode)


def _reduce(
    function: str,
    build: Importer,
    x: Value,
    axes: Value = None,
    *,
    keepdims: int = 1,
    noop_with_empty_axes: int = 0,
) -> Value:
    if axes is None or not integers(axes):
        if noop_with_empty_axes:
            only("noop_with_empty_axes", noop_with_empty_axes)
        axes = None
    if function == "prod":
        return known(x).prod(
            axes if axes is None else tuple(integers(axes)), keepdims=bool(keepdims)
        )
    if function == "logsumexp":
        return operations.logsumexp(build, x, axes, keepdims)
    if function == "logsum":
        return tensors.activation(build, tensors.reduce(build, x, "sum", axes, keepdims), "log")
    if function in ("abs", "square"):
        return tensors.reduce(build, tensors.activation(build, x, function), "sum", axes, keepdims)
    if function == "length":
        squares = tensors.reduce(build, tensors.power(build, x, 2), "sum", axes, keepdims)
        return tensors.power(build, squares, 0.5)
    return tensors.reduce(build, x, function, axes, keepdims)


_ARITHMETIC = {
    "Add": "add",
    "Sum": "add",
    "Sub": "subtract",
    "Mul": "multiply",
    "Div": "divide",
    "Max": "maximum",
    "Min": "minimum",
}
_REDUCTIONS = {
    "Sum": "sum",
    "Mean": "avg",
    "Max": "max",
    "Min": "min",
    "Prod": "prod",
    "L1": "abs",
    "L2": "length",
    "SumSquare": "square",
    "LogSum": "logsum",
    "LogSumExp": "logsumexp",
}
RULES: dict[str, Callable[..., Any]] = {
    **{name: partial(_arithmetic, operation) for name, operation in _ARITHMETIC.items()},
    **{f"Reduce{name}": partial(_reduce, function) for name, function in _REDUCTIONS.items()},
    "Mean": _mean,
    "Neg": operations.SHARED["negative"],
    "Pow": tensors.power,
    "Identity": lambda build, x: x,
    "Cast": _cast,
    "CastLike": _cast_like,
    "Squeeze": tensors.squeeze,
    "Unsqueeze": tensors.expand_dims,
    "Expand": lambda build, x, shape: tensors.broadcast(build, x, integers(shape)),
    "Gather": lambda build, x, indices, axis=0: tensors.take(build, x, axis, known(indices)),
    "Slice": _slice,
    "Split": _split,
    "Pad": _pad,
    "Tile": _tile,
    "Resize": _resize,
    "Upsample": _upsample,
    "Constant": _constant,
    "ConstantOfShape": _filled,
    "Range": _range,
    "Trilu": _triangle,
    "Size": lambda build, x: np.array(math.prod(tensors.shape(build, x))),
    "Less": on_constants(np.less),
    "LessOrEqual": on_constants(np.less_equal),
    "GreaterOrEqual": on_constants(np.greater_equal),
    "Equal": on_constants(np.equal),
    "Not": on_constants(np.logical_not),
    "And": on_constants(np.logical_and),
    "Or": on_constants(np.logical_or),
    "Mod": on_constants(np.mod),
    "Floor": on_constants(np.floor),
    "Ceil": on_constants(np.ceil),
}
EARLIER: dict[str, tuple[int, Callable[..., Any]]] = {"Resize": (11, _upsample)}
