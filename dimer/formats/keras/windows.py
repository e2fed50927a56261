"""Keras's layers that work along positions: convolution, pooling, padding and cropping."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from dimer.formats.importer import Unsupported, only
from dimer.formats.keras.activations import activate
from dimer.formats.keras.use import Use
from dimer.network.layers.layer import pairs, whole_numbers

LAST = "channels_last"


def _is_theano(use: Use) -> bool:
    if use.backend is None:
        raise Unsupported(
            "Theano and TensorFlow compute it differently, and the file does not show which it was",
            "Say which trained the model, with backend='theano' or backend='tensorflow'.",
        )
    return use.backend == "theano"


def _padding(
    use: Use, padding: str, size: Sequence[int], window: Sequence[int], strides: Any, gaps: Any = 1
) -> Any:
    """Keras's padding in the builder's terms. Theano's `same` is not TensorFlow's."""
    only("padding", padding, "valid", "same", "causal", "full")
    strides = whole_numbers("strides", strides, len(size))
    gaps = whole_numbers("dilation_rate", gaps, len(size))
    spans = [(k - 1) * gap + 1 for k, gap in zip(window, gaps, strict=True)]
    if padding == "full":
        return [span - 1 for span in spans]
    if padding == "same" and use.backend == "cntk":
        only("`same` padding under CNTK with strides", max(strides), 1)
        only("`same` padding under CNTK with a window", window, tuple(k | 1 for k in window))
    if padding != "same" or not _is_theano(use):
        return padding
    pooling = "Pooling" in use.spec.kind
    pads = []
    for n, span, stride in zip(size, spans, strides, strict=True):
        before = span - (2 if span > 2 and span % 2 else 1) if pooling else span // 2
        pads.append((before, max((n - 1) // stride * stride + span - before - n, 0)))
    return pads


def _kernels(use: Use, first: bool, *shapes: tuple[int, ...] | None) -> list[Any]:
    """The layer's weights, with kernels as (*window, in, out) however they are stored."""
    stored = use.spec.arrays[0].shape if use.spec.arrays else ()
    rank = int(use.spec.kind[-2])
    if rank == 1 and len(stored) == 4:
        # Keras 1 keeps a Conv1D kernel as an image one column wide, filters first up to 1.0.
        length, channels, filters = shapes[0] or ()
        late = (length, 1, channels, filters)
        early = (filters, channels, length, 1)
        is_early = stored == early and (stored != late or use.version < (1, 1))
        kernel, *rest = use.weights(early if is_early else late, *shapes[1:])
        return [kernel[..., 0].T if is_early else kernel[:, 0], *rest]
    if not first or use.version >= (2,):
        return use.weights(*shapes)
    # With channels first, Keras 1 stores a kernel as (out, in, *window).
    turned = [shape and (*reversed(shape[-2:]), *shape[:-2]) for shape in shapes]
    arrays = use.weights(*turned)
    return [np.moveaxis(a, (0, 1), (-1, -2)) if np.ndim(a) > 1 else a for a in arrays]


