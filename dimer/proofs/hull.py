"""Cuts from the convex hull of a ReLU over the box of its inputs, and not merely over its range.

Write z = z_min + Σ d_i·t_i, where t_i runs from 0 to 1 as input i crosses its box in the direction
that raises z. For any shares 0 ≤ θ_i ≤ 1,

    relu(z) ≤ Σ θ_i·d_i·t_i + relu(z_max − Σ θ_i·d_i)

since the right side is at least 0, and at least z. The lowest cuts have Σ θ_i·d_i = z_max. Unlike
the chord, such a cut can pass through the baseline, where it is then exact.
"""

import numpy as np
from scipy import sparse, special

from dimer.proofs.circuit import Affine, UnitLayer

_HALVINGS = 5
_POOL_STEPS = 4


class Hull:
    """One cut for each unit of a layer."""

    def __init__(self, z: Affine) -> None:
        self._z = z
        self._counts = np.diff(z.matrix.indptr)
        self._share = np.full(z.matrix.nnz, 0.5, np.float32)

    def _like(self, entries: np.ndarray) -> sparse.csr_array:
        matrix = self._z.matrix
        return sparse.csr_array((entries, matrix.indices, matrix.indptr), matrix.shape)

    def turn(self, least: np.ndarray, most: np.ndarray, point: np.ndarray, step: float) -> Affine:
        """Shift the shares toward the inputs whose t is low at this point, and give the cuts."""
        weight = self._z.matrix.data
        column = self._z.matrix.indices
        width = most - least
        middle = np.clip((point - least) / np.maximum(width, 1e-300), 0, 1) - 0.5
        share = self._share - (step * middle).astype(np.float32)[column] * np.sign(weight)
        top = self._z.over(least, most)[1]
        self._share = self._balanced(share, np.abs(weight) * width[column], top, 1 + step / 2)

        cut = Affine(self._like(weight * self._share), np.zeros(len(top)))
        floor, ceiling = cut.over(least, most)
        return cut._replace(offset=np.maximum(top - (ceiling - floor), 0) - floor)

    def _balanced(
        self, share: np.ndarray, rise: np.ndarray, top: np.ndarray, reach: float
    ) -> np.ndarray:
        """The shares, each unit's moved alike and clipped, so that Σ θ·d comes to `top`."""
        rise = rise.astype(np.float32)
        share = share.astype(np.float32)
        has_inputs = self._counts > 0
        starts = self._z.matrix.indptr[:-1][has_inputs]

        def moved(shift: np.ndarray) -> np.ndarray:
            return np.clip(share + shift.astype(np.float32).repeat(self._counts), 0, 1)

        def excess(shift: np.ndarray) -> np.ndarray:
            total = -top
            total[has_inputs] += np.add.reduceat(moved(shift) * rise, starts)
            return total

        # Bisect each unit's shift, from one that makes all its shares 0.
        low = np.full(len(top), -reach)
        high = np.full(len(top), reach)
        low_excess = -top
        high_excess = excess(high)
        for _ in range(_HALVINGS):
            middle = (low + high) / 2
            middle_excess = excess(middle)
            too_high = middle_excess > 0
            low = np.where(too_high, low, middle)
            low_excess = np.where(too_high, low_excess, middle_excess)
            high = np.where(too_high, middle, high)
            high_excess = np.where(too_high, middle_excess, high_excess)

        # The excess is linear in the shares, so a blend of the two ends makes it 0.
        blend = np.clip(-low_excess / np.maximum(high_excess - low_excess, 1e-30), 0, 1)
        below = moved(low)
        blended = below + blend.astype(np.float32).repeat(self._counts) * (moved(high) - below)
        return np.clip(blended, 0, 1)


class PoolHull:
    """One cut for each ReLU of a max pool: a slope g for each input that its window reads.

    Any slopes make a cut, with the intercept at which g·t just clears 0 and each cell's z on the
    whole box. Bounding the pool's kinks one by one would count an input once for each cell.
    """

    def __init__(self, cells: Affine, count: int) -> None:
        self._cells = cells
        self._count = count
        cells_per_unit = len(cells.offset) // count
        width = cells.matrix.shape[1]
        # For each weight of `cells`: its cell, and its slot, which is the place of its slope.
        self._cell = cells.matrix.tocoo().row.astype(np.int64)
        keys = self._cell // cells_per_unit * width + cells.matrix.indices
        keys, self._slot = np.unique(keys, return_inverse=True)
        # For each slope: its unit, its input, and the range of that input's weights and 0.
        self._unit, self._column = np.divmod(keys, width)
        self._least = np.zeros(len(keys))
        self._most = np.zeros(len(keys))
        np.minimum.at(self._least, self._slot, cells.matrix.data)
        np.maximum.at(self._most, self._slot, cells.matrix.data)
        self._slope: np.ndarray | None = None
        self._preference = np.zeros((count, cells_per_unit + 1))

    def turn(self, least: np.ndarray, most: np.ndarray, point: np.ndarray, step: float) -> Affine:
        """Move each slope until its input is as open in the point as in the cells that bind."""
        width = most - least
        opening = np.clip((point - least) / np.maximum(width, 1e-300), 0, 1)[self._column]
        start = self._cells.at(least)
        width = width[self._column]
        if self._slope is None:
            # The greatest weights give the cut that is exact where all inputs are at their least.
            self._slope = self._most
        else:
            for _ in range(_POOL_STEPS):
                self._slope = self._moved(self._slope, start, width, opening, step)
        shape = (self._count, self._cells.matrix.shape[1])
        matrix = sparse.csr_array((self._slope, (self._unit, self._column)), shape)
        intercept = self._excess(self._slope, start, width).max(axis=1)
        return Affine(matrix, intercept - matrix @ least[: shape[1]])

    def _excess(self, slope: np.ndarray, start: np.ndarray, width: np.ndarray) -> np.ndarray:
        """How far 0, and each cell, can rise above g·(v − least); shape (units, 1 + cells)."""
        absent = np.maximum(-slope, 0) * width
        present = np.maximum(self._cells.matrix.data - slope[self._slot], 0) * width[self._slot]
        cells = start + np.bincount(self._cell, present - absent[self._slot], len(start))
        zero = np.bincount(self._unit, absent, self._count)
        return zero[:, None] + np.c_[np.zeros(self._count), cells.reshape(self._count, -1)]

    def _moved(
        self,
        slope: np.ndarray,
        start: np.ndarray,
        width: np.ndarray,
        opening: np.ndarray,
        step: float,
    ) -> np.ndarray:
        span = self._most - self._least + 1e-300
        scale = np.sqrt(np.bincount(self._unit, (span * width) ** 2, self._count)) + 1e-300
        excess = self._excess(slope, start, width) / scale[:, None]
        # The intercept is a maximum, so its gradient is shared among the cells that led of late.
        self._preference = 0.95 * self._preference + 3 * excess
        shares = special.softmax(self._preference, axis=1)[:, 1:].ravel()

        # A cell binds at the corner where the inputs whose weights pass their slopes are open.
        absent = (slope < 0).astype(float)
        present = (self._cells.matrix.data > slope[self._slot]) - absent[self._slot]
        binding = absent + np.bincount(self._slot, shares[self._cell] * present, len(slope))
        return np.clip(slope + step / 10 * span * (binding - opening), self._least, self._most)


def hull_of(units: UnitLayer) -> Hull | PoolHull | None:
    """What makes the cuts of a layer, if it has kinks."""
    if units.curve or (units.leak == 1).all():
        return None
    return PoolHull(units.cells, len(units.leak)) if units.cells else Hull(units.z)
