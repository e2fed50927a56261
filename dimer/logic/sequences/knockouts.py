"""One sequence with some of its gates kept and the others knocked out: outputs, and verdicts."""

from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from dimer.logic.effects import CLEAR, Mean, mean_of
from dimer.network.backend import Backend
from dimer.problem.problem import Pairs, pose
from dimer.problem.shuffling.shuffled import Shuffled
from dimer.problem.shuffling.stream import PILOTING
from dimer.problem.target import Target, margins
from dimer.search.blocks import Block
from dimer.search.sampled.confirm import Test, for_tasks
from dimer.search.sampled.sampler import Sampler
from dimer.search.settings import Settings

# A knock-out is first run on few shuffles, and on more where those leave doubt or it is reported.
# Two that differ in a few bases scatter alike, so the fewest are enough to compare them.
FEWEST = 4
FEW = 8
SOME = 16
MANY = 32
# A set that falls short by so many standard errors could hardly be confirmed, and is given up.
_HOPELESS = 1.0


class Backgrounds(NamedTuple):
    """One task's fixed baselines, or its pilot shuffles, of which any first few are a sample."""

    target: Target  # of this task alone
    run: Callable[[np.ndarray, slice], np.ndarray]  # gates (n, G) on these pairs, to (n, pairs, O)
    # The test that features pass, on the new shuffles with this number. Fixed baselines need none.
    test: Callable[[int], Test] | None


def backgrounds_of(backend: Backend, block: Block, settings: Settings) -> Iterator[Backgrounds]:
    """Those of each task of a block."""
    if isinstance(block, Shuffled):
        return _shuffled(Sampler(backend, block, settings))
    return _fixed(backend, block, settings)


def _fixed(backend: Backend, block: Pairs, settings: Settings) -> Iterator[Backgrounds]:
    problem = pose(backend, settings.target, block, settings.gate_map)

    def run(task: int, gates: np.ndarray, pairs: slice) -> np.ndarray:
        return problem.outputs(np.full(len(gates), task), gates)[:, pairs]

    for task in range(len(block.label)):
        yield Backgrounds(problem.target.of_tasks(np.array([task])), partial(run, task), None)


def _shuffled(sampler: Sampler) -> Iterator[Backgrounds]:
    rows = sampler.tasks.all_rows()
    orders = sampler.draw(PILOTING, rows)
    targets = sampler.target(orders, rows)
    epsilon = float(sampler.settings.epsilons[0])

    def run(task: int, gates: np.ndarray, pairs: slice) -> np.ndarray:
        return sampler.outputs(orders.part(pairs), np.full(len(gates), task), gates)

    for task in range(len(sampler.cost)):
        own = np.array([task])
        target = targets.of_tasks(own)
        test = partial(Test, for_tasks(sampler, own), target, epsilon)
        yield Backgrounds(target, partial(run, task), test)


