"""Fitting the layout of the user's data to a model's input, without guessing."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from dimer.data.axes import Axes, has_named_columns, kind_of, make_axes, shape_of
from dimer.errors import InputError, listing
from dimer.network.builder import Builder
from dimer.network.graph import Graph
from dimer.network.layers.layer import INPUT, PART, Shape


def squeezed(shape: Shape) -> Shape:
    """A shape without its axes of length 1."""
    return tuple(n for n in shape if n > 1)


def fits(given: Shape, wanted: Shape) -> bool:
    """Whether two shapes differ only by axes of length 1, or by one of them being flat."""
    a = squeezed(given)
    b = squeezed(wanted)
    return a == b or (math.prod(a) == math.prod(b) and min(len(a), len(b)) == 1)


def checked_axes(given: Mapping[str, Any] | Sequence[str], input_shape: Shape) -> Axes:
    """A model's input axes, from names or from names with coordinates."""
    shape = input_shape
    if isinstance(given, Mapping) and all(np.ndim(values) == 1 for values in given.values()):
        shape = tuple(map(len, given.values()))
    if not fits(shape, input_shape):
        raise InputError(
            f"input_axes has the shape {shape}, but the model takes {input_shape}. "
            "Give one coordinate for each place along each axis."
        )
    return make_axes(np.empty((0, *shape)), given)


def adapted(graph: Graph, own: Axes | None, axes: Axes) -> Graph:
    """The graph that takes inputs laid out as `axes`, given the axes that it was trained on."""
    build = Builder(shape_of(axes))
    x = INPUT
    names = [name for name in axes if len(axes[name]) > 1]
    wanted = [name for name in own or () if own and len(own[name]) > 1]
    if own and set(names) == set(wanted):
        if names != wanted:
            x = build.reshape(x, squeezed(build.shape(x)))
            x = build.permute(x, [names.index(name) for name in wanted])
        for number, name in enumerate(wanted):
            order = _matched(name, axes[name], own[name], has_named_columns(axes))
            if order is not None:
                x = build.take(build.reshape(x, squeezed(build.shape(x))), number, order)
    if not fits(build.shape(x), graph.input_shape) or (
        own and not fits(build.shape(x), shape_of(own))
    ):
        raise InputError(
            f"One example of X has the shape {shape_of(axes)}, but the model takes "
            f"{graph.input_shape}{f' with the axes {listing(own)}' if own else ''}. "
            f"{_remedy(axes, graph.input_shape)}"
        )
    front = build.graph(build.reshape(x, graph.input_shape))
    return _joined(front, graph) if front.layers else graph


def _remedy(axes: Axes, wanted: Shape) -> str:
    """What to do about examples with these axes, which do not fit the model's input."""
    given = shape_of(axes)
    lengths = squeezed(wanted)
    if kind_of(axes) == "dna" and len(lengths) == 2 and len(axes["base"]) in lengths:
        length = math.prod(lengths) // len(axes["base"])
        if length != len(axes["position"]):
            return f"Cut or pad the sequences as you read them, with length={length}."
    if has_named_columns(axes) and len(lengths) == 1:
        return f"Give the {lengths[0]:,} columns that the model was trained on, in its order."
    advice = "transpose X if their order differs"
    if fits(given[::-1], wanted):
        turned = list(axes)[::-1]
        advice = (
            f"if the model takes them in reverse, use data.transpose({listing(turned)}) "
            f"on a Dataset, swapaxes on an array, or --axes {' '.join(turned)} in a shell"
        )
    return (
        "X needs the examples on its first axis (for one example, pass X[None]). Axes are not "
        f"permuted by guessing: {advice}."
    )


def _matched(name: str, given: np.ndarray, wanted: np.ndarray, is_table: bool) -> list[int] | None:
    """Where each wanted coordinate lies among those given; None to go by position.

    A table may hold further columns, as an AnnData holds more genes than a model reads.
    """
    numbered = (c.tolist() == list(range(len(c))) for c in (given, wanted))
    if any(numbered) or given.tolist() == wanted.tolist():
        return None
    places = {value: place for place, value in enumerate(given.tolist())}
    counts = Counter(given.tolist())
    known = set(wanted.tolist())
    missing = [value for value in wanted.tolist() if value not in places]
    repeated = [value for value in known if counts[value] > 1]
    extra = [value for value in places if value not in known]
    if not (missing or repeated) and len(known) == len(wanted) and (is_table or not extra):
        return [places[value] for value in wanted.tolist()]
    twice = f" More than once in X: {listing(repeated)}." if repeated else ""
    raise InputError(
        f"The axis {name!r} of X differs from the one that the model was trained on. Missing: "
        f"{listing(missing) or 'none'}. Unknown to the model: {listing(extra) or 'none'}.{twice} "
        f"Give each of the model's {len(wanted):,} once, or pass a plain array in its order."
    )


def _joined(front: Graph, graph: Graph) -> Graph:
    """One graph after another, with the first one's layers renamed so that none clashes."""
    prefix = f"{PART}layout_{len(graph.layers)}"
    names = {layer.name: prefix + layer.name for layer in front.layers}
    joined = Graph(front.input_shape)
    for layers, sources in ((front.layers, names), (graph.layers, {INPUT: names[front.output]})):
        for layer in layers:
            inputs = tuple(sources.get(name, name) for name in layer.inputs)
            joined.append(replace(layer, name=sources.get(layer.name, layer.name), inputs=inputs))
    return joined


def is_plain(X: Any, shape: Shape) -> bool:
    """Whether X is an array that needs no conversion and will raise no error."""
    usable = type(X) is np.ndarray and X.ndim > 1 and X.size > 0 and X.dtype.kind in "biuf"
    return usable and fits(X.shape[1:], shape) and math.isfinite(X.min()) and math.isfinite(X.max())
