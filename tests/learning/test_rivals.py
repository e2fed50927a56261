"""Which labels have signal, and which data a trained model refuses."""

import numpy as np
import pandas as pd
import pytest

import dimer
from dimer.data.extent import check_extent, extent_of
from dimer.training import signal, splits
from tests.face.cases import linear
from tests.nets import Net, quietly


def fit(data):
    """The nearest of the labels' means, which is quick enough for many runs."""
    classes, X = np.unique(data.y).tolist(), data.X.reshape(len(data), -1)
    means = np.array([X[data.y == label].mean(axis=0) for label in classes])
    return linear(means, classes, -np.square(means).sum(axis=1) / 2)


def simulated(sizes, kinds, seed=0, names="abcd", axes=None):
    """Labels of these sizes. Those of one kind have one distribution."""
    random = np.random.default_rng(seed)
    label = random.permutation(np.repeat(np.arange(len(sizes)), sizes))
    X = random.normal(size=(len(label), 8)) + 3 * np.eye(8)[np.take(kinds, label)]
    X = X.reshape(-1, 2, 4) if axes else X
    return dimer.Dataset(X, np.array(list(names), object)[label], axes=axes)


def passing(data, holdout=0.15):
    rest, held = splits.split(data, holdout=holdout)
    return np.less(signal.signal_test(fit(rest), rest, held, fit, 0)["label_p_values"], 0.05)


def test_two_halves_of_one_type_pass_no_more_often_than_chance():
    shares = np.mean([passing(simulated([80] * 4, [0, 0, 1, 2], seed)) for seed in range(40)], 0)
    assert shares[:2].max() <= 0.1 and shares[2:].min() == 1


def test_a_handful_of_examples_does_not_take_the_signal_of_other_labels():
    assert passing(simulated([100, 100, 5], [0, 1, 0])).tolist() == [True, True, False]


def test_with_a_control_each_label_is_set_against_that_alone():
    options = {"names": ["induced", "repressed", "unchanged"], "axes": ["track", "offset"]}
    assert passing(simulated([90] * 3, [0, 0, 1], **options))[:2].tolist() == [True, True]
    assert passing(simulated([90] * 3, [0, 1, 1], **options))[:2].tolist() == [True, False]


@pytest.mark.parametrize("lone_chromosome", [False, True])
def test_a_label_that_the_holdout_lacks_is_tested_all_the_same(lone_chromosome):
    data = simulated([4000, 4000, 24], [0, 1, 2])
    number = np.arange(len(data)) % 10
    number[data.y == "c"] = 1 if lone_chromosome else 1 + np.arange(24) % 9
    data = data.replace(info=pd.DataFrame({"chrom": [f"chr{n + 1}" for n in number]}))
    rest, held = splits.split(data, holdout=["chr1"])

    def fit_all(part):
        # A net has an output for each class, also where its fold lacks one.
        absent = dimer.Dataset(np.r_[part.X, np.zeros((1, 8))], np.r_[part.y, ["c"]])
        return fit(absent)

    assert max(signal.signal_test(fit(rest), rest, held, fit_all, 0)["label_p_values"]) < 0.05


def test_a_model_from_elsewhere_is_judged_on_each_label():
    model = fit(simulated([150] * 4, [0, 0, 1, 2]))
    data = simulated([150] * 4, [0, 0, 1, 2], seed=1)
    with pytest.warns(dimer.DimerWarning, match="tell 'a' from 'b', 'b' from 'a'"):
        result = dimer.extract(model, data, epsilon=0.1)
    assert (result.summary.status == "no_signal").tolist() == [True, True, False, False]


def test_a_trained_models_verdicts_outlast_its_file(tmp_path):
    data = simulated([80] * 3, [0, 0, 1])
    doses = pd.Categorical(pd.Series(data.y).map({"a": 0.1, "b": 0.5, "c": 2.5}))
    dimer.train(data.X, doses, architecture="linear").save(tmp_path / "model.h5")
    model = dimer.load_model(tmp_path / "model.h5")
    assert model.metrics["confused_labels"] == [[0.1, 0.5], [0.5, 0.1]]
    result = quietly(model.restrict([0.1, 0.5]), data.X, doses, labels=[0.1], epsilon=0.1)
    assert result.summary.status.tolist() == ["no_signal"]
    with pytest.raises(dimer.DimerError, match="raw counts"):
        dimer.extract(model, np.exp(data.X + 3), doses)
    with pytest.raises(dimer.DimerError, match="raw counts"):
        quietly(model, data.X, doses, epsilon=0.1).evaluate(model, np.exp(data.X + 3), doses)


@pytest.mark.parametrize("reference", ["mean", "example"])
@pytest.mark.parametrize("metrics", [{}, {"signal_p_value": 0.0}])
def test_a_regression_that_runs_against_y_has_no_signal(reference, metrics):
    X = np.random.default_rng(0).normal(size=(60, 2))
    model = Net([(np.ones((2, 1)), np.zeros(1))]).model(metrics=metrics)
    with pytest.warns(dimer.DimerWarning, match="runs against y"):
        result = dimer.extract(model, X, -X.sum(axis=1), epsilon=0.1, reference=reference)
    assert set(result.summary.status) == {"no_signal"}
    result = dimer.extract(model, X, X.sum(axis=1), epsilon=0.1, reference=reference)
    assert set(result.summary.status) == {"optimal"}


COUNTS = np.random.default_rng(0).poisson(np.geomspace(0.2, 300, 30), (100, 30)).astype(float)
LOGS = np.log1p(COUNTS)


@pytest.mark.parametrize(
    ("trained", "given", "cause"),
    [
        (LOGS, COUNTS, "holds raw counts"),
        (LOGS, COUNTS[:1], "holds raw counts"),
        (COUNTS, LOGS, "holds logs"),
        (LOGS, LOGS - LOGS.mean(axis=0), "centred"),
        (LOGS - 1, LOGS - 20, "other units"),
    ],
)
def test_data_on_another_scale_is_refused_with_the_cause(trained, given, cause):
    with pytest.raises(dimer.DimerError, match=cause):
        check_extent({"input_range": extent_of(dimer.Dataset(trained))}, dimer.Dataset(given))


def test_outliers_and_a_deeper_library_are_not_another_scale():
    metrics = {"input_range": extent_of(dimer.Dataset(COUNTS[:50]))}
    with_outliers = COUNTS[50:] * np.where(np.arange(50) < 5, 100, 1)[:, None]
    for X in (with_outliers, COUNTS * 1.8, COUNTS / 3, COUNTS * 0):
        assert check_extent(metrics, dimer.Dataset(X)) is None
