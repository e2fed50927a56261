"""Which labels each filter carries: the single-filter performance of Tzach, Meir, Kanter et al."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from dimer.data.dataset import Dataset
from dimer.errors import InputError, check_choice, check_number, listing, require
from dimer.network import Model
from dimer.plots.style import plain
from dimer.training.splits import classes_of, label_numbers, split
from dimer.units.coding import fitted
from dimer.units.plots import figure_of
from dimer.units.responses import Units, examples, flat_pieces

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MAX_READOUT_VALUES = 2**30
_CLUSTER = "#1b6ca8"
_NOISE = "#e8a33d"


@dataclass(frozen=True, eq=False)
class FilterClusters:
    """What `filter_clusters` found.

    Attributes
    ----------
    summary : DataFrame
        One row for each ``layer``: ``filters``, ``probe_accuracy``, ``clusters_per_filter``,
        ``cluster_size``, ``noise`` (entries for each filter), ``evenness``, ``signal``,
        ``internal_noise``, ``external_noise`` and ``snr``.
    filters : DataFrame
        One row for each ``layer`` and ``filter``: its ``clusters`` of labels, and its ``noise``.
    matrices : dict of layer to array, shape (filters, labels, labels)
        Each filter's mean contribution to output j on the label i, over its largest entry.
    labels : list
        The order of the matrices' rows and columns.
    threshold : float
        As given to `filter_clusters`.
    """

    summary: pd.DataFrame
    filters: pd.DataFrame
    matrices: dict[str, np.ndarray]
    labels: list[Any]
    threshold: float

    def __repr__(self) -> str:
        return self.summary.round(3).to_string(index=False)

    def plot(self, layer: str | None = None, filters: Any = None) -> "Figure":
        """Draw filters' matrices: raw, thresholded, and permuted so that each cluster is a block.

        Parameters
        ----------
        layer : str, optional
            By default the last one analysed.
        filters : int or list of int, optional
            By default the first three.

        Returns
        -------
        matplotlib.figure.Figure

        Examples
        --------
        >>> from dimer.network import Builder
        >>> build = Builder((3,))
        >>> model = Model(build.graph(build.dense("input", np.eye(3), name="copy")))
        >>> y = np.arange(60) % 3
        >>> figure = filter_clusters(model, np.eye(3)[y], y, layer="copy").plot(filters=0)
        """
        return plot_clusters(self, layer, filters)


def filter_clusters(
    model: Model,
    X: Any,
    y: Any = None,
    *,
    layer: str | list[str],
    threshold: float = 0.3,
    holdout: Any = 0.25,
    seed: int = 0,
) -> FilterClusters:
    """Find the clusters of labels that each filter of a layer stands for.

    A new linear readout without a bias is fitted to the layer's frozen output. For each filter,
    entry (i, j) is what it adds to output j, on average over the held-out examples of label i. The
    entries above `threshold` times the largest are kept. Those in all-ones blocks on the diagonal
    are its clusters, and the others are noise. In a dense layer each unit counts as a filter.

    Parameters
    ----------
    model : Model
    X : array, DataFrame or Dataset, shape (examples, ...)
    y : array, shape (examples,), optional
        Any labels; they need not be the model's classes.
    layer : str or list of str
        Among ``model.layer_names``.
    threshold : float
        The share of a filter's largest entry above which an entry is kept.
    holdout : float, list of str, boolean mask or Dataset
        As in `dimer.training.split`.
    seed : int
        Chooses the held-out examples.

    Returns
    -------
    FilterClusters
        With a ``summary`` for each layer, the ``filters``' clusters, and their ``matrices``.

    Examples
    --------
    >>> from dimer.network import Builder
    >>> build = Builder((3,))
    >>> model = Model(build.graph(build.dense("input", np.eye(3), name="copy")))
    >>> y = np.arange(60) % 3
    >>> filter_clusters(model, np.eye(3)[y], y, layer="copy").filters.clusters.tolist()
    [[[0]], [[1]], [[2]]]
    """
    check_number("threshold", threshold, below=1)
    data = examples(X, y, model)
    names = list(layer) if isinstance(layer, list | tuple) and layer else [layer]
    layers = [Units(model, name, data=data) for name in names]  # type: ignore[arg-type]
    rest, held = split(data, holdout=holdout, seed=seed)
    labels = classes_of(rest)
    rest_targets = label_numbers(rest, labels)
    held_targets = label_numbers(held, labels)
    absent = [label for number, label in enumerate(labels) if number not in held_targets]
    _check_sizes(layers, len(rest), absent)
    summary = []
    filters = []
    matrices = {}
    for units in layers:
        readout = _readout(units, rest, rest_targets)
        matrices[units.layer], accuracy = _contributions(units, held, held_targets, readout)
        kept = matrices[units.layer] > threshold
        groups = cluster_numbers(kept)
        head = {"layer": units.layer, "filters": len(kept), "probe_accuracy": accuracy}
        summary.append(head | layer_statistics(kept, groups))
        filters.append(_filter_table(units.layer, kept, groups, labels))
    table = pd.concat(filters, ignore_index=True)
    return FilterClusters(pd.DataFrame(summary), table, matrices, labels, threshold)


def _check_sizes(layers: list[Units], count: int, absent: list[Any]) -> None:
    if absent:
        raise InputError(
            f"No example of the labels {listing(absent)} is held out, so their rows cannot be "
            "measured. Raise holdout, or leave those labels out."
        )
    widest = max(layers, key=lambda units: units.width)
    if count * widest.width > MAX_READOUT_VALUES:
        raise InputError(
            f"The readout of {widest.layer!r} would hold {count:,} × {widest.width:,} "
            f"activations, and the limit is {MAX_READOUT_VALUES:,}. Give at most "
            f"{MAX_READOUT_VALUES // widest.width:,} examples, or choose the layer after a pooling."
        )


def _readout(units: Units, data: Dataset, targets: np.ndarray) -> np.ndarray:
    """The weights (labels, width) of a softmax without a bias, up to a positive factor."""
    linear = require("sklearn.linear_model", "demo")
    features = np.empty((len(data), units.width), np.float32)
    for place, x in flat_pieces(data, units.width):
        features[place] = units.respond(x)
    # One factor for the whole layer makes the penalty independent of its units and its width.
    length = np.sqrt(np.einsum("ij,ij->i", features, features).mean(dtype=float))
    features *= 10 / length if length else 1
    softmax = linear.LogisticRegression(fit_intercept=False, tol=3e-4, max_iter=100)
    weights = fitted(softmax, features, targets).coef_
    return np.vstack([-weights, weights]) if len(weights) == 1 else weights


def _contributions(
    units: Units, data: Dataset, targets: np.ndarray, readout: np.ndarray
) -> tuple[np.ndarray, float]:
    """The scaled matrices (filters, labels, labels), and the readout's accuracy."""
    count = len(readout)
    sums = np.zeros((count, units.width))
    right = 0
    for place, x in flat_pieces(data, units.width):
        values = units.respond(x)
        sums += np.eye(count, dtype=values.dtype)[targets[place]].T @ values
        right += int(((values @ readout.T).argmax(axis=1) == targets[place]).sum())

    def by_filter(rows: np.ndarray) -> np.ndarray:
        return rows.reshape(count, -1, units.shape[-1]).transpose(2, 0, 1)

    matrices = by_filter(sums / np.bincount(targets)[:, None]) @ by_filter(readout).mT
    # A filter that adds to no output keeps no entry: dividing by its largest would flip signs.
    largest = matrices.max(axis=(1, 2), keepdims=True)
    return matrices / np.where(largest > 0, largest, np.inf), right / len(data)


