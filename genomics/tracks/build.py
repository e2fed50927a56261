"""From genes, tracks and labels to a dataset."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import joblib
import numpy as np
import pandas as pd

from dimer.data.chromosomes import chromosome_key
from dimer.data.dataset import Dataset
from dimer.errors import InputError, PathLike, check_choice, listing
from dimer.files.storage import MAX_ARRAY_BYTES
from dimer.genomics.io.bbi import bigwig_counts, bigwig_means
from dimer.genomics.io.intervals import Table
from dimer.genomics.io.opening import open_table
from dimer.genomics.io.schemas import IntervalSchema
from dimer.genomics.tracks import agreement
from dimer.genomics.tracks.agreement import Extent
from dimer.genomics.tracks.sites import ORIGINS, read_examples
from dimer.genomics.tracks.tracks import Column, Track, interval_means, open_track
from dimer.genomics.tracks.unmatched import proposing_columns
from dimer.genomics.windows import Window, sequence_key
from dimer.network.engine.threads import allowed_cores
from dimer.progress import progress_bar
from dimer.workers import explaining_lost_workers

_VALUES_A_TASK = 2**19
# Starting processes takes about as long as reading this many bases of windows, or bytes of text.
_BASES_WORTH_PROCESSES = 200_000_000
_BYTES_WORTH_PROCESSES = 30_000_000

Schema = IntervalSchema | str


@dataclass(frozen=True)
class _Task:
    """The windows `rows` of the file with this `number`."""

    number: int
    rows: np.ndarray


def build_dataset(
    genes: PathLike | pd.DataFrame,
    tracks: Mapping[str, PathLike | Sequence[PathLike]],
    labels: pd.Series | Mapping[str, Any] | None = None,
    *,
    anchor: str = "tss",
    upstream: int = 5000,
    downstream: int = 5000,
    bin_size: int = 100,
    value: Column | Mapping[str, Column] = None,
    one_based: bool | Mapping[str, bool] | None = None,
    schema: Schema | Mapping[str, Schema] | None = None,
    absent: str | None = None,
    check: bool = True,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> Dataset:
    """Bin tracks around each gene's TSS, or another base of each gene or peak.

    That base is offset 0, and the window covers [-upstream, downstream) along the gene's own
    strand; a peak without one counts as plus. A bin is the mean over all of its bases; uncovered
    ones, and any beyond the chromosome's ends, count 0.

    Parameters
    ----------
    genes : path or DataFrame
        Anything that `read_genes` takes, or a file of peaks. They go by whichever of their names
        matches most labels. Isoforms that share their anchor are one example.
    tracks : dict of name to path, or to a list of replicates to average
        bigWig, bigBed, bedGraph, BED, narrowPeak, broadPeak, gappedPeak, or the tables of MACS,
        HOMER or IDR.
    labels : Series indexed by gene, optional
        Classes or numbers. Genes without a label are left out.
    anchor : {"tss", "tes", "center", "summit"}
        The base at offset 0: the first or last along the strand, the middle one, or a peak's
        summit. The last two need no strand.
    upstream, downstream, bin_size : int
        The window's reach on each side of offset 0, and the width of a bin, in bases.
    value : str, int, or dict of track to either, optional
        The column of a peak file to use, by name (``"signalValue"``) or number (from 1). Where
        peaks overlap, the largest counts. By default, or with ``"presence"``, a covered base
        counts 1.
    one_based : bool, or dict of track or "genes" to bool, optional
        Whether starts count from 1, in the tables whose format does not say; by default they count
        from 0, unless their rows show otherwise. A dict also overrules a format.
    schema : str or IntervalSchema, or dict of track or "genes" to either, optional
        A layout's name, such as "narrowPeak", or a record as `read_schema` gives it, in place of
        what dimer would work out. Outside a dict it is that of `genes`.
    absent : {"drop", "zero"}, optional
        What becomes of genes on a chromosome that a track lacks. By default a bigWig, or a file of
        only a few chromosomes, drops them, and other files give zeros; but a genome-wide track
        that lacks a large chromosome is an error.
    check : bool
        Refuse files that do not belong together: few labels name a gene, the assemblies differ,
        or a large chromosome is missing.
    n_jobs : int, optional
        Processes, as in joblib. By default all cores allowed, if the job is large enough to gain.
    progress : bool, optional
        Show a progress bar; by default in a terminal or notebook, after two seconds.

    Returns
    -------
    Dataset
        X has the shape (genes, tracks, bins), in the tracks' own units. The axis `offset` gives
        each bin's first base, ``info`` each gene's `chrom`, `strand` and `tss` (the base at offset
        0, which ``attrs["origin"]`` names), and ``dropped`` the `name` and `reason` of all that
        was left out.

    Examples
    --------
    >>> from pathlib import Path
    >>> _ = Path("peaks.bed").write_text("chr1\\t990\\t1020\\n")
    >>> genes = pd.DataFrame({"chrom": ["1"], "start": [1000], "end": [5000], "strand": ["+"]})
    >>> build_dataset(genes, {"GATA1": "peaks.bed"}, upstream=40, downstream=40, bin_size=40).X
    array([[[0.25, 0.5 ]]], dtype=float32)
    """
    window = Window(upstream, downstream, bin_size)
    if absent is not None:
        check_choice("absent", absent, ("drop", "zero"))
    table, replicates = _open(genes, tracks, value, one_based, schema)
    files = [(name, track) for name, group in replicates.items() for track in group]
    with proposing_columns(labels, table):
        sites, y, dropped, rows = read_examples(table, labels, anchor, check)
    keys = {name: chromosome_key(name) for name in sites["chrom"].unique()}
    sites = sites.assign(key=sites["chrom"].map(keys))
    annotation = agreement.extent_of(rows, table)
    if len(sites) * len(replicates) * window.n_bins * 4 > MAX_ARRAY_BYTES:
        raise InputError(
            f"{len(sites):,} genes × {len(tracks)} tracks × {window.n_bins:,} bins pass dimer's "
            f"limit of {MAX_ARRAY_BYTES // 2**30} GiB. Use a larger bin_size or a smaller window."
        )
    # What the headers show is refused before the long work begins.
    extents = [_stated(track, annotation) for _, track in files]
    stated = [extent for extent in extents if extent.sizes]
    for extent in stated:
        agreement.check_shared(sites, extent)
    if check:
        agreement.check_sizes(sites, stated)
    X, extents = _fill(sites, list(replicates.values()), extents, window, n_jobs, progress)
    if check:
        agreement.check_assembly([annotation, *extents])
    keep = np.ones(len(sites), bool)
    for (name, track), extent in zip(files, extents, strict=True):
        lacking = keep & agreement.to_drop(
            sites, annotation, extent, is_bigwig=track.table is None, absent=absent, check=check
        )
        dropped += [(gene, f"chromosome not in {name}") for gene in sites.index[lacking]]
        keep &= ~lacking
    if not keep.any():
        raise InputError("No gene lies on a chromosome that every track has. Check the tracks.")
    attrs: dict[str, Any] = {**window.attrs, "origin": ORIGINS[anchor]}
    sizes = {chromosome_key(name): size for extent in stated for name, size in extent.sizes.items()}
    sizes = {key: sizes[key] for key in keys.values() if key in sizes}
    if sizes:
        attrs["chromosome_sizes"] = sizes
    return Dataset(
        X if keep.all() else X[keep],
        None if y is None else y[keep],
        ids=sites.index[keep],
        axes={"track": list(replicates), "offset": window.offsets},
        info=sites[keep].drop(columns="key"),
        dropped=pd.DataFrame(dropped, columns=["name", "reason"]),
        attrs=attrs,
    )


def _open(
    genes: Any, tracks: Any, value: Any, one_based: Any, schema: Any
) -> tuple[Table, dict[str, list[Track]]]:
    """The table of genes, and each track's replicates."""
    if not isinstance(tracks, Mapping) or not tracks:
        raise InputError("tracks must be a dict of name to path, such as {'GATA1': 'gata1.bw'}.")
    values = value if isinstance(value, Mapping) else dict.fromkeys(tracks, value)
    schemas = schema if isinstance(schema, Mapping) else {"genes": schema}
    counted = one_based if isinstance(one_based, Mapping) else {}
    otherwise = None if isinstance(one_based, Mapping) else one_based
    _check_names("value", values, list(tracks))
    _check_names("one_based", counted, ["genes", *tracks])
    _check_names("schema", schemas, ["genes", *tracks])

    replicates = {}
    for name, paths in tracks.items():
        if isinstance(paths, str | pd.DataFrame) or not isinstance(paths, Iterable):
            paths = [paths]
        replicates[name] = [
            open_track(path, values.get(name), counted.get(name), otherwise, schemas.get(name))
            for path in paths
        ]
        _check_replicates(name, replicates[name])
    table = open_table(genes, counted.get("genes"), otherwise, schemas.get("genes"))

    stated = [track.table.stated for group in replicates.values() for track in group if track.table]
    if otherwise and None not in (table.stated, *stated) and not all(stated or [table.stated]):
        raise InputError(
            "one_based=True applies to no file, since their formats say how they count. "
            f"To overrule that: one_based={{{next(iter(replicates))!r}: True, 'genes': True}}."
        )
    return table, replicates


