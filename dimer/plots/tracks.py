"""Features of genomic tracks: each track's difference from the baseline, in a lane of its own."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from dimer.genomics.tracks.edges import EDGES
from dimer.genomics.tracks.evidence import LEVEL
from dimer.plots import style
from dimer.plots.choice import Choice, distances, grid_of

MOST_TRACKS = 12
# In inches: the tallest range of curves, the lowest, and what a lane has under and over them.
_TALLEST, _LOWEST, _UNDER, _OVER = 0.7, 0.25, 0.17, 0.04
# Where the marks of regions lie, in inches from a lane's floor.
_MARK = 0.10, 0.15
# And the whiskers that show the range of each edge.
_WHISKER = 0.05
# Tracks whose signals lie within this factor of each other share a scale.
_ALIKE = 10
_COLOURS = {"enriched": style.ABOVE, "depleted": style.BELOW}
_LINE: dict[str, Any] = {"color": style.INK, "linewidth": 0.7}
_EDGE: dict[str, Any] = {"color": style.MUTED, "linewidth": 0.7, "marker": "|", "markersize": 3.5}
_BAND = {"color": style.FAINT, "linewidth": 0}
_UNCONFIRMED = "#8C8C8C"


def draw(choice: Choice) -> Figure:
    """A panel for each feature. A track has one scale in all of them."""
    choice = choice.along("track", "offset")
    difference = (choice.reference - choice.baseline).mean(axis=3)
    change, reach = choice.change.mean(axis=4), choice.reach.mean(axis=3)
    shown = _busiest(change, choice.notes)
    low = np.minimum((difference - reach).min(axis=(0, 2)), 0)[shown]
    high = np.maximum((difference + reach).max(axis=(0, 2)), 0)[shown]
    scale = _scales(choice, shown, high - low)
    room = np.maximum((high - low) * scale, _LOWEST)
    tops = np.cumsum((_UNDER + room + _OVER)[::-1])[::-1]
    floors = tops - _UNDER - room - _OVER
    zeros = floors + _UNDER + (room - (high + low) * scale) / 2
    edges, name, origin = distances(choice.axes["offset"], choice.attrs)
    x, tested = edges.repeat(2)[1:-1], choice.tested

    rows, cols = grid_of(choice, 3)
    size = (4.0 if cols < 3 else 3.2) + 0.7 * tested, tops[0] + 0.95
    figure, grid = style.new_figure(rows, cols, size=size, margin=(1.5, 0.4))
    figure.set_layout_engine("constrained", wspace=0.04, hspace=0.04)
    features = list(np.ndindex(choice.area.shape))
    for panel, (subject, place) in zip(grid.flat, features, strict=False):
        for lane, track in enumerate(shown):
            own, error = difference[subject, track], reach[subject, track]
            curves = np.stack(
                [0 * own, own, change[subject, place, track], own - error, own + error]
            )
            heights = zeros[lane] + scale[lane] * curves.repeat(2, axis=1)
            regions = choice.regions_of(subject, place, track)
            state = _confirmed(regions, choice.axes["offset"]).repeat(2)
            _lane(panel, x, floors[lane], heights, state)
            if regions is None or regions.empty:
                continue
            if tested:
                _least_q(panel, zeros[lane], regions)
            if set(EDGES) <= set(regions):
                _whiskers(panel, floors[lane], regions, choice.axes["offset"], edges)
        panel.hlines(floors[:-1], *edges[[0, -1]], "#EBEBEB", lw=0.6, zorder=0)
        if origin:
            panel.axvline(0, color=style.FAINT, linewidth=0.8, zorder=0)
        panel.set(xlim=edges[[0, -1]], ylim=(0, tops[0]), yticks=[])
        panel.locator_params(axis="x", nbins=6, steps=[1, 2, 2.5, 5, 10])
        panel.spines["left"].set_visible(False)
        panel.set_title(choice.heading(subject, place), fontsize=style.TEXT)
    for panel in grid.flat[len(features) :]:
        panel.set_visible(False)
    for panel in grid.flat[: len(features)][-grid.shape[1] :]:
        panel.set_xlabel(name)
    for panel in grid[:, 0]:
        _name_lanes(panel, choice.axes["track"][shown], (floors + tops) / 2, low, high)
    _key(figure, choice, cols)
    return figure


def _busiest(change: np.ndarray, notes: list[str]) -> np.ndarray:
    """The tracks to draw, in their own order."""
    area = np.abs(change).sum(axis=(0, 1, 3))
    if len(area) > MOST_TRACKS:
        notes.append(f"The {MOST_TRACKS} of {len(area):,} tracks with the most area.")
    return np.sort(np.argsort(-area, kind="stable")[:MOST_TRACKS])


def _scales(choice: Choice, shown: np.ndarray, spans: np.ndarray) -> np.ndarray:
    """Each lane's inches for a unit of signal. On a scale of its own, mere noise would fill it."""
    sizes = np.maximum(abs(choice.reference), abs(choice.baseline)).max(axis=(0, 2, 3))[shown]
    scale, waiting = np.empty(len(shown)), np.argsort(-sizes)
    while len(waiting):
        alike = sizes[waiting] * _ALIKE >= sizes[waiting[0]]
        lanes, waiting = waiting[alike], waiting[~alike]
        scale[lanes] = _TALLEST / (spans[lanes].max() or 1)
    return scale


