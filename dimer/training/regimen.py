"""How long and how fast a net is trained, and under which penalties."""

import math
from dataclasses import dataclass, replace
from typing import Any

from dimer.data.dataset import Dataset
from dimer.errors import check_count, check_number
from dimer.training.architectures import NAMED, Architecture

# A fixed run takes this many steps on this many examples, and no fewer than its kind of data needs
# to settle. With more examples it is longer, and its group lasso fades as their noise does.
_STEPS, _EXAMPLES, _GROWTH = 160, 2400, 0.75
_FEWEST_STEPS = {"tracks": 140, "table": 250}
# A larger table has examples to spare for stopping early, and its rules may be slow to learn.
_SMALL_TABLE = 5000
# With fewer examples than this for each column, as in single cells, a net that stops early has
# fitted the noise of idle columns before it finds the few that matter.
_EXAMPLES_A_COLUMN = 30
# Under the group lasso, a linear model's loss creeps down long after its ranking has settled.
_SPARSE_EPOCHS = 25
_BATCHES = 16, 128


@dataclass(frozen=True)
class Regimen:
    """The defaults suit a net that stops early. `dimer.train` describes each field."""

    epochs: int = 100
    batch_size: int = 128
    learning_rate: float = 2e-3
    l1: float = 0.0
    l2: float = 0.0
    group_lasso: float = 0.0
    validation: float = 0.15
    patience: int = 8
    averages: bool = False
    mixup: bool = False
    # The learning rate falls to 0 over the second half of the epochs.
    anneal: bool = False
    progress: bool | None = False


_EARLY_STOPPING = Regimen(l1=1e-4, l2=1e-5)
# Where a few hundred genes choose the epoch, each seed stops elsewhere and gives another feature.
# So this run has a fixed length, and the penalties keep it from fitting noise.
_FIXED = Regimen(learning_rate=4e-3, l1=1e-4, l2=1e-5, group_lasso=0.012, validation=0, anneal=True)


def check_options(given: dict[str, Any]) -> None:
    """Refuse a value that no regimen can have."""
    for name, value in given.items():
        if name in ("epochs", "patience", "batch_size"):
            check_count(name, value)
        elif name in ("l1", "l2", "group_lasso", "learning_rate"):
            check_number(name, value, positive=name == "learning_rate")
        elif name == "validation":
            check_number(name, value, below=1)


def suits_fixed_run(data: Dataset) -> bool:
    """Whether such data gains by averages and a fixed run, at no cost in AUC."""
    small = data.kind == "table" and len(data) < _SMALL_TABLE
    return data.kind == "tracks" or small or _is_wide(data)


def _is_wide(data: Dataset) -> bool:
    return data.kind == "table" and len(data) < _EXAMPLES_A_COLUMN * math.prod(data.X.shape[1:])


def regimen_for(given: dict[str, Any], data: Dataset, architecture: Any) -> Regimen:
    """The options given, and for the others what suits this data and architecture."""
    examples, stops_early = len(data), "patience" in given or given.get("validation")
    # Nothing says how long a module of the user's needs.
    known = isinstance(architecture, Architecture)
    fixed = given["averages"] and known and suits_fixed_run(data) and not stops_early
    lasso = _FIXED.group_lasso * min(1, math.sqrt(_EXAMPLES / examples))
    regimen = replace(_FIXED, group_lasso=lasso) if fixed else _EARLY_STOPPING
    if not fixed and architecture == NAMED["linear"] and _is_wide(data):
        regimen = replace(regimen, group_lasso=lasso, epochs=_SPARSE_EPOCHS)
    regimen = replace(regimen, **given)
    examples = max(1, round(examples * (1 - regimen.validation)))
    size = examples // 32
    if fixed:
        steps = max(_FEWEST_STEPS[data.kind], round(_STEPS * (examples / _EXAMPLES) ** _GROWTH))
        size = examples * given["epochs"] // steps if "epochs" in given else _BATCHES[1]
    size = given.get("batch_size", min(max(size, _BATCHES[0]), _BATCHES[1]))
    if fixed and "epochs" not in given:
        regimen = replace(regimen, epochs=math.ceil(steps / math.ceil(examples / size)))
    return replace(regimen, batch_size=size)
