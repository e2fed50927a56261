"""Raise the bound on area and narrow the ranges, in turns.

Ranges are taken over the relaxed features that meet the bound within the budget. Narrower ranges
give closer lines, which leave fewer such features, which narrows the ranges again.
"""

import numpy as np

from dimer.proofs.dual import Multipliers, walk_down
from dimer.proofs.relaxation import Relaxation
from dimer.solvers import Programs, solve_knapsack, spend

# The steps of one round, on the bound and on the ranges.
_BOUND_STEPS, _RANGE_STEPS = 10, 4
# Where not all units fit at once, each choice of them gets this many rounds.
_ROUNDS_PER_CHOICE = 3
# Ranges are narrowed for as many units at once as keep a step within these sizes.
_VALUES_AT_ONCE, _WORK_AT_ONCE = 2**20, 2**27
# Adam's first rate for the lines, and the rounds after which it has halved: for the bound, and for
# the ranges, which get fewer steps. Then its first rate for log γ.
_BOUND_RATE, _BOUND_ROUNDS = 0.1, 30
_RANGE_RATE, _RANGE_ROUNDS = 0.25, 20
_GAMMA_RATE = 0.3
# The first step of the hull cuts, which falls with the square root of the rounds.
_CUT_STEP = 0.7
_MOST_PRICE = np.array([1e12])


class Tightening:
    """A relaxation on its way to a proof. No feature has less area than `bound`."""

    def __init__(self, relaxation: Relaxation) -> None:
        self.relaxation, self.bound, self.rounds = relaxation, 0.0, 0
        self.multipliers = Multipliers.first(relaxation)
        # The mean of the latest relaxed optima, and what each value is worth to the bound there.
        self.point, self.weight = np.zeros((2, relaxation.circuit.size))
        self._ranges: RangeBounds | None = None
        self._visits = np.zeros(relaxation.circuit.size)
        work = relaxation.circuit.entries
        most = min(_VALUES_AT_ONCE // relaxation.circuit.size, _WORK_AT_ONCE // max(work, 1))
        self._at_once = max(1, most // 2)

    @property
    def gap(self) -> float:
        """What is left to prove of the budget."""
        return self.relaxation.budget - self.bound

    def branch(self, budget: float) -> "Tightening":
        """A copy, to go on with under a budget that is no greater."""
        other = Tightening(self.relaxation.within(min(budget, self.relaxation.budget)))
        other.multipliers.values[:] = self.multipliers.values
        return other

    def survey(self) -> None:
        """Narrow the ranges by the budget alone, from the bottom up, in layers that are small."""
        relaxation = self.relaxation
        for layer in relaxation.circuit.layers:
            units = layer.place.start + np.flatnonzero(relaxation.gaps()[layer.place])
            if len(units) <= 4 * self._at_once:
                for start in range(0, len(units), self._at_once):
                    RangeBounds(self, units[start : start + self._at_once]).survey()

    def advance(self) -> None:
        """One round."""
        self.rounds += 1
        if self.rounds > 2:
            self._narrow()
        if self.relaxation.empty:
            self.bound = self.relaxation.budget
        else:
            self._raise_bound()

    def _narrow(self) -> None:
        """Work on the units whose lines cost the bound most; on all for good, if they fit."""
        gaps = self.relaxation.gaps()
        units, ranges = np.flatnonzero(gaps), self._ranges
        if ranges:
            ranges.keep(gaps > 0)
        if not ranges or (
            len(ranges.unit) < 2 * len(units) and ranges.rounds >= _ROUNDS_PER_CHOICE
        ):
            harm = (np.abs(self.weight) * gaps / 4**self._visits)[units]
            units = units[np.argsort(-harm, kind="stable")[: self._at_once]]
            self._visits[units] += 1
            ranges = self._ranges = RangeBounds(self, units)
        if len(ranges.unit):
            ranges.improve()

    def _raise_bound(self) -> None:
        """Some steps on the multipliers, and then one on the hull cuts."""
        relaxation, cost = self.relaxation, self.relaxation.goal.cost
        gates, slow = slice(len(cost)), 1 / (1 + self.rounds / _BOUND_ROUNDS)
        total = np.zeros(relaxation.circuit.size)
        for _ in range(_BOUND_STEPS):
            linear = walk_down(relaxation, self.multipliers, np.float64)
            self.weight = linear.weight[:, 0]
            box = relaxation.least[None, gates], relaxation.most[None, gates]
            row = self.weight[None, None, gates], -linear.constant[None]
            knapsack = Programs(cost[None], *row, *box, _MOST_PRICE)
            gate, price = solve_knapsack(knapsack)
            least = knapsack.dual_bound(price)[0]
            self.bound = min(np.fmax(self.bound, least), relaxation.budget)
            v, gradient = linear.rise(gate.T)
            self.multipliers.descend(gradient, _BOUND_RATE * slow, _GAMMA_RATE * slow)
            total += v[:, 0]
        self.point = total / _BOUND_STEPS
        if self.gap > 0:
            relaxation.confine(cost - knapsack.worth(price)[0], relaxation.budget - least)
            relaxation.recut(self.point, _CUT_STEP / np.sqrt(self.rounds))


class RangeBounds:
    """Both ends of the ranges of some units, each end with multipliers of its own."""

    def __init__(self, tightening: Tightening, units: np.ndarray) -> None:
        self._relaxation = relaxation = tightening.relaxation
        self.unit, self._side, self.rounds = units.repeat(2), np.tile([1, -1], len(units)), 0
        start = tightening.multipliers
        self._multipliers = Multipliers(start.values.repeat(len(self.unit), axis=1), start.units)
        # γ starts where the label's bound weighs a little less than the unit's own range.
        cost = relaxation.goal.cost
        reach = spend(np.abs(tightening.weight[None, : len(cost)]), cost, relaxation.budget)[1]
        width = (relaxation.high - relaxation.low)[self.unit]
        self._multipliers.log_gamma[:] += np.log(0.1 * width / (reach + 1e-30) + 1e-30)

    def keep(self, wanted: np.ndarray) -> None:
        """Go on with only the units that are flagged."""
        kept = wanted[self.unit]
        if not kept.all():
            self.unit, self._side = self.unit[kept], self._side[kept]
            self._multipliers.keep(kept)

    def survey(self) -> None:
        """One bound that leaves the label out."""
        self._step(np.float64, constrained=False)

    def improve(self) -> None:
        """Some steps in float32, and one in float64, whose bounds are the only ones believed."""
        for dtype in [np.float32] * _RANGE_STEPS + [np.float64]:
            self._step(dtype)
        self.rounds += 1

    def _step(self, dtype: type, constrained: bool = True) -> None:
        relaxation, seeds = self._relaxation, (self.unit, self._side)
        cost: np.ndarray = relaxation.goal.cost.astype(dtype)
        linear = walk_down(relaxation, self._multipliers, dtype, seeds, constrained)
        gate, most = spend(linear.weight[: len(cost)].T.copy(), cost, relaxation.budget)
        if constrained:
            slow = 1 / (1 + self.rounds / _RANGE_ROUNDS)
            gradient = linear.rise(gate.T)[1]
            self._multipliers.descend(gradient, _RANGE_RATE * slow, _GAMMA_RATE * slow**0.5)
        if dtype is np.float64:
            relaxation.narrow(*seeds, most + linear.constant)
