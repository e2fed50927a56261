"""Files that dimer wrote in format version 2. Every release must open them: never write them anew.

The model's output "dev" is relu of 3·GATA1 at 0, 2·GATA1 at 100 and 1·TAL1 at 0, added up.
"""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import dimer

FILES = Path(__file__).parent / "version_2"
X = np.array([[[1, 1], [1, 1]], [[2, 0], [0, 0]], [[0, 2], [2, 2]]])


def test_the_model():
    model = dimer.load_model(FILES / "model.h5")
    assert model.readout("dev").predict(X).tolist() == [[6], [6], [6]]
    assert model.readout("hk").predict(X).tolist() == [[1], [0], [2]]


def test_a_slice_with_dates_and_categories():
    data = dimer.load_dataset(FILES / "dataset.h5")
    np.testing.assert_array_equal(data.X, X[:2])
    np.testing.assert_allclose(data.whole_mean, X.mean(axis=0))
    assert data.info.day["Kit"] == pd.Timestamp("2020-03-04")
    assert data.info.batch.cat.categories.tolist() == ["a", "b"]


def test_a_necessary_cohort_with_its_lp():
    result = dimer.load_result(FILES / "cohort.h5")
    assert result.question == "necessary" and result.seen.tolist() == ["Hbb", "Kit"]
    # GATA1 at 0 averages 1.5, and so is three quarters of the effect.
    np.testing.assert_allclose(result.array(), [[0, 0.5], [0.5, 0.5]], atol=2e-3)
    assert result.lp().solve() == pytest.approx(1.5, rel=0.02)
    assert result.counts.to_dict() == {"up": 2}


def test_paired_baselines_within_a_window():
    result = dimer.load_result(FILES / "paired.h5")
    np.testing.assert_array_equal(result.baseline(example="Hbb"), [[0.5, 1], [0.5, 1]])
    np.testing.assert_allclose(result.array(example="Kit"), [[1.75, 0], [0, 0]], atol=2e-3)


def test_dna_gives_the_shuffles_that_confirmed_it():
    # The output is 1 where the four bases from 7 on are all in place.
    result = dimer.load_result(FILES / "dna.h5")
    assert np.flatnonzero(result.gate()[:, 0]).tolist() == [7, 8, 9, 10]
    in_place = (result.baselines()[:, 7:11] == result.reference()[7:11]).all(axis=(1, 2))
    assert in_place.mean() == pytest.approx(result.summary.baseline_output[0])


def test_the_rule_of_a_sequence():
    # The output is 1 where both words are present.
    rules = dimer.load_rules(FILES / "rules.h5")
    assert rules.summary[["rule", "complete"]].values.tolist() == [["GATAAG and TCCTAG", True]]
    assert rules.parts[["from", "to"]].values.tolist() == [[10, 16], [28, 34]]
    assert rules.sets["parts"].tolist() == [("GATAAG", "TCCTAG")]
    assert rules.pairs["interaction"].tolist() == pytest.approx([1], abs=0.1)
