import numpy as np
import pandas as pd
import pytest

import dimer
from dimer import DimerError, genomics
from tests.genomics.files import bigwig, genes_frame, save

WINDOW = {"upstream": 10, "downstream": 10, "bin_size": 10}
GENES = genes_frame(
    ("ENSG01.14", "chr1", 100, 200, "+"),
    ("ENSG02.1", "chr1", 300, 400, "+"),
    ("ENSG03.1", "chr1", 500, 600, "+"),
    ("ENSG04.1", "chrY", 100, 200, "+"),
    ("ENSG05.1", "chr1", 700, 800, "+"),
    ("ENSG06.1", "chr1", 700, 800, "."),
)


@pytest.fixture
def tracks(tmp_path):
    rows = [("chr1", 100, 110, 1.0), ("chr1", 300, 310, 2.0)]
    return {"t": bigwig(tmp_path / "t.bw", rows, {"chr1": 1000})}


def test_labels_are_joined_by_id_and_every_loss_is_listed(tracks, tmp_path):
    names = ["ENSG02", "ENSG09", "ENSG01", "ENSG04", "ENSG01", "ENSG05", "ENSG05"]
    labels = pd.Series(list("baaaaab"), index=names)
    genomics.build_dataset(GENES, tracks, labels, **WINDOW).save(tmp_path / "data.h5")
    data = dimer.load_dataset(tmp_path / "data.h5")
    assert data.ids.tolist() == ["ENSG01.14", "ENSG02.1"]
    assert data.y.tolist() == ["a", "b"]
    assert data.X.tolist() == [[[0, 1]], [[0, 2]]]
    assert data.axes["offset"].tolist() == [-10, 0]
    assert data.info.to_numpy().tolist() == [["chr1", 100, "+"], ["chr1", 300, "+"]]
    assert dict(data.dropped.to_numpy().tolist()) == {
        "ENSG03.1": "no label",
        "ENSG04.1": "chromosome not in t",
        "ENSG05": "rows that disagree",
        "ENSG05.1": "no label",
        "ENSG06.1": "no strand",
        "ENSG09": "not in the annotation",
    }


def test_a_dot_is_a_version_only_in_ensembl_and_refseq_ids(tracks):
    genes = genes_frame(("AC0123.1", "chr1", 100, 200, "+"), ("NM_7", "chr1", 300, 400, "+"))
    data = genomics.build_dataset(genes, tracks, {"AC0123.2": 0, "NM_7.3": 1}, **WINDOW)
    assert (data.ids.tolist(), data.y.tolist()) == (["NM_7"], [1])


@pytest.mark.parametrize("name", ["G1", "Kit"])
def test_an_annotation_file_is_named_as_the_labels_are(tracks, tmp_path, name):
    row = ("chr1", "x", "gene", 101, 200, ".", "+", ".", 'gene_id "G1"; gene_name "Kit";')
    data = genomics.build_dataset(save(tmp_path / "g.gtf", [row]), tracks, {name: "a"}, **WINDOW)
    assert data.ids.tolist() == [name]


def test_signs_of_a_wrong_assembly_are_refused(tracks, tmp_path):
    with pytest.raises(DimerError, match=r"far is at chr1:1,000.*1,000 bases in .*t\.bw.*assembl"):
        genomics.build_dataset(genes_frame(("far", "chr1", 1000, 1200, "+")), tracks)
    other = bigwig(tmp_path / "u.bw", [("1", 0, 5, 1.0)], {"1": 1200})
    with pytest.raises(DimerError, match=r"1,000 bases in .*t\.bw and 1,200 in .*u\.bw.*assembl"):
        genomics.build_dataset(GENES, tracks | {"u": other})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"labels": {"Kit": "a"}}, "'Kit'.*'ENSG01.14'"),
        ({"labels": ["a"] * 6}, "Series indexed by gene"),
        ({"bin_size": 300}, "multiple of bin_size=300"),
        ({"upstream": -5000}, "upstream=-5000"),
        ({"upstream": 10**9, "bin_size": 1}, "limit"),
        ({"tracks": ["a.bw"]}, "dict of name to path"),
        ({"tracks": {"t": "nowhere.bw"}}, "Cannot open nowhere.bw"),
        ({"value": {"u": 5}}, "names 'u'"),
        ({"absent": "skip"}, "absent='skip'"),
        ({"n_jobs": 0}, "n_jobs=0"),
        ({"genes": genes_frame(("g", "NC_01", 1, 9, "+"))}, "'NC_01'.*'chr1'"),
    ],
)
def test_bad_arguments_are_named(tracks, options, message):
    with pytest.raises(DimerError, match=message):
        genomics.build_dataset(**({"genes": GENES, "tracks": tracks} | options))


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_the_simulation_reads_back_from_its_files(tmp_path, n_jobs):
    folder = tmp_path / "new"
    simulated = genomics.simulate_g1e(200, seed=3, folder=folder)
    tracks = {name: folder / f"{name}.bw" for name in simulated.axes["track"]}
    labels = genomics.differential_labels(folder / "deseq2.csv")
    data = genomics.build_dataset(folder / "genes.gtf", tracks, labels, n_jobs=n_jobs)
    for part in ("X", "y", "ids", "info"):
        np.testing.assert_array_equal(getattr(data, part), getattr(simulated, part))
    assert data.dropped.empty


def test_only_the_planted_bins_tell_the_labels_apart():
    data = genomics.simulate_g1e(4000, seed=1)
    induced, repressed = (data.X[data.y == label] for label in ("induced", "repressed"))
    z = (induced.mean(0) - repressed.mean(0)) / np.sqrt((induced.var(0) + repressed.var(0)) / 2000)
    mask = genomics.planted(data)
    assert abs(z[~mask]).max() < 4.5
    assert np.median(z[mask]) > 10
    assert (genomics.planted(data.transpose("offset", "track")) == mask.T).all()
    assert not np.array_equal(genomics.simulate_g1e(10).X, genomics.simulate_g1e(10, seed=1).X)


def test_splits_share_no_chromosome():
    data = genomics.simulate_g1e(200)
    folds = genomics.chromosome_folds(data, 3)
    shared, named = genomics.split_by_chromosome(data), genomics.split_by_chromosome(data, "3")
    for train, test in [*folds, shared, named]:
        assert not set(train.info["chrom"]) & set(test.info["chrom"])
        assert sorted([*train.ids, *test.ids]) == sorted(data.ids)
    assert sorted(np.concatenate([test.ids for _, test in folds])) == sorted(data.ids)
    assert len(shared[1]) == 40
    assert set(named[1].info["chrom"]) == {"chr3"}


def test_impossible_splits_are_refused():
    data = genomics.simulate_g1e(20)
    for wrong, test, message in [
        (data, ["chr77"], "'chr1'"),
        (data, 1.5, "between 0 and 1"),
        (data[:2], 0.2, "1 chromosome"),
        (data.replace(info=None), 0.2, "`chrom`"),
    ]:
        with pytest.raises(DimerError, match=message):
            genomics.split_by_chromosome(wrong, test)
