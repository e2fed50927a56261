"""Whether genes, labels and tracks belong together. Only firm evidence refuses them."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import product

import numpy as np
import pandas as pd

from dimer.data.chromosomes import chromosome_key
from dimer.errors import InputError, listing, warn
from dimer.genomics import assemblies
from dimer.genomics.io.genes import chromosome_rank
from dimer.genomics.names import UnmatchedError
from dimer.genomics.windows import STRIDE

_INSIST = "If they do belong together, pass check=False."
_ONE_ASSEMBLY = f"Use files of one assembly, or convert them with liftOver. {_INSIST}"
# Shares of the labels or of the genes, whichever are fewer. Names of the wrong kind match a few
# in a hundred by accident, and a share of fewer than 20 names says little.
_FEW_MATCH = 0.1
_SOME_MATCH = 0.5
_LEAST_NAMES = 20
# An annotation of up to three chromosomes this long is part of a genome, so it lacks most labels.
_PART_CHROMOSOMES = 3
_PART_LENGTH = 30_000_000
_FEW_MATCH_PART = 0.005
# With this many labels a gene it is a selection, of which only the genes that changed have a label.
_SELECTION = 5
_FEW_MATCH_SELECTION = 0.02
# A large chromosome has these shares of the genes and of the longest one's length, and five genes.
# Human chr21 has 1% and 19%.
_LARGE_GENES = 0.005
_LARGE_LENGTH = 0.1
_LEAST_GENES = 5
# With this many intervals expected, chance leaves a chromosome empty once in 10**6 times; with the
# second number, once in 150. A single X, and its few active genes, can have a quarter of its share.
_FIRM = 14
_SUSPECT = 5
_X_SHARE = 0.25
# Signal comes in clusters, so intervals count once in each such part of the longest chromosome.
_TILES = 2000
# A genome smaller than a yeast's may be made up, and have its peaks wherever its author put them.
# There, only a track on this many large chromosomes is taken to be genome-wide.
_SMALL_GENOME = 10_000_000
_GENOME_WIDE = 3
# Scaffolds and chrY without peaks are ordinary; more genes than this share point to a partial file.
_ORDINARY_ABSENT = 0.1


@dataclass
class Extent:
    """Where a file has anything: each chromosome's count of rows, last position and stated size.

    With a `tile`, rows that follow each other within a stretch of that length count as one.
    """

    source: str
    counts: Counter[str] = field(default_factory=Counter)
    reach: dict[str, int] = field(default_factory=dict)
    sizes: dict[str, int] = field(default_factory=dict)
    tile: int | None = None

    def add(
        self, codes: np.ndarray, names: pd.Index, ends: np.ndarray, values: np.ndarray | None = None
    ) -> None:
        """Take in rows that lie on the chromosomes `names[codes]`. Values of 0 do not count."""
        last = np.zeros(len(names), np.int64)
        np.maximum.at(last, codes, ends)
        if values is not None:
            codes = codes[values != 0]
            ends = ends[values != 0]
        if self.tile:
            codes = codes[np.diff(codes * STRIDE + ends // self.tile, prepend=-1) != 0]
        counts = np.bincount(codes, minlength=len(names))
        for name, count, end in zip(names, counts.tolist(), last.tolist(), strict=True):
            self.counts[name] += count
            self.reach[name] = max(end, self.reach.get(name, 0))

    @property
    def names(self) -> list[str]:
        return list(self.sizes | self.reach)


def extent_of(rows: pd.DataFrame, source: object) -> Extent:
    """The extent of a table's rows."""
    extent = Extent(str(source))
    codes, names = pd.factorize(rows["chrom"])
    extent.add(codes, names, rows["end"].to_numpy())
    return extent


