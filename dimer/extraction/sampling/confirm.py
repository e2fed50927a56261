"""Test features on shuffles that the search never saw, and keep the least that passes.

Each condition of a target is a mean over shuffles that must be 0 or more, in which the bound's own
ends are measured on the same shuffles. A feature passes if every such mean is at least three of its
standard errors, and more where a few bad backgrounds skew it.

The features that an ε may try are fixed before any is tested: at most 23 rungs, the empty feature
and the full one. One that misses the bound passes with a chance of 1 in 580, as far as a mean of
96 or more is normal. So the chance that any of them passes is below 5%, in whatever order they are
tried and wherever the trials stop.

A glimpse runs a feature on the first few of the shuffles. It only chooses which features are run on
all of them, and passes none, so it adds nothing to that chance.
"""

from collections.abc import Generator
from typing import NamedTuple

import numpy as np

from dimer.extraction.problem import weights
from dimer.extraction.sampling.ladder import Ladder
from dimer.extraction.sampling.sample import Sample
from dimer.extraction.sampling.terms import mean_and_error, term_per_margin, terms_of
from dimer.extraction.sampling.tuning import TUNING
from dimer.extraction.targets import KeepLabel, Target

ERRORS = 3.0


class Confirmed(NamedTuple):
    """A feature that has passed, with the network's outputs (P, O) for it."""

    gate: np.ndarray
    outputs: np.ndarray


class Request(NamedTuple):
    """Gates (G,) for the network to run, on the pairs from `start` up to `stop`."""

    gate: np.ndarray
    start: int
    stop: int


class _Forecast(NamedTuple):
    """What a feature's test would give, if all the pairs were like those of its glimpse."""

    surplus: float
    error: float


def surplus(
    target: Target, task: np.ndarray, outputs: np.ndarray, epsilon: np.ndarray
) -> np.ndarray:
    """The least that each feature has to spare beyond its sampling error; it passes from 0 on."""
    return _spare(*mean_and_error(terms_of(target, task, outputs, epsilon), target.weight))


def _spare(mean: np.ndarray, error: np.ndarray, skew: np.ndarray) -> np.ndarray:
    # The first term of the Edgeworth series for a studentized mean, where it asks for more.
    errors = ERRORS + np.maximum(-skew, 0) * (2 * ERRORS**2 + 1) / 6
    return np.fmax((mean - errors * error).min(axis=1), -1e30)


def target_on(sample: Sample, loosest: float) -> Target:
    """The target for slacks up to this one, with no more shuffles run than it takes.

    To keep a label is a bound on the reference alone, so the shuffles themselves only test the
    empty feature. Where a glimpse shows that to fail, the others' outputs are left as NaN.
    """
    task, count = np.arange(len(sample.original)), len(sample.wanted)
    if sample.kind is not KeepLabel:
        return sample.target(sample.shuffled(task))
    few = _glimpse_size(count)
    first = sample.shuffled(task, slice(few))
    outputs = np.pad(first, ((0, 0), (0, count - few), (0, 0)), constant_values=np.nan)
    glimpse = _glimpse(sample.target(outputs))
    terms = terms_of(glimpse, task, first, np.full(len(task), loosest))
    mean, error, _ = mean_and_error(terms, glimpse.weight)
    if len(unsure := np.flatnonzero(~(mean + ERRORS * error < 0).any(axis=1))):
        outputs[unsure, few:] = sample.shuffled(unsure, slice(few, None))
    return sample.target(outputs)


def _glimpse_size(count: int) -> int:
    return round(TUNING.glimpse * count)


def _glimpse(target: Target) -> Target:
    pairs = np.arange(_glimpse_size(len(target.weight)))
    return target.on_pairs(pairs, weights(target.wanted[pairs]))


