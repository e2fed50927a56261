import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from matplotlib import pyplot
from scipy import ndimage
from torch import nn

import dimer
from dimer import units
from dimer.genomics import simulate_g1e
from dimer.network import Builder, Model
from dimer.units.distortions import distortion
from tests.learning.nets import copying, dense


@pytest.fixture(autouse=True)
def closed_figures():
    yield
    pyplot.close("all")


@given(arrays(np.float32, (24, 3), elements=st.integers(-2, 3)), st.integers(0, 99))
def test_thresholds_equal_a_search_of_them_all(X, seed):
    y = np.random.default_rng(seed).permutation([0] * 14 + [1] * 6 + [2] * 4)
    table = units.selectivity(copying(3), X, y, layer="units", controls=0)
    for row in table.itertuples():
        values, wanted = X[:, row.unit], y == row.label
        best = max(np.mean((values > t) == wanted) for t in [-np.inf, *values])
        assert row.accuracy == best == np.mean((values > row.threshold) == wanted)


def test_a_planted_detector_is_found():
    random = np.random.default_rng(0)
    X, kernel = random.standard_normal((800, 30)), random.standard_normal((30, 20))
    y = np.where(X @ kernel[:, 13] > 4, "rare", "usual")
    table = units.selectivity(dense(kernel, activation="relu"), X, y, layer="units", controls=200)
    best = table[table.best].set_index("label").loc["rare"]
    assert (best.unit, best.accuracy) == (13, 1)
    assert best.threshold == pytest.approx(4, abs=0.1)
    assert (
        best.held_out_accuracy > 0.98 > 0.9 > max(best.majority, best.random_filter, best.template)
    )


def test_held_out_figures_are_not_fitted():
    held = np.arange(40) < 8
    y = np.arange(40) % 4 == 0
    X = np.stack([y ^ held, y & held], axis=1).astype(float)
    table = units.selectivity(copying(2), X, y, layer="units", holdout=held)
    first, second = table[table.label].itertuples()
    assert (first.accuracy, first.held_out_accuracy, first.best) == (0.8, 0, True)
    assert (second.accuracy, second.held_out_accuracy, second.best) == (0.8, 0.75, False)
    assert first.majority == 0.75


def test_pieces_and_disk_do_not_change_the_tables(monkeypatch, tmp_path):
    data = simulate_g1e(60)
    model = dense(np.random.default_rng(0).integers(-3, 4, (600, 7)), shape=(6, 100))
    calls = (units.selectivity, units.top_stimuli, units.histograms, units.invariance)
    whole = [call(model, data, layer="units") for call in calls]
    data.save(tmp_path / "data.h5")
    lazy = dimer.load_dataset(tmp_path / "data.h5", lazy=True)
    for name, value in {"HELD_VALUES": 6000, "_BLOCK_VALUES": 130, "CHUNK_VALUES": 50}.items():
        monkeypatch.setattr(f"dimer.units.responses.{name}", value)
    monkeypatch.setattr("dimer.data.stores.rows.CHUNK_VALUES", 12_000)
    for call, expected in zip(calls, whole, strict=True):
        pd.testing.assert_frame_equal(call(model, lazy, layer="units"), expected, rtol=1e-4)


def test_top_stimuli_carry_the_users_ids():
    X = pd.DataFrame({"a": [1, 9, 5], "b": [7, 0, 8]}, index=["x", "y", "z"])
    table = units.top_stimuli(copying(2), X, ["p", "q", "p"], layer="units", unit=[1, 0], top=2)
    assert table.to_numpy().tolist() == [
        [1, 1, "z", 8, "p"],
        [1, 2, "x", 7, "p"],
        [0, 1, "y", 9, "q"],
        [0, 2, "z", 5, "p"],
    ]


def test_histograms_equal_numpys():
    X, y = np.random.default_rng(0).standard_normal((200, 3)), np.arange(200) % 2
    X[:, 2] = 5
    table = units.histograms(copying(3), X, y, layer="units", bins=7)
    for (unit, label), rows in table.groupby(["unit", "label"]):
        span = (X[:, unit].min(), X[:, unit].max()) if unit < 2 else (5, 6)
        counts, edges = np.histogram(X[y == label, unit], 7, span)
        assert rows["count"].tolist() == counts.tolist()
        np.testing.assert_allclose([*rows.left, rows.right.iloc[-1]], edges)


