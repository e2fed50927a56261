"""read_variants against windows that are cut and edited as strings."""

import gzip
import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import dimer
from dimer.data.alleles import is_variants
from dimer.data.stores import letters
from dimer.errors import DimerWarning, FileError, InputError
from dimer.genomics import read_variants
from dimer.genomics.variants import reading
from tests.genomics.variants.cases import (
    BY_HAND,
    GENOME,
    HEADER,
    LENGTH,
    alt_windows,
    snps,
    spell,
    vcf_text,
    write_genome,
)

KEYS = ["chrom", "pos", "id", "ref", "alt"]
ROWS = [
    ("chr1", 51, "rs1", "G", "C"),
    ("chr1", 52, "rs2", "ATA", "A"),
    ("chr1", 54, "rs3", "A", "ACC"),
    ("chr1", 57, "rs4", "C", "T"),
]


@pytest.fixture(scope="module")
def genome(tmp_path_factory):
    return write_genome(tmp_path_factory.mktemp("genome"))


@pytest.fixture
def read(genome, tmp_path):
    def reader(source, name=None, **options):
        if name:
            content = source if isinstance(source, bytes) else source.encode()
            source = tmp_path / name
            source.write_bytes(content)
        return read_variants(source, genome=genome, **{"length": LENGTH, **options})

    return reader


def lines(template, rows=ROWS):
    return "".join(
        template.format(c=c, p=p, i=i, r=r, a=a, p0=p - 1, e=p - 1 + len(r)) + "\n"
        for c, p, i, r, a in rows
    )


