"""Inputs that trip tools of this kind."""

import numpy as np
import pandas as pd
import pytest

import dimer
from dimer.network import Builder
from tests.nets import Net, adder, check_promise, labelled, quietly, random_net


@pytest.fixture(scope="module")
def case():
    net = random_net(5, [12, 10, 2])
    return net, *labelled(net, 5, 91)


def test_a_misclassified_mean_has_a_status_and_a_warning():
    # The label is "far from zero", and its average is zero.
    net = Net([([[1, -1]], [0, 0]), ([[0, 4], [0, 4]], [2, 0])])
    X, y = np.array([[2.0], [-2], [0.1], [0.3]]), [1, 1, 0, 0]
    with pytest.warns(dimer.DimerWarning, match='"cohort" or reference="example"'):
        result = dimer.extract(net.model(), X, y, epsilon=0.1, labels=[1])
    assert result.summary.status.tolist() == ["reference_misclassified"]
    assert result.summary.area.isna().all() and result.features.empty and result.hidden.empty
    assert np.isnan(result.array(1, 0.1)).all()


def test_a_baseline_that_suffices_gives_an_empty_feature_and_names_the_others():
    with pytest.warns(dimer.DimerWarning, match="'mean', 'others', 'shuffle'"):
        result = dimer.extract(adder([1, 1], -9).model(), np.ones((1, 2)), [0], epsilon=0.1)
    assert result.summary.loc[0, ["status", "area"]].tolist() == ["baseline_suffices", 0]


def test_inputs_in_other_units_give_the_same_gates(case):
    net, X, y = case
    (kernel, bias), top = net.layers
    small = quietly(net.model(), X, y, epsilon=[0.01, 0.1])
    large = quietly(Net([(kernel / 255, bias), top]).model(), X * 255, y, epsilon=[0.01, 0.1])
    np.testing.assert_allclose(large.summary.area, 255 * small.summary.area, rtol=1e-4)
    np.testing.assert_allclose(large.matrix(0.01), small.matrix(0.01), atol=1e-3)


def test_features_lie_between_the_baseline_and_a_negative_reference(case):
    net, X, y = case
    table = quietly(net.model(), X, y, epsilon=0.05, baseline="others").features
    ends = table[["reference", "baseline"]]
    assert (table.reference < table.baseline).any()
    assert table.value.between(ends.min(axis=1) - 1e-12, ends.max(axis=1) + 1e-12).all()


def test_all_heads_give_identical_tables(case):
    net, X, y = case
    (kernel, bias), (top, top_bias) = net.layers
    weights, shift = top[:, 1] - top[:, 0], top_bias[1] - top_bias[0]
    results = []
    for head in ("sigmoid", "logits", "softmax", "log_softmax"):
        build = Builder((12,))
        x = build.activation(build.dense("input", kernel, bias), "relu")
        if head == "sigmoid":
            x = build.activation(build.dense(x, weights[:, None], [shift]), "sigmoid")
        else:
            x = build.dense(x, np.c_[0 * weights, weights], [0, shift])
            x = x if head == "logits" else build.softmax(x, log=head == "log_softmax")
        results.append(quietly(dimer.Model(build.graph(x)), X, y))
    for other in results[1:]:
        pd.testing.assert_frame_equal(other.summary, results[0].summary, rtol=1e-9)
        pd.testing.assert_frame_equal(other.features, results[0].features, rtol=1e-9)


@pytest.mark.parametrize("hidden", [False, True])
def test_a_margin_of_800(hidden):
    net = adder([500, 200, 101], -1)
    net.layers[:0] = [(np.eye(3), np.zeros(3))] * hidden
    X, y = np.ones((1, 3)), np.array([1])
    result = dimer.extract(net.model(), X, y, epsilon=[0, 1e-12, 10])
    check_promise(net, result, X, y)
    assert np.isfinite(result.summary.select_dtypes("number")).all(axis=None)
    np.testing.assert_allclose(
        result.summary.area, [3, (1 + np.log(1e12)) / 500, 1 / 500], rtol=2e-3
    )


