"""A result as it is shown in a terminal or a notebook."""

import re
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from dimer.data.alleles import EMPTY, edits_of
from dimer.data.alphabets import alphabet_of
from dimer.errors import listing
from dimer.problem.features import STATUSES
from dimer.result import lookup, tables

if TYPE_CHECKING:
    from dimer.result.result import Result

_KEYS = ("label", "epsilon", "example", "status")
_OUTCOMES = ("probability", "output", "effect", "kept", "value")
_REFERENCES = {"mean": "label average", "cohort": "cohort", "example": "example"}
_TEXT_ROWS = 40
_HTML_ROWS = 20
# The most characters that are shown of one feature's sites.
_SITES_WIDTH = 48
# A longer allele is given by its length, and so many characters are sure to follow the alleles.
_LONGEST_ALLELE = 10
_AFTER_ALLELES = 16
# So many free positions in a row lie between two sites, as in `runs`.
_BETWEEN_SITES = re.compile(r"\.{5,}")


def as_text(result: "Result") -> str:
    """What was asked, what each status means, and the summary's main columns."""
    table = _shown(result, _TEXT_ROWS)
    text = table.to_string(index=False, max_rows=_TEXT_ROWS, float_format="{:.4g}".format)
    return "\n".join([*_heading(result), "", text])


def as_html(result: "Result") -> str:
    """The same as `as_text`, for a notebook."""
    table = _shown(result, _HTML_ROWS)
    html = table.to_html(index=False, max_rows=_HTML_ROWS, float_format="{:.4g}".format)
    return f"<p>{'<br>'.join(_heading(result))}</p>{html}"


def _heading(result: "Result") -> list[str]:
    noun = "Inputs to be removed from" if result.tasks.gate_map.removes else "Features of"
    subject = "variant" if result.tasks.of_variants else _REFERENCES[result.mode]
    references = f"{len(result.tasks):,} {subject}"
    if len(result.tasks) != 1:
        references += "s"
    if result.tasks.gate_map.tile:
        references += f" in tiles of {result.tasks.gate_map.tile:,}"
    lines = [
        f"{noun} {references} at ε = {listing(result.epsilons, 4)} "
        f"(baseline {result.settings['baseline']}, method {result.settings['method']})"
    ]
    counts = np.bincount(result.found.figures["status"], minlength=len(STATUSES))
    for count, (name, meaning) in zip(counts, STATUSES.items(), strict=True):
        if count:
            lines.append(f"{count:,} {name}: {meaning}")
    return lines


def _shown(result: "Result", most: int) -> pd.DataFrame:
    """The table to show. Of more than `most` rows, pandas shows only those at the two ends."""
    if list(result.axes) not in (["position", "base"], ["base", "position"]):
        return result.summary.filter([*_KEYS, "area", "area_fraction", "n_features", *_OUTCOMES])
    table = result.summary.filter([*_KEYS, "area", "n_gates", *_OUTCOMES])
    rows = np.arange(len(table))
    at_ends = np.minimum(rows, rows[::-1]) < most // 2
    describe = _tile_spans if result.tasks.in_tiles else _kept_letters
    sites = pd.Series("", table.index)
    for row in rows[at_ends & (table["n_gates"] > 0)].tolist():
        sites[row] = _shortened(describe(result, row))
    return table.assign(sites=sites)


def _shortened(text: str) -> str:
    """The start of the sites, or else the stretch that holds a variant's alleles."""
    needed = min(text.find("]") + 1 + _AFTER_ALLELES, len(text))
    if needed > _SITES_WIDTH:
        text = f"…{text[needed - _SITES_WIDTH + 1 :]}"
    return text if len(text) <= _SITES_WIDTH else f"{text[: _SITES_WIDTH - 1]}…"


def _allele(bases: str) -> str:
    return f"{len(bases):,} bases" if len(bases) > _LONGEST_ALLELE else bases or EMPTY


def _tile_spans(result: "Result", row: int) -> str:
    """Where each run of one feature's tiles begins and ends, such as "128-384 640-768"."""
    is_open = lookup.gates(result, np.array([row]))[0] > 0
    edges = np.flatnonzero(np.diff(is_open, prepend=False, append=False))
    starts = tables.shown_axes(result)["position"][edges[0::2]]
    ends = tables.tile_ends(result)[edges[1::2] - 1]
    return " ".join(f"{start}-{end}" for start, end in zip(starts, ends, strict=True))


def _kept_letters(result: "Result", row: int) -> str:
    """One feature's sites, with dots for free positions, such as "CAGC.G GA[T>C]AAG"."""
    task = np.array([row // len(result.epsilons)])
    reference = np.asarray(result.tasks.references.X[task][0])
    gate = lookup.input_gates(result, task, lookup.gates(result, np.array([row])))
    base_axis = list(result.axes).index("base")
    is_open = (gate.reshape(reference.shape) > 0).any(axis=base_axis)
    alphabet = alphabet_of(result.axes["base"])
    letters = np.array(alphabet.letters)[reference.argmax(axis=base_axis)]
    letters[np.ptp(reference, axis=base_axis) == 0] = alphabet.unknown
    text = "".join(np.where(is_open, letters, "."))
    if result.tasks.of_variants and result.info is not None:
        [edit] = edits_of(result.info.iloc[task], len(text))
        alleles = f"[{_allele(edit.ref)}>{_allele(edit.alt)}]"
        text = text[: edit.start] + alleles + text[edit.stop :]
    return _BETWEEN_SITES.sub(" ", text.strip("."))
