"""Motifs of networks that look for known words, and of gates that are planted by hand."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib import pyplot
from memelite.io import read_meme as their_read_meme

import dimer
from dimer import DimerError, DimerWarning, genomics
from dimer.cli import main
from dimer.genomics.sequences.meme import write_meme
from dimer.network import Builder
from dimer.problem.features import VERIFIED
from tests.genomics.files import save
from tests.genomics.sequences.test_genome import cut, fasta

GATA, EBOX, NFY = "AGATAAGA", "GTCACGTGAC", "GACCAATCAG"
QUICK = {"epsilon": 0.1, "effort": 0.25}


def other_strand(text):
    return text[::-1].translate(str.maketrans("ACGTacgt", "TGCAtgca"))


def either(text):
    return min(text, other_strand(text))


def sequences(words, count=40, length=60, seed=0, spacers=range(2, 16), turned=True):
    """Random DNA in lower case, with the words in upper case, in order; a dot is any base."""
    random, texts = np.random.default_rng(seed), []
    for _ in range(count):
        text = "." * random.integers(8)
        for word in words:
            text += other_strand(word) if turned and random.random() < 0.5 else word
            text += "." * random.choice(spacers)
        filler = random.choice(list("acgt"), length)
        texts.append("".join(f if c == "." else c for c, f in zip(text.ljust(length, "."), filler)))  # noqa: B905
    return texts


def planted(texts, data=None, strays=0.0):
    """A result whose features keep the upper-case letters, and some others at random."""
    data = genomics.read_sequences(texts) if data is None else data
    build = Builder(data.X.shape[1:])
    total = build.dense(build.flatten("input"), np.ones((data.X[0].size, 1)))
    options = {"epsilon": 0.1, "baseline": "zero", "reference": "example"}
    result = dimer.extract(dimer.Model(build.graph(total)), data, **options)
    gate = np.array([[letter in "ACGT" for letter in text] for text in texts])
    gate = 1.0 * (gate | (np.random.default_rng(1).random(gate.shape) < strays))
    row, number = np.nonzero(gate)
    figures = {"status": np.full(len(gate), VERIFIED), "n_gates": (gate > 0).sum(axis=1)}
    result.found = result.found._replace(
        figures=result.found.figures | figures,
        number=number,
        gate=gate[row, number],
        score=gate[row, number],
    )
    vars(result).pop("summary", None)
    return result


def network(weights, length=60):
    """One number: the sum of each word's weight for each of its copies, on either strand."""
    build, parts = Builder((length, 4)), []
    for word, weight in weights.items():
        kernel = genomics.read_sequences(sorted({word, other_strand(word)})).X.transpose(1, 2, 0)
        # Half a match is worth a little, so that the search has a slope to follow.
        match = build.conv("input", 2 * kernel, np.full(kernel.shape[2], 1.0 - 2 * len(word)))
        flat = build.flatten(build.activation(match, "sigmoid"))
        size = (length - len(word) + 1) * kernel.shape[2]
        parts.append(build.dense(flat, np.full((size, 1), weight)))
    return dimer.Model(build.graph(build.add("add", parts) if len(parts) > 1 else parts[0]))


def words_of(found):
    return sorted(map(either, found.summary["consensus"]))


@pytest.fixture
def database(tmp_path):
    random = np.random.default_rng(0)
    known = {f"M{n} decoy": random.dirichlet([0.3] * 4, 9) for n in range(40)}
    for name, word in (("M40 Gata", GATA), ("M41 USF$", EBOX), ("M42 NFY", NFY)):
        known[name] = 0.9 * genomics.read_sequences([word]).X[0] + 0.025
    write_meme(tmp_path / "known.meme", {name: (matrix, 20) for name, matrix in known.items()})
    return tmp_path / "known.meme"


@pytest.mark.parametrize(
    ("words", "options"),
    [
        ([GATA, EBOX], {}),
        ([GATA, NFY], {"spacers": [0, 1], "turned": False, "count": 300}),
        ([GATA, NFY], {"spacers": [9], "turned": False}),
        (["CACGTG", "CAGCTG"], {}),
        (["TGCGCATGCGCA"], {"count": 200}),
        (["TGACTCA", "TGACGTCA"], {}),
        (["AGGTCA...TGACCT"], {"count": 100}),
        (["CGG...........CCG"], {"count": 100}),
    ],
)
def test_planted_words_come_back_each_with_all_its_sites(words, options):
    found = genomics.motifs(planted(sequences(words, **options), strays=0.02))
    assert words_of(found) == sorted(either(word.replace(".", "N")) for word in words)
    assert set(found.summary["n_sites"]) == {options.get("count", 40)}


