"""Matrices that deepTools computeMatrix wrote."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from dimer.data.dataset import Dataset
from dimer.errors import InputError, PathLike, listing
from dimer.files import text
from dimer.files.storage import MAX_ARRAY_BYTES, understanding
from dimer.genomics.io.intervals import checked
from dimer.genomics.io.top import MAX_STREAMED
from dimer.genomics.names import numbered
from dimer.genomics.tracks.agreement import check_labels
from dimer.genomics.tracks.labels import checked_labels, join_labels
from dimer.genomics.tracks.unmatched import proposing_columns

_GEOMETRY = ("upstream", "downstream", "body", "bin size", "unscaled 5 prime", "unscaled 3 prime")
_VALUES_A_PIECE = 2**20


@dataclass(frozen=True)
class _Geometry:
    """A matrix's axes, its reference point (None for scaled regions), and the dataset's attrs."""

    axes: dict[str, Any]
    point: str | None
    attrs: dict[str, Any]


def read_matrix(path: PathLike, labels: pd.Series | None = None, *, check: bool = True) -> Dataset:
    """Read the output of deepTools' ``computeMatrix``.

    Parameters
    ----------
    path : path
        The file that computeMatrix's ``-o`` wrote.
    labels : Series indexed by region name, optional
        By default the matrix's groups, if it has several.
    check : bool
        Refuse labels of which only a few name a region.

    Returns
    -------
    Dataset
        X has the shape (regions, tracks, bins), with missing values as 0. Offsets count from the
        reference point, which ``info["tss"]`` holds. For ``scale-regions`` they count from the
        start of the scaled body, and have no place on the genome; nor have those of
        ``--metagene``, which skip the introns.

    Examples
    --------
    >>> header = {"sample_labels": ["TAL1"], "sample_boundaries": [0, 2], "upstream": 10,
    ...           "downstream": 10, "bin size": 10, "ref point": "TSS",
    ...           "group_labels": ["genes"], "group_boundaries": [0, 1]}
    >>> row = "\\t".join(["chr1", "50", "90", "Kit", ".", "+", "2", "nan"])
    >>> from pathlib import Path
    >>> _ = Path("m.txt").write_text(f"@{json.dumps(header)}\\n{row}")
    >>> read_matrix("m.txt").X
    array([[[2., 0.]]], dtype=float32)
    """
    rows = text.lines(path, MAX_STREAMED)
    _, first = next(rows, (0, ""))
    if not first.startswith("@{"):
        raise InputError(
            f"{path} does not begin with computeMatrix's header ('@{{…'). Give the file that its "
            "-o option wrote, not that of --outFileNameMatrix."
        )
    with understanding(path):
        header = json.loads(first[1:])
        geometry = _geometry(header, path)
        axes = geometry.axes
        bounds = [int(bound) for bound in header["group_boundaries"]]
        regions, X = _regions(rows, bounds[-1], len(axes["track"]) * len(axes["offset"]), path)
        # The header does not record --metagene, but only with it has a region several exons.
        if regions.pop("spliced").any():
            geometry = _Geometry(axes, None, geometry.attrs | {"spliced": True})
        groups = np.repeat(np.array(header["group_labels"], dtype=object), np.diff(bounds))
        data = Dataset(
            X.reshape(len(X), len(axes["track"]), -1),
            groups if len(set(groups)) > 1 else None,
            ids=numbered(regions.pop("name")),
            axes=axes,
            info=_with_reference_point(regions, geometry.point),
            attrs=geometry.attrs,
        )
    if labels is None:
        return data
    names = pd.Index(data.ids, dtype=object)
    with proposing_columns(labels):
        labels = checked_labels(labels)
        found, y, dropped = join_labels(names, labels)
        if check:
            check_labels(names, found, labels.index, regions)
    return data[found].replace(y=y, dropped=pd.DataFrame(dropped, columns=["name", "reason"]))


def _geometry(header: dict[str, Any], path: PathLike) -> _Geometry:
    settings = {}
    for key in (*_GEOMETRY, "ref point"):
        # deepTools 2 wrote one value, and later versions write one for each sample.
        values = header.get(key, 0)
        values = set(values) if isinstance(values, list) else {values}
        if len(values) != 1:
            raise InputError(
                f"{path}: the samples differ in {key!r} ({listing(values)}). Compute them with "
                "one setting."
            )
        settings[key] = values.pop()
    lengths = {key: int(settings[key]) for key in _GEOMETRY}
    size = lengths.pop("bin size")
    upstream = lengths["upstream"]
    n_bins = sum(lengths.values()) // size
    tracks = header["sample_labels"]
    if list(np.diff(header["sample_boundaries"])) != [n_bins] * len(tracks) or n_bins < 1:
        raise ValueError("the samples' boundaries do not fit the window")
    if n_bins * len(tracks) > text.MAX_LINE:
        raise ValueError("the header declares more bins than a line can hold")
    axes = {"track": numbered(map(str, tracks)), "offset": np.arange(n_bins) * size - upstream}
    attrs = {"upstream": upstream, "downstream": lengths["downstream"], "bin_size": size}
    if lengths["body"]:
        return _Geometry(axes, None, attrs | {"body": lengths["body"]})
    return _Geometry(axes, settings["ref point"], attrs | {"origin": str(settings["ref point"])})


def _regions(
    rows: Iterator[tuple[int, str]], count: int, width: int, path: PathLike
) -> tuple[pd.DataFrame, np.ndarray]:
    if not 0 < count * width * 4 <= MAX_ARRAY_BYTES:
        raise InputError(
            f"{path} declares {count:,} regions of {width:,} values; dimer reads from 1 value to "
            f"{MAX_ARRAY_BYTES // 2**30} GiB. Use larger bins or fewer regions."
        )
    places = {}
    pieces = []
    while piece := list(islice(rows, max(1, _VALUES_A_PIECE // width))):
        cells = {number: line.rstrip().split("\t", 6) for number, line in piece}
        for number, row in cells.items():
            if len(row) < 7 or row[6].count("\t") != width - 1:
                raise InputError(
                    f"{path}, line {number}: expected 6 fields and {width:,} values, parted by "
                    "tabs. The file is cut short or edited: compute it again."
                )
            # A region of several exons lists their starts and ends.
            starts = row[1].split(",")
            ends = row[2].split(",")
            places[number] = row[3], row[0], starts[0], ends[-1], row[5], len(starts) > 1
        values = [row[6] for row in cells.values()]
        pieces.append(np.loadtxt(values, np.float32, delimiter="\t", comments=None, ndmin=2))
    if len(places) != count:
        raise InputError(f"{path} has {len(places):,} of {count:,} regions. Compute it again.")
    X = np.concatenate(pieces)
    X[np.isnan(X)] = 0
    columns = ["name", "chrom", "start", "end", "strand", "spliced"]
    frame = pd.DataFrame(list(places.values()), index=list(places), columns=columns)
    return checked(frame, path, one_based=False), X


def _with_reference_point(regions: pd.DataFrame, point: Any) -> pd.DataFrame:
    """deepTools lays a region without a strand out as plus."""
    minus = regions["strand"] == "-"
    start = regions["start"]
    end = regions["end"]
    boundaries = {
        "TSS": np.where(minus, end, start),
        "TES": np.where(minus, start, end),
        "center": (start + end) // 2,
    }
    return regions.assign(tss=boundaries[point] - minus) if point in boundaries else regions
