"""The relaxation as an LP for HiGHS, and with a binary δ for each open kink, as an exact MILP.

Each unit has the variables z and r, and the value leak·z + (1 − leak)·r:

    minimise    cost·m
    subject to  z = W·v + offset,   low ≤ z ≤ high
                r ≥ 0,  r ≥ z,  r ≤ chord(z),  r ≤ cut(v)        for a ReLU
                r ≤ high·δ,  r ≤ z − low·(1 − δ)                 in the MILP
                r between lines of several slopes                for a curve
                p·leads ≥ level + entropy(p)                     for several shares p of the rivals
"""

from collections.abc import Iterator

import numpy as np
from scipy import sparse, special

from dimer.proofs.circuit import Affine, UnitLayer
from dimer.proofs.relaxation import Relaxation, chord
from dimer.solvers import LP

# Ranges are widened by this share: HiGHS can lose a feasible point in one below its tolerance.
_ROOM = 1e-6
_SLOPES = 7


class Statement:
    """The variables [m, r, z, δ] and the rows that do not depend on the label's bound."""

    def __init__(self, relaxation: Relaxation, exact: bool) -> None:
        circuit = relaxation.circuit
        self._relaxation, self._gates, size = relaxation, circuit.inputs, circuit.size
        self._open = np.flatnonzero(relaxation.open_kinks() & exact)
        self.binaries = len(self._open)
        variables = sparse.eye_array(2 * size - self._gates + self.binaries, format="csr")
        self._all = Affine(variables, np.zeros(variables.shape[0]))
        # z is numbered as v is, with the gates standing for themselves.
        self._r = self._all.take(np.arange(size))
        self._z = self._all.take(np.r_[: self._gates, size : 2 * size - self._gates])
        leak = np.concatenate([np.zeros(self._gates), *(units.leak for units in circuit.layers)])
        self._v = _times(leak, self._z).plus(_times(1 - leak, self._r))

        room = _ROOM * (1 + relaxation.magnitude)
        low, high = self._low, self._high = relaxation.low - room, relaxation.high + room
        least, most = np.maximum(low, 0), np.maximum(high, 0)
        for units in circuit.layers:
            if units.curve:
                least[units.place], most[units.place] = (
                    units.value(end[units.place]) for end in (low, high)
                )
        most[: self._gates] = np.minimum(most[: self._gates], 1)
        self._lower = np.r_[least, low[self._gates :], np.zeros(self.binaries)]
        self._upper = np.r_[most, high[self._gates :], np.ones(self.binaries)]
        self._equalities = [
            _minus(self._z.take(units.place), self._of_v(units.z)) for units in circuit.layers
        ]
        self._rows = [*self._lines(), *self._switches()]

    def program(self, shares: np.ndarray) -> LP:
        """The program, with one tangent of the log-sum-exp for each row of `shares`."""
        goal = self._relaxation.goal
        leads = self._of_v(goal.leads)
        needs = goal.level + special.entr(shares).sum(axis=1)
        bound = [
            leads.scaled(1, -goal.lead),
            leads.then(sparse.csr_array(shares)).scaled(1, -needs),
        ]
        matrices, offsets = zip(*self._equalities, *self._rows, *bound, strict=True)
        need = -np.concatenate(offsets)
        equal = np.arange(len(need)) < self._relaxation.circuit.size - self._gates
        cost = np.r_[goal.cost, np.zeros(len(self._lower) - self._gates)]
        rows = sparse.vstack(matrices, format="csr")
        return LP(cost, rows, need, self._lower, self._upper, equal, self.binaries)

    def values(self, x: np.ndarray) -> np.ndarray:
        """v at a solution."""
        return self._v.at(x)

    def _of_v(self, affine: Affine) -> Affine:
        return self._v.then(affine.widened(len(self._v.offset))).scaled(1, affine.offset)

    def _lines(self) -> Iterator[Affine]:
        """Each unit's lines, as maps that are 0 or more."""
        relaxation, kinked = self._relaxation, self._relaxation.open_kinks()
        for units, cuts in zip(relaxation.circuit.layers, relaxation.cuts, strict=True):
            r, z = self._r.take(units.place), self._z.take(units.place)
            low, high = self._low[units.place], self._high[units.place]
            if units.curve:
                yield from _around(units, r, z, low, high)
            elif cuts:
                slope, intercept = chord(low, high)
                yield _minus(r, z)
                yield _minus(_times(slope, z), r).scaled(1, intercept)
                cut = _minus(self._of_v(cuts[0]), r)
                yield cut.scaled(1, _ROOM).take(np.flatnonzero(kinked[units.place]))

    def _switches(self) -> Iterator[Affine]:
        count = len(self._all.offset)
        switch = self._all.take(slice(count - self.binaries, count))
        r, z = self._r.take(self._open), self._z.take(self._open)
        low, high = self._low[self._open], self._high[self._open]
        yield _minus(_times(high, switch), r)
        yield _minus(z, r).plus(_times(low, switch.scaled(1, -1)))


def _around(
    units: UnitLayer, r: Affine, z: Affine, low: np.ndarray, high: np.ndarray
) -> Iterator[Affine]:
    assert units.curve
    secant = (units.value(high) - units.value(low)) / (high - low)
    for slope in (secant, *np.linspace(*units.curve.slopes(low, high), _SLOPES)):
        for side in (1, -1):
            intercept = units.curve.line(slope, side, low, high)[0]
            yield _minus(_times(slope, z), r).scaled(side, side * intercept + _ROOM)


def _times(factors: np.ndarray, affine: Affine) -> Affine:
    return affine.then(sparse.diags_array(factors, format="csr"))


def _minus(a: Affine, b: Affine) -> Affine:
    return a.plus(b.scaled(-1))
