"""Defaults follow the kind of data alone, and a model near chance gives no feature."""

import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import dimer
from tests.nets import adder, labelled, quietly, random_net

GENES = ["Kit", "Hbb", "Myc"]


@pytest.mark.parametrize("mode", ["mean", "cohort", "example"])
def test_any_slice_keeps_the_baseline_of_its_dataset(mode, tmp_path):
    X = np.arange(24.0).reshape(6, 2, 2)
    data = dimer.Dataset(X, [0, 0, 0, 1, 1, 1], axes=["track", "offset"])
    model = adder([1, 1, 1, 1], -46).model((2, 2))
    data[[0, 4, 5]].save(tmp_path / "part.h5")
    for part in (data[[0, 4, 5]], data[2:][:3], dimer.load_dataset(tmp_path / "part.h5")):
        result = quietly(model, part, epsilon=0.1, reference=mode, labels=[0])
        np.testing.assert_allclose(result.baseline(), X.mean(axis=0))
    turned = quietly(model, data[5].transpose("offset", "track"), epsilon=0.1)
    np.testing.assert_allclose(turned.baseline(), X.mean(axis=0).T)
    asked = quietly(model, data[4:], epsilon=0.1, baseline="mean")
    np.testing.assert_allclose(asked.baseline(), X[4:].mean(axis=0))


@given(st.integers(2, 60), st.sampled_from([0, 0.5, 8]), st.booleans())
def test_named_columns_are_set_against_their_mean_at_any_size(rows, level, named):
    X = np.random.default_rng(rows).normal(level, 1, (rows, 3))
    model = adder([1, 0, 0], -X[:, 0].mean()).model()
    table = pd.DataFrame(X, columns=GENES) if named else X
    result = quietly(model, table, model.classify(X), epsilon=0.1)
    np.testing.assert_allclose(result.baseline(1), X.mean(axis=0) * named)


@pytest.mark.parametrize("rows", [1, 30])
def test_a_table_of_one_label_asks_for_a_baseline(rows):
    table = pd.DataFrame(np.ones((rows, 3)), columns=GENES)
    with pytest.raises(dimer.DimerError, match="Pass baseline="):
        dimer.extract(adder([1, 0, 0]).model(), table, [1] * rows, reference="example")


def test_stability_of_a_one_label_slice():
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(80, 3)), columns=GENES)
    model = adder([4, 0.1, 0]).model()
    data = dimer.Dataset(X, model.classify(X))
    table = dimer.stability(model, data[data.y == 1], epsilon=0.1, n=4)
    assert table[["feature", "frequency", "n"]].to_numpy().tolist() == [["Kit", 1.0, 4]]


def test_stability_counts_a_run_without_a_feature_as_a_miss_and_warns_once():
    X, y = np.array([[1.0, 0], [-1, 0]]), [1, 0]
    models = [adder(w, -0.1).model() for w in ([3, 0], [4, 0], [-3, 0], [-4, 0])]
    with pytest.warns(dimer.DimerWarning, match="In 2 of 4 runs") as caught:
        table = dimer.stability(models, X, y, epsilon=0.1, labels=[1])
    assert len(caught) == 1
    assert table[["feature", "frequency", "n"]].to_numpy().tolist() == [[0, 0.5, 4]]


@pytest.fixture(scope="module")
def case():
    net = random_net(5, [12, 10, 2])
    return net.model(), *labelled(net, 5, 200)


@pytest.mark.parametrize("mode", ["mean", "cohort", "example"])
@pytest.mark.parametrize("fault", ["shuffled", "swapped", "untested"])
def test_a_model_not_shown_to_beat_chance_gives_no_feature(case, mode, fault, tmp_path):
    model, X, y = case
    y = {"shuffled": np.random.default_rng(0).permutation(y), "swapped": 1 - y}.get(fault, y)
    model = model.replace(metrics={"signal_p_value": 0.2}) if fault == "untested" else model
    with pytest.warns(dimer.DimerWarning, match="may hold no signal.*require_signal=False"):
        result = dimer.extract(model, X, y, epsilon=0.1, reference=mode)
    result.save(tmp_path / "result.h5")
    summary = dimer.load_result(tmp_path / "result.h5").summary
    assert set(summary.status) == {"no_signal"} and summary.area.isna().all()
    assert result.features.empty
    studied = quietly(model, X, y, epsilon=0.1, reference=mode, require_signal=False)
    assert "no_signal" not in set(studied.summary.status)


