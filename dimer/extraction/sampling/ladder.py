"""From a ranking to the few features, of growing area, that may be put to the test."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from dimer.extraction.sampling.search import Ranking
from dimer.extraction.sampling.tuning import TUNING
from dimer.extraction.steps import Solver, programs_around
from dimer.solvers import Shaping

# No rung lies more than this many from the budget, which is a millionfold in area.
_REACH = 400
# The rungs that an ε may try, counted from the search's budget: all near it, and fewer far off.
OFFSETS = np.array([-36, -22, -14, -10, -7, *range(-5, 6), 7, 9, 12, 16, 23, 36, 64])


class Ladder:
    """The features that one task's ranking gives. `sizes` rise, and `gains` says what they add.

    What the search left open comes first, and then the rest, each by falling score per cost.
    """

    def __init__(self, ranking: Ranking, cost: np.ndarray, live: np.ndarray, whole: bool) -> None:
        self.score, self.cost, self._whole = ranking.score.astype(float), cost, whole
        ranked = np.flatnonzero(live)[np.argsort(-(self.score / cost)[live], kind="stable")]
        first = np.round(ranking.gate[ranked]) if whole else ranking.gate[ranked].astype(float)
        shares = np.r_[first, 1 - first]
        self._gates, self._shares = np.r_[ranked, ranked][shares > 0], shares[shares > 0]
        self._spent = np.cumsum(self._shares * cost[self._gates])
        self._budget = float(ranking.budget)

    @cached_property
    def sizes(self) -> np.ndarray:
        """Each rung's area."""
        areas = self._budget * TUNING.spacing ** np.arange(-_REACH, _REACH)
        areas = np.unique(np.minimum(areas, self._spent[-1]))
        if not self._whole:
            return areas
        # Gates that cost next to nothing come along with the one before them.
        ends = np.searchsorted(self._spent, areas, side="right")
        return np.unique(self._spent[np.maximum(ends - 1, 0)])

    @cached_property
    def gains(self) -> np.ndarray:
        """The margin that each rung adds to the empty feature, if the scores are right."""
        gained = np.cumsum(self._shares * self.score[self._gates].clip(0))
        return np.interp(self.sizes, np.r_[0, self._spent], np.r_[0, gained])

    def rungs(self, budget: float) -> tuple[np.ndarray, int]:
        """The rungs around a budget, and which of them is nearest to it."""
        nearest = np.abs(self.sizes - budget).argmin()
        rungs = np.unique(np.clip(nearest + OFFSETS, 0, len(self.sizes) - 1))
        return rungs, int(np.searchsorted(rungs, nearest))

    def gate(self, rung: int) -> np.ndarray:
        """A rung's gates, (G,)."""
        left = self.sizes[rung] - self._spent
        part = np.clip(1 + left / (self._shares * self.cost[self._gates]), 0, 1)
        part = left >= 0 if self._whole else np.where(left >= 0, 1, part)
        return np.bincount(self._gates, self._shares * part, len(self.cost)).round(12)

    def price(self, gate: np.ndarray) -> float:
        """The cost of a unit of margin at the last gate worth opening."""
        worth = np.sort(self.score / self.cost)[::-1][: max(1, np.count_nonzero(gate))]
        return float(1 / worth[worth > 0][-1]) if worth[0] > 0 else 0.0


class ShapedLadder(Ladder):
    """Each rung is the least feature under a shaping whose scores add up to the rung's size."""

    def __init__(
        self, ranking: Ranking, cost: np.ndarray, live: np.ndarray, shaping: Shaping
    ) -> None:
        super().__init__(ranking, cost, live, shaping.whole)
        self._shaping = shaping
        self._solved: dict[int, np.ndarray] = {}

    @cached_property
    def sizes(self) -> np.ndarray:
        """Each rung's total score."""
        needs = self._budget * TUNING.shaped_spacing ** np.arange(-_REACH, _REACH)
        # The constraints may open enough gates by themselves.
        needs[needs < TUNING.least_need * self.score.max()] = 0
        return np.unique(np.minimum(needs, self.score.clip(0).sum()))

    @cached_property
    def gains(self) -> np.ndarray:
        return self.sizes

    def gate(self, rung: int) -> np.ndarray:
        """A rung's gates, (G,); NaN where the constraints admit none."""
        if rung not in self._solved:
            self._solved[rung] = self._solve(rung)
        return self._solved[rung]

    def _solve(self, rung: int) -> np.ndarray:
        problem = (self.cost[None], self.score[None], self.sizes[[rung]])
        gate = cheapest(*problem, replace(self._shaping, whole=False))
        if not self._whole or np.isnan(gate).any():
            return gate[0]
        # An integer program over all the gates can take minutes, and over these a moment.
        whole = cheapest(*problem, self._shaping, upper=np.ceil(gate - 1e-6))
        return (cheapest(*problem, self._shaping) if np.isnan(whole).any() else whole)[0]


def cheapest(
    cost: np.ndarray,
    score: np.ndarray,
    need: np.ndarray,
    shaping: Shaping,
    upper: np.ndarray | float = 1.0,
) -> np.ndarray:
    """The gates (n, G) of least cost and roughness whose scores reach `need`, or come nearest."""
    scale = np.maximum(np.abs(score).max(axis=1), 1e-300)
    rows, needs = (score / scale[:, None])[:, None], (need / scale)[:, None]
    batch = programs_around(cost, np.zeros(cost.shape), rows, needs, (0, upper), 1e5)
    return Solver(True, shaping)(batch).x
