"""Reductions that make a problem cheaper: to the gates that count, or to some of its pairs."""

import math
from dataclasses import replace

import numpy as np

from dimer.extraction.features import Features
from dimer.extraction.gates import summed
from dimer.extraction.problem import Lanes, Problem, weights
from dimer.extraction.tuning import TUNING


class Compaction:
    """Drop the gates that change nothing, where there are many. A shaping may need them all."""

    def __init__(self, problem: Problem, needs_all: bool = False) -> None:
        ends, self.problem = problem.ends, problem
        needs_all |= bool(problem.shaping and problem.shaping.is_placed)
        live = (
            ends.live if ends.group is None else summed(1.0 * ends.live, ends.group, ends.size) > 0
        )
        # Each task's live gates come first, and dead ones pad them to one length.
        self._gates = None if needs_all else _live_first(live)
        if self._gates is None or self._gates.shape[1] > TUNING.compact_below * ends.size:
            self._gates = None
            return
        places, group = self._gates, None
        if ends.group is not None:
            places, slot = _live_first(ends.live), np.maximum(live.cumsum(axis=1) - 1, 0)
            group = np.take_along_axis(slot, ends.group[0, places], axis=1)
        inner = replace(ends, group=group, size=self._gates.shape[1], places=places)
        cost = np.take_along_axis(problem.cost, self._gates, axis=1)
        shaping = problem.shaping and replace(problem.shaping, size=inner.size)
        self.problem = replace(problem, ends=inner, cost=cost, shaping=shaping)

    def invert(self, task: np.ndarray, features: Features) -> Features:
        """The features of these tasks, with the gates numbered as in the first problem."""
        if self._gates is None:
            return features
        number = self._gates[task.repeat(features.figures["n_gates"]), features.number]
        lps = features.lps.copy()
        for row in np.flatnonzero(lps):
            lps[row] = lps[row]._replace(gates=self._gates[task[row]])
        return features._replace(number=number.astype(np.int32), lps=lps)


def _live_first(live: np.ndarray) -> np.ndarray:
    return np.argsort(~live, axis=1, kind="stable")[:, : max(1, live.sum(axis=1).max())]


def thinned(lanes: Lanes, most: int, turn: int = 0) -> Lanes:
    """The lanes on at most so many pairs, evenly from the label's own and the others.

    Costs stay as they are. Each turn takes the next pairs, and so all have theirs in time.
    """
    problem, wanted = lanes.problem, lanes.problem.target.wanted
    if len(wanted) <= most:
        return lanes
    sides = [np.flatnonzero(side) for side in (wanted, ~wanted) if side.any()]
    strides = [math.ceil(len(side) * len(sides) / most) for side in sides]
    kept = [side[turn % stride :: stride] for side, stride in zip(sides, strides, strict=True)]
    pairs = np.concatenate(kept)
    ends = problem.ends.on_pairs(pairs)
    target = problem.target.on_pairs(pairs, weights(wanted[pairs]))
    thin = replace(problem, ends=ends, target=target).lanes(lanes.task, lanes.epsilon)
    return thin._replace(level=np.minimum(thin.level, lanes.level + TUNING.most_surer))
