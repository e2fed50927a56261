"""A graph made ready to run in one dtype: the walk forward, and the walk back."""

import math
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from dimer.network.engine.threads import even_parts, one_blas_thread, share_out, stop_if_abandoned
from dimer.network.graph import Graph
from dimer.network.layers.layer import INPUT, Pullback
from dimer.network.layers.rules import EXTERNAL, RULES

Linearized = tuple[np.ndarray, Callable[[np.ndarray], np.ndarray]]
# Each layer's pullback from one forward pass, by the layer's name.
Tape = dict[str, Pullback]

# A chunk's values should stay in a core's cache, and its work be worth waking a thread for.
_CHUNK_VALUES = 2**20
_LEAST_WORK = 2**23
# A value takes about as long to pass through a layer as this many multiply-adds.
_WORK_PER_VALUE = 8
# With fewer multiply-adds for each weight, a chunk spends a large part of its time reading them.
_WORK_PER_WEIGHT = 64
_EXTERNAL_CHUNK_VALUES = 2**24
# A recurrent layer pays Python's price for each position once in every chunk.
_RECURRENT_CHUNK_VALUES = 2**23


@cache
def _keep_freed_memory() -> None:
    """Let the C allocator reuse a chunk's arrays, which halves the time of small nets.

    glibc gives freed blocks back to the system, and has to fault their pages in again, unless it
    has seen a larger one freed (up to 32 MiB). This block is never touched, so it costs nothing.
    """
    np.empty(31 * 2**20, np.uint8)


class Program:
    """Runs a graph on flat rows, (n, inputs), of one dtype.

    Attributes
    ----------
    is_rowwise : bool
        Whether no bit of a row's result depends on the other rows.
    """

    def __init__(self, graph: Graph, dtype: np.dtype) -> None:
        _keep_freed_memory()
        # The graph itself is not kept, since its folded weights can be as large as the model's.
        self._input_shape = graph.input_shape
        self._output_shape = graph.output_shape
        self._output = graph.output
        self._sources = {layer.name: layer.inputs for layer in graph.layers}
        self._last_reads = graph.last_reads()
        self._steps = {
            layer.name: RULES[layer.kind].prepare(layer, graph.input_shapes(layer), dtype)
            for layer in graph.layers
        }
        self._dtype = dtype
        self.is_rowwise = not any(RULES[layer.kind].shares for layer in graph.layers)
        self._inputs = math.prod(graph.input_shape)
        self._outputs = math.prod(graph.output_shape)
        modules = [layer.config["module"] for layer in graph.layers if layer.kind == EXTERNAL]
        self._own_threads = bool(modules)
        if modules:
            values = sum(module.values for module in modules)
            self._most_rows = max(1, _EXTERNAL_CHUNK_VALUES // values)
            self._least_rows = self._most_rows
        else:
            # Each chunk reads all the weights, so with many of them it needs more rows.
            weights = sum(w.size for layer in graph.layers for w in layer.weights.values())
            work = max(_LEAST_WORK, _WORK_PER_WEIGHT * weights)
            self._least_rows = math.ceil(work / (graph.work + _WORK_PER_VALUE * graph.values))
            is_recurrent = any(layer.kind == "recurrent" for layer in graph.layers)
            values = _RECURRENT_CHUNK_VALUES if is_recurrent else _CHUNK_VALUES
            self._most_rows = math.ceil(max(values, weights) / graph.values)

    def forward(self, x: np.ndarray) -> np.ndarray:
        """The output, (n, outputs), in bounded memory."""
        y = np.empty((len(x), self._outputs), self._dtype)

        def run(rows: slice) -> None:
            y[rows] = self._forward(x[rows])[0]

        self._each(run, self._chunks(len(x)))
        return y

    def linearize(self, x: np.ndarray) -> Linearized:
        """The output, and the function from its gradient to the input's."""
        y = np.empty((len(x), self._outputs), self._dtype)
        chunks = self._chunks(len(x))

        def run(rows: slice) -> Tape:
            y[rows], tape = self._forward(x[rows])
            return tape

        tapes = self._each(run, chunks)

        def pullback(g: np.ndarray) -> np.ndarray:
            g = np.array(g, self._dtype)
            if len(tapes) == 1:
                with one_blas_thread():
                    return self._backward(tapes[0], g)
            gradient = np.empty((len(g), self._inputs), self._dtype)

            def run_back(number: int) -> None:
                rows = chunks[number]
                gradient[rows] = self._backward(tapes[number], g[rows])

            self._each(run_back, list(range(len(chunks))))
            return gradient

        return y, pullback

    def _chunks(self, count: int) -> list[slice]:
        return even_parts(count, self._most_rows, shared=count >= 2 * self._least_rows)

    def _each(self, function: Callable[[Any], Any], items: list[Any]) -> list[Any]:
        stop_if_abandoned()
        if len(items) > 1 and not self._own_threads:
            return share_out(function, items)
        with one_blas_thread():
            return [function(item) for item in items]

    def _forward(self, x: np.ndarray) -> tuple[np.ndarray, Tape]:
        values = {INPUT: x.reshape(-1, *self._input_shape)}
        tape: Tape = {}
        for layer, sources in self._sources.items():
            inputs = [values[name] for name in sources]
            values[layer], tape[layer] = self._steps[layer](*inputs)
            for name in self._last_reads[layer]:
                del values[name]
        return values[self._output].reshape(-1, self._outputs), tape

    def _backward(self, tape: Tape, g: np.ndarray) -> np.ndarray:
        gradients = {self._output: g.reshape(-1, *self._output_shape)}
        for layer, sources in reversed(self._sources.items()):
            parts = tape[layer](gradients.pop(layer))
            for name, part in zip(sources, parts, strict=True):
                gradients[name] = gradients[name] + part if name in gradients else part
        return gradients[INPUT].reshape(-1, self._inputs)
