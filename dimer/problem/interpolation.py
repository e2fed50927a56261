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

    def features(self, task: np.ndarray, gate: np.ndarray) -> np.ndarray:
        """The network's inputs (n, P, D) at these gates (n, K), in the gates' dtype."""
        ends = self._in(gate.dtype)
        opening = self.gate_map.to_inputs(self.among_all(task, gate))
        x = opening[:, None] * _of_tasks(ends.change, task)
        x += _of_tasks(ends.shut, task)
        return x

    def slopes(self, task: np.ndarray, gradient: np.ndarray) -> np.ndarray:
        """A gradient by those inputs as one by the gates: (n, P, D) to (n, K); 0 if not finite."""
        change = _of_tasks(self._in(gradient.dtype).change, task)
        slope = self.gate_map.to_gates(np.einsum("npd,npd->nd", gradient, change))
        if self.kept is not None:
            slope = slope.take(self._flat_places(task))
        if not np.isfinite(slope.sum()):
            slope = np.where(np.isfinite(slope), slope, 0)
        return slope

    def among_all(self, task: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Values of the K gates at their places among all G, with 0 elsewhere."""
        if self.kept is None:
            return values
        spread = np.zeros(len(task) * self._gate_count, values.dtype)
        spread[self._flat_places(task)] = values
        return spread.reshape(len(task), -1)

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

    def _flat_places(self, task: np.ndarray) -> np.ndarray:
        assert self.kept is not None
        return self.kept[task] + self._gate_count * np.arange(len(task))[:, None]

    def _in(self, dtype: np.dtype) -> "Interpolation":
        return self._in_float32 if dtype == np.float32 else self

    @cached_property
    def _in_float32(self) -> "Interpolation":
        shut = self.shut.astype(np.float32)
        return replace(self, shut=shut, change=self.change.astype(np.float32))


def _of_tasks(values: np.ndarray, task: np.ndarray) -> np.ndarray:
    return values if len(values) == 1 else values[task]
