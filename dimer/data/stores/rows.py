"""Examples that stay in a file or a sparse matrix, and are read a chunk at a time."""

import copy
import math
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import h5py
import numpy as np

from dimer.data.stores.zarr_store import StoreWatch
from dimer.errors import InputError
from dimer.files.guard import Watch
from dimer.files.storage import check_backed, read_array, understanding

CHUNK_VALUES = 2**22
IN_MEMORY_BYTES = 2**30
# Beginning a read takes as long as passing over this many values: h5py's, or anndata's sparse ones.
_WORTH_A_READ = 2**14
_WORTH_A_SPARSE_READ = 2**21


class StoredRows:
    """Chosen rows of an HDF5, zarr, mapped or sparse array, with its other axes in any order.

    Indexing along the first axis reads those rows. A file stays open, so saving another under its
    name does not change what is read. Once it is written over in place, reading is an error.
    """

    def __init__(self, source: Any, watch: Watch | StoreWatch | None = None) -> None:
        check_open(source)
        self._source = source
        self._watch = watch or _watch_over(source)
        self._sizes = tuple(map(int, source.shape))
        self.dtype = np.dtype(source.dtype)
        self.ndim = len(self._sizes)
        self._rows = np.arange(self._sizes[0] if self.ndim else 0)
        self._order = tuple(range(self.ndim))
        self._columns: np.ndarray | None = None

    @property
    def shape(self) -> tuple[int, ...]:
        """The number of rows, and the shape of one."""
        if self._columns is not None:
            return len(self._rows), len(self._columns)
        return (len(self._rows), *(self._sizes[axis] for axis in self._order[1:]))

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, key: Any) -> np.ndarray:
        if isinstance(key, tuple):
            block = self[key[0]]
            if block.ndim == self.ndim:
                return block[(slice(None), *key[1:])]
            return block[key[1:]]
        wanted = self._rows[key]
        rows, inverse = np.unique(wanted, return_inverse=True)
        check_open(self._source)
        if self._watch:
            # Reading a mapped file past its new end would kill the process.
            self._watch.check()
        block = self._read(rows)
        if self._watch:
            self._watch.check()
        block = block.transpose(self._order)
        return block if np.array_equal(wanted, rows) else block[inverse.reshape(np.shape(wanted))]

    def _read(self, rows: np.ndarray) -> np.ndarray:
        if hasattr(self._source, "toarray"):
            return self._narrowed(self._source[rows]).toarray()
        shape = self._sizes[1:] if self._columns is None else (len(self._columns),)
        block = np.empty((len(rows), *shape), self.dtype)
        # A read has a price, so one takes in the gaps that cost less, up to a chunk in all.
        size = math.prod(self._sizes[1:]) or 1
        bridged = _WORTH_A_SPARSE_READ if hasattr(self._source, "to_memory") else _WORTH_A_READ
        apart = (np.diff(rows, prepend=-2) - 1) * size > bridged
        apart |= np.diff(rows * size // CHUNK_VALUES, prepend=-1) > 0
        with understanding(self._watch.name if self._watch else "The file that holds X"):
            for start, stop in pairwise([*np.flatnonzero(apart), len(rows)]):
                run = self._source[int(rows[start]) : int(rows[stop - 1]) + 1]
                is_sparse = not isinstance(run, np.ndarray)
                if is_sparse:
                    run.check_format(full_check=True)
                if run.shape[0] > stop - start:
                    run = run[rows[start:stop] - rows[start]]
                run = self._narrowed(run)
                block[start:stop] = run.toarray() if is_sparse else run
        return block

    def _narrowed(self, block: Any) -> Any:
        return block if self._columns is None else block[:, self._columns]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self[:], dtype=dtype)

    def transpose(self, order: tuple[int, ...]) -> "StoredRows":
        """The same rows with their axes permuted, still unread."""
        other = copy.copy(self)
        other._order = tuple(self._order[axis] for axis in order)
        return other

    def subset(self, rows: np.ndarray) -> "StoredRows":
        """Some of the rows, still unread."""
        other = copy.copy(self)
        other._rows = self._rows[rows]
        return other

    def columns(self, columns: np.ndarray) -> "StoredRows":
        """Some of the columns of a table, still unread."""
        other = copy.copy(self)
        other._columns = columns if self._columns is None else self._columns[columns]
        return other

    def detached(self) -> "Rows":
        """The same rows, copied if their source can change unnoticed.

        That is so for a sparse matrix in memory, and for a file that is open for writing.
        """
        if hasattr(self._source, "toarray"):
            return StoredRows(self._narrowed(self._source[self._rows]))
        held = _in_hdf5(self._source)
        if held is None or held.file.mode == "r":
            return self
        if hasattr(self._source, "to_memory"):
            from scipy import sparse

            pieces = [sparse.csr_matrix(values) for _, values in chunks(self)]
            return StoredRows(sparse.vstack(pieces, "csr"))
        return self[:]


Rows = np.ndarray | StoredRows


def _in_hdf5(source: Any) -> h5py.HLObject | None:
    """The array itself, or the group behind anndata's sparse arrays on disk, if it is HDF5's."""
    held = getattr(source, "group", source)
    return held if isinstance(held, h5py.HLObject) else None


def check_open(source: Any) -> None:
    """Refuse an HDF5 array whose file has been closed."""
    held = _in_hdf5(source)
    if held is not None and not held.id.valid:
        raise InputError(
            "The HDF5 file that holds this array has been closed. Keep the file open while the "
            'data is in use, or read the array into memory first, as with file["X"][:].'
        )


def _watch_over(source: Any) -> Watch | None:
    """A watch over a file that the user opened to read. dimer's own files have theirs."""
    held = _in_hdf5(source)
    if held is None or (held.file.driver, held.file.mode) != ("sec2", "r"):
        return None
    return Watch(held.file.id.get_vfd_handle(), held.file.filename)


def sparse_rows(matrix: Any, lazy: bool | None = None) -> Rows:
    """A sparse matrix as an array, or left as it is if `lazy`: by default, above 1 GiB as one."""
    check_open(matrix)
    if lazy is None:
        lazy = math.prod(map(int, matrix.shape)) * matrix.dtype.itemsize > IN_MEMORY_BYTES
    if hasattr(matrix, "to_memory"):
        if lazy and matrix.format == "csr":
            return StoredRows(matrix)
        matrix = matrix.to_memory()
    return StoredRows(matrix.tocsr()) if lazy else matrix.toarray(order="C")


def subset(X: Rows, rows: np.ndarray) -> Rows:
    """The chosen rows, left on disk if that is where they are."""
    return X.subset(rows) if isinstance(X, StoredRows) else X[rows]


def chunks(X: Rows, copies: int = 1) -> Iterator[tuple[slice, np.ndarray]]:
    """Walk over the rows in pieces so small that `copies` of one fit, with each one's place."""
    step = max(1, CHUNK_VALUES // max(1, copies * math.prod(X.shape[1:])))
    for start in range(0, len(X), step):
        place = slice(start, min(start + step, len(X)))
        yield place, X[place]


def write_rows(group: h5py.Group, name: str, X: Rows) -> None:
    """Store rows without holding them all in memory."""
    target = group.create_dataset(name, shape=X.shape, dtype=X.dtype)
    for place, values in chunks(X):
        target[place] = values


def read_rows(source: h5py.Dataset, lazy: bool | None = None) -> Rows:
    """Stored rows, left on disk if `lazy`; by default, if they take more than 1 GiB."""
    check_backed(source)
    if lazy is None:
        lazy = source.nbytes > IN_MEMORY_BYTES
    return StoredRows(source) if lazy else read_array(source)
