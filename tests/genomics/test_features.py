"""Regions, runs and exports, on linear models whose features can be worked out on paper."""

from urllib.parse import unquote

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

import dimer
from dimer import DimerError, genomics
from tests.genomics.files import genes_frame, save

ODD = '=a "b"\t$c/../d|é'
# The label "up" has these values, and "down" their negatives.
UP = np.array([[2.0, 1, 0, 3], [0, -1, 1, 0]])
GENES = genes_frame(("plus", "chr2", 1000, 2000, "+"), (ODD, "chr10", 50, 150, "-"))


def linear(weights, classes):
    estimator = LogisticRegression()
    estimator.coef_, estimator.intercept_ = weights.reshape(1, -1), np.zeros(1)
    estimator.classes_, estimator.n_features_in_ = np.array(classes), weights.size
    return dimer.from_sklearn(estimator)


@pytest.fixture(scope="module")
def data():
    info = pd.DataFrame({"chrom": ["chr2", "chr10"], "tss": [1000, 149], "strand": ["+", "-"]})
    axes = {"track": ["GATA1", ODD], "offset": [-200, -100, 0, 100]}
    return dimer.Dataset([UP, -UP], ["up", "down"], ids=GENES["name"], axes=axes, info=info)


def everything(data, **options):
    """At a slack of 0, every input that helps is needed whole."""
    return dimer.extract(
        linear(np.sign(UP) / 8, ["down", "up"]), data, **({"epsilon": 0} | options)
    )


@pytest.fixture(scope="module")
def result(data):
    return everything(data)


def lines(path):
    return [line.split("\t") for line in path.read_text().splitlines()]


def test_regions_merge_neighbours_of_one_direction(result):
    table = genomics.regions(result, label="up").sort_values(["track", "from"], ascending=False)
    assert table[["track", "from", "to", "direction"]].to_numpy().tolist() == [
        ["GATA1", 100, 200, "enriched"],
        ["GATA1", -200, 0, "enriched"],
        [ODD, 0, 100, "enriched"],
        [ODD, -100, 0, "depleted"],
    ]
    np.testing.assert_allclose(table["share"], np.array([3, 3, 1, 1]) / 8, atol=1e-6)
    largest = genomics.regions(result, label="down", gap=100).iloc[0]
    assert largest[["from", "to", "direction"]].tolist() == [-200, 200, "depleted"]


def test_regions_do_not_depend_on_the_order_of_the_axes(data, result):
    turned = data.transpose("offset", "track")
    other = dimer.extract(linear(np.sign(UP).T / 8, ["down", "up"]), turned, epsilon=0)
    order = ["label", "track", "from"]
    tables = [genomics.regions(r).sort_values(order, ignore_index=True) for r in (result, other)]
    pd.testing.assert_frame_equal(*tables, atol=1e-6)


@pytest.mark.parametrize("mode", ["mean", "example"])
def test_bed_is_sorted_strand_aware_and_clipped(data, tmp_path, mode):
    genes = data if mode == "mean" else None
    genomics.write_bed(everything(data, reference=mode), tmp_path / "f.bed", genes)
    rows = lines(tmp_path / "f.bed")
    assert [(c, int(a), int(b), int(score), s) for c, a, b, _, score, s in rows] == [
        ("chr10", 0, 50, 375, "-"),
        ("chr10", 50, 150, 125, "-"),
        ("chr10", 150, 250, 125, "-"),
        ("chr10", 150, 350, 375, "-"),
        ("chr2", 800, 1000, 375, "+"),
        ("chr2", 900, 1000, 125, "+"),
        ("chr2", 1000, 1100, 125, "+"),
        ("chr2", 1100, 1200, 375, "+"),
    ]
    name = rows[1][3]
    parts = [unquote(part) for part in name.split("|")]
    assert parts == [ODD, "down", "0.0", ODD, "depleted", "against=up"]
    assert name.isascii() and not set(name) & set(' "') and name[0] != "="


def test_an_annotation_gets_every_label_and_known_ends_clip(data, tmp_path):
    result = everything(data.replace(attrs={"chromosome_sizes": {"2": 1150}}))
    path = save(tmp_path / "genes.bed", [("chr2", 1000, 2000, "plus", 0, "+")])
    genomics.write_bed(result, tmp_path / "f.bed", path)
    rows = lines(tmp_path / "f.bed")
    assert [row[3].split("|")[1] for row in rows].count("down") == len(rows) / 2 == 4
    assert max(int(row[2]) for row in rows) == 1150


def test_bedgraph_binned_again_is_the_feature(result, tmp_path):
    genes = genes_frame(("a", "chr1", 1000, 2000, "+"), ("b", "chr1", 3000, 4000, "-"))
    paths = genomics.write_bedgraph(result, tmp_path / "{track}.bg", genes, label="up")
    assert sorted(paths) == sorted(tmp_path.iterdir())
    tracks = dict(zip("xy", paths, strict=True))
    again = genomics.build_dataset(genes, tracks, upstream=200, downstream=200)
    np.testing.assert_allclose(again.X, [UP, UP], atol=1e-5)


