"""Pipes and devices, which can be read only once and must never be replaced."""

import os
import shutil
import stat
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from dimer.errors import InputError, PathLike
from dimer.files.failures import trying_to

MAX_PIPED = 2**37
_PIECE = 2**20
_DESCRIPTORS = ("/dev/fd/", "/dev/std", "/proc/self/fd/")
# Each pipe's copy. It is deleted when the pipe is read anew, or at exit.
_copies: dict[tuple[int, ...], IO[bytes]] = {}
_once = ContextVar("once", default=False)


@dataclass(frozen=True)
class _Copy:
    """Opens as the copy of a pipe, in worker processes too, and prints as the pipe's own name."""

    name: str
    copy: str

    def __fspath__(self) -> str:
        return self.copy

    def __str__(self) -> str:
        return self.name


def rereadable(path: PathLike) -> PathLike:
    """`path` itself, or for a pipe such as ``<(zcat …)`` a temporary copy of all that it holds.

    A reader that opens its file more than once calls this first, and passes the answer on.
    """
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"Expected the path of a file, not a {type(path).__name__}.")
    if not os.path.exists(path) or not stat.S_ISFIFO(os.stat(path).st_mode):
        return path
    # A drained descriptor stays empty, whereas a named pipe can be given new content.
    if not (is_descriptor(path) or _once.get()) or _identity(path) not in _copies:
        copy = _drained(path)
        _copies[_identity(path)] = copy
    return _Copy(str(path), _copies[_identity(path)].name)


@contextmanager
def read_once() -> Iterator[None]:
    """Within this, a named pipe is drained once, however many readers look at it."""
    token = _once.set(True)
    try:
        yield
    finally:
        _once.reset(token)
        _copies.clear()


def is_descriptor(path: PathLike) -> bool:
    """Whether `path` stands for something that is open already, as /dev/stdout does."""
    return os.path.abspath(path).startswith(_DESCRIPTORS)


def _identity(path: PathLike) -> tuple[int, ...]:
    """What tells a pipe from the others. A closed one's number can be used again."""
    found = os.stat(path)
    if is_descriptor(path):
        return found.st_dev, found.st_ino, found.st_mtime_ns
    return found.st_dev, found.st_ino


def _drained(path: PathLike) -> IO[bytes]:
    remedy = "Give a file instead, or set TMPDIR to a folder with room."
    with trying_to(f"copy the pipe {path} to {tempfile.gettempdir()}", remedy):
        # The name's ending can say what the file is.
        copy = tempfile.NamedTemporaryFile(prefix="dimer-", suffix=f"-{Path(path).name[-100:]}")  # noqa: SIM115
        with open(path, "rb") as pipe:
            while piece := pipe.read(_PIECE):
                copy.write(piece)
                if copy.tell() > MAX_PIPED:
                    copy.close()
                    raise InputError(
                        f"{path} gives more than {MAX_PIPED // 2**30} GiB, which is dimer's limit "
                        "for a pipe. Write it to a file first."
                    )
        copy.flush()
    return copy


def is_stream(path: PathLike) -> bool:
    """Whether `path` is a pipe, a device or an open descriptor, to be written into as it is."""
    special = os.path.exists(path) and not (os.path.isfile(path) or os.path.isdir(path))
    return special or is_descriptor(path)


@contextmanager
def streaming(path: PathLike) -> Iterator[IO[bytes]]:
    """A binary file whose content goes into the pipe or device `path`, once it is complete."""
    with (
        trying_to(f"write into {path}", "Check what reads from it."),
        tempfile.TemporaryFile() as draft,
    ):
        yield draft
        draft.seek(0)
        # Appending keeps what a redirected standard output already holds.
        with open(path, "ab") as stream:
            shutil.copyfileobj(draft, stream, _PIECE)
