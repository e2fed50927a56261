"""Motifs among kept bases: words that recur, grown into matrices by aligning their sites.

A motif is judged by the bits that it saves: those of its aligned letters against the background,
less the cost of saying where its sites are among all windows that are as fully kept. That cost is
what a search can gain by choosing among random letters, so chance gives no motif.
"""

from collections.abc import Iterable, Iterator
from copy import copy
from itertools import islice
from typing import NamedTuple

import numpy as np
from scipy.ndimage import maximum_filter1d
from scipy.special import gammaln, xlogy

from dimer.genomics.bases import UNKNOWN
from dimer.genomics.matching import Database
from dimer.genomics.scanning import (
    COMPLEMENT,
    GROWTH,
    REACH,
    WIDEST,
    Sites,
    likeness,
    shares_of,
    window_scores,
)

# A seed is this many successive kept bases, with the gaps between them.
_SEED_BASES, _SEED_GAP = (4, 5, 6, 7), 15
# The search ends once this many seeds in a row have come to nothing.
_PATIENCE, _STEPS, _MOST_MOTIFS = 20, 12, 100
# The matrices of a database that are tried for each seed, and the bits that one must save.
_NEAREST, _KNOWN_BITS = 3, 6.0
# The mean bits of kept letters that a column must bring, and those of all letters in a flank.
_COLUMN_BITS, _FLANK_BITS, _FLANK = 0.25, 0.2, 4
# A palindrome correlates this well with its own other strand.
_PALINDROME = 0.75
# A site has this many kept bases, and they match by this many bits: three exact letters.
_SITE_BASES, _SITE_BITS = 4, 5.0
# The share of background in a matrix, without which a seed's letters could never vary.
_DOUBT = 0.04
# Dirichlet's weight on the background in a column, in letters.
_PRIOR = 0.5
# While a matrix is learnt, sites must pay for their places with this to spare, or they blur it.
_MARGIN = 2.0
# Once it is, they may fall this short: most windows that outrank a site are shifts of other sites.
_LENIENCE = -1.0
# This many sites show whether a motif is two. Parts with this many free columns between are.
_SITES_TO_PART, _APART = 150, 7
_NARROWEST, _EVIDENCE_BITS = 5, 3.0
# A motif has this many sites for each sequence, within the two counts. A known one needs more,
# since a database has a matrix for most words.
_RARE, _RARE_KNOWN, _FEWEST_SITES, _ENOUGH_SITES = 0.02, 0.1, 3, 20
# A base's worth is counted in this many steps to its sequence's mean, up to ten times the mean.
_LEVELS, _MOST_WORTH = 4, 10
# Matrices that correlate this well are one motif. Related ones are too, if one has a minor share
# of the other's sites, or has not many and is like a part of it.
_ALIKE, _RELATED, _MINOR, _MANY, _ALIKE_PART = 0.85, 0.6, 0.15, 50, 0.8


class _Found(NamedTuple):
    evidence: float
    sites: Sites


def _best(rivals: Iterable[_Found]) -> _Found:
    return max(rivals, key=lambda found: found.evidence)


def discover(
    letters: np.ndarray,
    worth: np.ndarray,
    sequences: int,
    database: Database | None = None,
    both_strands: bool = True,
) -> list[tuple[Sites, bool]]:
    """Each motif's sites, and whether it stands without the database.

    The sequences are laid end to end, with `REACH` unknowns around each. `letters` are 0 to 3 for
    ACGT, or `UNKNOWN`. `worth` is 0 unless a feature keeps the base, and 1 for a typical one.
    """
    search = _Search(letters, worth, both_strands)
    motifs: list[tuple[Sites, bool]] = []
    fewest = np.clip(_RARE * sequences, _FEWEST_SITES, _ENOUGH_SITES)
    while len(motifs) < _MOST_MOTIFS and (sites := search.new_motif(fewest)):
        search.erase(sites)
        motifs.append((sites, True))
    fewest = max(_RARE_KNOWN * sequences, _FEWEST_SITES + 1)
    while database and fewest <= _ENOUGH_SITES and (sites := search.known_motif(database, fewest)):
        search.erase(sites)
        motifs.append((sites, False))
    widened = [(search.with_flanks(sites), new) for sites, new in motifs]
    return _merged(widened, letters, both_strands)


