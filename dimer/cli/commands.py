"""Each command: read the files, call the library, write and print what it returns."""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import fields, replace
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

import h5py
import numpy as np
import pandas as pd

import dimer
from dimer.cli import holdout, inputs, outputs, printing
from dimer.cli.parser import parse_readout
from dimer.data.axes import as_column
from dimer.data.dataset import Dataset
from dimer.data.stores.h5ad import is_h5ad
from dimer.data.stores.zarr_store import is_zarr
from dimer.errors import DimerError, FileError, InputError, check_count, listing, require
from dimer.files import storage, text
from dimer.files.decoding import WORKBOOKS, suffix_of
from dimer.files.pipes import rereadable

if TYPE_CHECKING:
    from dimer.network import Model

Options = dict[str, Any]

_READING = [field.name for field in fields(inputs.Reading)]
_LOADING = ("classes", "head", "architecture", "input_shape", "custom_layers", "backend")
_SEARCH = (
    "question",
    "reference",
    "require_signal",
    "method",
    "solver",
    "effort",
    "cohort_size",
    "device",
    "n_jobs",
    "checkpoint",
    "seed",
)
_WINDOWS = ("anchor", "upstream", "downstream", "bin_size", "value", "absent", "check", "n_jobs")
_LABELLING = {
    "differential": ("padj", "log2_fold_change", "unchanged", "induced", "contrast", "columns"),
    "fold_change": ("padj", "induced", "contrast", "columns"),
    "expression": ("column", "quantile", "threshold"),
}
# The options that may name a file to read.
_FILES = (
    "model",
    "data",
    "architecture",
    "baseline",
    "evaluate",
    "test",
    "genes",
    "tracks",
    "label_file",
    "group_file",
    "genome",
    "database",
    *_LABELLING,
)


def extract(options: Options) -> None:
    """`dimer extract`."""
    folder = Path(options["out"])
    model = _model(options["model"], options)
    how = _reading(options["data"], options)
    data = _examples(options["data"], how, model, labelled=_needs_labels(options, model))
    others = {}
    for name in ("evaluate", "test"):
        if options.get(name):
            others[name] = _examples(
                options[name], replace(how, label_file=None), model, labelled=True
            )
    search = _only(options, _SEARCH) | _question(options, how, model, data)
    _check_further(options, data)
    shaping, test, note = holdout.divide(model, data, others.get("test"), options)
    outputs.prepare(folder, _files_read(options))

    result = dimer.extract(model, shaping, **search)
    further = {}
    if "certify" in options:
        proofs = dimer.certify(model, result, time_limit=options["certify"])
        further["certificate"] = proofs.drop(columns="smaller_gate")
    if "evaluate" in others:
        further["evaluation"] = result.evaluate(model, others["evaluate"])
    if result.kind == "tracks":
        further["regions"] = result.regions(test=test, **_only(options, ["gap"]))
    if "hidden" in options:
        further["hidden"] = result.hidden
    writers = outputs.contents(result, options, further)
    if "bed" in options:
        tested = None if test is None else further["regions"]
        writers |= outputs.bed_files(result, data, options, tested)
    outputs.write(folder, writers, options)
    if "epsilon" in options:
        print(f"{result!r}\n")
    else:
        print(f"{result.select(epsilon=outputs.middle(result))!r}\n")
        print(f"That is the middle one of {len(result.epsilons)} ε. The summary has them all.\n")
    if note:
        print(f"{note}\n")
    if test is not None:
        print(f"{printing.largest_regions(further['regions'], outputs.middle(result))}\n")
    if "bed" in options and test is not None:
        print("The BED files hold only the regions with q < 0.05.")
    if "bed" in options and len(result.epsilons) > 1:
        print(f"features.bed holds ε = {outputs.middle(result):g}; choose with --epsilon.")
    print(f"Wrote to {folder}: {', '.join(sorted(writers))}")


def _needs_labels(options: Options, model: "Model") -> bool:
    return not model.is_number and options.get("reference") != "example"


def _question(options: Options, how: inputs.Reading, model: "Model", data: Dataset) -> Options:
    """The arguments of `extract` that need more than passing on."""
    gates = _only(options, ("cost", "groups", "smoothness", "whole", "direction"))
    if "within" in options:
        gates["within"] = tuple(options["within"])
    if "group_file" in options:
        if "groups" in gates:
            raise InputError("Give --groups or --group-file, but not both.")
        gates["groups"] = inputs.read_labels(options["group_file"])
    question: Options = {"gates": dimer.Gates(**gates)}
    if "epsilon" in options:
        question["epsilon"] = list(chain.from_iterable(options["epsilon"]))
    if "labels" in options:
        groups = pd.unique(data.y).tolist() if model.is_number and data.y is not None else []
        question["labels"] = _as_classes(options["labels"], model.classes or groups)
    if "baseline" in options:
        question["baseline"] = _baseline(options["baseline"], how, model)
    return question


