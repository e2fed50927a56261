"""A result as a folder of tables and figures, which never mixes two runs."""

import json
import os
import re
import tempfile
from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager, suppress
from functools import partial
from itertools import chain, product
from pathlib import Path
from typing import TYPE_CHECKING, Any

import dimer
from dimer.cli.options import Options, files_read
from dimer.errors import FileError, InputError, require
from dimer.files import storage, text
from dimer.files.failures import trying_to

if TYPE_CHECKING:
    import pandas as pd

    from dimer.api.motifs import Motifs
    from dimer.data.dataset import Dataset
    from dimer.logic.rules import Rules
    from dimer.result.result import Result

Writers = dict[str, Callable[[Path], Any]]

RESULT = "result.h5"
RULES = "rules.h5"
RECORD = "run.json"
# A run has one of these or more, and they are the last files to arrive.
_LAST = (RESULT, RULES, "scores.tsv", "scores.parquet")
_BED = re.compile(r"features\.[-+.e0-9]+\.bed")
_DPI = 200


def _names(tables: str, figures: str, *others: str) -> set[str]:
    """These tables and figures in every format, and the other files."""
    pairs = chain(
        product(tables.split(), ("tsv", "parquet")), product(figures.split(), ("png", "pdf", "svg"))
    )
    return {f"{name}.{kind}" for name, kind in pairs} | set(others)


_OF_MOTIFS = _names("", "motifs", "sites.tsv", "sites.bed", "motifs.tsv", "motifs.meme")
_OF_RULES = _names("rules parts sets pairs refuted partners dropped", "rules", RULES, "parts.bed")
_OF_RESULT = _names("summary runs", "features", RESULT, "features.bed") | _OF_MOTIFS
_EXTRACTED = "features regions rollup certificate evaluation hidden"
# With `_BED`, every name that a command can write, and so the only ones that a later run removes.
_NAMES = {
    "extract": _OF_RESULT | _names(_EXTRACTED, "sweep matrix", "runs.fa"),
    "motifs": _OF_MOTIFS,
    "rules": _OF_RULES,
    "variants": _OF_RESULT | _OF_RULES | _names("scores", ""),
}


def table_files(tables: Mapping[str, "pd.DataFrame"], options: Options) -> Writers:
    """What writes each table, in the format of --tables."""
    kind = options.get("tables", "tsv")
    return {f"{name}.{kind}": partial(text.write_table, rows) for name, rows in tables.items()}


def figure_files(plots: Mapping[str, Callable[[], Any]], options: Options) -> Writers:
    """What draws and writes each figure, in the format of --figures."""
    kind = options.get("figures", "png")
    if kind == "none":
        return {}
    return {f"{name}.{kind}": partial(_save, plot) for name, plot in plots.items()}


def contents(result: "Result", options: Options, further: Mapping[str, "pd.DataFrame"]) -> Writers:
    """What writes each file of this result, with the `further` tables."""
    tables = {"summary": result.summary, "features": result.features, **further}
    tested = further["regions"] if "q_value" in further.get("regions", ()) else None
    plots: dict[str, Callable[[], Any]] = {
        "features": partial(result.plot, test=tested),
        "sweep": partial(result.plot_sweep, further.get("certificate")),
    }
    writers: Writers = {RESULT: result.save}
    if result.kind == "dna":
        tables["runs"] = result.runs(gap=options.get("gap"))
        writers["runs.fa"] = partial(result.write_fasta, gap=options.get("gap"))
    if result.mode == "example":
        tables["rollup"] = result.rollup()
        plots["matrix"] = result.plot_matrix
    return writers | table_files(tables, options) | figure_files(plots, options)


def motif_files(motifs: "Motifs", options: Options) -> Writers:
    """What writes each file of these motifs."""
    writers: Writers = {
        "motifs.tsv": partial(text.write_table, motifs.summary),
        "sites.tsv": partial(text.write_table, motifs.sites),
        "motifs.meme": motifs.write_meme,
    }
    if "chrom" in motifs.sites:
        writers["sites.bed"] = motifs.write_bed
    return writers | figure_files({"motifs": motifs.plot}, options)


def rule_files(rules: "Rules", data: "Dataset", options: Options) -> Writers:
    """What writes each file of these examples' rules."""
    tables = {
        "rules": rules.summary,
        "parts": rules.parts,
        "sets": spelled_sets(rules.sets),
        "pairs": rules.pairs,
    }
    writers: Writers = {RULES: rules.save}
    if rules.settings["kind"] == "sequences":
        tables["partners"] = rules.partners()
    if rules.settings.get("tested"):
        tables["refuted"] = spelled_sets(rules.refuted)
    if data.kind == "dna" and data.info is not None and "chrom" in data.info:
        writers["parts.bed"] = rules.write_bed
    return writers | table_files(tables, options) | figure_files({"rules": rules.plot}, options)