def cluster_numbers(kept: np.ndarray) -> np.ndarray:
    """Each label's cluster (filters, labels), named by its first label; -1 if it is in none.

    In label order, a label whose diagonal entry is kept joins the first cluster with all of whose
    labels it is linked both ways, or else starts its own.
    """
    count, size = kept.shape[:2]
    linked = kept & kept.mT
    groups = np.full((count, size), -1)
    for label in range(size):
        possible = groups == np.arange(size)
        possible[:, label] = True
        filters, strangers = np.nonzero((groups >= 0) & ~linked[:, label])
        possible[filters, groups[filters, strangers]] = False
        groups[:, label] = np.where(kept[:, label, label], possible.argmax(axis=1), -1)
    return groups


def in_clusters(groups: np.ndarray) -> np.ndarray:
    """Which entries (filters, labels, labels) lie in a cluster's block."""
    return (groups[:, :, None] == groups[:, None]) & (groups[:, None] >= 0)


def layer_statistics(kept: np.ndarray, groups: np.ndarray) -> dict[str, float]:
    """A layer's figures, from the sum of its filters' thresholded matrices.

    The signal is that sum's mean on the diagonal. The internal noise is the mean of the clusters'
    entries off it, and the external noise the mean of the noise entries over the whole matrix.
    """
    count, size = groups.shape
    inside = in_clusters(groups)
    appearances = (groups >= 0).sum(axis=0)
    clusters = (groups == np.arange(size)).sum()
    members = appearances.sum()
    noise = (kept & ~inside).sum()
    signal = members / size
    external = noise / size**2
    internal = (inside.sum() - members) / (size * (size - 1))
    with np.errstate(divide="ignore", invalid="ignore"):
        return {
            "clusters_per_filter": clusters / count,
            "cluster_size": members / clusters,
            "noise": noise / count,
            "evenness": appearances.min() / appearances.max(),
            "signal": signal,
            "internal_noise": internal,
            "external_noise": external,
            "snr": signal / (internal + external),
        }


