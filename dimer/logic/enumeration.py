"""All the least sets of parts that are enough, from far fewer trials than there are subsets.

A set is *least* if it is enough and none of its subsets is. Each trial rules out many subsets:

- One that is enough rules out all that hold it, since they are not least.
- One that fails rules out all that lie inside it, unless they lack one of its *opposing* parts.

A part opposes if it has been seen to work against the others. If it has never been seen to help, it
is a *repressor*, and is left out of the sets that are proposed. Else it is tried both ways.

The search is *complete* once every subset is ruled out. Then no other least set exists, unless some
part works, in a subset that was not tried, in a direction in which it was never seen to. Every
subset of up to four parts is tried, so for those there is no such condition.
"""

from collections import deque
from collections.abc import Callable, Iterable
from itertools import combinations, pairwise
from typing import NamedTuple

import numpy as np

from dimer.errors import InputError
from dimer.solvers import LP, solve_lp

MAX_PARTS = 32
# The subsets that are tried beyond the `first_subsets`. Twelve parts have no more.
BUDGET = 2**12
# The subsets of so many parts can be listed in less time than one call of the solver takes.
_LISTED_PARTS = 8

# Says of k subsets, given as a boolean matrix (k, parts), whether each is enough.
Oracle = Callable[[np.ndarray], np.ndarray]
# The numbers of some parts; and the same as one number, in which bit i stands for part i.
Subset = frozenset[int]
Bits = int


class LeastSets(NamedTuple):
    """What `least_sets` found. Sets are tuples of rising part numbers."""

    sets: list[tuple[int, ...]]  # the smallest first
    complete: bool
    opposing: tuple[int, ...]
    trials: int  # the subsets that the oracle was asked about
    failing: list[tuple[int, ...]]  # the failed sets that lie inside no other, the largest first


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


def first_subsets(count: int) -> list[tuple[int, ...]]:
    """The subsets that are always tried: of up to two parts, of all but one, and of all."""
    sizes = [size for size in range(count + 1) if size <= 2 or size >= count - 1]
    return [parts for size in sizes for parts in combinations(range(count), size)]


def least_sets(
    count: int,
    enough: Oracle,
    opposing: Iterable[int] = (),
    budget: int = BUDGET,
    repressors: Iterable[int] = (),
) -> LeastSets:
    """The least sets among `count` parts. The oracle is asked about no subset twice.

    `opposing` are parts that the caller has seen to work against the others, as by lowering the
    output, and `repressors` are such parts that it has never seen to help. Past the `budget`, the
    sets that were found are returned as incomplete.
    """
    check_part_count(count)
    search = _Search(count, enough, _bits(opposing), _bits(repressors))
    search.run([_bits(parts) for parts in first_subsets(count)])
    limit = len(search.is_enough) + budget
    while True:
        search.update()
        # A solve costs as much as many trials, so the subsets near the last ones come first.
        proposal = search.next_neighbour()
        complete = False
        if proposal is None:
            proposal, complete = search.next_largest()
        if proposal is None or len(search.is_enough) >= limit:
            break
        search.run([proposal])
        search.note_neighbours(proposal)
    sets = sorted(map(_parts, search.least.tolist()), key=lambda parts: (len(parts), parts))
    failing = [_parts(subset) for subset in search.largest_failed()]
    return LeastSets(sets, complete, _parts(search.opposing), len(search.is_enough), failing)


def _bits(parts: Iterable[int]) -> Bits:
    return sum(1 << int(part) for part in set(parts))


def _parts(subset: Bits) -> tuple[int, ...]:
    return tuple(part for part in range(subset.bit_length()) if subset >> part & 1)


def _singles(subset: Bits) -> list[Bits]:
    return [1 << part for part in _parts(subset)]


def _inside(small: np.ndarray | Bits, large: np.ndarray | Bits) -> np.ndarray:
    return np.equal(small & ~large, 0)


