"""A large module is opened in few passes, and stays in its own precision."""

import numpy as np
import pytest
import torch
from torch import nn

from dimer import DimerError, from_torch
from dimer.formats.torch import copy
from dimer.formats.torch.ops import OPERATIONS
from tests.network.test_torch import Custom

LENGTH = 196_608
X = np.eye(4)[np.random.default_rng(0).integers(4, size=(1, LENGTH))].swapaxes(1, 2)
ENDINGS = {
    "plain": lambda z: z.tanh().mean((1, 2))[:, None],
    "no layer for it": lambda z: z.sin().mean((1, 2))[:, None],
    "last squeeze": lambda z: z.sin().mean((1, 2)).squeeze(),
    "inner squeeze": lambda z: z.sin().mean(2).squeeze().mean(1),
}


def watched(ending):
    """A module, and the list of the examples and the precision of each of its calls."""
    calls = []

    def forward(s, x):
        calls.append((len(x), s.conv.weight.element_size()))
        return ending(s.conv(x))

    torch.manual_seed(0)
    return Custom(forward, conv=nn.Conv1d(4, 2, 16, stride=16)), calls


@pytest.mark.parametrize("native", [None, False])
@pytest.mark.parametrize("name", ENDINGS)
def test_it_opens_in_eight_passes_and_is_never_widened(name, native):
    net, calls = watched(ENDINGS[name])
    model = from_torch(net, (4, LENGTH), native=native)
    assert model.fingerprint
    assert sum(rows for rows, _ in calls) <= 8
    assert (model.graph is not None) == (name == "plain" and native is None)
    assert model.graph or model.batch_size <= 2

    y, pullback = model.linearize(X.reshape(1, -1))
    gradient = pullback(np.ones((1, 1)))
    assert y.dtype == gradient.dtype == np.float64
    assert max(rows for rows, _ in calls) <= 2
    assert {width for _, width in calls} == {4}
    x = torch.tensor(np.vstack([X, X]), dtype=torch.float32, requires_grad=True)
    wanted = net(x).ravel()[0]
    wanted.backward()
    assert y.item() == pytest.approx(wanted.item(), abs=1e-5)
    np.testing.assert_allclose(gradient, x.grad[:1].reshape(1, -1), atol=1e-9)


def test_a_lone_example_costs_one_pass():
    net, calls = watched(ENDINGS["last squeeze"])
    model = from_torch(net, (4, LENGTH))
    calls.clear()
    model.predict(X)
    assert calls == [(1, 4)]


def test_a_lone_example_that_would_go_wrong_in_silence_is_run_twice():
    net = Custom(lambda s, x: x.sin().squeeze().cumsum(1).reshape(len(x), -1))
    x = torch.rand(2, 3, 3)
    found = from_torch(net, (3, 3)).predict(x[:1].numpy())
    np.testing.assert_allclose(found, net(x)[:1], atol=1e-6)


def test_many_weights_make_a_module_large_too(monkeypatch):
    monkeypatch.setattr(copy, "_MANY_WEIGHTS", 100)
    net, calls = watched(ENDINGS["no layer for it"])
    from_torch(net, (4, 32)).predict(X[..., :32])
    assert {width for _, width in calls} == {4}


def test_its_weights_are_copied_once():
    places = set()

    def forward(s, x):
        places.add(s.conv.weight.data_ptr())
        return s.conv(x).mean((1, 2))

    net = Custom(forward, conv=nn.Conv1d(4, 2, 16, stride=16))
    model = from_torch(net, (4, LENGTH), native=False)
    model.predict(X)
    model.on("cpu").forward(torch.zeros(1, X.size))
    assert len(places) == 1
    assert net.conv.weight.data_ptr() not in places


@pytest.mark.parametrize(
    ("ending", "message"),
    [
        (lambda z: nn.functional.dropout(z)[:, 0, :9], "random"),
        (lambda z: z.softmax(0)[:, 0, :9], "depends on the others"),
    ],
)
def test_its_faults_are_still_found(ending, message):
    with pytest.raises(DimerError, match=message):
        from_torch(watched(ending)[0], (4, LENGTH))


def test_a_wrong_conversion_is_still_found(monkeypatch):
    monkeypatch.setitem(OPERATIONS, "tanh", OPERATIONS["hardtanh"])
    assert from_torch(watched(ENDINGS["plain"])[0], (4, LENGTH)).graph is None


def test_the_batch_size_counts_what_no_submodule_shows():
    def attention(s, x):
        return ((x @ x.mT).softmax(2) @ x).mean(1)

    model = from_torch(Custom(attention), (2000, 4), native=False)
    # Each example's gradient needs its 4 million attention weights, which take 16 MB.
    assert 2 <= model.batch_size <= 16
