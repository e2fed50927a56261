"""What the hidden units make of each feature, of its reference and of its baseline."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from dimer.errors import InputError, check_choice, listing, warn
from dimer.network import Model
from dimer.result import lookup

if TYPE_CHECKING:
    from dimer.result.result import Result

MAX_ROWS = 50_000_000


def layers_that_fit(result: "Result") -> list[str]:
    """The hidden layers, less the widest for as long as the table would pass its limit."""
    model = lookup.model_of(result)
    layers = model.layer_names[:-1]
    widths = _widths(model, layers)
    # For each layer, the table's length with that layer and all that are no wider.
    rows = result.found.present.sum() * np.array([widths[widths <= w].sum() for w in widths])
    wide = [layer for layer, count in zip(layers, rows, strict=True) if count > MAX_ROWS]
    if len(wide) in (0, len(layers)):
        return list(layers)
    warn(
        f"With all layers the table would have {rows.max():,} rows, and the limit is "
        f"{MAX_ROWS:,}, so it leaves out the widest: {listing(wide)}. For one of those, use "
        "result.select(…).hidden_in(layer)."
    )
    return [layer for layer in layers if layer not in wide]


def table(result: "Result", layers: str | Sequence[str]) -> pd.DataFrame:
    """One row for each feature and unit of these layers."""
    model = lookup.model_of(result)
    layers = [layers] if isinstance(layers, str) else list(layers)
    for name in layers:
        check_choice("layers", name, model.layer_names)
    rows = np.flatnonzero(result.found.present)
    widths = _widths(model, layers)
    units = widths.sum()
    if len(rows) * units > MAX_ROWS:
        raise InputError(
            f"The table would have {len(rows) * units:,} rows, and the limit is {MAX_ROWS:,}. "
            "Narrow it with result.select(…).hidden_in(layer)."
        )
    keys = lookup.key_columns(result, rows)
    columns: dict[str, Any] = {name: key.repeat(units) for name, key in keys.items()}
    layer = np.arange(len(layers)).repeat(widths)
    first_unit = widths.cumsum() - widths
    columns["layer"] = pd.Index(layers, dtype=str)[np.tile(layer, len(rows))]
    columns["unit"] = np.tile(np.arange(units) - first_unit[layer], len(rows))
    for name, values in _activations(result, model, layers, units).items():
        columns[name] = values.ravel()
    return pd.DataFrame(columns, copy=False)


def _widths(model: Model, layers: Sequence[str]) -> np.ndarray:
    return np.array([math.prod(model.until(layer).output_shape) for layer in layers], int)


def _activations(
    result: "Result", model: Model, layers: Sequence[str], units: int
) -> dict[str, np.ndarray]:
    """The layers on each feature, its reference and its baselines; each (features, units)."""

    def mean_activation(stacks: np.ndarray) -> np.ndarray:
        flat = stacks.reshape(-1, stacks.shape[2])
        outputs = np.hstack([model.forward(flat, layer) for layer in layers])
        return outputs.reshape(len(stacks), -1, units).mean(axis=1)

    present = result.found.present
    shape = (present.sum(), units)
    columns = {name: np.empty(shape) for name in ("activation", "reference", "baseline")}
    if 0 in shape:
        return columns
    place = present.cumsum() - 1
    for tasks in result.tasks.runs(lookup.VALUES_AT_ONCE):
        references, baselines = result.tasks.ends(tasks)
        on_references = mean_activation(references)
        on_baselines = np.broadcast_to(mean_activation(baselines), on_references.shape)
        for slack in range(len(result.epsilons)):
            rows = lookup.rows_of(result, tasks, np.array([slack]))
            gate = lookup.input_gates(result, tasks, np.nan_to_num(lookup.gates(result, rows)))
            features = result.tasks.gate_map.gated(gate[:, None], references, baselines)
            has_feature = present[rows]
            filled = place[rows[has_feature]]
            columns["activation"][filled] = mean_activation(features)[has_feature]
            columns["reference"][filled] = on_references[has_feature]
            columns["baseline"][filled] = on_baselines[has_feature]
    return columns
