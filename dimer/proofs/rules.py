"""The bound rules: one table from a kind of layer, or an activation, to its form in a circuit."""

import math
from collections.abc import Callable
from functools import partial, reduce

import numpy as np

from dimer.errors import InputError
from dimer.network import ACTIVATIONS, INPUT, RULES, Graph, Layer, Model, simplify
from dimer.network.layers.matrices import matrices_of, offset_of, pooled_cells
from dimer.proofs import curves
from dimer.proofs.circuit import Affine, Circuit, Pool
from dimer.proofs.clock import Deadline

# Each multiply-add becomes an entry of several sparse matrices.
MAX_WORK = 20_000_000


def _linear(circuit: Circuit, graph: Graph, layer: Layer, *inputs: Affine) -> Affine:
    terms = map(Affine.then, inputs, matrices_of(graph, layer))
    matrix, offset = reduce(Affine.plus, terms)
    return Affine(matrix, offset + offset_of(graph, layer))


def _greater(circuit: Circuit, a: Affine, b: Affine) -> Affine:
    """max(a, b) = a + relu(b − a)"""
    excess = circuit.add(b.plus(a.scaled(-1)))
    # With a leak of 1 the unit passes z on. It exists to give the maximum a range of its own.
    return circuit.add(a.plus(excess), leak=1.0, greater_of=(a, b))


def _max_pool(circuit: Circuit, graph: Graph, layer: Layer, x: Affine) -> Affine:
    """Each window's maximum, as a tree of maxima of two."""
    cells = pooled_cells(graph, layer)
    # Padding is marked by −1. A copy of a real cell in its place leaves the maximum as it is.
    cells = np.where(cells < 0, cells.max(axis=1, keepdims=True), cells)
    windows = x.take(cells.ravel())
    while cells.shape[1] > 1:
        if cells.shape[1] % 2:
            cells = np.column_stack([cells, cells[:, -1]])
        x = _greater(circuit, x.take(cells[:, ::2].ravel()), x.take(cells[:, 1::2].ravel()))
        cells = np.arange(len(x.offset)).reshape(len(cells), -1)
    output = x.take(cells[:, 0])
    circuit.last_pool = Pool(output, windows)
    return output


def _extreme(sign: int, circuit: Circuit, graph: Graph, layer: Layer, *inputs: Affine) -> Affine:
    """The inputs' maximum, or with the sign −1 their minimum: min(a, b) = −max(−a, −b)."""
    places = [np.arange(math.prod(shape)).reshape(shape) for shape in graph.input_shapes(layer)]
    signed = []
    for x, place in zip(inputs, np.broadcast_arrays(*places), strict=True):
        signed.append(x.take(place.ravel()).scaled(sign))
    return reduce(partial(_greater, circuit), signed).scaled(sign)


def _prelu(circuit: Circuit, graph: Graph, layer: Layer, x: Affine) -> Affine:
    return circuit.add(x, np.broadcast_to(layer.weights["slope"], graph.shapes[layer.name]).ravel())


def _clip(circuit: Circuit, x: Affine, low: float | None, high: float | None) -> Affine:
    if low is not None:
        # max(x, low) = low + relu(x − low)
        x = circuit.add(x.scaled(1, -low)).scaled(1, low)
    if high is not None:
        # min(x, high) = high − relu(high − x)
        x = circuit.add(x.scaled(-1, high)).scaled(-1, high)
    return x


def _relu(circuit: Circuit, x: Affine, slope: float, cap: float | None, threshold: float) -> Affine:
    return _clip(circuit, circuit.add(x, slope), None, cap)


def _elu(circuit: Circuit, x: Affine, alpha: float) -> Affine:
    return circuit.add(x, curve=curves.elu(alpha) if alpha else None)


def _selu(circuit: Circuit, x: Affine) -> Affine:
    floor, scale = ACTIVATIONS["selu"].value(np.array([-np.inf, 1.0]))
    return _elu(circuit, x, -floor / scale).scaled(scale)


