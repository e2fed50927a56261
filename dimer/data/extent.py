"""The range of the values that a model was trained on, and data that is on another scale."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from dimer.data.dataset import Dataset
from dimer.data.stores.rows import chunks, subset
from dimer.errors import InputError

_SAMPLE = 64
# Rounding can take a value this share of the range below zero.
_ROUNDING = 0.01
# Data is too small if it is this many times below the faintest example of the training data. A few
# examples may well be: averages of sparse peaks are.
_SMALLER = 5
_FEWEST_SMALL = 20


def extent_of(*parts: Dataset) -> dict[str, float]:
    """The `low`est and `high`est value, and the largest size of a value in the `faintest` row."""
    ends = np.concatenate([_ends(part.X) for part in parts if len(part)])
    faintest = np.abs(ends).max(axis=1).min()
    return {"low": float(ends.min()), "high": float(ends.max()), "faintest": float(faintest)}


def _ends(X: Any) -> np.ndarray:
    """Each example's least and greatest value; shape (examples, 2)."""
    pieces = []
    for _, values in chunks(X):
        rows = values.reshape(len(values), -1)
        pieces.append(np.column_stack([rows.min(axis=1), rows.max(axis=1)]))
    return np.concatenate(pieces).astype(float)


def check_extent(metrics: Mapping[str, Any], data: Dataset) -> None:
    """Refuse data of which most examples are far outside the range in a trained model's metrics.

    A few outliers are no sign of another scale, as coverage has a heavy tail.
    """
    trained = metrics.get("input_range")
    if trained is None or not len(data):
        return
    rows = np.unique(np.linspace(0, len(data) - 1, _SAMPLE, dtype=int))
    ends = _ends(subset(data.X, rows))
    # NaN and infinity are refused where the data is read, with their place.
    if not np.isfinite(ends).all():
        return
    cause = _likely_cause(ends, trained)
    if cause:
        raise InputError(
            f"The model was trained on values from {trained['low']:.3g} to {trained['high']:.3g}, "
            f"but a sample of X runs from {ends.min():.3g} to {ends.max():.3g}, so the model's "
            f"answers would mean nothing. {cause} Prepare X as the training data was, or train "
            'again. If this scale is meant, run del model.metrics["input_range"] first.'
        )


def _likely_cause(ends: np.ndarray, trained: Mapping[str, float]) -> str | None:
    """Why examples with these least and greatest values are out of range, if they are."""
    low = trained["low"]
    high = trained["high"]
    span = high - low
    least, greatest = np.median(ends, axis=0)
    if low >= 0 and least < -_ROUNDING * span:
        return "X is probably centred or scaled to z-scores, and the training data was not."
    if greatest > high + span:
        return "X probably holds raw counts or pixels, and the model saw their logs or a rescaling."
    if least < low - span:
        return "X is probably in other units, or was normalised in another way."
    if len(ends) >= _FEWEST_SMALL and 0 < np.abs(ends).max() < trained["faintest"] / _SMALLER:
        return "X probably holds logs or rescaled values, and the model saw raw counts or pixels."
    return None
