"""The network engine: forward pass and input gradient over a graph of layers, in NumPy."""

from dimer.network.builder import Builder
from dimer.network.engine.simplify import simplify
from dimer.network.engine.threads import one_blas_thread
from dimer.network.graph import Graph
from dimer.network.layers.activations import ACTIVATIONS, activate, is_monotone
from dimer.network.layers.layer import INPUT, Layer
from dimer.network.layers.rules import RULES
from dimer.network.layers.windows import Windows
from dimer.network.model import Model

__all__ = [
    "ACTIVATIONS",
    "INPUT",
    "RULES",
    "Builder",
    "Graph",
    "Layer",
    "Model",
    "Windows",
    "activate",
    "is_monotone",
    "one_blas_thread",
    "simplify",
]
