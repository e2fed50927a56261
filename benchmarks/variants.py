"""Reading a million simulated variants, and scoring them beside the bare forward passes."""

import multiprocessing
import re
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd

import dimer
from dimer import genomics
from dimer.data.alleles import alternatives, edits_of

_HEADER = "##fileformat=VCFv4.2\n#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\n"
_BASES = np.frombuffer(b"ACGT", np.uint8)
_LENGTH = 2114
# One variant in so many bases, of which one in ten is a deletion and one in ten an insertion.
_SPACING = 300


def run(data: Path | None, quick: bool) -> dict[str, pd.DataFrame]:
    with tempfile.TemporaryDirectory() as folder:
        return {
            "Reading variants": _reading(Path(folder), 100_000 if quick else 1_000_000),
            "Scoring variants": _scoring(Path(folder), data, 300 if quick else 1000),
        }


def simulate(folder: Path, count: int) -> tuple[Path, Path]:
    """A VCF, and its genome of ten chromosomes."""
    rng = np.random.default_rng(0)
    size = (count // 10 * _SPACING + 2 * _LENGTH) // 60 * 60
    with open(folder / "genome.fa", "wb") as genome, open(folder / "variants.vcf", "w") as vcf:
        vcf.write(_HEADER)
        for number in range(1, 11):
            letters = _BASES[rng.integers(4, size=size, dtype=np.uint8)]
            lines = np.pad(letters.reshape(-1, 60), ((0, 0), (0, 1)), constant_values=10)
            genome.write(b">chr%d\n" % number + lines.tobytes())
            bases = letters.tobytes().decode()
            places = np.sort(rng.integers(_LENGTH, size - _LENGTH, count // 10))
            for row, at in enumerate(places.tolist()):
                ref = bases[at]
                alt = "CGTA"["ACGT".index(ref)]
                if row % 10 == 0:
                    ref, alt = bases[at : at + 2 + row % 7], ref
                elif row % 10 == 1:
                    alt = ref + bases[row : row + 1 + row % 7]
                vcf.write(f"chr{number}\t{at + 1}\trs{number}_{row}\t{ref}\t{alt}\t.\t.\tAF=0.1\n")
    return folder / "variants.vcf", folder / "genome.fa"


def _reading(folder: Path, count: int) -> pd.DataFrame:
    """Each reader runs in a process of its own, whose peak memory Linux reports."""
    paths = simulate(folder, count)
    rows = []
    for name, reader in (("read_variants", _by_dimer), ("pysam, windows as text", _by_pysam)):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            rows.append((name, count, *pool.submit(_measured, reader, *paths).result()))
    table = pd.DataFrame(rows, columns=["reader", "variants", "CPU s", "peak MiB"])
    return table.assign(**{"times the peer's time": table["CPU s"] / table["CPU s"].iloc[1]})


def _by_dimer(vcf: Path, genome: Path) -> object:
    return genomics.read_variants(vcf, genome=genome, length=_LENGTH)


def _by_pysam(vcf: Path, genome: Path) -> object:
    import pysam

    pysam.set_verbosity(0)
    half = _LENGTH // 2
    with pysam.VariantFile(str(vcf)) as records, pysam.FastaFile(str(genome)) as fasta:
        return [
            (r.chrom, r.pos, r.ref, r.alts, fasta.fetch(r.chrom, r.start - half, r.start + half))
            for r in records
        ]


def _measured(reader: Callable[[Path, Path], object], *paths: Path) -> tuple[float, float]:
    seconds = _seconds(lambda: reader(*paths))
    status = Path("/proc/self/status")
    peak = re.search(r"VmHWM:\s*(\d+)", status.read_text() if status.exists() else "")
    return seconds, int(peak[1]) / 1024 if peak else np.nan


def _seconds(call: Callable[[], object]) -> float:
    start = time.process_time()
    call()
    return time.process_time() - start


def _small_network(length: int) -> dimer.Model:
    rng = np.random.default_rng(0)
    build = dimer.network.Builder((length, 4))
    filters = build.activation(build.conv("input", rng.normal(size=(15, 4, 32))), "relu")
    weights = rng.normal(size=((length - 14) * 32, 1))
    return dimer.Model(build.graph(build.dense(build.flatten(filters), weights)))


def _scoring(folder: Path, data: Path | None, count: int) -> pd.DataFrame:
    from benchmarks import published

    models = [("one layer of 32 filters", _small_network(1000), 3 * count)]
    if data is not None:
        models.append(("DeepSTARR", published.deepstarr(data), count))
    rows = []
    for name, model, size in models:
        vcf, genome = simulate(folder, size)
        variants = genomics.read_variants(vcf, genome=genome, length=model.input_shape[0])
        for device in (None, "cpu"):
            bare, whole = _times(model, variants, device)
            engine = "PyTorch" if device else "NumPy"
            rows.append((name, engine, len(variants), bare, whole, whole / bare))
    columns = ["network", "engine", "variants", "bare CPU s", "variant_effects", "ratio"]
    return pd.DataFrame(rows, columns=columns)


def _times(model: dimer.Model, variants: dimer.Dataset, device: str | None) -> np.ndarray:
    """The least times of the forward passes on windows that lie ready, and of the whole call."""
    import torch

    windows = np.asarray(variants.X)
    changed = alternatives(windows, edits_of(variants.info, windows.shape[1]), variants.axes)
    ready = np.concatenate([windows, changed]).reshape(2 * len(windows), -1)

    def bare() -> object:
        if device is None:
            return model.forward(ready)
        return [model.on(device).forward(batch) for batch in torch.from_numpy(ready).split(128)]

    calls = [bare, lambda: genomics.variant_effects(model, variants, device=device)]
    return np.min([[_seconds(call) for call in calls] for _ in range(4)], axis=0)
