"""The public calls beside `extract`, each made ready at a size of one's choosing, for `growth`.

The nets are random and the data is simulated, as only their sizes matter here.
"""

import os
import tempfile
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

import dimer
from dimer import units
from dimer.network import Builder

Call = Callable[[], Any]
USUAL = {"inputs": 1000, "hidden": 64, "depth": 2, "classes": 2, "examples": 200, "slacks": 20}
_FOLDER = tempfile.TemporaryDirectory()


def subject(case: dict) -> tuple[dimer.Model, np.ndarray, np.ndarray]:
    """A random ReLU net whose last layer is fitted to tell clusters of examples apart."""
    random, classes = np.random.default_rng(0), case["classes"]
    y = np.arange(case["examples"]) % classes
    centres = random.standard_normal((classes, case["inputs"]), np.float32)
    X = centres[y] + 0.3 * random.standard_normal((len(y), case["inputs"]), np.float32)
    build, x, h = Builder((case["inputs"],)), "input", centres
    for a, b in pairwise([case["inputs"], *[case["hidden"]] * case["depth"]]):
        # Past the first layer, the identity keeps a deep net from forgetting its input.
        kernel = random.normal(0, a**-0.5, (a, b))
        kernel = kernel if x == "input" else np.eye(a) + 0.2 * kernel
        x, h = build.activation(build.dense(x, kernel), "relu"), np.maximum(h @ kernel, 0)
    centred = h - h.mean(axis=0)
    scale = 12 / (centred**2).sum(axis=1).mean()
    bias = -scale * (centred @ h.mean(axis=0) + (centred**2).sum(axis=1) / 2)
    return dimer.Model(build.graph(build.dense(x, scale * centred.T, bias))), X, y


def _module(inputs: int = 100, layers: int = 2) -> Any:
    from torch import nn

    hidden = [part for _ in range(layers) for part in (nn.ReLU(), nn.Linear(64, 64))]
    return nn.Sequential(nn.Linear(inputs, 64), *hidden).eval()


def _load(suffix: str, inputs: int = 100, layers: int = 2) -> Call:
    path = Path(_FOLDER.name, f"model.{suffix}")
    if suffix == "onnx":
        import torch

        torch.onnx.export(_module(inputs, layers), (torch.zeros(1, inputs),), path, dynamo=False)
    elif suffix == "keras":
        os.environ.setdefault("KERAS_BACKEND", "torch")
        import keras

        dense = [keras.layers.Dense(64, "relu") for _ in range(layers + 1)]
        keras.Sequential([keras.Input((inputs,)), *dense]).save(path)
    else:
        dimer.from_torch(_module(inputs, layers), (inputs,)).save(path)
    return partial(dimer.load_model, path)


def _from_torch(bases: int) -> Call:
    from torch import nn

    body = [part for n in range(3) for part in (nn.ReLU(), nn.Conv1d(64, 64, 3, dilation=2**n))]
    head = nn.AdaptiveAvgPool1d(1), nn.Flatten(), nn.Linear(64, 1)
    return partial(dimer.from_torch, nn.Sequential(nn.Conv1d(4, 64, 21), *body, *head), (4, bases))


def _from_sklearn(inputs: int) -> Call:
    from sklearn.linear_model import LogisticRegression

    _, X, y = subject(USUAL | {"inputs": inputs, "classes": 50})
    return partial(dimer.from_sklearn, LogisticRegression(tol=1).fit(X, y))


def _train(**sizes: int) -> Call:
    _, X, y = subject(USUAL | {"inputs": 150, "examples": 900} | sizes)
    return partial(dimer.train, X, y, progress=False)


def _train_tracks(examples: int) -> Call:
    return partial(dimer.train, dimer.genomics.simulate_g1e(examples), progress=False)


def _extraction(options: dict[str, Any], **sizes: int) -> tuple[Call, tuple]:
    case = subject(USUAL | sizes)
    return partial(dimer.extract, *case, epsilon=0.1, baseline="mean", **options), case


def _layerwise(**sizes: int) -> Call:
    return _extraction({"method": "layerwise", "progress": False}, **sizes)[0]


def _of_result(use: Callable[..., Any], reference: str, **sizes: int) -> Call:
    extract, case = _extraction({"reference": reference, "progress": False}, **sizes)
    result = extract()
    # A selection has none of the tables that a result keeps once they are made.
    return lambda: use(result.select(), *case)


def _saved_and_loaded(result: dimer.Result, *_: Any) -> dimer.Result:
    result.save(path := Path(_FOLDER.name, "result.h5"))
    return dimer.load_result(path)


def _of_units(analysis: Callable[..., Any], **sizes: int) -> Call:
    model, X, y = subject(USUAL | {"inputs": 500, "classes": 10, "examples": 2000} | sizes)
    return partial(analysis, model, X, y, layer=model.layer_names[-2])


def _unsupervised(learn: Callable[..., Any], inputs: int, **options: Any) -> Call:
    return partial(learn, np.random.default_rng(0).random((500, 16, inputs // 16), "f"), **options)


_of_labels = partial(_of_result, reference="mean")
_of_examples = partial(_of_result, reference="example", inputs=300)
_evaluate = partial(_of_labels, dimer.Result.evaluate, examples=2000)
_certify = partial(_of_labels, lambda result, model, *_: dimer.certify(model, result))
_autoencoder = partial(_unsupervised, units.sparse_autoencoder, epochs=20, progress=False)
# The call, what grows, its usual size, and what makes the call ready for that size.
CALLS: list[tuple[str, str, int, Callable[..., Call]]] = [
    ("`load_model`, Keras", "layers", 30, partial(_load, "keras")),
    ("`load_model`, ONNX", "inputs", 20_000, partial(_load, "onnx")),
    ("`load_model`, dimer's own", "layers", 30, partial(_load, "h5")),
    ("`from_torch`, convolutions", "bases", 2000, _from_torch),
    ("`from_sklearn`", "inputs", 3000, _from_sklearn),
    ("`train`, tracks", "examples", 1500, _train_tracks),
    ("`train`, a table", "inputs", 1500, _train),
    ("`train`, a table", "classes", 5, _train),
    ('`method="layerwise"`', "inputs", 10_000, _layerwise),
    ("`evaluate`", "classes", 2, _evaluate),
    ("`evaluate`", "classes", 20, _evaluate),
    ("`evaluate`", "inputs", 1000, _evaluate),
    ("`features`", "examples", 1000, partial(_of_examples, lambda r, *_: r.features)),
    ("`hidden`", "examples", 1000, partial(_of_examples, lambda r, *_: r.hidden)),
    ("`rollup`", "examples", 1000, partial(_of_examples, lambda r, *_: r.rollup())),
    ("`save`, `load_result`", "classes", 20, partial(_of_labels, _saved_and_loaded)),
    ("`lp`", "inputs", 5000, partial(_of_labels, lambda r, *_: r.lp(0))),
    ("`certify`, until it settles", "inputs", 1000, _certify),
    ("`filter_clusters`", "classes", 10, partial(_of_units, units.filter_clusters)),
    ("`selectivity`", "examples", 2000, partial(_of_units, units.selectivity)),
    ("`sparse_coding`", "inputs", 256, partial(_unsupervised, units.sparse_coding)),
    ("`sparse_autoencoder`", "inputs", 256, _autoencoder),
]
