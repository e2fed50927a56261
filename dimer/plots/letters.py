"""Features of DNA as letters."""

import textwrap
from functools import cache
from itertools import chain
from typing import Any

import numpy as np
from matplotlib.collections import PathCollection
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.path import Path
from matplotlib.textpath import TextPath
from matplotlib.transforms import BboxTransformFrom

from dimer.data.alphabets import alphabet_of, letter_share
from dimer.plots import style
from dimer.plots.choice import Choice

# The letters on one line, and the lines for one feature.
MOST_LETTERS = 130
MOST_LINES = 12
# In a long sequence, the bases shown on each side of a site, and the blank left for the rest.
_FLANK = 4
_BREAK = 3
# The height of a base whose gate is shut, as a share of an open one's.
SHUT = 0.35
_COLOURS = {"A": "#009E73", "C": "#0072B2", "G": "#E69F00", "T": "#D55E00", "U": "#D55E00"}
_RESIDUE = "#0072B2"
_BAND = "#F3F0E8"
# Where a panel's overview begins, as a share of its width.
_OVERVIEW_LEFT = 0.65
# In inches: a title's line, its letters if they are wide ones, and the labels left of a panel.
_TITLE_LINE = 0.15
_TITLE_LETTER = 0.08
_LABELS = 0.7


def draw(choice: Choice) -> Figure:
    """A line for each feature, or several where it has many sites.

    A sequence is spelled in small grey letters, with the feature's bases tall and in colour. An
    average has no one base to spell, so its letters show the change from the baseline. A long
    sequence is cut down to its sites, and a strip shows where they lie.
    """
    choice = choice.along("position", "base")
    reference = choice.reference.mean(axis=3)
    gate = choice.gate.mean(axis=4)
    spelled = choice.noun == "example" and letter_share(reference) > 0
    if spelled:
        heights = np.where(reference[:, None] == 1, gate, 0)
        limits = (0.0, 1.0)
    else:
        heights = choice.change.mean(axis=4)
        limits = _limits(heights)
    alphabet = alphabet_of(choice.axes["base"])
    letters = alphabet.letters
    colour = "" if alphabet.is_nucleic else _RESIDUE
    long = reference.shape[1] > MOST_LETTERS
    opening = gate.max(axis=3)
    # A subject's slacks share their columns, so that they can be read against each other.
    layouts = [
        lines_of(opened.any(axis=0), np.abs(tall).sum(axis=(0, 2)), choice.notes)
        for opened, tall in zip(opening, heights, strict=True)
    ]
    all_lines = list(chain.from_iterable(layouts))
    width = max(map(len, all_lines))
    figure, grid = style.new_figure(
        len(choice.epsilons) * len(all_lines),
        size=_panel_size(width, spelled=spelled, long=long),
        margin=(0.6, 0.25),
    )
    panels = iter(grid.flat)
    for subject, place in np.ndindex(choice.area.shape):
        own = [next(panels) for _ in layouts[subject]]
        tall = heights[subject, place]
        opened = opening[subject, place]
        for panel, line in zip(own, layouts[subject], strict=True):
            if spelled:
                shut = (reference[subject] == 1) & (opened == 0)[:, None]
                spell(panel, np.where(shut, SHUT, 0), line, letters, "#BBBBBB")
                raised = np.where(tall > 0, SHUT + (1 - SHUT) * tall, 0)
                spell(panel, raised, line, letters, colour)
                _scale(panel, choice.verb, bool(np.isin(opening, (0, 1)).all()))
            else:
                spell(panel, tall, line, letters, colour)
                panel.axhline(0, color=style.FAINT, linewidth=0.6, zorder=0.5)
                panel.set_ylabel(choice.quantity.replace(" −", "\n−"))
            shade(panel, opened, line)
            number_axis(panel, line, choice.axes["position"])
            panel.set(xlim=(line[0] - 0.5, line[0] + width - 0.5), ylim=limits)
        if long:
            overview(own[0], opened, "bp" if alphabet.is_nucleic else "letters")
        entitle(own[0], [choice.title(subject, place).replace("\n", ", ")], long)
        reason = choice.why_blank(subject, place)
        if reason:
            style.say(own[0], reason, 60)
    grid[-1, 0].set_xlabel("position")
    return figure


