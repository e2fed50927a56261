"""`dimer variants`, on nets whose answers are known on paper."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import dimer
from dimer.cli import main
from dimer.files.text import read_table
from dimer.network import Builder
from tests.figure_text import written
from tests.variant_cases import BYSTANDER, PARTNER, SITE, enhancer

LENGTH = 80
# Counted from 0, the partner lies at 80, the site at 96 and the bystander at 112.
FLANK = "".join(np.random.default_rng(0).choice(list("ACGT"), 80))
GENOME = f"{FLANK}{PARTNER}ACACACAC{SITE}TGTGTGTG{BYSTANDER}{FLANK}"
VCF = """##fileformat=VCFv4.2
#CHROM POS ID REF ALT QUAL FILTER INFO
chr1 91 between A G,<DEL> . . .
chr1 100 site T C . . .
chr1 114 bystander GAC G . . .
chr1 101 wrong G C . . .
""".replace(" ", "\t")
COMMAND = "variants net.h5 hits.vcf --genome genome.fa -o out"
QUIET = f"{COMMAND} --figures none"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("genome.fa").write_text(f">chr1\n{GENOME}\n")
    Path("hits.vcf").write_text(VCF)
    counts = 20 * dimer.genomics.read_sequences([SITE]).X[0].T.astype(int)
    rows = (f"{base} {row}\n" for base, row in zip("ACGT", counts, strict=True))
    Path("known.jaspar").write_text(f">GATA\n{''.join(rows)}")
    enhancer(LENGTH).save("net.h5")


# The command shows its warnings, which the tests' settings would turn into errors.
pytestmark = pytest.mark.filterwarnings("always::dimer.DimerWarning")


def run(line):
    return main(line.split())


def contents():
    return {file.name: file.read_bytes() for file in Path("out").iterdir()}


def counter(weights, *, bases_first=False, **meaning):
    """A net whose outputs add up a weight for each base; `weights` is (4, outputs)."""
    weights = np.array(weights, float)
    build = Builder((4, LENGTH) if bases_first else (LENGTH, 4))
    kernel = weights.repeat(LENGTH, axis=0) if bases_first else np.tile(weights, (LENGTH, 1))
    return dimer.Model(build.graph(build.dense(build.flatten("input"), kernel)), **meaning)


def test_from_a_vcf_to_scores_sites_and_the_lost_motif(capsys):
    assert run(f"{COMMAND} --database known.jaspar --epsilon 0.1") == 0
    tables = {"scores.tsv", "dropped.tsv", "summary.tsv", "runs.tsv"}
    assert contents().keys() == tables | {"result.h5", "features.bed", "features.png", "run.json"}
    vcf = pd.read_csv("hits.vcf", sep="\t", skiprows=1).rename(columns=str.lower)
    vcf = vcf.rename(columns={"#chrom": "chrom"}).assign(alt=vcf["alt"].str.split(","))
    scores = pd.read_csv("out/scores.tsv", sep="\t")
    joined = vcf.explode("alt").merge(scores, on=["chrom", "pos", "id", "ref", "alt"])
    assert dict(joined[["id", "effect"]].to_numpy()) == {"between": 0, "site": -2, "bystander": -5}
    assert dict(read_table("out/dropped.tsv")[["id", "reason"]].to_numpy()) == {
        "between": "symbolic allele",
        "wrong": "reference allele not in the genome",
    }
    summary = read_table("out/summary.tsv")
    assert summary[["example", "change", "motif"]].to_numpy().tolist() == [
        ["bystander", "none", "none"],
        ["site", "lost", "GATA"],
    ]
    bed = [line.split() for line in Path("out/features.bed").read_text().splitlines()]
    assert [(int(start), int(end), name.split("|")[0]) for _, start, end, name, *_ in bed] == [
        (80, 88, "site"),
        (96, 104, "site"),
        (112, 120, "bystander"),
    ]
    out, err = capsys.readouterr()
    assert "Scored 3 variants, and left out 2." in out and "GATA" in out
    assert err.startswith("dimer: warning: hits.vcf: 2 of 5 variants are left out")


@pytest.mark.parametrize(
    ("options", "explained"),
    [
        ("--top 1", ["bystander"]),
        ("--threshold 2", ["bystander", "site"]),
        ("--threshold 2.5 --top 5", ["bystander"]),
        ("--threshold 6", None),
        ("--top 0", None),
    ],
)
def test_the_strongest_are_explained_and_an_earlier_run_goes(options, explained):
    assert run(f"{QUIET} --top 1") == 0
    assert run(f"{QUIET} {options}") == 0
    if explained is None:
        assert contents().keys() == {"scores.tsv", "dropped.tsv", "run.json"}
    else:
        assert read_table("out/summary.tsv")["example"].tolist() == explained


def test_one_id_gives_what_the_library_does():
    options = "--epsilon 0.3 --seed 2 --tile 8 --batch-size 16 --genome genome.fa -o out"
    assert run(f"variants net.h5 chr1:100:T:C {options}") == 0
    variants = dimer.genomics.read_variants("chr1:100:T:C", genome="genome.fa", length=LENGTH)
    asked = {"epsilon": 0.3, "seed": 2, "gates": dimer.Gates(tile=8), "batch_size": 16}
    direct = dimer.extract(enhancer(LENGTH), variants, **asked)
    saved = dimer.load_result("out/result.h5")
    pd.testing.assert_frame_equal(saved.summary, direct.summary)
    assert saved.settings == direct.settings
    assert contents()["features.png"].startswith(b"\x89PNG")


def test_a_variants_rule_is_its_site_and_the_partner():
    assert run("variants net.h5 chr1:100:T:C --genome genome.fa --rules --figures none -o out") == 0
    assert read_table("out/rules.tsv")["rule"].tolist() == [f"{PARTNER} and {SITE}"]


@pytest.mark.parametrize("bases_first", [False, True])
def test_folds_and_strands_are_averaged(bases_first):
    counter([[0], [2], [0], [0]], bases_first=bases_first).save("a.h5")
    counter([[0], [6], [0], [1]], bases_first=bases_first).save("b.h5")
    line = "variants a.h5 b.h5 chr1:100:T:C --genome genome.fa --figures none -o out"
    assert run(line) == 0
    assert read_table("out/scores.tsv")["effect"].tolist() == [(2 + 5) / 2]
    # On the other strand, an A becomes a G, and neither net counts those.
    assert run(f"{line} --both-strands") == 0
    assert read_table("out/scores.tsv")["effect"].tolist() == [(2 + 5) / 4]
    assert read_table("out/summary.tsv")["effect"].tolist() == [(2 + 5) / 4]


def test_several_outputs_are_all_scored_and_one_is_explained(capsys):
    tasks = counter([[0, 0], [1, 0], [0, 3], [0, 0]], head="regression", classes=["C", "G"])
    tasks.save("net.h5")
    Path("hits.vcf").write_text("chr1:100:T:C\nchr1:100:T:G\n")
    assert run(QUIET) == 0
    assert read_table("out/scores.tsv")["effect"].tolist() == [1, 0, 0, 3]
    assert "choose one output with --readout" in capsys.readouterr().out
    assert run(f"{QUIET} --top 1") == 1
    assert "Choose one with --readout" in capsys.readouterr().err
    assert run(f"{QUIET} --top 1 --readout C") == 0
    assert read_table("out/summary.tsv")["alt"].tolist() == ["C"]


def test_a_classifier_ranks_by_the_class_that_it_explains():
    # The reference has far more than a few A, so "A" is its likeliest class.
    counter(np.diag([5, 1, 2, 0])[:, :3], classes=["A", "C", "G"]).save("net.h5")
    Path("hits.vcf").write_text("chr1:100:T:A\nchr1:100:T:C\nchr1:100:T:G\n")
    for option, label in (("", "A"), ("--label G", "G")):
        assert run(f"{QUIET} --top 1 {option}") == 0
        assert read_table("out/summary.tsv")[["label", "alt"]].to_numpy().tolist() == [[label] * 2]


def test_a_profile_is_refused_with_a_readout_that_works(capsys):
    build = Builder((LENGTH, 4))
    cytosines = build.conv("input", np.array([[[0.0], [1], [0], [0]]]), [0.0])
    dimer.Model(build.graph(build.reshape(cytosines, (1, LENGTH))), head="track").save("net.h5")
    assert run(QUIET) == 1
    assert "with --readout, such as the window ...,400:600" in capsys.readouterr().err
    assert run(f"{QUIET} --top 0 --readout ...,40:41") == 0
    assert read_table("out/scores.tsv")["effect"].tolist() == [0, 1, 0]


def test_the_remedies_for_wrong_alleles_are_options(capsys):
    Path("hits.vcf").write_text("chr1:100:C:T\n")
    assert run(f"{QUIET} --top 0") == 1
    assert "--mismatches 'swap'" in capsys.readouterr().err
    assert run(f"{QUIET} --top 0 --mismatches swap") == 0
    assert read_table("out/scores.tsv")[["ref", "effect"]].to_numpy().tolist() == [["T", -2]]
    Path("hits.vcf").write_text("chr1:99:T:C\n")
    assert run(f"{QUIET} --top 0") == 1
    assert "--no-one-based" in capsys.readouterr().err
    assert run(f"{QUIET} --top 0 --no-one-based") == 0
    assert read_table("out/scores.tsv")[["pos", "effect"]].to_numpy().tolist() == [[100, -2]]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--top -1", "--top -1"),
        ("--threshold -2", "--threshold -2"),
        ("--epsilon -0.1", "--epsilon -0.1"),
        ("--top 0 --database known.jaspar", "--database has no use"),
        ("--database genome.fa", "genome.fa"),
        ("--label bound", "the model gives a number"),
        ("--within 500 600", "holds no input"),
        ("--rules --tile 2", "makes 40 parts"),
        ("--n-jobs 0", "--n-jobs 0"),
        ("--genome absent.fa", "absent.fa"),
    ],
)
def test_bad_input_is_refused_before_any_scoring(options, message, capsys, monkeypatch):
    monkeypatch.setattr(dimer.genomics, "variant_effects", None)
    assert run(f"{COMMAND} {options}") == 1
    last = capsys.readouterr().err.splitlines()[-1]
    assert last.startswith("dimer: error: ") and message in last
    assert not Path("out").exists()


def test_a_full_disk_leaves_the_earlier_run_whole(monkeypatch):
    assert run(f"{QUIET} --top 0") == 0
    before = contents()
    calls = iter([None, None, None])

    def fsync(_):
        if next(calls, "full"):
            raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", fsync)
    assert run(f"{QUIET} --top 1") == 1
    assert contents() == before


def test_the_variants_are_never_written_over(capsys):
    Path("scores.tsv").write_text(VCF)
    assert run("variants net.h5 scores.tsv --genome genome.fa -o .") == 1
    assert "is an input" in capsys.readouterr().err
    assert Path("scores.tsv").read_text() == VCF


def test_the_report_has_the_id_that_alleles_share_and_the_motifs_scores(capsys):
    Path("hits.vcf").write_text(VCF.replace("site\tT\tC", "rs7\tT\tC,G"))
    assert run(f"{QUIET} --database known.jaspar") == 0
    out, err = capsys.readouterr()
    rows = [line.split() for line in out.splitlines()]
    assert ["chr1:100:T:G", "rs7"] in [row[:2] for row in rows]
    assert ["ref_score", "alt_score"] in [row[-2:] for row in rows]
    assert "left out" in err
    assert "dataset's" not in err


def test_one_variant_is_counted_as_one(capsys):
    assert run(QUIET.replace("hits.vcf", "chr1:100:T:C")) == 0
    assert capsys.readouterr().out.startswith("Scored 1 variant.")


def test_inspect_knows_a_vcf(capsys):
    assert run("inspect hits.vcf") == 0
    assert capsys.readouterr().out.startswith("Variants: 5,")


def test_the_figure_of_a_rule_marks_the_variant_among_the_sites_of_a_long_window():
    flank = "AC" * 400
    Path("genome.fa").write_text(f">chr1\n{flank}{GENOME}{flank}\n")
    variants = dimer.genomics.read_variants("chr1:900:T:C", genome="genome.fa", length=1000)
    figure = dimer.rules(enhancer(1000), variants).plot()
    [panel] = figure.axes
    assert panel.get_title("left").startswith("variant chr1:900:T:C, effect -2")
    [mark] = [line for line in panel.lines if line.get_marker() == "D"]
    assert mark.get_xdata() == [500.5]
    left, right = panel.get_xlim()
    assert 400 < left < 481 and 505 < right < 600
    assert "part of the effect" in written(figure)