def _check_names(option: str, names: Iterable[str], known: list[str]) -> None:
    unknown = [name for name in names if name not in known]
    if unknown:
        raise InputError(f"{option}= names {listing(unknown)}, but can name {listing(known)}.")


def _check_replicates(name: str, group: list[Track]) -> None:
    if not group:
        raise InputError(f"The track {name!r} has an empty list of files. Check its paths.")
    if len({track.is_presence for track in group}) > 1:
        raise InputError(
            f"The replicates of {name!r} mix signal with peaks that count 1, so their mean "
            "has no unit. Give them as two tracks, or the peaks' column of signal with value=."
        )


def _stated(track: Track, genes: Extent) -> Extent:
    """What a header shows. A bigWig's can list chromosomes on which the file has nothing."""
    extent = agreement.empty_extent(track.path, track.sizes, genes)
    if track.table is None:
        large = agreement.large_chromosomes(genes)
        names = [name for name in track.sizes if chromosome_key(name) in large]
        extent.counts.update(bigwig_counts(track.path, names, extent.tile or 1))
    return extent


def _fill(
    sites: pd.DataFrame,
    groups: list[list[Track]],
    stated: list[Extent],
    window: Window,
    n_jobs: Any,
    progress: Any,
) -> tuple[np.ndarray, list[Extent]]:
    """X, and each file's extent, to which those that are read from end to end have added."""
    minus = (sites["strand"] == "-").to_numpy()
    codes, names = pd.factorize(sites["chrom"])
    keys = np.array([sequence_key(name) for name in names], dtype=object)[codes]
    lefts = window.starts(sites["tss"].to_numpy(), minus)
    # In genome order, neighbours share a bigWig's compressed blocks.
    order = np.lexsort((lefts, pd.factorize(keys)[0]))
    tracks = [track for group in groups for track in group]
    columns = np.repeat(np.arange(len(groups)), list(map(len, groups)))
    tasks = list(_tasks(tracks, order, window))

    def call(task: _Task) -> Any:
        track = tracks[task.number]
        own_keys = keys[task.rows]
        own_lefts = lefts[task.rows]
        if track.table is None:
            return joblib.delayed(bigwig_means)(track.path, own_keys, own_lefts, window)
        extent = stated[task.number]
        return joblib.delayed(interval_means)(track, own_keys, own_lefts, window, extent)

    # The files are this machine's, so its own processes read them, whatever backend is configured.
    processes = _processes(n_jobs, tracks, len(sites) * window.width)
    parallel = joblib.Parallel(processes, "loky", "generator", max_nbytes=None, batch_size=1)
    X = np.zeros((len(sites), len(groups), window.n_bins), np.float32)
    extents = list(stated)
    with (
        explaining_lost_workers(),
        progress_bar(progress, "windows", total=len(sites) * len(tracks)) as bar,
    ):
        for means, task in zip(parallel(map(call, tasks)), tasks, strict=True):
            track = tracks[task.number]
            column = columns[task.number]
            if track.table is not None:
                means, extents[task.number] = means
            _check_finite(means, sites.index[task.rows], track)
            means = np.where(minus[task.rows, None], means[:, ::-1], means)
            if len(groups[column]) > 1:
                means = X[task.rows, column] + means / len(groups[column])
            X[task.rows, column] = means
            bar.update(len(task.rows))
    return X, extents


