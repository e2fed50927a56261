"""Rank the gates by trying them, on new shuffles at every step.

A step draws gates of 0 or 1 around the best so far, so that the network sees real DNA alone, and
takes each gate's slope there. A gate's score is the mean of two long averages, of its slope when
shut and of its slope when open. That is the trapezoid rule for what flipping it gains, where either
slope alone misjudges a base that completes a motif, or one that a second site makes idle. The
*budget*, which is the area of the best gates, grows while the bound is missed and else shrinks.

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
from dimer.search.sampled.trials import new_shuffles, try_gates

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


def rank(sampler: Sampler, target: Target, required: list[np.ndarray]) -> list[Ranking]:
    """A ranking for each of some slacks, from the tightest on, given what each requires (T, C)."""
    effort = sampler.settings.effort
    lengths = [max(4, round(tuning.FURTHER_STEPS * effort))] * len(required)
    lengths[0] = max(4, round(tuning.STEPS * effort))
    search = _Search(sampler, target, sum(lengths), memory=lengths[0])
    search.open(required[0])

    structure = sampler.settings.structure
    whole = structure is not None and structure.whole
    rankings = []
    for stage, steps in enumerate(lengths):
        budgets = []
        for step in range(tuning.OPENING_STEPS if stage == 0 else 0, steps):
            # Whole gates find the sites sooner, so fractions take over only halfway.
            fractions = not whole and (stage > 0 or 2 * step >= steps)
            search.step(required[stage], (step + 1) / steps, fractions)
            budgets.append(search.budget)
        # The budget swings about its level, so the last quarter of the steps is averaged.
        budget = np.mean(budgets[-max(1, len(budgets) // 4) :], axis=0)
        blend = sampler.backend.to_host(search.blend)
        gate = np.zeros(blend.shape) if whole else blend * (blend > tuning.BLENDING / 2)
        rankings.append(Ranking(sampler.backend.to_host(search.scores()), gate, budget))
    return rankings


class _Search:
    """The state of the search for T tasks.

    Attributes
    ----------
    budget : array on the host, shape (T,)
    blend : array on the device, shape (T, G)
        A fading mean of the best gates within the budget.
    """

    def __init__(self, sampler: Sampler, target: Target, steps: int, memory: int) -> None:
        self._sampler = sampler
        structure = sampler.settings.structure
        self._coupling = structure if structure and structure.couples_gates else None
        self._draws = tuning.CHEAP_DRAWS if is_cheap(sampler.backend.model) else tuning.DRAWS
        if len(sampler.tasks.wanted) > 1:
            self._draws = tuning.COHORT_DRAWS
        self._shuffles = new_shuffles(sampler, self._draws, steps)
        # A step's pairs are of the label and of the others in the same turns as these.
        self._target = target.on_pairs(np.resize(sampler.tasks.turns(), self._draws))
        self._cost = sampler.to_device(sampler.relative_cost)
        self._live = sampler.to_device(sampler.inputs > 0)
        self._steps_taken = 0

        xp = array_namespace(self._cost)
        # Fading sums of each gate's slopes and of their number: when it was shut, and when open.
        self._fading = memory / (1 + memory)
        self._slopes = xp.stack([xp.zeros_like(self._cost)] * 2)
        self._counts = xp.zeros_like(self._slopes)
        self.blend = xp.zeros_like(self._cost)
        self.budget = np.zeros(len(sampler.cost))
        self._least_budget = self.budget
        self._margin_square: np.ndarray | None = None

    def scores(self) -> Array:
        """What opening each gate gains, (T, G)."""
        overall = (self._slopes[0] + self._slopes[1]) / (self._counts[0] + self._counts[1])
        # A side that has seldom been seen borrows two draws from the other.
        each_side = (self._slopes + 2 * overall) / (self._counts + 2)
        return (each_side[0] + each_side[1]) / 2

    def open(self, required: np.ndarray) -> None:
        """Try gates of every density, from nearly all shut to nearly all open, and set a budget."""
        for step in range(tuning.OPENING_STEPS):
            density = (np.arange(self._draws) + (step + 0.5) / tuning.OPENING_STEPS) / self._draws
            self._try(self._drawn(self._sampler.to_device(density[:, None])), required)

        xp = array_namespace(self._cost)
        live = np.count_nonzero(self._sampler.inputs, axis=1)
        count = self._sampler.to_device(np.clip(tuning.FIRST_SHARE * live, 1, tuning.FIRST_GATES))
        score = self.scores()
        first = _spent(score / self._cost, xp.ones_like(score), self._live) < count[:, None]
        spent = xp.sum(xp.where(first, score if self._coupling else self._cost, 0), axis=1)
        self.budget = self._sampler.backend.to_host(spent).astype(float)
        self._least_budget = 1e-6 * np.abs(self.budget)

    def step(self, required: np.ndarray, progress: float, fractions: bool) -> None:
        """Try gates around the best ones within the budget, and move the budget."""
        xp = array_namespace(self._cost)
        score = self.scores()
        budget = self._sampler.to_device(self.budget)[:, None]
        if self._coupling:
            best = self._cheapest(score)
            most = self._sampler.backend.to_host(xp.sum(xp.clip(score, 0.0), axis=1))
        else:
            spent = _spent(score / self._cost, self._cost, self._live)
            best = xp.clip(0.5 + (budget - spent) / self._cost, 0.0, 1.0)
            most = self._sampler.relative_cost.sum(axis=1)
        # Frank and Wolfe's steps, which settle on a kink where the best gates alternate.
        is_first = self._margin_square is None
        self.blend += (best - self.blend) * (1 if is_first else tuning.BLENDING)

        if fractions:
            gate = self.blend[:, None]
        elif self._coupling:
            gate = self._drawn(self.blend[:, None])
        else:
            rise = tuning.LAST_SHARPNESS / tuning.FIRST_SHARPNESS
            sharpness = tuning.FIRST_SHARPNESS * rise ** (progress**2)
            chance = (1 - xp.tanh(sharpness / 2 * xp.log(spent / budget))) / 2
            gate = self._drawn(chance[:, None])
        self._move_budget(self._try(gate, required) + _ROUNDING, most)

    def _move_budget(self, margin: np.ndarray, most: np.ndarray) -> None:
        # A margin counts against the recent ones, since a tight ε leaves only small ones to spare.
        if self._margin_square is None:
            self._margin_square = margin**2
        self._margin_square = 0.7 * self._margin_square + 0.3 * margin**2
        move = -tuning.STRIDE * margin / np.sqrt(self._margin_square + 1e-20)
        self.budget = np.maximum(np.minimum(self.budget * np.exp(move), most), self._least_budget)

    def _try(self, gate: Array, required: np.ndarray) -> np.ndarray:
        """Learn from the slopes at these gates, and give the margins."""
        xp = array_namespace(gate)
        orders = next(self._shuffles)
        margin, slope = try_gates(self._sampler, self._target, required, orders, gate)
        gate = xp.broadcast_to(gate, slope.shape)
        sides = xp.stack([1 - gate, gate])
        self._slopes = self._fading * self._slopes + xp.sum(sides * slope, axis=2)
        self._counts = self._fading * self._counts + xp.sum(sides, axis=2)
        self._steps_taken += 1
        return margin

    def _drawn(self, chance: Array) -> Array:
        """Gates of 0 or 1, (T, P, G), each of which is open with its chance."""
        xp = array_namespace(self._cost)
        at = device(self._cost)
        key = draws.branch(self._sampler.stream.keys, GATING + self._steps_taken)[:, None, None]
        gates = xp.arange(self._cost.shape[1], device=at)
        luck = xp.astype(draws.integers(key, gates, _GATE_BITS), self._cost.dtype) / 2**_GATE_BITS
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