@pytest.mark.parametrize("activation", [None, "relu", "sigmoid"])
def test_a_linear_units_optimal_stimulus_is_its_normalised_weights(activation):
    kernel = np.random.default_rng(0).standard_normal((12, 5))
    model = dense(kernel, -50, activation, shape=(3, 4))
    expected = (kernel / np.linalg.norm(kernel, axis=0)).T.reshape(5, 3, 4)
    np.testing.assert_allclose(units.optimal_stimulus(model, layer="units"), expected, atol=2e-6)
    one = units.optimal_stimulus(model, layer="units", unit=2, radius=3)
    np.testing.assert_allclose(one, 3 * expected[2], atol=1e-5)


def test_an_l2_pools_optimal_stimulus_is_the_leading_singular_vector():
    kernel, build = np.random.default_rng(0).standard_normal((8, 4)), Builder((8,))
    x = build.dense(build.activation(build.dense("input", kernel), "square"), np.ones((4, 1)))
    model = Model(build.graph(build.activation(x, "sqrt", name="pool")))
    found = units.optimal_stimulus(model, layer="pool", unit=0)
    assert abs(found @ np.linalg.svd(kernel)[0][:, 0]) > 0.9999


def test_a_unit_without_a_gradient_is_reported():
    with pytest.warns(dimer.DimerWarning, match="units 1 of"):
        units.optimal_stimulus(dense([[1, 0], [1, 0]]), layer="units")


def test_extraction_finds_the_least_input_that_fires_a_unit():
    # 4a + 2b + c − 1 > 4 is cheapest with all of a and half of b.
    model = dense([[0, 4], [0, 2], [1, 1]], [0, -1], "relu")
    view = units.unit_model(model, layer="units", unit=1, threshold=4)
    result = dimer.extract(view, np.ones((1, 3)), ["on"], epsilon=5, progress=False)
    np.testing.assert_allclose(result.array("on", 5), [1, 0.5, 0], atol=1e-3)


@pytest.mark.parametrize("native", [True, False])
@pytest.mark.parametrize("threshold", [-0.1, 0, 0.2])
def test_the_view_agrees_with_the_unit(native, threshold):
    torch.manual_seed(0)
    net = nn.Sequential(nn.Conv1d(2, 3, 3), nn.ReLU(), nn.Flatten(), nn.Linear(12, 2))
    model = dimer.from_torch(net, (2, 6), native=native)
    X = np.random.default_rng(0).standard_normal((50, 2, 6))
    above = model.activations(X, "1").reshape(50, -1)[:, 7] > threshold
    view = units.unit_model(model, layer="1", unit=7, threshold=threshold)
    assert (view.classify(X) == "on").tolist() == above.tolist()
    # Unit 7 is filter 1 at place 2.
    weights = np.pad(net[0].weight[1].detach().numpy(), [(0, 0), (2, 1)])
    found = units.optimal_stimulus(model, layer="1", unit=7, radius=5)
    np.testing.assert_allclose(found, 5 * weights / np.linalg.norm(weights), atol=1e-4)


@pytest.mark.parametrize(
    ("name", "amount", "peer"),
    [
        ("shift_row", 1.5, lambda x, **k: ndimage.shift(x, (1.5, 0, 0), **k)),
        ("shift_col", -2, lambda x, **k: ndimage.shift(x, (0, -2, 0), **k)),
        ("shift_col", 1e30, lambda x, **k: 0 * x),
        ("rotation", 25, lambda x, **k: ndimage.rotate(x, 25, (0, 1), reshape=False, **k)),
        ("scale", 2, lambda x, **k: ndimage.affine_transform(x, [0.5, 0.5, 1], [1.5, 2, 0], **k)),
    ],
)
def test_distortions_equal_scipys(name, amount, peer):
    image = np.random.default_rng(0).random((7, 9, 2))
    matrix = distortion(dimer.Dataset(image[None]).axes, name, amount)
    expected = peer(image, order=1, mode="grid-constant")
    np.testing.assert_allclose(matrix @ image.ravel(), expected.ravel(), atol=1e-12)


def test_a_sum_is_invariant_and_a_bin_is_not():
    X = np.zeros((2, 9, 1))
    X[0, 4], X[1, 2] = 3, 5
    data = dimer.Dataset(X, axes={"offset": np.arange(9) * 50, "track": ["a"]})
    model = dense(np.c_[np.ones(9), np.eye(9)[4]], shape=(9, 1))
    table = units.invariance(model, data, layer="units", top=1, transforms={"shift": [0, 25, 100]})
    assert table.activation.tolist() == [5, 5, 5, 3, 1.5, 0]
    assert table.relative.tolist() == [1, 1, 1, 1, 0.5, 0]