def test_few_shuffled_labels_get_features_and_few_real_ones_are_refused(case):
    model, X, y = case
    random = np.random.default_rng(0)

    def refused(labels, count):
        rows = random.permutation(200)[:count]
        return quietly(model, X[rows], labels[rows], epsilon=5).summary.status[0] == "no_signal"

    assert sum(refused(random.permutation(y), 200) for _ in range(40)) >= 35
    noisy = np.where(random.random(200) < 0.25, 1 - y, y)
    assert sum(refused(noisy, 30) for _ in range(40)) <= 2


def test_a_model_that_ranks_well_at_a_wrong_threshold_is_pointed_out():
    X = np.random.default_rng(0).normal(size=(100, 2))
    with pytest.warns(dimer.DimerWarning, match="near chance.*scaling.*axis order.*classes="):
        result = dimer.extract(
            adder([1, 0], 9).model(), X, 1 * (X[:, 0] > 0), labels=[1], baseline=-9
        )
    assert "no_signal" not in set(result.summary.status)


def test_a_number_that_is_unrelated_to_a_continuous_y_gives_no_feature():
    random, model = np.random.default_rng(0), random_net(0, [5, 1]).model()
    X = random.normal(size=(400, 5))
    statuses = [quietly(model, X, y, epsilon=1).summary.status[0] for y in random.random((20, 400))]
    assert statuses.count("no_signal") >= 17
    with warnings.catch_warnings(action="error"):
        dimer.extract(model, X, model.predict(X)[:, 0] + random.normal(size=400))


def test_stability_over_models_of_which_one_has_no_signal(case):
    model, X, _ = case
    models = [model, model.replace(metrics={"signal_p_value": 0.5})]
    with pytest.warns(dimer.DimerWarning, match="In 1 of 2 runs"):
        table = dimer.stability(models, X[:3], epsilon=0.1, reference="example", baseline=X[9])
    assert set(table.frequency) == {0.5}


def test_a_label_that_is_not_shown_to_stand_out_gets_no_feature():
    net = random_net(0, [8, 3])
    X, y = labelled(net, 0)
    model = net.model(metrics={"signal_p_value": 1e-9, "label_p_values": [1e-9, 0.4, 1e-3]})
    with pytest.warns(dimer.DimerWarning, match="tell 1 from the rest"):
        result = dimer.extract(model, X, y, epsilon=0.1, baseline="others")
    assert result.summary.status.tolist() == ["optimal", "no_signal", "optimal"]


def test_by_default_either_label_of_a_table_can_be_removed():
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(80, 3)), columns=GENES)
    model = adder([4, 0.1, 0], 2).model()
    result = dimer.extract(model, X, model.classify(X), epsilon=0.1, question="necessary")
    assert result.features[["label", "feature"]].to_numpy().tolist() == [[0, "Kit"], [1, "Kit"]]


def test_labelling_and_the_check_for_signal_run_on_the_device(monkeypatch):
    pytest.importorskip("torch")
    from dimer.api import diagnosis
    from dimer.network.backend import TorchBackend
    from dimer.problem import labels
    from tests import nets

    net = nets.random_net(0, [4, 2])
    X, y = nets.labelled(net, 0, 24)
    backends = []
    outputs_of = labels.outputs_of

    def watched(backend, *arguments):
        backends.append(type(backend))
        return outputs_of(backend, *arguments)

    monkeypatch.setattr(labels, "outputs_of", watched)
    monkeypatch.setattr(diagnosis, "outputs_of", watched)
    unlabelled = nets.quietly(net.model(), X, epsilon=0.1, reference="example", device="cpu")
    nets.quietly(net.model(), X, y, epsilon=0.1, device="cpu")
    assert backends == [TorchBackend, TorchBackend]
    assert unlabelled.keys.label.tolist() == y.tolist()
