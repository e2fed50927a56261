"""The bound rules: one table from a kind of layer, or an activation, to its form in a circuit."""

import math
from collections.abc import Callable
from functools import partial, reduce

import numpy as np

from dimer.errors import InputError
from dimer.network import ACTIVATIONS, INPUT, RULES, Graph, Layer, Model, simplify
from dimer.network.layers.matrices import matrices_of, offset_of, pooled_cells
from dimer.proofs import curves
from dimer.proofs.circuit import Affine, Circuit
from dimer.proofs.clock import Deadline

# Each multiply-add becomes an entry of several sparse matrices.
MAX_WORK = 20_000_000


def _linear(circuit: Circuit, graph: Graph, layer: Layer, *inputs: Affine) -> Affine:
    terms = map(Affine.then, inputs, matrices_of(graph, layer))
    matrix, offset = reduce(Affine.plus, terms)
    return Affine(matrix, offset + offset_of(graph, layer))


def _greater(circuit: Circuit, a: Affine, b: Affine) -> Affine:
    """max(a, b) = a + relu(b − a)"""
    return circuit.add(a.plus(circuit.add(b.plus(a.scaled(-1)))), 1.0, greater_of=(a, b))


def _max_pool(circuit: Circuit, graph: Graph, layer: Layer, x: Affine) -> Affine:
    """A knock-out in each window. Padding, and a cell with no partner, meet a cell of their own."""
    cells = pooled_cells(graph, layer)
    cells = np.where(cells < 0, cells.max(axis=1, keepdims=True), cells)
    windows = x.take(cells.ravel())
    while cells.shape[1] > 1:
        cells = np.c_[cells, cells[:, -1]] if cells.shape[1] % 2 else cells
        x = _greater(circuit, x.take(cells[:, ::2].ravel()), x.take(cells[:, 1::2].ravel()))
        cells = np.arange(len(x.offset)).reshape(len(cells), -1)
    circuit.last_pool = x.take(cells[:, 0]), windows
    return circuit.last_pool[0]


def _extreme(sign: int, circuit: Circuit, graph: Graph, layer: Layer, *inputs: Affine) -> Affine:
    places = [np.arange(math.prod(shape)).reshape(shape) for shape in graph.input_shapes(layer)]
    terms = zip(inputs, np.broadcast_arrays(*places), strict=True)
    signed = (x.take(place.ravel()).scaled(sign) for x, place in terms)
    return reduce(partial(_greater, circuit), signed).scaled(sign)


def _prelu(circuit: Circuit, graph: Graph, layer: Layer, x: Affine) -> Affine:
    return circuit.add(x, np.broadcast_to(layer.weights["slope"], graph.shapes[layer.name]).ravel())


def _clip(circuit: Circuit, x: Affine, low: float | None, high: float | None) -> Affine:
    if low is not None:
        x = circuit.add(x.scaled(1, -low)).scaled(1, low)
    return x if high is None else circuit.add(x.scaled(-1, high)).scaled(-1, high)


def _relu(circuit: Circuit, x: Affine, slope: float, cap: float | None, threshold: float) -> Affine:
    return _clip(circuit, circuit.add(x, slope), None, cap)


def _elu(circuit: Circuit, x: Affine, alpha: float) -> Affine:
    return circuit.add(x, curve=curves.elu(alpha) if alpha else None)


def _selu(circuit: Circuit, x: Affine) -> Affine:
    floor, scale = ACTIVATIONS["selu"].value(np.array([-np.inf, 1.0]))
    return _elu(circuit, x, -floor / scale).scaled(scale)


def _of_one(rule: Callable[..., Affine]) -> Callable[..., Affine]:
    """An activation's rule, which takes its settings by name."""
    return lambda circuit, graph, layer, x: rule(
        circuit, x, **{name: value for name, value in layer.config.items() if name != "function"}
    )


BOUND_RULES: dict[str, Callable[..., Affine]] = {
    **{kind: _linear for kind, rule in RULES.items() if rule.linear},
    "max_pool": _max_pool,
    "maximum": partial(_extreme, 1),
    "minimum": partial(_extreme, -1),
    "prelu": _prelu,
    "relu": _of_one(_relu),
    "clip": _of_one(_clip),
    "abs": _of_one(lambda c, x: c.add(x, -1.0)),
    "hard_sigmoid": _of_one(lambda c, x, slope, offset: _clip(c, x.scaled(slope, offset), 0, 1)),
    "sigmoid": _of_one(lambda c, x: c.add(x.scaled(0.5), curve=curves.TANH).scaled(0.5, 0.5)),
    "tanh": _of_one(lambda c, x: c.add(x, curve=curves.TANH)),
    "softsign": _of_one(lambda c, x: c.add(x, curve=curves.SOFTSIGN)),
    "softplus": _of_one(lambda c, x: c.add(x, curve=curves.SOFTPLUS)),
    "elu": _of_one(_elu),
    "selu": _of_one(_selu),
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
