"""What parts a table's cells, and which of its first rows is the header."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from dimer.errors import InputError, PathLike, listing
from dimer.files.cells import SEPARATORS, fields, is_number

# From a table's first rows and its last, the columns' names if its tool writes no header.
Headless = Callable[[list[list[str]]], list[str] | None]

# A row of nothing but these is empty.
BLANK = ',;\t "\n'
_MOST_READ = 2**22
_SAMPLE_COLUMNS = 50
_OPEN_QUOTE = re.compile(r'(?:^|[\t;, ])"(?:[^"]|"")*+\Z')


@dataclass(frozen=True)
class Header:
    """A table's separator, the last line above its data, its columns' names, and some rows."""

    separator: str
    line: int
    names: list[str]
    sample: list[list[str]]


@dataclass(frozen=True)
class _Row:
    """A row's text, and the number of its last line: a quoted cell can span several."""

    line: int
    text: str


def _rows(lines: Iterable[tuple[int, str]]) -> Iterator[_Row]:
    """The first rows."""
    row = ""
    size = 0
    for number, line in lines:
        row = row + line
        size = size + len(line)
        if row.count('"') % 2 and _OPEN_QUOTE.search(row) and not row.startswith("#"):
            row += "\n"
        else:
            yield _Row(number, row)
            row = ""
        if size > _MOST_READ and number > 10:
            return


def find(
    lines: Iterable[tuple[int, str]], last: str, headless: Headless | None, path: PathLike
) -> Header:
    """The header, from a table's first lines and its last."""
    head = [row for row in _rows(lines) if row.text.strip(BLANK)]
    if not head:
        raise InputError(f"{path} is empty, or has an unclosed quote. Export the table again.")
    plain = [row.text for row in head if not row.text.startswith("#")] or [""]
    n_comments = len(head) - len(plain)
    # Of a very wide table, fewer rows are parted.
    longest = 1 + max(map(len, plain))
    voters = plain[: max(5, _MOST_READ // 16 // longest)]
    separator = _separator(voters)
    width = _usual_width(voters, separator).cells
    rows = [fields(row.text, separator) for row in head[: n_comments + len(voters)]]
    at = _header_row(rows, width)

    # Above two columns, a title looks like a header that leaves one unnamed.
    is_title = len(rows[at]) == width == 2 and not rows[at][1] and at + 1 < len(rows)
    first = at + 1 if is_title else at
    if headless and len(rows[first]) == width and not rows[first][0].startswith("#"):
        seen = [*rows[first:], fields(last, separator)]
        used = max(n for row in seen for n, cell in enumerate(row[:width], 1) if cell)
        names = headless([row[:used] for row in seen])
        if names:
            names += [""] * (width - used)
            return Header(separator, head[first].line - 1, names, _sample(rows[first:]))

    names = _names(rows[at], rows[at + 1 :], width)
    if names[0] and _is_data(names[1:] or names):
        raise InputError(
            f"{path}, line {head[at].line}: expected a header, found {listing(names)}. Add a first "
            "line that names the columns."
        )
    return Header(separator, head[at].line, names, _sample(rows[at + 1 :]))


@dataclass(frozen=True, order=True)
class _Width:
    """So many `lines` have so many `cells`."""

    lines: int
    cells: int


def _usual_width(lines: list[str], separator: str) -> _Width:
    """Of two widths that are as common, the wider is the data's: R's header is one field short."""
    counts = Counter(len(fields(line, separator)) for line in lines)
    return max(_Width(count, cells) for cells, count in counts.items())


def _separator(lines: list[str]) -> str:
    """What parts the most lines alike. A space does only where nothing else parts them."""
    widths = {mark: _usual_width(lines, mark) for mark in SEPARATORS if mark != " "}
    parting = [mark for mark, width in widths.items() if width.cells > 1]
    return max(parting, key=lambda mark: widths[mark].lines, default=" ")


def _names(header: list[str], below: list[list[str]], width: int) -> list[str]:
    """The header's cells, with "" for a column that it leaves out."""
    names = [header[0].removeprefix("#").strip(), *header[1:]]
    if len(names) != width - 1:
        return names
    rows_end_in_separator = bool(below) and not any(row[-1] for row in below)
    if names[-1] and rows_end_in_separator:
        return [*names, ""]
    # R leaves out the column of row names.
    return ["", *names]


def _sample(rows: list[list[str]]) -> list[list[str]]:
    return [row[:_SAMPLE_COLUMNS] for row in rows]


def _header_row(rows: list[list[str]], width: int) -> int:
    """The first row that names (nearly) every column, and is neither a title nor a comment."""
    filled = [sum(map(bool, row)) for row in rows]
    figures = [any(is_number(cell) or cell == "NA" for cell in row) for row in rows]
    needed = min(width - 1, max(filled) - 1)
    for at, row in enumerate(rows[:-1]):
        comment = row[0].startswith("#")
        incomplete = len(row) < width or not row[-1]
        if comment and (len(row) != width or rows[at + 1][0].startswith("#")):
            continue
        better_below = not figures[at + 1] and (comment or filled[at + 1] > filled[at])
        # In a table of text alone, a short row may be R's header, but a padded one is a title.
        is_title = better_below and (any(figures[at + 1 :]) or not row[-1])
        if filled[at] >= needed and not ((comment or incomplete) and is_title):
            return at
    return len(rows) - 1


def _is_data(cells: list[str]) -> bool:
    """Whether cells are numbers, other than the distinct whole ones that can name columns."""
    if not all(map(is_number, cells)):
        return False
    return len(set(cells)) < max(2, len(cells)) or not all(cell.isdigit() for cell in cells)
