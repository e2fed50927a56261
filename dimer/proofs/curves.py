"""Smooth, rising activations, and the lines that enclose them over a range."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

_TINY = 1e-300


class Curve(NamedTuple):
    """A function, its derivative, and all the points at which the derivative is a given slope.

    f(z) − slope·z is greatest and least at an end of the range or at one of those points. Extra
    points do no harm.
    """

    value: Callable[[np.ndarray], np.ndarray]
    derivative: Callable[[np.ndarray], np.ndarray]
    turns: Callable[[np.ndarray], list[np.ndarray]]

    def slopes(self, low: np.ndarray, high: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The least and greatest slope that is worth trying in each range."""
        # Each of these curves is steepest at an end of the range, or on one side of 0.
        below_zero = np.clip(-_TINY, low, high)
        above_zero = np.clip(_TINY, low, high)
        slopes = self.derivative(np.stack([low, high, below_zero, above_zero]))
        return slopes.min(axis=0), slopes.max(axis=0)

    def line(
        self, slope: np.ndarray, side: np.ndarray | int, low: np.ndarray, high: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The intercept of the closest line above (side 1) or below (−1), and where it touches."""
        inner = (np.clip(point, low, high) for point in self.turns(slope))
        points = np.stack(np.broadcast_arrays(low, high, *inner))
        intercepts = self.value(points) - slope * points
        best = (side * intercepts).argmax(axis=0)[None]
        return np.take_along_axis(intercepts, best, 0)[0], np.take_along_axis(points, best, 0)[0]


def _log(x: np.ndarray) -> np.ndarray:
    return np.log(np.maximum(x, _TINY))


def _tanh_turns(slope: np.ndarray) -> list[np.ndarray]:
    point = np.log1p(np.sqrt(np.maximum(1 - slope, 0))) - _log(slope) / 2
    return [point, -point]


def _softsign_turns(slope: np.ndarray) -> list[np.ndarray]:
    point = np.expm1(-_log(slope) / 2)
    return [point, -point]


TANH = Curve(np.tanh, lambda z: 1 - np.tanh(z) ** 2, _tanh_turns)
SOFTSIGN = Curve(lambda z: z / (1 + abs(z)), lambda z: (1 + abs(z)) ** -2, _softsign_turns)
SOFTPLUS = Curve(
    lambda z: np.logaddexp(0, z),
    lambda z: (1 + np.tanh(z / 2)) / 2,
    lambda slope: [_log(slope) - _log(1 - slope)],
)


def elu(alpha: float) -> Curve:
    """The ELU with this α, which is positive."""
    return Curve(
        lambda z: np.maximum(z, 0) + alpha * np.expm1(np.minimum(z, 0)),
        lambda z: np.where(z > 0, 1, alpha * np.exp(np.minimum(z, 0))),
        lambda slope: [_log(slope / alpha), np.zeros_like(slope)],
    )
