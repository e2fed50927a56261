"""DNA at one byte a base, from which one-hot windows are cut when they are wanted."""

import io
import mmap
import tempfile
import weakref
from typing import IO, Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from dimer.data.stores.rows import StoredRows
from dimer.errors import FileError

# More letters than this go to a temporary file.
_IN_MEMORY = 2**26
_AT_ONCE = 2**12
ONE_HOT = np.zeros((256, 4), np.float32)
ONE_HOT[list(b"ACGTUacgtu"), [0, 1, 2, 3, 3] * 2] = 1


class Letters:
    """A row of `size` ASCII codes, which are 0 until they are written.

    Many are kept in a temporary file that has no name, and that goes when they do.
    """

    def __init__(self, size: int) -> None:
        self.size = size
        self._file: IO[bytes] = io.BytesIO()
        if size > _IN_MEMORY:
            self._file = tempfile.TemporaryFile()  # noqa: SIM115
            weakref.finalize(self, self._file.close)
        self.write(size, b"\0")

    def write(self, start: int, letters: bytes) -> None:
        """Put letters in, from this place on."""
        try:
            self._file.seek(start)
            self._file.write(letters)
            self._file.flush()
        except OSError as error:
            raise FileError(
                f"Cannot keep {self.size:,} bases in a temporary file: {error}. Set TMPDIR to a "
                "folder that has room."
            ) from error

    def _mapped(self) -> np.ndarray:
        """All letters. Each read maps the file anew, so that its pages do not stay in memory."""
        if isinstance(self._file, io.BytesIO):
            return np.frombuffer(self._file.getbuffer(), np.uint8)
        return np.frombuffer(mmap.mmap(self._file.fileno(), 0, access=mmap.ACCESS_READ), np.uint8)

    def cut(self, starts: np.ndarray, length: int) -> np.ndarray:
        """The `length` letters from each of these places on; shape (starts, length)."""
        letters = np.empty((len(starts), length), np.uint8)
        order = np.argsort(starts, kind="stable")
        for first in range(0, len(starts), _AT_ONCE):
            part = order[first : first + _AT_ONCE]
            letters[part] = sliding_window_view(self._mapped(), length)[starts[part]]
        return letters

    def spelled(self, starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        """The letters from each of these places on, so many of each, as an array of str."""
        texts = np.full(len(starts), "", object)
        for length in np.unique(lengths[lengths > 0]).tolist():
            rows = np.flatnonzero(lengths == length)
            words = self.cut(starts[rows], length).view(f"S{length}").ravel()
            texts[rows] = [word.decode() for word in words.tolist()]
        return texts

    def __reduce__(self) -> tuple[Any, ...]:
        return _holding, (self._mapped()[: self.size].tobytes(),)


def _holding(content: bytes) -> Letters:
    letters = Letters(len(content))
    letters.write(0, content)
    return letters


class Windows(StoredRows):
    """One-hot windows (n, length, 4), each of which begins at its own place among the letters."""

    def __init__(self, letters: Letters, starts: np.ndarray, length: int) -> None:
        super().__init__(np.broadcast_to(np.float32(0), (len(starts), length, 4)))
        self._letters = letters
        self._starts = starts

    def _read(self, rows: np.ndarray) -> np.ndarray:
        return ONE_HOT.take(self._letters.cut(self._starts[rows], self._sizes[1]), axis=0)

    def __copy__(self) -> "Windows":
        other = object.__new__(Windows)
        vars(other).update(vars(self))
        return other

    def __reduce__(self) -> tuple[Any, ...]:
        """A few rows take only their own letters to another process."""
        length = self._sizes[1]
        letters = self._letters
        starts = self._starts[self._rows]
        if len(starts) * length < letters.size:
            letters = _holding(letters.cut(starts, length).tobytes())
            starts = np.arange(len(starts)) * length
        return Windows, (letters, starts, length), {"_order": self._order}