def _hard_sigmoid(circuit: Circuit, x: Affine, slope: float, offset: float) -> Affine:
    return _clip(circuit, x.scaled(slope, offset), 0, 1)


def _sigmoid(circuit: Circuit, x: Affine) -> Affine:
    """sigmoid(x) = (tanh(x / 2) + 1) / 2"""
    return circuit.add(x.scaled(0.5), curve=curves.TANH).scaled(0.5, 0.5)


def _activation(rule: Callable[..., Affine]) -> Callable[..., Affine]:
    """A layer's rule, from that of an activation, which takes its settings by name."""

    def layer_rule(circuit: Circuit, graph: Graph, layer: Layer, x: Affine) -> Affine:
        settings = {name: value for name, value in layer.config.items() if name != "function"}
        return rule(circuit, x, **settings)

    return layer_rule


BOUND_RULES: dict[str, Callable[..., Affine]] = {
    **{kind: _linear for kind, rule in RULES.items() if rule.linear},
    "max_pool": _max_pool,
    "maximum": partial(_extreme, 1),
    "minimum": partial(_extreme, -1),
    "prelu": _prelu,
    "relu": _activation(_relu),
    "clip": _activation(_clip),
    "abs": _activation(partial(Circuit.add, leak=-1.0)),
    "hard_sigmoid": _activation(_hard_sigmoid),
    "sigmoid": _activation(_sigmoid),
    "tanh": _activation(partial(Circuit.add, curve=curves.TANH)),
    "softsign": _activation(partial(Circuit.add, curve=curves.SOFTSIGN)),
    "softplus": _activation(partial(Circuit.add, curve=curves.SOFTPLUS)),
    "elu": _activation(_elu),
    "selu": _activation(_selu),
}


def _rule_name(layer: Layer) -> str:
    """The layer's key in the table. Settings that no rule covers make a name of their own."""
    config = layer.config
    name = config.get("function", layer.kind)
    if name == "relu" and config["threshold"]:
        return "relu with a threshold"
    if name == "relu" and config["cap"] is not None and min(config["cap"], config["slope"]) < 0:
        return "capped relu with a negative cap or slope"
    return "elu with a negative alpha" if config.get("alpha", 0) < 0 else name


def bounded_graph(model: Model) -> Graph:
    """The model's graph, if each of its layers has a bound rule."""
    graph = model.logit_graph
    if graph is None:
        raise InputError(
            "certify needs the model's layers, and this one runs through PyTorch's autograd. "
            "dimer.from_torch(…, native=True) names the operation that is in the way."
        )
    for layer in graph.layers:
        if _rule_name(layer) not in BOUND_RULES:
            raise InputError(
                f"certify has no bound rule for the layer {layer.name!r} ({_rule_name(layer)}). "
                f"It has rules for {', '.join(BOUND_RULES)}. The features are confirmed all the "
                "same; to look for smaller ones, raise effort= in extract."
            )
    if graph.work > MAX_WORK:
        raise InputError(
            f"The model has {graph.work:,} multiply-adds, and certify's limit is {MAX_WORK:,}. "
            "To look for smaller features, raise effort= in extract."
        )
    return graph


def circuit_of(graph: Graph, deadline: Deadline) -> Circuit:
    """A circuit that computes what a `bounded_graph` does."""
    deadline.check()
    # Among other things, this puts a max pool before its ReLU, where the two share one cut.
    graph = simplify(graph)
    circuit = Circuit(math.prod(graph.input_shape))
    values = {INPUT: circuit.logits}
    for layer in deadline.each(graph.layers):
        inputs = (values[name] for name in layer.inputs)
        values[layer.name] = BOUND_RULES[_rule_name(layer)](circuit, graph, layer, *inputs)
    circuit.logits = values[graph.output]
    return circuit
