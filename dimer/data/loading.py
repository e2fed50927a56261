"""Datasets from files: dimer's own, and an AnnData's."""

from dimer.data.dataset import Dataset, as_dataset
from dimer.data.stores import h5ad, zarr_store
from dimer.errors import PathLike
from dimer.files import storage


def load_dataset(path: PathLike, y: str | None = None, *, lazy: bool | None = None) -> Dataset:
    """Open a dataset that `Dataset.save` wrote, or an AnnData's ``.h5ad`` file or zarr store.

    Parameters
    ----------
    path : path
    y : str, optional
        The column of `info` (for an AnnData, of `obs`) to take the labels from.
    lazy : bool, optional
        Leave X on disk and read it in chunks. By default, where X takes more than 1 GiB.

    Returns
    -------
    Dataset

    Examples
    --------
    >>> obs = pd.DataFrame({"type": ["T", "NK", "T"]})
    >>> Dataset(np.eye(3), info=obs).save("cells.h5")
    >>> load_dataset("cells.h5", y="type")
    Dataset of 3 examples (feature 3)
    labels: T (2), NK (1)
    """
    if zarr_store.is_zarr(path):
        with storage.understanding(path):
            X, ids, genes, obs = h5ad.read_zarr(path, lazy)
            return Dataset(X, y, ids=ids, axes={"feature": genes}, info=obs)
    # The file closes by itself once nothing refers to it, which a lazy X does.
    file = storage.open_hdf5(storage.existing_file(path), path)
    with storage.understanding(path):
        if h5ad.is_h5ad(file):
            X, ids, genes, obs = h5ad.read_h5ad(file, path, lazy)
            return Dataset(X, y, ids=ids, axes={"feature": genes}, info=obs)
        storage.check_format(file, "dataset", path)
        return as_dataset(Dataset.read(file, lazy), y)
