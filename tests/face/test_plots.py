import pickle

import matplotlib
import nbformat
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib import pyplot
from matplotlib.colors import to_hex
from nbclient import NotebookClient

import dimer
from dimer.plots import style
from tests.face.cases import extract, linear, spots
from tests.face.test_examples import ROOT
from tests.figure_text import ODD, written


def tracks(order=("track", "offset"), **options):
    X, weights = spots((2, 20), (0, 14), (1, 3))
    axes = {"track": ODD, "offset": np.arange(-1000, 1000, 100)}
    data = dimer.Dataset(X, ODD, ids=["$a$", "_b"], axes=axes, attrs={"bin_size": 100})
    model = linear(weights, ODD).replace(input_axes=axes)
    return extract(model, data.transpose(*order), **{"epsilon": 0.1} | options)


def dna(length=30, start=10, **options):
    texts = ["T" * start + "GAC" + "T" * (length - start - 3), "T" * length]
    data = dimer.genomics.read_sequences(texts, ODD)
    model = linear([4 * (data.X[0] > data.X[1]), 0 * data.X[0]], ODD, bias=[0, 6])
    return extract(model, data, epsilon=0, baseline=data.X[1], labels=ODD[:1], **options)


def table(columns=40, **options):
    X, weights = spots((columns,), 0, 1)
    frame = pd.DataFrame(X, columns=[*ODD, *map(str, range(columns - 2))])
    return extract(linear(weights, ODD), frame, ODD, **{"epsilon": 0.1} | options)


def images(shape=(6, 9), **options):
    X, weights = spots(shape, (1, 7), (4, 2))
    return extract(linear(weights, ODD), X, ODD, **{"epsilon": 0.1} | options)


def test_an_image_shows_the_reference_and_its_kept_pixel():
    result = images()
    reference, feature = result.plot().axes[:2]
    assert reference.images[0].get_array().argmax() == 1 * 9 + 7
    drawn = feature.images[1].get_array()
    assert np.argwhere(~drawn.mask).tolist() == [[1, 7]]
    assert drawn[1, 7] == pytest.approx(result.array(ODD[0])[1, 7])


def test_a_signed_change_has_a_scale_centred_on_zero():
    low, high = images(baseline="mean", epsilon=0).plot().axes[1].images[1].get_clim()
    assert (low, high) == pytest.approx((-1, 1))


def test_one_pixel_of_a_large_image_stays_visible():
    drawn = images((400, 400)).plot().axes[1].images[1].get_array()
    assert max(drawn.shape) <= 128
    assert drawn.count() == 1


@pytest.mark.parametrize("order", [(0, 1, 2, 3), (0, 3, 1, 2)])
def test_colour_comes_out_the_same_wherever_the_channels_lie(order):
    X, weights = spots((6, 9, 3), (1, 7, 0), (4, 2, 2))
    result = extract(linear(weights.transpose(order)), X.transpose(order), [0, 1], epsilon=0.1)
    assert np.argwhere(result.plot().axes[1].images[0].get_array()).tolist() == [[1, 7, 0]]


def test_a_flat_input_is_drawn_as_the_model_reshapes_it():
    X, weights = spots((54,), 16, 38)
    figure = extract(linear(weights, reshape=(6, 9)), X, [0, 1], epsilon=0.1).plot()
    assert np.argwhere(~figure.axes[1].images[1].get_array().mask).tolist() == [[1, 7]]
    assert "drawn as 6 × 9" in written(figure)


def test_flat_digits_are_pictures_and_a_square_table_is_not():
    digits = dimer.datasets.mnist([0, 1])
    means = np.stack([digits.X[digits.y == label].mean(axis=0).ravel() for label in (0, 1)])
    noise = np.random.default_rng(0).random((2, 784))
    for X, pictured in ((means, True), (noise, False), (np.sort(noise) * [[1], [-1]], False)):
        figure = extract(linear(X - X.mean(axis=0)), X, [0, 1], epsilon=0.1).plot()
        assert bool(figure.axes[0].images) == pictured


@pytest.mark.parametrize("order", [("track", "offset"), ("offset", "track")])
def test_tracks_are_shaded_in_the_right_lane_place_and_colour(order):
    panel = tracks(order, epsilon=0).plot().axes[0]
    shaded = {
        (
            to_hex(fill.get_facecolor()[0]).upper(),
            int(box.y0 > panel.get_ylim()[1] / 2),
            round(box.x0, 6),
            round(box.x1, 6),
        )
        for fill in panel.collections
        if len(fill.get_facecolor()) and fill.get_alpha()
        for box in (path.get_extents() for path in fill.get_paths())
    }
    assert shaded == {(style.ABOVE, 1, 0.4, 0.5), (style.BELOW, 0, -0.7, -0.6)}
    lanes = sorted(panel.get_yticklabels(), key=lambda text: -text.get_position()[1])
    assert [text.get_text() for text in lanes] == [style.plain(name) for name in ODD]
    assert panel.get_xlabel() == "distance from the TSS (kb)"