class Knockouts:
    """The trials of one sequence. All share their backgrounds, and none is run on one twice.

    A trial is a boolean row (G,) of the gates that are kept.

    Attributes
    ----------
    target : Target
    epsilon : float
    size : int
        The number of gates, G.
    """

    def __init__(self, backgrounds: Backgrounds, size: int, epsilon: float) -> None:
        self._backgrounds = backgrounds
        self._on_first = cache(self._target_on_first)
        self.target = backgrounds.target
        self.epsilon = epsilon
        self.size = size
        self._count = len(self.target.weight)
        nothing = np.zeros(size, bool)
        everything = np.ones(size, bool)
        # Each trial's outputs (P, O), on as many of the backgrounds as it has been run on.
        self._outputs = {
            nothing.tobytes(): self.target.shut[0],
            everything.tobytes(): self.target.opened[0],
        }
        # The whole sequence meets its own bound, however little slack a test would have.
        self._confirmed = {everything.tobytes(): True}
        # The feature's own test has the number 0.
        self._tests = 1
        self._test = None if backgrounds.test is None else backgrounds.test(self._tests)
        shut, opened = self.values(np.array([nothing, everything]), MANY)
        self._whole_effect = np.abs(opened - shut).mean()

    @property
    def is_sampled(self) -> bool:
        """Whether the backgrounds are a sample, so that means have an error."""
        return self._test is not None

    def _target_on_first(self, count: int) -> Target:
        return self.target.on_pairs(np.arange(count))

    def outputs(self, kept: np.ndarray, count: int) -> np.ndarray:
        """The network's outputs (n, P, O) on the first `count` shuffles, or all fixed baselines."""
        count = min(count, self._count) if self.is_sampled else self._count
        keys = [row.tobytes() for row in kept]
        rows = dict(zip(keys, kept, strict=True))
        done = {key: len(self._outputs.get(key, ())) for key in rows}
        for start in sorted({number for number in done.values() if number < count}):
            some = [key for key in rows if done[key] == start]
            gates = np.array([rows[key] for key in some], float)
            further = self._backgrounds.run(gates, slice(start, count))
            for key, new in zip(some, further, strict=True):
                self._outputs[key] = np.concatenate([self._outputs[key], new]) if start else new
        outputs = np.array([self._outputs[key][:count] for key in keys])
        return outputs.reshape(len(keys), count, self.target.opened.shape[2])

    def values(self, kept: np.ndarray, count: int) -> np.ndarray:
        """The target's value (n, P) of each trial on each background. More is nearer the bound."""
        outputs = self.outputs(kept, count)
        target = self._on_first(outputs.shape[1])
        return target.values(np.zeros(len(kept), int), outputs).value

    def as_share(self, change: Mean) -> Mean:
        """A change of the value, as a share of what the whole sequence does to it."""
        error = change.error if self.is_sampled else np.zeros_like(change.error)
        return Mean(change.value / self._whole_effect, error / self._whole_effect)

    def gain(self, before: np.ndarray, after: np.ndarray, count: int) -> Mean:
        """What n trials (n, G) gain over n others or over one, as a share of the whole effect."""
        before = np.atleast_2d(before)
        values = self.values(np.vstack([before, after]), count)
        return self.as_share(mean_of(values[len(before) :] - values[: len(before)]))

    def figures(self, kept: np.ndarray) -> dict[str, np.ndarray]:
        """The target's own figures (n,) for these trials."""
        return self.target.figures(np.zeros(len(kept), int), self.outputs(kept, self._count))

    def enough(self, kept: np.ndarray) -> np.ndarray:
        """Whether each trial meets the bound, or against shuffles, should pass `confirm`."""
        passes = np.array([self._confirmed.get(row.tobytes(), False) for row in kept], bool)
        is_new = np.array([row.tobytes() not in self._confirmed for row in kept], bool)
        passes[is_new] = self._seems_enough(kept[is_new])
        return passes

    def _seems_enough(self, kept: np.ndarray) -> np.ndarray:
        """The same from the pilot shuffles alone, of which a clear trial gets only the first."""
        passes = np.zeros(len(kept), bool)
        doubted = np.arange(len(kept))
        for count in (FEW, SOME, MANY, self._count):
            if not len(doubted):
                break
            outputs = self.outputs(kept[doubted], count)
            target = self._on_first(outputs.shape[1])
            task = np.zeros(len(doubted), int)
            epsilon = np.full(len(doubted), self.epsilon)
            if self._test is None:
                # Fixed baselines are all run at once, and leave no doubt.
                achieved = target.achieved(task, outputs).value
                return margins(achieved, target.required(task, epsilon)).min(axis=1) >= 0
            passes[doubted] = self._test.forecast(task, outputs) >= 0
            surplus = mean_of(target.surplus(task, outputs, epsilon))
            is_clear = passes[doubted] & (surplus.value >= CLEAR * surplus.error).all(axis=1)
            is_hopeless = (surplus.value < -_HOPELESS * surplus.error).any(axis=1)
            doubted = doubted[~(is_clear | is_hopeless)]
        return passes

    def confirm(self, kept: np.ndarray) -> np.ndarray:
        """Whether each trial that is `enough` passes a feature's test, on shuffles that are new."""
        if self._backgrounds.test is None or self._test is None:
            return np.ones(len(kept), bool)
        keys = [row.tobytes() for row in kept]
        new = [row for row, key in enumerate(keys) if key not in self._confirmed]
        if new:
            piloted = self.outputs(kept[new], self._count)
            passes = self._test.passes(np.zeros(len(new), int), kept[new].astype(float), piloted)
            self._confirmed.update(zip([keys[row] for row in new], passes.tolist(), strict=True))
            # These verdicts will choose the next sets, which therefore need other shuffles.
            self._tests += 1
            self._test = self._backgrounds.test(self._tests)
        return np.array([self._confirmed[key] for key in keys], bool)
