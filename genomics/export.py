"""Features as files for genome browsers and motif tools."""

import csv
import os
import re
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np
import pandas as pd

from dimer.data.axes import kind_of
from dimer.errors import InputError, PathLike, check_choice, listing
from dimer.files.text import writing_text
from dimer.genomics import bases, merging
from dimer.genomics.placement import at_genes, has_own_labels
from dimer.genomics.windows import STRIDE, flatten

_VALUES = ("change", "value", "gate", "score")
_BED_NAME_LENGTH = 255


def write_bed(
    result: Any,
    path: PathLike,
    genes: Any = None,
    *,
    label: Any = None,
    epsilon: Any = None,
    example: Any = None,
    gap: int | None = None,
) -> None:
    """Write the `regions` of tracks, or the sites of DNA (see `runs`), as sorted BED6.

    A name is ``gene|label|epsilon|track|direction`` (for DNA it ends in the sequence), with spaces
    and the like percent-encoded. Regions that are to be removed end in ``|removed``. The score is
    the region's share of the area, times 1,000.

    Parameters
    ----------
    result : Result
    path : path
        A file of regions holds one ε. With ``{epsilon}`` in the path, each gets its own.
    genes : Dataset, path or DataFrame, optional
        Where to place a label's feature. A Dataset's genes get their own label's regions, trimmed
        to the bins in which that gene itself departs from the baseline in the region's direction.
        An annotation (see `read_genes`) has no signal, so its genes get every label's regions
        whole, as places to look at. Per-example features need none: they lie at their own genes.
    label, epsilon, example, gap : optional
        As in `regions` and `runs`.

    Examples
    --------
    >>> import dimer
    >>> from sklearn.linear_model import LogisticRegression
    >>> data = dimer.genomics.simulate_g1e(200)
    >>> model = dimer.from_sklearn(LogisticRegression(C=1e-3).fit(data.X.reshape(200, -1), data.y))
    >>> write_bed(dimer.extract(model, data, epsilon=0.1), "features.bed", data[:1])
    >>> Path("features.bed").read_text().split()[0]
    'chr1'
    """
    result = merging.chosen(result, None, label, epsilon, example)
    tracks, pattern = kind_of(result.axes) == "tracks", os.fspath(path)
    parts = ["track", "direction"] if tracks else ["sequence"]
    apart = result.summary[["epsilon"] if tracks or "{epsilon}" in pattern else []]
    for target, choice in (_files(apart, pattern, "BED file") or {Path(path): {}}).items():
        merge = merging.regions if tracks else bases.runs
        table = merge(result, **choice, **{} if gap is None else {"gap": gap})
        table["what"] = joined(table, ["label", "epsilon", *parts, *table.filter(["inputs"])])
        rows = at_genes(result, table, genes)
        write_intervals(target, rows, _escaped(rows["example"]) + "|" + rows["what"], rows["share"])


def write_intervals(path: PathLike, rows: pd.DataFrame, names: pd.Series, share: pd.Series) -> None:
    """Write rows that have a place as sorted BED6, with 1,000 times the share for a score."""
    rows = rows.assign(name=names.str[:_BED_NAME_LENGTH], score=(share * 1000).round().astype(int))
    rows = rows.sort_values(["chrom", "start", "end"], kind="stable")
    _write(path, "", rows[["chrom", "start", "end", "name", "score", "strand"]])


def write_bedgraph(
    result: Any,
    path: PathLike,
    genes: Any = None,
    *,
    label: Any = None,
    epsilon: Any = None,
    example: Any = None,
    track: Any = None,
    value: str = "change",
) -> list[Path]:
    """Write a feature's bins as sorted bedGraph, one file for each track and epsilon.

    A Dataset's gene gets only the bins in which it departs from the baseline as the feature does.
    Where the windows of two genes overlap, the value furthest from 0 is written.

    Parameters
    ----------
    result : Result
    path : path
        With ``{track}``, ``{epsilon}`` or ``{label}`` in it, where that makes several files.
    genes, label, epsilon, example : optional
        As in `write_bed`.
    track : optional
        By default all.
    value : {"change", "value", "gate", "score"}
        A column of `features`, or by default the feature's value minus the baseline; for the
        necessary question, what is removed.

    Returns
    -------
    list of Path
        The files written.

    Examples
    --------
    >>> import dimer
    >>> from sklearn.linear_model import LogisticRegression
    >>> data = dimer.genomics.simulate_g1e(200)
    >>> model = dimer.from_sklearn(LogisticRegression(C=1e-3).fit(data.X.reshape(200, -1), data.y))
    >>> write_bedgraph(dimer.extract(model, data, epsilon=0.1), "{track}.bedGraph", data)[0].name
    'GATA1.bedGraph'
    """
    check_choice("value", value, _VALUES)
    result = merging.chosen(result, None, label, epsilon, example)
    pattern = os.fspath(path)
    shared = has_own_labels(result, genes) and "{label}" not in pattern
    choices = result.summary[["epsilon"] if shared else ["label", "epsilon"]]
    files = _files(_by_track(choices, result, track), pattern, "bedGraph")
    tracks = kind_of(result.axes) == "tracks"
    table = merging.kept_bins(result) if tracks else bases.kept_bases(result)
    value = "removed" if value == "change" and "removed" in table else value
    table["height"] = table["value"] - table["baseline"] if value == "change" else table[value]
    table = table.filter([*merging.keys_of(table), "track", "direction", "from", "to", "height"])
    for target, choice in files.items():
        wanted = np.all([table[key] == item for key, item in choice.items()], axis=0)
        rows = _disjoint(at_genes(result, table[wanted], genes))
        name = "|".join(_escape(item) for item in choice.values())
        _write(target, f'track type=bedGraph name="{name}" description="dimer {value}"\n', rows)
    return list(files)


