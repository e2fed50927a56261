"""NumPy's operations on the values in a framework's graph, for every format's reader.

A value is the name of a layer, or a constant array, on which the operation is done at once. As in
the frameworks, shapes and axis numbers here count the batch axis. An operation that would move or
mix the examples is refused.
"""

import math
from collections.abc import Sequence
from functools import reduce as fold
from typing import Any

import numpy as np

from dimer.formats.importer import BATCH, Importer, Unsupported
from dimer.network import Layer
from dimer.network.layers.activations import ACTIVATIONS, activate

Value = Any

# Above this, softplus(x) and x agree to float32's precision.
SOFTPLUS_IS_LINEAR = 15


class Mixing(Unsupported):
    """An operation that does not leave each example to itself on the first axis."""

    def __init__(self, how: str = "") -> None:
        super().__init__(f"it moves or mixes the examples of a batch{how}")


def known(value: Value) -> np.ndarray:
    """A value that must be a constant, such as a weight or a list of axes."""
    if isinstance(value, str):
        raise Unsupported("a weight, shape or index of it depends on the input")
    array = np.asarray(value)
    if array.dtype.kind not in "biuf":
        raise Unsupported(f"{value!r:.60} stands where numbers belong")
    return array


def integers(value: Value) -> list[int]:
    """A constant, as a flat list of whole numbers."""
    return [int(n) for n in known(value).ravel()]


def data(value: Value) -> np.ndarray:
    """A constant that enters the arithmetic, so it must not come from the number of examples."""
    array = known(value)
    if array.dtype.kind in "iu" and np.any((array != 0) & (array.astype(np.int64) % BATCH == 0)):
        raise Unsupported("it computes with the number of examples")
    return array


def unbroadcast(array: np.ndarray) -> np.ndarray:
    """One place of each axis along which a constant is only repeated, as it is along the batch."""
    return array[tuple(slice(None if stride else 1) for stride in array.strides)]


def shape(build: Importer, x: Value) -> tuple[int, ...]:
    return (build.batch, *build.shape(x)) if isinstance(x, str) else known(x).shape


def inner_axis(build: Importer, x: str, axis: Any) -> int:
    """An axis as the builder numbers it."""
    number = range(len(shape(build, x)))[int(axis)]
    if number == 0:
        raise Mixing
    return number - 1


def per_example(build: Importer, x: Value, rank: int) -> Value:
    """A value that broadcasts against a batch of this rank, without its batch axis."""
    if isinstance(x, str):
        if len(shape(build, x)) != rank:
            raise Mixing
        return x
    array = data(x)
    if array.ndim < rank:
        return array
    if array.ndim > rank or len(array) not in (1, build.batch):
        raise Mixing
    # A stride of 0 is a broadcast along the batch, which need not be compared.
    if array.strides[0] and not (array == array[:1]).all():
        raise Mixing
    return array[0]


def _rank(build: Importer, xs: Sequence[Value]) -> int | None:
    return next((len(shape(build, x)) for x in xs if isinstance(x, str)), None)


def arithmetic(build: Importer, operation: str, *xs: Value) -> Value:
    """Add, subtract, multiply, divide, maximum or minimum, with broadcasting."""
    rank = _rank(build, xs)
    if rank is not None:
        return build.merge(operation, [per_example(build, x, rank) for x in xs])
    arrays = [known(x) for x in xs]
    if any(array.dtype.kind == "f" for array in arrays):
        arrays = [data(x) for x in xs]
    build.afford((len(xs), *np.broadcast_shapes(*(array.shape for array in arrays))), 4)
    return fold(getattr(np, operation), arrays)


def activation(build: Importer, x: Value, function: str, **settings: Any) -> Value:
    if isinstance(x, str):
        return build.activation(x, function, **settings)
    build.afford(shape(build, x))
    config = {"function": function, **ACTIVATIONS[function].defaults, **settings}
    return activate(Layer(function, "activation", (), {}, config), data(x).astype(float))


def power(build: Importer, x: Value, y: Value) -> Value:
    if data(y).size != 1:
        raise Unsupported("it raises to several different powers")
    exponent = data(y).item()
    named = {2: "square", 0.5: "sqrt", -1: "reciprocal"}.get(exponent)
    if named:
        return activation(build, x, named)
    return activation(build, x, "power", exponent=exponent)


def softmax(build: Importer, x: Value, axis: int = -1, *, log: bool = False) -> Value:
    if isinstance(x, str):
        return build.softmax(x, inner_axis(build, x, axis), log=log)
    build.afford(shape(build, x))
    logs = data(x) - np.logaddexp.reduce(data(x), axis, keepdims=True)
    return logs if log else np.exp(logs)


def reshape(build: Importer, x: Value, target: Sequence[int]) -> Value:
    if not isinstance(x, str):
        build.afford(shape(build, x), 1)
        return known(x).reshape(target)
    one = math.prod(build.shape(x))
    # A graph traced with one example may spell any number of them as 1.
    batches = (1, BATCH) if build.batch == BATCH else (build.batch,)
    if not target or not (target[0] in batches or math.prod(target[1:]) == one):
        raise Mixing(f", by reshaping {build.shape(x)} to {tuple(target)}")
    return build.reshape(x, target[1:])


def transpose(build: Importer, x: Value, order: Sequence[int] | None = None) -> Value:
    order = range(len(shape(build, x)))[::-1] if order is None else integers(order)
    if not isinstance(x, str):
        return known(x).transpose(order)
    return build.permute(x, [inner_axis(build, x, axis) for axis in order[1:]])


