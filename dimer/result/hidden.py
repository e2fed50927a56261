"""What the hidden units make of each feature, of its reference and of its baseline."""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd

from dimer.errors import InputError, listing, warn
from dimer.network import Model
from dimer.result.index import Index

MAX_ROWS = 50_000_000


def layers_that_fit(sweep: Index, model: Model) -> list[str]:
    """The hidden layers, less the widest for as long as the table would pass its limit."""
    layers = model.layer_names[:-1]
    widths = _widths(model, layers)
    rows = sweep.found.present.sum() * np.array([widths[widths <= w].sum() for w in widths])
    wide = [layer for layer, count in zip(layers, rows, strict=True) if count > MAX_ROWS]
    if 0 < len(wide) < len(layers):
        warn(
            f"With all layers the table would have {rows.max():,} rows, and the limit is "
            f"{MAX_ROWS:,}, so it leaves out the widest: {listing(wide)}. For one of those, use "
            "result.select(…).hidden_in(layer)."
        )
    return [layer for layer in layers if layer not in wide] or layers


def table(sweep: Index, model: Model, layers: Sequence[str]) -> pd.DataFrame:
    """One row for each feature and unit of these layers."""
    rows, widths = np.flatnonzero(sweep.found.present), _widths(model, layers)
    if (count := len(rows) * widths.sum()) > MAX_ROWS:
        raise InputError(
            f"The table would have {count:,} rows, and the limit is {MAX_ROWS:,}. Narrow it with "
            "result.select(…).hidden_in(layer)."
        )
    columns = {name: key.repeat(widths.sum()) for name, key in sweep.keys(rows).items()}
    layer = np.arange(len(layers)).repeat(widths)
    columns["layer"] = pd.Index(layers, dtype=str)[np.tile(layer, len(rows))]
    columns["unit"] = np.tile(np.arange(len(layer)) - (widths.cumsum() - widths)[layer], len(rows))
    values = _activations(sweep, model, layers, widths.sum()).reshape(3, -1)
    columns["activation"], columns["reference"], columns["baseline"] = values
    return pd.DataFrame(columns, copy=False)


def _widths(model: Model, layers: Sequence[str]) -> np.ndarray:
    return np.array([math.prod(model.until(layer).output_shape) for layer in layers], int)


def _activations(sweep: Index, model: Model, layers: Sequence[str], units: int) -> np.ndarray:
    """The layers on each feature, its reference and its baselines; shape (3, features, units)."""

    def mean(stacks: np.ndarray) -> np.ndarray:
        flat = stacks.reshape(-1, stacks.shape[2])
        outputs = np.hstack([model.forward(flat, layer) for layer in layers])
        return outputs.reshape(len(stacks), -1, units).mean(axis=1)

    present = sweep.found.present
    values = np.empty((3, present.sum(), units))
    place = present.cumsum() - 1
    for tasks, between in sweep.blocks(drawn=True) if values.size else ():
        references, baselines = between.reference[:, None], sweep.tasks.ends(tasks)[1]
        ends = np.stack(np.broadcast_arrays(mean(references), mean(baselines)))
        for rows in sweep.rows_of(tasks).reshape(len(tasks), -1).T:
            has = present[rows]
            gate = sweep.input_gates(tasks, np.nan_to_num(sweep.gates(rows)))[:, None]
            values[0, place[rows[has]]] = mean(sweep.gated(gate, references, baselines))[has]
            values[1:, place[rows[has]]] = ends[:, has]
    return values
