import pickle

import joblib
import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, softmax

from dimer import Dataset, DimerError, genomics
from dimer.network import INPUT, Builder, Model
from tests.network.nets import random_graph, random_rows

RNG = np.random.default_rng(0)
HIDDEN, TOP = RNG.normal(size=(16, 5)), RNG.normal(size=(5, 3))
X = RNG.normal(size=(6, 4, 4))
SCORES = np.tanh(X.reshape(6, 16) @ HIDDEN) @ TOP
TRACKS = {"track": ["GATA1", "GATA2", "TAL1", "CTCF"], "offset": [-200, -100, 0, 100]}


def net(top=TOP, end=lambda b, x: x, **options):
    b = Builder((4, 4))
    x = b.activation(b.dense(b.flatten(INPUT), HIDDEN), "tanh", name="hidden")
    return Model(b.graph(end(b, b.dense(x, top, name="scores"))), **options)


def sigmoid(b, x):
    return b.activation(x, "sigmoid", name="out")


@pytest.mark.parametrize(
    ("end", "head", "output"),
    [
        (lambda b, x: x, "logits", SCORES),
        (lambda b, x: b.softmax(x), "softmax", softmax(SCORES, 1)),
        (lambda b, x: b.flatten(b.softmax(b.reshape(x, (1, 3)))), "softmax", softmax(SCORES, 1)),
        (lambda b, x: b.softmax(x, log=True), "log_softmax", np.log(softmax(SCORES, 1))),
        (sigmoid, "sigmoids", expit(SCORES)),
    ],
)
def test_heads_share_their_logits(end, head, output):
    model = net(end=end)
    assert model.head == head
    np.testing.assert_allclose(model.predict(X), output)
    np.testing.assert_array_equal(model.logits(X), net().logits(X))


def test_one_sigmoid_is_a_softmax_over_zero_and_its_logit():
    two = net(TOP[:, :2] * [0, 1], lambda b, x: b.softmax(x))
    x, g = X.reshape(6, 16), SCORES[:, :2]
    for one in (
        net(TOP[:, 1:2], sigmoid),
        net(TOP[:, 1:2], classes=[0, 1]),
        net(end=sigmoid).task(1),
    ):
        assert one.classes == [0, 1]
        np.testing.assert_array_equal(one.logits(X), two.logits(X))
        np.testing.assert_array_equal(one.linearize(x)[1](g), two.linearize(x)[1](g))


def test_averaged_sigmoids_are_read_as_a_probability():
    model = net(end=lambda b, x: b.reduce(sigmoid(b, x), "avg", [0]))
    np.testing.assert_allclose(softmax(model.logits(X), 1)[:, 1], expit(SCORES).mean(1))


def test_huge_margins_do_not_overflow():
    for end in (sigmoid, lambda b, x: b.softmax(x), lambda b, x: b.softmax(x, log=True)):
        assert np.isfinite(net(800 * TOP, end).predict(X.astype(np.float32))).all()


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (net(end=sigmoid), r"'out', has 3 separate sigmoids.*task\(i\)"),
        (net(TOP[:, :1]), "'scores', is a regression head.*classes="),
        (net(end=lambda b, x: b.activation(x, "relu", name="out")), "'out'.*head='logits'"),
        (net(end=lambda b, x: b.dense(b.reshape(x, (3, 1)), [[1, 2]], name="out")), "'out'.*track"),
    ],
)
def test_other_heads_predict_but_do_not_classify(model, message):
    assert len(model.predict(X)) == 6
    with pytest.raises(DimerError, match=message):
        model.classify(X)


def test_ways_round_a_regression_head_work():
    assert net(TOP[:, :1]).replace(classes=["no", "yes"]).head == "logit"
    clipped = net(end=lambda b, x: b.activation(x, "relu")).replace(head="logits")
    assert clipped.classify(X).tolist() == np.maximum(SCORES, 0).argmax(1).tolist()


def test_restrict_is_a_softmax_over_those_classes():
    pair = net(classes=["a", "b", "c"]).restrict(["c", "a"])
    assert pair.classes == ["c", "a"]
    np.testing.assert_allclose(pair.predict(X), softmax(SCORES[:, [2, 0]], 1))


