"""The engine against PyTorch (forward pass and gradient), and against Keras (a cold start)."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import nn

import dimer
from benchmarks import published
from dimer.network import Model

# What some of the public files need to be told; the others need nothing, or their JSON.
_OPTIONS: dict[str, dict[str, Any]] = {
    "dna_k20_xpresso_two_inputs.h5": {"fixed_inputs": {"halflife": np.zeros(6)}},
    "dna_k21_mmsplice_acceptor_custom.h5": {"custom_layers": {"ConvDNA": "Conv1D"}},
    "mnist_k22_mlp_noshape.h5": {"input_shape": (28, 28)},
}
# Another file's weights again.
_LEFT_OUT = ("mnist_k3_mlp_bare.weights.h5",)
_KERAS_OPENS = ("mnist_k3_cnn.keras", "mnist_k3_mlp_logits.h5", "signal_k21_coda.h5")
_COLD = {
    "dimer": "import dimer; m = dimer.load_model(path); m.predict(np.ones((8, *m.input_shape)))",
    "keras": "import keras; m = keras.models.load_model(path, compile=False);"
    "m.predict(np.ones((8, *m.input_shape[1:])), verbose=0)",
}
# Prints the median milliseconds of a pass, in a process whose allocator has seen nothing else.
_ALLOCATOR = """
import sys, timeit, numpy as np, dimer
from dimer.network.engine import program
if sys.argv[2] == "without":
    program._keep_freed_memory = lambda: None
model = dimer.load_model(sys.argv[1])
x = np.random.default_rng(0).random((16, np.prod(model.input_shape)), "f")
print(1e3 * np.median(timeit.repeat(lambda: model.forward(x), number=1, repeat=200)))
"""


def run(data: Path | None, quick: bool) -> dict[str, pd.DataFrame]:
    """Time ratios for made-up nets and, given the public data, for other people's."""
    rows = []
    for name, model in _models(data, quick):
        sizes = (1, 4) if model.work > 10**8 else (64,) if quick else (8, 64, 512)
        ratios = (f"{_race(model, n, 0.05 if quick else 0.2):.2f}" for n in sizes)
        batches = ", ".join(map(str, sizes))
        rows.append({"model": name, "batches": batches, "NumPy over PyTorch": ", ".join(ratios)})
    tables = {"Time for a forward pass and input gradient": pd.DataFrame(rows)}
    if data is not None:
        tables["Milliseconds for one DNA sequence"] = pd.DataFrame(_sequences(data, quick))
        tables["Milliseconds for 16 rows, with and without the allocator's block"] = pd.DataFrame(
            [_allocator(data / "models" / name) for name in _KERAS_OPENS[: 1 if quick else 2]]
        )
        names = _KERAS_OPENS[: 1 if quick else None]
        cold = pd.DataFrame(
            [{"model": f"`{name}`"} | _cold(data / "models" / name) for name in names]
        )
        cold["keras / dimer"] = cold.keras / cold.dimer
        tables["Seconds for a fresh process to load a model and predict"] = cold
    return tables


def _models(data: Path | None, quick: bool) -> Iterator[tuple[str, Model]]:
    torch.manual_seed(0)
    dense = nn.Sequential(nn.Linear(784, 16), nn.ReLU(), nn.Linear(16, 2))
    yield "784-16-2 (random weights)", dimer.from_torch(dense, (784,))
    scan = nn.Conv1d(4, 32, 15), nn.ReLU(), nn.AdaptiveMaxPool1d(1), nn.Flatten(), nn.Linear(32, 2)
    yield "101 bases, 32 motifs (random weights)", dimer.from_torch(nn.Sequential(*scan), (4, 101))
    files = [] if data is None else sorted((data / "models").iterdir())
    files = [path for path in files if path.suffix in (".h5", ".hdf5", ".keras", ".onnx")]
    for path in files[:: 5 if quick else 1]:
        options = dict(_OPTIONS.get(path.name, {}))
        if path.with_suffix(".json").exists():
            options["architecture"] = path.with_suffix(".json")
        if path.name not in _LEFT_OUT:
            yield f"`{path.name.partition('.')[0]}`", dimer.load_model(path, **options)


