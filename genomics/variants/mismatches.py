"""Reference alleles that the genome lacks, and the likely cause where there are many."""

import numpy as np
import pandas as pd

from dimer.data.alleles import EMPTY
from dimer.data.stores.letters import Letters
from dimer.errors import InputError, PathLike
from dimer.genomics.sequences.genome import Excerpt
from dimer.genomics.variants.sources import each_distinct

MISMATCH = "reference allele not in the genome"
# Mismatches are common if they are most of the variants, or this share and at least this many.
_COMMON_SHARE = 0.1
_COMMON_COUNT = 5
# A cause must explain this share of the mismatches. By chance, each explains about a third.
_EXPLAINED = 0.8
# So few mismatches can all fit a cause by chance.
_FEW = 8
_COMPLEMENT = str.maketrans("ACGT", "TGCA")


def sizes_of(alleles: pd.Series) -> np.ndarray:
    """The bases in each allele."""
    return each_distinct(alleles, lambda allele: 0 if allele == EMPTY else len(allele), np.int64)


def genome_alleles(table: pd.DataFrame, letters: Letters) -> np.ndarray:
    """What the genome has in place of each `ref`, which begins at `first` among the letters."""
    found = letters.spelled(table["first"].to_numpy(), sizes_of(table["ref"]))
    found[found == ""] = EMPTY
    return found


def _fits(table: pd.DataFrame, letters: Letters) -> np.ndarray:
    return genome_alleles(table, letters) == table["ref"].to_numpy()


def swapped(table: pd.DataFrame, usable: np.ndarray, letters: Letters) -> pd.DataFrame:
    """The table with its alleles exchanged where the genome has `alt`, and not `ref`."""
    # An allele of no bases fits anywhere, so it is no sign of a swap.
    usable = usable & (table["alt"] != EMPTY).to_numpy()
    own = table[usable]
    swap = np.zeros(len(table), bool)
    swap[usable] = ~_fits(own, letters) & _fits(own.assign(ref=own["alt"]), letters)
    ref = table["ref"].where(~swap, table["alt"])
    alt = table["alt"].where(~swap, table["ref"])
    return table.assign(ref=ref, alt=alt, swapped=swap)


def refuse_if_common(
    table: pd.DataFrame, wrong: np.ndarray, excerpt: Excerpt, name: str, genome: PathLike
) -> None:
    """Where many alleles are `wrong`, those that fit may do so by chance, so none is trusted."""
    count = int(wrong.sum())
    is_common = count >= _COMMON_COUNT and count > _COMMON_SHARE * len(table)
    if not is_common and 2 * count <= len(table):
        return
    first = table[wrong].iloc[:1]
    chrom, pos, ref = first[["chrom", "pos", "ref"]].iloc[0]
    causes = _causes(table[wrong], excerpt.letters)
    known = f" (the genome is {excerpt.assembly})" if excerpt.assembly else ""
    assembly = (
        f"the variants are of another assembly{known}: give their own genome, or lift them over"
    )
    if not causes:
        verdict = (
            f"No shift by one base or exchange of alleles mends that, so most likely {assembly}"
        )
    elif count < _FEW:
        verdict = f"Perhaps {'. Or '.join([*causes, assembly])}"
    else:
        verdict = f"Most likely {'. Or '.join(causes)}"
    raise InputError(
        f"{name}: {count:,} of {len(table):,} reference alleles are not in {genome}. At "
        f"{chrom}:{pos}, for one, it has {genome_alleles(first, excerpt.letters)[0]:.20} and not "
        f"{ref:.20}. {verdict}. To go on without these variants, pass mismatches='drop'."
    )


def _causes(table: pd.DataFrame, letters: Letters) -> list[str]:
    """The slips that would explain these mismatches, each with its count and its remedy."""
    other_strand = each_distinct(table["ref"], lambda ref: ref.translate(_COMPLEMENT)[::-1])
    trials = {
        "the alleles are swapped, since the genome has the other allele for {:,} of them: pass "
        "mismatches='swap'": table.assign(ref=table["alt"])[table["alt"] != EMPTY],
        "the positions count from 0, since {:,} of them fit one base further on: pass "
        "one_based=False": table.assign(first=table["first"] + 1),
        "the positions are one too high, since {:,} of them fit one base earlier: pass "
        "one_based=True, or subtract 1": table.assign(first=table["first"] - 1),
        "the alleles are those of the minus strand, since the genome has the complement for {:,} "
        "of them: give them on the plus strand": table.assign(ref=other_strand),
    }
    counts = {cause: int(_fits(trial, letters).sum()) for cause, trial in trials.items()}
    masked = sum("N" in found for found in genome_alleles(table, letters))
    counts["the genome is masked, since it has N for {:,} of them: give an unmasked one"] = masked
    return [cause.format(n) for cause, n in counts.items() if n >= _EXPLAINED * len(table)]
