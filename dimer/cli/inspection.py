"""`dimer inspect`: tell what kind of file this is, and describe it."""

import os
from contextlib import suppress
from pathlib import Path

import h5py

import dimer
from dimer.cli import inputs, outputs, printing
from dimer.cli.options import (
    Options,
    one_model,
    reading,
)
from dimer.data.stores.h5ad import is_h5ad
from dimer.data.stores.zarr_store import is_zarr
from dimer.errors import DimerError, InputError
from dimer.files import storage, text
from dimer.files.decoding import WORKBOOKS, suffix_of
from dimer.files.pipes import rereadable


def run(options: Options) -> None:
    """Describe the file or folder."""
    path = options["file"]
    if os.path.isdir(path) and (Path(path) / outputs.RECORD).exists():
        _inspect_run(Path(path))
        return
    kind = "model"
    source = rereadable(path)
    if h5py.is_hdf5(source):
        with storage.open_hdf5(source, path) as file:
            kind = "dataset" if is_h5ad(file) else storage.stored_kind(file) or kind
    elif is_zarr(path):
        kind = "dataset"
    elif _first_line(path).startswith("##fileformat=VCF"):
        kind = "variants"
    elif _holds_examples(path):
        kind = "dataset"
    if kind == "result":
        print(repr(dimer.load_result(source)))
    elif kind == "rules":
        printing.describe_rules(dimer.load_rules(source))
    elif kind == "variants":
        from dimer.genomics.variants.sources import variant_table

        printing.describe_variants(variant_table(source, None))
    elif kind == "dataset":
        _inspect_data(path, options)
    else:
        printing.describe_model(one_model(os.fspath(source), options))


def _inspect_data(path: str, options: Options) -> None:
    """Text of no known kind is read as a table, though it may hold peaks, genes or motifs."""
    how = reading([path], options)
    try:
        data = inputs.read_data([path], how)
    except InputError as error:
        if how.genome or inputs.format_of(path) != "table":
            raise
        raise InputError(
            f"As a table of examples: {error} If the file holds peaks, genes or motifs, give it to "
            "`dimer dataset` or `dimer motifs` instead."
        ) from error
    printing.describe_data(data)


def _inspect_run(folder: Path) -> None:
    """The result and the rules in the folder that a command wrote."""
    has_result = (folder / outputs.RESULT).exists()
    has_rules = (folder / outputs.RULES).exists()
    if not has_result and not has_rules:
        raise InputError(f"{folder} holds neither a result nor rules. Open its tables instead.")
    if has_result:
        print(f"{dimer.load_result(folder / outputs.RESULT)!r}\n")
    if has_rules:
        printing.describe_rules(dimer.load_rules(folder / outputs.RULES))


def _first_line(path: str) -> str:
    """It is empty if the file is not text."""
    with suppress(DimerError):
        _, first = next(text.lines(path), (0, ""))
        return first
    return ""


def _holds_examples(path: str) -> bool:
    """Whether a file that is not HDF5 is DATA. What is neither gets the model reader's message."""
    with suppress(DimerError):
        if suffix_of(path) in WORKBOOKS or inputs.format_of(path) == "numpy":
            return suffix_of(path) in (".npy", ".npz", *WORKBOOKS)
        first = _first_line(path)
        return bool(first) and not first.startswith(("{", "<", "version https://"))
    return False
