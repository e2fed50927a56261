"""How gates do where they were not fitted: on other examples, or on new baselines."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from dimer.data.axes import Axes, shape_of
from dimer.data.columns import with_columns
from dimer.data.control import control_rows
from dimer.data.dataset import Dataset, as_dataset, finite_chunks
from dimer.data.extent import check_extent
from dimer.errors import InputError, check_count, listing, warn
from dimer.network import Model
from dimer.network.backend import NumpyBackend
from dimer.network.layout import fits
from dimer.problem.baselines.choices import Baselines, is_paired
from dimer.problem.gates import GateMap
from dimer.problem.odds import cross_entropy, lead, log_odds
from dimer.problem.problem import Pairs, pose
from dimer.problem.target import TOLERANCE, balanced_weights
from dimer.problem.tasks import (
    EVERYONE,
    Tasks,
    class_numbers,
    labelled,
    model_for,
    most_others,
    plan,
)
from dimer.result.index import Index

_TRIALS = [(gate, inputs) for gate in ("feature", "random") for inputs in ("kept", "removed")]
_POOLED = ("mean", "others", "control", "matched")
_OF_CLASSES = ("own_share", "other_share", "cross_entropy", "other_cross_entropy")
_OF_NUMBERS = ("output", "other_output", "kept", "other_kept")
_VALUES_AT_ONCE = 2**21
_EACH_INPUT = GateMap(None, None, None)
_OWN_MEAN = (
    'baseline="mean" is the mean of the X that you pass, and without other examples that would set '
    "an example against itself. Pass other examples as X, or give the baseline as an array."
)


def evaluate(
    sweep: Index, model: Model, X: Any, y: Any, baseline: Any, settings: dict[str, Any], seed: int
) -> pd.DataFrame:
    """See `Result.evaluate`."""
    check_count("seed", seed, 0)
    axes = sweep.tasks.references.axes
    model = model_for(model, axes)
    data = None if X is None else _laid_out_as(as_dataset(X, y, axes), axes)
    if model.is_number != sweep.numeric:
        raise InputError(
            f"These features are of {'one number' if sweep.numeric else 'classes'}, and model is "
            "not. Pass the model that they were extracted with, with the same readout."
        )
    if data is not None:
        check_extent(model.metrics, data)
    if baseline is None and settings["baseline"] == "paired":
        raise InputError(
            "These features were set against each example's own baseline. Pass those for this "
            "trial too, as baseline= with the shape (examples, baselines, *input)."
        )
    ungrouped = sweep.numeric and sweep.tasks.labels.tolist() == [EVERYONE]
    if sweep.tasks.mode == "example":
        tasks = _renewed(sweep, model, data, baseline, seed)
        figures = _on_new_baselines(sweep, model, tasks, seed)
    elif data is None or not len(data) or (data.y is None and not ungrouped):
        raise InputError("evaluate needs examples and their labels. Pass y, or a Dataset with it.")
    else:
        data = labelled(model, data, "mean", settings.get("cuts"))
        figures = _on_other_examples(sweep, model, data, baseline, seed)

    rows = np.arange(len(sweep.found.lps)).repeat(len(_TRIALS))
    gate, inputs = np.resize(_TRIALS, (len(rows), 2)).T
    columns = {"gate": gate, "inputs": inputs, "area": sweep.found.figures["area"][rows]}
    return pd.DataFrame(sweep.keys(rows) | columns | figures)


def _trials(sweep: Index, task: int, cost: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """The rows of a task that have a feature, and what is kept in each of their trials (n, D)."""
    rows = sweep.rows_of(np.array([task]))
    rows = rows[sweep.found.present[rows]]
    gates = sweep.gates(rows)
    chance = _random_gates(gates @ cost, cost, seed)
    gates = sweep.input_gates(np.array([task]), gates)
    chance = sweep.input_gates(np.array([task]), chance)
    kept = np.stack([gates, 1 - gates, chance, 1 - chance], axis=1)
    return rows, kept.reshape(-1, sweep.tasks.inputs)


def _extremes(sweep: Index, task: int) -> np.ndarray:
    """The least and the most that gates can keep (2, D). An effect lies between the two."""
    movable = sweep.input_gates(np.array([task]), np.ones((1, sweep.size)))[0]
    if sweep.question == "necessary":
        return np.stack([1 - movable, np.ones_like(movable)])
    return np.stack([np.zeros_like(movable), movable])


def _on_other_examples(
    sweep: Index, model: Model, data: Dataset, baseline: Any, seed: int
) -> dict[str, np.ndarray]:
    tasks = sweep.tasks
    if isinstance(baseline, str) and baseline == "mean" and len(data) == 1:
        raise InputError(_OWN_MEAN)
    if baseline is not None:
        baselines = plan(model, data, "mean", tasks.labels, baseline, tasks.gate_map, seed)[1]
        tasks = replace(tasks, baselines=baselines)
    class_numbers(model, np.delete(np.asarray(data.y), control_rows(data)))
    truth = pd.Index(tasks.labels).get_indexer(data.y)
    table = np.full((len(sweep.found.lps), len(_TRIALS), 4), np.nan)
    shuffled = np.random.default_rng(seed).permutation(len(data))
    for task, label in enumerate(tasks.label_numbers(slice(None))):
        cost = tasks.gate_map.cost(sweep.ends(np.array([task])).spread)[0]
        rows, gates = _trials(sweep, task, cost, seed)
        own = truth == label
        others = shuffled[~own[shuffled]][: most_others(len(data), len(tasks))]
        tried = np.union1d(np.flatnonzero(own), others)
        trials = np.r_[gates, _extremes(sweep, task)] if sweep.numeric else gates
        means = _try(model, tasks, label, trials, data, tried, own[tried])
        if sweep.numeric:
            shut, opened = means[-2:, 0]
            means[:, 1] = (means[:, 0] - shut) / np.where(opened != shut, opened - shut, np.nan)
        table[rows] = means[: len(gates)].reshape(-1, *table.shape[1:])
    names = _OF_NUMBERS if sweep.numeric else _OF_CLASSES
    return dict(zip(names, table.reshape(-1, 4).T, strict=True))


def _try(
    model: Model,
    tasks: Tasks,
    label: int,
    gates: np.ndarray,
    data: Dataset,
    tried: np.ndarray,
    own: np.ndarray,
) -> np.ndarray:
    """Two figures for each of a label's gates, as means over its `own` rows and the others."""
    gates, copies = gates.astype(np.float32), tasks.baselines.per_example
    counts = np.zeros(2)
    number, sums = class_numbers(model, tasks.labels[[label]]), np.zeros((len(gates), 2, 2))
    for place, values in finite_chunks(data if len(tried) == len(data) else data[tried], copies):
        examples = values.reshape(len(values), -1)
        reference, baseline = tasks.baselines.of_cohort(examples, label, tried[place])
        wanted = own[place].repeat(copies)
        sides = np.c_[wanted, ~wanted].astype(float)
        if copies > 1:
            sides[_is_itself(reference, baseline)] = 0
        counts += sides.sum(axis=0)
        baseline = tasks.gate_map.confined(reference, baseline).astype(np.float32)
        change = np.subtract(reference, baseline, dtype=np.float32)
        for y, total in zip(_outputs(model, gates, baseline, change), sums, strict=True):
            total += (y.T if model.is_number else _per_pair(y[None], number, wanted)[:, 0]) @ sides
    return sums / np.where(counts > 0, counts, np.nan)


