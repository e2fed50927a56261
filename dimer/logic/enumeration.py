"""All the least sets of parts that are enough, from far fewer trials than there are subsets.

A set is *least* if it is enough and none of its subsets is. Each trial rules out many subsets:

- One that is enough rules out all that hold it, since they are not least.
- One that fails rules out all that lie inside it, unless they lack one of its *opposing* parts.

A part opposes if it has been seen to work against the others. Nothing is assumed of such a part,
so it is tried both ways. The search is *complete* once every subset is ruled out. Then no other
least set exists, unless a part that was never seen to oppose does so in a subset that was not
tried. Every subset of up to four parts is tried, so for those there is no such condition.
"""

from collections.abc import Callable, Iterable
from itertools import combinations
from typing import NamedTuple

import numpy as np

from dimer.errors import InputError
from dimer.solvers import LP, solve_lp

MAX_PARTS = 32
# The subsets that are tried beyond the `first_subsets`, before the search is given up.
BUDGET = 2000
# The subsets of so many parts can be listed in less time than one call of the solver takes.
_LISTED_PARTS = 8

# The numbers of some parts.
Subset = frozenset[int]
# Says of k subsets, given as a boolean matrix (k, parts), whether each is enough.
Oracle = Callable[[np.ndarray], np.ndarray]


class LeastSets(NamedTuple):
    """What `least_sets` found."""

    sets: list[tuple[int, ...]]  # the smallest first, each as rising part numbers
    complete: bool
    opposing: tuple[int, ...]
    trials: int  # the subsets that the oracle was asked about
    failing: list[Subset]  # the largest of those that failed, which lie inside no other


def check_part_count(count: int) -> None:
    """Refuse more parts than a rule can have."""
    if count > MAX_PARTS:
        raise InputError(
            f"There are {count:,} parts, and a rule can have {MAX_PARTS} at most. Join inputs into "
            "fewer groups or wider tiles with parts=. To learn which of many inputs matter, use "
            "dimer.extract."
        )


def as_matrix(subsets: Iterable[Iterable[int]], count: int) -> np.ndarray:
    """Subsets of so many parts as a boolean matrix (subsets, parts)."""
    members = [list(subset) for subset in subsets]
    matrix = np.zeros((len(members), count), bool)
    for row, parts in zip(matrix, members, strict=True):
        row[parts] = True
    return matrix


def first_subsets(count: int) -> list[Subset]:
    """The subsets that are always tried: of up to two parts, of all but one, and of all."""
    sizes = [size for size in range(count + 1) if size <= 2 or size >= count - 1]
    return [frozenset(parts) for size in sizes for parts in combinations(range(count), size)]


def least_sets(
    count: int, enough: Oracle, opposing: Iterable[int] = (), budget: int = BUDGET
) -> LeastSets:
    """The least sets among `count` parts. The oracle is asked about no subset twice.

    `opposing` are parts that the caller has seen to work against the others, as by lowering the
    output. Past the `budget`, the sets that were found are returned as incomplete.
    """
    check_part_count(count)
    trials = _Trials(count, enough, opposing)
    trials.run(first_subsets(count))
    limit = len(trials.is_enough) + budget
    proposals: list[Subset] = []
    complete = False
    while True:
        trials.explain()
        room = limit - len(trials.is_enough)
        # A solve costs as much as many trials, so the sets near the last ones come first.
        proposals = trials.neighbours(proposals)[: max(room, 0)]
        if not proposals:
            proposal, complete = trials.next_subset()
            if proposal is None or room <= 0:
                break
            proposals = [proposal]
        trials.run(proposals)
    sets = sorted((tuple(sorted(subset)) for subset in trials.least), key=lambda s: (len(s), s))
    opposing = tuple(sorted(trials.opposing))
    return LeastSets(sets, complete, opposing, len(trials.is_enough), trials.largest_failed())


