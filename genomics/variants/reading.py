"""Variants as a Dataset of reference windows."""

import re
from typing import Any

import numpy as np
import pandas as pd

from dimer.data.alleles import EMPTY
from dimer.data.axes import BASES
from dimer.data.dataset import Dataset
from dimer.data.stores.letters import Windows
from dimer.errors import InputError, PathLike, check_choice, check_count, listing, warn
from dimer.genomics.names import numbered
from dimer.genomics.sequences.genome import Excerpt, excerpt_of
from dimer.genomics.variants import mismatches as checks
from dimer.genomics.variants.sources import each_distinct, name_of, variant_table

MAX_LENGTH = 2**24
# Windows of more bases than this, in all, are cut only when they are wanted.
_AS_ARRAY = 2**22


def read_variants(
    source: Any,
    *,
    genome: PathLike,
    length: int,
    one_based: bool | None = None,
    mismatches: str | None = None,
) -> Dataset:
    """Read variants, with the window of the reference genome around each.

    Parameters
    ----------
    source : path, DataFrame, str or list of str
        A VCF (plain or compressed) or BCF; a table with the columns chrom, pos, ref and alt, or as
        plink or variant-scorer writes it; or ids such as ``chr1:123:A:G``, in a list or a file.
        An allele of no bases is ``-``. An insertion written so needs a start and an end, as MAF,
        ANNOVAR and Ensembl's tables have, and its `pos` is then that of the base after it.
    genome : path
        The FASTA file of the variants' assembly, plain or compressed.
    length : int
        The bases in a window, which is the network's input. A variant's first base is number
        ``length // 2``, counted from 0.
    one_based : bool, optional
        False for positions that count from 0. By default they count from 1, unless a table's
        start and end show otherwise.
    mismatches : {"drop", "swap"}, optional
        What to do with variants whose reference allele is not the genome's. By default a few are
        left out, and many are an error. "drop" leaves out any number. "swap" first exchanges the
        alleles where the genome has the other one, and marks that in ``info["swapped"]``.

    Returns
    -------
    Dataset
        A row for each alternative allele. X has the shape (variants, length, 4), in ACGT order;
        many windows are cut only when they are used. ``info`` has `chrom`, `pos` (from 1), `id`,
        `ref` and `alt`; the window's `start`, `end` and `strand`; and `beyond`, the bases that a
        deletion pulls into the window. The ids are the variants' own where those are unique, and
        else ``chrom:pos:ref:alt``. ``dropped`` lists what was left out, with the `reason`.

    Examples
    --------
    >>> _ = Path("genome.fa").write_text(">chr1\\nTTGACCGATAAGGCATCCTA\\n")
    >>> variants = read_variants(["chr1:9:T:C", "1-9-TAA-T"], genome="genome.fa", length=10)
    >>> variants.info[["pos", "ref", "alt", "start", "end", "beyond"]]
                pos  ref alt  start  end beyond
    chr1:9:T:C    9    T   C      3   13
    1-9-TAA-T     9  TAA   T      3   13     CA
    """
    check_count("length", length, 2)
    if length > MAX_LENGTH:
        raise InputError(f"length={length:,} passes dimer's limit of {MAX_LENGTH:,} bases.")
    if mismatches is not None:
        check_choice("mismatches", mismatches, ("drop", "swap"))
    length = int(length)
    name = name_of(source)
    table = variant_table(source, None if one_based is None else bool(one_based))

    reasons = _unusable(table, length)
    longest = np.maximum(checks.sizes_of(table["ref"]), checks.sizes_of(table["alt"]))
    start = table["pos"].to_numpy() - 1 - length // 2
    # A deletion pulls in bases from beyond the window, and a swap can make one of an insertion.
    spare = np.where(reasons == "", longest, 0)
    excerpt = excerpt_of(genome, table["chrom"], start, start + length + spare)
    table["first"] = excerpt.starts + length // 2
    table["genome"] = ""
    if mismatches == "swap":
        table = checks.swapped(table, reasons == "", excerpt.letters)
    pulled = np.maximum(checks.sizes_of(table["ref"]) - checks.sizes_of(table["alt"]), 0)
    outside = excerpt.lacks(table["chrom"], start, start + length + pulled)
    reasons = np.where(reasons == "", outside, reasons)

    rows = np.flatnonzero(reasons == "")
    found = checks.genome_alleles(table.iloc[rows], excerpt.letters)
    wrong = found != table["ref"].to_numpy()[rows]
    if mismatches != "drop":
        checks.refuse_if_common(table.iloc[rows], wrong, excerpt, name, genome)
    reasons[rows[wrong]] = checks.MISMATCH
    table.loc[rows[wrong], "genome"] = found[wrong]

    ids = _ids_of(table)
    kept = reasons == ""
    dropped = table.loc[~kept, ["chrom", "pos", "id", "ref", "alt", "genome"]]
    dropped.insert(0, "name", ids[~kept])
    dropped = dropped.assign(reason=reasons[~kept]).reset_index(drop=True)
    _report(dropped, len(table), excerpt, name, genome)

    info = table[kept].drop(columns=["first", "genome"])
    info = info.assign(start=start[kept], end=start[kept] + length, strand="+")
    info["beyond"] = excerpt.letters.spelled(excerpt.starts[kept] + length, pulled[kept])
    windows = Windows(excerpt.letters, excerpt.starts[kept], length)
    X = windows[:] if len(windows) * length <= _AS_ARRAY else windows
    axes = {"position": None, "base": BASES}
    return Dataset(X, ids=ids[kept], axes=axes, info=info, dropped=dropped)


