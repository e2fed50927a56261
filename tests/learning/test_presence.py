"""The default net for tracks on planted logic, and the nets that test a wide table for signal."""

import numpy as np
import pytest
import torch

import dimer
from dimer.training import presence, screening
from tests.logic.peaks import holds, labelled, peaks


def study(terms, flipped=0.05):
    """Genes in which B nearly always comes with A, which misleads a net that adds signal up."""
    genes = peaks(1500, 4, 0.3, bins=20)
    genes.X[:, 1] *= (holds(["A"], genes) | (np.arange(1500) % 8 == 0))[:, None]
    return labelled(terms, genes, flipped)


@pytest.fixture(scope="module")
def both():
    genes = study(["AB"])
    return dimer.train(genes), genes


def test_a_planted_and_is_learned(both):
    model, genes = both
    on = genes[holds(["AB"], genes)]
    for kept in ([1, 0, 0, 0], [0, 1, 0, 0]):
        assert model.predict(on.X * np.array(kept)[:, None])[:, 1].mean() < 0.45
    assert dimer.rules(model, genes).summary["rule"].tolist() == ["not (A and B)", "A and B"]


@pytest.mark.parametrize(("terms", "rule"), [(["A", "C"], "A or C"), (["A"], "A")])
def test_other_logic_is_read_right(terms, rule):
    genes = study(terms)
    assert dimer.rules(dimer.train(genes), genes, labels=["on"]).summary["rule"][0] == rule


def test_an_and_is_learned_from_read_coverage():
    genes = study(["AB"])
    genes = genes.replace(X=np.random.default_rng(0).poisson(0.5 + 15 * genes.X).astype(np.float32))
    model = dimer.train(genes)
    assert dimer.rules(model, genes, labels=["on"], epsilon=1).summary["rule"][0] == "A and B"


def test_every_method_takes_the_net_with_a_tree(both):
    model, genes = both
    assert "hidden2" in model.layer_names
    for method in ("joint", "layerwise"):
        result = dimer.extract(model, genes, epsilon=0.2, labels=["on"], method=method)
        assert model.classify(result.array("on")[None]).tolist() == ["on"]
    assert (model.predict(genes.X[genes.y == "off"].mean(axis=0)[None])[0, 0]) > 0.75
    assert len(dimer.certify(model, result, time_limit=1)) == 1


def test_the_chain_computes_the_net_plus_the_tree(monkeypatch):
    trained = []
    as_chain = presence.WithTree.as_chain
    monkeypatch.setattr(presence.WithTree, "as_chain", lambda n: trained.append(n) or as_chain(n))
    genes = labelled(["AB", "Cd"], peaks(800, 4, bins=23), 0.05).transpose("offset", "track")
    model = dimer.train(genes, log=True, epochs=3)
    x = np.concatenate([genes.X[:100], genes.X.mean(axis=0, keepdims=True)])
    with torch.no_grad():
        expected = trained[0](torch.from_numpy(x)).softmax(1).numpy()
    np.testing.assert_allclose(model.predict(x), expected, atol=1e-3)


def test_labels_that_follow_a_peaks_place_get_no_tree():
    genes = peaks(1000, 2, 0.8, bins=20)
    model = dimer.train(genes.replace(y=genes.X[:, 0, :10].any(axis=1)))
    assert "hidden2" not in model.layer_names and model.metrics["auc"] > 0.95


def test_the_folds_of_a_wide_table_find_a_few_columns(monkeypatch):
    monkeypatch.setattr(screening, "COLUMNS", 10)
    X = np.random.default_rng(0).normal(size=(120, 300))
    y = np.arange(120) % 2
    X[:, 200:203] += 2 * y[:, None]
    chosen = screening.best_columns(dimer.Dataset(X, y), np.eye(2)[y], log=False)
    assert len(chosen) == 10 and {200, 201, 202} <= set(chosen.tolist())
    assert dimer.train(X, y, holdout=0, epochs=20).metrics["signal_p_value"] < 0.01
