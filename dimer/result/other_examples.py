"""The trials of a label's gates on examples that they were not fitted to."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from dimer.data.control import control_rows
from dimer.data.dataset import Dataset, finite_chunks
from dimer.errors import InputError
from dimer.network.backend import NumpyBackend
from dimer.problem.cohorts import most_others
from dimer.problem.labels import EVERYONE, class_numbers, labelled
from dimer.problem.target import EndOutputs
from dimer.problem.tasks import Tasks, examples_at
from dimer.result import lookup, trials

if TYPE_CHECKING:
    from dimer.result.result import Result

# From how much of each input is kept (D,) to the network's outputs (P, O) for some pairs.
Forward = Callable[[np.ndarray], np.ndarray]


def on_other_examples(
    result: "Result", backend: NumpyBackend, data: Dataset | None, baseline: Any, seed: int
) -> dict[str, np.ndarray]:
    """Each of the target's trial columns, for the label's own examples and for the others."""
    names = result.target.trial_columns
    tasks = result.tasks
    needs_labels = tasks.labels.tolist() != [EVERYONE]
    if data is None or not len(data) or (data.y is None and needs_labels):
        raise InputError("evaluate needs examples and their labels. Pass y, or a Dataset with it.")
    data = labelled(backend, data, "mean", result.settings.get("cuts"))
    if isinstance(baseline, str) and baseline == "mean" and len(data) == 1:
        raise InputError(trials.OWN_MEAN)
    if baseline is not None:
        tasks = replace(
            tasks, baselines=trials.baselines_from(backend, data, tasks, baseline, seed)
        )
    # This refuses a label that the model does not know.
    class_numbers(backend.model, np.delete(np.asarray(data.y), control_rows(data)))

    truth = pd.Index(tasks.labels).get_indexer(data.y)
    shuffled = np.random.default_rng(seed).permutation(len(data))
    table = np.full((len(names), len(result.found.present), len(trials.TRIALS), 2), np.nan)
    for task, label in enumerate(tasks.label_numbers(slice(None))):
        rows = trials.rows_to_try(result, np.array([task]))
        if not len(rows):
            continue
        own = truth == label
        others = shuffled[~own[shuffled]][: most_others(len(data), len(tasks))]
        tried = np.union1d(np.flatnonzero(own), others)
        kept = trials.kept_in_trials(result, task, result.tasks.costs(np.array([task]))[0], seed)
        means = _mean_figures(result, backend, tasks, task, kept, data=data, tried=tried, own=own)
        figures = result.target.from_example_means(means)
        table[:, rows] = figures.reshape(len(names), len(rows), len(trials.TRIALS), 2)

    columns = {}
    for name, values in zip(names, table, strict=True):
        columns[name] = values[..., 0].ravel()
        columns[f"other_{name.removeprefix('own_')}"] = values[..., 1].ravel()
    return columns


def _mean_figures(
    result: "Result",
    backend: NumpyBackend,
    tasks: Tasks,
    task: int,
    kept: np.ndarray,
    *,
    data: Dataset,
    tried: np.ndarray,
    own: np.ndarray,
) -> np.ndarray:
    """The target's figures (F, trials, 2) on the rows `tried`: over its `own`, and the others."""
    label = int(tasks.label_numbers(task))
    class_number = class_numbers(backend.model, tasks.labels[[label]])[0]
    copies = tasks.baselines.per_example
    extremes = _extremes(result, task)
    if len(tried) < len(data):
        data = examples_at(data, tried)
    sums: Any = 0
    counts = np.zeros(2)
    for place, values in finite_chunks(data, copies):
        examples = values.reshape(len(values), -1)
        reference, baseline = tasks.baselines.of_cohort(examples, label, tried[place])
        wanted = own[tried[place]].repeat(copies)
        sides = np.column_stack([wanted, ~wanted]).astype(float)
        if copies > 1:
            sides[trials.is_itself(reference, baseline)] = 0
        baseline = tasks.gate_map.confined(reference, baseline)
        forward = _forward_between(backend, reference, baseline)
        ends = _end_outputs(forward, extremes)
        totals = []
        for gate in kept:
            figures = result.target.example_figures(class_number, wanted, forward(gate), ends)
            totals.append(figures @ sides)
        sums += np.stack(totals, axis=1)
        counts += sides.sum(axis=0)
    return sums / np.where(counts > 0, counts, np.nan)


def _extremes(result: "Result", task: int) -> np.ndarray:
    """The least and the most that a task's gates can keep of each input; shape (2, D)."""
    opened = np.ones((1, result.tasks.gate_count))
    movable = lookup.input_gates(result, np.array([task]), opened)[0]
    if result.tasks.gate_map.removes:
        return np.stack([1 - movable, np.ones_like(movable)])
    return np.stack([np.zeros_like(movable), movable])


def _end_outputs(forward: Forward, extremes: np.ndarray) -> EndOutputs:
    """The outputs at the extremes, which are computed once, and only for a target that asks."""
    least, most = extremes
    return cache(lambda: (forward(least), forward(most)))


def _forward_between(backend: NumpyBackend, reference: np.ndarray, baseline: np.ndarray) -> Forward:
    """The network at baseline + kept × (reference − baseline), in float32."""
    baseline = baseline.astype(np.float32)
    change = np.subtract(reference, baseline, dtype=np.float32)
    split = backend.model.split
    if not split or backend.cap:
        return lambda kept: backend.outputs((baseline + kept.astype(np.float32) * change)[None])[0]

    # A feature moves few inputs off the baseline, and its removal few off the reference. So only
    # those need to pass through a first dense layer.
    layer, rest = split
    kernel = np.asarray(layer.weights["kernel"], np.float32)
    on_baseline = baseline @ kernel + np.asarray(layer.weights["bias"], np.float32)
    on_reference = on_baseline + change @ kernel

    def forward(kept: np.ndarray) -> np.ndarray:
        kept = kept.astype(np.float32)
        if kept.mean() > 0.5:
            start = on_reference
            step = kept - 1
        else:
            start = on_baseline
            step = kept
        moved = np.flatnonzero(step)
        return rest.forward(start + (step[moved] * change[:, moved]) @ kernel[moved])

    return forward
