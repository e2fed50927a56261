"""Gene annotations of every format, as one table with one locus a gene."""

import re
from typing import Any

import numpy as np
import pandas as pd

from dimer.data.chromosomes import chromosome_key
from dimer.errors import InputError, PathLike, check_choice, listing
from dimer.genomics.io import gff, intervals, layouts, recognition
from dimer.genomics.io.intervals import Table
from dimer.genomics.io.opening import open_table
from dimer.genomics.io.schemas import IntervalSchema
from dimer.genomics.names import as_names, report_dropped

_COLUMNS = ["name", "chrom", "start", "end", "strand"]
_NO_NAME = ("", ".", "-", "n/a", "N/A", "null")
# What R and pandas call the column of row names, without case or punctuation.
_ROW_NAMES = ("", "x", "unnamed0")
_STRAND_ADVICE = "Give + or -. For peaks, pass anchor='center' or 'summit' to build_dataset."
_MAIN = re.compile(r"(ch|lg|gm)?_?(0*[1-9]\d*[a-dlr]?|[ivx]+|z)|(nc_|cm)\d+(\.\d+)?")
_PATCH = re.compile(r"_(alt|fix|hap|random)|patch|hschr|^(un|lrg_|n[tw]_|[a-z]{2}\d{6})")


def read_genes(
    source: PathLike | pd.DataFrame,
    *,
    by: str | None = None,
    one_based: bool | None = None,
    schema: IntervalSchema | str | None = None,
) -> pd.DataFrame:
    """Read a gene annotation.

    A gene spans all of its transcripts that overlap, so its TSS is the most upstream of theirs:
    `start` on the plus strand and ``end - 1`` on the minus. Where a name stands at several loci,
    the one kept is on a main chromosome if any is, has the most transcripts, and comes first.

    Parameters
    ----------
    source : path or DataFrame
        GTF, GFF3, BED, bigBed, one of UCSC's, NCBI's, MGI's, BioMart's or featureCounts' tables,
        or any table with a header that names chrom, start, end and strand.
    by : {"id", "symbol", "entrez", "locus_tag", "transcript"}, optional
        What names a gene. By default its id, or its symbol in UCSC's tables, whose ids are
        transcripts'. A gene with no such name keeps its id.
    one_based : bool, optional
        Whether starts count from 1. By default as the file's format has it, and otherwise from 0.
    schema : str or IntervalSchema, optional
        A layout's name, such as "refFlat", or a record as `read_schema` gives it, in place of what
        dimer would work out.

    Returns
    -------
    DataFrame
        `name`, `chrom`, `start`, `end` and `strand`; 0-based and half-open. ``attrs["dropped"]``
        lists, as (name, reason), other loci, and lines with no name, position or strand.

    Examples
    --------
    >>> from pathlib import Path
    >>> _ = Path("genes.bed").write_text("chr1 100 900 Kit 0 -\\nchr1 300 950 Kit 0 -\\n")
    >>> read_genes("genes.bed")
      name chrom  start  end strand
    0  Kit  chr1    100  950      -
    """
    if by is not None:
        check_choice("by", by, layouts.NAMING)
    table = open_table(source, one_based, schema=schema)
    rows, dropped = read_rows(table, transcripts=by == "transcript")
    if by not in (None, "id", "symbol", *rows):
        raise InputError(f"{table} has no names for by={by!r}. Use by='id' or 'symbol'.")
    genes, lost = collapse(named(rows, by or table.layout.by))
    genes = genes[_COLUMNS].astype({"name": str, "chrom": str, "strand": str})
    genes.attrs = {"one_based": False}
    if dropped or lost:
        genes.attrs["dropped"] = dropped + lost
    report_dropped(genes, table, "read_genes")
    return genes


def read_rows(
    table: Table, *, transcripts: bool = False, stranded: bool = True, summits: bool = False
) -> tuple[pd.DataFrame, list[Any]]:
    """Checked rows with a column for each kind of name, and (name, reason) for the lines left out.

    Without `stranded` they need no strand, and with `summits` they keep their columns of summits.
    """
    if table.layout is layouts.GFF:
        rows = gff.read_gff(table, transcripts)
        if rows.empty and not stranded:
            rows = gff.read_gff(table, any_type=True)
        dropped = rows.attrs.pop("dropped")
    else:
        rows, dropped = _of_table(table, transcripts, stranded, summits)
    if rows.empty:
        raise InputError(f"{table} holds no genes or transcripts. Check that it is an annotation.")
    rows = rows.assign(chrom=as_names(rows["chrom"]), strand=_strands(rows, table, stranded))
    for column in naming_columns(rows):
        names = _names(rows, column)
        if names.notna().any():
            rows[column] = names
        else:
            rows = rows.drop(columns=column)
    nameless = rows[naming_columns(rows)].isna().all(axis=1)
    # In BED a name is optional, and a peak needs none.
    if table.has_header and stranded and not nameless.all():
        dropped += [(name, "no name") for name in place_names(rows[nameless])]
        rows = rows[~nameless]
    return rows, dropped


