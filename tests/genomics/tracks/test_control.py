"""Labels of tracks are set against the unchanged genes, and tested only on unseen ones."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import dimer
from dimer import DimerError, DimerWarning, genomics
from dimer.genomics.tracks import controls
from dimer.genomics.tracks.compared import difference_error
from tests.face.cases import extract, linear
from tests.genomics.test_features import lines

AXES = {"track": ["GR", "CTCF"], "offset": np.arange(-300, 300, 100)}
CLASSES = ["induced", "repressed", "unchanged"]
SITE = np.array([[0, 0, 1, 1, 0, 0], [0, 0, 0, 0, 0, 0]])
# With s the signal at the site, the logits are 4s − 8, 2s − 2 and 0.
MODEL = linear([2 * SITE, SITE, 0 * SITE], CLASSES, bias=[-8, -2, 0])


def genes(n=120, seed=0, name="g"):
    """GR is 8 at induced genes, 2 at repressed ones and 0 at the control: their mean is 3.3."""
    labels = np.resize(CLASSES, n)
    X = np.resize([8, 2, 0], n)[:, None, None] * SITE
    X = X + np.random.default_rng(seed).normal(0, 0.2, (n, 2, 6))
    info = pd.DataFrame({"chrom": "chr1", "tss": 1000 + 10_000 * np.arange(n), "strand": "+"})
    ids = name and [f"{name}{number}" for number in range(n)]
    return dimer.Dataset(X, labels, ids=ids, axes=AXES, info=info)


def control_mean(data):
    return data.X[data.y == "unchanged"].mean(axis=0)


def table_of(n=6000):
    """Strongly expressed genes are the likelier to be called changed."""
    random = np.random.default_rng(0)
    level = random.normal(size=n)
    changed = random.random(n) < 0.25 / (1 + np.exp(-2 * level))
    columns = {
        "baseMean": np.exp(5 + level),
        "log2FoldChange": np.where(changed, random.choice([-2, 2], n), 0.1),
        "padj": np.where(changed, 1e-4, 0.7),
    }
    return pd.DataFrame(columns, index=[f"g{number}" for number in range(n)])


def mismatch(table, names, labels):
    levels = table["baseMean"][names].to_numpy()
    control = np.asarray(labels) == "unchanged"
    return stats.ks_2samp(levels[control], levels[~control]).statistic


@pytest.mark.parametrize("column", ["baseMean", "logCPM", "AveExpr", "value_1", "A_vs_B_baseMean"])
def test_the_control_is_as_large_and_as_strongly_expressed(column):
    table = table_of()
    labels = genomics.differential_labels(table.rename(columns={"baseMean": column}))
    assert (labels == "unchanged").sum() == (table["padj"] < 0.05).sum()
    assert mismatch(table, labels.index, labels) < 0.03


def test_all_none_and_no_levels():
    table = table_of()
    everything = genomics.differential_labels(table, unchanged=True)
    assert len(everything) == len(table) and mismatch(table, everything.index, everything) > 0.25
    assert set(genomics.differential_labels(table, unchanged=False)) == {"induced", "repressed"}
    labels = genomics.differential_labels(table.drop(columns="baseMean"))
    assert (labels == "unchanged").mean() == 0.5
    with pytest.raises(DimerError, match="matched"):
        genomics.differential_labels(table, unchanged="all")


def test_the_order_of_the_rows_does_not_change_the_control():
    table = table_of().round({"baseMean": -2})
    first, second = (genomics.differential_labels(t) for t in (table, table[::-1]))
    assert first.to_dict() == second.to_dict()


def test_a_cut_table_gives_two_labels():
    table = table_of()
    cut = table[table["padj"] < 0.05]
    assert set(genomics.differential_labels(cut)) == {"induced", "repressed"}
    nearly = pd.concat([cut, table[table["padj"] > 0.05][:200].assign(padj=0.08)])
    with pytest.warns(DimerWarning, match="seems cut"):
        assert set(genomics.differential_labels(nearly)) == {"induced", "repressed"}


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.lists(st.integers(0, 9), max_size=8), st.lists(st.integers(0, 9), max_size=8))
def test_each_changed_gene_gets_its_equal_where_there_is_one(changed, more):
    offered = pd.Series(changed + more, dtype=float).rename(lambda number: f"u{number}")
    chosen = controls.matched(pd.Series(changed, dtype=float).rename(str), offered)
    assert chosen.is_unique and sorted(offered[chosen]) == sorted(changed)


def test_the_match_survives_an_annotation_that_lacks_weak_unchanged_genes(tmp_path):
    table = table_of()
    labels = genomics.differential_labels(table)
    lacking = (table["padj"] > 0.05) & (table["baseMean"] < 300) & (np.arange(len(table)) % 5 < 2)
    names = table.index[~lacking]
    starts = 1000 * np.arange(1, len(names) + 1)
    annotation = {"chrom": "chr1", "start": starts, "end": starts + 500, "strand": "+"}
    (tmp_path / "GR.bed").write_text("chr1\t1000\t2000\n")
    tracks = {"GR": tmp_path / "GR.bed"}
    data = genomics.build_dataset(pd.DataFrame(annotation | {"name": names}), tracks, labels)
    found = labels[labels.index.isin(names)]
    assert mismatch(table, found.index, found) > 0.1 > 0.05 > mismatch(table, data.ids, data.y)
    assert labels[data.ids].tolist() == data.y.tolist()
    assert (data.dropped["reason"] == "not needed for a matched control").sum() == len(found) - len(
        data
    )


@pytest.mark.parametrize("reference", ["mean", "cohort", "example"])
@pytest.mark.parametrize("question", ["sufficient", "necessary"])
def test_weak_binding_is_enriched_and_not_depleted(reference, question):
    data = genes()
    result = extract(MODEL, data, epsilon=0.05, reference=reference, question=question)
    assert result.labels.tolist() == ["induced", "repressed"]
    example = "g1" if reference == "example" else None
    np.testing.assert_allclose(result.baseline("repressed", example), control_mean(data))
    found = result.regions(label="repressed")
    assert len(found) and set(found["direction"]) == {"enriched"}
    assert set(found["against"]) == {"unchanged"}


def test_the_test_is_against_the_control_alone(tmp_path):
    test = genes(seed=1, name="t")
    extract(MODEL, genes(), epsilon=0).save(tmp_path / "result.h5")
    row = dimer.load_result(tmp_path / "result.h5").regions(label="repressed", test=test).iloc[0]
    bins = (AXES["offset"] >= row["from"]) & (AXES["offset"] < row["to"])
    means = test.X[:, 0, bins].mean(axis=1)
    welch = stats.ttest_ind(means[1::3], means[2::3], equal_var=False)
    assert (row["ci_low"], row["ci_high"]) == pytest.approx(tuple(welch.confidence_interval()))
    assert row["against"] == "unchanged" and row["q_value"] < 0.001
    with pytest.raises(DimerError, match="0 of its control"):
        extract(MODEL, genes(), epsilon=0).regions(test=test[test.y != "unchanged"])


def test_other_baselines_are_named_and_the_control_can_be_asked_for():
    data = genes()
    for baseline, name in [("mean", "repressed+unchanged"), ("zero", "zero")]:
        result = extract(MODEL, data, epsilon=0, baseline=baseline)
        assert set(result.regions(label="induced")["against"]) == {name}
    result = extract(MODEL, data, epsilon=0, labels=["unchanged", "induced"])
    np.testing.assert_allclose(result.baseline("unchanged"), data.X[data.y != "unchanged"].mean(0))
    table = result.regions(test=genes(seed=1, name="t"))
    assert set(table["against"][table["label"] == "unchanged"]) == {"induced+repressed"}
    with pytest.raises(DimerError, match="genes labelled 'unchanged'"):
        extract(MODEL, dimer.Dataset(data.X[:2], data.y[:2], axes=AXES), baseline="control")


def test_the_quarters_of_a_number_are_set_against_the_middle():
    data, test = genes(), genes(seed=1, name="t")
    y = np.resize([2.0, -2.0, 0.0], len(data)) + np.linspace(0, 0.1, len(data))
    result = extract(linear([SITE]), data.replace(y=y), epsilon=0.1)
    low, high = np.quantile(y, [0.25, 0.75])
    np.testing.assert_allclose(result.baseline("low"), data.X[(y > low) & (y < high)].mean(axis=0))
    assert set(result.regions(test=test.replace(y=y))["against"]) == {"middle"}


@pytest.mark.parametrize("lazy", [False, True])
def test_a_slice_remembers_the_control(tmp_path, lazy):
    data = genes()
    data.save(tmp_path / "all.h5")
    whole = dimer.load_dataset(tmp_path / "all.h5", lazy=lazy)
    whole[:30].transpose("offset", "track")[:3].save(tmp_path / "part.h5")
    part = dimer.load_dataset(tmp_path / "part.h5").transpose(*AXES)
    for some in (part, part[:1]):
        result = extract(MODEL, some, epsilon=0.05, reference="example")
        np.testing.assert_allclose(result.baseline(example="g0"), control_mean(data))
    other = data.replace(y=np.roll(data.y, 1))
    np.testing.assert_allclose(other[:1].control_mean, control_mean(other))


def test_test_genes_never_shape_the_baseline_of_averages():
    data = genes()
    rest, unseen = data[:90], data[90:]
    result = extract(MODEL, rest, epsilon=0)
    np.testing.assert_allclose(result.baseline("induced"), control_mean(rest))
    with pytest.raises(DimerError, match="shaped the baseline"):
        extract(MODEL, rest[rest.y == "induced"], epsilon=0).regions(test=unseen)


def test_stability_is_against_the_control():
    data = genes()
    for some in (data, data[data.y == "repressed"]):
        table = dimer.stability(MODEL, some, epsilon=0, n=3)
        assert "unchanged" not in set(table["label"])
        np.testing.assert_allclose(table.query("label == 'repressed'")["mean_change"], 2, atol=0.2)


@pytest.mark.parametrize(
    "options",
    [{}, {"question": "necessary"}, {"baseline": "zero"}, {"baseline": 0.1}, {"labels": "induced"}],
)
def test_genes_that_shaped_the_feature_are_refused_under_any_ids(options, tmp_path):
    data = genes(name=None)
    extract(MODEL, data[:90], epsilon=0, **options).save(tmp_path / "result.h5")
    result = dimer.load_result(tmp_path / "result.h5")
    renumbered = dimer.Dataset(data.X[60:].astype("f"), data.y[60:], axes=AXES)
    renamed = renumbered.replace(ids=[f"new{number}" for number in range(60)])
    for leaky in (data[:30], data[89:], renumbered, renamed.transpose("offset", "track")):
        with pytest.raises(DimerError, match="shaped the feature"):
            result.regions(test=leaky)
    for unseen in (data[90:], genes(seed=1, name=None)):
        assert result.regions(test=unseen)["q_value"].min() < 0.05


@pytest.mark.parametrize("rate", [0.02, 0.1, 0.5])
def test_different_genes_with_equal_peaks_are_no_leak(rate):
    def sparse(seed):
        peaks = np.random.default_rng(seed).random((300, 2, 6)) < rate
        return dimer.Dataset(peaks + genes(300).X.round(), np.resize(CLASSES, 300), axes=AXES)

    result = extract(MODEL, sparse(0), epsilon=0)
    for seed in range(1, 4):
        assert len(result.regions(test=sparse(seed)))


def test_a_step_is_a_firm_edge_and_a_slope_is_not():
    profile = np.array([[0, 0, 8, 8, 3, 1], [0] * 6])
    # Genes come in pairs whose noise cancels, so that the averages are exact.
    noise = np.resize([0.1, 0.1, 0.1, -0.1, -0.1, -0.1], 120)[:, None, None]
    data = genes().replace(X=np.resize([1, 0, 0], 120)[:, None, None] * profile + noise)
    result = extract(MODEL, data, epsilon=0, labels="induced")
    row = result.regions().iloc[0]
    assert row[["from_low", "from", "from_high"]].tolist() == [-100, -100, -100]
    assert row[["to_low", "to", "to_high"]].tolist() == [100, 100, 300]
    (panel,) = result.plot().axes
    assert "against unchanged" in panel.get_title()
    (whiskers,) = [line for line in panel.lines if line.get_marker() == "|"]
    np.testing.assert_array_equal(whiskers.get_xdata(), [-100, -100, np.nan, 100, 300, np.nan])


def test_the_band_counts_the_error_of_both_averages(tmp_path):
    data = genes()
    extract(MODEL, data, epsilon=0).save(tmp_path / "result.h5")
    error = difference_error(dimer.load_result(tmp_path / "result.h5"), "induced")
    welch = stats.ttest_ind(data.X[::3], data.X[2::3], equal_var=False)
    np.testing.assert_allclose(
        error, (data.X[::3].mean(axis=0) - control_mean(data)) / welch.statistic
    )


def test_browser_files_hold_only_the_regions_that_pass(tmp_path):
    data, test = genes(), genes(seed=1, name="t")
    test.X[test.y == "repressed"] = test.X[test.y == "unchanged"]
    result = extract(MODEL, data, epsilon=0)
    table = result.regions(test=test)
    (q,) = table["q_value"][table["label"] == "induced"]
    for given_test in (test, table):
        result.write_bed(tmp_path / "f.bed", data[:3], test=given_test)
        name = f"g0|induced|0.0|GR|enriched|against=unchanged|q={q:.2g}"
        assert [row[1:4] for row in lines(tmp_path / "f.bed")] == [["900", "1100", name]]
        options = {"track": "GR", "value": "q_value", "test": given_test}
        (path,) = result.write_bedgraph(tmp_path / "f.bedGraph", data[:3], **options)
        header, *rows = lines(path)
        assert f"against unchanged, largest q={q:.2g}" in header[0]
        assert (rows[0][1], rows[-1][2]) == ("900", "1100")
        assert float(rows[0][3]) == pytest.approx(-np.log10(q), rel=1e-5)
    result.write_bed(tmp_path / "none.bed", data, label="repressed", test=table)
    assert lines(tmp_path / "none.bed") == []
    (path,) = result.write_bedgraph(path, data, label="repressed", track="GR", test=test)
    assert len(lines(path)) == 1


def test_the_simulated_control_has_neither_change_and_survives_its_files(tmp_path):
    data = genomics.simulate_g1e(400, unchanged=True, folder=tmp_path)
    tracks = {"TAL1": tmp_path / "TAL1.bw"}
    labels = genomics.differential_labels(tmp_path / "deseq2.csv")
    built = genomics.build_dataset(tmp_path / "genes.gtf", tracks, labels)
    assert built.y.tolist() == data.y.tolist()
    gained, lost = (
        pd.Series(data.X[:, track, bins].mean(axis=1)).groupby(data.y).mean()
        for track, bins in ((0, slice(55, 70)), (1, slice(20, 35)))
    )
    assert gained["induced"] > 2 * gained[["repressed", "unchanged"]].max()
    assert lost["repressed"] < lost[["induced", "unchanged"]].min() / 2
