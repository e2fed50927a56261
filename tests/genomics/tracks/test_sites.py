"""Anchors, isoforms, replicates and labels of every kind, through build_dataset."""

import os
import subprocess
from types import SimpleNamespace

import joblib
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dimer import DimerError, DimerWarning
from dimer.genomics import build_dataset
from dimer.genomics.placement import at_genes
from dimer.genomics.tracks.sites import read_peaks
from tests.genomics.files import MACS_HEADER, bigwig, genes_frame, save

ONE_BASE = {"upstream": 0, "downstream": 1, "bin_size": 1}
GENES = genes_frame(
    *((name, "chr1", at, 90, "+") for name, at in zip("abc", (10, 20, 30), strict=True))
)
MACS_1 = ["chr", "start", "end", "length", "summit", "tags", "fold_enrichment"]


@pytest.fixture
def ruler(tmp_path):
    """A track in which each base holds its own position."""
    return {"t": save(tmp_path / "ruler.bg", [("chr1", at, at + 1, at) for at in range(100)])}


@given(
    start=st.integers(5, 40),
    length=st.integers(1, 50),
    strand=st.sampled_from("+-"),
    anchor=st.sampled_from(["tss", "tes", "center"]),
)
def test_offset_zero_is_the_anchor_along_the_strand(ruler, start, length, strand, anchor):
    step = 1 if strand == "+" else -1
    bases = list(range(start, start + length))[::step]
    base = {"tss": bases[0], "tes": bases[-1], "center": bases[length // 2]}[anchor]
    genes = genes_frame(("g", "chr1", start, start + length, strand))
    data = build_dataset(genes, ruler, anchor=anchor, upstream=1, downstream=2, bin_size=1)
    assert data.X.ravel().tolist() == [base - step, base, base + step]
    assert data.info["tss"].tolist() == [base]
    assert data.attrs["origin"].lower() == anchor


@pytest.mark.parametrize(
    "rows",
    [
        [("chr1", 10, 40, "p", 0, ".", 5.5, 3, 2, 7)],
        [MACS_HEADER, ("chr1", 11, 40, 30, 18, 3, 9, 5.5, "p")],
        [MACS_1, ("chr1", 11, 40, 30, 8, 3, 5.5)],
        [("seqnames", "start", "end", "peak"), ("chr1", 11, 40, 7)],
        [("chr1", 17, 18, "p", 5.5)],
    ],
)
def test_a_summit_is_the_same_base_in_every_format(tmp_path, ruler, rows):
    path = save(tmp_path / "peaks", rows)
    data = build_dataset(path, ruler, anchor="summit", **ONE_BASE)
    assert data.X.item() == 17
    assert data.info.to_numpy().tolist() == [["chr1", 17, "."]]
    assert read_peaks(path).iloc[:, :3].to_numpy().tolist() == [["chr1", 17, "."]]


def test_every_peak_is_an_example_whatever_its_name(tmp_path, ruler):
    peaks = [(10, 40, ".", 3), (10, 40, ".", 20), (50, 60, "e", -1), (70, 80, "e", 1)]
    path = save(tmp_path / "p", [("chr1", a, b, n, 0, ".", 1.5, 1, 1, s) for a, b, n, s in peaks])
    expected = {"chr1:10-40": 13, "chr1:10-40#2": 30, "e": 55, "e#2": 71}
    with pytest.warns(DimerWarning, match="no summit for 1 peaks"):
        data = build_dataset(path, ruler, anchor="summit", **ONE_BASE)
    assert data.info["tss"].to_dict() == read_peaks(path)["position"].to_dict() == expected


@pytest.mark.parametrize("name", ["chr1:50-60", "chr1:51-60", "chr1-50-60", "e2"])
def test_peaks_are_labelled_by_name_or_by_place(tmp_path, ruler, name):
    path = save(tmp_path / "p.bed", [("chr1", 10, 40, "e1"), ("chr1", 50, 60, "e2")])
    data = build_dataset(path, ruler, {name: "open"}, anchor="center", **ONE_BASE)
    assert (data.ids.tolist(), data.X.item()) == ([name], 55)


def test_enhancers_in_gff_can_be_the_examples(tmp_path, ruler):
    path = save(tmp_path / "e.gff", [("1", "x", "enhancer", 11, 40, ".", ".", ".", "ID=e1")])
    assert build_dataset(path, ruler, anchor="center", **ONE_BASE).info["tss"].to_dict() == {
        "e1": 25
    }


def test_a_frame_of_peaks_is_labelled_by_one_of_its_columns(ruler):
    peaks = pd.DataFrame({"chrom": "1", "start": [10, 50], "end": [20, 60], "fold": [2.5, -1.25]})
    peaks = peaks.sort_values("fold")
    data = build_dataset(peaks, ruler, peaks["fold"], anchor="center", **ONE_BASE)
    assert (data.X.ravel().tolist(), data.y.tolist()) == ([55, 15], [-1.25, 2.5])


@pytest.mark.parametrize(
    ("line", "anchor", "message"),
    [
        ("chr1 10 40", "tss", "no strand.*anchor='center'"),
        ("chr1 10 40 p 0 .", "tes", "strand.*anchor='center'"),
        ("chr1 10 40 p 0 . 5.5 3 2", "summit", "no summits"),
        ("chr1 10 40 p 0 . 5.5 3 2 31", "summit", "line 1: the summit 31 lies outside"),
        ("chr1 10 40", "middle", "anchor='middle'"),
    ],
)
def test_an_anchor_that_the_file_does_not_give_is_refused(tmp_path, ruler, line, anchor, message):
    with pytest.raises(DimerError, match=message):
        build_dataset(save(tmp_path / "p.bed", line), ruler, anchor=anchor)


@pytest.mark.parametrize("in_gtf", [False, True])
def test_isoforms_at_one_tss_are_one_example(tmp_path, ruler, in_gtf):
    starts = {"NM_1": 10, "NM_2": 10, "NM_3": 20, "NM_4": 30, "NM_5": 30}
    rows = [(name, "chr1", "+", start, 90, "Kit") for name, start in starts.items()]
    if in_gtf:
        tags = 'gene_id "Kit"; transcript_id "{}.1";'.format
        rows = [("1", "x", "exon", a + 1, 90, ".", "+", ".", tags(n)) for n, a in starts.items()]
    path, probes = save(tmp_path / "genes", rows), [f"{name}_at" for name in starts]
    data = build_dataset(path, ruler, pd.Series(list("aabab"), probes), **ONE_BASE)
    assert (data.X.ravel().tolist(), data.y.tolist()) == ([10, 20], ["a", "b"])
    assert data.dropped["reason"].value_counts().to_dict() == {
        "isoforms at one TSS disagree": 2,
        "same TSS as an isoform that is kept": 1,
    }
    levels = pd.Series([0.5, 1.0, 3.25, 4.0, 5.0], probes)
    assert build_dataset(path, ruler, levels, **ONE_BASE).y.tolist() == [0.75, 3.25, 4.5]


def test_labels_of_transcripts_find_them_in_gff3_whatever_they_are_called(tmp_path, ruler):
    lines = [("gene", 11, "ID=AT1"), ("mRNA", 11, "ID=AT1.1;Parent=AT1")]
    lines += [("mRNA", 21, f"ID=AT1.{n};Parent=AT1") for n in (2, 3)]
    path = save(
        tmp_path / "g", [("1", "x", kind, at, 90, ".", "+", ".", tags) for kind, at, tags in lines]
    )
    data = build_dataset(path, ruler, {"AT1.1": 0, "AT1.2": 1, "AT1.3": 1}, **ONE_BASE)
    assert data.info["tss"].to_dict() == {"AT1.1": 10, "AT1.2": 20}


def test_two_genes_at_one_tss_stay_two(ruler):
    assert len(build_dataset(GENES.assign(start=10), ruler, **ONE_BASE)) == 3


@pytest.mark.parametrize("name", ["Kit", "KIT", "16590", "ENSMUSG01"])
def test_labels_find_whichever_name_they_use(tmp_path, ruler, name):
    tags = "ID=MGI_1;Name=Kit;Dbxref=ENSEMBL:ENSMUSG01,NCBI_Gene:16590"
    path = save(tmp_path / "g.gff3", [("NC_000067.7", "x", "gene", 11, 90, ".", "+", ".", tags)])
    assert build_dataset(path, ruler, {name: "a"}, **ONE_BASE).X.item() == 10


@pytest.mark.parametrize(
    "labels",
    [{"c": -1.5, "a": 0.25, "b": 7.0}, {"c": "unchanged", "a": "induced", "b": "repressed"}],
)
def test_numbers_and_a_third_label_pass_through(ruler, labels):
    data = build_dataset(GENES, ruler, pd.Series(labels), **ONE_BASE)
    assert dict(zip(data.ids, data.y, strict=True)) == labels


def test_replicates_are_averaged(tmp_path, ruler):
    flat = bigwig(tmp_path / "t.bw", [("chr1", 0, 100, 4)], {"chr1": 100})
    peaks = [save(tmp_path / f"{end}.bed", [("chr1", 0, end)]) for end in (15, 25)]
    tracks = {"signal": [flat, ruler["t"]], "peaks": peaks, "single": (flat,)}
    X = build_dataset(GENES, tracks, **ONE_BASE).X[..., 0]
    assert X.T.tolist() == [[7, 12, 17], [1, 0.5, 0], [4, 4, 4]]
    for files, message in [([flat, peaks[0]], "mix signal with peaks"), ([], "empty list")]:
        with pytest.raises(DimerError, match=message):
            build_dataset(GENES, {"t": files})


@pytest.mark.skipif(not os.path.isdir("/dev/fd"), reason="needs pipes with names")
@pytest.mark.parametrize(("backend", "n_jobs"), [("loky", -2), ("multiprocessing", 2), ("loky", 2)])
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_pipes_are_read_whole_by_any_processes(tmp_path, ruler, backend, n_jobs):
    flat = bigwig(tmp_path / "t.bw", [("chr1", 0, 100, 4)], {"chr1": 100})
    bed = save(tmp_path / "g.bed", [(c, a, b, n, 0, s) for n, c, a, b, s in GENES.to_numpy()])
    cats = [subprocess.Popen(["cat", p], stdout=subprocess.PIPE) for p in (bed, flat, ruler["t"])]
    with cats[0], cats[1], cats[2], joblib.parallel_config(backend):
        genes, *files = (f"/dev/fd/{cat.stdout.fileno()}" for cat in cats)
        data = build_dataset(genes, {"t": files}, n_jobs=n_jobs, **ONE_BASE)
    np.testing.assert_array_equal(data.X.ravel(), [7, 12, 17])


def test_a_feature_around_summits_goes_back_to_its_bases(tmp_path):
    peaks = save(tmp_path / "p.narrowPeak", [("chr1", 10, 40, "p", 0, ".", 5.5, 3, 2, 7)])
    track = save(tmp_path / "t.bed", [("chr1", 19, 21)])
    data = build_dataset(peaks, {"t": track}, anchor="summit", upstream=4, downstream=4, bin_size=2)
    assert data.X.tolist() == [[[0, 0, 0, 1]]]
    result = SimpleNamespace(
        axes=data.axes, attrs=data.attrs, info=data.info, summary=pd.DataFrame({"example": ["p"]})
    )
    feature = pd.DataFrame({"example": ["p"], "from": [2], "to": [4]})
    for genes in (None, peaks):
        placed = at_genes(result, feature, genes)
        assert placed[["chrom", "start", "end"]].to_numpy().tolist() == [["chr1", 19, 21]]
