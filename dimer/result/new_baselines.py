"""The trials of single examples' gates against baselines that they were not fitted to."""

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from dimer.data.dataset import Dataset
from dimer.errors import InputError, listing, warn
from dimer.network import Model
from dimer.network.backend import NumpyBackend
from dimer.problem.baselines.choices import Baselines, Shuffles, is_paired
from dimer.problem.gates import EACH_INPUT
from dimer.problem.labels import labelled
from dimer.problem.problem import Pairs, pose
from dimer.problem.shuffling.shuffled import Shuffled
from dimer.problem.shuffling.stream import PILOTING
from dimer.problem.target import TOLERANCE, Target, balanced_weights, margins
from dimer.problem.tasks import Tasks
from dimer.result import lookup, trials
from dimer.search.blocks import Block
from dimer.search.sampled.sampler import Sampler
from dimer.search.settings import Settings

if TYPE_CHECKING:
    from dimer.result.result import Result

# The baselines that are made of other examples.
_POOLED = ("mean", "others", "control", "matched")
# This takes a seed far from any that `extract` is given, so that shuffles are fresh.
_FRESH = 2**40


def on_new_baselines(
    result: "Result", backend: NumpyBackend, data: Dataset | None, baseline: Any, seed: int
) -> dict[str, np.ndarray]:
    """The target's trial columns, and whether its bound `holds`."""
    names = (*result.target.trial_columns, "holds")
    baselines = _new_baselines(result.tasks, backend, data, baseline, seed)
    tasks = replace(result.tasks, baselines=baselines)
    table = np.full((len(names), len(result.found.present), len(trials.TRIALS)), np.nan)
    for run, block in _blocks_with_others(backend.model, tasks):
        rows = trials.rows_to_try(result, run)
        if len(rows):
            with np.errstate(over="ignore", invalid="ignore"):
                figures = _try_run(result, backend, run, block, seed)
            table[:, rows] = np.reshape(figures, (len(names), len(rows), -1))
    columns = {name: values.ravel() for name, values in zip(names, table, strict=True)}
    columns["holds"] = columns["holds"] == 1
    return columns


def _try_run(
    result: "Result", backend: NumpyBackend, run: np.ndarray, block: Block, seed: int
) -> list[np.ndarray]:
    """The figures of every trial of a run of tasks. The last is whether the bound holds."""
    tasks_and_costs = zip(run, result.tasks.costs(run), strict=True)
    kept = np.concatenate(
        [trials.kept_in_trials(result, task, cost, seed) for task, cost in tasks_and_costs]
    )
    rows = trials.rows_to_try(result, run).repeat(len(trials.TRIALS))
    task, place = np.divmod(rows, len(result.epsilons))

    task = np.searchsorted(run, task)
    gate = 1 - kept if result.target.removes else kept
    if isinstance(block, Shuffled):
        target, outputs = _on_shuffles(result, backend, block, seed, task, gate)
    else:
        target, outputs = _on_pairs(result, backend, block, run, task, gate)
    required = target.required(task, result.epsilons[place])
    margin = margins(target.achieved(task, outputs).value, required).min(axis=1)
    return [*target.trial_figures(task, outputs), margin >= -TOLERANCE / 100]


def _on_shuffles(
    result: "Result",
    backend: NumpyBackend,
    block: Shuffled,
    seed: int,
    task: np.ndarray,
    gate: np.ndarray,
) -> tuple[Target, np.ndarray]:
    """The target on fresh shuffles, and the outputs at these tasks' gates for each input."""
    settings = Settings(result.target, result.epsilons, EACH_INPUT, seed=seed + _FRESH)
    sampler = Sampler(backend, block, settings, exact=True)
    rows = block.all_rows()
    orders = sampler.draw(PILOTING, rows)
    return sampler.target(orders, rows), sampler.outputs(orders, task, gate)


def _on_pairs(
    result: "Result",
    backend: NumpyBackend,
    pairs: Pairs,
    run: np.ndarray,
    task: np.ndarray,
    gate: np.ndarray,
) -> tuple[Target, np.ndarray]:
    """As `_on_shuffles`, against fixed baselines."""
    # A trial may move every input, but the bound counts only those in the gates' direction.
    problem = pose(backend, result.target, pairs, EACH_INPUT)
    bounded = problem
    gate_map = result.tasks.gate_map
    if gate_map.direction:
        permitted = result.tasks.permitted(run)
        reference, baseline = gate_map.one_sided(pairs.reference, pairs.baseline, permitted)
        one_sided = pairs._replace(reference=reference, baseline=baseline)
        bounded = pose(backend, result.target, one_sided, EACH_INPUT)
    return bounded.target, problem.outputs(task, gate)


def _new_baselines(
    tasks: Tasks, backend: NumpyBackend, data: Dataset | None, baseline: Any, seed: int
) -> Baselines | Shuffles:
    """New baselines for the same examples. A named one is taken from `data`, if that is given."""
    if baseline is None:
        baseline = tasks.baselines.name
        if baseline != "shuffle" and (data is None or baseline not in _POOLED):
            raise InputError(
                "Each example has a gate of its own, which evaluate tries on new baselines. Pass "
                'baseline=, such as "shuffle" or a stack of other inputs; these were against '
                f"{baseline!r}."
            )
    name = baseline if isinstance(baseline, str) else None
    if data is None and name == "mean":
        raise InputError(trials.OWN_MEAN)
    source = tasks.references
    if data is not None and name in _POOLED:
        source = labelled(backend, data, "example")
    if tasks.seen is not None and is_paired(baseline, tasks.references.axes, len(tasks.seen)):
        baseline = np.asarray(baseline)[pd.Index(tasks.seen).get_indexer(tasks.references.ids)]
    return trials.baselines_from(backend, source, tasks, baseline, seed + _FRESH)


def _blocks_with_others(model: Model, tasks: Tasks) -> Iterator[tuple[np.ndarray, Block]]:
    """Runs of tasks with their pairs, less those that would set an example against itself."""
    tasks = replace(tasks, gate_map=replace(tasks.gate_map, direction=None))
    unconfined = replace(tasks, gate_map=EACH_INPUT)
    untried = []
    for run in tasks.runs(lookup.VALUES_AT_ONCE):
        if not isinstance(tasks.baselines, Baselines):
            yield run, tasks.block(model, run)
            continue
        references, baselines = unconfined.ends(run)
        itself = trials.is_itself(references, baselines)
        affected = itself.any(axis=1)
        if not affected.all():
            yield run[~affected], tasks.pairs(model, run[~affected])
        for task, others in zip(run[affected], ~itself[affected], strict=True):
            if not others.any():
                untried.append(task)
                continue
            pairs = tasks.pairs(model, np.array([task]))
            wanted = pairs.wanted[others]
            baseline = pairs.baseline[:, others]
            pairs = pairs._replace(
                baseline=baseline, weight=balanced_weights(wanted), wanted=wanted
            )
            yield np.array([task]), pairs
    if untried:
        ids = listing(tasks.references.ids[untried], 3)
        cause = f"The new baseline of the examples {ids} is the example itself"
        if len(untried) == len(tasks):
            raise InputError(f"{cause}, where any gate holds. Pass other inputs as X or baseline.")
        warn(f"{cause}, so they are not tried, and their figures are NaN.")
