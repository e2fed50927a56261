"""`dimer variants`: score them all, and explain the strongest."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import dimer
from dimer.cli import outputs, printing
from dimer.cli.options import (
    Options,
    as_classes,
    gates_of,
    model_of,
    only,
    separate_models,
    window_length,
)
from dimer.data.dataset import Dataset
from dimer.errors import InputError, check_count, check_number
from dimer.genomics.sequences.databases import read_motifs
from dimer.genomics.variants.effects import KEYS, fitted
from dimer.network import Model
from dimer.problem.gates import gate_map_for
from dimer.problem.intake import take_in

_TOP = 10
_EPSILON = 0.2
_EXPLAINING = ("epsilon", "database", "rules", "label", "tile", "within")
_RUNNING = ("device", "batch_size", "n_jobs", "seed")
_OF_FEATURE = ["example", "effect", "status", "n_gates", "kept"]
_OF_MOTIF = ["change", "motif", "site", "ref_score", "alt_score"]


def run(options: Options) -> None:
    """Read, score, explain, write and print."""
    folder = Path(options["out"])
    separate_models(options)
    model = model_of(options)
    variants = dimer.genomics.read_variants(
        options["variants"],
        genome=options["genome"],
        length=window_length(model),
        **only(options, ("one_based", "mismatches")),
    )
    model = fitted(model, variants)
    asked = _explanation(model, variants, options)
    outputs.prepare(folder, "variants", options)

    scoring = only(options, ("log_odds", "device", "batch_size"))
    scores = dimer.genomics.variant_effects(model, variants, **scoring)
    dropped = variants.dropped
    assert dropped is not None
    writers = outputs.table_files({"scores": scores, "dropped": dropped}, options)
    shown = scores.loc[scores["effect"].abs().nlargest(_TOP).index].drop(columns=KEYS)
    shown = _with_own_ids(shown, variants)
    report = f"The strongest effects:\n{printing.as_text(shown)}"
    rules = None
    if asked is not None:
        effects = _effects(model, scores, asked.get("labels"))
        strong = variants[_strongest(effects, options)]
        if len(strong):
            files, report = _features(model, strong, asked, options)
            writers |= files
        else:
            report += "\n\nNone has an effect that is large enough to explain."
        if len(strong) and "rules" in options:
            known = only(options, ["database"])
            rules = dimer.rules(model, strong, parts=gates_of(options, strong), **asked, **known)
            writers |= outputs.rule_files(rules, strong, options)
    elif "top" not in options:
        report += "\n\nTo explain the strongest, choose one output with --readout or --task."
    outputs.write(folder, "variants", writers, options)

    noun = "variant" if len(variants) == 1 else "variants"
    left_out = f", and left out {len(dropped):,}" if len(dropped) else ""
    print(f"Scored {len(variants):,} {noun}{left_out}.\n\n{report}\n")
    if rules is not None:
        printing.describe_rules(rules)
    print(f"Wrote to {folder}: {', '.join(sorted(writers))}")


def _explanation(model: Model, variants: Dataset, options: Options) -> Options | None:
    """The arguments that `extract` and `rules` share, or None for scores alone.

    They are checked here, since scoring may take hours before they are used.
    """
    check_count("top", options.get("top", 0), 0)
    further = list(only(options, ("threshold", *_EXPLAINING)))
    if options.get("top") == 0:
        if further:
            raise InputError(f"--top 0 explains nothing, so --{further[0]} has no use. Drop one.")
        return None
    try:
        take_in([model], variants[:1], None)
    except InputError as error:
        if not further and "top" not in options:
            return None
        raise InputError(
            "A variant is explained for one output, and the model has several. Choose one with "
            "--readout or --task, or name them with --classes if they are a classifier's."
        ) from error

    asked = {"epsilon": options.get("epsilon", _EPSILON)} | only(options, _RUNNING)
    for name in ("epsilon", "threshold"):
        check_number(name, options.get(name, 0))
    check_count("seed", options.get("seed", 0), 0)
    if options.get("n_jobs") == 0:
        raise InputError("--n-jobs 0 must be a number of workers, or -1 for all cores.")
    _check_gates(variants, options)
    if "database" in options:
        read_motifs(options["database"])
    if "label" in options:
        if model.is_number:
            raise InputError("--label chooses a class, and the model gives a number. Leave it out.")
        asked["labels"] = as_classes([options["label"]], model.classes)
        model.class_index(asked["labels"][0])
    return asked


def _check_gates(variants: Dataset, options: Options) -> None:
    gate_map, _ = gate_map_for(gates_of(options, variants), variants.axes)
    if "rules" not in options or "tile" not in options:
        return
    from dimer.logic.enumeration import MAX_PARTS

    tile_of_input = gate_map.group
    assert tile_of_input is not None
    searched = tile_of_input if gate_map.within is None else tile_of_input[gate_map.within]
    tiles = len(np.unique(searched))
    if tiles > MAX_PARTS:
        raise InputError(
            f"--tile {options['tile']} makes {tiles:,} parts, and a rule takes {MAX_PARTS} at "
            "most. Give wider tiles, or a shorter stretch with --within."
        )


def _effects(model: Model, scores: pd.DataFrame, labels: Any) -> np.ndarray:
    """Each variant's effect on the output that `extract` explains."""
    if "output" not in scores:
        return scores["effect"].to_numpy()
    classes = len(model.classes)
    effects = scores["effect"].to_numpy().reshape(-1, classes)
    if labels is not None:
        return effects[:, model.class_index(labels[0])]
    if classes == 2:
        return effects[:, 1]
    likeliest = scores["ref_output"].to_numpy().reshape(-1, classes).argmax(axis=1)
    return effects[np.arange(len(effects)), likeliest]


