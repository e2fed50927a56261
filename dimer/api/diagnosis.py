"""Whether a model beats chance, as a whole and for each label."""

from typing import Any

import numpy as np
import pandas as pd

from dimer.data.alleles import is_variants
from dimer.data.control import CONTROL, has_control
from dimer.data.dataset import Dataset
from dimer.data.extent import check_extent
from dimer.data.skill import auc, balanced_accuracy, duels, ranks, rivals
from dimer.data.stores.rows import subset
from dimer.errors import InputError, warn
from dimer.network import Model
from dimer.network.backend import Backend
from dimer.problem.labels import class_numbers, cuts_of, outputs_of

_FEWEST_EXAMPLES = 20
_FIRST_SAMPLE = 64
_SAMPLE = 2000
# For each label: a first sample, the AUC on it that clears the label, and the sample for doubts.
_FIRST_OF_LABEL = 12
_CLEAR_AUC = 0.9
_MOST_OF_LABEL = 300
_LEVEL = 0.05
_Z = 1.645
# On the scale of a correlation, which is 2·AUC − 1: what is next to nothing, and what is of use.
_NEGLIGIBLE = 0.1
_USEFUL = 0.4
_CAUSES = (
    "The usual causes are the scaling of X (0–1, 0–255, z-scores), its axis order, and the class "
    "order in classes=."
)


def has_signal(backend: Backend, data: Dataset, required: bool, mode: str) -> bool:
    """Whether to give features. Where the model is in doubt, this warns.

    A model from `train` was tested on examples that it never saw. Any other is judged on the data.
    """
    if not isinstance(required, bool | np.bool_):
        raise InputError(f"require_signal={required!r} must be True or False.")
    model = backend.model
    check_extent(model.metrics, data)
    if not required:
        return True
    p_value = model.metrics.get("signal_p_value")
    if p_value is not None and not p_value < _LEVEL:
        doubt = f"The model is not shown to beat chance on unseen examples (p = {p_value:.2g})."
    elif is_variants(data):
        # Their y describes the variants, which the reference windows' outputs need not follow.
        return True
    elif model.is_number:
        doubt = _doubt_of_number(backend, data, excused=p_value is not None or mode == "example")
        if not doubt:
            return True
    else:
        evidence, unranked = _near_chance(backend, data)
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


def judged(backend: Backend, data: Dataset, mode: str) -> Model:
    """The model with this data's verdict on it, which then stands for every sample of the data."""
    model = backend.model
    signal = has_signal(backend, data, True, mode)
    verdict: dict[str, Any] = {"signal_p_value": 0.0 if signal else 1.0}
    if signal and len(model.classes) > 2 and "label_p_values" not in model.metrics:
        doubts = _doubts(backend, data)
        verdict["label_p_values"] = [float(label in doubts) for label in model.classes]
        verdict["confused_labels"] = [list(pair) for pair in doubts.items()]
    return model.replace(metrics=verdict | model.metrics)


def doubted_labels(
    backend: Backend, data: Dataset, labels: np.ndarray, mode: str, required: bool
) -> tuple[int, ...]:
    """The class numbers that get no feature. Among many labels, one can carry the whole test."""
    model = backend.model
    if not has_signal(backend, data, required, mode):
        return tuple(np.unique(class_numbers(model, labels)).tolist())
    if not required or model.is_number:
        return ()
    doubts = _doubts(backend, data)
    doubted = [label for label in labels.tolist() if label in doubts]
    if doubted:
        clauses = []
        for label in doubted[:4]:
            rival = "the rest" if doubts[label] is None else repr(doubts[label])
            clauses.append(f"{label!r} from {rival}")
        if len(doubted) > 4:
            clauses.append("…")
        warn(
            f"The model is not shown to tell {', '.join(clauses)}, so "
            "there is no feature for that (status no_signal). If two labels are one kind, merge "
            "them. To study this network all the same, pass require_signal=False."
        )
    return tuple(model.class_index(label) for label in doubted)


def _doubts(backend: Backend, data: Dataset) -> dict[Any, Any]:
    """Each label that is in doubt, with the rival that it is not told from; None for the rest."""
    model = backend.model
    confused = model.metrics.get("confused_labels", [])
    # `restrict` may have taken one of the two away.
    pairs = [pair for pair in confused if all(label in model.classes for label in pair)]
    doubts = dict(pairs)
    if "label_p_values" not in model.metrics:
        return _confused_on(backend, data) | doubts
    p_values = zip(model.classes, model.metrics["label_p_values"], strict=True)
    return {label: doubts.get(label) for label, p_value in p_values if p_value >= _LEVEL}


def _confused_on(backend: Backend, data: Dataset) -> dict[Any, Any]:
    """The labels that the data shows a model to be near chance on, each with that rival."""
    classes = backend.model.classes
    if data.y is None or is_variants(data) or len(classes) <= 2:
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
        duel = duels(_outputs_on(backend, data, rows), truth[rows])
        in_doubt &= duel.excess + 0.5 < _CLEAR_AUC
    confused = {}
    for label, rival in np.argwhere(in_doubt):
        if _is_nil(2 * duel.excess[label, rival], 2 * np.sqrt(duel.variance[label, rival])):
            confused[classes[label]] = classes[rival]
    return confused


def _outputs_on(backend: Backend, data: Dataset, rows: np.ndarray) -> np.ndarray:
    model = backend.model
    dtype = np.float64 if model.is_number and model.graph else np.float32
    sample = Dataset(subset(data.X, rows), ids=data.ids[rows], axes=data.axes)
    return outputs_of(backend, sample, dtype)


def _doubt_of_number(backend: Backend, data: Dataset, excused: bool) -> str:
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
        outputs = _outputs_on(backend, data, rows)[:, 0]
        both = np.column_stack([data.y[rows].astype(float), outputs])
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


def _near_chance(backend: Backend, data: Dataset) -> tuple[str, bool]:
    """What shows a classifier near chance on a sample, if anything; and if its ranking is too."""
    if data.y is None:
        return "", False
    model = backend.model
    known = np.flatnonzero(pd.Index(model.classes).get_indexer(data.y) >= 0)
    if len(known) < _FEWEST_EXAMPLES:
        return "", False
    order = np.random.default_rng(0).permutation(known)
    # A small sample clears most models; only doubtful ones pay for a large one.
    for size in (_FIRST_SAMPLE, _SAMPLE):
        rows = np.sort(order[:size])
        outputs = _outputs_on(backend, data, rows)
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
    if skill <= _NEGLIGIBLE:
        return evidence, False
    return "", False


def _is_nil(skill: float, error: float) -> bool:
    """Not shown to be more than next to nothing, and shown to be less than useful."""
    return bool(skill < max(_Z * error, _NEGLIGIBLE) and skill + _Z * error < _USEFUL)
