import pandas as pd
import pytest

from dimer import DimerError, DimerWarning
from dimer.genomics import read_genes
from tests.genomics.files import genes_frame, save

EXPECTED = [["Kit", "chr1", 100, 900, "+"], ["NA", "2", 50, 700, "-"]]
# Transcript, symbol, chromosome, strand, and the 0-based interval.
TRANSCRIPTS = [
    ("NM_1", "Kit", "chr1", "+", 200, 900),
    ("NM_2", "Kit", "chr1", "+", 100, 800),
    ("NM_3", "NA", "2", "-", 50, 700),
]
EXONS = "0\t0\t1\t0,\t9,"


def each(line):
    rows = (dict(zip("tgcsab", row, strict=True)) for row in TRANSCRIPTS)
    return "".join(line.format(**row, a1=row["a"] + 1, a9=row["a"] + 9) + "\n" for row in rows)


GTF_EXON = '{c}\tx\texon\t%s\t%s\t.\t{s}\t.\tgene_id "{g}"; transcript_id "{t}";'
FORMATS = {
    "BED6": "track name=genes\n" + each("{c}\t{a}\t{b}\t{g}\t0\t{s}"),
    "BED12": each("{c}\t{a}\t{b}\t{g}\t0\t{s}\t{a}\t{b}\t0\t1\t9,\t0,"),
    "strand in column 4": each("{c}\t{a}\t{b}\t{s}\t{g}"),
    "no score": each("{c} {a} {b} {g} {s}"),
    "refFlat": each("{g}\t{t}\t{c}\t{s}\t{a}\t{b}\t" + EXONS),
    "refGene": each("585\t{t}\t{c}\t{s}\t{a}\t{b}\t" + EXONS + "\t0\t{g}\tunk\tunk\t0,"),
    "genePredExt": each("{t}\t{c}\t{s}\t{a}\t{b}\t" + EXONS + "\t0\t{g}\tunk\tunk\t0,"),
    "Table Browser": "#name\tchrom\tstrand\ttxStart\ttxEnd\tname2\n"
    + each("{t}\t{c}\t{s}\t{a}\t{b}\t{g}"),
    "BioMart": "Gene name,Chromosome/scaffold name,Gene start (bp),Gene end (bp),Strand\n"
    + each("{g},{c},{a1},{b},{s}1"),
    "GRanges": '"","seqnames","start","end","strand"\n' + each('"{g}","{c}",{a1},{b},"{s}"'),
    "GTF of exons": each(GTF_EXON % ("{a1}", "{a9}") + "\n" + GTF_EXON % ("{b}", "{b}")),
    "GFF3 of transcripts": each("{c}\tx\tmRNA\t{a1}\t{b}\t.\t{s}\t.\tID={t};geneID={g}"),
}


@pytest.mark.parametrize("name", ["genes.txt", "genes.gz"])
@pytest.mark.parametrize("kind", FORMATS)
def test_every_format_gives_the_same_genes(tmp_path, kind, name):
    genes = read_genes(save(tmp_path / name, FORMATS[kind]))
    assert list(genes) == ["name", "chrom", "start", "end", "strand"]
    assert genes.to_numpy().tolist() == EXPECTED


def test_a_frame_is_checked_like_a_file():
    frame = pd.DataFrame({"Chr": [1], "Start": [5.0], "End": [9], "Strand": [-1]}, index=["Kit"])
    assert read_genes(frame).to_numpy().tolist() == [["Kit", "1", 5, 9, "-"]]
    with pytest.raises(DimerError, match=r"row 1.*not an interval"):
        read_genes(frame.assign(End=2))
    with pytest.raises(DimerError, match="strand"):
        read_genes(frame.drop(columns="Strand"))