def conv(
    use: Use,
    *,
    filters: int,
    kernel_size: Any,
    strides: Any = 1,
    padding: str = "valid",
    data_format: str = LAST,
    dilation_rate: Any = 1,
    groups: int = 1,
    activation: Any = "linear",
    use_bias: bool = True,
) -> str:
    first, size, channels = use.image(data_format)
    window = whole_numbers("kernel_size", kernel_size, len(size))
    shapes = (*window, channels // groups, filters), (filters,) if use_bias else None
    kernel, bias = _kernels(use, first, *shapes)
    if max(window) > 1 and _is_theano(use):
        kernel = np.flip(kernel, tuple(range(len(size))))
    x = use.build.conv(
        use.x,
        np.ascontiguousarray(kernel),
        bias,
        strides=strides,
        padding=_padding(use, padding, size, window, strides, dilation_rate),
        dilation=dilation_rate,
        groups=groups,
        channels_first=first,
    )
    return activate(use, x, activation)


def separable_conv(
    use: Use,
    *,
    kernel_size: Any,
    filters: int | None = None,
    strides: Any = 1,
    padding: str = "valid",
    data_format: str = LAST,
    dilation_rate: Any = 1,
    depth_multiplier: int = 1,
    groups: int = 1,
    activation: Any = "linear",
    use_bias: bool = True,
) -> str:
    """Depthwise convolution, then a pointwise one if it is separable. No backend flips these."""
    only("groups", groups, 1)
    first, size, channels = use.image(data_format)
    window = whole_numbers("kernel_size", kernel_size, len(size))
    depth = channels * depth_multiplier
    separable = use.spec.kind.startswith("Separable")
    width = (filters or 0) if separable else depth
    depthwise, pointwise, bias = _kernels(
        use,
        first,
        (*window, channels, depth_multiplier),
        (*[1] * len(size), depth, width) if separable else None,
        (width,) if use_bias else None,
    )
    x = use.build.conv(
        use.x,
        depthwise.reshape(*window, 1, depth),
        None if separable else bias,
        strides=strides,
        padding=_padding(use, padding, size, window, strides, dilation_rate),
        dilation=dilation_rate,
        groups=channels,
        channels_first=first,
    )
    if separable:
        x = use.build.conv(x, pointwise, bias, channels_first=first)
    return activate(use, x, activation)


def locally_connected(
    use: Use,
    *,
    filters: int,
    kernel_size: Any,
    strides: Any = 1,
    padding: str = "valid",
    data_format: str = LAST,
    activation: Any = "linear",
    use_bias: bool = True,
    implementation: int = 1,
) -> str:
    only("padding", padding, "valid")
    only("data_format", data_format, LAST)
    only("implementation", implementation, 1)
    _, size, channels = use.image(data_format)
    window = whole_numbers("kernel_size", kernel_size, len(size))
    steps = whole_numbers("strides", strides, len(size))
    places = [(n - k) // step + 1 for n, k, step in zip(size, window, steps, strict=True)]
    kernel, bias = use.weights(
        (math.prod(places), math.prod(window) * channels, filters),
        (*places, filters) if use_bias else None,
    )
    weights = {"kernel": kernel.reshape(*places, *window, channels, filters), "bias": bias}
    return activate(use, use.build.add("local", use.x, weights, strides=steps), activation)


def pool(
    use: Use,
    *,
    pool_size: Any,
    strides: Any = None,
    padding: str = "valid",
    data_format: str = LAST,
    ignore_border: bool = True,
) -> str:
    only("ignore_border", ignore_border, True)
    first, size, _ = use.image(data_format)
    window = whole_numbers("pool_size", pool_size, len(size))
    pads = _padding(use, padding, size, window, strides or window)
    function = "max" if "Max" in use.spec.kind else "avg"
    return use.build.pool(
        use.x, function, window, strides=strides, padding=pads, channels_first=first
    )


def global_pool(use: Use, *, data_format: str = LAST, keepdims: bool = False) -> str:
    first, size, _ = use.image(data_format)
    function = "max" if "Max" in use.spec.kind else "avg"
    return use.build.reduce(use.x, function, range(first, first + len(size)), keepdims=keepdims)


def _sides(name: str, value: Any, rank: int) -> Sequence[Sequence[int]]:
    """(before, after) for each axis. In 1-D, two numbers are the two sides of the one axis."""
    return pairs(name, [value] if rank == 1 else value, rank)


def zero_padding(use: Use, *, padding: Any, data_format: str = LAST) -> str:
    first, size, _ = use.image(data_format)
    sides = _sides("padding", padding, len(size))
    return use.build.pad(use.x, [(0, 0), *sides] if first else [*sides, (0, 0)])


def cropping(use: Use, *, cropping: Any, data_format: str = LAST) -> str:
    first, size, _ = use.image(data_format)
    x = use.x
    for axis, (before, after) in enumerate(_sides("cropping", cropping, len(size)), first):
        x = use.build.take(x, axis, slice(before, -after or None)) if before or after else x
    return x


def up_sampling(
    use: Use, *, size: Any, data_format: str = LAST, interpolation: str = "nearest"
) -> str:
    only("interpolation", interpolation, "nearest")
    first, lengths, _ = use.image(data_format)
    x = use.x
    for axis, times in enumerate(whole_numbers("size", size, len(lengths)), first):
        x = use.build.repeat(x, axis, times)
    return x


def resizing(
    use: Use,
    *,
    height: int,
    width: int,
    interpolation: str = "bilinear",
    data_format: str = LAST,
    **options: Any,
) -> str:
    """Bilinear resizing is one matrix for each axis, between the centres of pixels."""
    only("data_format", data_format, LAST)
    if use.shape[:-1] == (height, width):
        return use.x
    only("interpolation", interpolation, "bilinear")
    for key in options.keys() - {"fill_mode", "fill_value"}:
        only(key, options[key], False)
    x = use.x
    for axis, (before, after) in enumerate(zip(use.shape[:-1], (height, width), strict=True)):
        use.build.afford((before, after))
        centres = np.clip((np.arange(after) + 0.5) * before / after - 0.5, 0, before - 1)
        shares = np.maximum(1 - np.abs(np.arange(before)[:, None] - centres), 0)
        x = use.build.move_axis(use.build.dense(use.build.move_axis(x, axis, -1), shares), -1, axis)
    return x
