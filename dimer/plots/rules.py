"""Rules as figures: a sequence's sites with arcs between them, or a label's sets of tracks."""

import textwrap
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes as Panel
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator, PercentFormatter, StrMethodFormatter

from dimer.errors import InputError, listing
from dimer.plots import style

MOST_SEQUENCES = 6
MOST_LABELS = 4
MOST_SETS = 10
MOST_ARCS = 10
_LETTERS_AN_INCH = 12
_CAPITALS_AN_INCH = 11.5
_GREY = "#A0A0A0"
_VARIANT = style.COLOURS[1]
# Where a sequence is longer than this, and than four times its sites' span, only they are drawn.
_LONGEST_WHOLE = 500


class _Look(NamedTuple):
    """One kind of mark."""

    name: str
    colour: str
    shape: Any = "-"  # a line's style, or a marker


_ROLES = {
    "needed": _Look("needed", style.INK),
    "spare": _Look("has a stand-in", style.COLOURS[5]),
    "opposes": _Look("works against", style.ABOVE),
    "minor": _Look("minor", style.FAINT),
}
_RELATIONS = {
    "cooperate": _Look("cooperate", style.COLOURS[2]),
    "stand in": _Look("stand in for each other", style.BELOW, "--"),
    "antagonize": _Look("one undoes the other", style.ABOVE, ":"),
}
_IN_SET = _Look("in the set", style.INK, "o")
_BLOCKS = _Look("blocks the set", style.ABOVE, "X")
_LACKED = _Look("unseen examples lack it", style.MUTED, "_")
_WITH_SET = _Look("unseen, with the set", style.BELOW, "D")
_WITHOUT_SET = _Look("unseen, without it", _GREY, "s")
_WHY_NONE = {
    "no_signal": "No rule: the model is not shown to beat chance.",
    "baseline_suffices": "No rule: no part is needed.",
    "reference_misclassified": "No rule: the network gives another label.",
}


class _Subject(NamedTuple):
    """The rows of one sequence or label."""

    summary: pd.Series
    parts: pd.DataFrame
    pairs: pd.DataFrame
    sets: pd.DataFrame
    refuted: pd.DataFrame


def plot_rules(rules: Any, *, example: Any = None, label: Any = None) -> Figure:
    """Draw the rules of the first few sequences or labels, or of those that are named."""
    summary = rules.summary
    for column, wanted in {"label": label, "example": example}.items():
        if wanted is not None:
            summary = _chosen(summary, column, wanted)
    of_sequences = rules.settings["kind"] == "sequences"
    key = "example" if of_sequences else "label"
    most = MOST_SEQUENCES if of_sequences else MOST_LABELS
    tables = (rules.parts, rules.pairs, rules.sets, rules.refuted)
    subjects = [
        _Subject(row, *(table[table[key] == row[key]] for table in tables))
        for _, row in summary.astype(object).head(most).iterrows()
    ]
    notes = []
    if len(summary) > most:
        notes.append(f"The first {most} of {len(summary):,}; choose others with {key}=.")
    if of_sequences:
        figure = _draw_sequences(subjects, rules.settings["unit"], notes)
    else:
        figure = _draw_labels(subjects, rules.settings.get("tested", False), notes)
    style.footnote(figure, notes)
    return figure


def _chosen(summary: pd.DataFrame, column: str, wanted: Any) -> pd.DataFrame:
    names = list(wanted) if pd.api.types.is_list_like(wanted) else [wanted]
    known = summary[column].dropna().tolist()
    if not names or any(name not in known for name in names):
        choices = f"Choose among {listing(pd.unique(summary[column]))}."
        remedy = choices if known else "These rules are of labels, so choose with label=."
        raise InputError(f"There is no rule for {column}={wanted!r:.100}. {remedy}")
    return summary[summary[column].isin(names)]