def test_task_by_name():
    model = net(end=sigmoid, classes=["GATA1", "TAL1", "CTCF"])
    np.testing.assert_allclose(model.task("CTCF").predict(X), expit(SCORES[:, 2:]))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: net(classes=["a", "b"]), "3 distinct"),
        (lambda: net(classes="abc"), "3 distinct"),
        (lambda: net(classes=[1, 1, 2]), "3 distinct"),
        (lambda: net(head="softmax"), "makes it 'logits'"),
        (lambda: net().class_index("1"), "classes="),
        (lambda: net().restrict([1, 1]), "distinct"),
        (lambda: net(end=sigmoid).task(3), "0 to 2"),
        (lambda: net(end=lambda b, x: b.softmax(x)).task(0), "restrict"),
        (lambda: net().activations(X, "hiden"), "'hidden', 'scores'"),
        (lambda: net().predict(X[0]), r"X\[None\]"),
        (lambda: net().predict(X.reshape(6, 2, 8)), r"\(2, 8\).*\(4, 4\)"),
        (lambda: net().predict(np.where(X[2, 1, 3] == X, np.nan, X)), "example 2 at row 1, col 3"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(DimerError, match=message):
        call()


@pytest.mark.parametrize(
    "given",
    [
        X.tolist(),
        X[:, None],
        X[..., None],
        X.reshape(6, 16),
        pd.DataFrame(X.reshape(6, 16)),
        Dataset(X),
    ],
    ids=["list", "first", "last", "flat", "frame", "dataset"],
)
def test_inputs_may_be_flat_or_have_axes_of_length_one(given):
    np.testing.assert_allclose(net().logits(given), SCORES)


def test_no_examples_give_no_rows():
    assert net().predict(X[:0]).shape == (0, 3)


def test_names_decide_the_order_where_shapes_cannot():
    model, data = net(input_axes=TRACKS), Dataset(X, axes=TRACKS)
    shuffled = Dataset(X[:, ::-1], axes=TRACKS | {"track": TRACKS["track"][::-1]})
    for given in (
        data,
        data.transpose("offset", "track"),
        shuffled.transpose("offset", "track"),
        X,
    ):
        np.testing.assert_allclose(model.logits(given), SCORES)
    turned = model.for_axes(data.transpose("offset", "track").axes)
    gradient = turned.linearize(X.mT.reshape(6, 16))[1](SCORES).reshape(6, 4, 4)
    wanted = model.linearize(X.reshape(6, 16))[1](SCORES).reshape(6, 4, 4)
    np.testing.assert_allclose(gradient.mT, wanted)
    np.testing.assert_allclose(turned.logits(shuffled), SCORES)
    assert turned.layer_names == ["hidden", "scores"]


def test_other_bins_than_the_model_was_trained_on_are_refused():
    with pytest.raises(DimerError, match=r"'offset'.*Missing: -200"):
        net(input_axes=TRACKS).predict(Dataset(X, axes=TRACKS | {"offset": [-100, 0, 100, 200]}))


def test_activations_and_costs():
    model = net()
    np.testing.assert_allclose(model.activations(X, "hidden"), np.tanh(X.reshape(6, 16) @ HIDDEN))
    assert (model.work, model.is_linear) == (16 * 5 + 5 * 3, False)
    assert Model(random_graph(["conv", "avg_pool", "affine"])).is_linear


def test_pickle_and_hash_do_not_change_with_use():
    model = Model(random_graph(["conv", "relu", "max_pool"]))
    before, x = joblib.hash(model), random_rows(model)
    logits = model.linearize(x)[0]
    assert joblib.hash(model) == before
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).forward(x), logits)


def test_repr_shows_layers_shapes_head_and_classes():
    lines = [" ".join(line.split()) for line in repr(net(classes=list("abc"))).splitlines()]
    assert {"input 4 × 4", "hidden tanh 5", "scores dense 3 18", "head: logits"} <= set(lines)
    assert lines[-1] == "classes: 'a', 'b', 'c'"


def test_inputs_of_another_size_get_their_own_remedy():
    def reading(shape):
        build = Builder(shape)
        return Model(build.graph(build.reduce("input", "sum", range(len(shape)))))

    with pytest.raises(DimerError, match="with length=6"):
        reading((6, 4)).predict(genomics.read_sequences(["GATAAGC"]))
    with pytest.raises(DimerError, match="Give the 3 columns"):
        reading((3,)).predict(pd.DataFrame({"HBB": [1.0], "FECH": [2.0]}))
