"""Files that are read for a long time, and may be damaged or change meanwhile."""

import atexit
import io
import os
import struct
import weakref
from typing import IO, Any

import h5py

from dimer.errors import FileError, InputError, PathLike

_HEAP = b"GCOL\1\0\0\0"
_SAMPLES = 64
_SAMPLE_BYTES = 256


class Watch:
    """Notices that an open file's content has changed, as when `cp` writes over it.

    Renaming the file, or another into its place, leaves the open file as it was and is allowed.
    """

    def __init__(self, descriptor: int, name: PathLike) -> None:
        self._file = io.FileIO(os.dup(descriptor))
        self.name = str(name)
        weakref.finalize(self, self._file.close)
        self._seen = os.fstat(descriptor)
        self.size = self._seen.st_size
        self._sample = self._sampled()

    def read_into(self, buffer: Any, at: int) -> int:
        """Fill `buffer` from the place `at`, as far as the file goes."""
        view = memoryview(buffer).cast("B")
        done = 0
        while done < len(view) and (count := self._read_some(view[done:], at + done)):
            done += count
        return done

    def _read_some(self, view: memoryview, at: int) -> int:
        # Forked workers share a file's position, so it is not used where there is a choice.
        if hasattr(os, "preadv"):
            return os.preadv(self._file.fileno(), [view], at)
        self._file.seek(at)
        return self._file.readinto(view) or 0

    def _sampled(self) -> list[bytearray]:
        pieces = [bytearray(_SAMPLE_BYTES) for _ in range(_SAMPLES)]
        for number, piece in enumerate(pieces):
            self.read_into(piece, self.size * number // _SAMPLES)
        return pieces

    def check(self) -> None:
        """Refuse what was just read, if the file is no longer what it was."""
        now = os.fstat(self._file.fileno())
        seen = self._seen
        same = (now.st_size, now.st_mtime_ns) == (seen.st_size, seen.st_mtime_ns)
        # `cp -p` can bring the old time back. The ctime shows it, but also moves on a mere chmod.
        if not same or (now.st_ctime_ns != seen.st_ctime_ns and self._sampled() != self._sample):
            raise FileError(
                f"{self.name} has changed since it was opened, and its examples are still being "
                "read from it. Open it again. To change a file that is in use, write the new one "
                "under another name and rename it, as dimer's `save` does."
            )
        self._seen = now


class Guarded(io.RawIOBase):
    """What HDF5 reads a file through, so that each piece is checked as it is read, and no other.

    Given a name, HDF5 would also share what it remembers of that file's earlier content.
    """

    def __init__(self, source: PathLike | IO[bytes], name: PathLike) -> None:
        self._name = str(name)
        self._at = 0
        self._checked: set[int] = set()
        self._source: Watch | IO[bytes]
        if isinstance(source, str | os.PathLike):
            with open(source, "rb") as file:
                self._source = Watch(file.fileno(), name)
            self._size = self._source.size
        else:
            self._source = source
            self._size = source.seek(0, os.SEEK_END)

    def __repr__(self) -> str:
        # h5py takes this for the file's name.
        return self._name

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        origins = {os.SEEK_SET: 0, os.SEEK_CUR: self._at, os.SEEK_END: self._size}
        self._at = origins[whence] + offset
        return self._at

    def readinto(self, buffer: Any) -> int:
        at = self._at
        count = self._read(buffer, self._at)
        if bytes(buffer[: len(_HEAP)]) == _HEAP and at not in self._checked:
            self._check_heap(at)
            self._checked.add(at)
        self._at += count
        return count

    def _read(self, buffer: Any, at: int) -> int:
        if not isinstance(self._source, Watch):
            self._source.seek(at)
            return self._source.readinto(buffer)  # type: ignore[attr-defined]
        count = self._source.read_into(buffer, at)
        self._source.check()
        return count

    def _check_heap(self, start: int) -> None:
        """One wrong length in a heap of texts can lead to an empty item, on which HDF5 hangs."""
        header = bytearray(16)
        self._read(header, start)
        heap = bytearray(min(struct.unpack_from("<Q", header, 8)[0], self._size - start))
        self._read(heap, start)
        at = 16
        while at + 16 <= len(heap):
            number, size = struct.unpack_from("<H6xQ", heap, at)
            if not (number or size) or at + size > len(heap):
                raise InputError(
                    f"{self._name} is damaged: a heap of its texts does not add up. Copy or save "
                    "it again."
                )
            if number:
                # An item has a header, and is padded to 8 bytes.
                at += 16 + size + -size % 8
            else:
                # Item 0 is the free space, whose size includes its header.
                at += size


@atexit.register
def _close_the_rest() -> None:
    """HDF5 closes what is left only after Python has gone, and would crash calling back into it."""
    kinds = h5py.h5f.OBJ_FILE | h5py.h5f.OBJ_GROUP | h5py.h5f.OBJ_DATASET
    for item in h5py.h5f.get_obj_ids(types=kinds):
        if item.valid:
            file = h5py.File(h5py.h5i.get_file_id(item))
            if file.driver == "fileobj" and file.mode == "r":
                file.close()
