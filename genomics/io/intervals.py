"""Tables with one genomic interval a row: text with or without a header, bigBed, DataFrames."""

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from dimer.errors import InputError, listing
from dimer.files import text
from dimer.files.cells import TOTALS, find_column, is_rounded, numbers, plain_name
from dimer.files.storage import understanding
from dimer.genomics.io import bbi, layouts, recognition
from dimer.genomics.io.layouts import Layout
from dimer.genomics.io.schemas import Column, IntervalSchema
from dimer.genomics.io.shapes import Rows
from dimer.genomics.io.top import MAX_STREAMED, NOTE, Top
from dimer.genomics.windows import MAX_POSITION

EDGES = ("start", "end")
_ROLES = (*layouts.ROLES, "transcript_start", "transcript_end")


@dataclass(frozen=True)
class Table:
    """A source of intervals, with the schema by which it is read from `line` on.

    `stated` is what the table or its schema said of counting from 1, before any option or guess.
    """

    top: Top
    schema: IntervalSchema
    has_header: bool = False
    line: int = 1
    stated: bool | None = None

    def __str__(self) -> str:
        return str(self.top)

    @cached_property
    def layout(self) -> Layout:
        return recognition.by_name(self.schema.layout)

    @cached_property
    def places(self) -> dict[str, int]:
        """The place, from 0, of each role that the schema gives a column."""
        columns = {role: getattr(self.schema, role) for role in _ROLES}
        return {role: self.place_of(name) for role, name in columns.items() if name is not None}

    def place_of(self, column: Column) -> int:
        """The place, from 0, of a column that the schema gives by name or by number."""
        if isinstance(column, Integral) and 1 <= column <= len(self.columns):
            return int(column) - 1
        name = find_column(self.columns, column) if isinstance(column, str) else None
        if not name:
            raise InputError(
                f"The schema has the column {column!r}, but {self} has "
                f"{listing(self.columns, 20)}. Give one of these names, or a number from 1 to "
                f"{len(self.columns)}."
            )
        return self.columns.index(name)

    @property
    def source(self) -> Any:
        return self.top.source

    @property
    def is_frame(self) -> bool:
        return self.top.is_frame

    @property
    def rows(self) -> Rows:
        """The first rows."""
        return self.top.rows

    @property
    def columns(self) -> tuple[str, ...]:
        return self.schema.columns

    @property
    def one_based(self) -> bool:
        return bool(self.schema.one_based)


def read_columns(table: Table, places: dict[str, int]) -> Iterator[pd.DataFrame]:
    """The chosen columns as they stand, in pieces indexed by line or row, from 1."""
    if table.is_frame:
        yield _of_frame(table.source, places)
        return
    if table.top.is_bigbed:
        blocks = bbi.bigbed_blocks(table.source)
    else:
        blocks = text.blocks(table.source, MAX_STREAMED)
    for first, block in blocks:
        skip = max(0, table.line - first)
        body = "".join(block.split("\n", skip)[skip:])
        if not body:
            continue
        with understanding(table.source):
            frame = _parse(body, table, places)
        frame.index += first + skip
        yield frame[frame.notna().any(axis=1)]


def _of_frame(frame: pd.DataFrame, places: dict[str, int]) -> pd.DataFrame:
    cells = {}
    for role, at in places.items():
        column = frame.iloc[:, at] if at < frame.shape[1] else frame.index
        cells[role] = column.to_numpy()
    return pd.DataFrame(cells, index=range(1, len(frame) + 1))


def _parse(body: str, table: Table, places: dict[str, int]) -> pd.DataFrame:
    # Notes become empty lines, so that a row's number is still its line's.
    body = "\n" + body
    if any(mark in body for mark in ("#", "track", "browser")) or re.search("\n[ \t]", body):
        body = re.sub(f"\n(?:{NOTE}|[ \t]+$)[^\n]*", "\n", body, flags=re.MULTILINE)
    separator = table.top.separator
    header = separator.join(map(str, range(max(places.values()) + 1)))
    words = [role for role in places if role not in (*EDGES, "value")]

    def read(as_text: list[str]) -> pd.DataFrame:
        return pd.read_csv(
            io.BytesIO((header + body).encode()),
            sep=r"\s+" if separator == " " else separator,
            usecols=sorted(set(places.values())),
            dtype={str(places[role]): object for role in as_text},
            # In BED a quote is an ordinary character, and an odd one must not swallow lines.
            quoting=csv.QUOTE_NONE if separator in "\t " else csv.QUOTE_MINIMAL,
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
    for role in words:
        columns[role] = _unquoted(columns[role], role == "chrom")
    return pd.DataFrame(columns)


def _unquoted(column: pd.Series, is_chrom: bool) -> pd.Categorical:
    codes, cells = pd.factorize(column)
    cells = [cell.strip() for cell in cells]
    cells = [cell[1:-1] if _is_quoted(cell) else cell for cell in cells]
    if is_chrom:
        # pandas writes numbered chromosomes as 1.0 once their column has a gap.
        cells = [re.sub(r"^(\d+)\.0$", r"\1", cell) for cell in cells]
    merged, names = pd.factorize(np.array(cells, dtype=object))
    return pd.Categorical.from_codes(np.append(merged, -1)[codes], names)


def _is_quoted(cell: str) -> bool:
    return len(cell) > 1 and cell.startswith('"') and cell.endswith('"')


def checked(frame: pd.DataFrame, source: Any, *, one_based: bool) -> pd.DataFrame:
    """The frame with `start` and `end` as 0-based integers, once every row is an interval."""
    start = positions(frame["start"], source) - one_based
    end = positions(frame["end"], source)
    with np.errstate(invalid="ignore"):
        good = (start >= 0) & (start <= end) & (end < MAX_POSITION)
        good &= (start == np.floor(start)) & (end == np.floor(end))
    good &= frame["chrom"].notna().to_numpy()
    if not good.all():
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
    in_rows = isinstance(source, Table) and (source.top.is_bigbed or source.is_frame)
    return f"{source}, {'row' if in_rows else 'line'} {number}"
