"""A target written outside the package, from `extract` to tables, figures, workers and files."""

import pickle

import numpy as np
import pandas as pd
import pytest

import dimer
from dimer.network import Builder
from dimer.problem.target import Target, Values
from dimer.problem.targets import KeepEffect
from tests.nets import adder, quietly

X = [[1.0, 1, 1], [2, 2, 2]]


class Reach(Target):
    """The last output is at least 5 − ε."""

    is_linear = True

    def values(self, task, outputs):
        slope = np.zeros_like(outputs)
        slope[..., -1] = 1
        return Values(outputs[..., -1], slope)

    def limits(self, task, epsilon):
        return 5 - epsilon[:, None]


def reaching(level):
    """Classes of one name that differ in what they ask, as after an edit in a notebook."""

    class Local(Reach):
        def limits(self, task, epsilon):
            return level - epsilon[:, None]

    return Local


@pytest.fixture(scope="module")
def model():
    """3a + 2b + c, which reaches 4 with all of a = 1 and half of b = 1."""
    build = Builder((3,))
    units = build.dense("input", [[3, 0], [2, 0], [0, 1]], name="units")
    return dimer.Model(build.graph(build.dense(units, [[1], [1]], name="sum")))


@pytest.fixture(scope="module")
def result(model):
    return dimer.extract(model, X, epsilon=1, question=Reach)


def test_the_tables_hold_the_targets_own_figures(result):
    assert result.target is Reach and result.select(example=1).target is Reach
    assert result.numeric and result.question == "sufficient"
    np.testing.assert_allclose(result.summary.area, [1.5, 4 / 3], rtol=1e-3)
    np.testing.assert_allclose(result.summary.value, 4, rtol=1e-3)
    np.testing.assert_allclose(result.features.gate, [1, 0.5, 2 / 3], rtol=1e-3)
    assert result.lp(example=0).solve() == pytest.approx(1.5, rel=1e-3)
    assert "value" in repr(result) and len(result.hidden) == 4


def test_evaluate_on_new_baselines(model, result):
    trials = result.evaluate(model, baseline=[0, 0, -1]).query("gate == 'feature'")
    np.testing.assert_allclose(trials.value, [3, 2, 3, 8], rtol=1e-3)
    assert trials.holds.tolist() == [False, False, False, True]


@pytest.mark.parametrize("classes", [False, True])
def test_evaluate_on_other_examples(model, classes):
    model = adder([3, 2, 1]).model() if classes else model
    result = quietly(model, X, [1, 0], epsilon=1, labels=[1], question=Reach)
    assert result.numeric != classes
    trials = result.evaluate(model, [[2, 2, 2], [4, 4, 4], [0, 2, 1]], [1, 1, 0])
    np.testing.assert_allclose(trials.value[:2], [12, 6], rtol=1e-3)
    np.testing.assert_allclose(trials.other_value[:2], [2, 3], rtol=1e-3)


def test_figures_and_proofs(model, result):
    certificate = dimer.certify(model, result)
    assert certificate.optimal.all()
    assert result.plot().axes and result.plot_matrix().axes
    assert result.plot_sweep(certificate).axes[0].get_xlabel() == "slack ε"


def test_a_loaded_result_asks_for_the_class_where_it_needs_it(model, result, tmp_path):
    result.save(tmp_path / "first.h5")
    dimer.load_result(tmp_path / "first.h5").select(epsilon=1).save(tmp_path / "second.h5")
    loaded = dimer.load_result(tmp_path / "second.h5")
    pd.testing.assert_frame_equal(loaded.summary, result.summary)
    pd.testing.assert_frame_equal(loaded.features, result.features)
    assert loaded.numeric and loaded.plot().axes
    for call in (
        lambda: loaded.lp(example=0),
        lambda: loaded.evaluate(model, baseline=0.5),
        lambda: dimer.certify(model, loaded),
    ):
        with pytest.raises(dimer.DimerError, match=r"result\.target = Reach"):
            call()
    with pytest.raises(dimer.DimerError, match="not that class"):
        loaded.target = KeepEffect
    loaded.target = Reach
    assert loaded.lp(example=0).solve() == pytest.approx(1.5, rel=1e-3)


def test_pickling_keeps_the_class(result):
    assert pickle.loads(pickle.dumps(result)).target is Reach


def test_workers_get_a_class_that_they_cannot_import(model, result):
    in_workers = dimer.extract(model, X, epsilon=1, question=reaching(5), n_jobs=2)
    pd.testing.assert_frame_equal(in_workers.summary, result.summary)


def test_a_checkpoint_tells_targets_apart_by_what_they_ask(model, tmp_path):
    for level, files in ((5, 1), (5, 1), (4, 2)):
        result = dimer.extract(model, X, epsilon=1, question=reaching(level), checkpoint=tmp_path)
        np.testing.assert_allclose(result.summary.value, level - 1, rtol=1e-3)
        assert len(list(tmp_path.iterdir())) == files


def test_an_unfinished_class_is_refused(model):
    with pytest.raises(dimer.DimerError, match="lacks the methods 'limits', 'values'"):
        dimer.extract(model, X, question=Target)


def test_on_dna_against_shuffles():
    # The output counts the letters that match GATAAG at the start, and 5 − ε asks for 4 on average.
    letters = np.r_[[2, 0, 3, 0, 0, 2], np.random.default_rng(0).integers(0, 4, 24)]
    sequence = np.eye(4)[letters]
    weights = np.where(np.arange(30)[:, None] < 6, sequence, 0).reshape(-1, 1)
    build = Builder((30, 4))
    model = dimer.Model(build.graph(build.dense(build.flatten("input"), weights)))
    result = dimer.extract(model, sequence[None], epsilon=1, question=Reach)
    assert result.summary.value.item() >= 4 and result.features.position.max() < 6
    assert 3 <= result.summary.n_gates.item() <= 4
    assert result.evaluate(model).holds.tolist()[:2] == [True, False]
    assert result.plot().axes
