"""Public datasets, and the networks that `dimer.train` makes of them, for any benchmark."""

from collections import defaultdict
from functools import cache
from itertools import pairwise
from pathlib import Path
from random import Random

import numpy as np
import pandas as pd

import dimer
from dimer import genomics

_CELLS = ("LSK_BM", "CMP", "MEP", "G1E", "ER4", "CFU_E_ad", "ERY_ad", "ERY_fl")


@cache
def stomach_data(data: Path) -> dimer.Dataset:
    """Three histone marks around human genes that are expressed or silent in stomach."""
    folder = data / "entex"
    tracks = {path.name.split(".")[1]: path for path in sorted(folder.glob("*.bigBed"))}
    labels = genomics.expression_labels(folder / "expression.tsv", "stomach")
    return genomics.build_dataset(folder / "genes.gencode24.bed", tracks, labels, progress=False)


@cache
def erythroid_data(data: Path) -> dimer.Dataset:
    """Accessibility in eight cell types around mouse genes that change from CMP to erythroblast."""
    folder = data / "erythroid"
    tracks = {cell: folder / f"atac/{cell}.atac.mm10.bed" for cell in _CELLS}
    table = folder / "proxy_expression/CMP_vs_ERY.deseq2.csv"
    labels = genomics.differential_labels(table, induced="negative")
    window = {"upstream": 10_000, "downstream": 10_000, "bin_size": 500}
    genes = folder / "annotation/mm10.gene.bed"
    return genomics.build_dataset(genes, tracks, labels, **window, progress=False)


def _usf1_table(data: Path, part: str) -> pd.DataFrame:
    return pd.read_csv(data / f"sequences/USF1_{part}.seq.gz", sep="\t")


def usf1_data(data: Path) -> dimer.Dataset:
    """The USF1 test set: 500 bound sequences (label 1) and 500 shuffled ones (label 0)."""
    table = _usf1_table(data, "B")
    return genomics.read_sequences(table["seq"].tolist(), table["Bound"].to_numpy())


def _shuffled(sequence: str, random: Random) -> str:
    """A sequence with the same dinucleotides: a random walk that uses each of them once."""
    while True:
        following = defaultdict(list)
        for base, after in pairwise(sequence):
            following[base].append(after)
        for bases in following.values():
            random.shuffle(bases)
        walk = [sequence[0]]
        while following[walk[-1]]:
            walk.append(following[walk[-1]].pop())
        if len(walk) == len(sequence):
            return "".join(walk)


@cache
def usf1_model(data: Path) -> dimer.Model:
    """The default net for DNA, trained on other bound sequences against a shuffle of each.

    The shuffles keep dinucleotides. Against plain shuffles a net also learns the lack of CpG.
    """
    bound, random = _usf1_table(data, "AC")["seq"].tolist(), Random(0)
    sequences = bound + [_shuffled(sequence, random) for sequence in bound]
    training = genomics.read_sequences(sequences, np.repeat([1, 0], len(bound)))
    return dimer.train(training, holdout=usf1_data(data), validation=0.05, l1=5e-4, epochs=8)


@cache
def stomach_model(data: Path) -> dimer.Model:
    """The default net for tracks; `dimer.training.split` gives the chromosomes that it held out."""
    return dimer.train(stomach_data(data))


@cache
def erythroid_model(data: Path) -> dimer.Model:
    """As `stomach_model`."""
    return dimer.train(erythroid_data(data))