def _baseline(given: str, how: inputs.Reading, model: "Model") -> Any:
    from dimer.problem.baselines.choices import NAMES, OF_CONTROL

    with suppress(ValueError):
        return float(given)
    if given in (*NAMES, OF_CONTROL) or (given.isalpha() and not os.path.exists(given)):
        return given
    if inputs.format_of(given) == "numpy":
        arrays = inputs.read_arrays(given)
        if len(arrays) == 1:
            return next(iter(arrays.values()))
    unlabelled = replace(how, label_file=None, label_column=None, ignore=(), negatives=0)
    return inputs.read_data([given], unlabelled, model.input_axes)


def _check_further(options: Options, data: Dataset) -> None:
    """Refuse now what would otherwise fail only after the search."""
    if "bed" in options and (data.info is None or "chrom" not in data.info):
        raise InputError(
            "--bed needs examples with places on the genome: a file from `dimer dataset`, a "
            "deepTools matrix, peaks with --genome, or FASTA with headers such as chr1:100-200."
        )
    if data.kind != "tracks" and (options.get("test") or ("gap" in options and data.kind != "dna")):
        raise InputError(
            "--test and --gap are for the regions of genomic tracks, which DATA does not hold. To "
            "try the features on other examples, use --evaluate."
        )
    if options.get("tables") == "parquet":
        require("pyarrow", "parquet")
    check_count("gap", options.get("gap", 0), 0)
    if not options.get("certify", 0) >= 0:
        raise InputError(f"--certify {options['certify']} must be 0 seconds or more.")


def motifs(options: Options) -> None:
    """`dimer motifs`."""
    source = Path(options["result"])
    source = source / outputs.RESULT if source.is_dir() else source
    result = dimer.load_result(source)
    folder = Path(options.get("out", source.parent))
    outputs.prepare(folder, _files_read(options))
    spelled = {str(label): label for label in result.labels.tolist()}
    labels = [spelled.get(label, label) for label in options.get("labels", ())] or None
    found = dimer.genomics.motifs(result, label=labels, **_only(options, ("database", "epsilon")))
    writers = outputs.motif_files(found, options)
    outputs.write(folder, writers, options, beside=True)
    print(f"{found!r}\n\nWrote to {folder}: {', '.join(sorted(writers))}")


def inspect(options: Options) -> None:
    """`dimer inspect`."""
    path = options["file"]
    kind = "model"
    source = rereadable(path)
    if h5py.is_hdf5(source):
        with storage.open_hdf5(source, path) as file:
            kind = "dataset" if is_h5ad(file) else storage.stored_kind(file) or kind
    elif is_zarr(path) or _holds_examples(path):
        kind = "dataset"
    if kind == "result":
        print(repr(dimer.load_result(source)))
    elif kind == "dataset":
        printing.describe_data(inputs.read_data([path], _reading([path], options)))
    else:
        printing.describe_model(_model(os.fspath(source), options))


def _holds_examples(path: str) -> bool:
    """Whether a file that is not HDF5 is DATA. What is neither gets the model reader's message."""
    with suppress(DimerError):
        if suffix_of(path) in WORKBOOKS or inputs.format_of(path) == "numpy":
            return suffix_of(path) in (".npy", ".npz", *WORKBOOKS)
        _, first = next(text.lines(path), (0, "{"))
        return not first.startswith(("{", "<", "version https://"))
    return False


def dataset(options: Options) -> None:
    """`dimer dataset`."""
    tracks = _tracks(options["tracks"])
    windows = _only(options, _WINDOWS)
    ones = options.get("one_based", ())
    zeros = options.get("zero_based", ())
    both = set(ones) & set(zeros)
    if both:
        raise InputError(f"{listing(both)} cannot be both --one-based and --zero-based.")
    if ones or zeros:
        windows["one_based"] = dict.fromkeys(ones, True) | dict.fromkeys(zeros, False)
    if "value" in windows:
        windows["value"] = _name_or_number(windows["value"])
    _check_targets(_only(options, ("out", "dropped")).values(), options)
    data = dimer.genomics.build_dataset(options["genes"], tracks, _gene_labels(options), **windows)
    data.save(options["out"])
    if "dropped" in options:
        text.write_table(data.dropped, options["dropped"])
    printing.describe_data(data)


def _tracks(sources: list[str]) -> dict[str, Any]:
    """Each track's file, or its replicates where NAME= stands several times."""
    tracks: dict[str, list[str]] = {}
    # Two files that merely have one name are more likely two samples, and are refused.
    inputs.named_files([source for source in sources if not inputs.is_named(source)])
    for source in sources:
        ((name, path),) = inputs.named_files([source]).items()
        tracks.setdefault(name, []).append(path)
    return {name: paths if len(paths) > 1 else paths[0] for name, paths in tracks.items()}


