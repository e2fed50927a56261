"""The tangent of the bound, against finite differences."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from dimer.network.backend import NumpyBackend
from dimer.problem.gates import GateMap
from dimer.problem.problem import Pairs, pose
from dimer.problem.reductions import compacted
from dimer.problem.targets import target_type
from tests.nets import labelled, quietly, random_net


@settings(max_examples=60)
@given(
    st.integers(0, 10**6),
    st.integers(1, 5),
    st.sampled_from(["sufficient", "necessary"]),
    st.sampled_from([(1, 0), (4, 0), (3, 5)]),
    st.booleans(),
    st.booleans(),
)
def test_the_slope_is_the_margins_derivative(seed, outputs, question, sides, grouped, sparse):
    own, others = sides[0], sides[1] * (question == "sufficient" and outputs > 1)
    random, count = np.random.default_rng(seed), own + others
    ends = random.normal(size=(2, 1, count, 6)) * ([0, 1, 0, 0, 1, 0] if sparse else 1)
    pairs = Pairs(np.array([1]), *ends, np.full(count, 1 / count), np.arange(count) < own)
    gate_map = GateMap(np.array([0, 1, 0, 2, 1, 2]) if grouped else None, None, None)
    model = random_net(seed, [6, 5, outputs], "tanh").model()
    target = target_type(question, model.is_number)
    problem = compacted(pose(NumpyBackend(model), target, pairs, gate_map))
    assert problem.size == [[6, 2], [3, 1]][grouped][sparse]
    batch = problem.batch(np.zeros(2, int), np.array([0.01, 5]))
    gate, direction = random.random((2, 2, problem.size))
    ahead, behind = (batch.tangent(gate + step * direction).margin for step in (1e-6, -1e-6))
    slope = np.vecdot(batch.tangent(gate).slope, direction)
    np.testing.assert_allclose(slope, (ahead - behind) / 2e-6, rtol=1e-5, atol=1e-7)


def test_a_cohort_also_bounds_the_choice_against_the_best_rival():
    net = random_net(0, [20, 16, 6], scale=3)
    X, y = labelled(net, 0, 300)
    result = quietly(net.model(), X, y, epsilon=0.2, reference="cohort")

    def second_loss(x, label):
        logits = net.logits(x)
        own, rivals = logits[:, label], np.delete(logits, label, axis=1)
        wanted = np.log1p(np.exp(rivals - own[:, None]).sum(axis=1))[y == label]
        unwanted = np.log1p(np.exp(own - rivals.max(axis=1)))[y != label]
        return (wanted.mean() + unwanted.mean()) / 2

    for label in result.labels:
        assert second_loss(X * result.gate(label), label) <= second_loss(X, label) + 0.2 + 1e-12
