"""Whether a model beats chance, and warnings about features that are empty or missing."""

from typing import Any

import numpy as np
import pandas as pd

from dimer.data.control import CONTROL, has_control
from dimer.data.dataset import Dataset
from dimer.data.extent import check_extent
from dimer.data.skill import auc, balanced_accuracy, duels, ranks, rivals
from dimer.data.stores.rows import subset
from dimer.errors import InputError, listing, warn
from dimer.network import Model
from dimer.problem import features
from dimer.problem.baselines.choices import NAMES
from dimer.problem.tasks import class_numbers, cuts_of, outputs_of
from dimer.result import Sweep

_FEWEST_EXAMPLES, _FIRST_SAMPLE, _SAMPLE = 20, 64, 2000
# For each label: a first sample, the AUC on it that clears the label, and the sample for doubts.
_FIRST_OF_LABEL, _CLEAR_AUC, _MOST_OF_LABEL = 12, 0.9, 300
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
    check_extent(model.metrics, data)
    if not required:
        return True
    p_value = model.metrics.get("signal_p_value")
    if p_value is not None and not p_value < _LEVEL:
        doubt = f"The model is not shown to beat chance on unseen examples (p = {p_value:.2g})."
    elif model.is_number:
        doubt = _doubt_of_number(model, data, excused=p_value is not None or mode == "example")
        if not doubt:
            return True
    else:
        evidence, unranked = _near_chance(model, data)
        if not evidence:
            return True
        doubt = f"The model is near chance on this data: {evidence}."
        if p_value is not None or not unranked:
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
    signal = has_signal(model, data, True, mode)
    verdict: dict[str, Any] = {"signal_p_value": 0.0 if signal else 1.0}
    if signal and len(model.classes) > 2 and "label_p_values" not in model.metrics:
        doubts = _doubts(model, data)
        verdict["label_p_values"] = [float(label in doubts) for label in model.classes]
        verdict["confused_labels"] = [list(pair) for pair in doubts.items()]
    return model.replace(metrics=verdict | model.metrics)


def doubted_labels(
    model: Model, data: Dataset, labels: np.ndarray, signal: bool
) -> tuple[int, ...]:
    """The class numbers that get no feature. Among many labels, one can carry the whole test."""
    numbers = class_numbers(model, labels)
    if not signal:
        return tuple(np.unique(numbers).tolist())
    if model.is_number:
        return ()
    doubts = _doubts(model, data)
    doubted = [label for label in labels.tolist() if label in doubts]
    if doubted:
        clauses = []
        for label in doubted[:4]:
            rival = "the rest" if doubts[label] is None else repr(doubts[label])
            clauses.append(f"{label!r} from {rival}")
        warn(
            f"The model is not shown to tell {', '.join(clauses)}{', …' * (len(doubted) > 4)}, so "
            "there is no feature for that (status no_signal). If two labels are one kind, merge "
            "them. To study this network all the same, pass require_signal=False."
        )
    return tuple(model.class_index(label) for label in doubted)


def _doubts(model: Model, data: Dataset) -> dict[Any, Any]:
    """Each label that is in doubt, with the rival that it is not told from; None for the rest."""
    confused = model.metrics.get("confused_labels", [])
    # `restrict` may have taken one of the two away.
    pairs = [pair for pair in confused if all(label in model.classes for label in pair)]
    doubts = dict(pairs)
    if "label_p_values" not in model.metrics:
        return _confused_on(model, data) | doubts
    p_values = zip(model.classes, model.metrics["label_p_values"], strict=True)
    return {label: doubts.get(label) for label, p_value in p_values if p_value >= _LEVEL}


