"""Shuffles of each input, as many as are asked for, in NumPy or on a device.

DNA keeps its dinucleotides. Each is an edge between two bases, and a shuffle is a path that takes
every edge once. Such a path is fixed by the order in which it leaves each base, and an order gives
one if and only if the last exits form a tree that leads to the last base. So a tree is drawn, in
proportion to the edges that could make it, and the other exits are put in random order: every
sequence with those dinucleotides is then equally likely.

N stays where it is, and each stretch between Ns is shuffled by itself. Protein has its residues
permuted, while X and padding stay. Any other input, and an average of DNA, has its places permuted,
each with all its tracks or channels.
"""

import math
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import product
from typing import NamedTuple

import numpy as np
from array_api_compat import array_namespace, device

from dimer.data.alphabets import alphabet_of
from dimer.data.axes import Axes, kind_of, ordered_axes, shape_of
from dimer.extraction.sampling import draws
from dimer.extraction.sampling.draws import Array

# A stored result names the rule that drew its shuffles. Under the first, protein with named letters
# is shuffled as if A, C, G and T were bases, and padding moves in protein without names.
FIRST_RULE, RULE = 1, 2
_TREES = 16
_TREE_BITS = 48
_PLACES_AT_ONCE = 2**18


@dataclass(frozen=True, eq=False)
class Places:
    """How an input of D values falls into L places of C channels, which move as one."""

    shape: tuple[int, ...]
    moving: tuple[int, ...]  # the axes along which places lie
    bases: np.ndarray | None  # the four channels that spell DNA
    within: np.ndarray | None  # (D,): the inputs that may change
    residues: np.ndarray | None = None  # of other sequences, the channels whose letters move
    rule: int = RULE

    @staticmethod
    def of(axes: Axes, within: np.ndarray | None = None, rule: int = RULE) -> "Places":
        """The places of inputs with these axes."""
        shape = shape_of(axes)
        if kind_of(axes) != "dna":
            return Places(shape, tuple(ordered_axes(axes) or [len(shape) - 1]), None, within)
        letters = np.isin([str(base).upper() for base in axes["base"]], list("ACGTU"))
        bases = np.arange(4) if len(letters) == 4 else np.flatnonzero(letters)
        moving = (list(axes).index("position"),)
        if math.prod(shape) != len(axes["position"]) * len(letters):
            return Places(shape, moving, None, within, rule=rule)
        alphabet = alphabet_of(axes["base"])
        if rule != FIRST_RULE and len(letters) > 4 and not alphabet.is_nucleic:
            return Places(shape, moving, None, within, alphabet.definite)
        return Places(shape, moving, bases if len(bases) == 4 else None, within, rule=rule)

    @cached_property
    def _order(self) -> tuple[int, ...]:
        return (*self.moving, *(n for n in range(len(self.shape)) if n not in self.moving))

    @property
    def count(self) -> int:
        """The number of places, L."""
        return math.prod(self.shape[axis] for axis in self.moving)

    def split(self, rows: np.ndarray) -> np.ndarray:
        """Flat inputs (n, D) by place and channel, (n, L, C)."""
        moved = rows.reshape(-1, *self.shape).transpose(0, *(axis + 1 for axis in self._order))
        return np.ascontiguousarray(moved).reshape(len(rows), self.count, -1)

    def join(self, columns: Array) -> Array:
        """The inverse of `split`, for any leading axes: (..., L, C) to (..., D)."""
        xp = array_namespace(columns)
        moved = xp.reshape(columns, (-1, *(self.shape[axis] for axis in self._order)))
        back = xp.permute_dims(moved, (0, *(np.argsort(self._order) + 1).tolist()))
        return xp.reshape(back, (*columns.shape[:-2], math.prod(self.shape)))


