"""A result as it is shown in a terminal or a notebook."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from dimer.errors import listing
from dimer.problem.features import STATUSES

if TYPE_CHECKING:
    from dimer.result.result import Result

_SHOWN = (
    "label epsilon example status area area_fraction n_features "
    "probability output effect kept value"
)
_REFERENCES = {"mean": "label average", "cohort": "cohort", "example": "example"}


def as_text(result: "Result") -> str:
    """What was asked, what each status means, and the summary's main columns."""
    table = _shown(result).to_string(index=False, max_rows=40, float_format="{:.4g}".format)
    return "\n".join([*_heading(result), "", table])


def as_html(result: "Result") -> str:
    """The same as `as_text`, for a notebook."""
    table = _shown(result).to_html(index=False, max_rows=20, float_format="{:.4g}".format)
    return f"<p>{'<br>'.join(_heading(result))}</p>{table}"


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


def _shown(result: "Result") -> pd.DataFrame:
    return result.summary[[name for name in _SHOWN.split() if name in result.summary]]