def _strongest(effects: np.ndarray, options: Options) -> np.ndarray:
    """The numbers of the variants to explain, the strongest first."""
    sizes = np.abs(effects)
    large = np.flatnonzero((sizes > 0) & (sizes >= options.get("threshold", 0)))
    most = options.get("top", None if "threshold" in options else _TOP)
    return large[np.argsort(-sizes[large], kind="stable")][:most]


def _features(
    model: Model, variants: Dataset, asked: Options, options: Options
) -> tuple[outputs.Writers, str]:
    """What writes each file of these variants' features, and their table as text."""
    result = dimer.extract(model, variants, gates=gates_of(options, variants), **asked)
    summary = result.summary
    if "database" in options:
        motifs = dimer.genomics.variant_motifs(result, options["database"])
        summary = summary.join(motifs.loc[:, "change":])
    writers: outputs.Writers = {outputs.RESULT: result.save, "features.bed": result.write_bed}
    writers |= outputs.table_files({"summary": summary, "runs": result.runs()}, options)
    plot = result.plot if "tile" in options else partial(_plot, result, options.get("database"))
    writers |= outputs.figure_files({"features": plot}, options)
    title = f"The context that the strongest need, at ε = {asked['epsilon']:g}:"
    shown = _with_own_ids(summary.filter([*_OF_FEATURE, *_OF_MOTIF]), variants)
    return writers, f"{title}\n{printing.as_text(shown)}"


def _with_own_ids(table: pd.DataFrame, variants: Dataset) -> pd.DataFrame:
    """The alleles of one line share its id, and so are named by their place. This shows the id."""
    assert variants.info is not None
    ids = variants.info.loc[table["example"], "id"].to_numpy()
    if ((ids == ".") | (ids == table["example"].to_numpy())).all():
        return table
    table = table.copy()
    table.insert(1, "id", ids)
    return table


def _plot(result: Any, database: str | None) -> Any:
    """Matplotlib is imported only if the figure is drawn."""
    return dimer.plots.plot_variants(result, database=database)
