"""Aligned windows of DNA, and the scores and likeness of the matrices that they make."""

from typing import NamedTuple

import numpy as np

from dimer.genomics.sequences.bases import UNKNOWN

COMPLEMENT = np.array([3, 2, 1, 0, UNKNOWN], np.int8)
# A motif's kept part is at most this wide. It grows by the second on each side in a step, which
# crosses the spacer of a dimer's site. Letters further from every kept base are never looked at.
WIDEST = 30
GROWTH = 14
REACH = WIDEST + GROWTH


class Sites(NamedTuple):
    """Aligned windows: the place of each one's first column, and its step of +1 or −1."""

    first: np.ndarray
    step: np.ndarray
    width: int

    @property
    def number(self) -> int:
        """How many windows there are."""
        return len(self.first)

    def columns(self, low: int, high: int) -> "Sites":
        """The columns [low, high) of these windows, which may lie outside them."""
        return Sites(self.first + low * self.step, self.step, high - low)

    def take(self, chosen: np.ndarray) -> "Sites":
        """Some of these windows."""
        return Sites(self.first[chosen], self.step[chosen], self.width)

    def places(self) -> np.ndarray:
        """The place of each column of each window; shape (sites, width)."""
        return self.first[:, None] + self.step[:, None] * np.arange(self.width)

    def flipped(self) -> "Sites":
        """The same windows, read on the other strand."""
        return Sites(self.first + (self.width - 1) * self.step, -self.step, self.width)

    def read(self, letters: np.ndarray) -> np.ndarray:
        """The letters (sites, width) of these windows, each on its own strand."""
        found = letters.take(self.places(), mode="clip")
        return np.where(self.step[:, None] < 0, COMPLEMENT[found], found)

    def counts(self, letters: np.ndarray) -> np.ndarray:
        """How often each column has each base; shape (width, 4)."""
        cells = self.read(letters) + 5 * np.arange(self.width)
        return np.bincount(cells.ravel(), minlength=5 * self.width).reshape(-1, 5)[:, :4]

    def scores(self, weights: np.ndarray, letters: np.ndarray) -> np.ndarray:
        """Each window's sum of the weights (width, 5) of its letters."""
        return weights[np.arange(self.width), self.read(letters)].sum(axis=1)


class Likeness(NamedTuple):
    """How a second matrix lies best against a first."""

    correlation: float
    offset: int  # the first's column under the second's first one
    flipped: bool  # whether the second is read on its other strand


def shares_of(counts: np.ndarray) -> np.ndarray:
    """Counts (width, 4) as shares of each column. One that lies in N at every site is even."""
    counts = counts + (counts.sum(axis=1, keepdims=True) == 0)
    return counts / counts.sum(axis=1, keepdims=True)


def likeness(first: np.ndarray, second: np.ndarray, flips: bool = True) -> Likeness:
    """The best correlation of two matrices (width, 4), over all offsets.

    Columns that hang over are set against an even background, so a part is not like the whole.
    """
    first = shares_of(first) - 0.25
    second = shares_of(second) - 0.25
    strands = [second, second[::-1, ::-1]] if flips else [second]
    products = np.zeros((len(strands), len(first) + len(second) - 1))
    for strand, other in enumerate(strands):
        for base in range(4):
            products[strand] += np.correlate(first[:, base], other[:, base], "full")
    flipped, shift = np.unravel_index(products.round(12).argmax(), products.shape)
    scale = max(np.linalg.norm(first) * np.linalg.norm(second), 1e-9)
    return Likeness(float(products.max() / scale), int(shift) - len(second) + 1, bool(flipped))


def window_scores(
    weights: np.ndarray, letters: np.ndarray, start: np.ndarray, both_strands: bool = True
) -> np.ndarray:
    """The scores (strands, windows) of the windows that begin at `start`, plus strand first."""
    # One look-up serves both strands, as the two parts of a complex number.
    table = weights + 1j * weights[::-1, COMPLEMENT]
    total = np.zeros(len(start), complex)
    for column, own in enumerate(table):
        total += own.take(letters[column:].take(start))
    return np.stack([total.real, total.imag]) if both_strands else total.real[None]