class _Trials:
    """The subsets that have been tried, and what they rule out."""

    def __init__(self, count: int, oracle: Oracle, opposing: Iterable[int]) -> None:
        self._count = count
        self._oracle = oracle
        self.is_enough: dict[Subset, bool] = {}
        self.opposing = frozenset(int(part) for part in opposing)
        self.least: list[Subset] = []
        self._failed: list[Subset] = []

    def run(self, subsets: list[Subset]) -> list[bool]:
        """Whether each subset is enough. The new ones go to the oracle in one batch."""
        new = [subset for subset in dict.fromkeys(subsets) if subset not in self.is_enough]
        if new:
            answers = np.asarray(self._oracle(as_matrix(new, self._count)), bool)
            self.is_enough.update(zip(new, answers.tolist(), strict=True))
            self._failed += [subset for subset in new if not self.is_enough[subset]]
        return [self.is_enough[subset] for subset in subsets]

    def explain(self) -> None:
        """Shrink each set that is enough to a least one, and find the parts that oppose those."""
        while True:
            passed = [subset for subset, is_enough in self.is_enough.items() if is_enough]
            known = len(self.is_enough)
            for subset in sorted(passed, key=len):
                if not self._holds_least(subset):
                    smaller = self._shrunk(subset)
                    self.least = [other for other in self.least if not smaller < other]
                    self.least.append(smaller)
            for subset in self.least:
                self._find_opposing(subset)
            if len(self.is_enough) == known:
                return

    def _shrunk(self, subset: Subset) -> Subset:
        """A subset that is enough, and that fails without any one of its parts."""
        while True:
            size = len(subset)
            for part in sorted(subset, reverse=True):
                if self.run([subset - {part}])[0]:
                    subset -= {part}
            if len(subset) == size:
                return subset

    def _find_opposing(self, least: Subset) -> None:
        """Where a larger set fails, add its parts one by one, and blame those that undo it."""
        for failed in sorted((other for other in self._failed if least < other), key=len):
            if not self._rules_out(failed, least):
                continue
            added = sorted(failed - least)
            chain = self.run([least.union(added[:size]) for size in range(len(added) + 1)])
            self.opposing |= {part for n, part in enumerate(added) if chain[n] and not chain[n + 1]}

    def largest_failed(self) -> list[Subset]:
        """The failed sets that lie inside no other, the largest first."""
        largest: list[Subset] = []
        for subset in sorted(self._failed, key=len, reverse=True):
            if not any(subset < other for other in largest):
                largest.append(subset)
        return largest

    def _holds_least(self, subset: Subset) -> bool:
        return any(least <= subset for least in self.least)

    def _rules_out(self, failed: Subset, subset: Subset) -> bool:
        return subset <= failed and self.opposing.isdisjoint(failed - subset)

    def next_subset(self) -> tuple[Subset | None, bool]:
        """The largest subset that nothing rules out; or None, and whether there is surely none.

        With x = 1 for each part that is taken, and `give_up` = 1 only where no x will do:

            maximise    Σ x − (parts + 1)·give_up
            subject to  Σ (1 − x) over S + give_up ≥ 1                    for each least set S
                        Σ x outside F + Σ (1 − x) over F's opposing parts
                            + give_up ≥ 1                                 for each failed set F

        If the largest fails, it rules out the most. If it is enough, it holds a new least set.
        """
        count = self._count
        least = as_matrix(self.least, count)
        failed = as_matrix(self._failed, count)
        opposing = failed & as_matrix([self.opposing], count)
        rows = np.vstack([-1.0 * least, 1.0 * ~failed - opposing])
        need = 1.0 - np.r_[least.sum(axis=1), opposing.sum(axis=1)]
        if count <= _LISTED_PARTS:
            every = np.arange(2**count)[:, None] >> np.arange(count) & 1
            left = every[(every @ rows.T >= need).all(axis=1)]
            if not len(left):
                return None, True
            return frozenset(np.flatnonzero(left[left.sum(axis=1).argmax()]).tolist()), False
        cost = np.r_[count + 1, -np.ones(count)]
        program = LP(cost, np.c_[np.ones(len(rows)), rows], need, 0.0, 1.0, binaries=count)
        solved = solve_lp(program, mip_max_nodes=100_000)
        if solved.x is not None and solved.x[0] < 0.5:
            return frozenset(np.flatnonzero(solved.x[1:] > 0.5).tolist()), False
        # Any subset would cost 0 or less.
        return None, solved.branched > 0.5

    def neighbours(self, subsets: list[Subset]) -> list[Subset]:
        """Further subsets that nothing rules out: these with one part changed, and filled up."""
        found: list[Subset] = []
        for subset in subsets:
            if self.is_enough[subset]:
                # It held a new least set, which the other proposals were made without.
                return []
            starts = [subset - {part} for part in sorted(subset & self.opposing)]
            for added in sorted(set(range(self._count)) - subset):
                larger = subset | {added}
                completed = [least for least in self.least if least <= larger]
                shared = larger.intersection(*completed) - {added}
                starts += [larger - {part} for part in sorted(shared)]
            for start in starts:
                filled = self._filled(start)
                if filled in self.is_enough or self._holds_least(filled):
                    continue
                if not any(self._rules_out(other, filled) for other in (*found, *self._failed)):
                    found.append(filled)
        return found

    def _filled(self, subset: Subset) -> Subset:
        """The subset with every part that does not oppose, and completes no least set."""
        for part in sorted(set(range(self._count)) - subset - self.opposing):
            if not self._holds_least(subset | {part}):
                subset |= {part}
        return subset
