"""`dimer rules`, on nets whose logic is known on paper."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import dimer
from dimer.cli import main
from dimer.data import seen
from dimer.files.text import read_table
from tests.logic import peaks, planted

LOGIC = planted.LOGICS["nested"]
LENGTH = 60
QUIET = "--figures none -o out"

# The command shows its warnings, which the tests' settings would turn into errors.
pytestmark = pytest.mark.filterwarnings("always::dimer.DimerWarning")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(line):
    return main(line.split())


def contents():
    return {file.name: file.read_bytes() for file in Path("out").iterdir()}


@pytest.fixture
def starts():
    """Two sequences for "A and (B or C)", as FASTA and as peaks at 10 to 70 of two chromosomes."""
    data, starts = planted.sequences(LOGIC, 2, LENGTH)
    texts = ["".join(np.array(list("ACGT"))[x.argmax(axis=1)]) for x in data.X]
    Path("dna.fa").write_text("".join(f">s{n}\n{text}\n" for n, text in enumerate(texts)))
    flank = "ACACACACAC"
    chromosomes = (f">chr{n}\n{flank}{text}{flank}\n" for n, text in enumerate(texts))
    Path("genome.fa").write_text("".join(chromosomes))
    Path("peaks.bed").write_text("chr0\t30\t50\tp0\nchr1\t35\t45\tp1\nchr1\t0\t4\tedge\n")
    motifs = []
    for name in "ABC":
        counts = 20 * dimer.genomics.read_sequences([planted.WORDS[name]]).X[0].T.astype(int)
        rows = (f"{base} {row}\n" for base, row in zip("ACGT", counts, strict=True))
        motifs.append(f">TF{name}\n{''.join(rows)}")
    Path("known.jaspar").write_text("".join(motifs))
    planted.network(LOGIC, LENGTH).save("dna.h5")
    return starts


@pytest.fixture
def genes():
    """Genes that are "on" with A and (B or C). The net was trained on the first 400."""
    terms = ["AB", "AC"]
    genes = peaks.labelled(terms, peaks.peaks(800, 4))
    genes.save("genes.h5")
    peaks.network(terms, 4).replace(seen=seen.record(genes[:400])).save("tracks.h5")
    return genes


def test_peaks_give_named_rules_and_the_planted_sites_as_bed(starts, capsys):
    assert run("rules dna.h5 peaks.bed --genome genome.fa --database known.jaspar -o out") == 0
    tables = {f"{name}.tsv" for name in ("rules", "parts", "sets", "pairs", "partners", "dropped")}
    assert contents().keys() == tables | {"rules.h5", "rules.png", "parts.bed", "run.json"}
    sets = read_table("out/sets.tsv")
    for _, own in sets.groupby("example")["parts"]:
        found = {frozenset(parts.split(" and ")) for parts in own}
        assert found == {frozenset({"TFA", "TFB"}), frozenset({"TFA", "TFC"})}
    bed = {tuple(line.split()[:4]) for line in Path("out/parts.bed").read_text().splitlines()}
    assert bed == {
        (f"chr{n}", str(10 + start), str(18 + start), f"TF{name}|{role}|p{n}")
        for n in range(2)
        for name, role, start in zip("ABC", ("needed", "spare", "spare"), starts[n], strict=True)
    }
    assert read_table("out/dropped.tsv")["name"].tolist() == ["edge"]
    printed = capsys.readouterr().out
    assert all(rule in printed for rule in read_table("out/rules.tsv")["rule"])
    assert run("inspect out/rules.h5") == 0
    assert capsys.readouterr().out in printed


@pytest.mark.parametrize(
    ("options", "arguments"),
    [
        ("--epsilon 0.1 --seed 3 --batch-size 7", {"epsilon": 0.1, "seed": 3, "batch_size": 7}),
        ("--tile 20", {"parts": 20}),
        ("--within 0 30", {"parts": dimer.Gates(within=(0, 30))}),
    ],
)
def test_fasta_gives_what_the_library_does(starts, options, arguments):
    assert run(f"rules dna.h5 dna.fa {options} {QUIET}") == 0
    dna = dimer.genomics.read_sequences("dna.fa")
    direct = dimer.rules(dimer.load_model("dna.h5"), dna, **arguments)
    saved = dimer.load_rules("out/rules.h5")
    pd.testing.assert_frame_equal(saved.parts, direct.parts, check_dtype=False)
    assert read_table("out/rules.tsv")["rule"].tolist() == direct.summary["rule"].tolist()
    assert "parts.bed" not in contents()


def test_sequences_without_a_site_have_no_rule_but_every_file(starts):
    Path("dna.fa").write_text(f">chr1:0-{LENGTH}\n{'ACGTTA' * (LENGTH // 6)}\n")
    assert run("rules dna.h5 dna.fa -o out") == 0
    assert read_table("out/rules.tsv")["status"].tolist() == ["baseline_suffices"]
    assert contents()["parts.bed"] == b""


def test_tracks_are_tested_on_the_genes_that_the_model_never_saw(genes, capsys):
    assert run("rules tracks.h5 genes.h5 --labels on -o out") == 0
    printed = capsys.readouterr().out
    assert "A and (B or C)" in printed and "tested on the other 400" in printed
    sets = read_table("out/sets.tsv")
    assert dict(sets[["parts", "verdict"]].to_numpy()) == {
        "A and B": "confirmed",
        "A and C": "confirmed",
    }
    model = dimer.load_model("tracks.h5")
    direct = dimer.rules(model, genes[:400], labels=["on"], test=genes[400:])
    assert sets["q_value"].tolist() == pytest.approx(
        direct.sets["q_value"].tolist(), rel=1e-9, abs=0
    )
    assert contents()["rules.png"].startswith(b"\x89PNG")

    assert run(f"rules tracks.h5 genes.h5 --no-test {QUIET}") == 0
    assert not {"refuted.tsv", "rules.png"} & contents().keys()


def test_other_genes_can_refute_a_set(genes, capsys):
    peaks.labelled(["AB"], peaks.peaks(600, 4, seed=1)).save("other.h5")
    assert run(f"rules tracks.h5 genes.h5 --labels on --test other.h5 {QUIET}") == 0
    assert read_table("out/rules.tsv")["rule"].tolist() == ["A and B"]
    assert read_table("out/refuted.tsv")["parts"].tolist() == ["A and C"]
    assert "The sets left out" in capsys.readouterr().out


def test_parts_are_chosen_by_name_or_joined_by_a_table(genes):
    line = f"rules tracks.h5 genes.h5 --labels on --no-test {QUIET}"
    assert run(f"{line} --parts A D") == 0
    assert read_table("out/parts.tsv")["part"].tolist() == ["A", "D"]
    sets = pd.DataFrame({"track": list("ABC"), "set": ["first", "either", "either"], "note": "x"})
    for columns in (["track", "set"], ["set", "track"], ["note", "track", "set"]):
        sets[columns].to_csv("sets.csv", index=False)
        assert run(f"{line} --group-file sets.csv") == 0
        assert read_table("out/rules.tsv")["rule"].tolist() == ["first and either"]


def test_another_commands_folder_is_left_alone(genes, capsys):
    assert run(f"extract tracks.h5 genes.h5 --epsilon 0.1 {QUIET}") == 0
    record = json.loads(contents()["run.json"])
    # As a released version wrote it.
    del record["command"]
    Path("out/run.json").write_text(json.dumps(record))
    before = contents()
    assert run(f"rules tracks.h5 genes.h5 {QUIET}") == 1
    assert "holds the files of `dimer extract`" in capsys.readouterr().err
    assert contents() == before


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("tracks.h5 genes.h5 --parts A Z", "DATA has no 'Z'. Choose among 'A', 'B'"),
        ("tracks.h5 genes.h5 --database known.jaspar", "--database names the sites"),
        ("tracks.h5 genes.h5 --test genes.h5", "would confirm even noise"),
        ("tracks.h5 genes.h5 --both-strands", "needs one-hot DNA"),
        ("tracks.h5 wide.npz", "--parts, or join them into sets with --group-file"),
        ("three.h5 peaks.bed --genome genome.fa", "Give a model of DNA"),
        ("dna.h5 dna.fa --parts A", "Try --tile"),
        ("dna.h5 dna.fa --tile 0", "--tile 0"),
        ("dna.h5 dna.fa --database absent.meme", "absent.meme"),
        ("dna.h5 dna.fa dna.fa", "All files but the last are models"),
        ("dna.h5 tracks.h5 dna.fa", "an ensemble has one input"),
    ],
)
def test_bad_input_gets_one_line_and_no_file(starts, genes, line, message, capsys):
    peaks.network(["A"], 3).save("three.h5")
    np.savez("wide.npz", X=np.ones((2, 40)), y=["on", "off"])
    assert run(f"rules {line} -o out") == 1
    out, err = capsys.readouterr()
    assert (out, err.count("\n")) == ("", 1)
    assert message in err
    assert not list(Path().glob("out/*"))


def test_inspect_shows_the_verdicts_of_a_run(genes, capsys):
    assert run(f"rules tracks.h5 genes.h5 {QUIET}") == 0
    capsys.readouterr()
    assert run("inspect out") == 0
    assert "confirmed" in capsys.readouterr().out


def test_parts_that_the_other_inputs_replace_are_explained(genes, capsys):
    assert run(f"rules tracks.h5 genes.h5 --parts D --labels on --no-test {QUIET}") == 0
    assert "The inputs outside --parts stay as they are" in capsys.readouterr().out


def test_rules_are_not_taken_for_a_result(genes, capsys):
    assert run(f"rules tracks.h5 genes.h5 {QUIET}") == 0
    assert run("motifs out/rules.h5") == 1
    assert "holds rules, not a result" in capsys.readouterr().err