def _confused_on(model: Model, data: Dataset) -> dict[Any, Any]:
    """The labels that the data shows a model to be near chance on, each with that rival."""
    classes = model.classes
    if data.y is None or len(classes) <= 2:
        return {}
    truth = pd.Index(classes).get_indexer(data.y)
    sizes = np.bincount(truth[truth >= 0], minlength=len(classes))
    control = classes.index(CONTROL) if has_control(data) and CONTROL in classes else None
    enough = sizes >= _FEWEST_EXAMPLES
    in_doubt = rivals(sizes, control) & np.outer(enough, enough)
    if np.count_nonzero(sizes) <= 2:
        # Two labels were judged with the model as a whole.
        return {}

    order = np.random.default_rng(0).permutation(np.flatnonzero(truth >= 0))
    turn = pd.Series(order).groupby(truth[order]).cumcount().to_numpy()
    # A small sample clears most labels; only doubtful ones pay for a large one.
    for size in (_FIRST_OF_LABEL, _MOST_OF_LABEL):
        involved = in_doubt.any(axis=0) | in_doubt.any(axis=1)
        rows = np.sort(order[(turn < size) & involved[truth[order]]])
        if not len(rows):
            return {}
        duel = duels(_outputs_on(model, data, rows), truth[rows])
        in_doubt &= duel.excess + 0.5 < _CLEAR_AUC
    confused = {}
    for label, rival in zip(*np.nonzero(in_doubt), strict=True):
        if _is_nil(2 * duel.excess[label, rival], 2 * np.sqrt(duel.variance[label, rival])):
            confused[classes[label]] = classes[rival]
    return confused


def _outputs_on(model: Model, data: Dataset, rows: np.ndarray) -> np.ndarray:
    dtype = np.float64 if model.is_number and model.graph else np.float32
    sample = Dataset(subset(data.X, rows), ids=data.ids[rows], axes=data.axes)
    return outputs_of(model, sample, dtype)


def _doubt_of_number(model: Model, data: Dataset, excused: bool) -> str:
    """Why a model of one number gets no features on this data, if there is a reason.

    One that is `excused` and only near chance gets a warning instead. That is so where it passed
    on unseen examples, and for single examples: those are often the strongest, and among them no
    correlation is left to see.
    """
    if data.y is None or len(data) < _FEWEST_EXAMPLES or cuts_of(data.y) is None:
        return ""
    order = np.random.default_rng(0).permutation(len(data))
    for size in (_FIRST_SAMPLE, _SAMPLE):
        rows = np.sort(order[:size])
        both = np.column_stack([data.y[rows].astype(float), _outputs_on(model, data, rows)[:, 0]])
        correlation = np.nan_to_num(pd.DataFrame(ranks(both)).corr().iloc[0, 1])
        if correlation > 0.5:
            return ""
    error = len(rows) ** -0.5
    evidence = f"its rank correlation with y is {correlation:.2f}"
    if correlation + _Z * error < -_NEGLIGIBLE:
        return (
            f'The model runs against y: {evidence}, so "high" and "low" would be the wrong way '
            "round. Check the sign of y, such as the order of a fold change's two conditions."
        )
    if not _is_nil(correlation, error):
        return ""
    doubt = f"The model is near chance on this data: {evidence}. {_CAUSES}"
    if excused:
        warn(doubt)
        return ""
    return doubt


def _near_chance(model: Model, data: Dataset) -> tuple[str, bool]:
    """What shows a classifier near chance on a sample, if anything; and if its ranking is too."""
    if data.y is None:
        return "", False
    known = np.flatnonzero(pd.Index(model.classes).get_indexer(data.y) >= 0)
    if len(known) < _FEWEST_EXAMPLES:
        return "", False
    order = np.random.default_rng(0).permutation(known)
    # A small sample clears most models; only doubtful ones pay for a large one.
    for size in (_FIRST_SAMPLE, _SAMPLE):
        rows = np.sort(order[:size])
        outputs = _outputs_on(model, data, rows)
        truth = class_numbers(model, data.y[rows])
        labels, own = np.unique(truth, return_inverse=True)
        accuracy = balanced_accuracy(outputs, truth)
        chance = 1 / (len(labels) if len(labels) > 1 else outputs.shape[1])
        skill = (accuracy - chance) / (1 - chance)
        if skill > 0.5:
            return "", False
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
    others = [name for name in NAMES if name not in (tasks.baselines.name, "matched")]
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
    if tasks.gate_map.direction:
        side = "above" if tasks.gate_map.direction == "up" else "below"
        remedy += f" Only inputs {side} the baseline count here: try it without direction."
        if not sweep.numeric and sweep.question == "necessary":
            empty = f"Removing all inputs {side} the baseline does not lose the label for {{}}"
        elif tasks.mode != "example":
            misclassified[tasks.mode] = (
                f"The inputs {side} the baseline are together not enough for {{}}, so there is no "
                "feature (status reference_misclassified). Try the other direction, or none."
            )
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