class Deck(NamedTuple):
    """All that is needed to shuffle n inputs of L places: arrays, which may be on any device.

    A stretch is a run of places that are shuffled together, or that all stay. An input has at
    most S of them, and a vertex is one base of one stretch.
    """

    key: Array  # (n,)
    columns: Array  # (n, L, C)
    free: Array  # (n, L): whether the place takes part
    spelled: Array  # (n,): whether dinucleotides are kept
    vertex: Array  # (n, L): 4 × stretch + base
    exits: Array  # (n, 4 S): where each vertex's edges begin, once they are sorted by vertex
    last: Array  # (n, L): bit t says that under tree t the edge from here is its vertex's last
    trees: Array  # (n, S, 15): the thresholds at which a random integer passes to the next tree


def deck_of(references: np.ndarray, places: Places, seed: int) -> Deck:
    """Prepare to shuffle these flat inputs, (n, D)."""
    columns = places.split(references)
    base, free, spelled = _read(columns, places)
    stretch = _stretches(free)
    base = np.where(free & spelled[:, None], base, 0)
    count, size = len(columns), int(stretch.max()) + 1
    # Numbered through the whole batch, so that one count serves all inputs.
    owner = stretch + size * np.arange(count)[:, None]
    root = np.zeros(count * size, int)
    root[owner] = base
    inner = np.zeros(free.shape, bool)
    inner[:, :-1] = stretch[:, :-1] == stretch[:, 1:]
    following = np.roll(base, -1, axis=1)
    kind = np.where(inner, 16 * owner + 4 * base + following, -1)
    kinds, first, copies = np.unique(kind, return_index=True, return_counts=True)
    edges = np.zeros(16 * count * size + 1)
    edges[kinds] = copies

    # Edges of one kind are alike, so the first of them stands for all as a last exit.
    last = np.zeros(free.shape, np.int64)
    last.flat[first] = _tree_bits()[
        root[owner.flat[first]], base.flat[first], following.flat[first]
    ]
    last[~free] = 0
    last[~inner] = 2**_TREES - 1
    leaving = np.bincount((4 * owner + base).ravel(), minlength=4 * count * size).reshape(count, -1)
    trees = _thresholds(edges[:-1].reshape(-1, 4, 4), root).reshape(count, size, -1)
    key, exits = draws.keys_of(columns, seed), leaving.cumsum(axis=1) - leaving
    return Deck(key, columns, free, spelled, 4 * stretch + base, exits, last, trees)


def orders(deck: Deck, numbers: Array, spelled: np.ndarray) -> Array:
    """For each input's shuffles with these numbers (n or 1, K): each place's source, (n, K, L).

    `spelled` is the deck's own, on the host, so that no device has to be asked.
    """
    keys = draws.branch(deck.key[:, None], numbers)[..., None]
    if spelled.all():
        return _paths(deck, keys)
    permuted = _permutations(deck, keys)
    if not spelled.any():
        return permuted
    return array_namespace(keys).where(deck.spelled[:, None, None], _paths(deck, keys), permuted)


