"""Where labels do not name the genes, the column of either table that would."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import pandas as pd

from dimer.errors import InputError
from dimer.genomics.io import genes, intervals
from dimer.genomics.io.intervals import Table
from dimer.genomics.names import OTHER_NAMES, UnmatchedError, as_names, match_genes

# A column is proposed if this share of its names, or of the other side's if fewer, match.
_LEAST_SHARE = 0.1
_MOST_COLUMNS = 50


@contextmanager
def proposing_columns(labels: Any, table: Table | None = None) -> Iterator[None]:
    """Within this, an `UnmatchedError` also names a column that would match."""
    try:
        yield
    except UnmatchedError as error:
        advice = _in_labels(error.genes, labels, table) or _in_genes(labels, table)
        raise InputError(f"{error} {advice}".strip()) from None


def _in_labels(names: pd.Index, labels: Any, table: Table | None) -> str:
    """Advice, if another column of the labels' table has any of the names that the genes have."""
    samples = getattr(labels, "attrs", {}).get(OTHER_NAMES, {})
    if not samples:
        return ""
    offered = [names]
    if table is not None:
        rows, _ = genes.read_rows(table, stranded=False)
        offered += [as_names(rows[column]) for column in genes.naming_columns(rows)]
    shares = {
        column: max(_share(pd.Index(sample, dtype=object), known) for known in offered)
        for column, sample in samples.items()
    }
    column = _best(shares)
    if column is None:
        return ""
    return f"The column {column!r} of the labels' table does name them: pass gene={column!r}."


def _in_genes(labels: Any, table: Table | None) -> str:
    """Advice, if a column of the genes' table that has no role holds the labels' names."""
    if table is None or not table.has_header:
        return ""
    spare = [at for at in range(len(table.columns)) if at not in table.places.values()]
    places = {f"other {at}": at for at in spare[:_MOST_COLUMNS]}
    edges = {role: table.places[role] for role in intervals.EDGES}
    rows = pd.concat(intervals.read_columns(table, edges | places))
    labelled = as_names(pd.Series(labels).index)
    shares = {
        table.columns[at]: _share(labelled, as_names(rows[role])) for role, at in places.items()
    }
    column = _best(shares)
    if column is None:
        return ""
    return (
        f"The column {column!r} of {table} does hold the labels' names: pass "
        f"schema=read_schema(genes).replace(id={column!r})."
    )


def _share(wanted: pd.Index, offered: pd.Index) -> float:
    wanted = wanted[wanted != ""].unique()
    offered = offered[offered != ""].unique()
    matched = (match_genes(wanted, offered) >= 0).sum()
    return matched / max(1, min(len(wanted), len(offered)))


def _best(shares: dict[Any, float]) -> Any:
    enough = [column for column, share in shares.items() if share >= _LEAST_SHARE]
    return max(enough, key=shares.__getitem__, default=None)
