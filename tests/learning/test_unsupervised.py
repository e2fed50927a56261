import numpy as np
import pytest
from scipy.special import expit
from sklearn.datasets import load_sample_images
from sklearn.decomposition import sparse_encode
from sklearn.neural_network import BernoulliRBM

import dimer
from benchmarks.learning import orientedness
from dimer import units
from dimer.genomics import simulate_g1e


@pytest.fixture(scope="module")
def digits():
    return dimer.datasets.mnist(binarize=False)


@pytest.fixture(scope="module")
def photographs():
    return units.patches(load_sample_images().images, size=8, count=6000, shrink=2)


@pytest.fixture(scope="module")
def coder(photographs):
    return units.sparse_coding(photographs, atoms=32, steps=100)


def weights(model, name):
    return next(layer.weights for layer in model.graph.layers if layer.name == name)


def test_patches_are_centred_windows():
    ramp = np.add.outer(10 * np.arange(20), np.arange(30))
    found = units.patches([ramp, np.dstack([ramp] * 3)], size=2, count=9, shrink=2).X
    np.testing.assert_array_equal(found, [[[-11, -9], [9, 11]]] * 9)


def test_the_unrolled_code_solves_the_lasso(coder, photographs):
    white = coder.activations(photographs, "whiten").astype(float)
    np.testing.assert_allclose(np.cov(white.T), np.eye(16), atol=1e-3)
    atoms = weights(coder, "match")["kernel"].T
    expected = sparse_encode(white[:200], atoms, algorithm="lasso_cd", alpha=2, positive=True)
    assert 0 < np.mean(expected > 0) < 0.1
    np.testing.assert_allclose(coder.predict(photographs[:200]), expected, atol=0.02)


def test_sparse_coding_of_photographs_gives_oriented_filters(coder):
    learned = units.optimal_stimulus(coder, layer="match")
    blind = (
        np.random.default_rng(0).standard_normal((32, 16)) @ weights(coder, "whiten")["kernel"].T
    )
    assert np.median(orientedness(learned)) > 0.6 > np.median(orientedness(blind.reshape(-1, 8, 8)))


def test_rbms_are_scikit_learns(digits):
    digits = digits[:500]
    model = units.stacked_rbms(digits, hidden=(16, 8), epochs=2, seed=3)
    rows = digits.X.reshape(len(digits), -1)
    first = BernoulliRBM(16, batch_size=20, learning_rate=0.05, n_iter=2, random_state=3)
    hidden = first.fit(np.random.default_rng(3).permutation(rows)).transform(rows)
    np.testing.assert_allclose(model.activations(digits, "hidden1"), hidden, atol=1e-5)
    top = weights(model, "dense2")
    expected = expit(hidden @ top["kernel"] + top["bias"])
    np.testing.assert_allclose(model.predict(digits), expected, atol=1e-5)


@pytest.fixture(scope="module")
def autoencoder(digits):
    return units.sparse_autoencoder(digits[:3000].X, maps=(4, 16), epochs=10)


def test_the_autoencoder_learns_detectors_without_labels(autoencoder, digits):
    assert all(loss[-1] < 0.8 * loss[0] for loss in autoencoder.metrics.values())
    table = units.selectivity(autoencoder, digits[3000:], layer="contrast2", holdout=0.5)
    best = table[table.best]
    assert (best.held_out_accuracy - np.maximum(best.majority, best.random_filter)).max() > 0.02


def test_pooling_and_contrast_by_hand(autoencoder, digits):
    x = digits.X[:1].astype(float)
    filters, pooled, contrast = (
        autoencoder.activations(x, name)[0] for name in ("filters1", "pool1", "contrast1")
    )
    assert pooled[2, 3, 1] == pytest.approx(np.sqrt((filters[2:5, 3:6, 1] ** 2).sum() + 1e-4))
    centred = np.array(
        [
            [pooled[i, j] - pooled[i - 1 : i + 2, j - 1 : j + 2].mean() for j in (2, 3, 4)]
            for i in (1, 2, 3)
        ]
    )
    np.testing.assert_allclose(contrast[2, 3], centred[1, 1] / np.sqrt((centred**2).mean()))


def test_filters_are_local_and_unshared(autoencoder):
    first, neighbour = units.optimal_stimulus(autoencoder, layer="filters1", unit=[160, 164])
    assert np.count_nonzero(np.abs(first) > 1e-5) <= 12 * 12
    assert abs(np.vdot(np.roll(first, 2, axis=1), neighbour)) < 0.99


def test_an_autoencoder_of_tracks_saves_and_feeds_extraction(tmp_path):
    data = simulate_g1e(200)
    model = units.sparse_autoencoder(data, maps=2, epochs=1, contrast_normalization=False)
    model.save(tmp_path / "model.h5")
    model = dimer.load_model(tmp_path / "model.h5")
    assert model.layer_names == ["filters1", "pool1"]
    activation = model.predict(data)[:, 0, 0]
    view = units.unit_model(model, layer="pool1", unit=0, threshold=np.quantile(activation, 0.9))
    example = data[int(activation.argmax())].replace(y=["on"])
    feature = dimer.extract(view, example, epsilon=5, baseline="zero").array("on", 5)
    assert view.classify(feature[None])[0] == "on"
    assert 0 < feature.sum() < example.X.sum() / 2


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: units.stacked_rbms(np.eye(3) * 255), "from 0 to 1"),
        (lambda: units.sparse_coding(np.ones((5, 3))), "the same"),
        (lambda: units.sparse_autoencoder(np.eye(5)), "need places"),
        (lambda: units.sparse_autoencoder(np.eye(2, 10**6).reshape(2, 1000, -1)), "the limit"),
        (lambda: units.patches(np.ones((40, 40, 3))), "list of images"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(dimer.DimerError, match=message):
        call()


@pytest.mark.parametrize(("examples", "components"), [(3, 2), (300, 6)])
def test_wide_examples_are_whitened_along_what_varies(examples, components):
    X = np.random.default_rng(0).laplace(size=(examples, 5000))
    white = units.sparse_coding(X, atoms=12, epochs=1).activations(X, "whiten")
    np.testing.assert_allclose(np.cov(white.T), np.eye(components), atol=0.02)