def naming_columns(rows: pd.DataFrame) -> list[str]:
    """The columns that hold names, in order of preference."""
    return [c for c in layouts.NAMING if c in rows] + [c for c in rows if c.startswith("other")]


def _of_table(
    table: Table, transcripts: bool, stranded: bool, summits: bool
) -> tuple[pd.DataFrame, list[Any]]:
    places = _places(table, transcripts, summits)
    if stranded and "strand" not in places:
        cells = table.columns if table.has_header else table.rows[0]
        raise InputError(
            f"{table} has no strand among {listing(cells, 12)}, so either end could be the TSS. "
            f"{_STRAND_ADVICE}"
        )
    rows = pd.concat(intervals.read_columns(table, places))
    dropped = list(table.source.attrs.get("dropped", [])) if table.is_frame else []
    if "row" in rows:
        rows = _with_row_names(rows)
    if table.layout.in_parts:
        rows = _unlisted(rows, table)
    if table.has_header and any(rows[edge].dtype.kind not in "iu" for edge in ("start", "end")):
        # Databases list the genes that they have not placed, too.
        edges = [intervals.positions(rows[edge], table) for edge in ("start", "end")]
        unplaced = np.isnan(edges).all(axis=0)
        names = naming_columns(rows)
        if unplaced.any() and names:
            dropped += [(name, "no position") for name in as_names(rows[names[0]][unplaced])]
            rows = rows[~unplaced]
    rows = intervals.checked(rows, table, one_based=table.one_based)
    if table.layout.in_parts:
        # A line without an id is a gene of its own.
        ids = pd.Series(as_names(rows["id"]) if "id" in rows else "", rows.index, dtype=object)
        rows = rows.assign(lone=np.where(ids.isin(_NO_NAME), rows.index, 0))
        same = [c for c in ("lone", "id", "transcript", "chrom", "strand") if c in rows]
        rows = gff.spans(rows, same).drop(columns="lone")
    return rows, dropped


def _places(table: Table, transcripts: bool, summits: bool) -> dict[str, int]:
    """The columns to read. Those that could name a gene, and have no role, are `other`."""
    roles = ["chrom", "start", "end", "strand", *layouts.NAMING]
    if summits:
        roles += ["summit", "summit_offset"]
    places = {role: table.places[role] for role in roles if role in table.places}
    if transcripts:
        for edge in intervals.EDGES:
            places[edge] = table.places.get(f"transcript_{edge}", places[edge])
    for at in map(table.place_of, table.schema.other_names):
        places[f"other {at}"] = at
    if not table.has_header:
        return places
    # Row names stand in an unnamed first column, or in a DataFrame's index, which comes last.
    row_names = []
    if recognition.plain_names(table.columns[:1])[0] in _ROW_NAMES:
        row_names.append(0)
    if table.is_frame:
        row_names.append(len(table.columns) - 1)
    for at in row_names:
        if at not in places.values():
            return places | {"row": at}
    return places


def _with_row_names(rows: pd.DataFrame) -> pd.DataFrame:
    """Row names are ids, unless they only number the rows."""
    names = as_names(rows["row"])
    rows = rows.drop(columns="row")
    # Entrez ids are numbers too, but far larger ones.
    if all(map(str.isdecimal, names)):
        are_small = max(map(int, names), default=0) <= 100 * len(names)
        if are_small or naming_columns(rows):
            return rows
    column = "other row" if "id" in rows else "id"
    rows[column] = names
    return rows


def _unlisted(rows: pd.DataFrame, table: Table) -> pd.DataFrame:
    """A row for each exon that featureCounts lists, parted by semicolons, in its gene's row."""
    if rows["start"].dtype.kind in "iuf":
        return rows
    lists = {c: [cell.split(";") for cell in as_names(rows[c])] for c in _COLUMNS[1:] if c in rows}
    counts = np.array([list(map(len, cells)) for cells in lists.values()])
    uneven = (counts != counts[0]).any(axis=0)
    if uneven.any():
        raise InputError(
            f"{intervals.place(table, rows.index[uneven.argmax()])}: the lists of chromosomes, "
            "starts, ends and strands differ in length. Give featureCounts' file as it wrote it."
        )
    items = {column: [item for cell in cells for item in cell] for column, cells in lists.items()}
    rows = rows.iloc[np.repeat(np.arange(len(rows)), counts[0])]
    return rows.assign(**{column: np.array(cells, object) for column, cells in items.items()})


