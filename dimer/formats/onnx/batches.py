"""Values whose examples do not have the first axis to themselves.

Recurrent layers put the positions first. Attention merges the examples with its heads, and
TensorFlow merges them with the positions for a dense layer. Such a value is still one layer for
each example. An operator is run on that layer, as long as it leaves the examples' axis alone.
"""

import inspect
import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from dimer.formats import tensors
from dimer.formats.importer import Importer, Unsupported, apply
from dimer.formats.onnx import layers
from dimer.formats.tensors import Mixing, Value, integers, known

# All the inputs of these broadcast against each other, or are joined.
_MERGING = "Add Sum Sub Mul Div Max Min Mean Where Concat MatMul"
# Of these, only the first input may be a layer.
_OF_ONE_LAYER = (
    "Identity Dropout Cast Neg Pow Clip Exp Log Sqrt Abs Reciprocal Erf Relu LeakyRelu Elu Selu "
    "Celu Gelu Sigmoid HardSigmoid Tanh Softplus Softsign Mish Swish HardSwish ThresholdedRelu "
    "Gemm Gather Slice Split Squeeze Unsqueeze Softmax LogSoftmax LayerNormalization "
    "ReduceSum ReduceMean ReduceMax ReduceMin ReduceL1 ReduceL2 ReduceLogSumExp"
)
_ON_ONE_EXAMPLE = (*_MERGING.split(), *_OF_ONE_LAYER.split())
# The rules of these know of such values.
_AWARE = "Shape Reshape Flatten Transpose GatherND LSTM GRU RNN ReverseSequence"


@dataclass(frozen=True)
class Moved:
    """A value whose `axis` runs over (outer, examples, inner), with the last changing fastest.

    The layer `x` holds one example's values. It has all the axes, and `axis` is outer × inner long.
    """

    x: str
    axis: int
    outer: int = 1
    readers = (*_ON_ONE_EXAMPLE, *_AWARE.split())
    problem = "its input is transposed or reshaped in a way that mixes the examples of a batch"


def examples_first(x: Value) -> str:
    """A value that must be an ordinary layer."""
    if not isinstance(x, str):
        raise Unsupported(Moved.problem if isinstance(x, Moved) else "it reads a constant")
    return x


def _moved(build: Importer, x: Moved | str, rank: int = 0) -> Moved:
    """Any layer in this form, with axes of length 1 put in front until it has this rank."""
    if isinstance(x, str):
        x = Moved(build.reshape(x, [1, *build.shape(x)]), 0)
    added = max(0, rank - len(build.shape(x.x)))
    return Moved(build.reshape(x.x, [1] * added + list(build.shape(x.x))), x.axis + added, x.outer)


def _settled(build: Importer, x: Moved) -> Moved | str:
    """An ordinary layer, if the examples are first. In a batch of one, they fit any axis of 1."""
    lengths = build.shape(x.x)
    if lengths[:1] == (1,) and (x.axis == 0 or build.batch == 1):
        return build.reshape(x.x, lengths[1:])
    return x


def shape(build: Importer, x: Value) -> tuple[int, ...]:
    """The shape that the file's own runtime would see."""
    if not isinstance(x, Moved):
        return tensors.shape(build, x)
    return tuple(n * build.batch if a == x.axis else n for a, n in enumerate(build.shape(x.x)))


def transpose(build: Importer, x: Value, perm: Any = None) -> Value:
    order = list(range(len(shape(build, x))))[::-1] if perm is None else list(perm)
    if not isinstance(x, Moved) and (not isinstance(x, str) or order[0] == 0):
        return tensors.transpose(build, x, order)
    x = _moved(build, x)
    return _settled(build, Moved(build.permute(x.x, order), order.index(x.axis), x.outer))


def reshape(build: Importer, x: Value, target: Sequence[int]) -> Value:
    if not isinstance(x, Moved) or (x.axis, x.outer) == (0, 1):
        with suppress(Mixing):
            return tensors.reshape(build, x.x if isinstance(x, Moved) else x, target)
    x = _moved(build, x)
    rest = math.prod(shape(build, x)) // abs(math.prod(target))
    lengths = [rest if n == -1 else n for n in target]
    # A reshape keeps the order of the values, and so the number of runs that each example has.
    runs = math.prod(build.shape(x.x)[: x.axis]) * x.outer if build.batch > 1 else 1
    for axis, length in enumerate(lengths):
        outer, remainder = divmod(runs, math.prod(lengths[:axis]))
        if not remainder and length % (outer * build.batch) == 0:
            lengths[axis] //= build.batch
            return _settled(build, Moved(build.reshape(x.x, lengths), axis, outer))
    raise Mixing(f", by reshaping it to {tuple(target)}")


