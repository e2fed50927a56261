"""Sequences cut from a genome, against slices of the same text."""

import gzip
import os
from collections import Counter
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyfaidx import Faidx

from dimer import DimerError, DimerWarning, load_dataset
from dimer.genomics import assemblies, read_sequences, split_by_chromosome
from dimer.genomics.sequences import genome
from tests.genomics.files import save
from tests.genomics.sequences.test_sequences import letters

RANDOM = np.random.default_rng(0)
GENOME = {name: "".join(RANDOM.choice(list("ACGTacgt"), 300)) for name in ("1", "2", "MT")}
GENOME["2"] = GENOME["2"][:200] + "N" * 40 + GENOME["2"][240:]


def fasta(records=GENOME, width=60, end="\n"):
    lines = [
        line
        for name, text in records.items()
        for line in (f">{name} dna", *(text[at : at + width] for at in range(0, len(text), width)))
    ]
    return end.join(lines) + end


def cut(chrom, start, end, strand, records=GENOME):
    piece = records[chrom.removeprefix("chr")][start:end].upper()
    return piece[::-1].translate(str.maketrans("ACGT", "TGCA")) if strand == "-" else piece


def narrow_peak(chrom, summit, strand=".", name="."):
    start = max(summit - 3, 0)
    return (chrom, start, summit + 20, name, 0, strand, 1.5, 1, 1, summit - start)


@pytest.fixture
def path(tmp_path):
    return save(tmp_path / "g.fa", fasta())