def _title(panel: Panel, name: Any, subject: _Subject, inches: float) -> None:
    summary = subject.summary
    width = int(inches * _LETTERS_AN_INCH)
    otherwise = "unseen examples refute each set" if len(subject.refuted) else "no set is enough"
    rule = summary["rule"] or _WHY_NONE.get(summary["status"], f"No rule: {otherwise}.")
    if summary["rule"] and not summary["complete"]:
        rule = f"{rule} or …"
    lines = textwrap.wrap(rule, width, max_lines=3, placeholder=" …")
    lines = [style.plain(line, width) for line in (name, *lines)]
    panel.set_title("\n".join(lines), fontsize=style.TEXT, loc="left")


def _draw_sequences(subjects: list[_Subject], unit: str, notes: list[str]) -> Figure:
    most_sites = max(len(subject.parts) for subject in subjects)
    width = max(7, 1.05 * most_sites)
    figure, grid = style.new_figure(len(subjects), size=(width, 2.2), margin=(0, 0.4))
    handles: dict[str, Any] = {}
    of_variants = any("alt" in subject.summary for subject in subjects)
    for panel, subject in zip(grid.flat, subjects, strict=True):
        summary = subject.summary
        # The part that is all the other bases has no pattern, and no place of its own.
        sites = subject.parts[subject.parts["pattern"] != ""].sort_values("from")
        name = f"sequence {summary['example']}"
        places = [*sites["from"], *sites["to"]]
        if of_variants:
            name = f"variant {summary['example']}, effect {summary['effect']:+.3g}"
            # A variant's first base is in the middle of its window.
            place = summary["from"] + summary["length"] // 2
            places.append(place)
            handles["the variant"] = _mark_variant(panel, place)
        _title(panel, name, subject, width)
        panel.set(xlim=_stretch(summary, places, notes), ylim=(-1.15, 1), yticks=[])
        panel.spines["left"].set_visible(False)
        panel.xaxis.set_major_locator(MaxNLocator(integer=True))
        panel.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
        panel.axhline(0, color=_GREY, linewidth=1, zorder=0)
        if len(sites):
            handles |= _sites(panel, sites, width)
            handles |= _arcs(panel, sites, subject.pairs, notes)
    grid[-1, 0].set_xlabel("position in the window" if of_variants else "position")
    if any((subject.parts["pattern"] == "").any() for subject in subjects):
        notes.append("The part “rest” is all the bases outside the sites.")
    if handles:
        names = sorted(handles, key=lambda name: isinstance(handles[name], Line2D))
        marks = [handles[name] for name in names]
        style.legend(figure, marks, names, loc="outside upper center", ncols=4)
        loss = "the part of the effect that goes" if of_variants else f"the fall in the {unit}"
        notes.append(f"A site's loss is {loss} without it.")
    return figure


def _mark_variant(panel: Panel, place: int) -> Line2D:
    [mark] = panel.plot(place + 0.5, 0, "D", color=_VARIANT, markeredgecolor="white", zorder=3)
    return mark


def _stretch(summary: pd.Series, places: list[int], notes: list[str]) -> tuple[float, float]:
    """The whole sequence, unless these places would then be a speck in it."""
    span = max(places) - min(places) if places else summary["length"]
    if summary["length"] <= max(_LONGEST_WHOLE, 4 * span):
        return summary["from"], summary["to"]
    note = f"Of the {summary['length']:,} positions, those around the sites are drawn."
    if note not in notes:
        notes.append(note)
    margin = max(span / 4, 50)
    return max(min(places) - margin, summary["from"]), min(max(places) + margin, summary["to"])


def _sites(panel: Panel, sites: pd.DataFrame, inches: float) -> dict[str, Any]:
    """Draw each site, with a line to its name. It gives the legend's entries."""
    left, right = panel.get_xlim()
    middles = (sites["from"] + sites["to"]).to_numpy(float) / 2
    room = min(1.3 / inches, 1 / len(sites))
    places = left + (right - left) * _spread((middles - left) / (right - left), room)
    handles = {}
    for site, middle, place in zip(sites.to_dict("records"), middles, places, strict=True):
        look = _ROLES[site["role"]]
        # In a long sequence, a site would be too thin to see.
        width = max(site["to"] - site["from"], (right - left) / 250)
        panel.bar(middle, 0.24, width, bottom=-0.12, color=look.colour, edgecolor="white", lw=0.3)
        panel.plot([middle, place], [-0.14, -0.42], color=_GREY, linewidth=0.5)
        name = style.plain(site["part"], int(room * inches * _CAPITALS_AN_INCH))
        text = f"{name}\nloss {site['loss']:.2g}"
        colour = look.colour if site["role"] == "opposes" else style.INK
        panel.text(place, -0.46, text, ha="center", va="top", fontsize=style.SMALL, color=colour)
        handles[look.name] = Patch(color=look.colour)
    return handles