@pytest.mark.parametrize(
    ("axes", "shape"),
    [
        (["row", "col"], (4, 4)),
        (["channel", "row", "col"], (3, 4, 4)),
        ({"offset": [-50, 0, 50], "track": ["$a", "_b$^$"]}, (3, 2)),
        (["position", "base"], (5, 4)),
        (["feature"], (3,)),
    ],
)
def test_stimuli_are_drawn_for_each_kind_of_data(axes, shape):
    data = dimer.Dataset(np.random.default_rng(0).random((6, *shape)), ["$^$"] * 6, axes=axes)
    model = copying(*shape).replace(input_axes=data.axes)
    table = units.top_stimuli(model, data, layer="units", unit=[0, 1], top=1)
    figure = units.plot_top_stimuli(table, data)
    figure.canvas.draw()
    assert len(figure.axes) == 2
    best = units.optimal_stimulus(model, layer="units", unit=0)
    assert len(units.plot_stimuli(best, model).axes) == 1


def test_the_tables_are_drawn_with_labels_as_text():
    X, y = np.random.default_rng(0).random((40, 4, 4)), ["$^$", "_b"] * 20
    model, where = copying(4, 4), {"layer": "units"}
    figure = units.plot_histograms(units.histograms(model, X, y, unit=[3, 5], **where))
    figure.canvas.draw()
    assert [text.get_text() for text in figure.legends[0].texts] == [r"\$^\$", "_b"]
    table = units.selectivity(model, X, y, controls=5, **where)
    drawn = units.plot_selectivity(table).axes[0].lines[-1].get_ydata()
    assert sorted(drawn) == sorted(table[table.best].held_out_accuracy)
    for unit in (None, 3):
        curves = units.invariance(model, X, unit=unit, transforms="scale", **where)
        assert len(units.plot_invariance(curves).axes[0].lines) == 1


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m, X: units.selectivity(m, X, layer="units"), "no labels"),
        (lambda m, X: units.selectivity("model.h5", X, layer="units"), "load_model"),
        (lambda m, X: units.top_stimuli(m, X, layer="units", unit=4), "from 0 to 3"),
        (lambda m, X: units.top_stimuli(m, X[:0], layer="units"), "no examples"),
        (lambda m, X: units.top_stimuli(m, X * np.nan, layer="units"), "nan in example"),
        (lambda m, X: units.histograms(m, X[:, :3], layer="units"), "the model takes"),
        (lambda m, X: units.invariance(m, X, layer="units"), "need places"),
        (
            lambda m, X: units.invariance(m, X.reshape(4, 2, 2), layer="units", transforms=3),
            "scale",
        ),
        (lambda m, X: units.unit_model(m, layer="units", unit=0, threshold=np.inf), "finite"),
        (lambda m, X: units.optimal_stimulus(m, layer="units", radius=0), "radius=0"),
        (lambda m, X: units.plot_stimuli(np.ones((500, 3, 3))), "panels"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(dimer.DimerError, match=message):
        call(copying(4), np.eye(4))


def test_a_plain_array_has_the_letters_that_the_model_names():
    # The unit counts the second column, which the model calls G.
    build = Builder((12, 4))
    weights = np.tile([0.0, 1, 0, 0], 12)[:, None]
    graph = build.graph(build.dense(build.flatten("input"), weights, name="count"))
    axes = {"position": np.arange(12), "base": list("AGCT")}
    model = dimer.Model(graph, head="regression", input_axes=axes)
    X = np.eye(4)[np.random.default_rng(0).integers(4, size=(40, 12))]
    counts = X[:, :, 1].sum(axis=1)
    y = counts > 3
    top = units.top_stimuli(model, X, layer="count", top=40)
    assert top["activation"].tolist() == counts[top["example"]].tolist()
    assert units.selectivity(model, X, y, layer="count", controls=0)["accuracy"].max() == 1
    assert units.histograms(model, X, layer="count")["right"].max() == pytest.approx(counts.max())
    unmoved = units.invariance(model, X, layer="count", transforms={"shift": [0]}, top=1)
    assert unmoved["activation"].tolist() == [counts.max()]
    figure = units.plot_stimuli(X[:1], model)
    assert [tick.get_text() for tick in figure.axes[0].get_yticklabels()] == list("AGCT")
