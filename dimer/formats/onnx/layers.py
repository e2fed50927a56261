"""ONNX operators that are layers of a network.

A rule takes the builder and the node's inputs; its keyword parameters are the attributes that it
honours. Where a later opset turned an attribute into an input, one parameter serves for both.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from dimer.formats import tensors
from dimer.formats.importer import Importer, Unsupported, only
from dimer.formats.operations import group_norm, per_channel
from dimer.formats.tensors import Value, arithmetic, data

_AUTO_PAD = {"VALID": "valid", "SAME_UPPER": "same", "SAME_LOWER": "same_lower"}


def _padding(auto_pad: str, pads: Any) -> Any:
    only("auto_pad", auto_pad, "", "NOTSET", *_AUTO_PAD)
    return _AUTO_PAD.get(auto_pad) or (np.reshape(pads, (2, -1)).T.tolist() if pads else 0)


def _conv(
    build: Importer,
    x: str,
    w: Value,
    b: Value = None,
    *,
    auto_pad: str = "",
    dilations: Any = 1,
    group: int = 1,
    kernel_shape: Any = None,
    pads: Any = None,
    strides: Any = 1,
) -> str:
    only("kernel_shape", kernel_shape, None, list(data(w).shape[2:]))
    build.afford(data(w).shape, 4)
    return build.conv(
        x,
        np.ascontiguousarray(np.moveaxis(data(w), (0, 1), (-1, -2))),
        None if b is None else data(b),
        strides=strides,
        padding=_padding(auto_pad, pads),
        dilation=dilations,
        groups=group,
        channels_first=True,
    )


def _pool(
    function: str,
    build: Importer,
    x: str,
    *,
    kernel_shape: Any,
    auto_pad: str = "",
    ceil_mode: int = 0,
    count_include_pad: int = 0,
    dilations: Any = 1,
    pads: Any = None,
    strides: Any = 1,
    storage_order: int = 0,
) -> str:
    rests = np.subtract(
        build.shape(x)[1:], np.multiply(np.subtract(kernel_shape, 1), dilations) + 1
    )
    if ceil_mode and auto_pad == "VALID" and (rests % strides).any():
        raise Unsupported("it has auto_pad=VALID with ceil_mode, on which runtimes disagree")
    return build.pool(
        x,
        function,
        kernel_shape,
        strides=strides,
        padding=_padding(auto_pad, pads),
        dilation=dilations,
        ceil=bool(ceil_mode) and auto_pad not in _AUTO_PAD,
        count_padding=bool(count_include_pad) and function == "avg",
        channels_first=True,
    )


def _global_pool(function: str, build: Importer, x: str) -> str:
    return build.reduce(x, function, range(1, len(build.shape(x))), keepdims=True)


def _gemm(
    build: Importer,
    a: Value,
    b: Value,
    c: Value = None,
    *,
    alpha: float = 1,
    beta: float = 1,
    transA: int = 0,
    transB: int = 0,
    broadcast: int = 1,
) -> Value:
    a = tensors.swap_last(build, a) if transA else a
    b = tensors.swap_last(build, b) if transB else b
    if isinstance(b, str) or not isinstance(a, str):
        raise Unsupported("it does not multiply a layer by a weight")
    kernel = data(b) if alpha == 1 else arithmetic(build, "multiply", b, alpha)
    if isinstance(c, str):
        return build.merge("add", [build.dense(a, kernel), build.affine(c, beta)])
    return build.dense(a, kernel, None if c is None else beta * tensors.per_example(build, c, 2))


def _batch_norm(
    build: Importer,
    x: str,
    *weights: Value,
    epsilon: float = 1e-5,
    training_mode: int = 0,
    spatial: int = 1,
    is_test: int = 1,
    momentum: Any = None,
) -> str:
    if training_mode or not is_test:
        raise Unsupported("it is in training mode", "Call `model.eval()` and export it again.")
    only("spatial", spatial, 1)
    gamma, beta, mean, variance = map(data, weights)
    return build.batch_norm(x, mean, variance, gamma, beta, epsilon=epsilon, axis=0)


def _instance_norm(build: Importer, x: str, g: Value, b: Value, *, epsilon: float = 1e-5) -> str:
    return group_norm(build, x, build.shape(x)[0], g, b, epsilon)


def _group_norm(
    build: Importer, x: str, *gb: Value, num_groups: int, epsilon: float = 1e-5, stash_type: int = 1
) -> str:
    # Opset 18 has one scale for each group, and opset 21 one for each channel.
    gamma, beta = (data(w).repeat(build.shape(x)[0] // data(w).size) for w in gb)
    return group_norm(build, x, num_groups, gamma, beta, epsilon)


def _layer_norm(
    build: Importer, x: str, *gb: Value, axis: int = -1, epsilon: float = 1e-5, stash_type: int = 1
) -> str:
    rank = len(build.shape(x))
    weights = (None if w is None else tensors.per_example(build, data(w), rank + 1) for w in gb)
    axes = list(range(tensors.inner_axis(build, x, axis), rank))
    return build.layer_norm(x, axes, *weights, epsilon=epsilon)


def _dropout(
    build: Importer,
    x: Value,
    ratio: Any = None,
    training_mode: Any = False,
    *,
    seed: Any = None,
    is_test: int = 1,
) -> Value:
    if training_mode or not is_test:
        raise Unsupported("it is in training mode", "Call `model.eval()` and export it again.")
    return x


def _softmax(log: bool, build: Importer, x: Value, *, axis: int = -1) -> Value:
    return tensors.softmax(build, x, axis, log=log)


def _flat_softmax(log: bool, build: Importer, x: Value, *, axis: int = 1) -> Value:
    """Before opset 13, a softmax runs over all the axes from `axis` on."""
    shape = tensors.shape(build, x)
    flat = tensors.reshape(build, x, [*shape[:axis], math.prod(shape[axis:])])
    return tensors.reshape(build, tensors.softmax(build, flat, log=log), shape)


def _clip(build: Importer, x: Value, min: Value = None, max: Value = None) -> Value:
    def finite(limit: Value) -> float | None:
        return None if limit is None or np.isinf(data(limit)) else data(limit).item()

    return tensors.activation(build, x, "clip", low=finite(min), high=finite(max))


def _selu(build: Importer, x: Value, *, alpha: float = 1.6732632, gamma: float = 1.050701) -> Value:
    if np.allclose([alpha, gamma], [1.6732632, 1.050701], rtol=1e-6):
        return tensors.activation(build, x, "selu")
    return arithmetic(build, "multiply", tensors.activation(build, x, "elu", alpha=alpha), gamma)


def _celu(build: Importer, x: Value, *, alpha: float = 1) -> Value:
    x = tensors.activation(build, arithmetic(build, "divide", x, alpha), "elu")
    return arithmetic(build, "multiply", x, alpha)


def _gelu(build: Importer, x: Value, *, approximate: str = "none") -> Value:
    only("approximate", approximate, "none", "tanh")
    return tensors.activation(build, x, "gelu" if approximate == "none" else "gelu_tanh")


def _prelu(build: Importer, x: str, slope: Value) -> str:
    return build.prelu(x, tensors.per_example(build, data(slope), len(build.shape(x)) + 1))


def _old_prelu(build: Importer, x: str, slope: Value) -> str:
    return build.prelu(x, per_channel(build, x, slope) if data(slope).ndim == 1 else data(slope))


def _as(function: str, **names: tuple[str, float]) -> Callable[..., Value]:
    """An activation. `names` gives each attribute's setting and its default."""

    def rule(build: Importer, x: Value, **given: float) -> Value:
        for key in given.keys() - names.keys():
            only(key, given[key])
        settings = {setting: given.get(key, default) for key, (setting, default) in names.items()}
        return tensors.activation(build, x, function, **settings)

    return rule


