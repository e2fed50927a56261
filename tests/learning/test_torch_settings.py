"""What is learned does not depend on the settings under which the caller runs PyTorch."""

from contextlib import contextmanager
from functools import cache, partial

import numpy as np
import pytest

import dimer

torch = pytest.importorskip("torch")

X = np.random.default_rng(0).random((60, 8, 8), np.float32)
Y = X[:, 2].sum(axis=1)


@contextmanager
def changed(get, put, value):
    before = get()
    put(value)
    try:
        yield
        assert get() == value
    finally:
        put(before)


SETTINGS = {
    "autocast": partial(torch.autocast, "cpu", torch.bfloat16),
    "float64": partial(changed, torch.get_default_dtype, torch.set_default_dtype, torch.float64),
    "tf32": partial(
        changed, torch.get_float32_matmul_precision, torch.set_float32_matmul_precision, "medium"
    ),
    "no_grad": torch.no_grad,
    "inference_mode": torch.inference_mode,
}
MODULE = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(64, 2))


def learned():
    models = [
        dimer.train(X, Y > 4, epochs=2, pretrain=True, mixup=True, averages=True),
        dimer.train(X, Y, epochs=2, architecture="table"),
        dimer.train(X, Y > 4, epochs=2, architecture=MODULE),
        dimer.units.sparse_autoencoder(X, maps=2, epochs=1),
    ]
    return [model.predict(X) for model in models]


learned_by_default = cache(learned)


@pytest.mark.parametrize("name", SETTINGS)
def test_the_model_is_the_same(name):
    expected = learned_by_default()
    with SETTINGS[name]():
        found = learned()
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_array_equal(ours, theirs)
