"""Rewrites that make a graph cheaper to run and leave its function as it is."""

import math
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dimer.network.engine.program import Program
from dimer.network.graph import Graph
from dimer.network.layers.activations import is_monotone
from dimer.network.layers.layer import INPUT, Layer, Shape
from dimer.network.layers.rules import ROWWISE, RULES, SCAN
from dimer.network.layers.windows import Windows

# From a layer, the only layer that reads it and the first one's input shape, to the layers that
# replace the two. The last of those keeps the second one's name. None leaves the pair as it is.
Rewrite = Callable[[Layer, Layer, Shape], list[Layer] | None]

# The kinds that scale or reorder a model's inputs.
_PREPROCESSING = ("affine", "permute", "reshape", "take")
# Dense layers with this share of the work can afford a product for each example.
_ROWWISE_SHARE = 1 / 32


class Split(NamedTuple):
    """A graph as a dense layer on its flat input, and the graph that reads that layer."""

    dense: Layer
    rest: Graph


def simplify(graph: Graph) -> Graph:
    """An equal graph with fewer or cheaper layers.

    Scaling is folded into the weights beside it, and max pooling is moved before its activation.

    Parameters
    ----------
    graph : Graph

    Returns
    -------
    Graph
        Only its output keeps its meaning: an inner layer's name may now stand for other values.

    Examples
    --------
    >>> from dimer.network import Builder
    >>> build = Builder((2,))
    >>> graph = build.graph(build.affine(build.dense("input", [[1], [3]]), scale=2))
    >>> [layer.weights["kernel"].tolist() for layer in simplify(graph).layers]
    [[[2.0], [6.0]]]
    """
    rewrites: dict[tuple[str, str], Rewrite] = {
        ("conv", "affine"): _fold_scaling,
        ("dense", "affine"): _fold_scaling,
        ("activation", "max_pool"): _pool_first,
    }
    graph = _fold_preprocessing(graph.until(graph.output))
    return _rewrite_pairs(graph, rewrites)


def fused(graph: Graph) -> Graph:
    """`simplify`, and then the kinds of layer that only the NumPy engine runs."""
    graph = _rewrite_pairs(simplify(graph), {("conv", "max_pool"): _scan})
    return _rowwise(graph)


def split_at_dense(graph: Graph) -> Split | None:
    """The graph's two parts, if only scaling and reordering come before its first dense layer."""
    graph = _fold_preprocessing(graph)
    number = _first_dense(graph)
    if number is None:
        return None
    dense = graph.layers[number]
    shape = graph.shapes[dense.name]
    start = Layer(dense.name, "reshape", (INPUT,), config={"shape": shape})
    return Split(dense, Graph(shape, [start, *graph.layers[number + 1 :]]))


def _first_dense(graph: Graph) -> int | None:
    """The number of a dense layer that alone reads the whole input, after its preprocessing."""
    readers = _count_readers(graph)
    flat = (math.prod(graph.input_shape),)
    previous = INPUT
    for number, layer in enumerate(graph.layers):
        if layer.inputs != (previous,) or readers[previous] > 1:
            return None
        if layer.kind == "dense" and graph.shapes[previous] == flat:
            return number
        if layer.kind not in _PREPROCESSING:
            return None
        previous = layer.name
    return None


def _fold_preprocessing(graph: Graph) -> Graph:
    """Moves the scaling and reordering of the inputs into the dense layer that reads them."""
    number = _first_dense(graph)
    if number is None or all(layer.kind == "reshape" for layer in graph.layers[:number]):
        return graph
    dense = graph.layers[number]
    kernel = dense.weights["kernel"].astype(float)
    # Preprocessing is affine, so its pullback takes each unit's weights to those on the raw input.
    preprocessing = Program(Graph(graph.input_shape, graph.layers[:number]), kernel.dtype)
    at_zero, pullback = preprocessing.linearize(np.zeros(kernel.T.shape))
    shift = (kernel * at_zero[0][:, None]).sum(axis=0)
    weights = {"kernel": pullback(kernel.T).T, "bias": dense.weights["bias"] + shift}
    flatten = Layer(dense.inputs[0], "reshape", (INPUT,), config={"shape": (len(kernel),)})
    folded = replace(dense, weights=weights)
    return Graph(graph.input_shape, [flatten, folded, *graph.layers[number + 1 :]])


def _count_readers(graph: Graph) -> Counter[str]:
    return Counter(name for layer in graph.layers for name in layer.inputs)


def _rewrite_pairs(graph: Graph, rewrites: dict[tuple[str, str], Rewrite]) -> Graph:
    """Applies the rewrites, each keyed by the kinds of its two layers, until none fits."""
    while True:
        readers = _count_readers(graph)
        untouched = {layer.name: layer for layer in graph.layers}
        changes: dict[str, list[Layer]] = {}
        for second in graph.layers:
            first = untouched.get(second.inputs[0])
            if first is None or readers[first.name] > 1:
                continue
            rewrite = rewrites.get((first.kind, second.kind))
            if rewrite is None:
                continue
            replacement = rewrite(first, second, graph.shapes[first.inputs[0]])
            if replacement is not None:
                changes[first.name] = []
                changes[second.name] = replacement
                del untouched[second.name]
        if not changes:
            return graph
        layers = []
        for layer in graph.layers:
            layers += changes.get(layer.name, [layer])
        graph = Graph(graph.input_shape, layers)


def _fold_scaling(product: Layer, affine: Layer, shape: Shape) -> list[Layer] | None:
    """Moves a scale and shift for each channel, as of batch normalization, into the weights."""
    if any(math.prod(weight.shape[:-1]) > 1 for weight in affine.weights.values()):
        return None
    scale = affine.weights["scale"].astype(float).ravel()
    shift = affine.weights["shift"].astype(float).ravel()
    weights = {
        "kernel": product.weights["kernel"] * scale,
        "bias": product.weights["bias"] * scale + shift,
    }
    return [replace(product, name=affine.name, weights=weights)]


def _pool_first(activation: Layer, pool: Layer, shape: Shape) -> list[Layer] | None:
    """A monotone function keeps each window's winner, and after pooling has fewer values."""
    if not is_monotone(activation):
        return None
    return [
        replace(pool, name=activation.name, inputs=activation.inputs),
        replace(activation, name=pool.name, inputs=pool.inputs),
    ]


def _scan(conv: Layer, pool: Layer, shape: Shape) -> list[Layer] | None:
    """Joins a convolution along a sequence and the maximum over all its places."""
    places = Windows.of(conv, shape).output
    filters = conv.weights["kernel"].shape[-1]
    is_global = len(places) == 1 and Windows.of(pool, (*places, filters)).is_global
    # With more filters than places, a product for each example would be slow.
    if not is_global or filters > places[0] or conv.config["groups"] > 1:
        return None
    return [replace(conv, name=pool.name, kind=SCAN)]


def _rowwise(graph: Graph) -> Graph:
    """Gives each example its own products in the small dense layers that end a motif scan."""
    shared = [layer for layer in graph.layers if RULES[layer.kind].shares]
    if {layer.kind for layer in shared} != {"dense"}:
        return graph
    if sum(layer.weights["kernel"].size for layer in shared) > _ROWWISE_SHARE * graph.work:
        return graph
    layers = [replace(layer, kind=ROWWISE) if layer in shared else layer for layer in graph.layers]
    return Graph(graph.input_shape, layers)
