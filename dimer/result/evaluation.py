"""`Result.evaluate`: how gates do where they were not fitted."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from dimer.data.extent import check_extent
from dimer.errors import InputError, check_count
from dimer.network import Model
from dimer.network.backend import backend_for
from dimer.problem import variants
from dimer.problem.intake import model_for, take_in
from dimer.result import lookup
from dimer.result.new_baselines import on_new_baselines
from dimer.result.other_examples import on_other_examples
from dimer.result.trials import TRIALS

if TYPE_CHECKING:
    from dimer.result.result import Result


def evaluate(
    result: "Result", model: Model, X: Any, y: Any, baseline: Any, seed: int, batch_size: Any
) -> pd.DataFrame:
    """See `Result.evaluate`."""
    check_count("seed", seed, 0)
    if X is None:
        model = model_for(model, result.axes)
        data = None
    else:
        [model], data = take_in([model], X, y, result.axes)
    _check_same_kind(model, result.numeric)
    if data is not None:
        check_extent(model.metrics, data)
    if result.tasks.of_variants:
        variants.check_choices(result.mode, baseline)
    if baseline is None and result.settings["baseline"] == "paired":
        raise InputError(
            "These features were set against each example's own baseline. Pass those for this "
            "trial too, as baseline= with the shape (examples, baselines, *input)."
        )
    cap = result.settings.get("batch_size") if batch_size is None else batch_size
    backend = backend_for(model, None, cap).exact()
    if result.mode == "example":
        figures = on_new_baselines(result, backend, data, baseline, seed)
    else:
        figures = on_other_examples(result, backend, data, baseline, seed)

    area = result.found.figures["area"]
    rows = np.arange(len(area)).repeat(len(TRIALS))
    columns = {
        "gate": np.tile([trial.gate for trial in TRIALS], len(area)),
        "inputs": np.tile([trial.inputs for trial in TRIALS], len(area)),
        "area": area[rows],
    }
    return pd.DataFrame(lookup.key_columns(result, rows) | columns | figures)


def _check_same_kind(model: Model, numeric: bool) -> None:
    if model.is_number != numeric:
        raise InputError(
            f"These features are of {'one number' if numeric else 'classes'}, and model is "
            "not. Pass the model that they were extracted with, with the same readout."
        )
