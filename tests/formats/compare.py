"""Checks a loaded model against the framework that wrote it."""

import numpy as np
import torch


def assert_same(model, framework, *, seed=0, rows=3):
    """Equal outputs, and equal input gradients of a random mixture of the outputs."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, *model.input_shape)).astype(np.float32)
    inputs = torch.tensor(x, requires_grad=True)
    outputs = framework(inputs)
    expected = outputs.detach().numpy()
    assert np.ptp(expected, axis=0).max() > 0, "the network ignores its input"
    np.testing.assert_allclose(model.predict(x), expected, atol=1e-4, rtol=1e-4)

    mixture = rng.normal(size=expected.shape).astype(np.float32)
    (gradient,) = torch.autograd.grad(outputs, inputs, torch.tensor(mixture))
    _, pullback = model.linearize(x.reshape(rows, -1), model.graph.output)
    found = pullback(mixture.reshape(rows, -1)).reshape(x.shape)
    scale = float(gradient.abs().max())
    np.testing.assert_allclose(found, gradient, atol=1e-3 * scale + 1e-7, rtol=0)


def assert_same_on_torch(model):
    """PyTorch's engine gives what NumPy's does, also when its pullback is used again."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(3, np.prod(model.input_shape))).astype(np.float32)
    expected, pullback = model.linearize(x)
    found, torch_pullback = model.on("cpu").linearize(torch.tensor(x))
    np.testing.assert_allclose(found, expected, atol=1e-4, rtol=1e-4)
    for g in rng.normal(size=(2, *expected.shape)).astype(np.float32):
        gradient = torch_pullback(torch.tensor(g))
        np.testing.assert_allclose(gradient, pullback(g), atol=1e-4, rtol=1e-3)
