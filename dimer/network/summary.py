"""A model as text: its layers, shapes, head and classes, in a table or as a digest."""

import hashlib
from typing import Any

import numpy as np

from dimer.data.axes import Axes
from dimer.errors import listing
from dimer.network.graph import Graph
from dimer.network.heads import CLASSIFIERS
from dimer.network.layers.layer import INPUT, Layer
from dimer.network.layers.rules import EXTERNAL

# In an ensemble, "model0_reverse/conv" runs the weights of "model0/conv" on the other strand.
OTHER_STRAND = "_reverse"


def submodule_name(layer: Layer, name: str) -> str:
    """What a model calls a submodule of this layer's module. In an ensemble, that has a prefix."""
    member, slash, _ = layer.name.rpartition("/")
    return member + slash + name


def describe(graph: Graph, head: str, classes: list[Any], axes: Axes | None) -> str:
    """A title, a table with one row for each layer, and the head."""
    rows: list[tuple[str, ...]] = [("layer", "kind", "output", "weights", "from")]
    rows.append((INPUT, "", _by(graph.input_shape), "", ""))
    weights = {layer.name: _weights(layer, graph) for layer in graph.layers}
    previous = INPUT
    for layer in graph.layers:
        if layer.kind == EXTERNAL:
            for name, shape in layer.config["module"].layer_shapes.items():
                rows.append((submodule_name(layer, name), "submodule", _by(shape), "", ""))
        sources = "" if layer.inputs == (previous,) else ", ".join(layer.inputs)
        count = f"{weights[layer.name]:,}" if weights[layer.name] else ""
        rows.append((layer.name, _kind(layer), _by(graph.shapes[layer.name]), count, sources))
        previous = layer.name
    if not any(row[-1] for row in rows[1:]):
        rows[0] = (*rows[0][:-1], "")
    rows = [_printable(row) for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    line = "  ".join(f"{{:{side}{width}}}" for side, width in zip("<<<><", widths, strict=True))
    lines = [f"Model with {sum(weights.values()):,} weights"]
    lines += [line.format(*row).rstrip() for row in rows]
    if axes:
        lines.append(f"input axes: {listing(axes)}")
    lines.append(f"head: {head}")
    if classes:
        lines.append(f"{'classes' if head in CLASSIFIERS else 'tasks'}: {listing(classes, 20)}")
    return "\n".join(lines)


def digest(graph: Graph, head: str, classes: list[Any], axes: Axes | None) -> str:
    """A hash of the same, with the weights. A pickle's would change with each process."""
    parts: list[Any] = [graph.input_shape, head, classes]
    parts += [(name, values.tolist()) for name, values in (axes or {}).items()]
    for layer in graph.layers:
        parts += [layer.name, layer.kind, layer.inputs, *layer.weights.values()]
        parts += layer.config["module"].fingerprint() if layer.kind == EXTERNAL else [layer.config]
    total = hashlib.sha256()
    for part in parts:
        total.update(part.tobytes() if isinstance(part, np.ndarray) else repr(part).encode())
    return total.hexdigest()


def _printable(row: tuple[str, ...]) -> tuple[str, ...]:
    """A name comes from a file, and must not be able to steer a terminal."""
    return tuple(cell if cell.isprintable() else repr(cell) for cell in row)


def _by(shape: tuple[int, ...]) -> str:
    return " × ".join(map(str, shape)) or "1"


def _weights(layer: Layer, graph: Graph) -> int:
    """The weights that are the layer's own."""
    twin = layer.name.replace(f"{OTHER_STRAND}/", "/")
    if twin != layer.name and twin in graph.shapes:
        return 0
    if layer.kind == EXTERNAL:
        return layer.config["module"].weights
    return sum(value.size for name, value in layer.weights.items() if name != "indices")


def _kind(layer: Layer) -> str:
    if layer.kind == "conv":
        return f"conv {_by(layer.weights['kernel'].shape[:-2])}"
    if "window" in layer.config:
        return f"{layer.kind} {_by(layer.config['window'])}"
    if layer.kind == EXTERNAL:
        return "autograd"
    if layer.kind == "recurrent":
        return f"recurrent {layer.config['cell']}"
    return "log_softmax" if layer.config.get("log") else layer.config.get("function", layer.kind)
