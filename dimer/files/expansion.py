"""How much text a file may unpack to."""

import io
import os
from typing import IO, Any

from dimer.errors import InputError, PathLike

MAX_TEXT = 2**31
# Any file may unpack to this much. Beyond it, only to a multiple of its own size.
ALWAYS_ALLOWED = 2**25
MAX_RATIO = 250
# A file that is read in pieces may reach gzip's own limit, which a matrix of zeros comes near.
MAX_STREAMED_RATIO = 1100
# Lines cost far more memory than their text. Each real one differs from the others, so no
# compression fits many into a byte.
LINES_ALWAYS_ALLOWED = 2**21
MAX_LINES_A_BYTE = 4
_TOO_REPETITIVE = "which is dimer's limit. If it really is so repetitive, give it as plain text."


def check_size(size: int, limit: float, path: PathLike) -> None:
    """Refuse more text than `limit`."""
    if size > limit:
        raise InputError(
            f"{path} holds more than {limit / 2**30:.0f} GiB of text, which is dimer's limit for "
            "such a file. Split it, or store the data as HDF5."
        )


def check_ratio(unpacked: int, packed: int, path: PathLike, ratio: int = MAX_RATIO) -> None:
    """Refuse a small file that unpacks to a huge one."""
    if unpacked > max(ALWAYS_ALLOWED, ratio * packed):
        raise InputError(
            f"{path} unpacks to more than {ratio:,} times its {packed:,} bytes, {_TOO_REPETITIVE}"
        )


class Limited(io.RawIOBase):
    """The unpacked bytes of the file `source`, which are refused once they are too many."""

    def __init__(self, unpacked: IO[bytes], source: PathLike, name: PathLike, ratio: int) -> None:
        self._unpacked = unpacked
        self._name = name
        self._packed_size = os.path.getsize(source)
        self._ratio = ratio
        self._count = 0
        self._lines = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        piece = self._unpacked.read(len(buffer))
        self._count += len(piece)
        check_ratio(self._count, self._packed_size, self._name, self._ratio)
        self._lines += piece.count(b"\n")
        if self._lines > max(LINES_ALWAYS_ALLOWED, MAX_LINES_A_BYTE * self._packed_size):
            raise InputError(
                f"{self._name} unpacks to more than {MAX_LINES_A_BYTE} lines for each of its "
                f"{self._packed_size:,} bytes, {_TOO_REPETITIVE}"
            )
        buffer[: len(piece)] = piece
        return len(piece)