@pytest.mark.parametrize(("length", "start"), [(30, 10), (2000, 1700)])
def test_kept_bases_are_spelled_in_place(length, start):
    panel = dna(length, start, reference="example").plot().axes[0]
    letters = panel.collections[1]
    centres = [path.get_extents().intervalx.mean() for path in letters.get_paths()]
    assert centres == pytest.approx([start, start + 1, start + 2])
    assert [to_hex(c) for c in letters.get_facecolors()] == ["#e69f00", "#009e73", "#0072b2"]
    assert panel.get_xlim()[0] < start < panel.get_xlim()[1] <= panel.get_xlim()[0] + 150


def test_a_wide_table_shows_its_largest_inputs_by_name():
    result = table(100_000, baseline="zero")
    panel = result.plot().axes[1]
    names = [text.get_text() for text in panel.get_yticklabels()]
    assert len(names) == 15
    assert names[0] == style.plain(ODD[1])
    assert panel.containers[1][0].get_width() == pytest.approx(result.array(ODD[1])[1])


def test_a_bar_has_its_averages_interval():
    X, y = np.random.default_rng(0).normal(1, 1, (50, 1)) + [[2], [-4]] * 25, [0, 1] * 25
    frame = pd.DataFrame(X, columns=["gene"])
    panel = extract(linear([[1], [-1]]), frame, y, epsilon=0.1, baseline="zero").plot(0).axes[0]
    own = X[::2]
    expected = own.mean() + np.array([-1.96, 1.96]) * own.std(ddof=1) / 5
    np.testing.assert_allclose(panel.collections[0].get_segments()[0][:, 0], expected, rtol=1e-4)


def test_the_heat_map_shows_large_inputs_and_names_rare_labels_legibly():
    y = np.repeat(range(4), [200, 1, 1, 200])
    X = np.c_[np.full((len(y), 60), 1e-3), 3 * np.eye(4)[y]]
    weights = np.c_[np.full((4, 60), 5) * [[1], [0], [0], [0]], 2 * np.eye(4)]
    figure = extract(linear(weights), X, y, epsilon=0.1, reference="example").plot_matrix()
    figure.draw_without_rendering()
    panel = figure.axes[1]
    assert {text.get_text() for text in panel.get_xticklabels()[:4]} == {"60", "61", "62", "63"}
    boxes = [text.get_window_extent() for text in panel.get_yticklabels()]
    assert [box.count_overlaps(boxes) for box in boxes] == [1, 1, 1, 1]


@pytest.mark.parametrize("make", [tracks, table, images, dna])
@pytest.mark.parametrize("plot", ["plot", "plot_sweep", "plot_matrix"])
def test_names_stay_text(make, plot):
    assert ODD[0] in written(getattr(make(reference="example"), plot)())


@settings(max_examples=15)
@given(st.text("$\\_^{}a \t\n\0", min_size=1, max_size=12))
def test_any_name_is_drawn_as_typed(name):
    figure, _ = style.new_figure(size=(1, 1))
    figure.clear()
    figure.text(0, 0, f"<{style.plain(name)}>")
    assert written(figure) == f"<{' '.join(name.split())}>".replace("\0", "�")


@pytest.mark.parametrize(
    "axes", [["row", "col"], ["track", "offset"], ["position", "base"], ["a", "b"]]
)
def test_statuses_without_a_feature_are_said(axes):
    data = dimer.Dataset(np.ones((2, 5, 4)), [0, 1], axes=axes)
    result = extract(linear(np.zeros((2, 5, 4)), bias=[5, 0]), data, epsilon=[0, 1], baseline=0)
    text = written(result.plot())
    assert "the baseline suffices" in text
    assert "reference is misclassified" in text
    assert "1 (no feature)" in written(result.plot_sweep())
    assert "1 of 2 without a feature" in written(result.plot_matrix())
    assert "no features" in written(result.select(label=1).plot_matrix())


def test_what_is_left_out_is_said_and_lists_are_obeyed():
    result = extract(linear(5 * np.eye(12)), np.eye(12), range(12), epsilon=np.arange(1, 10) / 10)
    figure = result.plot()
    assert [panel.get_title().split(", ")[1] for panel in figure.axes[:3]] == [
        "ε = 0.1",
        "ε = 0.5",
        "ε = 0.9",
    ]
    assert "4 of 12 labels" in figure.get_supxlabel()
    assert "3 of 9 slacks" in figure.get_supxlabel()
    assert len(result.plot(epsilon=0.2).axes) == 12
    figure = result.plot([11, 3, 5, 7, 9], 0.2)
    assert sum(panel.get_visible() for panel in figure.axes) == 5
    assert figure.get_supxlabel() == ""
    assert "Median and quartiles of 12 labels" in result.plot_sweep().get_supxlabel()


def test_examples_are_taken_from_each_label_and_have_features():
    X, y = np.eye(2)[[1, 0, 0, 0, 0, 0, 1, 1]], [0, 0, 0, 0, 0, 0, 1, 1]
    result = extract(linear(5 * np.eye(2)), X, y, epsilon=0.1, reference="example")
    titles = [panel.get_title().split(",")[0] for panel in result.plot().axes]
    assert titles == ["#1 (0)", "#2 (0)", "#6 (1)", "#7 (1)"]


