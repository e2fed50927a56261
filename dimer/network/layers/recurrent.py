"""Layers that read a sequence one position at a time: LSTM, GRU and the simple recurrent layer.

A cell takes one position's input and the state so far, and gives the next state with its pullback.
Its forward half is plain arithmetic, so PyTorch's engine runs the same cells on tensors.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from dimer.errors import listing
from dimer.network.layers.activations import complete_activation, prepare_activation
from dimer.network.layers.layer import Layer, Shape, Step, bias_of, expect, fitted

# A NumPy array, or a torch tensor.
Array = Any
# The hidden state, and for an LSTM the cell state too. Each is (examples, units).
State = tuple[Array, ...]


class Parts(NamedTuple):
    """What a cell computes with. The two functions give a value and its pullback."""

    recurrent_kernel: Array
    transposed: Array
    recurrent_bias: Array
    gate: Callable[[Array], Any]
    activation: Callable[[Array], Any]


def _simple(parts: Parts, drive: Array, hidden: Array) -> tuple[State, Any]:
    new, back_new = parts.activation(drive + hidden @ parts.recurrent_kernel)

    def back(g: Array) -> Any:
        (g_drive,) = back_new(g[None])
        return g_drive, (g_drive[0] @ parts.transposed[0],)

    return (new[0],), back


def _lstm(parts: Parts, drive: Array, hidden: Array, memory: Array) -> tuple[State, Any]:
    scores = drive + hidden @ parts.recurrent_kernel
    (write, keep, show), back_gates = parts.gate(scores[:3])
    candidate, back_candidate = parts.activation(scores[3])
    new_memory = keep * memory + write * candidate
    squashed, back_squashed = parts.activation(new_memory)

    def back(g: Array, g_memory: Array) -> Any:
        g_memory = g_memory + back_squashed(g * show)[0]
        (g_gates,) = back_gates(np.array([g_memory * candidate, g_memory * memory, g * squashed]))
        (g_candidate,) = back_candidate(g_memory * write)
        g_drive = np.concatenate([g_gates, g_candidate[None]])
        return g_drive, ((g_drive @ parts.transposed).sum(0), g_memory * keep)

    return (show * squashed, new_memory), back


def _gru(reset_after: bool) -> Callable[..., tuple[State, Any]]:
    """The reset gate acts on the hidden state before its product with the kernel, or after."""

    def cell(parts: Parts, drive: Array, hidden: Array) -> tuple[State, Any]:
        (keep, reset), back_gates = parts.gate(drive[:2] + hidden @ parts.recurrent_kernel[:2])
        if reset_after:
            gated = hidden @ parts.recurrent_kernel[2] + parts.recurrent_bias
            recalled = reset * gated
        else:
            gated = hidden
            recalled = (reset * gated) @ parts.recurrent_kernel[2] + parts.recurrent_bias
        candidate, back_candidate = parts.activation(drive[2] + recalled)
        change = hidden - candidate

        def back(g: Array) -> Any:
            (g_candidate,) = back_candidate(g * (1 - keep))
            if reset_after:
                g_product = g_candidate
                g_hidden = (g_product * reset) @ parts.transposed[2]
            else:
                g_product = g_candidate @ parts.transposed[2]
                g_hidden = g_product * reset
            (g_gates,) = back_gates(np.array([g * change, g_product * gated]))
            g_hidden += g * keep + (g_gates @ parts.transposed[:2]).sum(0)
            return np.concatenate([g_gates, g_candidate[None]]), (g_hidden,)

        return (candidate + keep * change,), back

    return cell


class Cell(NamedTuple):
    """A kind of cell: its step, the names of its states, and how many blocks its weights have."""

    step: Callable[..., tuple[State, Any]]
    states: tuple[str, ...]
    blocks: int


CELLS = {
    "simple": Cell(_simple, ("hidden",), 1),
    "lstm": Cell(_lstm, ("hidden", "cell"), 4),
    "gru": Cell(_gru(reset_after=False), ("hidden",), 3),
    "gru_reset_after": Cell(_gru(reset_after=True), ("hidden",), 3),
}


def complete_recurrent(layer: Layer, shape: Shape) -> tuple[dict, dict, Shape]:
    name = layer.config["cell"]
    expect(name in CELLS, f"its cell {name!r} is none of {listing(CELLS)}")
    cell = CELLS[name]
    state = layer.config.get("state", "hidden")
    expect(state in cell.states, f"its state {state!r} is none of {listing(cell.states)}")
    expect(len(shape) == 2, f"its input has the shape {shape}, not (positions, channels)")
    weights = {key: layer.weights[key] for key in ("kernel", "recurrent_kernel")}
    units = np.atleast_1d(weights["kernel"]).shape[-1]
    for key, rows in (("kernel", shape[1]), ("recurrent_kernel", units)):
        wanted = (cell.blocks, rows, units)
        found = weights[key].shape
        expect(found == wanted, f"its {key} has the shape {found}, not {wanted}")
    weights["bias"] = bias_of(layer, (cell.blocks, units))
    if name.startswith("gru"):
        weights["recurrent_bias"] = fitted(layer, "recurrent_bias", (units,), 0)
    config = {"cell": name, "state": state}
    for key, default in (("gate", "sigmoid"), ("activation", "tanh")):
        given = layer.config.get(key, default)
        given = given if isinstance(given, Mapping) else {"function": given}
        config[key] = complete_activation(_as_layer(given), shape)[1]
        expect(given.keys() <= config[key].keys(), f"its {key} takes only {listing(config[key])}")
    return weights, config, (shape[0], units)


def _as_layer(activation: Mapping[str, Any]) -> Layer:
    return Layer("", "activation", (), config=activation)


def prepare_recurrent(layer: Layer, shapes: Sequence[Shape], dtype: np.dtype) -> Step:
    weights = {key: np.ascontiguousarray(value, dtype) for key, value in layer.weights.items()}
    kernel = weights["kernel"]
    blocks, channels, units = kernel.shape
    length = shapes[0][0]
    parts = Parts(
        weights["recurrent_kernel"],
        np.ascontiguousarray(weights["recurrent_kernel"].swapaxes(1, 2)),
        weights.get("recurrent_bias"),
        prepare_activation(_as_layer(layer.config["gate"]), (), dtype),
        prepare_activation(_as_layer(layer.config["activation"]), (), dtype),
    )
    cell = CELLS[layer.config["cell"]]
    shown = cell.states.index(layer.config["state"])

    def step(x: np.ndarray) -> Any:
        # What the input adds to each block is one large product, made before the walk.
        drives = x.swapaxes(0, 1).reshape(-1, channels) @ kernel
        drives += weights["bias"][:, None]
        drives = drives.reshape(blocks, length, len(x), units)
        zeros = (np.zeros((len(x), units), dtype),) * len(cell.states)
        y = np.empty((len(x), length, units), dtype)
        state = zeros
        pullbacks = []
        for position in range(length):
            state, pullback = cell.step(parts, drives[:, position], *state)
            y[:, position] = state[shown]
            pullbacks.append(pullback)

        def back(g: np.ndarray) -> Any:
            g_drives = np.empty((blocks, length, len(g), units), dtype)
            g_state = zeros
            for position in reversed(range(length)):
                total = list(g_state)
                total[shown] = total[shown] + g[:, position]
                g_drives[:, position], g_state = pullbacks[position](*total)
            g_x = (g_drives.reshape(blocks, -1, units) @ kernel.swapaxes(1, 2)).sum(0)
            return (g_x.reshape(length, len(g), channels).swapaxes(0, 1),)

        return y, back

    return step
