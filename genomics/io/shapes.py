"""Tests of cells and rows, which tell apart the formats that have no header."""

import re

Rows = list[list[str]]

_POSITION = re.compile(r"-?\d+(\.0*)?|\d([.,]\d+)?[eE]\+?\d\d?")
# UCSC's bins: the number of each level's first, and the bits of the span that one covers.
_BIN_LEVELS = ((585, 17), (73, 20), (9, 23), (1, 26))


def is_position(cell: str) -> bool:
    """Whether the cell can be a position, which R may write as 1e+05."""
    return bool(_POSITION.fullmatch(cell))


def is_no_position(cell: str) -> bool:
    return not is_position(cell)


def is_sign(cell: str) -> bool:
    return cell in ("+", "-", "−")


def is_sign_or_dot(cell: str) -> bool:
    return is_sign(cell) or cell in (".", "?")


def is_word(cell: str) -> bool:
    return not is_position(cell) and not is_sign(cell)


def is_not_bed(rows: Rows) -> bool:
    """Whether columns 2 and 3 of the first row cannot be a start and an end."""
    return not all(map(is_position, rows[0][1:3]))


def lacks_bed_strand(rows: Rows) -> bool:
    """Whether the first row has no strand in column 6, where BED has it."""
    return not any(map(is_sign, rows[0][5:6]))


def has_values(rows: Rows) -> bool:
    """Whether columns 7 to 9 are a peak's values, and not BED's thickStart, thickEnd and colour."""
    return not all(_is_drawn(row) for row in rows if len(row) > 8)


def _is_drawn(row: list[str]) -> bool:
    """Whether the row has a thick part within its interval, or only zeros there, or a colour."""
    edges = [row[1], row[6], row[7], row[2]]
    in_order = edges == sorted(edges, key=lambda digits: (len(digits), digits))
    is_inside = in_order and all(map(str.isdigit, edges))
    return is_inside or row[6:9] == ["0", "0", "0"] or row[8].count(",") == 2


def begins_with_names(rows: Rows) -> bool:
    """Whether the first column holds names, and not chromosomes with their starts beside them."""
    first = [row[0] for row in rows]
    return len(set(first)) == len(first) and not re.fullmatch(r"(?i)chr[\dxyiv]+", first[0])


def has_name_before_place(rows: Rows) -> bool:
    """Whether rows are a name, a chromosome, a start, an end and a strand, as HOMER's and SAF's."""
    if any(len(row) < 5 or row[4] not in ("+", "-", ".", "0", "1") for row in rows):
        return False
    # HOMER's 1 is Ensembl's -1.
    if {row[4] for row in rows} == {"1"}:
        return False
    # Where chromosomes are numbers, "1 100 200" in columns 2 to 4 could also be BED's.
    numbered = [row[1] for row in rows if is_position(row[1])]
    if not numbered:
        return True
    if any(row[5:6] in (["+"], ["-"], ["."]) for row in rows) or max(map(len, numbered)) > 2:
        return False
    # SAF repeats a gene's name for each exon, and then its chromosome too.
    distinct = [[name] for name, _ in {(row[0], row[1]) for row in rows}]
    return begins_with_names(distinct) and all(map(_is_span, rows))


def _is_span(row: list[str]) -> bool:
    return all(map(str.isdecimal, row[2:4])) and int(row[2]) <= int(row[3])


def is_binned(row: list[str]) -> bool:
    """Whether the row begins with the bin by which UCSC's database indexes its interval."""
    if len(row) < 4 or not _is_span(row) or not row[1].startswith("chr"):
        return False
    start = int(row[2])
    last = int(row[3]) - 1
    for first_bin, bits in _BIN_LEVELS:
        if start >> bits == last >> bits:
            return row[0] == str(first_bin + (start >> bits))
    return row[0] == "0"
