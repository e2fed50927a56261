"""Files written whole or not at all, and HDF5 that is read without trusting it."""

import json
import math
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import IO, Any

import h5py
import numpy as np

from dimer.errors import DimerError, FileError, InputError, PathLike
from dimer.files.failures import trying_to
from dimer.files.guard import Guarded
from dimer.files.pipes import is_stream, rereadable, streaming
from dimer.files.values import coded, decoded, dumps, loads

FORMAT_VERSION = 2
# Only a result of variants or in tiles has this version, which earlier releases would misread.
RESULT_VERSION = 3
MAX_ARRAY_BYTES = 16 * 2**30
MAX_OBJECTS = 200_000
# Deflate shrinks data 1,032 times at best, so a larger ratio is a size that no data backs.
_MAX_COMPRESSION = 1100
_LOADERS = {kind: f"load_{kind}" for kind in ("model", "dataset", "result", "rules")}


def replacing(path: PathLike) -> AbstractContextManager[IO[bytes]]:
    """A binary file that takes the place of `path` only once it is complete and on disk.

    A pipe or a device keeps its place, and is given the content.
    """
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"Expected the path of a file to write, not a {type(path).__name__}.")
    return streaming(path) if is_stream(path) else _renaming(path)


@contextmanager
def _renaming(path: PathLike) -> Iterator[IO[bytes]]:
    target = Path(os.path.realpath(path))
    draft = target.with_name(f".{target.name[:100]}.{secrets.token_hex(4)}.part")
    remedy = "Check that the folder exists, is writable and has room."
    try:
        with trying_to(f"write {path}", f"Any earlier file is unchanged. {remedy}"):
            with open(draft, "x+b") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            if target.is_file():
                shutil.copymode(target, draft)
            os.replace(draft, target)
    finally:
        if draft.exists():
            draft.unlink()


def existing_file(path: PathLike) -> Path:
    """`path`, once it is known to be a file that can be read; for a pipe, its copy."""
    source = rereadable(path)
    remedy = "Check that you may read it, and that no program, such as Excel, has it locked."
    with trying_to(f"open {path}", remedy if os.path.isfile(source) else "Check the path."):
        open(source, "rb").close()
    return Path(source)


@contextmanager
def understanding(name: PathLike) -> Iterator[None]:
    """Report whatever a damaged file provokes in its parser as an `InputError` naming it."""
    try:
        yield
    except DimerError:
        raise
    except MemoryError as error:
        raise InputError(
            f"Reading {name} needs more memory than is free. Give a smaller file, or the job more "
            "memory. If the file is small, it may declare a wrong size: copy or save it again."
        ) from error
    except Exception as error:
        raise InputError(
            f"{name} is damaged, cut short or of another format "
            f"({type(error).__name__}: {error}). Copy or save it again."
        ) from error


def open_hdf5(source: PathLike | IO[bytes], name: PathLike) -> h5py.File:
    """Open HDF5 for reading, refusing any link or storage that leads out of the file.

    Reading from it is an error once the file has been changed, or where HDF5 would hang.
    """
    if isinstance(source, str | os.PathLike):
        source = existing_file(source)
    with understanding(name):
        if isinstance(source, Path):
            _check_unlocked(source, name)
        file = h5py.File(Guarded(source, name), "r")
        try:
            _check_self_contained(file, name)
        except BaseException:
            file.close()
            raise
    return file


def _check_unlocked(path: Path, name: PathLike) -> None:
    """HDF5 asks for a file's lock only where it opens the file by name."""
    try:
        h5py.File(path, "r").close()
    except OSError as error:
        if isinstance(error, BlockingIOError) or "already open for write" in str(error):
            raise FileError(
                f"{name} is locked: another program has it open for writing. Close it there, or "
                "wait for that program to finish."
            ) from error


def _check_self_contained(file: h5py.File, name: PathLike) -> None:
    links: list[tuple[bytes, int]] = []

    def note(path: bytes, link: Any) -> bool | None:
        links.append((path, link.type))
        return len(links) > MAX_OBJECTS or None

    if file.id.links.visit(note, info=True):
        raise InputError(f"{name} holds more than {MAX_OBJECTS:,} objects, which is dimer's limit.")
    _check_types(file["/"])
    for path, link in links:
        outside = link not in (h5py.h5l.TYPE_HARD, h5py.h5l.TYPE_SOFT)
        if link == h5py.h5l.TYPE_HARD:
            item = file[path]
            _check_types(item)
            outside = isinstance(item, h5py.Dataset) and (item.is_virtual or bool(item.external))
        if outside:
            raise InputError(
                f"{name}: {path.decode(errors='replace')!r} points outside the file, and dimer "
                "does not follow it. Save the file again with its data inside."
            )


def _check_types(item: Any) -> None:
    """One wrong byte can turn the type of a text into a ragged type that crashes HDF5 if read."""
    holders = [h5py.h5a.open(item.id, index=n) for n in range(h5py.h5a.get_num_attrs(item.id))]
    for holder in [*holders, item.id] if isinstance(item, h5py.Dataset) else holders:
        if holder.get_type().get_class() == h5py.h5t.VLEN:
            raise TypeError(f"{item.name!r} holds a ragged list")


