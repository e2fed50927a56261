"""Features of genomic tracks: each track's difference from the baseline, in a lane of its own."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from dimer.genomics.tracks.directions import UNCLEAR
from dimer.genomics.tracks.edges import EDGES
from dimer.genomics.tracks.evidence import LEVEL
from dimer.plots import style
from dimer.plots.axes import DistanceAxis, distance_axis
from dimer.plots.choice import Choice, grid_of

MOST_TRACKS = 12
# The most and the least height of a lane's curves, in inches.
_TALLEST = 0.7
_LOWEST = 0.25
# The space under and over those curves.
_UNDER = 0.17
_OVER = 0.04
# Where the marks of regions lie, in inches from a lane's floor.
_MARK_BOTTOM = 0.10
_MARK_TOP = 0.15
# And the whiskers that show the range of each edge.
_WHISKER = 0.05
# Tracks whose signals lie within this factor of each other share a scale.
_ALIKE = 10
_COLOURS = {"enriched": style.ABOVE, "depleted": style.BELOW}
_LINE: dict[str, Any] = {"color": style.INK, "linewidth": 0.7}
_EDGE: dict[str, Any] = {"color": style.MUTED, "linewidth": 0.7, "marker": "|", "markersize": 3.5}
_BAND = {"color": style.FAINT, "linewidth": 0}
_UNCONFIRMED = "#8C8C8C"


class _Lane(NamedTuple):
    """Where one track lies in a panel. Heights are in inches from the panel's foot."""

    track: int
    floor: float
    zero: float
    top: float
    scale: float  # inches for a unit of signal
    low: float  # the range of its curves, in units of signal
    high: float


class _Curves(NamedTuple):
    """What one lane shows, in units of signal; each (bins,)."""

    difference: np.ndarray
    feature: np.ndarray
    reach: np.ndarray  # half the width of the difference's interval


def draw(choice: Choice) -> Figure:
    """A panel for each feature. A track has one scale in all of them."""
    choice = choice.along("track", "offset")
    difference = (choice.reference - choice.baseline).mean(axis=3)
    change = choice.change.mean(axis=4)
    reach = choice.reach.mean(axis=3)
    shown = _largest_tracks(change, choice.notes)
    lanes = _lay_out(choice, shown, difference, reach)
    axis = distance_axis(choice.axes["offset"], choice.attrs)

    rows, cols = grid_of(choice, 3)
    width = 4.0 if cols < 3 else 3.2
    if choice.tested:
        width += 0.7
    figure, grid = style.new_figure(
        rows, cols, size=(width, lanes[0].top + 0.95), margin=(1.5, 0.4)
    )
    figure.set_layout_engine("constrained", wspace=0.04, hspace=0.04)
    features = list(np.ndindex(choice.area.shape))
    for panel, (subject, place) in zip(grid.flat, features, strict=False):
        for lane in lanes:
            curves = _Curves(
                difference=difference[subject, lane.track],
                feature=change[subject, place, lane.track],
                reach=reach[subject, lane.track],
            )
            regions = choice.regions_of(subject, place, lane.track)
            _draw_lane(panel, lane, axis.edges, curves, _confirmed(regions, choice.axes["offset"]))
            if regions is None or regions.empty:
                continue
            if choice.tested:
                _least_q(panel, lane.zero, regions)
            if set(EDGES) <= set(regions):
                _whiskers(panel, lane.floor, regions, choice.axes["offset"], axis.edges)
        _frame(panel, lanes, axis)
        panel.set_title(choice.heading(subject, place), fontsize=style.TEXT)
    for panel in grid.flat[len(features) :]:
        panel.set_visible(False)
    for panel in grid.flat[: len(features)][-cols:]:
        panel.set_xlabel(axis.name)
    for panel in grid[:, 0]:
        _name_lanes(panel, lanes, choice.axes["track"])
    _key(figure, choice, cols)
    return figure


def _lay_out(
    choice: Choice, shown: np.ndarray, difference: np.ndarray, reach: np.ndarray
) -> list[_Lane]:
    """The lanes from the top down, each with room for its track in every panel."""
    low = np.minimum((difference - reach).min(axis=(0, 2)), 0)[shown]
    high = np.maximum((difference + reach).max(axis=(0, 2)), 0)[shown]
    scale = _scales(choice, shown, high - low)
    room = np.maximum((high - low) * scale, _LOWEST)
    tops = np.cumsum((_UNDER + room + _OVER)[::-1])[::-1]
    floors = tops - _UNDER - room - _OVER
    zeros = floors + _UNDER + (room - (high + low) * scale) / 2
    return [
        _Lane(track, floors[n], zeros[n], tops[n], scale[n], low[n], high[n])
        for n, track in enumerate(shown)
    ]


def _frame(panel: Any, lanes: list[_Lane], axis: DistanceAxis) -> None:
    """The rules between the lanes, the origin, and the panel's limits."""
    left = axis.edges[0]
    right = axis.edges[-1]
    panel.hlines([lane.floor for lane in lanes[:-1]], left, right, "#EBEBEB", lw=0.6, zorder=0)
    if axis.has_origin:
        panel.axvline(0, color=style.FAINT, linewidth=0.8, zorder=0)
    panel.set(xlim=(left, right), ylim=(0, lanes[0].top), yticks=[])
    panel.locator_params(axis="x", nbins=6, steps=[1, 2, 2.5, 5, 10])
    panel.spines["left"].set_visible(False)


