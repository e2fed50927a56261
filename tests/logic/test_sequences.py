"""Rules of sequences, against the logic that was built into a network by hand."""

import os
from functools import partial

import h5py
import numpy as np
import pandas as pd
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import dimer
from dimer import DimerError, genomics
from dimer.api import blocks
from dimer.genomics.sequences.databases import read_motifs
from dimer.logic.enumeration import as_matrix
from dimer.logic.sequences.families import Word, known_motifs
from dimer.logic.sequences.knockouts import Knockouts
from tests import variant_cases
from tests.logic import planted
from tests.logic.planted import LOGICS, WORDS, Logic
from tests.logic.test_enumeration import brute_force

TABLES = ("summary", "parts", "sets", "pairs", "refuted")
# A, then B twice, then the repressor.
TEXT = "TCGTCAGATAAGCTTGCATCGACAGCTGTTCGATCCTAGTCAGCTGTTACGTCATGGGTTTCCATACGACTAGCTCCGTA"
REPRESSED = planted.network(LOGICS["repressor"], len(TEXT))


@pytest.fixture(scope="module")
def one():
    return dimer.rules(REPRESSED, genomics.read_sequences([TEXT]))


@pytest.fixture(scope="module")
def peaks():
    logic = LOGICS["spare copy"]
    dna, starts = planted.sequences(logic, 12)
    return planted.network(logic), dna, starts


def database(folder, words):
    lines = ["MEME version 4", "ALPHABET= ACGT"]
    for name, word in words.items():
        lines += [f"MOTIF {name}", f"letter-probability matrix: alength= 4 w= {len(word)}"]
        for own in word:
            shares = ["0.91" if base == own else "0.03" for base in "ACGT"]
            lines.append(" ".join(["0.25"] * 4 if own == "N" else shares))
    (folder / "known.meme").write_text("\n".join(lines))
    return folder / "known.meme"


def assert_same(first, second):
    for name in TABLES:
        pd.testing.assert_frame_equal(getattr(first, name), getattr(second, name))


@pytest.mark.parametrize("classifier", [False, True])
@pytest.mark.parametrize("name", LOGICS)
def test_the_sets_and_the_repressor_are_the_planted_ones(name, classifier):
    logic = LOGICS[name]
    dna, starts = planted.sequences(logic, 3, seed=1)
    rules = dimer.rules(planted.network(logic, classifier=classifier), dna)
    assert list(planted.verdicts(rules, logic, starts)) == [(True, True, True)] * 3


def test_every_figure_of_one_sequence_is_the_one_on_paper(one):
    # The output is 1 + 3·A·B·(1 − 0.4·R).
    row = one.summary.iloc[0]
    assert row["rule"] == "AGATAAGC and (CAGCTGTT@22 or CAGCTGTT@40)"
    assert (row["opposed_by"], row["complete"], row["length"]) == ("GGTTTCCA", True, len(TEXT))
    assert [row["output"], row["baseline_output"]] == pytest.approx([2.8, 1])
    assert [TEXT[start:stop] for start, stop in one.parts[["from", "to"]].to_numpy()] == [
        WORDS[word] for word in "ABBR"
    ]
    assert one.parts["role"].tolist() == ["needed", "spare", "spare", "opposes"]
    assert one.parts["loss"].tolist() == pytest.approx([1.8, 0, 0, -1.2], abs=1e-5)
    assert one.parts["alone"].tolist() == pytest.approx([0] * 4, abs=1e-5)
    assert one.sets["kept"].tolist() == pytest.approx([3 / 1.8] * 2)
    assert one.pairs["interaction"].tolist() == pytest.approx([3, 3, 0, 0, 0, 0], abs=1e-5)
    assert one.pairs["in_place"].tolist() == pytest.approx([0, 0, -1.2, -1.8, 0, 0], abs=1e-5)
    relations = ["cooperate", "cooperate", "antagonize", "stand in", "", ""]
    assert one.pairs["relation"].tolist() == relations


