"""Figures of filters, units and their stimuli."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from dimer.data.axes import Axes, kind_of, spatial_axes
from dimer.data.dataset import Dataset
from dimer.errors import InputError, listing
from dimer.network import Model
from dimer.plots.axes import input_names
from dimer.plots.style import legend, new_figure, plain
from dimer.units.responses import examples

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MAX_PANELS = 144
_MOST_BARS = 10


def plot_selectivity(table: pd.DataFrame) -> "Figure":
    """Each label's best unit beside the controls, on the held-out examples of `selectivity`.

    Parameters
    ----------
    table : DataFrame
        What `selectivity` returns.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> from dimer.network import Builder
    >>> from dimer.units import selectivity
    >>> build = Builder((2,))
    >>> model = Model(build.graph(build.dense("input", np.eye(2), name="copy")))
    >>> X = np.random.default_rng(0).random((200, 2))
    >>> figure = plot_selectivity(selectivity(model, X, X[:, 1] > 0.7, layer="copy"))
    """
    best = table[table["best"]].sort_values("label", key=lambda labels: labels.astype(str))
    figure, panels = figure_of(1, 1, (max(5.5, 2.5 + 0.45 * len(best)), 3))
    marks = {
        "majority": "k_",
        "random_filter": "C7x",
        "template": "C1+",
        "held_out_accuracy": "C0o",
    }
    for column, mark in marks.items():
        name = "best unit" if column == "held_out_accuracy" else column.replace("_", " ")
        panels[0, 0].plot(best[column].to_numpy(), mark, label=name, markersize=8)
    names = [f"{plain(row.label)}\n({row.unit})" for row in best.itertuples()]
    panels[0, 0].set_xticks(range(len(best)), names, fontsize=8)
    panels[0, 0].set(
        xlabel="label (unit)", ylabel="held-out accuracy", xlim=(-0.5, len(best) - 0.5)
    )
    figure.legend(loc="outside right upper", frameon=False, reverse=True)
    return figure


def plot_histograms(table: pd.DataFrame) -> "Figure":
    """One panel for each unit of a table from `histograms`, with a line for each label.

    Parameters
    ----------
    table : DataFrame
        What `histograms` returns, or some units' rows of it.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> from dimer.network import Builder
    >>> from dimer.units import histograms
    >>> build = Builder((2,))
    >>> model = Model(build.graph(build.dense("input", np.eye(2), name="copy")))
    >>> X = np.random.default_rng(0).random((200, 2))
    >>> len(plot_histograms(histograms(model, X, X[:, 1] > 0.7, layer="copy")).axes)
    2
    """
    units = table.groupby("unit", sort=False)
    figure, panels = _wrapped(len(units), 4, (3.2, 2.4))
    for panel, (unit, rows) in zip(panels, units, strict=True):
        lines = {}
        for label, bins in rows.groupby("label", sort=False):
            edges = np.append(bins["left"], bins["right"].iloc[-1])
            lines[plain(label)] = panel.stairs(bins["count"], edges)
        panel.set(title=f"unit {unit}", xlabel="activation", yscale="symlog")
    panels[0].set_ylabel("examples")
    legend(figure, list(lines.values()), list(lines), loc="outside right upper")
    return figure


def plot_invariance(table: pd.DataFrame) -> "Figure":
    """One panel for each transform of a table from `invariance`: a few units, or the quartiles.

    Parameters
    ----------
    table : DataFrame
        What `invariance` returns. More than ten units are summed up by their quartiles.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> from dimer.network import Builder
    >>> from dimer.units import invariance
    >>> build = Builder((1, 4))
    >>> model = Model(build.graph(build.dense("input", [[0], [4], [1], [0]], name="site")))
    >>> peak = Dataset([[[0, 1, 0, 0]]], axes={"track": ["a"], "offset": [0, 50, 100, 150]})
    >>> plot_invariance(invariance(model, peak, layer="site")).axes[0].get_xlabel()
    'shift'
    """
    transforms = table.groupby("transform", sort=False)
    figure, panels = figure_of(
        1, len(transforms), (3 if len(transforms) > 1 else 5, 2.4), sharey=True
    )
    for panel, (name, rows) in zip(panels[0], transforms, strict=True):
        curves = rows.groupby(["amount", "unit"])["relative"].mean().unstack()
        if curves.shape[1] <= 10:
            panel.plot(curves, label=[f"unit {unit}" for unit in curves])
        else:
            low, middle, high = (curves.quantile(q, axis=1) for q in (0.25, 0.5, 0.75))
            panel.plot(middle, label="median unit")
            panel.fill_between(curves.index, low, high, alpha=0.25, label="middle half")
        panel.set_xlabel(name)
    panels[0, 0].set_ylabel("relative activation")
    handles, names = panels[0, 0].get_legend_handles_labels()
    figure.legend(handles, names, loc="outside right upper", frameon=False)
    return figure


def plot_stimuli(stimuli: Any, model: Model | None = None, *, titles: Any = None) -> "Figure":
    """Inputs side by side, such as those from `optimal_stimulus`.

    Parameters
    ----------
    stimuli : array or Dataset, shape (stimuli, ...)
    model : Model, optional
        Its input axes name the tracks and places. With it, one stimulus needs no first axis.
    titles : list, optional
        One for each stimulus.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> images = np.random.default_rng(0).random((2, 8, 8))
    >>> figure = plot_stimuli(images, titles=["unit 0", "unit 1"])
    """
    if model is not None and not isinstance(stimuli, Dataset):
        stimuli = np.reshape(stimuli, (-1, *model.input_shape))
        if model.input_axes is not None:
            shape = [len(coordinates) for coordinates in model.input_axes.values()]
            stimuli = Dataset(stimuli.reshape(-1, *shape), axes=model.input_axes)
    data = examples(stimuli)
    across = 12 if kind_of(data.axes) == "image" else 3
    figure, panels = _wrapped(len(data), across, _panel_size(data.axes, len(data)))
    for panel, stimulus in zip(panels, np.asarray(data.X), strict=True):
        _draw(panel, stimulus, data.axes)
    if titles is not None:
        for panel, title in zip(panels, titles, strict=False):
            panel.set_title(plain(title), fontsize=8)
    return figure


def plot_top_stimuli(table: pd.DataFrame, X: Any) -> "Figure":
    """One row for each unit of a table from `top_stimuli`, with the examples of X that it names.

    Parameters
    ----------
    table : DataFrame
        What `top_stimuli` returns, or some units' rows of it.
    X : array, DataFrame or Dataset, shape (examples, ...)
        The examples that `top_stimuli` was given. For DNA whose letters are not in the order
        ACGT, give a Dataset that names them.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> from dimer.network import Builder
    >>> from dimer.units import top_stimuli
    >>> build = Builder((2,))
    >>> model = Model(build.graph(build.dense("input", [[1], [-1]], name="gap")))
    >>> X = [[0, 1], [5, 2], [2, 1]]
    >>> len(plot_top_stimuli(top_stimuli(model, X, layer="gap", top=2), X).axes)
    2
    """
    data = examples(X)
    units = table.groupby("unit", sort=False)
    unknown = table["example"][~table["example"].isin(data.ids)]
    if len(unknown):
        raise InputError(f"X has no examples {listing(unknown)}. Give the X of `top_stimuli`.")
    figure, panels = figure_of(
        len(units), max(units.size(), default=0), _panel_size(data.axes, len(table))
    )
    for line, (unit, rows) in zip(panels, units, strict=True):
        stimuli = data.X[pd.Index(data.ids).get_indexer(rows["example"])]
        for panel, stimulus, row in zip(line, stimuli, rows.itertuples(), strict=False):
            _draw(panel, stimulus, data.axes)
            if kind_of(data.axes) != "image":
                panel.set_title(plain(f"{row.example} {getattr(row, 'label', '')}"), fontsize=8)
        line[0].set_ylabel(f"unit {unit}", fontsize=8)
    return figure


def _panel_size(axes: Axes, count: int) -> tuple[float, float]:
    side = 0.8 if count > 5 else 1.6
    return (side, side + 0.1) if kind_of(axes) == "image" else (3.4, 1.8)


def _draw(panel: Any, stimulus: np.ndarray, axes: Axes) -> None:
    spatial = spatial_axes(axes)
    names = list(axes)
    if not spatial:
        largest = np.argsort(-np.abs(stimulus.ravel()), kind="stable")[:_MOST_BARS][::-1]
        panel.barh(range(len(largest)), stimulus.ravel()[largest])
        panel.set_yticks(range(len(largest)), input_names(axes, largest), fontsize=7)
        return
    picture = np.moveaxis(stimulus.astype(float), spatial, range(len(spatial)))
    picture = picture.reshape(*picture.shape[: len(spatial)], -1)
    reach = np.abs(picture).max() or 1
    signed = picture.min() < 0
    colours = {
        "cmap": "RdBu_r" if signed else "Greys",
        "vmin": -reach if signed else 0,
        "vmax": reach,
    }
    if len(spatial) == 2:
        rgb = (picture / reach + 1) / 2 if signed else picture / reach
        panel.imshow(rgb if picture.shape[2] == 3 else picture.mean(axis=2), **colours)
        panel.set(xticks=[], yticks=[])
        return
    along = axes[names[spatial[0]]]
    rows = axes["track" if "track" in axes else "base"]
    along = along if along.dtype.kind in "iuf" else np.arange(len(along))
    step = (along[-1] - along[0]) / (len(along) - 1) if len(along) > 1 else 1
    extent = (along[0], along[-1] + step, picture.shape[1] - 0.5, -0.5)
    panel.imshow(picture.T, aspect="auto", extent=extent, interpolation="nearest", **colours)
    panel.set_yticks(range(len(rows)), [plain(name) for name in rows])
    panel.tick_params(labelsize=7)


def figure_of(
    rows: int, cols: int, size: tuple[float, float], **options: Any
) -> tuple["Figure", Any]:
    """A figure and its panels (rows, cols), each of this size, unless they are too many."""
    if not 0 < rows * cols <= MAX_PANELS:
        raise InputError(
            f"The figure would have {rows * cols:,} panels, and can have 1 to {MAX_PANELS}. "
            "Choose some of the units."
        )
    return new_figure(rows, cols, size=size, **options)


def _wrapped(count: int, across: int, size: tuple[float, float]) -> tuple["Figure", Any]:
    """A figure with `count` panels in rows of at most `across`."""
    rows = math.ceil(count / across)
    figure, panels = figure_of(rows, math.ceil(count / max(1, rows)), size)
    for spare in panels.flat[count:]:
        spare.remove()
    return figure, panels.flat[:count]
