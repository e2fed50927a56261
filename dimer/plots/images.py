"""Features of images: the reference, then its feature at each slack."""

import math
from itertools import takewhile
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure

from dimer.data.axes import Axes, kind_of, make_axes
from dimer.plots import style
from dimer.plots.choice import Choice
from dimer.result import Sweep

_MOST_PIXELS = 128
_SMALLEST_SIDE = 8


def folded_axes(result: Sweep) -> Axes | None:
    """The axes of the picture that a flat, unnamed input holds, if it holds one."""
    long = [values for values in result.axes.values() if len(values) > 1]
    if len(long) != 1 or not (long[0].dtype.kind in "iu" or "pixel" in str(long[0][0]).lower()):
        return None
    size, graph = len(long[0]), result.model.graph if result.model else None
    front = takewhile(
        lambda layer: layer.kind in ("reshape", "affine"), graph.layers if graph else ()
    )
    shapes = [graph.shapes[layer.name] for layer in front if graph]
    if _is_square_picture(np.asarray(result.tasks.references.X[:32], float).reshape(-1, size)):
        shapes.append((math.isqrt(size),) * 2)
    candidates = (make_axes(np.zeros((1, *shape)), None) for shape in shapes)
    return next((axes for axes in candidates if kind_of(axes) == "image"), None)


def _is_square_picture(rows: np.ndarray) -> bool:
    """Whether each input is much like the one a side away, and less like the one halfway there."""
    side = math.isqrt(rows.shape[1])
    if side < _SMALLEST_SIDE or side**2 != rows.shape[1]:
        return False
    rows = rows - rows.mean(axis=1, keepdims=True)
    itself, halfway, below = (
        np.sum(rows[:, lag:] * rows[:, : rows.shape[1] - lag]) for lag in (0, side // 2, side)
    )
    return bool(below > 0.4 * itself and below > halfway)


def draw(choice: Choice) -> Figure:
    """A strip of pictures for each subject, lying the way that makes the figure wide."""
    choice = choice.along("row", "col")
    subjects, slacks, height, width, channels = choice.gate.shape
    ratio = float(np.clip(height / width, 1 / 3, 2))
    upright = subjects > slacks + 1
    across = 1.15 / min(ratio, 1) ** 0.75
    figure, grid = style.new_figure(
        *((slacks + 1, subjects) if upright else (subjects, slacks + 1)),
        size=(across, across * ratio + 0.2),
        margin=(1, 0.4),
    )
    figure.set_layout_engine("compressed")
    panels = grid.T if upright else grid
    for panel in grid.flat:
        panel.set(xticks=[], yticks=[], box_aspect=ratio)
        panel.spines[:].set(visible=True, color=style.FAINT)

    low, high = min(choice.reference.min(), 0), max(choice.reference.max(), 0)
    shade = (choice.reference - low) / (high - low or 1)
    for panel, picture in zip(panels[:, 0], shade, strict=True):
        _show(
            panel, picture if channels == 3 else picture.mean(axis=2), vmin=0, vmax=1, cmap="Greys"
        )
    if channels == 3 and not choice.baseline.any() and low == 0 and choice.verb == "kept":
        for subject, place in np.ndindex(subjects, slacks):
            _show(panels[subject, place + 1], choice.gate[subject, place] * shade[subject])
    else:
        image = _draw_changes(panels[:, 1:], choice, shade.mean(axis=3))
        style.colour_bar(figure, image, grid, choice.quantity)

    for subject, place in np.ndindex(subjects, slacks):
        panel = panels[subject, place + 1]
        panel.set_xlabel(
            choice.size(subject, place), size=style.SMALL, color=style.MUTED, labelpad=2
        )
        if excuse := choice.excuse(subject, place):
            style.say(panel, excuse, 15)
    names = [name.replace(" (", "\n(") for name in choice.names]
    headings = [choice.noun, *map(choice.slack, range(slacks))]
    _head(grid, *((names, headings) if upright else (headings, names)))
    return figure


def _draw_changes(panels: np.ndarray, choice: Choice, backdrops: np.ndarray) -> Any:
    """Each pixel's strongest change, over a faint reference. Returns one image, for its scale."""
    changes = _strongest(choice.change, axis=4)
    limit, signed = np.abs(changes).max() or 1, (changes < 0).any()
    colours = colormaps[style.DIVERGING]
    # The palest end is left off, so that a faint input still stands out from the backdrop.
    ramp = np.linspace(0.55, 1, 128)
    colours = ListedColormap(colours(np.append(1 - ramp[::-1], ramp) if signed else ramp))
    for subject, place in np.ndindex(panels.shape):
        panel = panels[subject, place]
        _show(panel, backdrops[subject], cmap="Greys", vmin=0, vmax=3.5)
        change = np.ma.masked_equal(_shrunk(changes[subject, place]), 0)
        image = _show(panel, change, cmap=colours, vmin=-limit * signed, vmax=limit)
    return image


def _show(panel: Any, picture: np.ndarray, **options: Any) -> Any:
    return panel.imshow(
        picture, extent=(0, 1, 1, 0), aspect="auto", interpolation="nearest", **options
    )


def _strongest(values: np.ndarray, axis: int) -> np.ndarray:
    """The value furthest from 0 along an axis."""
    top, bottom = values.max(axis), values.min(axis)
    return np.where(top >= -bottom, top, bottom)


def _shrunk(picture: np.ndarray) -> np.ndarray:
    """Few enough pixels that none of a sparse feature falls between those of the screen."""
    steps = [-(-length // _MOST_PIXELS) for length in picture.shape]
    pads = [(0, -length % step) for length, step in zip(picture.shape, steps, strict=True)]
    padded = np.pad(picture, pads)
    blocks = padded.reshape(-1, steps[0], padded.shape[1] // steps[1], steps[1])
    return _strongest(_strongest(blocks, 3), 1)


def _head(grid: np.ndarray, above: list[str], beside: list[str]) -> None:
    for panel, text in zip(grid[0], above, strict=True):
        panel.set_title(text, fontsize=style.TEXT)
    for panel, text in zip(grid[:, 0], beside, strict=True):
        panel.set_ylabel(text, rotation=0, ha="right", va="center")
    widest = max(len(line) for text in beside for line in text.splitlines() or [""])
    grid[0, 0].figure.set_figwidth(grid[0, 0].figure.get_figwidth() + 0.07 * widest)
