"""Which of a result's features a figure shows, and their values."""

import math
import textwrap
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from dimer.data.axes import Axes, as_column, shape_of
from dimer.errors import InputError
from dimer.genomics.tracks.compared import against, difference_error
from dimer.genomics.tracks.merging import keys_of
from dimer.plots.axes import inputs_along
from dimer.plots.notes import provenance, side_of, verb_of
from dimer.plots.style import plain, three_digits
from dimer.result import lookup, tables

if TYPE_CHECKING:
    from dimer.result.result import Result

MAX_PANELS = 200
_WRAPPED_LABELS = 12
NO_FEATURE = {
    "baseline_suffices": "empty: the baseline suffices",
    "reference_misclassified": "no feature: the reference is misclassified",
    "constraints_unmet": "no feature: constraints unmet",
    "no_signal": "no feature: not shown to beat chance",
    "no_effect": "no feature: the variant has no effect",
}


# What a heading says of each of these columns of the summary, if the result has it.
_PHRASES = {
    "kept": {
        "effect": "effect {effect:+.3g}",
        "probability": "probability {probability:.2f}",
        "output": "output {output:.3g}",
        "kept": "{kept:.0%} of the effect",
    },
    "removed": {
        "effect": "effect {effect:+.3g}",
        "probability": "probability {probability:.2f} after removal",
        "output": "output {output:.3g}",
        "kept": "{kept:.0%} of the effect left",
    },
}


class Limits(NamedTuple):
    """How much a figure shows where the user has not chosen."""

    subjects: int
    slacks: int


