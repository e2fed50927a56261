"""The same two motifs, written as each database writes them."""

import gzip
import shutil
import tarfile
import zipfile

import numpy as np
import pytest

from dimer import DimerError
from dimer.genomics.sequences import databases
from dimer.genomics.sequences.databases import read_motifs
from tests.genomics.files import save

COUNTS = {
    ("M1.1", "Gata"): np.array([[7, 1, 1, 1], [1, 2, 6, 1], [5, 2, 2, 1], [1, 1, 1, 7]]),
    ("M2.1", "Myc"): np.array([[1, 6, 2, 1], [7, 1, 1, 1], [2, 5, 1, 2]] * 2),
}
SHARES = [counts / 10 for counts in COUNTS.values()]
BOTH = ["M1.1 Gata", "M2.1 Myc"]


def rows(values, first=None, last=""):
    first = [""] * len(values) if first is None else first
    lines = ("\t".join(f"{value:.6g}" for value in row) for row in values)
    return "".join(f"{start}{line}{last}\n" for start, line in zip(first, lines, strict=True))


def numbered_rows(values, last=""):
    return rows(values, [f"{n + 1:02}\t" for n in range(len(values))], last)


def jaspar(key, name, counts):
    return f">{key}\t{name}\n" + rows(counts.T, [f"{base}  [ " for base in "ACGT"], " ]")


def transfac(key, name, counts):
    matrix = numbered_rows(counts, "\tN")
    return f"AC {key}\nXX\nID {name}\nXX\nPO\tA\tC\tG\tT\n{matrix}XX\nCC tax_group:x\nXX\n//\n"


def cis_bp(key, name, counts):
    top = f"TF\tT{key}\nTF Name\t{name}\nGene\tG1\nMotif\t{key}\nFamily\tC2H2 ZF\n"
    return f"{top}Species\tHomo_sapiens\nPos\tA\tC\tG\tT\n{numbered_rows(counts / 10)}\n\n"


def meme(key, name, counts):
    heading = f"letter-probability matrix: alength= 4 w= {len(counts)} nsites= 3 E= 0"
    return f"MOTIF {key} {name}\n{heading}\n{rows(counts / 10)}URL none\n\n"


def meme_report(key, name, counts):
    def section(title):
        return f"{'-' * 20}\n\tMotif {key} {name} {title}\n{'-' * 20}\n"

    return (
        f"MOTIF {key} {name}\twidth =  {len(counts)}  sites =  10  llr = 9  E-value = 1e-3\n"
        f"{section('Description')}{section('in BLOCKS format')}BL   MOTIF {key} width=4\n//\n"
        f"{section('position-specific scoring matrix')}log-odds matrix: w= 4\n{rows(counts)}"
        f"{section('position-specific probability matrix')}"
        f"letter-probability matrix: alength= 4 w= {len(counts)}\n{rows(counts / 10)}"
        f"{section('regular expression')}"
    )


FORMATS = {
    "JASPAR": jaspar,
    "JASPAR's bare rows": lambda key, name, counts: f">{key} {name}\n{rows(counts.T)}",
    "HOMER": lambda key, name, counts: f">ANT\t{key} {name}\t6.1\t-1e+03\t0\n{rows(counts / 10)}",
    "HOCOMOCO's counts": lambda key, name, counts: f"> {key} {name}\n{rows(counts)}",
    "HOCOMOCO's weights": lambda key, name, counts: f">{key} {name}\n{rows(np.log(counts / 2.5))}",
    "TRANSFAC": transfac,
    "CIS-BP": cis_bp,
    "MEME": meme,
    "MEME's report": meme_report,
}
CHANGES = [
    lambda text: text,
    lambda text: text.replace("\n", "\r\n\r\n"),
    lambda text: "My motifs\n" + text.replace("\n", "\n  ").replace("\t", "  ").rstrip(),
]


def written(form):
    return "".join(form(key, name, counts) for (key, name), counts in COUNTS.items())


def check(known, names=BOTH):
    assert list(known.matrices) == names
    for found, shares in zip(known.matrices.values(), SHARES, strict=True):
        np.testing.assert_allclose(found, shares, atol=1e-5)


@pytest.mark.parametrize("form", FORMATS)
def test_each_format_gives_the_same_named_matrices(tmp_path, form):
    for change in CHANGES:
        known = read_motifs(save(tmp_path / "motifs.gz", change(written(FORMATS[form]))))
        check(known)
        assert not known.rna