def _largest_tracks(change: np.ndarray, notes: list[str]) -> np.ndarray:
    """The tracks to draw, in their own order."""
    area = np.abs(change).sum(axis=(0, 1, 3))
    if len(area) > MOST_TRACKS:
        notes.append(f"The {MOST_TRACKS} of {len(area):,} tracks with the most area.")
    return np.sort(np.argsort(-area, kind="stable")[:MOST_TRACKS])


def _scales(choice: Choice, shown: np.ndarray, spans: np.ndarray) -> np.ndarray:
    """Each lane's inches for a unit of signal. On a scale of its own, mere noise would fill it."""
    sizes = np.maximum(abs(choice.reference), abs(choice.baseline)).max(axis=(0, 2, 3))[shown]
    scale = np.empty(len(shown))
    waiting = np.argsort(-sizes)
    while len(waiting):
        alike = sizes[waiting] * _ALIKE >= sizes[waiting[0]]
        lanes = waiting[alike]
        waiting = waiting[~alike]
        scale[lanes] = _TALLEST / (spans[lanes].max() or 1)
    return scale


def _confirmed(regions: pd.DataFrame | None, offsets: np.ndarray) -> np.ndarray:
    """For each bin: 1 if its region passed the test, 0 if it failed or is unclear, else NaN."""
    state = np.full(len(offsets), np.nan)
    if regions is not None:
        for low, high in regions[regions["direction"] == UNCLEAR][["from", "to"]].to_numpy():
            state[(offsets >= low) & (offsets < high)] = 0
    if regions is not None and "q_value" in regions:
        for low, high, q in regions[["from", "to", "q_value"]].itertuples(index=False):
            state[(offsets >= low) & (offsets < high)] = q < LEVEL
    return state


def _draw_lane(
    panel: Any, lane: _Lane, edges: np.ndarray, curves: _Curves, confirmed: np.ndarray
) -> None:
    def heights(values: np.ndarray) -> np.ndarray:
        """A step for each bin, which has a point at each of its edges."""
        return lane.zero + lane.scale * values.repeat(2)

    x = edges.repeat(2)[1:-1]
    confirmed = confirmed.repeat(2)
    feature = heights(curves.feature)
    lower = heights(curves.difference - curves.reach)
    upper = heights(curves.difference + curves.reach)
    if (upper > lower).any():
        panel.fill_between(x, lower, upper, **_BAND)

    def shade(where: np.ndarray, colour: str, *, hollow: bool = False) -> None:
        if not where.any():
            return
        panel.fill_between(
            x, lane.zero, feature, where, color=colour, alpha=0.55 if hollow else 1, lw=0
        )
        # The mark shows where the feature is even if it differs little from the baseline.
        bottom = lane.floor + _MARK_BOTTOM
        top = lane.floor + _MARK_TOP
        face = "white" if hollow else colour
        panel.fill_between(x, bottom, top, where, facecolor=face, edgecolor=colour, lw=0.6)

    for side, colour in ((feature > lane.zero, style.ABOVE), (feature < lane.zero, style.BELOW)):
        shade(side & np.isnan(confirmed), colour, hollow=True)
        shade(side & (confirmed == 0), _UNCONFIRMED)
        shade(side & (confirmed == 1), colour)
    panel.plot(x[[0, -1]], [lane.zero, lane.zero], color=style.MUTED, linewidth=0.4)
    panel.plot(x, heights(curves.difference), **_LINE)


def _whiskers(
    panel: Any, floor: float, regions: pd.DataFrame, offsets: np.ndarray, edges: np.ndarray
) -> None:
    """Under the marks, the range of each edge. A region that is drawn grey needs none."""
    regions = regions[regions["direction"] != UNCLEAR]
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


def _name_lanes(panel: Any, lanes: list[_Lane], tracks: np.ndarray) -> None:
    """Each track's name, and under it the range of its curves."""
    middles = np.array([(lane.floor + lane.top) / 2 for lane in lanes])
    panel.set_yticks(middles + 0.07, [style.plain(tracks[lane.track], 36) for lane in lanes])
    spans = [f"{lane.low:+.2g} to {lane.high:+.2g}".replace("-", "−") for lane in lanes]
    panel.set_yticks(middles - 0.09, spans, minor=True)
    panel.tick_params(axis="y", length=0, pad=5, labelsize=style.TEXT)
    panel.tick_params(axis="y", which="minor", length=0, pad=5, labelsize=7, labelcolor=style.MUTED)


def _key(figure: Figure, choice: Choice, cols: int) -> None:
    key: dict[str, Any] = {f"{choice.noun} − baseline": Line2D([], [], **_LINE)}
    if choice.error.any():
        key["95% interval"] = Patch(color=style.FAINT)
    for direction, colour in _COLOURS.items():
        if not choice.tested:
            untested = ", untested" if choice.noun == "average" else ""
            key[f"{choice.verb}, {direction}{untested}"] = Patch(color=colour, alpha=0.55, lw=0)
        else:
            key[f"{choice.verb}, {direction}, q < {LEVEL}"] = Patch(color=colour)
    if choice.regions is not None and set(EDGES) <= set(choice.regions):
        key["range of an edge"] = Line2D([], [], **_EDGE)
    if choice.tested:
        key[f"{choice.verb}, not confirmed"] = Patch(color=_UNCONFIRMED)
        choice.notes.append("Beside each track is the least q of its regions, on unseen examples.")
    elif choice.regions is not None and (choice.regions["direction"] == UNCLEAR).any():
        key[f"{choice.verb}, unclear"] = Patch(color=_UNCONFIRMED)
    options = {"loc": "outside upper center", "columnspacing": 1.2, "handlelength": 1.5}
    style.legend(figure, list(key.values()), list(key), ncols=2 if cols == 1 else 6, **options)