@pytest.mark.parametrize("widths", [[14, 3], [14, 8, 2]])
def test_means_of_every_magnitude_are_feasible(widths):
    net, scale = random_net(6, widths), np.logspace(-9, 4, 14)
    X, y = labelled(net, 6)
    net.layers[0] = (net.layers[0][0] / scale[:, None], net.layers[0][1])
    result = quietly(net.model(), X * scale, y, epsilon=[0, 0.01, 0.3])
    check_promise(net, result, X * scale, y)
    assert result.summary.query("epsilon == 0.3").area_fraction.max() < 0.01


def test_fifty_slacks_on_sixteen_thousand_inputs():
    net = random_net(7, [16_000, 4, 2])
    X, y = labelled(net, 7, 10)
    data = dimer.Dataset(X.reshape(10, 8, 2000), y, axes=["track", "offset"])
    result = quietly(net.model((8, 2000)), data, epsilon=np.geomspace(1e-3, 0.5, 50), labels=[1])
    check_promise(net, result, X, y)
    assert result.settings["baseline"] == "mean" and len(result.summary) == 50


def test_the_default_grid_spans_the_range(case):
    net, X, y = case
    result = quietly(net.model(), X, y, baseline="others")
    assert len(result.epsilons) == 20
    wide = quietly(net.model(), X, y, baseline="others", epsilon=[0, 10]).summary
    for label, rows in result.summary.groupby("label"):
        tight, loose = wide[wide.label == label].area
        assert rows.area.max() - rows.area.min() > 0.7 * (tight - loose)


def test_examples_without_labels_get_the_networks(case):
    net, X, y = case
    result = quietly(net.model(classes=["a", "b"]), X[:9], epsilon=0.1, reference="example")
    assert result.summary.label.tolist() == np.array(["a", "b"])[y[:9]].tolist()


def _with_nan(X):
    X = X.copy()
    X[7, 3] = np.nan
    return X


BAD_CALLS = {
    r"\(91, 12\) and y the shape \(90,\)": lambda X, y: {"y": y[:90]},
    r"shape \(12,\).*X\[None\]": lambda X, y: {"X": X[0], "y": y[:1]},
    r"y has none of \[1\]": lambda X, y: {"X": X[y == 0], "y": y[y == 0], "labels": [1]},
    "nan in example 7 at feature 3": lambda X, y: {"X": _with_nan(X)},
    "inf in example 0": lambda X, y: {"X": X + np.inf, "y": None, "reference": "example"},
    "'cat'.*classes=": lambda X, y: {"y": np.where(y, "cat", "cat")},
    "needs the labels": lambda X, y: {"y": None},
    "no examples": lambda X, y: {"X": X[:0], "y": y[:0]},
    r"\(11,\).*\(12,\)|\(12,\).*\(11,\)": lambda X, y: {"X": X[:, 1:]},
    "epsilon=-1": lambda X, y: {"epsilon": -1},
    r"epsilon=\[\]": lambda X, y: {"epsilon": []},
    "epsilon='0.1'": lambda X, y: {"epsilon": "0.1"},
    r"epsilon=\[0.1, \[0.2\]\]": lambda X, y: {"epsilon": [0.1, [0.2]]},
    "epsilon=nan": lambda X, y: {"epsilon": float("nan")},
    "reference='median'": lambda X, y: {"reference": "median"},
    "method='exact'": lambda X, y: {"method": "exact"},
    "solver='glpk'": lambda X, y: {"solver": "glpk"},
    "baseline='zeros'": lambda X, y: {"baseline": "zeros"},
    r"baseline has the shape \(5,\)": lambda X, y: {"baseline": np.zeros(5)},
    "baseline holds nan": lambda X, y: {"baseline": _with_nan(X)[7]},
    "one label only": lambda X, y: {"y": 0 * y, "baseline": "others"},
    "fitted against the other labels": lambda X, y: {
        "X": X[y == 0],
        "y": y[y == 0],
        "reference": "cohort",
    },
    "n_jobs=0": lambda X, y: {"n_jobs": 0},
    "effort=0": lambda X, y: {"effort": 0},
    "seed=-1": lambda X, y: {"seed": -1},
    "dimer.Gates": lambda X, y: {"gates": {"whole": True}},
    "dimer.load_model": lambda X, y: {"model": "model.h5"},
}


