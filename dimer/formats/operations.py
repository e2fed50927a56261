"""Operations that several formats have, each made of a few of those in `tensors`."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from dimer.formats import tensors
from dimer.formats.importer import Importer, Unsupported
from dimer.formats.tensors import Value
from dimer.network import INPUT

# What a mask adds to a score. It is finite, as every weight is, and a softmax makes it exactly 0.
MASKED = -1e30


def getitem(build: Importer, x: Value, slice_spec: Any) -> Value:
    """``x[…]``, with at most one list among the indices."""
    keys = slice_spec if isinstance(slice_spec, list | tuple) else [slice_spec]
    if sum(np.ndim(key) > 0 for key in keys) > 1:
        raise Unsupported("it indexes with several lists")
    unnamed = len(tensors.shape(build, x)) - sum(k is not None and k is not ... for k in keys)
    axis = 0
    for key in keys:
        if key is ...:
            axis += unnamed
        elif key is None:
            x = tensors.expand_dims(build, x, axis)
            axis = axis + 1
        else:
            key = np.flatnonzero(key) if np.asarray(key).dtype == bool else key
            x = tensors.take(build, x, axis, key)
            axis += 1 if isinstance(key, slice) else np.ndim(key)
    return x


def flip(build: Importer, x: Value, axis: Any) -> Value:
    for number in tensors.integers(axis):
        x = tensors.take(build, x, number, slice(None, None, -1))
    return x


def stack(build: Importer, x: Sequence[Value], axis: int = 0) -> Value:
    return tensors.concatenate(build, [tensors.expand_dims(build, v, axis) for v in x], axis)


def split(build: Importer, x: Value, axis: int, sizes: Any) -> tuple[Value, ...]:
    """Pieces of the sizes in a list, of which one may be −1 for the rest, or all of one size."""
    length = tensors.shape(build, x)[axis]
    sizes = tensors.integers(sizes) if np.ndim(sizes) else [sizes] * math.ceil(length / sizes)
    ends = np.cumsum([length - sum(sizes) - 1 if n < 0 else n for n in sizes]).tolist()
    return tuple(tensors.take(build, x, axis, piece) for piece in map(slice, [0, *ends], ends))


def per_channel(build: Importer, x: str, weight: Value) -> Any:
    """A weight, or None, in the shape that broadcasts along the first axis of an example."""
    ones = [1] * (len(build.shape(x)) - 1)
    return None if weight is None else tensors.data(weight).reshape(-1, *ones)


def group_norm(
    build: Importer, x: str, groups: int, gamma: Value, beta: Value, epsilon: float
) -> str:
    """Normalization within each group of channels, which are first."""
    y = build.add("layer_norm", build.reshape(x, [groups, -1]), epsilon=epsilon)
    weights = (per_channel(build, x, weight) for weight in (gamma, beta))
    return build.affine(build.reshape(y, build.shape(x)), *weights)


def as_function(build: Importer, y: str) -> Any:
    """The settings of the activation that leads from the input to y, for a recurrent cell."""
    if y == INPUT:
        return {"function": "clip"}
    layer = build.layer(y)
    if layer.kind != "activation" or layer.inputs != (INPUT,):
        raise Unsupported("dimer does not implement its activation within a recurrent layer")
    return layer.config


def recurrent_weights(
    cell: str, kernels: Sequence[np.ndarray], biases: np.ndarray
) -> dict[str, np.ndarray]:
    """A recurrent layer's weights. Both lists have the input's first, and then the state's."""
    weights = {"kernel": kernels[0], "recurrent_kernel": kernels[1]}
    weights["bias"] = biases.sum(0, dtype=float)
    if cell == "gru_reset_after" and len(biases) == 2:
        # The reset gate scales the state's bias of the candidate, so that one stays apart.
        weights["bias"][-1] = biases[0, -1]
        weights["recurrent_bias"] = biases[1, -1]
    return weights


def split_heads(build: Importer, x: str, heads: int) -> str:
    """From (positions, heads × size) to (heads, positions, size)."""
    return build.permute(build.reshape(x, [build.shape(x)[0], heads, -1]), [1, 0, 2])


def join_heads(build: Importer, x: str) -> str:
    """The inverse of `split_heads`."""
    return build.reshape(build.permute(x, [1, 0, 2]), [build.shape(x)[1], -1])