def entitle(panel: Any, lines: list[str], has_overview: bool) -> None:
    """Wrap a title so that it ends before the figure's edge, or the overview, and make room."""
    figure = panel.figure
    inches = (figure.get_figwidth() - _LABELS) * (_OVERVIEW_LEFT if has_overview else 1)
    wrapper = textwrap.TextWrapper(int(inches / _TITLE_LETTER), break_long_words=False)
    wrapped = [part for line in lines for part in wrapper.wrap(line)]
    panel.set_title("\n".join(wrapped), fontsize=style.TEXT, loc="left", pad=4, y=1)
    figure.set_figheight(figure.get_figheight() + _TITLE_LINE * (len(wrapped) - len(lines)))


def _panel_size(letters: int, *, spelled: bool, long: bool) -> tuple[float, float]:
    """In inches. A long sequence needs room for its overview."""
    height = 0.85 if spelled else 1.3
    if long:
        return np.clip(0.1 * letters, 7, 11), height + 0.1
    return np.clip(0.1 * letters, 4, 11), height


def _limits(heights: np.ndarray) -> tuple[float, float]:
    top = heights.clip(min=0).sum(axis=3).max()
    bottom = heights.clip(max=0).sum(axis=3).min()
    return (1.05 * bottom, 1.05 * top) if top > bottom else (0, 1)


