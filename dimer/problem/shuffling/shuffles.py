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
from itertools import islice, pairwise
from typing import NamedTuple

import numpy as np
from array_api_compat import array_namespace, device, to_device

from dimer.network.backend import Array
from dimer.problem.shuffling import draws, trees
from dimer.problem.shuffling.places import Places, read_columns

_PLACES_AT_ONCE = 2**18
# Several fields are packed into one integer to sort by, in this many bits and one to spare.
_SORT_BITS = 61
# From so many walks on, a step of all together beats a step of each: in NumPy, and in PyTorch.
MANY_WALKS = 24
_MANY_DEVICE_WALKS = 256
# Beginning a walk by itself takes about as long as this many steps of all together.
_STEPS_TO_BEGIN = 8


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


class Expected(NamedTuple):
    """Values beside the pools from which shuffles replace them."""

    mean: np.ndarray  # of each value's pool
    distance: np.ndarray  # each value's mean distance from its pool


def deck_of(references: np.ndarray, places: Places, seed: int) -> Deck:
    """Prepare to shuffle these flat inputs, (n, D)."""
    columns = places.split(references)
    reading = read_columns(columns, places)
    base = np.where(reading.free & reading.spelled[:, None], reading.base, 0)
    following = np.roll(base, -1, axis=1)
    stretch = reading.stretches()
    n_inputs = len(columns)
    n_stretches = int(stretch.max()) + 1

    # Stretches are numbered through the whole batch, so that one count serves all inputs.
    batch_stretch = stretch + n_stretches * np.arange(n_inputs)[:, None]
    n_batch = n_inputs * n_stretches
    # A stretch's root is its last base, which is the one written last here.
    root = np.zeros(n_batch, int)
    root[batch_stretch] = base

    # An edge leads from each place to the next. Its kind is its stretch and its two bases.
    stays_in_stretch = np.zeros(stretch.shape, bool)
    stays_in_stretch[:, :-1] = stretch[:, :-1] == stretch[:, 1:]
    kind = np.where(stays_in_stretch, 16 * batch_stretch + 4 * base + following, -1)
    edge_counts = np.bincount(kind[stays_in_stretch], minlength=16 * n_batch).reshape(-1, 4, 4)

    # Edges of one kind are alike, so the first of them stands for all as a last exit.
    _, first = np.unique(kind, return_index=True)
    own_root = root[batch_stretch.flat[first]]
    last = np.zeros(stretch.shape, np.int64)
    last.flat[first] = trees.trees_with_edge()[own_root, base.flat[first], following.flat[first]]
    last[~reading.free] = 0
    # The edge that leaves a stretch is a last exit under every tree.
    last[~stays_in_stretch] = 2**trees.TREES - 1

    leaving = np.bincount((4 * batch_stretch + base).ravel(), minlength=4 * n_batch)
    leaving = leaving.reshape(n_inputs, -1)
    return Deck(
        key=draws.keys_of(columns, seed),
        columns=columns,
        free=reading.free,
        spelled=reading.spelled,
        vertex=4 * stretch + base,
        exits=leaving.cumsum(axis=1) - leaving,
        last=last,
        trees=trees.thresholds(edge_counts, root).reshape(n_inputs, n_stretches, -1),
    )


def orders(deck: Deck, numbers: Array, spelled: np.ndarray) -> Array:
    """For each input's shuffles with these numbers (n or 1, K): each place's source, (n, K, L).

    `spelled` is the deck's own, on the host, so that no device has to be asked.
    """
    keys = draws.branch(deck.key[:, None], numbers)[..., None]
    if spelled.all():
        return _paths(deck, keys)
    if not spelled.any():
        return _permutations(deck, keys)
    xp = array_namespace(keys)
    return xp.where(deck.spelled[:, None, None], _paths(deck, keys), _permutations(deck, keys))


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


