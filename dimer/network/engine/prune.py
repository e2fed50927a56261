"""Cuts a graph down to the values that its output depends on.

One position of a profile depends on its receptive field alone, and through dilated convolutions on
only every few places of that. So a box, which is a range for each axis, is passed from the output
back to the input. A rule takes a layer, the box that is wanted of it, and its inputs' shapes. It
gives the layer that computes no more than it must, the box which that makes, and what it reads.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from dimer.network.graph import Graph
from dimer.network.layers.layer import INPUT, PART, Layer, Shape
from dimer.network.layers.windows import Windows

Box = tuple[range, ...]


class Cut(NamedTuple):
    """A layer that computes only a part of its output.

    Attributes
    ----------
    layer : Layer
    makes : Box
        That part.
    reads : list
        The box that it reads of each input, or None for an input that it does not read.
    """

    layer: Layer
    makes: Box
    reads: list[Any]


def prune(graph: Graph) -> Graph:
    """An equal graph that computes only what its output depends on."""
    pruned = Graph(graph.input_shape)
    # For each of the old layers, the new one that stands for it and the box which that holds.
    names = {INPUT: INPUT}
    boxes = {INPUT: _all_of(graph.input_shape)}
    for cut in _cuts(graph):
        inputs = []
        for source, read in zip(cut.layer.inputs, cut.reads, strict=True):
            if read is not None:
                inputs.append(_narrowed(pruned, names[source], boxes[source], read))
        if _is_idle(cut.layer, [pruned.shapes[name] for name in inputs]):
            names[cut.layer.name] = inputs[0]
        else:
            pruned.append(replace(cut.layer, inputs=tuple(inputs)))
            names[cut.layer.name] = cut.layer.name
        boxes[cut.layer.name] = cut.makes
    return pruned.until(names[graph.output])


def _cuts(graph: Graph) -> list[Cut]:
    """The cut of each layer that the output depends on, in the graph's order."""
    wanted = {graph.output: _all_of(graph.output_shape)}
    cuts = []
    for layer in reversed(graph.layers):
        if layer.name not in wanted:
            continue
        shapes = graph.input_shapes(layer)
        rule = _RULES.get(layer.kind)
        cut = rule(layer, wanted[layer.name], *shapes) if rule else None
        if cut is None:
            cut = Cut(layer, _all_of(graph.shapes[layer.name]), [_all_of(s) for s in shapes])
        cuts.append(cut)
        for name, box in zip(layer.inputs, cut.reads, strict=True):
            if box is not None:
                wanted[name] = tuple(map(_hull, box, wanted.get(name, box)))
    return cuts[::-1]


def _all_of(shape: Shape) -> Box:
    return tuple(map(range, shape))


def _covering(places: Iterable[int]) -> range:
    """The range with the longest step that holds all these places."""
    ordered = sorted(places)
    first = ordered[0]
    step = math.gcd(*(place - first for place in ordered))
    return range(first, ordered[-1] + 1, step or 1)


def _hull(a: range, b: range) -> range:
    """The range that covers both. A range's first two places and its last one describe it."""
    return _covering([*a[:2], a[-1], *b[:2], b[-1]])


def _slice(places: range) -> slice:
    return slice(places.start, places.stop, places.step)


def _within(places: range, low: int, high: int) -> tuple[range, tuple[int, int]]:
    """The places from `low` up to `high`, counted from `low`, and how many lie on each side."""
    before = len(range(places.start, min(low, places.stop), places.step))
    end = len(range(places.start, min(high, places.stop), places.step))
    inside = places[before:end]
    return range(inside.start - low, inside.stop - low, inside.step), (before, len(places) - end)


def _narrowed(graph: Graph, name: str, box: Box, wanted: Box) -> str:
    """Add the layers that take a smaller box from the one that a layer makes."""
    for axis, (have, want) in enumerate(zip(box, wanted, strict=True)):
        if have != want:
            indices = (np.arange(want.start, want.stop, want.step) - have.start) // have.step
            part = f"{name}{PART}part_{len(graph.layers)}"
            graph.append(Layer(part, "take", (name,), {"indices": indices}, {"axis": axis}))
            name = part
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
    weights = {}
    for key, weight in layer.weights.items():
        index = tuple(_slice(places) for places in _broadcast(box, weight.shape))
        weights[key] = weight[index]
    return Cut(_changed(layer, weights), box, [_broadcast(box, shape) for shape in shapes])


