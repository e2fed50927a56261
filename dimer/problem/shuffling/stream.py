"""An endless supply of (reference, shuffle) pairs for each task, made where the network runs."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from array_api_compat import array_namespace, device

from dimer.network.backend import Array
from dimer.network.engine.threads import even_parts
from dimer.problem.shuffling import shuffles
from dimer.problem.shuffling.places import Places
from dimer.solvers.records import pick

# Each use of random numbers counts from a number of its own, so that no two uses share one.
PILOTING = 0
LEADING = 2**40
SEARCHING = 2 * 2**40
GATING = 3 * 2**40
TESTING = 4 * 2**40
# Making a shuffle holds about this many floats for each place.
_VALUES_PER_PLACE = 8
# NumPy makes shuffles twice as fast while their arrays stay in the cache.
_HOST_SHUFFLES = 2048


class Orders(NamedTuple):
    """K pairs for each of T tasks, as numbers. Whole inputs would take many times the room."""

    row: Array  # (T, K or 1): the reference
    source: Array  # (T, K, L): what fills each place, counted through all references

    def part(self, pairs: slice, tasks: Array = slice(None)) -> "Orders":
        """Some of the pairs of some of the tasks."""
        row = self.row if self.row.shape[1] == 1 else self.row[:, pairs]
        return Orders(row[tasks], self.source[:, pairs][tasks])


def drawn(references: np.ndarray, places: Places, seed: int, rows: np.ndarray) -> np.ndarray:
    """On the host, the pilot shuffles (T, K, D) of these references (K,)."""
    stream = Stream(references, places, seed)
    orders = stream.draw(PILOTING + np.arange(len(rows)), rows, 2**24)
    return stream.shuffles(orders)


class Stream:
    """The pairs of T tasks with one reference each, or of one task with many: (T, R, D).

    `to_device` takes an array to where the pairs are wanted.
    """

    def __init__(
        self,
        references: np.ndarray,
        places: Places,
        seed: int,
        to_device: Callable[[np.ndarray], Array] = np.asarray,
    ) -> None:
        self._tasks = len(references)
        self._is_cohort = references.shape[1] > 1
        self._places = places
        self._to_device = to_device
        flat = references.reshape(-1, references.shape[2])
        deck = shuffles.deck_of(flat, places, seed)
        self._deck = shuffles.Deck(*map(to_device, deck))
        self._spelled = deck.spelled
        self._flat = to_device(flat)
        self._within = None if places.within is None else to_device(places.within)
        # A key for each task's other random numbers.
        self.keys = to_device(deck.key.reshape(self._tasks, -1).sum(axis=1))

    def draw(self, numbers: np.ndarray, rows: np.ndarray, room: int) -> Orders:
        """Each task's shuffles with these numbers (K,); in a cohort, of these references (K,)."""
        length = self._places.count
        counts = self._to_device(numbers)
        row = self._to_device(rows[None] if self._is_cohort else np.arange(self._tasks)[:, None])
        most = room // (_VALUES_PER_PLACE * length)
        if isinstance(counts, np.ndarray):
            # A few shuffles are walked one by one, and making them together only takes room.
            most = min(most, _HOST_SHUFFLES) if most >= shuffles.MANY_WALKS else 1
        xp = array_namespace(counts)
        shape = (self._tasks, len(numbers), length)
        source = xp.empty(shape, dtype=xp.int32, device=device(counts))
        for some in even_parts(len(numbers), max(1, most // self._tasks), shared=False):
            if self._is_cohort:
                deck = pick(self._deck, row[0, some])
                source[0, some] = shuffles.orders(deck, counts[some, None], self._spelled)[:, 0]
            else:
                source[:, some] = shuffles.orders(self._deck, counts[None, some], self._spelled)
        source += length * row[..., None]
        return Orders(row, source)

    def references(self, orders: Orders) -> Array:
        """The references of these pairs, (T, K or 1, D)."""
        return self._flat[orders.row]

    def shuffles(self, orders: Orders) -> Array:
        """The shuffles of these pairs, (T, K, D)."""
        columns = self._deck.columns
        taken = shuffles.take(columns.reshape(-1, columns.shape[2]), orders.source)
        shuffle = self._places.join(taken)
        if self._within is None:
            return shuffle
        return array_namespace(shuffle).where(self._within, shuffle, self.references(orders))
