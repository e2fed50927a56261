"""A region has a direction only where genes show it. All data here are simulated."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_hex
from scipy.ndimage import uniform_filter1d

import dimer
from dimer import DimerWarning
from tests.face.cases import extract, linear
from tests.genomics.test_features import lines

AXES = {"track": ["GR", "CTCF"], "offset": np.arange(0, 3000, 100)}


def study(X, count, other="unchanged", part=slice(None), **options):
    """The first `count` genes are induced. The net has learned every chance difference."""
    y = np.where(np.arange(len(X)) < count, "induced", other)
    info = pd.DataFrame({"chrom": "chr1", "tss": 10_000 * np.arange(1, len(X) + 1), "strand": "+"})
    data = dimer.Dataset(X, y, axes=AXES, info=info)[part]
    own = data.X[data.y == "induced"].mean(axis=0)
    weights = own - X[count:].mean(axis=0)
    weights /= np.square(weights).sum()
    bias = 1 - (weights * own).sum()
    model = linear([weights, 0 * weights], ["induced", other], bias=[bias, 0])
    return extract(model, data, epsilon=0, labels="induced", **options), data


def noise(kind, seed, n=400):
    random = np.random.default_rng(seed)
    if kind == "smooth":
        return uniform_filter1d(random.normal(size=(n, 2, 30)), 8, mode="wrap")
    return (random.random((n, 2, 30)) < 0.02).astype(float)


def calls(table):
    return set(zip(table["track"], table["direction"], strict=True))


@pytest.mark.parametrize(("kind", "count"), [("smooth", 30), ("rare peaks", 320)])
@pytest.mark.parametrize(
    "options",
    [{}, {"other": "repressed"}, {"other": "repressed", "baseline": "others"}],
    ids=["control", "mean", "others"],
)
def test_noise_seldom_gets_a_direction(kind, count, options):
    called = 0
    for seed in range(15):
        table = study(noise(kind, seed), count, **options)[0].regions()
        assert len(table) > 3
        called += (table["direction"] != "unclear").any()
    assert called <= 2


def test_a_small_slice_is_judged_by_the_mean_that_it_remembers(tmp_path):
    called = 0
    for seed in range(15):
        result, data = study(noise("smooth", seed), 200, "repressed", slice(160, 202))
        called += (result.regions()["direction"] != "unclear").any()
    assert called <= 2
    data.save(tmp_path / "slice.h5")
    again = extract(result.model, dimer.load_dataset(tmp_path / "slice.h5"), labels="induced")
    assert again.settings["mean_size"] == 400


def test_the_larger_of_two_labels_is_found_against_their_mean():
    X = noise("smooth", 0)
    X[:360, 0, 10:20] += 0.3
    assert ("GR", "enriched") in calls(study(X, 360, "repressed")[0].regions())


def with_a_dip(depth, seed=0):
    """GR is raised all along the induced genes, but for three bins that are `depth` lower."""
    X = np.random.default_rng(seed).normal(size=(400, 2, 30))
    X[:200] += X[200:].mean(axis=0) - X[:200].mean(axis=0)
    X[:200, 0] += 0.6
    X[:200, 0, 10:13] -= 0.6 + depth
    return X


@pytest.mark.parametrize(("depth", "direction"), [(0.25, "unclear"), (0.6, "depleted")])
def test_a_dip_in_an_enriched_track_needs_firm_evidence(depth, direction, tmp_path):
    # The standard error of a difference is 0.1.
    result, data = study(with_a_dip(depth), 200)
    result.save(tmp_path / "result.h5")
    table = dimer.load_result(tmp_path / "result.h5").regions().query("track == 'GR'")
    assert table.sort_values("from")["direction"].tolist() == ["enriched", direction, "enriched"]
    assert table["share"].sum() == pytest.approx(1)

    genes = data.info[:1]
    result.write_bed(tmp_path / "f.bed", genes)
    starts = [int(row[1]) for row in lines(tmp_path / "f.bed")]
    assert starts == ([10_000, 11_300] if direction == "unclear" else [10_000, 11_000, 11_300])
    (path,) = result.write_bedgraph(tmp_path / "f.bedGraph", genes, track="GR")
    assert any(float(row[3]) < 0 for row in lines(path)[1:]) == (direction == "depleted")
    fills = {to_hex(fill.get_facecolor()[0]) for fill in result.plot().axes[0].collections[:-1]}
    assert ("#8c8c8c" in fills) == (direction == "unclear")


def test_unseen_genes_can_settle_a_direction():
    result, data = study(with_a_dip(0.25), 200)
    for depth, direction in [(0, "unclear"), (0.6, "depleted")]:
        unseen = data.replace(X=with_a_dip(depth, seed=1), ids=np.arange(400, 800))
        table = result.regions(test=unseen).set_index(["track", "from"])
        assert table.loc[("GR", 1000), "direction"] == direction


def test_a_feature_with_no_clear_region_is_not_left_out_silently(tmp_path):
    result, data = study(noise("smooth", 0), 200)
    with pytest.warns(DimerWarning, match="No region of 'induced' is written"):
        result.write_bed(tmp_path / "f.bed", data)
    assert lines(tmp_path / "f.bed") == []
