import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.special import softmax
from scipy.stats import mannwhitneyu
from torch import nn

import dimer
from dimer.genomics import chromosome_folds, planted, simulate_g1e, simulate_sequences
from dimer.training import Architecture, networks, split
from dimer.training.splits import folds


@pytest.fixture(scope="module")
def genes():
    return simulate_g1e(600)


@pytest.fixture(scope="module")
def model(genes):
    return dimer.train(genes, log=True, epochs=8)


def blobs(n=400, share=0.5, gap=3.0):
    random = np.random.default_rng(0)
    y = (np.arange(n) < share * n).astype(int)
    X = random.standard_normal((n, 6))
    X[:, 0] += gap * y
    return X, y


def kernel(model, name="logits"):
    return next(layer.weights["kernel"] for layer in model.graph.layers if layer.name == name)


def test_metrics_are_those_of_whole_held_out_chromosomes(model, genes):
    rest, held = split(genes)
    assert not set(rest.info["chrom"]) & set(held.info["chrom"])
    p, first = model.predict(held)[:, 0], held.y == model.classes[0]
    pairs = mannwhitneyu(p[first], p[~first]).statistic / (first.sum() * (~first).sum())
    assert model.metrics["auc"] == pytest.approx(pairs, abs=1e-3)
    assert model.metrics["auc"] > 0.85
    assert model.metrics["accuracy"] == np.mean(model.classify(held) == held.y)
    loss = -np.log(np.where(first, p, 1 - p)).mean()
    assert model.metrics["cross_entropy"] == pytest.approx(loss, rel=1e-4)


def test_held_out_examples_do_not_touch_the_weights():
    X, y = blobs()
    mask = np.arange(len(X)) % 4 == 0
    changed = np.where(mask[:, None], 100 * X, X)
    first, second = (dimer.train(x, y, holdout=mask, epochs=2) for x in (X, changed))
    np.testing.assert_array_equal(first.predict(X), second.predict(X))
    assert first.metrics["examples"] == 100


def test_a_saved_model_runs_without_torch(model, genes, tmp_path):
    model.save(tmp_path / "model.h5")
    loaded = dimer.load_model(tmp_path / "model.h5")
    np.testing.assert_array_equal(loaded.predict(genes), model.predict(genes))
    pd.testing.assert_frame_equal(loaded.history, model.history)
    assert loaded.metrics == model.metrics
    script = (
        "import sys; sys.modules['torch'] = None; import dimer, dimer.units, numpy\n"
        "dimer.load_model(sys.argv[1]).predict(numpy.ones((1, 6, 100)))\n"
        "try: dimer.train(numpy.eye(8), [0, 1] * 4)\n"
        "except dimer.DimerError as error: print(error)"
    )
    command = [sys.executable, "-c", script, tmp_path / "model.h5"]
    assert ".[torch]" in subprocess.run(command, check=True, capture_output=True, text=True).stdout


def test_the_model_remembers_its_axes(model, genes):
    turned = genes.transpose("offset", "track")
    axes = {"offset": genes.axes["offset"], "track": genes.axes["track"][::-1]}
    turned = turned.replace(X=turned.X[:, :, ::-1], axes=axes)
    np.testing.assert_allclose(model.predict(turned), model.predict(genes), atol=1e-6)


@pytest.mark.parametrize(
    ("axes", "shape", "architecture"),
    [
        (["track", "offset"], (3, 47), None),
        (["offset", "track"], (47, 3), "denas"),
        (["track", "offset"], (2, 1), None),
        (["position", "base"], (9, 4), None),
        (["base", "position"], (4, 30), "denas"),
        (["row", "col", "channel"], (9, 7, 3), None),
        (["channel", "row", "col"], (1, 5, 11), "denas"),
        (["row", "col"], (6, 6), Architecture(filters=(2, 3), pooling="average", kernel=3)),
        (["feature"], (1,), None),
        (["a", "b"], (2, 3), "linear"),
    ],
)
def test_the_model_equals_the_trained_module(axes, shape, architecture, monkeypatch):
    nets, convert = [], networks.as_model
    monkeypatch.setattr(networks, "as_model", lambda n, *rest: nets.append(n) or convert(n, *rest))
    X = np.random.default_rng(0).random((40, *shape), np.float32) * 30
    data = dimer.Dataset(X, np.arange(40) % 3, axes=axes)
    model = dimer.train(data, architecture=architecture, log=True, epochs=1)
    assert model.graph is not None
    expected = softmax(nets[0](torch.tensor(X)).detach().numpy(), axis=1)
    np.testing.assert_allclose(model.predict(X), expected, atol=1e-5)