def test_every_kind_of_variant_gives_the_window_spelled_by_hand(read):
    variants = read(vcf_text(("chr1", p, ".", r, a) for p, r, a, _ in BY_HAND), "v.vcf")
    assert is_variants(variants) and not is_variants(variants.replace(info=None))
    assert set(spell(variants.X)) == {"TTACGCATCCGATAAGCTTG"}
    assert spell(alt_windows(variants)) == [row[3] for row in BY_HAND]
    assert variants.info.iloc[0][["start", "end"]].tolist() == [40, 60]
    turned = alt_windows(variants.transpose("base", "position"))
    assert spell(turned.swapaxes(1, 2)) == [row[3] for row in BY_HAND]


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    length=st.integers(12, 41),
    changes=st.lists(
        st.tuples(st.integers(25, 260), st.integers(0, 6), st.text("ACGT", max_size=6)),
        min_size=1,
        max_size=8,
    ),
)
def test_windows_equal_edited_strings(genome, length, changes):
    bases = GENOME["chr2"]
    rows = [("2", at + 1, at + n, bases[at : at + n] or "-", alt or "-") for at, n, alt in changes]
    ensembl = pd.DataFrame(rows, columns=["chrom", "start", "end", "ref", "alt"])
    variants = read_variants(ensembl, genome=genome, length=length)
    starts = [at - length // 2 for at, _, _ in changes]
    edited = [bases[:at] + alt + bases[at + n :] for at, n, alt in changes]
    assert spell(variants.X) == [bases[start : start + length] for start in starts]
    assert spell(alt_windows(variants)) == [
        text[start : start + length] for start, text in zip(starts, edited, strict=True)
    ]


VCF = vcf_text(ROWS)
SAVED = {
    "gzipped.vcf.gz": gzip.compress(VCF.encode()),
    "windows.vcf": VCF.replace("\n", "\r\n").encode("utf-8-sig"),
    "spaces.vcf": VCF.replace("\t", "  "),
    "spreadsheet.csv": VCF.replace("\t", ","),
    "joined.vcf": vcf_text(ROWS[:2]) + "\n" + vcf_text(ROWS[2:]),
    "quote.vcf": VCF.replace("AF=0.5", '"open', 1),
    "genotypes.vcf": VCF.replace("AF=0.5", "AF=0.5\tGT\t0/1\t1/1"),
    "lower.vcf": vcf_text((c, p, i, r.lower(), a.lower()) for c, p, i, r, a in ROWS),
    "plink.pvar": "#CHROM\tPOS\tID\tREF\tALT\n" + lines("{c}\t{p}\t{i}\t{r}\t{a}"),
    "no_header.tsv": lines("{c}\t{p}\t{i}\t{r}\t{a}"),
    "plink.bim": lines("{c}\t{i}\t0\t{p}\t{a}\t{r}"),
    "plink.assoc": " CHR  SNP  BP  A1  A2  P\n" + lines(" {c}  {i}  {p}  {a}  {r}  0.1"),
    "scorer.tsv": lines("{c}\t{p}\t{r}\t{a}\t{i}"),
    "floats.tsv": lines("{c}\t{p}.0\t{r}\t{a}\t{i}"),
    "scorer.bed": lines("{c}\t{p0}\t{e}\t{r}\t{a}\t{i}"),
    "annovar.avinput": lines("{c}\t{p}\t{e}\t{r}\t{a}\t{i}"),
    "scores.tsv": "chr\tpos\tallele1\tallele2\tvariant_id\n" + lines("{c}\t{p}\t{r}\t{a}\t{i}"),
    "titled.csv": "Hits\n\nALT;REF;rsID;Position;Chromosome\n" + lines("{a};{r};{i};{p};{c}"),
}


@pytest.mark.parametrize("name", SAVED)
def test_each_way_of_saving_gives_the_same_variants(read, name):
    variants = read(SAVED[name], name)
    assert list(variants.info[KEYS].itertuples(index=False, name=None)) == ROWS
    assert spell(variants.X) == [GENOME[c][p - 11 : p + 9] for c, p, *_ in ROWS]


@pytest.mark.parametrize(
    "template", ["{c}:{p}:{r}:{a}", "1-{p}-{r}-{a}", "{c}_{p}_{r}_{a}_b38", "{c}:{p} {r}>{a}"]
)
def test_ids_in_a_list_a_file_or_a_column(read, template):
    ids = lines(template).splitlines()
    in_file = read("variant\n" + lines(template), "ids.txt")
    scored = read(lines(template + ",0.5"), "scored.csv")
    named = read("variant,note\n" + lines(template + ",checked"), "named.csv")
    for variants in (
        read(ids),
        in_file,
        scored,
        named,
        read(pd.DataFrame({"p": 0.1, "lead": ids})),
    ):
        assert variants.ids.tolist() == ids
        assert variants.info[["pos", "ref", "alt"]].to_numpy().tolist() == [
            [p, r, a] for _, p, _, r, a in ROWS
        ]
    assert read(ids[0]).ids.tolist() == ids[:1]
    with pytest.warns(DimerWarning, match="'BRCA1 c.68del' are passed over"):
        read("variant\nBRCA1 c.68del\n" + lines(template), "ids.txt")


def test_bgzip_and_bcf_as_htslib_writes_them(read, tmp_path):
    pysam = pytest.importorskip("pysam")
    declared = (
        '##contig=<ID=chr1,URL=file:///absent>\n##INFO=<ID=AF,Number=A,Type=Float,Description="">\n'
    )
    plain = tmp_path / "v.vcf"
    plain.write_text(VCF.replace("#CHROM", declared + "#CHROM"))
    pysam.tabix_compress(str(plain), str(tmp_path / "v.vcf.gz"))
    with (
        pysam.VariantFile(str(plain)) as source,
        pysam.VariantFile(str(tmp_path / "v.bcf"), "wb", header=source.header) as target,
    ):
        for record in source:
            target.write(record)
    for name in ("v.vcf.gz", "v.bcf"):
        content = (tmp_path / name).read_bytes()
        pd.testing.assert_frame_equal(read(content, f"x##idx##{name}").info, read(plain).info)
        with pytest.raises(InputError, match="cut short"):
            read(content[:-28], name)


def test_a_name_is_only_ever_a_path(read, tmp_path):
    (tmp_path / "v.vcf").write_text(VCF)
    with pytest.raises(FileError, match="Check the path"):
        read((tmp_path / "v.vcf").as_uri())


def test_an_insertion_without_its_anchor_goes_where_its_format_says(read):
    columns = ["Chromosome", "Start_Position", "End_Position", "ref", "alt"]
    for start, end in ((51, 52), (51, 51), (52, 51)):  # MAF, ANNOVAR, Ensembl
        table = pd.DataFrame([("1", start, end, "-", "CC")], columns=columns)
        assert spell(alt_windows(read(table))) == ["TACGCATCCGCCATAAGCTT"]
    bed = pd.DataFrame([("1", 51, 51, "-", "CC"), ("1", 50, 51, "G", "A")], columns=columns)
    assert spell(alt_windows(read(bed)))[0] == "TACGCATCCGCCATAAGCTT"


@pytest.mark.parametrize(
    "source",
    [
        "chr1:52:-:CC",
        pd.DataFrame({"chrom": ["1"], "pos": 52, "ref": "-", "alt": "CC"}),
        pd.DataFrame({"chrom": ["1"], "start": 52, "end": 55, "ref": "-", "alt": "CCC"}),
        pd.DataFrame({"chrom": "1", "start": 50, "end": 51, "ref": ["G", "-"], "alt": "C"}),
    ],
)
def test_an_insertion_that_could_lie_on_either_side_is_refused(read, source):
    with pytest.raises(InputError, match="'-' does not say whether the insertion goes before"):
        read(source)


def test_a_deletion_that_the_genome_lacks_is_not_swapped_into_an_insertion(read):
    with pytest.warns(DimerWarning, match="reference allele not in the genome: 1"):
        variants = read(["chr1:51:CC:-", "chr1:51:GA:-", "chr1:51:C:G"], mismatches="swap")
    assert variants.info[["ref", "alt"]].to_numpy().tolist() == [["GA", "-"], ["G", "C"]]


def test_what_is_left_out_is_listed_with_its_reason(read):
    last = GENOME["chr2"][290:293]
    rows = [
        ("chr1", 51, "rs1", "G", "A,*,T,<DEL>"),
        ("chr1", 51, "joint", "G", "G]chr2:5]"),
        ("chr1", 51, "same", "G", "."),
        ("chr1", 51, "vague", "G", "R"),
        ("chr1", 51, "long", "G", "G" * 11),
        ("chr9", 51, "nowhere", "G", "A"),
        ("chr1", 10, "early", GENOME["chr1"][9], "A"),
        ("chr2", 291, "fits", last[0], "A"),
        ("chr2", 291, "pulls", last, last[0]),
        ("chr1", 52, "wrong", "CC", "T"),
    ]
    with pytest.warns(DimerWarning, match="10 of 13 variants are left out"):
        variants = read(vcf_text(rows), "v.vcf")
    assert variants.ids.tolist() == ["chr1:51:G:A", "chr1:51:G:T", "fits"]
    assert dict(variants.dropped[["name", "reason"]].to_numpy()) == {
        "chr1:51:G:*": "allele '*' of an overlapping deletion",
        "chr1:51:G:<DEL>": "symbolic allele",
        "joint": "breakend",
        "same": "no alternative allele",
        "vague": "allele not of A, C, G and T",
        "long": "allele too long for the window",
        "nowhere": "chromosome not in the genome",
        "early": "off the chromosome's end",
        "pulls": "off the chromosome's end",
        "wrong": "reference allele not in the genome",
    }
    assert variants.dropped["genome"].iloc[-1] == "AT"


def test_many_mismatches_name_their_cause_and_its_remedy_works(read):
    clean = pd.DataFrame(snps(60), columns=KEYS)
    mixed = clean.copy()
    mixed.loc[::3, ["ref", "alt"]] = clean.loc[::3, ["alt", "ref"]].to_numpy()
    shifted = clean.assign(pos=clean["pos"] - 1)
    minus = clean.assign(ref=clean["ref"].map(dict(zip("ACGT", "TGCA", strict=True))))
    for table, cause in (
        (mixed, "20 of 60 .* likely the alleles are swapped"),
        (shifted, "likely the positions count from 0"),
        (clean.assign(pos=clean["pos"] + 1), "likely the positions are one too high"),
        (minus, "likely the alleles are those of the minus strand"),
        (clean.assign(pos=clean["pos"] + 37), "likely the variants are of another assembly"),
    ):
        with pytest.raises(InputError, match=cause) as caught:
            read(table)
        assert ". Or " not in str(caught.value)
    expected = read(clean).info
    pd.testing.assert_frame_equal(read(shifted, one_based=False).info, expected)
    mended = read(mixed, mismatches="swap").info
    pd.testing.assert_frame_equal(mended.drop(columns="swapped"), expected)
    assert mended["swapped"].tolist() == [True, False, False] * 20
    with pytest.warns(DimerWarning, match="20 of 60"):
        assert len(read(mixed, mismatches="drop")) == 40


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (HEADER, "holds no variants"),
        (VCF.replace("\t52\t", "\t1.2E+08\t"), "line 4: '1.2E.08' is not a position"),
        ("chrom,pos,ref,alt\nchr1,51,G,C\nchr1,1.2E+08,G,C\n", "1.2E.08"),
        (VCF.replace("chr1\t52\t", "chr1 52 "), "line 4"),
        (VCF[: VCF.index("ACC") + 2], "cut short"),
        ("##fileformat=VCFv4.2\n" + VCF.removeprefix(HEADER), "lacks the line"),
        ("rs12\nchr1:51:G:C\n", "line 1: 'rs12' is not a variant"),
        ("chrom,pos,x,y\nchr1,51,G,C\n", "none that is plainly ref or alt"),
        ("chrom,pos,bp,ref,alt\nchr1,51,52,G,C\n", "each could be pos"),
        ("chr7:51:G:C\n", "no variant that can be used"),
    ],
)
def test_a_faulty_file_is_refused_with_its_cause(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content, "variants.txt")


def test_windows_in_a_temporary_file_behave_as_an_array_does(read, monkeypatch, tmp_path):
    table = pd.DataFrame(snps(14, step=25)[::-1] + ROWS, columns=KEYS)
    plain = read(table)
    monkeypatch.setattr(reading, "_AS_ARRAY", 0)
    monkeypatch.setattr(letters, "_IN_MEMORY", 0)
    lazy = read(table)
    assert not isinstance(lazy.X, np.ndarray)
    lazy.save(tmp_path / "variants.h5")
    saved = dimer.load_dataset(tmp_path / "variants.h5")
    for key in (slice(None), [15, 2], plain.info["ref"] == "A"):
        expected = plain[key].transpose("base", "position")
        part = lazy[key].transpose("base", "position")
        for same in (part, pickle.loads(pickle.dumps(part)), saved[key].transpose(*part.axes)):
            np.testing.assert_array_equal(same.X[:], expected.X)
            np.testing.assert_array_equal(alt_windows(same), alt_windows(expected))
    assert len(pickle.dumps(lazy[:1].X)) < len(pickle.dumps(lazy.X)) - 200