def expected(references: np.ndarray, places: Places) -> Expected:
    """What each input's places usually hold (n, D), and each value's mean distance from that.

    Both take a place to be filled evenly from its stretch. For a permutation that is exact. For DNA
    it is a guide and a price, which is far off in a repeat: `mean_shuffle` gives the real mean.
    """
    columns = places.split(np.asarray(references, float))
    reading = read_columns(columns, places)
    spelled = reading.spelled[:, None]
    # A path begins and ends where its stretch does, so only the places between those change.
    padded = np.pad(reading.free, ((0, 0), (1, 1)))
    is_inner = padded[:, :-2] & padded[:, 2:]
    changes = reading.free & (is_inner | ~spelled)

    # DNA has a pool for each stretch, and any other input has one.
    pool = np.where(spelled, reading.stretches(), 0)
    pool += places.count * np.arange(len(pool))[:, None]
    pool = pool[changes]
    mean = columns.copy()
    distance = np.zeros(columns.shape)
    for channel in range(columns.shape[2]):
        pooled = _pooled(columns[changes, channel], pool)
        mean[changes, channel] = pooled.mean
        distance[changes, channel] = pooled.distance

    mean = places.join(mean)
    distance = places.join(distance)
    if places.within is None:
        return Expected(mean, distance)
    return Expected(np.where(places.within, mean, references), distance * places.within)


def _pooled(values: np.ndarray, pool: np.ndarray) -> Expected:
    """Set each value against those with the same number in `pool`, which is sorted."""
    _, starts, sizes = np.unique(pool, return_index=True, return_counts=True)
    mean = np.empty(len(values))
    distance = np.empty(len(values))
    for start, size in zip(starts.tolist(), sizes.tolist(), strict=True):
        own = slice(start, start + size)
        ranked = np.sort(values[own])
        # Measured from the least, so that a pool of equal values has no distance at all.
        least = ranked[0]
        rise = values[own] - least
        sums = np.r_[0, np.cumsum(ranked - least)]
        n_below = np.searchsorted(ranked, values[own])
        mean[own] = least + sums[-1] / size
        # The rise above each lower value, and the shortfall from each other one, added up.
        distance[own] = (rise * (2 * n_below - size) + sums[-1] - 2 * sums[n_below]) / size
    return Expected(mean, distance)


