import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dimer import DimerError, DimerWarning
from dimer.genomics import planted, read_sequences, simulate_sequences
from tests.genomics.files import save


def letters(data):
    return ["".join("ACGT"[row.argmax()] if row.any() else "N" for row in x) for x in data.X]


@given(st.lists(st.text("ACGTNacgtn", min_size=7, max_size=7), min_size=1, max_size=4))
def test_strings_and_fasta_give_the_same_one_hot(tmp_path, sequences):
    fasta = "".join(f">s{n} note\r\n{s[:3]}\r\n{s[3:]}\r\n\r\n" for n, s in enumerate(sequences))
    expected = [[[letter.upper() == base for base in "ACGT"] for letter in s] for s in sequences]
    lines = save(tmp_path / "s.txt", "\n".join(sequences))
    for source in (sequences, np.array(sequences), lines, save(tmp_path / "s.fa.gz", fasta)):
        data = read_sequences(source)
        np.testing.assert_array_equal(data.X, expected)
        assert data.kind == "dna"
    assert data.ids.tolist() == [f"s{n}" for n in range(len(sequences))]


def test_labels_by_name_by_order_and_by_file(tmp_path):
    path = save(tmp_path / "s.fa", ">a\nACGU\n>b\nRYKM\n")
    assert read_sequences(path, pd.Series({"b": 0, "a": 1})).y.tolist() == [1, 0]
    assert read_sequences(path, [0, 1]).y.tolist() == [0, 1]
    table = pd.DataFrame({"seq": ["AA", "CC"], "y": ["a", "c"]}, index=[1, 0])
    for column in (table["seq"], list(table["seq"])):
        assert read_sequences(column, table["y"]).y.tolist() == ["a", "c"]
    data = read_sequences({"bound": path, "free": save(tmp_path / "t.fa", ">a\nTTTT\n")})
    assert data.y.tolist() == ["bound", "bound", "free"]
    assert data.ids.tolist() == ["a", "b", "a#2"]
    assert letters(data) == ["ACGT", "NNNN", "TTTT"]


def test_unequal_lengths_are_refused_or_fitted_around_the_centre():
    with pytest.raises(DimerError, match=r"from 2 \(1\) to 6 \(0\).*length=2"):
        read_sequences(["AACGTT", "CG"])
    assert letters(read_sequences(["AACGTT", "CG"], length=4)) == ["ACGT", "NCGN"]


GENOME = "TTGACCGATAAGGCATCCTA"


@pytest.mark.parametrize("length", [3, 7, 8, 11])
@pytest.mark.parametrize(
    ("header", "minus"),
    [
        ("chr_1:5-13", False),
        ("chr_1:6-13", False),
        ("chr_1_5_13", False),
        ("peak::chr_1:5-13(-)", True),
        ("mm10_dna range=chr_1:6-13 5'pad=0 3'pad=0 strand=- repeatMasking=none", True),
    ],
)
def test_places_in_headers_follow_the_crop(tmp_path, header, minus, length):
    def cut(start, end):
        piece = GENOME[start:end]
        return piece[::-1].translate(str.maketrans("ACGT", "TGCA")) if minus else piece

    data = read_sequences(save(tmp_path / "s.fa", f">{header}\n{cut(5, 13)}\n"), length=length)
    chrom, start, end, strand = data.info.iloc[0]
    assert (chrom, strand) == ("chr_1", "-" if minus else "+")
    pairs = zip(letters(data)[0], cut(start, end), strict=True)
    assert sum(ours == theirs for ours, theirs in pairs) == min(length, 8)


def place_of(tmp_path, *headers):
    records = "".join(f">{header}\nACGTACGT\n" for header in headers)
    info = read_sequences(save(tmp_path / "s.fa", records)).info
    return None if info is None else info.to_numpy().tolist()


MINUS = """(-) /rc :- _- |- :-1 [-] (\N{MINUS SIGN}) (minus) _rev _-_peak ~- ~strand:- ~Strand=-1
~strand=minus ~strand="-" ~minus~strand ~(reverse) ~REVERSE~LENGTH=8 ~reverse~complement ~revcomp
~(complement) ~RC ~negative~strand ~on~the~reverse~strand~of~it ~antisense ~(-)~strand ~-~strand"""
PLUS = """(+) (.) :+ :1 ~strand=+ ~forward ~peak-1 ~negative ~src=a ~gene_biotype:antisense
~score=-1 ~strand=+~reverse~transcriptase ~(+)~-~a~peak ~Myrc ~5'pad=0~strand=+~masking=none"""


def test_the_strand_is_read_in_any_words(tmp_path):
    for marks, strand in ((MINUS, "-"), (PLUS, "+")):
        for mark in marks.split():
            header = "chr1:5-13" + mark.replace("~", " ")
            assert place_of(tmp_path, header) == [["chr1", 5, 13, strand]], header


@pytest.mark.parametrize(
    "header",
    [
        "X:c13-6 Homo sapiens",
        "X:13-6",
        "X_6-13:-",
        "peak(-)::X:5-13",
        "X dna:chromosome chromosome:GRCh38:X:6:13:-1",
        "gene type=exon; loc=X:complement(6..13); name=a",
    ],
)
def test_other_tools_write_the_minus_strand_into_the_place(tmp_path, header):
    assert place_of(tmp_path, header) == [["X", 5, 13, "-"]]


@pytest.mark.parametrize("mark", [" reverse transcriptase", " - a peak", "_R", " -1"])
def test_a_doubtful_strand_gives_no_place(tmp_path, mark):
    with pytest.warns(DimerWarning, match="may or may not mean the minus strand"):
        assert place_of(tmp_path, f"chr1:5-13{mark}", "chr1:25-33") is None


def test_a_doubtful_strand_is_settled_by_its_opposite(tmp_path):
    places = place_of(tmp_path, "chr1:5-13 - Gata1", "chr1:25-33 + Tal1")
    assert [place[3] for place in places] == ["-", "+"]


def test_a_place_of_another_length_is_no_place(tmp_path):
    assert read_sequences(save(tmp_path / "s.fa", ">chr1:0-100\nACGT\n")).info is None


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no sequences"),
        (">a\n>b\nACGT\n", "'a' is empty"),
        (">a\nMKVLE\n", "'a' has 'L' at position 3"),
        ("@read\nACGT\n+\nIIII\n", "'@'.*FASTA"),
        ("My peaks\n>a\nACGT\n", "above its first header"),
    ],
)
def test_what_is_not_dna_is_refused(tmp_path, content, message):
    with pytest.raises(DimerError, match=message):
        read_sequences(save(tmp_path / "s.fa", content))


def test_one_bare_string_is_not_taken_for_a_path():
    with pytest.raises(DimerError, match=r"\[sequence\]"):
        read_sequences("ACGTACGT")


def test_the_motif_lies_where_the_simulation_says():
    data = simulate_sequences(40, 20, motif="gataag", seed=2)
    for sequence, mask, label in zip(letters(data), planted(data), data.y, strict=True):
        assert "".join(np.array(list(sequence))[mask]) == ("GATAAG" if label == "bound" else "")
    assert (data.y == "bound").sum() == 20
