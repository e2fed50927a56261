"""Tasks against shuffles, and the network's outputs on a fixed sample of those."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from array_api_compat import array_namespace

from dimer.extraction.features import Settings
from dimer.extraction.gates import Wiring
from dimer.extraction.problem import typical_cost, weights
from dimer.extraction.sampling import shuffles
from dimer.extraction.sampling.draws import Array, keys_of
from dimer.extraction.sampling.runner import Runner
from dimer.extraction.sampling.stream import Stream
from dimer.extraction.sampling.trials import Switches
from dimer.extraction.sampling.tuning import TUNING
from dimer.extraction.targets import Target, target_type
from dimer.network import Model
from dimer.network.engine.threads import even_parts
from dimer.solvers import Shaping

# Fewer shuffles than the first do not make a mean normal. Small nets can afford the second.
_SHUFFLES, _CHEAP_SHUFFLES = 96, 512
# What the greatest effort asks for.
MOST_SHUFFLES = 10 * _CHEAP_SHUFFLES


def is_cheap(model: Model) -> bool:
    """Whether the network is so small that a few more passes cost next to nothing."""
    return model.work <= TUNING.cheap_work


def shuffles_for(model: Model, effort: float) -> int:
    """How many shuffles confirm a feature. More of them leave less to the margin for error."""
    count = _CHEAP_SHUFFLES if is_cheap(model) else _SHUFFLES
    return max(_SHUFFLES, round(count * min(effort, math.sqrt(effort))))


class Shuffled(NamedTuple):
    """What stands in the place of `Pairs` where the baselines are yet to be drawn."""

    label: np.ndarray  # (T,): class numbers
    reference: np.ndarray  # (T, R, D), with R = 1 unless it is one cohort
    wanted: np.ndarray  # (R,): whether the reference is one of the label's own
    places: shuffles.Places
    least: int  # the fewest pairs that confirm a feature

    @staticmethod
    def cohort(
        label: np.ndarray,
        examples: np.ndarray,
        own: np.ndarray,
        places: shuffles.Places,
        count: int,
    ) -> "Shuffled":
        """One task of many examples (R, D), in an order that does not depend on the one given."""
        order = np.argsort(keys_of(places.split(examples), 0), kind="stable")
        return Shuffled(label, examples[None, order], own[order], places, count)

    def take(self, tasks: np.ndarray) -> "Shuffled":
        """Some of the tasks."""
        return self._replace(label=self.label[tasks], reference=self.reference[tasks])

    def expected(self) -> tuple[np.ndarray, np.ndarray]:
        """Each reference's mean shuffle (T, R, D), and each task's `spread`."""
        flat = self.reference.reshape(-1, self.reference.shape[2])
        usual, distance = np.reshape(
            shuffles.expected(flat, self.places), (2, *self.reference.shape)
        )
        return usual, np.sum(distance * weights(self.wanted)[:, None], axis=1)

    def spread(self) -> np.ndarray:
        """Each input's mean distance from the baseline; shape (T, D)."""
        return self.expected()[1]

    def all_rows(self) -> np.ndarray:
        """The reference of each pair that confirms a feature: all of them, equally often."""
        count = len(self.wanted)
        return np.tile(np.arange(count), math.ceil(self.least / count))

    def turns(self) -> np.ndarray:
        """The references in an order that alternates between the label's own and the others."""
        sides = [np.flatnonzero(side) for side in (self.wanted, ~self.wanted) if side.any()]
        return np.stack([np.resize(side, max(map(len, sides))) for side in sides], 1).ravel()