def write_fasta(
    result: Any,
    path: PathLike,
    *,
    label: Any = None,
    epsilon: Any = None,
    example: Any = None,
    gap: int | None = None,
    min_length: int = 1,
) -> None:
    """Write the `runs` of DNA as FASTA, for tools that find or compare motifs.

    A header is ``example|label|epsilon|from-to``, followed by the run's place on the genome where
    that is known. The options are those of `runs`.

    Examples
    --------
    >>> import dimer
    >>> from sklearn.linear_model import LogisticRegression
    >>> data = dimer.genomics.simulate_sequences(400, 6, motif="GATAAG")
    >>> model = dimer.from_sklearn(LogisticRegression().fit(data.X.reshape(400, -1), data.y))
    >>> result = dimer.extract(model, data, epsilon=0, labels=["bound"], baseline="mean")
    >>> write_fasta(result, "runs.fa")
    >>> Path("runs.fa").read_text().split()
    ['>bound|0.0|0-6', 'GATAAG']
    """
    result = merging.chosen(result, "dna", label, epsilon, example)
    table = bases.runs(result, gap=gap, min_length=min_length)
    headers = joined(table, [key for key in ("example", "label", "epsilon") if key in table])
    headers += "|" + _range(table["from"], table["to"])
    if "chrom" in table:
        place = _escaped(table["chrom"].fillna("")) + ":" + _range(table["start"], table["end"])
        place = " " + place + "(" + table["strand"].astype(object) + ")"
        headers += place.where(table["chrom"].notna(), "")
    with writing_text(path) as file:
        file.writelines(f">{h}\n{s}\n" for h, s in zip(headers, table["sequence"], strict=True))


def _range(low: pd.Series, high: pd.Series) -> pd.Series:
    return (low.astype(str) + "-" + high.astype(str)).astype(object)


def _escape(name: Any) -> str:
    """A name that no reader splits, and that neither a spreadsheet nor a browser's page runs."""
    encoded = quote(str(name), safe="!#$()*+,/:;=?@[]^{}", errors="replace")
    return re.sub(r"^[=@+#]|^-(?![\d.]+$)", lambda sign: f"%{ord(sign[0]):X}", encoded)


def _escaped(column: pd.Series) -> pd.Series:
    codes, names = pd.factorize(column)
    escaped = np.array([_escape(name) for name in names], dtype=object)
    return pd.Series(escaped[codes], index=column.index, dtype=object)


def joined(table: pd.DataFrame, columns: list[str]) -> pd.Series:
    """These columns as one escaped name."""
    names = _escaped(table[columns[0]])
    for column in columns[1:]:
        names = names + "|" + _escaped(table[column])
    return names


def _by_track(choices: pd.DataFrame, result: Any, track: Any) -> pd.DataFrame:
    """Each choice with each of the tracks asked for."""
    tracks = list(result.axes.get("track", []))
    if track is not None and track not in tracks:
        raise InputError(f"track={track!r} is not one of the result's: {listing(tracks, 20)}.")
    wanted = pd.DataFrame({"track": tracks if track is None else [track]})
    return choices.drop_duplicates().merge(wanted, "cross") if tracks else choices


def _files(choices: pd.DataFrame, pattern: str, kind: str) -> dict[Path, dict[str, Any]]:
    """Each file to write, and the label, epsilon and track whose rows it takes."""
    for key, values in choices.items():
        if values.nunique() > 1 and f"{{{key}}}" not in pattern:
            raise InputError(
                f"A {kind} holds one {key}, and the result has {listing(values.unique())}. Pass "
                f"{key}=, or put {{{key}}} in the path to get a file for each."
            )
    files = {}
    for choice in choices.drop_duplicates().to_dict("records"):
        target = pattern
        for key, item in choice.items():
            # A name must not lead the file into another folder.
            part = re.sub(r"^\.", "%2E", quote(str(item), safe="+", errors="replace"))
            target = target.replace(f"{{{key}}}", part)
        files[Path(target)] = choice
    return files


def _disjoint(rows: pd.DataFrame) -> pd.DataFrame:
    """Sorted rows that do not overlap, in which the height furthest from 0 wins."""
    rows = rows[np.isfinite(rows["height"])]
    codes, names = pd.factorize(rows["chrom"], sort=True)
    heights = rows["height"].to_numpy()
    order = np.argsort(abs(heights), kind="stable")
    start, end = (codes[order] * STRIDE + rows[edge].to_numpy()[order] for edge in ("start", "end"))
    start, end, ranks = flatten(start, end, np.arange(len(rows), dtype=float))
    places = {"chrom": names[start // STRIDE], "start": start % STRIDE, "end": end % STRIDE}
    return pd.DataFrame(places).assign(height=heights[order[ranks.astype(int)]])


def _write(path: PathLike, header: str, rows: pd.DataFrame) -> None:
    if Path(path).suffix.lower() in (".bw", ".bigwig", ".bb", ".bigbed"):
        raise InputError(
            f"{path} would hold text under a binary format's name. End it in .bed or .bedGraph, "
            "and convert it with UCSC's bedToBigBed or bedGraphToBigWig."
        )
    with writing_text(path) as file:
        file.write(header)
        rows.to_csv(
            file,
            sep="\t",
            header=False,
            index=False,
            float_format="%.6g",
            quoting=csv.QUOTE_NONE,
            lineterminator="\n",
        )
