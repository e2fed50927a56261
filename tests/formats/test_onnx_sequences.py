"""Recurrent layers and attention in ONNX files, against PyTorch and ONNX's reference runtime."""

import numpy as np
import onnx
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from onnx.reference import ReferenceEvaluator
from torch import nn
from torch.nn import functional

import dimer
from tests.formats import onnx_graphs
from tests.formats.compare import assert_same, assert_same_on_torch
from tests.formats.onnx_graphs import node
from tests.formats.torch_models import Function, export

pytestmark = pytest.mark.filterwarnings(
    "ignore::DeprecationWarning",
    "ignore::UserWarning",
    "ignore::FutureWarning",
    "ignore::torch.jit.TracerWarning",
)
SHAPE = (6, 4)
# A batch of 1, and one of the same length as another axis, hide where the examples lie.
BATCHES = [None, 1, 2, 6]


def every_output(x, layer):
    y, states = layer(x if layer.batch_first else x.transpose(0, 1))
    y = y if layer.batch_first else y.transpose(0, 1)
    states = torch.cat(states, 2) if isinstance(states, tuple) else states
    return torch.cat([y.flatten(1), y[:, -1], states[-1], states.transpose(0, 1).flatten(1)], 1)


@settings(max_examples=20)
@given(
    kind=st.sampled_from([nn.LSTM, nn.GRU, nn.RNN]),
    options=st.fixed_dictionaries(
        {"num_layers": st.integers(1, 2)}
        | dict.fromkeys(["bias", "batch_first", "bidirectional"], st.booleans())
    ),
    batch=st.sampled_from(BATCHES),
    opset=st.sampled_from([11, 17]),
)
def test_any_recurrent_module_matches(kind, options, batch, opset, tmp_path_factory):
    torch.manual_seed(0)
    module = Function(every_output, kind(4, 3, **options))
    path = tmp_path_factory.mktemp("model") / "model.onnx"
    loaded = dimer.load_model(export(module, SHAPE, path, batch=batch, opset_version=opset))
    assert_same(loaded, module)
    assert_same_on_torch(loaded)


def pooled_over_time(x, layer, score):
    y = layer(x.transpose(0, 1))[0]
    return (score(y).softmax(0) * y).sum(0)


def cases():
    torch.manual_seed(0)
    future = torch.ones(6, 6, dtype=torch.bool).triu(1)
    block = nn.TransformerEncoderLayer(4, 2, 8, activation="gelu", norm_first=True)
    return [
        Function(every_output, nn.LSTM(4, 3, 2, batch_first=True, bidirectional=True)),
        Function(pooled_over_time, nn.GRU(4, 3), nn.Linear(3, 1)),
        Function(
            lambda x, f: torch.cat(f(x[:, :3], x, x.tanh()), 2),
            nn.MultiheadAttention(4, 2, batch_first=True),
        ),
        Function(
            lambda x, f: f(x, x, x, attn_mask=future)[0],
            nn.MultiheadAttention(4, 2, batch_first=True),
        ),
        Function(lambda x, f: f(x), nn.TransformerEncoderLayer(4, 2, 8, batch_first=True)),
        Function(lambda x, f: f(x.transpose(0, 1), future).transpose(0, 1), block),
        Function(
            lambda x: functional.scaled_dot_product_attention(*[x[:, None]] * 3, is_causal=True)
        ),
        Function(lambda x: (x @ x.transpose(1, 2)).masked_fill(future, -torch.inf).softmax(2)),
    ]


@pytest.mark.parametrize(
    "dynamo, batch, opset",
    [
        *((False, batch, 17) for batch in BATCHES),
        (False, None, 14),
        (True, None, 20),
        (True, 1, 23),
    ],
)
def test_attention_and_its_kin_match(dynamo, batch, opset, tmp_path):
    def side_by_side(x, *parts):
        return torch.cat([part(x).flatten(1) for part in parts], 1)

    # For any number of examples, the newer exporter takes seconds over each recurrent layer.
    module = Function(side_by_side, *cases()[2 if dynamo and batch is None else 0 :])
    path = tmp_path / "model.onnx"
    export(module, SHAPE, path, dynamo=dynamo, batch=batch, opset_version=opset)
    assert_same(dimer.load_model(path), module)


