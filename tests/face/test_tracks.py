"""Tested regions, numbers and removals, in figures and on the command line."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_hex

import dimer
from dimer.cli import main
from dimer.cli.parser import parse_readout
from dimer.files import text
from dimer.network import Builder
from dimer.plots import style
from tests.face.cases import extract
from tests.figure_text import written
from tests.genomics.tracks.test_evidence import MODEL, WEIGHTS, genes


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(line):
    return main(line.split())


def regressor(*weights):
    build = Builder([WEIGHTS.size])
    kernel = np.reshape(weights, (len(weights), -1)).T.astype(float)
    return dimer.Model(build.graph(build.dense("input", kernel)), head="regression")


def levels(seed=0, name="g"):
    """Genes whose y follows GATA1 alone."""
    data, noise = genes(seed=seed, name=name, ctcf=0), np.random.default_rng(seed).normal(size=200)
    return data.replace(y=data.X[:, 0, 2:5].sum(axis=1) + noise / 2)


def marks(panel):
    """The lane, and the colours inside and around, of each region's mark."""
    return {
        (
            int(box.y0 > 0.2),
            *(to_hex(c[0]).upper() for c in (fill.get_facecolor(), fill.get_edgecolor())),
        )
        for fill in panel.collections
        for box in (path.get_extents() for path in fill.get_paths())
        if box.height == pytest.approx(0.05)
    }


def test_a_region_looks_different_when_tested_and_when_confirmed():
    result, test = extract(MODEL, genes(), epsilon=0), genes(seed=1, ctcf=0, name="t")
    assert marks(result.plot().axes[0]) == {
        (1, "#FFFFFF", style.ABOVE),
        (0, "#FFFFFF", style.BELOW),
    }
    for given in (test, table := result.regions(test=test)):
        figure = result.plot(test=given)
        assert marks(figure.axes[0]) == {(1, style.ABOVE, style.ABOVE), (0, "#8C8C8C", "#8C8C8C")}
        assert f"q = {table['q_value'].min():.2g}" in written(figure)
    with pytest.raises(dimer.DimerError, match="q_value"):
        result.plot(test=result.regions())


def test_the_curve_is_the_difference_and_the_band_its_error():
    data = genes()
    result = extract(MODEL, data, epsilon=0, labels=["up"])
    panel, own = result.plot().axes[0], data.X[data.y == "up", 0].astype(float)
    zero, curve = (line.get_ydata() for line in panel.lines[:2])
    difference = own.mean(axis=0) - data.X[:, 0].mean(axis=0, dtype=float)
    scale = (curve[0] - zero[0]) / difference[0]
    np.testing.assert_allclose(curve[::2] - zero[0], scale * difference, atol=1e-6)
    top = panel.collections[0].get_paths()[0].get_extents().y1
    error = own.std(axis=0, ddof=1) / len(own) ** 0.5
    assert top - zero[0] == pytest.approx(scale * (difference + 1.96 * error).max(), rel=0.01)
    assert f"n = 100, probability {result.summary['probability'][0]:.2f}" in panel.get_title()
    assert not panel.texts


def test_the_heat_map_has_distances_under_each_track():
    data = genes(20).replace(attrs={"bin_size": 100, "origin": "summit"})
    panel = extract(MODEL, data, epsilon=0, reference="example").plot_matrix().axes[1]
    zeros = [tick.get_position()[0] for tick in panel.get_xticklabels() if tick.get_text() == "0"]
    assert zeros == [3, 9]
    assert panel.get_xlabel().startswith("distance from the summit (bp)")


def test_high_and_low_are_tested_and_placed():
    result, test = extract(regressor(WEIGHTS), levels(), epsilon=0), levels(1, "t")
    table = result.regions(test=test)
    passed = table[table["q_value"] < 0.05].set_index("label")
    assert passed["direction"].to_dict() == {"high": "enriched", "low": "depleted"}
    assert set(passed["track"]) == {"GATA1"}
    high, means = test.y >= np.quantile(levels().y, 0.75), test.X[:, 0, 2:5].mean(axis=1)
    middle = ~high & (test.y > np.quantile(levels().y, 0.25))
    assert passed["difference"]["high"] == pytest.approx(means[high].mean() - means[middle].mean())
    result.write_bed("f.bed", data := levels(), label="high")
    placed = {line.split()[3].split("|")[0] for line in Path("f.bed").read_text().splitlines()}
    assert placed == set(data.ids[data.y >= np.quantile(data.y, 0.75)])
    assert "100% of the effect" in written(result.plot(test=test))
    assert "share of the effect lost" in written(result.plot_sweep())


