"""The files that the command line takes as DATA, each known by its content."""

import os
import zipfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pandas as pd

import dimer
from dimer.data.axes import Axes, with_letters_of
from dimer.data.dataset import Dataset
from dimer.data.loading import load_dataset
from dimer.data.stores.rows import IN_MEMORY_BYTES, StoredRows
from dimer.data.stores.zarr_store import is_zarr
from dimer.errors import InputError, PathLike, listing
from dimer.files import storage, text
from dimer.files.cells import find_column, numbers, spelling
from dimer.files.decoding import WORKBOOKS, suffix_of
from dimer.files.guard import Watch
from dimer.files.pipes import rereadable

_LABELS = ("label", "labels", "class", "target", "y")
_IDS = ("id", "sample_id", "gene_id", "sample", "gene", "example", "name", "barcode")
_SEQUENCES = ("sequence", "seq")
_OPTIONS = {
    "hdf5": ("label_column",),
    "numpy": ("label_column",),
    "fasta": ("length", "alphabet"),
    "table": ("label_column", "id_column", "ignore", "transpose", "length", "alphabet"),
}
_FIGURE = r"\W*\d[\d\W]*([eE][-+]?\d+)?"
_SLIP_ROWS = 2
# What R and `reset_index` call the row numbers of a table that was saved with them.
_ROW_NUMBERS = ("X", "index")


@dataclass(frozen=True)
class Reading:
    """The options that say how to read DATA."""

    label_column: str | None = None
    label_file: str | None = None
    id_column: str | None = None
    ignore: Sequence[str] = ()
    transpose: bool = False
    axes: Sequence[str] | None = None
    length: int | None = None
    alphabet: str | None = None
    genome: str | None = None
    negatives: int = 0


def read_data(sources: Sequence[str], how: Reading, like: Axes | None = None) -> Dataset:
    """The examples in one file, or in a file of sequences or peaks for each label.

    A plain array of sequences has the letters of `like`, the axes of the model that takes it.
    """
    if len(sources) > 1 or is_named(sources[0]):
        if not all(map(is_named, sources)):
            raise InputError(
                f"DATA is {listing(sources)}. Give one file, or LABEL=FASTA for each label."
            )
        data = _sequences(named_files(sources), how)
    elif how.genome:
        data = _sequences(sources[0], how)
    else:
        kind = format_of(sources[0])
        data = _READERS[kind](rereadable(sources[0]), how)
        if kind == "numpy":
            data.axes = with_letters_of(data.axes, like)
    if how.label_file:
        data = data.replace(y=read_labels(how.label_file, how.label_column, data))
    if how.negatives:
        from dimer.genomics.sequences.sequences import with_shuffles

        data = with_shuffles(data, how.negatives)
    return data.transpose(*how.axes) if how.axes else data


def check_reading(sources: Sequence[str], how: Reading) -> None:
    """Refuse an option that would have no effect on this DATA."""
    named = any(map(is_named, sources))
    usable = {"axes", "genome", "negatives"}
    if not named:
        usable.add("label_file")
    if named or how.genome:
        usable.update(_OPTIONS["fasta"])
    else:
        usable.update(_OPTIONS.get(format_of(sources[0]), ()))
    if how.label_file:
        usable.add("label_column")
    for name, value in vars(how).items():
        if value and name not in usable:
            raise InputError(f"{name}= does not apply to a file like {sources[0]}. Leave it out.")


def is_named(source: str) -> bool:
    """Whether an argument is NAME=FILE, and not a path that happens to hold a "="."""
    name, sign, _ = source.partition("=")
    return bool(name and sign) and os.sep not in name and not os.path.exists(source)


def named_files(sources: Sequence[str]) -> dict[str, str]:
    """Each NAME=FILE, or FILE under its own name without the suffix."""
    files = {}
    for source in sources:
        stem = Path(source).name
        stem = stem[: stem.lower().rfind(suffix_of(stem))] or stem
        name, path = source.split("=", 1) if is_named(source) else (stem, source)
        if name in files:
            raise InputError(
                f"Several files are called {name!r}. Give each a name of its own, as NAME=FILE."
            )
        files[name] = os.path.expanduser(path)
    return files