def test_units_of_a_track_do_not_matter(genes):
    factors = np.float32(2) ** np.arange(-9, 9, 3, dtype="f")[:, None]
    scaled = genes.replace(X=genes.X * factors)
    first, second = (dimer.train(data, epochs=2).predict(data) for data in (genes, scaled))
    np.testing.assert_allclose(first, second, atol=1e-4)


def test_a_column_that_never_varied_is_ignored():
    X, y = blobs()
    table = pd.DataFrame(X).add_prefix("gene").assign(flat=0.1)
    model = dimer.train(table, y, epochs=2)
    np.testing.assert_array_equal(model.predict(table), model.predict(table.assign(flat=50.0)))


def test_the_seed_decides_and_torch_is_left_as_it_was():
    X, y = blobs()
    state = torch.get_rng_state()
    with torch.no_grad():
        first, again, other = (dimer.train(X, y, epochs=1, seed=s).predict(X) for s in (1, 1, 2))
        assert not torch.is_grad_enabled()
    assert torch.equal(state, torch.get_rng_state())
    np.testing.assert_array_equal(first, again)
    assert not np.allclose(first, other)


def test_data_on_disk_gives_the_same_model(model, genes, tmp_path, monkeypatch):
    genes.save(tmp_path / "genes.h5")
    monkeypatch.setattr("dimer.training.loop.CHUNK_VALUES", 60_000)
    monkeypatch.setattr("dimer.data.stores.rows.StoredRows.__array__", None)
    lazy = dimer.train(dimer.load_dataset(tmp_path / "genes.h5", lazy=True), log=True, epochs=8)
    np.testing.assert_allclose(lazy.predict(genes), model.predict(genes), atol=1e-6)


def test_early_stopping_returns_the_best_epoch():
    X, y = blobs(200, gap=0.5)
    options = {"learning_rate": 0.02, "l1": 0, "patience": 3, "validation": 0.3}
    model = dimer.train(X, y, **options)
    best = model.metrics["best_epoch"]
    assert best == model.history.set_index("epoch")["validation_loss"].idxmin()
    assert best < len(model.history) <= best + 3
    stopped = dimer.train(X, y, epochs=best, **options)
    np.testing.assert_array_equal(model.predict(X), stopped.predict(X))


def test_without_validation_every_epoch_is_run():
    model = dimer.train(*blobs(40), holdout=0, validation=0, epochs=4, patience=1)
    assert model.metrics["best_epoch"] == 4 and "auc" not in model.metrics


@pytest.mark.parametrize(("balance", "expected"), [(True, 0.5), (False, 0.1)])
def test_balance_sets_the_prior(balance, expected):
    X, y = blobs(share=0.1, gap=0)
    options = {"validation": 0, "epochs": 8, "learning_rate": 0.03, "l2": 1}
    model = dimer.train(X, y, architecture="linear", balance=balance, **options)
    assert model.predict(X)[:, 1].mean() == pytest.approx(expected, abs=0.06)


@pytest.mark.parametrize(("l1", "l2"), [(0, 0.05), (0.03, 0)])
def test_a_linear_net_reaches_the_optimum_of_the_stated_loss(l1, l2):
    X, y = blobs(gap=1.5)
    options = {"holdout": 0, "validation": 0, "scale": False, "batch_size": 400, "epochs": 400}
    model = dimer.train(X, y, architecture="linear", l1=l1, l2=l2, learning_rate=0.01, **options)
    w = kernel(model)
    slope = X.T @ (model.predict(X) - np.eye(2)[y]) / len(X) + 2 * l2 * w
    used = np.abs(w) > 0.03
    assert used.any() and np.abs(slope).max() < l1 + 0.01
    np.testing.assert_allclose(slope[used], -l1 * np.sign(w[used]), atol=0.01)


def test_a_module_of_ones_own_is_copied():
    X, y = blobs()
    module = nn.Sequential(nn.Linear(6, 8), nn.BatchNorm1d(8), nn.Tanh(), nn.Linear(8, 2))
    before = module[0].weight.clone()
    model = dimer.train(X, y, architecture=module, batch_size=16, epochs=12)
    assert model.metrics["auc"] > 0.9
    assert torch.equal(before, module[0].weight)


def test_the_net_for_dna_finds_a_motif_anywhere():
    assert dimer.train(simulate_sequences(800, 40), epochs=8).metrics["auc"] > 0.97


