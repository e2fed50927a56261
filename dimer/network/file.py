"""dimer's own HDF5 layout for models, which docs/model-file.md describes."""

import json
from collections.abc import Callable
from typing import Any

import h5py
import numpy as np

from dimer.errors import InputError, PathLike
from dimer.files import storage
from dimer.network.graph import Graph
from dimer.network.layers.layer import Layer
from dimer.network.layers.rules import INTERNAL


def write(
    group: h5py.Group,
    graph: Graph,
    head: str | None,
    classes: list,
    metrics: dict,
    seen: Any,
    **tables: Any,
) -> None:
    """Store the arguments of a `Model`."""
    group.attrs["input_shape"] = np.array(graph.input_shape, np.int64)
    if head is not None:
        group.attrs["head"] = head
    group.attrs["metrics"] = storage.to_json(metrics)
    storage.write_column(group, "classes", np.fromiter(classes, dtype=object))
    if seen is not None:
        group["seen"] = seen
    for name, table in tables.items():
        if table is not None:
            storage.write_columns(group, name, table)
    for number, layer in enumerate(graph.layers):
        entry = group.create_group(f"layers/{number}")
        entry.attrs.update(name=layer.name, kind=layer.kind, inputs=list(layer.inputs))
        entry.attrs["config"] = storage.to_json(layer.config)
        entry.update(layer.weights)


def read(group: h5py.Group, name: PathLike) -> dict[str, Any]:
    """The arguments of the `Model` that `write`, or the user's own script, stored."""
    if "input_shape" not in group.attrs or "layers" not in group:
        raise InputError(f"{name} needs the attribute 'input_shape' and the group 'layers'.")
    graph = Graph(_plain(group.attrs["input_shape"]))
    layers = group["layers"]
    for number in range(len(layers)):
        if str(number) not in layers:
            raise InputError(f"{name} has no 'layers/{number}'. Number the layers 0, 1, 2, ….")
        graph.append(_layer(layers[str(number)], number, graph.output, name))
    return {
        "graph": graph,
        "classes": _stored(group, "classes", storage.read_column),
        "head": _plain(group.attrs.get("head")),
        "input_axes": _stored(group, "input_axes", storage.read_columns),
        "history": _stored(group, "history", _table),
        "seen": _stored(group, "seen", storage.read_array),
        "metrics": json.loads(group.attrs.get("metrics", "{}")),
    }


def _plain(value: Any) -> Any:
    """An attribute as Python's own numbers, text and lists."""
    value = value.tolist() if isinstance(value, np.ndarray | np.generic) else value
    if isinstance(value, list):
        return [_plain(item) for item in value]
    return value.decode() if isinstance(value, bytes) else value


def _layer(group: h5py.Group, number: int, previous: str, name: PathLike) -> Layer:
    attrs = {key: _plain(value) for key, value in group.attrs.items()}
    kind = attrs.pop("kind", None)
    if kind in (None, *INTERNAL):
        raise InputError(f"{name}: give 'layers/{number}' the attribute 'kind', such as 'dense'.")
    label = attrs.pop("name", f"{kind}_{number}")
    inputs = attrs.pop("inputs", previous)
    config = json.loads(attrs.pop("config", "{}")) | attrs
    weights = {key: storage.read_array(value) for key, value in group.items()}
    return Layer(label, kind, (inputs,) if isinstance(inputs, str) else inputs, weights, config)


def _stored(group: h5py.Group, key: str, reader: Callable[[Any], Any]) -> Any:
    """An entry of the group, or else the attribute that a hand-written file has in its place."""
    return reader(group[key]) if key in group else _plain(group.attrs.get(key))


def _table(group: h5py.Group) -> Any:
    import pandas as pd

    return pd.DataFrame(storage.read_columns(group))
