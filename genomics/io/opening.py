"""The one step before any table is read: its schema, as worked out or as the user gives it."""

import re
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from dimer.errors import InputError, PathLike, check_choice, listing
from dimer.files.cells import find_column
from dimer.files.pipes import rereadable
from dimer.genomics.io import (
    comparisons,
    expression,
    inference,
    layouts,
    recognition,
    shapes,
    tools,
)
from dimer.genomics.io.intervals import Table
from dimer.genomics.io.recognition import PLACE
from dimer.genomics.io.schemas import ExpressionSchema, IntervalSchema, check_schema
from dimer.genomics.io.top import NoIntervalsError, Top, read_top

_BARE_CHROMOSOME = re.compile(r"\d\d?[LR]?|[IVX]+|Y|MT?")


def read_schema(
    source: PathLike | pd.DataFrame, *, kind: str | None = None
) -> IntervalSchema | ExpressionSchema:
    """Show how dimer would read a table: its layout, and which column holds what.

    Every reader of such a table takes the record, edited or not, as ``schema=``.

    Parameters
    ----------
    source : path or DataFrame
        A table of genes, peaks or signal, or of expression.
    kind : {"intervals", "expression"}, optional
        Which of the two it is. By default a table with a chromosome, a start and an end is one of
        intervals, unless it is a known tool's test of expression.

    Returns
    -------
    IntervalSchema or ExpressionSchema
        A field is None, and is not printed, where the table lacks it or does not settle it.

    Examples
    --------
    >>> _ = Path("peaks.txt").write_text("chr1 100 400 a 0 . 7.5 3.1 2.2 150\\n")
    >>> schema = read_schema("peaks.txt")
    >>> schema.layout, schema.one_based, schema.summit_offset
    ('narrowPeak', False, 'peak')
    >>> table = pd.DataFrame({"target_id": ["Kit"], "qval": [0.01], "b": [-0.9]})
    >>> schema = read_schema(table)
    >>> schema.layout, schema.fold_change, round(schema.log_base, 3)
    ('sleuth', 'b', 2.718)
    """
    if kind is not None:
        check_choice("kind", kind, ("intervals", "expression"))
    if not isinstance(source, pd.DataFrame):
        source = rereadable(source)
    if kind == "expression" or (kind is None and not _holds_intervals(source)):
        return comparisons.schema_of(expression.read(source))
    table = inference.infer(read_top(source))
    if table.schema.one_based is None and _has_place(table):
        return table.schema.replace(one_based=inference.seems_from_one(table))
    return table.schema


def _holds_intervals(source: PathLike | pd.DataFrame) -> bool:
    try:
        table = inference.infer(read_top(source))
    except (NoIntervalsError, inference.FaultyTitleError):
        return False
    if not _has_place(table):
        return False
    if table.has_header:
        return not tools.by_header(table.columns).fold
    # Counts after a gene's name look like BED, but a chromosome's name repeats or shows what it is.
    is_bed = table.layout is layouts.BED and table.schema.one_based is None
    if not is_bed or _BARE_CHROMOSOME.fullmatch(table.rows[0][0]):
        return True
    return not shapes.begins_with_names(table.rows)


def _has_place(table: Table) -> bool:
    return all(role in table.places for role in PLACE)


def open_table(
    source: PathLike | pd.DataFrame,
    one_based: bool | None = None,
    otherwise: bool | None = None,
    schema: IntervalSchema | str | None = None,
) -> Table:
    """A table of intervals with a complete schema, ready to be read.

    `one_based` overrules how the schema counts, and `otherwise` holds only where that does not say.
    """
    check_schema(schema, IntervalSchema, "intervals")
    top = read_top(source)
    if isinstance(schema, IntervalSchema):
        table = _with_record(top, schema)
    elif schema is None:
        table = inference.infer(top)
    else:
        table = inference.infer(top, recognition.by_name(schema))
    if not _has_place(table):
        raise _no_place(table, schema)
    _check_gff(table)
    stated = table.schema.one_based
    counted = _counting(table, [one_based, stated, otherwise])
    return replace(table, schema=table.schema.replace(one_based=counted), stated=stated)


def _with_record(top: Top, schema: IntervalSchema) -> Table:
    """The table under the user's record. Its names are looked up in the table's own header."""
    if top.is_frame:
        header = inference.frame_header(top)
        if _has_names(header, schema) or not schema.columns:
            return Table(top, schema.replace(columns=tuple(header)), has_header=True)
    if recognition.by_name(schema.layout).columns:
        # The layout has no header, so one in a comment is left over from another format.
        inference.check_titles(top)
    else:
        for line in reversed(top.above):
            header = top.cells(line)
            if not _has_names(header, schema):
                continue
            if inference.lacks_row_names(top, header):
                header = ["", *header]
            # A header in a comment may name only BED's first columns.
            header += schema.columns[len(header) : top.width]
            schema = schema.replace(columns=tuple(header))
            return Table(top, schema, has_header=True, line=line.number + 1)
    columns = (*schema.columns, *[""] * (top.width - len(schema.columns)))
    return Table(top, schema.replace(columns=columns), line=top.line)


def _has_names(header: list[str], schema: IntervalSchema) -> bool:
    """Whether the header has the start and the end that the record calls by name."""
    edges = (schema.start, schema.end)
    return all(isinstance(edge, str) and find_column(header, edge) for edge in edges)


def _no_place(table: Table, schema: Any) -> InputError:
    top = table.top
    if top.is_frame:
        found = f"The DataFrame has the columns {listing(top.source.columns, 12)}"
    else:
        found = f"{top}, line {top.line}: found {listing(top.rows[0], 12)}"
    if isinstance(schema, str):
        return InputError(
            f"{found}, which does not fit schema={schema!r}. read_schema(source) shows what the "
            "table seems to be. In build_dataset, a track's is schema={its name: …}."
        )
    return InputError(
        f"{found}. It needs a chromosome, a start and an end, and for genes the strand. Give BED, "
        "GTF, GFF3 or another known format, or a header that names chrom, start and end, or name "
        "the columns with schema=IntervalSchema(chrom=…, start=…, end=…)."
    )


def _check_gff(table: Table) -> None:
    if table.layout is not layouts.GFF:
        return
    usual = recognition.places_of(layouts.GFF, layouts.GFF.columns.split())
    if table.is_frame or table.top.is_bigbed or table.places != usual or table.schema.other_names:
        raise InputError(
            f"{table} cannot be read as GFF with this schema: GFF is a text file whose columns are "
            "fixed. To choose among the names in its last column, use by=."
        )


def _counting(table: Table, opinions: list[Any]) -> bool:
    """The first opinion on whether the table counts from 1, or else what its rows show."""
    said = [opinion for opinion in opinions if opinion is not None]
    for opinion in said:
        if not isinstance(opinion, bool | np.bool_):
            raise InputError(f"one_based={opinion!r} must be True or False.")
    if table.top.is_bigbed:
        if opinions[0] or table.schema.one_based:
            raise counts_from_zero(table.source, "bigBed")
        return False
    counted = said[0] if said else inference.seems_from_one(table)
    if counted is None:
        raise InputError(
            f"Nothing in {table} shows whether its starts count from 0, as in BED, or from 1, as "
            "in the tables of DiffBind, of other R packages and of Ensembl. Pass one_based=False "
            "or one_based=True; to build_dataset, as {the track's name or 'genes': True}."
        )
    return bool(counted)


def counts_from_zero(path: PathLike, kind: str) -> InputError:
    """The error for a bigWig or bigBed that was said to count from 1."""
    return InputError(f"{path} is a {kind} file, which counts from 0: leave it out of one_based=.")
