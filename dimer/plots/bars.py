"""Features of tables: a named bar for each of the largest inputs."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from dimer.plots import style
from dimer.plots.choice import Choice, grid_of, input_names

MOST_BARS = 15
_WHISKER: dict[str, Any] = {"color": style.INK, "linewidth": 0.7}


def draw(choice: Choice) -> Figure:
    """A panel for each feature. A subject's panels show the same inputs, on one scale."""
    (subjects, slacks), verb = choice.area.shape, choice.verb
    change = choice.change.reshape(subjects, slacks, -1)
    difference = (choice.reference - choice.baseline).reshape(subjects, -1)
    shown = [_largest(*values) for values in zip(change, difference, strict=True)]
    names = [input_names(choice.axes, inputs) for inputs in shown]
    lines = max(map(len, shown))
    room = 0.065 * max(len(name) for column in names for name in column)
    rows, cols = grid_of(choice)
    figure, grid = style.new_figure(
        rows,
        cols,
        size=(3, 0.17 * lines + 1.05),
        margin=(0.6 + room * (cols if slacks == 1 else 1), 0.3),
    )
    for panel, (subject, place) in zip(grid.flat, np.ndindex(subjects, slacks), strict=False):
        inputs, kept = shown[subject], change[subject, place]
        y = np.arange(len(inputs))
        panel.barh(y, difference[subject, inputs], 0.72, color=style.FAINT)
        panel.barh(
            y, kept[inputs], 0.72, color=np.where(kept[inputs] > 0, style.ABOVE, style.BELOW)
        )
        if (reach := choice.reach[subject].ravel()[inputs]).any():
            middle = difference[subject, inputs]
            panel.hlines(y, middle - reach, middle + reach, **_WHISKER)
        panel.axvline(0, color=style.INK, linewidth=0.8)
        panel.set_yticks(y, names[subject] if place == 0 else [""] * len(y))
        panel.set_ylim(lines - 0.4, -0.6)
        panel.tick_params(axis="y", length=0)
        panel.spines["left"].set_visible(False)
        panel.set_title(choice.heading(subject, place), fontsize=style.TEXT)
        unseen = np.count_nonzero(kept) - np.count_nonzero(kept[inputs])
        panel.set_xlabel(
            choice.quantity + f" ({unseen:,} more {verb})" * bool(unseen), size=style.SMALL
        )
    for panel in grid.flat[choice.area.size :]:
        panel.set_visible(False)
    noun = choice.noun + " − baseline" * bool(choice.baseline.any())
    key = {style.FAINT: noun, style.ABOVE: f"{verb}, above", style.BELOW: f"{verb}, below"}
    if not (change < 0).any():
        key = {style.FAINT: noun, style.ABOVE: verb}
    handles: dict[str, Any] = {name: Patch(color=colour) for colour, name in key.items()}
    if choice.error.any():
        handles["95% interval"] = Line2D([], [], **_WHISKER)
    across = 4 if cols > 1 else 2
    style.legend(
        figure, list(handles.values()), list(handles), loc="outside upper center", ncols=across
    )
    return figure


def _largest(change: np.ndarray, difference: np.ndarray) -> np.ndarray:
    """The inputs with the most area over all slacks; if they are few, the largest others too."""
    return np.lexsort((-np.abs(difference), -np.abs(change).sum(axis=0)))[:MOST_BARS]
