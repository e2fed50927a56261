"""Recurrent and attention networks from Keras files, against the frameworks' own passes."""

import os
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import nn

import dimer

Pass = Callable[[], Any]


def run(data: Path | None, quick: bool) -> dict[str, pd.DataFrame]:
    """All weights are random. Each side has one thread, and no side computes weight gradients."""
    from threadpoolctl import threadpool_limits

    rows = []
    with threadpool_limits(1):
        for name, network, module in _networks(quick):
            rows.append({"network": name} | _race(network, module, 8 if quick else 32))
    title = "Milliseconds a sequence for a recurrent or attention network, forward and back"
    return {title: pd.DataFrame(rows)}


def _networks(quick: bool) -> Iterator[tuple[str, Any, nn.Module | None]]:
    os.environ["KERAS_BACKEND"] = "torch"
    import keras
    from keras import layers

    def network(length: int, *stack: Any) -> Any:
        start = x = keras.Input((length, 4))
        for layer in stack:
            x = layer(x)
        return keras.Model(start, layers.Dense(1)(x))

    def danq(gate: str) -> Any:
        lstm = layers.LSTM(320, recurrent_activation=gate, return_sequences=True)
        scan = layers.Conv1D(320, 26, activation="relu"), layers.MaxPooling1D(13)
        end = layers.Flatten(), layers.Dense(925, "relu")
        return network(1000, *scan, layers.Bidirectional(lstm), *end)

    def block(x: Any) -> Any:
        x = layers.LayerNormalization()(x + layers.MultiHeadAttention(4, 32)(x, x))
        return layers.LayerNormalization()(x + layers.Dense(128)(layers.Dense(256, "relu")(x)))

    keras.utils.set_random_seed(0)
    yield "LSTM of 32 units on 200 bases", network(200, layers.LSTM(32)), None
    yield "GRU of 32 units on 200 bases", network(200, layers.GRU(32)), None
    scan = layers.Conv1D(128, 19, activation="relu"), layers.MaxPooling1D(4)
    transformer = network(1000, *scan, block, layers.GlobalAveragePooling1D())
    yield "transformer block on 245 positions", transformer, None
    if not quick:
        yield "DanQ's layers", danq("sigmoid"), _DanQ()
        yield "DanQ's layers, with hard sigmoids", danq("hard_sigmoid"), None


class _DanQ(nn.Module):
    """The same layers as they are written in PyTorch, with weights of their own."""

    def __init__(self) -> None:
        super().__init__()
        self.scan = nn.Sequential(nn.Conv1d(4, 320, 26), nn.ReLU(), nn.MaxPool1d(13))
        self.lstm = nn.LSTM(320, 320, batch_first=True, bidirectional=True)
        self.end = nn.Sequential(nn.Flatten(), nn.Linear(48_000, 925), nn.ReLU(), nn.Linear(925, 1))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.end(self.lstm(self.scan(x.mT).mT)[0])


def _race(network: Any, module: nn.Module | None, count: int) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        network.save(Path(folder) / "model.keras")
        model = dimer.load_model(Path(folder) / "model.keras")
    letters = np.random.default_rng(0).integers(4, size=(count, model.input_shape[0]))
    x = np.eye(4, dtype=np.float32)[letters]
    flat = x.reshape(count, -1)
    slope = np.ones((count, 1), np.float32)
    engine = model.on("cpu")
    np.testing.assert_allclose(model.predict(x), network(x).detach(), atol=1e-4)
    sides = {
        "dimer": lambda: model.linearize(flat)[1](slope),
        'device="cpu"': lambda: engine.linearize(torch.tensor(flat))[1](torch.tensor(slope)),
        "Keras": _autograd(network, x),
    }
    if module is not None:
        sides["PyTorch"] = _autograd(module, x)
    return {side: 1e3 * _least_time(function) / count for side, function in sides.items()}


def _autograd(module: nn.Module, x: np.ndarray) -> Pass:
    module.requires_grad_(False)
    leaf = torch.tensor(x, requires_grad=True)
    return lambda: torch.autograd.grad(module(leaf).sum(), leaf)


def _least_time(function: Pass) -> float:
    times = []
    for _ in range(4):
        start = time.process_time()
        function()
        times.append(time.process_time() - start)
    return min(times)
