"""Keras's recurrent and attention layers."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from dimer.formats import operations, tensors
from dimer.formats.importer import Importer, Unsupported, only
from dimer.formats.keras.activations import activate
from dimer.formats.keras.config import Spec
from dimer.formats.keras.use import Use
from dimer.network import INPUT

# Where Keras keeps each of dimer's blocks of weights. Its LSTM has the output gate last.
_BLOCKS = {"LSTM": [0, 1, 3, 2], "GRU": [0, 1, 2], "SimpleRNN": [0]}
RECURRENT = (*_BLOCKS, "CuDNNLSTM", "CuDNNGRU")
_MERGES = {"sum": "add", "mul": "multiply", "ave": "average"}


def recurrent_weight_count(spec: Spec) -> int:
    """Before Keras 2, each gate has its own three arrays, unless the layer was set up for a GPU."""
    if spec.config.get("consume_less", "gpu") != "gpu":
        return 3 * len(_BLOCKS[spec.kind])
    return 2 + bool(spec.config.get("use_bias", True))


def recurrent(
    use: Use,
    *,
    units: int,
    activation: Any = "tanh",
    recurrent_activation: Any = "sigmoid",
    use_bias: bool = True,
    reset_after: bool = False,
    return_sequences: bool = False,
    return_state: bool = False,
    go_backwards: bool = False,
    stateful: bool = False,
    time_major: bool = False,
    # These act on training, on speed, or on masks, which are refused.
    dropout: Any = None,
    recurrent_dropout: Any = None,
    seed: Any = None,
    unit_forget_bias: Any = None,
    unroll: Any = None,
    implementation: Any = None,
    consume_less: Any = None,
    zero_output_for_mask: Any = None,
) -> Any:
    if stateful:
        raise Unsupported(
            "it is stateful, so its output depends on the batches that came before",
            "Rebuild the model with stateful=False and the same weights.",
        )
    only("time_major", time_major, False)
    if len(use.inputs) > 1:
        raise Unsupported("it is given an initial state")
    cell = {"LSTM": "lstm", "GRU": "gru", "SimpleRNN": "simple"}[_plain_kind(use)]
    if cell == "gru" and (reset_after or use.spec.kind == "CuDNNGRU"):
        cell = "gru_reset_after"
    build = use.build
    weights = _recurrent_weights(use, units, use_bias, cell)
    functions = {
        "gate": _function(use, recurrent_activation),
        "activation": _function(use, activation),
    }
    x = operations.flip(build, use.x, 1) if go_backwards else use.x
    names = ("hidden", "cell") if return_state and cell == "lstm" else ("hidden",)
    states = [build.add("recurrent", x, weights, cell=cell, state=n, **functions) for n in names]
    last = [tensors.take(build, state, 1, -1) for state in states]
    output = states[0] if return_sequences else last[0]
    return (output, *last) if return_state else output


def _plain_kind(use: Use) -> str:
    return use.spec.kind.removeprefix("CuDNN")


def _function(use: Use, activation: Any) -> Any:
    """A Keras activation as the settings of one of dimer's."""
    scratch = Importer((1,))
    return operations.as_function(scratch, activate(replace(use, build=scratch), INPUT, activation))


def _recurrent_weights(use: Use, units: int, use_bias: bool, cell: str) -> dict[str, np.ndarray]:
    order = _BLOCKS[_plain_kind(use)]
    blocks = len(order)
    channels = use.shape[-1]
    if recurrent_weight_count(use.spec) > 3:
        arrays = use.weights(*[(channels, units), (units, units), (units,)] * blocks)
        # Such an LSTM has its blocks in the order input, candidate, forget, output.
        order = [0, 2, 3, 1] if cell == "lstm" else order
        names = ("kernel", "recurrent_kernel", "bias")
        return {name: np.array(arrays[n::3])[order] for n, name in enumerate(names)}

    # As in Keras, one long bias marks cuDNN's weights, also where a plain layer is given them.
    width = blocks * units
    takes_cudnn = cell in ("lstm", "gru_reset_after")
    from_cudnn = takes_cudnn and [a.shape for a in use.spec.arrays[2:]] == [(2 * width,)]
    bias_shape = (2, width) if cell == "gru_reset_after" else (width,)
    bias_shape = (2 * width,) if from_cudnn else bias_shape
    *kernels, bias = use.weights(
        (channels, width), (units, width), bias_shape if use_bias else None
    )
    kernels = [np.array(np.hsplit(kernel, blocks))[order] for kernel in kernels]
    if from_cudnn:
        # cuDNN reads each block's numbers as a matrix of the shape (units, inputs).
        kernels = [kernel.reshape(blocks, units, -1).swapaxes(1, 2) for kernel in kernels]
    biases = np.zeros(width) if bias is None else bias
    return operations.recurrent_weights(cell, kernels, biases.reshape(-1, blocks, units)[:, order])


