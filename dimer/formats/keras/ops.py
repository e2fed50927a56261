"""Operations written between layers, such as `a + b` or `x[:, ::-1]`.

tf.keras saves them as TFOpLambda, SlicingOpLambda or TensorFlowOpLayer, and Keras 3 under classes
of their own. Each is a name with arguments; none is code.
"""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from dimer.errors import listing
from dimer.formats import operations, tensors
from dimer.formats.importer import Unsupported, apply, only, unknown_settings
from dimer.formats.keras.activations import FUNCTIONS, elementwise
from dimer.formats.keras.config import Call, snake_case
from dimer.formats.keras.use import Use
from dimer.formats.tensors import Value
from dimer.network import ACTIVATIONS

KINDS = ("Operation", "TFOpLambda", "SlicingOpLambda", "TensorFlowOpLayer")
_NAMES = operations.SYNONYMS | {
    **dict.fromkeys(("identity", "convert_to_tensor", "copy"), "linear"),
    **{f"reduce_{name}": name for name in ("mean", "sum", "max", "min", "logsumexp")},
    "get_item": "getitem",
    "reverse": "flip",
    "clip_by_value": "clip",
}
_KEYWORDS = {
    "x2": "y",
    "b": "y",
    "newshape": "shape",
    "perm": "axes",
    "key": "slice_spec",
    "clip_value_min": "x_min",
    "clip_value_max": "x_max",
    "paddings": "pad_width",
    "indices_or_sections": "num_or_size_splits",
    "keep_dims": "keepdims",
}


def _strided_slice(
    use: Use,
    x: Value,
    begin: Any,
    end: Any,
    strides: Any,
    *,
    begin_mask: Any = 0,
    end_mask: Any = 0,
    ellipsis_mask: Any = 0,
    new_axis_mask: Any = 0,
    shrink_axis_mask: Any = 0,
) -> Value:
    """How TensorFlow 1.15 to 2.3 spell x[…]. Bit n of each mask is about the nth index."""
    starts = tensors.integers(begin)
    stops = tensors.integers(end)
    steps = tensors.integers(strides)
    keys: list[Any] = []
    for n, (start, stop, step) in enumerate(zip(starts, stops, steps, strict=True)):
        bit = 1 << n
        if int(ellipsis_mask) & bit:
            keys.append(...)
        elif int(new_axis_mask) & bit:
            keys.append(None)
        elif int(shrink_axis_mask) & bit:
            keys.append(start)
        else:
            first = None if int(begin_mask) & bit else start
            last = None if int(end_mask) & bit else stop
            keys.append(slice(first, last, step))
    return operations.getitem(use.build, x, keys)


def _cast(use: Use, x: Value, dtype: str) -> Value:
    only("dtype", dtype, "float32", "float64")
    return x if isinstance(x, str) else tensors.data(x).astype(dtype)


def _split(use: Use, x: Value, num_or_size_splits: Any, axis: int = 0) -> tuple[Value, ...]:
    length = tensors.shape(use.build, x)[axis]
    parts = num_or_size_splits
    if isinstance(parts, int):
        parts = length // parts
    elif use.spec.kind == "Operation":
        parts = np.diff([0, *parts, length])
    return operations.split(use.build, x, axis, parts)


def _pad(use: Use, x: str, pad_width: Any, mode: str = "constant", constant_values: Any = 0) -> str:
    only("mode", mode.lower(), "constant", "reflect", "symmetric")
    return tensors.pad(use.build, x, pad_width, mode.lower(), constant_values)


def _matmul(
    use: Use, x: Value, y: Value, transpose_a: bool = False, transpose_b: bool = False
) -> Value:
    x = tensors.swap_last(use.build, x) if transpose_a else x
    return tensors.matmul(use.build, x, tensors.swap_last(use.build, y) if transpose_b else y)


