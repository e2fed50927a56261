"""The engine in PyTorch against the one in NumPy, and both against graphs that are not pruned."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn

from dimer import DimerError, Model, from_torch
from dimer.network import ACTIVATIONS, INPUT, RULES, Builder
from dimer.network.engine.program import Program
from dimer.network.layers.rules import INTERNAL
from tests.network.nets import STEPS, random_graph, random_rows
from tests.network.test_torch import Custom, recurrent


def assert_engines_agree(model, x, tolerance=2e-3):
    wanted, pullback = model.linearize(x)
    g = np.random.default_rng(0).normal(size=wanted.shape)
    engine, rows = model.on("cpu"), torch.tensor(x, dtype=torch.float32)
    with torch.no_grad():
        y, back = engine.linearize(rows)
    for found, right in (
        (engine.forward(rows), wanted),
        (y, wanted),
        (back(torch.tensor(g, dtype=torch.float32)), pullback(g)),
        (back(torch.tensor(2 * g, dtype=torch.float32)), pullback(2 * g)),
    ):
        assert found.dtype == torch.float32 and not found.requires_grad
        np.testing.assert_allclose(found, right, atol=tolerance * (1e-3 + np.abs(right).max()))


def assert_stays_on_the_device(model):
    """A meta tensor has no values, so any transfer to the host or branch on one would raise."""
    x = torch.empty((3, np.prod(model.input_shape)), device="meta")
    y, back = model.on("meta").linearize(x)
    assert y.is_meta and back(y).is_meta and back(y).shape == x.shape


@pytest.mark.parametrize("kind", sorted({*RULES, *ACTIVATIONS} - {*INTERNAL}))
def test_every_kind_runs_in_torch(kind):
    for seed in range(4):
        model = Model(random_graph([kind], seed))
        assert_engines_agree(model, random_rows(model))
    assert_stays_on_the_device(model)


@pytest.mark.parametrize(
    "step",
    [
        lambda b, x: b.pool(x, "max", 3, strides=2, padding=[(2, 1)], dilation=2),
        lambda b, x: b.pool(x, "avg", 3, strides=1, padding=[(0, 2)], dilation=2),
        lambda b, x: b.reduce(x, "max", [0]),
        lambda b, x: b.merge("maximum", [x, b.activation(x, "square")]),
        lambda b, x: b.pool(b.reshape(x, (2, 3, 2, 2)), "max", 2, padding="same"),
        lambda b, x: b.conv(b.reshape(x, (2, 3, 2, 2)), np.ones((2, 2, 1, 2, 3)), padding="same"),
        *(lambda b, x, f=f: b.activation(x, f) for f in ("relu", "sqrt", "signed_log1p", "abs")),
    ],
)
def test_ties_and_zeros_of_one_hot_input_go_the_same_way(step):
    b = Builder((6, 4))
    x = np.eye(4)[np.random.default_rng(0).integers(4, size=(5, 6))].reshape(5, -1)
    assert_engines_agree(Model(b.graph(step(b, INPUT)), head="regression"), x)


def test_an_autograd_model_runs_on_the_device_asked():
    torch.manual_seed(0)
    model = from_torch(recurrent(lambda z: z.softmax(1)), (5, 4))
    assert model.device == "cpu"
    for view in (model, model.readout([1, -1, 0])):
        assert_engines_agree(view, random_rows(model, 1))
        assert_stays_on_the_device(view)
    parts = {"out": nn.Linear(3, 2), "loose": torch.ones(3)}
    net = Custom(lambda s, x: s.out(x.sin() * s.loose), **parts)
    assert_stays_on_the_device(from_torch(net, (3,)).readout(1))


@pytest.mark.parametrize("device", ["cuda:99", "gpu", "xla", 1.5])
def test_an_absent_device_is_named(device):
    with pytest.raises(DimerError, match=f"device='?{device}.*device='cpu'"):
        Model(random_graph([])).on(device)


@settings(max_examples=150)
@given(st.lists(st.sampled_from([*STEPS, "conv", "conv"]), min_size=1, max_size=4), st.integers(0))
def test_a_pruned_readout_equals_the_whole_graph(kinds, seed):
    rng = np.random.default_rng(seed)
    b = Builder((23, 3) if seed % 2 else (7, 6, 2))
    x = b.affine(INPUT, 0.5)
    for kind in kinds:
        x = STEPS[kind](b, x, rng)
    graph, shape = b.graph(x), b.shape(x)
    weights = np.zeros(shape)
    starts = rng.integers(shape)
    box = tuple(slice(a, a + rng.integers(1, 7), rng.integers(1, 4)) for a in starts)
    weights[box] = rng.normal(size=weights[box].shape)
    model = Model(graph, head="regression").readout(weights)
    rows = random_rows(model)
    y, pullback = Program(graph, rows.dtype).linearize(rows)
    number, back = model.linearize(rows)
    np.testing.assert_allclose(number[:, 0], y @ weights.ravel(), atol=1e-8)
    wanted = pullback(np.tile(weights.ravel(), (4, 1)))
    np.testing.assert_allclose(back(np.ones((4, 1))), wanted, atol=1e-8)


def test_a_position_costs_only_what_it_depends_on():
    b, kernel = Builder((1000, 2)), np.ones((3, 2, 2))
    x = b.conv(b.conv(INPUT, kernel, padding="same"), kernel, padding="same", dilation=10)
    x = b.merge("add", [x, b.conv(b.activation(x, "relu"), kernel, padding="same", dilation=10)])
    model = Model(b.graph(x))
    one = model.readout((500, 0))
    # One filter at 1 place, two at 3 places and two at 5, each with 6 weights; and the readout.
    assert (model.work, one.work) == (3 * 1000 * 12, 6 + 3 * 12 + 5 * 12 + 1)
    assert one.batch_size > 4 * model.batch_size
    assert_engines_agree(one, random_rows(one))


@given(st.data())
def test_any_convolution_along_a_sequence_in_float32(data):
    """Wide ones go by Winograd's method in NumPy; thin ones have their own gradient in torch."""
    window, gap = data.draw(st.sampled_from([1, 2, 3, 5, 8, 11, 41])), data.draw(st.integers(1, 5))
    channels, filters = (data.draw(st.sampled_from(n)) for n in ([1, 4, 5, 32, 96], [24, 64]))
    span = (window - 1) * gap + 1
    padding, length = (
        data.draw(st.tuples(*[st.integers(0, span)] * 2)),
        data.draw(st.integers(0, 300)),
    )
    rng, lift = np.random.default_rng(0), [1] * data.draw(st.booleans())
    b, kernel = (
        Builder((*lift, span + length, channels)),
        rng.normal(size=(*lift, window, channels, filters)),
    )
    geometry = {"padding": [0] * len(lift) + [padding], "dilation": gap}
    model = Model(
        b.graph(b.conv(INPUT, kernel, rng.normal(size=filters), **geometry)), head="track"
    )
    x = random_rows(model, 2)
    wanted, pullback = model.linearize(x)
    y, back = model.linearize(x.astype(np.float32))
    for found, right in ((y, wanted), (back(wanted), pullback(wanted))):
        np.testing.assert_allclose(found, right, atol=1e-5 * np.abs(right).max())
    assert_engines_agree(model, x, 1e-5)