def _gene_labels(options: Options) -> Any:
    source = next((source for source in _LABELLING if source in options), None)
    for other, names in _LABELLING.items():
        for name in _only(options, names).keys() - set(_LABELLING.get(source or "", ())):
            raise InputError(f"--{name.replace('_', '-')} goes with --{other}, which is not given.")
    if source:
        given = {name: _single(value) for name, value in _only(options, _LABELLING[source]).items()}
        reader = getattr(dimer.genomics, f"{source}_labels")
        return reader(options[source], gene=options.get("gene"), **given)
    if "label_file" in options:
        return inputs.read_labels(options["label_file"], ids=options.get("gene"))
    return None


def train(options: Options) -> None:
    """`dimer train`."""
    data = _labelled(inputs.read_data(options["data"], _reading(options["data"], options)))
    _check_targets([options["out"]], options)
    settings = _only(options, options.keys() - {"data", "out", *_READING})
    if len(settings.get("holdout", ())) == 1 and re.fullmatch(r"0|0?\.\d+", settings["holdout"][0]):
        settings["holdout"] = float(settings["holdout"][0])
    model = dimer.train(data, **settings)
    model.save(options["out"])
    printing.describe_model(model, layers=False)


def demo(options: Options) -> None:
    """`dimer demo`."""
    from dimer.cli.demo import DEMOS

    folder = Path(options.get("out", Path("dimer-demo", options["name"])))
    outputs.prepare(folder)
    result, further = DEMOS[options["name"]](folder)
    writers = outputs.contents(result, options, further)
    outputs.write(folder, writers, options)
    print(f"\nWrote to {folder}: data.h5, model.h5, {', '.join(sorted(writers))}")


def _model(path: str, options: Options) -> "Model":
    loading = _only(options, _LOADING)
    if "classes" in loading:
        loading["classes"] = _typed(loading["classes"])
    if "custom_layers" in loading:
        loading["custom_layers"] = dict(loading["custom_layers"])
    if "output_layer" in options:
        loading["output"] = _name_or_number(options["output_layer"])
    model = dimer.load_model(path, **loading)
    if "task" in options:
        model = model.task(_name_or_number(options["task"]))
    if "restrict" in options:
        model = model.restrict(_as_classes(options["restrict"], model.classes).tolist())
    if "readout" in options:
        model = model.readout(parse_readout(options["readout"]))
    return model


def _reading(sources: list[str], options: Options) -> inputs.Reading:
    how = inputs.Reading(**_only(options, _READING))
    inputs.check_reading(sources, how)
    return how


def _examples(sources: list[str], how: inputs.Reading, model: "Model", labelled: bool) -> Dataset:
    data = inputs.read_data(sources, how, model.input_axes)
    if data.y is None and not labelled:
        return data
    if model.is_number:
        return _labelled(data)
    return data.replace(y=_as_classes(_labelled(data).y, model.classes))


def _labelled(data: Dataset) -> Dataset:
    if data.y is None:
        raise InputError(
            "DATA has no labels. Name their column with --label-column, give --label-file, or for "
            "FASTA give LABEL=FILE for each label."
        )
    return data


def _as_classes(labels: Any, classes: list[Any]) -> np.ndarray:
    """Labels as the classes that are spelled alike: a command line has only text."""
    spelled = {str(label): label for label in classes}
    codes, distinct = pd.factorize(as_column(labels))
    return as_column([spelled.get(str(label), label) for label in distinct.tolist()])[codes]


def _typed(words: list[str]) -> list[Any]:
    """As whole numbers, if all are written as such."""
    whole = all(re.fullmatch(r"0|-?[1-9][0-9]{0,17}", word) for word in words)
    return [int(word) for word in words] if whole else words


def _name_or_number(word: str) -> str | int:
    return _typed([word])[0]


def _single(value: Any) -> Any:
    if not isinstance(value, list):
        return value
    return value[0] if len(value) == 1 else tuple(value)


def _only(options: Options, names: Iterable[str]) -> Options:
    return {name: options[name] for name in names if name in options}


def _files_read(options: Options) -> list[str]:
    words = []
    for name in _FILES:
        value = options.get(name)
        if isinstance(value, list):
            words += value
        elif value:
            words.append(value)
    return [word.partition("=")[2] if inputs.is_named(word) else word for word in words]


def _check_targets(targets: Iterable[str], options: Options) -> None:
    paths = [Path(target) for target in targets]
    outputs.check_apart(paths, _files_read(options))
    for path in paths:
        if path.is_dir() or not path.parent.is_dir():
            raise FileError(f"Cannot write {path}. Name a file in a folder that exists.")
