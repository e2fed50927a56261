"""What users give a Dataset, checked and in the forms that it keeps."""

from typing import Any

import h5py
import numpy as np
import pandas as pd

from dimer.data.axes import as_column
from dimer.data.means import Mean
from dimer.data.stores.rows import Rows, StoredRows, check_open, sparse_rows
from dimer.errors import InputError, listing


class _Same:
    """Stands for an argument that was left out, where None has a meaning of its own."""

    def __repr__(self) -> str:
        return "SAME"


SAME = _Same()


def per_example(name: str, values: Any, X: Rows) -> np.ndarray:
    """The argument `name`, once it is known to hold one value for each example of X."""
    column = as_column(values)
    if column.shape not in ((len(X),), (len(X), 1)):
        one_hot = column.ndim == 2 and len(column) == len(X)
        remedy = "For one-hot labels, pass y.argmax(axis=1)." if one_hot else ""
        raise InputError(
            f"X has the shape {X.shape} and {name} the shape {column.shape}. X needs the "
            f"examples on its first axis, and {name} one value for each. {remedy}".strip()
        )
    return column.reshape(-1)


def check_complete(name: str, column: np.ndarray) -> None:
    """Refuse a column with missing values."""
    missing = pd.isna(column)
    if missing.any():
        raise InputError(
            f"{name} is missing for {missing.sum():,} examples, first in row "
            f"{missing.argmax()}. Fill it in or leave those examples out."
        )


def as_ids(values: Any, X: Rows) -> np.ndarray:
    """A distinct name for each example of X."""
    ids = per_example("ids", values, X)
    check_complete("ids", ids)
    repeats = pd.Index(ids).duplicated()
    if repeats.any():
        repeated = pd.unique(ids[repeats])
        raise InputError(
            f"The ids {listing(repeated)} stand more than once. Give each example its "
            "own id (for a DataFrame, `reset_index(drop=True)` numbers them)."
        )
    return ids


def as_mean(values: Any, shape: tuple[int, ...]) -> Mean:
    """A mean input that the caller gave."""
    mean = np.array(values)
    if mean.shape != shape or mean.dtype.kind not in "biuf" or not np.isfinite(mean).all():
        raise InputError(
            f"whole_mean has the shape {mean.shape}, and one example {shape}. Give a finite number "
            "for each input."
        )
    return Mean.known(mean.astype(float))


def as_rows(X: Any) -> Rows:
    """Examples as an array of numbers, or as rows that are read when they are wanted."""
    if isinstance(X, pd.DataFrame):
        if saved := [name for name in X.columns if str(name).startswith("Unnamed: 0")]:
            raise InputError(
                f"The column {saved[0]!r} of X holds the row names of a saved table, and is no "
                "input. Read the file with index_col=0, or drop the column."
            )
        text = [name for name, kind in X.dtypes.items() if not pd.api.types.is_numeric_dtype(kind)]
        if text:
            raise InputError(
                f"The columns {listing(text)} of X are not numbers. Drop them, or move ids to the "
                "index and labels to y."
            )
        X = X.to_numpy(dtype=float, na_value=np.nan)
    elif hasattr(X, "detach"):
        X = X.detach().cpu().numpy()
    elif hasattr(X, "tocsr") or (hasattr(X, "to_memory") and hasattr(X, "format")):
        X = sparse_rows(X)
    elif isinstance(X, h5py.Group):
        check_open(X)
        raise InputError(f"X is an HDF5 group that holds {listing(X)}. Give one of its arrays.")
    elif isinstance(X, h5py.Dataset):
        X = StoredRows(X)
    try:
        rows = X if isinstance(X, StoredRows) else np.asarray(X)
        rows = np.asarray(rows, dtype=float) if rows.dtype == object else rows
    except (TypeError, ValueError) as error:
        raise InputError(f"X must be an array of numbers of one shape: {error}") from error
    if rows.dtype.kind not in "biuf":
        raise InputError(
            f"X holds {rows.dtype}, not numbers. Read DNA with dimer.genomics.read_sequences, and "
            "a saved dataset with dimer.load_dataset."
        )
    if rows.ndim < 2 or 0 in rows.shape[1:]:
        raise InputError(
            f"X has the shape {rows.shape}, but needs (examples, inputs…). For one example, pass "
            "X[None]."
        )
    return rows


def joined(values: pd.Series, ids: pd.Index) -> np.ndarray:
    """A Series in the order of the ids; by position only if its index says nothing."""
    if values.index.nlevels == 1 and values.index.inferred_type == "bytes":
        values = values.set_axis(pd.Index(as_column(values.index)))
    if values.index.equals(ids):
        return values.to_numpy()
    if values.index.is_unique and ids.isin(values.index).all():
        return values.loc[ids].to_numpy()
    if values.index.equals(pd.RangeIndex(len(ids))):
        return values.to_numpy()
    unmatched = ids[~ids.isin(values.index)].append(values.index[values.index.duplicated()])
    raise InputError(
        f"The {len(values):,} labels or values, for {listing(values.index, 3)}, do not hold "
        f"exactly one for the ids {listing(unmatched, 3)}. Index them by X's ids, or give "
        "them in X's order without ids. If X has the examples in its columns, transpose it."
    )
