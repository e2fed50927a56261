"""Motifs among kept bases: words that recur, grown into matrices by aligning their sites.

A motif is judged by the bits that it saves: those of its aligned letters against the background,
less the cost of saying where its sites are among all windows that are as fully kept. That cost is
what a search can gain by choosing among random letters, so chance gives no motif.
"""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np
from scipy.special import xlogy

from dimer.genomics.sequences.alignment import (
    ENOUGH_SITES,
    EVIDENCE_BITS,
    FEWEST_SITES,
    NARROWEST,
    SITE_BASES,
    Aligner,
    Candidate,
)
from dimer.genomics.sequences.matching import Database
from dimer.genomics.sequences.scanning import GROWTH, WIDEST, Sites, likeness, shares_of
from dimer.genomics.sequences.seeds import seeds

_MOST_MOTIFS = 100
# The search ends once this many seeds in a row have come to nothing.
_PATIENCE = 20
# A motif has this many sites for each sequence. A known one needs more, since a database has a
# matrix for most words.
_SITES_PER_SEQUENCE = 0.02
_KNOWN_SITES_PER_SEQUENCE = 0.1
# The matrices of a database that are tried for each seed, and the bits that one must save.
_NEAREST = 3
_KNOWN_BITS = 6.0
# The columns on each side that a motif may gain, and the mean bits that each must bring.
_FLANK = 4
_FLANK_BITS = 0.2
# A palindrome correlates this well with its own other strand.
_PALINDROME = 0.75
# The sites of a learnt matrix may fall this many bits short of paying for their places, since most
# windows that outrank a site are shifts of other sites.
_LENIENCE = 1.0
# This many sites show whether a motif is two. Parts with this many free columns between are.
_SITES_TO_PART = 150
_APART = 7
# Matrices that correlate this well are one motif.
_ALIKE = 0.85
# Related ones are too, if one has a minor share of the other's sites, or has not many and is like
# a part of it.
_RELATED = 0.6
_MINOR_SHARE = 0.15
_MANY_SITES = 50
_ALIKE_PART = 0.8


class Discovery(NamedTuple):
    """A motif's sites, and whether it stands without the database."""

    sites: Sites
    de_novo: bool


def discover(
    letters: np.ndarray,
    worth: np.ndarray,
    sequences: int,
    database: Database | None = None,
    both_strands: bool = True,
) -> list[Discovery]:
    """The motifs among the kept bases of so many sequences.

    The sequences are laid end to end, with `REACH` unknowns around each. `letters` are 0 to 3 for
    ACGT, or `UNKNOWN`. `worth` is 0 unless a feature keeps the base, and 1 for a typical one.
    """
    aligner = Aligner(letters, worth, both_strands)
    motifs: list[Discovery] = []

    fewest = np.clip(_SITES_PER_SEQUENCE * sequences, FEWEST_SITES, ENOUGH_SITES)
    while len(motifs) < _MOST_MOTIFS:
        sites = _new_motif(aligner, fewest)
        if sites is None:
            break
        aligner.erase(sites)
        motifs.append(Discovery(sites, de_novo=True))

    fewest = max(_KNOWN_SITES_PER_SEQUENCE * sequences, FEWEST_SITES + 1)
    while database is not None and fewest <= ENOUGH_SITES:
        sites = _known_motif(aligner, database, fewest)
        if sites is None:
            break
        aligner.erase(sites)
        motifs.append(Discovery(sites, de_novo=False))

    motifs = [motif._replace(sites=_with_flanks(aligner, motif.sites, letters)) for motif in motifs]
    return _merged(motifs, letters, both_strands)


def _best_seeds(aligner: Aligner) -> Iterator[Sites]:
    return islice(seeds(aligner.kept, aligner.kept_background, aligner.both_strands), _PATIENCE)


def _best(candidates: Iterable[Candidate]) -> Candidate:
    return max(candidates, key=lambda candidate: candidate.evidence)


def _new_motif(aligner: Aligner, fewest: float) -> Sites | None:
    """The motif that grows from the best seed from which any does."""
    narrow = None
    for seed in _best_seeds(aligner):
        candidate = aligner.refined(seed, GROWTH)
        if candidate.evidence < EVIDENCE_BITS or not aligner.is_favoured(candidate.sites):
            continue
        sites = aligner.trimmed(_untangled(aligner, candidate))
        if sites.width < SITE_BASES:
            continue
        sites = aligner.scanned(aligner.weights_of(sites), sites.number, -_LENIENCE).sites
        if sites.number >= fewest and sites.width >= NARROWEST:
            return sites
        # Four letters are often half of a wider motif, which must have its sites first.
        if narrow is None and sites.number >= ENOUGH_SITES:
            narrow = sites
    return narrow


def _known_motif(aligner: Aligner, database: Database, fewest: float) -> Sites | None:
    """A few sites cannot pay for a matrix of their own, but can for one that is known."""
    queries = [shares_of(seed.counts(aligner.letters)) for seed in _best_seeds(aligner)]
    candidates = []
    for name in database.nearest(queries, _NEAREST)["match"].unique():
        weights = aligner.weights(1000 * database.matrices[name])
        if not NARROWEST <= len(weights) <= WIDEST:
            continue
        scan = aligner.scanned(weights, 2 * FEWEST_SITES)
        evidence = scan.sites.scores(weights, aligner.letters).sum() - scan.cost
        if scan.sites.number >= fewest and evidence >= _KNOWN_BITS:
            candidates.append(Candidate(evidence, scan.sites))
    for candidate in sorted(candidates, key=lambda candidate: -candidate.evidence):
        if aligner.is_favoured(candidate.sites):
            return candidate.sites
    return None


