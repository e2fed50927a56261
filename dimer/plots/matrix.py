"""All features at one slack as a heat map, under each label's roll-up."""

import math
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from dimer.data.axes import Axes, shape_of
from dimer.plots import style
from dimer.plots.axes import distance_axis, input_names, inputs_along
from dimer.plots.choice import subject_names
from dimer.plots.notes import provenance, verb_of
from dimer.plots.sweep import MOST_LABELS
from dimer.result import lookup
from dimer.result.tables import kept_inputs, shown_axes

if TYPE_CHECKING:
    from dimer.result.result import Result

MOST_ROWS = 400
MOST_COLUMNS = 800
MOST_NAMES = 50
# How many lines of text fit beside the tallest heat map.
_MOST_LINES = 32
_MAJOR = {"tracks": ("track", "offset"), "dna": ("position", "base"), "image": ("row", "col")}


class Columns(NamedTuple):
    """How inputs are laid along the heat map."""

    of_input: np.ndarray  # each flat input's column, or -1
    name: str
    ticks: np.ndarray
    names: list[str]
    borders: np.ndarray

    @property
    def size(self) -> int:
        return int(self.of_input.max()) + 1


def plot_matrix(result: "Result", epsilon: Any = None) -> Figure:
    """Draw the gates of every example as a heat map, and how often each label keeps each input.

    Rows are sorted by label, and then by the input with the most area. Where there are more rows or
    columns than pixels, neighbours are averaged. Of a wide table, the inputs with the largest
    shares of the features' areas are shown.

    Parameters
    ----------
    result : Result
    epsilon : number, optional
        By default the middle one.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> import dimer
    >>> from sklearn.linear_model import LogisticRegression
    >>> data = dimer.genomics.simulate_g1e(200)
    >>> model = dimer.from_sklearn(LogisticRegression(C=1e-3).fit(data.X.reshape(200, -1), data.y))
    >>> each = dimer.extract(model, data, epsilon=0.1, reference="example", baseline="others")
    >>> plot_matrix(each).savefig("genes.png")
    """
    notes = provenance(result)
    if epsilon is None and len(result.epsilons) > 1:
        epsilon = result.epsilons[len(result.epsilons) // 2]
        notes.append(f"1 of {len(result.epsilons):,} slacks; choose with epsilon=.")
    result = result.select(epsilon=result.epsilons[lookup.one_place(result, epsilon)])
    cells, columns = _cells(result, notes)
    labels = result.tasks.label_numbers(slice(None))
    order = _row_order(result, cells, labels, notes)

    rolled = result.mode == "example" and len(result.labels) <= MOST_LABELS
    heights: list[float] = []
    if rolled:
        heights.append(1 if result.kind == "image" else min(0.5 * len(result.labels) + 0.3, 2))
    heights.append(float(np.clip(0.2 * len(order), 1, 4.5)))
    figure, grid = style.new_figure(
        len(heights),
        size=(8.5, 0),
        margin=(0, sum(heights) + 1.3),
        height_ratios=heights,
        sharex=True,
    )
    panel = grid[-1, 0]
    if len(order):
        _heat_map(figure, panel, cells, order, columns.size, len(labels))
        _name_rows(panel, result, order, labels)
    else:
        style.say(panel, "no features")
    if rolled:
        _roll_up(grid[0, 0], result, cells, labels, columns.size)
    if result.kind == "tracks":
        _name_tracks(grid[0, 0], panel, result, columns)
    else:
        panel.set_xticks(columns.ticks, columns.names, rotation=90 if result.kind == "table" else 0)
        panel.set_xlabel(columns.name)
    panel.set_xlim(0, columns.size)
    for each in grid.flat:
        each.vlines(
            columns.borders, 0, 1, style.FAINT, lw=0.6, transform=each.get_xaxis_transform()
        )
    noun = "Tiles" if result.tasks.in_tiles else "Inputs"
    title = f"{noun} {verb_of(result)} at ε = {result.epsilons[0]:g}"
    figure.suptitle(title, fontsize=style.TEXT + 1)
    style.footnote(figure, notes)
    return figure


def _name_tracks(top: Any, bottom: Any, result: "Result", columns: Columns) -> None:
    """Each track's name above its columns, and under them the distance along it."""
    edges, name, _ = distance_axis(result.axes["offset"], result.attrs)
    width = len(edges) - 1
    count = len(result.axes["track"])
    names = top.secondary_xaxis("top")
    crowded = max(map(len, columns.names)) * len(columns.names) > 90
    names.set_xticks(
        columns.ticks, columns.names, rotation=90 if crowded else 0, fontsize=style.TEXT
    )
    names.tick_params(length=0)
    names.spines["top"].set_visible(False)
    # A mark at a track's edge would collide with its neighbour's.
    margin = np.ptp(edges) * min(0.02 * count, 0.3)
    locator = MaxNLocator(int(np.clip(22 // count, 2, 8)), steps=[1, 2, 2.5, 5, 10])
    marks = np.array(locator.tick_values(edges[0], edges[-1]))
    marks = marks[(marks >= edges[0] + margin) & (marks <= edges[-1] - margin)]
    places = np.interp(marks, edges, np.arange(width + 1)) + (columns.ticks - width / 2)[:, None]
    labels = [f"{mark:g}".replace("-", "−") for mark in marks] * len(places)
    bottom.set_xticks(places.ravel(), labels)
    if count > 1:
        name += f", each track from {edges[0]:g} to {edges[-1]:g}".replace("-", "−")
    bottom.set_xlabel(name)


def _cells(result: "Result", notes: list[str]) -> tuple[pd.DataFrame, Columns]:
    """The `row`, `column`, signed `gate` and `area` of each cell that is not empty."""
    parts = []
    for kept in kept_inputs(result):
        # A position's four bases move both ways, so DNA has no sign.
        sign = 1 if result.kind == "dna" else np.where(kept.reference < kept.baseline, -1, 1)
        gate = (kept.gate * sign).astype(np.float32)
        parts.append(
            pd.DataFrame({"row": kept.row, "input": kept.input, "gate": gate, "area": kept.area})
        )
    cells = pd.concat(parts, ignore_index=True)
    inputs = cells.pop("input").to_numpy()
    if result.kind == "table":
        # By shares of a feature, so that a label of few inputs does not get an empty row.
        shares = cells["area"] / cells.groupby("row")["area"].transform("sum")
        columns = _largest(result.axes, inputs, shares.fillna(0).to_numpy(), notes)
    else:
        columns = _in_order(shown_axes(result), result.kind)
    cells["column"] = columns.of_input[inputs]
    cells = cells[cells["column"] >= 0]
    if np.count_nonzero(columns.of_input >= 0) > columns.size:
        merged = cells.groupby(["row", "column"], as_index=False)
        cells = merged.agg({"gate": "mean", "area": "sum"})
    return cells, columns


def _largest(axes: Axes, inputs: np.ndarray, shares: np.ndarray, notes: list[str]) -> Columns:
    # The inputs most often kept would be those that cost next to nothing, such as silent genes.
    totals = np.bincount(inputs, shares, math.prod(shape_of(axes)))
    shown = np.argsort(-totals, kind="stable")[: np.clip(np.count_nonzero(totals), 1, MOST_NAMES)]
    if len(shown) < len(totals):
        notes.append(f"The {len(shown)} of {len(totals):,} inputs with the largest shares of area.")
    places = np.full(len(totals), -1)
    places[shown] = np.arange(len(shown))
    return Columns(places, "", places[shown] + 0.5, input_names(axes, shown), np.empty(0))


def _in_order(axes: Axes, kind: str) -> Columns:
    major, minor = _MAJOR[kind]
    # Tiles have no axis of bases.
    grid = inputs_along(axes if minor in axes else axes | {minor: np.zeros(1)}, major, minor)
    count = len(grid)
    width = 1 if kind == "dna" else grid.shape[1]
    places = np.empty(grid.size, int)
    places[grid.ravel()] = np.arange(grid.size) // (grid.size // (count * width))
    if kind == "tracks":
        ticks = np.arange(0, count, math.ceil(count / MOST_NAMES))
        name = major
        borders = ticks[1:] * width
    else:
        ticks = np.arange(0, count, max(1, round(count / 10)))
        name = major if kind == "dna" else "pixels, row by row"
        borders = np.empty(0, int)
    names = [style.plain(value, 20) for value in axes[major][ticks]]
    return Columns(places, name, (ticks + 0.5) * width, names, borders)


def _row_order(
    result: "Result", cells: pd.DataFrame, labels: np.ndarray, notes: list[str]
) -> np.ndarray:
    """The tasks that have a feature, like beside like."""
    present = result.summary["area"].notna().to_numpy()
    if not present.all():
        notes.append(f"Left out: {(~present).sum():,} of {len(present):,} without a feature.")
    largest = cells.loc[cells.groupby("row")["area"].idxmax()]
    peak = np.full(len(present), np.inf)
    peak[largest["row"]] = largest["column"]
    order = np.lexsort((peak, labels))
    return order[present[order]]


def _heat_map(
    figure: Figure, panel: Any, cells: pd.DataFrame, order: np.ndarray, width: int, tasks: int
) -> None:
    rank = np.zeros(tasks, int)
    rank[order] = np.arange(len(order))
    down = _pixels(len(order), MOST_ROWS)
    across = _pixels(width, MOST_COLUMNS)
    shares = np.outer(np.bincount(down), np.bincount(across))
    pixel = down[rank[cells["row"]]] * shares.shape[1] + across[cells["column"]]
    picture = np.bincount(pixel, cells["gate"], shares.size).reshape(shares.shape) / shares
    averaged = shares.max() > 1
    signed = (picture < 0).any()
    limit = np.quantile(np.abs(picture[picture != 0]), 0.98) if averaged and picture.any() else 1
    image = panel.imshow(
        np.ma.masked_equal(picture, 0),
        cmap=style.DIVERGING if signed else "Greys",
        vmin=-limit if signed else 0,
        vmax=limit,
        extent=(0, width, len(order), 0),
        aspect="auto",
        interpolation="none",
    )
    name = "mean gate" if averaged else "gate"
    if signed:
        name += " (− below the baseline)"
    style.colour_bar(figure, image, panel, name)


def _pixels(count: int, most: int) -> np.ndarray:
    """The pixel that each of `count` rows or columns falls in."""
    return np.arange(count) * min(count, most) // count


def _name_rows(panel: Any, result: "Result", order: np.ndarray, labels: np.ndarray) -> None:
    numbers, starts, counts = np.unique(labels[order], return_index=True, return_counts=True)
    names = [style.plain(label, 24) for label in result.labels[numbers]]
    ticks: np.ndarray = starts + counts / 2
    if result.mode == "example" and len(order) <= MOST_NAMES // 2:
        names = subject_names(result, result.summary.iloc[order])
        ticks = np.arange(len(order)) + 0.5
    elif result.mode == "example":
        names = [f"{name} ({count:,})" for name, count in zip(names, counts, strict=True)]
    step = math.ceil(len(ticks) / (MOST_NAMES // 2))
    panel.set_yticks(_apart(ticks[::step], len(order) / _MOST_LINES), names[::step])
    panel.tick_params(axis="y", length=0)
    if len(numbers) <= MOST_LABELS:
        for start in starts[1:]:
            panel.axhline(start, color=style.INK, linewidth=0.6)


def _apart(places: np.ndarray, gap: float) -> np.ndarray:
    """Rising places, moved to lie at least `gap` apart, so that rare labels' names can be read."""
    steps = gap * np.arange(len(places))
    pushed_down = np.maximum.accumulate(places - steps)
    pushed_up = np.minimum.accumulate((places - steps)[::-1])[::-1]
    return steps + ((pushed_down + pushed_up) / 2).clip(0, gap * _MOST_LINES - steps[-1])


def _roll_up(
    panel: Any, result: "Result", cells: pd.DataFrame, labels: np.ndarray, width: int
) -> None:
    """The share of each label's features that keep an input, above and below the baseline."""
    totals = np.bincount(labels, result.summary["area"].notna(), len(result.labels))
    places = labels[cells["row"]] * width + cells["column"].to_numpy()

    def shares(counted: np.ndarray) -> np.ndarray:
        counts = np.bincount(counted, minlength=len(totals) * width).reshape(-1, width)
        return counts / totals.clip(min=1)[:, None]

    kept = shares(places)
    below = shares(places[cells["gate"].to_numpy() < 0])
    top = kept.max() or 1
    names = [style.plain(label, 24) for label in result.labels]
    title = f"{verb_of(result)} in\n0 to {top:.0%}"
    place: Any = {"xy": (1.01, 0.5), "xycoords": "axes fraction", "va": "center"}
    panel.annotate(title, fontsize=7, color=style.MUTED, in_layout=False, **place)
    if result.kind == "image":
        _pictures(panel, result.axes, kept / top, names)
        return
    x = np.arange(width + 1).repeat(2)[1:-1]
    floors = np.arange(len(kept))[::-1]
    above_colour = style.ABOVE if below.any() else style.INK
    for label, floor in enumerate(floors):
        # The share above the baseline is stacked on the share below it.
        middle = floor + 0.88 * below[label].repeat(2) / top
        high = floor + 0.88 * kept[label].repeat(2) / top
        panel.fill_between(x, floor, middle, middle > floor, color=style.BELOW, linewidth=0.3)
        panel.fill_between(x, middle, high, high > middle, color=above_colour, linewidth=0.3)
        panel.axhline(floor, color=style.FAINT, linewidth=0.6)
    panel.set_yticks(floors + 0.44, names)
    panel.set_ylim(0, len(kept))
    panel.tick_params(length=0)


def _pictures(panel: Any, axes: Axes, shares: np.ndarray, names: list[str]) -> None:
    panel.set_axis_off()
    for number, (share, name) in enumerate(zip(shares, names, strict=True)):
        box = ((number + 0.05) / len(names), 0.2, 0.9 / len(names), 0.8)
        inset = panel.inset_axes(box, xticks=[], yticks=[])
        inset.imshow(share.reshape(len(axes["row"]), -1), cmap="Greys", vmin=0, vmax=1)
        inset.set_xlabel(name, fontsize=style.SMALL)
        inset.spines[:].set_color(style.FAINT)