@dataclass(frozen=True, eq=False)
class Choice:
    """The features of S subjects (labels or examples) at E slacks."""

    names: list[str]  # (S,), ready to be drawn
    epsilons: np.ndarray  # (E,)
    axes: Axes
    reference: np.ndarray  # (S, *input shape)
    baseline: np.ndarray  # (S, *input shape)
    gate: np.ndarray  # (S, E, *input shape); 0 where there is no feature
    area: np.ndarray  # (S, E)
    noun: str  # what a reference is: "average" or "example"
    attrs: dict[str, Any]
    error: np.ndarray  # (S, *input shape): the standard error of average − baseline, or 0
    counts: np.ndarray  # (S,): the examples behind an average, or 0
    rows: pd.DataFrame  # (S × E) of the summary
    verb: str  # what an open gate does to its input: "kept" or "removed"
    side: str | None  # "above" or "below", if the gates were given a direction
    against: list[str]  # (S,): for tracks, what each baseline stands for
    regions: pd.DataFrame | None = None  # of tracks; with `q_value` if they were tested
    tile_edges: np.ndarray | None = None  # (G + 1,), where the inputs are a sequence's G tiles
    notes: list[str] = field(default_factory=list)

    @property
    def tested(self) -> bool:
        """Whether the regions were tested on unseen examples."""
        return self.regions is not None and "q_value" in self.regions

    @property
    def change(self) -> np.ndarray:
        """The part of reference − baseline that is kept or removed; (S, E, *input shape)."""
        return self.gate * (self.reference - self.baseline)[:, None]

    @property
    def reach(self) -> np.ndarray:
        """Half the width of the reference's 95% interval; (S, *input shape)."""
        return 1.96 * self.error

    @property
    def quantity(self) -> str:
        """What to call `change`."""
        if self.verb == "removed":
            return "removed"
        return "feature − baseline" if self.baseline.any() else "feature"

    def row(self, subject: int, place: int) -> pd.Series:
        """The summary's row of a subject, at the ε in this place."""
        return self.rows.iloc[subject * len(self.epsilons) + place]

    def slack(self, place: int) -> str:
        return f"ε = {self.epsilons[place]:g}"

    def size(self, subject: int, place: int) -> str:
        area = self.area[subject, place]
        if np.isnan(area):
            return ""
        size = f"area {three_digits(area)}"
        if self.tile_edges is not None:
            size = f"{self.row(subject, place)['n_gates']:,} of {len(self.tile_edges) - 1:,} tiles"
        return f"{size} removed" if self.verb == "removed" else size

    def title(self, subject: int, place: int) -> str:
        details = self.slack(place)
        size = self.size(subject, place)
        if size:
            details += f", {size}"
        between = ", " if max(map(len, self.names)) < 14 else "\n"
        return f"{self.names[subject]}{between}{details}".strip(", ")

    def reached(self, subject: int, place: int) -> str:
        """What the network says of the feature, or of what its removal leaves."""
        row = self.row(subject, place)
        if np.isnan(row["area"]):
            return ""
        phrases = [phrase for column, phrase in _PHRASES[self.verb].items() if column in row]
        return ", ".join(phrase.format_map(row) for phrase in phrases)

    def heading(self, subject: int, place: int) -> str:
        """The title, and under it n and the network's answer, or why there is no feature."""
        outcome = self.why_blank(subject, place)
        if outcome is None:
            outcome = self.reached(subject, place)
            if self.counts[subject]:
                outcome = f"n = {self.counts[subject]:,}, {outcome}"
        lines = [self.title(subject, place)]
        if self.against:
            lines.append(self.comparison(subject))
        lines.append(textwrap.fill(outcome, 48))
        return "\n".join(lines)

    def comparison(self, subject: int) -> str:
        """What the curves of tracks are set against, and the test if that is something else."""
        text = f"against {plain(self.against[subject])}"
        if self.regions is not None:
            sides = self.regions["against"][self.regions["label"] == self.row(subject, 0)["label"]]
            if len(sides) and sides.iloc[0] != self.against[subject]:
                text += f", tested against {plain(sides.iloc[0])}"
        return text

    def regions_of(self, subject: int, place: int, track: int) -> pd.DataFrame | None:
        """The regions of one feature on one track."""
        if self.regions is None:
            return None
        row = self.row(subject, place)
        own = self.regions["track"] == self.axes["track"][track]
        for key in keys_of(self.rows):
            own &= self.regions[key] == row[key]
        return self.regions[own]

    def why_blank(self, subject: int, place: int) -> str | None:
        """Why a panel is blank, if it is."""
        status = self.row(subject, place)["status"]
        if status == "baseline_suffices" and "effect" in self.rows:
            return "empty: the alleles need no context"
        if status == "baseline_suffices" and "kept" in self.rows:
            return "empty: no effect to lose"
        if status == "baseline_suffices" and self.verb == "removed":
            return "empty: the baseline has the label too"
        if status == "reference_misclassified" and self.side and self.verb == "kept":
            return f"no feature: inputs {self.side} the baseline do not give the label"
        return NO_FEATURE.get(status)

    def laid_out(self, axes: Axes, inputs: np.ndarray) -> "Choice":
        """The same values on these axes, placed as the flat inputs' numbers are in `inputs`."""
        subjects, slacks = self.area.shape
        return replace(
            self,
            axes=axes,
            reference=self.reference.reshape(subjects, -1)[:, inputs],
            baseline=self.baseline.reshape(subjects, -1)[:, inputs],
            error=self.error.reshape(subjects, -1)[:, inputs],
            gate=self.gate.reshape(subjects, slacks, -1)[:, :, inputs],
        )

    def along(self, first: str, second: str) -> "Choice":
        """With inputs of the shape (first, second, all other axes in one)."""
        return self.laid_out(self.axes, inputs_along(self.axes, first, second))


def choose(result: "Result", label: Any, epsilon: Any, example: Any, most: Limits) -> Choice:
    """What was asked for; where that is left open, at `most` so many subjects and slacks."""
    notes = provenance(result)
    tasks = lookup.tasks_of(result, label, example)
    places = lookup.places(result, epsilon)
    if result.mode == "example":
        word = "example"
        left_open = example is None
        room = most.subjects
    else:
        word = "label"
        left_open = label is None
        # At one slack the panels wrap, so there is room for all the cell types of a usual study.
        room = max(most.subjects, _WRAPPED_LABELS) if len(places) == 1 else most.subjects
    if left_open and len(tasks) > room:
        notes.append(f"{room} of {len(tasks):,} {word}s; choose with {word}=.")
        tasks = _first_with_features(result, tasks, places, room)
    if epsilon is None and len(places) > most.slacks:
        notes.append(f"{most.slacks} of {len(places):,} slacks; choose with epsilon=.")
        places = places[np.linspace(0, len(places) - 1, most.slacks).round().astype(int)]
    if len(tasks) * len(places) > MAX_PANELS:
        raise InputError(
            f"That would be {len(tasks) * len(places):,} panels, and a figure has at most "
            f"{MAX_PANELS}. Name fewer labels, examples or slacks, or use plot_matrix."
        )
    return _choice_of(result, tasks, places, notes)