def test_sites_that_lower_the_output_make_a_rule_too():
    lowering = Logic(lambda times, most, add, w: times(times(w["A"], w["B"]), -1.0), "AB")
    rules = dimer.rules(planted.network(lowering, len(TEXT)), genomics.read_sequences([TEXT]))
    assert rules.summary["rule"][0] == "AGATAAGC and (CAGCTGTT@22 or CAGCTGTT@40)"
    assert rules.parts["loss"].tolist() == pytest.approx([-3, 0, 0], abs=1e-5)
    assert rules.pairs["relation"].tolist() == ["cooperate", "cooperate", "stand in"]


def test_sites_that_only_add_up_do_not_cooperate():
    adding = Logic(lambda times, most, add, w: add(w["A"], w["B"], w["C"]), "ABC")
    dna, _ = planted.sequences(adding, 2)
    sizes = {}
    for epsilon in (0.2, 0.5):
        rules = dimer.rules(planted.network(adding), dna, epsilon=epsilon)
        sizes[epsilon] = rules.sets["parts"].map(len).tolist()
        assert set(rules.pairs["relation"]) == {""} and rules.partners().empty
    assert sizes == {0.2: [3] * 2, 0.5: [2] * 6}


def test_weak_bases_that_add_up_are_the_part_rest():
    # A site's eight bases are worth 1 each, and 40 scattered bases 0.1 each.
    dna, _ = planted.sequences(LOGICS["and"], 1, 300)
    worth = np.zeros((300, 1))
    worth[5:13] = 1
    worth[20::7] = 0.1
    build = dimer.network.Builder((300, 4))
    total = build.dense(build.flatten("input"), (worth * dna.X[0]).reshape(-1, 1))
    rules = dimer.rules(dimer.Model(build.graph(total)), dna)
    assert rules.parts[["from", "to"]].to_numpy().tolist() == [[5, 13], [0, 300]]
    assert rules.summary["rule"][0] == f"{rules.parts['pattern'][0]} and rest"


def test_the_whole_sequence_is_enough_where_no_test_on_shuffles_can_pass():
    model = planted.network(LOGICS["and"], len(TEXT))
    rules = dimer.rules(model, genomics.read_sequences([TEXT]), epsilon=0, parts=40)
    assert rules.summary[["rule", "status"]].to_numpy().tolist() == [["0-40 and 40-80", "verified"]]


def test_a_sequence_without_an_effect_has_no_rule():
    rules = dimer.rules(REPRESSED, genomics.read_sequences([TEXT.replace("GATA", "CCCC")]))
    assert rules.summary[["rule", "status"]].to_numpy().tolist() == [["", "baseline_suffices"]]
    assert rules.parts.empty and {"part", "from", "to", "pattern", "loss"} <= set(rules.parts)
    assert "baseline_suffices" in repr(rules) and rules.partners().empty


def test_a_sequence_of_another_label_has_no_rule():
    model = planted.network(LOGICS["and"], len(TEXT), classifier=True)
    rules = dimer.rules(model, genomics.read_sequences([TEXT, TEXT]), ["active", "silent"])
    assert rules.summary["status"].tolist() == ["verified", "reference_misclassified"]
    assert rules.parts["loss"].tolist() == pytest.approx([14, 0, 0], abs=1e-4)


@settings(max_examples=8, phases=[Phase.generate])
@given(st.lists(st.integers(-3, 8), min_size=12, max_size=12).filter(lambda w: sum(w) > 0))
def test_twelve_tiles_equal_brute_force(weights):
    """Each tile has a weight, and the sum is squared. Against zero, nothing is random."""
    dna = genomics.read_sequences([TEXT[:24]])
    build = dimer.network.Builder((24, 4))
    total = build.dense(build.flatten("input"), np.repeat(weights, 8)[:, None] / 2)
    total = build.activation(total, "relu")
    model = dimer.Model(build.graph(build.merge("multiply", [total, total])))
    rules = dimer.rules(model, dna, epsilon=0.207, parts=2, baseline="zero")

    def enough(kept):
        return np.maximum(kept @ weights, 0) ** 2 >= 0.793 * sum(weights) ** 2

    names = [f"{start}-{start + 2}" for start in range(0, 24, 2)]
    truth = {tuple(names[part] for part in parts) for parts in brute_force(12, enough)}
    assert set(rules.sets["parts"]) == truth and rules.summary["complete"][0]
    assert rules.parts["part"].tolist() == names
    alone = np.maximum(as_matrix([[part] for part in range(12)], 12) @ weights, 0) ** 2
    assert rules.parts["alone"].tolist() == pytest.approx(alone)


