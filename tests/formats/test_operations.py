"""Lambdas declared as operations, the operations that join outputs, and what a file leaves open."""

import keras
import numpy as np
import onnx
import pytest
import torch
from keras import layers, ops
from onnx.reference import ReferenceEvaluator

import dimer
from tests.formats import onnx_graphs
from tests.formats.keras_models import functional, randomized, reloaded
from tests.network.test_torch import Custom, assert_matches

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")
X = np.random.default_rng(0).normal(size=(3, 6, 4)).astype(np.float32)


def with_lambda(function, inputs=1):
    def body(x):
        xs = [layers.Dense(4, "softplus")(x) for _ in range(inputs)]
        return layers.Lambda(function, name="f")(xs if inputs > 1 else xs[0])

    return randomized(functional((6, 4), body))


@pytest.mark.parametrize("form", ["keras", "h5"])
@pytest.mark.parametrize(
    ("function", "inputs", "declared"),
    [
        (lambda x: ops.sum(x, 2, True), 1, ("Sum", {"axis": 2, "keepdims": True})),
        (lambda x: ops.logsumexp(x, -1), 1, ("tf.math.reduce_logsumexp", {"axis": -1})),
        (lambda x: ops.flip(x, (1, 2)), 1, ("flip", {"axis": [1, 2]})),
        (lambda x: x[:, 1:-1], 1, ("getitem", {"key": np.s_[:, 1:-1]})),
        (lambda x: x * 3, 1, ("Multiply", {"y": 3})),
        (ops.log1p, 1, "log1p"),
        (ops.log1p, 1, "signed_log1p"),
        (lambda xs: ops.logaddexp(*xs), 2, "LogAddExp"),
        (lambda xs: xs[0] / xs[1], 2, "divide"),
        (lambda xs: ops.stack(xs, 1), 2, ("stack", {"axis": 1})),
    ],
)
def test_a_lambda_is_declared_as_an_operation(function, inputs, declared, form, tmp_path):
    net = with_lambda(function, inputs)
    model = reloaded(net, tmp_path, form, custom_layers={"f": declared})
    np.testing.assert_allclose(model.predict(X), net(X).detach(), rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize(
    ("declared", "message"),
    [
        ("Summ", "'Summ', which is no layer or operation"),
        (("sum", {"axes": 2}), "no setting 'axes'"),
        (("Rescaling", {"scale": 2, "ofset": 1}), "no setting 'ofset'"),
        ("flip", "takes 'x', 'axis'"),
        ("sum", "mixes the examples"),
    ],
)
def test_a_faulty_declaration_is_refused(declared, message, tmp_path):
    with pytest.raises(dimer.DimerError, match=message):
        reloaded(with_lambda(lambda x: x), tmp_path, custom_layers={"f": declared})


def test_keras_joins_counts_with_logsumexp(tmp_path):
    net = functional((6, 4), lambda x: ops.logaddexp(ops.logsumexp(x, 1), x[:, 0]))
    found = reloaded(net, tmp_path).predict(300 * X)
    np.testing.assert_allclose(found, net(300 * X).detach(), rtol=1e-5)


@pytest.mark.parametrize("name", ["LogSumExp", "LogSum", "L1", "SumSquare"])
def test_onnx_reductions(name, tmp_path):
    node = onnx.helper.make_node(f"Reduce{name}", ["x"], ["y"], axes=[1], keepdims=0)
    ends = [onnx.helper.make_tensor_value_info("x", 1, [None, 6, 4])], [onnx_graphs.tensor("y")]
    opsets = [onnx.helper.make_opsetid("", 13)]
    proto = onnx.helper.make_model(onnx.helper.make_graph([node], "g", *ends), opset_imports=opsets)
    onnx.save(proto, tmp_path / "m.onnx")
    x = np.abs(X) if name == "LogSum" else X
    (wanted,) = ReferenceEvaluator(proto).run(None, {"x": x})
    model = dimer.load_model(tmp_path / "m.onnx")
    np.testing.assert_allclose(model.predict(x), wanted, rtol=1e-5)
    with pytest.raises(dimer.DimerError, match=r"classes=|regression head"):
        dimer.extract(model, x, reference="example")


@pytest.mark.parametrize(
    "forward",
    [
        lambda s, x: (400 * x).logsumexp(dim=2),
        lambda s, x: torch.logaddexp(x, x.flip(1)) + torch.logaddexp(x, x),
        lambda s, x: x.expm1() + (x * x + 1).log2() - (x * x + 2).log10(),
    ],
)
def test_pytorch_gives_the_same_values_and_gradients(forward):
    assert_matches(Custom(forward), (3, 4))


def test_certify_names_what_it_cannot_bound_in_a_logsumexp():
    model = dimer.from_torch(Custom(lambda s, x: x.logsumexp(1)), (3,))
    result = dimer.extract(model, [[3.0, 1.0, 0.0]], epsilon=0.1)
    with pytest.raises(dimer.DimerError, match=r"no bound rule.*exponential"):
        dimer.certify(model, result)


def test_only_a_loss_for_classes_settles_bare_outputs(tmp_path):
    net = functional((4,), layers.Dense(3))
    with pytest.raises(dimer.DimerError, match=r"readout.*classes="):
        reloaded(net, tmp_path).check_labels(None)
    net.compile("adam", keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    model = reloaded(net, tmp_path)
    model.check_labels(None)
    assert model.head == "logits"


def test_a_keras_profile_keeps_its_softmax_in_a_readout(tmp_path):
    net = functional((6, 4), lambda x: layers.Softmax()(layers.Flatten()(layers.Conv1D(1, 1)(x))))
    found = reloaded(net, tmp_path).readout(np.s_[2:4]).predict(X)[:, 0]
    np.testing.assert_allclose(found, net(X)[:, 2:4].sum(1).detach(), atol=1e-6)