def loaded_from(model, folder):
    onnx.save(model, folder / "model.onnx")
    return dimer.load_model(folder / "model.onnx")


def assert_as_reference(model, folder):
    loaded = loaded_from(model, folder)
    x = np.random.default_rng(1).normal(size=(3, *loaded.input_shape)).astype(np.float32)
    (expected,) = ReferenceEvaluator(model).run(None, {"x": x})
    np.testing.assert_allclose(loaded.predict(x), expected, atol=1e-5)


def recurrent_graph(operator, inputs="x w r b", directions=1, **attributes):
    rng = np.random.default_rng(0)
    width = 3 * {"LSTM": 4, "GRU": 3, "RNN": 1}[operator]
    shapes = {"w": (width, 4), "r": (width, 3), "b": (2 * width,), "p": (9,), "h": (1, 3)}
    arrays = {name: rng.normal(size=(directions, *shape)) for name, shape in shapes.items()}
    nodes = [node(operator, inputs, hidden_size=3, layout=1, name="it", **attributes)]
    return onnx_graphs.model(SHAPE, nodes, lengths=[2], **arrays)


@pytest.mark.parametrize(
    "operator, attributes", [("LSTM", {}), ("GRU", {}), ("GRU", {"linear_before_reset": 1})]
)
def test_the_layout_with_the_examples_first_matches(operator, attributes, tmp_path):
    assert_as_reference(recurrent_graph(operator, **attributes), tmp_path)


def test_sequences_of_the_full_length_are_reversed(tmp_path):
    nodes = [
        node("Transpose", "x", "t", perm=[1, 0, 2]),
        node("Shape", "x", "n", end=1),
        node("Expand", "six n", "lengths"),
        node("ReverseSequence", "t lengths", "r"),
        node("Transpose", "r", perm=[1, 0, 2]),
    ]
    assert_as_reference(onnx_graphs.model(SHAPE, nodes, six=[6]), tmp_path)


def test_a_reversed_layer_with_its_own_activations_matches_a_loop(tmp_path):
    names = ["HardSigmoid", "LeakyRelu"]
    options = {"activation_alpha": [0.3, 0.1], "activation_beta": [0.4], "direction": "reverse"}
    model = recurrent_graph("GRU", "x w r", activations=names, **options)
    w, r = (onnx.numpy_helper.to_array(t)[0] for t in model.graph.initializer if t.name in "wr")
    x = np.random.default_rng(1).normal(size=SHAPE)
    expected = np.zeros((7, 3))
    for t in reversed(range(6)):
        h = expected[t + 1]
        keep, reset = np.clip(0.3 * (w[:6] @ x[t] + r[:6] @ h) + 0.4, 0, 1).reshape(2, 3)
        new = w[6:] @ x[t] + r[6:] @ (reset * h)
        expected[t] = keep * h + (1 - keep) * np.maximum(new, 0.1 * new)
    found = loaded_from(model, tmp_path).predict(x[None])
    np.testing.assert_allclose(found[0, :, 0], expected[:6], atol=1e-6)


@pytest.mark.parametrize(
    "shape, inputs, attributes",
    [
        ((2, 6, 4), "x x x", {"is_causal": 1}),
        ((2, 6, 4), "x x x added", {"scale": 0.3}),
        ((6, 8), "x half half allowed", {"q_num_heads": 4, "kv_num_heads": 2}),
    ],
)
def test_the_attention_operator_matches(shape, inputs, attributes, tmp_path):
    rng = np.random.default_rng(0)
    arrays = {"w": rng.normal(size=(shape[-1], 4)), "added": rng.normal(size=(2, 6, 6))}
    nodes = [node("MatMul", "x w", "half"), node("Attention", inputs, **attributes)]
    model = onnx_graphs.model(shape, nodes, opset=23, allowed=np.tri(6, k=2) > 0, **arrays)
    assert_as_reference(model, tmp_path)


