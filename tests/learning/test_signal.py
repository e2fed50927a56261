"""What `train` says of unseen examples, and what it teaches a net about averages."""

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import stats

import dimer
from dimer.data import seen
from dimer.genomics import simulate_g1e
from dimer.training import metrics, signal, split
from dimer.training.objective import Averages, Labelled
from dimer.training.resolution import places_for
from tests.face.cases import linear

AXES = ["track", "offset"]


def peaks(n=600, seed=0):
    """Rare peaks at random places. Two thirds of the genes have three times as many on track 0."""
    random = np.random.default_rng(seed)
    y = (np.arange(n) % 3 > 0).astype(int)
    rates = np.full((n, 3, 40), 0.01)
    rates[y == 1, 0] *= 3
    return dimer.Dataset((random.random(rates.shape) < rates).astype("f"), y, axes=AXES)


def difference_of_means(data):
    """A learner quick enough to be run on a thousand shuffles."""
    return linear([data.X[data.y == label].mean(axis=0) for label in (0, 1)])


@pytest.mark.parametrize("seed", range(2))
def test_sparse_peaks_give_each_label_a_feature_on_the_right_track(seed):
    data = peaks(900, seed)
    result = dimer.extract(dimer.train(data, seed=seed), data, epsilon=0.02, progress=False)
    for label in (0, 1):
        area = np.abs(result.array(label) - result.baseline(label))
        assert area[0].sum() > 0.85 * area.sum() > 0


def test_averages_have_their_labels_mean_and_the_spread_of_their_size():
    random = np.random.default_rng(0)
    y = np.arange(4000) % 2
    X = (random.standard_normal((4000, 50)) + 5 * y[:, None]).astype("f")
    examples, rows = Labelled.of_classes(dimer.Dataset(X, y), [0, 1], True), np.arange(2000)
    batch = Averages(examples).join(rows, examples.batch(rows, torch.tensor(X[rows])))
    x, wanted = (part[len(rows) :].numpy() for part in batch[:2])
    departures = x[:-1] - 5 * wanted[:-1].argmax(axis=1)[:, None]
    assert departures[:24].std() == pytest.approx(8**-0.5, rel=0.1)
    assert departures[24:].std() == pytest.approx(64**-0.5, rel=0.15)
    np.testing.assert_allclose(x[-1], X.mean(axis=0), atol=1e-4)
    np.testing.assert_allclose(wanted[-1], 0.5)


@pytest.mark.parametrize(("width", "height", "places"), [(40, 0.1, 10), (2, 0.6, 40), (0, 0, 10)])
def test_the_net_is_as_fine_as_the_difference(width, height, places):
    X, y = np.random.default_rng(0).standard_normal((1000, 2, 80)), np.arange(1000) % 2
    X[y == 1, 1, 20 : 20 + width] += height
    assert places_for(dimer.Dataset(X, axes=AXES), y[:, None], log=False) == places


def test_one_large_part_gets_mann_and_whitneys_p_value():
    random = np.random.default_rng(0)
    y = random.integers(2, size=3000)
    data = dimer.Dataset((random.standard_normal(3000) + 0.1 * y).round(1)[:, None], y)
    found = signal.signal_test(linear([[0], [1]]), data[:10], data, None, 0)
    expected = stats.mannwhitneyu(data.X[y == 1, 0], data.X[y == 0, 0], alternative="greater")
    assert found == {"signal_p_value": pytest.approx(expected.pvalue), "signal_examples": 3000}


def test_cross_validation_keeps_its_error_rate_and_gains_power():
    random, y = np.random.default_rng(0), np.arange(160) % 2

    def passes(shift):
        data = dimer.Dataset(random.standard_normal((160, 30)) + shift * y[:, None], y)
        rest, held = data[:140], data[140:]
        model = difference_of_means(rest)
        found = signal.signal_test(model, rest, held, difference_of_means, 0)
        alone = signal._p_values([signal.evidence(model, held, rest)])[0]
        return found["signal_p_value"] < 0.05, alone < 0.05

    assert np.mean([passes(0)[0] for _ in range(200)]) <= 0.07
    together, alone = np.mean([passes(0.2) for _ in range(30)], axis=0)
    assert together > alone + 0.2


def test_each_of_three_labels_gets_mann_and_whitneys_p_value_against_its_nearest_rival():
    random = np.random.default_rng(0)
    y = random.integers(3, size=3000)
    data = dimer.Dataset(random.standard_normal((3000, 3)) + np.eye(3)[y] * [0.2, 0.1, 0], y)
    model = linear(np.eye(3))
    found = signal.signal_test(model, data[:30], data, None, 0)["label_p_values"]
    for label in range(3):
        expected = []
        for rival in {0, 1, 2} - {label}:
            lead = data.X[:, label] - data.X[:, rival]
            test = stats.mannwhitneyu(lead[y == label], lead[y == rival], alternative="greater")
            expected.append(test.pvalue)
        assert found[label] == pytest.approx(max(expected), rel=0.01)


def test_a_clear_label_does_not_carry_one_that_is_noise():
    random, y = np.random.default_rng(0), np.minimum(np.arange(400) % 16, 2)

    def fit(data):
        means = np.array([data.X[data.y == label].mean(axis=0) for label in range(3)])
        return linear(means, bias=-np.square(means).sum(axis=1) / 2)

    def passes():
        data = dimer.Dataset(random.standard_normal((400, 20)) + 0.8 * (y == 0)[:, None], y)
        found = signal.signal_test(fit(data[:336]), data[:336], data[336:], fit, 0)
        return np.less([found["signal_p_value"], *found["label_p_values"][:2]], 0.05)

    whole, clear, noise = np.mean([passes() for _ in range(40)], axis=0)
    assert min(whole, clear) > 0.9 and noise <= 0.2


