"""Some tasks where the network runs: their shuffles, and the network's outputs on those."""

import numpy as np
from array_api_compat import array_namespace

from dimer.network.backend import Array, Backend, Pullback
from dimer.network.engine.threads import even_parts
from dimer.problem.problem import scaled_cost, typical_cost
from dimer.problem.shuffling.shuffled import Shuffled
from dimer.problem.shuffling.shuffles import take
from dimer.problem.shuffling.stream import Orders, Stream
from dimer.problem.target import Target, balanced_weights
from dimer.search.settings import Settings
from dimer.solvers.records import pick

# Building inputs holds about this many arrays of their size.
_COPIES = 8
# NumPy builds them fastest within a core's cache.
_CACHED_VALUES = 2**18
# A network is slow on fewer inputs at once, however long they are.
_FEWEST_INPUTS = 8


class Sampler:
    """T tasks with G gates, against shuffles. If it is `exact`, even letters run in float64.

    A variant's input is its context. The network reads that with each allele, and the outputs of
    the two lie side by side, so that O is twice the network's own.

    Attributes
    ----------
    cost : array, shape (T, G)
        Each gate's area.
    cost_unit : array, shape (T,)
        The cost of a typical gate.
    relative_cost : array, shape (T, G)
        `cost` in that unit, positive and within the range of float32.
    inputs : array, shape (T, G)
        How many inputs each gate changes.
    mean_shuffle : array on the device, shape (T × R, D)
        For each reference.
    """

    def __init__(
        self, backend: Backend, tasks: Shuffled, settings: Settings, exact: bool = False
    ) -> None:
        self.backend = backend
        self.tasks = tasks
        self.settings = settings
        # Letters are exact in float32, but levels such as 2000 ± 1 are not.
        self._dtype = np.float64 if exact or tasks.places.bases is None else np.float32
        self.stream = Stream(tasks.reference, tasks.places, settings.seed, self.to_device)

        self._alleles = None if tasks.alleles is None else tasks.alleles.on(self.to_device)

        mean_shuffle, spread = tasks.expected()
        self.mean_shuffle = self.to_device(np.concatenate(mean_shuffle))
        self.cost = settings.gate_map.cost(spread)
        self.cost_unit = typical_cost(self.cost, settings.structure)
        self.relative_cost = scaled_cost(self.cost, self.cost_unit).clip(1e-20, 1e20)
        self.inputs = settings.gate_map.to_gates((spread > 0).astype(float))

        group = settings.gate_map.group
        self._group = None if group is None else self.to_device(group)
        if group is not None:
            self._by_gate = self.to_device(np.argsort(group, kind="stable"))
            self._gate_ends = self.to_device(np.r_[0, np.bincount(group).cumsum()])

    def to_device(self, values: np.ndarray) -> Array:
        """An array of the host's, where the network is."""
        if values.dtype.kind == "f":
            values = values.astype(self._dtype, copy=False)
        return self.backend.to_device(values)

    def distances(self) -> Array | None:
        """Each gate's mean distance (T, G) from its variant, on the device; None without any."""
        if self.tasks.alleles is None:
            return None
        distance = self.tasks.alleles.distance.astype(float)
        to_gates = self.settings.gate_map.to_gates
        return self.to_device(to_gates(distance) / to_gates(np.ones_like(distance)))

    def to_inputs(self, gate: Array) -> Array:
        """Each gate's value at its inputs, on the device: (..., G) to (..., D)."""
        return gate if self._group is None else take(gate, self._group, -1)

    def to_gates(self, values: Array) -> Array:
        """The sum over each gate's inputs. The array API has no scatter, so it is a running sum."""
        if self._group is None:
            return values
        xp = array_namespace(values)
        running = xp.cumulative_sum(take(values, self._by_gate, -1), axis=-1, include_initial=True)
        at_ends = take(running, self._gate_ends, -1)
        return at_ends[..., 1:] - at_ends[..., :-1]

    def draw(self, first: int, rows: np.ndarray) -> Orders:
        """The shuffles from the number `first` on, one for each of these references."""
        return self.stream.draw(first + np.arange(len(rows)), rows, self.backend.room)

    def target(self, orders: Orders, rows: np.ndarray) -> Target:
        """The target on the shuffles that were drawn for these references."""
        references = self.to_device(self.tasks.reference)
        on_references = self._by_task(self.to_device(np.arange(len(references))), references)
        if on_references.shape[1] > 1:
            on_references = on_references[:, rows]
        on_shuffles = self._run(orders, np.arange(len(self.cost)), None)
        wanted = self.tasks.wanted[rows]
        weight = balanced_weights(wanted)
        if self.settings.target.removes:
            return self.settings.target(
                self.tasks.label, weight, wanted, on_shuffles, on_references
            )
        return self.settings.target(self.tasks.label, weight, wanted, on_references, on_shuffles)

    def outputs(self, orders: Orders, task: np.ndarray, gate: np.ndarray) -> np.ndarray:
        """The network's outputs (n, pairs, O) for these tasks at these gates (n, G)."""
        kept = 1 - gate if self.settings.target.removes else gate
        return self._run(orders, task, self.to_inputs(self.to_device(kept))[:, None])

    def linearize(self, tasks: slice, x: Array) -> tuple[np.ndarray, Pullback]:
        """The outputs for these tasks' inputs (n, P, D), and the way back from slopes of those."""
        if self._alleles is None:
            return self.backend.linearize(x)
        alleles = pick(self._alleles, tasks)
        outputs, pullback = self.backend.linearize(alleles.both(x))

        def gradient(slope: np.ndarray) -> Array:
            return alleles.to_context(pullback(slope.reshape(outputs.shape)))

        return outputs.reshape(*x.shape[:2], -1), gradient

    def together(self, tasks: int, pairs: int) -> list[slice]:
        """Runs of tasks, with so many pairs each, that share a call of the network."""
        inputs = pairs if self._alleles is None else 2 * pairs
        most = 1 if self.backend.isolates_tasks else self.backend.batch_size // inputs
        return even_parts(tasks, max(1, most), shared=False)

    def _by_task(self, task: Array, x: Array) -> np.ndarray:
        """The outputs (n, P, O) for these tasks' inputs (n, P, D)."""
        parts = self.together(len(x), x.shape[1])
        inputs = x if self._alleles is None else pick(self._alleles, task).both(x)
        outputs = np.concatenate([self.backend.outputs(inputs[part]) for part in parts])
        return outputs.reshape(*x.shape[:2], -1)

    def _run(self, orders: Orders, task: np.ndarray, kept: Array | None) -> np.ndarray:
        """The outputs with the share `kept` (n, 1, D) of the reference, and the rest shuffled."""
        pairs = orders.source.shape[1]
        on_host = isinstance(orders.source, np.ndarray)
        room = _CACHED_VALUES if on_host else self.backend.room // _COPIES
        # The cuts depend on the size of one input alone, so no other task changes a task's batches.
        fitting = max(_FEWEST_INPUTS, room // self.tasks.reference.shape[2])
        at_once = min(fitting, self.backend.batch_size)
        chosen = self.to_device(task)
        by_task = []
        for tasks in even_parts(len(task), max(1, at_once // pairs), shared=False):
            by_pair = []
            for some in even_parts(pairs, at_once, shared=False):
                part = orders.part(some, chosen[tasks])
                x = self.stream.shuffles(part)
                if kept is not None:
                    x *= 1 - kept[tasks]
                    x += kept[tasks] * self.stream.references(part)
                by_pair.append(self._by_task(chosen[tasks], x))
            by_task.append(np.concatenate(by_pair, axis=1))
        return np.concatenate(by_task)