def _tasks(tracks: list[Track], order: np.ndarray, window: Window) -> Iterator[_Task]:
    """Files that are read from end to end come whole and first; bigWigs follow in pieces."""
    for number, track in enumerate(tracks):
        if track.table is not None:
            yield _Task(number, order)
    step = int(np.clip(_VALUES_A_TASK // window.n_bins, 1, 2500))
    for number, track in enumerate(tracks):
        if track.table is None:
            for first in range(0, len(order), step):
                yield _Task(number, order[first : first + step])


def _processes(n_jobs: Any, tracks: list[Track], bases: int) -> int:
    if n_jobs is not None:
        if isinstance(n_jobs, bool) or not isinstance(n_jobs, Integral) or n_jobs == 0:
            raise InputError(
                f"n_jobs={n_jobs!r} must be a number of processes, -1 for all cores, or -2 for all "
                "but one."
            )
        return int(n_jobs)
    sizes = [os.path.getsize(track.path) for track in tracks if track.table]
    # A sparse bigWig is quick however wide the windows are: a byte takes as long as ten bases.
    packed = [os.path.getsize(track.path) for track in tracks if not track.table]
    bases_read = sum(min(bases, 10 * size) for size in packed)
    # One process reads a text file, so only those beside the largest gain.
    bytes_shared = sum(sizes) - max(sizes, default=0)
    worth = bases_read > _BASES_WORTH_PROCESSES or bytes_shared > _BYTES_WORTH_PROCESSES
    return min(allowed_cores(), 16) if worth else 1


def _check_finite(means: np.ndarray, names: pd.Index, track: Track) -> None:
    bad = ~np.isfinite(means).all(axis=1)
    if bad.any():
        raise InputError(
            f"{track.path} holds an infinite value near {listing(names[bad], 3)}, as a ratio to a "
            "control of zero gives. Make the track again with a pseudocount."
        )
