"""Variants as tasks: one gated context, which the network reads once with each allele.

The gates lie on the reference window. The bases that a variant changes have none, and are written
into every background. The alternative input is gathered from the gated context, so behind an
insertion or a deletion each gate moves with its base.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from array_api_compat import array_namespace

from dimer.data.alleles import alternatives, edits_of, one_hot
from dimer.data.axes import Axes, shape_of
from dimer.data.dataset import Dataset
from dimer.errors import InputError, listing
from dimer.network.backend import Array

# The columns of `info` that a table needs for joining it to the variants' file.
IDENTITY = ("chrom", "pos", "ref", "alt")
AS_SEQUENCES = "To explain the reference windows themselves, pass variants.replace(info=None)."


class Alleles(NamedTuple):
    """How n variants turn a context of D inputs into their two. Each field is (n, D)."""

    is_own: Array  # whether the input is part of the reference allele
    ref: Array  # the reference window
    is_new: Array  # whether the alternative's input comes from outside the context
    alt: Array  # the alternative window
    source: Array  # for each input of the alternative, the context's that it is
    destination: Array  # the inverse: for each input of the context, its place in the alternative
    is_shared: Array  # whether the context's input has such a place
    distance: Array  # how many positions the input lies from the edit; 1 beside it

    def both(self, context: Array) -> Array:
        """The inputs (n, 2 P, D) for contexts (n, P, D): each one's reference, then alternative."""
        xp = array_namespace(context)
        ref = xp.where(self.is_own[:, None], self.ref[:, None], context)
        alt = xp.where(self.is_new[:, None], self.alt[:, None], _gathered(context, self.source))
        return xp.reshape(xp.stack([ref, alt], axis=2), (len(context), -1, context.shape[2]))

    def to_context(self, gradient: Array) -> Array:
        """A gradient by those inputs as one by the contexts: (n, 2 P, D) to (n, P, D)."""
        of_ref = gradient[:, 0::2] * ~self.is_own[:, None]
        return of_ref + _gathered(gradient[:, 1::2], self.destination) * self.is_shared[:, None]

    def on(self, to_device: Callable[[np.ndarray], Array]) -> "Alleles":
        """The same where the network is."""
        return Alleles(*map(to_device, self))


def _gathered(values: Array, places: Array) -> Array:
    xp = array_namespace(values)
    return xp.take_along_axis(values, xp.broadcast_to(places[:, None], values.shape), axis=2)


def alleles_of(variants: Dataset, rows: np.ndarray) -> Alleles:
    """The alleles of some of a Dataset's variants."""
    assert variants.info is not None
    axes = variants.axes
    edits = edits_of(variants.info.iloc[rows], len(axes["position"]))
    windows = np.asarray(variants.X[rows], np.float32)
    for row, edit, window in zip(rows, edits, _by_position(windows, axes), strict=True):
        if not np.array_equal(window[edit.start : edit.stop], one_hot(edit.ref, axes)):
            raise InputError(
                f"The window of the variant {listing(variants.ids[[row]])} does not hold its "
                "reference allele in the middle. Use X as read_variants gives it, uncut and on the "
                "plus strand; for another length, read the variants again."
            )

    position = np.indices(shape_of(axes))[list(axes).index("position")].ravel()
    distance = np.array([np.maximum(e.start - position, position + 1 - e.stop) for e in edits])

    # The inputs' own numbers are put through each edit. From 2 on, they stand apart from letters.
    inputs = windows[0].size
    numbers = np.broadcast_to(np.arange(2.0, inputs + 2).reshape(shape_of(axes)), windows.shape)
    source = alternatives(numbers, edits, axes).reshape(len(rows), -1).astype(int) - 2
    is_new = source < 0
    variant, place = np.nonzero(~is_new)
    destination = np.full(source.shape, -1)
    destination[variant, source[variant, place]] = place
    return Alleles(
        is_own=distance <= 0,
        ref=windows.reshape(len(rows), -1),
        is_new=is_new,
        alt=alternatives(windows, edits, axes).reshape(len(rows), -1),
        source=source.clip(min=0),
        destination=destination.clip(min=0),
        is_shared=destination >= 0,
        distance=distance.astype(np.int32),
    )


def _by_position(windows: np.ndarray, axes: Axes) -> np.ndarray:
    return np.moveaxis(windows, 1 + list(axes).index("position"), 1)


def check_choices(mode: str, baseline: Any, method: str = "joint") -> None:
    """Refuse what makes no sense for the difference between two alleles."""
    if mode != "example":
        raise InputError(
            f'reference="{mode}" pools examples, but each variant has a context and a feature of '
            f"its own. Leave reference out. {AS_SEQUENCES}"
        )
    if baseline is not None and not (isinstance(baseline, str) and baseline == "shuffle"):
        raise InputError(
            "A variant's alleles are compared with each other, in shuffles of their context, so "
            f"there is no other baseline to choose. Leave baseline out. {AS_SEQUENCES}"
        )
    if method != "joint":
        raise InputError(
            f'method="{method}" follows one input through the layers, and a variant has two. '
            "Leave method out."
        )
