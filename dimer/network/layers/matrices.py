"""Linear layers as sparse matrices on flat values, for methods that state a network in an LP."""

import math
from collections.abc import Callable

import numpy as np
from scipy import sparse

from dimer.network.graph import Graph
from dimer.network.layers.layer import Layer, Step
from dimer.network.layers.rules import RULES
from dimer.network.layers.windows import Windows


def step_of(graph: Graph, layer: Layer) -> Step:
    """The layer, ready to run in float64."""
    return RULES[layer.kind].prepare(layer, graph.input_shapes(layer), np.dtype(float))


def offset_of(graph: Graph, layer: Layer) -> np.ndarray:
    """A linear layer's flat output where all its inputs are zero."""
    zeros = [np.zeros((1, *shape)) for shape in graph.input_shapes(layer)]
    return step_of(graph, layer)(*zeros)[0].ravel()


def matrices_of(graph: Graph, layer: Layer) -> list[sparse.csr_array]:
    """For each input of a linear layer, its matrix of shape (outputs, that input's values)."""
    if layer.kind in _MATRICES:
        return [_MATRICES[layer.kind](graph, layer)]
    return [_moving(graph, layer, place) for place in range(len(layer.inputs))]


def cells_of(graph: Graph, layer: Layer) -> np.ndarray:
    """The flat inputs in each window, −1 for padding; shape (places, cells, channels)."""
    shape = graph.shapes[layer.inputs[0]]
    windows = Windows.of(layer, shape)
    numbers = np.arange(math.prod(shape), dtype=np.int32).reshape(1, *shape)
    view = windows.view(windows.pad(numbers, -1))
    return view.reshape(math.prod(windows.output), -1, shape[-1])


def pooled_cells(graph: Graph, layer: Layer) -> np.ndarray:
    """The flat inputs of each output of a pool, −1 for padding; shape (outputs, cells)."""
    cells = cells_of(graph, layer)
    return cells.swapaxes(1, 2).reshape(-1, cells.shape[1])


def from_rows(columns: np.ndarray, values: np.ndarray | float, width: int) -> sparse.csr_array:
    """The matrix with one row for each line along the last axis. Column −1 is no entry."""
    columns, values = np.broadcast_arrays(columns, np.asarray(values, float))
    present = (columns >= 0) & (values != 0)
    starts = np.r_[0, present.sum(axis=-1).cumsum()].astype(np.int32)
    entries = (values[present], columns[present].astype(np.int32, copy=False), starts)
    return sparse.csr_array(entries, shape=(len(starts) - 1, width))


def _width(graph: Graph, layer: Layer, place: int = 0) -> int:
    return math.prod(graph.shapes[layer.inputs[place]])


def _dense(graph: Graph, layer: Layer) -> sparse.csr_array:
    kernel = layer.weights["kernel"]
    width = _width(graph, layer)
    return from_rows(np.arange(width).reshape(-1, 1, len(kernel)), kernel.T, width)


def _conv(graph: Graph, layer: Layer) -> sparse.csr_array:
    cells = cells_of(graph, layer)
    kernel = layer.weights["kernel"]
    groups = layer.config["groups"]
    by_group = cells.reshape(*cells.shape[:2], groups, -1).swapaxes(1, 2)
    filters = kernel.reshape(-1, groups, kernel.shape[-1] // groups).transpose(1, 2, 0)
    return from_rows(by_group.reshape(len(cells), groups, 1, -1), filters, _width(graph, layer))


def _local(graph: Graph, layer: Layer) -> sparse.csr_array:
    cells = cells_of(graph, layer)
    kernel = layer.weights["kernel"]
    filters = kernel.reshape(len(cells), -1, kernel.shape[-1]).mT
    return from_rows(cells.reshape(len(cells), 1, -1), filters, _width(graph, layer))


def _avg_pool(graph: Graph, layer: Layer) -> sparse.csr_array:
    cells = pooled_cells(graph, layer)
    return from_rows(cells, 1 / (cells >= 0).sum(axis=1, keepdims=True), _width(graph, layer))


def _affine(graph: Graph, layer: Layer) -> sparse.csr_array:
    scale = np.broadcast_to(layer.weights["scale"], graph.shapes[layer.name]).reshape(-1, 1)
    return from_rows(np.arange(len(scale))[:, None], scale, len(scale))


def _moving(graph: Graph, layer: Layer, place: int) -> sparse.csr_array:
    """Each output takes at most one value of this input, so running numbers through shows which."""
    step = step_of(graph, layer)
    width = _width(graph, layer, place)
    probes = [np.zeros((3, *shape)) for shape in graph.input_shapes(layer)]
    probes[place].reshape(3, -1)[1:] = np.ones(width), np.arange(width)
    offset, factor, number = step(*probes)[0].reshape(3, -1, 1)
    taken = factor != offset
    columns = np.divide(number, factor, out=np.full(factor.shape, -1.0), where=taken)
    return from_rows(np.rint(columns).astype(np.int32), factor, width)


_MATRICES: dict[str, Callable[[Graph, Layer], sparse.csr_array]] = {
    "dense": _dense,
    "conv": _conv,
    "local": _local,
    "avg_pool": _avg_pool,
    "affine": _affine,
}