def _unusable(table: pd.DataFrame, length: int) -> np.ndarray:
    """Why each variant's alleles cannot be written into a window, or ""."""
    room = length - length // 2

    def fault(allele: str) -> str:
        if allele == EMPTY or re.fullmatch("[ACGT]+", allele):
            return "allele too long for the window" if len(allele) > room else ""
        if allele in (".", ""):
            return "no alternative allele"
        if allele == "*":
            return "allele '*' of an overlapping deletion"
        if allele.startswith("<"):
            return "symbolic allele"
        if re.search(r"[\[\]]|^\.|\.$", allele):
            return "breakend"
        return "allele not of A, C, G and T"

    of_alt = each_distinct(table["alt"], fault)
    return np.where(of_alt == "", each_distinct(table["ref"], fault), of_alt)


def _ids_of(table: pd.DataFrame) -> np.ndarray:
    """A distinct name for each variant: its own, unless it has none or shares it."""
    ids = table["id"].to_numpy(object, copy=True)
    unnamed = (ids == ".") | table["id"].duplicated(keep=False).to_numpy()
    columns = (table[key].to_numpy()[unnamed].tolist() for key in ("chrom", "pos", "ref", "alt"))
    ids[unnamed] = [f"{c}:{pos}:{ref}:{alt}" for c, pos, ref, alt in zip(*columns, strict=True)]
    return ids if pd.Index(ids).is_unique else np.array(numbered(ids), object)


def _report(
    dropped: pd.DataFrame, count: int, excerpt: Excerpt, name: str, genome: PathLike
) -> None:
    counts = "; ".join(f"{why}: {n:,}" for why, n in dropped["reason"].value_counts().items())
    if len(dropped) == count:
        raise InputError(
            f"{name} has no variant that can be used ({counts}). The variants lie on "
            f"{listing(dropped['chrom'].unique(), 4)}, and {genome} has "
            f"{listing(excerpt.sizes, 4)}. Check the alleles, the genome's assembly and the length."
        )
    if len(dropped):
        warn(
            f"{name}: {len(dropped):,} of {count:,} variants are left out ({counts}), such as "
            f"{listing(dropped['name'].str[:60], 3)}. The dataset's `dropped` lists them."
        )