def _linear_classifier(
    build: Importer,
    x: str,
    *,
    coefficients: Any,
    intercepts: Any = None,
    post_transform: str = "NONE",
    classlabels_ints: Any = None,
    classlabels_strings: Any = None,
    multi_class: int = 0,
) -> tuple[None, str]:
    only("post_transform", post_transform, "NONE", "SOFTMAX", "LOGISTIC")
    labels = classlabels_ints or classlabels_strings
    kernel = np.reshape(coefficients, (len(labels), *build.shape(x))).T
    bias = np.array(intercepts or [0.0] * len(labels))
    if (
        post_transform == "LOGISTIC"
        and len(labels) == 2
        and not np.any([*kernel.sum(1), sum(bias)])
    ):
        # The sigmoids of -z and z are the softmax of (0, z).
        kernel = kernel * [0, 1]
        bias = bias * [0, 1]
        post_transform = "SOFTMAX"
    x = build.dense(x, kernel, bias)
    if post_transform == "LOGISTIC":
        return None, build.activation(x, "sigmoid")
    return None, build.softmax(x) if post_transform == "SOFTMAX" else x


def _linear_regressor(
    build: Importer,
    x: str,
    *,
    coefficients: Any,
    intercepts: Any = None,
    post_transform: str = "NONE",
    targets: int = 1,
) -> str:
    only("post_transform", post_transform, "NONE")
    return build.dense(x, np.reshape(coefficients, (targets, -1)).T, intercepts)


