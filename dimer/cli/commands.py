"""Each command: read the files, call the library, write and print what it returns."""

import re
from collections.abc import Iterable
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

import dimer
from dimer.cli import holdout, inputs, inspection, outputs, printing
from dimer.cli.options import (
    READING,
    Options,
    as_classes,
    check_labelled,
    examples,
    files_read,
    further_examples,
    gates_of,
    labels_and_baseline,
    model_of,
    name_or_number,
    only,
    reading,
    separate_models,
)
from dimer.data.dataset import Dataset
from dimer.errors import FileError, InputError, check_count, listing
from dimer.files import text

if TYPE_CHECKING:
    from dimer.problem.gates import Gates

_SEARCH = (
    "question",
    "reference",
    "require_signal",
    "method",
    "solver",
    "effort",
    "cohort_size",
    "device",
    "batch_size",
    "n_jobs",
    "checkpoint",
    "seed",
)
_RULES = ("epsilon", "database", "require_signal", "device", "batch_size", "n_jobs", "seed")
_WINDOWS = ("anchor", "upstream", "downstream", "bin_size", "value", "absent", "check", "n_jobs")
_LABELLING = {
    "differential": ("padj", "log2_fold_change", "unchanged", "induced", "contrast", "columns"),
    "fold_change": ("padj", "induced", "contrast", "columns"),
    "expression": ("column", "quantile", "threshold"),
}


def extract(options: Options) -> None:
    """`dimer extract`."""
    separate_models(options)
    folder = Path(options["out"])
    model = model_of(options)
    how = reading(options["data"], options)
    by_example = options.get("reference") == "example"
    data = examples(options["data"], how, model, needs_labels=not (model.is_number or by_example))
    _check_strands(options, data)
    evaluated = further_examples("evaluate", options, how, model)
    test = further_examples("test", options, how, model)
    search = only(options, _SEARCH) | labels_and_baseline(options, how, model, data)
    search["gates"] = gates_of(options, data)
    if "epsilon" in options:
        search["epsilon"] = list(chain.from_iterable(options["epsilon"]))
    _check_further(options, data)
    is_tested = data.kind == "tracks" and not by_example and options.get("test") is not False
    shaping, test, note = holdout.divide(model, data, test, is_tested, "features", "regions")
    outputs.prepare(folder, "extract", options)

    result = dimer.extract(model, shaping, **search)
    further = {}
    if "certify" in options:
        proofs = dimer.certify(model, result, time_limit=options["certify"])
        further["certificate"] = proofs.drop(columns="smaller_gate")
    if evaluated is not None:
        further["evaluation"] = result.evaluate(model, evaluated)
    if result.kind == "tracks":
        further["regions"] = result.regions(test=test, **only(options, ["gap"]))
    if "hidden" in options:
        further["hidden"] = result.hidden
    writers = outputs.contents(result, options, further)
    if "bed" in options:
        tested = None if test is None else further["regions"]
        writers |= outputs.bed_files(result, data, options, tested)
    outputs.write(folder, "extract", writers, options)
    if "epsilon" in options:
        print(f"{result!r}\n")
    else:
        print(f"{result.select(epsilon=outputs.middle(result))!r}\n")
        print(f"That is the middle one of {len(result.epsilons)} ε. The summary has them all.\n")
    if note:
        print(f"{note}\n")
    if test is not None:
        print(f"{printing.largest_regions(further['regions'], outputs.middle(result))}\n")
    if result.kind == "table" and len(result.axes) == 1 and result.mode != "example":
        print(f"{printing.strongest_inputs(result, outputs.middle(result))}\n")
    if "bed" in options and test is not None:
        print("The BED files hold only the regions with q < 0.05.")
    if "bed" in options and len(result.epsilons) > 1:
        print(f"features.bed holds ε = {outputs.middle(result):g}; choose with --epsilon.")
    print(f"Wrote to {folder}: {', '.join(sorted(writers))}")


def _check_strands(options: Options, data: Dataset) -> None:
    """A model of four tracks has the shape of one of DNA, so only DATA can tell."""
    if "both_strands" in options and data.kind != "dna":
        raise InputError("--both-strands needs one-hot DNA, which DATA is not. Leave it out.")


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
    check_count("gap", options.get("gap", 0), 0)
    if not options.get("certify", 0) >= 0:
        raise InputError(f"--certify {options['certify']} must be 0 seconds or more.")


def rules(options: Options) -> None:
    """`dimer rules`."""
    separate_models(options)
    folder = Path(options["out"])
    model = model_of(options)
    how = reading(options["data"], options)
    data = examples(options["data"], how, model, needs_labels=False)
    _check_strands(options, data)
    of_labels = data.kind != "dna"
    if of_labels and not model.is_number:
        check_labelled(data)
    test = further_examples("test", options, how, model)
    asked = only(options, _RULES) | labels_and_baseline(options, how, model, data)
    if of_labels and "database" in options:
        raise InputError(
            "--database names the sites of sequences, and DATA has none. Leave it out."
        )
    parts = _parts(options, data)
    is_tested = of_labels and options.get("test") is not False
    shaping, test, note = holdout.divide(model, data, test, is_tested, "rules", "sets")
    outputs.prepare(folder, "rules", options)

    found = dimer.rules(model, shaping, parts=parts, test=test, **asked)
    writers = outputs.rule_files(found, data, options)
    if how.genome and data.dropped is not None:
        writers |= outputs.table_files({"dropped": data.dropped}, options)
    outputs.write(folder, "rules", writers, options)
    printing.describe_rules(found, note)
    if "parts" in options and (found.summary["status"] == "baseline_suffices").any():
        print(
            "The inputs outside --parts stay as they are, and are enough by themselves where the "
            "status is baseline_suffices. For a rule of these parts alone, train on them alone.\n"
        )
    print(f"Wrote to {folder}: {', '.join(sorted(writers))}")