def empty_extent(source: object, sizes: dict[str, int], genes: Extent) -> Extent:
    """What is known of a track before it is read."""
    return Extent(str(source), sizes=sizes, tile=max(1, max(genes.reach.values()) // _TILES))


def _by_key(values: Mapping[str, int]) -> dict[str, int]:
    """The largest value of each chromosome, however it is spelled."""
    return {chromosome_key(name): values[name] for name in sorted(values, key=values.__getitem__)}


def check_labels(
    names: pd.Index, found: np.ndarray, labelled: pd.Index, rows: pd.DataFrame
) -> None:
    """Refuse labels of which only a few name a gene, as names of two kinds do by accident."""
    matched = names[found].nunique()
    n_genes = names.nunique()
    fewer = min(len(labelled), n_genes)
    if fewer < _LEAST_NAMES or matched >= _SOME_MATCH * fewer:
        return
    evidence = (
        f"Only {matched:,} of {len(labelled):,} labels name one of the {n_genes:,} genes. The "
        f"labels have {listing(labelled[~labelled.isin(names)], 4)} and the genes "
        f"{listing(names[~found], 4)}."
    )
    long = rows["end"].max() > _PART_LENGTH
    part = long and rows["chrom"].nunique() <= _PART_CHROMOSOMES
    if part:
        least = _FEW_MATCH_PART
    elif long and len(labelled) >= _SELECTION * n_genes:
        least = _FEW_MATCH_SELECTION
    else:
        least = _FEW_MATCH
    if matched < least * fewer:
        raise UnmatchedError(
            f"{evidence} Use one species and one kind of name on both sides: choose the table's "
            f"column of ids or of symbols with gene=. {_INSIST}",
            names,
        )
    if not part:
        warn(f"{evidence} The dataset's `dropped` lists the rest.")


def check_sizes(sites: pd.DataFrame, tracks: list[Extent]) -> None:
    """Refuse genes and tracks that contradict the lengths which a bigWig or bigBed states."""
    advice = f"They seem to be of different assemblies (such as mm9 and mm10). {_ONE_ASSEMBLY}"
    # One assembly can come with either of two mitochondrial sequences, as hg19 does.
    used = set(sites["key"].unique()) - {"m"}
    first: dict[str, tuple[str, int]] = {}
    for track in tracks:
        lengths = _by_key(track.sizes)
        for key in used & set(lengths):
            other, known = first.setdefault(key, (track.source, lengths[key]))
            if known != lengths[key]:
                raise InputError(
                    f"{_spelled(key, track)} has {known:,} bases in {other} and {lengths[key]:,} "
                    f"in {track.source}. {advice}"
                )
        beyond = sites["tss"] >= sites["key"].map(lengths).astype(float)
        if beyond.any():
            gene = sites[beyond].iloc[0]
            raise InputError(
                f"{gene.name} is at {gene['chrom']}:{gene['tss']:,}, but that chromosome has "
                f"{lengths[gene['key']]:,} bases in {track.source}. {advice}"
            )


def _spelled(key: str, extent: Extent) -> str:
    return next(name for name in extent.names if chromosome_key(name) == key)


def check_assembly(extents: list[Extent]) -> None:
    """Refuse a file with positions past the chromosomes' ends in another file's assembly."""
    _check_versions(extents)
    reaches = [_by_key(extent.sizes or extent.reach) for extent in extents]
    filled = [
        assemblies.having(reach if extent.sizes else {}) or assemblies.filled(reach)
        for extent, reach in zip(extents, reaches, strict=True)
    ]
    # One witness for each assembly: a file that fills a known one, or else states its lengths.
    witnesses: dict[object, int] = {}
    for at, extent in enumerate(extents):
        known = tuple(filled[at]) or sum(extent.sizes.values())
        if known:
            witnesses.setdefault(known, at)
    for one, other in product(witnesses.values(), range(len(extents))):
        ours = extents[one]
        theirs = extents[other]
        reach = reaches[other]
        # Stated lengths that are no assembly's may be padded, and are not positions.
        if theirs.sizes and not (filled[one] and filled[other]):
            continue
        options = {name: assemblies.LENGTHS[name] for name in filled[one]} or {"": reaches[one]}
        lengths = min(options.values(), key=lambda known: len(assemblies.overruns(reach, known)))
        past = assemblies.overruns(reach, lengths)
        # A stray line is no evidence, unless another assembly of the species explains it.
        fitting = [
            a for a in assemblies.holding(reach) if assemblies.LENGTHS[a].keys() == set(lengths)
        ]
        if filled[one] and fitting:
            enough = 1
        elif ours.sizes:
            enough = 2
        else:
            enough = 3
        if len(past) >= enough:
            raise InputError(
                f"{_fitting(theirs, filled[other] or fitting)} runs past the end of {len(past)} of "
                f"the chromosomes of {_fitting(ours, filled[one])}. On {_spelled(past[0], theirs)} "
                f"it reaches {reach[past[0]]:,}, where the end is at about {lengths[past[0]]:,}. "
                f"They seem to be of different assemblies. {_ONE_ASSEMBLY}"
            )


def _fitting(extent: Extent, names: list[str]) -> str:
    return f"{extent.source} [fits {' or '.join(names)}]" if names else extent.source


def _check_versions(extents: list[Extent]) -> None:
    """RefSeq gives a chromosome's accession a new version with each assembly."""
    first: dict[str, tuple[str, str]] = {}
    for extent in extents:
        versions = [name for name in extent.names if re.fullmatch(r"NC_\d+\.\d+", name)]
        for name in versions:
            source, known = first.setdefault(name.partition(".")[0], (extent.source, name))
            if known not in versions and chromosome_key(name) != "m":
                raise InputError(
                    f"{source} has {known} and {extent.source} has {name}, which are one "
                    f"chromosome in different assemblies. {_ONE_ASSEMBLY}"
                )


def large_chromosomes(genes: Extent) -> dict[str, float]:
    """The annotation's large chromosomes by key, each with its share of the genes."""
    least = max(_LEAST_GENES, _LARGE_GENES * genes.counts.total())
    ranks = {name: chromosome_rank(name) for name, n in genes.counts.items() if n >= least}
    # An assembly that has no chromosomes has large scaffolds.
    kinds = (0,) if 0 in ranks.values() else (2, 3)
    longest = max(genes.reach.values())
    return {
        chromosome_key(name): genes.counts[name] / genes.counts.total()
        for name, rank in ranks.items()
        if rank in kinds and genes.reach[name] >= _LARGE_LENGTH * longest
    }


def check_shared(sites: pd.DataFrame, track: Extent) -> np.ndarray:
    """Which genes lie on the track's chromosomes, as some must."""
    present = sites["key"].isin([chromosome_key(name) for name in track.names]).to_numpy()
    if not present.any():
        raise InputError(
            f"No chromosome of the genes ({listing(sites['chrom'].unique(), 5)}) is in "
            f"{track.source} ({listing(track.names, 5)}). Use files that name chromosomes alike."
        )
    return present


def to_drop(
    sites: pd.DataFrame,
    genes: Extent,
    track: Extent,
    *,
    is_bigwig: bool,
    absent: str | None,
    check: bool,
) -> np.ndarray:
    """The genes to leave out because the track does not have their chromosome."""
    unlisted = ~check_shared(sites, track)
    large = large_chromosomes(genes)
    expected = _expected(large, genes, track)
    # A bigWig's header says which chromosomes it has. In other files only numbers can tell.
    unknown = set(sites["key"][unlisted]) if is_bigwig else set()
    gone = [key for key, count in expected.items() if count >= _FIRM or key in unknown]
    missed = sites["key"].isin(gone).to_numpy()
    if absent is not None:
        return unlisted | missed if absent == "drop" else np.zeros(len(sites), bool)

    def evidence(chosen: np.ndarray) -> str:
        return (
            f"{track.source} has nothing on {listing(sites['chrom'][chosen].unique(), 4)}, where "
            f"{chosen.sum():,} of {len(sites):,} genes lie"
        )

    covered = len(large) - len(expected)
    small = sum(genes.reach.values()) < _SMALL_GENOME
    genome_wide = covered > len(expected) and (covered >= _GENOME_WIDE or not small)
    if missed.any() and check and genome_wide:
        raise InputError(
            f"{evidence(missed)}, though it covers {covered} other large "
            "chromosomes. Check that the file is whole, and names its chromosomes in one way. To "
            "go on, pass absent='drop' to leave those genes out, or absent='zero' for zeros."
        )
    if missed.any() and (genome_wide or is_bigwig or not small):
        missed = missed | unlisted
        warn(f"{evidence(missed)}, so they are left out. If zeros are right, pass absent='zero'.")
        return missed
    suspect = [key for key, count in expected.items() if count >= _SUSPECT]
    zeros = sites["key"].isin(suspect).to_numpy() | (unlisted & (not is_bigwig))
    if zeros.mean() > _ORDINARY_ABSENT or sites["key"].isin(suspect).any():
        warn(
            f"{evidence(zeros)}, so they have zeros. If it covers only some chromosomes, pass "
            "absent='drop'; if the zeros are right, absent='zero'."
        )
    return unlisted & is_bigwig


def _expected(large: dict[str, float], genes: Extent, track: Extent) -> dict[str, float]:
    """How many intervals each large chromosome that has none would have, going by the others."""
    counts = _by_key(track.counts)
    reach = _by_key(genes.reach)
    covered = [key for key in large if counts.get(key)]
    total = sum(counts[key] for key in covered)
    expected = {}
    for key in large.keys() - covered:
        # Some tracks follow the genes, and some the length.
        shares = (size[key] / (sum(size[k] for k in covered) or 1) for size in (large, reach))
        expected[key] = total * min(shares) * (_X_SHARE if key in ("x", "z") else 1)
    return expected
