"""Aligning kept bases: the sites of a matrix, the matrix of some sites, and the bits they save."""

from copy import copy
from typing import NamedTuple

import numpy as np
from scipy.ndimage import maximum_filter1d
from scipy.special import gammaln

from dimer.genomics.sequences.bases import UNKNOWN
from dimer.genomics.sequences.scanning import REACH, WIDEST, Sites, window_scores

# A motif is at least this wide, and saves at least this many bits.
NARROWEST = 5
EVIDENCE_BITS = 3.0
# No motif has fewer sites than the first, and the second are enough for any.
FEWEST_SITES = 3
ENOUGH_SITES = 20
# A site has this many kept bases, and they match by this many bits: three exact letters.
SITE_BASES = 4
_SITE_BITS = 5.0
# The most rounds of choosing columns and sites.
_STEPS = 12
# The mean bits of kept letters that a column must bring.
_COLUMN_BITS = 0.25
# The share of background in a matrix, without which a seed's letters could never vary.
_DOUBT = 0.04
# Dirichlet's weight on the background in a column, in letters.
_PRIOR = 0.5
# While a matrix is learnt, sites must pay for their places with this to spare, or they blur it.
_MARGIN = 2.0
# A base's worth is counted in this many steps to its sequence's mean, up to ten times the mean.
_LEVELS = 4
_MOST_WORTH = 10


class Candidate(NamedTuple):
    """Aligned sites, and the bits that they save once their places are paid for."""

    evidence: float
    sites: Sites


class Scan(NamedTuple):
    """The likely sites of a matrix, and the bits that it costs to say where they are."""

    sites: Sites
    cost: float