def _choice_of(result: "Result", tasks: np.ndarray, places: np.ndarray, notes: list[str]) -> Choice:
    """The values of these tasks, at the ε in these places."""
    rows = lookup.rows_of(result, tasks, places)
    shape = shape_of(tables.shown_axes(result))
    gates = np.nan_to_num(lookup.gates(result, rows))
    if result.tasks.in_tiles:
        # A tile is there or it is not.
        references = np.ones((len(tasks), *shape))
        baselines = np.zeros(references.shape)
    else:
        references, baselines, _ = result.tasks.between(tasks)
        gates = lookup.input_gates(result, tasks.repeat(len(places)), gates)
    table = result.summary.iloc[rows]
    subjects = table.iloc[:: len(places)]

    by_example = result.mode == "example"
    counts = np.zeros(len(tasks), int)
    if not by_example and result.tasks.counts is not None:
        counts = result.tasks.counts[tasks]
    errors = np.zeros((len(tasks), *shape))
    if not by_example and result.tasks.errors is not None:
        errors = np.array([difference_error(result, name) for name in result.labels[tasks]])
    compared_with = []
    if result.kind == "tracks":
        compared_with = [against(result, name) for name in subjects["label"]]
    return Choice(
        names=subject_names(result, subjects),
        epsilons=result.epsilons[places],
        axes=_with_groups(result),
        reference=references.reshape(-1, *shape),
        baseline=baselines.reshape(-1, *shape),
        gate=gates.reshape(len(tasks), len(places), *shape),
        area=table["area"].to_numpy().reshape(len(tasks), -1),
        noun="example" if by_example else "average",
        attrs=result.attrs,
        error=errors,
        counts=counts,
        rows=table,
        verb=verb_of(result),
        side=side_of(result),
        against=compared_with,
        tile_edges=_tile_edges(result) if result.tasks.in_tiles else None,
        notes=notes,
    )


def _tile_edges(result: "Result") -> np.ndarray:
    """The positions between tiles; counted from 0 where the data's own are not rising numbers."""
    positions = result.axes["position"]
    if positions.dtype.kind not in "iu" or (np.diff(positions.astype(int)) <= 0).any():
        positions = np.arange(len(positions))
    return np.append(positions[:: result.tasks.gate_map.tile], positions[-1] + 1)


def _with_groups(result: "Result") -> Axes:
    """The result's axes; a table's columns are named with their groups."""
    gate_map = result.tasks.gate_map
    axis, columns = next(iter(result.axes.items()))
    if len(result.axes) > 1 or gate_map.names is None or columns.dtype != object:
        return tables.shown_axes(result)
    groups = gate_map.to_inputs(gate_map.names[None])[0]
    names = []
    for column, group in zip(columns, groups, strict=True):
        names.append(column if pd.isna(group) else f"{column} ({group})")
    return {axis: as_column(names)}


def _first_with_features(
    result: "Result", tasks: np.ndarray, places: np.ndarray, count: int
) -> np.ndarray:
    """The first tasks that have something to show, taken from each label in turn."""
    area = result.summary["area"].to_numpy().reshape(-1, len(result.epsilons))
    blank = ~(area[tasks][:, places] > 0).any(axis=1)
    labels = result.tasks.label_numbers(tasks)
    turn = pd.Series(tasks).groupby([labels, blank]).cumcount().to_numpy()
    chosen = np.lexsort((labels, turn, blank))[:count]
    return tasks[chosen[np.argsort(labels[chosen], kind="stable")]]


def subject_names(result: "Result", table: pd.DataFrame) -> list[str]:
    """What to call the labels or examples in these rows of the summary."""
    labels = [plain(label, 28) for label in table["label"]]
    if "example" not in table:
        return labels
    mark = "#" if table["example"].dtype.kind in "iu" else ""
    names = [mark + plain(example, 32) for example in table["example"]]
    # Where no label's probability is reached, a lone label only says that there are no groups.
    if "probability" not in table and len(result.labels) == 1:
        return names
    return [f"{name} ({label})" for name, label in zip(names, labels, strict=True)]


def grid_of(choice: Choice, most_across: int = 4) -> tuple[int, int]:
    """Rows and columns for one panel a feature: a row for each subject, or one ε wrapped."""
    subjects, slacks = choice.area.shape
    if slacks > 1:
        return subjects, slacks
    rows = math.ceil(subjects / most_across)
    return rows, math.ceil(subjects / rows)
