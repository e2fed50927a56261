"""Datasets of variants, and how an alternative window is made from its reference window.

X holds the reference windows. In `info`, `ref` and `alt` are the alleles, which both begin at the
base number ``length // 2``, and `beyond` holds the bases that a deletion pulls into the window.
"""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd

from dimer.data.axes import Axes
from dimer.data.dataset import Dataset

_COLUMNS = {"ref", "alt", "beyond"}
# An allele of no bases, in files that write an indel without the base before it.
EMPTY = "-"


class Edit(NamedTuple):
    """What a variant changes: the window's bases from `start` on are `alt` in place of `ref`.

    Bases that the two alleles share at either end are context, and no part of the edit. So an
    insertion's `ref` is empty, as a deletion's `alt` is.
    """

    start: int
    ref: str
    alt: str
    beyond: str

    @property
    def stop(self) -> int:
        """The first base of the reference window after the edit."""
        return self.start + len(self.ref)

    @property
    def fixed(self) -> str:
        """The letters of the alternative window that the reference window does not supply."""
        return self.alt + self.beyond

    def source(self, length: int) -> np.ndarray:
        """For each base of the alternative window, its place in ``reference window + fixed``.

        The context on the left stays where it is, and that on the right moves with an indel.
        """
        left = np.arange(self.start)
        right = np.arange(self.stop, length)
        allele = length + np.arange(len(self.alt))
        beyond = length + np.arange(len(self.alt), len(self.fixed))
        return np.concatenate([left, allele, right, beyond])[:length]


def has_alleles(info: pd.DataFrame | None) -> bool:
    """Whether this is the `info` of variants, as `genomics.read_variants` gives it."""
    return info is not None and set(info.columns) >= _COLUMNS


def is_variants(data: object) -> bool:
    """Whether this is a Dataset of variants."""
    return isinstance(data, Dataset) and data.kind == "dna" and has_alleles(data.info)


def edits_of(info: pd.DataFrame, length: int) -> list[Edit]:
    """Each variant's edit, in a window of this length."""
    rows = zip(info["ref"].tolist(), info["alt"].tolist(), info["beyond"].tolist(), strict=True)
    return [edit_of(ref, alt, beyond, length) for ref, alt, beyond in rows]


def edit_of(ref: str, alt: str, beyond: str, length: int) -> Edit:
    """The edit of one row of `info`."""
    ref = ref.replace(EMPTY, "")
    alt = alt.replace(EMPTY, "")
    start = length // 2
    while ref and ref[:1] == alt[:1]:
        ref = ref[1:]
        alt = alt[1:]
        start += 1
    while ref and ref[-1:] == alt[-1:]:
        ref = ref[:-1]
        alt = alt[:-1]
    return Edit(start, ref, alt, beyond)


def one_hot(letters: str, axes: Axes) -> np.ndarray:
    """Letters as float32 rows (letters, bases), in the order of the axis `base`. N is all 0."""
    bases = [str(base).upper().replace("U", "T") for base in axes["base"]]
    return np.equal.outer(np.array(list(letters), str), bases).astype(np.float32)


def alternatives(windows: np.ndarray, edits: Iterable[Edit], axes: Axes) -> np.ndarray:
    """The alternative windows of these reference windows, which have the given axes."""
    order = [1 + list(axes).index(name) for name in ("position", "base")]
    references = np.moveaxis(windows, order, [1, 2])
    count, length, width = references.shape
    # Most variants are SNPs, which make only a few distinct edits.
    groups = defaultdict(list)
    for row, edit in enumerate(edits):
        groups[edit].append(row)
    # One gather serves all: from the windows end to end, and then each edit's fixed letters.
    fixed = one_hot("".join(edit.fixed for edit in groups), axes).astype(windows.dtype)
    places = np.empty((count, length), np.intp)
    first_fixed = count * length
    for edit, rows in groups.items():
        source = edit.source(length)
        is_fixed = source >= length
        places[rows] = np.add.outer(np.multiply(rows, length), source)
        places[np.ix_(rows, is_fixed)] = first_fixed + source[is_fixed] - length
        first_fixed += len(edit.fixed)
    letters = np.concatenate([references.reshape(-1, width), fixed])
    return np.moveaxis(letters.take(places, axis=0), [1, 2], order)
