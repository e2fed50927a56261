"""The sheet of data in an Excel workbook, as text with tabs."""

import csv
import io
import os
import warnings
import zipfile
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

from dimer.errors import InputError, PathLike, listing
from dimer.files.expansion import MAX_TEXT, check_ratio, check_size

# Excel's own limit.
_MAX_ROWS = 2**20
# A cell beyond this many empty columns is no part of the table.
_WIDEST_GAP = 100


@dataclass(frozen=True)
class _Sheet:
    """A sheet's filled cells: for each row's number, each column's number and value, from 1."""

    name: str
    rows: dict[int, dict[int, Any]]

    @cached_property
    def columns(self) -> list[int]:
        return sorted({column for row in self.rows.values() for column in row})


def sheet_text(source: PathLike, path: PathLike) -> str:
    """The one sheet that holds more than notes. `path` is the file's name in messages."""
    packed = os.path.getsize(source)
    with zipfile.ZipFile(source) as archive:
        _check_text(sum(member.file_size for member in archive.infolist()), packed, path)
    sheets = [sheet for sheet in _read_sheets(source, packed, path) if sheet.rows]
    if not sheets:
        return ""
    longest = max(len(sheet.rows) for sheet in sheets)
    tables = [sheet for sheet in sheets if not _is_note(sheet, longest)] or sheets
    if len(tables) > 1:
        raise InputError(
            f"{path} has the sheets {listing(sheet.name for sheet in tables)}. Save the one you "
            "mean as a file of its own, or give pd.read_excel(path, sheet_name=…) in place of the "
            "path."
        )
    _check_no_stray(tables[0], path)
    return _as_text(tables[0], packed, path)


def _check_text(size: int, packed: int, path: PathLike) -> None:
    check_size(size, MAX_TEXT, path)
    check_ratio(size, packed, path)


def _read_sheets(source: PathLike, packed: int, path: PathLike) -> list[_Sheet]:
    import openpyxl

    sheets = []
    size = 0
    # openpyxl warns of each style and extension that it does not keep.
    with warnings.catch_warnings(action="ignore", category=UserWarning), open(source, "rb") as file:
        book = openpyxl.load_workbook(file, read_only=True, data_only=True, keep_links=False)
        for sheet in book.worksheets:
            # Otherwise every row is padded to the sheet's farthest cell.
            sheet.reset_dimensions()
            rows = {}
            for number, values in enumerate(sheet.iter_rows(values_only=True), 1):
                if number > _MAX_ROWS:
                    raise ValueError("it has more rows than a sheet can")
                size += len(values)
                filled = _filled(values)
                if filled:
                    rows[number] = filled
                    # A workbook stores a text once, however many cells hold it.
                    size += sum(len(cell) for cell in filled.values() if isinstance(cell, str))
                _check_text(size, packed, path)
            sheets.append(_Sheet(sheet.title, rows))
    return sheets


def _filled(values: tuple[Any, ...]) -> dict[int, Any]:
    """A row's values by column, without empty cells and errors such as #DIV/0!."""
    if not values:
        return {}
    from openpyxl.cell.cell import ERROR_CODES

    filled = {}
    for column, value in enumerate(values, 1):
        if value is None or value == "" or value in ERROR_CODES:
            continue
        is_whole = isinstance(value, float) and value.is_integer()
        filled[column] = int(value) if is_whole else value
    return filled


def _is_note(sheet: _Sheet, longest: int) -> bool:
    """Whether a sheet is a title or a legend: words alone, in one column or in few rows."""
    height = len(sheet.rows)
    if min(height, len(sheet.columns)) > 1 and 10 * height > longest:
        return False
    return all(isinstance(cell, str) for row in sheet.rows.values() for cell in row.values())


def _check_no_stray(sheet: _Sheet, path: PathLike) -> None:
    from openpyxl.utils import get_column_letter

    for before, column in pairwise(sheet.columns):
        if column - before > _WIDEST_GAP:
            number = next(number for number, row in sheet.rows.items() if column in row)
            raise InputError(
                f"{path}: the cell {get_column_letter(column)}{number} of the sheet {sheet.name!r} "
                f"holds {str(sheet.rows[number][column])[:40]!r}, far from the table, which ends "
                f"at column {get_column_letter(before)}. Clear that cell."
            )


def _as_text(sheet: _Sheet, packed: int, path: PathLike) -> str:
    """Empty rows stay as empty lines, so that a line's number is its row's."""
    width = sheet.columns[-1]
    _check_text(width * len(sheet.rows), packed, path)
    text = io.StringIO()
    writer = csv.writer(text, delimiter="\t", lineterminator="\n")
    previous = 0
    for number, row in sheet.rows.items():
        text.write("\n" * (number - previous - 1))
        writer.writerow(map(row.get, range(1, width + 1)))
        previous = number
    return text.getvalue()