def test_the_users_own_groups_are_the_parts():
    groups = {"gata": range(5, 13), "ebox": range(22, 30), "nothing": range(66, 72)}
    dna = genomics.read_sequences([TEXT])
    rules = dimer.rules(REPRESSED, dna, parts=groups)
    assert rules.summary["rule"][0] == "gata and ebox"
    assert rules.parts["pattern"].tolist() == [WORDS["A"], WORDS["B"], TEXT[66:72]]

    del groups["ebox"]
    summary = dimer.rules(REPRESSED, dna, parts=groups).summary
    assert summary[["rule", "status", "complete"]].to_numpy().tolist() == [["", "no_set", True]]


def test_a_database_names_the_sites_on_either_strand(tmp_path):
    known = database(tmp_path, {"M1 GATA1": "GCTTATCT", "M2 TAL1": WORDS["B"], "M3": "GGGGCGGG"})
    rules = dimer.rules(REPRESSED, genomics.read_sequences([TEXT]), database=known)
    assert rules.summary["rule"][0] == "GATA1 and (TAL1@22 or TAL1@40)"
    assert rules.parts["motif"].tolist() == ["M1 GATA1", "M2 TAL1", "M2 TAL1", ""]


def test_alike_sites_share_a_name_and_a_match_must_explain_its_site(tmp_path):
    known = read_motifs(database(tmp_path, {"usual": "CAGATAAGG", "rare": "CAGATTAGG"})).matrices
    text = "TTCAGATAAGGTTCAGATTAGGTT"
    usual = Word(text, 2, "CAGATAAGG")
    rare = Word(text, 13, "CAGATTAGG")
    assert known_motifs([rare], known, True) == ["rare"]
    assert known_motifs([usual, rare, usual], known, True) == ["usual"] * 3
    # The first has a match in its flanks, and the second in a small part of it.
    assert known_motifs([Word(text, 0, "TTCAG"), Word(text, 0, text)], known, True) == ["", ""]


def test_sites_are_placed_on_the_genome_whichever_axis_comes_first(tmp_path):
    (tmp_path / "peak.fa").write_text(f">chr2:1000-{1000 + len(TEXT)}\n{TEXT}\n")
    dna = genomics.read_sequences(tmp_path / "peak.fa").transpose("base", "position")
    build = dimer.network.Builder((4, len(TEXT)))
    kernel = genomics.read_sequences([WORDS["A"]]).X[0][..., None]
    match = build.activation(build.conv(build.permute("input", [1, 0]), kernel, [-7]), "relu")
    parts = dimer.rules(dimer.Model(build.graph(build.reduce(match, "max", [0]))), dna).parts
    assert parts.loc[0, ["pattern", "chrom", "start", "end"]].tolist() == [
        *(WORDS["A"], "chr2", 1005, 1013)
    ]


def test_partners_are_counted_and_spaced_as_planted(peaks):
    model, dna, starts = peaks
    table = dimer.rules(model, dna).partners().sort_values("relation")
    assert table[["first", "second", "relation", "n_sequences", "share"]].to_numpy().tolist() == [
        ["AACAGCTG", "AGATAAGC", "cooperate", 12, 1],
        ["AACAGCTG", "AACAGCTG", "stand in", 12, 1],
    ]
    apart = [np.abs(starts[:, 1:] - starts[:, :1]), np.abs(starts[:, 1] - starts[:, 2])]
    assert table["spacing"].tolist() == pytest.approx([np.median(each) for each in apart], abs=1)
    assert table["q_value"].tolist() == pytest.approx([2 / 2**12] * 2)


