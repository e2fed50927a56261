"""The stages of the sampled search, in their order."""

import math

import numpy as np

from dimer.network.backend import Backend
from dimer.network.engine.threads import allowed_cores, share_out
from dimer.problem.features import (
    BASELINE_SUFFICES,
    CONSTRAINTS_UNMET,
    MISCLASSIFIED,
    NO_SIGNAL,
    TO_SEARCH,
    FeatureTable,
    Found,
    LastLP,
)
from dimer.problem.problem import Pairs
from dimer.problem.shuffling.shuffled import Shuffled, is_cheap
from dimer.problem.shuffling.stream import LEADING, PILOTING
from dimer.problem.target import Target, balanced_weights, margins
from dimer.search import fixed
from dimer.search.report import report
from dimer.search.sampled import tuning
from dimer.search.sampled.candidates import candidates
from dimer.search.sampled.confirm import RISKS, Test, against, for_tasks
from dimer.search.sampled.ranking import Ranking, rank
from dimer.search.sampled.sampler import Sampler
from dimer.search.sampled.selection import Selection, select, without_spares
from dimer.search.settings import Settings
from dimer.search.statistics import estimate
from dimer.solvers.records import pick

# A shuffle is kept as an int64 for each place, and drawing holds it twice.
_VALUES_PER_PLACE = 4
# The layerwise search is slow, so it gets only this many shuffles.
_LAYERWISE_PAIRS = 24
# An effect that the pilot leaves in doubt is measured on this many times as many shuffles.
_MORE_IN_DOUBT = 4


