"""The columns of a wide table on which the nets that test for signal are trained.

The group lasso silences nearly all of 20,000 genes, but only after every step has paid for them.
So each fold's net leaves out the columns that show least sign of the labels in its own examples.
The model itself keeps all, which finds a signal in a few columns somewhat better.
"""

import numpy as np
import torch
from torch import nn

from dimer.data.dataset import Dataset
from dimer.data.stores.rows import chunks
from dimer.training.networks import Standardize
from dimer.training.resolution import Correlations
from dimer.training.scaling import deviations

COLUMNS = 2000
# The chosen columns are copied into memory, if they hold no more values than this.
_MOST_VALUES = 2**27


def is_worthwhile(data: Dataset) -> bool:
    """Whether the data is a table with columns to spare."""
    is_wide = data.X.shape[1:] > (COLUMNS,) and len(data.X.shape) == 2
    return is_wide and len(data) * COLUMNS <= _MOST_VALUES


def best_columns(data: Dataset, targets: np.ndarray, *, log: bool) -> np.ndarray:
    """The columns that go best with the targets (examples, any), as many for each of those."""
    correlations = Correlations(targets)
    for rows, values in deviations(data, log):
        correlations.add(rows, values)
    ranks = np.argsort(np.argsort(-correlations.squared_z(), axis=1), axis=1)
    return np.sort(np.argsort(ranks.min(axis=0), kind="stable")[:COLUMNS])


def narrowed(data: Dataset, columns: np.ndarray) -> Dataset:
    """The examples with these columns alone."""
    X = np.empty((len(data), len(columns)), np.float32)
    for rows, values in chunks(data.X):
        X[rows] = values[:, columns]
    return Dataset(X, data.y)


@torch.no_grad()
def widen(net: nn.Module, columns: np.ndarray, width: int) -> None:
    """Make a net of those columns take all, in place. The others get weights of 0."""

    def spread(values: torch.Tensor) -> torch.Tensor:
        wide = torch.zeros(*values.shape[:-1], width)
        wide[..., columns] = values
        return wide

    for layer in net.children():
        if isinstance(layer, Standardize):
            layer.factor = spread(layer.factor)
            layer.shift = spread(layer.shift)
        elif isinstance(layer, nn.Linear):
            layer.weight = nn.Parameter(spread(layer.weight))
            layer.in_features = width
            return
