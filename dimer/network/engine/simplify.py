"""Rewrites that make a graph cheaper to run and leave its function as it is.

Each looks at a layer and the one before it, which nothing else reads, and gives the layers that
replace the pair. The last of those keeps the second one's name.
"""

import math
from collections import Counter
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from dimer.network.graph import Graph
from dimer.network.layers.activations import is_monotone
from dimer.network.layers.layer import Layer, Shape
from dimer.network.layers.rules import ROWWISE, RULES, SCAN
from dimer.network.layers.windows import Windows

# From two layers and the first one's input shape.
Rewrite = Callable[[Layer, Layer, Shape], list[Layer] | None]

# Dense layers with this share of the work can afford a product for each example.
_ROWWISE_SHARE = 1 / 32


def simplify(graph: Graph) -> Graph:
    """An equal graph with fewer or cheaper layers. Only the output keeps its meaning."""
    return _rewritten(graph.until(graph.output), _REWRITES)


def fused(graph: Graph) -> Graph:
    """`simplify`, and then the kinds that have no rules but those for running them."""
    graph = simplify(graph)
    graph = _rewritten(graph, {("conv", "max_pool"): _scan})
    return _rowwise(graph)


def _rowwise(graph: Graph) -> Graph:
    """Gives each example its own products in the small dense layers that end a motif scan."""
    shared = [layer for layer in graph.layers if RULES[layer.kind].shares]
    if {layer.kind for layer in shared} != {"dense"}:
        return graph
    if sum(layer.weights["kernel"].size for layer in shared) > _ROWWISE_SHARE * graph.work:
        return graph
    layers = (replace(each, kind=ROWWISE) if each in shared else each for each in graph.layers)
    return Graph(graph.input_shape, layers)


def _rewritten(graph: Graph, rewrites: dict[tuple[str, str], Rewrite]) -> Graph:
    while True:
        readers = Counter(name for layer in graph.layers for name in layer.inputs)
        untouched = {layer.name: layer for layer in graph.layers}
        changes: dict[str, list[Layer]] = {}
        for second in graph.layers:
            first = untouched.get(second.inputs[0])
            if first and readers[first.name] == 1:
                rewrite = rewrites.get((first.kind, second.kind))
                if rewrite and (new := rewrite(first, second, graph.shapes[first.inputs[0]])):
                    changes |= {first.name: [], second.name: new}
                    del untouched[second.name]
        if not changes:
            return graph
        layers = (new for old in graph.layers for new in changes.get(old.name, [old]))
        graph = Graph(graph.input_shape, layers)


def _wide(layer: Layer, *names: str) -> list[np.ndarray]:
    return [layer.weights[name].astype(float) for name in names]


def _per_channel(affine: Layer) -> list[np.ndarray] | None:
    """The scale and shift, if they vary along the last axis alone."""
    weights = _wide(affine, "scale", "shift")
    if any(math.prod(weight.shape[:-1]) > 1 for weight in weights):
        return None
    return [weight.ravel() for weight in weights]


def _affine_after_product(first: Layer, second: Layer, shape: Shape) -> list[Layer] | None:
    if not (affine := _per_channel(second)):
        return None
    kernel, bias = _wide(first, "kernel", "bias")
    scale, shift = affine
    weights = {"kernel": kernel * scale, "bias": bias * scale + shift}
    return [replace(first, name=second.name, weights=weights)]


def _affine_before_product(first: Layer, second: Layer, shape: Shape) -> list[Layer] | None:
    affine = _per_channel(first)
    if not affine or second.config.get("groups", 1) > 1:
        return None
    kernel, bias = _wide(second, "kernel", "bias")
    scale, shift = affine
    if shift.any() and np.any(second.config.get("padding", 0)):
        return None
    moved = (kernel * shift[:, None]).reshape(-1, len(bias)).sum(0)
    weights = {"kernel": kernel * scale[:, None], "bias": bias + moved}
    return [replace(second, inputs=first.inputs, weights=weights)]


