"""The one problem that every question, mode and method solves.

A task has a batch of (reference r, baseline b) pairs that share one gate vector m:

    minimise    area = cost·m,   0 ≤ m ≤ 1
    subject to  the target's margins at b + m·(r − b) are 0 or more

Where the target removes inputs, r and b change places. A lane is one task at one ε, and lanes go
through the network together.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from dimer.compiled import compiled
from dimer.extraction.ends import Ends
from dimer.extraction.folded import Folded, fold
from dimer.extraction.gates import Wiring
from dimer.extraction.targets import Target, target_type
from dimer.network import Model
from dimer.solvers import Shaping
from dimer.solvers.records import stack

# Two float64 passes over one input differ by this much, relative to the level.
_ROUNDING = 1e-13


class Pairs(NamedTuple):
    """T tasks of P pairs over D inputs. References and baselines may have length 1 for T or P."""

    label: np.ndarray  # (T,): class numbers
    reference: np.ndarray  # (T, P, D)
    baseline: np.ndarray  # (T, P, D)
    weight: np.ndarray  # (P,), summing to 1
    wanted: np.ndarray  # (P,): whether the pair is one of the label's own

    def spread(self) -> np.ndarray:
        """Each input's mean distance from the baseline; shape (T, D)."""
        distance = np.abs(np.subtract(self.reference, self.baseline, dtype=float))
        return distance[:, 0] if len(self.weight) == 1 else self.weight @ distance


def weights(wanted: np.ndarray) -> np.ndarray:
    """Weights that sum to 1, and give a label's own pairs as much say as the others."""
    each = 1 / np.where(wanted, wanted.sum(), (~wanted).sum())
    return each / each.sum()


@dataclass(frozen=True, eq=False)
class Problem:
    """T tasks for one network: their ends, the cost (T, K) of their gates, and their target."""

    model: Model
    ends: Ends
    cost: np.ndarray
    target: Target
    shaping: Shaping | None = None

    @cached_property
    def cost_unit(self) -> np.ndarray:
        """Each task's `typical_cost`; shape (T,)."""
        return typical_cost(self.cost, self.shaping)

    @cached_property
    def unit_cost(self) -> np.ndarray:
        """`cost` as solvers get it: in `cost_unit`, with a trifle where it is 0."""
        cost = self.cost / self.cost_unit[:, None]
        cheapest = cost.min(axis=1, keepdims=True, initial=1, where=cost > 0)
        return np.where(cost > 0, cost, 1e-12 * cheapest)

    @cached_property
    def single_cost(self) -> np.ndarray:
        """`unit_cost` well within the range of float32."""
        return self.unit_cost.clip(1e-25, 1e25).astype(np.float32)

    @cached_property
    def _folded(self) -> tuple[Model, Folded] | None:
        return fold(self.model, self.ends)

    def route(self, gate: np.ndarray) -> tuple[Model, Ends | Folded]:
        """The way from these gates to the outputs. What confirms them runs the whole network."""
        return (gate.dtype == np.float32 and self._folded) or (self.model, self.ends)

    def lanes(self, task: np.ndarray, epsilon: np.ndarray) -> "Lanes":
        """The lanes of these tasks at these slacks, one slack each."""
        return Lanes(self, task, epsilon, np.ascontiguousarray(self.target.levels(task, epsilon)))

    def outputs(self, task: np.ndarray, gate: np.ndarray) -> np.ndarray:
        """The network's outputs (n, P, O) at these gates (n, K), in their dtype."""
        return _outputs_at(*self.route(gate), task, gate, self.ends.pieces(len(task)))

    def standing(self, task: np.ndarray, gate: np.ndarray) -> np.ndarray:
        """How the features of these gates (n, K) stand with the target; shape (n, C)."""
        return self.target.standing(task, self.outputs(task, gate))[0]


def typical_cost(cost: np.ndarray, shaping: Shaping | None) -> np.ndarray:
    """The cost of a typical gate, among those that have one: from (T, G) to (T,).

    Smoothness is priced in average gates. Else the geometric mean keeps all costs in range.
    """
    paid, count = cost > 0, np.maximum(np.count_nonzero(cost, axis=1), 1)
    if shaping and shaping.smoothness:
        return np.where(paid.any(axis=1), cost.sum(axis=1) / count, 1)
    return np.exp(np.log(np.where(paid, cost, 1)).sum(axis=1) / count)


def pose(
    model: Model, question: str, pairs: Pairs, wiring: Wiring, shaping: Shaping | None = None
) -> Problem:
    """The problem of some pairs. This runs the network at both ends."""
    kind, cost = target_type(question, model.is_number), wiring.cost(pairs.spread())
    shut, opened = (pairs.baseline, pairs.reference)[:: -1 if kind.removes else 1]
    group = None if wiring.group is None else wiring.group[None]
    ends = Ends(shut, opened - shut, group, cost.shape[1])
    # The open end is reached by the same arithmetic as any feature, so that it meets every bound.
    task, gate = np.arange(len(cost)), np.ones(cost.shape)
    at_open = _outputs_at(model, ends, task, gate, ends.pieces(len(task)))
    target = kind(pairs.label, pairs.weight, pairs.wanted, at_open, forward(model, shut))
    return Problem(model, ends, cost, target, shaping)