def swap_last(build: Importer, x: Value) -> Value:
    rank = len(shape(build, x))
    return transpose(build, x, [*range(rank - 2), rank - 1, rank - 2])


def squeeze(build: Importer, x: Value, axes: Any = None) -> Value:
    lengths = shape(build, x)
    if axes is None:
        axes = [axis for axis, n in enumerate(lengths) if n == 1]
        # A single value has no axis that the loss of the batch axis could renumber.
        axes = axes[1:] if isinstance(x, str) and math.prod(lengths) == 1 else axes
    if not isinstance(x, str):
        return known(x).squeeze(tuple(integers(axes)))
    dropped = {inner_axis(build, x, axis) for axis in integers(axes)}
    return build.reshape(x, [n for axis, n in enumerate(lengths[1:]) if axis not in dropped])


def expand_dims(build: Importer, x: Value, axes: Any) -> Value:
    if not isinstance(x, str):
        return np.expand_dims(known(x), integers(axes))
    target = np.expand_dims(np.broadcast_to(0, (1, *build.shape(x))), integers(axes)).shape
    if 0 in (axis % len(target) for axis in integers(axes)):
        raise Mixing
    return build.reshape(x, target[1:])


def broadcast(build: Importer, x: Value, target: Sequence[int]) -> Value:
    target = np.broadcast_shapes(shape(build, x), tuple(target))
    if not isinstance(x, str):
        build.afford([n if n % BATCH else n // BATCH for n in target])
        return np.broadcast_to(known(x), target)
    if len(target) != len(shape(build, x)) or target[0] != build.batch:
        raise Mixing
    for axis, (before, after) in enumerate(zip(build.shape(x), target[1:], strict=True)):
        x = x if before == after else build.repeat(x, axis, after)
    return x


def concatenate(build: Importer, xs: Sequence[Value], axis: int) -> Value:
    rank = _rank(build, xs)
    if rank is None:
        build.afford([sum(known(x).size for x in xs)])
        return np.concatenate([known(x) for x in xs], axis)
    number = inner_axis(build, next(x for x in xs if isinstance(x, str)), axis)
    return build.concatenate([per_example(build, x, rank) for x in xs], number)


def take(build: Importer, x: Value, axis: int, index: Any) -> Value:
    """A slice, a number (which drops the axis) or an array of places, along one axis."""
    lengths = shape(build, x)
    axis = range(len(lengths))[axis]
    if isinstance(index, slice):
        if range(lengths[axis])[index] == range(lengths[axis]):
            return x
        if isinstance(x, str):
            return build.take(x, inner_axis(build, x, axis), index)
        return known(x)[(slice(None),) * axis + (index,)]
    places = known(index)
    target = (*lengths[:axis], *places.shape, *lengths[axis + 1 :])
    if not isinstance(x, str):
        build.afford(target)
        return known(x).take(places, axis)
    places = np.where(places < 0, places + lengths[axis], places).ravel()
    return build.reshape(build.take(x, inner_axis(build, x, axis), places), target[1:])


def pad(build: Importer, x: str, widths: Any, mode: str = "constant", value: Any = 0) -> str:
    """`widths` has (before, after) for each axis; a negative one crops. Modes are NumPy's."""
    first, *rest = known(widths).reshape(len(shape(build, x)), 2).tolist()
    if any(first):
        raise Mixing
    for axis, (before, after) in enumerate(rest, 1):
        x = take(build, x, axis, slice(max(-before, 0), min(after, 0) or None))
    rest = np.maximum(rest, 0).tolist()
    if mode == "constant":
        return build.pad(x, rest, data(value).item()) if np.any(rest) else x
    for axis, pair in enumerate(rest):
        if any(pair):
            build.afford([sum(pair)])
            x = build.take(x, axis, np.pad(np.arange(build.shape(x)[axis]), pair, mode))  # type: ignore
    return x


def reduce(build: Importer, x: Value, function: str, axes: Any, keepdims: Any) -> Value:
    """The "sum", "avg", "max" or "min" over some axes, or over all if they are None."""
    axes = range(len(shape(build, x))) if axes is None else integers(axes)
    if not isinstance(x, str):
        build.afford(shape(build, x), 1)
        method = getattr(data(x), "mean" if function == "avg" else function)
        return method(tuple(axes), keepdims=bool(keepdims))
    if function == "min":
        return build.affine(reduce(build, build.affine(x, -1.0), "max", axes, keepdims), -1.0)
    inner = [inner_axis(build, x, axis) for axis in axes]
    return build.reduce(x, function, inner, keepdims=bool(keepdims))


def matmul(build: Importer, a: Value, b: Value) -> Value:
    left = shape(build, a)
    right = shape(build, b)
    if isinstance(a, str) and not isinstance(b, str) and len(right) <= 2:
        inner_axis(build, a, -1)
        product = build.dense(a, data(b).reshape(right[0], -1))
        return product if len(right) == 2 else squeeze(build, product, -1)
    if isinstance(b, str) and not isinstance(a, str) and len(left) == 2:
        return swap_last(build, build.dense(swap_last(build, b), data(a).T))
    if min(len(left), len(right)) < 2 or left[-1] != right[-2]:
        raise Unsupported(f"it multiplies matrices of the shapes {left} and {right}")
    if isinstance(a, str) and isinstance(b, str):
        if len(left) != len(right) or len(left) == 2:
            raise Mixing
        return build.add("matmul", [a, b])
    # With a stack of constant matrices, these layers keep the product linear.
    rows = expand_dims(build, a, -1)
    columns = expand_dims(build, b, -3)
    return reduce(build, arithmetic(build, "multiply", rows, columns), "sum", -2, False)
