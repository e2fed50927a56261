"""An endless supply of (reference, shuffle) pairs for each task, made where the network runs."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from array_api_compat import array_namespace

from dimer.extraction.sampling import shuffles
from dimer.extraction.sampling.draws import Array
from dimer.network.engine.threads import even_parts
from dimer.solvers.records import pick

# Each use of shuffles counts from a number of its own, so that no two uses share one.
CONFIRMING, PILOTING, SEARCHING, GATING = (number * 2**40 for number in range(4))
# Making a shuffle holds about this many floats for each place.
_VALUES_PER_PLACE = 8
# NumPy makes them twice as fast while their arrays stay in the cache.
_HOST_SHUFFLES = 2048


class Hand(NamedTuple):
    """K pairs for each of T tasks, as numbers. Whole inputs would take many times the room."""

    row: Array  # (T, K or 1): the reference
    source: Array  # (T, K, L): what fills each place, counted through all references

    def part(self, draws: slice, tasks: Array = slice(None)) -> "Hand":
        """Some of the pairs of some of the tasks."""
        row = self.row if self.row.shape[1] == 1 else self.row[:, draws]
        return Hand(row[tasks], self.source[:, draws][tasks])


def drawn(
    references: np.ndarray, places: shuffles.Places, seed: int, rows: np.ndarray
) -> np.ndarray:
    """On the host, the shuffles (T, K, D) that confirm features, of these references (K,)."""
    stream = Stream(references, places, seed)
    return stream.pairs(stream.deal(CONFIRMING + np.arange(len(rows)), rows, 2**24))[1]


class Stream:
    """The pairs of T tasks with one reference each, or of one task with many: (T, R, D).

    `put` takes an array to where the pairs are wanted.
    """

    def __init__(
        self,
        references: np.ndarray,
        places: shuffles.Places,
        seed: int,
        put: Callable[[np.ndarray], Array] = np.asarray,
    ) -> None:
        self._tasks, self._each, size = references.shape
        flat, self._places, self._put = references.reshape(-1, size), places, put
        deck = shuffles.deck_of(flat, places, seed)
        self._deck, self._spelled = shuffles.Deck(*map(put, deck)), deck.spelled
        self.references = put(references)
        self._flat = self.references.reshape(-1, size)
        self._within = None if places.within is None else put(places.within)
        self.keys = put(deck.key.reshape(self._tasks, -1).sum(axis=1))

    def deal(self, numbers: np.ndarray, rows: np.ndarray, room: int) -> Hand:
        """Each task's shuffles with these numbers (K,); in a cohort, of these references (K,)."""
        deck, length = self._deck, self._places.count
        xp, counts = array_namespace(deck.key), self._put(numbers)
        many = self._each > 1
        row = self._put(rows[None] if many else np.arange(self._tasks)[:, None])
        most, parts = room // (_VALUES_PER_PLACE * length), []
        most = min(most, _HOST_SHUFFLES) if isinstance(counts, np.ndarray) else most
        for some in even_parts(len(numbers), max(1, most // self._tasks), shared=False):
            if many:
                order = shuffles.orders(pick(deck, row[0, some]), counts[some, None], self._spelled)
                parts.append(order[None, :, 0])
            else:
                parts.append(shuffles.orders(deck, counts[None, some], self._spelled))
        source = xp.concat(parts, axis=1)
        source += length * row[..., None]
        return Hand(row, source)

    def pairs(self, hand: Hand) -> tuple[Array, Array]:
        """The references (T, K or 1, D) and their shuffles (T, K, D)."""
        columns, reference = self._deck.columns, self._flat[hand.row]
        taken = shuffles.take(columns.reshape(-1, columns.shape[2]), hand.source)
        shuffle = self._places.join(taken)
        if self._within is None:
            return reference, shuffle
        return reference, array_namespace(shuffle).where(self._within, shuffle, reference)