class Tangent(NamedTuple):
    """The bound near n gate vectors: it is met where margin + slope·(change of gates) ≥ 0."""

    margin: np.ndarray  # (n,)
    slope: np.ndarray  # (n, K)
    standing: np.ndarray  # (n, C)

    def need(self, gate: np.ndarray) -> np.ndarray:
        """The same as a row, slope·m ≥ need, given the gates at which it was taken."""
        return np.vecdot(self.slope, gate) - self.margin


class Lanes(NamedTuple):
    """n lanes of one problem, with the levels that each must reach."""

    problem: Problem
    task: np.ndarray  # (n,)
    epsilon: np.ndarray  # (n,)
    level: np.ndarray  # (n, C)

    def take(self, rows: np.ndarray | slice) -> "Lanes":
        """Some of the lanes, which may repeat."""
        return Lanes(self.problem, *(values[rows] for values in self[1:]))

    @property
    def cost(self) -> np.ndarray:
        """Each lane's `unit_cost`; shape (n, K)."""
        return self.problem.unit_cost[self.task]

    def cost_for(self, gate: np.ndarray) -> np.ndarray:
        """`cost` in the dtype of these gates."""
        return self.problem.single_cost[self.task] if gate.dtype == np.float32 else self.cost

    def margin(self, standing: np.ndarray) -> np.ndarray:
        """The least margin (…, n) of each standing (…, n, C); negative where the bound fails."""
        margin = np.empty(standing.shape[:-1])
        rows = np.ascontiguousarray(standing).reshape(-1, standing.shape[-1])
        _least_margins(rows, self.level, margin.reshape(-1))
        return margin

    def meets(self, gate: np.ndarray) -> np.ndarray:
        """Whether the network, in float64, confirms each lane's gates (n, K)."""
        return self.margin(self.problem.standing(self.task, gate.astype(float))) >= 0

    def tangent(self, gate: np.ndarray) -> Tangent:
        """The least margin, mapped back through the network by its gradient."""
        parts = list(self.problem.ends.pieces(len(gate), self.problem.model.batch_size))
        if len(parts) > 1:
            return stack([self.take(part).tangent(gate[part]) for part in parts])
        model, ends = self.problem.route(gate)
        x = ends.features(self.task, gate)
        rows = x.reshape(-1, x.shape[2])
        fits = len(rows) <= model.batch_size
        outputs, pullback = model.linearize(rows) if fits else (model.forward(rows), None)
        standing, pulls = self.problem.target.standing(self.task, outputs.reshape(*x.shape[:2], -1))
        standing, pulls = np.ascontiguousarray(standing), pulls.reshape(len(pulls), len(x), -1)
        margin, pull = np.empty(len(x)), np.empty(outputs.shape, gate.dtype)
        _pull_of_least(standing, self.level, pulls, margin, pull.reshape(len(x), -1))
        gradient = pullback(pull) if pullback else _pull_in_batches(model, rows, pull)
        return Tangent(margin, ends.slopes(self.task, gradient.reshape(x.shape)), standing)


def _least(standing: np.ndarray, level: np.ndarray) -> tuple[float, int]:
    """One lane's least margin, and its column. NaN fails by far."""
    least, column = np.inf, 0
    for c in range(len(level)):
        margin = standing[c] - level[c] + _ROUNDING * abs(level[c])
        if not margin >= least:
            least, column = margin if margin > -1e30 else -1e30, c
    return least, column


@compiled
def _least_margins(standing: np.ndarray, level: np.ndarray, margin: np.ndarray) -> None:
    for n in range(len(margin)):
        margin[n] = _least(standing[n], level[n % len(level)])[0]


@compiled
def _pull_of_least(
    standing: np.ndarray, level: np.ndarray, pulls: np.ndarray, margin: np.ndarray, pull: np.ndarray
) -> None:
    """Write each lane's least margin, and its gradient by the outputs."""
    for n in range(len(margin)):
        margin[n], column = _least(standing[n], level[n])
        own, strongest = pulls[column, n], 0.0
        for value in own:
            strongest = max(strongest, abs(value))
        # Subnormal numbers, which sure pairs would give, slow the arithmetic many times over.
        for o, value in enumerate(own):
            pull[n, o] = value if abs(value) > 1e-12 * strongest else 0


def forward(model: Model, x: np.ndarray) -> np.ndarray:
    """The network's outputs (n, P, O) for inputs (n, P, D)."""
    return model.forward(x.reshape(-1, x.shape[2])).reshape(*x.shape[:2], -1)


def _outputs_at(
    model: Model, ends: Ends | Folded, task: np.ndarray, gate: np.ndarray, parts: Iterable[slice]
) -> np.ndarray:
    return np.concatenate([forward(model, ends.features(task[p], gate[p])) for p in parts])


def _pull_in_batches(model: Model, rows: np.ndarray, pull: np.ndarray) -> np.ndarray:
    """The pullback for more pairs than fit at once. Most of a cohort is sure, and is skipped."""
    strength = np.abs(pull).sum(axis=1)
    felt = np.flatnonzero(strength > 1e-4 * strength.mean())
    gradient = np.zeros_like(rows)
    for start in range(0, len(felt), model.batch_size):
        batch = felt[start : start + model.batch_size]
        gradient[batch] = model.linearize(rows[batch])[1](pull[batch])
    return gradient
