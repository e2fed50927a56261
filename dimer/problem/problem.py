"""The problem that every question and mode poses against fixed baselines.

A task has P pairs of a reference r and a baseline b, which share one vector of gates m:

    minimise    area = cost·m,   0 ≤ m ≤ 1
    subject to  the target's margin at b + m·(r − b) is 0 or more

Where the target removes inputs, r and b change places. A `Batch` has a row for each task and ε that
is being solved, and its rows go through the network together.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from dimer.network.backend import Backend
from dimer.problem.gates import GateMap
from dimer.problem.interpolation import Interpolation
from dimer.problem.target import Target, margins, tightest
from dimer.solvers import Structure
from dimer.solvers.records import stack

# The most input values that are built at once.
_VALUES_AT_ONCE = 2**22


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


@dataclass(frozen=True, eq=False)
class Problem:
    """T tasks for one network. Gates in float32 run on the backend, and in float64 in NumPy."""

    backend: Backend
    interpolation: Interpolation
    cost: np.ndarray  # (T, K): each gate's area
    target: Target
    structure: Structure | None = None

    @property
    def size(self) -> int:
        """The number of gates, K."""
        return self.cost.shape[1]

    @cached_property
    def cost_unit(self) -> np.ndarray:
        """The cost of a typical gate of each task; shape (T,)."""
        return typical_cost(self.cost, self.structure)

    @cached_property
    def relative_cost(self) -> np.ndarray:
        """`cost` as solvers get it; see `scaled_cost`."""
        return scaled_cost(self.cost, self.cost_unit)

    @cached_property
    def relative_cost_in_float32(self) -> np.ndarray:
        """`relative_cost`, well within the range of float32."""
        return self.relative_cost.clip(1e-25, 1e25).astype(np.float32)

    def backend_for(self, dtype: np.dtype) -> Backend:
        """Where gates of this dtype are run. What confirms a feature is always float64."""
        return self.backend if dtype == np.float32 else self._exact_backend

    @cached_property
    def _exact_backend(self) -> Backend:
        return self.backend.exact()

    def batch(self, task: np.ndarray, epsilon: np.ndarray) -> "Batch":
        """These tasks at these slacks, one slack each."""
        return Batch(self, task, epsilon, self.target.required(task, epsilon))

    def outputs(self, task: np.ndarray, gate: np.ndarray) -> np.ndarray:
        """The network's outputs (n, P, O) at these gates (n, K)."""
        return _outputs_at(self.backend_for(gate.dtype), self.interpolation, task, gate)

    def achieved(self, task: np.ndarray, gate: np.ndarray) -> np.ndarray:
        """What the features of these gates (n, K) achieve; shape (n, C)."""
        return self.target.achieved(task, self.outputs(task, gate)).value


def pose(
    backend: Backend,
    target_type: type[Target],
    pairs: Pairs,
    gate_map: GateMap,
    structure: Structure | None = None,
) -> Problem:
    """The problem of some pairs. This runs the network at both ends, in float64."""
    if target_type.removes:
        interpolation = Interpolation(pairs.reference, pairs.baseline - pairs.reference, gate_map)
    else:
        interpolation = Interpolation(pairs.baseline, pairs.reference - pairs.baseline, gate_map)
    cost = gate_map.cost(pairs.spread())
    exact = backend.exact()
    # The open end is reached by the same arithmetic as any feature, so that it meets every bound.
    opened = _outputs_at(exact, interpolation, np.arange(len(cost)), np.ones(cost.shape))
    shut = exact.outputs(interpolation.shut)
    target = target_type(pairs.label, pairs.weight, pairs.wanted, opened, shut)
    return Problem(backend, interpolation, cost, target, structure)


def typical_cost(cost: np.ndarray, structure: Structure | None) -> np.ndarray:
    """The cost of a typical gate, among those that have one: from (T, G) to (T,).

    Smoothness is priced in average gates. Else the geometric mean keeps all costs in range.
    """
    paid = cost > 0
    count = np.maximum(paid.sum(axis=1), 1)
    if structure and structure.smoothness:
        return np.where(paid.any(axis=1), cost.sum(axis=1) / count, 1)
    return np.exp(np.log(cost + ~paid).sum(axis=1) / count)


