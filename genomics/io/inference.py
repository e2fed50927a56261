"""From the top of a table of intervals to its schema: layout, columns and way of counting."""

import re
from dataclasses import replace

from dimer.errors import InputError, listing
from dimer.files.decoding import suffix_of
from dimer.genomics.io import bbi, layouts, recognition, shapes
from dimer.genomics.io.intervals import EDGES, Table
from dimer.genomics.io.layouts import Layout
from dimer.genomics.io.recognition import PLACE, places_of, schema_of
from dimer.genomics.io.shapes import Rows, is_position
from dimer.genomics.io.top import SAMPLE_ROWS, Line, Top

_BEDGRAPH_SUFFIXES = (".bedgraph", ".bdg", ".bg")
_BED_SUFFIXES = (".bed", ".bed6", ".narrowpeak", ".broadpeak", *_BEDGRAPH_SUFFIXES)
# So many starts end in 1 by chance once in 100,000 times.
_FEWEST_WINDOWS = 5
# What R calls the columns of a table that had no header.
_UNNAMED = (["V1", "V2", "V3"], ["X1", "X2", "X3"])
# DiffBind's tables, which count from 1, can have no other sign of their tool.
_AS_IN_DIFFBIND = ({"Chr", "Start", "End"}, {"CHR", "START", "END"})
# What bedToBigBed calls columns that were given no names.
_UNDECLARED = re.compile(r"thick(Start|End)|reserved|block(Count|Sizes)|chromStarts|field\d+")


def infer(top: Top, named: Layout | None = None) -> Table:
    """The table, with the schema that its top shows or that the `named` layout gives it.

    The schema has no chrom, start and end if no layout fits, and its `one_based` is None unless
    the layout, a column of lengths or the file's suffix states it.
    """
    if named is not None and named.columns:
        table = _as_headless(top, named)
    elif top.is_frame:
        header = frame_header(top)
        layout = _layout_of(header, named)
        table = _unknown(top, header) if layout is None else _headed(top, layout, header, 1)
    elif top.is_bigbed:
        table = _of_bigbed(top)
    else:
        table = _of_text(top, named)

    one_based = table.schema.one_based
    if top.is_frame:
        # read_genes marks what it returns.
        one_based = top.source.attrs.get("one_based", one_based)
    elif top.is_bigbed or (one_based is None and suffix_of(top.source) in _BED_SUFFIXES):
        one_based = False
    return replace(table, schema=table.schema.replace(one_based=one_based))


def frame_header(top: Top) -> list[str]:
    """A DataFrame's index is a last column, which is unnamed unless it says what it holds."""
    return [*map(str, top.source.columns), str(top.source.index.name or "")]


def is_declared_bedgraph(top: Top) -> bool:
    """Whether a text file's suffix or track line says that it is a bedGraph."""
    notes = [line.text.lower().replace('"', "") for line in top.above if line.is_note]
    by_note = any("type=bedgraph" in note for note in notes)
    return by_note or suffix_of(top.source) in _BEDGRAPH_SUFFIXES


def _layout_of(header: list[str], named: Layout | None) -> Layout | None:
    if named is None:
        return recognition.by_header(header)
    return named if recognition.names_a_place(named, header) else None


def _unknown(top: Top, columns: list[str]) -> Table:
    return Table(top, schema_of(layouts.ANY, columns, None), has_header=any(columns))


def _headed(top: Top, layout: Layout, header: list[str], first_line: int) -> Table:
    schema = schema_of(layout, header, _counts_from_one(layout, header, top.rows))
    return Table(top, schema, has_header=True, line=first_line)


def _as_headless(top: Top, named: Layout) -> Table:
    layout = recognition.by_rows(top.rows, named) if top.rows else None
    if layout is None:
        return _unknown(top, [""] * top.width)
    check_titles(top)
    return Table(top, schema_of(layout, _padded(layout, top), layout.one_based), line=top.line)


def _padded(layout: Layout, top: Top) -> list[str]:
    """The layout's names for as many columns as the rows have."""
    return (layout.columns.split() + [""] * top.width)[: top.width]


def _of_bigbed(top: Top) -> Table:
    layout = recognition.by_rows(top.rows)
    if layout is None or not _in_bed_order(layout, layout.columns.split()):
        layout = layouts.BED
    columns = _padded(layout, top)
    declared = bbi.bigbed_fields(top.source)
    columns += [""] * (len(declared) - len(columns))
    usual = layouts.BED.columns.split()
    for place, name in enumerate(declared):
        is_usual = place < len(PLACE) or (place < len(usual) and name in usual)
        if not is_usual and not _UNDECLARED.fullmatch(name):
            columns[place] = name
    return Table(top, schema_of(layout, columns, False))


def _of_text(top: Top, named: Layout | None) -> Table:
    """The nearest header above the rows decides. Without one, the rows themselves do."""
    bare = recognition.by_rows(top.rows) if named is None else None
    for line in reversed(top.above):
        layout = _layout_of(top.cells(line), named)
        if layout is None:
            continue
        header = _aligned(top, top.cells(line), layout)
        if bare is layouts.GFF and (line.is_note or re.match("(?i)attr|group", header[-1])):
            return Table(top, schema_of(bare, _padded(bare, top), bare.one_based), line=top.line)
        if line.is_note and bare is not None:
            if _is_stale(header, layout, top, bare):
                break
            if layout is layouts.ANY and _in_bed_order(layout, header):
                header += _padded(bare, top)[len(header) :]
        return _headed(top, layout, header, line.number + 1)
    return _by_rows(top, bare)


