"""Which places of an input a shuffle moves, and which letter each of them holds."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from array_api_compat import array_namespace

from dimer.data.alphabets import alphabet_of
from dimer.data.axes import Axes, kind_of, ordered_axes, shape_of
from dimer.problem.shuffling.draws import Array

# A stored result names the rule that drew its shuffles. Under the first, protein with named letters
# is shuffled as if A, C, G and T were bases, and padding moves in protein without names.
FIRST_RULE = 1
RULE = 2


@dataclass(frozen=True, eq=False)
class Places:
    """How an input of D values falls into L places of C channels, which move as one."""

    shape: tuple[int, ...]
    moving: tuple[int, ...]  # the axes along which places lie
    bases: np.ndarray | None  # the four channels that spell DNA
    within: np.ndarray | None  # (D,): the inputs that may change
    residues: np.ndarray | None = None  # of other sequences, the channels whose letters move
    rule: int = RULE

    @staticmethod
    def of(axes: Axes, within: np.ndarray | None = None, rule: int = RULE) -> "Places":
        """The places of inputs with these axes."""
        shape = shape_of(axes)
        if kind_of(axes) != "dna":
            moving = tuple(ordered_axes(axes) or [len(shape) - 1])
            return Places(shape, moving, None, within, rule=rule)

        moving = (list(axes).index("position"),)
        names = [str(base).upper() for base in axes["base"]]
        has_other_channels = math.prod(shape) > len(axes["position"]) * len(names)
        if has_other_channels:
            return Places(shape, moving, None, within, rule=rule)
        if len(names) == 4:
            return Places(shape, moving, np.arange(4), within, rule=rule)

        alphabet = alphabet_of(axes["base"])
        if rule != FIRST_RULE and len(names) > 4 and not alphabet.is_nucleic:
            return Places(shape, moving, None, within, residues=alphabet.definite)
        bases = np.flatnonzero(np.isin(names, list("ACGTU")))
        return Places(shape, moving, bases if len(bases) == 4 else None, within, rule=rule)

    @cached_property
    def _order(self) -> tuple[int, ...]:
        """The axes of an input, with the moving ones first."""
        others = [axis for axis in range(len(self.shape)) if axis not in self.moving]
        return (*self.moving, *others)

    @property
    def count(self) -> int:
        """The number of places, L."""
        return math.prod(self.shape[axis] for axis in self.moving)

    def split(self, rows: np.ndarray) -> np.ndarray:
        """Flat inputs (n, D) by place and channel, (n, L, C)."""
        inputs = rows.reshape(-1, *self.shape)
        moved = inputs.transpose(0, *(axis + 1 for axis in self._order))
        return np.ascontiguousarray(moved).reshape(len(rows), self.count, -1)

    def join(self, columns: Array) -> Array:
        """The inverse of `split`, for any leading axes: (..., L, C) to (..., D)."""
        xp = array_namespace(columns)
        moved = xp.reshape(columns, (-1, *(self.shape[axis] for axis in self._order)))
        inputs = xp.permute_dims(moved, (0, *(np.argsort(self._order) + 1).tolist()))
        return xp.reshape(inputs, (*columns.shape[:-2], math.prod(self.shape)))


class Reading(NamedTuple):
    """What a shuffle needs to know of n inputs."""

    base: np.ndarray  # (n, L): 0 to 3, where the input spells DNA
    free: np.ndarray  # (n, L): whether the place takes part
    spelled: np.ndarray  # (n,): whether the input spells DNA, so that dinucleotides are kept

    def stretches(self) -> np.ndarray:
        """Each place's stretch, (n, L): its run of places that all take part, or all stay."""
        begins = np.diff(self.free, axis=1, prepend=self.free[:, :1])
        return begins.cumsum(axis=1)


def read_columns(columns: np.ndarray, places: Places) -> Reading:
    """Read inputs that are split by place and channel, (n, L, C)."""
    free = np.ones(columns.shape[:2], bool)
    if places.within is not None:
        free &= places.split(places.within[None]).any(axis=2)
    if places.residues is not None:
        residues = columns[..., places.residues]
        free &= residues.max(axis=2) > residues.min(axis=2)
    if places.bases is None:
        return Reading(np.zeros(free.shape, int), free, np.zeros(len(free), bool))

    letters = np.moveaxis(columns, 2, 0)[places.bases]
    known = letters.max(axis=0) > letters.min(axis=0)
    single = (letters != 0).sum(axis=0) == 1
    # A few ambiguous bases stay, as N does. An input made of them is an average, with no letters.
    spelled = 2 * single.sum(axis=1) >= known.sum(axis=1)
    # A window's path runs between the bases on either side of it, so that all of its own can move.
    padded = np.pad(free, ((0, 0), (1, 1)))
    flank = ~free & (padded[:, :-2] ^ padded[:, 2:])
    # Flanks that touch would join two windows.
    flank[:, 1:] &= ~flank[:, :-1]
    free = np.where(spelled[:, None], (free | flank) & single, free & known)
    return Reading(letters.argmax(axis=0), free, spelled)
