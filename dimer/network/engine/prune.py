"""Cuts a graph down to the values that its output depends on.

One position of a profile depends on its receptive field alone, and through dilated convolutions on
only every few places of that. So a box, which is a range for each axis, is passed from the output
back to the input. A rule takes a layer, the box that is wanted of it, and its inputs' shapes. It
gives the layer that computes no more than it must, the box which that makes, and what it reads.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from dimer.network.graph import Graph
from dimer.network.layers.layer import INPUT, PART, Layer, Shape
from dimer.network.layers.windows import Windows

Box = tuple[range, ...]
# An input whose box is None is not read.
Cut = tuple[Layer, Box, list[Any]]


def prune(graph: Graph) -> Graph:
    """An equal graph that computes only what its output depends on."""
    wanted = {graph.output: _all_of(graph.output_shape)}
    cuts: list[Cut] = []
    for layer in (layer for layer in reversed(graph.layers) if layer.name in wanted):
        shapes = graph.input_shapes(layer)
        cut = _RULES.get(layer.kind, lambda *_: None)(layer, wanted[layer.name], *shapes)
        cuts.append(cut or (layer, _all_of(graph.shapes[layer.name]), list(map(_all_of, shapes))))
        for name, box in zip(layer.inputs, cuts[-1][2], strict=True):
            if box is not None:
                wanted[name] = tuple(map(_hull, box, wanted.get(name, box)))
    pruned = Graph(graph.input_shape)
    made = {INPUT: (INPUT, _all_of(graph.input_shape))}
    for layer, box, reads in reversed(cuts):
        pairs = [pair for pair in zip(layer.inputs, reads, strict=True) if pair[1] is not None]
        inputs = tuple(_narrowed(pruned, *made[name], read) for name, read in pairs)
        idle = _is_idle(layer, [pruned.shapes[name] for name in inputs])
        name = inputs[0] if idle else pruned.append(replace(layer, inputs=inputs)).name
        made[layer.name] = name, box
    return pruned.until(made[graph.output][0])


def _all_of(shape: Shape) -> Box:
    return tuple(map(range, shape))


def _covering(places: Iterable[int]) -> range:
    """The range with the longest step that holds all these places."""
    first, *others = sorted(places)
    return range(first, max([first, *others]) + 1, math.gcd(*(n - first for n in others)) or 1)


def _hull(a: range, b: range) -> range:
    return _covering([*a[:2], a[-1], *b[:2], b[-1]])


def _slice(places: range) -> slice:
    return slice(places.start, places.stop, places.step)


def _within(places: range, low: int, high: int) -> tuple[range, tuple[int, int]]:
    """The places from `low` up to `high`, counted from `low`, and how many lie on each side."""
    before, end = (len(range(places.start, min(n, places.stop), places.step)) for n in (low, high))
    inside = places[before:end]
    return range(inside.start - low, inside.stop - low, inside.step), (before, len(places) - end)


def _narrowed(graph: Graph, name: str, box: Box, wanted: Box) -> str:
    """Add the layers that take a smaller box from the one that a layer makes."""
    for axis, (have, want) in enumerate(zip(box, wanted, strict=True)):
        if have != want:
            indices = (np.arange(want.start, want.stop, want.step) - have.start) // have.step
            part = f"{name}{PART}part_{len(graph.layers)}"
            name = graph.append(
                Layer(part, "take", (name,), {"indices": indices}, {"axis": axis})
            ).name
    return name


def _is_idle(layer: Layer, shapes: list[Shape]) -> bool:
    if layer.kind == "take":
        return np.array_equal(layer.weights["indices"], range(shapes[0][layer.config["axis"]]))
    return layer.kind == "concatenate" and len(shapes) == 1


def _broadcast(box: Box, shape: Shape) -> Box:
    """What is read of something with this shape, which is broadcast to the layer's."""
    own = box[len(box) - len(shape) :]
    return tuple(places if n > 1 else range(1) for places, n in zip(own, shape, strict=True))


def _changed(layer: Layer, weights: Any = None, **config: Any) -> Layer:
    return replace(layer, weights=weights or layer.weights, config={**layer.config, **config})


def _elementwise(layer: Layer, box: Box, *shapes: Shape) -> Cut:
    weights = {k: w[*map(_slice, _broadcast(box, w.shape))] for k, w in layer.weights.items()}
    return _changed(layer, weights), box, [_broadcast(box, shape) for shape in shapes]