def run(
    operator: str,
    rule: Callable[..., Any],
    build: Importer,
    inputs: list[Value],
    attributes: dict[str, Any],
) -> Any:
    """Apply an operator's rule, wherever the examples lie in its inputs."""
    if operator not in _ON_ONE_EXAMPLE:
        return apply(rule, build, *inputs, settings=attributes)
    if not any(isinstance(x, Moved) for x in inputs):
        try:
            return apply(rule, build, *inputs, settings=attributes)
        except Mixing:
            # The operator may only put an axis in front of the examples'.
            if not any(isinstance(x, str) for x in inputs):
                raise
    is_dense = operator == "MatMul" and np.ndim(inputs[1]) in (1, 2)
    if operator == "MatMul" and not is_dense and min(len(shape(build, x)) for x in inputs) < 2:
        raise Mixing
    count = len(inputs) if operator in _MERGING.split() and not is_dense else 1
    first, operands = _operands(build, inputs[:count])
    others = [None if x is None else known(x) for x in inputs[count:]]
    call = inspect.signature(rule).bind(build, *operands, *others, **attributes)
    call.apply_defaults()
    rank = len(build.shape(first.x))
    axes = _renumber_axes(operator, call.arguments, rank)

    # The axes along which values are combined or picked.
    touched = axes
    if operator in ("Gemm", "MatMul"):
        is_dense = is_dense or (operator == "Gemm" and not attributes.get("transA"))
        touched = [rank - 1] if is_dense else [rank - 2, rank - 1]
    elif operator == "LayerNormalization" or rule is layers.EARLIER.get(operator, (0, None))[1]:
        touched = list(range(axes[0], rank))
    if build.batch > 1 and first.axis in touched and operator != "Unsqueeze":
        raise Mixing
    axis = _axis_after(operator, call.arguments, axes, first.axis) if build.batch > 1 else 0
    result = rule(*call.args, **call.kwargs)
    results = result if isinstance(result, tuple) else (result,)
    return tuple(_settled(build, Moved(y, axis, first.outer)) for y in results)


def _operands(build: Importer, xs: list[Value]) -> tuple[Moved, list[Value]]:
    """The first layer among the inputs, and each input as it is for one example."""
    rank = max(len(shape(build, x)) for x in xs)
    xs = [_moved(build, x, rank) if isinstance(x, Moved | str) else x for x in xs]
    moved = [x for x in xs if isinstance(x, Moved)]
    places = {(x.axis, x.outer, build.shape(x.x)[x.axis]) for x in moved if build.batch > 1}
    if not moved or len(places) > 1:
        raise Mixing
    first = moved[0]
    return first, [x.x if isinstance(x, Moved) else _constant(build, x, first, rank) for x in xs]


def _constant(build: Importer, value: Value, beside: Moved, rank: int) -> np.ndarray:
    """One example's part of a constant, which must be the same for all examples."""
    array = known(value)
    axis = beside.axis - (rank - array.ndim)
    if build.batch == 1 or axis < 0 or array.shape[axis] == 1:
        return array
    if array.shape[axis] != shape(build, beside)[beside.axis]:
        raise Mixing
    before = array.shape[:axis]
    after = array.shape[axis + 1 :]
    split = np.moveaxis(array.reshape(*before, beside.outer, build.batch, -1, *after), axis + 1, 0)
    return tensors.per_example(build, split, split.ndim).reshape(*before, -1, *after)


def _renumber_axes(operator: str, arguments: dict[str, Any], rank: int) -> list[int]:
    """The axes that an operator names. Its rule sees a batch axis in front, so each rises by 1."""
    key = "axis" if "axis" in arguments else "axes"
    if key not in arguments:
        return []
    if operator == "Slice" and arguments[key] is None:
        arguments[key] = range(len(integers(arguments["starts"])))
    given = [] if arguments[key] is None else integers(arguments[key])
    if not given:
        raise Mixing
    rank += len(given) if operator == "Unsqueeze" else 0
    axes = [range(rank)[axis] for axis in given]
    arguments[key] = axes[0] + 1 if key == "axis" else [axis + 1 for axis in axes]
    return axes


def _axis_after(operator: str, arguments: dict[str, Any], axes: list[int], before: int) -> int:
    """The examples' axis in the result of an operator that may add axes or drop them."""
    if operator == "Unsqueeze":
        return [axis for axis in range(before + len(axes) + 1) if axis not in axes][before]
    earlier = sum(axis < before for axis in axes)
    if operator == "Gather":
        return before + earlier * (known(arguments["indices"]).ndim - 1)
    if operator == "Squeeze" or not arguments.get("keepdims", 1):
        return before - earlier
    return before
