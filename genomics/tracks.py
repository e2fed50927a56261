"""Signal and peak files of every format, as bin means in windows."""

from collections import defaultdict
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from dimer.errors import InputError, PathLike, listing
from dimer.files.cells import find_column, is_number, numbers
from dimer.files.decoding import suffix_of
from dimer.files.pipes import rereadable
from dimer.genomics import bbi, intervals
from dimer.genomics.agreement import Extent
from dimer.genomics.intervals import Table
from dimer.genomics.opening import BEDGRAPH_SUFFIXES, open_table
from dimer.genomics.windows import STRIDE, Window, bin_means, flatten, sequence_key, standing_for

Column = str | int | None

# In these columns of a peak file, -1 says that no value was assigned.
_OPTIONAL = ("signalValue", "pValue", "qValue")


@dataclass(frozen=True)
class Track:
    """A file: any lengths it states and, unless it is a bigWig, its table and column of values."""

    path: PathLike
    sizes: dict[str, int]
    table: Table | None = None
    column: int | None = None
    is_bedgraph: bool = False

    @property
    def is_presence(self) -> bool:
        """Whether a covered base counts 1."""
        return self.table is not None and self.column is None


def open_track(path: PathLike, value: Column, one_based: Any, otherwise: Any) -> Track:
    """Tell a track's format from its content, and find the column that `value` asks for."""
    kind = bbi.bbi_kind(path := rereadable(path))
    sizes = bbi.chromosome_sizes(path) if kind else {}
    if kind == "bigWig" and not one_based:
        return Track(path, sizes)
    table = open_table(path, one_based, otherwise)
    if not kind and (column := _signal_column(table, value)) is not None:
        return Track(path, sizes, table, column, is_bedgraph=True)
    return Track(path, sizes, table, _column(value, table))


def _signal_column(table: Table, value: Column) -> int | None:
    """The fourth column, if the file is a bedGraph."""
    if value == "presence":
        return None
    places, suffix = table.places, suffix_of(table.source)
    column = min(set(range(4)) - {places[role] for role in ("chrom", "start", "end")})
    declared = any("type=bedgraph" in note.lower().replace('"', "") for note in table.notes)
    if declared or suffix in BEDGRAPH_SUFFIXES:
        return column
    numeric = any(len(row) == 4 and is_number(row[column]) for row in table.rows)
    # Row numbers and lengths are no signal.
    other = table.has_header and (table.columns[column:][:1] == [""] or "length" in places)
    if not numeric or other or len(table.rows[0]) > 4 or value is not None:
        return None
    if suffix == ".bed" or table.has_header:
        raise InputError(
            f"{table} has one column of numbers after its intervals "
            f"that could be signal or peaks' names. Pass value={column + 1} to read it as signal, "
            "or value='presence' to count 1 on each covered base."
        )
    return column


def _column(value: Column, table: Table) -> int | None:
    if value is None or value == "presence":
        return None
    names = table.columns
    taken = [table.places[role] + 1 for role in ("chrom", "start", "end")]
    if isinstance(value, Integral) and 0 < int(value) <= max(len(names), 4) and value not in taken:
        return int(value) - 1
    if isinstance(value, str) and (name := find_column(names, value)):
        return names.index(name)
    raise InputError(
        f"{table} has no column of values called {value!r}. Its columns are {listing(names, 15)}: "
        "give value= one of these names, a column's number (from 1), or 'presence'."
    )


def interval_means(
    track: Track, chroms: np.ndarray, lefts: np.ndarray, window: Window, extent: Extent
) -> tuple[np.ndarray, Extent]:
    """Bin means in windows sorted by their sequence's key and left edge, and `extent` filled in."""
    codes, keys = pd.factorize(chroms)
    starts, ends, values = _near(track, pd.Index(keys), codes * STRIDE + lefts, window, extent)
    means = np.empty((len(lefts), window.n_bins), np.float32)
    origins = np.arange(len(keys) + 1) * STRIDE
    pieces, rows = np.searchsorted(starts, origins), np.searchsorted(codes, range(len(origins)))
    for code, origin in enumerate(origins[:-1]):
        piece, row = slice(*pieces[code : code + 2]), slice(*rows[code : code + 2])
        local = starts[piece] - origin, ends[piece] - origin, values[piece]
        means[row] = bin_means(*local, lefts[row], window)
    return means, extent


def _near(
    track: Track, keys: pd.Index, lefts: np.ndarray, window: Window, extent: Extent
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The flattened intervals that touch a window; the rest never stays in memory."""
    table = track.table
    assert table is not None
    places = {role: table.places[role] for role in ("chrom", "start", "end")}
    places |= {} if track.column is None else {"value": track.column}
    kept = [(np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros(0))]

    def keep(origins: np.ndarray, start: np.ndarray, end: np.ndarray, values: np.ndarray) -> None:
        start, end = origins * STRIDE + start, origins * STRIDE + end
        near = np.searchsorted(lefts, start - window.width, "right") < np.searchsorted(lefts, end)
        near &= (start < end) & ~np.isnan(values)
        kept.append((start[near], end[near], values[near]))

    # Which of chrM and chrMT stands for the genes' is known only at the end of the file.
    mitochondrial, covers = defaultdict(list), False
    for frame in intervals.read_columns(table, places):
        frame = intervals.checked(frame, table, one_based=table.one_based)
        codes, names = pd.factorize(frame["chrom"])
        columns = frame["start"].to_numpy(), frame["end"].to_numpy(), _values(frame, track, table)
        extent.add(codes, names, *columns[1:])
        covers = covers or (columns[0] < columns[1]).any()
        found = [sequence_key(name) for name in names]
        keep(keys.get_indexer(found)[codes], *columns)
        for code in np.flatnonzero(np.isin(found, ("m", "mt"))):
            mitochondrial[found[code]].append([column[codes == code] for column in columns])
    if not covers:
        raise InputError(
            f"Each interval of {track.path} ends where it starts, so it covers no base. If these "
            "are single bases counted from 1, as Bismark's are, pass one_based={its name: True}."
        )
    for key in {"m", "mt"}.intersection(keys) - set(mitochondrial):
        for piece in mitochondrial.get(standing_for(key, mitochondrial), []):
            keep(keys.get_indexer([key]), *piece)
    starts, ends, values = (np.concatenate(parts) for parts in zip(*kept, strict=True))
    kept.clear()
    flat = flatten(starts, ends, values)
    if track.is_bedgraph and (flat[1] - flat[0]).sum() < (ends - starts).sum():
        raise InputError(
            f"{track.path} has intervals that overlap, which a bedGraph may not. If it holds "
            "several tracks, give each its own file."
        )
    return flat


def _values(frame: pd.DataFrame, track: Track, table: Table) -> np.ndarray:
    """Each interval's value, NaN for no data; 1 where no column was asked for."""
    if track.column is None:
        return np.ones(len(frame))
    values = numbers(frame["value"], track.path, "line")
    if (bad := frame["value"].isna().to_numpy() | (abs(values) > np.finfo(np.float32).max)).any():
        raise InputError(
            f"{intervals.place(table, frame.index[bad.argmax()])}: column {track.column + 1} is "
            "empty or infinite. Give a finite number, or NA for no data."
        )
    optional = not track.is_bedgraph and set(table.columns[track.column :][:1]) & set(_OPTIONAL)
    if optional and len(values) and (values == -1).all():
        raise InputError(
            f"{track.path} has only -1 in column {track.column + 1}, which in a peak file means "
            f"that no value was assigned. Use another of {listing(_OPTIONAL)}, or 'presence'."
        )
    return values
