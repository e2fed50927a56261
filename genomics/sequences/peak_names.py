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
from dimer.genomics.io.bbi import bbi_kind

# Cell Ranger writes chr1:100-200, Signac chr1-100-200, and others chr1_100_200.
_POSITION = r"\d{1,3}(?:,\d{3}){1,3}|\d{1,11}"
_DATE = r"\d{4}-\d\d-\d\d\b"
_NAME = re.compile(
    rf"(?!{_DATE})(?P<chr>[^\s:,;\"']+)[:_-](?P<start>{_POSITION})(?:[:_-]|\.\.)(?P<end>{_POSITION})"
    r"(?:[:_(](?P<strand>[-+.*])\)?)?"
)
_NAME_IN_A_LINE = re.compile(rf"(?:^|(?<=[\s,;\"])){_NAME.pattern}(?=$|[\s,;\"])")
_SEPARATOR = re.compile(r"[\t,;]")
_LIKE_A_NAME = re.compile(r"[:_-]\d+[-_]\d+")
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
    matches = [found for line in top if (found := _NAME_IN_A_LINE.search(line))]
    # A name in a title alone says nothing of the rows.
    if not matches or (2 * len(matches) <= len(top) and matches[-1].string != top[-1]):
        return None
    last = matches[-1]
    if _PLACE_IN_COLUMNS.match(last.string) and last.start() > 1:
        return None
    if last["chr"] in re.split(r"[\s,;\"]", last.string):
        return None
    if any(re.search(r"(start|begin)\b.*(end|stop)\b", line.lower()) for line in top):
        return None

    names: list[str] = []
    separator = max("\t;,", key=lambda mark: mark in last.string)
    n_separators = last.string.count(separator)
    has_header = False
    for number, line in text.lines(path):
        if line.startswith("#") or not line.strip(' \t,;"'):
            continue
        if found := _NAME_IN_A_LINE.search(line):
            names.append(found[0])
            continue
        # Above the first name there may be titles, and one header with as many cells as a row.
        is_full = line.count(separator) >= n_separators > 0
        is_second_header = has_header and is_full and _has_number(line)
        if names or is_second_header or _LIKE_A_NAME.search(re.sub(_DATE, "", line)):
            raise InputError(
                f"{path}, line {number}, names no peak like chr1:100-200, as the others do. "
                "Correct it or remove it."
            )
        has_header = has_header or is_full
    return names


def _has_number(line: str) -> bool:
    return any(re.fullmatch(r"-?[\d.]+", cell.strip()) for cell in _SEPARATOR.split(line))