def _constant(layer: Layer, box: Box, shape: Shape) -> Cut:
    return _elementwise(layer, box)[0], box, [_all_of(shape)]


def _along(layer: Layer, box: Box, shape: Shape) -> Cut:
    """A softmax or normalization, in which each value depends on all those along some axes."""
    axes = layer.config.get("axes", [layer.config.get("axis")])
    box = tuple(range(shape[axis]) if axis in axes else places for axis, places in enumerate(box))
    return layer, box, [box]


def _units(layer: Layer, units: range) -> dict[str, np.ndarray]:
    return {key: weight[..., _slice(units)] for key, weight in layer.weights.items()}


def _dense(layer: Layer, box: Box, shape: Shape) -> Cut:
    return _changed(layer, _units(layer, box[-1])), box, [(*box[:-1], range(shape[-1]))]


def _windowed(layer: Layer, box: Box, shape: Shape) -> Cut | None:
    windows = Windows.of(layer, shape)
    channels = box[-1]
    weights = None
    if layer.kind == "conv":
        if layer.config["groups"] > 1:
            box = (*box[:-1], range(len(layer.weights["bias"])))
        channels = range(shape[-1])
        weights = _units(layer, box[-1])
    axes = []
    sizes = (windows.size, windows.window, windows.strides, windows.dilation, windows.padding)
    for places, n, cells, stride, gap, (before, _) in zip(box[:-1], *sizes, strict=True):
        between = places.step * stride * (len(places) > 1)
        gap_used = gap * (cells > 1)
        step = math.gcd(between, gap_used) or 1
        first = places[0] * stride - before
        last = places[-1] * stride - before + (cells - 1) * gap
        inside, padding = _within(range(first, last + 1, step), 0, n)
        if not inside:
            return None
        axes.append((inside, between // step or 1, gap_used // step or 1, padding))
    read, strides, dilation, pads = zip(*axes, strict=True)
    layer = _changed(layer, weights, strides=strides, dilation=dilation, padding=pads)
    return layer, box, [(*read, channels)]


def _pad(layer: Layer, box: Box, shape: Shape) -> Cut | None:
    sizes = zip(box, shape, layer.config["widths"], strict=True)
    read, widths = zip(*(_within(places, a, a + n) for places, n, (a, _) in sizes), strict=True)
    return (_changed(layer, widths=widths), box, [read]) if all(read) else None


def _permute(layer: Layer, box: Box, shape: Shape) -> Cut:
    return layer, box, [tuple(box[axis] for axis in np.argsort(layer.config["order"]))]


def _reshape(layer: Layer, box: Box, shape: Shape) -> Cut:
    """Only the axes that are neither split nor merged can be cut."""
    target = layer.config["shape"]
    before, after = ([(math.prod(s[:a]), n) for a, n in enumerate(s)] for s in (shape, target))
    kept = {key: places for key, places in zip(after, box, strict=True) if key in before}
    read, box = (tuple(kept.get(key, range(key[1])) for key in keys) for keys in (before, after))
    return _changed(layer, shape=tuple(map(len, box))), box, [read]


def _take(layer: Layer, box: Box, shape: Shape) -> Cut:
    axis = layer.config["axis"]
    indices = layer.weights["indices"][_slice(box[axis])]
    places = _covering(indices.tolist())
    layer = _changed(layer, {"indices": (indices - places.start) // places.step})
    return layer, box, [(*box[:axis], places, *box[axis + 1 :])]


def _concatenate(layer: Layer, box: Box, *shapes: Shape) -> Cut:
    axis = layer.config["axis"]
    start = 0
    reads = []
    for shape in shapes:
        inside = _within(box[axis], start, start := start + shape[axis])[0]
        reads.append((*box[:axis], inside, *box[axis + 1 :]) if inside else None)
    return layer, box, reads


_ELEMENTWISE = ("activation", "affine", "prelu", "add", "multiply", "maximum", "minimum")
# A layer of another kind is computed whole, as is one whose rule gives None.
_RULES: dict[str, Callable[..., Cut | None]] = {
    **dict.fromkeys(_ELEMENTWISE, _elementwise),
    **dict.fromkeys(("conv", "max_pool", "avg_pool"), _windowed),
    **dict.fromkeys(("softmax", "layer_norm"), _along),
    "constant": _constant,
    "dense": _dense,
    "pad": _pad,
    "permute": _permute,
    "reshape": _reshape,
    "take": _take,
    "concatenate": _concatenate,
}
