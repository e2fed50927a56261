"""One block of tasks against shuffles: measure the ends, rank the gates, and confirm features."""

import math
from collections.abc import Generator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from dimer.extraction.features import (
    BASELINE_SUFFICES,
    NO_SIGNAL,
    VERIFIED,
    Features,
    LastLP,
    Settings,
)
from dimer.extraction.gates import Wiring
from dimer.extraction.sampling import terms
from dimer.extraction.sampling.confirm import Climb, Confirmed, Request, surplus, target_on
from dimer.extraction.sampling.ladder import Ladder, ShapedLadder
from dimer.extraction.sampling.ranking import rank
from dimer.extraction.sampling.runner import Runner
from dimer.extraction.sampling.sample import Bench, Sample, Shuffled, is_cheap
from dimer.extraction.sampling.search import Ranking
from dimer.extraction.sampling.stream import CONFIRMING
from dimer.extraction.sampling.tuning import TUNING
from dimer.extraction.solve import reported
from dimer.extraction.targets import KeepEffect, Target
from dimer.network import Model, one_blas_thread
from dimer.network.engine.threads import allowed_cores, share_out
from dimer.solvers import Shaping

# A shuffle is kept as an int64 for each place, and dealing holds it twice.
_VALUES_PER_PLACE = 4


class _Answer(NamedTuple):
    task: int
    place: int  # among the slacks
    found: Confirmed
    ladder: Ladder


# One task's tests: they yield requests, are sent the outputs, and end with its answers.
_Tests = Generator[Request, Any, list[_Answer]]


