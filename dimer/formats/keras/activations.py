"""Keras's activations: by name, as layers, and as operations."""

from collections.abc import Callable
from functools import partial
from typing import Any

from dimer.formats import tensors
from dimer.formats.importer import Unsupported, apply
from dimer.formats.keras.config import read_spec
from dimer.formats.keras.use import Use


def elementwise(function: str, **settings: float) -> Callable[[Use, str], str]:
    return lambda use, x: tensors.activation(use.build, x, function, **settings)


def _relu(
    use: Use, x: str, negative_slope: float = 0, max_value: Any = None, threshold: float = 0
) -> str:
    return use.build.activation(x, "relu", slope=negative_slope, cap=max_value, threshold=threshold)


def _leaky_relu(use: Use, x: str, negative_slope: float = 0.2, alpha: Any = None) -> str:
    return _relu(use, x, negative_slope if alpha is None else alpha)


def _thresholded_relu(use: Use, x: str, theta: float = 1) -> str:
    return _relu(use, x, threshold=theta)


def _elu(use: Use, x: str, alpha: float = 1) -> str:
    return use.build.activation(x, "elu", alpha=alpha)


def _gelu(use: Use, x: str, approximate: bool = False) -> str:
    return use.build.activation(x, "gelu_tanh" if approximate else "gelu")


def _hard_sigmoid(use: Use, x: str) -> str:
    return use.build.activation(x, "hard_sigmoid", slope=1 / 6 if use.version >= (3,) else 0.2)


def _softmax(log: bool, use: Use, x: str, axis: Any = -1) -> str:
    axes = tensors.integers(axis)
    if len(axes) != 1:
        raise Unsupported(f"its softmax runs over several axes, {axes}")
    return tensors.softmax(use.build, x, axes[0], log=log)


_SAME_NAME = ("selu", "sigmoid", "tanh", "softplus", "softsign", "exponential", "swish", "mish")
FUNCTIONS: dict[str, Callable[..., str]] = {
    **{name: elementwise(name) for name in _SAME_NAME},
    "linear": lambda use, x: x,
    "relu": _relu,
    "relu6": elementwise("relu", cap=6),
    "leaky_relu": _leaky_relu,
    "elu": _elu,
    "celu": elementwise("elu"),
    "gelu": _gelu,
    "gelu_tanh": elementwise("gelu_tanh"),
    "silu": elementwise("swish"),
    "hard_silu": elementwise("hard_swish"),
    "hard_swish": elementwise("hard_swish"),
    "hard_sigmoid": _hard_sigmoid,
    "hard_tanh": elementwise("clip", low=-1, high=1),
    "soft_shrink": elementwise("softshrink"),
    "log_sigmoid": lambda use, x: use.build.softplus(x, -1.0),
    "exp": elementwise("exponential"),
    "softmax": partial(_softmax, False),
    "log_softmax": partial(_softmax, True),
}
LAYERS: dict[str, Callable[..., str]] = {
    "ReLU": _relu,
    "LeakyReLU": partial(_leaky_relu, negative_slope=0.3),
    "ThresholdedReLU": _thresholded_relu,
    "ELU": _elu,
    "Softmax": partial(_softmax, False),
    "Activation": lambda use, x, activation: activate(use, x, activation),
}


def activate(use: Use, x: str, activation: Any) -> str:
    """Apply a config's `activation`: a name, a saved function, or a saved activation layer."""
    name = activation
    if isinstance(activation, dict) and activation["class_name"] == "function":
        name = activation["config"]
        module = activation.get("module") or "builtins"
        own = module.partition(".")[0] not in ("builtins", "keras", "tf_keras", "tensorflow")
        name = f"{module}.{name}" if own and name not in use.custom else name
    elif isinstance(activation, dict):
        spec = read_spec(activation, use.custom)
        if spec.kind in LAYERS:
            return apply(LAYERS[spec.kind], use, x, settings=spec.settings())
        name = spec.kind
    if name == "gelu" and use.version < (2, 4) and name not in use.custom:
        raise Unsupported(
            "its Keras had no gelu, so that is the author's own, exact or by the tanh formula",
            "Say which, with custom_layers={'gelu': 'gelu'} or {'gelu': 'gelu_tanh'}.",
        )
    # TensorFlow's own softmax is saved as softmax_v2.
    function = FUNCTIONS.get(use.custom.get(name, name).removesuffix("_v2"))
    if function is None:
        raise Unsupported(
            f"dimer does not know its activation {name!r}",
            f"If that is a known one under another name, say which, as in "
            f"custom_layers={{{name!r}: 'gelu'}}. Otherwise export the model to ONNX.",
        )
    return function(use, x)
