"""The known motifs that are nearest to a matrix, by the method of Tomtom (Gupta and others, 2007).

A pair of columns scores by how much nearer they are than the query's column is to the database's
median one. A match's score is the sum over its best alignment. Its p-value is the chance of such a
score from a matrix of the same width whose columns are drawn from the database at random.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd

# The null distribution comes from the database's own columns, which a small one has too few of. It
# is made up to this many matrices with random ones, which are never reported.
_FEWEST_MATRICES = 50
_RANDOM_WIDTH = 12
# Scores are rounded to about this many levels, so that their sums have an exact distribution.
_LEVELS = 100


class Database:
    """Known matrices (width, 4) by name, to be matched on one strand or on both."""

    def __init__(self, matrices: dict[str, np.ndarray], both_strands: bool) -> None:
        self.matrices = matrices
        self.both_strands = both_strands
        lacking = max(_FEWEST_MATRICES - len(matrices), 0)
        made_up = np.random.default_rng(0).dirichlet([0.3] * 4, (lacking, _RANDOM_WIDTH))
        targets = [*matrices.values(), *made_up]
        if both_strands:
            targets += [target[::-1, ::-1] for target in targets]
        self._widths = np.array([len(target) for target in targets])
        self._columns = np.concatenate(targets)

    def nearest(self, matrices: Sequence[np.ndarray], most: int) -> pd.DataFrame:
        """For each `query` (width, 4), the `match` and `p_value` of the `most` best."""
        names = list(self.matrices)
        rows = []
        for query, matrix in enumerate(matrices):
            p_values = self._p_values(matrix)
            for best in np.argsort(p_values, kind="stable")[:most]:
                rows.append((query, names[best], p_values[best]))
        return pd.DataFrame(rows, columns=["query", "match", "p_value"])

    def _p_values(self, matrix: np.ndarray) -> np.ndarray:
        strands = 2 if self.both_strands else 1
        scores = _column_scores(matrix, self._columns)
        best = _best_sums(scores, self._widths).reshape(strands, -1).max(axis=0)
        known = len(self.matrices)
        return -np.expm1(strands * _log_chance_below(scores, self._widths[:known], best[:known]))


def _column_scores(matrix: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """The whole-number score of each column of the matrix with each of the database's."""
    squares = np.vecdot(matrix, matrix)[:, None] + np.vecdot(columns, columns)
    distance = np.sqrt(np.maximum(squares - 2 * matrix @ columns.T, 0))
    middle = len(columns) // 2
    nearness = np.partition(distance, middle, axis=1)[:, [middle]] - distance
    scale = _LEVELS // max(nearness.max() - np.floor(nearness.min()), 1)
    return np.rint(scale * nearness).astype(int)


def _best_sums(scores: np.ndarray, widths: np.ndarray) -> np.ndarray:
    """Each target's highest sum of scores, over all alignments that overlap it."""
    overhang = len(scores) - 1
    # The targets' alignments are laid end to end, each at the place of the query's last column.
    counts = widths + overhang
    place = np.arange(scores.shape[1]) + overhang * np.arange(len(widths)).repeat(widths)
    sums = np.zeros(counts.sum(), int)
    for to_last, row in enumerate(scores[::-1]):
        sums[place + to_last] += row
    return np.maximum.reduceat(sums, counts.cumsum() - counts)


def _log_chance_below(scores: np.ndarray, widths: np.ndarray, best: np.ndarray) -> np.ndarray:
    """The log of the chance that all alignments to a random target of each width miss its `best`.

    As in Tomtom, the alignments are taken to be independent.
    """
    length = len(scores)
    least = scores.min(axis=1)
    shares = [np.bincount(row) / len(row) for row in scores - least[:, None]]
    logs = np.zeros(len(widths))
    for start in range(length):
        chances = np.ones(1)
        for stop in range(start + 1, length + 1):
            # The distribution of the sum over the query's columns [start, stop).
            chances = np.convolve(chances, shares[stop - 1])
            # Summed from the top, so that the least p-values keep their digits.
            at_least = np.append(chances[::-1].cumsum()[::-1], 0)
            reached = at_least.take(best - least[start:stop].sum(), mode="clip")
            log_missed = np.log1p(-np.minimum(reached, 1 - 1e-16))
            logs += _alignments(start, stop, length, widths) * log_missed
    return logs


def _alignments(start: int, stop: int, length: int, widths: np.ndarray) -> np.ndarray:
    """How many alignments to a target of each width overlap just these of the query's columns."""
    if start == 0 and stop == length:
        return np.maximum(widths - length + 1, 0)
    if start == 0 or stop == length:
        return widths >= stop - start
    return widths == stop - start
