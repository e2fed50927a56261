"""The least sets of a label, by a level-wise search as for frequent itemsets.

Each set is tried on the examples that have its parts, and a large one may have none. So the sets
are tried from the smallest up, as far as examples have them. Where there are many parts and enough
examples have them all, the search is *dense*, and `least_sets` needs far fewer trials.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np

from dimer.logic.effects import CLEAR
from dimer.logic.enumeration import Subset, least_sets
from dimer.logic.labels.parts import having
from dimer.logic.labels.unseen import CONFIRMED, REFUTED, HoldoutTest

# The subsets that one search may try.
BUDGET = 6000
# A set is tried on this many of its examples in turn, until a majority is clear.
SAMPLES = (16, 128, 1000)
# Up to so many parts, trying every subset is cheap.
_FEW_PARTS = 8
# On so many examples, a smaller set does as well as a set if it serves this share of its number.
_COMPARED = 256
_AS_WELL = 0.95

# For each of some subsets, with its rows: whether the subset is enough in each of those examples.
Outcome = Callable[[Sequence[Subset], Sequence[np.ndarray]], list[np.ndarray]]


class FoundSets(NamedTuple):
    """What one search found."""

    sets: list[Subset]
    refuted: list[Subset]  # enough for the network, but not for the unseen examples
    complete: bool


class LevelwiseSearch:
    """Finds the least sets that are enough in most of the examples that have them."""

    def __init__(self, has: np.ndarray, rows: np.ndarray, outcome: Outcome) -> None:
        """`has` (examples, parts) is for all examples. `rows` are those that count, shuffled."""
        self._has = np.asfortranarray(has[rows])
        self._rows = rows
        self._outcome = outcome
        self._is_enough: dict[Subset, bool] = {}
        # A set needs 1% of the examples, from 5 to 20; and fewer where they are under 100.
        usual = np.clip(len(rows) // 100, 5, 20)
        self._min_support = max(1, min(math.ceil(len(rows) / 20), usual))

    def rows_of(self, subset: Iterable[int]) -> np.ndarray:
        """The examples that have all of these parts."""
        return self._rows[having(self._has, subset)]

    def run(
        self, among: Sequence[int], opposing: Sequence[int], test: HoldoutTest | None
    ) -> FoundSets:
        """The least sets of the parts `among`. A set that the test refutes is extended."""
        candidates: set[Subset] = {frozenset()}
        complete = True
        is_dense = len(among) > _FEW_PARTS and self._is_frequent(among)
        if is_dense:
            candidates, complete = self._least_of_dense(among, opposing)

        sets: list[Subset] = []
        refuted: list[Subset] = []
        budget = BUDGET
        for size in range(len(among) + 1):
            level = self._level(candidates, size, sets)
            if len(level) > budget:
                level = level[:budget]
                complete = False
            budget -= len(level)

            enough = []
            for subset in self._enough_of(level):
                # To the network, a set that holds a refuted one has parts to spare.
                if any(other < subset for other in refuted) or self._uses_each_part(subset):
                    enough.append(subset)
            passed = enough
            if test is not None:
                passed, failed = _tested(enough, test)
                refuted += failed
            sets += passed

            # A dense search has the network's sets already, so only the test leaves any to extend.
            for subset in set(enough if is_dense else level) - set(passed):
                candidates.update(subset | {part} for part in among)
        return FoundSets(sets, refuted, complete)

    def enough_alone(self, among: Sequence[int]) -> list[int]:
        """Those of these parts that are enough by themselves."""
        singles = [frozenset([part]) for part in among if self._is_frequent([part])]
        return [part for [part] in self._enough_of(singles)]

    def _is_frequent(self, subset: Iterable[int]) -> bool:
        return len(self.rows_of(subset)) >= self._min_support

    def _level(self, candidates: set[Subset], size: int, sets: list[Subset]) -> list[Subset]:
        """The candidates of this size that hold none of the sets, and that enough examples have."""
        level = []
        for subset in candidates:
            is_least = len(subset) == size and not any(other <= subset for other in sets)
            if is_least and self._is_frequent(subset):
                level.append(subset)
        return sorted(level, key=sorted)

    def _least_of_dense(
        self, among: Sequence[int], opposing: Sequence[int]
    ) -> tuple[set[Subset], bool]:
        """The network's least sets, and whether they are complete."""
        numbers = np.array(among)

        def oracle(matrix: np.ndarray) -> np.ndarray:
            return np.array(self._are_enough([frozenset(numbers[row].tolist()) for row in matrix]))

        least = least_sets(len(among), oracle, np.flatnonzero(np.isin(numbers, opposing)))
        sets = {frozenset(among[place] for place in places) for places in least.sets}
        return sets, least.complete

    def _enough_of(self, subsets: list[Subset]) -> list[Subset]:
        return list(compress(subsets, self._are_enough(subsets)))

    def _are_enough(self, subsets: list[Subset]) -> list[bool]:
        undecided = {each: self.rows_of(each) for each in subsets if each not in self._is_enough}
        for size in SAMPLES:
            outcomes = self._outcome(list(undecided), [rows[:size] for rows in undecided.values()])
            for subset, outcome in zip(list(undecided), outcomes, strict=True):
                majority = 2 * int(outcome.sum()) - len(outcome)
                self._is_enough[subset] = majority > 0
                is_clear = abs(majority) >= CLEAR * math.sqrt(len(outcome))
                if is_clear or len(outcome) == len(undecided[subset]):
                    del undecided[subset]
        return [self._is_enough[subset] for subset in subsets]

    def _uses_each_part(self, subset: Subset) -> bool:
        """Whether the set's own examples do worse without each one of its parts.

        The smaller sets failed in other examples. A part that the network ignores may only mark
        those in which the other parts are strong.
        """
        rows = self.rows_of(subset)[:_COMPARED]
        subsets = [subset, *(subset - {part} for part in subset)]
        outcomes = self._outcome(subsets, [rows] * len(subsets))
        share, *shares_without = (outcome.mean() for outcome in outcomes)
        return not any(other > 0.5 and other >= _AS_WELL * share for other in shares_without)


def _tested(enough: list[Subset], test: HoldoutTest) -> tuple[list[Subset], list[Subset]]:
    """Those of the network's sets that enter the rule, and the least of those that are refuted.

    To the network, any set that holds a refuted one is enough. So such a set must be confirmed.
    """
    passed = []
    refuted = []
    test.run(enough)
    for subset in enough:
        verdict = test.evidence[subset].verdict
        if test.refuted_inside(subset):
            if verdict == CONFIRMED:
                passed.append(subset)
        elif verdict == REFUTED:
            refuted.append(subset)
        else:
            passed.append(subset)
    return passed, refuted
