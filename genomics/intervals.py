"""Tables with one genomic interval a row: text with or without a header, bigBed, DataFrames."""

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from dimer.errors import InputError, listing
from dimer.files import text
from dimer.files.cells import TOTALS, is_rounded, numbers, plain_name
from dimer.files.storage import understanding
from dimer.genomics import bbi, layouts
from dimer.genomics.layouts import Cells, Layout
from dimer.genomics.windows import MAX_POSITION

# The most text in a file that is read in pieces.
MAX_STREAMED = 2**37
NOTE = r'"?#|"?track(?:[ \t]|$)|"?browser[ \t]'
EDGES = ("start", "end")


@dataclass(frozen=True)
class Table:
    """A source of intervals, and what its top shows.

    `columns` is its header, or else its layout's; `rows` are the first, which begin at `line`.
    `stated` is whether the table itself says that it counts from 1, or None; `one_based` is how
    it is read.
    """

    source: Any
    layout: Layout
    columns: list[Any]
    stated: bool | None
    rows: Cells = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    separator: str = "\t"
    line: int = 1
    is_bigbed: bool = False
    one_based: bool = False

    def __str__(self) -> str:
        return "the DataFrame" if self.is_frame else str(self.source)

    @cached_property
    def places(self) -> dict[str, int]:
        """The column of each role."""
        return layouts.places_of(self.layout, self.columns)

    @property
    def is_frame(self) -> bool:
        return isinstance(self.source, pd.DataFrame)

    @property
    def has_header(self) -> bool:
        return bool(self.layout.marks)


def read_columns(table: Table, places: dict[str, int]) -> Iterator[pd.DataFrame]:
    """The chosen columns as they stand, in pieces indexed by line or row, from 1."""
    if isinstance(frame := table.source, pd.DataFrame):
        columns = [*(frame.iloc[:, at] for at in range(frame.shape[1])), frame.index]
        cells = {role: columns[at].to_numpy() for role, at in places.items()}
        yield pd.DataFrame(cells, index=range(1, len(frame) + 1))
        return
    path = table.source
    blocks = bbi.bigbed_blocks(path) if table.is_bigbed else text.blocks(path, MAX_STREAMED)
    for first, block in blocks:
        skip = max(0, table.line - first)
        if not (body := "".join(block.split("\n", skip)[skip:])):
            continue
        with understanding(path):
            frame = _parse(body, table, places)
        frame.index += first + skip
        yield frame[frame.notna().any(axis=1)]


def _parse(body: str, table: Table, places: dict[str, int]) -> pd.DataFrame:
    # Notes become empty lines, so that a row's number is still its line's.
    body = "\n" + body
    if any(mark in body for mark in ("#", "track", "browser")) or re.search("\n[ \t]", body):
        body = re.sub(f"\n(?:{NOTE}|[ \t]+$)[^\n]*", "\n", body, flags=re.MULTILINE)
    header = table.separator.join(map(str, range(max(places.values()) + 1)))
    words = [role for role in places if role not in (*EDGES, "value")]

    def read(as_text: list[str]) -> pd.DataFrame:
        return pd.read_csv(
            io.BytesIO((header + body).encode()),
            sep=r"\s+" if table.separator == " " else table.separator,
            usecols=sorted(set(places.values())),
            dtype={str(places[role]): object for role in as_text},
            # In BED a quote is an ordinary character, and an odd one must not swallow lines.
            quoting=csv.QUOTE_NONE if table.separator in "\t " else csv.QUOTE_MINIMAL,
            index_col=False,
            skip_blank_lines=False,
            skipinitialspace=True,
            keep_default_na=False,
            na_values=[""],
            low_memory=False,
        )

    frame = read(words)
    # Only the text shows whether a position was rounded, or whether 12.000 stood for it.
    edges = [frame[str(places[role])] for role in EDGES]
    floats = [edge for edge in edges if edge.dtype.kind == "f"]
    small = any(edge.min() < 1000 for edge in floats)
    if floats and ("E+" in body or "e+" in body or (small and ".000" in body)):
        frame = read([*words, *EDGES])
    if len(frame) != body.count("\n") - body.endswith("\n"):
        raise InputError(f"{table} has a quoted cell that spans lines. Keep each interval on one.")
    columns = {role: frame[str(at)] for role, at in places.items()}
    return pd.DataFrame(
        columns | {role: _unquoted(columns[role], role == "chrom") for role in words}
    )


def _unquoted(column: pd.Series, is_chrom: bool) -> pd.Categorical:
    codes, cells = pd.factorize(column)
    cells = [cell.strip() for cell in cells]
    cells = [cell[1:-1] if cell[:1] == '"' == cell[1:][-1:] else cell for cell in cells]
    # pandas writes numbered chromosomes as 1.0 once their column has a gap.
    cells = [re.sub(r"^(\d+)\.0$", r"\1", cell) for cell in cells] if is_chrom else cells
    merged, names = pd.factorize(np.array(cells, dtype=object))
    return pd.Categorical.from_codes(np.append(merged, -1)[codes], names)


def checked(frame: pd.DataFrame, source: Any, *, one_based: bool) -> pd.DataFrame:
    """The frame with `start` and `end` as 0-based integers, once every row is an interval."""
    start, end = (positions(frame[role], source) for role in EDGES)
    start = start - one_based
    with np.errstate(invalid="ignore"):
        good = (start >= 0) & (start <= end) & (end < MAX_POSITION)
        good &= (start == np.floor(start)) & (end == np.floor(end))
    if not (good := good & frame["chrom"].notna().to_numpy()).all():
        at = int(good.argmin())
        raise InputError(
            f"{place(source, frame.index[at])}: "
            f"{listing(frame[['chrom', 'start', 'end']].iloc[at])} is not an interval. Give a "
            f"chromosome, and whole numbers with {int(one_based)} ≤ start ≤ end < 2**36, "
            "parted like the other rows."
        )
    if len(frame) and plain_name(frame["chrom"].iloc[-1]) in TOTALS:
        raise InputError(f"{place(source, frame.index[-1])} is a row of totals. Remove it.")
    return frame.assign(start=start.astype(np.int64), end=end.astype(np.int64))


def positions(column: pd.Series, source: Any) -> np.ndarray:
    """A column of positions as floats, NaN where missing, unless one has lost digits."""
    if not pd.api.types.is_numeric_dtype(column):
        cells = column.astype(object).where(column.notna(), "").tolist()
        if all(isinstance(cell, str) and cell.isdecimal() for cell in cells):
            return np.array(cells, dtype=float)
        for number, cell in zip(column.index, map(str, cells), strict=True):
            if is_rounded(cell):
                raise InputError(
                    f"{place(source, number)}: the {column.name} {cell!r} is rounded, as Excel and "
                    "awk write long numbers, so the position is lost. Export the file again with "
                    "positions in full: in Excel as a Number with no decimals, in awk with %d."
                )
            if re.fullmatch(r"[1-9]\d{0,2}[.,]\d{3}", cell):
                raise InputError(
                    f"{place(source, number)}: the {column.name} {cell!r} seems to have a "
                    "thousands mark. Write positions as plain digits."
                )
    return numbers(column, source, "line")


def place(source: Any, number: int) -> str:
    """Where a row stands, for a message."""
    in_rows = isinstance(source, Table) and (source.is_bigbed or source.is_frame)
    return f"{source}, {'row' if in_rows else 'line'} {number}"
