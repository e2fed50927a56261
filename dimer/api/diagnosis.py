"""Whether a model beats chance, and warnings about features that are empty or missing."""

import numpy as np
import pandas as pd

from dimer.data.dataset import Dataset
from dimer.data.skill import auc, balanced_accuracy, ranks
from dimer.errors import InputError, listing, warn
from dimer.extraction import features
from dimer.extraction.baselines import NAMES
from dimer.extraction.tasks import class_numbers, cuts_of, outputs_of
from dimer.network import Model
from dimer.result import Sweep

_FEWEST_EXAMPLES, _FIRST_SAMPLE, _SAMPLE = 20, 64, 2000
_LEVEL, _Z = 0.05, 1.645
# On the scale of a correlation, which is 2·AUC − 1: what is next to nothing, and what is of use.
_NEGLIGIBLE, _USEFUL = 0.1, 0.4
_CAUSES = (
    "The usual causes are the scaling of X (0–1, 0–255, z-scores), its axis order, and the class "
    "order in classes=."
)


def has_signal(model: Model, data: Dataset, required: bool = True, mode: str = "mean") -> bool:
    """Whether to give features. Where the model is in doubt, this warns.

    A model from `train` was tested on examples that it never saw. Any other is judged on the data.
    """
    if not isinstance(required, bool | np.bool_):
        raise InputError(f"require_signal={required!r} must be True or False.")
    if not required:
        return True
    p_value = model.metrics.get("signal_p_value")
    if p_value is not None and not p_value < _LEVEL:
        doubt = f"The model is not shown to beat chance on unseen examples (p = {p_value:.2g})."
    else:
        evidence, unranked = _near_chance(model, data)
        if not evidence:
            return True
        doubt = f"The model is near chance on this data: {evidence}."
        # Single examples are often the strongest, and among those no correlation is left to see.
        if p_value is not None or not unranked or (model.is_number and mode == "example"):
            warn(f"{doubt} {_CAUSES}")
            return True
        doubt += f" {_CAUSES}"
    warn(
        f"{doubt} The data may hold no signal, so there are no features (status no_signal). To "
        "study this network all the same, pass require_signal=False."
    )
    return False


def judged(model: Model, data: Dataset, mode: str) -> Model:
    """The model with this data's verdict on it, which then stands for every sample of the data."""
    verdict = {"signal_p_value": 0.0 if has_signal(model, data, True, mode) else 1.0}
    return model.replace(metrics=verdict | model.metrics)


def doubted_labels(model: Model, labels: np.ndarray, signal: bool) -> tuple[int, ...]:
    """The class numbers that get no feature. Among many labels, one can carry the whole test."""
    numbers = class_numbers(model, labels)
    if not signal:
        return tuple(np.unique(numbers).tolist())
    each = np.array(model.metrics.get("label_p_values", np.zeros(numbers.max() + 1)), float)
    if (doubted := each[numbers] >= _LEVEL).any():
        warn(
            f"The model is not shown to tell {listing(labels[doubted])} from the rest on unseen "
            "examples, so there is no feature for that (status no_signal). To study it all the "
            "same, pass require_signal=False."
        )
    return tuple(numbers[doubted].tolist())


def _near_chance(model: Model, data: Dataset) -> tuple[str, bool]:
    """What shows the model near chance on a sample, if anything; and whether its ranking is too."""
    if data.y is None or (model.is_number and cuts_of(data.y) is None):
        return "", False
    known = np.flatnonzero(model.is_number | (pd.Index(model.classes).get_indexer(data.y) >= 0))
    if len(known) < _FEWEST_EXAMPLES:
        return "", False
    order = np.random.default_rng(0).permutation(known)
    dtype = np.float64 if model.is_number and model.graph else np.float32
    # A small sample clears most models; only doubtful ones pay for a large one.
    for size in (_FIRST_SAMPLE, _SAMPLE):
        rows = np.sort(order[:size])
        outputs = outputs_of(model, Dataset(data.X[rows], axes=data.axes), dtype)
        if model.is_number:
            both = ranks(np.column_stack([data.y[rows].astype(float), outputs[:, 0]]))
            skill = abs(np.nan_to_num(pd.DataFrame(both).corr().iloc[0, 1]))
        else:
            truth = class_numbers(model, data.y[rows])
            labels, own = np.unique(truth, return_inverse=True)
            accuracy = balanced_accuracy(outputs, truth)
            chance = 1 / (len(labels) if len(labels) > 1 else outputs.shape[1])
            skill = (accuracy - chance) / (1 - chance)
        if skill > 0.5:
            return "", False
    if model.is_number:
        unranked = _is_nil(skill, len(rows) ** -0.5)
        return f"its rank correlation with y is {skill:.2f}" * unranked, unranked
    evidence = f"its balanced accuracy is {accuracy:.0%}, and a guess gets {chance:.0%}"
    if len(labels) > 1:
        areas, covariance = auc(outputs[:, labels], own)
        area = np.nan_to_num(areas.mean())
        if _is_nil(2 * area - 1, 2 * np.sqrt(abs(covariance.mean()))):
            return f"its AUC is {area:.2f}, {evidence}", True
    return evidence * bool(skill <= _NEGLIGIBLE), False


def _is_nil(skill: float, error: float) -> bool:
    """Not shown to be more than next to nothing, and shown to be less than useful."""
    return bool(skill < max(_Z * error, _NEGLIGIBLE) and skill + _Z * error < _USEFUL)


def check_statuses(sweep: Sweep) -> None:
    """Warn of features that are empty or missing, and say what to try."""
    tasks, status = sweep.tasks, sweep.found.figures["status"]
    others = [name for name in NAMES if name != tasks.baselines.name]
    remedy = f"Try a smaller ε, or another baseline: {listing(others)}."
    if tasks.baselines.name == "mean" and len(tasks.labels) == 1:
        remedy += " If X holds only this label, so does its mean: pass all examples' mean instead."
    empty = "The baseline alone meets the bound for {}, so the feature is empty"
    if sweep.numeric:
        empty = "Within ε, there is no effect to lose for {}, so the feature is empty"
    elif sweep.question == "necessary":
        empty = "The baseline has the label too for {}, so no removal can lose it"
        remedy = 'Use a baseline that has another label, such as baseline="others".'
    misclassified = {
        "mean": "The network gives the average of {} another label, so there is no feature. That "
        'is usual with DNA and weak models: use reference="cohort" or reference="example".',
        "cohort": "On average the network gives the examples of {} another label, so there is no "
        'feature. Check the model, or use reference="example".',
    }
    messages = {
        features.BASELINE_SUFFICES: f"{empty} (status baseline_suffices). {remedy}",
        # Any real model gets some examples wrong, and the summary says which.
        features.MISCLASSIFIED: misclassified.get(tasks.mode),
        features.CONSTRAINTS_UNMET: "No gates were found for {} that meet both the bound and your "
        "constraints (status constraints_unmet). Loosen the constraints, or raise ε.",
    }
    for code, message in messages.items():
        affected = np.unique(np.flatnonzero(status == code) // len(sweep.epsilons))
        if message and len(affected):
            labels = tasks.labels[np.unique(tasks.label_numbers(affected))]
            who = f"label{'s' * (len(labels) > 1)} {listing(labels)}"
            count = f"{len(affected):,} example{'s' * (len(affected) > 1)} of "
            warn(message.replace("{}", count * (tasks.mode == "example") + who, 1))
