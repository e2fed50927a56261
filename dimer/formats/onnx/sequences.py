"""ONNX's recurrent and attention operators."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from dimer.formats import operations, tensors
from dimer.formats.importer import Importer, Unsupported, only
from dimer.formats.onnx import batches, layers
from dimer.formats.tensors import Value, data, known
from dimer.network import INPUT

# Where ONNX keeps each of dimer's blocks of weights, and its default activations.
_BLOCKS = {"lstm": [0, 2, 1, 3], "gru": [0, 1, 2], "simple": [0]}
_DEFAULTS = {"lstm": ["Sigmoid", "Tanh", "Tanh"], "gru": ["Sigmoid", "Tanh"], "simple": ["Tanh"]}
# Whether each of a layer's directions reads from the end.
_DIRECTIONS = {"forward": [False], "reverse": [True], "bidirectional": [False, True]}
# The activations that a cell may have, and the parameters that each uses up.
_PARAMETERS = {
    **dict.fromkeys(("Sigmoid", "Tanh", "Relu", "Softsign", "Softplus"), ()),
    **dict.fromkeys(("LeakyRelu", "ThresholdedRelu", "Elu"), ("alpha",)),
    "HardSigmoid": ("alpha", "beta"),
}


def _recurrent(
    kind: str,
    build: Importer,
    x: Value,
    w: Value,
    r: Value,
    b: Value = None,
    *optional: Value,
    direction: str = "forward",
    layout: int = 0,
    linear_before_reset: int = 0,
    input_forget: int = 0,
    activations: Any = None,
    activation_alpha: Any = (),
    activation_beta: Any = (),
    hidden_size: Any = None,
    output_sequence: Any = None,
) -> tuple[Value, ...]:
    """The hidden state at every position, and then each state at the last position."""
    only("direction", direction, *_DIRECTIONS)
    only("input_forget", input_forget, 0)
    x = batches.examples_first(x if layout else batches.transpose(build, x, [1, 0, 2]))
    _check_optional(build.shape(x)[0], *optional)
    cell = "gru_reset_after" if kind == "gru" and linear_before_reset else kind
    order = _BLOCKS[kind]
    units = data(r).shape[-1]
    names = activations or _DEFAULTS[kind] * len(_DIRECTIONS[direction])
    functions = _functions(names, {"alpha": list(activation_alpha), "beta": list(activation_beta)})

    sequences = []
    last: dict[str, list[str]] = {"hidden": [], "cell": []} if kind == "lstm" else {"hidden": []}
    for number, is_reversed in enumerate(_DIRECTIONS[direction]):
        own = [functions.pop(0) for _ in _DEFAULTS[kind]]
        if kind == "lstm" and own[1] != own[2]:
            raise Unsupported("its candidate and its output have different activations")
        kernels = [data(k)[number].reshape(len(order), units, -1).swapaxes(1, 2) for k in (w, r)]
        biases = np.zeros(2 * len(order) * units) if b is None else data(b)[number]
        biases = biases.reshape(2, len(order), units)[:, order]
        weights = operations.recurrent_weights(cell, [k[order] for k in kernels], biases)
        settings = {"cell": cell, "gate": own[0], "activation": own[-1]}
        source = operations.flip(build, x, 1) if is_reversed else x
        for state, found in last.items():
            y = build.add("recurrent", source, weights, state=state, **settings)
            found.append(tensors.take(build, y, 1, -1))
            if state == "hidden":
                sequences.append(operations.flip(build, y, 1) if is_reversed else y)

    y = operations.stack(build, sequences, 2)
    states = [operations.stack(build, found, 1) for found in last.values()]
    if layout:
        return y, *states
    y = batches.transpose(build, y, [1, 2, 0, 3])
    return y, *(batches.transpose(build, state, [1, 0, 2]) for state in states)


def _check_optional(
    length: int,
    lengths: Value = None,
    hidden: Value = None,
    cell: Value = None,
    peeps: Value = None,
) -> None:
    if lengths is not None and (isinstance(lengths, str) or np.any(known(lengths) != length)):
        raise Unsupported("it is given sequence lengths, which mask a part of its input")
    if not all(map(_is_zero, (hidden, cell))):
        raise Unsupported("it is given an initial state that is not zero")
    if not _is_zero(peeps):
        raise Unsupported("it has peephole weights")


def _is_zero(value: Value) -> bool:
    return value is None or (isinstance(value, np.ndarray) and not tensors.unbroadcast(value).any())


def _functions(names: list[str], parameters: dict[str, list[float]]) -> list[Any]:
    """ONNX's activations as the settings of dimer's. They use up the parameters in their order."""
    for key, values in parameters.items():
        count = sum(key in _PARAMETERS.get(name, ()) for name in names)
        if len(values) not in (0, count):
            raise Unsupported(
                f"it has {len(values)} of activation_{key}, where {names} take {count}"
            )
    functions = []
    for name in names:
        only("activations", name, *_PARAMETERS)
        given = {key: parameters[key].pop(0) for key in _PARAMETERS[name] if parameters[key]}
        scratch = Importer((1,))
        y = layers.RULES[name](scratch, INPUT, **given)
        functions.append(operations.as_function(scratch, y))
    return functions


def _reverse_sequence(
    build: Importer, x: Value, lengths: Value, *, batch_axis: int = 1, time_axis: int = 0
) -> Value:
    """tf2onnx writes a layer that goes backwards with this."""
    x = batches.transpose(build, x, [batch_axis, time_axis, 2])
    _check_optional(build.shape(batches.examples_first(x))[0], lengths)
    return batches.transpose(build, operations.flip(build, x, 1), [batch_axis, time_axis, 2])


def _attention(
    build: Importer,
    query: Value,
    key: Value,
    value: Value,
    mask: Value = None,
    *cache: Value,
    is_causal: int = 0,
    scale: float | None = None,
    q_num_heads: int = 0,
    kv_num_heads: int = 0,
    softcap: float = 0,
    qk_matmul_output_mode: Any = None,
    softmax_precision: Any = None,
) -> str:
    only("softcap", softcap, 0)
    if any(part is not None for part in cache):
        raise Unsupported("it is given earlier keys and values, or sequence lengths")
    xs = [query, key, value]
    xs = [x if isinstance(x, str) else build.constant(_one_example(build, x)) for x in xs]
    is_joined = len(build.shape(xs[0])) == 2
    if is_joined:
        counts = (q_num_heads, kv_num_heads, kv_num_heads)
        xs = [operations.split_heads(build, x, n) for x, n in zip(xs, counts, strict=True)]
    # Several heads of the query may share one head of the key and the value.
    sharing = build.shape(xs[0])[0] // build.shape(xs[1])[0]
    if sharing > 1:
        xs[1:] = [build.repeat(x, 0, sharing) for x in xs[1:]]
    if mask is not None:
        mask = tensors.per_example(build, known(mask), 4)
        only("a mask of the width", mask.shape[-1], build.shape(xs[1])[1])
        mask = np.where(mask, 0, -np.inf) if mask.dtype == bool else mask
    y, _ = operations.attention(build, *xs, scale=scale, causal=bool(is_causal), mask=mask)
    return operations.join_heads(build, y) if is_joined else y


def _one_example(build: Importer, constant: Value) -> np.ndarray:
    return tensors.per_example(build, constant, known(constant).ndim)


RULES: dict[str, Callable[..., Any]] = {
    "LSTM": partial(_recurrent, "lstm"),
    "GRU": partial(_recurrent, "gru"),
    "RNN": partial(_recurrent, "simple"),
    "ReverseSequence": _reverse_sequence,
    "Attention": _attention,
}
