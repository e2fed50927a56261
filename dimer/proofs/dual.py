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
_NEW_MEAN, _NEW_SQUARE = 0.4, 0.05
# Keeps γ and its products within float32.
_MOST_LOG_GAMMA = 30

# Given v and z, a layer's values on its lines. It also notes the gradient by its multipliers.
Rise = Callable[[np.ndarray, np.ndarray], np.ndarray]


class Linear(NamedTuple):
    """Each objective is at most weight·m + constant."""

    weight: np.ndarray  # (size, Q): on the gates, and on each unit as the walk passed it
    constant: np.ndarray  # (Q,)
    rise: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]  # gates to v and the gradient


class Multipliers:
    """The multipliers of Q objectives, and Adam's running means of their gradients.

    Rows are, for each unit, its slope (as a share of its span) and the share of its hull cut in
    its upper line; then log γ for the log-sum-exp and for each lead.
    """

    def __init__(self, values: np.ndarray, units: int) -> None:
        self.values, self.units = values.astype(np.float32), units
        self._mean, self._square = np.zeros((2, *values.shape), np.float32)
        self._steps = 0

    @classmethod
    def first(cls, relaxation: Relaxation) -> "Multipliers":
        """A guess for one objective."""
        gates = relaxation.circuit.inputs
        slope = (relaxation.high + relaxation.low > 0)[gates:] * 0.5 + 0.25
        rivals = np.zeros(2 * len(relaxation.goal.leads.offset))
        return cls(np.r_[slope, np.full(len(slope), 0.5), rivals][:, None], len(slope))

    @property
    def log_gamma(self) -> np.ndarray:
        return self.values[2 * self.units :]

    def keep(self, columns: np.ndarray) -> None:
        self.values, self._mean, self._square = (
            array.compress(columns, axis=1) for array in (self.values, self._mean, self._square)
        )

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
    seeds: tuple[np.ndarray, np.ndarray] | None = None,
    constrained: bool = True,
) -> Linear:
    """Bound γ·(leads − needs), plus side·z for the (unit, side) that `seeds` gives each column."""
    circuit, goal = relaxation.circuit, relaxation.goal
    values: np.ndarray = multipliers.values.astype(dtype, copy=False)
    count, rivals = values.shape[1], len(goal.leads.offset)
    gradient = np.zeros_like(values)
    lines, by_lines = (a[: 2 * multipliers.units].reshape(2, -1, count) for a in (values, gradient))

    # For any shares p of the rivals, the bound implies p·leads ≥ level + entropy(p).
    log_gamma = values[2 * multipliers.units :].reshape(2, rivals, count)
    gamma, needs = np.exp(log_gamma) * constrained, np.full_like(log_gamma, goal.lead)
    needs[0] = goal.level - (log_gamma[0] - np.logaddexp.reduce(log_gamma[0], axis=0))
    needs -= goal.leads.offset[:, None]
    weight: np.ndarray = np.zeros((circuit.size, count), dtype)
    relaxation.leads.back(gamma.sum(axis=0), weight)
    constant = -(gamma * needs).sum(axis=(0, 1))

    rises = []
    for number, units in reversed(list(enumerate(circuit.layers))):
        relaxation.deadline.check()
        own = slice(units.place.start - circuit.inputs, units.place.stop - circuit.inputs)
        arguments = (relaxation, number, weight, lines[:, own], by_lines[:, own])
        on_z, extra, rise = (_curves if units.curve else _kinks)(*arguments)
        if seeds:
            unit, side = seeds
            here = np.flatnonzero((unit >= units.place.start) & (unit < units.place.stop))
            on_z[unit[here] - units.place.start, here] += side[here]
        offset = units.z.offset.astype(dtype)
        constant += extra + offset @ on_z
        relaxation.matrices[number].back(on_z, weight)
        rises.append((units, relaxation.matrices[number], offset, rise))

    def walk_up(gates: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        v = np.empty_like(weight)
        v[: circuit.inputs] = gates
        for units, matrix, offset, rise in reversed(rises):
            v[units.place] = rise(v, matrix.forward(v) + offset[:, None])
        by_gamma = gamma * (relaxation.leads.forward(v) - needs)
        gradient[2 * multipliers.units :] = by_gamma.reshape(-1, count)
        return v, gradient

    return Linear(weight, constant, walk_up)


def _kinks(
    relaxation: Relaxation, number: int, weight: np.ndarray, lines: np.ndarray, gradient: np.ndarray
) -> tuple[np.ndarray, np.ndarray | float, Rise]:
    """The weight on z, the constant, and the way back up. Hull cuts add to `weight` directly."""
    units, cuts = relaxation.circuit.layers[number], relaxation.cuts[number]
    on_value = weight[units.place]
    if cuts is None:
        return on_value.copy(), 0.0, lambda v, z: z
    slope, intercept = chord(relaxation.low[units.place], relaxation.high[units.place])
    leak, slope, intercept, lift, kinked = (
        array.astype(weight.dtype)[:, None]
        for array in (units.leak, slope, intercept, cuts[0].offset, intercept > 0)
    )
    leaks = leak.any()
    on_relu = on_value * (1 - leak) if leaks else on_value
    above = np.maximum(on_relu, 0)
    below = on_relu - above
    lower_slope = np.where(kinked, lines[0], slope)
    # With no kink the chord is exact. A pool's cut is of use even then, as it skips the pool's.
    hull_share = lines[1] if units.cells else lines[1] * kinked
    on_hull = above * hull_share
    on_chord = above - on_hull
    on_z = below * lower_slope + on_chord * slope
    if leaks:
        on_z += leak * on_value
    cuts[1].back(on_hull, weight)

    def rise(v: np.ndarray, z: np.ndarray) -> np.ndarray:
        upper = slope * z + intercept
        to_hull = cuts[1].forward(v) + lift - upper
        # The line that is not in use learns too, to be ready when the weight changes its sign.
        strength = above - below
        np.multiply(strength, -z, out=gradient[0])
        np.multiply(strength, to_hull, out=gradient[1])
        relu = np.where(on_relu > 0, upper + hull_share * to_hull, lower_slope * z)
        return leak * z + (1 - leak) * relu if leaks else relu

    return on_z, intercept[:, 0] @ on_chord + lift[:, 0] @ on_hull, rise


def _curves(
    relaxation: Relaxation, number: int, weight: np.ndarray, lines: np.ndarray, gradient: np.ndarray
) -> tuple[np.ndarray, np.ndarray | float, Rise]:
    """As `_kinks`. A line of any slope will do, once it is moved to touch the curve."""
    units = relaxation.circuit.layers[number]
    assert units.curve
    low, high = relaxation.low[units.place, None], relaxation.high[units.place, None]
    on_value, (least, most) = weight[units.place], units.curve.slopes(low, high)
    slope = least + lines[0] * (most - least)
    intercept, touch = units.curve.line(slope, np.sign(on_value), low, high)

    def rise(v: np.ndarray, z: np.ndarray) -> np.ndarray:
        gradient[0] = on_value * (z - touch)
        return slope * z + intercept

    return (on_value * slope).astype(weight.dtype), (on_value * intercept).sum(axis=0), rise
