"""Public files, against pandas, pybigtools' records and a base-by-base count."""

import gzip

import numpy as np
import pandas as pd
import pybigtools
import pytest

from dimer import genomics
from dimer.files import text
from tests.genomics.files import count_bases, genes_frame

pytestmark = pytest.mark.filterwarnings("ignore:.*another locus:dimer.DimerWarning")


def plain_rows(path, column):
    """(chrom, start, end, value), read without dimer."""
    if path.suffix in (".bw", ".bigBed"):
        reader = pybigtools.open(str(path))
        rows = [(chrom, *record) for chrom in reader.chroms() for record in reader.records(chrom)]
    else:
        rows = [line.split("\t") for line in path.read_text().splitlines()]
        rows = [row for row in rows if len(row) > 2 and row[1].isdigit()]
    shift = path.suffix == ".xls"
    return [(r[0], int(r[1]) - shift, int(r[2]), float(r[column]) if column else 1) for r in rows]


@pytest.mark.parametrize(
    ("name", "value", "column"),
    [
        ("formats/A549.chr21.bw", None, 3),
        ("formats/dm3_chrX.bw", None, 3),
        ("formats/dm3_chrX.bedgraph", None, 3),
        ("formats/browser_track.bed", None, None),
        ("formats/G1E.CTCF.macs2_peaks.xls", None, None),
        ("formats/G1E.CTCF.macs2_peaks.xls", "fold_enrichment", 7),
        ("erythroid/atac/G1E.atac.mm10.bed", None, None),
        ("erythroid/ctcf_chr19/G1E.CTCF.chr19.narrowPeak", "qValue", 8),
        ("erythroid/ctcf_chr19/ER4.CTCF.chr19.narrowPeak", None, None),
        ("entex/stomach.H3K4me3.ENCFF502IJF.bigBed", None, None),
        ("entex/stomach.H3K27ac.ENCFF977LBD.bigBed", "signalValue", 6),
    ],
)
def test_bins_equal_a_base_by_base_count(real_data, name, value, column):
    rows = plain_rows(real_data / name, column)
    chosen = [rows[at] for at in np.random.default_rng(0).integers(len(rows), size=12)]
    genes = genes_frame(*((n, c, s, e, "+-"[n % 2]) for n, (c, s, e, _) in enumerate(chosen)))
    window = {"upstream": 3000, "downstream": 2000, "bin_size": 50}
    data = genomics.build_dataset(genes, {"t": real_data / name}, value=value, **window)
    assert data.X.any()
    np.testing.assert_allclose(data.X[:, 0], count_bases(rows, genes, **window), rtol=1e-6)


@pytest.mark.parametrize(
    ("name", "column", "first"),
    [
        ("erythroid/annotation/mm10.gene.bed", 4, "Xkr4 chr1 3205901 3671498 -"),
        ("erythroid/annotation/mm9.refseq.tsv", 5, "Nuak2 chr1 134212701 134230065 +"),
        ("erythroid/annotation/mm10.refseq.tsv", 5, "Adora1 chr1 134199214 134235457 -"),
        ("entex/genes.gencode24.bed", 3, "ENSG00000186092.4 chr1 69090 70008 +"),
        ("formats/refseq.hg19.chr21.bed12", 3, "NR_073202 chr21 41384342 42219039 -"),
        ("formats/refFlat.txt", 0, "DDX11L1 chr1 11873 14409 +"),
    ],
)
def test_tables_of_genes(real_data, name, column, first):
    genes = genomics.read_genes(real_data / name)
    rows = [line.split("\t") for line in (real_data / name).read_text().splitlines()]
    assert sorted(genes["name"]) == sorted({row[column] for row in rows if row[0] != "#name"})
    assert " ".join(map(str, genes.iloc[0])) == first


