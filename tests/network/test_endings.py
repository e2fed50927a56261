"""The head comes from a module's last operations or from the user, however the module is run."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn

import dimer
from dimer import DimerError, Model, from_torch, load_model
from dimer.network import Builder
from tests.network.test_torch import Custom

either_way = pytest.mark.parametrize("native", [True, False])
X = torch.randn((5, 4, 12), generator=torch.Generator().manual_seed(0))


def scorer(end, outputs=3):
    """A module that gives `end` two sets of scores."""
    torch.manual_seed(0)
    parts = {"a": nn.Linear(48, outputs), "b": nn.Linear(48, outputs)}
    return Custom(lambda s, x: end(s.a(x.flatten(1)), s.b(x.flatten(1))), **parts)


def scanner(end, strands=2):
    torch.manual_seed(0)
    return Custom(lambda s, x: end(s.conv(x)), conv=nn.Conv1d(4, strands, 3, padding=1))


def accumulated(a, b):
    total = torch.zeros_like(a)
    total += a.softmax(1)
    total += b.softmax(1)
    total /= 2
    return total


ENDS = {
    "scaled sigmoid": (lambda a, b: 5 * (a - 30).sigmoid(), 1, "regression"),
    "half a sigmoid": (lambda a, b: a.sigmoid() / 2, 1, "regression"),
    "sum of sigmoids": (lambda a, b: (a - 9).sigmoid() + (b - 9).sigmoid(), 1, "regression"),
    "gated number": (lambda a, b: (a - 9).sigmoid() * b.abs(), 1, "regression"),
    "small numbers": (lambda a, b: nn.functional.softplus(a - 9), 3, "regression"),
    "powers": (lambda a, b: 3 * (a - 9).sigmoid() ** 2, 3, "regression"),
    "quotient": (lambda a, b: a.exp() / a.exp().sum(1, keepdim=True), 3, "regression"),
    "mean of sigmoids": (lambda a, b: sum([a.sigmoid(), b.sigmoid()]) / 2, 1, "sigmoid"),
    "either": (lambda a, b: 1 - (1 - a.sigmoid()) * (1 - b.sigmoid()), 1, "sigmoid"),
    "best strand": (lambda a, b: torch.max((a + 50).sigmoid(), b.sigmoid()), 3, "sigmoids"),
    "one class": (lambda a, b: a.softmax(1)[:, 1], 3, "sigmoid"),
    "weighted": (lambda a, b: 0.3 * a.softmax(1) + 0.7 * b.softmax(1), 3, "softmax"),
    "stacked": (lambda a, b: torch.stack([a, b], 1).softmax(2).mean(1), 3, "softmax"),
    "accumulated": (accumulated, 3, "softmax"),
    "complement": (lambda a, b: torch.cat([1 - a.sigmoid(), a.sigmoid()], 1), 1, "softmax"),
    "exponential": (lambda a, b: a.log_softmax(1).exp(), 3, "softmax"),
    "logarithm": (lambda a, b: ((a.softmax(1) + b.softmax(1)) / 2).log(), 3, "log_softmax"),
    "two softmaxes": (lambda a, b: a.view(-1, 2, 2).softmax(2).flatten(1), 4, "track"),
    "mean of scores": (lambda a, b: (a + b) / 2, 3, "logits"),
    "joined counts": (lambda a, b: torch.cat([a, b], 1).logsumexp(1), 1, "regression"),
}


@either_way
@pytest.mark.parametrize("name", ENDS)
def test_the_last_operations_give_the_head(name, native):
    end, outputs, head = ENDS[name]
    net = scorer(end, outputs)
    model = from_torch(net, (4, 12), native=native)
    assert model.head == head
    np.testing.assert_allclose(model.predict(X), net(X).detach(), atol=1e-5)
    if head == "softmax":
        np.testing.assert_allclose(np.exp(model.logits(X)), net(X).detach(), atol=1e-5)


@settings(max_examples=15, deadline=None)
@given(st.sampled_from(sorted(ENDS)), st.floats(-40, 40), st.booleans())
def test_no_weights_change_the_head(name, bias, native):
    end, outputs, head = ENDS[name]
    net = scorer(end, outputs)
    net.a.bias.data[0] = bias
    assert from_torch(net, (4, 12), native=None if native else False).head == head


@pytest.mark.filterwarnings("ignore:.*torch.jit.*")
@pytest.mark.parametrize("name", ["scaled sigmoid", "mean of sigmoids", "weighted", "powers"])
def test_torchscript_shows_its_operations_too(name):
    end, outputs, head = ENDS[name]
    script = torch.jit.trace(scorer(end, outputs), X)
    for _ in range(3):  # TorchScript optimizes a module that has been used.
        script(X)
    assert from_torch(script, (4, 12)).head == head


def test_an_ensemble_stacked_on_the_first_axis_gives_probabilities():
    net = scorer(lambda a, b: torch.stack([a.softmax(1), b.softmax(1)]).mean(0))
    assert from_torch(net, (4, 12)).head == "softmax"


def test_a_change_through_a_view_is_not_overlooked():
    def end(a, b):
        p = a.sigmoid().clone()
        p[:, 0] *= 7
        return p

    assert from_torch(scorer(end), (4, 12)).head != "sigmoids"


@either_way
def test_the_user_can_say_what_the_operations_do_not_show(native):
    net = scorer(ENDS["quotient"][0])
    model = from_torch(net, (4, 12), list("abc"), head="softmax", native=native)
    np.testing.assert_allclose(np.exp(model.logits(X)), net(X).detach(), atol=1e-6)
    share = scorer(lambda a, b: a.sigmoid(), 1)
    number = from_torch(share, (4, 12), head="regression", native=native)
    np.testing.assert_allclose(number.logits(X), share(X).detach(), atol=1e-6)
    with pytest.raises(DimerError, match="head is given as 'softmax'"):
        from_torch(scorer(lambda a, b: a), (4, 12), head="softmax", native=native)


PROFILES = {
    "both strands": (lambda y: y.flatten(1).softmax(1).view(-1, 2, 12), 2),
    "logarithm": (lambda y: y.flatten(1).log_softmax(1).view(-1, 2, 12), 2),
    "flat": (lambda y: y.flatten(1).softmax(1), 2),
    "each strand": (lambda y: y.softmax(2), 2),
    "one strand": (lambda y: y.softmax(2), 1),
    "tempered": (lambda y: (y.squeeze(1) / 2).softmax(1), 1),
    "mean of filters": (lambda y: y.mean(1).softmax(1), 3),
    "mean of profiles": (lambda y: (y[:, 0].softmax(1) + y[:, 1].flip(1).softmax(1)) / 2, 2),
    "sigmoids": (lambda y: y.flatten(1).sigmoid(), 1),
}


@either_way
@pytest.mark.parametrize("name", PROFILES)
def test_a_window_of_a_profile_is_what_the_module_gives(name, native):
    net = scanner(*PROFILES[name])
    model = from_torch(net, (4, 12), native=native)
    wanted = net(X)[..., 3:7].flatten(1).sum(1, keepdim=True).detach()
    assert model.head == "track"
    np.testing.assert_allclose(model.readout(np.s_[..., 3:7]).predict(X), wanted, atol=1e-5)


@either_way
@pytest.mark.parametrize(
    "pool",
    [
        lambda y: y.amax(2),
        lambda y: y.mean(2),
        lambda y: y[:, :, 5],
        lambda y: (y * y.softmax(2)).sum(2),
        lambda y: torch.cat([y[:, :2, 1:].amax(2), y[:, 2:].mean(2)], 1),
    ],
)
def test_scores_pooled_over_positions_are_classes(pool, native):
    net = scanner(lambda y: pool(y).softmax(1), 3)
    assert from_torch(net, (4, 12), native=native).head == "softmax"


def test_a_profile_saved_with_a_classifiers_head_is_still_read_as_a_profile(tmp_path):
    net = scanner(*PROFILES["flat"])
    from_torch(net, (4, 12), head="softmax").save(tmp_path / "m.h5")
    found = load_model(tmp_path / "m.h5").readout(np.s_[3:7]).predict(X)[:, 0]
    np.testing.assert_allclose(found, net(X)[:, 3:7].sum(1).detach(), atol=1e-6)


def test_a_window_of_a_dense_softmax_is_asked_about():
    net = scorer(lambda a, b: a.softmax(1), 9)
    model = from_torch(net, (4, 12))
    with pytest.raises(DimerError, match="head='track'"):
        model.readout(np.s_[2:5])
    found = model.replace(head="track").readout(np.s_[2:5]).predict(X)[:, 0]
    np.testing.assert_allclose(found, net(X)[:, 2:5].sum(1).detach(), atol=1e-6)


def test_a_task_never_puts_a_sigmoid_on_an_activation():
    net = scanner(*PROFILES["sigmoids"])
    found = from_torch(net, (4, 12)).task(4).predict(X)[:, 0]
    np.testing.assert_allclose(found, net(X)[:, 4].detach(), atol=1e-6)
    with pytest.raises(DimerError, match="passed an activation"):
        from_torch(scorer(lambda a, b: a.relu()), (4, 12)).task(0)


def explain(model, y=None):
    options = {"reference": "example", "epsilon": 0.1, "require_signal": False}
    return dimer.extract(model, X.numpy()[:2], y, **options).summary


@pytest.mark.parametrize("y", [None, [0.3, 1.7], ["liver", "heart"], [0, 3]])
def test_bare_outputs_are_asked_about(y, tmp_path):
    model = from_torch(scorer(lambda a, b: a), (4, 12))
    model.save(tmp_path / "m.h5")
    for each in (model, load_model(tmp_path / "m.h5")):
        with pytest.raises(DimerError, match=r"readout.*classes="):
            explain(each, y)


def test_labels_classes_or_a_head_settle_bare_outputs(tmp_path):
    net = scorer(lambda a, b: a)
    model = from_torch(net, (4, 12))
    model.save(path := tmp_path / "m.h5")
    own = net(X[:2]).argmax(1).tolist()
    assert explain(model, own).label.tolist() == own
    assert explain(load_model(path, classes=[0, 1, 2])).label.tolist() == own
    assert explain(load_model(path, head="logits")).label.tolist() == own
    assert load_model(path, head="regression", classes=list("abc")).readout("b").is_number


def test_bare_outputs_in_dimers_own_layout_are_logits():
    build = Builder((4, 12))
    model = Model(build.graph(build.dense(build.flatten("input"), np.eye(48, 3))))
    assert explain(model).label.tolist() == X[:2, 0, :3].argmax(1).tolist()


@pytest.mark.parametrize(
    "scores",
    [
        lambda s, x: s.out(x.sin()).squeeze(2),
        lambda s, x: x.sin() @ s.out.weight[0],
        lambda s, x: torch.einsum("nlc,c->nl", x.sin(), s.out.weight[0]),
    ],
)
def test_a_dense_layer_at_each_position_makes_a_profile(scores):
    net = Custom(lambda s, x: scores(s, x).softmax(1), out=nn.Linear(4, 1))
    assert from_torch(net, (12, 4)).head == "track"
