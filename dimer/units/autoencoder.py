"""The stackable sparse autoencoder of Le et al. (2012)."""

import math
from typing import Any

import numpy as np

from dimer.data.axes import shape_of, spatial_axes
from dimer.errors import InputError, check_count, check_number, require
from dimer.network import INPUT, Builder, Model, Windows
from dimer.training.architectures import layer_sizes
from dimer.training.hyperparameters import Hyperparameters
from dimer.units.coding import in_memory
from dimer.units.responses import examples

MAX_WEIGHTS = 2**26
_STEPS = 1000
_BATCH = 64
_POOL = 3
_EPSILON = 1e-4
# The two terms of the loss are weighed as on inputs of this standard deviation. At 1, the penalty
# is too weak to shape the filters, and they stay noise.
_SPREAD = 0.05
# Contrast below this is not amplified. Each stage's input has a variance of 1.
_LEAST_CONTRAST = 0.01


def sparse_autoencoder(
    X: Any,
    *,
    maps: Any = (8, 32),
    field: float = 0.4,
    sparsity: float = 0.1,
    contrast_normalization: bool = True,
    epochs: int | None = None,
    seed: int = 0,
    progress: bool | None = None,
) -> Model:
    """Learn stages of local filters, L2 pooling and contrast normalization, without labels.

    A filter has its own weights at every place. Each stage is trained in turn to
    minimise the squared error of a linear reconstruction of its input from the filters' outputs,
    plus `sparsity` times the sum of the pooled activations.

    Parameters
    ----------
    X : array or Dataset, shape (examples, ...)
        Images, tracks or DNA.
    maps : int or tuple of int
        The filters at each place, for each stage.
    field : float
        The share of each axis of its stage's input that a filter sees.
    sparsity : float
    contrast_normalization : bool
        End each stage by taking away the local mean and dividing by the local deviation.
    epochs : int, optional
        For each stage; by default as many as make about 1,000 steps.
    seed : int
    progress : bool, optional
        Show a bar; by default only on a terminal.

    Returns
    -------
    Model
        With the layers "filters1", "pool1", "contrast1", "filters2", …. ``metrics`` has each
        stage's loss, epoch by epoch.

    Examples
    --------
    >>> X = np.random.default_rng(0).random((64, 12, 12))
    >>> sparse_autoencoder(X, maps=4, epochs=1).layer_names
    ['filters1', 'pool1', 'contrast1']
    """
    stages = layer_sizes("maps", maps or 0)
    check_number("field", field, positive=True, below=1)
    check_number("sparsity", sparsity)
    check_count("seed", seed, 0)
    data = examples(X)
    epochs = math.ceil(_STEPS / math.ceil(len(data) / _BATCH)) if epochs is None else epochs
    check_count("epochs", epochs)
    shape = shape_of(data.axes)
    spatial = spatial_axes(data.axes, needed=True)
    require("torch", "torch")
    from dimer.training.loop import seeded

    rows = in_memory(data)
    build = Builder(shape)
    losses = {}
    # The places come first, and all other axes become one axis of channels.
    others = [axis for axis in range(len(shape)) if axis not in spatial]
    x = build.permute(INPUT, spatial + others)
    x = build.reshape(x, [shape[axis] for axis in spatial] + [-1])
    settings = Hyperparameters(
        epochs=epochs, batch_size=_BATCH, learning_rate=5e-4, progress=progress
    )
    with seeded(seed):
        for number, count in enumerate(stages, 1):
            windows = _windows(build.shape(x), field, count)
            x, inputs = _standardized(build, x, rows)
            kernel, losses[f"loss{number}"] = _learn(inputs, windows, count, sparsity, settings)
            x = build.add("local", x, {"kernel": kernel}, name=f"filters{number}", **windows.config)
            x = _l2_pool(build, x, name=f"pool{number}")
            if contrast_normalization:
                x = _normalized(build, x, name=f"contrast{number}")
    return Model(build.graph(x), head="regression", input_axes=data.axes, metrics=losses)


