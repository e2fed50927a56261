"""Rules of labels, on nets whose logic is known on paper."""

from importlib.util import find_spec

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import dimer
from dimer.errors import DimerWarning, InputError
from dimer.logic.labels import knockouts, levelwise
from dimer.logic.labels.unseen import Examples, HoldoutTest
from tests.logic.peaks import BINS, holds, labelled, network, peaks


def texts(rules):
    return dict(zip(rules.summary["label"], rules.summary["rule"], strict=True))


def sets_of(table, label="on"):
    return {"".join(parts) for parts in table["parts"][table["label"] == label]}


@pytest.mark.parametrize(
    ("terms", "on", "off"),
    [
        (["A"], "A", "not A"),
        (["AB"], "A and B", "not (A and B)"),
        (["A", "B"], "A or B", "not (A or B)"),
        (["AB", "AC"], "A and (B or C)", "not (A and (B or C))"),
        (["Ab"], "A and not B", "not A"),
        (["Ac", "Bc"], "(A or B) and not C", "not (A or B)"),
        (["Ac", "B"], "(A and not C) or B", "not (A or B)"),
        # In these, a track that blocks one set is a member of another.
        (["Ab", "aB"], "(A and not B) or (B and not A)", "not (A or B)"),
        (["Ab", "BC"], "(A and not B) or (B and C)", "not (A or (B and C))"),
    ],
)
def test_the_rule_of_a_label_and_of_its_absence(terms, on, off):
    rules = dimer.rules(network(terms, 4), labelled(terms, peaks(500, 4), flipped=0.05))
    assert texts(rules) == {"on": on, "off": off}
    assert rules.summary["complete"].all()


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.data(), st.sampled_from([(6, 0.6), (10, 0.9)]))
def test_the_sets_are_the_least_terms(data, case):
    count, frequency = case
    term = st.frozensets(st.sampled_from("ABCDEFGHIJ"[:count]), min_size=1, max_size=3)
    terms = data.draw(st.lists(term, min_size=1, max_size=4))
    least = {"".join(sorted(one)) for one in terms if not any(other < one for other in terms)}
    genes = labelled(terms, peaks(300, count, frequency))
    rules = dimer.rules(network(terms, count), genes, labels=["on"], require_signal=False)
    assert sets_of(rules.sets) == least


def test_twelve_parts_take_a_tenth_of_the_subsets(monkeypatch):
    tried = set()
    answers = knockouts.Cohort.answers

    def counting(self, subsets, rows):
        tried.update(subsets)
        return answers(self, subsets, rows)

    monkeypatch.setattr(knockouts.Cohort, "answers", counting)
    terms = ["ABC", "DEF", "GHI", "JKL"]
    rules = dimer.rules(network(terms, 12), labelled(terms, peaks(30, 12, frequency=1)))
    assert sets_of(rules.sets) == set(terms) and rules.summary["complete"].all()
    assert len(tried) < 2**12 / 10


def test_past_the_budget_a_rule_is_incomplete(monkeypatch):
    monkeypatch.setattr(levelwise, "BUDGET", 6)
    terms = ["A", "BCD"]
    rules = dimer.rules(network(terms, 4), labelled(terms, peaks(400, 4)), labels=["on"])
    assert texts(rules) == {"on": "A"} and not rules.summary["complete"].any()


def test_a_set_serves_no_gene_that_has_its_blocker():
    genes = labelled(["A"], peaks(400, 2), flipped=0.2)
    rules = dimer.rules(network(["A"], 2), genes, labels=["off"])
    assert texts(rules) == {"off": "not A"}
    assert rules.sets["share"][0] == pytest.approx(holds(["a"], genes[genes.y == "off"]).mean())


def test_a_rare_set_has_its_blocker_though_few_genes_lose_by_it():
    terms = ["Ab", "C"]
    genes = labelled(terms, peaks(1500, 3, np.array([[0.1], [0.4], [0.9]])))
    rules = dimer.rules(network(terms, 3), genes, labels=["on"])
    assert texts(rules) == {"on": "(A and not B) or C"}


def test_a_track_that_the_network_ignores_is_in_no_set():
    # The net reads A and B alone. C only marks the few genes whose peak of A is strong enough.
    genes = labelled(["A", "B"], peaks(800, 3, np.array([[0.4], [0.4], [0.3]])))
    strength = np.ones((len(genes), 3, 1), np.float32)
    strength[holds(["c"], genes), 0] = 0.01
    genes = genes.replace(X=genes.X * strength)
    rules = dimer.rules(network(["A", "B"], 3), genes, labels=["on"])
    assert texts(rules) == {"on": "B"}


def test_a_classifier_needs_the_labels():
    with pytest.raises(InputError, match="a rule for each label, so they need y"):
        dimer.rules(network(["A"], 2), peaks(50, 2))