def _confirmed(regions: pd.DataFrame | None, offsets: np.ndarray) -> np.ndarray:
    """For each bin: 1 if its region passed the test, 0 if it failed, and NaN if it had none."""
    state = np.full(len(offsets), np.nan)
    if regions is not None and "q_value" in regions:
        for low, high, q in regions[["from", "to", "q_value"]].itertuples(index=False):
            state[(offsets >= low) & (offsets < high)] = q < LEVEL
    return state


def _lane(panel: Any, x: np.ndarray, floor: float, heights: np.ndarray, state: np.ndarray) -> None:
    zero, difference, feature, lower, upper = heights
    if (upper > lower).any():
        panel.fill_between(x, lower, upper, **_BAND)
    mark = floor + _MARK[0], floor + _MARK[1]
    for part, colour in ((feature > zero, style.ABOVE), (feature < zero, style.BELOW)):
        # The mark shows where the feature is even if it differs little from the baseline.
        for where, fill, face in (
            (part & np.isnan(state), colour, "white"),
            (part & (state == 0), _UNCONFIRMED, _UNCONFIRMED),
            (part & (state == 1), colour, colour),
        ):
            if where.any():
                alpha = 0.55 if face == "white" else 1
                panel.fill_between(x, zero, feature, where, color=fill, alpha=alpha, lw=0)
                panel.fill_between(x, *mark, where, facecolor=face, edgecolor=fill, lw=0.6)
    panel.plot(x[[0, -1]], zero[:2], color=style.MUTED, linewidth=0.4)
    panel.plot(x, difference, **_LINE)


def _whiskers(
    panel: Any, floor: float, regions: pd.DataFrame, offsets: np.ndarray, edges: np.ndarray
) -> None:
    """Under the marks, the range of each edge. A region that failed its test needs none."""
    if "q_value" in regions:
        regions = regions[regions["q_value"] < LEVEL]
    ranges = regions[EDGES].to_numpy().reshape(-1, 2)
    places = edges[np.searchsorted(np.sort(offsets), ranges)]
    # One line draws them all, with a gap after each range.
    x = np.column_stack([places, np.full(len(places), np.nan)]).ravel()
    panel.plot(x, np.full(len(x), floor + _WHISKER), **_EDGE)


def _least_q(panel: Any, height: float, regions: pd.DataFrame) -> None:
    """Beside the lane, where it hides no curve."""
    best = regions.iloc[regions["q_value"].argmin()]
    colour = _COLOURS[best["direction"]] if best["q_value"] < LEVEL else style.MUTED
    place = {"xy": (1.015, height), "xycoords": panel.get_yaxis_transform(), "va": "center"}
    panel.annotate(f"q = {best['q_value']:.2g}", fontsize=style.SMALL, color=colour, **place)


def _name_lanes(
    panel: Any, names: np.ndarray, middles: np.ndarray, low: np.ndarray, high: np.ndarray
) -> None:
    panel.set_yticks(middles + 0.07, [style.plain(name, 36) for name in names])
    spans = [f"{a:+.2g} to {b:+.2g}".replace("-", "−") for a, b in zip(low, high, strict=True)]
    panel.set_yticks(middles - 0.09, spans, minor=True)
    panel.tick_params(axis="y", length=0, pad=5, labelsize=style.TEXT)
    panel.tick_params(axis="y", which="minor", length=0, pad=5, labelsize=7, labelcolor=style.MUTED)


def _key(figure: Figure, choice: Choice, cols: int) -> None:
    key: dict[str, Any] = {f"{choice.noun} − baseline": Line2D([], [], **_LINE)}
    if choice.error.any():
        key["95% interval"] = Patch(color=style.FAINT)
    for direction, colour in _COLOURS.items():
        if not choice.tested:
            untested = ", untested" * (choice.noun == "average")
            key[f"{choice.verb}, {direction}{untested}"] = Patch(color=colour, alpha=0.55, lw=0)
        else:
            key[f"{choice.verb}, {direction}, q < {LEVEL}"] = Patch(color=colour)
    if choice.regions is not None and set(EDGES) <= set(choice.regions):
        key["range of an edge"] = Line2D([], [], **_EDGE)
    if choice.tested:
        key[f"{choice.verb}, not confirmed"] = Patch(color=_UNCONFIRMED)
        choice.notes.append("Beside each track is the least q of its regions, on unseen examples.")
    options = {"loc": "outside upper center", "columnspacing": 1.2, "handlelength": 1.5}
    style.legend(figure, list(key.values()), list(key), ncols=2 if cols == 1 else 6, **options)