def attention(
    build: Importer,
    query: str,
    key: str,
    value: str,
    *,
    scale: float | None = None,
    causal: bool = False,
    mask: Any = None,
) -> tuple[str, str]:
    """Attention on (heads, positions, size), and its weights. `mask` is added to the scores."""
    query = build.affine(query, build.shape(query)[-1] ** -0.5 if scale is None else scale)
    scores = build.add("matmul", [query, tensors.swap_last(build, key)])
    if causal:
        allowed = np.tril(np.ones(build.shape(scores)[1:], bool))
        mask = np.where(allowed, 0 if mask is None else mask, MASKED)
    if mask is not None:
        if np.any(np.max(mask, axis=-1) <= MASKED):
            raise Unsupported("its mask hides every position from one of the queries")
        scores = build.affine(scores, shift=np.maximum(mask, MASKED))
    weights = build.softmax(scores)
    return build.add("matmul", [weights, value]), weights


def logsumexp(build: Importer, x: Value, axis: Any = None, keepdims: Any = False) -> Value:
    """``log(sum(exp(x)))``. The largest value is taken out first, so that nothing overflows."""
    largest = tensors.reduce(build, x, "max", axis, True)
    terms = _exp_of_difference(build, x, largest)
    total = tensors.reduce(build, terms, "sum", axis, True)
    result = tensors.arithmetic(build, "add", largest, tensors.activation(build, total, "log"))
    return result if keepdims else tensors.squeeze(build, result, axis)


def logaddexp(build: Importer, x: Value, y: Value) -> Value:
    """``log(exp(x) + exp(y))``, as `logsumexp` computes it."""
    largest = tensors.arithmetic(build, "maximum", x, y)
    terms = [_exp_of_difference(build, value, largest) for value in (x, y)]
    total = tensors.arithmetic(build, "add", *terms)
    return tensors.arithmetic(build, "add", largest, tensors.activation(build, total, "log"))


def _exp_of_difference(build: Importer, x: Value, y: Value) -> Value:
    return tensors.activation(build, tensors.arithmetic(build, "subtract", x, y), "exponential")


def _expm1(build: Importer, x: Value) -> Value:
    return tensors.arithmetic(build, "subtract", tensors.activation(build, x, "exponential"), 1)


def _log_to_base(base: float, build: Importer, x: Value) -> Value:
    return tensors.arithmetic(build, "divide", tensors.activation(build, x, "log"), np.log(base))


def _arithmetic(operation: str, build: Importer, x: Value, y: Value) -> Value:
    return tensors.arithmetic(build, operation, x, y)


def _reduce(function: str, build: Importer, x: Value, axis: Any = None, keepdims: Any = 0) -> Value:
    return tensors.reduce(build, x, function, axis, keepdims)


def elementwise(function: str, **settings: float) -> Callable[[Importer, Value], Value]:
    return lambda build, x: tensors.activation(build, x, function, **settings)


_ARITHMETIC = ("add", "subtract", "multiply", "divide", "maximum", "minimum")
# By NumPy's names. The parameters have Keras's, which reach them as keywords.
SHARED: dict[str, Callable[..., Value]] = {
    **{name: partial(_arithmetic, name) for name in _ARITHMETIC},
    **{name: elementwise(name) for name in ("abs", "log", "sqrt", "square", "erf", "reciprocal")},
    **{name: partial(_reduce, name) for name in ("sum", "max", "min")},
    "mean": partial(_reduce, "avg"),
    "exp": elementwise("exponential"),
    "negative": lambda build, x: _arithmetic("multiply", build, x, -1),
    "log1p": lambda build, x: tensors.activation(build, _arithmetic("add", build, x, 1), "log"),
    "expm1": _expm1,
    "log2": partial(_log_to_base, 2),
    "log10": partial(_log_to_base, 10),
    "logsumexp": logsumexp,
    "logaddexp": logaddexp,
    "rsqrt": elementwise("power", exponent=-0.5),
    "power": tensors.power,
    "concatenate": lambda build, x, axis=0: tensors.concatenate(build, x, axis),
    "getitem": getitem,
    "flip": flip,
    "stack": stack,
}
SYNONYMS = {
    **dict.fromkeys(("div", "truediv", "true_divide", "real_div"), "divide"),
    **{"sub": "subtract", "mul": "multiply", "neg": "negative", "pow": "power"},
    **{"absolute": "abs", "concat": "concatenate", "amax": "max", "amin": "min"},
}