@pytest.mark.parametrize(
    ("name", "first"),
    [
        ("ensembl.dm3.gtf.gz", "FBgn0058469"),
        ("gencode_v19.head.gtf", "ENSG00000223972.4"),
        ("flybase.gff3", "FBgn0031208"),
        ("wormbase.gff3", "WBGene00000138"),
    ],
)
def test_gtf_and_gff3(real_data, name, first):
    path = real_data / "formats" / name
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt") as file:
        rows = [line.split("\t") for line in file if "\tgene\t" in line]
    genes = genomics.read_genes(path)
    assert genes["name"][0] == first
    expected = [[row[0], int(row[3]) - 1, int(row[4]), row[6]] for row in rows]
    assert genes.iloc[:, 1:].to_numpy().tolist() == expected


@pytest.mark.parametrize(
    ("name", "gene", "fold", "adjusted"),
    [
        ("erythroid/proxy_expression/CMP_vs_ERY.deseq2.csv", 0, "log2FoldChange", "padj"),
        ("erythroid/proxy_expression/CMP_vs_ERY.limma.csv", 0, "logFC", "adj.P.Val"),
        ("erythroid/proxy_expression/CMP_vs_CFUE.deseq2.csv", 1, "log2FoldChange", "padj"),
        ("formats/edger_renamed_columns.csv", 0, "log2FoldChange", "padj"),
        ("formats/cuffdiff.gene_exp.diff", 0, "log2(fold_change)", "q_value"),
    ],
)
def test_differential_tables(real_data, name, gene, fold, adjusted):
    cuffdiff = name.endswith("diff")
    table = pd.read_csv(real_data / name, sep="\t" if cuffdiff else ",", index_col=gene)
    if cuffdiff:
        table = table.query("sample_2 == 'hESC' and status == 'OK'")
    folds = table[fold][(table[adjusted] < 0.05) & (table[fold].abs() >= 1)]
    contrast = ("iPS", "hESC") if cuffdiff else None
    labels = genomics.differential_labels(real_data / name, contrast=contrast, unchanged=False)
    assert (labels == "induced").to_dict() == (folds > 0).to_dict()


def test_the_stomach_and_erythroid_datasets_keep_their_genes(real_data):
    entex, blood = real_data / "entex", real_data / "erythroid"
    labels = genomics.expression_labels(entex / "expression.tsv", "stomach")
    levels = pd.read_csv(entex / "expression.tsv", sep="\t")["stomach"]
    assert (labels == "expressed").to_dict() == (levels > levels.median()).to_dict()
    tracks = {"H3K4me1": entex / "stomach.H3K4me1.ENCFF844XRN.bigBed"}
    assert len(genomics.build_dataset(entex / "genes.gencode24.bed", tracks, labels)) == 19_831
    labels = genomics.differential_labels(blood / "proxy_expression/CMP_vs_ERY.deseq2.csv")
    tracks = {path.stem: path for path in (blood / "atac").iterdir()}
    data = genomics.build_dataset(blood / "annotation/mm10.gene.bed", tracks, labels, bin_size=500)
    assert data.X.shape == (2786, 8, 20)


def test_a_deeptools_matrix(real_data):
    path = real_data / "formats/computeMatrix.refpoint.mat.gz"
    data, table = genomics.read_matrix(path), pd.read_csv(path, sep="\t", header=None, skiprows=1)
    np.testing.assert_allclose(data.X[:, 0], table.iloc[:, 6:], rtol=1e-6)
    assert data.axes["offset"].tolist() == list(range(-4000, 4000, 200))


def test_sequences(real_data):
    peaks = genomics.read_sequences(real_data / "formats/G1E_ER4_CTCF_peaks.fasta", length=101)
    assert peaks.X.shape == (100, 101, 4)
    # The first record has 486 bases, so its header, chr19_4169406_4169891, counts from 1.
    assert peaks.info.iloc[0].tolist() == ["chr19", 4169405 + 192, 4169405 + 293, "+"]
    table = text.read_table(real_data / "sequences/USF1_B.seq.gz")
    data = genomics.read_sequences(table["seq"], table["Bound"])
    assert (data.X.shape, data.y.sum()) == ((1000, 101, 4), 500)
