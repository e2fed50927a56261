"""What all of dimer's figures share."""

import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import pyplot
from matplotlib.axes import Axes as Panel
from matplotlib.figure import Figure

# Okabe and Ito's colours, which stay apart in the common kinds of colour blindness.
COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#D55E00", "#56B4E9", "#000000")
ABOVE = "#D55E00"
BELOW = "#0072B2"
INK = "#222222"
MUTED = "#666666"
FAINT = "#D0D0D0"
DIVERGING = "RdBu_r"
TEXT = 9
SMALL = 8


class _ShownOnce(Figure):
    """Left to itself, a notebook shows a figure as the cell's value and again as an open one."""

    def _repr_mimebundle_(self, **_: Any) -> None:
        if "inline" in pyplot.get_backend():
            pyplot.close(self)


def plain(text: Any, most: int = 40) -> str:
    """A user's name for something, on one line, which matplotlib does not read as mathematics."""
    line = " ".join(str(text).split())
    line = "".join(letter if letter.isprintable() else "�" for letter in line)
    if len(line) > most:
        line = f"{line[: most // 2]}…{line[-((most - 1) // 2) :]}"
    return line.replace("$", r"\$")


def new_figure(
    rows: int = 1,
    cols: int = 1,
    *,
    size: tuple[float, float] = (3.2, 2.4),
    margin: tuple[float, float] = (0, 0),
    **options: Any,
) -> tuple[Figure, np.ndarray]:
    """A figure with a (rows, cols) array of panels, each `size` inches, plus `margin` in all."""
    inches = (size[0] * cols + margin[0], size[1] * rows + margin[1])
    figure, panels = pyplot.subplots(
        rows,
        cols,
        figsize=inches,
        squeeze=False,
        layout="constrained",
        FigureClass=_ShownOnce,
        **options,
    )
    for panel in panels.flat:
        panel.spines[["top", "right"]].set_visible(False)
        panel.tick_params(labelsize=SMALL, length=3)
        for text in (panel.xaxis.label, panel.yaxis.label):
            text.set_fontsize(TEXT)
    return figure, panels


def legend(owner: Any, handles: Sequence[Any], names: Sequence[str], **options: Any) -> None:
    """A legend on a panel or figure, with names that have been through `plain`."""
    # Matplotlib leaves out an entry whose name begins with "_", so the names go in afterwards.
    box = owner.legend(handles, ["."] * len(handles), frameon=False, fontsize=SMALL, **options)
    for text, name in zip(box.get_texts(), names, strict=True):
        text.set_text(name)


def colour_bar(figure: Figure, image: Any, panels: Any, name: str) -> None:
    """A slim scale to the right of these panels."""
    length = min(2.2, 0.7 * figure.get_figheight())
    shrink = length / figure.get_figheight()
    bar = figure.colorbar(image, ax=panels, shrink=shrink, aspect=length / 0.1, pad=0.015)
    bar.set_label(name, fontsize=SMALL)
    bar.ax.tick_params(labelsize=SMALL, length=2)
    bar.ax.spines["outline"].set_linewidth(0.4)


def say(panel: Panel, message: str, width: int = 40) -> None:
    """Write across the middle of a panel why it shows no feature."""
    panel.text(
        0.5,
        0.5,
        textwrap.fill(message, width),
        transform=panel.transAxes,
        ha="center",
        va="center",
        fontsize=SMALL,
        color=INK,
        bbox={"facecolor": "white", "alpha": 0.85, "edgecolor": "none", "pad": 2},
        in_layout=False,
        zorder=10,
    )


def footnote(figure: Figure, notes: Sequence[str]) -> None:
    """Say under a figure what it leaves out."""
    if notes:
        text = textwrap.fill(" ".join(notes), int(figure.get_figwidth() * 16))
        figure.supxlabel(text, fontsize=SMALL, color=MUTED)
        figure.set_figheight(figure.get_figheight() + 0.15 * (1 + text.count("\n")))


def three_digits(value: float) -> str:
    """A number to three digits, without an exponent where it has an everyday size."""
    return f"{value:,.0f}" if 100 <= abs(value) < 1e7 else f"{value:.3g}"