def _race(model: Model, rows: int, seconds: float) -> float:
    x = np.random.default_rng(0).random((rows, np.prod(model.input_shape)), np.float32)
    ours, theirs = _passes(model, x)[1], _passes(model.on("cpu"), torch.from_numpy(x))[1]
    _check(ours(), theirs())
    return _median_time(ours, seconds) / _median_time(theirs, seconds)


def _passes(engine: Any, x: Any) -> tuple[Callable[[], Any], Callable[[], Any]]:
    """A forward pass, and one with the gradient of every other output."""
    g = engine.forward(x) * 0
    g[:, ::2] = 1
    return lambda: engine.forward(x), lambda: engine.linearize(x)[1](g)


def _check(ours: Any, theirs: Any) -> None:
    """Rounding can tip a unit at its kink, so a few entries of two gradients may differ."""
    theirs = np.reshape(np.asarray(theirs), ours.shape)
    assert np.linalg.norm(ours - theirs) <= 0.05 * np.linalg.norm(theirs)


def _sequences(data: Path, quick: bool) -> Iterator[dict[str, Any]]:
    """Each of dimer's engines, and the module itself where the model is PyTorch's."""
    torch.manual_seed(0)
    bpnet = published.bpnet_module(data).requires_grad_(False)
    splicing = published.SplicingNet().eval().requires_grad_(False)
    cases: list[tuple[str, Model, int, Any]] = [
        ("DeepSTARR, one task", published.deepstarr(data).readout(0), 64, None),
        ("BPNet, counts", published.bpnet(data), 8, lambda x: bpnet(x)[1]),
        (
            "BPNet, 100 bases of the profile",
            published.bpnet(data, "profile").readout(np.s_[:, 450:550]),
            8,
            lambda x: bpnet(x)[0][..., 450:550],
        ),
    ]
    if not quick:
        site = dimer.from_torch(splicing, (4, 10_001)).readout((1, 5000))
        name = "10 kb splicing net (random weights), one position"
        cases.append((name, site, 2, lambda x: splicing(x)[:, 1, 5000]))
    for name, model, rows, module in cases:
        x = np.random.default_rng(0).random((rows, np.prod(model.input_shape)), np.float32)
        tensor = torch.from_numpy(x)
        sides = {"NumPy": _passes(model, x), "PyTorch": _passes(model.on("cpu"), tensor)}
        if module:
            sides["the module"] = _module_passes(module, tensor.reshape(rows, *model.input_shape))
        row = {"model": name, "million multiply-adds": model.work / 1e6, "the module": "–"}
        for side, passes in sides.items():
            _check(sides["NumPy"][1](), passes[1]())
            times = (1e3 * _median_time(each, 0.05 if quick else 0.5) / rows for each in passes)
            row[side] = ", ".join(f"{float(f'{time:.3g}'):g}" for time in times)
        yield row


def _module_passes(module: Any, x: torch.Tensor) -> tuple[Callable[[], Any], Callable[[], Any]]:
    leaf = x.clone().requires_grad_()
    return lambda: module(x), lambda: torch.autograd.grad(module(leaf).sum(), leaf)[0]


def _allocator(path: Path) -> dict[str, Any]:
    command = [sys.executable, "-c", _ALLOCATOR, path]
    times = {way: float(subprocess.check_output([*command, way])) for way in ("with", "without")}
    return {"model": f"`{path.name}`"} | times


def _median_time(function: Callable[[], Any], seconds: float) -> float:
    time.sleep(0.05)  # The other side's threads spin for a while after their last task.
    times: list[float] = []
    while len(times) < 5 or sum(times) < seconds:
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return float(np.median(times))


def _cold(path: Path) -> dict[str, float]:
    """The best of two runs each, so that both find their libraries in the disk cache."""
    environment = os.environ | {"KERAS_BACKEND": "torch"}
    times = dict.fromkeys(_COLD, np.inf)
    for name, script in 2 * list(_COLD.items()):
        command = [sys.executable, "-c", f"import sys, numpy as np; path = sys.argv[1]; {script}"]
        start = time.perf_counter()
        subprocess.run([*command, path], check=True, capture_output=True, env=environment)
        times[name] = min(times[name], time.perf_counter() - start)
    return times
