"""PyTorch's functions in the builder's terms, each under its name and with its arguments.

PyTorch passes them by position, so each rule keeps PyTorch's order. An operation that meets
arguments it does not know raises, and the module is then run by autograd.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from dimer.formats import operations, tensors
from dimer.formats.importer import Importer
from dimer.formats.operations import SHARED, elementwise
from dimer.network.layers.layer import expect

# Their result's shape says all that they do.
RESHAPES = (
    "view",
    "view_as",
    "reshape",
    "reshape_as",
    "flatten",
    "unflatten",
    "squeeze",
    "unsqueeze",
    "contiguous",
    "clone",
    "to",
    "type",
    "type_as",
    "double",
    "float",
    "cpu",
    "cuda",
    "dropout",
    "dropout1d",
    "dropout2d",
    "dropout3d",
    "alpha_dropout",
    "feature_alpha_dropout",
)


def _each(value: Any, rank: int) -> list[Any]:
    values = list(value) if isinstance(value, tuple | list) else [value]
    return values * rank if len(values) == 1 else values


class _ConvOptions(NamedTuple):
    bias: Any = None
    stride: Any = 1
    padding: Any = 0
    dilation: Any = 1
    groups: int = 1


def _conv(b: Importer, x: str, weight: np.ndarray, *ordered: Any, **named: Any) -> str:
    options = _ConvOptions(*ordered, **named)
    rank = weight.ndim - 2
    return b.conv(
        x,
        np.moveaxis(weight, (1, 0), (-2, -1)),
        options.bias,
        strides=_each(options.stride, rank),
        padding=_each(options.padding, rank),
        dilation=_each(options.dilation, rank),
        groups=options.groups,
        channels_first=True,
    )


def _pool(
    b: Importer,
    x: str,
    function: str,
    rank: int,
    window: Any,
    *,
    stride: Any = None,
    padding: Any = 0,
    dilation: Any = 1,
    ceil: bool = False,
    count_padding: bool = False,
) -> str:
    # Given no channel axis, PyTorch pools each example as if it were a channel.
    bare = len(b.shape(x)) == rank
    if bare:
        x = b.reshape(x, (1, *b.shape(x)))
    x = b.pool(
        x,
        function,
        _each(window, rank),
        strides=_each(stride or window, rank),
        padding=_each(padding, rank),
        dilation=_each(dilation, rank),
        ceil=ceil,
        count_padding=count_padding,
        channels_first=True,
    )
    return b.reshape(x, b.shape(x)[1:]) if bare else x


def _max_pool(
    b: Importer,
    x: str,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    dilation: Any = 1,
    ceil_mode: bool = False,
    *,
    return_indices: bool = False,
    rank: int,
) -> str:
    return _pool(
        b,
        x,
        "max",
        rank,
        kernel_size,
        stride=stride,
        padding=padding,
        dilation=dilation,
        ceil=ceil_mode,
    )


class _AvgPoolOptions(NamedTuple):
    kernel_size: Any
    stride: Any = None
    padding: Any = 0
    ceil_mode: bool = False
    count_include_pad: bool = True
    divisor_override: int | None = None


def _avg_pool(b: Importer, x: str, *ordered: Any, rank: int, **named: Any) -> str:
    options = _AvgPoolOptions(*ordered, **named)
    x = _pool(
        b,
        x,
        "avg",
        rank,
        options.kernel_size,
        stride=options.stride,
        padding=options.padding,
        ceil=options.ceil_mode,
        count_padding=options.count_include_pad,
    )
    if options.divisor_override:
        return b.affine(x, math.prod(_each(options.kernel_size, rank)) / options.divisor_override)
    return x


def _adaptive_pool(
    function: str, rank: int, b: Importer, x: str, output_size: Any, return_indices: bool = False
) -> str:
    sizes = list(zip(b.shape(x)[-rank:], _each(output_size, rank), strict=True))
    expect(all(n % (wanted or n) == 0 for n, wanted in sizes), "its windows differ in size")
    return _pool(b, x, function, rank, [n // (wanted or n) for n, wanted in sizes])


def _reduce(function: str, b: Importer, x: str, dim: Any, keepdim: bool = False) -> str:
    return SHARED[function](b, x, dim, keepdim)


def _extreme(function: str, b: Importer, x: str, *args: Any, **options: Any) -> str:
    if args and isinstance(args[0], str | np.ndarray):
        return SHARED[f"{function}imum"](b, x, args[0])
    return _reduce(function, b, x, *args, **options)


def _batch_norm(
    b: Importer,
    x: str,
    running_mean: Any,
    running_var: Any,
    weight: Any = None,
    bias: Any = None,
    *,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> str:
    return b.batch_norm(x, running_mean, running_var, weight, bias, epsilon=eps, axis=0)


def _layer_norm(
    b: Importer,
    x: str,
    normalized_shape: Any,
    weight: Any = None,
    bias: Any = None,
    eps: float = 1e-5,
) -> str:
    return b.layer_norm(x, range(-len(normalized_shape), 0), weight, bias, epsilon=eps)


def _group_norm(
    b: Importer, x: str, num_groups: int, weight: Any = None, bias: Any = None, eps: float = 1e-5
) -> str:
    return operations.group_norm(b, x, num_groups, weight, bias, eps)


def _softplus(b: Importer, x: str, beta: float = 1.0, threshold: float = 20.0) -> str:
    expect(threshold >= tensors.SOFTPLUS_IS_LINEAR, "it turns linear before the curve does")
    return b.softplus(x, beta)


def _threshold(b: Importer, x: str, threshold: float, value: float) -> str:
    if value == threshold:
        return b.activation(x, "clip", low=value)
    expect(value == 0, "it sets values below its threshold to neither that nor 0")
    return b.activation(x, "relu", threshold=threshold)


def _clamp(b: Importer, x: str, min: Any = None, max: Any = None) -> str:
    if np.size(min) == np.size(max) == 1 and not isinstance(min, str) and not isinstance(max, str):
        return b.activation(x, "clip", low=min, high=max)
    x = x if min is None else SHARED["maximum"](b, x, min)
    return x if max is None else SHARED["minimum"](b, x, max)


def _softmax(log: bool, b: Importer, x: str, dim: int | None = None) -> str:
    return tensors.softmax(b, x, 1 if dim is None else dim, log=log)


def _transpose(b: Importer, x: str, dim0: int, dim1: int) -> str:
    order = list(range(len(b.shape(x)) + 1))
    order[dim0], order[dim1] = order[dim1], order[dim0]
    return tensors.transpose(b, x, order)


def _pad(b: Importer, x: str, pad: Any, mode: str = "constant", value: float | None = None) -> str:
    widths = np.pad(pad, (0, 2 * len(b.shape(x)) + 2 - len(pad))).reshape(-1, 2)[::-1]
    mode = {"replicate": "edge", "circular": "wrap"}.get(mode, mode)
    return tensors.pad(b, x, widths, mode, value or 0.0)


def _chunk(b: Importer, x: str, chunks: int, dim: int = 0) -> tuple[str, ...]:
    return operations.split(b, x, dim, math.ceil(tensors.shape(b, x)[dim] / chunks))


def _interpolate(
    b: Importer, x: str, size: Any = None, scale_factor: Any = None, mode: str = "nearest", **_: Any
) -> str:
    expect(mode == "nearest", "it interpolates")
    old = b.shape(x)[1:]
    new = np.multiply(old, scale_factor).astype(int) if size is None else _each(size, len(old))
    for axis, (n, wanted) in enumerate(zip(old, new, strict=True), 1):
        x = b.take(x, axis, np.arange(wanted) * n // wanted)
    return x


_SAME_NAME = ("relu", "sigmoid", "tanh", "selu", "softsign", "mish")

OPERATIONS: dict[str, Callable[..., Any]] = {
    **SHARED,
    **{name: SHARED[shared] for name, shared in operations.SYNONYMS.items()},
    **{name: elementwise(name) for name in _SAME_NAME},
    "silu": elementwise("swish"),
    "hardswish": elementwise("hard_swish"),
    "hardsigmoid": elementwise("hard_sigmoid"),
    "relu6": elementwise("relu", cap=6),
    "leaky_relu": lambda b, x, negative_slope=0.01: b.activation(x, "relu", slope=negative_slope),
    "elu": lambda b, x, alpha=1.0: b.activation(x, "elu", alpha=alpha),
    "gelu": lambda b, x, approximate="none": b.activation(
        x, {"none": "gelu", "tanh": "gelu_tanh"}[approximate]
    ),
    "softshrink": lambda b, x, lambd=0.5: b.activation(x, "softshrink", threshold=lambd),
    "threshold": _threshold,
    "hardtanh": lambda b, x, min_val=-1.0, max_val=1.0: _clamp(b, x, min_val, max_val),
    "prelu": lambda b, x, weight: b.prelu(x, operations.per_channel(b, x, weight)),
    "softplus": _softplus,
    **dict.fromkeys(("clamp", "clip", "clamp_min"), _clamp),
    "clamp_max": lambda b, x, max: _clamp(b, x, max=max),
    "softmax": partial(_softmax, False),
    "log_softmax": partial(_softmax, True),
    "linear": lambda b, x, weight, bias=None: b.dense(x, weight.T, bias),
    **dict.fromkeys(("matmul", "mm"), lambda b, x, other: b.dense(x, other)),
    **{f"conv{rank}d": _conv for rank in (1, 2, 3)},
    **{f"max_pool{rank}d": partial(_max_pool, rank=rank) for rank in (1, 2, 3)},
    **{f"avg_pool{rank}d": partial(_avg_pool, rank=rank) for rank in (1, 2, 3)},
    **{
        f"adaptive_{function}_pool{rank}d": partial(_adaptive_pool, function, rank)
        for function in ("max", "avg")
        for rank in (1, 2, 3)
    },
    "batch_norm": _batch_norm,
    "layer_norm": _layer_norm,
    "group_norm": _group_norm,
    **{name: partial(_reduce, name.removeprefix("a")) for name in ("mean", "sum", "amax", "amin")},
    "logsumexp": partial(_reduce, "logsumexp"),
    **{name: partial(_extreme, name) for name in ("max", "min")},
    "rsub": lambda b, x, other: SHARED["subtract"](b, other, x),
    "rdiv": lambda b, x, other: SHARED["divide"](b, other, x),
    "permute": lambda b, x, *order, dims=None: tensors.transpose(b, x, dims or order),
    **dict.fromkeys(("transpose", "swapaxes"), _transpose),
    "mT": tensors.swap_last,
    "movedim": lambda b, x, *ends: b.move_axis(x, *(tensors.inner_axis(b, x, n) for n in ends)),
    "pad": _pad,
    "getitem": lambda b, x, key: operations.getitem(b, x, key if type(key) is tuple else (key,)),
    "flip": lambda b, x, *axes, dims=None: operations.flip(b, x, axes if dims is None else dims),
    "split": lambda b, x, sizes, dim=0: operations.split(b, x, dim, sizes),
    "chunk": _chunk,
    **dict.fromkeys(
        ("cat", "concat", "concatenate"), lambda b, xs, dim=0: tensors.concatenate(b, xs, dim)
    ),
    "stack": lambda b, xs, dim=0: operations.stack(b, xs, dim),
    "interpolate": _interpolate,
}