def test_an_effect_that_no_gene_can_show_is_missing():
    terms = ["A", "B"]
    genes = labelled(terms, peaks(400, 3))
    is_kept = ~holds(["AB", "BC"], genes)
    is_kept[holds(["aBC"], genes).argmax()] = True
    pairs = dimer.rules(network(terms, 3), genes[is_kept], labels=["on"]).pairs
    assert pairs["examples"][[0, 2]].tolist() == [0, 1]
    assert pairs["interaction"].isna().tolist() == [True, False, False]
    assert pairs["standard_error"].isna().tolist() == [True, False, True]


def test_shares_and_effects_are_those_on_paper():
    terms = ["ABd", "Cd"]
    genes = labelled(terms, peaks(400, 4), flipped=0.1)
    rules = dimer.rules(network(terms, 4), genes, labels=["on"])
    on = genes[genes.y == "on"]
    shares = dict(zip(map("".join, rules.sets["parts"]), rules.sets["share"], strict=True))
    assert shares == pytest.approx({term[:-1]: holds([term], on).mean() for term in terms})
    parts = rules.parts.set_index("part")
    assert parts["alone"].tolist() == pytest.approx([0, 0, 8, 0])
    blocked = holds(["ABD", "CD"], genes).sum() / holds(["D"], genes).sum()
    assert parts["loss"]["D"] == pytest.approx(-8 * blocked)
    assert parts["role"]["D"] == "opposes" and rules.summary["opposed_by"].tolist() == ["D"]
    pairs = rules.pairs.set_index(["first", "second"])["interaction"]
    assert pairs[pairs != 0].to_dict() == pytest.approx({("A", "B"): 8, ("C", "D"): -8})


@pytest.mark.parametrize("fitted", ["AB", "A"])
def test_a_refuted_set_gives_way_to_the_larger_one_that_it_hid(fitted, tmp_path):
    genes = labelled([fitted], peaks(600, 6), flipped=0.05)
    unseen = labelled(["AB"], peaks(400, 6, seed=1), flipped=0.05)
    assert texts(dimer.rules(network(["A"], 6), genes))["on"] == "A"
    rules = dimer.rules(network(["A"], 6), genes, test=unseen)
    assert texts(rules) == {"on": "A and B", "off": "not (A and B)"}
    [refuted] = rules.refuted.to_dict("records")
    assert refuted["parts"] == ("A",) and refuted["verdict"] == "refuted"
    assert "B" in refuted["without"]
    assert "2 confirmed, 1 refuted" in repr(rules)
    alone = holds(["A" + "".join(refuted["without"]).lower()], unseen)
    assert refuted["unseen"] == alone.sum()
    assert refuted["label_share"] == pytest.approx((unseen.y[alone] == "on").mean())

    rules.save(tmp_path / "rules.h5")
    loaded = dimer.load_rules(tmp_path / "rules.h5")
    assert loaded.sets["unless"].tolist() == rules.sets["unless"].tolist()
    assert loaded.refuted["without"].tolist() == [refuted["without"]]


def test_a_label_by_default_is_refuted_where_it_is_no_more_common():
    coin = labelled(["A"], peaks(300, 2, seed=1), flipped=0.5)
    test = HoldoutTest(*[Examples(coin.X.any(axis=2), coin.y == "off", np.arange(300))] * 2)
    test.run([frozenset()])
    assert test.evidence[frozenset()].verdict == "refuted"


def test_each_side_of_an_or_is_tried_without_the_other():
    from scipy.stats import fisher_exact

    terms = ["A", "B"]
    genes = labelled(terms, peaks(400, 2), flipped=0.05)
    unseen = labelled(terms, peaks(80, 2, seed=1), flipped=0.1)
    first = dimer.rules(network(terms, 2), genes, test=unseen, labels=["on"]).sets.iloc[0]
    lacking = unseen[holds(["b"], unseen)]
    counts = pd.crosstab(holds(["A"], lacking), lacking.y)
    assert first["without"] == ("B",) and first["verdict"] == "confirmed"
    assert first["p_value"] == pytest.approx(fisher_exact(counts, alternative="greater").pvalue)


def test_a_set_with_too_few_unseen_genes_stays_untested():
    terms = ["A", "BC"]
    unseen = labelled(terms, peaks(300, 3, seed=1))
    unseen = unseen[~holds(["aBC"], unseen)]
    genes = labelled(terms, peaks(400, 3))
    rules = dimer.rules(network(terms, 3), genes, test=unseen, labels=["on"])
    assert texts(rules) == {"on": "A or (B and C)"}
    assert rules.sets["verdict"].tolist() == ["confirmed", "untested"]


def test_shuffled_labels_give_no_rule():
    genes = labelled(["AB"], peaks(600, 3))
    unseen = labelled(["AB"], peaks(600, 3, seed=1))
    rng = np.random.default_rng(0)
    with pytest.warns(DimerWarning, match="near chance"):
        rules = dimer.rules(network(["AB"], 3), genes.replace(y=rng.permutation(genes.y)))
    assert set(rules.summary["status"]) == {"no_signal"} and rules.sets.empty
    rules = dimer.rules(network(["AB"], 3), genes, test=unseen.replace(y=rng.permutation(unseen.y)))
    assert texts(rules) == {"on": "", "off": ""} and sets_of(rules.refuted) == {"AB"}


