"""The places that are a dataset's examples: each one's base at offset 0, and its label."""

import re
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from dimer.data.labels import is_continuous
from dimer.errors import InputError, PathLike, check_choice, warn
from dimer.genomics.io import genes
from dimer.genomics.io.intervals import Table
from dimer.genomics.io.layouts import GFF
from dimer.genomics.io.opening import open_table
from dimer.genomics.io.schemas import IntervalSchema
from dimer.genomics.names import as_names, match_genes, numbered
from dimer.genomics.tracks import controls
from dimer.genomics.tracks.agreement import check_labels
from dimer.genomics.tracks.labels import checked_labels, join_labels
from dimer.genomics.tracks.summits import summits_of

# Each anchor, and what a dataset calls it: deepTools' words.
ORIGINS = {"tss": "TSS", "tes": "TES", "center": "center", "summit": "summit"}
_TRANSCRIPT = re.compile(r"[NX][MR]_\d|ENS[A-Z]*T\d|uc\d{3}[a-z]{3}|FBtr\d")
_PLACE = re.compile(r".+([:_-])\d+([-_])\d+")


def read_sites(source: PathLike | pd.DataFrame, anchor: str = "tss") -> pd.DataFrame:
    """The `chrom`, `strand` and `tss`, the anchor's base, of each gene or peak, indexed by name."""
    table = open_table(source)
    sites, _ = _anchored(_named_rows(table, anchor, None)[0], table, anchor)
    return _distinct(sites)


def read_peaks(
    source: PathLike | pd.DataFrame,
    one_based: bool | None = None,
    schema: IntervalSchema | str | None = None,
) -> pd.DataFrame:
    """Each peak's `chrom`, `strand` (maybe "."), `position` and `width`, by distinct names.

    The position is the 0-based summit, or the centre of a peak that has none.
    """
    table = open_table(source, one_based, schema=schema)
    rows, _ = genes.read_rows(table, stranded=False, summits=True)
    rows = genes.named(rows, table.layout.by)
    summits = summits_of(rows, table)
    sites = _at(rows, np.where(summits < 0, _anchors(rows, "center"), summits))
    sites["width"] = (rows["end"] - rows["start"]).to_numpy()
    return _distinct(sites).rename(columns={"tss": "position"})


class Examples(NamedTuple):
    """The sites that become a dataset's examples."""

    sites: pd.DataFrame
    y: np.ndarray | None
    dropped: list[Any]  # (name, reason) for each site or label that is left out
    rows: pd.DataFrame  # the whole table


def read_examples(table: Table, labels: Any, anchor: str, check: bool) -> Examples:
    """A table's sites that have a label, or all of them where there are no labels."""
    rows, dropped, labels = _named_rows(table, anchor, labels)
    sites, lost = _anchored(rows, table, anchor)
    y = None
    dropped = dropped + lost
    if labels is not None:
        found, y, unmatched = join_labels(sites.index, labels)
        if check:
            check_labels(sites.index, found, labels.index, rows)
        sites = sites[found]
        dropped = dropped + unmatched
        if "levels" in labels.attrs and len(sites) < len(labels):
            names = labels.index[match_genes(sites.index, labels.index)]
            extra = controls.surplus(pd.Series(labels.attrs["levels"], names, float), y)
            dropped += [(name, "not needed for a matched control") for name in sites.index[extra]]
            sites = sites[~extra]
            y = y[~extra]
    by_transcript = "transcript" in rows and rows["name"].equals(rows["transcript"])
    if by_transcript or _are_transcripts(sites.index):
        sites, y, isoforms = _without_isoforms(_distinct(sites), y, ORIGINS[anchor])
        dropped += isoforms
    return Examples(_distinct(sites), y, dropped, rows)


def _distinct(sites: pd.DataFrame) -> pd.DataFrame:
    return sites if sites.index.is_unique else sites.set_axis(numbered(sites.index))


def _named_rows(table: Table, anchor: str, labels: Any) -> tuple[pd.DataFrame, list[Any], Any]:
    """The rows under the names that suit the labels best, what is left out, and checked labels."""
    check_choice("anchor", anchor, ORIGINS)
    stranded = anchor in ("tss", "tes")
    by = table.layout.by
    read = partial(genes.read_rows, table, stranded=stranded, summits=anchor == "summit")
    if labels is None:
        rows, dropped = read()
        return genes.named(rows, by), dropped, None
    by_row = table.is_frame and isinstance(labels, pd.Series)
    by_row = by_row and labels.index.equals(table.source.index)
    labels = checked_labels(labels)
    transcripts = _are_transcripts(labels.index)
    rows, dropped = read(transcripts=transcripts)
    if by_row and not genes.naming_columns(rows):
        rows = rows.assign(id=as_names(table.source.index)[rows.index - 1])
    rows = rows.assign(**_named_by_place(rows, labels.index))
    if table.layout is GFF or len(genes.naming_columns(rows)) > 1:
        by, count = _best_named(rows, by, labels.index)
        # A GFF file's transcripts are read only where its genes do not answer to the labels.
        if table.layout is GFF and not transcripts and 2 * count < min(len(labels), len(rows)):
            isoforms, lost = read(transcripts=True)
            column, matches = _best_named(isoforms, by, labels.index)
            if matches > count:
                return genes.named(isoforms, column), lost, labels
    return genes.named(rows, by), dropped, labels


