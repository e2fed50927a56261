"""Which motif each site is a match of, with alike sites named alike.

A site is scored as for `genomics.variant_motifs`. A database has many matrices for related factors,
and single sites would scatter over them. So each site has several candidates, and the matrix that
best serves all the sites is taken first. Without a database, the sites' own commonest patterns
stand in for one.
"""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dimer.data.alleles import Edit
from dimer.data.stores.letters import ONE_HOT
from dimer.genomics.sequences.site_scores import Scanner, Stretch
from dimer.genomics.variants.motifs import allele_matches

# A site's candidates fit it by this share of the best fit at least.
_OF_BEST = 0.6
# A wide site holds a match to something by chance. So a candidate needs these bits a kept base.
_BITS_PER_BASE = 0.9
# The share of even background in a matrix that is made of a single pattern.
_PATTERN_DOUBT = 0.16
# Patterns of these widths can stand for a motif, and so many of them are tried.
_PATTERN_WIDTHS = range(5, 21)
_MOST_PATTERNS = 500
# A wider part is no single site, and is not scanned.
_WIDEST_SITE = 40

_COMPLEMENTS = str.maketrans("ACGT", "TGCA")


class Word(NamedTuple):
    """A site in its sequence of DNA or RNA."""

    text: str  # the whole sequence
    start: int
    pattern: str  # the site's letters, with a dot for each free position


def known_motifs(words: Sequence[Word], matrices: dict[str, np.ndarray], both: bool) -> list[str]:
    """The name of each site's matrix (width, 4), on one strand or `both`; empty without one.

    The matrix whose candidates have the most bits takes them all, and so on among the rest.
    """
    scanner = Scanner(matrices, both)
    site, matrix, bits = _candidates(words, scanner)
    names = np.full(len(words), "", object)
    while len(site):
        best = np.bincount(matrix, bits).argmax()
        names[site[matrix == best]] = scanner.names[best]
        left = names[site] == ""
        site = site[left]
        matrix = matrix[left]
        bits = bits[left]
    return names.tolist()


def changed_motifs(
    words: Sequence[Word], edits: Sequence[Edit], matrices: dict[str, np.ndarray]
) -> list[str]:
    """For each site that its variant lies in, the matrix that is lost or gained; else empty."""
    scanner = Scanner(matrices)
    names = []
    for word, edit in zip(words, edits, strict=True):
        stop = word.start + len(word.pattern)
        matches = []
        if word.start <= edit.stop and edit.start <= stop and len(word.pattern) <= _WIDEST_SITE:
            kept = np.zeros(len(word.text), bool)
            kept[word.start : stop] = [letter != "." for letter in word.pattern]
            matches = allele_matches(scanner, _one_hot(word.text), kept, edit, 1)
        names.append(matches[0].motif if matches else "")
    return names


def own_motifs(words: Sequence[Word], both: bool) -> list[str]:
    """For each site, the pattern of a typical site that is like it; or else its own."""
    own = [_either_strand(word.pattern) if both else word.pattern for word in words]
    counts = Counter(pattern for pattern in own if len(pattern) in _PATTERN_WIDTHS)
    matrices = {}
    for pattern, _ in counts.most_common(_MOST_PATTERNS):
        letters = (1 - _PATTERN_DOUBT) * _one_hot(pattern)
        matrices[pattern] = letters + (1 - letters.sum(axis=1, keepdims=True)) / 4
    typical = known_motifs(words, matrices, both) if matrices else own
    return [name or pattern for name, pattern in zip(typical, own, strict=True)]


def _candidates(words: Sequence[Word], scanner: Scanner) -> tuple[np.ndarray, ...]:
    """For each matrix that fits a site well: the site's number, the matrix's, and the bits."""
    rows = [np.zeros((0, 3))]
    for number, word in enumerate(words):
        if 0 < len(word.pattern) <= _WIDEST_SITE:
            stretch = _stretch(word, scanner.widths.max())
            fit = scanner.best(scanner.scan(stretch).fit)
            least = max(_OF_BEST * fit.max(), _BITS_PER_BASE * stretch.kept.sum())
            good = np.flatnonzero(fit > least)
            rows.append(np.c_[np.full(len(good), number), good, fit[good]])
    site, matrix, bits = np.concatenate(rows).T
    return site.astype(int), matrix.astype(int), bits


def _stretch(word: Word, reach: int) -> Stretch:
    """The site with so many bases on each side, which are unknown beyond the sequence's ends."""
    stop = word.start + len(word.pattern)
    before = word.text[max(word.start - reach, 0) : word.start].rjust(reach, "N")
    after = word.text[stop : stop + reach].ljust(reach, "N")
    bases = _one_hot(before + word.text[word.start : stop] + after)
    kept = np.pad([letter != "." for letter in word.pattern], reach)
    return Stretch(bases, kept, reach, reach + len(word.pattern))


def _either_strand(pattern: str) -> str:
    """The pattern on the strand with more A and G, so that both strands read alike."""
    strands = (pattern, pattern.translate(_COMPLEMENTS)[::-1])
    return min(strands, key=lambda text: (-text.count("A") - text.count("G"), text))


def _one_hot(text: str) -> np.ndarray:
    return ONE_HOT[list(text.encode())]
