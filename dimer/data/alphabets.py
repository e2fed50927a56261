"""The letters of one-hot sequences: what they spell, and whether a plain array holds any."""

from typing import NamedTuple

import numpy as np

AMINO_ACIDS = "ACDEFGHIKLMNPQRSTVWY"
# DNA with or without a column for N, and protein with up to six columns for rare residues and gaps.
WIDTHS = (4, 5, *range(20, 27))
# No IUPAC code of a base is one of these.
_ONLY_IN_PROTEIN = set("EFILPQ")
# Thirds that were written with two digits add up to 1 within this.
_ROUNDING = 0.02
# Ambiguous letters that are written as several ones are at most this share of the letters.
_MOST_AMBIGUOUS = 0.1


class Alphabet(NamedTuple):
    """What the columns of a one-hot sequence stand for."""

    kind: str  # "DNA", "RNA", "protein", or "unnamed" where the names are no letters of those
    letters: list[str]  # one character for each column
    definite: np.ndarray  # the columns that are one base or residue, unlike N, X and padding

    @property
    def is_nucleic(self) -> bool:
        """Whether it is DNA or RNA."""
        return self.kind in ("DNA", "RNA")

    @property
    def unknown(self) -> str:
        """The letter for a position that has no definite one."""
        return "N" if self.is_nucleic else "X"


def alphabet_of(names: np.ndarray) -> Alphabet:
    """The alphabet that the coordinates of the axis `base` name."""
    given = [str(name).upper() for name in names]
    present = set(given)
    if present & _ONLY_IN_PROTEIN:
        kind = "protein"
        definite = np.isin(given, list(AMINO_ACIDS))
    elif present >= set("ACG") and present & set("TU"):
        kind = "DNA" if "T" in present else "RNA"
        definite = np.isin(given, list("ACGTU"))
    else:
        kind = "unnamed"
        definite = np.ones(len(given), bool)
    letters = [name if len(name) == 1 and "A" <= name <= "Z" else "X" for name in given]
    return Alphabet(kind, letters, np.flatnonzero(definite))


def letter_share(values: np.ndarray) -> float:
    """The share of positions that hold one letter, or 0 unless these are one-hot sequences.

    `values` has the shape (examples, positions, letters). A position without one letter may be
    blank, as N and padding are, or be shared among several letters.
    """
    if not values.size or not ((values >= 0) & (values <= 1)).all():
        return 0.0
    highest = values.max(axis=2)
    single = (highest == 1) & (np.count_nonzero(values, axis=2) == 1)
    blank = highest == values.min(axis=2)
    overfull = ~blank & (values.sum(axis=2, dtype=float) > 1 + _ROUNDING)
    if overfull.sum() > _MOST_AMBIGUOUS * single.sum():
        return 0.0
    if single.mean() > 0.5:
        return float(single.mean())

    # Short sequences in a wide frame are mostly padding. Sparse tracks are mostly blank too, but
    # only a sequence changes its letter at most steps between its ends.
    begun = np.logical_or.accumulate(~blank, axis=1)
    unfinished = np.logical_or.accumulate(~blank[:, ::-1], axis=1)[:, ::-1]
    letter = values.argmax(axis=2)
    changes = single[:, 1:] & single[:, :-1] & (letter[:, 1:] != letter[:, :-1])
    return float(single.mean()) if 2 * changes.sum() > (begun & unfinished).sum() else 0.0