def lines_of(opened: np.ndarray, area: np.ndarray, notes: list[str]) -> list[np.ndarray]:
    """The position in each column of each line, with −1 where bases are left out."""
    length = len(opened)
    if length <= MOST_LETTERS or not opened.any():
        return [np.arange(min(length, MOST_LETTERS))]
    shown = np.flatnonzero(np.convolve(opened, np.ones(2 * _FLANK + 1), "same"))
    # A break is made only where it is shorter than what it stands for.
    runs = np.split(shown, np.flatnonzero(np.diff(shown) > 2 * _BREAK) + 1)
    sites = []
    for run in runs:
        sites += _cut(np.arange(run[0], run[-1] + 1), opened)
    largest = np.argsort([-area[site].sum() for site in sites], kind="stable")
    count = min(len(sites), MOST_LINES * MOST_LETTERS // (_FLANK + _BREAK))
    while True:
        lines = _wrapped([sites[n] for n in np.sort(largest[:count])])
        if len(lines) <= MOST_LINES:
            break
        count -= 1
    if count < len(sites):
        notes.append(f"Letters for the largest {count:,} of {len(sites):,} sites.")
    return lines


def _cut(site: np.ndarray, opened: np.ndarray) -> list[np.ndarray]:
    """A site in parts that fit on a line, cut where the fewest open gates are near."""
    crowd = np.convolve(opened[site], np.bartlett(11))[5:]
    parts = []
    while len(site) > MOST_LETTERS:
        cut = MOST_LETTERS - crowd[MOST_LETTERS : MOST_LETTERS // 2 : -1].argmin()
        parts.append(site[:cut])
        site = site[cut:]
        crowd = crowd[cut:]
    return [*parts, site]


def _wrapped(sites: list[np.ndarray]) -> list[np.ndarray]:
    lines = [sites[0]]
    for site in sites[1:]:
        adjacent = site[0] <= lines[-1][-1] + 1
        blank = np.full(0 if adjacent else _BREAK, -1)
        longer = np.concatenate([lines[-1], blank, site])
        if len(longer) <= MOST_LETTERS:
            lines[-1] = longer
        else:
            lines.append(site)
    return lines


@cache
def _glyph(letter: str) -> Path:
    """A letter's outline, stretched to fill the unit square."""
    # Without serifs, a stretched I is a plain block.
    family = "DejaVu Sans Mono" if letter == "I" else "DejaVu Sans"
    font = FontProperties(family=family, weight="bold")
    path = TextPath((0, 0), letter if letter.isalnum() else "?", size=10, prop=font)
    return BboxTransformFrom(path.get_extents()).transform_path(path)


def spell(
    panel: Any, heights: np.ndarray, line: np.ndarray, letters: list[str], colour: str = ""
) -> None:
    """Stack the letters of each position away from the axis, the tallest outermost."""
    paths = []
    colours = []
    for at in np.flatnonzero(heights[line].any(axis=1) & (line >= 0)):
        column = heights[line[at]]
        left = line[0] + at - 0.46
        top = 0.0
        bottom = 0.0
        for base in sorted(np.flatnonzero(column), key=lambda base: abs(column[base])):
            height = column[base]
            if height > 0:
                foot = top
                top += height
            else:
                bottom += height
                foot = bottom
            glyph = _glyph(letters[base])
            vertices = np.asarray(glyph.vertices) * (0.92, abs(height)) + (left, foot)
            paths.append(Path(vertices, glyph.codes))
            colours.append(colour or _COLOURS.get(letters[base], style.INK))
    panel.add_collection(PathCollection(paths, facecolors=colours, linewidths=0), autolim=False)


def _scale(panel: Any, verb: str, whole: bool) -> None:
    """Say what a tall letter means. Whole gates need no scale."""
    if whole:
        panel.set_ylabel(verb)
        panel.set_yticks([], [])
        panel.spines["left"].set_visible(False)
    else:
        panel.set_ylabel(f"share\n{verb}")
        panel.set_yticks([SHUT, 1], ["0", "1"])


def shade(panel: Any, opening: np.ndarray, line: np.ndarray) -> None:
    """A band behind the open positions, which in a cohort may have no letter to show."""
    x = np.add.outer(line[0] + np.arange(len(line)), (-0.5, 0.5)).ravel()
    options = {"color": _BAND, "lw": 0, "transform": panel.get_xaxis_transform(), "zorder": 0}
    panel.fill_between(x, 0, 1, ((opening[line] > 0) & (line >= 0)).repeat(2), **options)


def overview(panel: Any, opening: np.ndarray, unit: str) -> None:
    """A strip of the whole sequence, with a stroke for each open gate."""
    strip = panel.inset_axes((_OVERVIEW_LEFT, 1.08, 0.3, 0.25), xticks=[], yticks=[])
    # The strip grows with its panel after the layout is settled, so it needs room to spare.
    panel.figure.get_layout_engine().set(h_pad=0.08)
    opened = np.flatnonzero(opening)
    strip.vlines(opened, 0, opening[opened], color=style.INK, linewidth=0.6)
    strip.set(xlim=(0, len(opening)), ylim=(0, 1))
    strip.spines[:].set_color(style.FAINT)
    options = {"fontsize": style.SMALL, "color": style.MUTED, "va": "center"}
    strip.text(1.02, 0.45, f"{len(opening):,} {unit}", transform=strip.transAxes, **options)


def number_axis(panel: Any, line: np.ndarray, positions: np.ndarray) -> None:
    """Round positions along the axis, at least one for each site, and a gap at each break."""
    if len(line) > 40:
        step = 10
    elif len(line) > 10:
        step = 5
    else:
        step = 1
    shown = np.flatnonzero(line >= 0)
    sites = np.split(shown, np.flatnonzero(np.diff(shown) > 1) + 1)
    ticks = [-np.inf]
    for site in sites:
        clear = site[site >= ticks[-1] + min(step, 7)]
        even = clear[line[clear] % step == 0]
        ticks.extend(even if len(even) else clear[len(clear) // 2 :][:1])
    at = np.array(ticks[1:], int)
    panel.set_xticks(line[0] + at, [style.plain(name, 10) for name in positions[line[at]]])
    panel.spines["bottom"].set_visible(False)
    lefts = [line[0] + site[0] - 0.5 for site in sites]
    rights = [line[0] + site[-1] + 0.5 for site in sites]
    options = {"color": style.INK, "lw": 0.8, "clip_on": False}
    panel.hlines([0] * len(sites), lefts, rights, transform=panel.get_xaxis_transform(), **options)
