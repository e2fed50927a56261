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
        gates = circuit.inputs
        self._relaxation = relaxation
        self._gates = gates
        self._open = np.flatnonzero(relaxation.open_kinks()) if exact else np.zeros(0, int)
        self.binaries = len(self._open)

        # Each of r, z and v is a map of all the variables. All three are numbered as v is, with
        # the gates in the first places.
        continuous = 2 * circuit.size - gates
        identity = sparse.eye_array(continuous + self.binaries, format="csr")
        self._all = Affine(identity, np.zeros(continuous + self.binaries))
        self._r = self._all.take(np.arange(circuit.size))
        self._z = self._all.take(np.r_[:gates, circuit.size : continuous])
        leak = np.concatenate([np.zeros(gates)] + [units.leak for units in circuit.layers])
        self._v = _times(leak, self._z).plus(_times(1 - leak, self._r))

        room = _ROOM * (1 + relaxation.magnitude)
        self._low = relaxation.low - room
        self._high = relaxation.high + room
        least_r = np.maximum(self._low, 0)
        most_r = np.maximum(self._high, 0)
        for units in circuit.layers:
            if units.curve:
                least_r[units.place] = units.value(self._low[units.place])
                most_r[units.place] = units.value(self._high[units.place])
        most_r[:gates] = np.minimum(most_r[:gates], 1)
        self._lower = np.concatenate([least_r, self._low[gates:], np.zeros(self.binaries)])
        self._upper = np.concatenate([most_r, self._high[gates:], np.ones(self.binaries)])

        # An equality is a map that must be 0, and an inequality one that must be 0 or more.
        self._equalities = [
            _minus(self._z.take(units.place), self._of_v(units.z)) for units in circuit.layers
        ]
        self._inequalities = list(self._lines()) + list(self._switches())

    def program(self, shares: np.ndarray) -> LP:
        """The program, with one tangent of the log-sum-exp for each row of `shares`."""
        goal = self._relaxation.goal
        leads = self._of_v(goal.leads)
        each_lead = leads.scaled(1, -goal.lead)
        levels = goal.level + special.entr(shares).sum(axis=1)
        tangents = leads.then(sparse.csr_array(shares)).scaled(1, -levels)
        blocks = self._equalities + self._inequalities + [each_lead, tangents]
        rows = sparse.vstack([block.matrix for block in blocks], format="csr")
        need = -np.concatenate([block.offset for block in blocks])
        equal = np.arange(len(need)) < self._relaxation.circuit.size - self._gates
        cost = np.concatenate([goal.cost, np.zeros(len(self._lower) - self._gates)])
        return LP(cost, rows, need, self._lower, self._upper, equal, self.binaries)

    def values(self, x: np.ndarray) -> np.ndarray:
        """v at a solution."""
        return self._v.at(x)

    def _of_v(self, affine: Affine) -> Affine:
        return self._v.then(affine.widened(len(self._v.offset))).scaled(1, affine.offset)

    def _lines(self) -> Iterator[Affine]:
        """Each unit's lines, as maps that are 0 or more."""
        relaxation = self._relaxation
        kinked = self._relaxation.open_kinks()
        for units, cuts in zip(relaxation.circuit.layers, relaxation.cuts, strict=True):
            r = self._r.take(units.place)
            z = self._z.take(units.place)
            low = self._low[units.place]
            high = self._high[units.place]
            if units.curve:
                yield from _around(units, r, z, low, high)
            elif cuts:
                slope, intercept = chord(low, high)
                yield _minus(r, z)
                yield _minus(_times(slope, z), r).scaled(1, intercept)
                cut = _minus(self._of_v(cuts.affine), r)
                yield cut.scaled(1, _ROOM).take(np.flatnonzero(kinked[units.place]))

    def _switches(self) -> Iterator[Affine]:
        """The big-M rows, by which δ makes an open kink's r either 0 or z."""
        count = len(self._all.offset)
        switch = self._all.take(slice(count - self.binaries, count))
        r = self._r.take(self._open)
        z = self._z.take(self._open)
        low = self._low[self._open]
        high = self._high[self._open]
        yield _minus(_times(high, switch), r)
        yield _minus(z, r).plus(_times(low, switch.scaled(1, -1)))


def _around(
    units: UnitLayer, r: Affine, z: Affine, low: np.ndarray, high: np.ndarray
) -> Iterator[Affine]:
    """Lines of several slopes above and below a curve."""
    assert units.curve
    secant = (units.value(high) - units.value(low)) / (high - low)
    least, most = units.curve.slopes(low, high)
    for slope in np.vstack([secant, np.linspace(least, most, _SLOPES)]):
        for side in (1, -1):
            intercept, _ = units.curve.line(slope, side, low, high)
            yield _minus(_times(slope, z), r).scaled(side, side * intercept + _ROOM)


def _times(factors: np.ndarray, affine: Affine) -> Affine:
    return affine.then(sparse.diags_array(factors, format="csr"))


def _minus(a: Affine, b: Affine) -> Affine:
    return a.plus(b.scaled(-1))
