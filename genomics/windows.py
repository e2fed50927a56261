"""Windows around start sites, and exact means of intervals in their bins."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from dimer.data.chromosomes import chromosome_key
from dimer.errors import InputError, check_count

# bigWig and bigBed hold 32-bit positions, but some plants' chromosomes pass 2**32.
MAX_POSITION = 2**36
# Chromosomes are laid end to end, this far apart, so that one sort orders the whole genome.
STRIDE = 2 * MAX_POSITION
_CHUNK_EDGES = 2**20


@dataclass(frozen=True)
class Window:
    """The offsets [-upstream, downstream) along a gene's own strand, in bins."""

    upstream: int
    downstream: int
    bin_size: int

    def __post_init__(self) -> None:
        check_count("upstream", self.upstream, 0)
        check_count("downstream", self.downstream, 0)
        check_count("bin_size", self.bin_size)
        if not 0 < self.width < 2**31 or self.width % self.bin_size:
            raise InputError(
                f"upstream={self.upstream} and downstream={self.downstream} span {self.width:,} "
                f"bases. Make that a positive multiple of bin_size={self.bin_size}, below 2**31."
            )

    @property
    def width(self) -> int:
        return int(self.upstream) + int(self.downstream)

    @property
    def n_bins(self) -> int:
        return self.width // int(self.bin_size)

    @property
    def offsets(self) -> np.ndarray:
        """The first offset of each bin."""
        return np.arange(-int(self.upstream), self.downstream, self.bin_size)

    @property
    def attrs(self) -> dict[str, int]:
        """What a dataset records of its window."""
        return {name: int(value) for name, value in vars(self).items()}

    def starts(self, tss: np.ndarray, minus: np.ndarray) -> np.ndarray:
        """Each gene's leftmost base, which may lie before the chromosome's first."""
        return on_genome(tss, minus, -int(self.upstream), self.downstream)[0]


def sequence_key(name: object) -> str:
    """The chromosome's key, but "mt" for ``MT``: hg19 has both a chrM and a chrMT, which differ."""
    key = chromosome_key(name)
    return "mt" if key == "m" and str(name).lower().removeprefix("chr") != "m" else key


def standing_for(key: str, offered: Collection[str]) -> str:
    """The same sequence's key, or the other mitochondrial one where a file has only that."""
    return key if key in offered else {"m": "mt", "mt": "m"}.get(key, key)


def on_genome(
    origin: np.ndarray, minus: np.ndarray, low: np.ndarray | int, high: np.ndarray | int
) -> tuple[np.ndarray, np.ndarray]:
    """The half-open interval that holds the offsets [low, high) from the base `origin`."""
    return (
        np.where(minus, origin - high + 1, origin + low),
        np.where(minus, origin - low + 1, origin + high),
    )


def flatten(
    starts: np.ndarray, ends: np.ndarray, values: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Sorted intervals that do not overlap, each base having the largest value that covers it."""
    order = np.argsort(starts, kind="stable")
    starts = starts[order]
    ends = ends[order]
    values = values[order]
    if (starts[1:] >= ends[:-1]).all():
        return starts, ends, values
    cuts = np.unique(np.concatenate([starts, ends]))
    low = np.searchsorted(cuts, starts)
    high = np.searchsorted(cuts, ends)
    # Any range of pieces is two blocks of 2**level pieces. Handing the blocks' values down a level
    # at a time takes n log n steps, however deeply the intervals are stacked.
    levels = np.frexp(high - low)[1] - 1
    best = np.full(len(cuts) - 1, -np.inf)
    for level in range(levels.max(), -1, -1):
        size = 1 << level
        here = levels == level
        best[size:] = np.maximum(best[size:], best[:-size])
        np.maximum.at(best, low[here], values[here])
        np.maximum.at(best, high[here] - size, values[here])
    covered = best > -np.inf
    return cuts[:-1][covered], cuts[1:][covered], best[covered]


def bin_means(
    starts: np.ndarray, ends: np.ndarray, values: np.ndarray, lefts: np.ndarray, window: Window
) -> np.ndarray:
    """Means of sorted, disjoint intervals in the bins that begin at `lefts`: (windows, bins)."""
    means = np.zeros((len(lefts), window.n_bins), np.float32)
    if not len(starts):
        return means
    # The integral of a step function is piecewise linear, so interpolating it is exact.
    knots = np.column_stack([starts, ends]).ravel().astype(float)
    totals = np.cumsum(values * (ends - starts), dtype=float)
    integral = np.concatenate([[0], np.repeat(totals, 2)[:-1]])
    edges = np.arange(window.n_bins + 1) * window.bin_size
    step = max(1, _CHUNK_EDGES // len(edges))
    for first in range(0, len(lefts), step):
        at_edges = np.interp(lefts[first : first + step, None] + edges, knots, integral)
        means[first : first + step] = np.diff(at_edges) / window.bin_size
    return means
