"""Known motifs, from the files, folders and archives in which databases offer them.

Biopython reads the matrices. This file tells the formats apart, and finds the motifs' names.
"""

import io
import os
import re
import tarfile
import zipfile
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import IO, Any, NamedTuple

import numpy as np
import pandas as pd

from dimer.errors import InputError, PathLike, require
from dimer.files import text
from dimer.files.decoding import suffix_of, unpacking
from dimer.files.expansion import check_ratio
from dimer.files.storage import existing_file, understanding
from dimer.genomics.names import numbered
from dimer.genomics.sequences.meme import Matrix, meme_matrices

# JASPAR and CIS-BP together have under 20,000 matrices, and none is wider than 50.
MAX_COLUMNS = 2_000_000
MAX_WIDTH = 200
MAX_FILES = 100_000
MAX_BYTES = 2**28
_TAR = (".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz")
_SUFFIXES = (
    *(".txt", ".meme", ".jaspar", ".transfac", ".tf", ".dat", ".motif", ".motifs"),
    *(".pcm", ".pfm", ".ppm", ".pwm", ".mat"),
)
# The table in CIS-BP's archives that says which factors have each matrix.
_FACTORS = ("TF_Information.txt", "RBP_Information.txt")

_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_NUMBERS = re.compile(rf"{_NUMBER}(?: {_NUMBER})*")
_LETTERED_ROW = re.compile(rf"([ACGTU])[ :|\[]+({_NUMBERS.pattern}) ?\]?", re.IGNORECASE)
_HEADING = re.compile(r"(P[O0]|Pos)((?: [ACGTU]){4})(?: .*)?", re.IGNORECASE)
_HOMER = re.compile(rf"[A-Z]+ (.+?) {_NUMBER}(?: {_NUMBER}(?: .*)?)?")
_CIS_BP_NAME = re.compile(r"(Motif|(?:TF|RBP) Name) (.+)")


class Known(NamedTuple):
    """A database's probabilities (width, 4) by name, and whether its letters are RNA's."""

    matrices: dict[str, np.ndarray]
    rna: bool


class _Record(NamedTuple):
    name: str
    lines: list[str]


def read_motifs(path: PathLike) -> Known:
    """The motifs in a file, or in all the files of a folder, a zip file or a tar file."""
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"database is a {type(path).__name__}. Give the path of a file of motifs.")
    matrices: list[Matrix] = []
    factors: dict[str, str] = {}
    with understanding(path):
        for name, lines in _files(path):
            if name.name.removesuffix(".gz") in _FACTORS:
                factors = _factors(lines)
                continue
            stem = name.name.removesuffix(".gz").rpartition(".")[0] or name.name
            matrices += _matrices([" ".join(line.split()) for line in lines], stem, path)
    if not matrices:
        raise InputError(
            f"{path} holds no motif in a format that dimer reads: MEME, JASPAR, HOMER, HOCOMOCO, "
            "CIS-BP or TRANSFAC. Give the database as it was downloaded."
        )
    widths = [len(matrix.values) for matrix in matrices]
    if sum(widths) > MAX_COLUMNS or max(widths) > MAX_WIDTH:
        raise InputError(
            f"{path} passes dimer's limit of {MAX_COLUMNS:,} columns, or {MAX_WIDTH} in one motif. "
            "Give a smaller database."
        )
    names = numbered(f"{m.name} {factors.get(m.name, '')}".strip() for m in matrices)
    shares = [_probabilities(matrix, path) for matrix in matrices]
    return Known(dict(zip(names, shares, strict=True)), all(matrix.rna for matrix in matrices))


def _files(path: PathLike) -> Iterator[tuple[PurePosixPath, list[str]]]:
    """The name of each file that may hold motifs, and its lines that are not blank."""
    if not os.path.isdir(path) and not os.fspath(path).lower().endswith((".zip", *_TAR)):
        yield PurePosixPath(Path(path).name), [line for _, line in text.lines(path, MAX_BYTES)]
        return
    size = 0
    for count, (member, file, source) in enumerate(_members(path)):
        name = PurePosixPath(member)
        # macOS adds a hidden file to an archive for each real one.
        wanted = suffix_of(name) in _SUFFIXES and not name.name.startswith(".")
        with file:
            content = _content(file, source, MAX_BYTES - size) if wanted else b""
        size += len(content)
        if size > MAX_BYTES or count >= MAX_FILES:
            raise InputError(
                f"{path} passes dimer's limit of {MAX_FILES:,} files or {MAX_BYTES // 2**20} MiB. "
                "Give only the files of the matrices."
            )
        if not os.path.isdir(path):
            check_ratio(size, os.path.getsize(source), path)
        lines = content.decode("utf-8-sig", errors="replace").splitlines()
        yield name, [line for line in lines if line.strip()]