@pytest.mark.parametrize(
    "text",
    [
        "ALPHABET= ACGU\n" + written(meme),
        'ALPHABET "RNA" RNA-LIKE\nEND ALPHABET\n' + written(meme),
        written(cis_bp).replace("G\tT", "G\tU").replace("TF Name", "RBP Name"),
        written(transfac).replace("G\tT", "G\tU"),
        written(jaspar).replace("T  [", "U  ["),
    ],
)
def test_a_database_of_rna_says_so(tmp_path, text):
    known = read_motifs(save(tmp_path / "motifs", text))
    check(known)
    assert known.rna


@pytest.mark.parametrize("turned", [False, True])
def test_a_bare_square_is_laid_out_by_its_totals(tmp_path, turned):
    known = read_motifs(save(tmp_path / "Gata.pfm", rows(SHARES[0].T if turned else SHARES[0])))
    np.testing.assert_allclose(known.matrices["Gata"], SHARES[0])


def test_folders_and_archives_with_a_file_for_each_matrix(tmp_path, monkeypatch):
    folder = tmp_path / "download"
    (folder / "pwms").mkdir(parents=True)
    for (key, _), counts in COUNTS.items():
        save(folder / "pwms" / f"{key}.txt", f"Pos\tA\tC\tG\tT\n{numbered_rows(counts / 10)}")
    save(folder / "pwms" / "M3.1.txt", "Pos\tA\tC\tG\tT\n")
    save(folder / "README.txt", "Matrices of\n2 factors\n")
    factors = [("Motif_ID", "TF_Name", "TF_Status"), ("M1.1", "Other", "I"), ("M1.1", "Gata", "D")]
    save(folder / "TF_Information.txt", [*factors, ("M2.1", "Myc", "I")])
    with zipfile.ZipFile(tmp_path / "all.zip", "w") as archive:
        for path in folder.rglob("*"):
            archive.write(path, path.relative_to(folder))
    with tarfile.open(tmp_path / "all.tar.gz", "w:gz") as archive:
        archive.add(folder, "download")
    for source in (folder, tmp_path / "all.zip", tmp_path / "all.tar.gz"):
        check(read_motifs(source))
    monkeypatch.setattr(databases, "MAX_BYTES", 100)
    with pytest.raises(DimerError, match="limit"):
        read_motifs(tmp_path / "all.zip")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (">peak\nACGT\n", "no motif in a format"),
        (">MA0001 A\nA [ 1 2 ]\n", "'MA0001 A' is cut short"),
        (written(jaspar)[:-5], "'M2.1 Myc' is cut short"),
        (written(FORMATS["HOMER"])[:-5], "'M2.1 Myc' is cut short"),
        (written(cis_bp).rstrip()[:-4], "'M2.1 Myc' is cut short"),
        (written(transfac)[:-40], "cut short"),
        (written(meme) + "MOTIF last\n", "'last' is cut short"),
        ("MOTIF a\nletter-probability matrix: w= 2\n1 0 0 0\n", "'a' is cut short"),
        ("MOTIF a\nletter-probability matrix:\n" + "0.05 " * 20, "not of DNA"),
        (">a\n" + rows(np.eye(4)), "letters or positions"),
        (">a\n" + rows(np.full((5, 4), -3)), "no probabilities"),
    ],
)
def test_what_is_no_whole_database_is_refused(tmp_path, content, message):
    with pytest.raises(DimerError, match=message):
        read_motifs(save(tmp_path / "motifs", content))


@pytest.mark.parametrize("kind", [None, "zip", "gztar"])
def test_a_compressed_file_among_others_is_read_too(tmp_path, kind):
    folder = tmp_path / "download"
    folder.mkdir()
    first, second = (jaspar(*names, counts).encode() for names, counts in COUNTS.items())
    (folder / "a.jaspar").write_bytes(first)
    (folder / "b.jaspar.gz").write_bytes(gzip.compress(second))
    (folder / "empty.txt").touch()
    check(read_motifs(shutil.make_archive(tmp_path / "all", kind, folder) if kind else folder))


@pytest.mark.parametrize(
    ("files", "content", "message"),
    [(1, b"xy\n" * 3_000_000, "lines for each"), (40, b"#" * 2**20, "250 times")],
    ids=["many lines", "many files"],
)
def test_a_small_archive_of_much_text_is_refused(tmp_path, files, content, message):
    with zipfile.ZipFile(tmp_path / "all.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for number in range(files):
            archive.writestr(f"{number}.txt", content)
    with pytest.raises(DimerError, match=message):
        read_motifs(tmp_path / "all.zip")