@dataclass(frozen=True, eq=False)
class Bench:
    """T tasks with G gates, and what is asked of them, set up where the network runs."""

    tasks: Shuffled
    runner: Runner
    wiring: Wiring
    shaping: Shaping | None
    settings: Settings
    usual: np.ndarray  # (T, R, D): each reference's mean shuffle
    spread: np.ndarray  # (T, D): each input's mean distance from its shuffles

    def take(self, tasks: np.ndarray) -> "Bench":
        """Some of the tasks."""
        if len(tasks) == len(self.spread):
            return self
        some = self.tasks.take(tasks)
        return replace(self, tasks=some, usual=self.usual[tasks], spread=self.spread[tasks])

    @property
    def kind(self) -> type[Target]:
        return target_type(self.settings.question, self.runner.model.is_number)

    @cached_property
    def cost(self) -> np.ndarray:
        """Each gate's area, (T, G)."""
        return self.wiring.cost(self.spread)

    @cached_property
    def cost_unit(self) -> np.ndarray:
        """The cost of a typical gate, (T,)."""
        return typical_cost(self.cost, self.shaping)

    @cached_property
    def unit_cost(self) -> np.ndarray:
        """`cost` in that unit, positive and within the range of float32."""
        return np.clip(self.cost / self.cost_unit[:, None], 1e-20, 1e20)

    @cached_property
    def inputs(self) -> np.ndarray:
        """How many inputs each gate changes, (T, G)."""
        return self.wiring.to_gates(1.0 * (self.spread > 0))

    @cached_property
    def stream(self) -> Stream:
        tasks = self.tasks
        return Stream(tasks.reference, tasks.places, self.settings.seed, self.runner.put)

    @cached_property
    def switches(self) -> Switches:
        return Switches(self.wiring, self.runner)


class Sample:
    """The network's outputs on the shuffles from the number `first` on, of these references (P,).

    `original` (T, P or 1, O) has those of the references themselves.
    """

    def __init__(self, bench: Bench, first: int, rows: np.ndarray) -> None:
        self._bench, runner = bench, bench.runner
        self._hand = bench.stream.deal(first + np.arange(len(rows)), rows, runner.room)
        original = runner.get(runner.forward(bench.stream.references)).astype(float)
        self.original = original[:, rows] if original.shape[1] > 1 else original
        self.kind, self.wanted = bench.kind, bench.tasks.wanted[rows]

    def target(self, shuffled: np.ndarray) -> Target:
        """The target, given the outputs (T, P, O) of the shuffles."""
        ends = (shuffled, self.original) if self.kind.removes else (self.original, shuffled)
        return self.kind(self._bench.tasks.label, weights(self.wanted), self.wanted, *ends)

    def shuffled(self, task: np.ndarray, pairs: slice = slice(None)) -> np.ndarray:
        """The outputs (n, pairs, O) of these tasks' shuffles."""
        return self._run(task, None, pairs)

    def outputs(self, task: np.ndarray, gate: np.ndarray, pairs: slice) -> np.ndarray:
        """The outputs (n, pairs, O) at these gates (n, G)."""
        return self._run(task, 1 - gate if self.kind.removes else gate, pairs)

    def _run(self, task: np.ndarray, kept: np.ndarray | None, pairs: slice) -> np.ndarray:
        bench, runner, hand = self._bench, self._bench.runner, self._hand.part(pairs)
        chosen = runner.put(task)
        share = None if kept is None else bench.switches.to_inputs(runner.put(kept))[:, None]

        def run(tasks: slice, draws: slice) -> Array:
            reference, x = bench.stream.pairs(hand.part(draws, chosen[tasks]))
            if share is not None:
                x *= 1 - share[tasks]
                x += share[tasks] * reference
            return runner.forward(x)

        # Cut by the size of one input alone, so that no other task changes a task's batches.
        count, rows = hand.source.shape[1], runner.rows_to_build
        xp, draws = array_namespace(chosen), even_parts(count, rows, shared=False)
        parts = [
            xp.concat([run(tasks, some) for some in draws], axis=1)
            for tasks in even_parts(len(task), max(1, rows // count), shared=False)
        ]
        return runner.get(xp.concat(parts)).astype(float)