def test_gtf_uses_gene_lines_and_keeps_genes_that_have_none(tmp_path):
    rows = [
        ("1", "x", "exon", 151, 160, ".", "+", ".", 'gene_id "G1"; transcript_id "T1";'),
        ("1", "x", "gene", 101, 900, ".", "+", ".", 'gene_id "G1"; gene_name "Kit; c";'),
        ("GFP", "x", "exon", 1, 720, ".", "+", ".", 'ref_gene_id "no"; gene_id GFP;'),
    ]
    path = save(tmp_path / "g.gtf", rows)
    assert read_genes(path).to_numpy().tolist() == [
        ["G1", "1", 100, 900, "+"],
        ["GFP", "GFP", 0, 720, "+"],
    ]
    assert read_genes(path, by="symbol")["name"].tolist() == ["Kit; c", "GFP"]


def test_gff3_decodes_names_and_stops_at_its_sequences(tmp_path):
    rows = [
        ["##gff-version 3"],
        ("1", "x", "chromosome", 1, 9999, ".", ".", ".", "ID=chromosome:1"),
        ("1", "x", "ncRNA_gene", 101, 900, ".", "-", ".", "ID=gene:G1;Name=mir%3B1"),
        ("1", "x", "primary_transcript", 101, 900, ".", "-", ".", "ID=t1;Parent=gene:G1"),
        ("1", "x", "miRNA", 111, 130, ".", "-", ".", "ID=t2;Parent=t1"),
        ["##FASTA\n>1\nACGT"],
    ]
    path = save(tmp_path / "g.gff3", rows)
    assert read_genes(path).to_numpy().tolist() == [["G1", "1", 100, 900, "-"]]
    assert read_genes(path, by="symbol")["name"].tolist() == ["mir;1"]


def test_of_several_loci_the_main_one_with_most_transcripts_is_kept():
    frame = genes_frame(
        *[("H2", "chr6_alt", 10, 20, "+")] * 3,
        ("H2", "chr6", 100, 200, "+"),
        ("H2", "chr6", 9000, 9500, "+"),
        ("H2", "chr6", 8900, 9100, "+"),
        ("Novel", "chr6", 1, 5, "."),
    )
    with pytest.warns(DimerWarning, match="no strand: 1; another locus.*: 2"):
        genes = read_genes(frame)
    assert genes.to_numpy().tolist() == [["H2", "chr6", 8900, 9500, "+"]]
    assert [name for name, _ in genes.attrs["dropped"]] == ["Novel", "H2", "H2"]


def test_genes_without_names_are_named_by_place(tmp_path):
    path = save(tmp_path / "g.bed", "chr1 1 9 . 0 +\nchr1 5 9 . 0 +\n")
    assert read_genes(path)["name"].tolist() == ["chr1:1-9(+)", "chr1:5-9(+)"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("chr1\t1\t9\n", "strand"),
        ("chr1\t1\t9\tKit\t0\n", "strand"),
        ("chr1\t1\t9\tKit\t0\t.\n", "strand"),
        ("chr1\t1\t9\tKit\t0\t+\nchr1\t1\t9\tMyc\t0\tforward\n", "'forward' for a strand"),
        ("1\tx\tSNP\t5\t5\t.\t+\t.\tID=rs1\n", "no genes"),
        ("1\tx\tgene\t5\t9\t.\t+\t.\tnote=1\n", "line 1.*names no gene"),
        ("1\tx\tgene\t0\t9\t.\t+\t.\tID=a\n", "line 1.*1 ≤ start"),
        ("1\tx\tgene\t5\t9\t.\t+\t.\tID=a\n1\tx\tgene\t5", "line 2: 4 fields"),
    ],
)
def test_an_unusable_annotation_is_refused_with_its_cause(tmp_path, content, message):
    with pytest.raises(DimerError, match=message):
        read_genes(save(tmp_path / "genes.txt", content))


@pytest.mark.parametrize(
    "content",
    [
        "GeneID\tChr\tStart\tEnd\tStrand\nKit\tchr1\t101\t900\t+\n",
        "seqname,feature,start,end,strand,gene_id\nchr1,gene,101,900,+,Kit\n",
        "chr1\tx\tgene\t101\t900\t.\t+\t.\tID=Kit;Note=its old gene_id was W\n",
    ],
)
def test_other_annotations_that_count_from_one(tmp_path, content):
    assert read_genes(save(tmp_path / "genes", content)).to_numpy().tolist() == EXPECTED[:1]