def mean_shuffle(references: np.ndarray, places: Places, seed: int, count: int) -> np.ndarray:
    """The mean (n, D) of each input's shuffles with the numbers from 0 to `count` − 1."""
    references = np.asarray(references, float)
    at_once = max(1, _PLACES_AT_ONCE // places.count)
    inputs_at_once = max(1, at_once // count)
    means = np.empty(references.shape)
    for first in range(0, len(references), inputs_at_once):
        some = slice(first, first + inputs_at_once)
        deck = deck_of(references[some], places, seed)
        columns = deck.columns.reshape(-1, deck.columns.shape[2])
        offsets = places.count * np.arange(len(deck.key))[:, None, None]
        # Changes are added up, so that a place that stays keeps its very value.
        change = np.zeros(deck.columns.shape)
        for low in range(0, count, at_once):
            numbers = np.arange(low, min(low + at_once, count))
            sources = orders(deck, numbers[None], deck.spelled) + offsets
            shuffled = columns.take(sources, axis=0)
            shuffled -= deck.columns[:, None]
            change += shuffled.sum(axis=1)
        means[some] = places.join(deck.columns + change / count)
    return means if places.within is None else np.where(places.within, means, references)


def expected(references: np.ndarray, places: Places) -> tuple[np.ndarray, np.ndarray]:
    """What each input's places usually hold (n, D), and each value's mean distance from that.

    Both take a place to be filled evenly from its stretch. For a permutation that is exact. For DNA
    it is a guide and a price, which is far off in a repeat: `mean_shuffle` gives the real mean.
    """
    columns = places.split(np.asarray(references, float))
    _, free, spelled = _read(columns, places)
    pool = np.where(spelled[:, None], _stretches(free), 0)
    # A path begins and ends where the sequence does.
    inside = np.pad(free, ((0, 0), (1, 1)))
    free &= (inside[:, :-2] & inside[:, 2:]) | ~spelled[:, None]
    pool = (pool + places.count * np.arange(len(pool))[:, None])[free]
    mean, distance = columns.copy(), np.zeros(columns.shape)
    for channel in range(columns.shape[2]):
        mean[free, channel], distance[free, channel] = _pooled(columns[free, channel], pool)
    mean, distance = places.join(mean), places.join(distance)
    if places.within is None:
        return mean, distance
    return np.where(places.within, mean, references), distance * places.within


def _pooled(values: np.ndarray, pool: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean of each value's pool, and its mean distance from that pool. `pool` is sorted."""
    _, first, size = np.unique(pool, return_index=True, return_counts=True)
    mean, distance = np.empty(len(values)), np.empty(len(values))
    for start, count in zip(first.tolist(), size.tolist(), strict=True):
        own = slice(start, start + count)
        ranked = np.sort(values[own])
        # Measured from the least, so that a pool of equal values has no distance at all.
        rise, sums = values[own] - ranked[0], np.r_[0, np.cumsum(ranked - ranked[0])]
        below = np.searchsorted(ranked, values[own])
        mean[own] = ranked[0] + sums[-1] / count
        distance[own] = (rise * (2 * below - count) + sums[-1] - 2 * sums[below]) / count
    return mean, distance


def _read(columns: np.ndarray, places: Places) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each place's base and whether it takes part, (n, L), and which inputs spell DNA, (n,)."""
    free = np.ones(columns.shape[:2], bool)
    if places.within is not None:
        free &= places.split(places.within[None]).any(axis=2)
    if places.residues is not None:
        residues = columns[..., places.residues]
        free &= residues.max(axis=2) > residues.min(axis=2)
    if places.bases is None:
        return np.zeros(free.shape, int), free, np.zeros(len(free), bool)
    letters = np.moveaxis(columns, 2, 0)[places.bases]
    known = letters.max(axis=0) > letters.min(axis=0)
    single = (letters != 0).sum(axis=0) == 1
    # A few ambiguous bases stay, as N does. An input made of them is an average, with no letters.
    spelled = 2 * single.sum(axis=1) >= known.sum(axis=1)
    # A window's path runs between the bases on either side of it, so that all of its own can move.
    padded = np.pad(free, ((0, 0), (1, 1)))
    flank = ~free & (padded[:, :-2] ^ padded[:, 2:])
    # Flanks that touch would join two windows.
    flank[:, 1:] &= ~flank[:, :-1]
    free = np.where(spelled[:, None], (free | flank) & single, free & known)
    return letters.argmax(axis=0), free, spelled


def _stretches(free: np.ndarray) -> np.ndarray:
    return np.diff(free, axis=1, prepend=free[:, :1]).cumsum(axis=1)


@cache
def _parents() -> np.ndarray:
    """For each root, the 16 trees on four bases, as each base's parent: (4, 16, 4)."""
    maps = np.array(list(product(range(4), repeat=4)))
    reached = maps
    for _ in range(2):
        reached = np.take_along_axis(maps, reached, axis=1)
    return np.stack([maps[(reached == root).all(axis=1)] for root in range(4)])


@cache
def _tree_bits() -> np.ndarray:
    """For each root and edge (from, to), the trees that hold the edge, as bits: (4, 4, 4)."""
    holds = (_parents()[..., None] == np.arange(4)) & ~np.eye(4, dtype=bool)
    return np.einsum("rtab,t->rab", holds, 2 ** np.arange(_TREES))


def _thresholds(edges: np.ndarray, root: np.ndarray) -> np.ndarray:
    """The trees' cumulative chances (m, 15) in m stretches, from their edge counts (m, 4, 4)."""
    stretch = np.arange(len(root))
    # The root needs no last exit, and nor does a base that is absent: each has one way to the root.
    idle = (edges.sum(axis=2) == 0) | (np.arange(4) == root[:, None])
    edges[stretch, :, root] = np.where(idle, 1, edges[stretch, :, root])
    ways = edges[stretch[:, None, None], np.arange(4), _parents()[root]].prod(axis=2).cumsum(axis=1)
    return (ways[:, :-1] / ways[:, -1:] * 2**_TREE_BITS).astype(np.int64)


def _paths(deck: Deck, keys: Array) -> Array:
    xp, at = array_namespace(keys), device(keys)
    (count, length), walkers = deck.vertex.shape, math.prod(keys.shape)
    place, bits = xp.arange(length, device=at), length.bit_length()
    inputs, stretches = xp.arange(count, device=at)[:, None, None], deck.trees.shape[1]

    drawn = draws.integers(keys, -1 - xp.arange(stretches, device=at), _TREE_BITS)
    tree = xp.sum(drawn[..., None] >= deck.trees[:, None], axis=3)
    if stretches > 1:
        walker = xp.reshape(xp.arange(walkers, device=at), keys.shape)
        tree = take(xp.reshape(tree, (-1,)), stretches * walker + deck.vertex[:, None] // 4)
    # One sort orders all edges: by vertex, the last exit last, at random, and by place.
    edge = draws.integers(keys, place, 60 - 2 * bits)
    edge *= (deck.free * 2**bits)[:, None]
    edge |= ((deck.last[:, None] >> tree) & 1) << (60 - bits)
    edge |= ((deck.vertex << (61 - bits)) + (place + 1) % length)[:, None]
    source = xp.sort(edge, axis=2, stable=False)
    source &= 2**bits - 1

    walker = xp.reshape(xp.arange(walkers, device=at), keys.shape)
    arrival = take(xp.reshape(deck.vertex, (-1,)), source + length * inputs)
    arrival += 4 * stretches * walker
    arrival = xp.reshape(arrival, (-1,))
    pending = xp.reshape(deck.exits[:, None] + length * walker, (-1,))
    here = xp.reshape(deck.vertex[:, None, :1] + 4 * stretches * walker, (-1,))
    taken = []
    for _ in range(length):
        taken.append(pending[here])
        pending[here] = taken[-1] + 1
        here = arrival[taken[-1]]
    # The last edge leads back to the first place.
    path = take(xp.reshape(source, (-1,)), xp.stack([taken[-1], *taken[:-1]]))
    return xp.reshape(path.T, source.shape)


def _permutations(deck: Deck, keys: Array) -> Array:
    xp, length = array_namespace(keys), deck.free.shape[1]
    place, bits = xp.arange(length, device=device(keys)), length.bit_length()
    # The places that stay come first, in their own order, and are then put back.
    drawn = (draws.integers(keys, place, 61 - bits) + 1) * (deck.free * 2**bits)[:, None]
    source = xp.sort(drawn + place, axis=2, stable=False) & (2**bits - 1)
    back = xp.argsort(xp.argsort(deck.free * length + place, axis=1), axis=1)
    return xp.take_along_axis(source, xp.broadcast_to(back[:, None], source.shape), axis=2)


def take(values: Array, chosen: Array, axis: int = 0) -> Array:
    """Indexing along the first axis or the last, which NumPy does far faster by its `take`."""
    if isinstance(values, np.ndarray):
        return values.take(chosen, axis=axis)
    return values[..., chosen] if axis else values[chosen]