def _is_itself(reference: np.ndarray, baseline: np.ndarray) -> np.ndarray:
    """Whether each baseline (…, D) is its own reference, to the digits that float32 keeps."""
    return (reference.astype(np.float32) == baseline.astype(np.float32)).all(axis=-1)


def _outputs(
    model: Model, gates: np.ndarray, baseline: np.ndarray, change: np.ndarray
) -> Iterator[np.ndarray]:
    """The network's outputs at baseline + gate × change, for each gate in turn.

    A feature moves few inputs off the baseline, and its removal few off the reference. So only
    those pass through a first dense layer.
    """
    if not model.split:
        yield from (model.forward(baseline + gate * change) for gate in gates)
        return
    layer, rest = model.split
    kernel, bias = (np.asarray(layer.weights[name], np.float32) for name in ("kernel", "bias"))
    shut = baseline @ kernel + bias
    ends = shut, shut + change @ kernel
    for gate in gates:
        nearer = int(gate.mean() > 0.5)
        moved = np.flatnonzero(gate != nearer)
        step = (gate[moved] - nearer) * change[:, moved]
        yield rest.forward(ends[nearer] + step @ kernel[moved])


def _per_pair(logits: np.ndarray, label: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Whether each pair has the label, and its cross-entropy; shape (2, n, P)."""
    loss = cross_entropy(np.where(wanted, 1, -1) * log_odds(logits, label).value)
    return np.stack([lead(logits, label).value > 0, loss])


def _renewed(sweep: Index, model: Model, data: Dataset | None, baseline: Any, seed: int) -> Tasks:
    """The same examples against new baselines. A named one is taken from `data`, if given."""
    tasks, name = sweep.tasks, sweep.tasks.baselines.name
    if baseline is None and name != "shuffle" and (data is None or name not in _POOLED):
        raise InputError(
            f"Each example has a gate of its own, which evaluate tries on new baselines. Pass "
            f'baseline=, such as "shuffle" or a stack of other inputs; these were against {name!r}.'
        )
    baseline = name if baseline is None else baseline
    if data is None and isinstance(baseline, str) and baseline == "mean":
        raise InputError(_OWN_MEAN)
    pooled = data is not None and isinstance(baseline, str) and baseline in _POOLED
    source = labelled(model, data, "example") if data is not None and pooled else tasks.references
    if tasks.seen is not None and is_paired(baseline, tasks.references.axes, len(tasks.seen)):
        baseline = np.asarray(baseline)[pd.Index(tasks.seen).get_indexer(tasks.references.ids)]
    # Far from any seed that `extract` is given, so that shuffles are fresh.
    fresh = seed + 2**40
    baselines = plan(model, source, "example", tasks.labels, baseline, tasks.gate_map, fresh)[1]
    return replace(tasks, baselines=baselines)


def _on_new_baselines(sweep: Index, model: Model, tasks: Tasks, seed: int) -> dict[str, np.ndarray]:
    names = ("output", "kept") if sweep.numeric else ("own_share", "cross_entropy")
    table = np.full((len(sweep.found.lps), len(_TRIALS), 3), np.nan)
    for run, pairs in _pairs_with_others(model, tasks):
        costs = tasks.gate_map.cost(sweep.ends(run).spread)
        trials = [_trials(sweep, task, cost, seed) for task, cost in zip(run, costs, strict=True)]
        rows, kept = map(np.concatenate, zip(*trials, strict=True))
        if not len(rows):
            continue
        task, place = np.divmod(rows.repeat(len(_TRIALS)), len(sweep.epsilons))
        with np.errstate(over="ignore", invalid="ignore"):
            problem = bounded = pose(NumpyBackend(model), sweep.target, pairs, _EACH_INPUT)
            if tasks.gate_map.direction:
                permitted = sweep.tasks.permitted(run)
                ends = tasks.gate_map.one_sided(pairs.reference, pairs.baseline, permitted)
                one_sided = pairs._replace(reference=ends[0], baseline=ends[1])
                bounded = pose(NumpyBackend(model), sweep.target, one_sided, _EACH_INPUT)
            target = bounded.target
            batch = bounded.batch(np.searchsorted(run, task), sweep.epsilons[place])
            outputs = problem.outputs(batch.task, 1 - kept if target.removes else kept)
            holds = batch.margin(target.achieved(batch.task, outputs).value) >= -TOLERANCE / 100
            if sweep.numeric:
                figures = [target.figures(batch.task, outputs)[name] for name in names]
            else:
                figures = [*_per_pair(outputs, pairs.label[batch.task], pairs.wanted).mean(axis=2)]
        table[rows] = np.stack([*figures, holds], axis=1).reshape(len(rows), len(_TRIALS), 3)
    first, second, holds = table.reshape(-1, 3).T
    return dict(zip((*names, "holds"), (first, second, holds == 1), strict=True))


def _pairs_with_others(model: Model, tasks: Tasks) -> Iterator[tuple[np.ndarray, Pairs]]:
    """Runs of tasks with their pairs, less those that would set an example against itself."""
    tasks = replace(tasks, gate_map=replace(tasks.gate_map, direction=None))
    unconfined = replace(tasks, gate_map=_EACH_INPUT)
    untried = []
    for run in tasks.runs(_VALUES_AT_ONCE):
        if not isinstance(tasks.baselines, Baselines):
            yield run, tasks.pairs(model, run)
            continue
        itself = _is_itself(*unconfined.ends(run))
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


def _random_gates(areas: np.ndarray, cost: np.ndarray, seed: int) -> np.ndarray:
    """Gates opened in a random order until they have each area."""
    order = np.random.default_rng(seed).permutation(np.flatnonzero(cost > 0))
    gates = np.zeros((len(areas), len(cost)))
    gates[:, order] = np.clip(1 + (areas[:, None] - cost[order].cumsum()) / cost[order], 0, 1)
    return gates


def _laid_out_as(data: Dataset, axes: Axes) -> Dataset:
    """The examples with their inputs in the order of the result's, which gates rely on."""
    data = with_columns(data, axes)
    if data.axes.keys() == axes.keys():
        data = data.transpose(*axes) if list(data.axes) != list(axes) else data
        for name, values in axes.items():
            given = data.axes[name]
            unnamed = any(np.array_equal(v, np.arange(len(v))) for v in (given, values))
            if not unnamed and not np.array_equal(given, values):
                raise InputError(
                    f"X has the {name} {listing(given)}, but the features were extracted with "
                    f"{listing(values)}. Give the same, in the same order."
                )
    if not fits(shape_of(data.axes), shape_of(axes)):
        raise InputError(
            f"One example of X has the shape {shape_of(data.axes)}, but the features were "
            f"extracted from inputs of shape {shape_of(axes)}. Lay out both alike."
        )
    return data