def join_directions(use: Use, forward: tuple, backward: tuple, *, merge_mode: Any = None) -> tuple:
    """Bidirectional's outputs, from those of its two layers."""
    only("merge_mode", merge_mode, None, "concat", *_MERGES)
    build = use.build
    outputs = [forward[0], backward[0]]
    if use.spec.layers[0].config.get("return_sequences"):
        outputs[1] = operations.flip(build, outputs[1], 1)
    if merge_mode == "concat":
        outputs = [build.concatenate(outputs)]
    elif merge_mode:
        outputs = [build.merge(_MERGES[merge_mode], outputs)]
    return (*outputs, *forward[1:], *backward[1:])


def multi_head_attention(
    use: Use,
    *,
    num_heads: int,
    key_dim: int,
    value_dim: int | None = None,
    use_bias: bool = True,
    output_shape: Any = None,
    attention_axes: Any = None,
    use_gate: bool = False,
    use_causal_mask: bool = False,
    return_attention_scores: bool = False,
    dropout: Any = None,
    seed: Any = None,
    softmax_robust_masking: Any = None,
    # tf.keras saves the shapes that it was built for.
    query_shape: Any = None,
    key_shape: Any = None,
    value_shape: Any = None,
) -> Any:
    """The inputs are the query, the value and the key, which is the value if it is left out."""
    only("use_gate", use_gate, False)
    build = use.build
    query, value, key = (*use.inputs, use.inputs[1])[:3]
    *places, channels = build.shape(query)
    if attention_axes is not None:
        axes = [tensors.inner_axis(build, query, a) for a in np.ravel(_untupled(attention_axes))]
        if axes != list(range(len(places))):
            raise Unsupported(f"dimer does not implement attention_axes={attention_axes!r}")
    if len(places) != 1 and (use_causal_mask or return_attention_scores):
        raise Unsupported("it has a causal mask or gives its scores, on several axes of positions")

    value_dim = value_dim or key_dim
    output = tensors.integers(_untupled(output_shape or channels))
    sources = ((query, key_dim), (key, key_dim), (value, value_dim))
    shapes: list[Any] = []
    for x, size in sources:
        shapes += [(build.shape(x)[-1], num_heads, size), (num_heads, size) if use_bias else None]
    *weights, kernel, bias = use.weights(
        *shapes, (num_heads, value_dim, *output), output if use_bias else None
    )

    def projected(x: str, kernel: np.ndarray, bias: Any, inputs: int) -> str:
        rows = build.reshape(x, [math.prod(build.shape(x)) // inputs, inputs])
        return build.dense(rows, kernel.reshape(inputs, -1), bias.ravel() if use_bias else None)

    heads = []
    for (x, _), own_kernel, own_bias in zip(sources, weights[::2], weights[1::2], strict=True):
        x = projected(x, own_kernel, own_bias, len(own_kernel))
        heads.append(operations.split_heads(build, x, num_heads))
    mixed, scores = operations.attention(build, *heads, causal=use_causal_mask)
    y = projected(operations.join_heads(build, mixed), kernel, bias, num_heads * value_dim)
    y = build.reshape(y, [*places, *output])
    return (y, scores) if return_attention_scores else y


def _untupled(value: Any) -> Any:
    """Keras wraps some tuples in a dict when it saves them."""
    if not isinstance(value, dict):
        return value
    return value["items"] if "items" in value else value["config"]["value"]
