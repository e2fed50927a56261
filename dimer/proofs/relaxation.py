"""What is known of every feature that meets the bound within a budget of area.

Each unit's z has a range, and over that range the unit lies between lines. A ReLU lies above
every α·z with 0 ≤ α ≤ 1, below its chord, and below a cut from its hull (see `hull`).
"""

from copy import copy
from typing import NamedTuple

import numpy as np
from scipy import sparse

from dimer.proofs.circuit import Affine, Circuit
from dimer.proofs.clock import Deadline
from dimer.proofs.hull import hull_of

# Ranges and the bound are loosened by this share, which is far above float64's rounding.
ROUNDING = 1e-9


class Goal(NamedTuple):
    """Least cost·m, with −log Σ exp(−leads) ≥ level and each of the target's leads ≥ lead."""

    cost: np.ndarray
    leads: Affine
    level: float
    lead: float


class FastMatrix:
    """A matrix in the form that multiplies fastest: only the columns in use, dense if it pays."""

    def __init__(self, matrix: sparse.csr_array) -> None:
        start = int(matrix.indices.min(initial=matrix.shape[1] - 1))
        self.columns = slice(start, matrix.shape[1])
        shape = (matrix.shape[0], matrix.shape[1] - start)
        used = sparse.csr_array((matrix.data, matrix.indices - start, matrix.indptr), shape)
        dense = shape[0] * shape[1] < 8 * matrix.nnz + 10_000
        self._forms = {np.dtype(float): used.toarray() if dense else used}

    def _form(self, dtype: np.dtype) -> np.ndarray:
        if dtype not in self._forms:
            self._forms[dtype] = self._forms[np.dtype(float)].astype(dtype)
        return self._forms[dtype]

    def forward(self, v: np.ndarray) -> np.ndarray:
        return self._form(v.dtype) @ v[self.columns]

    def back(self, weight: np.ndarray, into: np.ndarray) -> None:
        into[self.columns] += self._form(weight.dtype).T @ weight


class Cuts(NamedTuple):
    """A layer's hull cuts: each unit's ReLU is at most `affine` of v."""

    affine: Affine
    matrix: FastMatrix  # the affine map's matrix