def test_too_many_panels_and_unknown_choices_are_refused():
    result = table(epsilon=np.arange(1, 102) / 200)
    with pytest.raises(dimer.DimerError, match="202 panels"):
        result.plot(epsilon=result.epsilons)
    with pytest.raises(dimer.DimerError, match="no label 'absent'"):
        result.plot("absent")
    with pytest.raises(dimer.DimerError, match="epsilon="):
        result.plot_matrix([0.005, 0.01])


def test_the_sweep_shows_every_area_from_a_slack_of_zero():
    result = table(epsilon=[0, 1e-12, 0.01, 0.5])
    panel = result.plot_sweep().axes[0]
    assert panel.get_xscale() == "symlog"
    assert panel.get_xlim()[0] == 0
    drawn = np.concatenate([line.get_xydata() for line in panel.lines])
    np.testing.assert_allclose(drawn, result.summary[["epsilon", "area"]])


def test_the_band_reaches_from_the_area_to_the_bound():
    result = table(epsilon=[0.01, 0.1])
    certificate = result.summary.assign(lower_bound=result.summary["area"] / 2)[::-1]
    band = result.plot_sweep(certificate).axes[0].collections[0].get_paths()[0].vertices
    areas = result.summary["area"][:2]
    np.testing.assert_allclose(np.unique(band[:, 1]), np.sort([*areas, *areas / 2]))
    with pytest.raises(dimer.DimerError, match="lower_bound"):
        result.plot_sweep(result.summary)
    with pytest.raises(dimer.DimerError, match="none of this result's"):
        result.plot_sweep(certificate.assign(epsilon=7.0))


def test_the_sweep_of_examples_is_their_median():
    X = np.array([[1, 0], [2, 0], [9, 0]])
    result = extract(linear(np.eye(2)), X, [0, 0, 0], epsilon=0, reference="example")
    assert result.plot_sweep().axes[0].lines[0].get_ydata() == pytest.approx([2], rel=1e-4)


@pytest.mark.parametrize("order", [("track", "offset"), ("offset", "track")])
def test_the_heat_map_has_signed_gates_track_by_track(order):
    drawn = tracks(order, epsilon=0, reference="example").plot_matrix().axes[1].images[0]
    expected = np.zeros((2, 40))
    expected[:, [14, 23]] = [[1, -1], [-1, 1]]
    np.testing.assert_allclose(drawn.get_array().filled(0), expected, atol=1e-4)


def test_the_heat_map_averages_many_examples():
    y = np.arange(4000) % 2
    result = extract(linear(5 * np.eye(2)), np.eye(2)[y], y, epsilon=0, reference="example")
    drawn = result.plot_matrix().axes[1].images[0].get_array().filled(0)
    np.testing.assert_allclose(drawn, np.eye(2).repeat(200, axis=0), atol=1e-4)


def test_a_figure_is_pyplots_own_and_leaves_the_settings_alone():
    before = dict(matplotlib.rcParams)
    figure = tracks().plot()
    assert pyplot.gcf() is figure
    assert dict(matplotlib.rcParams) == before
    assert len(pickle.loads(pickle.dumps(figure)).axes) == 2


def test_a_notebook_shows_each_figure_once(monkeypatch):
    monkeypatch.delenv("MPLBACKEND", raising=False)
    draw = "new_figure(size=(1, 1))[0]"
    cells = [f"from dimer.plots.style import new_figure\n{draw}", f"a = {draw}", f"{draw}\n{draw}"]
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(cell) for cell in cells])
    NotebookClient(notebook, resources={"metadata": {"path": ROOT}}).execute()
    shown = [sum("image/png" in out.get("data", {}) for out in c.outputs) for c in notebook.cells]
    assert shown == [1, 1, 2]


def test_a_direction_is_named_and_the_reference_is_not_blamed():
    # "low" is told by its first input lying below the baseline, which "up" does not permit.
    X = pd.DataFrame([[3.0, 1], [-3, 1]], columns=["a", "b"])
    model = linear([[1, 0], [-1, 0]], ["high", "low"], bias=[1, 0])
    gates = dimer.Gates(direction="up")
    result = extract(model, X, ["high", "low"], epsilon=0.1, baseline="zero", gates=gates)
    assert model.classify(X).tolist() == ["high", "low"]
    for figure in (result.plot(), result.plot_sweep(), result.plot_matrix()):
        assert "Only inputs above the baseline could be kept." in written(figure)
    assert "inputs above the baseline do not give the label" in written(result.plot())


def test_the_heat_map_has_the_one_marker_of_a_label_beside_many_of_another():
    X = np.zeros((2, 81))
    X[0, :80] = 1
    X[1, 80] = 0.5
    weights = X * [[0.05], [20]]
    result = extract(linear(weights), X, [0, 1], epsilon=0.001, baseline=0)
    names = [text.get_text() for text in result.plot_matrix().axes[0].get_xticklabels()]
    assert "80" in names
