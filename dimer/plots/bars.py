"""Features of tables: a named bar for each of the largest inputs."""

from itertools import chain
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from dimer.plots import style
from dimer.plots.axes import input_names
from dimer.plots.choice import Choice, grid_of

MOST_BARS = 15
_WHISKER: dict[str, Any] = {"color": style.INK, "linewidth": 0.7}


def draw(choice: Choice) -> Figure:
    """A panel for each feature. A subject's panels show the same inputs, on one scale."""
    subjects, slacks = choice.area.shape
    change = choice.change.reshape(subjects, slacks, -1)
    difference = (choice.reference - choice.baseline).reshape(subjects, -1)
    shown = [_largest(change[subject], difference[subject]) for subject in range(subjects)]
    names = [input_names(choice.axes, inputs) for inputs in shown]
    lines = max(map(len, shown))
    name_width = 0.065 * max(map(len, chain.from_iterable(names)))
    rows, cols = grid_of(choice)
    named_columns = cols if slacks == 1 else 1
    figure, grid = style.new_figure(
        rows, cols, size=(3, 0.17 * lines + 1.05), margin=(0.6 + name_width * named_columns, 0.3)
    )
    for panel, (subject, place) in zip(grid.flat, np.ndindex(subjects, slacks), strict=False):
        inputs = shown[subject]
        kept = change[subject, place]
        reach = choice.reach[subject].ravel()
        _bars(panel, difference[subject, inputs], kept[inputs], reach[inputs])
        ticks = names[subject] if place == 0 else [""] * len(inputs)
        panel.set_yticks(np.arange(len(inputs)), ticks)
        panel.set_ylim(lines - 0.4, -0.6)
        panel.set_title(choice.heading(subject, place), fontsize=style.TEXT)
        quantity = choice.quantity
        not_shown = np.count_nonzero(kept) - np.count_nonzero(kept[inputs])
        if not_shown:
            quantity += f" ({not_shown:,} more {choice.verb})"
        panel.set_xlabel(quantity, size=style.SMALL)
    for panel in grid.flat[choice.area.size :]:
        panel.set_visible(False)
    _key(figure, choice, cols)
    return figure


def _bars(panel: Any, difference: np.ndarray, kept: np.ndarray, reach: np.ndarray) -> None:
    """Each input's difference in grey, its part in the feature in colour, and its interval."""
    y = np.arange(len(difference))
    panel.barh(y, difference, 0.72, color=style.FAINT)
    panel.barh(y, kept, 0.72, color=np.where(kept > 0, style.ABOVE, style.BELOW))
    if reach.any():
        panel.hlines(y, difference - reach, difference + reach, **_WHISKER)
    panel.axvline(0, color=style.INK, linewidth=0.8)
    panel.tick_params(axis="y", length=0)
    panel.spines["left"].set_visible(False)


def _key(figure: Figure, choice: Choice, cols: int) -> None:
    noun = f"{choice.noun} − baseline" if choice.baseline.any() else choice.noun
    key: dict[str, Any] = {noun: Patch(color=style.FAINT)}
    if (choice.change < 0).any():
        key[f"{choice.verb}, above"] = Patch(color=style.ABOVE)
        key[f"{choice.verb}, below"] = Patch(color=style.BELOW)
    else:
        key[choice.verb] = Patch(color=style.ABOVE)
    if choice.error.any():
        key["95% interval"] = Line2D([], [], **_WHISKER)
    across = 4 if cols > 1 else 2
    style.legend(figure, list(key.values()), list(key), loc="outside upper center", ncols=across)


def _largest(change: np.ndarray, difference: np.ndarray) -> np.ndarray:
    """The inputs with the most area over all slacks; if they are few, the largest others too."""
    return np.lexsort((-np.abs(difference), -np.abs(change).sum(axis=0)))[:MOST_BARS]