def _constant(layer: Layer, box: Box, shape: Shape) -> Cut:
    return Cut(_elementwise(layer, box).layer, box, [_all_of(shape)])


def _along(layer: Layer, box: Box, shape: Shape) -> Cut:
    """A softmax or normalization, in which each value depends on all those along some axes."""
    axes = layer.config.get("axes", [layer.config.get("axis")])
    box = tuple(range(shape[axis]) if axis in axes else places for axis, places in enumerate(box))
    return Cut(layer, box, [box])


def _units(layer: Layer, units: range) -> dict[str, np.ndarray]:
    return {key: weight[..., _slice(units)] for key, weight in layer.weights.items()}


def _dense(layer: Layer, box: Box, shape: Shape) -> Cut:
    read = (*box[:-1], range(shape[-1]))
    return Cut(_changed(layer, _units(layer, box[-1])), box, [read])


def _windowed(layer: Layer, box: Box, shape: Shape) -> Cut | None:
    windows = Windows.of(layer, shape)
    channels = box[-1]
    weights = None
    if layer.kind == "conv":
        if layer.config["groups"] > 1:
            box = (*box[:-1], range(len(layer.weights["bias"])))
        channels = range(shape[-1])
        weights = _units(layer, box[-1])
    read = []
    strides = []
    dilation = []
    padding = []
    for axis, places in enumerate(box[:-1]):
        stride = windows.strides[axis]
        before = windows.padding[axis][0]
        # The distances between the wanted windows and between their cells; 0 where there is one.
        between_windows = places.step * stride if len(places) > 1 else 0
        between_cells = windows.dilation[axis] if windows.window[axis] > 1 else 0
        step = math.gcd(between_windows, between_cells) or 1
        start = places[0] * stride - before
        stop = places[-1] * stride - before + windows.span[axis]
        inside, outside = _within(range(start, stop, step), 0, windows.size[axis])
        if not inside:
            return None
        read.append(inside)
        strides.append(between_windows // step or 1)
        dilation.append(between_cells // step or 1)
        padding.append(outside)
    layer = _changed(layer, weights, strides=strides, dilation=dilation, padding=padding)
    return Cut(layer, box, [(*read, channels)])


def _pad(layer: Layer, box: Box, shape: Shape) -> Cut | None:
    read = []
    widths = []
    for places, length, (before, _) in zip(box, shape, layer.config["widths"], strict=True):
        inside, outside = _within(places, before, before + length)
        if not inside:
            return None
        read.append(inside)
        widths.append(outside)
    return Cut(_changed(layer, widths=widths), box, [tuple(read)])


def _permute(layer: Layer, box: Box, shape: Shape) -> Cut:
    read = tuple(box[axis] for axis in np.argsort(layer.config["order"]))
    return Cut(layer, box, [read])


def _reshape(layer: Layer, box: Box, shape: Shape) -> Cut:
    """Only the axes that are neither split nor merged can be cut."""
    read = list(_all_of(shape))
    makes = list(_all_of(layer.config["shape"]))
    old_axes = _axis_keys(shape)
    for axis, key in enumerate(_axis_keys(layer.config["shape"])):
        if key in old_axes:
            makes[axis] = box[axis]
            read[old_axes.index(key)] = box[axis]
    new_shape = tuple(len(places) for places in makes)
    return Cut(_changed(layer, shape=new_shape), tuple(makes), [tuple(read)])


def _axis_keys(shape: Shape) -> list[tuple[int, int]]:
    """What a reshape leaves as it is of an axis that it keeps: the size before it, and its own."""
    return [(math.prod(shape[:axis]), length) for axis, length in enumerate(shape)]


def _with_axis(box: Box, axis: int, places: range) -> Box:
    return (*box[:axis], places, *box[axis + 1 :])


def _take(layer: Layer, box: Box, shape: Shape) -> Cut:
    axis = layer.config["axis"]
    indices = layer.weights["indices"][_slice(box[axis])]
    places = _covering(indices.tolist())
    layer = _changed(layer, {"indices": (indices - places.start) // places.step})
    return Cut(layer, box, [_with_axis(box, axis, places)])


def _concatenate(layer: Layer, box: Box, *shapes: Shape) -> Cut:
    axis = layer.config["axis"]
    reads = []
    start = 0
    for shape in shapes:
        inside, _ = _within(box[axis], start, start + shape[axis])
        reads.append(_with_axis(box, axis, inside) if inside else None)
        start += shape[axis]
    return Cut(layer, box, reads)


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
