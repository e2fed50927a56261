"""The compiled ways from gates to outputs and back, against plain NumPy on the whole network."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from dimer.data.dataset import Dataset
from dimer.extraction.compact import Compaction
from dimer.extraction.folded import Folded
from dimer.problem.gates import Gates, gate_map_for
from dimer.problem.problem import Pairs, pose
from tests.extraction.nets import random_net


@given(st.integers(0, 10**6), st.sampled_from([0.15, 1.0]), st.booleans(), st.integers(1, 3))
def test_outputs_and_slopes_equal_the_whole_networks(seed, changing, grouped, pairs):
    random, inputs = np.random.default_rng(seed), 60
    model = random_net(seed, [inputs, 9, 3]).model()
    baseline = random.normal(size=(1, 1, inputs))
    change = random.normal(size=(4, pairs, inputs)) * (random.random((4, 1, inputs)) < changing)
    group = np.arange(inputs) // 2 if grouped else np.arange(inputs)
    gate_map, _ = gate_map_for(Gates(groups=group if grouped else None), Dataset(change[0]).axes)
    weight = np.full(pairs, 1 / pairs)
    given = Pairs(np.arange(4) % 3, baseline + change, baseline, weight, weight > 0)
    whole = pose(model, "sufficient", given, gate_map)
    compaction = Compaction(whole)
    problem, task = compaction.problem, random.integers(0, 4, 7)
    numbers = np.tile(np.arange(whole.ends.size), (4, 1))
    numbers = (numbers if compaction._gates is None else compaction._gates)[task]
    gate = random.random(numbers.shape) * (random.random(numbers.shape) < 0.7)
    every = np.zeros((7, whole.ends.size))
    np.put_along_axis(every, numbers, gate, axis=1)

    def outputs(gates):
        x = baseline + gates[:, None, group] * change[task]
        return model.forward(x.reshape(-1, inputs)).reshape(7, pairs, -1)

    lanes = problem.lanes(task, np.full(7, 0.1))
    way = random.normal(size=gate.shape)
    step = np.zeros(every.shape)
    np.put_along_axis(step, numbers, 1e-7 * way, axis=1)
    ahead, behind = (
        lanes.margin(problem.target.standing(task, outputs(every + s))[0]) for s in (step, -step)
    )
    for dtype, tolerance in ((np.float64, 1e-5), (np.float32, 1e-3)):
        folds = isinstance(problem.route(gate.astype(dtype))[1], Folded)
        assert folds == (dtype == np.float32 and changing < 1)
        found = problem.outputs(task, gate.astype(dtype))
        np.testing.assert_allclose(found, outputs(every), atol=tolerance)
        slope = lanes.tangent(gate.astype(dtype)).slope
        np.testing.assert_allclose(np.vecdot(slope, way), (ahead - behind) / 2e-7, atol=tolerance)