def _by_rows(top: Top, layout: Layout | None) -> Table:
    titles = [top.cells(line) for line in top.above[-1:] if not line.is_note]
    has_title = bool(titles) and len(titles[0]) == len(top.rows[0])
    # Under a header that is not known, a name before the chromosome need not be HOMER's.
    if layout is None or (has_title and layout.fits is shapes.has_name_before_place):
        return _unknown(top, titles[0] if has_title else [""] * top.width)
    check_titles(top)
    if layout is layouts.BED and is_declared_bedgraph(top):
        layout = layouts.BEDGRAPH
    # Nor need a table under such a header count from 0 like the format that it resembles.
    one_based = None if has_title and not layout.one_based else layout.one_based
    return Table(top, schema_of(layout, _padded(layout, top), one_based), line=top.line)


def check_titles(top: Top) -> None:
    """Refuse what was passed over as a title, if it may be a first row with a faulty position."""
    least = max(3, len(top.rows[0])) if top.separator == " " else 3
    for line in top.above:
        cells = top.cells(line)
        if len(cells) < least or line.is_note or cells[:3] in _UNNAMED:
            continue
        if re.search(r"\d", cells[1] + cells[2]):
            raise FaultyTitleError(top, line)


class FaultyTitleError(InputError):
    """A line above the rows is no known header, and has digits where positions belong."""

    def __init__(self, top: Top, line: Line) -> None:
        super().__init__(
            f"{top}, line {line.number}: {listing(top.cells(line), 4)} is not an interval or a "
            "header. Give a start and an end as whole numbers, or put # before the line. If it is "
            "a header, name its columns with schema=IntervalSchema(chrom=…, start=…, end=…)."
        )


def lacks_row_names(top: Top, header: list[str]) -> bool:
    """Whether the header is one short above a first column of names, as R writes it."""
    return top.width == len(header) + 1 and shapes.begins_with_names(top.rows)


def _aligned(top: Top, header: list[str], layout: Layout) -> list[str]:
    longer = ["", *header]
    if lacks_row_names(top, header) and _agrees(longer, layout, top.rows[0], EDGES):
        return longer
    return header


def _agrees(header: list[str], layout: Layout, row: list[str], roles: tuple[str, ...]) -> bool:
    """Whether the row holds, in these roles' columns, what the header says."""
    places = places_of(layout, header)
    row = row + [""] * len(header)
    cells = {role: row[places[role]].partition(";")[0] for role in roles if role in places}
    if cells.pop("strand", "") not in (*layout.strands, *layouts.NO_STRAND):
        return False
    if not all(map(is_position, cells.values())):
        return False
    return float(cells["start"].replace(",", ".")) <= float(cells["end"].replace(",", "."))


def _is_stale(header: list[str], layout: Layout, top: Top, bare: Layout) -> bool:
    """Whether a header in a comment is another format's, as HOMER's pos2bed.pl leaves it."""
    roles = ("start", "end", "strand", "length") if layout.one_based else ("start", "end", "strand")
    if not _agrees(header, layout, top.rows[0], roles):
        return True
    header_like_bed = _in_bed_order(layout, header) and not layout.one_based
    rows_like_bed = _in_bed_order(bare, bare.columns.split())
    return rows_like_bed and not header_like_bed and len(header) != top.width


def _in_bed_order(layout: Layout, header: list[str]) -> bool:
    places = places_of(layout, header)
    return [places[role] for role in PLACE] == [0, 1, 2]


def _counts_from_one(layout: Layout, header: list[str], rows: Rows) -> bool | None:
    by_length = _by_length(rows, places_of(layout, header)) if layout.trusts_length else None
    return layout.one_based if by_length is None else by_length


def _by_length(rows: Rows, places: dict[str, int]) -> bool | None:
    """Whether lengths include both ends; None if there are none, or they measure something else."""
    if "length" not in places:
        return None
    spans = _whole_numbers(rows, [places["start"], places["end"], places["length"]])
    extra = {length - (end - start) for start, end, length in spans}
    return bool(extra.pop()) if extra in ({0}, {1}) else None


def seems_from_one(table: Table) -> bool | None:
    """How the rows of a table that states nothing seem to count; None where the user must say."""
    by_length = _by_length(table.rows, table.places)
    if by_length is not None:
        return by_length
    if not table.has_header or "chrom" in recognition.plain_names(table.columns):
        return False
    pairs = _whole_numbers(table.rows, [table.places["start"], table.places["end"]])
    edges = {(start, end) for start, end in pairs}
    last_digits = {(start % 10, end % 10) for start, end in edges}
    if last_digits == {(0, 0)} or any(start == 0 for start, _ in edges):
        return False
    # DiffBind gives no strand, and a DataFrame of it has columns of samples.
    like_diffbind = any(names.issubset(table.columns) for names in _AS_IN_DIFFBIND)
    like_diffbind = like_diffbind and "strand" not in table.places
    if table.is_frame:
        return None if like_diffbind and table.source.shape[1] > len(PLACE) else False
    # Windows such as 101 to 200.
    if len(edges) >= _FEWEST_WINDOWS and last_digits == {(1, 0)}:
        return True
    # A few rows are the user's own work. A long file is some tool's.
    return None if like_diffbind or len(edges) >= SAMPLE_ROWS else False


def _whole_numbers(rows: Rows, places: list[int]) -> list[list[float]]:
    """The numbers in these columns, of the rows that have a whole number in all."""
    found = []
    for row in rows:
        cells = [row[place] for place in places if place < len(row)]
        if len(cells) == len(places) and all(map(is_position, cells)):
            found.append([float(cell.replace(",", ".")) for cell in cells])
    return found
