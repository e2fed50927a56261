"""Peaks that are given by names such as chr1:100-200, as single-cell tools name them."""

import os
import re
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from dimer.errors import InputError
from dimer.files import text
from dimer.files.pipes import rereadable
from dimer.genomics.bbi import bbi_kind

# Cell Ranger writes chr1:100-200, Signac chr1-100-200, and others chr1_100_200.
_POSITION = r"\d{1,3}(?:,\d{3}){1,3}|\d{1,11}"
_NAME = re.compile(
    rf"(?P<chr>[^\s:,;\"']+)[:_-](?P<start>{_POSITION})(?:[:_-]|\.\.)(?P<end>{_POSITION})"
    r"(?:[:_(](?P<strand>[-+.*])\)?)?"
)
_NAME_IN_A_LINE = re.compile(rf"(?:^|(?<=[\s,;\"])){_NAME.pattern}(?=$|[\s,;\"])")
_PLACE_IN_COLUMNS = re.compile(r"[^\s,;]+[\s,;]+\d+[\s,;]+\d+\b")
# A title and a header take no more lines than this.
_TOP_LINES = 50


def as_peak_table(source: Any) -> Any:
    """A table of the peaks that these names spell; a source with columns of places as it is."""
    if isinstance(source, str | os.PathLike):
        source = rereadable(source)
        names = _names_in_file(source)
    elif isinstance(source, pd.DataFrame):
        names = _names_in_frame(source)
    else:
        names = list(source) if np.iterable(source) else None
    if names is None:
        return source

    rows = []
    for name in names:
        found = _NAME.fullmatch(str(name).strip())
        if found is None:
            raise InputError(
                f"The peak {str(name)[:80]!r} is not named like chr1:100-200. Give peaks by such "
                "names, or as a table with chrom, start and end."
            )
        start = int(found["start"].replace(",", ""))
        end = int(found["end"].replace(",", ""))
        strand = found["strand"] if found["strand"] in ("+", "-") else "."
        rows.append((found["chr"], start, end, found[0], strand))
    return pd.DataFrame(rows, columns=["chr", "start", "end", "name", "strand"])


def is_peak_name(name: str) -> bool:
    """Whether this is a name such as chr1:100-200."""
    return _NAME.fullmatch(name) is not None


def _names_in_frame(frame: pd.DataFrame) -> list[Any] | None:
    """The index or the first column that holds such names, unless others hold the places."""
    if frame.empty or any(re.search("start|begin", str(name).lower()) for name in frame.columns):
        return None
    # A table that was read without a header has its places in the first three columns.
    if frame.shape[1] >= 3 and list(frame.columns[:3]) == [0, 1, 2]:
        return list(frame[0]) if is_peak_name(str(frame.iloc[0, 0])) else None
    for names in (frame.index, *(column for _, column in frame.items())):
        if is_peak_name(str(names.to_numpy()[0])):
            return list(names)
    return None


def _names_in_file(path: Any) -> list[str] | None:
    """The first such name in each line, unless the lines give the places in columns too."""
    if bbi_kind(path) is not None:
        return None
    top = [line for _, line in islice(text.lines(path), _TOP_LINES) if not line.startswith("#")]
    if not top or not (last := _NAME_IN_A_LINE.search(top[-1])):
        return None
    if _PLACE_IN_COLUMNS.match(top[-1]) and last.start() > 1:
        return None
    if re.search(rf"(?:^|[\s,;\"]){re.escape(last['chr'])}[\s,;\"]", top[-1]):
        return None
    if any(re.search(r"(start|begin)\b.*(end|stop)\b", line.lower()) for line in top):
        return None

    names: list[str] = []
    for number, line in text.lines(path):
        if line.startswith("#") or not line.strip(' \t,;"'):
            continue
        if found := _NAME_IN_A_LINE.search(line):
            names.append(found[0])
        elif names:
            raise InputError(
                f"{path}, line {number}, names no peak like chr1:100-200, as the lines above do. "
                "Correct it or remove it."
            )
    return names
