"""Rank the gates by trying them, from the whole sequence down, on new shuffles at every step.

Nothing may respond until several distant sites are in place, so the search starts with all of them
and takes away. A step draws gates of 0 or 1 around the best ones within a *budget* of area, and
takes each gate's slope there. The budget shrinks while the bound is met, and else grows. At first
neighbours are drawn and scored together, in blocks, so that a site is kept whole or not at all.

This proves nothing. It is written once for NumPy and PyTorch, and its gates stay on the device.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from array_api_compat import array_namespace, device

from dimer.network.backend import Array
from dimer.problem.shuffling import draws
from dimer.problem.shuffling.shuffled import is_cheap
from dimer.problem.shuffling.stream import GATING
from dimer.problem.target import Target
from dimer.search.sampled import tuning
from dimer.search.sampled.programs import cheapest
from dimer.search.sampled.sampler import Sampler
from dimer.search.sampled.schedule import Step, descent, refinement
from dimer.search.sampled.scores import Scores, smoothed
from dimer.search.sampled.trials import Trial, new_shuffles, try_gates

_GATE_BITS = 24
# A bound that is met exactly, as with ε = 0, is to count as met in float32 too.
_ROUNDING = 1e-5


class Ranking(NamedTuple):
    """What the search has learned of the G gates of T tasks, at one ε."""

    score: np.ndarray  # (T, G): the margin that opening the gate gains
    gate: np.ndarray  # (T, G): where the search ended, if gates may be fractions, and else zeros
    # (T,): about the area that meets the bound. Smooth or constrained gates are chosen by an LP
    # that asks for a total score, and their budget is that score.
    budget: np.ndarray
    lacks_slopes: np.ndarray  # (T,): whether the scores rest on the network's values alone


def rank(
    sampler: Sampler, target: Target, required: list[np.ndarray], effort: float
) -> list[Ranking]:
    """A ranking for each of some slacks, from the tightest on, given what each requires (T, C)."""
    steps = max(4, round(tuning.STEPS * effort))
    further_steps = max(4, round(tuning.FURTHER_STEPS * effort))
    in_all = tuning.OPENING_STEPS + steps + further_steps * (len(required) - 1)
    search = _Search(sampler, target, in_all, memory=steps)
    search.open(required[0])

    structure = sampler.settings.structure
    whole = structure is not None and structure.whole
    rankings = []
    for stage, level in enumerate(required):
        if stage == 0:
            schedule = descent(steps, sampler.cost.shape[1], whole)
        else:
            schedule = refinement(further_steps, whole)
        budgets = []
        for step in schedule:
            search.take(step, level)
            budgets.append(search.budget)
        # The budget swings about its level, so the last quarter of the steps is averaged.
        budget = np.mean(budgets[-max(1, len(budgets) // 4) :], axis=0)
        blend = sampler.backend.to_host(search.blend)
        gate = np.zeros(blend.shape) if whole else blend * (blend > tuning.BLENDING / 2)
        score = sampler.backend.to_host(search.scores.total())
        lacks_slopes = sampler.backend.to_host(search.scores.lack_slopes())
        rankings.append(Ranking(score, gate, budget, lacks_slopes))
    return rankings


class _Search:
    """The state of the search for T tasks.

    Attributes
    ----------
    scores : Scores
    budget : array on the host, shape (T,)
    blend : array on the device, shape (T, G)
        A fading mean of the best gates within the budget.
    """

    def __init__(self, sampler: Sampler, target: Target, steps: int, memory: int) -> None:
        self._sampler = sampler
        structure = sampler.settings.structure
        self._coupling = structure if structure and structure.couples_gates else None
        self._is_cohort = len(sampler.tasks.wanted) > 1
        self._draws = tuning.CHEAP_DRAWS if is_cheap(sampler.backend.model) else tuning.DRAWS
        if self._is_cohort:
            self._draws = tuning.COHORT_DRAWS
        self._shuffles = new_shuffles(sampler, self._draws, steps)
        # A step's pairs are of the label and of the others in the same turns as these.
        self._target = target.on_pairs(np.resize(sampler.tasks.turns(), self._draws))
        self._cost = sampler.to_device(sampler.relative_cost)
        self._live = sampler.to_device(sampler.inputs > 0)
        self._steps_taken = 0
        on_shuffles = target.values(np.arange(len(sampler.cost)), target.on_baselines).value
        self._deviation = sampler.to_device(on_shuffles.std(axis=1, keepdims=True))

        live = sampler.to_device(1.0 * (sampler.inputs > 0))
        self.scores = Scores(live, memory, sampler.distances())
        self.blend = array_namespace(self._cost).zeros_like(self._cost)
        self.budget = np.zeros(len(sampler.cost))
        self._least_budget = self.budget
        self._margin_square: np.ndarray | None = None

    def open(self, required: np.ndarray) -> None:
        """Take slopes on the way from the reference to its shuffles, and set the first budget.

        Most lie near the reference, where a saturated site begins to give way while the others
        still hold.
        """
        everywhere = array_namespace(self._cost).ones_like(self._cost)[:, None]
        for step in range(tuning.OPENING_STEPS):
            way = (np.arange(self._draws) + (step + 0.5) / tuning.OPENING_STEPS) / self._draws
            shuffled = way[:, None] ** 2
            gate = shuffled if self._target.removes else 1 - shuffled
            self._try(self._sampler.to_device(gate) * everywhere, required)
        self.budget = tuning.FIRST_SHARE * self._most(self.scores.total())
        self._least_budget = 1e-6 * self.budget

    def take(self, step: Step, required: np.ndarray) -> None:
        """Try gates around the best ones within the budget, and move the budget."""
        score = self.scores.total()
        gate = self._gates_to_try(step, score)
        trial = self._try(gate, required)
        shortfall = required[:, :1] - trial.values - _ROUNDING
        # A cohort's draws differ by their examples far more than by their gates.
        draws_compare = not (step.fractions or self._is_cohort)
        if draws_compare:
            self._measure_flips(gate, trial.slope, shortfall)

        move = self._margin_in_strides(trial.margin + _ROUNDING)
        stride = tuning.STRIDE if self._coupling else step.stride
        if draws_compare and stride > tuning.STRIDE:
            # In the descent most draws decide, since one that misses a site would outweigh them.
            meeting = np.mean(shortfall <= 0, axis=1)
            move = np.where(meeting >= 0.5, meeting, tuning.BACKING * (meeting - 1))
        budget = self.budget * np.exp(-stride * move)
        self.budget = np.maximum(np.minimum(budget, self._most(score)), self._least_budget)

    def _gates_to_try(self, step: Step, score: Array) -> Array:
        """This step's gates (T, P or 1, G). It also moves the blend toward the best ones."""
        xp = array_namespace(self._cost)
        budget = self._sampler.to_device(self.budget)[:, None]
        if self._coupling:
            best = self._cheapest(score)
        else:
            worth = score / self._cost
            if step.width > 1:
                worth = smoothed(xp.where(self._live, worth, 0.0), step.width)
            spent = _spent(worth, self._cost, self._live)
            best = xp.clip(0.5 + (budget - spent) / self._cost, 0.0, 1.0)
        # Frank and Wolfe's steps, which settle on a kink where the best gates alternate.
        is_first = self._margin_square is None
        self.blend += (best - self.blend) * (1 if is_first else tuning.BLENDING)

        if step.fractions:
            return self.blend[:, None]
        if self._coupling:
            return self._drawn(self.blend[:, None], width=1)
        chance = (1 - xp.tanh(step.sharpness / 2 * xp.log(spent / budget))) / 2
        return self._drawn(chance[:, None], step.width)

    def _measure_flips(self, gate: Array, slope: Array, shortfall: np.ndarray) -> None:
        xp = array_namespace(gate)
        # The less of a draw is shuffled, the less its shuffle can move the output.
        shuffled = xp.mean(gate if self._target.removes else 1 - gate, axis=2)
        noise = tuning.DEVIATIONS * self._deviation * xp.sqrt(shuffled)
        self.scores.add_flips(gate, slope, self._sampler.to_device(shortfall), noise)

    def _most(self, score: Array) -> np.ndarray:
        """The budget (T,) that opens every gate worth opening."""
        if not self._coupling:
            return np.vecdot(self._sampler.relative_cost, self._sampler.inputs > 0)
        xp = array_namespace(score)
        return self._sampler.backend.to_host(xp.sum(xp.clip(score, 0.0), axis=1)).astype(float)

    def _margin_in_strides(self, margin: np.ndarray) -> np.ndarray:
        """A margin against the recent ones, since a tight ε leaves only small ones to spare."""
        if self._margin_square is None:
            self._margin_square = margin**2
        self._margin_square = 0.7 * self._margin_square + 0.3 * margin**2
        return margin / np.sqrt(self._margin_square + 1e-20)

    def _try(self, gate: Array, required: np.ndarray) -> Trial:
        """Run these gates on new shuffles, and learn from the slopes there."""
        trial = try_gates(self._sampler, self._target, required, next(self._shuffles), gate)
        self.scores.add_slopes(gate, trial.slope)
        self._steps_taken += 1
        return trial

    def _drawn(self, chance: Array, width: int) -> Array:
        """Gates of 0 or 1, (T, P, G), each open with its chance, in blocks of this width."""
        xp = array_namespace(self._cost)
        at = device(self._cost)
        key = draws.branch(self._sampler.stream.keys, GATING + self._steps_taken)[:, None, None]
        blocks = (xp.arange(self._cost.shape[1], device=at) + self._steps_taken) // width
        luck = xp.astype(draws.integers(key, blocks, _GATE_BITS), self._cost.dtype) / 2**_GATE_BITS
        # The P draws of a gate are spaced evenly, so that it is open in its fair share of them.
        luck = luck + xp.arange(self._draws, device=at, dtype=luck.dtype)[:, None] / self._draws
        return xp.astype(luck - xp.floor(luck) < chance, self._cost.dtype)

    def _cheapest(self, score: Array) -> Array:
        """The smooth or constrained fractions of least cost whose scores reach the budget."""
        assert self._coupling
        structure = replace(self._coupling, whole=False)
        scores = self._sampler.backend.to_host(score).astype(float)
        tasks = zip(self._sampler.relative_cost, scores, self.budget, strict=True)
        gates = [cheapest(cost, own, need, structure) for cost, own, need in tasks]
        return self._sampler.to_device(np.nan_to_num(gates))


def _spent(worth: Array, cost: Array, live: Array) -> Array:
    """The area up to the middle of each gate, when gates are opened by falling worth."""
    xp = array_namespace(worth)
    order = xp.argsort(xp.where(live, -worth, np.inf), axis=1, stable=True)
    spent = xp.cumulative_sum(xp.take_along_axis(cost, order, axis=1), axis=1)
    return xp.take_along_axis(spent, xp.argsort(order, axis=1, stable=False), axis=1) - cost / 2
