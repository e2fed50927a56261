"""From the top of a file or DataFrame to its layout, header and way of counting."""

import re
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from dimer.errors import InputError, PathLike, listing
from dimer.files import text
from dimer.files.cells import SEPARATORS, fields
from dimer.files.decoding import suffix_of
from dimer.files.pipes import rereadable
from dimer.genomics import bbi, layouts
from dimer.genomics.intervals import EDGES, MAX_STREAMED, NOTE, Table
from dimer.genomics.layouts import Cells, Layout, is_position

BEDGRAPH_SUFFIXES = (".bedgraph", ".bdg", ".bg")
_BED_SUFFIXES = (".bed", ".bed6", ".narrowpeak", ".broadpeak", *BEDGRAPH_SUFFIXES)
_HEAD_LINES, _HEAD_WIDTH, _SAMPLE_ROWS = 10_000, 20_000, 20
# So many starts end in 1 by chance once in 100,000 times.
_FEWEST_WINDOWS = 5
# What R calls the columns of a table that had no header.
_UNNAMED = ["V1", "V2", "V3"], ["X1", "X2", "X3"]
# DiffBind's tables, which count from 1, can have no other sign of their tool.
_AS_IN_DIFFBIND = {"Chr", "Start", "End"}, {"CHR", "START", "END"}
# What bedToBigBed calls columns that were given no names.
_UNDECLARED = re.compile(r"thick(Start|End)|reserved|block(Count|Sizes)|chromStarts|field\d+")


def open_table(
    source: PathLike | pd.DataFrame, one_based: bool | None = None, otherwise: bool | None = None
) -> Table:
    """Tell a table's layout from its content.

    `one_based` overrules how that counts, and `otherwise` holds only where it does not say.
    """
    for given in (one_based, otherwise):
        if given is not None and not isinstance(given, bool | np.bool_):
            raise InputError(f"one_based={given!r} must be True or False.")
    if isinstance(source, pd.DataFrame):
        table = _of_frame(source)
    elif (kind := bbi.bbi_kind(source := rereadable(source))) is None:
        table = _of_text(source)
        if table.stated is None and suffix_of(source) in _BED_SUFFIXES:
            table = replace(table, stated=False)
    elif kind == "bigBed" and not one_based:
        table = _of_bigbed(source)
    else:
        raise InputError(
            f"{source} is a {kind} file, which counts from 0: leave it out of one_based=."
            if one_based
            else f"{source} is a bigWig, which holds signal. Give a file of genes or peaks here."
        )
    said = [word for word in (one_based, table.stated, otherwise) if word is not None]
    return replace(table, one_based=bool(said[0]) if said else _seems_from_one(table))


def _seems_from_one(table: Table) -> bool:
    """Whether a table that says nothing has windows such as 101 to 200. It asks if in doubt."""
    if not table.has_header or "chrom" in layouts.plain_names(table.columns):
        return False
    edges = set(_whole_cells(table.rows, table.places, EDGES))
    last_digits = {(start % 10, end % 10) for start, end in edges}
    if len(edges) >= _FEWEST_WINDOWS and last_digits == {(1, 0)}:
        return True
    like_bed = last_digits == {(0, 0)} or any(start == 0 for start, _ in edges)
    # A few rows, or a DataFrame, are the user's own work. A long file is some tool's.
    is_some_tools = len(edges) >= _SAMPLE_ROWS and not table.is_frame
    like_diffbind = any(names.issubset(table.columns) for names in _AS_IN_DIFFBIND)
    # DiffBind gives no strand, and a DataFrame of it has columns of samples.
    is_bare_frame = table.is_frame and table.source.shape[1] == 3
    like_diffbind = like_diffbind and "strand" not in table.places and not is_bare_frame
    if (is_some_tools or like_diffbind) and not like_bed:
        raise InputError(
            f"Nothing in {table} shows whether its starts count from 0, as in BED, or from 1, as "
            "in the tables of DiffBind, of other R packages and of Ensembl. Pass one_based=False "
            "or one_based=True; to build_dataset, as {the track's name or 'genes': True}."
        )
    return False


