"""Choose, on the pilot shuffles, the least candidate that should pass the test.

A candidate is first *screened* on a few of those shuffles, and only the likeliest are run on all.
"""

import math
from collections.abc import Callable

import numpy as np

from dimer.search.sampled import tuning
from dimer.search.sampled.candidates import Candidate

# Runs the gates (n, G) of some tasks (n,) on the first so many pilot shuffles. It gives what each
# has to spare (n,): 0 or more if it should pass, and up to 1 if it is near enough to its bound.
Forecast = Callable[[np.ndarray, np.ndarray, int], np.ndarray]


class Selection:
    """One task's search among its candidates, which are in order of size.

    Attributes
    ----------
    trying : int or None
        The candidate to run next, or None once the search has ended.
    chosen : int or None
        The least candidate that should pass, going by all the pilot shuffles.
    """

    def __init__(self, candidates: list[Candidate], first: int) -> None:
        self.candidates = candidates
        self.trying: int | None = first
        self.chosen: int | None = None
        # What candidates have to spare: on a few of the shuffles, and on all of them.
        self.screened: dict[int, float] = {}
        self.piloted: dict[int, float] = {}

    @property
    def gate(self) -> np.ndarray | None:
        """The gates of the chosen candidate."""
        return None if self.chosen is None else self.candidates[self.chosen].gate

    def larger(self, attempt: int) -> "Selection":
        """The search to go on with, once the chosen candidate has failed this attempt.

        The pilot has misjudged that one, and may misjudge the next, so the stride doubles.
        """
        assert self.chosen is not None
        least = self.chosen + tuning.FIRST_RETREAT * 2**attempt
        return Selection(self.candidates[min(least, len(self.candidates) - 1) :], 0)

    def advance(self) -> None:
        """Choose the next candidate: one between the nearest results that fail and that pass."""
        expected = self._expected()
        end = len(self.candidates)
        passing = min((n for n, value in expected.items() if value >= 0), default=end)
        failing = max((n for n in expected if n < passing), default=-1)
        # Within the pilot's own error, a closer choice would be no better.
        is_near = expected.get(passing, math.inf) <= 1 and passing - failing <= tuning.NEIGHBOURS
        if passing == end and not self.piloted and len(self.screened) >= tuning.FAILED_SCREENINGS:
            # The few shuffles of the screening may be at fault, which the others will show.
            self.trying = max(self.screened, key=self.screened.__getitem__)
        elif passing - failing > 1 and not is_near:
            self.trying = _between(failing, passing, expected)
        elif passing in self.piloted or passing == end:
            self.trying = None
            self.chosen = min((n for n, value in self.piloted.items() if value >= 0), default=None)
        else:
            self.trying = passing

    def _expected(self) -> dict[int, float]:
        """What each candidate that has been run has to spare, or should have.

        Neighbours fare alike on the same shuffles, so a screening is as far off as that of the
        nearest candidate which has been run on all of them. Far above, a loss may well be mended.
        """
        expected = self.screened | self.piloted
        if not self.piloted:
            return expected
        for number in self.screened.keys() - self.piloted.keys():
            near = min(sorted(self.piloted), key=lambda other: abs(other - number))
            off = self.piloted[near] - self.screened[near]
            if off > 0 or number <= near + tuning.NEIGHBOURS:
                expected[number] += off
        return expected


def _between(failing: int, passing: int, expected: dict[int, float]) -> int:
    """A candidate between these two, of which one may lie beyond the end and have no result."""
    # With results on one side only, their range may treble each time.
    stride = 2 * (max(expected) - min(expected)) + 1
    if passing not in expected:
        lowest = failing + 1
        highest = otherwise = min(failing + stride, passing - 1)
    elif failing not in expected:
        highest = passing - 1
        lowest = otherwise = max(passing - stride, 0)
    else:
        # The results may have a step in them, so the range must shrink by a quarter at least.
        quarter = math.ceil((passing - failing) / 4)
        lowest = failing + quarter
        highest = passing - quarter
        otherwise = lowest

    # The first that should pass, by a line through the results on either side or at the ends.
    first, last = min(expected), max(expected)
    if failing in expected and passing in expected:
        first, last = failing, passing
    rise = expected[last] - expected[first]
    if rise <= 0:
        return otherwise
    crossing = first - expected[first] * (last - first) / rise
    return math.ceil(min(max(crossing, lowest), highest))


def select(selections: dict[int, Selection], forecast: Forecast, count: int) -> None:
    """Carry out some tasks' selections side by side, so that the network gets full batches."""
    few = round(tuning.SCREENED_SHARE * count)
    while True:
        gates = {}
        for task, selection in selections.items():
            if selection.trying is not None:
                gate = selection.candidates[selection.trying].gate
                if not np.isnan(gate).any():
                    gates[task] = gate
        if not gates:
            return
        # Screenings go first, so that the long runs wait for each other.
        new = [task for task in gates if selections[task].trying not in selections[task].screened]
        tasks = new or list(gates)
        stacked = np.array([gates[task] for task in tasks])
        values = forecast(np.array(tasks), stacked, few if new else count)
        for task, value in zip(tasks, values.tolist(), strict=True):
            selection = selections[task]
            assert selection.trying is not None
            results = selection.screened if new else selection.piloted
            results[selection.trying] = value
            selection.advance()


def without_spares(task: int, gate: np.ndarray, forecast: Forecast, count: int) -> np.ndarray:
    """A feature of a few gates (G,), less those that it should pass without.

    Two copies of a site score alike, so a beginning of the ranking can hold both.
    """
    opened = np.flatnonzero(gate)
    if not 1 < len(opened) <= tuning.MOST_PRUNED:
        return gate
    # The loss of a gate that is needed mostly shows on the first shuffle or two.
    counts = (2, round(tuning.SCREENED_SHARE * count), count)
    for number in opened:
        fewer = gate.copy()
        fewer[number] = 0
        if all(forecast(np.array([task]), fewer[None], shuffles)[0] >= 0 for shuffles in counts):
            gate = fewer
    return gate