def scaled_cost(cost: np.ndarray, unit: np.ndarray) -> np.ndarray:
    """Costs (T, G) in each task's unit. A free gate costs a trifle, so that it has a rank."""
    cost = cost / unit[:, None]
    free = cost == 0
    cheapest = (cost + free).min(axis=1, keepdims=True, initial=1)
    return cost + free * (1e-12 * cheapest)


class Tangent(NamedTuple):
    """The bound near n vectors of gates: it is met where margin + slope·(change of gates) ≥ 0."""

    margin: np.ndarray  # (n,)
    slope: np.ndarray  # (n, K)
    achieved: np.ndarray  # (n, C)

    def need(self, gate: np.ndarray) -> np.ndarray:
        """The same as a row of an LP, slope·m ≥ need, given the gates at which it was taken."""
        return np.vecdot(self.slope, gate) - self.margin


class Batch(NamedTuple):
    """n rows of one problem, each a task at one slack. A task may have any number of rows."""

    problem: Problem
    task: np.ndarray  # (n,)
    epsilon: np.ndarray  # (n,)
    required: np.ndarray  # (n, C)

    @property
    def rows(self) -> int:
        """The number of rows, n."""
        return len(self.task)

    def take(self, rows: np.ndarray | slice) -> "Batch":
        """Some of the rows, which may repeat."""
        return Batch(self.problem, self.task[rows], self.epsilon[rows], self.required[rows])

    @property
    def cost(self) -> np.ndarray:
        """Each row's `relative_cost`; shape (n, K)."""
        return self.problem.relative_cost[self.task]

    def cost_like(self, gate: np.ndarray) -> np.ndarray:
        """`cost` in the dtype of these gates."""
        if gate.dtype == np.float32:
            return self.problem.relative_cost_in_float32[self.task]
        return self.cost

    def margin(self, achieved: np.ndarray) -> np.ndarray:
        """The least margin (…, n) of what is achieved (…, n, C); negative where the bound fails."""
        return margins(achieved, self.required).min(axis=-1)

    def meets(self, gate: np.ndarray) -> np.ndarray:
        """Whether the network, in float64, confirms each row's gates (n, K)."""
        return self.margin(self.problem.achieved(self.task, gate.astype(float))) >= 0

    def tangent(self, gate: np.ndarray) -> Tangent:
        """The least margin at these gates, and its slope, from the network's gradient."""
        return self.tangent_function(gate.dtype)(gate)

    def tangent_function(self, dtype: np.dtype) -> Callable[[np.ndarray], Tangent]:
        """`tangent` for a run of steps in one dtype, which gathers the rows' inputs only once."""
        backend = self.problem.backend_for(dtype)
        parts = pieces(self.problem.interpolation, self.rows, backend.batch_size)
        if len(parts) > 1:
            return lambda gate: stack([self.take(part).tangent(gate[part]) for part in parts])
        interpolation = self.problem.interpolation.of_tasks(self.task, dtype)

        def tangent(gate: np.ndarray) -> Tangent:
            x = backend.to_device(interpolation.features(gate))
            outputs, pullback = backend.linearize(x)
            achieved = self.problem.target.achieved(self.task, outputs)
            least = tightest(achieved, self.required)
            gradient = backend.to_host(pullback(least.slope))
            return Tangent(least.value, interpolation.slopes(gradient), achieved.value)

        return tangent


def pieces(interpolation: Interpolation, rows: int, most_inputs: float = np.inf) -> list[slice]:
    """Runs of rows with at most so many inputs, which also fit in memory; or single rows."""
    inputs = min(most_inputs, _VALUES_AT_ONCE // interpolation.inputs)
    step = max(1, int(inputs) // interpolation.pairs)
    return [slice(start, start + step) for start in range(0, rows, step)]


def _outputs_at(
    backend: Backend, interpolation: Interpolation, task: np.ndarray, gate: np.ndarray
) -> np.ndarray:
    outputs = []
    for part in pieces(interpolation, len(task)):
        x = interpolation.of_tasks(task[part], gate.dtype).features(gate[part])
        outputs.append(backend.outputs(backend.to_device(x)))
    return np.concatenate(outputs)
