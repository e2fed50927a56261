"""Ends that lead straight into a network's first dense layer.

Where most inputs equal their baseline, as with digits or counts against zero, that layer's product
is mostly with constants. Here those are summed once, and each pass reads only the other weights.
"""

from dataclasses import dataclass

import numpy as np

from dimer.compiled import compiled
from dimer.extraction.ends import Ends
from dimer.extraction.tuning import TUNING
from dimer.network import Model


@dataclass(frozen=True, eq=False)
class Folded:
    """As `Ends`, in float32, with the layer's H outputs in the place of the network's inputs."""

    shut: np.ndarray  # (T, P or 1, H): the outputs with every gate shut
    kernel: np.ndarray  # (D, H)
    # The inputs that change, listed pair by pair: where each pair's begin, and for each of them
    # its number, its gate's, and the change.
    starts: np.ndarray  # (T × P + 1,)
    wires: np.ndarray  # (N, 2)
    change: np.ndarray  # (N,)
    pairs: int
    size: int

    def features(self, task: np.ndarray, gate: np.ndarray) -> np.ndarray:
        """The layer's outputs (n, P, H) at these gates (n, K)."""
        y = np.empty((len(task), self.pairs, self.kernel.shape[1]), np.float32)
        y[:] = self.shut if len(self.shut) == 1 else self.shut[task]
        gate = np.ascontiguousarray(gate)
        _forward(self.kernel, self.starts, self.wires, self.change, task, gate, y)
        return y

    def slopes(self, task: np.ndarray, gradient: np.ndarray) -> np.ndarray:
        """A gradient by those outputs as one by the gates: (n, P, H) to (n, K)."""
        slope = np.zeros((len(task), self.size), np.float32)
        gradient = np.ascontiguousarray(gradient)
        _back(self.kernel, self.starts, self.wires, self.change, task, slope, gradient)
        return slope


def fold(model: Model, ends: Ends) -> tuple[Model, Folded] | None:
    """The rest of the model and the ends that lead into it, where that saves time."""
    if not model.split or model.split[0].weights["kernel"].size > TUNING.most_folded_weights:
        return None
    changes = ends.change != 0
    if np.count_nonzero(changes) > TUNING.fold_below * changes.size:
        return None
    (layer, rest), (tasks, pairs, inputs) = model.split, changes.shape
    kernel = np.ascontiguousarray(layer.weights["kernel"], np.float32)
    kernel.flags.writeable = False  # As float32 weights are, so that one loop serves both.
    pair, place = np.divmod(entry := np.flatnonzero(changes), inputs)
    wires = np.stack([place, ends.gate_of(pair // pairs, place)], axis=1).astype(np.uint32)
    return rest, Folded(
        (ends.shut @ layer.weights["kernel"] + layer.weights["bias"]).astype(np.float32),
        kernel,
        np.searchsorted(pair, np.arange(tasks * pairs + 1)),
        wires,
        ends.change.take(entry).astype(np.float32),
        pairs,
        ends.size,
    )


@compiled
def _forward(
    kernel: np.ndarray,
    starts: np.ndarray,
    wires: np.ndarray,
    change: np.ndarray,
    task: np.ndarray,
    gate: np.ndarray,
    y: np.ndarray,
) -> None:
    for n, t in enumerate(task):
        for p in range(y.shape[1]):
            pair, units = (t * y.shape[1] + p) % (len(starts) - 1), y[n, p]
            for w in range(starts[pair], starts[pair + 1]):
                d, x = wires[w, 0], gate[n, wires[w, 1]] * change[w]
                if x != 0:
                    for h in range(len(units)):
                        units[h] += x * kernel[d, h]


@compiled
def _back(
    kernel: np.ndarray,
    starts: np.ndarray,
    wires: np.ndarray,
    change: np.ndarray,
    task: np.ndarray,
    slope: np.ndarray,
    gradient: np.ndarray,
) -> None:
    for n, t in enumerate(task):
        for p in range(gradient.shape[1]):
            pair, units = (t * gradient.shape[1] + p) % (len(starts) - 1), gradient[n, p]
            for w in range(starts[pair], starts[pair + 1]):
                d, total = wires[w, 0], np.float32(0)
                for h in range(len(units)):
                    total += units[h] * kernel[d, h]
                total *= change[w]
                slope[n, wires[w, 1]] += total if np.isfinite(total) else np.float32(0)
