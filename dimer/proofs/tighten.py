"""Raise the bound on area and narrow the ranges, in turns.

Ranges are taken over the relaxed features that meet the bound within the budget. Narrower ranges
give closer lines, which leave fewer such features, which narrows the ranges again.
"""

import numpy as np

from dimer.proofs.dual import Multipliers, walk_down
from dimer.proofs.relaxation import Relaxation
from dimer.solvers import Programs, solve_knapsack, spend

# The steps of one round, on the bound and on the ranges.
_BOUND_STEPS = 10
_RANGE_STEPS = 4
# Where not all units fit at once, each choice of them gets this many rounds.
_ROUNDS_PER_CHOICE = 3
# Ranges are narrowed for as many units at once as keep a step within these sizes.
_VALUES_AT_ONCE = 2**20
_WORK_AT_ONCE = 2**27
# Adam's first rate for the lines, and the rounds after which it has halved: for the bound, and for
# the ranges, which get fewer steps. Then its first rate for log γ.
_BOUND_RATE = 0.1
_BOUND_ROUNDS = 30
_RANGE_RATE = 0.25
_RANGE_ROUNDS = 20
_GAMMA_RATE = 0.3
# The first step of the hull cuts, which falls with the square root of the rounds.
_CUT_STEP = 0.7
_MOST_PRICE = np.array([1e12])


class Tightening:
    """A relaxation on its way to a proof. No feature has less area than `bound`."""

    def __init__(self, relaxation: Relaxation) -> None:
        self.relaxation = relaxation
        self.bound = 0.0
        self.rounds = 0
        self.multipliers = Multipliers.first(relaxation)
        # The mean of the latest relaxed optima, and what each value is worth to the bound there.
        self.point = np.zeros(relaxation.circuit.size)
        self.weight = np.zeros(relaxation.circuit.size)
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
        units = np.flatnonzero(gaps)
        ranges = self._ranges
        if ranges is not None:
            ranges.keep(gaps > 0)
            # `ranges.unit` names each unit twice, once for each end of its range.
            others_wait = len(ranges.unit) < 2 * len(units)
            if others_wait and ranges.rounds >= _ROUNDS_PER_CHOICE:
                ranges = None
        if ranges is None:
            harm = (np.abs(self.weight) * gaps / 4**self._visits)[units]
            chosen = units[np.argsort(-harm, kind="stable")[: self._at_once]]
            self._visits[chosen] += 1
            ranges = RangeBounds(self, chosen)
            self._ranges = ranges
        if len(ranges.unit):
            ranges.improve()

    def _raise_bound(self) -> None:
        """Some steps on the multipliers, and then one on the hull cuts."""
        relaxation = self.relaxation
        cost = relaxation.goal.cost
        gates = slice(len(cost))
        decay = 1 / (1 + self.rounds / _BOUND_ROUNDS)
        total = np.zeros(relaxation.circuit.size)
        for _ in range(_BOUND_STEPS):
            linear = walk_down(relaxation, self.multipliers, np.float64)
            self.weight = linear.weight[:, 0]
            # Every feature has weight·m + constant ≥ 0. The cheapest such m is a knapsack's.
            row = self.weight[None, None, gates]
            need = -linear.constant[None]
            lower = relaxation.least[None, gates]
            upper = relaxation.most[None, gates]
            knapsack = Programs(cost[None], row, need, lower, upper, _MOST_PRICE)
            gate, price = solve_knapsack(knapsack)
            least = knapsack.dual_bound(price)[0]
            self.bound = min(np.fmax(self.bound, least), relaxation.budget)
            v, gradient = linear.walk_up(gate.T)
            self.multipliers.descend(gradient, _BOUND_RATE * decay, _GAMMA_RATE * decay)
            total += v[:, 0]
        self.point = total / _BOUND_STEPS
        if self.gap > 0:
            reduced_cost = cost - knapsack.worth(price)[0]
            relaxation.confine(reduced_cost, relaxation.budget - least)
            relaxation.recut(self.point, _CUT_STEP / np.sqrt(self.rounds))


class RangeBounds:
    """Both ends of the ranges of some units, each end with multipliers of its own."""

    def __init__(self, tightening: Tightening, units: np.ndarray) -> None:
        relaxation = tightening.relaxation
        self._relaxation = relaxation
        self.unit = units.repeat(2)
        self._side = np.tile([1, -1], len(units))
        self.rounds = 0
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
            self.unit = self.unit[kept]
            self._side = self._side[kept]
            self._multipliers.keep(kept)

    def survey(self) -> None:
        """One bound that leaves the label out."""
        self._step(np.float64, constrained=False)

    def improve(self) -> None:
        """Some steps in float32, and one in float64, whose bounds are the only ones believed."""
        for _ in range(_RANGE_STEPS):
            self._step(np.float32)
        self._step(np.float64)
        self.rounds += 1

    def _step(self, dtype: type, constrained: bool = True) -> None:
        relaxation = self._relaxation
        cost: np.ndarray = relaxation.goal.cost.astype(dtype)
        linear = walk_down(
            relaxation,
            self._multipliers,
            dtype,
            unit=self.unit,
            side=self._side,
            constrained=constrained,
        )
        gate, most = spend(linear.weight[: len(cost)].T.copy(), cost, relaxation.budget)
        if constrained:
            decay = 1 / (1 + self.rounds / _RANGE_ROUNDS)
            _, gradient = linear.walk_up(gate.T)
            self._multipliers.descend(gradient, _RANGE_RATE * decay, _GAMMA_RATE * decay**0.5)
        if dtype is np.float64:
            relaxation.narrow(self.unit, self._side, most + linear.constant)