def _merged(
    motifs: list[tuple[Sites, bool]], letters: np.ndarray, both_strands: bool
) -> list[tuple[Sites, bool]]:
    """The weak or partial sites that a matrix first turned down can come back as a motif."""
    merged: list[tuple[Sites, bool]] = []
    for sites, new in sorted(motifs, key=lambda motif: (not motif[1], -len(motif[0].first))):
        own, count = sites.counts(letters), len(sites.first)
        for place, (other, theirs) in enumerate(merged):
            correlation, offset, flipped = likeness(
                counts := other.counts(letters), own, both_strands
            )
            part = likeness(counts[max(offset, 0) : offset + sites.width], own, both_strands)[0]
            slight = count < _MINOR * len(other.first) or (count < _MANY and part >= _ALIKE_PART)
            if correlation >= (_RELATED if slight else _ALIKE):
                turned = sites.flipped() if flipped else sites
                first = np.r_[other.first, turned.first - offset * turned.step]
                merged[place] = Sites(first, np.r_[other.step, turned.step], other.width), theirs
                break
        else:
            merged.append((sites, new))
    return merged


def _stands_out(places: np.ndarray, values: np.ndarray, reach: int) -> np.ndarray:
    """Which positive values, at rising places, are the largest within `reach` on either side."""
    # Gaps out of reach are closed up, so the time follows the values and not the sequences.
    places = np.diff(places, prepend=0).clip(max=reach + 1).cumsum()
    line = np.bincount(places, values, minlength=1)
    return maximum_filter1d(line, 2 * reach + 1)[places] == values


