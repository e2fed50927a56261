"""Files that dimer wrote in format version 3. Every release must open them: never write them anew.

The model counts GATAAG in 20 bases. The genome is CATTGACTCCGATAAGGCATCCTAGTCA. The files of rules
are of the same release, but have the version 2. That of labels is from simulated peaks.
"""

from pathlib import Path

import dimer

FILES = Path(__file__).parent / "version_3"


def test_variants_keep_their_alleles():
    result = dimer.load_result(FILES / "variants.h5")
    assert result.summary[["pos", "ref", "alt", "effect", "status"]].values.tolist() == [
        [13, "T", "C", -1, "verified"],
        [13, "TA", "T", -1, "verified"],
        [17, "G", "T", 0, "no_effect"],
    ]
    assert result.runs()[["start", "end", "pattern"]].values.tolist() == [[10, 16, "GATAAG"]] * 2
    trials = result.select(example="chr1:13:TA:T").evaluate(result.model)
    assert trials["holds"].tolist() == [True, False, False, False]


def test_rules_of_sequences_keep_their_sites():
    rules = dimer.load_rules(FILES / "rules.h5")
    assert rules.sets["parts"].tolist() == [("GATAAG",)]
    assert rules.parts[["from", "to", "role"]].values.tolist() == [[10, 16, "needed"]]


def test_rules_of_labels_keep_their_blockers_and_verdicts():
    rules = dimer.load_rules(FILES / "rules_of_labels.h5")
    assert rules.summary["rule"].tolist() == ["A and not B"]
    assert rules.sets[["parts", "unless", "verdict"]].values.tolist() == [
        [("A",), (("B",),), "confirmed"]
    ]


def test_a_sequence_keeps_its_tiles():
    result = dimer.load_result(FILES / "tiles.h5")
    assert result.features[["tile", "position", "to"]].values.tolist() == [[2, 8, 12], [3, 12, 16]]
    assert result.settings["batch_size"] == 16
