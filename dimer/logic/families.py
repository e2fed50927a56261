"""Which motif each site is a match of, with alike sites named alike.

A database has many matrices for related factors, and single sites would scatter over them. So each
site has several candidates, and the matrix that best serves all the sites is taken first. Without a
database, the sites' own commonest patterns stand in for one.
"""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

# A match has the first number of bits, and the second more each time that the matrices double.
_FEWEST_BITS = 6.0
_BITS_PER_DOUBLING = 0.4
# This share of a matrix's information must lie on the site's kept bases, and not beside them.
_ON_SITE = 0.72
# The share of even background in a known matrix, and in one that is made of a single pattern.
_DOUBT = 0.04
_PATTERN_DOUBT = 0.16
# Patterns of these widths can stand for a motif, and so many of them are tried.
_PATTERN_WIDTHS = range(5, 21)
_MOST_PATTERNS = 500
# A wider site holds a match to something by chance.
_WIDEST_SITE = 40

_COMPLEMENTS = str.maketrans("ACGT", "TGCA")
_ONE_HOT = np.zeros((128, 4), np.float32)
_ONE_HOT[list(b"ACGTU"), [0, 1, 2, 3, 3]] = 1


class _Demands(NamedTuple):
    """The shares of two scores that a candidate must reach."""

    of_site: float  # the site's best, by any matrix
    of_matrix: float  # the matrix's best, on any word


_OF_KNOWN = _Demands(of_site=0.75, of_matrix=0.6)
# A site's own pattern always scores best, so it sets no standard. One base in seven may differ.
_OF_PATTERNS = _Demands(of_site=0.0, of_matrix=0.6)


class Word(NamedTuple):
    """A site in its sequence of DNA or RNA."""

    text: str  # the whole sequence
    start: int
    pattern: str  # the site's letters, with a dot for each free position


def known_motifs(words: Sequence[Word], known: dict[str, np.ndarray], both: bool) -> list[str]:
    """The name of each site's matrix (width, 4), on one strand or `both`; empty without one."""
    matrices = {name: (1 - _DOUBT) * shares + _DOUBT / 4 for name, shares in known.items()}
    return _assigned(words, matrices, both, _OF_KNOWN)


def own_motifs(words: Sequence[Word], both: bool) -> list[str]:
    """For each site, the pattern of a typical site that is like it; or else its own."""
    own = [_either_strand(word.pattern) if both else word.pattern for word in words]
    counts = Counter(pattern for pattern in own if len(pattern) in _PATTERN_WIDTHS)
    matrices = {}
    for pattern, _ in counts.most_common(_MOST_PATTERNS):
        letters = (1 - _PATTERN_DOUBT) * _one_hot(pattern)
        matrices[pattern] = letters + (1 - letters.sum(axis=1, keepdims=True)) / 4
    typical = _assigned(words, matrices, both, _OF_PATTERNS) if matrices else own
    return [name or pattern for name, pattern in zip(typical, own, strict=True)]


def _either_strand(pattern: str) -> str:
    """The pattern on the strand with more A and G, so that both strands read alike."""
    strands = (pattern, pattern.translate(_COMPLEMENTS)[::-1])
    return min(strands, key=lambda text: (-text.count("A") - text.count("G"), text))


def _one_hot(text: str) -> np.ndarray:
    return _ONE_HOT[list(text.encode())]


def _assigned(
    words: Sequence[Word], matrices: dict[str, np.ndarray], both: bool, demands: _Demands
) -> list[str]:
    """Each site's matrix. The one whose candidates have the most bits takes them all, and so on."""
    scanner = _Scanner(list(matrices.values()), both)
    fewest = _FEWEST_BITS + _BITS_PER_DOUBLING * np.log2(len(matrices))
    most = np.array([np.log2(4 * matrix.max(axis=1)).sum() for matrix in matrices.values()])
    fewest = np.maximum(fewest, demands.of_matrix * most)
    candidates = [np.zeros((0, 3))]
    for number, word in enumerate(words):
        if 0 < len(word.pattern) <= _WIDEST_SITE:
            scores = scanner.best_scores(word)
            good = np.flatnonzero(
                scores >= np.maximum(fewest, demands.of_site * max(scores.max(), 0))
            )
            candidates.append(np.c_[np.full(len(good), number), good, scores[good]])
    left = np.concatenate(candidates)

    names = np.array(list(matrices), object)
    assigned = np.full(len(words), "", object)
    while len(left):
        site, matrix = left[:, :2].T.astype(int)
        best = np.bincount(matrix, left[:, 2]).argmax()
        assigned[site[matrix == best]] = names[best]
        left = left[assigned[site] == ""]
    return assigned.tolist()


class _Scanner:
    """Matrices padded to one width, so that one product scores all of them at every offset."""

    def __init__(self, matrices: list[np.ndarray], both_strands: bool) -> None:
        self._count = len(matrices)
        if both_strands:
            matrices = matrices + [matrix[::-1, ::-1] for matrix in matrices]
        self._width = max(len(matrix) for matrix in matrices)
        shares = np.full((len(matrices), self._width, 4), 0.25, np.float32)
        for padded, matrix in zip(shares, matrices, strict=True):
            padded[: len(matrix)] = matrix
        bits = np.log2(4 * shares)
        self._bits = bits.transpose(2, 1, 0).reshape(-1, len(matrices))
        self._information = (shares * bits).sum(axis=2).T

    def best_scores(self, word: Word) -> np.ndarray:
        """Each matrix's best log-odds, in bits, among the offsets at which it lies on the site."""
        reach = self._width - 1
        stop = word.start + len(word.pattern)
        before = word.text[max(word.start - reach, 0) : word.start].rjust(reach, "N")
        letters = _one_hot(before + word.text[word.start : stop + reach])
        is_kept = np.pad([letter != "." for letter in word.pattern], reach).astype(np.float32)
        letters = np.pad(letters, ((0, len(is_kept) - len(letters)), (0, 0)))

        windows = sliding_window_view(letters, self._width, axis=0)
        scores = windows.reshape(len(windows), -1) @ self._bits
        on_site = sliding_window_view(is_kept, self._width).copy() @ self._information
        scores[on_site < _ON_SITE * self._information.sum(axis=0)] = -np.inf
        return scores.reshape(-1, self._count).max(axis=0)
