import itertools

import numpy as np
import pytest

import dimer
from dimer.network import Builder, Model
from dimer.proofs import clock
from tests.proofs import nets

EPSILONS = [0, 0.05, 10]


def extracted(kind, seed=0, classes=2, **options):
    model, X, y = nets.random_case(kind, seed, classes, examples=2)
    options = {"epsilon": EPSILONS, "reference": "example"} | options
    return model, nets.extract(model, X, y, **options)


@pytest.fixture
def ticking(monkeypatch):
    """A clock that moves a millisecond at each reading, so that no test depends on the machine."""
    ticks = itertools.count()
    monkeypatch.setattr(clock, "monotonic", lambda: next(ticks) / 1000)
    return ticks


def test_a_net_solved_on_paper():
    # z = 4·relu(x₀ + x₁ − 1) + relu(x₂) − 0.5 must reach 0.25: x₂ = 0.75 is cheaper than 1.19.
    build = Builder((3,))
    x = build.activation(build.dense("input", [[1, 0], [1, 0], [0, 1]], [-1, 0]), "relu")
    model = Model(build.graph(build.dense(x, [[4], [1]], [-0.5])), head="logit")
    epsilon = np.logaddexp(0, -0.25) - np.logaddexp(0, -4.5)
    result = dimer.extract(model, np.ones((1, 3)), [1], epsilon=epsilon, method="layerwise")
    (row,) = dimer.certify(model, result, time_limit=np.inf).itertuples()
    assert row.area == pytest.approx(1.1875, rel=1e-3) and not row.optimal
    assert 0.75 * 0.999 <= row.lower_bound <= 0.75
    np.testing.assert_allclose(row.smaller_gate, [0, 0, 0.75], atol=1e-3)


@pytest.mark.parametrize(
    ("kind", "classes"), [("relu", 2), ("leaky", 4), ("pooled", 2), ("residual", 3), ("capped", 2)]
)
def test_small_piecewise_linear_nets_are_settled(kind, classes):
    model, result = extracted(kind, classes=classes, gates=dimer.Gates(cost="count"))
    table = dimer.certify(model, result, time_limit=np.inf)
    keys = ["label", "epsilon", "example", "area"]
    assert table[keys].equals(result.summary[keys])
    least = table.smaller_area.fillna(table.area)
    assert table.lower_bound.between(least * 0.998, least).all()
    assert (table.optimal == (table.lower_bound >= table.area * 0.999)).all()


def test_smaller_features_are_confirmed_and_the_result_is_left_alone():
    model, result = extracted(
        "relu", method="layerwise", gates=dimer.Gates(groups=np.arange(12) // 2)
    )
    before = result.gate(epsilon=0.05, example=0), result.summary.copy()
    table = dimer.certify(model, result, time_limit=np.inf)
    smaller = table.dropna(subset="smaller_area")
    assert len(smaller) and (smaller.smaller_area < smaller.area).all()
    for row in smaller.itertuples():
        reference = result.reference(example=row.example)
        baselines = result.baselines(example=row.example)
        nets.assert_accepted(model, row.label, row.epsilon, row.smaller_gate, reference, baselines)
        assert row.smaller_area == pytest.approx(np.abs(row.smaller_gate * reference).sum())
    for areas in (table.smaller_area.fillna(table.area), table.lower_bound):
        assert (np.diff(areas.to_numpy().reshape(2, -1)) <= 0).all()
    assert (result.gate(epsilon=0.05, example=0) == before[0]).all()
    assert result.summary.equals(before[1])


def test_no_feature_is_offered_that_ignores_the_shape():
    model, result = extracted("relu", epsilon=0.05, gates=dimer.Gates(smoothness=2))
    table = dimer.certify(model, result, time_limit=np.inf)
    assert table.ratio.between(0.01, 0.99).any() and table.smaller_area.isna().all()


def test_no_time_gives_the_trivial_bound():
    table = dimer.certify(*extracted("relu"), time_limit=0)
    assert (table.area > 0).all() and (table.lower_bound == 0).all() and not table.optimal.any()


@pytest.mark.parametrize("limit", [0.003, 0.02, 0.06, 0.3, 1])
def test_any_limit_is_kept_and_gives_valid_bounds(limit, ticking):
    model, result = extracted("tanh", classes=3, method="layerwise")
    best = extracted("tanh", classes=3, effort=2)[1].summary.area
    table = dimer.certify(model, result, time_limit=limit)
    assert next(ticking) / 1000 < limit + 0.02
    assert table.lower_bound.between(0, best).all()
    assert table.lower_bound.any() or limit < 1


def test_rows_that_need_no_proof():
    model, X, y = nets.random_case(lambda build, random: "input", 0, examples=40)
    y[0] = 1 - y[0]
    result = nets.extract(model, X, y, epsilon=10, reference="example")
    table, status = dimer.certify(model, result, time_limit=0), result.summary.status
    assert set(status) == {"optimal", "baseline_suffices", "reference_misclassified"}
    assert table.optimal.tolist() == (status != "reference_misclassified").tolist()
    np.testing.assert_allclose(table.lower_bound, table.area, rtol=2e-6)


def test_saved_models_and_results_are_the_same_ones(tmp_path):
    model, result = extracted("shallow", epsilon=0.05)
    model.save(tmp_path / "model.h5")
    result.save(tmp_path / "result.h5")
    loaded = dimer.load_model(tmp_path / "model.h5"), dimer.load_result(tmp_path / "result.h5")
    assert (dimer.certify(*loaded, time_limit=np.inf).ratio > 0.9).all()


def test_another_model_is_refused():
    model, result = extracted("relu")
    others = [model.replace(classes=[1, 0]), *(nets.random_case("relu", 1, n)[0] for n in (2, 3))]
    for other in others:
        with pytest.raises(dimer.DimerError, match="not the one that this result was made with"):
            dimer.certify(other, result)
    result.model = None
    with pytest.raises(dimer.DimerError, match="not the one"):
        dimer.certify(others[1], result)


@pytest.mark.parametrize(
    ("body", "options", "named"),
    [
        (nets.mlp("gelu"), {}, r"layer '.*' \(gelu\)"),
        (nets.mlp("relu", threshold=0.1), {}, "relu with a threshold"),
        (lambda b, r: b.layer_norm("input", [0, 1], epsilon=0.1, name="ln"), {}, "layer_norm"),
        ("relu", {"reference": "cohort"}, 'reference="cohort"'),
        ("relu", {"baseline": "shuffle"}, 'baseline="shuffle" gave 128'),
    ],
)
def test_what_has_no_rule_is_refused_by_name(body, options, named):
    model, X, y = nets.random_case(body, 0, examples=40)
    result = nets.extract(model, X, y, epsilon=0.1, **options)
    with pytest.raises(dimer.DimerError, match=named):
        dimer.certify(model, result, time_limit=0)


def test_bad_arguments_are_named():
    model, result = extracted("shallow", epsilon=0.1)
    for limit in (-1, np.nan, "10", None, True):
        with pytest.raises(dimer.DimerError, match="time_limit="):
            dimer.certify(model, result, time_limit=limit)
    with pytest.raises(dimer.DimerError, match="result is a DataFrame"):
        dimer.certify(model, result.summary)
    with pytest.raises(dimer.DimerError, match="not a dimer model"):
        dimer.certify("model.h5", result)
