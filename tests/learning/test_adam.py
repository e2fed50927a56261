"""The training loop's optimizer, against PyTorch's own class."""

import subprocess
import sys

import numpy as np
import torch

from dimer.training.hyperparameters import Hyperparameters
from dimer.training.loop import descend


def _start():
    """A weight, a bias, and a weight that the loss does not use."""
    return [torch.full(shape, 0.5, requires_grad=True) for shape in ((3, 2), (2,), (2, 2))]


def test_the_steps_are_those_of_torch_optim():
    X = np.random.default_rng(0).random((8, 3), np.float32)
    settings = Hyperparameters(
        epochs=20, batch_size=8, learning_rate=0.05, l1=0, l2=0.1, anneal=False, progress=False
    )

    def loss(parameters, x):
        return (x @ parameters[0] + parameters[1]).square().mean()

    ours = _start()
    list(descend(ours, lambda _, x: loss(ours, x), X, settings))
    theirs = _start()
    groups = [{"params": theirs[::2], "weight_decay": 0.2}, {"params": theirs[1]}]
    optimizer = torch.optim.Adam(groups, lr=0.05)
    for _ in range(20):
        optimizer.zero_grad()
        loss(theirs, torch.from_numpy(X)).backward()
        optimizer.step()
    torch.testing.assert_close(ours, theirs)


def test_training_does_not_import_the_compiler():
    code = """
import sys, numpy as np, dimer
X = np.random.default_rng(0).random((60, 3))
dimer.train(X, X[:, 0] > 0.5, epochs=1, progress=False)
assert "torch._dynamo" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", code], check=True)
