"""A table's cells: how a line is parted into them, and which of them are numbers."""

import csv
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from dimer.errors import InputError

SEPARATORS = ("\t", ";", ",", " ")
MISSING = ("", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "-nan", "NULL", "null", "None", ".")
TOTALS = ("total", "totals", "grandtotal")
# A spreadsheet runs a cell that begins like this, unless an apostrophe comes first.
FORMULA = r"'*(?:[=@\t\r]|[-+](?![\d.]*$))"
_NUMBER = re.compile(r"[-+−]?(\d+([.,]\d*)?|[.,]\d+)([eE][-+]?\d+)?")
_SCIENTIFIC = re.compile(r"\d(?:[.,](\d+))?([eE])\+(\d\d?)")
_THOUSANDS = r"[-+−]?[1-9]\d{0,2},\d{3}"
_POINTED_THOUSANDS = re.compile(r"[-+−]?[1-9]\d{0,2}(\.\d{3})+(,\d+)?")


def fields(line: str, separator: str) -> list[str]:
    """One line's cells, without quotes or surrounding spaces."""
    line = line.strip() if separator == " " else line
    try:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    except csv.Error:
        cells = line.split(separator)
    return [cell.strip() for cell in cells]


def is_number(cell: str) -> bool:
    """Whether a cell is a number, with a decimal point or comma."""
    return bool(_NUMBER.fullmatch(cell))


def is_rounded(cell: str) -> bool:
    """Whether a large whole number has lost digits, as in Excel's 1.34E+08 and awk's 1.34218e+08.

    R writes 1.2e+07 only for an exact number, in lower case, and where that is the shorter form.
    awk keeps six digits, so below a million its numbers are exact.
    """
    found = _SCIENTIFIC.fullmatch(cell.strip(' "'))
    if not found:
        return False
    decimals = len(found[1] or "")
    letter = found[2]
    power = int(found[3])
    return decimals < power and (letter == "E" or 6 < power + 1 < len(found[0]))


def plain_name(name: Any) -> str:
    """A column's name without case, spaces or punctuation, for comparison."""
    return re.sub(r"[\W_]", "", str(name).lower().replace("₂", "2"))


def spelling(name: Any) -> str:
    """A label without case or spacing. Its signs stay, as in CD4+, and so does the point of 1.1."""
    return re.sub(r"(?<!\d)[\s_.]|[\s_.](?!\d)", "", str(name).casefold())


def find_column(columns: Any, *names: str) -> Any:
    """The column that has the first of these names, however it is spelled; else None."""
    if names and names[0] in columns:
        return names[0]
    known = by_plain_name(columns)
    return next((known[key] for key in map(plain_name, names) if key in known), None)


def by_plain_name(columns: Iterable[Any]) -> dict[str, Any]:
    """The first column of each plain name."""
    return {plain_name(column): column for column in reversed(list(columns))}


def has_decimal_comma(cells: Iterable[str]) -> bool:
    """Whether some number has a comma that cannot mark thousands, and none has a point."""
    marked = [cell for cell in cells if not cell.isdigit() and is_number(cell)]
    return any(map(_is_sure_comma, marked)) and not any("." in cell for cell in marked)


def _is_sure_comma(cell: str) -> bool:
    return "," in cell and not re.fullmatch(_THOUSANDS, cell)


@dataclass(frozen=True)
class _Doubt:
    """A column in which a `cell` such as 1.200 could be a decimal or have a thousands mark."""

    cell: str
    has_whole_numbers: bool
    has_trailing_zeros: bool


def pointed_thousands(written: pd.DataFrame, semicolons: bool, source: Any) -> list[Any]:
    """The columns of a table, given as text, in which 1.200 is twelve hundred.

    That is sure beside a number like 1.200,5, or in a table of semicolons with decimal commas and
    no decimal point. Where there is only a hint of it, it is an error.
    """
    commas = False
    points = False
    sure = []
    doubtful = {}
    for name, column in written.items():
        distinct = set(column.unique()).difference(MISSING)
        if not all(is_number(cell) or _POINTED_THOUSANDS.fullmatch(cell) for cell in distinct):
            continue
        commas |= any(map(_is_sure_comma, distinct))
        pointed = sorted(cell for cell in distinct if "." in cell)
        if not all(map(_POINTED_THOUSANDS.fullmatch, pointed)):
            points = True
        elif not all(map(is_number, pointed)):
            sure.append(name)
        elif pointed:
            # What writes decimals either pads them all with zeros or none: never 950 and 1.200.
            padded = [cell for cell in pointed if cell.endswith("0")]
            whole = any(cell.isdigit() and int(cell[:9]) for cell in distinct)
            doubtful[name] = _Doubt((padded or pointed)[0], whole, bool(padded))
    if not points and (sure or (semicolons and commas)):
        return [*sure, *doubtful]
    seems_european = semicolons and not points
    for name, doubt in doubtful.items():
        if commas or (doubt.has_whole_numbers and (doubt.has_trailing_zeros or seems_european)):
            raise InputError(
                f"{source}: the point of {doubt.cell!r} in the column {name!r} could mark "
                "thousands or decimals. Save the table with one decimal mark and no thousands mark."
            )
    return sure


def may_hide_thousands(frame: pd.DataFrame) -> bool:
    """Whether a column of floats could have been read from whole numbers such as 950 and 1.200."""
    values = np.abs(np.nan_to_num(frame.select_dtypes(float).to_numpy(), posinf=0.5, neginf=0.5))
    values = values[:, ((values == 0) | ((values >= 1) & (values < 1000))).all(axis=0)]
    whole = (values == values.round()) & (values > 0)
    return bool(((values == values.round(3)).all(axis=0) & whole.any(axis=0)).any())


def numbers(column: pd.Series, source: Any, row: str = "row") -> np.ndarray:
    """A column as floats, NaN where missing; any other text is an error that names its place."""
    if pd.api.types.is_numeric_dtype(column):
        return column.to_numpy(dtype=float, na_value=np.nan)
    cells = column.astype(object).where(column.notna(), "").astype(str)
    cells = cells.str.strip(' "').str.replace("−", "-")
    if has_decimal_comma(cells.unique()):
        cells = cells.str.replace(",", ".")
    values = pd.to_numeric(cells, errors="coerce").to_numpy(dtype=float, na_value=np.nan)
    bad = np.isnan(values) & ~cells.isin(MISSING).to_numpy()
    if bad.any():
        worse = bad & ~cells.str.fullmatch(_NUMBER.pattern).to_numpy(dtype=bool)
        at = int(worse.argmax() if worse.any() else bad.argmax())
        place = column.index[at] if row == "line" else at + 1
        raise InputError(
            f"{source}, {row} {place}: {cells.iloc[at][:60]!r} in the column {column.name!r} is "
            "not a number. Write it as 1234.5 or -1.2e-3, with no unit or thousands mark."
        )
    return values