def spelled_sets(table: "pd.DataFrame") -> "pd.DataFrame":
    """A table of sets with text in place of its tuples of parts."""

    def together(parts: tuple[Any, ...]) -> str:
        return " and ".join(map(str, parts)) or "no part"

    def either(sets: tuple[tuple[Any, ...], ...]) -> str:
        return " or ".join(map(together, sets))

    def listed(parts: tuple[Any, ...]) -> str:
        return ", ".join(map(str, parts))

    forms = {"parts": together, "unless": either, "without": listed}
    return table.assign(**{name: table[name].map(forms[name]) for name in table.filter(forms)})


def middle(result: "Result") -> float:
    """The ε that stands for a result where there is room for one only."""
    return float(result.epsilons[len(result.epsilons) // 2])


def bed_files(
    result: "Result", data: "Dataset", options: Options, tested: "pd.DataFrame | None"
) -> Writers:
    """features.bed at one ε, and a file for each of several that the user has named.

    Of regions that were `tested`, they hold those that passed.
    """
    names = {"features.bed": middle(result)}
    if "epsilon" in options and len(result.epsilons) > 1:
        names |= {f"features.{epsilon}.bed": epsilon for epsilon in result.epsilons.tolist()}
    genes = None if result.mode == "example" else data
    write = partial(result.write_bed, genes=genes, gap=options.get("gap"), test=tested)
    return {name: partial(write, epsilon=epsilon) for name, epsilon in names.items()}


def _save(plot: Callable[[], Any], path: Path) -> None:
    from matplotlib import pyplot

    pyplot.switch_backend("agg")
    figure = plot()
    with storage.replacing(path) as file:
        figure.savefig(file, format=path.suffix[1:], dpi=_DPI)
    pyplot.close(figure)


def check_apart(targets: Iterable[Path], inputs: Iterable[str]) -> None:
    """Refuse to write over a file that the command reads."""
    written = {os.path.realpath(target) for target in targets}
    for path in inputs:
        if os.path.realpath(path) in written:
            raise InputError(f"{path} is an input, and would be written over. Choose another -o.")


def prepare(folder: Path, command: str, options: Options) -> None:
    """Find out before the work, not after it, whether the folder can take the command's files."""
    if options.get("tables") == "parquet":
        require("pyarrow", "parquet")
    inputs = files_read(options)
    beds = {Path(path).name for path in inputs if _BED.fullmatch(Path(path).name)}
    check_apart((folder / name for name in {RECORD, *_NAMES[command], *beds}), inputs)
    record, _ = _earlier_run(folder)
    # The records of earlier versions name no command, and are all of `extract`.
    earlier = record.get("command", "extract") if "options" in record else command
    if command not in (earlier, "motifs"):
        raise InputError(
            f"{folder} holds the files of `dimer {earlier}`, which this run would remove. Choose "
            "another -o, or remove that folder."
        )
    with _writing_to(folder):
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()


def write(folder: Path, command: str, writers: Writers, options: Options) -> None:
    """Replace an earlier run's files with these, once all are complete.

    The files of `_LAST` go first and come last, so a folder that has them is whole. The record of
    the run lists its files at every moment, so the next run can clear up after one that was killed.
    Motifs go beside the run that they were made of, replace only earlier motifs, and leave with it.
    """
    record, earlier = _earlier_run(folder)
    if command == "motifs":
        stale = earlier & _OF_MOTIFS
        record["motifs"] = options
    else:
        stale = earlier | (writers.keys() & _LAST)
        record = {"command": command, "options": options}
    record["dimer"] = dimer.__version__
    record["files"] = sorted((earlier - stale) | writers.keys())
    with _writing_to(folder), tempfile.TemporaryDirectory(".part", ".dimer.", folder) as draft:
        try:
            for name, writer in writers.items():
                writer(Path(draft, name))
        except FileError as error:
            raise FileError(str(error).replace(draft, str(folder))) from error
        with text.writing_text(Path(draft, RECORD)) as file:
            file.write(storage.to_json(record) + "\n")
        for name in sorted(stale, key=lambda name: name not in _LAST):
            (folder / name).unlink(missing_ok=True)
        for name in (RECORD, *sorted(writers, key=lambda name: name in _LAST)):
            os.replace(Path(draft, name), folder / name)


def _earlier_run(folder: Path) -> tuple[dict[str, Any], set[str]]:
    """Its record, and its files."""
    with suppress(OSError, ValueError, LookupError, TypeError):
        record = json.loads((folder / RECORD).read_bytes())
        known = set().union(*_NAMES.values())
        return record, {name for name in record["files"] if name in known or _BED.fullmatch(name)}
    return {}, set()


def _writing_to(folder: Path) -> AbstractContextManager[None]:
    remedy = "Give -o a folder that is writable and has room."
    return trying_to(f"write to the folder {folder}", remedy)
