"""Functions of one number: each with its derivative, and whether it is monotone."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from dimer.errors import listing
from dimer.network.layers.layer import Layer, Shape, Step, expect

_SELU_ALPHA = 1.6732632423543772
_SELU_SCALE = 1.0507009873554805
_GELU_ROOT = math.sqrt(2 / math.pi)
_GELU_CUBE = 0.044715


@dataclass(frozen=True)
class Activation:
    """``value(x, **settings)``, its ``derivative(x, y, **settings)`` and the default settings.

    ``monotone(**settings)`` says whether the value never falls as x rises.
    """

    value: Callable[..., np.ndarray]
    derivative: Callable[..., np.ndarray]
    defaults: Mapping[str, float | None] = field(default_factory=dict)
    monotone: Callable[..., bool] = lambda **_: True


def _never(**_: float) -> bool:
    return False


def _relu(x: np.ndarray, slope: float, cap: float | None, threshold: float) -> np.ndarray:
    y = x * (x > threshold) if threshold else np.maximum(x, 0)
    if cap is not None:
        y = np.minimum(y, cap)
    return y + slope * np.minimum(x - threshold, 0) if slope else y


def _relu_derivative(
    x: np.ndarray, y: np.ndarray, slope: float, cap: float | None, threshold: float
) -> np.ndarray:
    passing = x > threshold if cap is None else (x > threshold) & (x < cap)
    return passing + (x <= threshold) * x.dtype.type(slope) if slope else passing


def _clip(x: np.ndarray, low: float | None, high: float | None) -> np.ndarray:
    return np.clip(x, -math.inf if low is None else low, math.inf if high is None else high)


def _elu(x: np.ndarray, alpha: float) -> np.ndarray:
    return np.maximum(x, 0) + alpha * np.expm1(np.minimum(x, 0))


def _elu_derivative(x: np.ndarray, y: np.ndarray, alpha: float) -> np.ndarray:
    return np.where(x > 0, 1, alpha * np.exp(np.minimum(x, 0)))


def _sigmoid(x: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore"):
        return 1 / (1 + np.exp(-x))


def _softplus(x: np.ndarray) -> np.ndarray:
    return np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x)))


def _hard_sigmoid(x: np.ndarray, slope: float = 1 / 6, offset: float = 0.5) -> np.ndarray:
    return np.clip(slope * x + offset, 0, 1)


def _normal_cdf(x: np.ndarray) -> np.ndarray:
    from scipy.special import ndtr

    return ndtr(x)


def _gelu_gate(x: np.ndarray) -> np.ndarray:
    return _sigmoid(2 * _GELU_ROOT * x * (1 + _GELU_CUBE * x * x))


def _gated(gate: Callable[..., np.ndarray], rise: Callable[..., np.ndarray]) -> Activation:
    """x · gate(x), given the gate's derivative as ``rise(x, gate(x))``."""

    def derivative(x: np.ndarray, y: np.ndarray) -> np.ndarray:
        opening = gate(x)
        return opening + x * rise(x, opening)

    return Activation(lambda x: x * gate(x), derivative, monotone=_never)


