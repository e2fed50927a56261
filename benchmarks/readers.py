"""Every reader, writer, figure and command, on simulated inputs and at ten times their size."""

import contextlib
import gzip
import io
import json
import os
import subprocess
import sys
import tempfile
import time
import tracemalloc
from collections.abc import Callable
from pathlib import Path

import anndata
import h5py
import numpy as np
import pandas as pd
from matplotlib import pyplot
from scipy import sparse

import dimer
from dimer import genomics
from dimer.cli import main
from dimer.network import Builder

Call = Callable[[], object]
# Each call, and the plain library call that does the least part of its work, where there is one.
Cases = dict[str, tuple[Call, Call | None]]
MOTIF = "CAGATAAG"


def run(data: Path | None, quick: bool) -> dict[str, pd.DataFrame]:
    n, rows = 300 if quick else 2000, []
    with tempfile.TemporaryDirectory() as one, tempfile.TemporaryDirectory() as other:
        for make in (_tables, _tracks, _dna):
            small, large = make(Path(one), n), make(Path(other), 10 * n)
            for name, (call, peer) in large.items():
                # The first call pays for imports.
                before, seconds = min(_seconds(small[name][0]) for _ in range(2)), _seconds(call)
                ratio = seconds / _seconds(peer) if peer else np.nan
                rows.append((name, before, seconds, seconds / before, ratio, _peak(call)))
    columns = ["call", f"{n:,}: CPU s", f"{10 * n:,}: CPU s", "growth", "times the peer", "MiB"]
    return {
        "Readers, writers and figures": pd.DataFrame(rows, columns=columns),
        "Commands, from their start": _from_start(),
    }


def _from_start() -> pd.DataFrame:
    """CPU time of whole processes, beside one that only imports pandas and h5py."""
    commands = ["--help", "demo", "demo g1e", "inspect dimer-demo/g1e/data.h5"]
    commands += ["extract dimer-demo/g1e/model.h5 dimer-demo/g1e/data.h5 -o out"]
    environment = os.environ | {"PYTHONPATH": str(Path(dimer.__file__).parents[1])}

    def seconds(*words: str) -> float:
        start = sum(os.times()[2:4])
        options = {"cwd": folder, "env": environment, "capture_output": True}
        subprocess.run([sys.executable, *words], check=True, **options)
        return sum(os.times()[2:4]) - start

    with tempfile.TemporaryDirectory() as folder:
        peer = seconds("-c", "import pandas, h5py")
        times = np.array([seconds("-m", "dimer", *command.split()) for command in commands])
    names = [f"dimer {command.split(' dimer-demo')[0]}" for command in commands]
    return pd.DataFrame({"command": names, "CPU s": times, "times the imports": times / peer})


def _seconds(call: Call) -> float:
    start = time.process_time()
    call()
    return time.process_time() - start


def _peak(call: Call) -> float:
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 2**20


def _command(*words: object) -> tuple[Call, None]:
    def call() -> None:
        with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
            assert main(list(map(str, words))) == 0, words

    return call, None


def _figure(plot: Callable[[], pyplot.Figure]) -> tuple[Call, None]:
    def call() -> None:
        (figure := plot()).savefig(io.BytesIO())
        pyplot.close(figure)

    return call, None


