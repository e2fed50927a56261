"""What a user waits for: each tutorial and command as a whole process, and at ten times its size.

The peer is a process that only imports the libraries that the job cannot do without.
"""

import compileall
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from benchmarks import scripts_inputs as inputs

ROOT = Path(__file__).resolve().parents[1]
CORE = "cvxpy, pandas, h5py, highspy"
TABLES = "pandas, h5py"
FIGURES = f"{CORE}, matplotlib.pyplot"
# A quick job takes turns with its peer, until it has had this many turns or seconds.
TURNS = 5
SECONDS = 3.0


class Job(NamedTuple):
    """A script or command. It runs in the folder that `prepare(folder, data, times)` has filled."""

    name: str
    size: str
    imports: str
    prepare: Callable[[Path, Path | None, int], None]
    arguments: str
    grows: bool = True


def _command(words: str, size: str, imports: str, prepare: Callable, grows: bool = True) -> Job:
    name = f"`dimer {words.split()[0]}`"
    return Job(name, size, imports, prepare, f"-m dimer {words}", grows)


SWEEP = Job("a sweep on two digits", "20 slacks", CORE, inputs.sweep, "sweep.py")
TUTORIALS = [
    Job("tracks tutorial", "2,611 genes", f"{FIGURES}, torch", inputs.tracks, "tutorial.py"),
    Job("motifs tutorial", "10 enhancers", FIGURES, inputs.motifs, "tutorial.py"),
    Job("variants tutorial", "5 variants", FIGURES, inputs.variants, "tutorial.py"),
    Job("markers tutorial", "700 cells", f"{FIGURES}, scanpy", inputs.markers, "tutorial.py"),
]
# Each of these reads what an earlier one wrote.
COMMANDS = [
    _command("--help", "–", "argparse", inputs.nothing, grows=False),
    _command("demo", "800 digits", f"{FIGURES}, sklearn.neural_network", inputs.nothing, False),
    _command(
        "dataset genes.gtf GATA1.bw TAL1.bw CTCF.bw --differential deseq2.csv -o genes.h5",
        "1,000 genes",
        TABLES,
        inputs.study,
    ),
    _command("inspect genes.h5", "1,000 genes", TABLES, inputs.study),
    _command("train genes.h5 -o net.h5", "1,000 genes", f"{TABLES}, torch", inputs.study),
    _command("extract net.h5 genes.h5 --bed -o features", "1,000 genes", FIGURES, inputs.study),
    _command("rules net.h5 genes.h5 -o rules", "1,000 genes", FIGURES, inputs.study),
    _command(
        "variants dna.h5 snps.vcf --genome genome.fa -o variants",
        "2,000 SNPs",
        FIGURES,
        inputs.snps,
    ),
    _command("motifs result.h5 --database known.meme", "100 peaks", FIGURES, inputs.features),
]


class Bench:
    """A copy of dimer as pip lays it out, with no cache at first, and folders for jobs' files."""

    def __init__(self, folder: Path, data: Path | None) -> None:
        self.folder = folder
        self.data = data
        self.package = folder / "installed" / "dimer"
        caches = shutil.ignore_patterns("__pycache__")
        shutil.copytree(ROOT / "dimer", self.package, ignore=caches)
        for part in ("genomics", "solvers"):
            shutil.copytree(ROOT / part, self.package / part, ignore=caches)

    def row(self, job: Job, quick: bool) -> dict:
        """The job's median time, its ratio to its peer's, and its time at ten times the size."""
        folder = self.files(job, 1)
        ours: list[float] = []
        theirs: list[float] = []
        while len(ours) < TURNS and sum(ours) < SECONDS:
            ours.append(self.seconds(folder, *job.arguments.split()))
            theirs.append(self.seconds(folder, "-c", f"import {job.imports}"))
        larger = np.nan
        if job.grows and not quick:
            larger = self.seconds(self.files(job, 10), *job.arguments.split())
        return {
            "job": job.name,
            "usual size": job.size,
            "seconds": np.median(ours),
            "times its imports": np.median(ours) / np.median(theirs),
            "seconds at ten times the size": larger,
        }

    def files(self, job: Job, times: int) -> Path:
        """The folder of a job's inputs, which are made once."""
        folder = self.folder / f"{job.prepare.__name__}-{times}"
        if not folder.exists():
            folder.mkdir()
            job.prepare(folder, self.data, times)
        return folder

    def seconds(self, folder: Path, *arguments: str) -> float:
        """How long Python takes with these arguments. It writes no bytecode."""
        environment = os.environ | {"PYTHONPATH": str(self.package.parent), "MPLBACKEND": "agg"}
        command = [sys.executable, "-B", *arguments]
        start = time.perf_counter()
        done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
        if done.returncode:
            raise RuntimeError(f"python {' '.join(arguments)} failed:\n{done.stderr}")
        return time.perf_counter() - start


def run(data: Path | None, quick: bool) -> dict[str, pd.DataFrame]:
    jobs = [SWEEP, *(TUTORIALS if data else []), *COMMANDS]
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(Path(folder), data and data.resolve())
        first = bench.row(SWEEP._replace(name="the same, on its first run", grows=False), quick)
        compileall.compile_dir(bench.package, quiet=1)
        rows = [bench.row(job, quick) for job in jobs]
    rows.insert(1, first)
    return {"Whole scripts and commands": pd.DataFrame(rows)}