def _windows(shape: tuple[int, ...], field: float, maps: int) -> Windows:
    size = shape[:-1]
    window = tuple(math.ceil(field * length) for length in size)
    strides = tuple(math.ceil(length / 6) for length in window)
    overhang = (-(n - k) % stride for n, k, stride in zip(size, window, strides, strict=True))
    padding = tuple((extra // 2, extra - extra // 2) for extra in overhang)
    windows = Windows(size, window, strides, (1,) * len(size), padding)
    weights = math.prod(windows.output) * math.prod(window) * shape[-1] * maps
    if weights > MAX_WEIGHTS:
        raise InputError(
            f"A stage on the shape {shape} would have {weights:,} weights, and the limit is "
            f"{MAX_WEIGHTS:,}. Use fewer maps or smaller inputs."
        )
    return windows


def _standardized(build: Builder, x: str, rows: np.ndarray) -> tuple[str, np.ndarray]:
    """A layer that centres x and gives it a variance of 1, and its output on the rows."""
    values = Model(build.graph(build.affine(x)), head="regression").predict(rows)
    mean = values.mean(axis=0, dtype=float)
    values -= mean
    spread = float(values.std()) or 1.0
    values /= spread
    return build.affine(x, 1 / spread, -mean / spread), values


def _pool_window(places: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(min(_POOL, length) for length in places)


def _l2_pool(build: Builder, x: str, name: str) -> str:
    window = _pool_window(build.shape(x)[:-1])
    mean = build.pool(build.activation(x, "square"), "avg", window, strides=1)
    return build.activation(build.affine(mean, math.prod(window), _EPSILON), "sqrt", name=name)


def _normalized(build: Builder, x: str, name: str) -> str:
    """Local contrast normalization, over all maps at the neighbouring places."""
    maps = build.shape(x)[-1]

    def local_mean(values: str) -> str:
        across = build.dense(values, np.full((maps, 1), 1 / maps))
        return build.pool(across, "avg", _POOL, strides=1, padding="same")

    centred = build.merge("subtract", [x, local_mean(x)])
    variance = local_mean(build.activation(centred, "square"))
    floored = build.activation(variance, "clip", low=_LEAST_CONTRAST**2)
    return build.merge("divide", [centred, build.activation(floored, "sqrt")], name=name)


def _learn(
    inputs: np.ndarray, windows: Windows, maps: int, sparsity: float, settings: Hyperparameters
) -> tuple[np.ndarray, list[float]]:
    """One stage's kernel (*places, *window, channels, maps), and its loss in each epoch."""
    import torch
    from torch.nn.functional import normalize, pad

    from dimer.training.loop import descend
    from dimer.training.networks import POOLS

    size = inputs[0].size
    places = math.prod(windows.output)
    # Which input each weight sees. Padding points at one extra input, which is zero.
    seen = windows.view(windows.pad(np.arange(size).reshape(1, *inputs.shape[1:]), size))[0]
    index = torch.tensor(seen.ravel())
    window = _pool_window(windows.output)
    start = normalize(torch.randn(places, maps, seen.size // places, dtype=torch.float32), dim=2)
    encoder = (0.01 * start).requires_grad_()
    decoder = (0.1 * start).requires_grad_()
    pool = POOLS["average"][len(window)](window, stride=1)

    def loss_of(_: np.ndarray, batch: torch.Tensor) -> torch.Tensor:
        # With the examples last, gathering and adding back move whole rows.
        x = pad(batch.flatten(1), (0, 1)).T.contiguous()
        outputs = encoder @ x.index_select(0, index).view(places, -1, len(batch))
        # Decoding weights of length 1 keep the filters from shrinking away from the penalty.
        parts = normalize(decoder, dim=2).mT @ outputs
        error = x.index_add(0, index, parts.flatten(0, 1), alpha=-1)[:size]
        squares = outputs.square().view(1, *windows.output, -1).movedim(-1, 1)
        pooled = (pool(squares) * math.prod(window) + _EPSILON).sqrt()
        return (_SPREAD * error.square().sum() + sparsity * pooled.sum()) / len(batch)

    losses = list(descend([encoder, decoder], loss_of, inputs, settings))
    return encoder.detach().mT.reshape(*seen.shape, maps).numpy(), losses