def _parts(options: Options, data: Dataset) -> "Gates":
    """The parts of a rule. Each track or column that --parts names is a group of its own."""
    from dimer.logic.enumeration import MAX_PARTS

    gates = gates_of(options, data)
    axis = {"tracks": "track", "table": next(iter(data.axes))}.get(data.kind)
    known = [] if axis is None else data.axes[axis].tolist()
    if "parts" not in options:
        if len(known) > MAX_PARTS and gates.groups is None:
            raise InputError(
                f"DATA has {len(known):,} tracks or columns, and a rule takes {MAX_PARTS} parts at "
                "most. Choose some with --parts, or join them into sets with --group-file."
            )
        return gates
    if axis is None:
        raise InputError("--parts names tracks or columns, and DATA has none. Try --tile.")
    chosen = as_classes(options["parts"], known).tolist()
    unknown = [name for name in chosen if name not in known]
    if unknown:
        raise InputError(f"DATA has no {listing(unknown)}. Choose among {listing(known, 20)}.")
    return replace(gates, groups={name: [name] for name in chosen})


def variants(options: Options) -> None:
    """`dimer variants`."""
    from dimer.cli.variants import run

    run(options)


def motifs(options: Options) -> None:
    """`dimer motifs`."""
    source = Path(options["result"])
    source = source / outputs.RESULT if source.is_dir() else source
    result = dimer.load_result(source)
    folder = Path(options.get("out", source.parent))
    outputs.prepare(folder, "motifs", options)
    spelled = {str(label): label for label in result.labels.tolist()}
    labels = [spelled.get(label, label) for label in options.get("labels", ())] or None
    found = dimer.genomics.motifs(result, label=labels, **only(options, ("database", "epsilon")))
    writers = outputs.motif_files(found, options)
    outputs.write(folder, "motifs", writers, options)
    print(f"{found!r}\n\nWrote to {folder}: {', '.join(sorted(writers))}")


def inspect(options: Options) -> None:
    """`dimer inspect`."""
    inspection.run(options)


def dataset(options: Options) -> None:
    """`dimer dataset`."""
    tracks = _tracks(options["tracks"])
    windows = only(options, _WINDOWS)
    ones = options.get("one_based", ())
    zeros = options.get("zero_based", ())
    both = set(ones) & set(zeros)
    if both:
        raise InputError(f"{listing(both)} cannot be both --one-based and --zero-based.")
    if ones or zeros:
        windows["one_based"] = dict.fromkeys(ones, True) | dict.fromkeys(zeros, False)
    if "value" in windows:
        windows["value"] = name_or_number(windows["value"])
    _check_targets(only(options, ("out", "dropped")).values(), options)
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
        for name in only(options, names).keys() - set(_LABELLING.get(source or "", ())):
            raise InputError(f"--{name.replace('_', '-')} goes with --{other}, which is not given.")
    if source:
        given = {name: _single(value) for name, value in only(options, _LABELLING[source]).items()}
        reader = getattr(dimer.genomics, f"{source}_labels")
        return reader(options[source], gene=options.get("gene"), **given)
    if "label_file" in options:
        return inputs.read_labels(options["label_file"], ids=options.get("gene"))
    return None


def train(options: Options) -> None:
    """`dimer train`."""
    data = inputs.read_data(options["data"], reading(options["data"], options))
    check_labelled(data)
    _check_targets([options["out"]], options)
    settings = only(options, options.keys() - {"data", "out", *READING})
    if len(settings.get("holdout", ())) == 1 and re.fullmatch(r"0|0?\.\d+", settings["holdout"][0]):
        settings["holdout"] = float(settings["holdout"][0])
    model = dimer.train(data, **settings)
    model.save(options["out"])
    printing.describe_model(model, layers=False)


def demo(options: Options) -> None:
    """`dimer demo`."""
    from dimer.cli.demo import DEMOS

    folder = Path(options.get("out", Path("dimer-demo", options["name"])))
    outputs.prepare(folder, "extract", options)
    result, further = DEMOS[options["name"]](folder)
    writers = outputs.contents(result, options, further)
    outputs.write(folder, "extract", writers, options)
    print(f"\nWrote to {folder}: data.h5, model.h5, {', '.join(sorted(writers))}")


def _single(value: Any) -> Any:
    if not isinstance(value, list):
        return value
    return value[0] if len(value) == 1 else tuple(value)


def _check_targets(targets: Iterable[str], options: Options) -> None:
    paths = [Path(target) for target in targets]
    outputs.check_apart(paths, files_read(options))
    for path in paths:
        if path.is_dir() or not path.parent.is_dir():
            raise FileError(f"Cannot write {path}. Name a file in a folder that exists.")
