"""Random graphs that hold every kind of layer."""

import numpy as np

from dimer.network import ACTIVATIONS, INPUT, Builder, Windows
from dimer.network.layers.recurrent import CELLS

_POSITIVE_ONLY = ("log", "sqrt", "reciprocal")
_SETTINGS = {
    "relu": [{}, {"slope": 0.2, "cap": 1.5, "threshold": 0.3}, {"slope": -0.5}],
    "clip": [{"low": -0.5}, {"low": -1, "high": 0.5}],
    "power": [{"exponent": 3}],
}


def _activation(b, x, rng, function=None):
    function = function or str(rng.choice(list(ACTIVATIONS)))
    x = b.affine(b.activation(x, "tanh"), 2.0, 3.0 * (function in _POSITIVE_ONLY))
    return b.activation(x, function, **rng.choice(_SETTINGS.get(function, [{}])))


def _geometry(b, x, rng):
    rank = len(b.shape(x)) - 1
    strided = bool(rng.integers(2))
    return rng.integers(1, 4, rank).tolist(), {
        "strides": rng.integers(1, 2 + strided, rank).tolist(),
        "padding": str(rng.choice(["same", "causal"])),
    }


def _conv(b, x, rng):
    window, geometry = _geometry(b, x, rng)
    channels = b.shape(x)[-1]
    groups = int(rng.choice([1, channels]))
    kernel = rng.normal(size=(*window, channels // groups, 2 * groups)) / 2
    dilation = int(rng.integers(1, 3))
    return b.conv(
        x, kernel, rng.normal(size=2 * groups), groups=groups, dilation=dilation, **geometry
    )


def _local(b, x, rng):
    *size, channels = b.shape(x)
    rank = len(size)
    places = Windows(tuple(size), (2,) * rank, (1,) * rank, (1,) * rank, ((1, 0),) * rank).output
    kernel = rng.normal(size=(*places, *(2,) * rank, channels, 2)) / 2
    weights = {"kernel": kernel, "bias": rng.normal(size=(*places, 2))}
    return b.add("local", x, weights, padding=[(1, 0)] * rank)


def _pool(function):
    def pool(b, x, rng):
        window, geometry = _geometry(b, x, rng)
        return b.pool(x, function, window, **geometry)

    return pool


def _merge(operation):
    def merge(b, x, rng):
        other = b.affine(b.activation(b.reduce(x, "avg", [0], keepdims=True), "tanh"), 0.5, 1.0)
        return b.merge(operation, [x, other])

    return merge


def _recurrent(b, x, rng):
    x = b.reshape(x, [b.shape(x)[0], -1])
    name = str(rng.choice(list(CELLS)))
    cell = CELLS[name]
    shapes = {"kernel": (b.shape(x)[1], 2), "recurrent_kernel": (2, 2), "bias": (2,)}
    weights = {key: rng.normal(size=(cell.blocks, *shape)) / 2 for key, shape in shapes.items()}
    weights["recurrent_bias"] = rng.normal(size=2) if "gru" in name else None
    gate = rng.choice(["sigmoid", {"function": "hard_sigmoid", "slope": 0.2}])
    return b.add("recurrent", x, weights, cell=name, gate=gate, state=str(rng.choice(cell.states)))


def _matmul(b, x, rng):
    x = b.activation(x, "tanh")
    other = b.reduce(x, "avg", [0], keepdims=True)
    return b.add("matmul", [x, b.move_axis(other, -1, -2)])


STEPS = {
    "recurrent": _recurrent,
    "matmul": _matmul,
    "dense": lambda b, x, rng: b.dense(x, rng.normal(size=(b.shape(x)[-1], 3)), rng.normal(size=3)),
    "conv": _conv,
    "local": _local,
    "max_pool": _pool("max"),
    "avg_pool": _pool("avg"),
    "affine": lambda b, x, rng: b.affine(
        x, *rng.normal(size=(2, *b.shape(x)[-rng.integers(1, 3) :]))
    ),
    "activation": _activation,
    "prelu": lambda b, x, rng: b.prelu(x, rng.normal(size=b.shape(x)[-1])),
    "layer_norm": lambda b, x, rng: b.layer_norm(x, [0, -1], epsilon=0.1),
    "softmax": lambda b, x, rng: b.softmax(x, rng.integers(-1, 1), log=bool(rng.integers(2))),
    "reshape": lambda b, x, rng: b.reshape(x, b.shape(x)[::-1]),
    "permute": lambda b, x, rng: b.move_axis(x, 0, -1),
    "pad": lambda b, x, rng: b.pad(x, [(1, 2), *[(0, 0)] * (len(b.shape(x)) - 1)], rng.integers(2)),
    "take": lambda b, x, rng: b.take(x, -1, rng.integers(b.shape(x)[-1], size=3)),
    "concatenate": lambda b, x, rng: b.concatenate([x, b.activation(x, "softsign")]),
    "constant": lambda b, x, rng: b.concatenate([x, rng.normal(size=b.shape(x))], 0),
    "add": _merge("subtract"),
    "multiply": _merge("divide"),
    "maximum": _merge("maximum"),
    "minimum": _merge("minimum"),
}


def random_graph(kinds, seed=0):
    """These kinds (or activations) in a row, with random weights and settings, then 3 logits."""
    rng = np.random.default_rng(seed)
    b, x = Builder((7, 3) if rng.integers(2) else (5, 4, 2)), INPUT
    for kind in kinds:
        x = STEPS[kind](b, x, rng) if kind in STEPS else _activation(b, x, rng, kind)
    x = b.flatten(x)
    return b.graph(b.dense(x, rng.normal(size=(b.shape(x)[0], 3)), name="scores"))


def random_rows(model, count=4, seed=0):
    return np.random.default_rng(seed).normal(size=(count, np.prod(model.input_shape)))
