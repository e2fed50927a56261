"""Features as bars: for the largest inputs of a table, or for the tiles of a sequence."""

from itertools import chain
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import StrMethodFormatter

from dimer.plots import style
from dimer.plots.axes import input_names
from dimer.plots.choice import Choice, grid_of

MOST_BARS = 15
# The width of a letter in a run's name, as a share of its panel's.
_LETTER_WIDTH = 0.0075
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


def draw_tiles(choice: Choice) -> Figure:
    """A map of the whole sequence for each feature, with a bar for each of its tiles."""
    edges = choice.tile_edges
    assert edges is not None
    figure, grid = style.new_figure(choice.area.size, size=(9, 1.15), margin=(0, 0.3), sharex=True)
    whole = bool(np.isin(choice.gate, (0, 1)).all())
    for panel, (subject, place) in zip(grid.flat, np.ndindex(choice.area.shape), strict=True):
        gate = choice.gate[subject, place]
        opened = np.flatnonzero(gate)
        panel.stairs(gate, edges, fill=True, color=style.BELOW)
        # A tile may be narrower than a pixel.
        middles = (edges[opened] + edges[opened + 1]) / 2
        panel.vlines(middles, 0, gate[opened], color=style.BELOW, linewidth=1.2)
        _name_runs(panel, gate, edges)

        outcome = choice.why_blank(subject, place) or choice.reached(subject, place)
        title = choice.title(subject, place).replace("\n", ", ")
        panel.set_title(f"{title}; {outcome}".strip("; "), fontsize=style.TEXT, loc="left")
        panel.set(xlim=(edges[0], edges[-1]), ylim=(0, 1.8), yticks=[] if whole else [0, 1])
        panel.set_ylabel(choice.verb if whole else f"share\n{choice.verb}")
        panel.spines["left"].set_visible(not whole)
    grid[-1, 0].xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    grid[-1, 0].set_xlabel(f"position, in tiles of {edges[1] - edges[0]:,}")
    return figure


def _name_runs(panel: Any, gate: np.ndarray, edges: np.ndarray) -> None:
    """Write its span above each run of tiles, from the largest on, where there is room."""
    bounds = np.flatnonzero(np.diff(gate > 0, prepend=False, append=False))
    runs = sorted(bounds.reshape(-1, 2), key=lambda run: -gate[run[0] : run[1]].sum())
    # For each height at which names stand: the middle and half the width of those that are there.
    lines: dict[float, list[tuple[float, float]]] = {1.1: [], 1.45: []}
    for start, stop in edges[np.array(runs, int)]:
        name = f"{start:,}–{stop:,}"
        half = _LETTER_WIDTH * (len(name) + 1) * (edges[-1] - edges[0]) / 2
        middle = np.clip((start + stop) / 2, edges[0] + half, edges[-1] - half)
        for height, taken in lines.items():
            if all(abs(middle - other) > half + reach for other, reach in taken):
                taken.append((middle, half))
                panel.text(middle, height, name, ha="center", size=style.SMALL, color=style.MUTED)
                break