def format_of(path: PathLike) -> str:
    """One of the keys of `_READERS`."""
    if is_zarr(path):
        return "hdf5"
    source = rereadable(path)
    with open(storage.existing_file(source), "rb") as file:
        start = file.read(6)
    if suffix_of(path) in WORKBOOKS:
        return "table"
    if start.startswith((b"\x93NUMPY", b"PK\x03\x04")):
        return "numpy"
    if h5py.is_hdf5(source):
        return "hdf5"
    lines = (line.lstrip() for _, line in text.lines(source))
    first = next((line for line in lines if line[0] not in "#;"), "")
    if first.startswith(">"):
        return "fasta"
    if first.startswith("@{"):
        return "matrix"
    return "table"


def read_arrays(path: PathLike) -> dict[str, np.ndarray]:
    """The arrays of a .npz by name, or that of a .npy as "X". Nothing is unpickled."""
    path = rereadable(path)
    with storage.understanding(path):
        if zipfile.is_zipfile(path):
            _check_archive(path)
        try:
            loaded = np.load(os.fspath(path), mmap_mode="r", allow_pickle=False)
            if isinstance(loaded, np.ndarray):
                return {"X": loaded}
            with loaded:
                return dict(loaded)
        except ValueError as error:
            if "object" not in str(error).lower():
                raise
            raise InputError(
                f"{path} holds Python objects, and loading those can run any code. Save numbers "
                "and text alone, as in np.savez(path, X=X, y=np.asarray(y, str))."
            ) from error


def _check_archive(path: PathLike) -> None:
    with zipfile.ZipFile(path) as archive:
        members = archive.infolist()
    if not all(member.filename.endswith(".npy") for member in members):
        raise InputError(
            f"{path} is a zip file, but not a .npz. A workbook's name must end in .xlsx."
        )
    if sum(member.file_size for member in members) > storage.MAX_ARRAY_BYTES:
        raise InputError(
            f"{path} unpacks to more than {storage.MAX_ARRAY_BYTES // 2**30} GiB, which is dimer's "
            "limit. Save X as .npy or as a dimer dataset, which are read in chunks."
        )


def _sequences(source: Any, how: Reading, labels: Any = None) -> Dataset:
    return dimer.genomics.read_sequences(
        source, labels, genome=how.genome, length=how.length, alphabet=how.alphabet or "dna"
    )


def _from_arrays(path: PathLike, how: Reading) -> Dataset:
    arrays = read_arrays(path)
    names = ("X", *arrays) if len(arrays) == 1 else ("X",)
    inputs = find_column(arrays, *names)
    if inputs is None:
        raise InputError(
            f"{path} holds the arrays {listing(arrays)}. Call the examples X and their labels y, "
            "as in np.savez(path, X=X, y=y)."
        )
    labels = None if how.label_file else _column(arrays, how.label_column, _LABELS, path)
    y = None if labels is None else arrays[labels]
    return Dataset(_unmapped(arrays[inputs], path), y, ids=arrays.get("ids"), axes=how.axes)


def _unmapped(X: np.ndarray, path: PathLike) -> Any:
    """A mapped array would change with its file: a copy or, if it is large, watched rows."""
    if not isinstance(X, np.memmap):
        return X
    with open(path, "rb") as file:
        watch = Watch(file.fileno(), path)
    return StoredRows(X, watch) if X.nbytes > IN_MEMORY_BYTES else np.array(X)


def _from_hdf5(path: PathLike, how: Reading) -> Dataset:
    """A dataset of dimer's, or an AnnData whose labels are a column of `obs`."""
    data = load_dataset(path)
    if how.label_file or (data.y is not None and how.label_column is None):
        return data
    obs = () if data.info is None else data.info
    column = _column(obs, how.label_column, _LABELS, path)
    return data if column is None else data.replace(y=column)


def _from_table(path: PathLike, how: Reading) -> Dataset:
    # The copy gathers the columns into a few blocks, without which a wide table is slow to change.
    table = text.read_table(path).copy()
    table = table.drop(columns=[_column(table, name, (), path) for name in how.ignore])
    labelled = not (how.label_file or how.transpose)
    column = _column(table, how.label_column, _LABELS, path) if labelled else None
    labels = None if column is None else _complete(table.pop(column), path)
    table = _with_ids(table, how.id_column, path)
    sequences = find_column(table, *_SEQUENCES)
    if sequences is not None and table[sequences].dtype.kind not in "iuf":
        return _sequences(table[sequences], how, labels)
    for name in [name for name, kind in table.dtypes.items() if kind.kind not in "iuf"]:
        if not _has_numbers(table[name]):
            raise InputError(
                f"{path}: the column {name!r} holds text, such as {table[name].iloc[0][:40]!r}. "
                "Name it with --label-column, --id-column or --ignore."
            )
        table[name] = numbers(table[name], path)
    return Dataset(table.T if how.transpose else table, labels)


