"""The words of kept bases, with their gaps, from which motifs are grown."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from dimer.genomics.sequences.bases import UNKNOWN
from dimer.genomics.sequences.scanning import COMPLEMENT, WIDEST, Sites

# A seed is this many successive kept bases, with gaps of up to this length between them.
_SIZES = (4, 5, 6, 7)
_LONGEST_GAP = 15
# The best words of each size that are considered.
_WORDS_PER_SIZE = 80
# A word is passed over once better ones have covered this share of its letters.
_COVERED = 0.9


class _Words(NamedTuple):
    """The words of one size, of which one begins at each kept base."""

    size: int
    spacing: np.ndarray  # the gaps, as digits to the base 32
    span: np.ndarray  # the positions from the first base to the last
    spelling: np.ndarray  # the letters, as digits to the base 4
    chance: np.ndarray  # of these letters, in the background


class _Seed(NamedTuple):
    excess: float
    key: int  # the word's own among `keys`
    starts: np.ndarray  # the kept bases at which the words of its size begin
    keys: np.ndarray  # one for each of those, from its spacing and spelling
    spans: np.ndarray


def seeds(kept: np.ndarray, background: np.ndarray, both_strands: bool) -> Iterator[Sites]:
    """The sites of each word, from the one that most exceeds the count that its gaps predict."""
    place = np.flatnonzero(kept < UNKNOWN)
    step = np.ones(len(place), int)
    letter = kept[place].astype(np.int64)
    if both_strands:
        place = np.r_[place, place[::-1]]
        step = np.r_[step, -step]
        letter = np.r_[letter, COMPLEMENT[letter[::-1]]]
    gap = np.diff(place) * step[1:]
    # No word is so wide that it could cross such a gap.
    gap[(gap < 1) | (gap > _LONGEST_GAP)] = WIDEST

    candidates = []
    words = _Words(1, np.zeros_like(letter), np.ones_like(letter), letter, background[letter])
    while words.size < max(_SIZES):
        words = _extended(words, letter, gap, background)
        if words.size in _SIZES:
            candidates += _in_excess(words)

    covered = np.zeros(len(kept), bool)
    for seed in sorted(candidates, key=lambda seed: -seed.excess):
        starts = seed.starts[seed.keys == seed.key]
        sites = Sites(place[starts], step[starts], int(seed.spans[starts[0]]))
        # Most words are a shift, or the other strand, of a better one.
        if covered[sites.places()].mean() < _COVERED:
            covered[sites.places()] = True
            yield sites


def _extended(words: _Words, letter: np.ndarray, gap: np.ndarray, background: np.ndarray) -> _Words:
    """Each word with the next kept base."""
    next_gap = gap[words.size - 1 :]
    next_letter = letter[words.size :]
    return _Words(
        size=words.size + 1,
        spacing=32 * words.spacing[:-1] + next_gap,
        span=words.span[:-1] + next_gap,
        spelling=4 * words.spelling[:-1] + next_letter,
        chance=words.chance[:-1] * background[next_letter],
    )


def _in_excess(words: _Words) -> list[_Seed]:
    """The words that recur most beyond chance, by a Poisson log-likelihood ratio."""
    starts = np.flatnonzero(words.span <= WIDEST)
    _, spacing, n_spaced = np.unique(words.spacing[starts], return_inverse=True, return_counts=True)
    keys = spacing * 4**words.size + words.spelling[starts]
    _, first, counts = np.unique(keys, return_index=True, return_counts=True)

    expected = n_spaced[spacing[first]] * words.chance[starts[first]]
    excess = counts * np.log(counts / expected) - counts + expected
    excess[(counts < expected) | (counts < 2)] = 0
    best = np.argsort(-excess, kind="stable")[:_WORDS_PER_SIZE]
    return [
        _Seed(excess[word], keys[first[word]], starts, keys, words.span)
        for word in best
        if excess[word] > 0
    ]