def _normalizer(build: Importer, x: str, *, norm: str) -> str:
    only("norm", norm, "L1")
    if build.layer(x).kind == "softmax" and not build.layer(x).config["log"]:
        return x
    if build.layer(x).config.get("function") == "sigmoid":
        return build.softmax(build.activation(x, "log"))
    total = tensors.reduce(build, build.activation(x, "abs"), "sum", 1, True)
    return arithmetic(build, "divide", x, total)


def _scaler(build: Importer, x: str, *, offset: Any = 0, scale: Any = 1) -> str:
    return build.affine(x, np.array(scale), -np.multiply(offset, scale))


_SAME_NAME = "Relu Sigmoid Tanh Softplus Softsign Log Sqrt Abs Reciprocal Erf Mish Swish"
RULES: dict[str, Callable[..., Any]] = {
    "Conv": _conv,
    "Gemm": _gemm,
    "MatMul": tensors.matmul,
    "MaxPool": partial(_pool, "max"),
    "AveragePool": partial(_pool, "avg"),
    "GlobalMaxPool": partial(_global_pool, "max"),
    "GlobalAveragePool": partial(_global_pool, "avg"),
    "BatchNormalization": _batch_norm,
    "InstanceNormalization": _instance_norm,
    "GroupNormalization": _group_norm,
    "LayerNormalization": _layer_norm,
    "Dropout": _dropout,
    "Softmax": partial(_softmax, False),
    "LogSoftmax": partial(_softmax, True),
    **{name: _as(name.lower()) for name in _SAME_NAME.split()},
    "Exp": _as("exponential"),
    "HardSwish": _as("hard_swish"),
    "LeakyRelu": _as("relu", alpha=("slope", 0.01)),
    "ThresholdedRelu": _as("relu", alpha=("threshold", 1)),
    "Elu": _as("elu", alpha=("alpha", 1)),
    "HardSigmoid": _as("hard_sigmoid", alpha=("slope", 0.2), beta=("offset", 0.5)),
    "Clip": _clip,
    "Selu": _selu,
    "Celu": _celu,
    "Gelu": _gelu,
    "PRelu": _prelu,
    "ai.onnx.ml.LinearClassifier": _linear_classifier,
    "ai.onnx.ml.LinearRegressor": _linear_regressor,
    "ai.onnx.ml.Normalizer": _normalizer,
    "ai.onnx.ml.Scaler": _scaler,
    "ai.onnx.ml.ZipMap": lambda build, x, **labels: x,
}
# The opset in which an operator changed its meaning, and its rule before that.
EARLIER: dict[str, tuple[int, Callable[..., Any]]] = {
    "Softmax": (13, partial(_flat_softmax, False)),
    "LogSoftmax": (13, partial(_flat_softmax, True)),
    "PRelu": (7, _old_prelu),
}