def _column(table: Any, given: str | None, usual: Sequence[str], path: PathLike) -> Any:
    """The column that the user named, which must exist; else one of the usual ones, if any."""
    found = find_column(table, *(usual if given is None else [given]))
    if found is None and given is not None:
        raise InputError(f"{path} has no {given!r}. Choose among {listing(table, 12)}.")
    return found


def _has_numbers(column: pd.Series) -> bool:
    """Whether a column is meant as numbers, even if some cells are misspelled."""
    return column.dtype.kind in "iuf" or column.str.fullmatch(_FIGURE).mean() >= 0.5


def _with_ids(table: pd.DataFrame, given: str | None, path: PathLike) -> pd.DataFrame:
    """Indexed by the column of ids: one that is called so, or else a first one of text."""
    name = _column(table, given, _IDS, path)
    first = table.columns[0] if table.shape[1] > 1 else None
    if first in _ROW_NUMBERS and first != name and _counts_rows(table[first]):
        table = table.set_index(first).rename_axis(None)
    if name is None and table.shape[1] > 1:
        first = table.columns[0]
        is_input = _has_numbers(table[first]) or find_column([first], *_SEQUENCES)
        name = None if is_input else first
    return table if name is None else table.set_index(name)


def _counts_rows(column: pd.Series) -> bool:
    counting = column.dtype.kind in "iu" and len(column) > 2 and column.iloc[0] in (0, 1)
    return bool(counting and (np.diff(column) == 1).all())


def _complete(labels: pd.Series, path: PathLike) -> np.ndarray:
    missing = labels.isna() | labels.isin(["", "NA"])
    if missing.any():
        raise InputError(
            f"{path}, row {missing.argmax() + 1}: the column {labels.name!r} has no label. Fill it "
            f"in or remove the row ({missing.sum():,} in all)."
        )
    counts = labels.value_counts()
    usual = {spelling(label): label for label in counts.index[::-1] if isinstance(label, str)}
    # Common ones, such as the genotypes Aa and AA, are classes of their own.
    for label, count in counts.items():
        other = usual.get(spelling(label), label)
        if other != label and count <= _SLIP_ROWS:
            raise InputError(
                f"{path}, row {(labels == label).argmax() + 1}: the label {label!r} seems to be a "
                f"slip for {other!r}. Spell them alike, or give it a name of its own."
            )
    return labels.to_numpy()


def read_labels(
    path: PathLike, column: str | None = None, data: Dataset | None = None, ids: str | None = None
) -> Any:
    """Labels from a .npy or a table: by id, or in order where the table has no ids."""
    path = rereadable(path)
    if format_of(path) == "numpy":
        arrays = read_arrays(path)
        return arrays[next(iter(arrays)) if len(arrays) == 1 else _column(arrays, "y", (), path)]
    table = text.read_table(path)
    indexed = not table.index.equals(pd.RangeIndex(len(table)))
    name = _column(table, column, _LABELS, path)
    most_columns = 1 if indexed else 2
    if name is None and table.shape[1] > most_columns:
        raise InputError(f"{path} has the columns {listing(table)}. Call the labels' one `label`.")
    labels = _complete(table.pop(table.columns[-1] if name is None else name), path)
    if ids is not None or (table.shape[1] and not indexed):
        table = table.set_index(_column(table, ids, (*_IDS, table.columns[0]), path))
    elif not indexed:
        return labels
    # A table's header is text, so the ids 1, 2, 3 there must match the numbers here.
    as_text = data is not None and data.ids.dtype.kind == "O"
    return pd.Series(labels, table.index.astype(str) if as_text else table.index)


def read_groups(path: PathLike, axes: Axes) -> Any:
    """Each input's group. The column of inputs is the one that holds their names."""
    path = rereadable(path)
    if format_of(path) != "table":
        return read_labels(path)
    table = text.read_table(path)
    names = {name for values in axes.values() if values.dtype == object for name in values}
    members = [column for column in table if table[column].isin(names).any()]
    others = table.columns.drop(members)
    if len(members) != 1 or others.empty:
        return read_labels(path)
    group = others[0] if len(others) == 1 else find_column(others, *_LABELS, "group", "set")
    return read_labels(path, group, ids=members[0])


_READERS: dict[str, Callable[[PathLike, Reading], Dataset]] = {
    "hdf5": _from_hdf5,
    "numpy": _from_arrays,
    "fasta": _sequences,
    "matrix": lambda path, _: dimer.genomics.read_matrix(path),
    "table": _from_table,
}