def _names(rows: pd.DataFrame, column: str) -> pd.Series:
    """A column of names, None where there is none."""
    names = pd.Series(as_names(rows[column]), index=rows.index, dtype=object)
    missing = names.isin(_NO_NAME)
    called = rows[names == "NA"]
    # One gene can be called NA, but not several.
    several = called["chrom"].nunique() > 1 or (called["start"] > called["end"].min()).any()
    if several or column == "entrez":
        missing |= names == "NA"
    return names.where(~missing, None)


def _strands(rows: pd.DataFrame, table: Table, needed: bool) -> np.ndarray:
    """Each row's "+", "-", or "." for none."""
    known = table.layout.strands
    codes, given = pd.factorize(as_names(rows.get("strand", pd.Series(".", index=rows.index))))
    strands = np.array([known.get(strand.lower(), ".") for strand in given], dtype=object)
    wrong = [s for s in given if s.lower() not in known and s not in layouts.NO_STRAND]
    # Without a header, the sixth column may be anything; and 0 beside 1 may be either strand.
    if "0" in given and "0" not in known and "1" in given and "-1" not in given:
        wrong.append("0")
    if not (needed or table.has_header or {"+", "-"} & set(given) or table.layout.one_based):
        return np.full(len(rows), ".", dtype=object)
    if wrong or (needed and (strands == ".").all()):
        raise InputError(
            f"{table} has {listing(wrong or given, 3)} for a strand, so either end could be the "
            f"TSS. {_STRAND_ADVICE}"
        )
    return strands[codes]


def place_names(rows: pd.DataFrame) -> list[str]:
    """Such as chr1:100-200(+), counted as in BED."""
    places = zip(*(rows[column].tolist() for column in _COLUMNS[1:]), strict=True)
    names = []
    for chrom, start, end, strand in places:
        name = f"{chrom}:{start}-{end}"
        names.append(name if strand == "." else f"{name}({strand})")
    return names


def named(rows: pd.DataFrame, by: str) -> pd.DataFrame:
    """The rows with a `name`: that in the column `by`, or else their best, or their place."""
    names = np.full(len(rows), None, dtype=object)
    for column in (by, *naming_columns(rows)):
        missing = pd.isna(names)
        if column in rows and missing.any():
            names[missing] = rows[column].to_numpy()[missing]
    missing = pd.isna(names)
    names[missing] = place_names(rows[missing])
    return rows.assign(name=pd.Series(names, index=rows.index, dtype=object))


def chromosome_rank(name: str) -> int:
    """0 for a main chromosome, 1 for Y, W and organelles, 2 or 3 for a scaffold, 4 for a patch."""
    key = chromosome_key(name)
    if _MAIN.fullmatch(key):
        return 0
    if key in ("y", "w", "m", "c"):
        return 1
    if _PATCH.search(key):
        return 4
    return 3 if "_" in key else 2


def collapse(
    rows: pd.DataFrame, *, stranded: bool = True, ties: bool = False
) -> tuple[pd.DataFrame, list[Any]]:
    """One locus for each name, in the order of the file, and (name, reason) for what is left out.

    With `ties`, a name keeps all of its loci on the best kind of chromosome.
    """
    rows = rows[_COLUMNS].reset_index(drop=True)
    loci = _loci(rows[rows["strand"] != "."] if stranded else rows)
    codes, chromosomes = pd.factorize(loci["chrom"])
    loci["rank"] = np.array([chromosome_rank(name) for name in chromosomes])[codes]
    loci = loci.sort_values(["rank", "size", "first"], ascending=[True, False, True])
    other = loci["name"].duplicated()
    if ties:
        other = loci["rank"] > loci.groupby("name")["rank"].transform("first")
    genes = loci[~other].sort_values("first")[_COLUMNS].reset_index(drop=True)
    dropped = [(n, "no strand") for n in rows["name"][~rows["name"].isin(genes["name"])].unique()]
    dropped += [(name, "another locus of a gene that is kept") for name in loci["name"][other]]
    return genes, dropped


def _loci(rows: pd.DataFrame) -> pd.DataFrame:
    """Rows of one name, chromosome and strand, merged where they overlap."""
    group = rows.groupby(["name", "chrom", "strand"], sort=False).ngroup()
    rows = rows.assign(group=group, first=rows.index).sort_values(["group", "start"])
    reach = rows.groupby("group")["end"].cummax().shift()
    locus = (rows["group"].diff().ne(0) | (rows["start"] > reach)).cumsum()
    rules = dict.fromkeys(_COLUMNS, "first") | {"end": "max", "first": "min", "group": "size"}
    return rows.groupby(locus.to_numpy()).agg(rules).rename(columns={"group": "size"})
