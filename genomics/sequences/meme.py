"""Motifs in MEME's text formats.

Biopython's reader of these rounds probabilities to whole sites, drops the second name, which is the
factor's, and passes over a motif that is cut short.
"""

import re
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from dimer.errors import InputError, PathLike
from dimer.files import text

_WIDTH = re.compile(r"\bw= ?(\d+)")
_STATISTICS = re.compile(r" (?:width|nsites) ?=.*")
_RNA = re.compile(r"ALPHABET ?(= ?ACGU$|.*\bRNA\b)", re.IGNORECASE)


class Matrix(NamedTuple):
    """A motif as a file has it."""

    name: str
    values: np.ndarray  # (width, 4)
    rna: bool


def meme_matrices(lines: list[str], path: PathLike) -> list[Matrix]:
    """The motifs in these lines, whose words are parted by single spaces."""
    rna = any(_RNA.match(line) for line in lines)
    # MEME's own output has several headings "Motif …" under each line MOTIF.
    starts = [at for at, line in enumerate(lines) if line.startswith("MOTIF ")]
    if not starts:
        starts = [at for at, line in enumerate(lines) if line.upper().startswith("MOTIF ")]
    matrices = []
    for start, stop in zip(starts, [*starts[1:], len(lines)], strict=False):
        name = _STATISTICS.sub("", lines[start].partition(" ")[2])
        matrices.append(Matrix(name, _values(lines[start:stop], name, path), rna))
    return matrices


def _values(lines: list[str], name: str, path: PathLike) -> np.ndarray:
    """The letter-probability matrix among one motif's lines."""
    headings = [at for at, line in enumerate(lines) if line.lower().startswith("letter-prob")]
    rows = []
    width = None
    if len(headings) == 1:
        width = _WIDTH.search(lines[headings[0]])
        for line in lines[headings[0] + 1 :]:
            if not (line[0].isdigit() or line[0] == "."):
                break
            rows.append(line.split())
    try:
        return np.array(rows, float).reshape(int(width[1]) if width else len(rows), 4)
    except ValueError as error:
        raise InputError(
            f"{path}: the motif {name!r} is cut short, or is not of DNA or RNA. It needs "
            f"{width[1] if width else 'its'} rows of four probabilities, for A, C, G and T."
        ) from error


def write_meme(
    path: PathLike,
    motifs: Mapping[str, tuple[np.ndarray, int]],
    letters: str = "ACGT",
    both_strands: bool = True,
) -> None:
    """Write each named matrix (width, 4), with its number of sites, in MEME's minimal format."""
    strands = "+ -" if both_strands else "+"
    background = " ".join(f"{letter} 0.25" for letter in letters)
    with text.writing_text(path) as file:
        file.write(f"MEME version 4\n\nALPHABET= {letters}\n\nstrands: {strands}\n\n")
        file.write(f"Background letter frequencies\n{background}\n\n")
        for name, (matrix, sites) in motifs.items():
            file.write(f"MOTIF {name}\n")
            file.write(
                f"letter-probability matrix: alength= 4 w= {len(matrix)} nsites= {sites} E= 0\n"
            )
            np.savetxt(file, matrix, "%.6f")
            file.write("\n")
