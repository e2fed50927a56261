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
from dimer.genomics.placement import at_genes, has_own_labels
from dimer.genomics.sequences import bases
from dimer.genomics.tracks import merging
from dimer.genomics.tracks.evidence import LEVEL
from dimer.genomics.windows import STRIDE, flatten

_VALUES = ("change", "value", "gate", "score", "q_value")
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
    test: Any = None,
) -> None:
    """Write the `regions` of tracks, or the sites of DNA (see `runs`), as sorted BED6.

    A name is ``gene|label|epsilon|track|direction|against=unchanged`` (for DNA it ends in the
    sequence, or in ``tiles=3``), with spaces and the like percent-encoded. Regions that are to be
    removed go on with ``|removed``, and tested ones with ``|q=0.0012``. The score is the region's
    share of the area, times 1,000. Regions whose direction is ``unclear`` are left out.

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
    test : Dataset or DataFrame, optional
        For tracks: unseen genes, or the table that ``regions(test=…)`` gave. Only the regions with
        q < 0.05 are then written.

    Returns
    -------
    None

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
    tracks = kind_of(result.axes) == "tracks"
    pattern = os.fspath(path)
    parts = ["track", "direction", "against"] if tracks else ["sequence"]
    apart = result.summary[["epsilon"] if tracks or "{epsilon}" in pattern else []]
    files = _files(apart, pattern, "BED file") or {Path(path): {}}
    if test is not None:
        table = merging.passing(result, test, gap or 0)
        table["q"] = [f"q={q:.2g}" for q in table["q_value"]]
    elif tracks:
        table = merging.clear_regions(result, gap or 0)
    else:
        table = bases.runs(result, gap=gap)
    if tracks:
        table["against"] = [f"against={side}" for side in table["against"]]
    if result.tasks.in_tiles:
        table["sequence"] = [f"tiles={count}" for count in table["tiles"]]
    table["what"] = joined(table, ["label", "epsilon", *parts, *table.filter(["inputs", "q"])])
    for target, choice in files.items():
        rows = at_genes(result, _rows_of(table, choice), genes)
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
    gap: int = 0,
    test: Any = None,
) -> list[Path]:
    """Write a feature's bins as sorted bedGraph, one file for each track and epsilon.

    A Dataset's gene gets only the bins in which it departs from the baseline as the feature does.
    Where the windows of two genes overlap, the value furthest from 0 is written. The bins of
    ``unclear`` regions are left out.

    Parameters
    ----------
    result : Result
    path : path
        With ``{track}``, ``{epsilon}`` or ``{label}`` in it, where that makes several files.
    genes, label, epsilon, example : optional
        As in `write_bed`.
    track : optional
        By default all.
    value : {"change", "value", "gate", "score", "q_value"}
        A column of `features`, or by default the feature's value minus the baseline; for the
        necessary question, what is removed; for tiles of DNA, the gate. With `test`, "q_value"
        writes −log10 q.
    gap, test : optional
        As in `write_bed`. Only the bins of regions that pass are then written, and the file's track
        line gives their largest q.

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
    if value == "q_value" and test is None:
        raise InputError('value="q_value" needs genes to test on. Pass them as test=.')
    result = merging.chosen(result, None, label, epsilon, example)
    pattern = os.fspath(path)
    shared = has_own_labels(result, genes) and "{label}" not in pattern
    choices = result.summary[["epsilon"] if shared else ["label", "epsilon"]]
    files = _files(_by_track(choices, result, track), pattern, "bedGraph")
    tracks = kind_of(result.axes) == "tracks"
    if result.tasks.in_tiles:
        value = "gate" if value in ("change", "value") else value
        table = bases.kept_tiles(result)
    else:
        table = merging.kept_bins(result) if tracks else bases.kept_bases(result)
    if value == "change" and "removed" in table:
        value = "removed"
    if test is not None:
        table = _within(table, merging.passing(result, test, gap))
    elif tracks:
        table = _within(table, merging.clear_regions(result, gap))
    if value == "change":
        heights = table["value"] - table["baseline"]
    elif value == "q_value":
        heights = -np.log10(table["q_value"].clip(lower=np.finfo(float).tiny))
    else:
        heights = table[value]
    needed = [*merging.keys_of(table), "track", "direction", "from", "to", "against", "q_value"]
    table = table.filter(needed).assign(height=heights)
    for target, choice in files.items():
        bins = _rows_of(table, choice)
        name = "|".join(_escape(item) for item in choice.values())
        header = f'track type=bedGraph name="{name}" description="{_description(bins, value)}"\n'
        _write(target, header, _disjoint(at_genes(result, bins, genes)))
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
    that is known.

    Parameters
    ----------
    result : Result
    path : path
    label, epsilon, example, gap, min_length : optional
        As in `runs`.

    Returns
    -------
    None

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
    if result.tasks.in_tiles:
        table["sequence"] = bases.letters_in(result, table)
    headers = joined(table, [key for key in ("example", "label", "epsilon") if key in table])
    headers += "|" + _range(table["from"], table["to"])
    if "chrom" in table:
        place = _escaped(table["chrom"].fillna("")) + ":" + _range(table["start"], table["end"])
        place = " " + place + "(" + table["strand"].astype(object) + ")"
        headers += place.where(table["chrom"].notna(), "")
    with writing_text(path) as file:
        file.writelines(f">{h}\n{s}\n" for h, s in zip(headers, table["sequence"], strict=True))


def _rows_of(table: pd.DataFrame, choice: dict[str, Any]) -> pd.DataFrame:
    """The rows that go into one file."""
    for key, item in choice.items():
        table = table[table[key] == item]
    return table


def _within(bins: pd.DataFrame, regions: pd.DataFrame) -> pd.DataFrame:
    """The bins that lie in these regions, each with its region's `against` and any `q_value`."""
    keys = [*merging.keys_of(bins), "track", "direction"]
    if bins.empty or regions.empty:
        return bins[:0].reindex(columns=[*bins, *regions.filter(["against", "q_value"])])
    regions = regions.filter([*keys, "from", "to", "against", "q_value"])
    regions = regions.astype(bins.dtypes[[*keys, "from"]].to_dict())
    # Each bin is paired with the last region that starts at it or before it.
    pairs = pd.merge_asof(
        bins.sort_values("from"),
        regions.sort_values("from"),
        on="from",
        by=keys,
        suffixes=("", "_region"),
    )
    return pairs[pairs["from"] < pairs["to_region"]]


def _description(bins: pd.DataFrame, value: str) -> str:
    """What a bedGraph's track line says of its values."""
    text = "dimer -log10 q" if value == "q_value" else f"dimer {value}"
    if "against" in bins and len(bins):
        text += ", against " + " or ".join(map(_escape, bins["against"].unique()))
    if "q_value" in bins and len(bins):
        text += f", largest q={bins['q_value'].max():.2g}"
    elif "q_value" in bins:
        text += f", no region has q below {LEVEL}"
    return text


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
    # The chromosomes are laid end to end, and each row's value is its rank.
    start = (codes * STRIDE + rows["start"].to_numpy())[order]
    end = (codes * STRIDE + rows["end"].to_numpy())[order]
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