class Climb:
    """The tests of some tasks. Their slacks share whatever the network has been asked already."""

    def __init__(self, target: Target) -> None:
        self._target, self._glimpse = target, _glimpse(target)
        # The outputs so far, by rung and by gates, which rungs of two ladders may share.
        self._tried: dict[tuple[Ladder, int], np.ndarray] = {}
        self._outputs: dict[tuple[int, bytes], np.ndarray] = {}

    def least(
        self, task: int, ladder: Ladder, budget: float, epsilon: float
    ) -> Generator[Request, np.ndarray, Confirmed | None]:
        """The least rung near this budget that was seen to pass, if any.

        A rung is glimpsed when it is first chosen, tested the next time, and then is the answer.
        This yields what it wants run, and is sent the outputs (pairs, O).
        """
        rungs, place = ladder.rungs(budget)
        slack = np.array([task]), np.array([epsilon])
        gains = ladder.gains[rungs] * term_per_margin(self._target, self._target.levels(*slack))
        few, count = len(self._glimpse.weight), len(self._target.weight)
        forecasts: dict[int, _Forecast] = {}
        tested: dict[int, float] = {}

        def note(n: int, outputs: np.ndarray) -> None:
            if n not in forecasts:
                forecasts[n] = self._forecast(outputs[None, :few], *slack)
            if len(outputs) == count:
                tested[n] = surplus(self._target, slack[0], outputs[None], slack[1])[0]

        for n, rung in enumerate(rungs):
            if (ladder, rung) in self._tried:
                note(n, self._tried[ladder, rung])
        while True:
            place = _following(_expected(forecasts, tested), gains) if forecasts else place
            if np.isnan(gate := ladder.gate(rungs[place])).any():
                return None
            outputs = yield from self._run(task, gate, count if place in forecasts else few)
            if place in tested:
                return Confirmed(gate, outputs) if tested[place] >= 0 else None
            self._tried[ladder, rungs[place]] = outputs
            note(place, outputs)

    def _run(
        self, task: int, gate: np.ndarray, count: int
    ) -> Generator[Request, np.ndarray, np.ndarray]:
        """The outputs for these gates, on at least so many of the first pairs."""
        name = task, gate.tobytes()
        known = self._outputs.get(name, np.empty((0, self._target.opened.shape[2])))
        if len(known) < count:
            self._outputs[name] = np.r_[known, (yield Request(gate, len(known), count))]
        return self._outputs[name]

    def _forecast(self, outputs: np.ndarray, task: np.ndarray, epsilon: np.ndarray) -> _Forecast:
        terms = terms_of(self._glimpse, task, outputs, epsilon)
        mean, error, skew = mean_and_error(terms, self._glimpse.weight)
        shrinking = TUNING.glimpse**0.5
        error, skew = shrinking * error, shrinking * skew
        return _Forecast(_spare(mean, error, skew)[0], error[0, 0])


def _expected(forecasts: dict[int, _Forecast], tested: dict[int, float]) -> dict[int, float]:
    """What each rung has to spare, or should have.

    Neighbours fare alike on the same shuffles, so a forecast is as far off as the nearest rung's
    that has been tested.
    """
    spare = dict(tested)
    for n in forecasts.keys() - tested.keys():
        near = min(sorted(tested), key=lambda other: abs(other - n), default=None)
        off = 0 if near is None else tested[near] - forecasts[near].surplus
        forecast, error = forecasts[n]
        spare[n] = forecast + np.fmax(off, -TUNING.most_doubt * error) + TUNING.hope * error
    return spare


def _following(spare: dict[int, float], gains: np.ndarray) -> int:
    """The next rung to choose, given what some have to spare.

    That is the first which should pass, by a line through the nearest results on each side or else
    by the search's scores. Those can err, so the rung below the least to pass is always glimpsed.
    """
    high = min((n for n, value in spare.items() if value >= 0), default=len(gains))
    low = max((n for n in spare if n < high), default=-1)
    if high - low == 1:
        return high if high in spare else low
    between = np.arange(low + 1, high)
    if low in spare and high in spare:
        guess = np.interp(between, (low, high), (spare[low], spare[high]))
        # A line says little across a cliff, and halving then ends the search sooner.
        if len(between) > 3 and len(spare) > 3:
            return int(between[len(between) // 2])
    else:
        near = low if low in spare else high
        guess = spare[near] + gains[between] - gains[near]
    place = int(between[np.argmax(guess >= 0)]) if (guess >= 0).any() else high
    if high not in spare:
        # Scores are least sure far from the budget, so the stride is bounded, and grows.
        return min(max(place, low + len(spare)), low + 2 + 2 * len(spare), high - 1)
    place = min(place, high - 1)
    return place if low in spare else max(place, high - 2 - 2 * len(spare))