def test_where_windows_overlap_the_value_furthest_from_zero_wins(result, tmp_path):
    genes = genes_frame(("a", "chr1", 1000, 2000, "+"), ("b", "chr1", 1050, 2000, "+"))
    genomics.write_bedgraph(result, tmp_path / "f.bg", genes, label="down", track="GATA1")
    header, *rows = lines(tmp_path / "f.bg")
    assert header[0].startswith("track type=bedGraph ")
    bases = [(at, round(float(v))) for _, a, b, v in rows for at in range(int(a), int(b))]
    expected = np.repeat([-2, -2, -2, -1, -1, 0, -3, -3, -3], 50)
    assert bases == [(800 + at, value) for at, value in enumerate(expected) if value]


def test_an_empty_feature_gives_empty_tables_and_files(data, tmp_path):
    with pytest.warns(dimer.DimerWarning):
        result = everything(data, epsilon=10, labels=["up"], baseline=UP / 2)
    assert genomics.regions(result).empty
    genomics.write_bed(result, tmp_path / "f.bed", data)
    genomics.write_bedgraph(result, tmp_path / "f.bg", data, track="GATA1")
    assert (len(lines(tmp_path / "f.bed")), len(lines(tmp_path / "f.bg"))) == (0, 1)


def test_exports_say_what_they_lack(data, result, tmp_path):
    path = tmp_path / "out"
    for call, message in [
        (lambda: genomics.write_bed(result, path), "genes="),
        (lambda: genomics.write_bed(result, path, data.replace(y=["x", "y"])), "None of the genes"),
        (lambda: genomics.write_bedgraph(result, path, data), r"track=, or put \{track\}"),
        (lambda: genomics.write_bedgraph(result, path, GENES, track="GATA1"), "label="),
        (lambda: genomics.write_bedgraph(result, path, data, track="CTCF"), "'GATA1'"),
        (lambda: genomics.write_fasta(result, path), "position and base"),
        (lambda: genomics.regions(data), "dimer.extract"),
    ]:
        with pytest.raises(DimerError, match=message):
            call()
    assert not list(tmp_path.iterdir())


@pytest.fixture
def motifs(tmp_path):
    """A network that wants GAT at positions 1 to 3, and A at 5."""
    fasta = ">chr1:100-108\nCGATCACC\n>p::chr2:100-108(-)\nTGATTATT\n"
    data = genomics.read_sequences(save(tmp_path / "s.fa", fasta), ["bound"] * 2)
    weights = genomics.read_sequences(["NGATNANN"]).X[0] / 2
    options = {"reference": "example", "baseline": np.full((8, 4), 0.25), "epsilon": 0}
    return dimer.extract(linear(weights, ["free", "bound"]), data, **options)


def test_runs_have_their_sequence_and_place(motifs):
    table = genomics.runs(motifs, gap=0)
    assert table[["from", "to", "sequence", "chrom", "start", "end"]].to_numpy().tolist() == [
        [1, 4, "GAT", "chr1", 101, 104],
        [5, 6, "A", "chr1", 105, 106],
        [1, 4, "GAT", "chr2", 104, 107],
        [5, 6, "A", "chr2", 102, 103],
    ]
    np.testing.assert_allclose(table["share"], [0.75, 0.25] * 2, atol=1e-6)
    assert genomics.runs(motifs, gap=1)["sequence"].tolist() == ["GATNA"] * 2
    assert genomics.runs(motifs, gap=0, min_length=4).empty
    sites = genomics.runs(motifs)[["sequence", "pattern", "start", "end"]].to_numpy().tolist()
    assert sites == [["GATCA", "GAT.A", 101, 106], ["GATTA", "GAT.A", 102, 107]]


def test_runs_export_as_fasta_bed_and_bedgraph(motifs, tmp_path):
    genomics.write_fasta(motifs, tmp_path / "f.fa", gap=1)
    assert (tmp_path / "f.fa").read_text().splitlines()[2:] == [
        ">p::chr2:100-108(-)|bound|0.0|1-6 chr2:102-107(-)",
        "GATNA",
    ]
    genomics.write_bed(motifs, tmp_path / "f.bed", gap=1)
    assert [row[:3] for row in lines(tmp_path / "f.bed")] == [
        ["chr1", "101", "106"],
        ["chr2", "102", "107"],
    ]
    genomics.write_bedgraph(motifs, tmp_path / "f.bg", value="gate", example="chr1:100-108")
    assert [int(row[1]) for row in lines(tmp_path / "f.bg")[1:]] == [101, 102, 103, 105]