ACTIVATIONS: dict[str, Activation] = {
    "relu": Activation(
        _relu,
        _relu_derivative,
        {"slope": 0.0, "cap": None, "threshold": 0.0},
        lambda slope, cap, threshold: min(slope, threshold, cap or 0) >= 0,
    ),
    "clip": Activation(_clip, lambda x, y, **_: x == y, {"low": None, "high": None}),
    "elu": Activation(_elu, _elu_derivative, {"alpha": 1.0}, lambda alpha: alpha >= 0),
    "selu": Activation(
        lambda x: _SELU_SCALE * _elu(x, _SELU_ALPHA),
        lambda x, y: _SELU_SCALE * _elu_derivative(x, y, _SELU_ALPHA),
    ),
    "sigmoid": Activation(_sigmoid, lambda x, y: y * (1 - y)),
    "tanh": Activation(np.tanh, lambda x, y: 1 - y * y),
    "hard_sigmoid": Activation(
        _hard_sigmoid,
        lambda x, y, slope, offset: ((y > 0) & (y < 1)) * x.dtype.type(slope),
        {"slope": 1 / 6, "offset": 0.5},
        lambda slope, offset: slope >= 0,
    ),
    "softplus": Activation(_softplus, lambda x, y: _sigmoid(x)),
    "softsign": Activation(lambda x: x / (1 + np.abs(x)), lambda x, y: (1 - np.abs(y)) ** 2),
    "exponential": Activation(np.exp, lambda x, y: y),
    "log": Activation(np.log, lambda x, y: 1 / x),
    "signed_log1p": Activation(
        lambda x: np.copysign(np.log1p(np.abs(x)), x), lambda x, y: 1 / (1 + np.abs(x))
    ),
    # The slope at 0 is taken as 0, so that the length of a zero vector has a finite gradient.
    "sqrt": Activation(np.sqrt, lambda x, y: 0.5 / np.where(y > 0, y, np.inf)),
    "square": Activation(np.square, lambda x, y: 2 * x, monotone=_never),
    "abs": Activation(np.abs, lambda x, y: np.sign(x), monotone=_never),
    "reciprocal": Activation(np.reciprocal, lambda x, y: -y * y, monotone=_never),
    "power": Activation(
        lambda x, exponent: x**exponent,
        lambda x, y, exponent: exponent * x ** (exponent - 1),
        {"exponent": 1.0},
        lambda exponent: exponent > 0 and exponent % 2 != 0,
    ),
    "softshrink": Activation(
        lambda x, threshold: x - np.clip(x, -threshold, threshold),
        lambda x, y, threshold: y != 0,
        {"threshold": 0.5},
    ),
    "erf": Activation(
        lambda x: 2 * _normal_cdf(math.sqrt(2) * x) - 1,
        lambda x, y: 2 / math.sqrt(math.pi) * np.exp(-x * x),
    ),
    "swish": _gated(_sigmoid, lambda x, s: s * (1 - s)),
    "hard_swish": _gated(_hard_sigmoid, lambda x, s: (np.abs(x) < 3) * x.dtype.type(1 / 6)),
    "mish": _gated(lambda x: np.tanh(_softplus(x)), lambda x, s: (1 - s * s) * _sigmoid(x)),
    "gelu": _gated(_normal_cdf, lambda x, s: np.exp(-0.5 * x * x) / math.sqrt(2 * math.pi)),
    "gelu_tanh": _gated(
        _gelu_gate, lambda x, s: s * (1 - s) * 2 * _GELU_ROOT * (1 + 3 * _GELU_CUBE * x * x)
    ),
}
PLAIN_RELU = {"function": "relu", **ACTIVATIONS["relu"].defaults}


def _parts(layer: Layer) -> tuple[Activation, dict[str, Any]]:
    settings = dict(layer.config)
    return ACTIVATIONS[settings.pop("function")], settings


def activate(layer: Layer, x: np.ndarray) -> np.ndarray:
    """An activation layer's function at x, of any shape.

    Parameters
    ----------
    layer : Layer
        Of the kind "activation", with all its settings.
    x : array

    Returns
    -------
    array

    Examples
    --------
    >>> layer = Layer("size", "activation", ("input",), config={"function": "abs"})
    >>> activate(layer, np.array([-2.0, 3.0]))
    array([2., 3.])
    """
    activation, settings = _parts(layer)
    return activation.value(x, **settings)


def is_monotone(layer: Layer) -> bool:
    """Whether an activation layer's output never falls as its input rises.

    Parameters
    ----------
    layer : Layer
        Of the kind "activation", with all its settings.

    Returns
    -------
    bool

    Examples
    --------
    >>> layer = Layer("size", "activation", ("input",), config={"function": "abs"})
    >>> is_monotone(layer)
    False
    """
    activation, settings = _parts(layer)
    return activation.monotone(**settings)


def complete_activation(layer: Layer, shape: Shape) -> tuple[dict, dict, Shape]:
    function = layer.config["function"]
    expect(function in ACTIVATIONS, f"{function!r} is none of {listing(ACTIVATIONS, 30)}")
    config = {"function": function}
    for name, default in ACTIVATIONS[function].defaults.items():
        value = layer.config.get(name, default)
        config[name] = None if value is None and default is None else float(value)
        expect(value is None or math.isfinite(config[name]), f"its {name} is {value}")
    return {}, config, shape


def _plain_relu(x: np.ndarray) -> Any:
    """The commonest activation, which keeps only a mask for its gradient."""
    passing = x > 0
    y = np.zeros(x.shape, x.dtype)
    # NumPy compares with an array three times faster than with the number 0.
    return np.maximum(x, y, out=y), lambda g: (g * passing,)


def prepare_activation(layer: Layer, shapes: Sequence[Shape], dtype: np.dtype) -> Step:
    if layer.config == PLAIN_RELU:
        return _plain_relu
    activation, settings = _parts(layer)

    def step(x: np.ndarray) -> Any:
        y = activation.value(x, **settings)
        return y, lambda g: (g * activation.derivative(x, y, **settings),)

    return step