def _filter_table(
    layer: str, kept: np.ndarray, groups: np.ndarray, labels: list[Any]
) -> pd.DataFrame:
    clusters = [_clusters_of(row, labels) for row in groups]
    noise = (kept & ~in_clusters(groups)).sum(axis=(1, 2))
    return pd.DataFrame(
        {"layer": layer, "filter": range(len(kept)), "clusters": clusters, "noise": noise}
    )


def _clusters_of(groups: np.ndarray, labels: list[Any]) -> list[list[Any]]:
    """One filter's clusters, as lists of labels."""
    clusters = []
    for first in np.unique(groups[groups >= 0]):
        clusters.append([labels[number] for number in np.flatnonzero(groups == first)])
    return clusters


def plot_clusters(found: FilterClusters, layer: str | None = None, filters: Any = None) -> "Figure":
    """Filters' matrices: raw, thresholded, and permuted so that each cluster is one block.

    Parameters
    ----------
    found : FilterClusters
        What `filter_clusters` returns.
    layer : str, optional
        By default the last one analysed.
    filters : int or list of int, optional
        By default the first three.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> from dimer.network import Builder
    >>> build = Builder((3,))
    >>> model = Model(build.graph(build.dense("input", np.eye(3), name="copy")))
    >>> y = np.arange(60) % 3
    >>> figure = plot_clusters(filter_clusters(model, np.eye(3)[y], y, layer="copy"), filters=0)
    """
    from matplotlib.colors import ListedColormap

    layer = list(found.matrices)[-1] if layer is None else layer
    check_choice("layer", layer, found.matrices)
    count = len(found.matrices[layer])
    filters = list(range(min(3, count)) if filters is None else np.ravel(filters))
    if not filters or any(number not in range(count) for number in filters):
        raise InputError(f"filters=[{listing(filters)}] must be numbers from 0 to {count - 1}.")
    raw = found.matrices[layer][np.array(filters, int)]
    kept = raw > found.threshold
    groups = cluster_numbers(kept)
    # An entry is 0 if it is not kept, 1 if it is noise, and 2 if it is in a cluster.
    kinds = kept.astype(int) + in_clusters(groups)
    names = np.array([plain(label) for label in found.labels])
    colours = {"cmap": ListedColormap(["white", _NOISE, _CLUSTER]), "vmin": 0, "vmax": 2}
    figure, panels = figure_of(len(filters), 3, (2.8, 2.4))
    for n, (first, second, third) in enumerate(panels):
        order = np.where(groups[n] < 0, len(names), groups[n]).argsort(kind="stable")
        figure.colorbar(first.imshow(raw[n], cmap="RdBu_r", vmin=-1, vmax=1), shrink=0.8)
        second.imshow(kept[n], cmap="Greys", vmin=0, vmax=1)
        third.imshow(kinds[n][np.ix_(order, order)], **colours)
        if len(names) <= 20:
            for panel, ticks in ((first, names), (second, names), (third, names[order])):
                panel.set_xticks(range(len(names)), ticks, fontsize=8)
                panel.set_yticks(range(len(names)), ticks, fontsize=8)
        else:
            third.set(xticks=[], yticks=[])
        first.set_ylabel(f"{plain(layer)}, filter {filters[n]}\nlabel of the input")
    titles = ("contribution", f"above {found.threshold:g}", "clusters (blue)\nand noise (orange)")
    for top, bottom, title in zip(panels[0], panels[-1], titles, strict=True):
        top.set_title(title, fontsize=10)
        bottom.set_xlabel("output")
    return figure
