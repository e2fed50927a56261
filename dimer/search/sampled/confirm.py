"""Test candidates on shuffles that the ranking never tried, and keep the least that passes.

Each condition of a target is a mean over shuffles that must be 0 or more, in which the bound's own
ends are measured on the same shuffles. A feature passes if every such mean is at least three of its
standard errors, and more where a few bad backgrounds skew it.

The features that an ε may try are fixed before any is tested: at most 23 candidates, the empty
feature and the full one. One that misses the bound passes with a chance of 1 in 580, by Student's t
for 96 shuffles, as far as their mean is normal. So the chance that any of them passes is below 5%,
in whatever order they are tried and wherever the trials stop.

The ranking is told one thing of these shuffles, which is the level that the bound requires.

A candidate is first *screened* on a few of the shuffles. That only chooses which are run on all of
them, and passes none, so it adds nothing to that chance.
"""

import math
from collections.abc import Callable

import numpy as np

from dimer.problem.target import Target
from dimer.search.sampled import tuning
from dimer.search.sampled.candidates import Candidate
from dimer.search.statistics import Estimate, estimate

# Runs the gates (n, G) of some tasks (n,) on a range of the pairs, and gives the outputs.
Run = Callable[[np.ndarray, np.ndarray, slice], np.ndarray]


def spare(target: Target, task: np.ndarray, outputs: np.ndarray, epsilon: float) -> np.ndarray:
    """The least that each feature has to spare beyond its sampling error; it passes from 0 on."""
    surplus = target.surplus(task, outputs, np.full(len(task), epsilon))
    return estimate(surplus, target.weight).spare().min(axis=1)


class Selection:
    """One task's search among its candidates, for the least that passes at one ε.

    Attributes
    ----------
    trying : int or None
        The candidate to run next, or None once the search has ended.
    passed : int or None
        The least candidate that has passed.
    """

    def __init__(self, candidates: list[Candidate], first: int) -> None:
        self.candidates = candidates
        self.trying: int | None = first
        self.passed: int | None = None
        # What candidates have to spare: as their screening foretells it, and on all the shuffles.
        self.forecasts: dict[int, float] = {}
        self.tested: dict[int, float] = {}

    def advance(self) -> None:
        """Choose the next candidate: one between the nearest results that fail and that pass."""
        expected = self._expected()
        end = len(self.candidates)
        passing = min((n for n, value in expected.items() if value >= 0), default=end)
        failing = max((n for n in expected if n < passing), default=-1)
        if passing - failing > 1:
            self.trying = _between(failing, passing, expected)
        elif passing in self.tested or passing == end:
            self.trying = None
            self.passed = min((n for n, value in self.tested.items() if value >= 0), default=None)
        else:
            self.trying = passing

    def _expected(self) -> dict[int, float]:
        """What each candidate that has been run has to spare, or should have.

        Neighbours fare alike on the same shuffles, so a forecast is as far off as that of the
        nearest candidate which has been tested.
        """
        expected = dict(self.tested)
        for number in self.forecasts.keys() - self.tested.keys():
            near = min(sorted(self.tested), key=lambda other: abs(other - number), default=None)
            off = 0 if near is None else self.tested[near] - self.forecasts[near]
            expected[number] = self.forecasts[number] + max(off, 0)
        return expected


def _between(failing: int, passing: int, expected: dict[int, float]) -> int:
    """A candidate between these two, of which one may lie beyond the end and have no result."""
    # With results on one side only, the stride may double each time.
    stride = 2 ** len(expected) - 1
    lowest = failing + 1 if failing in expected else max(passing - stride, 0)
    highest = passing - 1 if passing in expected else min(failing + stride, passing - 1)
    # The first that should pass, by a line through the results that are nearest to 0.
    nearest = sorted(expected, key=lambda number: abs(expected[number]))[:2]
    rise = expected[max(nearest)] - expected[min(nearest)]
    if rise <= 0:
        return (lowest + highest) // 2
    slope = rise / (max(nearest) - min(nearest))
    crossing = nearest[0] - expected[nearest[0]] / slope
    return math.ceil(min(max(crossing, lowest), highest))


def select(selections: dict[int, Selection], target: Target, epsilon: float, run: Run) -> None:
    """Carry out some tasks' selections side by side, so that the network gets full batches."""
    count = len(target.weight)
    few = round(tuning.SCREENED_SHARE * count)
    screened = target.on_pairs(np.arange(few))
    while True:
        gates = {}
        for task, selection in selections.items():
            if selection.trying is not None:
                gate = selection.candidates[selection.trying]()
                if not np.isnan(gate).any():
                    gates[task] = gate
        if not gates:
            return
        # Screenings go first, so that the long runs wait for each other.
        new = [task for task in gates if selections[task].trying not in selections[task].forecasts]
        tasks = np.array(new or list(gates))
        outputs = run(
            tasks, np.array([gates[task] for task in tasks]), slice(few if new else count)
        )
        if new:
            values = _forecast(screened, tasks, outputs, epsilon)
        else:
            values = spare(target, tasks, outputs, epsilon)
        for task, value in zip(tasks.tolist(), values.tolist(), strict=True):
            selection = selections[task]
            assert selection.trying is not None
            results = selection.forecasts if new else selection.tested
            results[selection.trying] = value
            selection.advance()


def _forecast(
    screened: Target, task: np.ndarray, outputs: np.ndarray, epsilon: float
) -> np.ndarray:
    """What `spare` would give, if all the shuffles were like these few."""
    few = estimate(screened.surplus(task, outputs, np.full(len(task), epsilon)), screened.weight)
    shrinking = tuning.SCREENED_SHARE**0.5
    return Estimate(few.mean, shrinking * few.error, shrinking * few.skew).spare().min(axis=1)
