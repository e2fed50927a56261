"""Inputs on which a converted model is compared with its original."""

import math

import numpy as np

from dimer.network import INPUT, Graph
from dimer.network.engine.program import Program

_RESCALING = ("affine", "reshape", "permute", "take")


def probes(graph: Graph) -> np.ndarray:
    """Random inputs on the scales that data has, (examples, *input).

    Real inputs may be one-hot, z-scores, pixels or read counts. A model that standardizes its
    input shows the scale of its own, and far from there its outputs saturate and hide any fault.
    """
    u = np.random.default_rng(0).random((8, math.prod(graph.input_shape)))
    centre, spread = _standardization(graph)
    own = centre + spread * (2 * u[:4] - 1) * [[0.1], [0.5], [1], [2]]
    usual = u[4:] * [[1], [6], [300], [1e-4]] - [[0], [3], [50], [0]]
    return np.vstack([own, usual]).reshape(-1, *graph.input_shape)


def _standardization(graph: Graph) -> tuple[np.ndarray, np.ndarray]:
    """The input that the first layers take to 0, and the step that they take to 1."""
    last = INPUT
    for layer in graph.layers:
        if layer.kind in _RESCALING and layer.inputs == (last,):
            last = layer.name
    ends = np.repeat([[0.0], [1.0]], math.prod(graph.input_shape), 1)
    (shift, moved), pullback = Program(graph.until(last), ends.dtype).linearize(ends)
    product, square = pullback(np.stack([shift, moved - shift]))
    square[square <= 0] = 1
    return -product / square, square**-0.5
