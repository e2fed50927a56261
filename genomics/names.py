"""Genes' names: matching them across files, and accounting for those left out."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator

import numpy as np
import pandas as pd

from dimer.data.axes import as_column
from dimer.errors import InputError, listing, warn

# Only these databases mark versions with a dot: AC012345.1 and AC012345.2 are two genes.
_ACCESSION = r"ENS[A-Z]*\d+|[NX][MR]_\d+"
# What tools put around a name, in the order in which it is given up. Group 1 stays.
_DECORATED = (
    # GFF3's ids, and NCBI's two spellings of an Entrez id.
    r"^(?:gene[:-]|(?:GeneID:|LOC)(?=\d+$))(.+)",
    # A version, GENCODE's count of liftings, and the ending of a probe set named after its target.
    rf"^({_ACCESSION})(?:\.\d+(?:_\d+)?)?(?:(?:_[a-z])?_at$)?(?=$|_PAR_Y)",
    # The symbol that RSEM and StringTie append, or the rest of a GENCODE FASTA header.
    rf"^({_ACCESSION})(?:\.\d+)?(?!_PAR_Y)[_|].+",
)

# The key, in the `attrs` of labels, of a sample of each other column that could name the genes.
OTHER_NAMES = "other_names"


class UnmatchedError(InputError):
    """Too few labels name one of the `genes`."""

    def __init__(self, message: str, genes: pd.Index) -> None:
        super().__init__(message)
        self.genes = genes


def as_names(values: pd.Series | pd.Index) -> pd.Index:
    """Names as text, with "" for a missing one; a whole number has no decimal point."""
    codes, distinct = pd.factorize(values)
    distinct = as_column(distinct)
    if distinct.dtype.kind == "f":
        names = [f"{number:.15g}" for number in distinct]
    else:
        names = [str(name).strip() for name in distinct]
    return pd.Index([*names, ""], dtype=object)[codes]


def match_genes(wanted: pd.Index, offered: pd.Index) -> np.ndarray:
    """The place of each wanted name among the distinct offered ones, or -1.

    Equal names match first. The rest match without their versions and other decorations, and then
    across letter case, unless that could mean two genes. No two names get one place.
    """
    codes, distinct = pd.factorize(wanted)
    places = offered.get_indexer(distinct)
    spellings = zip(_spellings(distinct), _spellings(offered), strict=True)
    while (places < 0).any() and (places >= 0).sum() < len(offered):
        pair = next(spellings, None)
        if pair is None:
            break
        our_names, their_names = pair
        # Only names that are still free, and that no other shares in this spelling, take part.
        ours = np.flatnonzero(~our_names.duplicated(keep=False) & (places < 0))
        theirs = np.flatnonzero(~their_names.duplicated(keep=False))
        theirs = theirs[~np.isin(theirs, places)]
        found = their_names[theirs].get_indexer(our_names[ours])
        places[ours] = np.append(theirs, -1)[found]
    return np.append(places, -1)[codes]


def _spellings(names: pd.Index) -> Iterator[pd.Index]:
    """The names, ever plainer."""
    plain = list(map(str, names))
    # Brainarray's 7157_at is an Entrez id. Affymetrix's own 1053_at is not, and has 1007_s_at near.
    own_probes = any(re.fullmatch(r"\d+_[a-z]_at", name) for name in plain if name.endswith("_at"))
    if not own_probes:
        plain = [
            name[:-3] if name[-3:] == "_at" and name[:-3].isdigit() else name for name in plain
        ]
    for pattern in map(re.compile, _DECORATED):
        plain = [pattern.sub(lambda found: found[1], name) for name in plain]
        yield pd.Index(plain, dtype=object)
    yield pd.Index([name.casefold() for name in plain], dtype=object)
    # The copy on Y comes last, so that it never competes with the copy on X.
    yield pd.Index([name.removesuffix("_PAR_Y").casefold() for name in plain], dtype=object)


def numbered(names: Iterable[str]) -> list[str]:
    """Distinct names, in which the second "a" is "a#2"."""
    names = list(names)
    taken = set(names)
    distinct = []
    seen: Counter[str] = Counter()
    for name in names:
        seen[name] += 1
        while seen[name] > 1 and f"{name}#{seen[name]}" in taken:
            seen[name] += 1
        distinct.append(name if seen[name] == 1 else f"{name}#{seen[name]}")
    return distinct


def report_dropped(table: pd.DataFrame | pd.Series, source: object, reader: str) -> None:
    """Warn of what a reader left out, which `attrs["dropped"]` lists as (name, reason)."""
    dropped = table.attrs.get("dropped")
    if dropped:
        counts = Counter(reason for _, reason in dropped)
        warn(
            f"{source}: left out {listing(dict.fromkeys(name for name, _ in dropped), 3)} "
            f"({'; '.join(f'{reason}: {n:,}' for reason, n in counts.items())}). "
            f"{reader}(…).attrs['dropped'] lists them."
        )
