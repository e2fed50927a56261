"""How long and how fast a net is trained, and under which penalties."""

import math
from dataclasses import dataclass, replace
from typing import Any

from dimer.data.dataset import Dataset
from dimer.errors import check_count, check_number
from dimer.training.architectures import NAMED, Architecture

# A fixed run takes this many steps on this many examples, and no fewer than its kind of data needs
# to settle. With more examples it is longer, and its group lasso fades as their noise does.
_STEPS = 160
_EXAMPLES = 2400
_GROWTH = 0.75
_FEWEST_STEPS = {"tracks": 140, "table": 250}
# A larger table has examples to spare for stopping early, and its rules may be slow to learn.
_SMALL_TABLE = 5000
# With fewer examples than this for each column, as in single cells, a net that stops early has
# fitted the noise of idle columns before it finds the few that matter.
_EXAMPLES_A_COLUMN = 30
# Under the group lasso, a linear model's loss creeps down long after its ranking has settled.
_SPARSE_EPOCHS = 25
_SMALLEST_BATCH = 16
_LARGEST_BATCH = 128


@dataclass(frozen=True)
class Hyperparameters:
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
    # The averages of many examples count this many times as much as usual.
    emphasis: float = 1.0
    mixup: bool = False
    # The learning rate falls to 0 over the second half of the epochs.
    anneal: bool = False
    progress: bool | None = False


_EARLY_STOPPING = Hyperparameters(l1=1e-4, l2=1e-5)
# Where a few hundred genes choose the epoch, each seed stops elsewhere and gives another feature.
# So this run has a fixed length, and the penalties keep it from fitting noise.
_FIXED = Hyperparameters(
    learning_rate=4e-3, l1=1e-4, l2=1e-5, group_lasso=0.012, validation=0, anneal=True
)


def check_options(given: dict[str, Any]) -> None:
    """Refuse a value that no training can take."""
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


def hyperparameters_for(given: dict[str, Any], data: Dataset, architecture: Any) -> Hyperparameters:
    """The options given, and for the others what suits this data and architecture."""
    stops_early = "patience" in given or given.get("validation")
    # Nothing says how long a module of the user's needs.
    known = isinstance(architecture, Architecture)
    fixed = given["averages"] and known and suits_fixed_run(data) and not stops_early
    lasso = _FIXED.group_lasso * min(1, math.sqrt(_EXAMPLES / len(data)))
    if fixed:
        defaults = replace(_FIXED, group_lasso=lasso)
    elif architecture == NAMED["linear"] and _is_wide(data):
        defaults = replace(_EARLY_STOPPING, group_lasso=lasso, epochs=_SPARSE_EPOCHS)
    else:
        defaults = _EARLY_STOPPING
    settings = replace(defaults, **given)
    examples = max(1, round(len(data) * (1 - settings.validation)))
    if not fixed:
        return replace(settings, batch_size=given.get("batch_size", _batch_size(examples // 32)))

    # A fixed run has a number of steps, which settles the epochs or the batch size.
    steps = max(_FEWEST_STEPS[data.kind], round(_STEPS * (examples / _EXAMPLES) ** _GROWTH))
    if "epochs" in given:
        size = given.get("batch_size", _batch_size(examples * given["epochs"] // steps))
        return replace(settings, batch_size=size)
    size = given.get("batch_size", _LARGEST_BATCH)
    steps_per_epoch = math.ceil(examples / size)
    return replace(settings, batch_size=size, epochs=math.ceil(steps / steps_per_epoch))


def _batch_size(wanted: int) -> int:
    return min(max(wanted, _SMALLEST_BATCH), _LARGEST_BATCH)