def test_shuffled_labels_show_no_signal_though_the_net_is_sure_of_their_averages():
    data = peaks(300)
    data = data.replace(y=np.random.default_rng(1).permutation(data.y))
    model, (rest, _) = dimer.train(data), split(data)
    averages = np.stack([rest.X[rest.y == label].mean(axis=0) for label in (0, 1)])
    assert np.diag(model.predict(averages)).min() > 0.6
    assert model.metrics["signal_p_value"] > 0.05
    assert model.metrics["signal_examples"] > 200


def test_without_held_out_examples_the_signal_is_cross_validated():
    assert dimer.train(simulate_g1e(400), holdout=0).metrics["signal_p_value"] < 0.01


def test_the_interval_of_the_auc_covers_the_true_one():
    random, y = np.random.default_rng(0), (np.arange(90) < 30).astype(int)
    true, inside = stats.norm.cdf(2**-0.5), []
    for _ in range(200):
        score = random.standard_normal(90) + y
        _, low, high = metrics.auc_interval(np.c_[-score, score], y)
        inside.append(low < true < high)
    assert 0.92 <= np.mean(inside) <= 0.985
    assert metrics.auc_interval(np.c_[-y, y], y) == (1, pytest.approx(0.025 ** (1 / 30)), 1)


def test_a_linear_model_is_the_measure_of_what_the_net_adds():
    X = np.random.default_rng(0).standard_normal((600, 2))
    figures = dimer.train(X, X[:, 0] * X[:, 1] > 0).metrics
    assert figures["auc_low"] > 0.9 and figures["linear_auc"] < 0.7


def test_a_continuous_y_gives_a_regression_in_its_own_units(tmp_path):
    random = np.random.default_rng(0)
    X = random.standard_normal((500, 5))
    y = 1000 + 30 * X[:, 0] + 10 * random.standard_normal(500)
    dimer.train(X, y).save(tmp_path / "model.h5")
    model, (_, held) = dimer.load_model(tmp_path / "model.h5"), split(X, y)
    assert model.is_number
    np.testing.assert_allclose(model.predict(np.eye(5)[:2])[:, 0], [1030, 1000], atol=6)
    expected = stats.pearsonr(model.predict(held)[:, 0], held.y)
    found = [model.metrics[f"correlation{end}"] for end in ("", "_low", "_high")]
    assert found == pytest.approx([expected.statistic, *expected.confidence_interval()])
    assert model.metrics["linear_correlation"] > 0.9
    assert model.metrics["signal_p_value"] < 1e-9
    assert dimer.train(X, random.permutation(y)).metrics["signal_p_value"] > 0.05


@pytest.mark.parametrize("named", [True, False])
def test_a_saved_model_knows_which_examples_shaped_it(named, tmp_path):
    data = peaks(120)
    data = data.replace(ids=[f"g{n}" for n in range(120)]) if named else data
    dimer.train(data, epochs=1, validation=0.2).save(tmp_path / "model.h5")
    record, (rest, _) = dimer.load_model(tmp_path / "model.h5").seen, split(data)
    assert record.nbytes <= 8 * (len(rest) + 1)
    np.testing.assert_array_equal(seen.recorded(record, data), pd.Index(data.ids).isin(rest.ids))
    assert seen.recorded(record, rest[5:9].transpose("offset", "track")).all()
    assert not seen.recorded(record, other := peaks(120, seed=1)).any()
    assert not seen.recorded(record, other[10:]).any()


def test_mixup_teaches_blends_their_share():
    y = np.arange(200) % 2
    options = {"averages": False, "validation": 0, "epochs": 30, "learning_rate": 0.01}
    plain, mixed = (dimer.train(y[:, None] * 1.0, y, mixup=m, **options) for m in (False, True))
    assert mixed.predict([[0.75]])[0, 1] == pytest.approx(0.75, abs=0.08)
    assert plain.predict([[0.75]])[0, 1] > 0.9


def test_a_held_out_dataset_is_taken_out_of_the_examples_that_hold_it():
    data, other = peaks(60), peaks(30, seed=1)
    assert split(data, holdout=data[40:])[0].ids.tolist() == list(range(40))
    assert len(split(data, holdout=other)[0]) == 60


def test_counts_are_not_taken_for_hundreds_of_classes():
    counts = np.random.default_rng(0).negative_binomial(1, 0.01, 3000)
    with pytest.raises(dimer.DimerError, match=r"looks like measurements.*log1p"):
        dimer.train(np.ones((3000, 2)), counts)


def test_a_wide_table_of_many_examples_is_not_lost_in_its_idle_columns():
    random = np.random.default_rng(0)
    X, y = random.standard_normal((6000, 1000), np.float32), np.arange(6000) % 2
    X[:, :5] += 0.4 * y[:, None]
    held = split(X, y)[1]
    best = metrics.auc_interval(held.X[:, :5].sum(axis=1)[:, None] * [-1, 1], held.y)[0]
    figures = dimer.train(X, y).metrics
    assert min(figures["auc"], figures["linear_auc"]) > best - 0.06
