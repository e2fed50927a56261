"""Signal and peak files of every format, as bin means in windows."""

from collections import defaultdict
from dataclasses import dataclass
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from dimer.errors import InputError, PathLike, listing
from dimer.files.cells import find_column, is_number, numbers
from dimer.files.decoding import suffix_of
from dimer.files.pipes import rereadable
from dimer.genomics.io import bbi, inference, intervals, layouts
from dimer.genomics.io.intervals import Table
from dimer.genomics.io.opening import counts_from_zero, open_table
from dimer.genomics.io.schemas import IntervalSchema
from dimer.genomics.tracks.agreement import Extent
from dimer.genomics.windows import STRIDE, Window, bin_means, flatten, sequence_key, standing_for

Column = str | int | None

# In these columns of a peak file, -1 says that no value was assigned.
_OPTIONAL = ("signalValue", "pValue", "qValue")


class _Intervals(NamedTuple):
    starts: np.ndarray
    ends: np.ndarray
    values: np.ndarray

    def take(self, rows: Any) -> "_Intervals":
        return _Intervals(self.starts[rows], self.ends[rows], self.values[rows])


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


def open_track(
    path: PathLike,
    value: Column,
    one_based: bool | None,
    otherwise: bool | None,
    schema: IntervalSchema | str | None,
) -> Track:
    """Tell a track's format from its content, and find the column that `value` asks for."""
    path = rereadable(path)
    kind = bbi.bbi_kind(path)
    sizes = bbi.chromosome_sizes(path) if kind else {}
    if kind == "bigWig":
        if one_based:
            raise counts_from_zero(path, kind)
        if schema is not None:
            raise InputError(f"{path} is a bigWig, which has no columns: leave it out of schema=.")
        return Track(path, sizes)
    table = open_table(path, one_based, otherwise, schema)
    column = None if kind else _signal_column(table, value, is_named=schema is not None)
    if column is not None:
        return Track(path, sizes, table, column, is_bedgraph=True)
    return Track(path, sizes, table, _column(value, table))


def _signal_column(table: Table, value: Column, *, is_named: bool) -> int | None:
    """The fourth column, if the file is a bedGraph. A layout that `is_named` beats the suffix."""
    if value == "presence":
        return None
    places = table.places
    suffix = suffix_of(table.source)
    column = min(set(range(4)) - {places[role] for role in ("chrom", "start", "end")})
    if table.layout is layouts.BEDGRAPH:
        return column
    if inference.is_declared_bedgraph(table.top) and (table.has_header or not is_named):
        return column
    numeric = any(len(row) == 4 and is_number(row[column]) for row in table.rows)
    # Row numbers and lengths are no signal.
    is_unnamed = table.columns[column : column + 1] == ("",)
    other = table.has_header and (is_unnamed or "length" in places)
    if not numeric or other or len(table.rows[0]) > 4 or value is not None:
        return None
    if suffix == ".bed" or table.has_header or is_named:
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
    name = find_column(names, value) if isinstance(value, str) else None
    if name:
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
    near = _near(track, pd.Index(keys), codes * STRIDE + lefts, window, extent)
    means = np.empty((len(lefts), window.n_bins), np.float32)
    origins = np.arange(len(keys) + 1) * STRIDE
    first_interval = np.searchsorted(near.starts, origins)
    first_row = np.searchsorted(codes, range(len(origins)))
    for code, origin in enumerate(origins[:-1]):
        own = near.take(slice(first_interval[code], first_interval[code + 1]))
        rows = slice(first_row[code], first_row[code + 1])
        means[rows] = bin_means(
            own.starts - origin, own.ends - origin, own.values, lefts[rows], window
        )
    return means, extent


def _near(
    track: Track, keys: pd.Index, lefts: np.ndarray, window: Window, extent: Extent
) -> _Intervals:
    """The flattened intervals that touch a window; the rest never stays in memory."""
    table = track.table
    assert table is not None
    places = {role: table.places[role] for role in ("chrom", "start", "end")}
    if track.column is not None:
        places["value"] = track.column

    kept = [_Intervals(np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros(0))]
    # Which of chrM and chrMT stands for the genes' is known only at the end of the file.
    mitochondrial = defaultdict(list)
    covers_a_base = False
    for frame in intervals.read_columns(table, places):
        frame = intervals.checked(frame, table, one_based=table.one_based)
        codes, names = pd.factorize(frame["chrom"])
        piece = _Intervals(
            frame["start"].to_numpy(), frame["end"].to_numpy(), _values(frame, track, table)
        )
        extent.add(codes, names, piece.ends, piece.values)
        covers_a_base = covers_a_base or bool((piece.starts < piece.ends).any())
        found = [sequence_key(name) for name in names]
        kept.append(_touching(piece, keys.get_indexer(found)[codes], lefts, window))
        for code in np.flatnonzero(np.isin(found, ("m", "mt"))):
            mitochondrial[found[code]].append(piece.take(codes == code))
    if not covers_a_base:
        raise InputError(
            f"Each interval of {track.path} ends where it starts, so it covers no base. If these "
            "are single bases counted from 1, as Bismark's are, pass one_based={its name: True}."
        )
    for key in {"m", "mt"}.intersection(keys) - set(mitochondrial):
        for piece in mitochondrial.get(standing_for(key, mitochondrial), []):
            kept.append(_touching(piece, keys.get_indexer([key]), lefts, window))

    starts = np.concatenate([piece.starts for piece in kept])
    ends = np.concatenate([piece.ends for piece in kept])
    values = np.concatenate([piece.values for piece in kept])
    kept.clear()
    flat = _Intervals._make(flatten(starts, ends, values))
    if track.is_bedgraph and (flat.ends - flat.starts).sum() < (ends - starts).sum():
        raise InputError(
            f"{track.path} has intervals that overlap, which a bedGraph may not. If it holds "
            "several tracks, give each its own file."
        )
    return flat


def _touching(
    piece: _Intervals, codes: np.ndarray, lefts: np.ndarray, window: Window
) -> _Intervals:
    """The intervals that touch a window, with their chromosomes `codes` laid end to end."""
    starts = codes * STRIDE + piece.starts
    ends = codes * STRIDE + piece.ends
    near = np.searchsorted(lefts, starts - window.width, "right") < np.searchsorted(lefts, ends)
    near &= (starts < ends) & ~np.isnan(piece.values)
    return _Intervals(starts, ends, piece.values).take(near)


def _values(frame: pd.DataFrame, track: Track, table: Table) -> np.ndarray:
    """Each interval's value, NaN for no data; 1 where no column was asked for."""
    if track.column is None:
        return np.ones(len(frame))
    values = numbers(frame["value"], track.path, "line")
    bad = frame["value"].isna().to_numpy() | (abs(values) > np.finfo(np.float32).max)
    if bad.any():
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
