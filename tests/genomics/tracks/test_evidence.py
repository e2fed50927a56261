"""Regions tested on unseen genes, and browser files against each gene's own signal."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import dimer
from dimer import DimerError, genomics
from dimer.genomics.tracks.evidence import _compared
from tests.face.cases import extract, linear
from tests.genomics.test_features import lines

AXES = {"track": ["GATA1", "CTCF"], "offset": np.arange(-300, 300, 100)}
# The net looks for GATA1 from −100 to 200, and for a lack of CTCF from −300 to −100.
WEIGHTS = np.array([[0, 0, 1, 1, 1, 0], [-1, -1, 0, 0, 0, 0]])
MODEL = linear([WEIGHTS, -WEIGHTS], ["up", "down"], bias=[-0.2, 0.2])


def genes(n=200, seed=0, ctcf=0.3, name="g", apart=10_000):
    random, up = np.random.default_rng(seed), np.arange(n) % 2 == 0
    shifts = np.where(WEIGHTS > 0, 0.3, ctcf * WEIGHTS)
    X = random.random((n, 2, 6)) < 0.35 + up[:, None, None] * shifts - 0.2 * (WEIGHTS > 0)
    strand = random.choice(["+", "-"], n)
    info = pd.DataFrame({"chrom": "chr1", "tss": 1000 + apart * np.arange(n), "strand": strand})
    ids = name and [f"{name}{number}" for number in range(n)]
    labels = np.where(up, "up", "down")
    return dimer.Dataset(X.astype("f"), labels, ids=ids, axes=AXES, info=info)


@pytest.fixture(scope="module")
def result():
    return extract(MODEL, genes(), epsilon=0)


def test_a_real_region_is_confirmed_and_a_spurious_one_is_not(result):
    test = genes(seed=1, ctcf=0, name="t")
    table = result.regions(test=test)
    assert len(table) == 4
    assert (table["q_value"] < 0.05).tolist() == (table["track"] == "GATA1").tolist()
    np.testing.assert_allclose(table["q_value"], stats.false_discovery_control(table["p_value"]))
    for row in table.rename(columns={"from": "start"}).itertuples():
        bins = (AXES["offset"] >= row.start) & (AXES["offset"] < row.to)
        means = test.X[:, AXES["track"].index(row.track)][:, bins].mean(axis=1, dtype=float)
        own, rest = means[test.y == row.label], means[test.y != row.label]
        interval = stats.ttest_ind(own, rest, equal_var=False).confidence_interval()
        expected = own.mean() - rest.mean(), *interval
        assert (row.difference, row.ci_low, row.ci_high) == pytest.approx(expected)


def test_a_difference_in_the_other_direction_confirms_nothing(result):
    test = genes(seed=1, name="t")
    assert result.regions(test=test.replace(y=test.y[::-1]))["p_value"].min() > 0.99


def test_the_layout_of_the_test_genes_does_not_matter(result, tmp_path):
    test = genes(seed=1, name="t")
    turned = test.replace(X=test.X[:, ::-1], axes=AXES | {"track": ["CTCF", "GATA1"]})
    turned.transpose("offset", "track").save(tmp_path / "test.h5")
    stored = dimer.load_dataset(tmp_path / "test.h5", lazy=True)
    pd.testing.assert_frame_equal(result.regions(test=stored), result.regions(test=test))


@settings(max_examples=10, deadline=None)
@given(st.lists(st.sampled_from([0, 0, 0, 0.3, 1]), min_size=9, max_size=9), st.integers(2, 7))
def test_p_is_the_share_of_all_relabellings(values, size):
    values, own = np.array(values, float), np.arange(9) < size
    sums = np.array([sum(part) for part in combinations(values, size)])
    p_value = _compared(values[:, None], own, np.ones(1), np.arange(9))[0, 3]
    assert p_value == pytest.approx(np.mean(sums >= values[own].sum() - 1e-9), abs=0.02)


def test_rare_peaks_and_unequal_labels_keep_the_error_rate():
    values = (np.random.default_rng(0).random((200, 600)) < 0.025).astype(float)
    own = np.arange(200) < 180
    welch = stats.ttest_ind(values[own], values[~own], equal_var=False, alternative="greater")
    assert np.mean(welch.pvalue < 0.05) > 0.2
    for sign in (1, -1):
        assert (
            np.mean(_compared(values, own, np.full(600, sign), np.arange(200))[:, 3] < 0.05) < 0.06
        )


def test_genes_at_one_locus_count_as_one(result):
    test = genes(40, seed=1, name="t")
    rows = np.arange(40).repeat(5)
    copies = dimer.Dataset(test.X[rows], test.y[rows], axes=AXES, info=test.info.iloc[rows])
    once, fivefold, unplaced = (
        result.regions(test=each).eval("ci_high - ci_low")
        for each in (test, copies, copies.replace(info=None))
    )
    np.testing.assert_allclose(fivefold, once, rtol=0.1)
    assert (unplaced < once / 2).all()


def test_genes_that_shaped_the_model_or_the_feature_are_refused(tmp_path):
    data = genes().replace(info=None)
    model = dimer.train(data[:100], holdout=0)
    extract(model, data[100:150], epsilon=0.02).save(tmp_path / "result.h5")
    result = dimer.load_result(tmp_path / "result.h5")
    with pytest.raises(DimerError, match=r"10 of the 30 .* shaped the model"):
        result.regions(test=data[np.r_[90:100, 150:170]])
    with pytest.raises(DimerError, match=r"10 of the 60 .* shaped the feature \('g140'"):
        result.regions(test=data[140:], label="up")
    assert result.regions(test=data[150:])["q_value"].notna().all()


@pytest.mark.parametrize("baseline", ["mean", "others"])
def test_row_numbers_count_only_within_one_array(baseline):
    data, other = genes(name=None), genes(seed=1, name=None)
    result = extract(MODEL, data, epsilon=0, baseline=baseline)
    for unrelated in (other, other[50:]):
        assert len(result.regions(test=unrelated))
    for related in (data, data[50:]):
        with pytest.raises(DimerError, match="shaped the feature"):
            result.regions(test=related)


def test_unfit_test_genes_are_named(result):
    test = genes(seed=1, name="t")
    for given_test, message in [
        (test.X, "takes a Dataset"),
        (test.replace(y=None), "with their labels"),
        (test[test.y == "up"], "at least two of each"),
        (test.replace(axes=AXES | {"track": ["GATA1", "TAL1"]}), "'TAL1'"),
        (test.replace(axes=AXES | {"offset": np.arange(6)}), "same tracks, window"),
        (test.replace(X=test.X * np.nan), "nan in example"),
    ]:
        with pytest.raises(DimerError, match=message):
            result.regions(test=given_test)


def test_no_regions_give_an_empty_table_with_all_columns():
    result = extract(linear(np.zeros((2, 12)), ["up", "down"], [1, 0]), genes(), epsilon=0)
    table = result.regions(test=genes(seed=1, name="t"))
    assert table.empty and "q_value" in table


@pytest.mark.parametrize("gap", [0, 200])
def test_browser_files_hold_just_the_bases_where_the_gene_departs(result, gap, tmp_path):
    data, expected = genes(), set()
    regions = result.regions(gap=gap).rename(columns={"from": "start"})
    for row in regions.itertuples():
        track = AXES["track"].index(row.track)
        for gene in np.flatnonzero(data.y[:20] == row.label):
            _, tss, strand = data.info.iloc[gene]
            for offset in range(row.start, row.to):
                if data.X[gene, track, (offset + 300) // 100] == (row.direction == "enriched"):
                    expected.add((row.track, tss + (offset if strand == "+" else -offset)))

    result.write_bed(tmp_path / "f.bed", data[:20], gap=gap)
    rows = [(name.split("|")[3], int(a), int(b)) for _, a, b, name, *_ in lines(tmp_path / "f.bed")]
    assert {(track, at) for track, a, b in rows for at in range(a, b)} == expected
    assert not {(track, a) for track, a, _ in rows} & {(track, b) for track, _, b in rows}
    paths = result.write_bedgraph(tmp_path / "{track}", data[:20])
    spans = [(path.name, int(a), int(b)) for path in paths for _, a, b, _ in lines(path)[1:]]
    assert {(track, at) for track, a, b in spans for at in range(a, b)} == expected


def test_a_bed_file_holds_one_epsilon(tmp_path):
    result = extract(MODEL, data := genes(), epsilon=[0, 0.1])
    with pytest.raises(DimerError, match=r"holds one epsilon.*\{epsilon\}"):
        result.write_bed(tmp_path / "f.bed", data)
    result.write_bed(tmp_path / "{epsilon}.bed", data)
    found = {
        path.stem: {row[3].split("|")[2] for row in lines(path)} for path in tmp_path.iterdir()
    }
    assert found == {"0.0": {"0.0"}, "0.1": {"0.1"}}


def test_features_around_summits_are_placed_at_summits(tmp_path):
    path = tmp_path / "peaks.narrowPeak"
    path.write_text("chr1\t5000\t6000\tp1\t0\t.\t1\t1\t1\t700\n")
    result = extract(MODEL, genes().replace(attrs={"origin": "summit"}), epsilon=0)
    genomics.write_bed(result, tmp_path / "f.bed", path, label="up")
    assert [row[1:3] for row in lines(tmp_path / "f.bed")] == [["5400", "5600"], ["5600", "5900"]]
