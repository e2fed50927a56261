"""From a file's bytes to text, whatever its compression and encoding."""

import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

from charset_normalizer import from_bytes
from xopen import xopen

from dimer.errors import InputError, PathLike
from dimer.files.expansion import MAX_RATIO, MAX_TEXT, Limited, check_size
from dimer.files.storage import existing_file
from dimer.files.workbook import sheet_text

_PIECE = 2**16
# The encoding is chosen by at most this many pieces that are not ASCII.
_TELLING_PIECES = 64
WORKBOOKS = (".xlsx", ".xlsm")
_COMPRESSED = (".gz", ".bgz", ".bz2", ".xz", ".zst")
# As programs write text, and as Excel saves "Unicode Text" and, on Windows, "CSV".
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_READS = {b"BAM\1": "BAM", b"CRAM\2": "CRAM", b"CRAM\3": "CRAM", b"@HD\tVN:": "SAM"}
SAVE_AS_TEXT = "Save it as UTF-8 text, plain or compressed, or a spreadsheet as .xlsx."


def suffix_of(path: PathLike) -> str:
    """The ending of a file's name in lower case, such as ".csv" for ``Levels.CSV.gz``."""
    stem, suffix = os.path.splitext(str(path).lower())
    return os.path.splitext(stem)[1] if suffix in _COMPRESSED else suffix


@contextmanager
def as_text(path: PathLike, judged: float, ratio: int = MAX_RATIO) -> Iterator[IO[str]]:
    """A file as text, in the encoding of its first `judged` bytes; a workbook's sheet with tabs.

    Those bytes are first looked through without being kept, so too many cost no memory. The
    file may unpack to `ratio` times its size.
    """
    source = existing_file(path)
    if suffix_of(path) in WORKBOOKS:
        yield io.StringIO(sheet_text(source, path), newline=None)
        return
    with _unpacked(source, path, ratio) as file:
        encoding = _encoding(_telling_bytes(file, judged, path), path)
    with _unpacked(source, path, ratio) as file:
        # Annotations such as Araport11 have a few notes in another encoding, far into the file.
        yield io.TextIOWrapper(file, encoding, errors="replace")


@contextmanager
def _unpacked(source: PathLike, path: PathLike, ratio: int) -> Iterator[IO[bytes]]:
    with (
        open(os.open(source, os.O_RDONLY), "rb") as raw,
        unpacking(raw, source, path, ratio) as file,
    ):
        yield file


@contextmanager
def unpacking(
    raw: IO[bytes], source: PathLike, path: PathLike, ratio: int = MAX_RATIO
) -> Iterator[IO[bytes]]:
    """The bytes of `raw`, which is the file `source` or lies in it, unpacked within the limits.

    `raw` must have no name. Then xopen goes by the content, and not by an ending that may be wrong:
    browsers unpack a download and leave its .gz.
    """
    with xopen(raw, "rb", threads=0) as file:
        yield io.BufferedReader(Limited(file, source, path, ratio), _PIECE)


def _telling_bytes(file: IO[bytes], judged: float, path: PathLike) -> bytes:
    """The file's first piece, and the later ones that can tell one encoding from another."""
    kept: list[bytes] = []
    size = 0
    while size < judged and (piece := file.read(_PIECE)):
        # The cut can fall inside a letter, so a piece runs on to the next ASCII byte.
        while piece[-1] >= 128 and len(piece) < 2 * _PIECE and (more := file.read(2)):
            piece += more
        size += len(piece)
        check_size(size, MAX_TEXT, path)
        if not kept or (len(kept) < _TELLING_PIECES and not piece.isascii()):
            kept.append(piece)
    return b"".join(kept)


def _encoding(start: bytes, path: PathLike) -> str:
    kind = next((kind for mark, kind in _READS.items() if start.startswith(mark)), None)
    if kind:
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
