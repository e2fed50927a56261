"""How much text a file may unpack to."""

import io
import os
from typing import IO, Any

from dimer.errors import InputError, PathLike

MAX_TEXT = 2**31
# Any file may unpack to this much. Beyond it, only to a multiple of its own size.
ALWAYS_ALLOWED = 2**25
MAX_RATIO = 250


def check_size(size: int, limit: float, path: PathLike) -> None:
    """Refuse more text than `limit`."""
    if size > limit:
        raise InputError(
            f"{path} holds more than {limit / 2**30:.0f} GiB of text, which is dimer's limit for "
            "such a file. Split it, or store the data as HDF5."
        )


def check_ratio(unpacked: int, packed: int, path: PathLike) -> None:
    """Refuse a small file that unpacks to a huge one."""
    if unpacked > max(ALWAYS_ALLOWED, MAX_RATIO * packed):
        raise InputError(
            f"{path} unpacks to more than {MAX_RATIO} times its {packed:,} bytes, which is dimer's "
            "limit. If it really is so repetitive, give it as plain text, uncompressed."
        )


class Limited(io.RawIOBase):
    """The unpacked bytes of the file `source`, which are refused once they pass the ratio."""

    def __init__(self, unpacked: IO[bytes], source: PathLike, name: PathLike) -> None:
        self._unpacked = unpacked
        self._name = name
        self._packed_size = os.path.getsize(source)
        self._count = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        piece = self._unpacked.read(len(buffer))
        self._count += len(piece)
        check_ratio(self._count, self._packed_size, self._name)
        buffer[: len(piece)] = piece
        return len(piece)
