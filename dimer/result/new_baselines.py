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
from dimer.problem.target import TOLERANCE, balanced_weights
from dimer.problem.tasks import Tasks
from dimer.result import lookup, trials

if TYPE_CHECKING:
    from dimer.result.result import Result

# The baselines that are made of other examples.
_POOLED = ("mean", "others", "control", "matched")
# This takes a seed far from any that `extract` is given, so that shuffles are fresh.
_FRESH = 2**40


def on_new_baselines(
    result: "Result", model: Model, data: Dataset | None, baseline: Any, seed: int
) -> dict[str, np.ndarray]:
    """The target's trial columns, and whether its bound `holds`."""
    names = (*result.target.trial_columns, "holds")
    baselines = _new_baselines(result.tasks, model, data, baseline, seed)
    table = np.full((len(names), len(result.found.present), len(trials.TRIALS)), np.nan)
    for run, pairs in _pairs_with_others(model, replace(result.tasks, baselines=baselines)):
        rows = trials.rows_to_try(result, run)
        if len(rows):
            with np.errstate(over="ignore", invalid="ignore"):
                figures = _try_run(result, model, run, pairs, seed)
            table[:, rows] = np.reshape(figures, (len(names), len(rows), -1))
    columns = {name: values.ravel() for name, values in zip(names, table, strict=True)}
    columns["holds"] = columns["holds"] == 1
    return columns


def _try_run(
    result: "Result", model: Model, run: np.ndarray, pairs: Pairs, seed: int
) -> list[np.ndarray]:
    """The figures of every trial of a run of tasks. The last is whether the bound holds."""
    tasks_and_costs = zip(run, result.tasks.costs(run), strict=True)
    kept = np.concatenate(
        [trials.kept_in_trials(result, task, cost, seed) for task, cost in tasks_and_costs]
    )
    rows = trials.rows_to_try(result, run).repeat(len(trials.TRIALS))
    task, place = np.divmod(rows, len(result.epsilons))

    # A trial may move every input, but the bound counts only those in the gates' direction.
    backend = NumpyBackend(model)
    problem = pose(backend, result.target, pairs, EACH_INPUT)
    bounded = problem
    gate_map = result.tasks.gate_map
    if gate_map.direction:
        permitted = result.tasks.permitted(run)
        reference, baseline = gate_map.one_sided(pairs.reference, pairs.baseline, permitted)
        one_sided = pairs._replace(reference=reference, baseline=baseline)
        bounded = pose(backend, result.target, one_sided, EACH_INPUT)

    target = bounded.target
    batch = bounded.batch(np.searchsorted(run, task), result.epsilons[place])
    outputs = problem.outputs(batch.task, 1 - kept if target.removes else kept)
    holds = batch.margin(target.achieved(batch.task, outputs).value) >= -TOLERANCE / 100
    return [*target.trial_figures(batch.task, outputs), holds]


def _new_baselines(
    tasks: Tasks, model: Model, data: Dataset | None, baseline: Any, seed: int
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
        source = labelled(NumpyBackend(model), data, "example")
    if tasks.seen is not None and is_paired(baseline, tasks.references.axes, len(tasks.seen)):
        baseline = np.asarray(baseline)[pd.Index(tasks.seen).get_indexer(tasks.references.ids)]
    return trials.baselines_from(model, source, tasks, baseline, seed + _FRESH)


def _pairs_with_others(model: Model, tasks: Tasks) -> Iterator[tuple[np.ndarray, Pairs]]:
    """Runs of tasks with their pairs, less those that would set an example against itself."""
    tasks = replace(tasks, gate_map=replace(tasks.gate_map, direction=None))
    unconfined = replace(tasks, gate_map=EACH_INPUT)
    untried = []
    for run in tasks.runs(lookup.VALUES_AT_ONCE):
        if not isinstance(tasks.baselines, Baselines):
            yield run, tasks.pairs(model, run)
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
