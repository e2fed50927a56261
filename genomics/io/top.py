"""The top of a table of intervals: its first rows of data, and the lines above them."""

import re
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

import pandas as pd

from dimer.errors import InputError, PathLike
from dimer.files import text
from dimer.files.cells import SEPARATORS, fields
from dimer.files.pipes import rereadable
from dimer.genomics.io import bbi, recognition
from dimer.genomics.io.shapes import Rows, is_position

# The most text in a file that is read in pieces.
MAX_STREAMED = 2**37
NOTE = r'"?#|"?track(?:[ \t]|$)|"?browser[ \t]'
SAMPLE_ROWS = 20
_MOST_LINES = 10_000
_WIDEST_LINE = 20_000


@dataclass(frozen=True)
class Line:
    """A line above the data: a header, a title, or a note such as a comment or a track line."""

    number: int
    text: str

    @property
    def is_note(self) -> bool:
        return bool(re.match(NOTE, self.text))


@dataclass(frozen=True)
class Top:
    """What is seen of a source before it is read. Its first `rows` begin at `line`."""

    source: Any
    rows: Rows
    above: list[Line] = field(default_factory=list)
    separator: str = "\t"
    line: int = 1
    is_bigbed: bool = False

    def __str__(self) -> str:
        return "the DataFrame" if self.is_frame else str(self.source)

    @property
    def is_frame(self) -> bool:
        return isinstance(self.source, pd.DataFrame)

    @property
    def width(self) -> int:
        return max(map(len, self.rows), default=0)

    def cells(self, line: Line) -> list[str]:
        """A line's cells, without the # before a header."""
        return _cells(line.text.lstrip("# "), self.separator)


def read_top(source: PathLike | pd.DataFrame) -> Top:
    """The top of a DataFrame, a bigBed or a text file."""
    if isinstance(source, pd.DataFrame):
        return Top(source, source.head(SAMPLE_ROWS).astype(object).map(str).to_numpy().tolist())
    source = rereadable(source)
    kind = bbi.bbi_kind(source)
    if kind == "bigWig":
        raise InputError(
            f"{source} is a bigWig, which holds signal. Give a file of genes or peaks here."
        )
    return _of_bigbed(source) if kind == "bigBed" else _of_text(source)


def _of_bigbed(path: PathLike) -> Top:
    _, block = next(bbi.bigbed_blocks(path, 1), (1, ""))
    rows = [_cells(line, "\t") for line in block.split("\n")[:SAMPLE_ROWS] if line]
    if not rows:
        raise InputError(f"{path} holds no intervals. Check the step that made it.")
    return Top(path, rows, is_bigbed=True)


class NoIntervalsError(InputError):
    """A text file has no line that could be an interval."""


def _of_text(path: PathLike) -> Top:
    """The data begin at the first line with two positions."""
    above: list[Line] = []
    lines = islice(text.lines(path, MAX_STREAMED), _MOST_LINES)
    for number, line in lines:
        if line.startswith(("fixedStep", "variableStep")):
            raise InputError(f"{path} is a wiggle file. Convert it with UCSC's wigToBigWig.")
        separator = _separator(line, above)
        if separator is not None:
            below = (row for _, row in lines if not re.match(NOTE, row))
            rows = [_cells(row, separator) for row in (line, *islice(below, SAMPLE_ROWS))]
            return Top(path, [row for row in rows if row], above, separator, number)
        above.append(Line(number, line[:_WIDEST_LINE]))
    found = f"; it begins with {above[0].text[:60]!r}" if above else ""
    raise NoIntervalsError(
        f"{path} has no line with a chromosome and two whole numbers{found}. Check that the step "
        "which made the file found anything, and that positions have no thousands marks."
    )


def _separator(line: str, above: list[Line]) -> str | None:
    """What parts the line, if it is a row of data."""
    if re.match(NOTE, line):
        return None
    candidates = ("\t",) if line.strip().count("\t") > 1 else SEPARATORS
    for separator in candidates:
        cells = _cells(line, separator)
        # featureCounts lists a gene's exons in one cell.
        n_positions = sum(is_position(cell.partition(";")[0]) for cell in cells)
        if len(cells) < 3 or n_positions < 2:
            continue
        # The names of samples may be numbers.
        if recognition.by_header(cells):
            return None
        if separator != " ":
            return separator
        # A title has spaces, and may have numbers too.
        is_headed = bool(above) and recognition.by_header(_cells(above[-1].text, separator))
        return separator if is_headed or recognition.by_rows([cells]) else None
    return None


def _cells(line: str, separator: str) -> list[str]:
    if separator == "\t":
        parts = line.split("\t", _WIDEST_LINE)
        cells = [re.sub('^"(.*)"$', r"\1", part.strip()) for part in parts]
    else:
        cells = fields(line[:_WIDEST_LINE].replace("\t", " "), separator)
    while cells and not cells[-1]:
        cells.pop()
    return cells
