"""Keras's dense, normalizing, reshaping and merging layers."""

from typing import Any

import numpy as np

from dimer.formats import operations, tensors
from dimer.formats.importer import Unsupported, only
from dimer.formats.keras.activations import activate
from dimer.formats.keras.use import Use

# Keras's `epsilon()`, below which Normalization does not let a standard deviation fall.
_FUZZ = 1e-7


def dense(use: Use, *, units: int, activation: Any = "linear", use_bias: bool = True) -> str:
    kernel, bias = use.weights((use.shape[-1], units), (units,) if use_bias else None)
    return activate(use, use.build.dense(use.x, kernel, bias), activation)


def prelu(use: Use, *, shared_axes: Any = ()) -> str:
    shared = [axis for axis in np.ravel(shared_axes) if axis is not None]
    axes = [tensors.inner_axis(use.build, use.x, axis) for axis in shared]
    (slope,) = use.weights([1 if axis in axes else n for axis, n in enumerate(use.shape)])
    return use.build.prelu(use.x, slope)


def _along(use: Use, axis: Any) -> tuple[list[int], list[int], list[int]]:
    """The axes named, their lengths, and the shape in which those broadcast against the input."""
    axes = sorted(tensors.inner_axis(use.build, use.x, a) for a in tensors.integers(axis))
    spread = [n if a in axes else 1 for a, n in enumerate(use.shape)]
    return axes, [use.shape[a] for a in axes], spread


def batch_normalization(
    use: Use,
    *,
    axis: Any = None,
    epsilon: float = 1e-3,
    center: bool = True,
    scale: bool = True,
    mode: int = 0,
    renorm: bool = False,
    momentum: Any = None,
    renorm_momentum: Any = None,
    fused: Any = None,
    synchronized: Any = None,
) -> str:
    only("mode", mode, 0)
    only("renorm", renorm, False)
    if axis is None:
        axis = range(1, len(use.shape) + 1) if use.version < (1,) else -1
    axes, shape, spread = _along(use, axis)
    if len(axes) > 1 and use.version >= (1,):
        shape = [1, *spread]
    gamma, beta, mean, variance = use.weights(
        shape if scale else None, shape if center else None, shape, shape
    )
    # What Keras 1 calls running_std is the variance, except in its earliest versions.
    if use.version < (1, 0, 6) or (use.version == (1, 0, 6) and use.backend == "theano"):
        variance = (variance.astype(float) + epsilon) ** 2
        epsilon = 0
    elif use.version == (1, 0, 7) and use.backend == "theano":
        variance = (np.sqrt(variance.astype(float)) + epsilon) ** 2
        epsilon = 0
    return use.build.batch_norm(use.x, mean, variance, gamma, beta, epsilon=epsilon, axis=axes)


def layer_normalization(
    use: Use,
    *,
    axis: Any = -1,
    epsilon: float = 1e-3,
    center: bool = True,
    scale: bool = True,
    rms_scaling: bool = False,
) -> str:
    only("rms_scaling", rms_scaling, False)
    axes, shape, spread = _along(use, axis)
    weights = use.weights(shape if scale else None, shape if center else None)
    gamma, beta = (None if weight is None else weight.reshape(spread) for weight in weights)
    return use.build.layer_norm(use.x, axes, gamma, beta, epsilon=epsilon)


def group_normalization(
    use: Use,
    *,
    groups: int = 32,
    axis: int = -1,
    epsilon: float = 1e-3,
    center: bool = True,
    scale: bool = True,
) -> str:
    (channels,), shape, _ = _along(use, axis)
    only("axis", channels + 1, len(use.shape))
    gamma, beta = use.weights(shape if scale else None, shape if center else None)
    x = use.build.move_axis(use.x, -1, 0)
    groups = shape[0] if groups == -1 else groups
    x = operations.group_norm(use.build, x, groups, gamma, beta, epsilon)
    return use.build.move_axis(x, 0, -1)


def unit_normalization(use: Use, *, axis: Any = -1) -> str:
    # Before Keras 3.6, 1e-12 is the floor of the square. A bare version 3 is taken as recent.
    floor = 1e-12 if use.version < (3, 6) and use.version != (3,) else 1e-24
    squares = tensors.reduce(use.build, use.build.activation(use.x, "square"), "sum", axis, True)
    length = use.build.activation(use.build.activation(squares, "clip", low=floor), "sqrt")
    return use.build.merge("divide", [use.x, length])


def normalization(
    use: Use, *, axis: Any = (), mean: Any = None, variance: Any = None, invert: bool = False
) -> str:
    _, shape, spread = _along(use, axis)
    if mean is None:
        mean, variance, _ = use.weights(shape, shape, ())
    mean = np.broadcast_to(mean, shape).reshape(spread)
    variance = np.broadcast_to(variance, shape).reshape(spread)
    deviation = np.maximum(np.sqrt(variance.astype(float)), _FUZZ)
    if invert:
        return use.build.affine(use.x, deviation, mean)
    return use.build.affine(use.x, 1 / deviation, -mean / deviation)


def rescaling(use: Use, *, scale: Any, offset: Any = 0.0) -> str:
    rank = len(use.shape) + 1
    size = np.shape(scale)
    # Keras goes by a global setting here, which is not saved but is the other layers' default.
    first = use.channels_first or use.shape[-len(size) :] != size
    if first and rank == 4 and size[:1] == use.shape[:1] and len(size) < 3:
        scale = np.reshape(scale, size + (1,) * (3 - len(size)))
    return use.build.affine(
        use.x, *(tensors.per_example(use.build, v, rank) for v in (scale, offset))
    )


def flatten(use: Use, *, data_format: str = "channels_last") -> str:
    only("data_format", data_format, "channels_first", "channels_last")
    first = data_format == "channels_first" and len(use.shape) > 1
    return use.build.flatten(use.build.move_axis(use.x, 0, -1) if first else use.x)


def reshape(use: Use, *, target_shape: Any) -> str:
    return use.build.reshape(use.x, target_shape)


def permute(use: Use, *, dims: Any) -> str:
    return tensors.transpose(use.build, use.x, [0, *dims])


def repeat_vector(use: Use, *, n: int) -> str:
    return use.build.repeat(use.build.reshape(use.x, [1, *use.shape]), 0, n)


def merge(use: Use) -> str:
    return use.build.merge(use.spec.kind.lower(), use.inputs)


def concatenate(use: Use, *, axis: int = -1) -> str:
    return tensors.concatenate(use.build, use.inputs, axis)


def dot(use: Use, *, axes: Any, normalize: bool = False) -> str:
    only("normalize", normalize, False)
    build = use.build
    matrices = []
    kept = []
    for x, axis, place in zip(use.inputs, np.broadcast_to(axes, 2), (-1, 0), strict=True):
        if len(build.shape(x)) > 2:
            raise Unsupported(f"it has an input of shape {build.shape(x)}")
        inner = tensors.inner_axis(build, x, axis)
        length = build.shape(x)[inner]
        kept += [n for a, n in enumerate(build.shape(x)) if a != inner]
        moved = build.move_axis(x, inner, place)
        matrices.append(build.reshape(moved, [-1, length] if place else [length, -1]))
    return build.reshape(tensors.matmul(build, *matrices), kept or [1])


def training_only(use: Use, **_: Any) -> str:
    """Dropout, noise and augmentation do nothing at inference, whatever their settings."""
    return use.x
