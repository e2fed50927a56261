"""A result as a folder of tables and figures, which never mixes two runs."""

import json
import os
import re
import tempfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from functools import partial
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Any

import dimer
from dimer.errors import FileError, InputError
from dimer.files import storage, text
from dimer.files.failures import trying_to

if TYPE_CHECKING:
    import pandas as pd

    from dimer.api.motifs import Motifs
    from dimer.data.dataset import Dataset
    from dimer.result.result import Result

Writers = dict[str, Callable[[Path], Any]]

RESULT = "result.h5"
RECORD = "run.json"
_TABLES = (
    "summary",
    "features",
    "regions",
    "runs",
    "rollup",
    "certificate",
    "evaluation",
    "hidden",
)
_FIGURES = ("png", "pdf", "svg")
_MOTIFS = {"sites.tsv", "sites.bed", "motifs.tsv", "motifs.meme"}
_MOTIFS |= {f"motifs.{kind}" for kind in _FIGURES}
# With `_BED`, every name that a run can write, and so the only ones that a later run removes.
_NAMES = {RESULT, "features.bed", "runs.fa"} | _MOTIFS
_NAMES |= {f"{name}.{kind}" for name, kind in product(_TABLES, ("tsv", "parquet"))}
_NAMES |= {f"{name}.{kind}" for name, kind in product(("features", "sweep", "matrix"), _FIGURES)}
_BED = re.compile(r"features\.[-+.e0-9]+\.bed")
_DPI = 200


def contents(
    result: "Result", options: Mapping[str, Any], further: Mapping[str, "pd.DataFrame"]
) -> Writers:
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
    figures = options.get("figures", "png")
    kind = options.get("tables", "tsv")
    writers |= {f"{name}.{kind}": partial(text.write_table, rows) for name, rows in tables.items()}
    if figures != "none":
        writers |= {f"{name}.{figures}": partial(_save, plot) for name, plot in plots.items()}
    return writers


def motif_files(motifs: "Motifs", options: Mapping[str, Any]) -> Writers:
    """What writes each file of these motifs."""
    writers: Writers = {
        "motifs.tsv": partial(text.write_table, motifs.summary),
        "sites.tsv": partial(text.write_table, motifs.sites),
        "motifs.meme": motifs.write_meme,
    }
    if "chrom" in motifs.sites:
        writers["sites.bed"] = motifs.write_bed
    figures = options.get("figures", "png")
    if figures != "none":
        writers[f"motifs.{figures}"] = partial(_save, motifs.plot)
    return writers


def middle(result: "Result") -> float:
    """The ε that stands for a result where there is room for one only."""
    return float(result.epsilons[len(result.epsilons) // 2])


def bed_files(
    result: "Result", data: "Dataset", options: Mapping[str, Any], tested: "pd.DataFrame | None"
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


def prepare(folder: Path, inputs: Sequence[str] = ()) -> None:
    """Find out before the work, not after it, whether the folder can take the result."""
    names = _NAMES | {RECORD}
    for path in map(Path, inputs):
        if _BED.fullmatch(path.name):
            names.add(path.name)
    check_apart((folder / name for name in names), inputs)
    with _writing_to(folder):
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()


def write(folder: Path, writers: Writers, options: Mapping[str, Any], beside: bool = False) -> None:
    """Replace an earlier run's files with these, once all are complete.

    The result goes first and comes last, so a folder that has one is whole. The record of the run
    lists its files at every moment, so the next run can clear up after one that was killed. Motifs
    go `beside` the run that they were made of, replace only earlier motifs, and leave with it.
    """
    record, earlier = _earlier_run(folder)
    if beside:
        stale = earlier & _MOTIFS
        record["motifs"] = options
    else:
        stale = earlier | {RESULT}
        record = {"options": options}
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
        result_first = sorted(stale, key=lambda name: name != RESULT)
        for name in result_first:
            (folder / name).unlink(missing_ok=True)
        result_last = sorted(writers, key=lambda name: name == RESULT)
        for name in (RECORD, *result_last):
            os.replace(Path(draft, name), folder / name)


def _earlier_run(folder: Path) -> tuple[dict[str, Any], set[str]]:
    """Its record, and its files."""
    with suppress(OSError, ValueError, LookupError, TypeError):
        record = json.loads((folder / RECORD).read_bytes())
        return record, {name for name in record["files"] if name in _NAMES or _BED.fullmatch(name)}
    return {}, set()


def _writing_to(folder: Path) -> AbstractContextManager[None]:
    remedy = "Give -o a folder that is writable and has room."
    return trying_to(f"write to the folder {folder}", remedy)
