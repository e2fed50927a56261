"""Examples with their labels, ids and named axes."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import h5py
import numpy as np
import pandas as pd

from dimer.data import labels
from dimer.data.arguments import SAME, as_ids, as_mean, as_rows, check_complete, joined, per_example
from dimer.data.axes import Axes, coordinates_of, kind_of, make_axes, with_letters_of
from dimer.data.control import control_rows
from dimer.data.labels import is_continuous
from dimer.data.means import Mean
from dimer.data.stores import h5ad, hdf5
from dimer.data.stores.rows import chunks, subset
from dimer.errors import InputError, PathLike, listing
from dimer.files import storage


class Dataset:
    """Examples with their labels, ids and named axes.

    Parameters
    ----------
    X : array, DataFrame, AnnData, sparse matrix or h5py.Dataset, shape (examples, ...)
        A DataFrame's index gives the ids, and its columns the axis ``feature``; an AnnData's
        `obs_names` and `var_names` do the same, and its `obs` is `info`. An HDF5 array, or a
        sparse matrix of more than 1 GiB when dense, is left as it is and read in chunks.
    y : array or Series, shape (examples,), or str, optional
        Labels, or the column of `info` that holds them. A Series is joined to the ids, where X
        has any. Numbers in a categorical column name groups. In a table, or where y names a
        column, examples without a label are left out with a warning, and listed in `dropped`.
    ids : array, shape (examples,), optional
        Distinct names for the examples; by default their row numbers.
    axes : list of names, or dict of name to coordinates, optional
        One for each axis after the first. ``track`` with ``offset`` marks genomic signal,
        ``position`` with ``base`` DNA, and ``row`` with ``col`` images.
    info : DataFrame, optional
        One row for each example, such as a gene's ``chrom``, ``tss`` and ``strand``.
    dropped : DataFrame, optional
        What was left out while the dataset was built, and why.
    attrs : dict, optional
        Plain settings to store with the data, such as ``bin_size``.
    whole_mean : array of one input's shape, optional
        The mean input of the dataset that these examples were chosen from. Slicing sets it.

    Examples
    --------
    >>> data = Dataset(np.zeros((3, 2, 5)), ["a", "b", "a"], axes=["track", "offset"])
    >>> data[data.y == "a"].transpose("offset", "track").X.shape
    (2, 5, 2)
    """

    def __init__(
        self,
        X: Any,
        y: Any = None,
        *,
        ids: Any = None,
        axes: Mapping[str, Any] | Sequence[str] | None = None,
        info: pd.DataFrame | None = None,
        dropped: pd.DataFrame | None = None,
        attrs: Mapping[str, Any] | None = None,
        whole_mean: Any = None,
    ) -> None:
        if h5ad.is_anndata(X):
            X, names, genes, obs = h5ad.parts_of(X)
            ids = names if ids is None else ids
            info = obs if info is None else info
            axes = axes or {"feature": genes}
        named = isinstance(y, str)
        if named:
            y = labels.named_labels(info, y)
        if isinstance(X, pd.DataFrame):
            ids = X.index if ids is None else ids
            axes = axes or {"feature": X.columns}
        self.X = as_rows(X)
        self.ids = np.arange(len(self)) if ids is None else as_ids(ids, self.X)
        given = y
        if isinstance(y, pd.Series) and ids is not None:
            y = joined(y, pd.Index(self.ids))
        self.y = None if y is None else per_example("y", y, self.X)
        self.axes = make_axes(self.X, axes)
        if info is not None and len(info) != len(self):
            raise InputError(f"info has {len(info)} rows and X {len(self)}. Give one per example.")
        self.info = None if info is None else info.set_axis(pd.Index(self.ids))
        self.dropped = dropped
        self.attrs = dict(attrs or {})
        self._whole = None if whole_mean is None else as_mean(whole_mean, self.X.shape[1:])
        self._own_mean: Mean | None = None
        if self.y is not None:
            if named or self.kind == "table":
                self._drop_unlabelled(self.y)
            check_complete("y", self.y)
            self.y = labels.keep_type(self.y, given)

    def _drop_unlabelled(self, y: np.ndarray) -> None:
        missing = pd.isna(y)
        if not missing.any():
            return
        report = labels.report_unlabelled(self.ids, missing)
        self.dropped = pd.concat([self.dropped, report], ignore_index=True)
        rows = np.flatnonzero(~missing)
        self.X = subset(self.X, rows)
        self.y = y[rows]
        self.ids = self.ids[rows]
        if self.info is not None:
            self.info = self.info.iloc[rows]

    @property
    def whole_mean(self) -> np.ndarray | None:
        """For a slice of tracks or of a table, the mean input of what it was sliced from.

        It has one input's shape, and leaves out examples with NaN. Any other dataset has None.

        Returns
        -------
        array or None

        Examples
        --------
        >>> Dataset([[1.0, 0.0], [3.0, 8.0]])[:1].whole_mean
        array([2., 4.])
        """
        return None if self._whole is None else self._whole.value()

    @property
    def control_mean(self) -> np.ndarray | None:
        """For a slice of tracks, the mean of the ``unchanged`` genes of what it was sliced from.

        Returns
        -------
        array or None
            It has one input's shape. A dataset that is no slice, or had no such genes, has None.

        Examples
        --------
        >>> data = Dataset([[[5.0]], [[1.0]]], ["induced", "unchanged"], axes=["track", "offset"])
        >>> data[:1].control_mean
        array([[1.]])
        """
        return None if self._whole is None else self._whole.control()

    @property
    def kind(self) -> str:
        """What the axes say that the data is: "dna", "tracks", "image" or "table".

        Returns
        -------
        str

        Examples
        --------
        >>> Dataset(np.zeros((3, 2, 5)), axes=["track", "offset"]).kind
        'tracks'
        """
        return kind_of(self.axes)

    def __len__(self) -> int:
        return len(self.X)

    def __getitem__(self, key: Any) -> "Dataset":
        """The examples chosen by a boolean mask, a slice or row numbers.

        Parameters
        ----------
        key : boolean mask, slice or row numbers
            A boolean Series is joined to the ids.

        Returns
        -------
        Dataset

        Examples
        --------
        >>> data = Dataset(np.eye(3), ["a", "b", "a"])
        >>> data[data.y == "a"].ids.tolist()
        [0, 2]
        """
        if isinstance(key, pd.Series) and key.dtype == bool:
            try:
                key = joined(key, pd.Index(self.ids))
            except InputError as error:
                raise InputError(
                    f"The mask has {len(key):,} rows, which are not the {len(self):,} examples in "
                    "their order. To choose by a table that is sorted, or that has a row for each "
                    "output, use np.isin(data.ids, table['example'][mask])."
                ) from error
        try:
            rows = np.atleast_1d(np.arange(len(self))[key])
        except IndexError as error:
            raise InputError(
                f"Cannot choose from {len(self):,} examples: {error}. Use a boolean mask of that "
                "length, a slice or row numbers; for ids, np.isin(data.ids, wanted)."
            ) from error
        part = self.replace(
            X=subset(self.X, rows),
            y=None if self.y is None else self.y[rows],
            ids=self.ids[rows],
            info=None if self.info is None else self.info.iloc[rows],
        )
        part._whole = self._whole
        if self._whole is None and self.kind in ("tracks", "table"):
            self._own_mean = Mean.of(self.X, self._own_mean, control_rows(self))
            part._whole = self._own_mean
        return part

    def __iter__(self) -> Any:
        raise TypeError("A Dataset is not iterable. Use its .X, .y and .ids.")

    def replace(
        self,
        *,
        X: Any = SAME,
        y: Any = SAME,
        ids: Any = SAME,
        axes: Any = SAME,
        info: Any = SAME,
        dropped: Any = SAME,
        attrs: Any = SAME,
        whole_mean: Any = SAME,
    ) -> "Dataset":
        """A dataset like this one, with some of the constructor's arguments changed.

        A new X forgets `whole_mean`, which need not fit it.

        Parameters
        ----------
        X, y, ids, axes, info, dropped, attrs, whole_mean : optional
            As for `Dataset`. What is left out stays the same, and None takes it away.

        Returns
        -------
        Dataset
            It shares what was not changed with this one.

        Examples
        --------
        >>> Dataset(np.eye(2), ["a", "b"]).replace(y=["T", "NK"]).y.tolist()
        ['T', 'NK']
        """
        data = Dataset(
            X=self.X if X is SAME else X,
            y=self.y if y is SAME else y,
            ids=self.ids if ids is SAME else ids,
            axes=self.axes if axes is SAME else axes,
            info=self.info if info is SAME else info,
            dropped=self.dropped if dropped is SAME else dropped,
            attrs=self.attrs if attrs is SAME else attrs,
            whole_mean=None if whole_mean is SAME else whole_mean,
        )
        if (X is SAME or X is self.X) and whole_mean is SAME:
            data._whole = self._whole
            data._own_mean = self._own_mean if len(data) == len(self) else None
        return data

    def transpose(self, *names: str) -> "Dataset":
        """The same data with the axes of each example in the order named.

        Parameters
        ----------
        *names : str
            Each axis's name, once.

        Returns
        -------
        Dataset

        Examples
        --------
        >>> data = Dataset(np.zeros((3, 2, 5)), axes=["track", "offset"])
        >>> data.transpose("offset", "track").X.shape
        (3, 5, 2)
        """
        if sorted(names, key=str) != sorted(self.axes):
            raise InputError(
                f"transpose got {listing(names)}. Name each of {listing(self.axes)} once."
            )
        order = (0, *(list(self.axes).index(name) + 1 for name in names))
        data = self.replace(X=self.X.transpose(order), axes={n: self.axes[n] for n in names})
        if self._whole is not None:
            data._whole = self._whole.transpose([axis - 1 for axis in order[1:]])
        return data

    def check_finite(self, values: np.ndarray, rows: Any) -> None:
        """Refuse NaN and infinity in `values`, which are the given rows of X.

        Parameters
        ----------
        values : array, shape (rows, ...)
        rows : slice or row numbers
            Where the values are in X, so that the error can name the example.

        Returns
        -------
        None

        Examples
        --------
        >>> data = Dataset([[1.0, np.nan]], ids=["cell"])
        >>> data.check_finite(data.X, [0])
        Traceback (most recent call last):
        dimer.errors.InputError: X holds nan in example 'cell' at feature 1. Fill in ...
        """
        if values.dtype.kind != "f":
            return
        finite = np.isfinite(values)
        if finite.all():
            return
        row, place = divmod(int(finite.argmin()), values[0].size)
        where = coordinates_of(self.axes, np.array([place]))
        raise InputError(
            f"X holds {values[row].flat[place]} in example {listing(self.ids[rows][[row]])} at "
            f"{', '.join(f'{name} {listing(value)}' for name, value in where.items())}. "
            "Fill in such values or leave the example out."
        )

    def save(self, path: PathLike) -> None:
        """Write the dataset as HDF5, whole or not at all.

        Parameters
        ----------
        path : path
            The file to write, which `load_dataset` opens.

        Returns
        -------
        None

        Examples
        --------
        >>> Dataset(np.eye(2), ["a", "b"]).save("data.h5")
        >>> dimer.load_dataset("data.h5").y.tolist()
        ['a', 'b']
        """
        with storage.writing(path, "dataset") as file:
            self.write(file)

    def write(self, group: h5py.Group) -> None:
        """Write the dataset into an open HDF5 group.

        Parameters
        ----------
        group : h5py.Group
            An empty one, in a file that is open for writing.

        Returns
        -------
        None

        Examples
        --------
        >>> with h5py.File("study.h5", "w") as file:
        ...     Dataset(np.eye(2)).write(file.create_group("cells"))
        ...     list(file["cells"])
        ['X', 'axes', 'ids']
        """
        hdf5.write_dataset(group, self, self._whole)

    @classmethod
    def read(cls, group: h5py.Group, lazy: bool | None = None) -> "Dataset":
        """The inverse of `write`.

        Parameters
        ----------
        group : h5py.Group
        lazy : bool, optional
            As for `load_dataset`. The file must then stay open.

        Returns
        -------
        Dataset

        Examples
        --------
        >>> with h5py.File("study.h5", "w") as file:
        ...     Dataset(np.eye(2)).write(file)
        ...     Dataset.read(file)
        Dataset of 2 examples (feature 2)
        """
        data = cls(**hdf5.read_arguments(group, lazy))
        data._whole = hdf5.read_mean(group, data.X.shape[1:])
        return data

    def __repr__(self) -> str:
        sizes = " × ".join(f"{name} {len(values):,}" for name, values in self.axes.items())
        text = f"Dataset of {len(self):,} examples ({sizes})"
        if self.y is not None and is_continuous(self.y):
            text += f"\nlabels: numbers from {self.y.min():.4g} to {self.y.max():.4g}"
        elif self.y is not None:
            counts = pd.Series(self.y).value_counts()
            shown = ", ".join(f"{label} ({n:,})" for label, n in counts.head(10).items())
            text += f"\nlabels: {shown}{', …' if len(counts) > 10 else ''}"
        if self.dropped is not None and len(self.dropped):
            text += f"\ndropped: {len(self.dropped):,} (see .dropped)"
        return text


def as_dataset(X: Any, y: Any = None, like: Axes | None = None) -> Dataset:
    """What a public function was given as (X, y), as one dataset.

    A plain array of sequences has the letters of `like`, the axes of the model that takes it.
    """
    if isinstance(X, Dataset):
        return X if y is None else X.replace(y=y)
    data = Dataset(X, y)
    data.axes = with_letters_of(data.axes, like)
    return data


def size_of_mean(data: Dataset) -> int | None:
    """The number of examples behind the data's `whole_mean`, if known, or else behind its own."""
    return len(data) if data._whole is None else data._whole.size


def finite_chunks(data: Dataset, copies: int = 1) -> Iterator[tuple[slice, np.ndarray]]:
    """Walk over X in pieces of bounded size, refusing NaN and infinity."""
    for place, values in chunks(data.X, copies):
        data.check_finite(values, place)
        yield place, values
