"""Chromosomes' names, which files spell in several ways."""

import re
from functools import lru_cache

_ROMAN = "i ii iii iv v vi vii viii ix x xi xii xiii xiv xv xvi".split()  # noqa: SIM905
# RefSeq numbers an assembly's chromosomes in a row: the first number, and the names from there on.
_REFSEQ: dict[int, list[object]] = {
    1: [*range(1, 23), "x", "y"],  # human, GRCh
    60925: [*range(1, 23), "x", "y"],  # human, T2T-CHM13
    67: [*range(1, 20), "x", "y"],  # mouse
    5100: [*range(1, 21), "x"],  # rat, Rnor
    24475: ["y"],
    51336: [*range(1, 21), "x", "y"],  # rat, mRatBN7
    86019: [*range(1, 21), "x", "y"],  # rat, GRCr8
    7112: [*range(1, 26)],  # zebrafish
    4353: [4, "x"],  # fruit fly
    24511: ["m", "y"],
    3279: [*_ROMAN[:5], "x"],  # C. elegans
    1133: [*_ROMAN],  # budding yeast
    3070: [1, 2],  # Arabidopsis
    3074: [3, 4, 5],
    932: ["c"],
    **{number: ["m"] for number in (12920, 5089, 1665, 2333, 1328, 1224, 37304)},
}
_CHROMOSOMES = {
    f"nc_{number:06}": str(name)
    for first, names in _REFSEQ.items()
    for number, name in enumerate(names, first)
}
_CHROMOSOMES |= {"nt_033779": "2l", "nt_033778": "2r", "nt_037436": "3l", "nt_033777": "3r"}
_CHROMOSOMES |= dict.fromkeys(["mt", "mito", "mtdna", "mitochondrion_genome"], "m") | {"pt": "c"}


# A draft assembly has 100,000 scaffolds, and each piece of a track asks for them all.
@lru_cache(2**18, typed=True)
def chromosome_key(name: object) -> str:
    """One spelling for ``chr1``, ``1`` and ``NC_000001.11``, and for ``chrM`` and ``MT``."""
    key = re.sub("^chr(?:omosome_?(?=.))?", "", str(name).strip().lower())
    return _CHROMOSOMES.get(key.partition(".")[0], key)