def check_backed(dataset: h5py.Dataset) -> None:
    """Refuse an array that declares far more data than its file holds."""
    declared = math.prod(dataset.shape) * dataset.dtype.itemsize
    if declared > 2**20 + _MAX_COMPRESSION * dataset.file.id.get_filesize():
        raise InputError(
            f"The array {dataset.name!r} declares the shape {dataset.shape}, far more than its "
            "file holds. The file is damaged: copy or save it again."
        )


def check_readable(dataset: h5py.Dataset) -> None:
    """Refuse an array that is too large to read whole."""
    check_backed(dataset)
    check_fits(f"The array {dataset.name!r}", dataset.nbytes)


def check_fits(name: str, size: int) -> None:
    """Refuse to read so many bytes into memory at once."""
    if size > MAX_ARRAY_BYTES:
        raise InputError(
            f"{name} takes {size / 2**30:,.0f} GiB; dimer reads at most "
            f"{MAX_ARRAY_BYTES // 2**30} GiB into memory at once."
        )


def read_array(dataset: h5py.Dataset) -> np.ndarray:
    """A whole HDF5 array, text as `str`, after its declared size is checked."""
    check_readable(dataset)
    if h5py.check_string_dtype(dataset.dtype):
        return np.asarray(dataset.asstr("utf-8")[()], dtype=object)
    # pandas takes only the machine's own byte order.
    return np.asarray(dataset[()], dataset.dtype.newbyteorder("="))


@contextmanager
def writing(path: PathLike, kind: str) -> Iterator[h5py.File]:
    """A new file of dimer's own, marked as a "model", "dataset", "result" or "rules"."""
    with replacing(path) as raw, h5py.File(raw, "w") as file:
        file.attrs["format"] = f"dimer.{kind}"
        file.attrs["version"] = FORMAT_VERSION
        yield file


def stored_kind(file: h5py.Group) -> str | None:
    """The kind with which `writing` marked the file; None for other HDF5."""
    mark = file.attrs.get("format", "")
    mark = mark.decode() if isinstance(mark, bytes) else str(mark)
    return next((kind for kind in _LOADERS if mark == f"dimer.{kind}"), None)


def check_format(file: h5py.Group, kind: str, name: PathLike) -> None:
    """Refuse a file of another kind, or of a later format version."""
    found = stored_kind(file)
    if found is None:
        raise InputError(f"{name} is HDF5 but not a dimer {kind}. Give a file from `.save(path)`.")
    if found != kind:
        held, wanted = (word if word == "rules" else f"a {word}" for word in (found, kind))
        raise InputError(f"{name} holds {held}, not {wanted}. Use dimer.{_LOADERS[found]}.")
    version = int(file.attrs["version"])
    latest = RESULT_VERSION if kind == "result" else FORMAT_VERSION
    if version > latest:
        raise InputError(
            f"{name} has format version {version}, and this dimer reads up to {latest}. "
            "Upgrade dimer to open it."
        )


def to_json(value: Any) -> str:
    """JSON for settings and labels, with NumPy's scalars and arrays as plain values."""
    return json.dumps(value, default=lambda v: v.tolist() if hasattr(v, "tolist") else str(v))


def write_column(group: h5py.Group, name: str, values: Any) -> None:
    """Store a 1-D array of numbers, of text, or of mixed values (each as JSON).

    Dates, categories and nullable values are stored as codes, with their distinct values and type.
    """
    parts = coded(values)
    if parts is not None:
        column = group.create_group(name)
        column.attrs["type"] = parts.type_name
        column["codes"] = parts.codes
        write_column(column, "values", parts.distinct)
        return
    values = np.asarray(values)
    if values.dtype.kind in "biuf":
        group[name] = values
        return
    items = values.tolist()
    plain = all(isinstance(item, str) and "\0" not in item for item in items)
    text = np.array(items if plain else [dumps(item) for item in items], dtype=object)
    group.create_dataset(name, data=text, dtype=h5py.string_dtype()).attrs["json"] = not plain


def read_column(dataset: h5py.Dataset | h5py.Group) -> Any:
    """The inverse of `write_column`: an array of NumPy's or, for coded values, of pandas'."""
    if isinstance(dataset, h5py.Group):
        codes = read_array(dataset["codes"])
        distinct = read_column(dataset["values"])
        return decoded(dataset.attrs["type"], codes, distinct)
    values = read_array(dataset)
    if not dataset.attrs.get("json", False):
        return values
    items = (tuple(v) if isinstance(v, list) else v for v in map(loads, values))
    return np.fromiter(items, dtype=object, count=len(values))


def write_columns(parent: h5py.Group, name: str, columns: Any) -> None:
    """Store a dict or DataFrame by column number, since a name may hold any character."""
    group = parent.create_group(name)
    write_column(group, "names", np.fromiter(columns.keys(), dtype=object))
    for number, (_, values) in enumerate(columns.items()):
        write_column(group, str(number), values)


def read_columns(group: h5py.Group) -> dict[Any, Any]:
    """The inverse of `write_columns`."""
    return {name: read_column(group[str(n)]) for n, name in enumerate(read_column(group["names"]))}