def test_workers_and_company_change_no_rule(peaks):
    import joblib

    model, dna, _ = peaks
    many = dimer.Dataset(np.tile(dna.X[:2], (20, 1, 1)), axes=dna.axes)
    alone = dimer.rules(model, many, parts=30)
    with joblib.parallel_config("threading"):
        assert_same(alone, dimer.rules(model, many, parts=30, n_jobs=2))
    together = dimer.rules(model, dna[:3]).parts
    last = dimer.rules(model, dna[2:3]).parts
    pd.testing.assert_frame_equal(together.tail(len(last)).reset_index(drop=True), last)


def test_a_long_job_goes_on_in_workers_and_keeps_its_order(monkeypatch):
    monkeypatch.setattr(blocks, "_LONG_SECONDS", 0)
    monkeypatch.setattr(blocks, "allowed_cores", lambda: 2)
    monkeypatch.setattr(blocks, "parent_process", lambda: None)
    calls = (partial(lambda n: (n, os.getpid()), n) for n in range(4))
    numbers, processes = zip(*blocks.results_in_order(calls, 4, None), strict=True)
    assert numbers == (0, 1, 2, 3)
    assert [process == os.getpid() for process in processes] == [True, False, False, False]


def test_pytorch_finds_the_same_rule(one):
    pytest.importorskip("torch")
    rules = dimer.rules(REPRESSED, genomics.read_sequences([TEXT]), device="cpu", batch_size=5)
    assert rules.summary["rule"].tolist() == one.summary["rule"].tolist()


def test_an_ensemble_has_the_sets_that_all_its_members_need():
    members = [planted.network(LOGICS[name], len(TEXT)) for name in ("and", "or")]
    dna = genomics.read_sequences([TEXT])
    rules = dimer.rules(dimer.ensemble(members), dna)
    assert rules.summary["rule"][0] == "AGATAAGC and (CAGCTGTT@22 or CAGCTGTT@40)"
    assert rules.parts["alone"].tolist() == pytest.approx([1.5] * 3, abs=0.05)


def test_tiles_of_a_long_sequence_are_named_by_their_places(capsys):
    bases = np.random.default_rng(0).choice(list("ACGT"), 2000)
    for start, word in {130: "A", 1010: "B", 1900: "B"}.items():
        bases[start : start + 8] = list(WORDS[word])
    dna = genomics.read_sequences(["".join(bases)])
    rules = dimer.rules(planted.network(LOGICS["and"], 2000), dna, parts=250, progress=True)
    assert rules.summary["rule"][0] == "0-250 and (1000-1250 or 1750-2000)"
    assert rules.summary["complete"][0] and "1/1" in capsys.readouterr().err


def test_past_the_budget_a_rule_is_incomplete_and_its_sets_hold(monkeypatch):
    monkeypatch.setattr("dimer.logic.sequences.find.BUDGET", 20)
    build = dimer.network.Builder((12, 4))
    total = dimer.Model(build.graph(build.dense(build.flatten("input"), np.ones((48, 1)))))
    dna = genomics.read_sequences([TEXT[:12]])
    rules = dimer.rules(total, dna, epsilon=0.55, parts=1, baseline="zero")
    assert not rules.summary["complete"][0] and set(rules.sets["parts"].map(len)) == {6}


def test_a_set_that_only_the_first_shuffles_favour_is_not_in_the_rule(monkeypatch):
    # Here every set with a site looks enough, so only the test on new shuffles can tell.
    monkeypatch.setattr(Knockouts, "_seems_enough", lambda _, kept: kept.any(axis=1))
    groups = {"gata": range(5, 13), "ebox": range(22, 30)}
    rules = dimer.rules(REPRESSED, genomics.read_sequences([TEXT]), parts=groups)
    assert rules.sets["parts"].tolist() == [("gata", "ebox")]