def _content(file: IO[bytes], source: PathLike, room: int) -> bytearray:
    """A file's unpacked bytes; or just over `room` of them, if it has more."""
    content = bytearray()
    nameless = io.BytesIO(file.read(room + 1))
    with unpacking(nameless, source, source) as unpacked:
        while len(content) <= room and (piece := unpacked.read(io.DEFAULT_BUFFER_SIZE)):
            content += piece
    return content


def _members(path: PathLike) -> Iterator[tuple[str, IO[bytes], PathLike]]:
    """The files of a folder or an archive, open, each with the file on disk that holds it."""
    if os.path.isdir(path):
        for file in sorted(Path(path).rglob("*")):
            if file.is_file():
                yield file.name, file.open("rb"), file
    elif os.fspath(path).lower().endswith(".zip"):
        with zipfile.ZipFile(existing_file(path)) as archive:
            for name in sorted(archive.namelist()):
                yield name, archive.open(name), path
    else:
        with tarfile.open(existing_file(path)) as tar:
            for member in tar:
                if member.isfile() and (opened := tar.extractfile(member)):
                    yield member.name, opened, path


def _factors(lines: list[str]) -> dict[str, str]:
    """The factor of each of CIS-BP's matrices: if there is one, that on which it was measured."""
    table = pd.read_table(io.StringIO("\n".join(lines)), dtype=str, keep_default_na=False)
    table = table.rename(columns=lambda column: column.replace("RBP_", "TF_"))
    if "TF_Status" in table:
        table = table.sort_values("TF_Status", key=lambda status: status != "D", kind="stable")
    return table.groupby("Motif_ID")["TF_Name"].first().to_dict()


def _matrices(lines: list[str], stem: str, path: PathLike) -> list[Matrix]:
    """The matrices of one file, whose words are parted by single spaces."""
    lines = [line for line in lines if not line.startswith("#")]
    if any(line.lower().startswith("letter-probability") for line in lines):
        return meme_matrices(lines, path)
    if any(line.startswith("<MEME ") for line in lines):
        motifs = _parsed(lines, "meme", stem, path)
        return [_matrix(f"{m.name} {m.alt_id or ''}".strip(), m, "U" in m.alphabet) for m in motifs]
    headings = [found[1].upper() for line in lines if (found := _HEADING.fullmatch(line))]
    if headings and "//" in lines and headings[0] != "POS":
        return _transfac(lines, len(headings), stem, path)
    if headings:
        return _headed(lines, stem, path)
    return _plain(lines, stem, path)


def _transfac(lines: list[str], count: int, stem: str, path: PathLike) -> list[Matrix]:
    rna = any(_is_rna_heading(line) for line in lines)
    lines = [line.upper().replace("U", "T") if _HEADING.fullmatch(line) else line for line in lines]
    motifs = _parsed(lines, "transfac", stem, path)
    if len(motifs) < count:
        raise InputError(f"{path} is cut short: a motif lacks its last line, //. Copy it again.")
    matrices = []
    for motif in motifs:
        names = dict.fromkeys(motif[key] for key in ("AC", "ID", "NA") if key in motif)
        matrices.append(_matrix(" ".join(list(names)[:2]) or stem, motif, rna))
    return matrices


def _headed(lines: list[str], stem: str, path: PathLike) -> list[Matrix]:
    """Numbered rows under a heading such as "Pos A C G T", as CIS-BP writes them."""
    records: list[_Record] = []
    names: list[str] = []
    for line in lines:
        if heading := _HEADING.fullmatch(line):
            records.append(_Record(" ".join(names) or stem, [f"Pos{heading[2].upper()}"]))
            names = []
        elif records and line[0].isdigit():
            # A consensus letter may follow the numbers.
            records[-1].lines.append(re.sub(r" [A-Za-z]$", "", line))
        elif named := _CIS_BP_NAME.fullmatch(line):
            names.insert(0 if named[1] == "Motif" else len(names), named[2])
        elif line.startswith((">", "AC ", "ID ")):
            names.append(re.sub(r"^(>|AC|ID) ?", "", line))

    matrices = []
    for name, (heading_line, *rows) in records:
        # CIS-BP has an empty matrix for each motif that it may not pass on.
        if not rows:
            continue
        if any(row.count(" ") != 4 for row in rows):
            raise _cut_short(name, path)
        body = [heading_line.replace("U", "T"), *rows]
        motif = _parsed(body, "pfm-four-columns", name, path)[0]
        matrices.append(_matrix(name, motif, "U" in heading_line))
    return matrices


