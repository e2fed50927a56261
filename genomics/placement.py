"""From a feature's offsets and positions back to places on the genome."""

from typing import Any

import numpy as np
import pandas as pd

from dimer.data.axes import kind_of
from dimer.data.chromosomes import chromosome_key
from dimer.data.dataset import Dataset
from dimer.errors import InputError, listing
from dimer.genomics.tracks.compared import (
    as_tracks,
    bin_size,
    bins_of,
    by_track,
    labels_of,
    matching,
    signs_of,
)
from dimer.genomics.tracks.sites import read_sites
from dimer.genomics.windows import STRIDE, on_genome
from dimer.problem.labels import EVERYONE

MAX_ROWS = 50_000_000


def sites_of(info: pd.DataFrame | None, kind: str) -> pd.DataFrame | None:
    """Each example's `chrom`, `strand` and `origin`, the base at offset or position 0, if known."""
    place = ["tss"] if kind == "tracks" else ["start", "end"]
    if info is None or not {"chrom", "strand", *place} <= set(info):
        return None
    if kind == "tracks":
        return info[["chrom", "strand"]].assign(origin=info["tss"])
    # A shuffle has its peak's chromosome, and an empty place.
    info = info[info["start"] < info["end"]]
    origin = np.where(info["strand"] == "-", info["end"] - 1, info["start"])
    return info[["chrom", "strand"]].assign(origin=origin)


def placed(table: pd.DataFrame, sites: pd.DataFrame) -> pd.DataFrame:
    """The table with the place on the genome of each row's [from, to), at that row's site."""
    strand = sites["strand"].to_numpy()
    origin = sites["origin"].to_numpy(np.int64)
    low = table["from"].to_numpy(np.int64)
    high = table["to"].to_numpy(np.int64)
    start, end = on_genome(origin, strand == "-", low, high)
    start = np.maximum(start, 0)
    end = np.maximum(end, 0)
    return table.assign(chrom=sites["chrom"].to_numpy(), start=start, end=end, strand=strand)


def has_own_labels(result: Any, genes: Any) -> bool:
    """Whether each gene gets one label's feature only, so that labels can share a file."""
    labelled = isinstance(genes, Dataset) and genes.y is not None
    return result.mode == "example" or (labelled and result.labels.tolist() != [EVERYONE])


def _sites(result: Any, genes: Any) -> pd.DataFrame:
    kind = kind_of(result.axes)
    if "body" in result.attrs or result.attrs.get("spliced"):
        raise InputError(
            "Scaled or spliced regions have no fixed place on the genome. Use regions(result)."
        )
    sites = sites_of(genes, kind) if isinstance(genes, pd.DataFrame) else None
    if sites is not None:
        return sites.set_axis(genes["name"]) if "name" in genes else sites
    if genes is None:
        info = result.info
    elif isinstance(genes, Dataset):
        info = genes.info
    else:
        info = read_sites(genes, result.attrs.get("origin", "TSS").lower())
    sites = sites_of(info, kind)
    if sites is None:
        raise InputError(
            "There is no place on the genome for these features. For tracks, pass genes=: the "
            "dataset, or an annotation. For DNA, read peaks with genome=, or a FASTA file in "
            "which every header gives a place, such as chr1:100-200."
        )
    return sites


def at_genes(result: Any, table: pd.DataFrame, genes: Any) -> pd.DataFrame:
    """The table's rows at their genes, named in `example`, and clipped to the chromosome.

    A label's rows of tracks are trimmed to where each gene of a Dataset bears them out.
    """
    sites = _sites(result, genes)
    if "example" in table:
        rows = np.arange(len(table))
        at = sites.index.get_indexer(table["example"])
        rows = rows[at >= 0]
        at = at[at >= 0]
        matched = sites.index.isin(result.summary["example"]).any()
    else:
        labels = labels_of(result, genes) if has_own_labels(result, genes) else None
        if labels is not None and len(labels) > len(sites):
            labels = labels[genes.info.index.isin(sites.index)]
        rows, at = _pairs(table["label"], labels, len(sites))
        matched = labels is None or pd.Index(labels).isin(result.summary["label"]).any()
    if not matched:
        raise InputError(
            f"None of the genes given ({listing(sites.index, 3)}) has a feature in this result. "
            "Give genes of its labels or examples; data.info takes any label's feature."
        )
    if "direction" in table and "example" not in table and isinstance(genes, Dataset):
        pair, low, high = _departures(result, table, matching(result, genes, "genes"), rows, at)
        table = table.iloc[rows[pair]].assign(**{"from": low, "to": high})
        at = at[pair]
    else:
        table = table.iloc[rows]
    table = placed(table.assign(example=sites.index[at]), sites.iloc[at])
    codes, names = pd.factorize(table["chrom"])
    sizes = result.attrs.get("chromosome_sizes", {})
    limits = np.array([sizes.get(chromosome_key(name), STRIDE) for name in names], np.int64)
    table = table.assign(end=np.minimum(table["end"], limits[codes]))
    return table[table["start"] < table["end"]].reset_index(drop=True)


def _departures(
    result: Any, table: pd.DataFrame, genes: Dataset, rows: np.ndarray, at: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The stretches of each row in which its gene leaves the baseline in the row's direction.

    Each is given as its pair's place in `rows` and `at`, and as offsets [from, to).
    """
    offsets = np.sort(result.axes["offset"])
    size = bin_size(result)
    track, first, stop = bins_of(table, result)
    label = pd.Index(result.labels).get_indexer(table["label"])
    sign = signs_of(table)
    baselines = as_tracks(np.array([result.baseline(each) for each in result.labels]), result.axes)
    # In the data's own precision, a bin that is the same in all genes equals their mean.
    baselines = baselines.astype(np.result_type(genes.X.dtype, np.float32))
    found = []
    for place, values in by_track(genes):
        pairs = np.flatnonzero((at >= place.start) & (at < place.stop))
        lengths = (stop - first)[rows[pairs]]
        # From here on, each array has an entry for each bin of each pair.
        pair = pairs.repeat(lengths)
        row = rows[pair]
        begins = (lengths.cumsum() - lengths).repeat(lengths)
        bins = first[row] + np.arange(len(pair)) - begins
        gene = values[at[pair] - place.start, track[row], bins]
        departs = sign[row] * (gene - baselines[label[row], track[row], bins]) > 0
        pair = pair[departs]
        low = offsets[bins[departs]]
        # A stretch ends at another pair, or at a bin that does not depart.
        new = np.ones(len(pair) + 1, bool)
        new[1:-1] = (pair[1:] != pair[:-1]) | (low[1:] > low[:-1] + size)
        found.append((pair[new[:-1]], low[new[:-1]], low[new[1:]] + size))
    pair, low, high = map(np.concatenate, zip(*found, strict=True))
    return pair, low, high


def _pairs(labels: pd.Series, own: np.ndarray | None, n_sites: int) -> tuple[Any, Any]:
    """Row and site numbers that pair each row with each site, or with those of its label."""
    groups = [(np.arange(len(labels)), np.arange(n_sites))]
    if own is not None:
        groups = [(np.flatnonzero(labels == x), np.flatnonzero(own == x)) for x in pd.unique(own)]
    size = sum(len(rows) * len(sites) for rows, sites in groups)
    if size > MAX_ROWS:
        raise InputError(
            f"That would be {size:,} lines; dimer's limit is {MAX_ROWS:,}. Choose one epsilon, or "
            "fewer genes."
        )
    rows = np.concatenate([np.repeat(rows, len(sites)) for rows, sites in groups])
    return rows, np.concatenate([np.tile(sites, len(rows)) for rows, sites in groups])