@pytest.mark.parametrize("message", BAD_CALLS)
def test_bad_input_is_named(case, message):
    net, X, y = case
    arguments = {"model": net.model(), "X": X, "y": y} | BAD_CALLS[message](X, y)
    with pytest.raises(dimer.DimerError, match=message) as caught:
        dimer.extract(**arguments)
    assert isinstance(caught.value, ValueError)


@pytest.mark.parametrize("hidden", [[], [12]])
@pytest.mark.parametrize("centre", [2e3, 1e5])
def test_inputs_far_from_zero_keep_their_label_in_float32(hidden, centre):
    net = random_net(8, [30, *hidden, 2])
    X, y = labelled(net, 8, 80)
    kernel, bias = net.layers[0]
    net.layers[0] = (kernel, bias - centre * kernel.sum(axis=0))
    options = {"epsilon": 10, "reference": "example", "baseline": "mean"}
    result = quietly(net.model(), X + centre, y, **options)
    found = (result.summary.area_fraction.between(1e-9, 0.99)).to_numpy()
    logits = net.logits(result.matrix(values="value").to_numpy(), np.float32)
    assert found.sum() > 20 and (logits.argmax(axis=1) == y)[found].all()
    # They have more margin than the bound asks for, so none is the least.
    assert set(result.summary.status[found]) == {"verified"}


def test_a_feature_on_the_steep_foot_of_a_root_holds_in_float32():
    # The bound is met within float32's last bit of the baseline, where the root is still 0.
    rng = np.random.default_rng(0)
    for _ in range(120):
        inputs = rng.integers(5, 12)
        foot = rng.uniform(2000, 5000)
        build = Builder((inputs,))
        mean = build.dense("input", np.ones((inputs, 1)) / inputs, [-foot])
        model = dimer.Model(build.graph(build.activation(mean, "sqrt")))
        X = np.full((1, inputs), foot + 1)
        result = quietly(model, X, baseline=np.full(inputs, foot + 1e-9), epsilon=0.999)
        feature = result.matrix(values="value").to_numpy(np.float32)
        assert np.sqrt(max(feature.mean(dtype=float) - foot, 0)) >= 0.0009
        assert model.predict(feature).item() >= 0.0009
        assert result.summary.area_fraction.item() < 0.1


@pytest.mark.parametrize("hidden", [[], [6]])
@pytest.mark.parametrize("dearest", [1e9, 1e20, 1e200])
def test_an_input_priced_out_changes_neither_the_area_nor_its_proof(hidden, dearest):
    net = random_net(4, [20, *hidden, 2])
    X, y = labelled(net, 4)
    cost, found = np.random.default_rng(0).uniform(1, 100, 20), []
    options = {"labels": [1], "epsilon": 0.3, "baseline": "others"}
    for cost[0] in (1e5, dearest):
        result = quietly(net.model(), X, y, **options, gates=dimer.Gates(cost=cost))
        found.append(
            (*result.summary.loc[0, ["area", "status"]], dimer.certify(net.model(), result))
        )
    (area, status, _), (dear_area, dear_status, proof) = found
    assert dear_area == pytest.approx(area, rel=1e-3) and dear_status == status
    assert 0.99 * area < proof.lower_bound[0] <= area * (1 + 1e-9)


def test_smoothness_over_fourteen_orders_of_magnitude():
    scale = np.logspace(-7, 7, 30)
    gates = dimer.Gates(smoothness=0.3)
    result = quietly(adder(1 / scale, -20).model(), scale[None], [1], epsilon=10, gates=gates)
    gate, edge = result.gate(), 0.3 * scale.mean()
    # Opening the cheapest 21 inputs has one edge, and is enough.
    assert scale @ gate + edge * np.abs(np.diff(gate)).sum() <= scale[:21].sum() + edge


def test_a_huge_margin_keeps_its_label_in_float32():
    model = adder([30_000.3, 9_000.7], -24_000.1).model()
    X = np.random.default_rng(0).uniform(0.9, 1, (40, 2))
    result = quietly(model, X, epsilon=10, reference="example")
    assert (model.classify(result.matrix(values="value").to_numpy(np.float32)) == 1).all()