@pytest.mark.parametrize("seed", range(4))
def test_bases_kept_at_random_give_no_motif_even_where_the_dna_has_one(seed, tmp_path):
    texts = [text.lower() for text in sequences([EBOX], 200, seed=seed)]
    starts = np.random.default_rng(seed).integers(0, 48, len(texts))
    texts = [
        t[:a] + t[a : a + 12].upper() + t[a + 12 :] for t, a in zip(texts, starts, strict=True)
    ]
    found = genomics.motifs(planted(texts, strays=0.03))
    assert (len(found.summary), len(found.sites), found.matrices) == (0, 0, {})
    assert "No motif" in repr(found)
    found.write_meme(tmp_path / "none.meme")
    assert their_read_meme(tmp_path / "none.meme") == {}
    pyplot.close(found.plot())


@settings(max_examples=8)
@given(
    seed=st.integers(0, 1000),
    strands=st.lists(st.sampled_from("+-."), min_size=20, max_size=20),
    length=st.integers(44, 47),
)
def test_the_genome_has_each_site_where_it_is_written(tmp_path_factory, seed, strands, length):
    folder = tmp_path_factory.mktemp("sites")
    texts = sequences(["AGAT.AGAC", "GTCACGTGAC"], 20, length, seed, range(5, 9))
    # The first site hangs over its sequence's end.
    texts[0] = "GAT" + "cAGAC" + texts[0][8:].lower()
    pieces = [other_strand(t) if s == "-" else t for t, s in zip(texts, strands, strict=True)]
    genome = {"1": "nnn".join(pieces)}
    starts = (length + 3) * np.arange(20)
    rows = [("chr1", a, a + length, f"p{a}", 0, s) for a, s in zip(starts, strands, strict=True)]
    path = save(folder / "g.fa", fasta(genome))
    result = planted(texts, genomics.read_sequences(save(folder / "p.bed", rows), genome=path))
    found = genomics.motifs(result)
    assert found.summary["n_sites"].tolist() == [20, 19]
    for table in (found.sites, result.runs()):
        places = table[["chrom", "start", "end", "strand"]].itertuples(index=False)
        assert [cut(*place, genome) for place in places] == table["sequence"].tolist()
    assert len(result.runs()) == 39

    found.write_bed(folder / "sites.bed")
    result.write_bed(folder / "runs.bed")
    sites, runs = (pd.read_table(folder / f"{n}.bed", header=None) for n in ("sites", "runs"))
    assert len(sites) == len(runs) == 39
    for chrom, start, end, name, _, strand in runs.to_numpy():
        assert cut(chrom, start, end, strand, genome) == name.split("|")[-1]
    for chrom, start, end, name, _, strand in sites[sites[1] > 0].to_numpy():
        matrix, site = found.matrices[name.split("|")[0]], cut(chrom, start, end, strand, genome)
        if len(site) == len(matrix):
            assert sum(matrix.loc[at, base] > 0.9 for at, base in enumerate(site)) >= 8


@pytest.fixture(scope="module")
def both_ways():
    texts = sequences([GATA], 12) + sequences([EBOX], 8, seed=1)
    return network({GATA: 1.0, EBOX: -1.0}), genomics.read_sequences(texts)


def test_sites_that_raise_a_number_are_apart_from_those_that_lower_it(both_ways, tmp_path):
    result = dimer.extract(*both_ways, epsilon=[0.08, 0.6])
    result.save(tmp_path / "r.h5")
    found = genomics.motifs(result)
    assert found.epsilon == 0.08
    rows = found.summary.assign(consensus=found.summary["consensus"].map(either))
    assert rows[["consensus", "n_sites", "direction"]].to_numpy().tolist() == [
        [GATA, 12, "raises"],
        [EBOX, 8, "lowers"],
    ]
    loaded = genomics.motifs(dimer.load_result(tmp_path / "r.h5"), epsilon=0.08)
    pd.testing.assert_frame_equal(loaded.sites, found.sites)
    with pytest.raises(DimerError, match=r"no places.*genome="):
        found.write_bed(tmp_path / "sites.bed")
    with pytest.raises(DimerError, match="Say which slack"):
        genomics.motifs(result, epsilon=[0.08, 0.6])


def test_the_few_bases_that_break_a_site_lead_to_its_motif(both_ways):
    result = dimer.extract(*both_ways, question="necessary", **QUICK)
    assert result.summary["n_gates"].median() < 6
    found = genomics.motifs(result).summary
    assert dict(zip(found["direction"], map(either, found["consensus"]), strict=True)) == {
        "raises": GATA,
        "lowers": EBOX,
    }


