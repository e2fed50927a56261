"""A result as pandas tables."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from dimer.data.axes import Axes, coordinates_of
from dimer.errors import InputError, check_choice
from dimer.problem.features import FIGURES, STATUSES, ragged
from dimer.problem.gates import TILED_AXES
from dimer.problem.variants import IDENTITY
from dimer.result import lookup
from dimer.solvers.records import pick, stack

if TYPE_CHECKING:
    from dimer.result.result import Result


class Kept(NamedTuple):
    """The kept inputs of some features: those with an open gate that differ from the baseline.

    Of a sequence in tiles, an input is a tile, and its reference, baseline and change are NaN.
    """

    row: np.ndarray
    input: np.ndarray
    reference: np.ndarray
    baseline: np.ndarray
    gate: np.ndarray
    score: np.ndarray
    area: np.ndarray
    change: np.ndarray  # what the gate does to the input


def keys(result: "Result") -> pd.DataFrame:
    """One row for each feature, which says whose it is."""
    rows = np.arange(len(result.tasks) * len(result.epsilons))
    task, place = np.divmod(rows, len(result.epsilons))
    labels = pd.Index(result.tasks.references.y)
    columns = {"label": labels[task], "epsilon": result.epsilons[place]}
    if result.mode == "example":
        columns["example"] = result.tasks.ids[task]
    return pd.DataFrame(columns)


def summary(result: "Result") -> pd.DataFrame:
    """One row for each feature, with its figures."""
    figures: dict[str, Any] = dict.fromkeys(FIGURES) | result.found.figures
    figures["status"] = pd.Index(list(STATUSES))[figures["status"]]
    if result.tasks.in_tiles:
        figures["n_features"] = figures["n_gates"]
    if result.tasks.gate_map.removes:
        figures["inputs"] = "removed"
    rows = np.arange(len(figures["area"]))
    if result.tasks.of_variants and result.info is not None:
        for name, column in result.info.filter(IDENTITY).items():
            figures[str(name)] = pd.Index(column).repeat(len(result.epsilons))
    return pd.DataFrame(lookup.key_columns(result, rows) | figures)


def shown_axes(result: "Result") -> Axes:
    """The axes on which tables and figures count inputs: the data's own, or the tiles' starts."""
    if not result.tasks.in_tiles:
        return result.axes
    return {"position": result.axes["position"][:: result.tasks.gate_map.tile]}


def kept_inputs(result: "Result") -> Iterator[Kept]:
    """Walk over the kept inputs, as numbered on `shown_axes`, in pieces of bounded size."""
    return _kept_tiles(result) if result.tasks.in_tiles else _kept_values(result)


def _kept_tiles(result: "Result") -> Iterator[Kept]:
    found = result.found
    for tasks in result.tasks.runs(lookup.VALUES_AT_ONCE, drawn=False):
        rows = lookup.rows_of(result, tasks)
        owner, entry = found.entries(rows)
        tile = found.number[entry]
        cost = result.tasks.costs(tasks)[owner // len(result.epsilons), tile]
        no_level = np.full(len(entry), np.nan)
        yield Kept(
            row=rows[owner],
            input=tile.astype(int),
            reference=no_level,
            baseline=no_level,
            gate=found.gate[entry],
            score=found.score[entry].astype(float),
            area=found.gate[entry] * cost,
            change=no_level,
        )


def _kept_values(result: "Result") -> Iterator[Kept]:
    found = result.found
    gate_map = result.tasks.gate_map
    for tasks, ends in lookup.blocks(result):
        rows = lookup.rows_of(result, tasks)
        owner, entry = found.entries(rows)
        inputs = found.number[entry]
        if gate_map.group is not None:
            member, inputs = _members(gate_map.group, inputs, owner)
            owner = owner[member]
            entry = entry[member]
        task = owner // len(result.epsilons)
        number = found.number[entry]
        gate = found.gate[entry]
        reference = ends.reference[task, inputs]
        baseline = ends.baseline[task, inputs]

        # A gate's cost is shared among its inputs by their distance from the baseline.
        spread = ends.spread[task, inputs]
        total = gate_map.to_gates(ends.spread)[task, number]
        share = np.divide(spread, total, out=np.zeros(len(spread)), where=spread > 0)
        kept = Kept(
            row=rows[owner],
            input=inputs,
            reference=reference,
            baseline=baseline,
            gate=gate,
            score=found.score[entry].astype(float),
            area=gate * gate_map.cost(ends.spread)[task, number] * share,
            change=gate_map.change(gate, reference, baseline),
        )
        yield kept if spread.all() else pick(kept, spread > 0)


def _members(
    group: np.ndarray, gates: np.ndarray, owner: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The inputs of these gates, by feature and then by input: whose each is, and its number."""
    member, place = ragged(np.bincount(group), gates)
    inputs = np.argsort(group, kind="stable")[place]
    order = np.argsort(owner[member] * len(group) + inputs, kind="stable")
    return member[order], inputs[order]


