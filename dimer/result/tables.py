"""A sweep as pandas tables."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from dimer.data.axes import Axes, coordinates_of
from dimer.errors import check_choice
from dimer.problem.features import FIGURES, STATUSES, ragged
from dimer.result.index import Index


class Kept(NamedTuple):
    """The kept inputs of some features: those with an open gate that differ from the baseline."""

    row: np.ndarray
    input: np.ndarray
    reference: np.ndarray
    baseline: np.ndarray
    gate: np.ndarray
    score: np.ndarray
    area: np.ndarray
    change: np.ndarray  # what the gate does to the input


def summary(sweep: Index) -> pd.DataFrame:
    """One row for each feature."""
    figures: dict[str, Any] = dict.fromkeys(FIGURES) | sweep.found.figures
    if sweep.question == "necessary":
        figures["inputs"] = "removed"
    figures["status"] = pd.Index(list(STATUSES))[figures["status"]]
    return pd.DataFrame(sweep.keys(np.arange(len(figures["area"]))) | figures)


def kept_inputs(sweep: Index) -> Iterator[Kept]:
    """Walk over the kept inputs in pieces of bounded size."""
    found, gate_map = sweep.found, sweep.tasks.gate_map
    for tasks, ends in sweep.blocks():
        rows = sweep.rows_of(tasks)
        owner, entry = found.entries(rows)
        number = inputs = found.number[entry]
        if gate_map.group is not None:
            member, place = ragged(np.bincount(gate_map.group), number)
            inputs = np.argsort(gate_map.group, kind="stable")[place]
            order = np.argsort(owner[member] * len(gate_map.group) + inputs, kind="stable")
            inputs, member = inputs[order], member[order]
            owner, entry, number = owner[member], entry[member], number[member]
        task = owner // len(sweep.epsilons)
        # A gate's cost is shared among its inputs by their distance from the baseline.
        spread, total = ends.spread[task, inputs], gate_map.to_gates(ends.spread)[task, number]
        share = np.divide(spread, total, out=np.zeros(len(spread)), where=spread > 0)
        gate, reference = found.gate[entry], ends.reference[task, inputs]
        baseline = ends.baseline[task, inputs]
        score = found.score[entry].astype(float)
        area = gate * gate_map.cost(ends.spread)[task, number] * share
        change = gate * (reference - baseline) * (-1 if sweep.question == "necessary" else 1)
        kept = Kept(rows[owner], inputs, reference, baseline, gate, score, area, change)
        yield kept if spread.all() else Kept(*(values[spread > 0] for values in kept))


def features(sweep: Index) -> pd.DataFrame:
    """One row for each kept input."""
    kept = Kept(*map(np.concatenate, zip(*kept_inputs(sweep), strict=True)))
    columns = sweep.keys(kept.row) | places(sweep, kept.input)
    columns["value"] = sweep.gated(kept.gate, kept.reference, kept.baseline)
    for name in ("reference", "baseline", "gate", "score", "area"):
        columns[name] = getattr(kept, name)
    if sweep.question == "necessary":
        columns["removed"] = -kept.change
    return pd.DataFrame(columns, copy=False)


def places(sweep: Index, inputs: np.ndarray) -> dict[str, Any]:
    """The columns that say where these flat inputs are, and in which of the user's groups."""
    axes, gate_map = sweep.tasks.references.axes, sweep.tasks.gate_map
    columns = coordinates_of({name: pd.Index(values) for name, values in axes.items()}, inputs)
    if gate_map.names is not None:
        gates = inputs if gate_map.group is None else gate_map.group[inputs]
        columns["group"] = pd.Index(gate_map.names)[gates]
    return columns


def matrix(sweep: Index, values: str) -> pd.DataFrame:
    """A sweep of one ε as tasks × inputs."""
    check_choice("values", values, ("gate", "value", "change", "area"))
    references = sweep.tasks.references
    table = np.zeros((len(references), sweep.tasks.inputs))
    for kept in kept_inputs(sweep):
        table[kept.row, kept.input] = getattr(kept, "change" if values == "value" else values)
    if values == "value":
        for tasks, ends in sweep.blocks():
            table[tasks] += sweep.gated(np.zeros(1), ends.reference, ends.baseline)
    table[~sweep.found.present] = np.nan
    name = "example" if sweep.tasks.mode == "example" else "label"
    index = pd.Index(sweep.keys(np.arange(len(table)))[name], name=name)
    return pd.DataFrame(table, index, _input_index(references.axes), copy=False)


def _input_index(axes: Axes) -> pd.Index:
    index = pd.MultiIndex.from_product(list(axes.values()), names=list(axes))
    return index if len(axes) > 1 else index.get_level_values(0)


def frequencies(sweeps: Sequence[Index], by_label: bool) -> pd.DataFrame:
    """How often each input is kept, over sweeps of the same tasks and perhaps over each label's."""
    first = sweeps[0]
    size = first.tasks.inputs
    pool = first.tasks.label_numbers(slice(None)) if by_label else np.arange(len(first.tasks))
    cell = first.rows_of(pool)
    # A run without a feature is a miss, but an example without one is not among its label's.
    totals = sum(np.bincount(cell, sweep.found.present | (not by_label)) for sweep in sweeps)
    parts = [
        pd.DataFrame({"frequency": 1, "mean_gate": k.gate, "mean_change": k.change})
        .groupby(cell[k.row] * size + k.input)
        .sum()
        for sweep in sweeps
        for k in kept_inputs(sweep)
    ]
    sums = pd.concat(parts).groupby(level=0).sum()
    cells, inputs = np.divmod(sums.index.to_numpy(), size)
    distinct, first_rows = np.unique(cell, return_index=True)
    keys = first.keys(first_rows[np.searchsorted(distinct, cells)])
    if by_label:
        keys.pop("example", None)
    n = np.asarray(totals, int)[cells]
    figures = {name: total.to_numpy() / n for name, total in sums.items()}
    return pd.DataFrame(keys | places(first, inputs) | figures | {"n": n})
