"""A network in the one form that proofs work on: affine maps, and units of one argument.

All values lie in one vector v, the inputs first. Each layer of units takes z = W·v + offset from
the values before it, and adds one value for each z: a smooth curve of it, or the kink

    leak·z + (1 − leak)·relu(z)
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from dimer.proofs.curves import Curve


class Affine(NamedTuple):
    """matrix·v + offset. The matrix may stop short of the later values."""

    matrix: sparse.csr_array
    offset: np.ndarray

    def at(self, v: np.ndarray) -> np.ndarray:
        return self.matrix @ v[: self.matrix.shape[1]] + self.offset

    def over(self, low: np.ndarray, high: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The least and the greatest value in a box."""
        middle = self.at((low + high) / 2)
        radius = abs(self.matrix) @ (high - low)[: self.matrix.shape[1]] / 2
        return middle - radius, middle + radius

    def then(self, matrix: sparse.csr_array) -> "Affine":
        """This map, followed by a matrix."""
        return Affine(matrix @ self.matrix, matrix @ self.offset)

    def take(self, rows: np.ndarray | slice) -> "Affine":
        return Affine(self.matrix[rows], self.offset[rows])

    def scaled(self, factor: float, shift: float | np.ndarray = 0.0) -> "Affine":
        return Affine(self.matrix * factor, self.offset * factor + shift)

    def plus(self, other: "Affine") -> "Affine":
        width = max(self.matrix.shape[1], other.matrix.shape[1])
        return Affine(self.widened(width) + other.widened(width), self.offset + other.offset)

    def widened(self, width: int) -> sparse.csr_array:
        """The matrix, with zeros for the later values."""
        parts = (self.matrix.data, self.matrix.indices, self.matrix.indptr)
        return sparse.csr_array(parts, shape=(len(self.offset), width))

    def substituted(self, inputs: "Affine") -> "Affine":
        """The same map, where the first values are themselves this map of other inputs."""
        count = len(inputs.offset)
        first = self.matrix[:, :count]
        matrix = sparse.hstack([first @ inputs.matrix, self.matrix[:, count:]], format="csr")
        return Affine(matrix, self.offset + first @ inputs.offset)


class UnitLayer(NamedTuple):
    """One layer of units."""

    z: Affine
    place: slice  # where its values lie in v
    leak: np.ndarray  # for kinks; 1 passes z on
    curve: Curve | None = None
    # Two maps of which z is known to be the greater, which bounds it better than its terms do.
    greater_of: tuple[Affine, ...] = ()
    # Where z is a max pool's output: the cells of all its windows, one window after another.
    cells: Affine | None = None

    def value(self, z: np.ndarray) -> np.ndarray:
        return self.curve.value(z) if self.curve else np.where(z > 0, z, self.leak * z)


class Pool(NamedTuple):
    """A max pool: its output, and the cells of all its windows, one window after another."""

    output: Affine
    cells: Affine


class Circuit:
    """Layers of units, in order, and the logits."""

    def __init__(self, inputs: int) -> None:
        self.inputs = inputs
        self.size = inputs  # the length of v
        self.layers: list[UnitLayer] = []
        self.logits = self.values(slice(0, inputs))
        self.last_pool: Pool | None = None

    @property
    def entries(self) -> int:
        """The nonzero weights into all units."""
        return sum(units.z.matrix.nnz for units in self.layers)

    def values(self, place: slice) -> Affine:
        """The map that picks these values out of v."""
        count = place.stop - place.start
        matrix = sparse.eye_array(count, place.stop, k=place.start, format="csr")
        return Affine(matrix, np.zeros(count))

    def add(
        self,
        z: Affine,
        leak: float | np.ndarray = 0.0,
        curve: Curve | None = None,
        greater_of: tuple[Affine, ...] = (),
    ) -> Affine:
        """Add a layer of units, and give their values."""
        place = slice(self.size, self.size + len(z.offset))
        cells = None
        if self.last_pool is not None and self.last_pool.output is z:
            cells = self.last_pool.cells
        leaks = leak + np.zeros(len(z.offset))
        self.layers.append(UnitLayer(z, place, leaks, curve, greater_of, cells))
        self.size = place.stop
        return self.values(place)

    def at(self, inputs: np.ndarray) -> np.ndarray:
        """v for these inputs."""
        v = np.r_[inputs, np.zeros(self.size - self.inputs)]
        for units in self.layers:
            v[units.place] = units.value(units.z.at(v))
        return v

    def gated(self, inputs: Affine) -> "Circuit":
        """The circuit whose inputs are the gates, from which `inputs` gives this one's."""
        circuit = Circuit(inputs.matrix.shape[1])
        for units in self.layers:
            z = units.z.substituted(inputs)
            if units.cells is not None:
                circuit.last_pool = Pool(z, units.cells.substituted(inputs))
            greater_of = tuple(rival.substituted(inputs) for rival in units.greater_of)
            circuit.add(z, units.leak, units.curve, greater_of)
        circuit.logits = self.logits.substituted(inputs)
        return circuit
