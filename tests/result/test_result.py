"""The result's tables, arrays and file agree with each other and with the net."""

import h5py
import numpy as np
import pandas as pd
import pytest

import dimer
from tests.nets import Net, adder, labelled, quietly, random_net, standing

AXES = {"track": ["=H3K27ac", "a\t$b$", 'c "d"'], "offset": [-200, -100, 0, 100]}
CLASSES = ["off", "on", "in between"]


@pytest.fixture(scope="module")
def case():
    net = random_net(8, [12, 9, 3], scale=3)
    X, y = labelled(net, 8, 30)
    ids = [f"gene {n}" for n in range(30)]
    data = dimer.Dataset(X.reshape(30, 3, 4), np.array(CLASSES)[y], ids=ids, axes=AXES)
    return net, net.model((3, 4), classes=CLASSES), data


@pytest.fixture(scope="module", params=["mean", "cohort", "example", "groups"])
def result(request, case):
    options = {"reference": request.param, "baseline": "others"}
    if request.param == "groups":
        options = {"gates": dimer.Gates(groups="offset", cost="count"), "baseline": "shuffle"}
    return quietly(case[1], case[2], epsilon=[0.02, 0.2], **options)


def _keys(result):
    return [name for name in ("label", "epsilon", "example") if name in result.summary]


def test_features_add_up_to_the_summary_and_the_arrays(result):
    sums = result.features.groupby(_keys(result)).area.agg(["sum", "size"])
    summary = result.summary.query("area > 0").set_index(_keys(result)).sort_index()
    np.testing.assert_allclose(sums["sum"], summary.area)
    assert sums["size"].tolist() == summary.n_features.tolist()
    for key, rows in result.features.groupby(_keys(result)):
        place = (rows.track.map(AXES["track"].index), rows.offset.map(AXES["offset"].index))
        expected = result.baseline(key[0], *key[2:])
        expected[place] = rows.value
        np.testing.assert_allclose(result.array(*key), expected, atol=1e-12)
        np.testing.assert_array_equal(result.gate(*key)[place], rows.gate)


def test_hidden_holds_the_nets_activations(result, case):
    kernel, bias = case[0].layers[0]
    assert set(result.hidden.layer) == {"hidden_1"}
    for key, rows in result.hidden.groupby(_keys(result)):
        stack, reference = result.baselines(key[0], *key[2:]), result.reference(key[0], *key[2:])
        feature = stack + result.gate(*key) * (reference - stack)
        for column, x in (("activation", feature), ("reference", reference), ("baseline", stack)):
            expected = np.maximum(x.reshape(-1, 12) @ kernel + bias, 0).mean(axis=0)
            np.testing.assert_allclose(rows[column], expected, atol=1e-12)
        assert rows.unit.tolist() == list(range(9))


def test_a_saved_result_opens_whole(result, tmp_path):
    result.save(tmp_path / "result.h5")
    loaded = dimer.load_result(tmp_path / "result.h5")
    for table in ("summary", "features", "hidden"):
        pd.testing.assert_frame_equal(getattr(loaded, table), getattr(result, table))
    assert repr(loaded) == repr(result) and loaded.settings == result.settings


def test_select_keeps_just_those_rows(result):
    chosen = result.select(label=["in between", "on"], epsilon=0.2)
    for table in ("summary", "features"):
        expected = getattr(result, table).query("label != 'off' and epsilon == 0.2")
        pd.testing.assert_frame_equal(getattr(chosen, table), expected.reset_index(drop=True))


def test_matrix_and_rollup(case):
    result = quietly(case[1], case[2], epsilon=[0.02, 0.2], reference="example")
    matrix = result.matrix(0.2)
    assert matrix.index.tolist() == case[2].ids.tolist()
    np.testing.assert_array_equal(matrix.loc["gene 3"], result.gate(None, 0.2, "gene 3").ravel())
    values = result.matrix(0.2, values="value").loc["gene 3"]
    np.testing.assert_allclose(values, result.array(None, 0.2, "gene 3").ravel())
    expected = (matrix > 0).groupby(case[2].y).mean()
    rollup = result.rollup().query("epsilon == 0.2")
    assert len(rollup) == np.count_nonzero(expected > 0)
    for row in rollup.itertuples():
        assert row.frequency == pytest.approx(expected.loc[row.label, (row.track, row.offset)])


def test_evaluate_counts_both_sides(case):
    net, model, data = case
    result = quietly(model, data, epsilon=0.1, reference="cohort")
    X = np.random.default_rng(0).normal(size=(50, 12)) * 2
    y = net.logits(X).argmax(axis=1)
    unseen = dimer.Dataset(X.reshape(50, 3, 4), np.array(CLASSES)[y], axes=AXES)
    table = result.evaluate(model, unseen.transpose("offset", "track"))
    assert len(table) == 12
    for row in table.query("gate == 'feature'").itertuples():
        gate, baseline = result.gate(row.label).ravel(), result.baseline(row.label).ravel()
        logits = net.logits(
            baseline + (gate if row.inputs == "kept" else 1 - gate) * (X - baseline)
        )
        label = CLASSES.index(row.label)
        given, own = logits.argmax(axis=1) == label, y == label
        assert (row.own_share, row.other_share) == pytest.approx(
            (given[own].mean(), given[~own].mean())
        )
        loss = (row.cross_entropy + row.other_cross_entropy) / 2
        assert loss == pytest.approx(standing(logits, label, own)[0], rel=1e-4)

    with pytest.raises(dimer.DimerError, match="same order"):
        result.evaluate(model, unseen.replace(axes=AXES | {"track": AXES["track"][::-1]}))
    with pytest.raises(dimer.DimerError, match=r"shape \(4, 3\)"):
        result.evaluate(model, X.reshape(50, 4, 3), unseen.y)