def solve(backend: Backend, tasks: Shuffled, settings: Settings) -> FeatureTable:
    """The features of tasks against shuffles, in batches that fit in the device's memory."""
    count = len(tasks.label)
    most = max(1, backend.room // (_VALUES_PER_PLACE * tasks.least * tasks.places.count))
    threads = allowed_cores() if backend.allows_threads and not is_cheap(backend.model) else 1
    batches = np.array_split(np.arange(count), min(count, max(math.ceil(count / most), threads)))

    def run(batch: np.ndarray) -> FeatureTable:
        return _solve_batch(Sampler(backend, tasks.take(batch), settings))

    return FeatureTable.joined(share_out(run, batches, threads))


def _solve_batch(sampler: Sampler) -> FeatureTable:
    settings = sampler.settings
    slacks = len(settings.epsilons)
    pilot = _Pilot(sampler)
    target = pilot.target
    status = _statuses(sampler, target)
    found = Found.empty(status.size, sampler.cost.shape[1], status.ravel())
    outputs = target.shut.repeat(slacks, axis=0)

    searched = np.flatnonzero((status == TO_SEARCH).any(axis=1))
    # The places, among the slacks, of those that the ranking visits.
    stages = np.unique(np.linspace(0, slacks - 1, tuning.MOST_STAGES).round().astype(int))
    rankings = _rankings(sampler, target, searched, settings.epsilons[stages], settings.effort)
    again = np.array([task for task, own in rankings.items() if own[0].lacks_slopes], int)
    more_effort = tuning.STEPS_WITHOUT_SLOPES * settings.effort
    rankings |= _rankings(sampler, target, again, settings.epsilons[stages], more_effort)

    # Each task's least feature so far. One that meets a tighter bound meets a looser one too.
    features: dict[int, np.ndarray] = {}
    for place, epsilon in enumerate(settings.epsilons):
        stage = np.abs(stages - place).argmin()
        selections = {}
        for task in np.flatnonzero(status[:, place] == TO_SEARCH).tolist():
            budgets = np.log([ranking.budget + 1e-30 for ranking in rankings[task]])
            budget = np.exp(np.interp(place, stages, budgets))
            cost = sampler.relative_cost[task]
            live = sampler.inputs[task] > 0
            cut = candidates(rankings[task][stage], cost, live, budget, settings.structure)
            selections[task] = Selection(*cut)
        areas = {task: sampler.cost[task] @ gate for task, gate in features.items()}
        test = Test(sampler, target, epsilon, number=place)
        features |= _confirmed(selections, test, pilot, areas)

        for task in selections:
            row = task * slacks + place
            if task in features:
                found.gate[row] = features[task]
                outputs[row] = pilot.outputs(np.array([task]), found.gate[[row]])[0]
            elif _admits(settings, 1.0):
                # With every gate open, the feature is the bound's own end.
                found.gate[row] = 1
                outputs[row] = target.opened[task]
            else:
                found.status[row] = CONSTRAINTS_UNMET
            _write_scores(sampler, task, rankings[task][stage].score, found, row)
    return report(found, outputs, target, sampler.cost, sampler.inputs, settings, sampled=True)


class _Pilot:
    """The pilot shuffles of some tasks. No gates are run on any of them twice."""

    def __init__(self, sampler: Sampler) -> None:
        rows = sampler.tasks.all_rows()
        self.sampler = sampler
        self.count = len(rows)
        self._orders = sampler.draw(PILOTING, rows)
        self.target = sampler.target(self._orders, rows)
        self._known: dict[tuple[int, bytes], np.ndarray] = {}

    def outputs(self, task: np.ndarray, gate: np.ndarray, count: int | None = None) -> np.ndarray:
        """The outputs for these tasks' gates (n, G), on all the shuffles or the first so many."""
        count = count or self.count
        keys = [(int(own), gates.tobytes()) for own, gates in zip(task, gate, strict=True)]
        done = np.array([len(self._known.get(key, ())) for key in keys])
        for start in np.unique(done[done < count]).tolist():
            rows = np.flatnonzero(done == start)
            orders = self._orders.part(slice(start, count))
            new = self.sampler.outputs(orders, task[rows], gate[rows])
            for row, outputs in zip(rows, new, strict=True):
                key = keys[row]
                self._known[key] = np.r_[self._known[key], outputs] if start else outputs
        return np.array([self._known[key][:count] for key in keys])


def _confirmed(
    selections: dict[int, Selection], test: Test, pilot: _Pilot, areas: dict[int, float]
) -> dict[int, np.ndarray]:
    """The gates of each task that gets a feature through the test, with less than its area."""

    def forecast(task: np.ndarray, gate: np.ndarray, count: int) -> np.ndarray:
        return test.forecast(task, pilot.outputs(task, gate, count))

    features: dict[int, np.ndarray] = {}
    for attempt in range(len(RISKS)):
        select(selections, forecast, pilot.count)
        chosen = {
            task: selection.gate
            for task, selection in selections.items()
            if selection.gate is not None
            and pilot.sampler.cost[task] @ selection.gate < areas.get(task, np.inf)
        }
        if not chosen:
            break
        if attempt == 0 and _may_hold_spares(pilot.sampler):
            for task, gate in chosen.items():
                chosen[task] = without_spares(task, gate, forecast, pilot.count)
        tasks = np.array(list(chosen))
        gates = np.array(list(chosen.values()))
        passed = test.passes(tasks, gates, pilot.outputs(tasks, gates), attempt)
        features |= {task: chosen[task] for task in tasks[passed].tolist()}
        selections = {task: selections[task].larger(attempt) for task in tasks[~passed].tolist()}
    return features


def _may_hold_spares(sampler: Sampler) -> bool:
    """Whether one gate can be a whole site of a sequence, and can be shut by itself."""
    structure = sampler.settings.structure
    are_coupled = structure is not None and structure.couples_gates
    is_cohort = len(sampler.tasks.wanted) > 1
    return sampler.settings.gate_map.tile is not None and not are_coupled and not is_cohort


def _statuses(sampler: Sampler, target: Target) -> np.ndarray:
    """What the ends alone decide for each task and ε; TO_SEARCH where a search is needed."""
    settings = sampler.settings
    task = np.arange(len(target.label))
    of_task = target.statuses()
    differ = _ends_differ(sampler, target, asked=of_task == TO_SEARCH)
    of_task[(of_task == TO_SEARCH) & ~(differ & sampler.inputs.any(axis=1))] = BASELINE_SUFFICES

    status = of_task[:, None].repeat(len(settings.epsilons), axis=1)
    at_open = target.at_open()
    may_be_empty = _admits(settings, 0.0)
    for column, epsilon in zip(status.T, settings.epsilons, strict=True):
        required = target.required(task, np.full(len(task), epsilon))
        column[(column == TO_SEARCH) & (margins(at_open, required).min(axis=1) < 0)] = MISCLASSIFIED
        if may_be_empty:
            surplus = target.surplus(task, target.shut, np.full(len(task), epsilon))
            empty_passes = (estimate(surplus, target.weight).spare() >= 0).all(axis=1)
            column[(column == TO_SEARCH) & empty_passes] = BASELINE_SUFFICES
    status[np.isin(target.label, settings.doubted)] = NO_SIGNAL
    return status


def _ends_differ(sampler: Sampler, target: Target, asked: np.ndarray) -> np.ndarray:
    """Whether each task's ends differ beyond sampling error. A small effect gets more shuffles."""
    differ = estimate(target.difference(), target.weight).spare() >= 0
    doubtful = np.flatnonzero(asked & ~differ)
    if not len(doubtful):
        return differ
    sampler = for_tasks(sampler, doubtful)
    pairs = np.tile(np.arange(len(target.weight)), _MORE_IN_DOUBT)
    rows = sampler.tasks.all_rows()[pairs]
    on_shuffles = sampler.target(sampler.draw(PILOTING, rows), rows).on_baselines
    # The pilot has chosen the direction of the effect, and that stays.
    longer = against(target.of_tasks(doubtful), pairs, on_shuffles)
    differ[doubtful] = estimate(longer.difference(), longer.weight).spare() >= 0
    return differ


def _admits(settings: Settings, gate: float) -> bool:
    """Whether the user's constraints let every gate have this value."""
    structure = settings.structure
    return not structure or structure.admits(np.full(structure.size, gate))


def _rankings(
    sampler: Sampler, target: Target, searched: np.ndarray, epsilons: np.ndarray, effort: float
) -> dict[int, list[Ranking]]:
    """For each of these tasks, its ranking at each of these slacks."""
    if not len(searched):
        return {}
    sampler = for_tasks(sampler, searched)
    target = target.of_tasks(searched)
    every = np.arange(len(searched))
    required = [target.required(every, np.full(len(every), epsilon)) for epsilon in epsilons]
    rankings = rank(sampler, target, required, effort)
    if sampler.settings.method == "layerwise":
        rankings = _led_by_layerwise(sampler, rankings, epsilons)
    return {task: [pick(each, n) for each in rankings] for n, task in enumerate(searched.tolist())}


def _led_by_layerwise(
    sampler: Sampler, rankings: list[Ranking], epsilons: np.ndarray
) -> list[Ranking]:
    """The rankings, with the layerwise search's gates on a few shuffles first in line.

    Against shuffles that search only orders the candidates, and says where to begin among them.
    """
    tasks = sampler.tasks
    rows = np.resize(tasks.turns(), _LAYERWISE_PAIRS)
    orders = sampler.draw(LEADING, rows)
    pairs = Pairs(
        label=tasks.label,
        reference=sampler.backend.to_host(sampler.stream.references(orders)).astype(float),
        baseline=sampler.backend.to_host(sampler.stream.shuffles(orders)).astype(float),
        weight=balanced_weights(tasks.wanted[rows]),
        wanted=tasks.wanted[rows],
    )
    settings = sampler.settings._replace(epsilons=epsilons, structure=None)
    table = fixed.solve_pairs(sampler.backend, pairs, settings)
    led = []
    for stage, ranking in enumerate(rankings):
        features = np.arange(stage, len(table.lps), len(epsilons))
        gate = np.nan_to_num(table.gates(features, sampler.cost.shape[1]))
        if sampler.settings.structure and sampler.settings.structure.couples_gates:
            budget = np.maximum(np.vecdot(gate, ranking.score), ranking.budget / 100)
        else:
            budget = np.maximum(np.vecdot(gate, sampler.relative_cost), 1)
        led.append(ranking._replace(gate=gate, budget=budget))
    return led


def _write_scores(sampler: Sampler, task: int, score: np.ndarray, found: Found, row: int) -> None:
    """Write the price, the scores and the LP of one feature, from its ranking's scores."""
    gate = found.gate[row]
    worth = score / sampler.relative_cost[task]
    # A unit of margin costs what it does at the last gate worth opening.
    best = np.sort(worth)[::-1][: max(1, np.count_nonzero(gate))]
    price = 1 / best[best > 0][-1] if best[0] > 0 else 0.0
    found.score[row] = worth * price
    found.price[row] = price * sampler.cost_unit[task]
    if not sampler.settings.skips_highs:
        slope = score[None].astype(float)
        found.lps[row] = LastLP(slope, slope @ gate, gate, np.nan)
