"""Features of images: the reference, then its feature at each slack."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure

from dimer.data.axes import Axes, kind_of, make_axes
from dimer.plots import style
from dimer.plots.choice import Choice

if TYPE_CHECKING:
    from dimer.result.result import Result

_MOST_PIXELS = 128
_SMALLEST_SIDE = 8


def folded_axes(result: "Result") -> Axes | None:
    """The axes of the picture that a flat, unnamed input holds, if it holds one."""
    long = [values for values in result.axes.values() if len(values) > 1]
    if len(long) != 1:
        return None
    columns = long[0]
    if columns.dtype.kind not in "iu" and "pixel" not in str(columns[0]).lower():
        return None

    # The shapes to try: those that the model's first layers give the input, and then a square.
    shapes = []
    graph = result.model.graph if result.model else None
    if graph is not None:
        for layer in graph.layers:
            if layer.kind not in ("reshape", "affine"):
                break
            shapes.append(graph.shapes[layer.name])
    sample = np.asarray(result.tasks.references.X[:32], float).reshape(-1, len(columns))
    if _is_square_picture(sample):
        side = math.isqrt(len(columns))
        shapes.append((side, side))
    for shape in shapes:
        axes = make_axes(np.zeros((1, *shape)), None)
        if kind_of(axes) == "image":
            return axes
    return None


def _is_square_picture(rows: np.ndarray) -> bool:
    """Whether each input is much like the one a side away, and less like the one halfway there."""
    side = math.isqrt(rows.shape[1])
    if side < _SMALLEST_SIDE or side**2 != rows.shape[1]:
        return False
    rows = rows - rows.mean(axis=1, keepdims=True)

    def covariance(lag: int) -> float:
        return np.sum(rows[:, lag:] * rows[:, : rows.shape[1] - lag])

    below = covariance(side)
    return bool(below > 0.4 * covariance(0) and below > covariance(side // 2))


def draw(choice: Choice) -> Figure:
    """A strip of pictures for each subject, lying the way that makes the figure wide."""
    choice = choice.along("row", "col")
    subjects, slacks, height, width, channels = choice.gate.shape
    ratio = float(np.clip(height / width, 1 / 3, 2))
    upright = subjects > slacks + 1
    across = 1.15 / min(ratio, 1) ** 0.75
    rows = slacks + 1 if upright else subjects
    cols = subjects if upright else slacks + 1
    figure, grid = style.new_figure(
        rows, cols, size=(across, across * ratio + 0.2), margin=(1, 0.4)
    )
    figure.set_layout_engine("compressed")
    panels = grid.T if upright else grid
    for panel in grid.flat:
        panel.set(xticks=[], yticks=[], box_aspect=ratio)
        panel.spines[:].set(visible=True, color=style.FAINT)

    low = min(choice.reference.min(), 0)
    high = max(choice.reference.max(), 0)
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
        reason = choice.why_blank(subject, place)
        if reason:
            style.say(panel, reason, 15)
    names = [name.replace(" (", "\n(") for name in choice.names]
    headings = [choice.noun] + [choice.slack(place) for place in range(slacks)]
    if upright:
        _head(grid, above=names, beside=headings)
    else:
        _head(grid, above=headings, beside=names)
    return figure


def _draw_changes(panels: np.ndarray, choice: Choice, backdrops: np.ndarray) -> Any:
    """Each pixel's strongest change, over a faint reference. Returns one image, for its scale."""
    changes = _strongest(choice.change, axis=4)
    limit = np.abs(changes).max() or 1
    signed = (changes < 0).any()
    colours = colormaps[style.DIVERGING]
    # The palest end is left off, so that a faint input still stands out from the backdrop.
    ramp = np.linspace(0.55, 1, 128)
    colours = ListedColormap(colours(np.append(1 - ramp[::-1], ramp) if signed else ramp))
    for subject, place in np.ndindex(panels.shape):
        panel = panels[subject, place]
        _show(panel, backdrops[subject], cmap="Greys", vmin=0, vmax=3.5)
        change = np.ma.masked_equal(_shrunk(changes[subject, place]), 0)
        image = _show(panel, change, cmap=colours, vmin=-limit if signed else 0, vmax=limit)
    return image


def _show(panel: Any, picture: np.ndarray, **options: Any) -> Any:
    return panel.imshow(
        picture, extent=(0, 1, 1, 0), aspect="auto", interpolation="nearest", **options
    )


def _strongest(values: np.ndarray, axis: int) -> np.ndarray:
    """The value furthest from 0 along an axis."""
    top = values.max(axis)
    bottom = values.min(axis)
    return np.where(top >= -bottom, top, bottom)


def _shrunk(picture: np.ndarray) -> np.ndarray:
    """Few enough pixels that none of a sparse feature falls between those of the screen."""
    steps = [math.ceil(length / _MOST_PIXELS) for length in picture.shape]
    pads = [(0, -length % step) for length, step in zip(picture.shape, steps, strict=True)]
    padded = np.pad(picture, pads)
    blocks = padded.reshape(-1, steps[0], padded.shape[1] // steps[1], steps[1])
    return _strongest(_strongest(blocks, 3), 1)


def _head(grid: np.ndarray, above: list[str], beside: list[str]) -> None:
    for panel, text in zip(grid[0], above, strict=True):
        panel.set_title(text, fontsize=style.TEXT)
    for panel, text in zip(grid[:, 0], beside, strict=True):
        panel.set_ylabel(text, rotation=0, ha="right", va="center")
    widest = max(map(len, "\n".join(beside).split("\n")))
    figure = grid[0, 0].figure
    figure.set_figwidth(figure.get_figwidth() + 0.07 * widest)
