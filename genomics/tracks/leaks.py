"""The refusal of genes that shaped a feature, on which a test would confirm even noise."""

from typing import Any

import numpy as np
import pandas as pd

from dimer.data import seen
from dimer.data.control import has_control, is_control
from dimer.data.dataset import Dataset
from dimer.errors import InputError, listing

# Examples count as copies where chance would give so many less often than this.
_CHANCE = 1e-6


def check_unseen(result: Any, test: Dataset) -> None:
    """Refuse examples that shaped the feature, its baseline or the model."""
    shaped = {
        "the feature": _extracted_from(result, test),
        "the model": seen.recorded(result.model and result.model.seen, test),
    }
    refuse_seen(shaped, test, "extract from")
    if _shaped_the_baseline(result, test):
        raise InputError(
            f"The {is_control(test.y).sum():,} unchanged genes to test on shaped the baseline, "
            "which was remembered from the whole dataset. Keep the unchanged genes in what you "
            "pass to extract, and choose the label with labels=."
        )


def refuse_seen(shaped: dict[str, np.ndarray], test: Dataset, step: str) -> None:
    """Refuse the examples that these masks mark as having shaped something in that step."""
    for what, mask in shaped.items():
        if mask.any():
            raise InputError(
                f"{mask.sum():,} of the {len(test):,} examples to test on shaped {what} "
                f"({listing(test.ids[mask], 3)}), so they would confirm even noise. Set some aside "
                "first, with `rest, unseen = dimer.training.split(data)`: train on the rest, "
                f"{step} the rest, and test on the unseen."
            )


def _shaped_the_baseline(result: Any, test: Dataset) -> bool:
    """Whether averages were set against the control of the dataset that `test` is a slice of.

    A single example's feature follows that example's own noise, beside which the baseline's is nil.
    """
    if result.mode == "example" or not has_control(test) or test.control_mean is None:
        return False
    baseline = result.baseline(result.labels[0])
    return bool(baseline.any()) and np.allclose(baseline, test.control_mean, rtol=1e-6, atol=0)


def _extracted_from(result: Any, test: Dataset) -> np.ndarray:
    """Which of the examples were passed to `extract`."""
    ids = result.seen
    if ids is None:
        ids = pd.unique(result.summary["example"]) if result.mode == "example" else []
    return among(ids, result.tasks.checksums, test)


def among(ids: Any, known: np.ndarray | None, test: Dataset) -> np.ndarray:
    """Which of the test's examples are among those with these ids and these checksums."""
    places = pd.Index(ids).get_indexer(test.ids)
    shared = places >= 0
    # An older file has no checksums. Its row numbers may be another array's, but that is unknown.
    if known is None:
        return shared
    checksums = seen.checksums(test)
    if shared.any():
        same_values = np.array_equal(known[places[shared]], checksums[shared])
        if same_values or not seen.has_row_numbers(test):
            return shared
    return _copies(known, checksums)


def _copies(known: np.ndarray, checksums: np.ndarray) -> np.ndarray:
    """The examples that are known ones under other ids, if chance does not explain them.

    Different genes can have the same values, as all without a peak do. By Good and Turing's
    estimate, a new gene equals one that is known just once as often as known ones come in pairs.
    """
    from scipy.stats import binom

    values, counts = np.unique(known, return_counts=True)
    copied = np.isin(checksums, values[counts == 1])
    pairs = (counts == 2).sum()
    # The number of pairs is itself a sample, so it is taken at the top of its range.
    rate = min(1, 2 * (pairs + 2 * np.sqrt(pairs) + 1) / len(known))
    distinct = len(np.unique(checksums[copied]))
    by_chance = binom.sf(distinct - 1, len(checksums), rate)
    return copied & (by_chance < _CHANCE)