@given(
    peaks=st.lists(st.tuples(st.integers(20, 190), st.sampled_from("+-.")), min_size=1, max_size=5),
    length=st.integers(1, 40),
    width=st.sampled_from([7, 60, 1000]),
    block=st.sampled_from([9, 64, 10_000]),
    form=st.sampled_from(["plain", "indexed", "windows", "gzip", "blocks"]),
)
def test_the_summit_is_the_middle_base(tmp_path_factory, peaks, length, width, block, form):
    folder = tmp_path_factory.mktemp("genome")
    content = fasta(width=width, end="\r\n" if form == "windows" else "\n")
    path = save(folder / ("g.fa.gz" if form in ("gzip", "blocks") else "g.fa"), content)
    if form == "blocks":
        # As bgzip writes it: a gzip member for each block.
        path.write_bytes(
            gzip.compress(content[:99].encode()) + gzip.compress(content[99:].encode())
        )
    if form == "indexed":
        Faidx(path).close()
    rows = [narrow_peak(f"chr{n % 2 + 1}", *peak) for n, peak in enumerate(peaks)]
    source, files = save(folder / "p.narrowPeak", rows), set(folder.iterdir())
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(genome, "_BLOCK", block)
        if form == "indexed":
            patch.delattr(genome, "_streamed")
        data = read_sequences(source, genome=path, length=length)
    assert letters(data) == [cut(*place) for place in data.info.itertuples(index=False)]
    middles = [text[length // 2] for text in letters(data)]
    assert middles == [cut(row[0], at, at + 1, s) for row, (at, s) in zip(rows, peaks, strict=True)]
    assert set(folder.iterdir()) == files


def test_peaks_of_one_width_need_no_length(tmp_path, path):
    rows = [("1", 10, 21, "a", 0, "+"), ("1", 50, 61, "b", 0, "-")]
    data = read_sequences(save(tmp_path / "p.bed", rows), genome=path)
    assert letters(data) == [cut("1", 10, 21, "+"), cut("1", 50, 61, "-")]
    with pytest.raises(DimerError, match=r"11 to 30 bases wide.*length="):
        read_sequences(save(tmp_path / "p.bed", [*rows, ("1", 0, 30, "c", 0, "+")]), genome=path)


def test_peaks_without_a_sequence_are_reported_and_lose_their_labels(tmp_path, path):
    places = {"first": ("chr1", 5), "early": ("chr1", 4), "last": ("chrM", 295)}
    places |= {"late": ("chrM", 296), "lost": ("chr9", 50), "gap": ("chr2", 220)}
    places |= {"edge": ("chr2", 200)}
    source = save(tmp_path / "p", [narrow_peak(*at, name=name) for name, at in places.items()])
    for labels in (list(places), pd.Series({name: name for name in ("edge", "last", "first")})):
        with pytest.warns(DimerWarning, match="4 of 7 peaks are left out"):
            data = read_sequences(source, labels, genome=path, length=10)
        assert data.ids.tolist() == data.y.tolist() == ["first", "last", "edge"]
    assert dict(data.dropped.to_numpy()) == {
        "early": "off the chromosome's end",
        "late": "off the chromosome's end",
        "lost": "chromosome not in the genome",
        "gap": "only N",
    }
    assert letters(data)[2].endswith("NNNNN")


def test_a_chromosome_of_the_very_name_comes_first(tmp_path):
    path = save(tmp_path / "g.fa", ">chrM\nAAAA\n>chrMT\nCCCC\n")
    peaks = pd.DataFrame({"chrom": ["chrMT", "chrM"], "start": 0, "end": 4}, index=[7, 3])
    data = read_sequences(peaks, pd.Series(["c", "a"], [7, 3]), genome=path)
    assert (letters(data), data.y.tolist()) == (["CCCC", "AAAA"], ["c", "a"])


@pytest.mark.parametrize("age", [-100, 100])
def test_the_index_of_another_file_is_passed_over(tmp_path, path, age):
    Faidx(path).close()
    save(path, fasta(width=50))
    os.utime(f"{path}.fai", (0, path.stat().st_mtime + age))
    data = read_sequences(save(tmp_path / "p.bed", [("2", 90, 130)]), genome=path)
    assert letters(data) == [cut("2", 90, 130, "+")]


@pytest.mark.parametrize(
    "content",
    [
        fasta({name: GENOME[name] for name in ("2", "1", "MT")}),
        fasta({"MT": GENOME["MT"], "2": GENOME["2"], "1": GENOME["1"]}),
        fasta(width=61),
        fasta({"1": GENOME["1"][:-9], "2": GENOME["2"] + "A" * 8, "MT": GENOME["MT"]}),
    ],
)
def test_a_new_index_of_a_file_of_the_same_size_is_passed_over(tmp_path, path, content):
    Faidx(path).close()
    size = path.stat().st_size
    save(path, content)
    assert abs(path.stat().st_size - size) <= 1
    os.utime(f"{path}.fai", (0, path.stat().st_mtime + 100))
    data = read_sequences(save(tmp_path / "p.bed", [("2", 90, 130)]), genome=path)
    assert letters(data) == [cut("2", 90, 130, "+")]


@pytest.mark.parametrize("index", ["", "1\t300\n", "1\t300\t7\t60\t61\n", "1\t300\t7\t0\t0\n"])
def test_a_damaged_index_is_passed_over(tmp_path, path, index):
    save(tmp_path / "g.fa.fai", index)
    data = read_sequences(save(tmp_path / "p.bed", [("2", 90, 130)]), genome=path)
    assert letters(data) == [cut("2", 90, 130, "+")]


@pytest.mark.parametrize("form", ["{}:{}-{}", "{}-{}-{}", "{}_{}_{}"])
def test_peaks_may_be_given_by_their_names(tmp_path, path, form):
    names = [form.format("chr1", 12, 33), form.format("chr2", 104, 125)]
    table = pd.DataFrame({"reads": [3, 70], "cells": [5, 90]}, index=names)
    table.to_csv(tmp_path / "table.csv")
    table.reset_index().to_csv(tmp_path / "numbered.tsv", sep="\t")
    files = [save(tmp_path / "names.txt", "\n".join(names)), *tmp_path.glob("*sv")]
    for source in (names, table.index, pd.Series(names), table, table.reset_index(), *files):
        data = read_sequences(source, pd.Series(["b", "a"], names[::-1]), genome=path)
        assert letters(data) == [cut("1", 12, 33, "+"), cut("2", 104, 125, "+")]
        assert (data.ids.tolist(), data.y.tolist()) == (names, ["a", "b"])
    assert letters(read_sequences(names, genome=path, one_based=True))[0] == cut("1", 11, 33, "+")
    with pytest.raises(DimerError, match="genome="):
        read_sequences(names)
    with pytest.raises(DimerError, match="'Gata1' is not named like"):
        read_sequences([*names, "Gata1"], genome=path)


def test_a_title_is_no_peak_and_a_faulty_name_is_no_title(tmp_path, path):
    source = save(tmp_path / "p.txt", "Called on 2024-01-30\npeak\nchr1:12-33\n")
    assert read_sequences(source, genome=path).ids.tolist() == ["chr1:12-33"]
    with pytest.raises(DimerError, match="line 2, names no peak"):
        read_sequences(save(source, "peak\nchr1:2-23x\nchr1:12-33\n"), genome=path)
    with pytest.raises(DimerError, match="line 2, names no peak"):
        read_sequences(save(source, "peak,n\nGata1,3\nchr1:12-33,4\n"), genome=path)


def test_a_name_gives_a_strand_but_yields_to_columns(tmp_path, path):
    assert letters(read_sequences(["chr1:12-33(-)"], genome=path)) == [cut("1", 12, 33, "-")]
    source = save(tmp_path / "lifted.bed", [("2", 40, 60, "chr1:12-33")])
    assert letters(read_sequences(source, genome=path)) == [cut("2", 40, 60, "+")]


def test_peaks_of_another_assembly_are_refused(tmp_path, path, monkeypatch):
    source = save(tmp_path / "p.bed", [("1", 0, 9), *((c, 90_000, 90_009) for c in "12")])
    monkeypatch.setattr(assemblies, "LENGTHS", {"tiny": {"1": 1000, "2": 1000}})
    with pytest.raises(DimerError, match=r"which is tiny.*another assembly"):
        read_sequences(source, genome=path)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (">scaffold\nACGTACGT\n", r"No peak has a sequence.*'chr1'.*'scaffold'"),
        ("chr1\t0\t4\n", "does not begin with a header"),
        (">1\nACGT\n>1\nACGT\n", "several sequences called '1'"),
        (">1\nMKVLE\n", "not DNA"),
        (None, "genome="),
    ],
)
def test_what_is_not_their_genome_is_refused(tmp_path, content, message):
    source = save(tmp_path / "p.bed", [("chr1", 0, 4)])
    with pytest.raises(DimerError, match=message):
        read_sequences(source, genome=content and save(tmp_path / "g.fa", content))


def test_negatives_keep_dinucleotides_and_are_held_out_with_their_peaks(tmp_path, path):
    source = save(tmp_path / "p.bed", [("1", 10, 90, "a"), ("2", 170, 250, "b")])
    read_sequences(source, genome=path, negatives=2).save(tmp_path / "d.h5")
    data = load_dataset(tmp_path / "d.h5")
    assert data.y.tolist() == ["peak"] * 2 + ["shuffled"] * 4
    texts = letters(data)
    assert len(set(texts)) == 6
    for own, shuffle in zip(texts[:2] * 2, texts[2:], strict=True):
        assert Counter(pairwise(own)) == Counter(pairwise(shuffle))
    assert texts[3][30:70] == "N" * 40
    assert split_by_chromosome(data, "2")[1].ids.tolist() == ["b", "b:shuffled", "b:shuffled#2"]
    assert letters(read_sequences(texts[:2], negatives=True, seed=1))[2] != texts[2]
    with pytest.raises(DimerError, match="labels are numbers"):
        read_sequences(texts[:2], [0.3, 1.2], negatives=1)
