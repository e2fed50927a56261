"""Refuse a baseline that is its example's other allele, shifted by an insertion or a deletion.

A gate exchanges what two inputs hold at one position. Behind an indel that is two different bases
of the genome, so a feature would name bases that the variant never changed.
"""

import math
from difflib import SequenceMatcher
from typing import NamedTuple

import numpy as np

from dimer.data.alphabets import alphabet_of
from dimer.data.axes import Axes, shape_of
from dimer.data.dataset import Dataset
from dimer.data.stores.rows import chunks
from dimer.errors import InputError, listing

_UNKNOWN = 0
# Unrelated sequences share few words of this length.
_WORD = 8
# Fewer differences than this are substitutions, however they arose.
_FEWEST_DIFFERENCES = 4
# The odds against chance that a shift must have. One indel shifts all up to an end of the
# sequence, where substitutions seldom gather, so less is asked there.
_ODDS = 5000
_ODDS_AT_AN_END = 50
_END = 4


class _Comparison(NamedTuple):
    related: bool  # whether most of the two sequences is the same, once they are aligned
    shift: int = 0  # how much later the baseline has the shifted letters; 0 if there are none
    position: int = 0  # where those letters begin in the example


def check_unshifted(data: Dataset, stacks: np.ndarray) -> None:
    """Check the baselines (examples or 1, K, D) that the user gave for these examples."""
    if data.kind != "dna":
        return
    shared = _letters(stacks[0], data.axes) if len(stacks) == 1 else None
    if shared is not None and not shared.any():
        return
    for rows, values in chunks(data.X):
        for row, example in enumerate(_letters(values, data.axes), rows.start):
            baselines = _letters(stacks[row], data.axes) if shared is None else shared
            found = _shifted_allele(example, baselines)
            if found is None:
                continue
            raise InputError(
                f"The example {listing(data.ids[[row]])} and its baseline differ by an insertion "
                f"or a deletion: they are shifted by {abs(found.shift):,} from the position "
                f"{data.axes['position'][found.position]} on. dimer compares them position by "
                "position, so it can explain only variants that substitute letters. Leave such "
                "pairs out, or leave out baseline= and explain each allele against its shuffles."
            )


def _letters(inputs: np.ndarray, axes: Axes) -> np.ndarray:
    """Each position's letter, counted from 1, or `_UNKNOWN`; shape (inputs, positions)."""
    order = [1 + list(axes).index(name) for name in ("position", "base")]
    values = np.moveaxis(inputs.reshape(-1, *shape_of(axes)), order, [1, 2])
    values = values.reshape(*values.shape[:3], -1)[..., 0]
    values = values[..., alphabet_of(axes["base"]).definite]
    single = np.count_nonzero(values, axis=2) == 1
    return np.where(single, 1 + values.argmax(axis=2), _UNKNOWN).astype(np.uint8)


def _shifted_allele(example: np.ndarray, baselines: np.ndarray) -> _Comparison | None:
    """The first shifted baseline, unless some are unrelated, as in a sample of backgrounds."""
    first = None
    for baseline in baselines:
        comparison = _compared(example, baseline)
        if not comparison.related:
            return None
        if first is None and comparison.shift:
            first = comparison
    return first


def _compared(example: np.ndarray, baseline: np.ndarray) -> _Comparison:
    """Align the stretch in which two sequences differ, and look for a shift that is no chance."""
    known = (example != _UNKNOWN) & (baseline != _UNKNOWN)
    differs = known & (example != baseline)
    if differs.sum() < _FEWEST_DIFFERENCES:
        return _Comparison(related=True)
    own_words = _words(example, _WORD)
    distinct = set(own_words)
    if 4 * len(distinct.intersection(_words(baseline, _WORD))) < len(distinct) - 2 * _WORD:
        return _Comparison(related=False)

    start = int(differs.argmax())
    stop = len(differs) - int(differs[::-1].argmax())
    at_an_end = min(known[:start].sum(), known[stop:].sum()) < _END
    odds = _ODDS_AT_AN_END if at_an_end else _ODDS
    # A word of this size seldom recurs in the stretch by chance.
    size = math.ceil(math.log(stop - start, 4)) + 1
    matcher = SequenceMatcher(
        None, _words(example[start:stop], size), _words(baseline[start:stop], size)
    )

    aligned = known & ~differs
    shifted = []
    for block in matcher.get_matching_blocks()[:-1]:
        shift = block.b - block.a
        length = block.size + size - 1
        first = start + block.a
        explained = first + np.flatnonzero(differs[first : first + length])
        # A repeat matches itself at many shifts, so each of its words counts once.
        evidence = len({example[max(at - 3, 0) : at + 4].tobytes() for at in explained.tolist()})
        # Chance explains one difference in three, and had this many tries.
        tries = abs(shift) * (stop - start - length - abs(shift) + 1) ** 2
        if shift and evidence >= math.log(odds * max(tries, 1), 3):
            aligned[first : first + length] = True
            shifted.append(_Comparison(True, shift, first))
    if aligned.sum() < 0.6 * known.sum():
        return _Comparison(related=False)
    return shifted[0] if shifted else _Comparison(related=True)


def _words(letters: np.ndarray, size: int) -> list[bytes]:
    text = letters.tobytes()
    return [text[at : at + size] for at in range(len(text) - size + 1)]
