"""The known motif that each variant breaks or makes."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from dimer.data.alleles import Edit, edits_of, has_alleles, one_hot
from dimer.data.axes import BASES, Axes, shape_of
from dimer.data.dataset import Dataset
from dimer.data.stores.rows import chunks
from dimer.errors import InputError, PathLike, check_count
from dimer.genomics.sequences.databases import read_motifs
from dimer.genomics.sequences.site_scores import Scan, Scanner, Stretch
from dimer.genomics.variants.effects import checked_info, keys_of
from dimer.progress import progress_bar
from dimer.result import lookup

NONE = "none"
# The other allele's best match is lower by at least the first. Beyond the second, the site is gone.
_LEAST_CHANGE = 1.0
_WHOLE_CHANGE = 4.0


class Match(NamedTuple):
    """A row of the table. [first, stop) are positions of the reference window."""

    change: str = NONE
    motif: str = NONE
    strand: str = "."
    first: int | None = None
    stop: int | None = None
    site: str = ""
    ref_score: float = np.nan
    alt_score: float = np.nan
    e_value: float = np.nan


def variant_motifs(
    variants: Any, database: PathLike, *, most: int = 1, progress: bool | None = None
) -> pd.DataFrame:
    """Name the known motif that each variant loses or gains.

    A motif is lost if the reference has a site of it that overlaps the variant, on either strand,
    and the alternative allele's best match there is lower by a bit or more. It is gained if the
    reverse holds. A site scores at least 8 bits, or 80% of the best score of a short motif.

    Parameters
    ----------
    variants : Result or Dataset
        What `extract` found for variants. The variant and its kept context must then reach that
        score alone, and cover half of the motif's information. Or the variants themselves, as
        `read_variants` gives them; in a large database, nearly each then has some match by chance.
    database : path
        Known motifs, in any format that `motifs` takes.
    most : int
        Give up to this many motifs for each variant, the best first.
    progress : bool, optional
        Whether to show a bar; by default, in a terminal or notebook.

    Returns
    -------
    DataFrame
        `example`, `chrom`, `pos`, `id`, `ref` and `alt`, and for a Result `epsilon` and `effect`.
        Then `change`, which is "lost", "gained" or "none"; the `motif`, or "none"; its `strand`;
        its place on the reference, as the window's positions [`from`, `to`) and as the genome's
        [`start`, `end`); the `site`'s bases on the plus strand, in the allele that has it;
        `ref_score` and `alt_score`, in bits; and `e_value`, an upper bound on how many matches as
        good the database would give at a random place.

    Examples
    --------
    >>> _ = Path("genome.fa").write_text(">chr1\\nTTGACCGATAAGGCATCCTA\\n")
    >>> variants = dimer.genomics.read_variants("chr1:9:T:C", genome="genome.fa", length=12)
    >>> rows = "A [0 9 0 9 9]\\nC [0 0 0 0 0]\\nG [9 0 0 0 0]\\nT [0 0 9 0 0]\\n"
    >>> _ = Path("known.jaspar").write_text(">GATA\\n" + rows)
    >>> variant_motifs(variants, "known.jaspar")[["change", "motif", "site", "start", "end"]]
      change motif   site  start  end
    0   lost  GATA  GATAA      6   11
    """
    check_count("most", most)
    if hasattr(variants, "summary"):
        table, info, contexts = _of_result(variants)
    else:
        info = checked_info(variants)
        table = keys_of(info, np.arange(len(info)))
        contexts = _of_dataset(variants)
    scanner = Scanner(read_motifs(database).matrices)
    edits = edits_of(info, len(variants.axes["position"]))

    rows = []
    matches = []
    for row, (bases, kept) in enumerate(progress_bar(progress, "variants", contexts, len(edits))):
        found = [] if kept is None else allele_matches(scanner, bases, kept, edits[row], most)
        matches += found or [Match()]
        rows += [row] * max(len(found), 1)
    named = pd.DataFrame(matches, columns=Match._fields).astype({"first": "Int64", "stop": "Int64"})
    origin = info["start"].to_numpy()[rows]
    named.insert(5, "start", named["first"] + origin)
    named.insert(6, "end", named["stop"] + origin)
    named = named.rename(columns={"first": "from", "stop": "to"})
    return pd.concat([table.iloc[rows].reset_index(drop=True), named], axis=1)


# A reference window (length, 4) in ACGT order, and which bases are kept; None without a feature.
_Context = tuple[np.ndarray, np.ndarray | None]


def _by_position(values: np.ndarray, axes: Axes) -> np.ndarray:
    """One input as (positions, bases), in ACGT order."""
    values = values.reshape(shape_of(axes))
    values = values if next(iter(axes)) == "position" else values.T
    return (values @ one_hot("ACGT", axes).T).astype(np.float32)


def _of_dataset(variants: Dataset) -> Iterator[_Context]:
    everything = np.ones(len(variants.axes["position"]), bool)
    for _, windows in chunks(variants.X):
        for window in windows:
            yield _by_position(window, variants.axes), everything


def _of_result(result: Any) -> tuple[pd.DataFrame, pd.DataFrame, Iterator[_Context]]:
    """For each row of the summary: the table's first columns, the variant, and its context."""
    if not has_alleles(result.info) or result.mode != "example":
        raise InputError(
            "This result is not of variants. Extract it from what genomics.read_variants gives; "
            "for other sequences, use genomics.motifs."
        )
    summary = result.summary.reset_index(drop=True)
    at = result.info.index.get_indexer(summary["example"])
    table = keys_of(result.info, at).join(summary.filter(["epsilon", "effect"]))

    def contexts() -> Iterator[_Context]:
        references = result.tasks.references
        statuses = summary["status"].tolist()
        for row, place in enumerate(pd.Index(references.ids).get_indexer(summary["example"])):
            task = np.array([row // len(result.epsilons)])
            gate = lookup.input_gates(result, task, lookup.gates(result, np.array([row])))
            kept = _by_position(gate, result.axes).max(axis=1) > 0
            # An empty feature still has the alleles, and an insertion can be a whole site.
            is_explained = statuses[row] != "no_effect" and not np.isnan(gate).any()
            yield _by_position(references.X[place], result.axes), kept if is_explained else None

    return table, result.info.iloc[at], contexts()


def _merits(scanner: Scanner, own: Scan, other: Scan) -> np.ndarray:
    """How well each match stands for a site that the other allele lacks, or −inf."""
    with np.errstate(invalid="ignore"):
        change = own.score - np.tile(scanner.best(other.score), 2)
    return np.where(change >= _LEAST_CHANGE, own.fit + np.minimum(change, _WHOLE_CHANGE), -np.inf)


def allele_matches(
    scanner: Scanner, bases: np.ndarray, kept: np.ndarray, edit: Edit, most: int
) -> list[Match]:
    """The best match of each of the `most` best motifs that the edit of this window changes."""
    kept = kept.copy()
    kept[edit.start : edit.stop] = True
    source = edit.source(len(bases))
    ref = Stretch(bases, kept, edit.start, edit.stop)
    alt = Stretch(
        np.concatenate([bases, one_hot(edit.fixed, {"base": BASES})])[source],
        np.append(kept, np.ones(len(edit.fixed), bool))[source],
        edit.start,
        edit.start + len(edit.alt),
    )
    in_ref = scanner.scan(ref)
    in_alt = scanner.scan(alt)
    # The places of the reference come first, and then those of the alternative.
    merits = np.concatenate([_merits(scanner, in_ref, in_alt), _merits(scanner, in_alt, in_ref)])
    by_strand = merits.max(axis=0).reshape(2, -1)
    by_motif = by_strand.max(axis=0)

    found = []
    for motif in np.argsort(-by_motif, kind="stable")[: min(most, np.isfinite(by_motif).sum())]:
        strand = by_strand[:, motif].argmax()
        matrix = strand * len(scanner.names) + motif
        place = int(merits[:, matrix].argmax())
        if place < len(in_ref.score):
            found.append(_lost(scanner, ref.bases, in_ref, in_alt, place, matrix))
        else:
            reverse = _lost(scanner, alt.bases, in_alt, in_ref, place - len(in_ref.score), matrix)
            found.append(_as_gained(reverse, ref, alt))
    return found


def _lost(
    scanner: Scanner, bases: np.ndarray, own: Scan, other: Scan, place: int, matrix: int
) -> Match:
    """A match in one allele, as a site that is lost on the way to the other."""
    strand, motif = divmod(matrix, len(scanner.names))
    first = own.first + place
    stop = first + int(scanner.widths[matrix])
    tried = np.isfinite(own.score).sum() + np.isfinite(other.score).sum()
    return Match(
        change="lost",
        motif=scanner.names[motif],
        strand="+-"[strand],
        first=first,
        stop=stop,
        site="".join(BASES[base.argmax()] if base.any() else "N" for base in bases[first:stop]),
        ref_score=float(own.score[place, matrix]),
        alt_score=float(scanner.best(other.score)[motif]),
        # Random bases reach a likelihood ratio of r with a probability of at most 1 / r.
        e_value=tried * 2.0 ** -float(own.evidence[place, matrix]),
    )


def _as_gained(reverse: Match, ref: Stretch, alt: Stretch) -> Match:
    """A site that the alternative would lose, as one that is gained, in the reference's places."""
    assert reverse.first is not None and reverse.stop is not None
    return reverse._replace(
        change="gained",
        first=min(reverse.first, ref.start),
        stop=ref.stop + max(reverse.stop - alt.stop, 0),
        ref_score=reverse.alt_score,
        alt_score=reverse.ref_score,
    )