def solve_sampled(
    model: Model,
    tasks: Shuffled,
    wiring: Wiring,
    shaping: Shaping | None,
    epsilons: np.ndarray,
    settings: Settings,
) -> Features:
    """As `solve`, in batches that fit in the device's memory."""
    runner, count = Runner(model, settings.device), len(tasks.label)
    most = max(1, runner.room // (_VALUES_PER_PLACE * tasks.least * tasks.places.count))
    # A user's own module may keep state, and PyTorch has threads of its own.
    threaded = settings.device is None and model.graph is not None and not is_cheap(model)
    parts = max(math.ceil(count / most), threaded * allowed_cores())
    batches = np.array_split(np.arange(count), min(parts, count))

    def run(batch: np.ndarray) -> Features:
        some = tasks.take(batch)
        bench = Bench(some, runner, wiring, shaping, settings, *some.expected())
        # Far from the data a network may overflow. Such points fail the bound, as they should.
        with np.errstate(over="ignore", invalid="ignore"):
            return _Batch(bench, epsilons).features()

    with one_blas_thread():
        return Features.joined(share_out(run, batches) if threaded else list(map(run, batches)))


class _Batch:
    """The features of some tasks at rising slacks."""

    def __init__(self, bench: Bench, epsilons: np.ndarray) -> None:
        self._bench, self._epsilons = bench, epsilons
        if bench.tasks.places.bases is None and bench.settings.device is None:
            # Letters are exact in float32, but levels such as 2000 ± 1 are not.
            bench = replace(bench, runner=Runner(bench.runner.model, None, np.float64))
        self._sample = Sample(bench, CONFIRMING, bench.tasks.all_rows())
        self._target = target_on(self._sample, epsilons.max())
        self._climb, self._status = Climb(self._target), self._statuses()
        # The places, among the slacks, of those that the search visits.
        stages = np.linspace(0, len(epsilons) - 1, TUNING.most_stages)
        self._stages = np.unique(stages.round().astype(int))

    def features(self) -> Features:
        bench, target, shape = self._bench, self._target, self._status.shape
        gate, score = np.zeros((2, *shape, bench.cost.shape[1]))
        price, lps = np.zeros(shape), np.full(shape, None)
        outputs = _at(target.shut, target)[:, None].repeat(shape[1], axis=1)
        for task, place, found, ladder in self._answers():
            gate[task, place], outputs[task, place] = found
            price[task, place] = ladder.price(found.gate)
            score[task, place] = ladder.score / ladder.cost * price[task, place]
            if not bench.settings.in_bulk:
                row = ladder.score[None]
                lps[task, place] = LastLP(row, row @ found.gate, found.gate, np.nan)
        price *= bench.cost_unit[:, None]
        gate, score, price, status, lps, outputs = map(
            np.concatenate, (gate, score, price, self._status, lps, outputs)
        )
        features = Features.of(gate, score, price, status, lps.tolist())
        owner = np.arange(shape[0]).repeat(shape[1])
        features.figures["standard_error"] = terms.standard_error(target, owner, outputs)
        return reported(features, outputs, target, bench.cost, bench.inputs, bench.shaping)

    def _statuses(self) -> np.ndarray:
        """What the ends alone decide, for each task and ε; VERIFIED where a search is needed."""
        target, bench = self._target, self._bench
        status, task = target.statuses(), np.arange(len(target.label))

        def passes(end: np.ndarray, epsilon: float) -> np.ndarray:
            return surplus(target, task, _at(end, target), np.full(len(task), epsilon)) >= 0

        if target.removes or isinstance(target, KeepEffect):
            # A difference between the ends that is within its sampling error is none.
            status[(status == VERIFIED) & ~passes(target.opened, 1.0)] = BASELINE_SUFFICES
        status[(status == VERIFIED) & ~bench.inputs.any(axis=1)] = BASELINE_SUFFICES
        status = status[:, None].repeat(len(self._epsilons), axis=1)
        if self._admits(0.0):
            for column, epsilon in zip(status.T, self._epsilons, strict=True):
                column[(column == VERIFIED) & passes(target.shut, epsilon)] = BASELINE_SUFFICES
        status[np.isin(target.label, bench.settings.doubted)] = NO_SIGNAL
        return status

    def _admits(self, gate: float) -> bool:
        """Whether the constraints let every gate have this value."""
        shaping = self._bench.shaping
        return not shaping or shaping.admits(np.full(shaping.size, gate))

    def _answers(self) -> list[_Answer]:
        """Search where the ends have left it open, and test what the search finds."""
        target = self._target
        if not len(searched := np.flatnonzero((self._status == VERIFIED).any(axis=1))):
            return []
        sign = np.sign(target.effect[searched]) if isinstance(target, KeepEffect) else np.ones(1)
        rankings = rank(self._bench.take(searched), sign, self._epsilons[self._stages])
        tests = {
            task: self._tests(task, [Ranking(*(v[n] for v in each)) for each in rankings])
            for n, task in enumerate(searched.tolist())
        }
        return self._side_by_side(tests)

    def _side_by_side(self, tests: dict[int, _Tests]) -> list[_Answer]:
        """Run the tasks' tests together, so that the network gets full batches."""
        answers: list[_Answer] = []
        asked: dict[int, Request] = {}
        replies: dict[int, Any] = dict.fromkeys(tests)
        while True:
            for task, reply in replies.items():
                try:
                    asked[task] = tests[task].send(reply)
                except StopIteration as done:
                    answers += done.value
            if not asked:
                return answers
            # Glimpses go first, so that the long runs wait for each other.
            pairs = min(request[1:] for request in asked.values())
            tasks = [task for task, request in asked.items() if request[1:] == pairs]
            gates = np.array([asked.pop(task).gate for task in tasks])
            outputs = self._sample.outputs(np.array(tasks), gates, slice(*pairs))
            replies = dict(zip(tasks, outputs, strict=True))

    def _tests(self, task: int, rankings: list[Ranking]) -> _Tests:
        """A task's tests at each ε in turn. See `Climb.least`."""
        bench, shaping, answers = self._bench, self._bench.shaping, []
        gates = bench.unit_cost[task], bench.inputs[task] > 0
        if shaping and shaping.is_placed:
            ladders: list[Ladder] = [ShapedLadder(each, *gates, shaping) for each in rankings]
        else:
            ladders = [Ladder(each, *gates, bool(shaping and shaping.whole)) for each in rankings]
        budgets = np.log([ranking.budget + 1e-30 for ranking in rankings])
        for place in np.flatnonzero(self._status[task] == VERIFIED).tolist():
            ladder = ladders[np.abs(self._stages - place).argmin()]
            budget = TUNING.allowance * np.exp(np.interp(place, self._stages, budgets))
            found = yield from self._climb.least(task, ladder, budget, self._epsilons[place])
            if found is None:
                # With every gate open, the feature is the bound's own end.
                full = np.full(len(ladder.cost), 1.0 if self._admits(1.0) else np.nan)
                found = Confirmed(full, _at(self._target.opened, self._target)[task])
            answers.append(_Answer(task, place, found, ladder))
        return answers


def _at(end: np.ndarray, target: Target) -> np.ndarray:
    """An end's outputs for every pair, (T, P, O)."""
    return np.broadcast_to(end, (len(target.label), len(target.weight), end.shape[2]))