_OPERATIONS: dict[str, Callable[..., Value]] = {
    **{name: elementwise(name) for name in ACTIVATIONS if name not in operations.SHARED},
    **FUNCTIONS,
    "clip": lambda use, x, x_min, x_max: use.build.activation(x, "clip", low=x_min, high=x_max),
    "reshape": lambda use, x, shape: tensors.reshape(use.build, x, tensors.integers(shape)),
    "transpose": lambda use, x, axes=None, conjugate=False: tensors.transpose(use.build, x, axes),
    "squeeze": lambda use, x, axis=None: tensors.squeeze(use.build, x, axis),
    "expand_dims": lambda use, x, axis: tensors.expand_dims(use.build, x, axis),
    "shape": lambda use, x, out_type=None: np.array(tensors.shape(use.build, x)),
    "strided_slice": _strided_slice,
    "cast": _cast,
    "split": _split,
    "pad": _pad,
    "matmul": _matmul,
}


def operation_named(name: str) -> str | None:
    """The operation that a user means by "LogSumExp", "logsumexp" or "tf.reduce_logsumexp"."""
    spelled = name.rpartition(".")[2].replace("_", "").lower()
    for known in (*_NAMES, *_OPERATIONS, *operations.SHARED):
        if known.replace("_", "") == spelled:
            return _NAMES.get(known, known)
    return None


def operate_as_declared(use: Use) -> Value:
    """The result of a Lambda or a custom layer, on its inputs and the settings that fit."""
    settings = {_KEYWORDS.get(key, key): value for key, value in use.spec.settings().items()}
    name = settings.pop("function")
    rule = _OPERATIONS.get(name) or operations.SHARED[name]
    if name == "cast":
        settings["dtype"] = use.spec.given.get("dtype")
    settings = use.honoured(settings, unknown_settings(rule, settings))
    if use.spec.arrays:
        use.weights()
    first = use if name in _OPERATIONS else use.build
    args = [list(use.inputs)] if name in ("concatenate", "stack") else use.inputs
    signature = inspect.signature(rule)
    try:
        signature.bind(first, *args, **settings)
    except TypeError as error:
        raise Unsupported(
            f"it has {len(use.inputs)} input(s), and is declared as {name!r} ({error})",
            f"That operation takes {listing(list(signature.parameters)[1:])}.",
        ) from None
    return rule(first, *args, **settings)


def operate(use: Use, call: Call) -> Value:
    """The result of an op layer, whose call holds values in the place of references."""
    settings = use.spec.settings()
    args = call.args
    if use.spec.kind == "TensorFlowOpLayer":
        function, args, settings = _from_node(settings, use.inputs)
    else:
        function = settings.pop("function")
        settings |= {k: v for k, v in call.kwargs.items() if v is not None and k != "name"}
    name = function.rpartition(".")[2].removesuffix("_v2")
    # To a layer "dtype" is a policy, and is left out of its settings; to a cast it is the target.
    if name == "cast" and len(args) == 1:
        settings = {"dtype": use.spec.config.get("dtype")} | settings
    name = _NAMES.get(name, name)
    rule = _OPERATIONS.get(name) or operations.SHARED.get(name)
    if rule is None:
        raise Unsupported(f"dimer does not know the operation {function!r}")
    settings = {_KEYWORDS.get(key, key): value for key, value in settings.items()}
    return apply(rule, use if name in _OPERATIONS else use.build, *args, settings=settings)


def _from_node(settings: dict[str, Any], inputs: Any) -> tuple[str, list[Value], dict[str, Any]]:
    """TensorFlow 2.0 to 2.3 save a node of their own graph, with its constant inputs by place."""
    node = settings["node_def"]
    args = list(inputs)
    for place, value in sorted(settings.get("constants", {}).items(), key=lambda c: int(c[0])):
        args.insert(int(place), value)
    if node["op"] == "ConcatV2":
        args = [args[:-1], args[-1]]
    # An attribute is {"b": true}, {"f": 0.2} and so on. Capitals name types and counts.
    attributes = {
        key: next(iter(value.values()))
        for key, value in node.get("attr", {}).items()
        if key[0].islower()
    }
    return snake_case(node["op"]), args, attributes