def test_pretraining_learns_from_unlabelled_examples():
    random = np.random.default_rng(0)
    direction = np.array([1, -1, 1, 1, -1, -1, 1, -1]) / 8**0.5
    X = random.standard_normal((600, 1)) * direction + 0.05 * random.standard_normal((600, 8))
    options = {"architecture": Architecture(hidden=(4, 3), activation="tanh"), "epochs": 1}
    few = X[:20], X[:20, 0] > 0
    plain, taught = (dimer.train(*few, pretrain=p, **options) for p in (False, X))

    def alignment(model):
        w = kernel(model, "dense1")
        return np.linalg.norm(direction @ w) / np.linalg.norm(w)

    assert alignment(taught) > 0.75 > alignment(plain)
    losses = taught.metrics["pretraining_loss"]
    assert list(losses) == ["dense1", "dense2"]
    assert all(epochs[-1] < epochs[0] / 2 for epochs in losses.values())


def test_pretraining_covers_convolutions(genes):
    model = dimer.train(genes[:200], architecture="denas", pretrain=True, epochs=1)
    losses = model.metrics["pretraining_loss"]["conv1"]
    assert losses[-1] < losses[0]


def test_a_split_keeps_the_share_of_each_label():
    rest, held = split(np.zeros((101, 1)), ["a"] * 80 + ["b"] * 20 + ["c"], holdout=0.75)
    assert pd.Series(held.y).value_counts().to_dict() == {"a": 60, "b": 15}
    assert sorted([*rest.ids, *held.ids]) == list(range(101))


@pytest.mark.parametrize("seed", range(3))
def test_one_chromosome_is_split_in_stretches(seed):
    places = np.random.default_rng(0).permutation(60)
    info = pd.DataFrame({"chrom": "chr19", "tss": places})
    data = dimer.Dataset(np.zeros((60, 1)), places % 2, info=info)
    held = split(data, holdout=0.25, seed=seed)[1].info["tss"]
    assert len(held) == np.ptp(held) + 1 == 15
    assert pd.Series(places).groupby(folds(data, 4, seed)).agg(np.ptp).tolist() == [14] * 4


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"y": None}, "no labels"),
        ({"y": np.zeros(40)}, "two labels"),
        ({"y": np.arange(40)}, "measurements or ids.* floats"),
        ({"y": np.r_[np.inf, np.linspace(0, 1, 39)]}, "infinite for 0"),
        ({"y": np.full(40, 0.5)}, "does not vary"),
        ({"y": np.linspace(0, 1, 40), "architecture": nn.Linear(6, 2)}, "one number"),
        ({"group_lasso": -1}, "group_lasso=-1"),
        ({"data": np.full((40, 6), np.nan)}, "nan in example"),
        ({"log": True}, "already logged"),
        ({"architecture": "resnet"}, "'denas'"),
        ({"architecture": "denas"}, "need places"),
        ({"architecture": nn.Linear(5, 2)}, "cannot take"),
        ({"architecture": nn.Linear(6, 3)}, "one logit for each"),
        ({"architecture": nn.Sequential(nn.Linear(6, 2), nn.Softmax(1))}, "without a softmax"),
        ({"architecture": nn.Linear(6, 2), "pretrain": True}, "pretrain"),
        ({"holdout": 1}, "below 1"),
        ({"holdout": None}, "holdout=None"),
        ({"holdout": ["chr1"]}, "chrom"),
        ({"holdout": dimer.Dataset(np.ones((2, 6)), [0, 7])}, "7 occur only"),
        ({"holdout": dimer.Dataset(np.ones((2, 5)), [0, 1])}, "differ in their axes"),
        ({"pretrain": 3}, "unlabelled"),
        ({"epochs": 0}, "epochs=0"),
        ({"l1": -1}, "l1=-1"),
        ({"learning_rate": 1e30}, "lower learning_rate"),
    ],
)
def test_bad_input_is_named(options, message):
    X, y = blobs(40)
    with pytest.raises(dimer.DimerError, match=message):
        dimer.train(**({"data": X, "y": y} | options))


@pytest.mark.parametrize("seed", range(3))
def test_features_of_the_default_net_lie_on_the_planted_sites(seed):
    data = simulate_g1e(1500, seed=seed)
    result = dimer.extract(dimer.train(data, seed=seed), data, epsilon=0.05, progress=False)
    for label in ("induced", "repressed"):
        area = np.abs(result.array(label, 0.05) - data.X.mean(axis=0, dtype=float))
        assert area[planted(data)].sum() > 0.9 * area.sum() > 0


def test_real_tracks_reach_their_targets(real_data):
    from benchmarks.subjects_trained import erythroid_data, stomach_model

    assert stomach_model(real_data).metrics["auc"] >= 0.84
    folds = chromosome_folds(erythroid_data(real_data))
    assert np.mean([dimer.train(a, holdout=b).metrics["auc"] for a, b in folds]) >= 0.66