class Aligner:
    """Sequences laid end to end, of which the letters that a motif has taken can be erased."""

    def __init__(self, letters: np.ndarray, worth: np.ndarray, both_strands: bool) -> None:
        self.both_strands = both_strands
        self.letters = letters.copy()
        self.kept = np.where(worth > 0, letters, UNKNOWN).astype(np.int8)
        self._levels = np.ceil(_LEVELS * np.minimum(worth, _MOST_WORTH)).astype(np.int16)
        self._add_up()
        self.background = self._composition(self.letters)
        # Kept letters have a composition of their own, such as mostly G and C, which is no motif.
        self.kept_background = self._composition(self.kept)

    def _composition(self, letters: np.ndarray) -> np.ndarray:
        counts = np.bincount(letters, minlength=5)[:4] + 10
        if self.both_strands:
            counts = counts + counts[::-1]
        return counts / counts.sum()

    def _add_up(self) -> None:
        """Running totals, which give any window's kept bases and their worth by subtraction."""
        is_kept = self.kept < UNKNOWN
        self._kept_before = np.r_[0, np.cumsum(is_kept)]
        self._worth_before = np.r_[0, np.cumsum(is_kept * self._levels)]

    def head(self, size: int) -> "Aligner":
        """A copy that sees only the first places."""
        head = copy(self)
        head.letters = np.pad(self.letters[:size], (0, REACH), constant_values=UNKNOWN)
        head.kept = np.pad(self.kept[:size], (0, REACH), constant_values=UNKNOWN)
        head._levels = np.pad(self._levels[:size], (0, REACH))
        head._add_up()
        return head

    def erase(self, sites: Sites) -> None:
        """Keep later motifs from using these letters."""
        places = sites.places()
        self.letters[places] = UNKNOWN
        self.kept[places] = UNKNOWN
        self._add_up()

    def refined(self, sites: Sites, growth: int) -> Candidate:
        """Choose the columns and the sites in turn, for as long as that saves more bits."""
        best = Candidate(-np.inf, sites)
        for _ in range(_STEPS):
            sites = self.trimmed(sites.columns(-growth, sites.width + growth))
            narrowest = NARROWEST if sites.number < ENOUGH_SITES else SITE_BASES
            if sites.width < narrowest:
                break
            scan = self.scanned(self.weights_of(sites), sites.number, _MARGIN)
            sites = scan.sites
            # A free column costs the bit that says so.
            saved = self.saved(sites.counts(self.letters)).clip(min=-1)
            evidence = saved.sum() - scan.cost
            if sites.number < FEWEST_SITES or evidence <= best.evidence:
                break
            best = Candidate(evidence, sites)
        return best

    def gains(self, sites: Sites) -> np.ndarray:
        """The mean bits of each column's kept letters, beyond what a column must bring."""
        counts = sites.counts(self.letters)
        bits = (sites.counts(self.kept) * self.weights(counts)[:, :4]).sum(axis=1)
        is_conserved = self.saved(counts) > 0
        return bits / sites.number * is_conserved - _COLUMN_BITS

    def trimmed(self, sites: Sites) -> Sites:
        """The stretch of columns in which kept letters agree the most."""
        sums = np.r_[0, self.gains(sites).cumsum()]
        # At [low, high] is the gain of those columns, if they are at most `WIDEST`.
        stretches = np.triu(np.tril(sums - sums[:, None], WIDEST))
        low, high = np.unravel_index(stretches.argmax(), stretches.shape)
        return sites.columns(int(low), int(high))

    def scanned(self, weights: np.ndarray, count: int, margin: float = 0) -> Scan:
        """The likely sites of a matrix that has about `count`."""
        width = len(weights)
        n_kept = self._kept_before[width:] - self._kept_before[:-width]
        start = np.flatnonzero(n_kept >= SITE_BASES)
        cost = _costs(self._worth_before[start + width] - self._worth_before[start], count)

        matches = window_scores(weights, self.kept, start, self.both_strands) >= _SITE_BITS
        on_a_strand = matches.any(axis=0)
        start = start[on_a_strand]
        cost = cost[on_a_strand]
        scores = window_scores(weights, self.letters, start, self.both_strands)
        scores[~matches[:, on_a_strand]] = -np.inf

        # A palindrome matches both strands, and a repeat matches at several shifts.
        tie_break = 1e-9 * (start % 1024)
        gain = scores.max(axis=0) - cost - margin - tie_break
        chosen = gain > 0
        chosen[chosen] = _stands_out(start[chosen], gain[chosen], 2 * width // 3)
        is_minus = scores.argmax(axis=0)[chosen] == 1
        first = np.where(is_minus, start[chosen] + width - 1, start[chosen])
        sites = Sites(first, np.where(is_minus, -1, 1), width)
        return Scan(sites, float(cost[chosen].sum() + sites.number / np.log(2)))

    def is_favoured(self, sites: Sites) -> bool:
        """Whether its matches are kept more than other letters, and are not just common in DNA."""
        weights = self.weights_of(sites)
        typical = np.median(sites.scores(weights, self.letters))
        start = np.arange(len(self.letters) - sites.width)
        scores = window_scores(weights, self.letters, start, self.both_strands).max(axis=0)
        start = start[scores >= typical - 1e-3]
        matches = Sites(start, np.ones(len(start), int), sites.width)

        share = matches.counts(self.kept).sum() / matches.counts(self.letters).sum()
        usual = self._kept_before[-1] / (self.letters < UNKNOWN).sum()
        return bool(share >= min(1.5 * usual, (1 + usual) / 2))

    def weights_of(self, sites: Sites) -> np.ndarray:
        """The `weights` of the letters in these sites."""
        return self.weights(sites.counts(self.letters))

    def weights(self, counts: np.ndarray) -> np.ndarray:
        """Each column's log-odds for each letter, in bits; shape (width, 5), with 0 for unknown."""
        totals = counts.sum(axis=1, keepdims=True)
        shares = (counts + _PRIOR * self.background) / (totals + _PRIOR)
        weights = np.log2((1 - _DOUBT) * shares / self.background + _DOUBT)
        # Noise in a free column would choose a palindrome's strands, and so become a pattern.
        weights[self.saved(counts) < -EVIDENCE_BITS] = 0
        return np.c_[weights, np.zeros(len(counts))]

    def saved(self, counts: np.ndarray) -> np.ndarray:
        """Each column's Bayes factor in bits, against the background that explains it better."""
        backgrounds = np.stack([self.background, self.kept_background])[:, None]
        prior = _PRIOR * backgrounds
        letters = gammaln(counts + prior) - gammaln(prior) - counts * np.log(backgrounds)
        totals = gammaln(_PRIOR) - gammaln(counts.sum(axis=1) + _PRIOR)
        return (letters.sum(axis=2).min(axis=0) + totals) / np.log(2)


def _costs(worth: np.ndarray, count: int) -> np.ndarray:
    """The bits that it takes to say that a window of each worth is one of `count` sites."""
    # A window is the less likely a site, the more others matter more to the network.
    n_alike = np.bincount(worth)
    rank = n_alike[::-1].cumsum()[::-1] - n_alike / 2
    weight = 1 / (rank + count)
    chance = weight * count / max(weight @ n_alike, 1e-9)
    # One more bit gives the strand.
    return (1 - np.log2(chance))[worth]


def _stands_out(places: np.ndarray, values: np.ndarray, reach: int) -> np.ndarray:
    """Which positive values, at rising places, are the largest within `reach` on either side."""
    # Gaps out of reach are closed up, so the time follows the values and not the sequences.
    places = np.diff(places, prepend=0).clip(max=reach + 1).cumsum()
    line = np.bincount(places, values, minlength=1)
    return maximum_filter1d(line, 2 * reach + 1)[places] == values
