"""`batch_size=` and the count of passes, as a module that notes its own calls sees them."""

import re

import numpy as np
import pandas as pd
import pytest

import dimer
from dimer.errors import InputError
from dimer.network.backend import NumpyBackend

torch = pytest.importorskip("torch")
CALLS = []
pytestmark = pytest.mark.filterwarnings("ignore::dimer.DimerWarning")


class Noting(torch.nn.Module):
    """Scores the share of A and of C in the first half of (12, 4), or the first of those."""

    def __init__(self, outputs):
        super().__init__()
        self.outputs = outputs

    def forward(self, x):
        CALLS.append(len(x))
        return (x[:, :6, : self.outputs] * torch.arange(1, 7)[:, None]).sum(1).square() / 20


def opened(outputs):
    classes = ["a", "c"] if outputs == 2 else None
    model = dimer.from_torch(Noting(outputs), (12, 4), classes, native=False)
    CALLS.clear()
    return model


X = np.eye(4)[np.random.default_rng(0).integers(4, size=(12, 12))]
Y = np.where(np.arange(1, 7) @ X[:, :6, 0].T > np.arange(1, 7) @ X[:, :6, 1].T, "a", "c")


@pytest.mark.parametrize("device", [None, "cpu"])
@pytest.mark.parametrize(
    ("outputs", "options"),
    [
        (1, {"reference": "example"}),
        (2, {"reference": "example", "baseline": X[None, 5:], "epsilon": None}),
        (2, {"reference": "cohort", "baseline": "zero"}),
        (2, {"baseline": "matched", "gates": dimer.Gates(direction="up", whole=False)}),
    ],
)
def test_no_call_has_more_inputs(outputs, options, device):
    model = opened(outputs)
    options = {"epsilon": 0.3, "effort": 0.1, "device": device} | options
    count = 1 if options.get("reference") == "example" else len(X)
    y = Y[:count] if outputs == 2 else None
    result = dimer.extract(model, X[:count], y, batch_size=3, **options)
    if result.mode == "example":
        result.select(epsilon=result.epsilons[0]).evaluate(model, baseline=X[None, 4:])
    else:
        result.evaluate(model, X, Y)
    assert 0 < max(CALLS) <= 3


def test_stability_and_fresh_shuffles_keep_the_cap_and_the_answer():
    model = opened(1)
    options = {"epsilon": 0.3, "effort": 0.1}
    free = dimer.extract(model, X[:1], **options)
    expected = free.evaluate(model)
    assert max(CALLS) > 50
    CALLS.clear()
    pd.testing.assert_frame_equal(free.evaluate(model, batch_size=50), expected)
    dimer.stability(model, X[:1], n=2, batch_size=50, **options)
    assert max(CALLS) <= 50
    with pytest.raises(InputError, match="batch_size=0"):
        dimer.extract(model, X[:1], batch_size=0)


def test_the_gradient_of_a_number_takes_one_pass_in_any_batches():
    x = X.reshape(3, 4, -1)
    slope = np.random.default_rng(1).normal(size=(3, 4, 1))
    outputs, pullback = NumpyBackend(opened(1), cap=4).linearize(x)
    gradient = pullback(slope).reshape(12, 12, 4)
    assert CALLS == [4, 4, 4]
    sums = np.arange(1, 7) @ X[:, :6, 0].T
    np.testing.assert_allclose(outputs.ravel(), sums**2 / 20)
    expected = np.zeros(X.shape)
    expected[:, :6, 0] = np.outer(slope.ravel() * sums / 10, np.arange(1, 7))
    np.testing.assert_allclose(gradient, expected)


def test_the_bar_counts_passes_within_one_example(capsys):
    model = opened(1)
    dimer.extract(model, X[:1], epsilon=0.3, effort=0.1)
    assert capsys.readouterr().err == ""
    CALLS.clear()
    dimer.extract(model, X[:1], epsilon=0.3, effort=0.1, progress=True)
    shown = re.findall(r"([\d,]+) passes", capsys.readouterr().err)[-1]
    # A lone input may be run as two.
    assert sum(CALLS) - CALLS.count(2) <= int(shown.replace(",", "")) <= sum(CALLS)