def test_seen_genes_are_refused():
    genes = labelled(["A"], peaks(300, 3))
    model = network(["A"], 3)
    with pytest.raises(InputError, match="50 of the 150 examples to test on shaped the rule"):
        dimer.rules(model, genes[:200], test=genes[150:])
    with pytest.raises(InputError, match="shaped the rule"):
        dimer.rules(model, genes, test=genes.replace(ids=[f"copy{n}" for n in range(300)]))
    model.seen = dimer.data.seen.record(genes)
    with pytest.raises(InputError, match="shaped the model"):
        dimer.rules(model, genes[:200], test=genes[200:])
    with pytest.raises(InputError, match="with their labels"):
        dimer.rules(model, genes, test=peaks(50, 3, seed=1))


def test_the_control_gets_no_rule_and_is_what_a_label_is_set_against():
    def named(genes):
        others = np.where(holds(["B"], genes), "repressed", "unchanged")
        return genes.replace(y=np.where(holds(["A"], genes), "induced", others))

    build = dimer.network.Builder((2, BINS))
    weights = np.array([[20, 0, 0], [0, 8, 0]]).repeat(BINS, axis=0)
    logits = build.dense(build.flatten("input"), weights, [0, 0, 4])
    model = dimer.Model(build.graph(logits), classes=["induced", "repressed", "unchanged"])
    unseen = named(peaks(300, 2, seed=1))
    rules = dimer.rules(model, named(peaks(300, 2)), test=unseen)
    assert texts(rules) == {"induced": "A", "repressed": "B and not A"}
    assert rules.sets["other_share"].tolist() == [0, 0]


def test_a_regression_has_rules_for_its_high_and_low_quarters():
    def measured(genes):
        noise = np.random.default_rng(0).normal(0, 0.2, len(genes))
        return genes.replace(y=holds(["AB"], genes) + noise)

    model = network(["AB"], 3, number=True)
    rules = dimer.rules(model, measured(peaks(600, 3)), test=measured(peaks(400, 3, seed=1)))
    assert texts(rules) == {"high": "A and B", "low": "not (A and B)"}


def test_coverage_is_present_above_its_background():
    # B is so rare that most "on" genes lack it, though all have reads of it.
    genes = labelled(["A", "B"], peaks(500, 2, np.array([[0.5], [0.1]])))
    background = np.random.default_rng(0).uniform(0, 0.02, genes.X.shape)
    rules = dimer.rules(network(["A", "B"], 2), genes.replace(X=genes.X + background))
    assert texts(rules)["on"] == "A or B"


def test_parts_may_be_groups_tiles_or_some_tracks():
    terms = ["AB", "AC"]
    model = network(terms, 3)
    genes = labelled(terms, peaks(600, 3))

    def rule(parts):
        return texts(dimer.rules(model, genes, parts=parts, labels=["on"]))["on"]

    assert rule({"factor": ["A"], "partners": ["B", "C"]}) == "factor and partners"
    assert rule(BINS) == "A and (B or C)"
    with_a = genes[holds(["A"], genes)]
    assert texts(dimer.rules(model, with_a, parts=["B", "C"]))["on"] == "B or C"
    halves = dimer.rules(network(["A"], 3), labelled(["A"], genes), parts=BINS // 2)
    assert texts(halves)["on"] == "A 0..300 or A 300..600"


def test_a_wide_table_needs_parts_and_a_column_may_count_by_being_low():
    X = pd.DataFrame(np.random.default_rng(0).normal(8, 1, (400, 40))).add_prefix("gene")
    weights = np.zeros((40, 2))
    weights[:2, 1] = 5, -5
    build = dimer.network.Builder((40,))
    model = dimer.Model(build.graph(build.dense("input", weights)), classes=["off", "on"])
    y = np.where(X["gene0"] > X["gene1"], "on", "off")
    with pytest.raises(InputError, match=r"There are 40 parts.*parts="):
        dimer.rules(model, X, y)
    rules = dimer.rules(model, X, y, parts=["gene0", "gene1", "gene2"], baseline="mean", epsilon=1)
    assert texts(rules)["on"] == "gene0 or low gene1"
    for names in (pd.Series(["gene0", "gene1"], [11, 6]), np.array(["gene0", "gene1"])):
        rules = dimer.rules(model, X, y, parts=names, baseline="mean", epsilon=1)
        assert texts(rules)["on"] == "gene0 or low gene1"
    with pytest.raises(InputError, match="suits sequences"):
        dimer.rules(model, X, y, parts=["gene0"], baseline="shuffle")


def test_rows_on_disk_and_a_device_give_the_same_tables(tmp_path):
    genes = labelled(["AB", "C"], peaks(200, 3))
    genes.save(tmp_path / "genes.h5")
    model = network(["AB", "C"], 3)
    lazy = dimer.load_dataset(tmp_path / "genes.h5", lazy=True)
    other = dimer.rules(model, lazy, device="cpu" if find_spec("torch") else None)
    plain = dimer.rules(model, genes)
    for name in ("summary", "parts", "sets", "pairs"):
        pd.testing.assert_frame_equal(getattr(other, name), getattr(plain, name), atol=1e-5)