def _plain(lines: list[str], stem: str, path: PathLike) -> list[Matrix]:
    """Matrices under lines that begin with ">", or one bare matrix, in rows or in columns."""
    records: list[_Record] = []
    for line in lines:
        if line.startswith(">"):
            records.append(_Record(line[1:].strip() or stem, []))
        elif records:
            records[-1].lines.append(line)
    if not records and lines and all(map(_is_row, lines)):
        records = [_Record(stem, lines)]
    # What has no row of numbers is something else, such as sequences or a README.
    if not any(_is_row(line) for record in records for line in record.lines):
        return []

    by_letter = _has_a_row_for_each_letter(records, path)
    matrices = []
    for name, rows in records:
        if homer := _HOMER.fullmatch(name):
            name = homer[1]
        if not rows or not all(map(_is_row, rows)):
            raise _cut_short(name, path)
        if by_letter:
            matrices.append(_from_rows(name, rows, path))
        elif all(row.count(" ") == 3 for row in rows):
            matrices.append(_matrix(name, _parsed(rows, "pfm-four-columns", name, path)[0], False))
        else:
            raise _cut_short(name, path)
    return matrices


def _has_a_row_for_each_letter(records: list[_Record], path: PathLike) -> bool:
    """Whether a file's matrices lie as JASPAR's do, and not with a row for each position."""
    rows = [row for record in records for row in record.lines if _is_row(row)]
    if any(_LETTERED_ROW.fullmatch(row) for row in rows):
        return True
    if 2 * sum(row.count(" ") != 3 for row in rows) > len(rows):
        return True
    if any(len(record.lines) != 4 or _HOMER.fullmatch(record.name) for record in records):
        return False
    if len(rows) < 4 * len(records) or any(row.count(" ") != 3 for row in rows):
        return True
    # All are four by four. Each position has the same total, and each letter seldom has.
    squares = np.array([row.split() for row in rows], float).reshape(-1, 4, 4)
    down = np.allclose(squares.sum(axis=1), squares.sum(axis=1)[:, :1], rtol=0.02)
    across = np.allclose(squares.sum(axis=2), squares.sum(axis=2)[:, :1], rtol=0.02)
    if down == across:
        raise InputError(
            f"{path} has matrices of four by four, whose rows could be letters or positions. Begin "
            "the rows with A, C, G and T, or give the database in MEME's format."
        )
    return down


def _from_rows(name: str, rows: list[str], path: PathLike) -> Matrix:
    lettered = [found for row in rows if (found := _LETTERED_ROW.fullmatch(row))]
    letters = "".join(found[1].upper() for found in lettered)
    if lettered:
        rows = [f"{found[1].upper().replace('U', 'T')} {found[2]}" for found in lettered]
    if len(rows) != 4 or (lettered and set(letters.replace("U", "T")) != set("ACGT")):
        raise _cut_short(name, path)
    return _matrix(name, _parsed(rows, "pfm-four-rows", name, path)[0], "U" in letters)


def _is_row(line: str) -> bool:
    return bool(_NUMBERS.fullmatch(line) or _LETTERED_ROW.fullmatch(line))


def _is_rna_heading(line: str) -> bool:
    heading = _HEADING.fullmatch(line)
    return heading is not None and "U" in heading[2].upper()


def _parsed(lines: list[str], layout: str, name: str, path: PathLike) -> list[Any]:
    parse = require("Bio.motifs", "motifs").parse
    try:
        return list(parse(io.StringIO("\n".join(lines) + "\n"), layout, strict=False))
    except Exception as error:  # Biopython raises a bare Exception for rows of unequal length.
        raise InputError(f"{_cut_short(name, path)} Biopython says: {error}") from error


def _matrix(name: str, motif: Any, rna: bool) -> Matrix:
    """One of Biopython's motifs."""
    if set(motif.alphabet) not in (set("ACGT"), set("ACGU")):
        return Matrix(name, np.zeros((0, 4)), rna)
    columns = [motif.counts[letter] for letter in sorted(motif.alphabet)]
    return Matrix(name, np.array(columns, float).T, rna)


def _probabilities(matrix: Matrix, path: PathLike) -> np.ndarray:
    """Counts, probabilities, or log-odds against even letters, as shares of each position."""
    values = matrix.values
    if not len(values) or not np.isfinite(values).all():
        raise _cut_short(matrix.name, path)
    if (values < 0).any():
        # The odds of a position's letters average 1, which shows the base of the logarithm.
        odds = (base ** values.clip(max=10) for base in (np.e, 2.0, 10.0))
        fitting = [own for own in odds if np.allclose(own.mean(axis=1), 1, atol=0.02)]
        if not fitting:
            raise InputError(
                f"{path}: the motif {matrix.name!r} holds weights that give no probabilities. "
                "Give the database's counts (PCM) or frequencies (PFM)."
            )
        values = fitting[0]
    totals = values.sum(axis=1, keepdims=True)
    if not totals.all():
        raise _cut_short(matrix.name, path)
    return values / totals


def _cut_short(name: str, path: PathLike) -> InputError:
    return InputError(
        f"{path}: the motif {name!r} is cut short, or is not of DNA or RNA. Each of its positions "
        "needs four numbers, for A, C, G and T."
    )
