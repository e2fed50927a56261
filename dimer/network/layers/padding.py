"""The ways in which frameworks ask for padding, as the cells to add on each side."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from dimer.errors import check_choice
from dimer.network.layers.layer import Shape

Sizes = int | Sequence[int]
# "valid", "same" (odd cell at the end), "same_lower", "causal", or for each axis a number or a pair
Padding = str | int | Sequence[Any]


def explicit(
    padding: Padding,
    size: Shape,
    window: Sizes,
    strides: Sizes,
    dilation: Sizes,
    ceil: bool = False,
) -> list[tuple[int, int]]:
    """Any way of asking for padding, as (before, after) for each axis."""
    if isinstance(padding, str):
        check_choice("padding", padding, ("valid", "same", "same_lower", "causal"))

    def for_each_axis(setting: Any) -> Any:
        return [setting] * len(size) if np.isscalar(setting) else setting

    settings = [for_each_axis(setting) for setting in (window, strides, dilation, padding)]
    pads = []
    for n, k, stride, gap, pad in zip(size, *settings, strict=False):
        span = (k - 1) * gap + 1
        stride = max(stride, 1)
        if isinstance(pad, str):
            total = max(span - (n % stride or stride), 0)
            half = total // 2
            rest = total - total // 2
            named = {"same": (half, rest), "same_lower": (rest, half), "causal": (span - 1, 0)}
            pad = named.get(pad, 0)
        before, after = pad if np.iterable(pad) else (pad, pad)
        overhang = -(n + before + after - span) % stride
        # A window that would start in the padding is dropped, as PyTorch and ONNX do.
        if ceil and after + overhang < span:
            after += overhang
        pads.append((before, after))
    return pads