def test_shuffles_give_only_motifs_that_move_the_network():
    data = genomics.read_sequences(sequences([NFY], 80), negatives=1)
    model, shuffles = network({"GATAA": 1.0}), data[data.y == "shuffled"]
    with pytest.warns(DimerWarning, match="no effect to lose"):
        found = genomics.motifs(dimer.extract(model, shuffles, reference="example", **QUICK))
    assert either(found.summary["consensus"][0]) == "GATAA"
    for word, direction in found.summary[["consensus", "direction"]].to_numpy():
        X = shuffles.X.copy()
        X[:, 20 : 20 + len(word)] = genomics.read_sequences([word]).X
        change = (model.forward(X.reshape(80, -1)) - model.forward(shuffles.X.reshape(80, -1)))[
            :, 0
        ]
        assert change.mean() / change.std() * 80**0.5 * (1 if direction == "raises" else -1) > 3


def test_labels_have_their_own_motifs_in_any_layout_of_the_axes():
    texts = sequences([GATA], 20) + sequences([NFY], 15, seed=1)
    data = genomics.read_sequences(texts, ["a"] * 20 + ["b"] * 15)
    data = data.replace(X=data.X[..., [0, 2, 1, 3]], axes={"position": None, "base": list("AGCT")})
    result = planted(texts, data.transpose("base", "position"))
    assert words_of(genomics.motifs(result)) == sorted(map(either, [GATA, NFY]))
    assert words_of(genomics.motifs(result, label="b")) == [either(NFY)]


def test_averages_have_no_motifs(both_ways):
    result = dimer.extract(*both_ways, epsilon=0.5, reference="mean", baseline="zero")
    with pytest.raises(DimerError, match='reference="example"'):
        genomics.motifs(result)


def test_motifs_are_named_drawn_and_read_by_other_tools(database, tmp_path):
    found = genomics.motifs(planted(sequences([GATA, EBOX])), database)
    matches = dict(
        zip(map(either, found.summary["consensus"]), found.summary["match"], strict=True)
    )
    assert matches == {GATA: "M40 Gata", EBOX: "M41 USF$"}
    assert (found.summary["p_value"] < 1e-4).all() and found.summary["de_novo"].all()
    assert found.summary["next_matches"].str.count(", ").tolist() == [3, 3]
    assert genomics.motifs(planted(sequences([GATA], 2)), database).summary.columns.equals(
        found.summary.columns
    )
    found.write_meme(tmp_path / "m.meme")
    theirs = their_read_meme(tmp_path / "m.meme")
    assert list(theirs) == list(found.matrices)
    for name, matrix in found.matrices.items():
        np.testing.assert_allclose(theirs[name].T, matrix, atol=1e-6)
    figure = found.plot()
    figure.canvas.draw()
    assert [len(panel.collections[0].get_paths()) for panel in figure.axes[::2]] == [
        len(word) for word in found.summary["consensus"]
    ]
    pyplot.close(figure)


def test_a_motif_that_the_database_lacks_gets_no_name(database):
    found = genomics.motifs(planted(sequences([GATA, "TTTCGCGCAT"])), database)
    rows = found.summary.set_index(found.summary["consensus"].map(either))
    assert rows["match"].to_dict() == {GATA: "M40 Gata", either("TTTCGCGCAT"): ""}
    assert rows["e_value"].tolist() == pytest.approx(43 * rows["p_value"])
    pyplot.close(found.plot())


def test_a_database_of_one_motif_names_it(tmp_path):
    write_meme(tmp_path / "m", {"Gata": (0.8 * genomics.read_sequences([GATA]).X[0] + 0.05, 9)})
    found = genomics.motifs(planted(sequences([GATA, EBOX])), tmp_path / "m").summary
    assert found.loc[found["p_value"] < 1e-3, "match"].tolist() == ["Gata"]
    assert sorted(found["match"]) == ["", "Gata"]


