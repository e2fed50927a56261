"""Labels as users give them: by name or by id, as categories, and with some missing."""

from typing import Any

import numpy as np
import pandas as pd

from dimer.errors import InputError, listing, warn

# Whole numbers with more values than this, and gaps between them, are counts and not classes.
_FEW_CODES = 20
_FLOATS = ("floating", "mixed-integer-float")
# A mark on the dtype, which NumPy keeps when an array is indexed, copied or pickled.
_CATEGORICAL = {"categorical": True}


def named_labels(info: pd.DataFrame | None, name: str) -> Any:
    """The labels in a column of `info`."""
    if info is None or name not in info:
        held = "there is none" if info is None else f"it has {listing(info, 20)}"
        raise InputError(
            f"y={name!r} must name a column of an AnnData's obs or of a Dataset's info, but "
            f"{held}. Name one of its columns, or give a label for each example."
        )
    return info[name].array


def is_categorical(y: Any) -> bool:
    """Whether labels are pandas' categories, or numbers that `keep_type` made of such."""
    dtype = getattr(y, "dtype", None)
    if isinstance(dtype, pd.CategoricalDtype):
        return True
    return getattr(dtype, "metadata", None) == _CATEGORICAL


def keep_type(labels: np.ndarray, given: Any) -> np.ndarray:
    """Labels without missing values, in the type that they had in pandas.

    NumPy turns whole numbers into floats where some are missing, and has no categories.
    """
    dtype = getattr(given, "dtype", None)
    if isinstance(dtype, pd.CategoricalDtype):
        dtype = dtype.categories.dtype
    dtype = getattr(dtype, "numpy_dtype", dtype)
    if not isinstance(dtype, np.dtype) or dtype.kind not in "biuf":
        return labels
    labels = labels.astype(dtype, copy=False)
    if is_categorical(given):
        return labels.view(np.dtype(dtype.str, metadata=_CATEGORICAL))
    return labels


def report_unlabelled(ids: np.ndarray, missing: np.ndarray) -> pd.DataFrame:
    """Warn of the examples that are left out for want of a label, and list them for `dropped`."""
    if missing.all():
        raise InputError(
            f"y is missing for all {len(ids):,} examples. Name another column, or check that the "
            "labels have the ids of X."
        )
    warn(
        f"{missing.sum():,} of {len(ids):,} examples have no label and are left out: "
        f"{listing(ids[missing], 3)}."
    )
    return pd.DataFrame({"name": ids[missing], "reason": "no label"})


def is_continuous(y: Any) -> bool:
    """Whether labels are measurements: floats, other than a few whole numbers that code classes.

    Categories name groups, whatever their values.

    Examples
    --------
    >>> is_continuous([0.3, -1.2, 2.0]), is_continuous([0.0, 1.0, 1.0]), is_continuous([3, 70])
    (True, False, False)
    """
    if y is None or is_categorical(y):
        return False
    y = np.ravel(y)
    if pd.api.types.infer_dtype(y) not in _FLOATS:
        return False
    values = np.unique(y[~pd.isna(y)].astype(float))
    if (values != values.round()).any():
        return True
    # Many classes are numbered without gaps, and each has several examples.
    numbered = len(values) <= len(y) / 2 and bool((np.diff(values) == 1).all())
    return len(values) > _FEW_CODES and not numbered
