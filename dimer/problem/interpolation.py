"""From gates to the network's inputs, and from its gradient back to the gates."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from dimer.problem.gates import GateMap


@dataclass(frozen=True, eq=False)
class Interpolation:
    """What the features of T tasks lie between:  x = shut + gate × change.

    `shut` and `change` may have length 1 for T, and `shut` for P.
    """

    shut: np.ndarray  # (T, P, D): the input with every gate shut
    change: np.ndarray  # (T, P, D): what opening every gate adds
    gate_map: GateMap
    # (T, K): which of all G gates each task's K gates are, where the rest are left shut.
    kept: np.ndarray | None = None

    @property
    def inputs(self) -> int:
        """The number of the network's inputs, D."""
        return self.change.shape[2]

    @property
    def pairs(self) -> int:
        """The number of a task's pairs, P."""
        return self.change.shape[1]

    def changed_inputs(self) -> np.ndarray:
        """How many inputs each of all the gates changes in any pair; shape (T, G)."""
        return self.gate_map.to_gates(self.change.any(axis=1).astype(float))

    def of_tasks(self, task: np.ndarray, dtype: np.dtype) -> "Interpolation":
        """The same with one row for each of these tasks, which may repeat, in this dtype."""
        whole = self._in_float32 if dtype == np.float32 else self
        kept = None if self.kept is None else self.kept[task]
        shut = whole.shut if len(whole.shut) == 1 else whole.shut[task]
        change = whole.change if len(whole.change) == 1 else whole.change[task]
        return Interpolation(shut, change, self.gate_map, kept)

    def features(self, gate: np.ndarray) -> np.ndarray:
        """The network's inputs (T, P, D), given the gates (T, K) of each task."""
        opening = self.gate_map.to_inputs(self.among_all(gate))
        x = opening[:, None] * self.change
        x += self.shut
        return x

    def slopes(self, gradient: np.ndarray) -> np.ndarray:
        """A gradient by those inputs as one by the gates: (T, P, D) to (T, K); 0 if not finite."""
        slope = self.gate_map.to_gates(np.einsum("tpd,tpd->td", gradient, self.change))
        if self.kept is not None:
            slope = slope.take(self._flat_places)
        if not np.isfinite(slope.sum()):
            slope = np.where(np.isfinite(slope), slope, 0)
        return slope

    def among_all(self, values: np.ndarray) -> np.ndarray:
        """Values (T, K) of the kept gates at their places among all G, with 0 elsewhere."""
        if self.kept is None:
            return values
        spread = np.zeros(len(values) * self._gate_count, values.dtype)
        spread[self._flat_places] = values
        return spread.reshape(len(values), -1)

    def on_pairs(self, pairs: np.ndarray) -> "Interpolation":
        """The same for some of the pairs."""
        shut = self.shut if self.shut.shape[1] == 1 else self.shut[:, pairs]
        return replace(self, shut=shut, change=self.change[:, pairs])

    def matrix(self, task: int, pair: int) -> tuple[Any, np.ndarray]:
        """The sparse matrix (D, G) and the shut end (D,) that give one pair's feature."""
        from scipy import sparse

        inputs = np.arange(self.inputs)
        gates = inputs if self.gate_map.group is None else self.gate_map.group
        matrix = sparse.csr_array((self.change[task, pair], (inputs, gates)))
        return matrix, np.broadcast_to(self.shut, self.change.shape)[task, pair]

    @cached_property
    def _gate_count(self) -> int:
        return self.gate_map.count(self.inputs)

    @cached_property
    def _flat_places(self) -> np.ndarray:
        assert self.kept is not None
        return self.kept + self._gate_count * np.arange(len(self.kept))[:, None]

    @cached_property
    def _in_float32(self) -> "Interpolation":
        shut = self.shut.astype(np.float32)
        return replace(self, shut=shut, change=self.change.astype(np.float32))