class Relaxation:
    """The ranges of z, `low` and `high`, and the box of v, `least` and `most`; each (size,).

    Long work on it stops at the `deadline`, between one layer and the next.
    """

    def __init__(self, circuit: Circuit, goal: Goal, budget: float, deadline: Deadline) -> None:
        self.circuit = circuit
        self.goal = goal
        self.budget = budget
        self.deadline = deadline
        self.matrices = [FastMatrix(units.z.matrix) for units in deadline.each(circuit.layers)]
        self.leads = FastMatrix(goal.leads.matrix)
        self.hulls = [hull_of(units) for units in deadline.each(circuit.layers)]
        self.cuts: list[Cuts | None] = [None] * len(circuit.layers)
        self.low = np.full(circuit.size, -np.inf)
        self.high = np.full(circuit.size, np.inf)
        self.low[: circuit.inputs] = 0
        self.high[: circuit.inputs] = 1
        self.least = np.zeros(circuit.size)
        self.most = np.zeros(circuit.size)
        # Whether it is proved that no feature within the budget meets the goal.
        self.empty = False
        self._noise = _rounding_noise(circuit)
        self._propagate()
        self.magnitude = np.maximum(-self.low, self.high)
        self.recut(circuit.at(np.zeros(circuit.inputs)), step=4.0)

    def within(self, budget: float) -> "Relaxation":
        """A copy to tighten under a smaller budget, for which all that is known still holds."""
        other = copy(self)
        other.budget = budget
        other.hulls = [copy(hull) for hull in self.hulls]
        other.cuts = self.cuts.copy()
        other.low = self.low.copy()
        other.high = self.high.copy()
        other.least = self.least.copy()
        other.most = self.most.copy()
        return other

    def narrow(self, unit: np.ndarray, side: np.ndarray, bound: np.ndarray) -> None:
        """Take in that side·z ≤ bound for these units."""
        bound = bound + ROUNDING * self.magnitude[unit] + self._noise[unit]
        up = side > 0
        self.high[unit[up]] = np.fmin(self.high[unit[up]], bound[up])
        self.low[unit[~up]] = np.fmax(self.low[unit[~up]], -bound[~up])
        self._propagate()

    def confine(self, reduced_cost: np.ndarray, spare: float) -> None:
        """Reduced-cost fixing: moving a gate off its cheap end may cost `spare` at the most."""
        gate = np.flatnonzero(np.abs(reduced_cost) > spare)
        side = np.sign(reduced_cost[gate])
        cheap = np.where(side > 0, self.low[gate], self.high[gate])
        self.narrow(gate, side, side * cheap + spare / np.abs(reduced_cost[gate]))

    def _propagate(self) -> None:
        """Carry the ranges up through the layers by interval arithmetic."""
        gates = slice(0, self.circuit.inputs)
        affordable = self.budget / self.goal.cost
        self.least[gates], self.most[gates] = self._intersect(gates, self.low[gates], affordable)
        for units in self.deadline.each(self.circuit.layers):
            low, high = units.z.over(self.least, self.most)
            if units.greater_of:
                rivals = [rival.over(self.least, self.most) for rival in units.greater_of]
                low, high = np.max(rivals, axis=0)
            low, high = self._intersect(units.place, low, high)
            values = units.value(np.stack([low, high, np.clip(0, low, high)]))
            self.least[units.place] = values.min(0)
            self.most[units.place] = values.max(0)

    def _intersect(self, place: slice, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        """Ends that cross prove that there is no such feature, unless rounding explains it."""
        low = np.fmax(self.low[place], low)
        high = np.fmin(self.high[place], high)
        self.empty |= bool((low - high > self._noise[place]).any())
        ends = np.sort([low, high], axis=0)
        self.low[place] = ends[0]
        self.high[place] = ends[1]
        return ends

    def recut(self, point: np.ndarray, step: float) -> None:
        """Turn each hull's cut toward the one that is lowest at this v."""
        for number, hull in enumerate(self.deadline.each(self.hulls)):
            if hull:
                cut = hull.turn(self.least, self.most, point, step)
                self.cuts[number] = Cuts(cut, FastMatrix(cut.matrix))

    def open_kinks(self) -> np.ndarray:
        """Whether each value is a kink whose range holds both of its sides."""
        kinked = (self.low < 0) & (self.high > 0)
        for units in self.circuit.layers:
            kinked[units.place] &= (units.leak != 1) & (units.curve is None)
        return kinked

    def gaps(self) -> np.ndarray:
        """How far each value can lie from its chord; 0 where it is linear in its range."""
        gaps = np.zeros(self.circuit.size)
        for units in self.circuit.layers:
            low = self.low[units.place]
            high = self.high[units.place]
            if units.curve:
                least, most = units.curve.slopes(low, high)
                rise = self.most[units.place] - self.least[units.place]
                gaps[units.place] = np.minimum((most - least) * (high - low) / 4, rise)
            else:
                gaps[units.place] = np.abs(1 - units.leak) * chord(low, high)[1]
        return gaps


def _rounding_noise(circuit: Circuit) -> np.ndarray:
    """A generous bound on the rounding in each z, from the size of all the terms behind it."""
    size = np.ones(circuit.size)
    for units in circuit.layers:
        terms = np.abs(units.z.over(-size, size)).max(axis=0)
        if units.greater_of:
            terms = np.abs([rival.over(-size, size) for rival in units.greater_of]).max(axis=(0, 1))
        size[units.place] += terms * np.maximum(np.abs(units.leak), 1)
    return 1e-13 * size


def chord(low: np.ndarray, high: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The slope and intercept of a ReLU's chord, which is exact where the range has no kink."""
    low = np.minimum(low, 0)
    high = np.maximum(high, 0)
    slope = high / np.maximum(high - low, 1e-300)
    return slope, -slope * low
