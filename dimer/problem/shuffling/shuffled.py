"""Tasks whose baselines are shuffles of their references, which are yet to be drawn."""

import math
from typing import NamedTuple

import numpy as np

from dimer.network import Model
from dimer.problem.shuffling import shuffles
from dimer.problem.shuffling.draws import keys_of
from dimer.problem.shuffling.places import Places
from dimer.problem.target import balanced_weights
from dimer.problem.variants import Alleles
from dimer.solvers.records import pick

# The pilot shuffles, on which a feature is chosen and measured. Small nets can afford the second.
_SHUFFLES = 32
_CHEAP_SHUFFLES = 128
# The most that any release has stored in a result.
MOST_SHUFFLES = 5120
# Up to this many multiply-adds, a pass costs less than the call that makes it.
_CHEAP_WORK = 2**20


def is_cheap(model: Model) -> bool:
    """Whether the network is so small that a few more passes cost next to nothing."""
    return model.work <= _CHEAP_WORK


def shuffles_for(model: Model, effort: float) -> int:
    """How many pilot shuffles a task gets. More of them choose a feature nearer to its bound."""
    count = _CHEAP_SHUFFLES if is_cheap(model) else _SHUFFLES
    return max(_SHUFFLES, round(count * min(effort, math.sqrt(effort))))


class Shuffled(NamedTuple):
    """T tasks against shuffles. It stands in the place of `Pairs`."""

    label: np.ndarray  # (T,): class numbers
    reference: np.ndarray  # (T, R, D), with R = 1 unless it is one cohort
    wanted: np.ndarray  # (R,): whether the reference is one of the label's own
    places: Places
    least: int  # the fewest pilot pairs
    alleles: Alleles | None = None  # where each reference is a variant's window

    @staticmethod
    def cohort(
        label: np.ndarray,
        examples: np.ndarray,
        own: np.ndarray,
        places: Places,
        count: int,
    ) -> "Shuffled":
        """One task of many examples (R, D), in an order that does not depend on the one given."""
        order = np.argsort(keys_of(places.split(examples), 0), kind="stable")
        return Shuffled(label, examples[None, order], own[order], places, count)

    def take(self, tasks: np.ndarray) -> "Shuffled":
        """Some of the tasks."""
        alleles = None if self.alleles is None else pick(self.alleles, tasks)
        return self._replace(
            label=self.label[tasks], reference=self.reference[tasks], alleles=alleles
        )

    def expected(self) -> tuple[np.ndarray, np.ndarray]:
        """Each reference's mean shuffle (T, R, D), and each task's `spread`."""
        flat = self.reference.reshape(-1, self.reference.shape[2])
        mean, distance = shuffles.expected(flat, self.places)
        if self.alleles is not None:
            mean = np.where(self.alleles.is_own, flat, mean)
            distance[self.alleles.is_own] = 0
        spread = balanced_weights(self.wanted) @ distance.reshape(self.reference.shape)
        return mean.reshape(self.reference.shape), spread

    def spread(self) -> np.ndarray:
        """Each input's mean distance from the baseline; shape (T, D)."""
        return self.expected()[1]

    def all_rows(self) -> np.ndarray:
        """The reference of each pilot pair: all of them, equally often."""
        count = len(self.wanted)
        return np.tile(np.arange(count), math.ceil(self.least / count))

    def turns(self) -> np.ndarray:
        """The references in an order that alternates between the label's own and the others."""
        sides = [np.flatnonzero(side) for side in (self.wanted, ~self.wanted) if side.any()]
        longest = max(len(side) for side in sides)
        return np.stack([np.resize(side, longest) for side in sides], axis=1).ravel()