@pytest.mark.parametrize("sign", ["text", "axis", "database", "option"])
def test_rna_is_aligned_and_matched_on_one_strand(tmp_path, sign):
    words = {"sense": GATA, "antisense": other_strand(GATA)}
    texts = sequences([words["sense"]], 30, turned=False)
    texts += sequences([words["antisense"]], 20, turned=False, seed=1)
    as_rna = [text.upper().replace("T", "U") for text in texts]
    data = genomics.read_sequences(as_rna if sign == "text" else texts)
    if sign == "axis":
        data = data.replace(axes={"position": None, "base": list("ACGU")})
    # The other strand of the sharper matrix would be the best match of both words.
    sense, antisense = genomics.read_sequences(list(words.values())).X
    known = {"sense": (0.8 * sense + 0.05, 9), "antisense": (0.96 * antisense + 0.01, 9)}
    write_meme(tmp_path / "m", known, "ACGU" if sign == "database" else "ACGT")
    option = False if sign == "option" else None
    found = genomics.motifs(planted(texts, data), tmp_path / "m", both_strands=option)
    assert found.summary[["match", "n_sites"]].to_numpy().tolist() == [
        ["sense", 30],
        ["antisense", 20],
    ]
    assert found.summary["consensus"][0] == ("AGAUAAGA" if sign == "axis" else GATA)
    assert set(found.sites["strand"]) == {"+"}
    found.write_meme(tmp_path / "found.meme")
    assert "strands: +\n" in (tmp_path / "found.meme").read_text()


def test_sites_in_shuffles_are_listed_but_have_no_place(tmp_path):
    texts = sequences([NFY], 20)
    records = "".join(f">chr1:{n}00-{n}60\n{text}\n" for n, text in enumerate(texts[:10], 1))
    data = genomics.read_sequences(save(tmp_path / "s.fa", records), negatives=1)
    result = planted(texts, data.replace(X=genomics.read_sequences(texts).X))
    found = genomics.motifs(result)
    for table in (found.sites, result.runs()):
        assert table["start"].isna().tolist() == [False] * 10 + [True] * 10
    with pytest.warns(DimerWarning, match="10 sites lie in shuffles"):
        found.write_bed(tmp_path / "sites.bed")
    result.write_bed(tmp_path / "runs.bed")
    for name in ("sites.bed", "runs.bed"):
        starts = [line.split()[1] for line in (tmp_path / name).read_text().splitlines()]
        assert starts == [
            str(100 * n + next(at for at, c in enumerate(text) if c.isupper()))
            for n, text in enumerate(texts[:10], 1)
        ]
    result.write_fasta(tmp_path / "runs.fa")
    assert (tmp_path / "runs.fa").read_text().count(" chr1:") == 10


def test_the_command_line_goes_from_peaks_to_named_sites(tmp_path, monkeypatch, database, capsys):
    monkeypatch.chdir(tmp_path)
    genome = {"1": "".join(sequences([GATA], 10))}
    save(Path("g.fa"), fasta(genome))
    save(Path("p.bed"), [("chr1", at + 20, at + 40) for at in range(0, 600, 60)])
    network({GATA: 1.0}).save("model.h5")
    assert main(["inspect", "p.bed", "--genome", "g.fa", "--length", "60", "--negatives", "2"]) == 0
    assert "shuffled (20), peak (10)" in capsys.readouterr().out
    extract = "extract model.h5 p.bed --genome g.fa --length 60 --epsilon 0.1 --figures none -o out"
    assert main(extract.split()) == 0
    first = {path.name for path in Path("out").iterdir()}

    assert main(["motifs", "out", "--database", str(database), "--figures", "svg"]) == 0
    assert "M40 Gata" in capsys.readouterr().out
    for line in Path("out/sites.bed").read_text().splitlines():
        chrom, start, end, name, _, strand = line.split()
        assert either(cut(chrom, int(start), int(end), strand, genome)) == GATA
        assert name.startswith("motif_1|M40_Gata|chr1:")
    assert main(["motifs", "out/result.h5", "--figures", "none"]) == 0
    added = {"motifs.tsv", "motifs.meme", "sites.tsv", "sites.bed"}
    assert {path.name for path in Path("out").iterdir()} == first | added
    assert json.loads(Path("out/run.json").read_text())["options"]["model"] == "model.h5"
    assert main(extract.split()) == 0
    assert {path.name for path in Path("out").iterdir()} == first


def test_deepstarr_enhancers_show_ap1_and_gata(real_data):
    stem = real_data / "sequence_models" / "deepstarr"
    model = dimer.load_model(f"{stem}.model.h5", architecture=f"{stem}.model.json")
    enhancers = genomics.read_sequences(f"{stem}.enhancers.fa")
    result = dimer.extract(model.readout("Dense_Dev"), enhancers, epsilon=0.1)
    found = genomics.motifs(result, real_data / "motifs" / "JASPAR2026_CORE_vertebrates.meme")
    for word, least in (("TGA.TCA", 6), ("GATAA|TTATC", 4)):
        assert found.summary["consensus"].str.contains(word).any()
        assert found.sites["sequence"].str.contains(word).sum() >= least