def _spread(places: np.ndarray, room: float) -> np.ndarray:
    """Rising places from 0 to 1, moved so that each has this much room to itself."""
    steps = room * (np.arange(len(places)) + 0.5)
    pushed_right = np.maximum.accumulate(places - steps)
    pushed_left = np.minimum.accumulate((places - steps)[::-1])[::-1]
    return ((pushed_right + pushed_left) / 2).clip(0, 1 - room * len(places)) + steps


def _arcs(
    panel: Panel, sites: pd.DataFrame, pairs: pd.DataFrame, notes: list[str]
) -> dict[str, Any]:
    """Draw the strongest interactions, wider if stronger. It gives the legend's entries."""
    middles = dict(zip(sites["part"], (sites["from"] + sites["to"]) / 2, strict=True))
    pairs = pairs[pairs["first"].isin(middles) & pairs["second"].isin(middles)]
    if pairs.empty:
        return {}
    pairs = pairs[pairs["relation"] != ""]
    strength = pairs.filter(["interaction", "in_place"]).abs().max(axis=1)
    note = f"Only the {MOST_ARCS} strongest interactions of each kind are drawn."
    is_drawn = strength.groupby(pairs["relation"]).rank("first", ascending=False) <= MOST_ARCS
    if not is_drawn.all() and note not in notes:
        notes.append(note)
    span = np.ptp(list(middles.values())) or 1
    angles = np.linspace(0, np.pi, 60)
    handles = {}
    for row in pairs.index[is_drawn]:
        look = _RELATIONS[pairs["relation"][row]]
        first = middles[pairs["first"][row]]
        second = middles[pairs["second"][row]]
        x = (first + second) / 2 + (second - first) / 2 * np.cos(angles)
        y = 0.14 + 0.8 * np.sqrt(abs(second - first) / span) * np.sin(angles)
        width = 0.6 + 1.6 * strength[row] / strength.max()
        panel.plot(x, y, color=look.colour, linestyle=look.shape, linewidth=width)
        handles[look.name] = Line2D([], [], color=look.colour, linestyle=look.shape)
    return handles


def _draw_labels(subjects: list[_Subject], tested: bool, notes: list[str]) -> Figure:
    """For each label a column of panels, in the manner of an UpSet plot."""
    names = max((subject.parts["part"].tolist() for subject in subjects), key=len)
    columns = [_columns(subject, notes) for subject in subjects]
    widths = [max(2.4, 0.8 * len(sets)) for sets in columns]
    heights = [1.0, *[1.3] * tested, 0.24 * len(names) + 0.2]
    ticks = [style.plain(name, 30) for name in names]
    margin = 0.065 * max(map(len, ticks), default=0) + 0.6
    figure, grid = style.new_figure(
        len(heights),
        len(subjects),
        size=(0, 0),
        margin=(max(4.5, sum(widths) + margin), sum(heights) + 1.5),
        sharex="col",
        sharey="row",
        width_ratios=widths,
        height_ratios=heights,
    )
    looks = []
    for panels, subject, sets, width in zip(grid.T, subjects, columns, widths, strict=True):
        _title(panels[0], subject.summary["label"], subject, width)
        if sets:
            _shares(panels[0], sets)
            looks += _dots(panels[-1], sets, names)
            looks += _unseen(panels[1], sets) if tested else []
        panels[-1].set_xlim(-0.6, max(len(sets), 1) - 0.4)
        panels[-1].set_xticks(range(len(sets)), [_caption(each) for each in sets])
        panels[-1].spines[["left", "bottom"]].set_visible(False)
        panels[-1].tick_params(length=0)
        for panel in panels[:-1]:
            panel.tick_params(bottom=False)
            panel.set(ylim=(0, 1.25), yticks=[0, 0.5, 1])
            panel.spines["left"].set_bounds(0, 1)
            panel.yaxis.set_major_formatter(PercentFormatter(1))
    grid[0, 0].set_ylabel("examples\nserved")
    if tested:
        grid[1, 0].set_ylabel("have the\nlabel")
    grid[-1, 0].set_yticks(range(len(names)), ticks)
    grid[-1, 0].set_ylim(max(len(names), 1) - 0.5, -0.5)
    if not any(columns):
        figure.set_figheight(1.2)
        for panel in grid.flat:
            panel.set_axis_off()
    looks = [look for look in (_IN_SET, _BLOCKS, _WITH_SET, _WITHOUT_SET, _LACKED) if look in looks]
    if looks:
        marks = [Line2D([], [], color=look.colour, marker=look.shape, ls="") for look in looks]
        words = [look.name for look in looks]
        style.legend(figure, marks, words, loc="outside upper center", ncols=3)
    return figure


