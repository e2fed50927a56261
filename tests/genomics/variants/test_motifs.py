"""The motif that a variant loses or gains, in a genome with planted sites."""

import numpy as np
import pytest

import dimer
from dimer.errors import InputError
from dimer.genomics import read_variants, variant_motifs
from tests.genomics.variants.cases import counter, write_genome

pytest.importorskip("Bio")
WORDS = {"GATA": "GATAAG", "AP1": "TGACTCA", "LONG": "TAAGCTTGACC"}
# Counted from 1: GATAAG at 31, LONG at 33, CTTATC at 61, GATCAG at 81, and TGAC TCA split at 101.
BASES = (
    "CCGTACGGTCCATGCGTTCAGCACGTGCCC"
    "GATAAGCTTGACCGTGCGCACGTTCGCGCC"
    "CTTATCGGCGTGCACCGTCC"
    "GATCAGCCGTGCGTACGCGG"
    "TGACGGTCACGCGTTGCCATGCGGTACGCACGTTGCAGCCGT"
)


@pytest.fixture
def database(tmp_path):
    text = ""
    for name, word in WORDS.items():
        rows = (
            f"{base} [{' '.join('9' if b == base else '0' for b in word)}]\n" for base in "ACGT"
        )
        text += f">{name}\n{''.join(rows)}"
    (tmp_path / "known.jaspar").write_text(text)
    return tmp_path / "known.jaspar"


@pytest.fixture
def read(tmp_path):
    genome = write_genome(tmp_path, {"chr1": BASES})
    return lambda *ids: read_variants([f"chr1:{id}" for id in ids], genome=genome, length=40)


@pytest.mark.parametrize(
    ("variant", "expected"),
    [
        ("31:G:C", ["lost", "GATA", "+", 30, 36, "GATAAG"]),
        ("63:T:G", ["lost", "GATA", "-", 60, 66, "CTTATC"]),
        ("62:TT:T", ["lost", "GATA", "-", 60, 66, "CTTATC"]),
        ("63:T:TGG", ["lost", "GATA", "-", 60, 66, "CTTATC"]),
        ("84:C:A", ["gained", "GATA", "+", 80, 86, "GATAAG"]),
        ("84:CA:AAGT", ["gained", "GATA", "+", 80, 85, "GATAAG"]),
        ("104:CGG:C", ["gained", "AP1", "+", 100, 109, "TGACTCA"]),
        ("50:A:AGATAAG", ["gained", "GATA", "+", 50, 50, "GATAAG"]),
    ],
)
def test_the_site_is_named_and_placed(read, database, variant, expected):
    variants = read(variant)
    table = variant_motifs(variants, database)
    row = table.iloc[0]
    assert row[["change", "motif", "strand", "start", "end", "site"]].tolist() == expected
    best = len(expected[-1]) * np.log2(4 * 1.01 / 1.04)
    assert row["ref_score" if expected[0] == "lost" else "alt_score"] == pytest.approx(best)
    assert variant_motifs(variants.transpose("base", "position"), database).equals(table)


def test_a_variant_beside_a_site_or_one_that_spells_it_again_has_none(read, database):
    table = variant_motifs(read("30:C:T", "67:G:A", "60:CC:C", "65:T:TC", "31:G:G"), database)
    assert table["motif"].tolist() == table["change"].tolist() == ["none"] * 5


def test_an_inserted_site_is_named_unless_it_has_no_effect(read, database):
    with pytest.warns(dimer.DimerWarning):
        result = dimer.extract(counter("GATAAG"), read("88:C:CGATAAG", "104:CGG:C"), epsilon=0.2)
    assert result.summary["status"].tolist() == ["baseline_suffices", "no_effect"]
    assert variant_motifs(result, database)["motif"].tolist() == ["GATA", "none"]


def test_a_result_names_the_site_that_the_network_reads(read, database):
    variants = read("34:A:C")
    assert variant_motifs(variants, database, most=5)["motif"].tolist() == ["LONG", "GATA"]
    for word, motif in (("GATAAG", "GATA"), (WORDS["LONG"], "LONG"), ("CCGATA", "none")):
        result = dimer.extract(counter(word), variants, epsilon=[0.1, 0.2])
        table = variant_motifs(result, database, most=5)
        assert table[["epsilon", "motif"]].to_numpy().tolist() == [[0.1, motif], [0.2, motif]]
    plain = dimer.extract(counter("GATAAG"), variants.replace(info=None), epsilon=0.2)
    with pytest.raises(InputError, match="not of variants"):
        variant_motifs(plain, database)
