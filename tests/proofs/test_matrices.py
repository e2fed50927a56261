import numpy as np
import pytest

from dimer.network import RULES
from dimer.network.layers.matrices import matrices_of, offset_of, step_of
from tests.proofs import nets


def local(build, random):
    weights = {"kernel": random.normal(size=(2, 3, 2, 2, 1, 3)), "bias": random.normal(size=3)}
    x = build.add("local", "input", weights)
    return build.merge("subtract", [nets.dense(build, random, x, 2), random.normal(size=2)])


@pytest.mark.parametrize("body", [*nets.CHAINS, *nets.GRAPHS, local])
def test_matrices_compute_what_their_layers_do(body):
    graph, random = nets.random_case(body, 0)[0].graph, np.random.default_rng(0)
    for layer in (layer for layer in graph.layers if RULES[layer.kind].linear):
        inputs = [random.normal(size=(1, *shape)) for shape in graph.input_shapes(layer)]
        terms = [m @ x.ravel() for m, x in zip(matrices_of(graph, layer), inputs, strict=True)]
        expected = step_of(graph, layer)(*inputs)[0].ravel()
        np.testing.assert_allclose(sum(terms) + offset_of(graph, layer), expected, atol=1e-12)
