"""An AnnData that `write_zarr` saved, read without trusting it."""

import math
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from dimer.errors import FileError, InputError, PathLike, listing, require
from dimer.files.storage import check_fits

_MARKS = ("zarr.json", ".zgroup")
# Codecs that only unpack bytes. Zarr knows others, such as pickle, which runs code.
_CODECS = {
    *("blosc", "bz2", "gzip", "lz4", "lzma", "zlib", "zstd"),
    *("bytes", "delta", "shuffle", "transpose", "vlen-bytes", "vlen-utf8"),
    *("adler32", "crc32", "crc32c", "fletcher32", "sharding_indexed"),
}
# Zarr stores no chunk that holds only zeros, so an array may declare far more than is stored. But
# each cell and each gene has a name of its own, and no gene of a cell is listed twice.
_MOST_VALUES_A_BYTE = 2**12


def is_zarr(path: Any) -> bool:
    """Whether the path is the folder of a zarr store."""
    if not isinstance(path, str | os.PathLike):
        return False
    return any(os.path.isfile(os.path.join(path, mark)) for mark in _MARKS)


def open_zarr(path: PathLike) -> Any:
    """The store's root group, once its X, obs and var are known to be safe to read."""
    zarr = require("zarr", "anndata")
    # A summary of the metadata could differ from the arrays' own, which is what is checked.
    root = zarr.open_group(Path(path).absolute(), mode="r", use_consolidated=False)
    if "obs" not in root or "var" not in root:
        raise InputError(
            f"{path} is a zarr store, but has no obs and var. Give one that an AnnData's "
            "write_zarr made, or the folder of one table inside a larger store."
        )
    parts = [root[name] for name in ("X", "obs", "var") if name in root]
    arrays = [array for part in parts for array in _arrays(part)]
    stored = sum(array.nbytes_stored() for array in arrays)
    for array in arrays:
        _check_codecs(array, path)
        values = math.prod(array.shape) if array.path != "X" else max(array.shape)
        if max(values, math.prod(array.chunks)) > 2**26 + _MOST_VALUES_A_BYTE * stored:
            raise ValueError(f"{array.path!r} declares far more values than the store holds")
    return root


def _arrays(part: Any) -> list[Any]:
    """The array itself, or all arrays in a group."""
    if hasattr(part, "shape"):
        return [part]
    return [member for _, member in part.members(max_depth=None) if hasattr(member, "shape")]


def _check_codecs(array: Any, path: PathLike) -> None:
    metadata = array.metadata.to_dict()
    chain = [metadata.get(key) for key in ("codecs", "filters", "compressor")]
    unknown = {name.removeprefix("numcodecs.") for name in _codec_names(chain)} - _CODECS
    if unknown:
        raise InputError(
            f"{path}: {array.path!r} is stored with the codec {listing(sorted(unknown))}, which "
            "dimer does not use, since a codec can run code. Save it with write_zarr's defaults."
        )


def _codec_names(settings: Any) -> Iterator[str]:
    """The names of all codecs in these settings. One codec may hold others."""
    if isinstance(settings, dict):
        yield from (settings[key] for key in ("id", "name") if isinstance(settings.get(key), str))
        settings = list(settings.values())
    if isinstance(settings, list | tuple):
        for item in settings:
            yield from _codec_names(item)


def check_readable(part: Any) -> None:
    """Refuse an array, or a group of arrays, that is too large to read whole."""
    check_fits(repr(part.path), sum(array.nbytes for array in _arrays(part)))


class StoreWatch:
    """Notices that a store has been saved again while its X is still being read."""

    def __init__(self, path: PathLike) -> None:
        self.name = str(path)
        self._folder = Path(path).absolute() / "X"
        self._seen = self._state()

    def _state(self) -> tuple[int, int] | None:
        if not self._folder.exists():
            return None
        status = self._folder.stat()
        return status.st_ino, status.st_mtime_ns

    def check(self) -> None:
        """Refuse what was just read, if the store is no longer what it was."""
        if self._state() != self._seen:
            raise FileError(
                f"{self.name} has changed since it was opened, and its examples are still being "
                "read from it. Open it again."
            )
