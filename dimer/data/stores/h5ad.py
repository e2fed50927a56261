"""AnnData objects and their .h5ad files and zarr stores, as tables with a row for each cell."""

import warnings
from typing import Any

import h5py
import pandas as pd

from dimer.data.stores import zarr_store
from dimer.data.stores.rows import IN_MEMORY_BYTES, Rows, StoredRows, read_rows, sparse_rows
from dimer.errors import InputError, PathLike, listing, require
from dimer.files.storage import check_readable


def is_anndata(X: Any) -> bool:
    """Whether X is an AnnData or its `raw`, told without importing anndata."""
    return all(hasattr(type(X), name) for name in ("X", "obs_names", "var_names"))


def parts_of(adata: Any) -> tuple[Any, pd.Index, pd.Index, pd.DataFrame | None]:
    """An AnnData's X, the names of its rows and columns, and `obs` if that has columns."""
    X = adata.X
    if X is None:
        raise InputError(
            f"The AnnData has no X. Give one of its layers ({listing(adata.layers)}), as "
            "adata.to_df(layer)."
        )
    return _parts(X, getattr(adata, "obs", pd.DataFrame(index=adata.obs_names)), adata.var_names)


def _parts(X: Any, obs: pd.DataFrame, genes: pd.Index) -> Any:
    if not obs.index.is_unique:
        repeated = obs.index[obs.index.duplicated()].unique()
        raise InputError(
            f"The obs names {listing(repeated, 3)} stand more than once. "
            "Call obs_names_make_unique() on the AnnData."
        )
    return X, obs.index, genes, obs.copy() if obs.shape[1] else None


def is_h5ad(file: h5py.Group) -> bool:
    """Whether an HDF5 file is an AnnData's."""
    return "obs" in file and "var" in file


def read_h5ad(file: h5py.Group, name: PathLike, lazy: bool | None) -> Any:
    """As `parts_of`, for a file. Its layers, embeddings and `uns` are not read."""
    anndata = require("anndata", "anndata")
    _check_has_X(file, name)
    if file.visititems(_lacks_filter):
        # Importing it teaches HDF5 zstd, Blosc, LZ4 and others.
        require("hdf5plugin", "anndata")
    if not isinstance(file["obs"], h5py.Group):
        # The layout of anndata 0.6, as in scanpy's own examples, can only be read whole.
        _check_sizes(file)
        with warnings.catch_warnings(action="ignore"):
            X, *rest = parts_of(anndata.read_h5ad(file.id))
        if hasattr(X, "check_format"):
            X.check_format(full_check=True)
        return X, *rest
    return _read(anndata, file, lazy)


def read_zarr(path: PathLike, lazy: bool | None) -> Any:
    """As `read_h5ad`, for a zarr store."""
    anndata = require("anndata", "anndata")
    watch = zarr_store.StoreWatch(path)
    root = zarr_store.open_zarr(path)
    _check_has_X(root, path)
    return _read(anndata, root, lazy, watch)


def _check_has_X(root: Any, name: PathLike) -> None:
    if "X" not in root:
        raise InputError(f"{name} has no X. Open it with anndata, set its X, and save it again.")


def _lacks_filter(_: str, item: Any) -> bool | None:
    """True for an array that HDF5 cannot unpack yet, and else None, so that a visit goes on."""
    if not isinstance(item, h5py.Dataset):
        return None
    settings = item.id.get_create_plist()
    filters = [settings.get_filter(number)[0] for number in range(settings.get_nfilters())]
    return not all(map(h5py.h5z.filter_avail, filters)) or None


def _read(anndata: Any, root: Any, lazy: bool | None, watch: Any = None) -> Any:
    with warnings.catch_warnings(action="ignore", category=anndata.OldFormatWarning):
        obs = _element(anndata, root["obs"])
        var = _element(anndata, root["var"])
        stored = root["X"]
        shape = stored.shape if hasattr(stored, "shape") else stored.attrs["shape"]
        if tuple(shape) != (len(obs), len(var)):
            raise ValueError("X does not have a row for each obs and a column for each var")
        return _parts(_matrix(anndata, stored, lazy, watch), obs, var.index)


def _matrix(anndata: Any, stored: Any, lazy: bool | None, watch: Any) -> Rows:
    if isinstance(stored, h5py.Dataset):
        return read_rows(stored, lazy)
    dense = hasattr(stored, "shape")
    values = stored if dense else stored["data"]
    large = lazy or (lazy is None and values.nbytes > IN_MEMORY_BYTES)
    if dense:
        return StoredRows(stored, watch) if large else _element(anndata, stored)
    # Stored by column, no row can be had without reading them all.
    if large and stored.attrs.get("encoding-type") == "csr_matrix":
        return StoredRows(anndata.io.sparse_dataset(stored), watch)
    matrix = _element(anndata, stored)
    # SciPy trusts the indices, and would write outside the array.
    matrix.check_format(full_check=True)
    return sparse_rows(matrix, lazy)


def _element(anndata: Any, stored: Any) -> Any:
    if isinstance(stored, h5py.Group):
        _check_sizes(stored)
    elif isinstance(stored, h5py.Dataset):
        check_readable(stored)
    else:
        zarr_store.check_readable(stored)
    return anndata.io.read_elem(stored)


def _check_sizes(group: h5py.Group) -> None:
    group.visititems(lambda _, item: check_readable(item) if hasattr(item, "shape") else None)