def _columns(subject: _Subject, notes: list[str]) -> list[dict[Any, Any]]:
    """The label's sets that serve most, and then the refuted ones."""
    sets = []
    for table in (subject.sets, subject.refuted):
        sets += sorted(table.to_dict("records"), key=lambda each: -each["share"])
    if len(sets) > MOST_SETS:
        label = style.plain(subject.summary["label"])
        notes.append(f"The label {label} has {len(sets):,} sets, of which {MOST_SETS} are drawn.")
    return sets[:MOST_SETS]


def _caption(row: dict[Any, Any]) -> str:
    """The words under a set's column. The empty set has no dot to show what it is."""
    verdict = row.get("verdict", "")
    return verdict if row["parts"] else f"{verdict}\n(empty set)".strip()


def _shares(panel: Panel, sets: list[dict[Any, Any]]) -> None:
    shares = [each["share"] for each in sets]
    colours = [style.FAINT if each.get("verdict") == "refuted" else style.INK for each in sets]
    bars = panel.bar(range(len(sets)), shares, min(0.5, 0.17 * len(sets)), color=colours)
    panel.bar_label(bars, [f"{share:.0%}" for share in shares], fontsize=style.SMALL, padding=1)


def _unseen(panel: Panel, sets: list[dict[Any, Any]]) -> list[_Look]:
    for place, each in enumerate(sets):
        shares = {_WITHOUT_SET: each["other_share"], _WITH_SET: each["label_share"]}
        panel.plot([place, place], list(shares.values()), color=_GREY, linewidth=1)
        for look, share in shares.items():
            panel.plot(place, share, look.shape, color=look.colour, markersize=5, clip_on=False)
        q_value = "" if pd.isna(each["q_value"]) else f"\nq = {each['q_value']:.1g}"
        text = f"n = {each['unseen']:,.0f}{q_value}"
        panel.text(place, 1.08, text, ha="center", va="bottom", fontsize=style.SMALL)
    return [_WITH_SET, _WITHOUT_SET]


def _dots(panel: Panel, sets: list[dict[Any, Any]], names: list[Any]) -> list[_Look]:
    for row in range(0, len(names), 2):
        panel.axhspan(row - 0.5, row + 0.5, color="#F3F3F3", linewidth=0)
    looks = []
    for place, each in enumerate(sets):
        lacked = set(each.get("without", ()))
        blockers = set().union(*each.get("unless", ()))
        marked = {_IN_SET: each["parts"], _BLOCKS: blockers, _LACKED: lacked - blockers}
        for look, parts in marked.items():
            rows = sorted(names.index(part) for part in parts)
            is_faded = look is _IN_SET and each.get("verdict") == "refuted"
            colour = _GREY if is_faded else look.colour
            act_together = look is _IN_SET or (look is _BLOCKS and len(each.get("unless", ())) == 1)
            line = "-" if act_together else ""
            panel.plot([place] * len(rows), rows, marker=look.shape, ls=line, color=colour, ms=8)
            looks += [look] if rows else []
    return looks