def _tables(folder: Path, n: int) -> Cases:
    """Of n genes or cells: results, markers, counts, and a matrix of deepTools."""
    random, genes = np.random.default_rng(0), [f"ENSG{k:011}.{k % 9}" for k in range(n)]
    deseq2, markers, counts, matrix = (folder / name for name in ("d", "m", "c", "m.gz"))
    names = ["baseMean", "log2FoldChange", "lfcSE", "stat", "pvalue", "padj"]
    table = pd.DataFrame(random.normal(0, 2, (n, 6)), genes, names)
    table.assign(padj=random.random(n) ** 4).to_csv(deseq2)
    stack = {"avg_log2FC": random.normal(0, 2, 20 * n), "p_val_adj": random.random(20 * n) ** 4}
    stack |= {"cluster": np.arange(20).repeat(n), "gene": genes * 20}
    pd.DataFrame(stack).to_csv(markers, index=False)
    levels = pd.DataFrame(random.poisson(30, (n, 100)), genes).add_prefix("sample")
    levels.rename_axis("gene").to_csv(counts, sep="\t")

    kinds = ("Log2 fold change", "Adjusted p value")
    names = [f"Cluster {k} {kind}" for k in range(n // 100) for kind in kinds]
    values = random.random((300, len(names))) * np.resize([4, 0.1], len(names))
    pd.DataFrame(values, genes[:300], names).to_csv(wide := folder / "wide.csv")
    X = sparse.random(n, 1000, 0.05, "csr", np.float32, random)
    anndata.AnnData(X).write_h5ad(cells := folder / "cells.h5ad")

    header = {"sample_labels": ["a", "b"], "sample_boundaries": [0, 100, 200], "ref point": "TSS"}
    header |= {"upstream": 5000, "downstream": 5000, "bin size": 100}
    header |= {"group_labels": ["up", "down"], "group_boundaries": [0, n // 2, n]}
    values = ["\t".join(f"{v:.6f}" for v in row) for row in random.gamma(1, 2, (100, 200))]
    with gzip.open(matrix, "wt", 1) as file:
        file.write(f"@{json.dumps(header)}\n")
        for k, gene in enumerate(genes):
            file.write(f"chr1\t{900 * k}\t{900 * k + 500}\t{gene}\t.\t+\t{values[k % 100]}\n")
    return {
        "differential_labels": (
            lambda: genomics.differential_labels(deseq2),
            lambda: pd.read_csv(deseq2),
        ),
        "fold_change_labels, 1 of 20 clusters": (
            lambda: genomics.fold_change_labels(markers, contrast=3),
            lambda: pd.read_csv(markers),
        ),
        "expression_labels, 1 of 100 samples": (
            lambda: genomics.expression_labels(counts, "sample7"),
            lambda: pd.read_table(counts),
        ),
        "differential_labels, n / 100 clusters side by side": (
            lambda: genomics.differential_labels(wide, contrast="Cluster 1"),
            lambda: pd.read_csv(wide),
        ),
        "every other cell of a sparse .h5ad on disk": (
            lambda: dimer.load_dataset(cells, lazy=True).X[::2],
            lambda: anndata.read_h5ad(cells)[::2].X.toarray(),
        ),
        "read_matrix": (
            lambda: genomics.read_matrix(matrix),
            lambda: pd.read_table(matrix, skiprows=1, header=None),
        ),
        "dimer inspect, a table": (_command("inspect", counts)[0], lambda: pd.read_table(counts)),
    }


def _tracks(folder: Path, n: int) -> Cases:
    """Of n genes on six tracks, and a linear model."""
    data, stored, net = genomics.simulate_g1e(n, folder=folder), folder / "x.h5", folder / "net.h5"
    weights = 0.02 * genomics.planted(data).reshape(-1, 1) * [1, -1]
    build = Builder(data.X.shape[1:])
    bias = -data.X.reshape(n, -1).mean(axis=0) @ weights
    graph = build.graph(build.dense(build.flatten("input"), weights, bias))
    model = dimer.Model(graph, classes=["induced", "repressed"])
    data.save(stored)
    model.save(net)
    train, test = genomics.split_by_chromosome(data)
    means = dimer.extract(model, train, epsilon=0.05)
    each = dimer.extract(model, data, epsilon=0.05, reference="example", n_jobs=1)

    def plain_save() -> None:
        with h5py.File(folder / "plain.h5", "w") as file:
            file["X"], file["ids"], file["y"] = data.X, data.ids, data.y

    def plain_load() -> object:
        with h5py.File(stored) as file:
            return file["X"][()], file["ids"].asstr()[()], file["y"].asstr()[()]

    files = [folder / "genes.gtf", folder / "GATA1.bw", "--differential", folder / "deseq2.csv"]
    extract = ["extract", net, stored, "--epsilon", 0.05, "--bed", "-o", folder / "out"]
    return {
        "Dataset.save": (lambda: data.save(stored), plain_save),
        "load_dataset": (lambda: dimer.load_dataset(stored), plain_load),
        "regions, tested": (lambda: means.regions(test=test), None),
        "regions, of each gene": (each.regions, None),
        "write_bed": (lambda: means.write_bed(folder / "f.bed", data), None),
        "write_bedgraph": (lambda: means.write_bedgraph(folder / "{track}.bg", data), None),
        "plot": _figure(each.plot),
        "plot_matrix": _figure(each.plot_matrix),
        "dimer dataset": _command("dataset", *files, "--n-jobs", 1, "-o", folder / "built.h5"),
        "dimer extract": _command(*extract),
        "dimer extract, each gene": _command(*extract, "--reference", "example", "--n-jobs", 1),
    }


def _dna(folder: Path, n: int) -> Cases:
    """Of n peaks of 200 bases, and of the features of n / 10 of them for a net with one motif."""
    data = genomics.simulate_sequences(n, 200, motif=MOTIF)
    letters = np.frombuffer(b"ACGT", np.uint8)[data.X.argmax(axis=2)]
    fasta, genome, peaks, out = (folder / name for name in ("s.fa", "g.fa", "p.bed", "dna"))
    fasta.write_bytes(b"".join(b">s%d\n%b\n" % (k, row.tobytes()) for k, row in enumerate(letters)))
    genome.write_bytes(b">chr1\n" + b"".join(row.tobytes() + b"\n" for row in letters))
    peaks.write_text("".join(f"chr1\t{200 * k}\t{200 * k + 200}\n" for k in range(n)))
    build = Builder((200, 4))
    kernel = genomics.read_sequences([MOTIF]).X[0, :, :, None]
    match = build.flatten(build.activation(build.conv("input", kernel, [-7]), "relu"))
    model = dimer.Model(build.graph(build.dense(match, np.ones((193, 1)))))
    bound = genomics.read_sequences(peaks, genome=genome)[data.y == "bound"][: n // 10]
    result = dimer.extract(model, bound, epsilon=0.1, baseline="zero")
    out.mkdir()
    result.save(out / "result.h5")
    return {
        "read_sequences": (lambda: genomics.read_sequences(fasta), None),
        "read_sequences, peaks and shuffles": (
            lambda: genomics.read_sequences(peaks, genome=genome, negatives=1),
            None,
        ),
        "write_fasta": (lambda: result.write_fasta(folder / "runs.fa"), None),
        "dimer motifs": _command("motifs", out),
    }
