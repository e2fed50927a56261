"""Taking the columns that a model reads from a table that holds others too."""

import numpy as np
import pandas as pd

from dimer.data.axes import Axes, has_named_columns
from dimer.data.dataset import Dataset
from dimer.data.stores.rows import StoredRows


def with_columns(data: Dataset, *wanted: Axes | None) -> Dataset:
    """The table without the columns that none of these axes name.

    Any other data is returned as it is, and so is a table that lacks one of those columns. The
    caller's own check then names what is missing.
    """
    if len(data.axes) != 1 or not has_named_columns(data.axes):
        return data
    [(axis, names)] = data.axes.items()
    used = np.zeros(len(names), bool)
    for axes in wanted:
        if axes is None or list(axes) != [axis] or not pd.Index(axes[axis]).isin(names).all():
            return data
        used |= pd.Index(names).isin(axes[axis])
    if used.all() or not used.any():
        return data
    columns = np.flatnonzero(used)
    X = data.X.columns(columns) if isinstance(data.X, StoredRows) else data.X.take(columns, axis=1)
    whole_mean = None if data.whole_mean is None else data.whole_mean[columns]
    return data.replace(X=X, axes={axis: names[columns]}, whole_mean=whole_mean)