def _are_transcripts(names: pd.Index) -> bool:
    return 2 * sum(bool(_TRANSCRIPT.match(name)) for name in names) > len(names)


def _named_by_place(rows: pd.DataFrame, labelled: pd.Index) -> dict[str, list[str]]:
    """Where labels are named like chr1:100-200, the rows named so, from 0 and from 1."""
    found = _PLACE.fullmatch(labelled[0]) if len(labelled) else None
    if found is None:
        return {}
    colon, dash = found.groups()
    places = rows[["chrom", "start", "end"]].to_numpy().tolist()
    columns = {}
    for first in (0, 1):
        names = [f"{chrom}{colon}{start + first}{dash}{end}" for chrom, start, end in places]
        columns[f"other from {first}"] = names
    return columns


def _best_named(rows: pd.DataFrame, usual: str, labelled: pd.Index) -> tuple[str, int]:
    """The column of names that matches most labels, and how many."""
    columns = sorted(genes.naming_columns(rows), key=lambda column: column != usual)
    if not columns:
        return usual, 0
    names = {column: pd.Index(rows[column].dropna().unique(), dtype=object) for column in columns}
    counts = {column: labelled.isin(names[column]).sum() for column in columns}
    # Matching across spellings is slow, and cannot change a clear lead.
    if 2 * max(counts.values()) <= len(labelled):
        counts = {c: (match_genes(names[c], labelled) >= 0).sum() for c in columns}
    return max(counts.items(), key=lambda pair: pair[1])


def _anchored(rows: pd.DataFrame, table: Table, anchor: str) -> tuple[pd.DataFrame, list[Any]]:
    """A site for each gene, or for each peak, whatever its name; and what is left out."""
    if anchor == "summit":
        summits = summits_of(rows, table)
        missing = summits < 0
        if missing.all():
            raise InputError(
                f"{table} gives no summits. Use narrowPeak, IDR's output, MACS's table or its "
                "summits.bed, or pass anchor='center'."
            )
        if missing.any():
            warn(f"{table} gives no summit for {missing.sum():,} peaks, so their centres are used.")
        return _at(rows, np.where(missing, _anchors(rows, "center"), summits)), []
    dropped: list[Any] = []
    if anchor != "center" or table.layout.of_genes:
        rows, dropped = genes.collapse(rows, stranded=anchor != "center")
    elif (rows["strand"] != ".").all():
        rows, dropped = genes.collapse(rows, ties=True)
    return _at(rows, _anchors(rows, anchor)), dropped


def _anchors(rows: pd.DataFrame, anchor: str) -> np.ndarray:
    """The first, last or middle base along the strand, so that both strands mirror each other."""
    start = rows["start"].to_numpy()
    end = rows["end"].to_numpy()
    if anchor == "tss":
        steps = np.zeros_like(start)
    elif anchor == "tes":
        steps = np.maximum(end - start - 1, 0)
    else:
        steps = (end - start) // 2
    return np.where(rows["strand"] == "-", np.maximum(end - 1 - steps, 0), start + steps)


def _at(rows: pd.DataFrame, bases: np.ndarray) -> pd.DataFrame:
    columns = {"chrom": rows["chrom"].to_numpy(), "tss": bases, "strand": rows["strand"].to_numpy()}
    return pd.DataFrame(columns, index=pd.Index(rows["name"].to_numpy(), dtype=object))


def _without_isoforms(
    sites: pd.DataFrame, y: Any, origin: str
) -> tuple[pd.DataFrame, Any, list[Any]]:
    """Isoforms that share a base have one window, and would count as several examples of it."""
    groups = sites.groupby(["chrom", "tss", "strand"], sort=False).ngroup()
    torn = np.zeros(len(sites), bool)
    if y is not None:
        shared = pd.Series(y).groupby(groups.to_numpy())
        if is_continuous(y):
            y = shared.transform("mean").to_numpy()
        else:
            torn = shared.transform("nunique").to_numpy() > 1
    repeated = groups.duplicated().to_numpy() & ~torn
    dropped = [(n, f"isoforms at one {origin} disagree") for n in sites.index[torn]]
    dropped += [(n, f"same {origin} as an isoform that is kept") for n in sites.index[repeated]]
    keep = ~torn & ~repeated
    if not keep.any():
        raise InputError(f"All isoforms share a {origin} with one of another label. Label genes.")
    return sites[keep], None if y is None else y[keep], dropped
