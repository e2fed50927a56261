"""From a file's bytes to text, whatever its compression and encoding."""

import io
import os
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import islice
from typing import IO

import pandas as pd
from charset_normalizer import from_bytes
from xopen import xopen

from dimer.errors import InputError, PathLike, listing
from dimer.files.storage import existing_file

MAX_TEXT = 2**31
_PIECE = 2**16
WORKBOOKS = (".xlsx", ".xlsm")
_COMPRESSED = (".gz", ".bgz", ".bz2", ".xz", ".zst")
# As programs write text, and as Excel saves "Unicode Text" and, on Windows, "CSV".
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_NOT_ASCII = bytes(range(128, 256))
_READS = {b"BAM\1": "BAM", b"CRAM\2": "CRAM", b"CRAM\3": "CRAM", b"@HD\tVN:": "SAM"}
SAVE_AS_TEXT = "Save it as UTF-8 text, plain or compressed, or a spreadsheet as .xlsx."


def suffix_of(path: PathLike) -> str:
    """The ending of a file's name in lower case, such as ".csv" for ``Levels.CSV.gz``."""
    stem, suffix = os.path.splitext(str(path).lower())
    return os.path.splitext(stem)[1] if suffix in _COMPRESSED else suffix


@contextmanager
def as_text(path: PathLike, judged: int) -> Iterator[IO[str]]:
    """A file as text, in the encoding of its first `judged` bytes; a workbook's sheet with tabs."""
    source = existing_file(path)
    if suffix_of(path) in WORKBOOKS:
        yield io.StringIO(_sheet(source, path), newline=None)
        return
    with _unpacked(source) as file:
        # In pieces, since `read` would set aside all that it is asked for.
        start = b"".join(islice(iter(partial(file.read, _PIECE), b""), judged // _PIECE))
        # The cut can fall inside a letter.
        encoding = _encoding(start.rstrip(_NOT_ASCII) if file.read(1) else start, path)
    with _unpacked(source) as file:
        # Annotations such as Araport11 have a few notes in another encoding, far into the file.
        yield io.TextIOWrapper(file, encoding, errors="replace")


@contextmanager
def _unpacked(source: PathLike) -> Iterator[IO[bytes]]:
    # Given no name, xopen goes by the content: browsers unpack a download and leave its .gz.
    with open(os.open(source, os.O_RDONLY), "rb") as raw, xopen(raw, "rb", threads=0) as file:
        yield file


def _encoding(start: bytes, path: PathLike) -> str:
    if kind := next((kind for mark, kind in _READS.items() if start.startswith(mark)), None):
        raise InputError(
            f"{path} is a {kind} file of aligned reads, not a track or a table. Make a bigWig of "
            "its coverage first, as with deepTools: bamCoverage -b reads.bam -o track.bw"
        )
    # A table is not prose, so the choice is left to what decodes, and not to what looks likely.
    found = from_bytes(
        start,
        steps=1,
        chunk_size=1,
        threshold=float("inf"),
        cp_isolation=_ENCODINGS,
        preemptive_behaviour=False,
    ).best()
    if found is None:
        raise InputError(f"{path} is not text. {SAVE_AS_TEXT}")
    return found.encoding.replace("utf_8", "utf_8_sig")


def _sheet(source: PathLike, path: PathLike) -> str:
    """The one sheet of a workbook that holds more than notes."""
    with zipfile.ZipFile(source) as archive:
        check_size(sum(member.file_size for member in archive.infolist()), MAX_TEXT, path)
    # openpyxl warns of each style and extension that it does not keep.
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        sheets = pd.read_excel(
            source, None, header=None, dtype=object, na_filter=False, engine="openpyxl"
        )
    filled = {name: cells for name, cells in sheets.items() if cells.size}
    longest = max(map(len, filled.values()), default=0)
    filled = {
        name: cells for name, cells in filled.items() if not _is_note(cells, longest)
    } or filled
    if len(filled) > 1:
        raise InputError(
            f"{path} has the sheets {listing(filled)}. Save the one you mean as a file of its "
            "own, or give pd.read_excel(path, sheet_name=…) in place of the path."
        )
    options = {"sep": "\t", "header": False, "index": False, "lineterminator": "\n"}
    return "".join(cells.to_csv(**options) for cells in filled.values())


def _is_note(cells: pd.DataFrame, longest: int) -> bool:
    """Whether a sheet is a title or a legend: words alone, in one column or in few rows."""
    if min(cells.shape) > 1 and 10 * len(cells) > longest:
        return False
    return all(isinstance(cell, str) for cell in cells.to_numpy().flat)


def check_size(size: int, limit: float, path: PathLike) -> None:
    """Refuse more text than `limit`."""
    if size > limit:
        raise InputError(
            f"{path} holds more than {limit / 2**30:.0f} GiB of text, which is dimer's limit for "
            "such a file. Split it, or store the data as HDF5."
        )