@pytest.mark.parametrize("response", variant_cases.RESPONSES)
def test_a_variant_needs_its_site_and_the_partner_but_not_the_bystander(tmp_path, response):
    case = variant_cases.planted(tmp_path, variant_cases.KINDS, 60)
    model = variant_cases.enhancer(60, response)
    known = database(tmp_path, {"GATA": variant_cases.SITE, "E-box": variant_cases.PARTNER})
    rules = dimer.rules(model, case.variants, database=known)
    effects = genomics.variant_effects(model, case.variants)
    columns = ["chrom", "pos", "ref", "alt", "effect", "ref_output", "alt_output"]
    pd.testing.assert_frame_equal(rules.summary[columns], effects[columns], check_dtype=False)
    named = genomics.variant_motifs(case.variants, known)["motif"]
    assert rules.sets["parts"].map(set).tolist() == [{motif, "E-box"} for motif in named]
    for row, (_, parts) in enumerate(rules.parts.groupby("example", sort=False)):
        covered = as_matrix(map(range, parts["from"], parts["to"]), 60).any(axis=0)
        assert (covered >= case.site[row] | case.partner[row]).all()
        assert not (covered & case.bystander[row]).any()


def test_a_site_that_a_variant_makes_is_named_after_its_new_motif(tmp_path):
    case = variant_cases.planted(tmp_path, ["new site"], 60)
    # This word fits the reference better than the new motif does, but the variant leaves it alone.
    place = 30 - case.site[0].argmax()
    words = {"rival": variant_cases.SITE[:place] + "N" + variant_cases.SITE[place + 1 :]}
    known = database(tmp_path, words | {"new": variant_cases.SITE, "E-box": variant_cases.PARTNER})
    rules = dimer.rules(variant_cases.enhancer(60), case.variants, database=known)
    assert set(rules.sets["parts"][0]) == {"new", "E-box"}


def test_variants_fit_a_model_that_takes_the_bases_first(tmp_path):
    variants = variant_cases.planted(tmp_path, variant_cases.KINDS, 60).variants[:1]
    build = dimer.network.Builder((4, 60))
    kernel = genomics.read_sequences([variant_cases.SITE]).X[0][..., None]
    match = build.activation(build.conv(build.permute("input", [1, 0]), kernel, [-7]), "relu")
    rules = dimer.rules(dimer.Model(build.graph(build.reduce(match, "max", [0]))), variants)
    assert rules.summary["effect"].tolist() == [-1]
    assert repr(rules).startswith("Rules of 1 variant at")


def test_sites_without_a_place_are_not_written_as_bed(one, tmp_path):
    with pytest.raises(dimer.DimerError, match="place in a genome"):
        one.write_bed(tmp_path / "sites.bed")
    assert not list(tmp_path.iterdir())


def test_rules_come_back_from_their_file(one, tmp_path):
    one.save(tmp_path / "rules.h5")
    loaded = dimer.load_rules(tmp_path / "rules.h5")
    for name in ("summary", "parts", "sets", "pairs"):
        assert getattr(loaded, name).to_dict("list") == getattr(one, name).to_dict("list")
    assert loaded.settings == one.settings and repr(loaded) == repr(one)
    assert loaded.partners().equals(one.partners())

    with pytest.raises(DimerError, match="load_rules"):
        dimer.load_result(tmp_path / "rules.h5")
    with h5py.File(tmp_path / "rules.h5", "r+") as file:
        del file["sets"]
    with pytest.raises(DimerError, match="damaged"):
        dimer.load_rules(tmp_path / "rules.h5")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"epsilon": [0.1, 0.2]}, "epsilon=.*must be a finite number"),
        ({"epsilon": -1}, "epsilon=-1"),
        ({"parts": 2}, "40 parts.*32 at most"),
        ({"parts": "position"}, "80 parts"),
        ({"parts": 0}, "parts=0"),
        ({"parts": dimer.Gates(tile=8, smoothness=1)}, "smoothness"),
        ({"test": "genes"}, "test= tries a label's sets"),
        ({"database": "missing.meme"}, "missing.meme"),
        ({"n_jobs": 0}, "n_jobs=0"),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises(DimerError, match=message):
        dimer.rules(REPRESSED, genomics.read_sequences([TEXT]), **options)
