"""Bounds from the relaxation's dual, which hold whatever the multipliers are.

To bound side·z from above, add γ·(leads − what they must reach), which is not negative on any
feature, and walk down the layers, putting in each unit's place a line that can only raise the
sum. What reaches the gates is linear, and its greatest value within the budget is a knapsack.
Walking back up from the knapsack's solution gives the gradient by the lines and by γ.

Arrays have a row for each value and a column for each objective.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from dimer.proofs.relaxation import Relaxation, chord

# The weight of the newest gradient in Adam's two means. They are short, as the lines keep moving.
_NEW_MEAN = 0.4
_NEW_SQUARE = 0.05
# Keeps γ and its products within float32.
_MOST_LOG_GAMMA = 30

# Given v and z, a layer's values on its lines. It also notes the gradient by its multipliers.
Forward = Callable[[np.ndarray, np.ndarray], np.ndarray]


class Substitution(NamedTuple):
    """What takes the place of a layer's weighted values: at most on_z·z + constant."""

    on_z: np.ndarray
    constant: np.ndarray | float
    forward: Forward


class Linear(NamedTuple):
    """Each objective is at most weight·m + constant."""

    weight: np.ndarray  # (size, Q): on the gates, and on each unit as the walk passed it
    constant: np.ndarray  # (Q,)
    walk_up: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]  # gates to v and the gradient


class Multipliers:
    """The multipliers of Q objectives, and Adam's running means of their gradients.

    Rows are, for each unit, its slope (as a share of its span) and the share of its hull cut in
    its upper line; then log γ for the log-sum-exp and for each lead.
    """

    def __init__(self, values: np.ndarray, units: int) -> None:
        self.values = values.astype(np.float32)
        self.units = units
        self._mean = np.zeros(values.shape, np.float32)
        self._square = np.zeros(values.shape, np.float32)
        self._steps = 0

    @classmethod
    def first(cls, relaxation: Relaxation) -> "Multipliers":
        """A guess for one objective."""
        gates = relaxation.circuit.inputs
        mostly_on = (relaxation.high + relaxation.low > 0)[gates:]
        slope = np.where(mostly_on, 0.75, 0.25)
        hull_share = np.full(len(slope), 0.5)
        log_gamma = np.zeros(2 * len(relaxation.goal.leads.offset))
        return cls(np.concatenate([slope, hull_share, log_gamma])[:, None], len(slope))

    @property
    def log_gamma(self) -> np.ndarray:
        return self.values[2 * self.units :]

    def keep(self, columns: np.ndarray) -> None:
        """Go on with only the objectives that are flagged."""
        self.values = self.values.compress(columns, axis=1)
        self._mean = self._mean.compress(columns, axis=1)
        self._square = self._square.compress(columns, axis=1)

    def descend(self, gradient: np.ndarray, rate: float, gamma_rate: float) -> None:
        """One step of Adam."""
        self._steps += 1
        gradient = gradient.astype(np.float32, copy=False)
        self._mean += max(_NEW_MEAN, 1 / self._steps) * (gradient - self._mean)
        self._square += max(_NEW_SQUARE, 1 / self._steps) * (gradient**2 + 1e-30 - self._square)
        move = self._mean / np.sqrt(self._square)
        lines = self.values[: 2 * self.units]
        lines -= rate * move[: 2 * self.units]
        np.clip(lines, 0, 1, out=lines)
        moved = self.log_gamma - gamma_rate * move[2 * self.units :]
        np.clip(moved, -_MOST_LOG_GAMMA, _MOST_LOG_GAMMA, out=self.log_gamma)