def _two_affines(first: Layer, second: Layer, shape: Shape) -> list[Layer]:
    a, b = _wide(first, "scale", "shift")
    c, d = _wide(second, "scale", "shift")
    return [replace(first, name=second.name, weights={"scale": a * c, "shift": b * c + d})]


def _two_dense(first: Layer, second: Layer, shape: Shape) -> list[Layer] | None:
    a, b = _wide(first, "kernel", "bias")
    c, d = _wide(second, "kernel", "bias")
    if len(a) * len(d) > a.size + c.size:
        return None
    return [replace(first, name=second.name, weights={"kernel": a @ c, "bias": b @ c + d})]


def _two_reshapes(first: Layer, second: Layer, shape: Shape) -> list[Layer]:
    return [replace(second, inputs=first.inputs)]


def _flatten_first(first: Layer, second: Layer, shape: Shape) -> list[Layer] | None:
    """Puts an affine layer or a permutation next to the dense layer that may absorb it."""
    if len(second.config["shape"]) != 1:
        return None
    flatten = replace(second, name=first.name, inputs=first.inputs)
    if first.kind == "affine":
        weights = {key: np.broadcast_to(w, shape).ravel() for key, w in first.weights.items()}
        return [flatten, replace(second, kind="affine", weights=weights, config={})]
    indices = np.arange(math.prod(shape)).reshape(shape).transpose(first.config["order"]).ravel()
    return [flatten, replace(second, kind="take", weights={"indices": indices}, config={"axis": 0})]


def _take_before_dense(first: Layer, second: Layer, shape: Shape) -> list[Layer] | None:
    indices = first.weights["indices"]
    kernel = second.weights["kernel"]
    if first.config["axis"] != len(shape) - 1 or len(indices) != shape[-1]:
        return None
    moved = np.zeros(kernel.shape)
    np.add.at(moved, indices, kernel)
    return [replace(second, inputs=first.inputs, weights={**second.weights, "kernel": moved})]


def _pad_before_conv(first: Layer, second: Layer, shape: Shape) -> list[Layer] | None:
    *widths, channels = first.config["widths"]
    if first.config["value"] or any(channels):
        return None
    padding = np.add(widths, second.config["padding"]).tolist()
    return [replace(second, inputs=first.inputs, config={**second.config, "padding": padding})]


def _pool_first(first: Layer, second: Layer, shape: Shape) -> list[Layer] | None:
    """A monotone function keeps each window's winner, and after pooling has fewer values."""
    if not is_monotone(first):
        return None
    pool = replace(second, name=first.name, inputs=first.inputs)
    return [pool, replace(first, name=second.name, inputs=second.inputs)]


def _scan(first: Layer, second: Layer, shape: Shape) -> list[Layer] | None:
    """Joins a convolution along a sequence and the maximum over all its places."""
    places = Windows.of(first, shape).output
    filters = first.weights["kernel"].shape[-1]
    is_global = len(places) == 1 and Windows.of(second, (*places, filters)).is_global
    # With more filters than places, a product for each example would be slow.
    if not is_global or filters > places[0] or first.config["groups"] > 1:
        return None
    return [replace(first, name=second.name, kind=SCAN)]


_REWRITES: dict[tuple[str, str], Rewrite] = {
    ("dense", "affine"): _affine_after_product,
    ("conv", "affine"): _affine_after_product,
    ("affine", "dense"): _affine_before_product,
    ("affine", "conv"): _affine_before_product,
    ("affine", "affine"): _two_affines,
    ("dense", "dense"): _two_dense,
    ("reshape", "reshape"): _two_reshapes,
    ("affine", "reshape"): _flatten_first,
    ("permute", "reshape"): _flatten_first,
    ("take", "dense"): _take_before_dense,
    ("pad", "conv"): _pad_before_conv,
    ("activation", "max_pool"): _pool_first,
}