@pytest.mark.parametrize(
    "inputs, attributes, message",
    [
        ("x w r b - - - p", {}, "peephole"),
        ("x w r b - h", {}, "initial state"),
        ("x w r b lengths", {}, "sequence lengths"),
        ("x w r b", {"clip": 1.0}, "clip"),
        ("x w r b", {"input_forget": 1}, "input_forget"),
        ("x w r b", {"activations": ["Sigmoid", "Tanh", "Relu"]}, "different activations"),
    ],
)
def test_what_would_give_another_output_is_refused_by_name(inputs, attributes, message, tmp_path):
    with pytest.raises(dimer.DimerError, match=f"'it'.*{message}"):
        loaded_from(recurrent_graph("LSTM", inputs, **attributes), tmp_path)


@pytest.mark.parametrize("batch", [None, 6])
@pytest.mark.parametrize(
    "module",
    [
        Function(lambda x, f: f(x)[0], nn.LSTM(4, 3)),
        Function(lambda x, f: f(x, x, x)[0], nn.MultiheadAttention(4, 2)),
        Function(lambda x: x.transpose(0, 1).softmax(1).transpose(0, 1)),
        Function(lambda x: x.transpose(0, 1).reshape(-1, 24)),
    ],
)
def test_a_layer_that_runs_along_the_examples_is_refused(module, batch, tmp_path):
    with pytest.raises(dimer.DimerError, match="mixes the examples"):
        dimer.load_model(export(module, SHAPE, tmp_path / "model.onnx", batch=batch))


def _moved_at_random(rng, shape):
    """A random operator: its name, constant inputs and attributes, and the shape that it gives."""
    axis = int(rng.integers(len(shape)))
    x = np.empty(shape)
    order = rng.permutation(len(shape)).tolist()
    merged = [*shape[:axis], -1, *shape[axis + 2 :]]
    split = [*shape[:axis], 2, -1, *shape[axis + 1 :]] if shape[axis] % 2 == 0 else merged
    weights = rng.normal(size=[n if rng.random() < 0.3 else 1 for n in shape][axis:])
    choices = [
        *[("Transpose", [], {"perm": order}, x.transpose(order))] * 3,
        ("Reshape", [merged], {}, x.reshape(merged)),
        ("Reshape", [split], {}, x.reshape(split)),
        ("Unsqueeze", [[axis]], {}, np.expand_dims(x, axis)),
        ("Softmax", [], {"axis": axis - len(shape)}, x),
        ("Mul", [weights], {}, x),
        ("MatMul", [rng.normal(size=(shape[-1], shape[-1]))], {}, x),
        ("Gather", [[[0], [-1]]], {"axis": axis}, x.take([[0], [-1]], axis)),
    ]
    if len(shape) > 1:
        choices.append(("ReduceSum", [[axis]], {"keepdims": 0}, x.sum(axis)))
        choices.append(("Gather", [-1], {"axis": axis}, x.take(-1, axis)))
    *choice, y = choices[rng.integers(len(choices))]
    return *choice, y.shape


@pytest.mark.parametrize("batch", [1, 2, 3])
def test_wherever_the_examples_are_moved_the_output_is_right_or_refused(batch, tmp_path):
    accepted = 0
    for seed in range(120):
        rng = np.random.default_rng(seed)
        shape = (batch, 2, 3)
        nodes, arrays, name = [], {"rows": [batch, -1]}, "x"
        for step in range(4):
            operator, constants, attributes, shape = _moved_at_random(rng, shape)
            arrays |= {f"c{step}": constant for constant in constants}
            inputs = f"{name} c{step}" if constants else name
            name = f"v{step}"
            nodes.append(node(operator, inputs, name, **attributes))
        if batch not in shape:
            continue
        order = np.roll(range(len(shape)), -shape.index(batch)).tolist()
        nodes += [node("Transpose", name, "t", perm=order), node("Reshape", "t rows", "r")]
        nodes.append(node("Tanh", "r"))
        model = onnx_graphs.model((2, 3), nodes, **arrays)
        model.graph.input[0].type.tensor_type.shape.dim[0].dim_value = batch
        try:
            loaded = loaded_from(model, tmp_path)
        except dimer.DimerError:
            assert batch > 1, "one example cannot be mixed with another"
            continue
        accepted += 1
        x = rng.normal(size=(batch, 2, 3)).astype(np.float32)
        (expected,) = ReferenceEvaluator(model).run(None, {"x": x})
        np.testing.assert_allclose(loaded.predict(x), expected, atol=1e-5)
    assert accepted >= 20
