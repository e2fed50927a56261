"""A result keeps its own data, searches the places named, and tries no example against itself."""

import h5py
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import dimer
from dimer.data.stores import rows
from tests.nets import Net

SUM = Net([(np.ones((4, 1)), np.zeros(1))]).model()
X = np.array([[4.0, 3, 2, 1], [1, 2, 3, 5], [1, 1, 1, 0]])


@pytest.mark.parametrize("form", ["dense", "sparse", "file"])
def test_changing_the_arguments_afterwards_changes_nothing(form, monkeypatch, tmp_path):
    monkeypatch.setattr(rows, "IN_MEMORY_BYTES", 0)
    with h5py.File(tmp_path / "data.h5", "w") as file:
        file["X"] = X
        values = {"dense": X.copy(), "sparse": sparse.csr_array(X), "file": file["X"]}[form]
        mask, ids, places = np.array([True, True, True, False]), np.arange(3), np.arange(4)
        baseline, notes = np.zeros(4), {"steps": [1]}
        data = dimer.Dataset(values, ids=ids, axes={"feature": places}, attrs=notes)
        options = {"epsilon": 0.5, "baseline": baseline, "gates": dimer.Gates(within=mask)}
        expected = dimer.extract(SUM, X, **options).features
        result = dimer.extract(SUM, data, **options)
        for array in (values.data if form == "sparse" else values, mask, ids, places, baseline):
            array[...] = 9
        notes["steps"].append(2)
    pd.testing.assert_frame_equal(result.features, expected)
    assert result.baseline(example=0).tolist() == [0, 0, 0, 1]
    assert (result.seen.tolist(), result.attrs) == ([0, 1, 2], {"steps": [1]})


@pytest.mark.parametrize(
    ("within", "searched"),
    [
        ([0, 3], [0, 3]),
        (np.array([3, 0]), [0, 3]),
        ({"feature": [0, 3]}, [0, 3]),
        ((0, 3), [0, 1, 2]),
    ],
)
def test_a_list_holds_places_and_a_tuple_is_a_span(within, searched):
    result = dimer.extract(SUM, X[:1], epsilon=0, gates=dimer.Gates(within=within))
    assert np.flatnonzero(result.gate()).tolist() == searched


def test_an_example_among_the_baselines_is_tried_on_the_others():
    result = dimer.extract(SUM, X, epsilon=0.5)
    together = result.evaluate(SUM, baseline=X[None, :2])
    for example, others in enumerate([X[1:2], X[:1], X[:2]]):
        alone = result.select(example=example).evaluate(SUM, baseline=others[None])
        own = together[together.example == example].reset_index(drop=True)
        pd.testing.assert_frame_equal(own, alone)


def test_an_example_without_another_baseline_is_not_tried():
    result = dimer.extract(SUM, X, epsilon=0.5)
    with pytest.warns(dimer.DimerWarning, match="examples 0 is the example itself"):
        tried = result.evaluate(SUM, baseline=X[0])
    assert tried.output.isna().tolist() == [True] * 4 + [False] * 8
    for given in ({"baseline": "mean"}, {"X": X[:1], "baseline": "mean"}, {"baseline": X[0]}):
        with pytest.raises(dimer.DimerError, match="itself"):
            result.select(example=0).evaluate(SUM, **given)


def test_a_labels_gate_skips_the_pairs_of_an_example_with_itself():
    result = dimer.extract(SUM, X[:2], ["a", "a"], epsilon=0, gates=dimer.Gates(within=[0]))
    tried = result.evaluate(SUM, X[:1], ["a"], baseline=X[:2])
    # Without its first input, the first example has that of the second: 1 + 3 + 2 + 1.
    assert tried.query("gate == 'feature' and inputs == 'removed'").output.item() == 7