def _of_frame(frame: pd.DataFrame) -> Table:
    # The index is a last column, which is unnamed unless it says what it holds.
    header = [*frame.columns, frame.index.name or ""]
    if (layout := layouts.by_header(header)) is None:
        raise InputError(
            f"The DataFrame has the columns {listing(frame.columns, 12)}. It needs chrom, start "
            "and end, and for genes the strand."
        )
    rows = frame.head(_SAMPLE_ROWS).astype(object).map(str).to_numpy().tolist()
    counted = frame.attrs.get("one_based", _counts_from_one(layout, header, rows))
    return Table(frame, layout, header, counted)


def _of_bigbed(path: PathLike) -> Table:
    _, block = next(bbi.bigbed_blocks(path, 1), (1, ""))
    rows = [_cells(line, "\t") for line in block.split("\n")[:_SAMPLE_ROWS] if line]
    if not rows:
        raise InputError(f"{path} holds no intervals. Check the step that made it.")
    layout = layouts.by_rows(rows) or layouts.BED
    layout = layout if _in_bed_order(layout, layout.columns.split()) else layouts.BED
    columns, declared = _columns(layout, rows), bbi.bigbed_fields(path)
    columns += [""] * (len(declared) - len(columns))
    for at, name in list(enumerate(declared))[3:]:
        if not _UNDECLARED.fullmatch(name) and (at > 5 or name not in layouts.BED.columns.split()):
            columns[at] = name
    return Table(path, layout, columns, False, rows, is_bigbed=True)


def _of_text(path: PathLike) -> Table:
    """Find the first line with two positions, and make sense of what stands above it."""
    above: list[tuple[int, str]] = []
    head = islice(text.lines(path, MAX_STREAMED), _HEAD_LINES)
    for number, line in head:
        if line.startswith(("fixedStep", "variableStep")):
            raise InputError(f"{path} is a wiggle file. Convert it with UCSC's wigToBigWig.")
        if separator := _separator(line, above):
            below = (row for _, row in head if not re.match(NOTE, row))
            rows = [_cells(row, separator) for row in (line, *islice(below, _SAMPLE_ROWS))]
            return _beneath(above, path, [row for row in rows if row], separator, number)
        above.append((number, line[:_HEAD_WIDTH]))
    found = f"; it begins with {above[0][1][:60]!r}" if above else ""
    raise InputError(
        f"{path} has no line with a chromosome and two whole numbers{found}. Check that the step "
        "which made the file found anything, and that positions have no thousands marks."
    )


def _separator(line: str, above: list[tuple[int, str]]) -> str | None:
    """What parts the line, if it is a row of data."""
    if re.match(NOTE, line):
        return None
    for separator in ("\t",) if line.strip().count("\t") > 1 else SEPARATORS:
        cells = _cells(line, separator)
        # featureCounts lists a gene's exons in one cell.
        if len(cells) >= 3 and sum(is_position(cell.partition(";")[0]) for cell in cells) >= 2:
            # Titles have numbers too, and so may the names of samples.
            headed = any(layouts.by_header(_cells(top, separator)) for _, top in above[-1:])
            known = separator != " " or headed or layouts.by_rows([cells])
            return separator if known and not layouts.by_header(cells) else None
    return None


def _cells(line: str, separator: str) -> list[str]:
    if separator == "\t":
        cells = [re.sub('^"(.*)"$', r"\1", cell.strip()) for cell in line.split("\t", _HEAD_WIDTH)]
    else:
        cells = fields(line[:_HEAD_WIDTH].replace("\t", " "), separator)
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _beneath(
    above: list[tuple[int, str]], path: PathLike, rows: Cells, separator: str, line: int
) -> Table:
    """The table whose first rows have these lines above them."""
    notes = [note for _, note in above if re.match(NOTE, note)]
    bare = layouts.by_rows(rows)
    for number, top in reversed(above):
        cells, is_note = _cells(top.lstrip("# "), separator), re.match(NOTE, top)
        if not (layout := layouts.by_header(cells)):
            continue
        header = _over(rows, cells, layout)
        if bare is layouts.GFF and (is_note or re.match("(?i)attr|group", header[-1])):
            above = []
        elif not (is_note and bare and _is_stale(header, layout, rows, bare)):
            if is_note and bare and layout is layouts.ANY and _in_bed_order(layout, header):
                header += _columns(bare, rows)[len(header) :]
            counted = _counts_from_one(layout, header, rows)
            return Table(path, layout, header, counted, rows, notes, separator, number + 1)
        break
    _check_titles(above, path, separator, len(rows[0]))
    # Under a header that is not known, a name before the chromosome need not be HOMER's.
    titles = [_cells(top, separator) for _, top in above[-1:] if not re.match(NOTE, top)]
    headed = list(map(len, titles)) == [len(rows[0])]
    if bare is None or (bare.fits and bare.one_based and headed):
        raise InputError(
            f"{path}, line {line}: expected a chromosome, a start and an end, found "
            f"{listing(rows[0], 6)}. Give BED, GTF, GFF3 or another known format, or a header that "
            "names chrom, start and end, and for genes the strand."
        )
    counted = None if headed and not bare.one_based else bare.one_based
    return Table(path, bare, _columns(bare, rows), counted, rows, notes, separator, line)