def _paths(deck: Deck, keys: Array) -> Array:
    """The shuffles of DNA with these keys (n, K, 1), as each place's source, (n, K, L)."""
    xp = array_namespace(keys)
    length = deck.vertex.shape[1]
    target = _exits_in_order(deck, keys)
    input_number = xp.arange(len(deck.key), device=device(keys))[:, None, None]
    arrival = take(xp.reshape(deck.vertex, (-1,)), target + length * input_number)
    many = MANY_WALKS if isinstance(keys, np.ndarray) else _MANY_DEVICE_WALKS
    if math.prod(keys.shape) >= min(many, length // _STEPS_TO_BEGIN):
        return _walked_together(deck, keys, target, arrival)

    on_host = (np.asarray(to_device(a, "cpu")) for a in (target, arrival, deck.exits, deck.vertex))
    path = np.array([_walked_alone(*of_input) for of_input in zip(*on_host, strict=True)])
    return xp.asarray(path, device=device(keys))


def _walked_alone(
    target: np.ndarray, arrival: np.ndarray, exits: np.ndarray, vertex: np.ndarray
) -> np.ndarray:
    """One input's paths (K, L), given the place and the vertex that each edge leads to, (K, L)."""
    length = len(vertex)
    bounds = [*exits.tolist(), length]
    paths = np.empty_like(target)
    for path, places, vertices in zip(paths, target, arrival, strict=True):
        leads_to = vertices.tolist()
        unused = [iter(leads_to[start:stop]) for start, stop in pairwise(bounds)]
        # Each vertex that joins the list is left in its turn, by its next unused edge. Since `map`
        # does the stepping, no line of Python runs for a base.
        visited = [int(vertex[0])]
        visited.extend(islice(map(next, map(unused.__getitem__, visited)), length - 1))
        # Edges are sorted by vertex and then by turn, and so are the steps that take them.
        steps = np.argsort(np.fromiter(visited, np.min_scalar_type(len(exits))), kind="stable")
        # The last edge leads back to the first place.
        path[(steps + 1) % length] = places
    return paths


def _walked_together(deck: Deck, keys: Array, target: Array, arrival: Array) -> Array:
    """The same paths for all inputs, (n, K, L), by one step of every walk at a time."""
    xp = array_namespace(keys)
    length = deck.vertex.shape[1]
    n_vertices = deck.exits.shape[1]
    walk = _walk_numbers(keys)
    # The walks' vertices and edges are numbered through all of them.
    arrival += n_vertices * walk
    arrival = xp.reshape(arrival, (-1,))
    next_exit = xp.reshape(deck.exits[:, None] + length * walk, (-1,))
    vertex = xp.reshape(deck.vertex[:, None, :1] + n_vertices * walk, (-1,))
    taken = []
    for _ in range(length):
        edge = next_exit[vertex]
        next_exit[vertex] = edge + 1
        vertex = arrival[edge]
        taken.append(edge)

    # The last edge leads back to the first place.
    edges = xp.stack([taken[-1], *taken[:-1]])
    path = take(xp.reshape(target, (-1,)), edges)
    return xp.reshape(path.T, target.shape)


def _exits_in_order(deck: Deck, keys: Array) -> Array:
    """The place that each edge leads to, (n, K, L), by vertex and in the order of leaving it."""
    xp = array_namespace(keys)
    length = deck.vertex.shape[1]
    place = xp.arange(length, device=device(keys))
    place_bits = length.bit_length()
    is_last = (deck.last[:, None] >> _drawn_trees(deck, keys)) & 1

    # From the highest bits down, an edge holds its vertex, whether it is the last exit, a random
    # number, and the place that it leads to. One sort then orders them all.
    vertex_shift = _SORT_BITS - place_bits
    last_shift = vertex_shift - 1
    edge = draws.integers(keys, place, last_shift - place_bits)
    edge *= (deck.free * 2**place_bits)[:, None]
    edge |= is_last << last_shift
    edge |= ((deck.vertex << vertex_shift) + (place + 1) % length)[:, None]
    target = xp.sort(edge, axis=2, stable=False)
    target &= 2**place_bits - 1
    return target


def _drawn_trees(deck: Deck, keys: Array) -> Array:
    """The tree of each place's stretch, (n, K, L), or (n, K, 1) where there is one stretch."""
    xp = array_namespace(keys)
    n_stretches = deck.trees.shape[1]
    # The places draw with the counts from 0 up, so the stretches take those below.
    counts = -1 - xp.arange(n_stretches, device=device(keys))
    drawn = draws.integers(keys, counts, trees.TREE_BITS)
    tree = xp.sum(drawn[..., None] >= deck.trees[:, None], axis=3)
    if n_stretches == 1:
        return tree
    stretch = deck.vertex[:, None] // 4
    return take(xp.reshape(tree, (-1,)), n_stretches * _walk_numbers(keys) + stretch)


def _walk_numbers(keys: Array) -> Array:
    """A number for each shuffle of each input, (n, K, 1)."""
    xp = array_namespace(keys)
    return xp.reshape(xp.arange(math.prod(keys.shape), device=device(keys)), keys.shape)


def _permutations(deck: Deck, keys: Array) -> Array:
    """The permutations with these keys (n, K, 1), as each place's source, (n, K, L)."""
    xp = array_namespace(keys)
    length = deck.free.shape[1]
    place = xp.arange(length, device=device(keys))
    place_bits = length.bit_length()

    # The places that stay draw 0, so they come first, in their own order, and are then put back.
    drawn = draws.integers(keys, place, _SORT_BITS - place_bits) + 1
    drawn *= (deck.free * 2**place_bits)[:, None]
    source = xp.sort(drawn + place, axis=2, stable=False)
    source &= 2**place_bits - 1
    staying_first = xp.argsort(deck.free * length + place, axis=1)
    back = xp.argsort(staying_first, axis=1)
    return xp.take_along_axis(source, xp.broadcast_to(back[:, None], source.shape), axis=2)


def take(values: Array, chosen: Array, axis: int = 0) -> Array:
    """Indexing along the first axis or the last, which NumPy does far faster by its `take`."""
    if isinstance(values, np.ndarray):
        return values.take(chosen, axis=axis)
    return values[..., chosen] if axis else values[chosen]