@pytest.mark.parametrize("axes", [["track", "offset"], ["row", "col"], ["a", "b"]])
def test_figures_of_a_necessary_feature_say_removed(axes):
    data = dimer.Dataset(genes().X, genes().y, axes=axes)
    result = extract(regressor(WEIGHTS), data, epsilon=0.1, question="necessary", baseline="mean")
    for figure in (result.plot(), result.plot_sweep(), result.plot_matrix()):
        assert "removed" in (words := written(figure)) and "kept" not in words


def test_what_is_removed_keeps_its_direction_in_tables_and_files():
    data = genes()
    result = extract(regressor(WEIGHTS), data, epsilon=0, question="necessary", labels=["up"])
    table = result.regions().set_index("track")
    assert table["direction"].to_dict() == {"GATA1": "enriched", "CTCF": "depleted"}
    result.write_bedgraph("f.bg", data.info[:1], track="GATA1")
    header, *rows = Path("f.bg").read_text().splitlines()
    removed = (data.X[data.y == "up"].mean(axis=0) - data.X.mean(axis=0))[0, 2:5]
    assert sorted(float(row.split()[3]) for row in rows) == pytest.approx(sorted(removed), abs=1e-4)
    assert "removed" in header
    result.write_bed("f.bed", data)
    assert Path("f.bed").read_text().split()[3].endswith("|removed")


def test_the_command_tests_on_the_genes_that_training_held_out(capsys):
    (data := dimer.genomics.simulate_g1e(400)).save("data.h5")
    assert run("train data.h5 --holdout chr1 chr2 chr3 chr4 -o net.h5") == 0
    assert "the net beats chance" in capsys.readouterr().out
    line = "extract net.h5 data.h5 --figures none --bed -o out --epsilon 0.02"
    assert run(f"{line} 0.1") == 0
    assert "tested on the other 160" in capsys.readouterr().out
    rest, unseen = dimer.training.split(data, holdout=["chr1", "chr2", "chr3", "chr4"])
    direct = dimer.extract(dimer.load_model("net.h5"), rest, epsilon=[0.02, 0.1])
    found = text.read_table("out/regions.tsv")
    np.testing.assert_allclose(found["q_value"], direct.regions(test=unseen)["q_value"], rtol=1e-4)
    slacks = {
        path.name: set(pd.read_csv(path, sep="|", header=None)[2])
        for path in Path().glob("*/*.bed")
    }
    assert slacks == {"features.bed": {0.1}, "features.0.02.bed": {0.02}, "features.0.1.bed": {0.1}}
    assert run(f"{line} --no-test --tables parquet") == 0
    assert "q_value" not in pd.read_parquet("out/regions.parquet")
    assert [path.name for path in Path().glob("*/*.bed")] == ["features.bed"]
    assert run(f"{line} --test data.h5") == 1
    assert "shaped the" in capsys.readouterr().err


@pytest.mark.filterwarnings("always::dimer.DimerWarning")
def test_the_command_gives_nothing_from_noise_unless_told_to(capsys):
    data = genes()
    data.replace(y=np.random.default_rng(0).permutation(data.y), info=None).save("data.h5")
    assert run("train data.h5 -o net.h5") == 0
    assert "not shown to beat chance" in capsys.readouterr().out
    line = "extract net.h5 data.h5 --epsilon 0.02 -o out"
    assert run(line) == 0
    assert "--no-require-signal" in capsys.readouterr().err
    assert set(text.read_table("out/summary.tsv")["status"]) == {"no_signal"}
    assert run(f"{line} --no-require-signal --figures none") == 0
    assert text.read_table("out/regions.tsv")["q_value"].min() > 0.05


