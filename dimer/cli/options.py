"""From a command's options to the models, examples and arguments that the library takes."""

import math
import os
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import fields, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

import dimer
from dimer.cli import inputs
from dimer.cli.parser import parse_readout
from dimer.data.axes import as_column
from dimer.data.dataset import Dataset
from dimer.errors import DimerError, InputError, listing
from dimer.network.layout import squeezed

if TYPE_CHECKING:
    from dimer.network import Model
    from dimer.problem.gates import Gates

Options = dict[str, Any]

READING = [field.name for field in fields(inputs.Reading)]
_LOADING = ("classes", "head", "architecture", "input_shape", "custom_layers", "backend")
# The options that may name a file to read.
_FILES = (
    *("model", "other_models", "architecture", "data", "variants", "baseline", "evaluate"),
    *("test", "genome", "database", "label_file", "group_file", "genes", "tracks"),
    *("differential", "fold_change", "expression"),
)


def separate_models(options: Options) -> None:
    """Part the model, other models and DATA. The parser takes all words but the last for models."""
    options["model"], *others = options["model"]
    if "data" in options:
        options["data"] = [*filter(inputs.is_named, others), *options["data"]]
        others = [word for word in others if not inputs.is_named(word)]
    if others:
        options["other_models"] = others


def model_of(options: Options) -> "Model":
    """The one model, or the ensemble of several models or of both strands."""
    others = options.get("other_models", [])
    members = [one_model(options["model"], options)]
    for path in others:
        try:
            members.append(one_model(path, options))
        except DimerError as error:
            raise InputError(
                f"{error} All files but the last are models, which are averaged. For several "
                "files of examples, give LABEL=FASTA for each label."
            ) from error
    if not others and "both_strands" not in options:
        return members[0]
    return dimer.ensemble(members, **only(options, ["both_strands"]))


def one_model(path: str, options: Options) -> "Model":
    """The model in this file, cut down to the outputs that the options choose."""
    loading = only(options, _LOADING)
    if "classes" in loading:
        loading["classes"] = _typed(loading["classes"])
    if "custom_layers" in loading:
        loading["custom_layers"] = dict(loading["custom_layers"])
    if "output_layer" in options:
        loading["output"] = name_or_number(options["output_layer"])
    model = dimer.load_model(path, **loading)
    if "task" in options:
        model = model.task(name_or_number(options["task"]))
    if "restrict" in options:
        model = model.restrict(as_classes(options["restrict"], model.classes).tolist())
    if "readout" in options:
        model = model.readout(parse_readout(options["readout"]))
    return model


def window_length(model: "Model") -> int:
    """The bases that a model of one-hot DNA takes."""
    if model.input_axes and "position" in model.input_axes:
        return len(model.input_axes["position"])
    sizes = [size for size in model.input_shape if size > 1]
    is_flat = len(sizes) == 1 and sizes[0] % 4 == 0
    if not is_flat and (len(sizes) != 2 or 4 not in sizes):
        raise InputError(
            f"--genome gives one-hot DNA, of the shape (bases, 4), and the model takes "
            f"{model.input_shape}. Give a model of DNA sequences."
        )
    return math.prod(sizes) // 4


def reading(sources: list[str], options: Options) -> inputs.Reading:
    """How to read this DATA."""
    how = inputs.Reading(**only(options, READING))
    inputs.check_reading(sources, how)
    return how


def examples(
    sources: list[str], how: inputs.Reading, model: "Model", needs_labels: bool
) -> Dataset:
    """DATA as the model takes it, with its labels as the model's classes."""
    if how.genome and how.length is None:
        how = replace(how, length=window_length(model))
    data = inputs.read_data(sources, how, model.input_axes)
    if not how.axes and _has_bases_first(model, data):
        data = data.transpose("base", "position")
    if needs_labels:
        check_labelled(data)
    if data.y is None or model.is_number:
        return data
    return data.replace(y=as_classes(data.y, model.classes))


def _has_bases_first(model: "Model", data: Dataset) -> bool:
    """Whether the sequences fit the model only as (bases, positions), as is usual in PyTorch."""
    if model.input_axes is not None or list(data.axes) != ["position", "base"]:
        return False
    length, bases = data.X.shape[1:]
    return length != bases and squeezed(model.input_shape) == (bases, length)


def further_examples(
    name: str, options: Options, how: inputs.Reading, model: "Model"
) -> Dataset | None:
    """The labelled examples of an option such as --test, if it is given."""
    if not options.get(name):
        return None
    return examples(options[name], replace(how, label_file=None), model, needs_labels=True)


def check_labelled(data: Dataset) -> None:
    """Refuse DATA without labels."""
    if data.y is not None:
        return
    if data.kind == "dna":
        raise InputError(
            "DATA has no labels. Give LABEL=FASTA for each label, --label-file or --label-column. "
            "`dimer extract --reference example` needs none, and explains each sequence by itself."
        )
    columns = "" if data.info is None else f" (it has {listing(data.info.columns, 20)})"
    raise InputError(
        f"DATA has no labels. Name their column with --label-column{columns}, or give --label-file."
    )


def gates_of(options: Options, data: Dataset) -> "Gates":
    """The gates of `extract`, or the parts of `rules`."""
    gates = only(options, ("cost", "groups", "smoothness", "whole", "direction", "tile"))
    if "within" in options:
        gates["within"] = tuple(options["within"])
    if "group_file" in options:
        if "groups" in gates:
            raise InputError("Give --groups or --group-file, but not both.")
        gates["groups"] = inputs.read_groups(options["group_file"], data.axes)
    return dimer.Gates(**gates)


def labels_and_baseline(
    options: Options, how: inputs.Reading, model: "Model", data: Dataset
) -> Options:
    """Those two arguments of `extract` and `rules`, where they are given."""
    arguments: Options = {}
    if "labels" in options:
        groups = pd.unique(data.y).tolist() if model.is_number and data.y is not None else []
        arguments["labels"] = as_classes(options["labels"], model.classes or groups)
    if "baseline" in options:
        arguments["baseline"] = _baseline(options["baseline"], how, model)
    return arguments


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


def as_classes(labels: Any, classes: list[Any]) -> np.ndarray:
    """Labels as the classes that are spelled alike: a command line has only text."""
    spelled = {str(label): label for label in classes}
    codes, distinct = pd.factorize(as_column(labels))
    return as_column([spelled.get(str(label), label) for label in distinct.tolist()])[codes]


def _typed(words: list[str]) -> list[Any]:
    """As whole numbers, if all are written as such."""
    whole = all(re.fullmatch(r"0|-?[1-9][0-9]{0,17}", word) for word in words)
    return [int(word) for word in words] if whole else words


def name_or_number(word: str) -> str | int:
    """A whole number, if the word is one."""
    return _typed([word])[0]


def only(options: Options, names: Iterable[str]) -> Options:
    """Those of these options that are given."""
    return {name: options[name] for name in names if name in options}


def files_read(options: Options) -> list[str]:
    """The paths that the command reads, which it must not write over."""
    words = []
    for name in _FILES:
        value = options.get(name)
        if isinstance(value, list):
            words += value
        elif value:
            words.append(value)
    return [word.partition("=")[2] if inputs.is_named(word) else word for word in words]