def walk_down(
    relaxation: Relaxation,
    multipliers: Multipliers,
    dtype: type,
    *,
    unit: np.ndarray | None = None,
    side: np.ndarray | None = None,
    constrained: bool = True,
) -> Linear:
    """Bound γ·(leads − needs), plus side·z if each objective is given a `unit` and a `side`.

    Unless it is `constrained`, γ is 0, and the bound holds for all gates within the budget.
    """
    circuit = relaxation.circuit
    goal = relaxation.goal
    values: np.ndarray = multipliers.values.astype(dtype, copy=False)
    gradient = np.zeros_like(values)
    count = values.shape[1]
    line_rows = 2 * multipliers.units
    lines = values[:line_rows].reshape(2, -1, count)
    by_lines = gradient[:line_rows].reshape(2, -1, count)

    # Each lead has two γ: one for its part in the log-sum-exp, and one for its own bound.
    log_gamma = values[line_rows:].reshape(2, len(goal.leads.offset), count)
    gamma = np.exp(log_gamma) if constrained else np.zeros_like(log_gamma)
    needs = np.full_like(log_gamma, goal.lead)
    # For any shares p of the rivals, the bound implies p·leads ≥ level + entropy(p).
    log_shares = log_gamma[0] - np.logaddexp.reduce(log_gamma[0], axis=0)
    needs[0] = goal.level - log_shares
    needs -= goal.leads.offset[:, None]
    weight: np.ndarray = np.zeros((circuit.size, count), dtype)
    relaxation.leads.back(gamma.sum(axis=0), weight)
    constant = -(gamma * needs).sum(axis=(0, 1))

    offsets: list[np.ndarray] = [units.z.offset.astype(dtype) for units in circuit.layers]
    forwards: dict[int, Forward] = {}
    for number in reversed(range(len(circuit.layers))):
        relaxation.deadline.check()
        units = circuit.layers[number]
        own = slice(units.place.start - circuit.inputs, units.place.stop - circuit.inputs)
        substitute = _curves if units.curve else _kinks
        substitution = substitute(relaxation, number, weight, lines[:, own], by_lines[:, own])
        on_z = substitution.on_z
        if unit is not None and side is not None:
            here = np.flatnonzero((unit >= units.place.start) & (unit < units.place.stop))
            on_z[unit[here] - units.place.start, here] += side[here]
        constant += substitution.constant + offsets[number] @ on_z
        relaxation.matrices[number].back(on_z, weight)
        forwards[number] = substitution.forward

    def walk_up(gates: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        v = np.empty_like(weight)
        v[: circuit.inputs] = gates
        for number, units in enumerate(circuit.layers):
            z = relaxation.matrices[number].forward(v) + offsets[number][:, None]
            v[units.place] = forwards[number](v, z)
        by_gamma = gamma * (relaxation.leads.forward(v) - needs)
        gradient[line_rows:] = by_gamma.reshape(-1, count)
        return v, gradient

    return Linear(weight, constant, walk_up)


def _kinks(
    relaxation: Relaxation, number: int, weight: np.ndarray, lines: np.ndarray, gradient: np.ndarray
) -> Substitution:
    """The lines for a layer of kinks. Its hull cuts add to `weight` directly.

    A ReLU with a positive weight gets its upper line, a blend of the chord and the hull cut. One
    with a negative weight gets its lower line, α·z.
    """
    units = relaxation.circuit.layers[number]
    cuts = relaxation.cuts[number]
    on_value = weight[units.place]
    if cuts is None:
        return Substitution(on_value.copy(), 0.0, lambda v, z: z)

    def column(values: np.ndarray) -> np.ndarray:
        return values.astype(weight.dtype)[:, None]

    slope, intercept = chord(relaxation.low[units.place], relaxation.high[units.place])
    kinked = (intercept > 0)[:, None]
    slope = column(slope)
    intercept = column(intercept)
    cut_offset = column(cuts.affine.offset)
    leak = column(units.leak)
    leaks = leak.any()

    on_relu = on_value * (1 - leak) if leaks else on_value
    on_upper = np.maximum(on_relu, 0)
    on_lower = on_relu - on_upper
    lower_slope = np.where(kinked, lines[0], slope)
    # With no kink the chord is exact. A pool's cut is of use even then, as it skips the pool's.
    hull_share = lines[1] if units.cells else np.where(kinked, lines[1], 0)
    on_hull = on_upper * hull_share
    on_chord = on_upper - on_hull
    on_z = on_lower * lower_slope + on_chord * slope
    if leaks:
        on_z += leak * on_value
    cuts.matrix.back(on_hull, weight)

    def forward(v: np.ndarray, z: np.ndarray) -> np.ndarray:
        on_the_chord = slope * z + intercept
        to_hull = cuts.matrix.forward(v) + cut_offset - on_the_chord
        # Both lines get a gradient, since the weight may change its sign in a later step.
        strength = on_upper - on_lower
        np.multiply(strength, -z, out=gradient[0])
        np.multiply(strength, to_hull, out=gradient[1])
        relu = np.where(on_relu > 0, on_the_chord + hull_share * to_hull, lower_slope * z)
        return leak * z + (1 - leak) * relu if leaks else relu

    constant = intercept[:, 0] @ on_chord + cut_offset[:, 0] @ on_hull
    return Substitution(on_z, constant, forward)


def _curves(
    relaxation: Relaxation, number: int, weight: np.ndarray, lines: np.ndarray, gradient: np.ndarray
) -> Substitution:
    """The lines for a layer of curves. Any slope will do, once the line touches the curve."""
    units = relaxation.circuit.layers[number]
    assert units.curve
    low = relaxation.low[units.place, None]
    high = relaxation.high[units.place, None]
    on_value = weight[units.place]
    least, most = units.curve.slopes(low, high)
    slope = least + lines[0] * (most - least)
    intercept, touch = units.curve.line(slope, np.sign(on_value), low, high)

    def forward(v: np.ndarray, z: np.ndarray) -> np.ndarray:
        gradient[0] = on_value * (z - touch)
        return slope * z + intercept

    on_z = (on_value * slope).astype(weight.dtype)
    return Substitution(on_z, (on_value * intercept).sum(axis=0), forward)
