"""From gates to the network's inputs, and from its gradient back to the gates."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from dimer.compiled import compiled

_VALUES_AT_ONCE = 2**22


@dataclass(frozen=True, eq=False)
class Ends:
    """What K gates lie between: x = shut + gate × change. Arrays may have length 1 for T."""

    shut: np.ndarray  # (T, P or 1, D)
    change: np.ndarray  # (T, P, D)
    group: np.ndarray | None  # (T, L): each input's gate; None where each has its own
    size: int  # K
    places: np.ndarray | None = None  # (T, L): those inputs, if some that never change are left out

    @property
    def inputs(self) -> int:
        """The number of the network's inputs."""
        return self.change.shape[2]

    @cached_property
    def live(self) -> np.ndarray:
        """Whether each input differs between the ends of any pair; shape (T, D)."""
        return np.asarray(self.change.any(axis=1))

    @cached_property
    def wires(self) -> np.ndarray:
        """The pairs (input, gate), shape (T, L, 2); none where gate d simply opens input d."""
        given = self.group if self.places is None else self.places
        own = np.arange(0 if given is None else given.shape[1])[None]
        ends = (own if end is None else end for end in (self.places, self.group))
        return np.stack(np.broadcast_arrays(*ends), axis=2).astype(np.uint32, order="C")

    def gate_of(self, task: np.ndarray, place: np.ndarray) -> np.ndarray:
        """The gate of each of these inputs, in the task beside it."""
        gates = np.tile(np.arange(self.inputs), (len(self.wires), 1))
        np.put_along_axis(gates, self.wires[..., 0], self.wires[..., 1], axis=1)
        return gates[task % len(gates), place]

    @cached_property
    def _in_dtypes(self) -> dict[np.dtype, tuple[np.ndarray, np.ndarray]]:
        return {}

    def _in(self, dtype: np.dtype) -> tuple[np.ndarray, np.ndarray]:
        if dtype not in self._in_dtypes:
            assert self.shut.shape[2] == self.inputs, "compiled code does not check its indices"
            shut, change = (np.require(e, dtype, ("C", "W")) for e in (self.shut, self.change))
            self._in_dtypes[dtype] = shut, change
        return self._in_dtypes[dtype]

    def features(self, task: np.ndarray, gate: np.ndarray) -> np.ndarray:
        """The network's inputs (n, P, D) at these gates (n, K), in their dtype."""
        x = np.empty((len(task), *self.change.shape[1:]), gate.dtype)
        _open(*self._in(x.dtype), self.wires, task, np.ascontiguousarray(gate), x)
        return x

    def slopes(self, task: np.ndarray, gradient: np.ndarray) -> np.ndarray:
        """A gradient by those inputs as one by the gates: (n, P, D) to (n, K); 0 if not finite."""
        slope = np.empty((len(task), self.size), gradient.dtype)
        _gather(self._in(slope.dtype)[1], self.wires, task, np.ascontiguousarray(gradient), slope)
        return slope

    def pieces(self, lanes: int, rows: float = np.inf) -> Iterator[slice]:
        """Runs of lanes whose features fit in memory and in so many rows; or single lanes."""
        step = max(1, int(min(rows, _VALUES_AT_ONCE // self.inputs)) // self.change.shape[1])
        return (slice(start, start + step) for start in range(0, lanes, step))

    def on_pairs(self, pairs: np.ndarray) -> "Ends":
        """The ends of some of the pairs."""
        shut = self.shut[:, pairs % self.shut.shape[1]]
        return replace(self, shut=shut, change=self.change[:, pairs])


@compiled
def _open(
    shut: np.ndarray,
    change: np.ndarray,
    wires: np.ndarray,
    task: np.ndarray,
    gate: np.ndarray,
    x: np.ndarray,
) -> None:
    spread = np.empty(x.shape[2], x.dtype)
    for n, t in enumerate(task):
        own, opening = wires[t % len(wires)], gate[n]
        if len(own):
            opening = spread
            opening.fill(0)
            for w in range(len(own)):
                opening[own[w, 0]] = gate[n, own[w, 1]]
        for p in range(x.shape[1]):
            start, way = shut[t % len(shut), p % shut.shape[1]], change[t % len(change), p]
            for d in range(x.shape[2]):
                x[n, p, d] = start[d] + opening[d] * way[d]


@compiled
def _gather(
    change: np.ndarray, wires: np.ndarray, task: np.ndarray, gradient: np.ndarray, slope: np.ndarray
) -> None:
    spread = np.empty(gradient.shape[2], slope.dtype)
    for n, t in enumerate(task):
        own, gates = wires[t % len(wires)], slope[n]
        total = spread if len(own) else gates
        total.fill(0)
        for p in range(gradient.shape[1]):
            way = change[t % len(change), p]
            for d in range(len(total)):
                total[d] += gradient[n, p, d] * way[d]
        if len(own):
            gates.fill(0)
            for w in range(len(own)):
                gates[own[w, 1]] += total[own[w, 0]]
        for k in range(len(gates)):
            gates[k] = gates[k] if np.isfinite(gates[k]) else 0