def _check_titles(above: list[tuple[int, str]], path: PathLike, separator: str, width: int) -> None:
    """Refuse what was passed over as a title, if it may be a first row with a faulty position."""
    least = max(3, width) if separator == " " else 3
    for number, top in above:
        cells = _cells(top, separator)
        if len(cells) < least or re.match(NOTE, top) or cells[:3] in _UNNAMED:
            continue
        if re.search(r"\d", cells[1] + cells[2]):
            raise InputError(
                f"{path}, line {number}: {listing(cells, 4)} is not an interval or a header. "
                "Give a start and an end as whole numbers, or put # before the line."
            )


def _columns(layout: Layout, rows: Cells) -> list[str]:
    width = max(map(len, rows))
    return (layout.columns.split() + [""] * width)[:width]


def _over(rows: Cells, header: list[str], layout: Layout) -> list[str]:
    """The header in line with the rows: R leaves the column of row names out of it."""
    longer = ["", *header]
    if max(map(len, rows)) != len(longer) or not layouts.begins_with_names(rows):
        return header
    return longer if _agrees(longer, layout, rows, EDGES) else header


def _agrees(header: list[str], layout: Layout, rows: Cells, roles: tuple[str, ...]) -> bool:
    """Whether the first row holds, in these roles' columns, what the header says."""
    places, row = layouts.places_of(layout, header), rows[0] + [""] * len(header)
    cells = {role: row[places[role]].partition(";")[0] for role in roles if role in places}
    if cells.pop("strand", "") not in (*layout.strands, *layouts.NO_STRAND):
        return False
    if not all(map(is_position, cells.values())):
        return False
    start, end = (float(cells[role].replace(",", ".")) for role in EDGES)
    return start <= end


def _is_stale(header: list[str], layout: Layout, rows: Cells, bare: Layout) -> bool:
    """Whether a header in a comment is another format's, as HOMER's pos2bed.pl leaves it."""
    roles = (*EDGES, "strand", *(("length",) if layout.one_based else ()))
    if not _agrees(header, layout, rows, roles):
        return True
    like_bed = _in_bed_order(layout, header) and not layout.one_based
    is_bed = _in_bed_order(bare, bare.columns.split())
    return is_bed and not like_bed and len(header) != max(map(len, rows))


def _in_bed_order(layout: Layout, header: list[str]) -> bool:
    places = layouts.places_of(layout, header)
    return [places[role] for role in ("chrom", *EDGES)] == [0, 1, 2]


def _counts_from_one(layout: Layout, header: list[Any], rows: Cells) -> bool | None:
    """What a column of lengths says, which includes both ends if it does, or else the layout."""
    places = layouts.places_of(layout, header)
    if not layout.trusts_length or "length" not in places:
        return layout.one_based
    spans = _whole_cells(rows, places, (*EDGES, "length"))
    extra = {length - (end - start) for start, end, length in spans}
    return bool(extra.pop()) if extra in ({0}, {1}) else layout.one_based


def _whole_cells(rows: Cells, places: dict[str, int], roles: tuple[str, ...]) -> list[Any]:
    """The numbers in these roles' columns, of the rows that have plain digits in all."""
    picked = [places[role] for role in roles]
    cells = [[row[at] for at in picked] for row in rows if len(row) > max(picked)]
    # pandas writes a whole number as 800.0 once its column has a gap.
    cells = [[cell.removesuffix(".0") for cell in row] for row in cells]
    return [tuple(map(int, row)) for row in cells if all(map(str.isdecimal, row))]
