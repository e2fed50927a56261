"""How well a model does on examples that it was not trained on."""

from typing import TYPE_CHECKING

import numpy as np

from dimer.data.dataset import Dataset
from dimer.data.skill import auc, balanced_accuracy, class_scores, ranks
from dimer.training.splits import label_numbers

if TYPE_CHECKING:
    from dimer.network import Model

# The normal quantile of a 95% interval.
_Z = 1.959964


def measure(model: "Model", data: Dataset) -> dict[str, float]:
    """The figures that `train` reports of held-out examples."""
    figures = _of_classes(model, data) if model.classes else _of_numbers(model, data)
    return {"examples": len(data)} | {name: float(value) for name, value in figures.items()}


def _of_classes(model: "Model", data: Dataset) -> dict[str, float]:
    truth = label_numbers(data, model.classes)
    logits = model.logits(data).astype(float)
    losses = np.logaddexp.reduce(logits, axis=1) - logits[np.arange(len(truth)), truth]
    area, low, high = auc_interval(logits, truth)
    return {
        "auc": area,
        "auc_low": low,
        "auc_high": high,
        "accuracy": np.mean(logits.argmax(axis=1) == truth),
        "balanced_accuracy": balanced_accuracy(logits, truth),
        "cross_entropy": losses.mean(),
    }


def auc_interval(logits: np.ndarray, truth: np.ndarray) -> tuple[float, float, float]:
    """The mean over labels of the AUC of each against the rest, and its 95% interval.

    The variance is DeLong's, and the interval is taken on the logit scale.
    """
    present, counts = np.unique(truth, return_counts=True)
    if len(present) < 2:
        return np.nan, np.nan, np.nan
    scores = class_scores(logits)
    influence = np.zeros(len(truth))
    for label in present:
        own = truth == label
        overall = ranks(scores[:, label])
        for side, sign in ((own, 1), (~own, -1)):
            # The share of the other side that each example ranks above.
            above = (overall[side] - ranks(scores[side, label])) / (~side).sum()
            pairs = max(1, len(above) * (len(above) - 1))
            influence[side] += sign * (above - above.mean()) / np.sqrt(pairs)
    # Rounding takes off what sums of fractions leave beside an AUC of exactly 1.
    area = float(auc(logits, truth)[0][present].mean().round(12))
    error = np.linalg.norm(influence) / len(present)
    if not 0 < area < 1:
        # No pair is out of order, so there is no variance. But if a share of the pairs were, that
        # many separate pairs would all be in order this rarely.
        bound = 0.025 ** (1 / counts.min())
        return (area, bound, 1.0) if area else (area, 0.0, 1 - bound)
    if np.mean(counts < 2) >= 0.5:
        return area, 0.0, 1.0
    odds = area / (1 - area) * np.exp(np.array([-_Z, _Z]) * error / (area * (1 - area)))
    low, high = odds / (1 + odds)
    return area, low, high


def _of_numbers(model: "Model", data: Dataset) -> dict[str, float]:
    predicted = model.logits(data)[:, 0].astype(float)
    y = np.asarray(data.y, float)
    r = _correlation(predicted, y)
    with np.errstate(divide="ignore", invalid="ignore"):
        low, high = np.tanh(np.arctanh(r) + np.array([-_Z, _Z]) / np.sqrt(max(0, len(y) - 3)))
    return {
        "correlation": r,
        "correlation_low": low,
        "correlation_high": high,
        "rank_correlation": _correlation(ranks(predicted), ranks(y)),
        "rmse": np.sqrt(np.mean((predicted - y) ** 2)),
    }


def _correlation(a: np.ndarray, b: np.ndarray) -> float:
    return np.corrcoef(a, b)[0, 1] if np.ptp(a) and np.ptp(b) else np.nan
