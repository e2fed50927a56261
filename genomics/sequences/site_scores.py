"""How well known matrices fit one site, going by the bases that a network needs of it."""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

# Added to each share of a matrix, so that one odd base does not rule a site out.
_PSEUDOCOUNT = 0.01
# A site scores this many bits, or for a short motif this share of its best score.
_SITE_BITS = 8.0
_SITE_SHARE = 0.8
# The kept bases must lie on this share of the motif's information.
_COVERED = 0.5


class Stretch(NamedTuple):
    """The bases [start, stop) of a sequence, which a match must overlap."""

    bases: np.ndarray  # the sequence (length, 4), in ACGT order
    kept: np.ndarray  # (length,): which bases count as evidence
    start: int
    stop: int


class Scan(NamedTuple):
    """Each matrix at each place from `first` on, as arrays (places, matrices) in bits."""

    first: int
    score: np.ndarray  # −inf where the matrix misses the stretch or leaves the sequence
    evidence: np.ndarray  # the score of the kept bases alone
    # The evidence, less the information that lies outside the kept bases, which the network does
    # not need. It is −inf where the matrix has no site.
    fit: np.ndarray


class Scanner:
    """Matrices (width, 4) as log-odds against even bases: all on one strand, then on the other."""

    def __init__(self, matrices: dict[str, np.ndarray], both_strands: bool = True) -> None:
        self.names = list(matrices)
        strands = list(matrices.values())
        if both_strands:
            strands += [matrix[::-1, ::-1] for matrix in matrices.values()]
        self.widths = np.array([len(matrix) for matrix in strands])
        # With one width for all, one product scores every matrix at every place.
        shares = np.full((len(strands), self.widths.max(), 4), 0.25)
        for padded, matrix in zip(shares, strands, strict=True):
            padded[: len(matrix)] = (matrix + _PSEUDOCOUNT) / (1 + 4 * _PSEUDOCOUNT)
        bits = np.log2(4 * shares)
        self._weights = bits.reshape(len(strands), -1).T.astype(np.float32)
        self._information = (shares * bits).sum(axis=2).T.astype(np.float32)
        self._whole = self._information.sum(axis=0)
        self._least = np.minimum(_SITE_BITS, _SITE_SHARE * bits.max(axis=2).sum(axis=1))

    def scan(self, stretch: Stretch) -> Scan:
        """The matches that overlap the stretch, or that span its place if it has no bases."""
        width = len(self._information)
        first = max(stretch.start - width + 1, 0)
        starts = np.arange(first, max(stretch.stop, first + 1))
        span = slice(first, starts[-1] + width)
        missing = max(span.stop - len(stretch.bases), 0)
        bases = np.pad(stretch.bases[span], ((0, missing), (0, 0)))
        kept = np.pad(stretch.kept[span], (0, missing)).astype(np.float32)

        def windows(values: np.ndarray) -> np.ndarray:
            return sliding_window_view(values.ravel(), 4 * width)[::4].copy()

        score = windows(bases) @ self._weights
        evidence = score if kept.all() else windows(bases * kept[:, None]) @ self._weights
        covered = sliding_window_view(kept, width).copy() @ self._information
        ends = starts[:, None] + self.widths
        score = np.where((ends > stretch.start) & (ends <= len(stretch.bases)), score, -np.inf)
        is_site = np.minimum(score, evidence) >= self._least
        is_site &= covered >= _COVERED * self._whole
        fit = np.where(is_site, evidence - (self._whole - covered), -np.inf)
        return Scan(first, score, evidence, fit)

    def best(self, values: np.ndarray) -> np.ndarray:
        """Each motif's greatest of these values (places, matrices), on any strand."""
        return values.reshape(-1, len(self.names)).max(axis=0)