class _Search:
    def __init__(self, letters: np.ndarray, worth: np.ndarray, both_strands: bool) -> None:
        self._both_strands = both_strands
        self._all_letters, self._letters = letters, letters.copy()
        self._kept = np.where(worth > 0, letters, UNKNOWN).astype(np.int8)
        self._levels = np.ceil(_LEVELS * np.minimum(worth, _MOST_WORTH)).astype(np.int16)
        self._count()
        counts = np.array([np.bincount(own, minlength=5)[:4] for own in (letters, self._kept)]) + 10
        if both_strands:
            counts = counts + counts[:, ::-1]
        # Kept letters have a composition of their own, such as mostly G and C, which is no motif.
        self._background, self._kept_background = counts / counts.sum(axis=1, keepdims=True)

    def _head(self, size: int) -> "_Search":
        """A copy that sees only the first places."""
        head = copy(self)
        head._letters, head._kept, head._levels = (
            np.pad(values[:size], (0, REACH), constant_values=UNKNOWN)
            for values in (self._letters, self._kept, self._levels)
        )
        head._count()
        return head

    def erase(self, sites: Sites) -> None:
        """Keep later motifs from using these letters."""
        self._letters[sites.places()] = self._kept[sites.places()] = UNKNOWN
        self._count()

    def _count(self) -> None:
        kept = self._kept < UNKNOWN
        self._tally, self._worth = (np.r_[0, np.cumsum(v)] for v in (kept, kept * self._levels))

    def new_motif(self, fewest: float) -> Sites | None:
        """The motif that grows from the best seed from which any does."""
        narrow = None
        for seed in islice(self._seeds(), _PATIENCE):
            found = self._refined(seed, GROWTH)
            if found.evidence >= _EVIDENCE_BITS and self._is_favoured(found.sites):
                sites = self._trimmed(self._untangled(found))
                if sites.width < _SITE_BASES:
                    continue
                weights = self._weights(sites.counts(self._letters))
                sites, _ = self._scanned(weights, len(sites.first), _LENIENCE)
                if len(sites.first) >= fewest and sites.width >= _NARROWEST:
                    return sites
                # Four letters are often half of a wider motif, which must have its sites first.
                narrow = narrow or (sites if len(sites.first) >= _ENOUGH_SITES else None)
        return narrow

    def known_motif(self, database: Database, fewest: float) -> Sites | None:
        """A few sites cannot pay for a matrix of their own, but can for one that is known."""
        seeds = [shares_of(seed.counts(self._letters)) for seed in islice(self._seeds(), _PATIENCE)]
        found = []
        for name in database.nearest(seeds, _NEAREST)["match"].unique():
            weights = self._weights(1000 * database.matrices[name])
            if _NARROWEST <= len(weights) <= WIDEST:
                sites, cost = self._scanned(weights, 2 * _FEWEST_SITES)
                saved = sites.scores(weights, self._letters).sum()
                if len(sites.first) >= fewest and saved - cost >= _KNOWN_BITS:
                    found.append(_Found(saved - cost, sites))
        found.sort(key=lambda own: -own.evidence)
        return next((sites for _, sites in found if self._is_favoured(sites)), None)

    def with_flanks(self, sites: Sites) -> Sites:
        """With the columns beside it that are conserved though seldom kept, and are no motif's."""
        counts = sites.columns(-_FLANK, sites.width + _FLANK).counts(self._letters)
        core = sites.counts(self._all_letters)
        # As high as they stand in a logo, but only if the background does not explain them.
        bits = xlogy(counts, 4 * shares_of(counts)).sum(axis=1) / np.log(2) / len(sites.first)
        # A palindrome's weak flanks gather on one side, which is as much a part of the site.
        least = np.full(len(counts), _FLANK_BITS)
        correlation, offset, _ = likeness(core, core[::-1, ::-1], flips=False)
        if self._both_strands and correlation >= _PALINDROME:
            least[max(_FLANK + offset, 0) : _FLANK + offset + sites.width] = 1e-3
        gains = bits * (self._saved(counts) > _EVIDENCE_BITS) - least
        sides = gains[:_FLANK][::-1], gains[-_FLANK:]
        left, right = (int(np.r_[0, side.cumsum()].argmax()) for side in sides)
        return sites.columns(-left, sites.width + right)

    def _seeds(self) -> Iterator[Sites]:
        """Words of kept bases, from the one that most exceeds the count that its gaps predict."""
        forward = np.flatnonzero(self._kept < UNKNOWN)
        place, step = np.r_[forward, forward[::-1]], np.repeat([1, -1], len(forward))
        letter = np.r_[self._kept[forward], COMPLEMENT[self._kept[forward[::-1]]]].astype(np.int64)
        if not self._both_strands:
            place, step, letter = (values[: len(forward)] for values in (place, step, letter))
        gap = np.diff(place) * step[1:]
        gap[(gap < 1) | (gap > _SEED_GAP)] = WIDEST
        shape, span = np.zeros_like(letter), np.ones_like(letter)
        word, chance = letter, self._kept_background[letter]
        seeds = []
        for size in range(2, max(_SEED_BASES) + 1):
            shape, span = 32 * shape[:-1] + gap[size - 2 :], span[:-1] + gap[size - 2 :]
            word = 4 * word[:-1] + letter[size - 1 :]
            chance = chance[:-1] * self._kept_background[letter[size - 1 :]]
            if size not in _SEED_BASES:
                continue
            at = np.flatnonzero(span <= WIDEST)
            _, kind, shapes = np.unique(shape[at], return_inverse=True, return_counts=True)
            keys = kind * 4**size + word[at]
            _, first, counts = np.unique(keys, return_index=True, return_counts=True)
            expected = shapes[kind[first]] * chance[at[first]]
            excess = counts * np.log(counts / expected) - counts + expected
            excess[(counts < expected) | (counts < 2)] = 0
            for best in np.argsort(-excess, kind="stable")[: 4 * _PATIENCE]:
                if excess[best] > 0:
                    seeds.append((-excess[best], keys[first[best]], at, keys, span))
        tried = np.zeros(len(self._kept), bool)
        for _, key, starts, keys, span in sorted(seeds, key=lambda seed: seed[0]):
            at = starts[keys == key]
            sites = Sites(place[at], step[at], int(span[at[0]]))
            # Most words are a shift, or the other strand, of a better one.
            if tried[sites.places()].mean() < 0.9:
                tried[sites.places()] = True
                yield sites

    def _refined(self, sites: Sites, growth: int) -> _Found:
        """Choose the columns and the sites in turn, for as long as that saves more bits."""
        best = _Found(-np.inf, sites)
        for _ in range(_STEPS):
            sites = self._trimmed(sites.columns(-growth, sites.width + growth))
            if sites.width < (_NARROWEST if len(sites.first) < _ENOUGH_SITES else _SITE_BASES):
                break
            weights = self._weights(sites.counts(self._letters))
            sites, cost = self._scanned(weights, len(sites.first), _MARGIN)
            # A free column costs the bit that says so.
            evidence = self._saved(sites.counts(self._letters)).clip(-1).sum() - cost
            if len(sites.first) < _FEWEST_SITES or evidence <= best.evidence:
                break
            best = _Found(evidence, sites)
        return best

    def _gains(self, sites: Sites) -> np.ndarray:
        """The mean bits of each column's kept letters, beyond what a column must bring."""
        counts = sites.counts(self._letters)
        bits = (sites.counts(self._kept) * self._weights(counts)[:, :4]).sum(axis=1)
        return bits / len(sites.first) * (self._saved(counts) > 0) - _COLUMN_BITS

    def _trimmed(self, sites: Sites) -> Sites:
        """The stretch of columns in which kept letters agree the most."""
        sums = np.r_[0, self._gains(sites).cumsum()]
        stretches = np.triu(np.tril(sums - sums[:, None], WIDEST))
        return sites.columns(*map(int, np.unravel_index(stretches.argmax(), stretches.shape)))

    def _scanned(self, weights: np.ndarray, count: int, margin: float = 0) -> tuple[Sites, float]:
        """The likely sites of a matrix that has about `count`, and their places' cost in bits."""
        width = len(weights)
        start = np.flatnonzero(self._tally[width:] - self._tally[:-width] >= _SITE_BASES)
        # A window is the less likely a site, the more others matter more to the network.
        level = self._worth[start + width] - self._worth[start]
        alike = np.bincount(level)
        rank = alike[::-1].cumsum()[::-1] - alike / 2
        chance = 1 / (rank + count)
        cost = 1 - np.log2(chance * count / max(chance @ alike, 1e-9))

        matching = window_scores(weights, self._kept, start, self._both_strands) >= _SITE_BITS
        some = matching.any(axis=0)
        start, cost, matching = start[some], cost[level[some]], matching[:, some]
        scores = np.where(
            matching, window_scores(weights, self._letters, start, self._both_strands), -np.inf
        )
        # A palindrome matches both strands, and a repeat matches at several shifts.
        gain = scores.max(axis=0) - cost - margin - 1e-9 * (start % 1024)
        chosen = gain > 0
        chosen[chosen] = _stands_out(start[chosen], gain[chosen], 2 * width // 3)
        minus = scores.argmax(axis=0)[chosen]
        found = Sites(start[chosen] + minus * (width - 1), 1 - 2 * minus, width)
        return found, float(cost[chosen].sum() + chosen.sum() / np.log(2))

    def _untangled(self, found: _Found) -> Sites:
        """The motif, or a better one if it is a blend that the first sites show.

        Two shifts of a motif that repeats itself, as GCGCATGCGC does, grow into one, and so do two
        motifs that often lie side by side.
        """
        size = np.sort(found.sites.first)[:_SITES_TO_PART][-1] + WIDEST
        head, sample = self._head(size), found.sites.take(found.sites.first <= size - WIDEST)
        # Of two shifts, one matches the matrix's left half better, and the other its right.
        lean = np.sign(np.arange(sample.width) - (sample.width - 1) / 2)[:, None]
        lean = sample.scores(head._weights(sample.counts(head._letters)) * lean, head._letters)
        halves = (sample, sample.take(lean >= np.median(lean)))
        entire = _best(head._refined(sites, _NARROWEST) for sites in halves)
        parts = [*head._parts(sample)]
        if self._both_strands:
            parts += head._parts(sample.flipped())
        part = _best([entire, *parts])
        if part.evidence > entire.evidence + _EVIDENCE_BITS:
            return self._refined(part.sites, 0).sites
        return _best([found, self._refined(entire.sites, _NARROWEST)]).sites

    def _parts(self, sites: Sites) -> Iterator[_Found]:
        """For each cut, the motif to its left, with the evidence of those on both sides."""
        free = self._gains(sites) < 0
        for cut in range(_NARROWEST, sites.width - _NARROWEST + 1):
            if free[cut - 1]:
                continue
            left = self._refined(sites.columns(0, cut), 0)
            if left.evidence < _EVIDENCE_BITS:
                continue
            rest, others = self._head(len(self._kept)), sites.columns(cut, sites.width)
            rest.erase(left.sites)
            # A second motif at several distances is a blur here, but for its commonest word.
            word = np.unique(others.read(rest._kept), return_inverse=True, axis=0)[1].ravel()
            right = rest._refined(others.take(word == np.bincount(word).argmax()), _NARROWEST)
            apart = right.evidence >= _EVIDENCE_BITS and free[cut : cut + _APART].all()
            yield _Found(np.inf if apart else left.evidence + max(right.evidence, 0), left.sites)

    def _is_favoured(self, sites: Sites) -> bool:
        """Whether its matches are kept more than other letters, and are not just common in DNA."""
        weights, known = self._weights(sites.counts(self._letters)), self._letters < UNKNOWN
        start = np.arange(len(known) - sites.width)
        typical = np.median(sites.scores(weights, self._letters))
        start = start[
            window_scores(weights, self._letters, start, self._both_strands).max(axis=0)
            >= typical - 1e-3
        ]
        matches = Sites(start, np.ones(len(start), int), sites.width)
        usual = self._tally[-1] / known.sum()
        share = matches.counts(self._kept).sum() / matches.counts(self._letters).sum()
        return bool(share >= min(1.5 * usual, (1 + usual) / 2))

    def _weights(self, counts: np.ndarray) -> np.ndarray:
        """Each column's log-odds for each letter, in bits; shape (width, 5), with 0 for unknown."""
        usual = self._background
        shares = (counts + _PRIOR * usual) / (counts.sum(axis=1, keepdims=True) + _PRIOR)
        # Noise in a free column would choose a palindrome's strands, and so become a pattern.
        weights = np.log2((1 - _DOUBT) * shares / usual + _DOUBT)
        weights[self._saved(counts) < -_EVIDENCE_BITS] = 0
        return np.c_[weights, np.zeros(len(counts))]

    def _saved(self, counts: np.ndarray) -> np.ndarray:
        """Each column's Bayes factor in bits, against the background that explains it better."""
        usual = np.stack([self._background, self._kept_background])[:, None]
        prior = _PRIOR * usual
        letters = gammaln(counts + prior) - gammaln(prior) - counts * np.log(usual)
        totals = gammaln(_PRIOR) - gammaln(counts.sum(axis=1) + _PRIOR)
        return (letters.sum(axis=2).min(axis=0) + totals) / np.log(2)