def test_the_command_explains_one_number_of_several():
    regressor(0 * WEIGHTS, WEIGHTS).save("net.h5")
    levels().save("data.h5")
    levels(1, "t").save("test.h5")
    options = "--readout 1 --question necessary --test test.h5 --epsilon 0.25 --figures none"
    assert run(f"extract net.h5 data.h5 {options} -o out") == 0
    summary = text.read_table("out/summary.tsv").set_index("label")
    assert summary["kept"].to_dict() == pytest.approx({"high": 0.25, "low": 0.25}, abs=1e-3)
    assert text.read_table("out/regions.tsv")["q_value"].min() < 0.05
    np.save("x.npy", levels().X[:3] + WEIGHTS)
    assert run("extract net.h5 x.npy --readout 0=-1,1=2 --epsilon 0.1 --figures none -o out") == 0
    assert len(text.read_table("out/summary.tsv")) == 3
    assert run("extract net.h5 data.h5 --readout 1 --within 0 200 --figures none -o out") == 0
    assert set(text.read_table("out/features.tsv")["offset"]) == {0, 100}
    genes().replace(y=np.arange(200) % 2).save("data.h5")
    assert run("extract net.h5 data.h5 --readout 1 --labels 1 --figures none -o out") == 0
    assert dimer.load_result("out/result.h5").labels.tolist() == [1]


@pytest.mark.parametrize(
    ("word", "where"),
    [
        ("-1", -1),
        ("Dense_Hk", "Dense_Hk"),
        ("K562:CTCF", "K562:CTCF"),
        (":,400:600", np.s_[:, 400:600]),
        ("0,7", (0, 7)),
        ("dev=1,2=-0.5", {"dev": 1, 2: -0.5}),
    ],
)
def test_ways_to_write_a_readout(word, where):
    assert parse_readout(word) == where


def test_a_dataset_of_replicates_at_another_anchor_with_fold_changes():
    Path("genes.bed").write_text("chr1\t100\t500\tKit\t0\t+\nchr1\t1100\t1500\tMyb\t0\t+\n")
    Path("a.bed").write_text("chr1\t489\t509\n")
    Path("b.bed").write_text("chr1\t500\t509\n")
    Path("de.csv").write_text("gene,log2FoldChange,padj\nKit,2.5,0.01\nMyb,0.01,0.9\n")
    line = "dataset genes.bed T=a.bed T=b.bed U=b.bed --anchor tes --upstream 10 --downstream 10"
    line += " --bin-size 10 --one-based U -o data.h5"
    assert run(f"{line} --fold-change de.csv --induced negative") == 0
    data = dimer.load_dataset("data.h5")
    np.testing.assert_allclose(data.X[0], [[0.5, 0.95], [0, 1]])
    assert data.y.tolist() == [-2.5, -0.01]
    assert run(f"{line} --differential de.csv --unchanged") == 0
    assert dimer.load_dataset("data.h5").y.tolist() == ["induced", "unchanged"]


def test_the_command_line_sets_labels_against_the_control():
    dimer.genomics.simulate_g1e(600, unchanged=True, folder=".")
    build = "dataset genes.gtf GATA1.bw TAL1.bw --differential deseq2.csv --bin-size 500 -o"
    assert run(f"{build} two.h5 --no-unchanged") == 0
    assert set(dimer.load_dataset("two.h5").y) == {"induced", "repressed"}
    assert run(f"{build} data.h5") == 0
    assert run("train data.h5 --architecture linear -o model.h5") == 0
    assert run("extract model.h5 data.h5 --epsilon 0.05 --bed --figures none -o out") == 0
    regions = pd.read_csv("out/regions.tsv", sep="\t")
    assert set(regions["label"]) == {"induced", "repressed"}
    assert set(regions["against"]) == {"unchanged"}
    names = [line.split()[3] for line in Path("out/features.bed").read_text().splitlines()]
    written_q = {name.rpartition("|q=")[2] for name in names}
    assert written_q == {f"{q:.2g}" for q in regions["q_value"] if q < 0.05}
