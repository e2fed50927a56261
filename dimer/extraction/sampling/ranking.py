"""Set the search up for some tasks, and bring its rankings back to the host."""

from dataclasses import replace
from functools import partial

import numpy as np

from dimer.extraction.problem import Pairs, weights
from dimer.extraction.sampling import terms
from dimer.extraction.sampling.draws import Array
from dimer.extraction.sampling.ladder import cheapest
from dimer.extraction.sampling.runner import Runner
from dimer.extraction.sampling.sample import Bench, Sample, is_cheap
from dimer.extraction.sampling.search import Course, Ranking, search
from dimer.extraction.sampling.stream import PILOTING
from dimer.extraction.sampling.trials import Trials
from dimer.extraction.sampling.tuning import TUNING
from dimer.extraction.solve import solve
from dimer.solvers import Shaping


def rank(bench: Bench, sign: np.ndarray, epsilons: np.ndarray) -> list[Ranking]:
    """The tasks' ranking at each of these slacks. `sign` says which way each number is to move."""
    tasks, runner, course = bench.tasks, bench.runner, _course(bench, len(epsilons))
    turns = tasks.turns()
    sample = Sample(bench, PILOTING, np.resize(turns, TUNING.pilot_steps * course.draws))
    pilot = sample.target(sample.shuffled(np.arange(len(tasks.label))))
    aim = terms.aim_of(pilot, sign, epsilons, pilot.wanted[: course.draws])
    trials = Trials(runner, bench.stream, bench.switches, bench.usual, turns, aim, course)
    gates = runner.put(bench.unit_cost), runner.put(bench.inputs > 0)
    on_device = list(search(trials, *gates, bench.stream.keys, course))
    rankings = [Ranking(*map(runner.get, ranking)) for ranking in on_device]
    if bench.settings.method != "layerwise":
        return rankings
    return [
        Ranking(ranking.score, gate, np.maximum(np.vecdot(gate, bench.unit_cost), 1))
        for ranking, gate in zip(rankings, _layerwise(bench, epsilons), strict=True)
    ]


def _course(bench: Bench, stages: int) -> Course:
    shaping, effort, shaped = bench.shaping, bench.settings.effort, None
    draws = TUNING.cheap_draws if is_cheap(bench.runner.model) else TUNING.draws
    draws = TUNING.cohort_draws if len(bench.tasks.wanted) > 1 else draws
    first, further = (max(4, round(n * effort)) for n in (TUNING.steps, TUNING.further_steps))
    if shaping and shaping.is_placed:
        shaped = partial(
            _through_highs, bench.runner, bench.unit_cost, replace(shaping, whole=False)
        )
    return Course(
        (first, *[further] * (stages - 1)), draws, bool(shaping and shaping.whole), shaped
    )


def _through_highs(
    runner: Runner, cost: np.ndarray, shaping: Shaping, score: Array, need: Array
) -> Array:
    scores, needs = (runner.get(values).astype(float) for values in (score, need))
    # One program for each task, since HiGHS may break ties by what else it is given.
    gates = [cheapest(cost[[n]], scores[[n]], needs[[n]], shaping) for n in range(len(cost))]
    return runner.put(np.nan_to_num(np.concatenate(gates)))


def _layerwise(bench: Bench, epsilons: np.ndarray) -> np.ndarray:
    """That method's gates (slacks, T, G) on a few shuffles, for a ladder to start from."""
    tasks, runner, (count, size) = bench.tasks, bench.runner, bench.cost.shape
    rows = np.resize(tasks.turns(), TUNING.layerwise_pairs)
    hand = bench.stream.deal(PILOTING + np.arange(len(rows)), rows, runner.room)
    reference, shuffle = (runner.get(end).astype(float) for end in bench.stream.pairs(hand))
    pairs = Pairs(tasks.label, reference, shuffle, weights(tasks.wanted[rows]), tasks.wanted[rows])
    found = solve(runner.model, pairs, bench.wiring, None, epsilons, bench.settings)
    gates = np.nan_to_num(found.gates(np.arange(len(found.lps)), size))
    return gates.reshape(count, len(epsilons), size).swapaxes(0, 1)
