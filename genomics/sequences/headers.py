"""The place on the genome, and the strand, that a FASTA header gives."""

import re
from typing import NamedTuple

import numpy as np
import pandas as pd

from dimer.errors import warn

_LONGEST_HEADER = 500
_CHROM = r"(?:^|(?<=[\s:=|;,\[(]))(?P<chrom>[^\s:=|;,\[(]+?)"
_FIRST = r"(?P<first>\d{1,3}(?:,\d{3}){1,3}|\d{1,11})"
_LAST = _FIRST.replace("first", "last") + r"(?!\d)"
_PLACES = [
    re.compile(pattern)
    for pattern in (
        # bedtools, samtools and UCSC; NCBI's chr1:c200-100; FlyBase's 2L:complement(100..200)
        rf"{_CHROM}:(?P<minus>c|complement\()?{_FIRST}(?:-|\.\.){_LAST}",
        # Ensembl's chromosome:GRCh38:1:100:200:-1
        rf"{_CHROM}:{_FIRST}:{_LAST}(?=:-?1\b)",
        # seqkit's chr1_100-200:-, and MEME-ChIP's chr1_100_200
        rf"{_CHROM}_{_FIRST}[-_]{_LAST}(?!_\d)",
    )
]

_MINUS = (
    r"minus|reversed?(?:[ _-]?complement(?:ed)?)?|rev(?:[ _-]?comp?l?)?|rc|complement(?:ed|ary)?"
    r"|anti-?sense|crick"
)
_PLUS = r"plus|forward|fwd|sense|watson"
# Beside the word "strand" more is clear: alone, "negative" and -1 are as often a class.
_VALUE = rf"(?:(?P<minus>-1?|negative|neg|bottom|r|{_MINUS})|\+1?|1|\.|positive|pos|top|f|{_PLUS})"
_STATED = [
    re.compile(pattern)
    for pattern in (
        rf"(?:strand|orientation)\W*?[\s=:_]+[\"'(]?{_VALUE}(?![a-z\d])",
        rf"(?<![a-z\d]){_VALUE}\)?[ _-]?strand(?!\s*[=:])",
        r"[(\[](?:(?P<minus>-1?)|\+1?|\.)[)\]]",
        r"^[:|](?:(?P<minus>-1)|\+?1)(?![\w.])",
        r"(?:^|[:|_,;/])(?:(?P<minus>-)|\+)(?=$|[\s:|_,;/])",
    )
]
_WORD = re.compile(
    rf"(?<![a-z\d])(?:(?P<minus>(?:{_MINUS})(?: sense)?)|{_PLUS})(?![a-z\d])"
    r"|(?<!\S)(?:(?P<sign>-)|\+)(?!\S)"
)
# A word that runs on, as in "reverse transcriptase", or that is some other field's value.
_RUNS_ON = re.compile(r"[\s_-]+[a-z][\w-]*(?![\w-]*[=:])")
_IN_A_FIELD = re.compile(r"(?:type|name|gene|symbol)[=:]\s*$")
_INITIAL = re.compile(r"[\s:|_(](?:(?P<minus>r|-1)|f|\+1)\)?$")


class _Place(NamedTuple):
    chrom: str
    end: int
    strand: str  # "+", "-", or "" where the header names none
    sure: bool  # false where the mark of the strand could mean something else


def places_of(headers: pd.Index, sizes: np.ndarray) -> pd.DataFrame | None:
    """The `chrom`, `start`, `end` and `strand` of sequences of these sizes, if all have a place."""
    places = []
    for header, size in zip(headers, sizes.tolist(), strict=True):
        place = _place(str(header)[:_LONGEST_HEADER], size)
        if place is None:
            return None
        places.append(place)
    table = pd.DataFrame(places)

    # A doubtful mark is a strand if other headers mark the plus strand as doubtfully.
    doubtful = table["strand"].where(~table["sure"], "")
    if (doubtful == "-").any() and not (doubtful == "+").any():
        warn(
            f"The header {headers[(doubtful == '-').argmax()]!r} may or may not mean the minus "
            "strand, so the sequences get no places on the genome. To give them theirs, write the "
            "strand as in chr1:100-200(-) or chr1:100-200(+)."
        )
        return None
    table["start"] = table["end"] - sizes
    table["strand"] = table["strand"].replace("", "+")
    return table[["chrom", "start", "end", "strand"]]


def _place(header: str, size: int) -> _Place | None:
    header = header.replace("\N{MINUS SIGN}", "-").replace("\N{EN DASH}", "-")
    for pattern in _PLACES:
        for found in pattern.finditer(header):
            first = int(found["first"].replace(",", ""))
            last = int(found["last"].replace(",", ""))
            # The length shows whether the start counts from 0 (bedtools) or from 1 (samtools).
            if abs(last - first) not in (size, size - 1):
                continue
            if first > last or found.groupdict().get("minus"):
                return _Place(found["chrom"], max(first, last), "-", True)
            before = header[: found.start()].lower()
            after = header[found.end() :].lower()
            strand, sure = _strand(before, after)
            return _Place(found["chrom"], last, strand, sure)
    return None


def _strand(before: str, after: str) -> tuple[str, bool]:
    """The strand that the text around a place names, and whether it can mean nothing else."""
    for pattern in _STATED:
        if found := pattern.search(after) or pattern.search(f" {before}"):
            return "-" if found["minus"] else "+", True
    for text in (after, before):
        for found in _WORD.finditer(text):
            if _IN_A_FIELD.search(text[: found.start()]):
                continue
            minus = found["minus"] or found["sign"]
            between = text is before and not found[0].isalpha()
            return "-" if minus else "+", not (between or _RUNS_ON.match(text, found.end()))
    if found := _INITIAL.search(after):
        return "-" if found["minus"] else "+", False
    return "", True
