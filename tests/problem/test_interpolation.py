"""The way from gates to outputs and back, against the inputs written out in full."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from dimer.network.backend import NumpyBackend
from dimer.problem.gates import GateMap
from dimer.problem.problem import Pairs, pose
from dimer.problem.reductions import compacted
from dimer.problem.targets import KeepLabel
from tests.nets import random_net


@given(st.integers(0, 10**6), st.sampled_from([0.15, 1.0]), st.booleans(), st.integers(1, 3))
def test_outputs_and_slopes_equal_the_whole_networks(seed, changing, grouped, pairs):
    random = np.random.default_rng(seed)
    inputs = 60
    model = random_net(seed, [inputs, 9, 3]).model()
    baseline = random.normal(size=(1, 1, inputs))
    change = random.normal(size=(4, pairs, inputs)) * (random.random((4, 1, inputs)) < changing)
    group = np.arange(inputs) // 2 if grouped else np.arange(inputs)
    weight = np.full(pairs, 1 / pairs)
    given = Pairs(np.arange(4) % 3, baseline + change, baseline, weight, weight > 0)
    gate_map = GateMap(group if grouped else None, None, None)
    whole = pose(NumpyBackend(model), KeepLabel, given, gate_map)
    problem = compacted(whole)
    kept = problem.interpolation.kept
    assert (kept is None) == (changing == 1)

    task = random.integers(0, 4, 7)
    numbers = np.tile(np.arange(whole.size), (7, 1)) if kept is None else kept[task]
    gate = random.random(numbers.shape) * (random.random(numbers.shape) < 0.7)
    way = random.normal(size=gate.shape)
    batch = problem.batch(task, np.full(7, 0.1))

    def outputs(gates):
        every = np.zeros((7, whole.size))
        np.put_along_axis(every, numbers, gates, axis=1)
        x = baseline + every[:, None, group] * change[task]
        return model.forward(x.reshape(-1, inputs)).reshape(7, pairs, -1)

    def margin(gates):
        return batch.margin(problem.target.achieved(task, outputs(gates)).value)

    derivative = (margin(gate + 1e-7 * way) - margin(gate - 1e-7 * way)) / 2e-7
    for dtype, tolerance in ((np.float64, 1e-5), (np.float32, 1e-3)):
        found = problem.outputs(task, gate.astype(dtype))
        np.testing.assert_allclose(found, outputs(gate), atol=tolerance)
        slope = batch.tangent(gate.astype(dtype)).slope
        np.testing.assert_allclose(np.vecdot(slope, way), derivative, atol=tolerance)