def features(result: "Result") -> pd.DataFrame:
    """One row for each kept input."""
    gate_map = result.tasks.gate_map
    kept = stack(list(kept_inputs(result)))
    columns = lookup.key_columns(result, kept.row) | _coordinates(result, kept.input)
    if result.tasks.in_tiles:
        return pd.DataFrame(columns | {"gate": kept.gate, "score": kept.score, "area": kept.area})
    columns["value"] = gate_map.gated(kept.gate, kept.reference, kept.baseline)
    for name in ("reference", "baseline", "gate", "score", "area"):
        columns[name] = getattr(kept, name)
    if gate_map.removes:
        columns["removed"] = -kept.change
    return pd.DataFrame(columns, copy=False)


def _coordinates(result: "Result", inputs: np.ndarray) -> dict[str, Any]:
    """The columns that say where these flat inputs are, and in which of the user's groups."""
    gate_map = result.tasks.gate_map
    axes = {name: pd.Index(values) for name, values in shown_axes(result).items()}
    columns = coordinates_of(axes, inputs)
    if result.tasks.in_tiles:
        columns["to"] = tile_ends(result)[inputs]
        columns["tile"] = inputs
    elif gate_map.tile:
        bins = {name: np.arange(len(values)) for name, values in axes.items()}
        columns["tile"] = coordinates_of(bins, inputs)[TILED_AXES[result.kind]] // gate_map.tile
    if gate_map.names is not None:
        gates = inputs if gate_map.group is None else gate_map.group[inputs]
        columns["group"] = pd.Index(gate_map.names)[gates]
    return columns


def tile_ends(result: "Result") -> np.ndarray:
    """The position that follows each tile of a sequence; if positions have names, its last."""
    positions = result.axes["position"]
    tile = result.tasks.gate_map.tile or 1
    last = positions[np.minimum(np.arange(0, len(positions), tile) + tile, len(positions)) - 1]
    return last + 1 if positions.dtype.kind in "iuf" else last


def matrix(result: "Result", values: str) -> pd.DataFrame:
    """A result of one ε as tasks × inputs."""
    check_choice("values", values, ("gate", "value", "change", "area"))
    if result.tasks.in_tiles and values in ("value", "change"):
        raise InputError(f'A tile has no single {values}. Ask for values="gate" or "area".')
    inputs = _input_index(shown_axes(result))
    table = np.zeros((len(result.tasks), len(inputs)))
    for kept in kept_inputs(result):
        table[kept.row, kept.input] = getattr(kept, "change" if values == "value" else values)
    if values == "value":
        # A value is the input with its gate shut, plus the change.
        for tasks, ends in lookup.blocks(result):
            table[tasks] += result.tasks.gate_map.gated(np.zeros(1), ends.reference, ends.baseline)
    table[~result.found.present] = np.nan
    index = pd.Index(result.keys[lookup.task_key(result)])
    return pd.DataFrame(table, index, inputs, copy=False)


def _input_index(axes: Axes) -> pd.Index:
    index = pd.MultiIndex.from_product(list(axes.values()), names=list(axes))
    return index if len(axes) > 1 else index.get_level_values(0)


def frequencies(results: Sequence["Result"], by_label: bool) -> pd.DataFrame:
    """How often each input is kept, over results of the same tasks and perhaps each label's.

    The features that are counted together are a pool: those of one task, or one label, at one ε.
    """
    first = results[0]
    size = first.tasks.inputs
    if by_label:
        pool = lookup.rows_of(first, first.tasks.label_numbers(slice(None)))
        # An example without a feature is not among its label's.
        totals = sum(np.bincount(pool, result.found.present) for result in results)
    else:
        pool = np.arange(len(first.found.present))
        # A run without a feature is a miss.
        totals = np.full(len(pool), len(results))

    parts = []
    for result in results:
        for kept in kept_inputs(result):
            each = {"frequency": 1, "mean_gate": kept.gate, "mean_change": kept.change}
            parts.append(pd.DataFrame(each).groupby(pool[kept.row] * size + kept.input).sum())
    sums = pd.concat(parts).groupby(level=0).sum()
    pools, inputs = np.divmod(sums.index.to_numpy(), size)

    distinct, first_rows = np.unique(pool, return_index=True)
    columns = lookup.key_columns(first, first_rows[np.searchsorted(distinct, pools)])
    if by_label:
        columns.pop("example", None)
    n = np.asarray(totals, int)[pools]
    means = {name: total.to_numpy() / n for name, total in sums.items()}
    if first.tasks.in_tiles:
        del means["mean_change"]
    return pd.DataFrame(columns | _coordinates(first, inputs) | means | {"n": n})
