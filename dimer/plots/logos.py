"""Motifs as sequence logos."""

from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure
from scipy.special import xlogy

from dimer.plots import style
from dimer.plots.letters import spell


class Logo(NamedTuple):
    """A matrix (width, 4), the position of its first column, and its title."""

    matrix: np.ndarray
    offset: int
    title: str


def draw(rows: list[list[Logo]], total: int, letters: str = "ACGT") -> Figure:
    """A row of aligned logos for each motif, with letters of one width throughout."""
    if not rows:
        figure, grid = style.new_figure(size=(4, 1))
        grid[0, 0].set_axis_off()
        style.say(grid[0, 0], "No motif: no kept word recurs more than by chance.", 60)
        return figure
    lefts = [min(logo.offset for logo in row) for row in rows]
    width = 0
    for row, left in zip(rows, lefts, strict=True):
        right = max(logo.offset + len(logo.matrix) for logo in row)
        width = max(width, right - left)
    size = (max(3.4, 0.2 * width), 1.1)
    figure, grid = style.new_figure(len(rows), max(map(len, rows)), size=size, margin=(0.4, 0.1))
    for panels, row, left in zip(grid, rows, lefts, strict=True):
        for panel in panels[len(row) :]:
            panel.set_axis_off()
        for panel, (matrix, offset, title) in zip(panels, row, strict=False):
            bits = 2 + xlogy(matrix, matrix).sum(axis=1, keepdims=True) / np.log(2)
            spell(panel, matrix * bits.clip(0), np.arange(len(matrix)), list(letters))
            low = left - offset - 0.6
            panel.set(xlim=(low, low + width + 0.2), ylim=(0, 2), xticks=[], yticks=[0, 1, 2])
            panel.spines["bottom"].set_visible(False)
            panel.set_title(style.plain(title, 52), fontsize=style.TEXT, loc="left", pad=3)
        panels[0].set_ylabel("bits")
    if total > len(rows):
        style.footnote(figure, [f"The first {len(rows)} of {total:,} motifs."])
    return figure