def _untangled(aligner: Aligner, candidate: Candidate) -> Sites:
    """The motif, or a better one if it is a blend that the first sites show.

    Two shifts of a motif that repeats itself, as GCGCATGCGC does, grow into one, and so do two
    motifs that often lie side by side.
    """
    last = np.sort(candidate.sites.first)[:_SITES_TO_PART][-1]
    head = aligner.head(last + WIDEST)
    sample = candidate.sites.take(candidate.sites.first <= last)

    # Of two shifts, one matches the matrix's left half better, and the other its right.
    side = np.sign(np.arange(sample.width) - (sample.width - 1) / 2)
    lean = sample.scores(head.weights_of(sample) * side[:, None], head.letters)
    right_leaning = sample.take(lean >= np.median(lean))
    entire = _best([head.refined(sample, NARROWEST), head.refined(right_leaning, NARROWEST)])

    parts = list(_left_parts(head, sample))
    if aligner.both_strands:
        parts += _left_parts(head, sample.flipped())
    part = _best([entire, *parts])
    if part.evidence > entire.evidence + EVIDENCE_BITS:
        return aligner.refined(part.sites, 0).sites
    return _best([candidate, aligner.refined(entire.sites, NARROWEST)]).sites


def _left_parts(aligner: Aligner, sites: Sites) -> Iterator[Candidate]:
    """For each cut, the motif to its left, with the evidence of those on both sides."""
    is_free = aligner.gains(sites) < 0
    for cut in range(NARROWEST, sites.width - NARROWEST + 1):
        if is_free[cut - 1]:
            continue
        left = aligner.refined(sites.columns(0, cut), 0)
        if left.evidence < EVIDENCE_BITS:
            continue
        rest = aligner.head(len(aligner.kept))
        rest.erase(left.sites)

        # A second motif at several distances is a blur here, but for its commonest word.
        beyond = sites.columns(cut, sites.width)
        _, word = np.unique(beyond.read(rest.kept), return_inverse=True, axis=0)
        word = word.ravel()
        right = rest.refined(beyond.take(word == np.bincount(word).argmax()), NARROWEST)
        if right.evidence >= EVIDENCE_BITS and is_free[cut : cut + _APART].all():
            yield Candidate(np.inf, left.sites)
        else:
            yield Candidate(left.evidence + max(right.evidence, 0), left.sites)


def _with_flanks(aligner: Aligner, sites: Sites, letters: np.ndarray) -> Sites:
    """With the columns beside it that are conserved though seldom kept, and are no motif's."""
    counts = sites.columns(-_FLANK, sites.width + _FLANK).counts(aligner.letters)
    # As high as they stand in a logo, but only if the background does not explain them.
    heights = xlogy(counts, 4 * shares_of(counts)).sum(axis=1) / np.log(2) / sites.number
    is_conserved = aligner.saved(counts) > EVIDENCE_BITS

    # A palindrome's weak flanks gather on one side, which is as much a part of the site.
    least = np.full(len(counts), _FLANK_BITS)
    core = sites.counts(letters)
    mirror = likeness(core, core[::-1, ::-1], flips=False)
    if aligner.both_strands and mirror.correlation >= _PALINDROME:
        start = _FLANK + mirror.offset
        least[max(start, 0) : start + sites.width] = 1e-3

    gains = heights * is_conserved - least
    left = _best_length(gains[:_FLANK][::-1])
    right = _best_length(gains[-_FLANK:])
    return sites.columns(-left, sites.width + right)


def _best_length(gains: np.ndarray) -> int:
    """How many of the first columns gain the most together."""
    return int(np.r_[0, gains.cumsum()].argmax())


def _merged(motifs: list[Discovery], letters: np.ndarray, both_strands: bool) -> list[Discovery]:
    """The weak or partial sites that a matrix first turned down can come back as a motif."""
    merged: list[Discovery] = []
    for motif in sorted(motifs, key=lambda motif: (not motif.de_novo, -motif.sites.number)):
        for place, earlier in enumerate(merged):
            joined = _joined(earlier.sites, motif.sites, letters, both_strands)
            if joined is not None:
                merged[place] = earlier._replace(sites=joined)
                break
        else:
            merged.append(motif)
    return merged


def _joined(main: Sites, extra: Sites, letters: np.ndarray, both_strands: bool) -> Sites | None:
    """All these sites in the columns of the main ones, if they are of one motif."""
    main_counts = main.counts(letters)
    extra_counts = extra.counts(letters)
    whole = likeness(main_counts, extra_counts, both_strands)
    overlap = main_counts[max(whole.offset, 0) : whole.offset + extra.width]
    part = likeness(overlap, extra_counts, both_strands)

    is_minor = extra.number < _MINOR_SHARE * main.number
    is_fragment = extra.number < _MANY_SITES and part.correlation >= _ALIKE_PART
    if whole.correlation < (_RELATED if is_minor or is_fragment else _ALIKE):
        return None
    if whole.flipped:
        extra = extra.flipped()
    first = np.r_[main.first, extra.first - whole.offset * extra.step]
    return Sites(first, np.r_[main.step, extra.step], main.width)