class _Search:
    """The subsets that have been tried, and what they rule out."""

    def __init__(self, count: int, oracle: Oracle, opposing: Bits, repressors: Bits) -> None:
        self._count = count
        self._all = 2**count - 1
        self._oracle = oracle
        self._repressors = repressors
        self.opposing = opposing | repressors
        self.is_enough: dict[Bits, bool] = {}
        self.least = np.zeros(0, np.int64)
        self._failed = np.zeros(0, np.int64)
        # The trials that `update` has yet to see, and the subsets that may lead to new ones.
        self._pending: deque[Bits] = deque()
        self._neighbours: deque[Bits] = deque()
        self._noted: set[Bits] = set()

    def _matrix(self, subsets: np.ndarray | list[Bits]) -> np.ndarray:
        return (np.array(subsets, np.int64)[:, None] >> np.arange(self._count) & 1).astype(bool)

    def run(self, subsets: list[Bits]) -> list[bool]:
        """Whether each subset is enough. The new ones go to the oracle in one batch."""
        new = [subset for subset in dict.fromkeys(subsets) if subset not in self.is_enough]
        if new:
            answers = np.asarray(self._oracle(self._matrix(new)), bool)
            self.is_enough.update(zip(new, answers.tolist(), strict=True))
            self._failed = np.append(self._failed, np.array(new, np.int64)[~answers])
            self._pending.extend(new)
        return [self.is_enough[subset] for subset in subsets]

    # ---- What the trials show

    def update(self) -> None:
        """Shrink each set that is enough to a least one, and find the parts that undo those."""
        while self._pending:
            subset = self._pending.popleft()
            if not self.is_enough[subset]:
                for least in self.least[_inside(self.least, subset)].tolist():
                    self._find_opposing(least, subset)
            elif not self._holds_least(subset):
                least = self._shrunk(subset)
                self.least = np.append(self.least[~_inside(least, self.least)], least)
                self._repressors &= ~least
                for failed in self._failed[_inside(least, self._failed)].tolist():
                    self._find_opposing(least, failed)

    def _shrunk(self, subset: Bits) -> Bits:
        """A subset that is enough, and that fails without any one of its parts."""
        while True:
            before = subset
            for part in reversed(_singles(subset)):
                if self.run([subset & ~part])[0]:
                    subset &= ~part
            if subset == before:
                return subset

    def _find_opposing(self, least: Bits, failed: Bits) -> None:
        """A larger set fails. Unless that is explained, add its parts one by one to see why."""
        if failed & ~least & self.opposing:
            return
        added = _singles(failed & ~least)
        chain = self.run([least | sum(added[:size]) for size in range(len(added) + 1)])
        for part, (before, after) in zip(added, pairwise(chain), strict=True):
            if before and not after:
                self.opposing |= part

    def largest_failed(self) -> list[Bits]:
        """The failed sets that lie inside no other, the largest first."""
        subsets = sorted(self._failed.tolist(), key=int.bit_count, reverse=True)
        return [subset for subset in subsets if _inside(subset, self._failed).sum() == 1]

    def _holds_least(self, subset: Bits) -> bool:
        return bool(_inside(self.least, subset).any())

    def _is_bound_to_fail(self, subset: Bits) -> bool:
        larger = self._failed[_inside(subset, self._failed)]
        return bool(_inside(larger & self.opposing, subset).any())

    # ---- What to try next

    def next_largest(self) -> tuple[Bits | None, bool]:
        """The largest subset that nothing rules out; or None, and whether there is surely none.

        With x = 1 for each part that is taken, and `give_up` = 1 only where no x will do:

            maximise    Σ x − (parts + 1)·give_up
            subject to  Σ (1 − x) over S + give_up ≥ 1        for each least set or repressor S
                        Σ x outside F + Σ (1 − x) over F's opposing parts
                            + give_up ≥ 1                     for each failed set F

        If the largest fails, it rules out the most. If it is enough, it holds a new least set.
        """
        count = self._count
        barred = self._matrix([*self.least, *_singles(self._repressors)]).astype(float)
        outside = self._matrix(self._all & ~self._failed).astype(float)
        opposing = self._matrix(self._failed & self.opposing).astype(float)
        rows = np.vstack([-barred, outside - opposing])
        need = 1 - np.concatenate([barred.sum(axis=1), opposing.sum(axis=1)])
        if count <= _LISTED_PARTS:
            meets = self._matrix(np.arange(2**count)) @ rows.T >= need
            left = np.flatnonzero(meets.all(axis=1)).tolist()
            return max(left, key=int.bit_count, default=None), not left
        cost = np.r_[count + 1, -np.ones(count)]
        program = LP(cost, np.c_[np.ones(len(rows)), rows], need, 0.0, 1.0, binaries=count)
        solved = solve_lp(program, mip_max_nodes=100_000)
        if solved.x is not None and solved.x[0] < 0.5:
            return _bits(np.flatnonzero(solved.x[1:] > 0.5)), False
        # Any subset would cost 0 or less.
        return None, solved.branched > 0.5

    def note_neighbours(self, subset: Bits) -> None:
        """Remember the subsets that differ from this one by one part, or by one exchange."""
        own = _singles(subset)
        near = [subset & ~part for part in own]
        if not self.is_enough[subset]:
            for added in _singles(self._all & ~subset & ~self._repressors):
                near.append(subset | added)
                near += [(subset & ~part) | added for part in own]
        self._neighbours.extend(each for each in near if each not in self._noted)
        self._noted.update(near)

    def next_neighbour(self) -> Bits | None:
        """A remembered subset that nothing rules out, once it has every part that it can take."""
        while self._neighbours:
            subset = self._neighbours.popleft()
            if self._holds_least(subset):
                continue
            for part in _singles(self._all & ~subset & ~self.opposing):
                if not self._holds_least(subset | part):
                    subset |= part
            if not self._is_bound_to_fail(subset):
                return subset
        return None
