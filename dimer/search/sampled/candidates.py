"""From one task's ranking to the features, of growing area, that may be put to the test."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from dimer.search.sampled import tuning
from dimer.search.sampled.programs import cheapest
from dimer.search.sampled.ranking import Ranking
from dimer.solvers import Structure

# The sizes span a millionfold on either side of the budget.
_STEPS = np.arange(-400, 400)


@dataclass
class Candidate:
    """A feature of some size, which is worked out only if it is tried."""

    make: Callable[[float], np.ndarray]
    size: float

    @cached_property
    def gate(self) -> np.ndarray:
        """Its gates (G,), or NaN where the constraints admit none."""
        return self.make(self.size)


def candidates(
    ranking: Ranking, cost: np.ndarray, live: np.ndarray, budget: float, structure: Structure | None
) -> tuple[list[Candidate], int]:
    """One task's features by rising size, and which of them to try first for this budget."""
    if structure and structure.couples_gates:
        sizes = _total_scores(ranking)
        make = partial(_least_with_score, ranking, cost, structure)
    else:
        whole = structure is not None and structure.whole
        gates, shares = _in_line(ranking, cost, live, whole)
        spent = np.cumsum(shares * cost[gates])
        sizes = _areas(ranking, spent, whole)
        make = partial(_prefix, gates, shares, cost, whole)
        budget = _without_idle(budget, spent, shares * ranking.score[gates])
    features = [Candidate(make, size) for size in sizes.tolist()]
    return features, int(np.abs(sizes - budget).argmin())


def _without_idle(budget: float, spent: np.ndarray, gain: np.ndarray) -> float:
    """The budget, less the last gates within it that together gain next to nothing."""
    gained = np.cumsum(np.maximum(gain, 0))
    at_budget = np.interp(budget, spent, gained)
    return min(budget, spent[np.searchsorted(gained, (1 - tuning.IDLE_SHARE) * at_budget)])


def _in_line(
    ranking: Ranking, cost: np.ndarray, live: np.ndarray, whole: bool
) -> tuple[np.ndarray, np.ndarray]:
    """The gates in the order in which they are opened, and by how much each time.

    What the search left open comes first, and then the rest, each by falling score per cost.
    """
    ranked = _ranked(ranking, cost, live)
    first = ranking.gate[ranked].astype(float)
    if whole:
        first = first.round()
    gates = np.r_[ranked, ranked]
    shares = np.r_[first, 1 - first]
    return gates[shares > 0], shares[shares > 0]


def _ranked(ranking: Ranking, cost: np.ndarray, live: np.ndarray) -> np.ndarray:
    """The gates that change anything, by falling score per cost.

    If far more than the budget is needed, some gate's score has the wrong sign. So from there on
    the gates that the network heeds most come first, whichever way.
    """
    worth = ranking.score / cost
    ranked = np.flatnonzero(live)[np.argsort(-worth[live], kind="stable")]
    trusted = np.searchsorted(np.cumsum(cost[ranked]), tuning.TRUSTED * ranking.budget)
    rest = ranked[trusted:]
    return np.r_[ranked[:trusted], rest[np.argsort(-np.abs(worth[rest]), kind="stable")]]


def _areas(ranking: Ranking, spent: np.ndarray, whole: bool) -> np.ndarray:
    """The areas that a feature may have, given the area spent up to each gate in line."""
    areas = np.unique(np.minimum(ranking.budget * tuning.SPACING**_STEPS, spent[-1]))
    if not whole:
        return areas
    # Gates that cost next to nothing come along with the one before them.
    ends = np.searchsorted(spent, areas, side="right")
    return np.unique(spent[np.maximum(ends - 1, 0)])


def _prefix(
    gates: np.ndarray, shares: np.ndarray, cost: np.ndarray, whole: bool, area: float
) -> np.ndarray:
    """The gates in line, opened until they have this area."""
    each = shares * cost[gates]
    left = area - np.cumsum(each)
    part = left >= 0 if whole else np.where(left >= 0, 1, np.clip(1 + left / each, 0, 1))
    return np.bincount(gates, shares * part, len(cost)).round(12)


def _total_scores(ranking: Ranking) -> np.ndarray:
    """The total scores that a smooth or constrained feature may have."""
    # A total score grows about half as fast as the area.
    needs = ranking.budget * tuning.SPACING ** (_STEPS / 2)
    # A hundredth of one gate's score is as good as none, and the constraints may open enough.
    needs[needs < ranking.score.max() / 100] = 0
    return np.unique(np.minimum(needs, ranking.score.clip(0).sum()))


def _least_with_score(
    ranking: Ranking, cost: np.ndarray, structure: Structure, need: float
) -> np.ndarray:
    score = ranking.score.astype(float)
    fractions = cheapest(cost, score, need, replace(structure, whole=False))
    if not structure.whole or np.isnan(fractions).any():
        return fractions
    # An integer program over all the gates can take minutes, and over the open ones a moment.
    whole = cheapest(cost, score, need, structure, upper=np.ceil(fractions - 1e-6))
    return cheapest(cost, score, need, structure) if np.isnan(whole).any() else whole
