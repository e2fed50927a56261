"""Layer-wise pre-training without labels, each layer as a denoising autoencoder."""

from dataclasses import replace

import numpy as np
import torch
from torch import nn

from dimer.data.stores.rows import Rows
from dimer.training.hyperparameters import Hyperparameters
from dimer.training.loop import descend
from dimer.training.networks import ACTIVATIONS, CONVOLUTIONS

_EPOCHS = 8
_SILENCED = 0.25


def pretrain(
    net: nn.Sequential, activation: str, X: Rows, settings: Hyperparameters
) -> dict[str, list[float]]:
    """Teach each hidden layer, from the bottom, to restore its input from a damaged copy.

    Returns each layer's squared error, epoch by epoch.
    """
    net.eval()
    settings = replace(settings, epochs=_EPOCHS, l1=0.0, anneal=False)
    losses = {}
    for depth, (name, layer) in enumerate(list(net.named_children())[:-1]):
        if isinstance(layer, nn.Linear | nn.Conv1d | nn.Conv2d):
            coder = nn.Sequential(layer, ACTIVATIONS[activation](), _mirror(layer)).float()
            losses[name] = _denoise(net[:depth], coder, X, settings)
    return losses


def _mirror(layer: nn.Linear | nn.Conv1d | nn.Conv2d) -> nn.Module:
    if isinstance(layer, nn.Linear):
        return nn.Linear(layer.out_features, layer.in_features)
    kernel = layer.kernel_size
    return CONVOLUTIONS[len(kernel)](layer.out_channels, layer.in_channels, kernel, padding="same")


def _denoise(below: nn.Module, coder: nn.Module, X: Rows, settings: Hyperparameters) -> list[float]:
    def loss_of(_: np.ndarray, x: torch.Tensor) -> torch.Tensor:
        with torch.no_grad():
            clean = below(x)
        damaged = clean * (torch.rand_like(clean) >= _SILENCED)
        return nn.functional.mse_loss(coder(damaged), clean)

    return list(descend(coder.parameters(), loss_of, X, settings))