def test_a_random_gate_has_the_features_area():
    # Every input is worth the same, so any gate of equal area does exactly as well.
    model, X = adder(np.ones(10), -2).model(), np.ones((1, 10))
    table = dimer.extract(model, X, [1], epsilon=0.1).evaluate(model, X, [1])
    np.testing.assert_allclose(table.cross_entropy[:2], table.cross_entropy[2:], rtol=1e-5)
    assert table.other_share.isna().all()


def test_stability_separates_the_needed_from_the_interchangeable():
    random = np.random.default_rng(0)
    X = 1 + random.normal(size=(40, 4)) * [0.01, 0.5, 0.5, 0.01]
    gates = dimer.Gates(cost="count")
    X[:, 1:3] += 1 - X[:, 1:3].mean(axis=0)
    table = dimer.stability(adder([5, 2, 2, 0.1], -6).model(), X, [1] * 40, epsilon=1, gates=gates)
    frequency = table.set_index("feature").frequency
    assert frequency[0] == 1 and 3 not in frequency and 0.15 < frequency[1] < 0.85
    assert frequency[1] + frequency[2] == pytest.approx(1)


def test_stability_over_models_and_starts():
    models = [adder(w, -1).model() for w in ([3, 1, 1], [3, 1, 1], [1, 3, 1])]
    table = dimer.stability(models, np.ones((1, 3)), [1], epsilon=1)
    assert table.set_index("feature").frequency.to_dict() == pytest.approx({0: 2 / 3, 1: 1 / 3})
    table = dimer.stability(models[2], np.ones((2, 3)), reference="example", epsilon=1, n=2)
    assert table[["example", "feature", "frequency"]].to_numpy().tolist() == [[0, 1, 1], [1, 1, 1]]


def test_later_changes_to_the_data_or_the_tables_change_nothing(case):
    X = case[2].X.copy()
    result = quietly(case[1], X, epsilon=0.1, reference="example")
    before = result.array(example=4)
    X[:] = 0
    result.summary.loc[:, "area"] = np.nan
    np.testing.assert_array_equal(result.array(example=4), before)


def test_bad_choices_are_named(case):
    result = quietly(case[1], case[2], epsilon=[0.1, 0.3])
    np.testing.assert_array_equal(result.gate("on", 0.1 + 0.2), result.gate("on", 0.3))
    for arguments, message in (
        (("up", 0.1), "no label 'up'.*'off'"),
        (("on", 0.2), "0.2 is not in this result.*0.1, 0.3"),
        (("on",), "Say which slack"),
        ((None, 0.1), "Say which feature with label="),
        (("on", 0.1, "gene 1"), 'reference="example"'),
    ):
        with pytest.raises(dimer.DimerError, match=message):
            result.array(*arguments)


def test_names_stay_text_in_a_notebook():
    model = adder([1, 1], -1).model(classes=["a", "<script>"])
    html = dimer.extract(model, np.ones((1, 2)), ["<script>"], epsilon=0.1)._repr_html_()
    assert "&lt;script&gt;" in html and "<script>" not in html


@pytest.mark.parametrize("part", ["found/number", "found/status", "found/n_gates", "labels"])
def test_a_damaged_result_is_refused(case, tmp_path, part):
    quietly(case[1], case[2], epsilon=0.1).save(path := tmp_path / "result.h5")
    with h5py.File(path, "r+") as file:
        file[part][0] = "other" if part == "labels" else 99
    with pytest.raises(dimer.DimerError, match="damaged"):
        dimer.load_result(path)


def test_many_labels_are_each_tried_on_a_sample_of_the_others():
    # Example n lights input n mod 40, which is all that its label needs.
    model, y = Net([(20 * np.eye(40), np.zeros(40))]).model(), np.arange(2000) % 40
    result = dimer.extract(model, np.eye(40)[y], y, epsilon=0.1)
    kept = result.evaluate(model, np.eye(40)[y], y).query("gate == 'feature' and inputs == 'kept'")
    assert (kept.own_share == 1).all() and (kept.other_share == 0).all()
    np.testing.assert_allclose(kept.other_cross_entropy, -np.log(39 / 40), rtol=1e-4)


def test_keys_name_each_feature_and_open_the_other_tables():
    X = pd.DataFrame([[2.0, 1], [-1, -2]], index=["up", "down"])
    result = quietly(adder([1, 1]).model(), X, [1, 0], epsilon=[0.01, 0.1], reference="example")
    expected = {
        "label": [1, 1, 0, 0],
        "epsilon": [0.01, 0.1, 0.01, 0.1],
        "example": ["up", "up", "down", "down"],
    }
    assert result.keys.to_dict("list") == expected
    pd.testing.assert_frame_equal(result.summary.iloc[:, :3], result.keys)
    assert list(result.features)[:3] == list(expected)
