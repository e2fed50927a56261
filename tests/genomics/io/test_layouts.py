"""Each tool's layout, with its own header and way of counting, gives the same genes or bins."""

import numpy as np
import pandas as pd
import pybigtools
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dimer import DimerError, DimerWarning
from dimer.genomics import build_dataset, read_genes
from tests.genomics.files import NARROW_PEAK, bigwig, genes_frame, save

GENE = genes_frame(("g", "chr1", 1000, 2000, "+"))
PLACES = [[100, 900, "+"], [2000, 2900, "-"]]


def tabs(content):
    return content.replace("|", "\t") + "\n"


def gff(*lines):
    """Lines of "type start end strand attributes"."""
    rows = (line.split(" ", 4) for line in lines)
    return [("chr1", "x", kind, a, b, ".", strand, ".", rest) for kind, a, b, strand, rest in rows]


def bins(path, genes=GENE, **options):
    """Of the two bases on each side of the TSS."""
    data = build_dataset(genes, {"t": path}, upstream=2, downstream=2, bin_size=1, **options)
    return data.X[:, 0].tolist()


PRED = "{}|chr1|{}|{}|{}|0|0|1|0,|9,"
FIRST, SECOND = PRED.format("t1", "+", 100, 900), PRED.format("t2", "-", 2000, 2900)
# The content, and the two genes' names by each kind of name.
ANNOTATIONS = {
    "knownGene": (f"{FIRST}|P1|uc1\n{SECOND}||uc2", {None: "t1 t2"}),
    "sgdGene": (f"585|{FIRST}|P1\n585|{SECOND}|n/a", {None: "t1 t2"}),
    "joined in the Table Browser": (
        "#hg19.knownGene.name|hg19.knownGene.chrom|hg19.knownGene.strand|hg19.knownGene.txStart|"
        "hg19.knownGene.txEnd|hg19.kgXref.geneSymbol\nt1|chr1|+|100|900|A\nt2|chr1|-|2000|2900|n/a",
        {None: "A t2", "id": "t1 t2"},
    ),
    "featureCounts": (
        '# Program:featureCounts v2.0.3; Command:"featureCounts" "-T" "2" "-Q" "10"\n'
        "Geneid|Chr|Start|End|Strand|Length|a.bam\nA|1;1;1|701;101;151|900;200;200|+;+;+|300|5\n"
        "B|1;1|2001;2501|2200;2900|-;-|600|7",
        {None: "A B"},
    ),
    "SAF of exons": (
        "GeneID|Chr|Start|End|Strand\n7|1|101|200|+\n7|1|801|900|+\n9|1|2001|2900|-",
        {None: "7 9"},
    ),
    "biomaRt": (
        '"","entrezgene_id","mgi_symbol","chromosome_name","start_position","end_position","strand"'
        '\n"57",7,"A","1",101,900,1\n"3",NA,"B","1",2001,2900,-1',
        {None: "A B", "entrez": "7 B"},
    ),
    "biomaRt by write.table": (
        "ensembl_gene_id external_gene_name chromosome_name start_position end_position strand\n"
        "1 G1 NA 1 101 900 1\n2 G2 NA 1 2001 2900 -1",
        {None: "G1 G2", "symbol": "G1 G2"},
    ),
    "BioMart's transcripts": (
        "Gene stable ID|Transcript stable ID|Chromosome/scaffold name|Transcript start (bp)|"
        "Transcript end (bp)|Strand|Gene name\nG1|t1|1|101|900|1|A\nG2|t2|1|2001|2900|-1|",
        {None: "G1 G2", "symbol": "A G2", "transcript": "t1 t2"},
    ),
    "TxDb": (
        '"","seqnames","start","end","width","strand"\n'
        '"7157","chr1",101,900,800,"+"\n"4609","chr1",2001,2900,900,"-"',
        {None: "7157 4609"},
    ),
    "NCBI's feature table": (
        "# feature|class|assembly|assembly_unit|seq_type|chromosome|genomic_accession|start|end|"
        "strand|name|symbol|GeneID|locus_tag\n"
        "gene|protein_coding|GCF_1.1|Primary Assembly|chromosome||NC_9.1|101|900|+||A|7|b1\n"
        "CDS|with_protein|GCF_1.1|Primary Assembly|chromosome||NC_9.1|101|900|+|a kinase|A|7|b1\n"
        "gene|tRNA|GCF_1.1|Primary Assembly|chromosome||NC_9.1|2001|2900|-|||9|b2",
        {None: "b1 b2", "symbol": "A b2", "entrez": "7 9"},
    ),
    "NCBI Gene": (
        "tax_id|Org_name|GeneID|Symbol|chromosome|genomic_nucleotide_accession.version|"
        "start_position_on_the_genomic_accession|end_position_on_the_genomic_accession|orientation"
        "\n9606|Homo sapiens|7|A|1|NC_000001.11|101|900|plus"
        "\n9606|Homo sapiens|9|B|1|NC_000001.11|2001|2900|minus",
        {None: "7 9", "symbol": "A B"},
    ),
    "NCBI Datasets": (
        "NCBI GeneID|Symbol|Chromosomes|Annotation Genomic Range Start|"
        "Annotation Genomic Range Stop|Orientation\n7|A|1|101|900|plus\n9|B|1|2001|2900|minus",
        {None: "7 9", "symbol": "A B"},
    ),
    "NCBI's table of a genome's genes": (
        "Accession|Begin|End|Chromosome|Orientation|Name|Symbol|Gene ID|Locus tag\n"
        "NC_9.1|101|900|1|plus|a kinase|A|7|b1\nNC_9.1|2001|2900|1|minus|a kinase|B|9|b2",
        {None: "b1 b2", "symbol": "A B", "entrez": "7 9"},
    ),
    "NCBI's table of proteins": (
        "#Name,Accession,Start,Stop,Strand,GeneID,Locus,Locus tag,Length\n"
        "chromosome,NC_9.1,101,900,+,7,A,b1,265\nchromosome,NC_9.1,2001,2900,-,9,B,b2,299",
        {None: "b1 b2", "symbol": "A B"},
    ),
    "MANE": (
        "#NCBI_GeneID|Ensembl_Gene|symbol|name|Ensembl_nuc|MANE_status|GRCh38_chr|chr_start|"
        "chr_end|chr_strand\nGeneID:7|G1|A|a|t1|MANE Select|NC_9.1|101|900|+\n"
        "GeneID:9|G2|B|b|t2|MANE Select|NC_9.1|2001|2900|-",
        {None: "G1 G2", "symbol": "A B", "transcript": "t1 t2"},
    ),
    "ensembldb": (
        "gene_id|gene_seq_start|gene_seq_end|seq_name|seq_strand\nG1|101|900|1|1\nG2|2001|2900|1|-1",
        {None: "G1 G2"},
    ),
    "TxDb's select": (
        "GENEID|TXNAME|TXCHROM|TXSTRAND|TXSTART|TXEND\n7|t1|1|+|101|900\n9|t2|1|-|2001|2900",
        {None: "7 9", "transcript": "t1 t2"},
    ),
    "StringTie's abundances": (
        "Gene ID|Gene Name|Reference|Strand|Start|End|Coverage|FPKM|TPM\n"
        "G1|A|chr1|+|101|900|0.0|0.0|0.0\nG2|B|chr1|-|2001|2900|0.0|0.0|0.0",
        {None: "G1 G2", "symbol": "A B"},
    ),
    "SAF without its header": (
        "A|1|101|200|+\nA|1|801|900|+\nB|1|2001|2200|-\nB|1|2801|2900|-",
        {None: "A B"},
    ),
    "BED under R's names": ("V1|V2|V3|V4|V5|V6\n1|100|900|A|0|+\n1|2000|2900|B|0|-", {None: "A B"}),
    "MGI's gene models": (
        "1. MGI accession id|3. marker symbol|4. marker name|6. Entrez gene id|11. Ensembl gene id|"
        "12. Ensembl gene chromosome|13. Ensembl gene start|14. Ensembl gene end|"
        "15. Ensembl gene strand\nMGI:1|A|a|7|G1|1|101|900|+|\nMGI:2|B|b|null|G2|1|2001|2900|-|",
        {None: "G1 G2", "symbol": "A B", "entrez": "7 G2"},
    ),
    "Bakta's table": (
        "# Annotated with Bakta\n#Sequence Id|Type|Start|Stop|Strand|Locus Tag|Gene|Product|DbXrefs"
        "\ncontig_1|cds|101|900|+|X_05|dnaA|a start|SO:1\ncontig_1|cds|2001|2900|-|X_10||none|",
        {None: "X_05 X_10", "symbol": "dnaA X_10"},
    ),
    "annotables": (
        "ensgene,entrez,symbol,chr,start,end,strand\nG1,7,A,1,101,900,1.0\nG2,9,B,1,2001,2900,-1.0",
        {None: "G1 G2", "symbol": "A B"},
    ),
    "HOMER's positions": ("A|1|101|900|0\nB|1|2001|2900|1", {None: "A B"}),
    "lengths that hold both ends": (
        "gene,chr,start,end,length,strand\nA,1,101,900,800,+\nB,1,2001,2900,900,-",
        {None: "A B"},
    ),
    "a header of three columns over BED6": (
        "#chrom|start|end\nchr1|100|900|A|0|+\nchr1|2000|2900|B|0|-",
        {None: "A B"},
    ),
    "NCBI's GFF3": (
        gff(
            "region 1 9000 + ID=NC_1:1..9000",
            "gene 101 900 + ID=gene-A;Dbxref=GeneID:7,HGNC:HGNC:5;Name=A;gene=A",
            "V_gene_segment 101 900 + ID=id-A;Parent=gene-A",
            "exon 101 200 + ID=id-A-1;Parent=id-A",
            "pseudogene 2001 2900 - ID=gene-B-2;Dbxref=GeneID:9;Name=B-2",
        ),
        {None: "A B-2", "entrez": "7 9"},
    ),
    "NCBI's older GFF3": (
        gff(
            "gene 101 900 + ID=gene0;Name=A",
            "mRNA 101 900 + ID=rna0;Parent=gene0;transcript_id=NM_1.2",
            "gene 2001 2900 - ID=gene1;Name=B",
            "tRNA 2001 2900 - ID=rna1;Parent=gene1",
        ),
        {"symbol": "A B", "transcript": "NM_1.2 rna1"},
    ),
    "NCBI's GTF": (
        gff(
            'gene 101 900 + gene_id "A"; transcript_id ""; db_xref "GeneID:7"; gene "A";',
            'transcript 101 900 + gene_id "A"; transcript_id "NM_1.2";',
            'gene 2001 2900 - gene_id "B"; transcript_id ""; db_xref "GeneID:9";',
            'exon 2001 2100 - gene_id "B"; transcript_id "NM_2.1";',
            'exon 2801 2900 - gene_id "B"; transcript_id "NM_2.1";',
        ),
        {None: "A B", "entrez": "7 9", "transcript": "NM_1.2 NM_2.1"},
    ),
    "Ensembl's GFF3": (
        gff(
            "gene 101 900 + ID=gene:G1;Name=A;gene_id=G1",
            "mRNA 101 900 + ID=transcript:t1;Parent=gene:G1;Name=A-201",
            "exon 101 200 + Parent=transcript:t1;Name=E1",
            "lincRNA 2001 2900 - ID=transcript:t2;Parent=gene:G2",
            "ncRNA_gene 2001 2900 - ID=gene:G2;Name=B;gene_id=G2",
        ),
        {None: "G1 G2", "symbol": "A B", "transcript": "t1 t2"},
    ),
    "SGD and WormBase": (
        gff(
            "gene 101 900 + ID=YAL1W;Name=YAL1W;gene=ENV7",
            "gene 2001 2900 - ID=Gene:WBGene1;Name=WBGene1;locus=homt-1;sequence_name=Y74.3",
        ),
        {None: "YAL1W WBGene1", "symbol": "ENV7 homt-1", "locus_tag": "YAL1W Y74.3"},
    ),
    "FlyBase's GTF": (
        gff(
            'gene 101 900 + gene_id "FBgn1"; gene_symbol "nan";',
            'gene 2001 2900 - gene_id "FBgn2"; gene_symbol "l(2)gl";',
        ),
        {None: "FBgn1 FBgn2", "symbol": "nan l(2)gl"},
    ),
    "AUGUSTUS": (
        gff(
            "gene 101 900 + g1",
            "transcript 101 900 + g1.t1",
            'CDS 151 800 + transcript_id "g1.t1"; gene_id "g1";',
            "gene 2001 2900 - g2",
            "transcript 2001 2900 - g2.t1",
        ),
        {None: "g1 g2", "transcript": "g1.t1 g2.t1"},
    ),
    "BRAKER": (
        gff(
            'CDS 101 900 + transcript_id "f_g1.t1"; gene_id "f_g1";',
            "gene 101 900 + g1",
            "transcript 101 900 + g1.t1",
            'CDS 2001 2900 - transcript_id "5_t"; gene_id "5_g";',
        ),
        {None: "f_g1 5_g", "transcript": "f_g1.t1 5_t"},
    ),
    "TSEBRA": (
        gff(
            "gene 101 900 + g_1",
            "transcript 101 900 + anno1.g5.t1",
            'CDS 101 900 + transcript_id "anno1.g5.t1"; gene_id "g_1";',
            "gene 2001 2900 - g_2",
        ),
        {None: "g_1 g_2"},
    ),
    "MetaGeneMark": (
        gff("CDS 101 900 + gene_id=1, length=800", "CDS 2001 2900 - gene_id=2, length=900"),
        {None: "1 2"},
    ),
    "Ensembl's older GFF3": (
        gff(
            "RNA 101 900 + ID=gene:G1;Name=A;gene_id=G1",
            "V_gene_segment 2001 2900 - ID=gene:G2;Name=B;gene_id=G2",
        ),
        {None: "G1 G2", "symbol": "A B"},
    ),
    "SNAP and JGI": (
        gff(
            "Einit 101 200 + s.1",
            "Eterm 801 900 + s.1",
            'exon 2001 2100 - name "f_1"; transcriptId 867',
            'exon 2801 2900 - name "f_1"; transcriptId 867',
        ),
        {None: "s.1 f_1"},
    ),
    "GeneMark": (gff("CDS 101 900 + gene_id=1", "CDS 2001 2900 - gene_id 2"), {None: "1 2"}),
    "Prokka and Bakta": (
        gff(
            "CDS 101 900 + ID=X_1;Name=an initiator;gene=dnaA;locus_tag=X_1",
            "CDS 2001 2900 - ID=X_2;Name=hypothetical protein;locus_tag=X_2",
            "repeat_region 5001 5900 . note=CRISPR",
        ),
        {None: "X_1 X_2", "symbol": "dnaA X_2"},
    ),
    "Prokka with genes": (
        gff(
            "CDS 101 900 + ID=X_1;Parent=X_1_gene;locus_tag=X_1",
            "gene 101 900 + ID=X_1_gene;locus_tag=X_1",
            "gene 2001 2900 - locus_tag=X_2",
            "CDS 2001 2900 - ID=protein;locus_tag=X_2",
        ),
        {None: "X_1 X_2"},
    ),
    "a gene, a CDS that is none's, and exons of a parent without a line": (
        gff(
            "gene 101 900 + ID=A",
            "CDS 2001 2100 - ID=c1;Parent=B",
            "CDS 2801 2900 - ID=c2;Parent=B",
        ),
        {None: "A B"},
    ),
    "a header over GFF3": (
        "#seqid|source|type|start|end|score|strand|phase|attributes\n"
        "1|x|gene|101|900|.|+|.|ID=A\n1|x|gene|2001|2900|.|-|.|ID=B",
        {None: "A B"},
    ),
}


@pytest.mark.parametrize("kind", ANNOTATIONS)
def test_each_annotation_gives_the_same_places(tmp_path, kind):
    content, namings = ANNOTATIONS[kind]
    path = save(tmp_path / "genes.txt", tabs(content) if isinstance(content, str) else content)
    for by, names in namings.items():
        genes = read_genes(path, by=by)
        assert genes[["start", "end", "strand"]].to_numpy().tolist() == PLACES
        assert genes["name"].tolist() == names.split()


@pytest.mark.parametrize(
    ("content", "lost"),
    [
        (gff("gene 5 9 + Note=lost", "gene 101 900 + ID=A"), ("line 1", "no name")),
        (gff('gene 101 900 + gene_id "A";', 'CDS 5 9 + gene_id "";'), ("line 2", "no name")),
        (
            "hgnc_symbol,chromosome_name,start_position,end_position,strand\n"
            ",1,5,9,1\nA,1,101,900,1\n",
            ("1:4-9(+)", "no name"),
        ),
        (
            tabs(
                "MGI Accession ID|Chr|genome coordinate start|genome coordinate end|strand|"
                "Marker Symbol\nMGI:1|UN||||q\nA|1|101|900|+|a"
            ),
            ("MGI:1", "no position"),
        ),
    ],
)
def test_a_line_without_a_name_or_a_position_costs_that_line(tmp_path, content, lost):
    with pytest.warns(DimerWarning, match=lost[1]):
        genes = read_genes(save(tmp_path / "genes", content))
    assert genes[["name", "start", "end"]].to_numpy().tolist() == [["A", 100, 900]]
    assert genes.attrs["dropped"] == [lost]


@pytest.mark.filterwarnings("ignore:.*another locus")
@pytest.mark.parametrize(
    ("main", "other"),
    [
        ("chr6", "chr6_GL000250v2_alt"),
        ("chr6", "GL000250.2"),
        ("6", "HSCHR6_MHC_COX"),
        ("6", "CHR_HG1651_PATCH"),
        ("6", "LRG_12"),
        ("NC_000006.12", "NT_167244.2"),
        ("NC_041754.1", "NW_021160181.1"),
        ("chrX", "chrY"),
        ("scaffold_6", "scaffold_6_alt"),
    ],
)
def test_the_main_chromosome_beats_any_other_locus(main, other):
    frame = genes_frame(*[("A", other, 5, 9, "+")] * 3, ("A", main, 100, 900, "+"))
    assert read_genes(frame)["chrom"].tolist() == [main]


def test_ncbi_numbers_the_copies_of_a_gene_on_patches(tmp_path):
    row = '{}\tx\tgene\t101\t900\t.\t+\t.\tgene_id "{}"; db_xref "GeneID:{}";\n'.format
    lines = row("NC_000006.12", "HLA-A", 3105) + row("NT_167244.2", "HLA-A_1", 3105)
    with pytest.warns(DimerWarning, match="another locus"):
        genes = read_genes(save(tmp_path / "g.gtf", lines + row("NC_000006.12", "HLA-A_2", 7)))
    assert genes["name"].tolist() == ["HLA-A", "HLA-A_2"]


@pytest.mark.parametrize(("tag", "span"), [("ID", "401 600"), ("locus_tag", "151 900")])
def test_a_cds_that_an_rna_overlaps_is_a_gene_of_its_own(tmp_path, tag, span):
    lines = gff(f"CDS 101 900 + {tag}=A", f"ncRNA {span} + {tag}=B")
    assert read_genes(save(tmp_path / "g.gff", lines))["name"].tolist() == ["A", "B"]


def test_bed_of_numbers_alone_is_not_homers(tmp_path):
    genes = read_genes(save(tmp_path / "g.bed", tabs("1|0|900|7157|0|+\n2|20|2900|4609|0|-")))
    assert genes.to_numpy().tolist() == [["7157", "1", 0, 900, "+"], ["4609", "2", 20, 2900, "-"]]


def test_a_note_in_another_encoding_far_into_a_file_costs_nothing(tmp_path):
    line = b"chr1\tx\tgene\t101\t900\t.\t+\t.\tID=%b;Note=%b\n"
    (tmp_path / "g.gff").write_bytes(line % (b"A", b"x" * 2**22) + line % (b"B", b"5\x92 end"))
    assert read_genes(tmp_path / "g.gff")["name"].tolist() == ["A", "B"]


def test_a_numbered_chromosome_loses_the_point_that_pandas_gave_it(tmp_path):
    path = save(tmp_path / "g.csv", "gene,chr,start,end,strand\nA,1.0,5,9,+\n")
    assert read_genes(path)["chrom"].tolist() == ["1"]


def test_names_and_labels_may_be_h5py_s_bytes(tmp_path):
    tracks = {"t": save(tmp_path / "t.bed", [("chr1", 5, 9)])}
    data = build_dataset(GENE, tracks, pd.Series([b"up"], [b"g"]))
    assert (data.ids.tolist(), data.y.tolist()) == (["g"], ["up"])


def test_row_numbers_are_not_names():
    frame = pd.DataFrame({"Unnamed: 0": [1], "chr": [1], "start": [5], "end": [9], "strand": ["+"]})
    assert read_genes(frame)["name"].tolist() == ["1:5-9(+)"]


HOMER = "#PeakID|chr|start|end|strand|Normalized Tag Count|focus ratio|findPeaks Score\n"
MACS = "chr|start|end|length|abs_summit|pileup|-log10(pvalue)|fold_enrichment|-log10(qvalue)|name\n"
# A peak on the bases 1000 and 1001, and the name of the column that holds 7.5.
PEAKS = {
    "findPeaks": (
        f"# HOMER Peaks\n# total peaks = 1\n{HOMER}1-1|1|1001|1002|+|7.5|0.9|15.0",
        "Normalized Tag Count",
    ),
    "annotatePeaks": (
        "PeakID (cmd=annotatePeaks.pl p.bed mm9 -size 200 -hist 10)|Chr|Start|End|Strand|Peak Score"
        "\n5|chr1|1001|1002|+|7.5",
        "Peak Score",
    ),
    "annotatePeaks through R": (
        '"","PeakID..cmd.annotatePeaks.pl.p.bed.mm9.","Chr","Start","End","Strand","Peak.Score"\n'
        '"1","p","chr1",1001,1002,"+",7.5',
        "Peak Score",
    ),
    "annotatePeaks in capitals": (
        "PEAKID (CMD=ANNOTATEPEAKS.PL)|CHR|START|END|PEAK SCORE\np|chr1|1001|1002|7.5",
        "Peak Score",
    ),
    "not HOMER's": ("peak_id|chr|start|end|strand|score\np|chr1|1000|1002|+|7.5", "score"),
    "not featureCounts'": ("chr|start|end|GeneID|score\nchr1|1000|1002|a|7.5", "score"),
    "mergePeaks": (
        "#name (cmd = mergePeaks -d 120 a b)|chr|start|end|strand|Stat|Parent files|Total subpeaks|"
        "a|b\nMerged-chr1-1001-1|chr1|1001|1002|+|7.5|a|1|p||",
        "Stat",
    ),
    "DiffBind": (
        '"Chr","Start","End","Conc","Conc_a","Conc_b","Fold","p-value","FDR"\n'
        '"chr1",1001,1002,3,2,4,7.5,0.01,0.02',
        "Fold",
    ),
    "MAnorm": ("chr|start|end|summit|M_value|A_value\nchr1|1001|1002|1|7.5|3", "M_value"),
    "methylKit": ("chr|start|end|strand|qvalue|meth.diff\nchr1|1001|1002|*|0|7.5", "meth.diff"),
    "DSS without its lengths": ("chr|start|end|nCG|areaStat\nchr1|1001|1002|1|7.5", "areaStat"),
    "ChIPseeker, renamed": ("chr|start|end|geneStrand|distanceToTSS\n1|1001|1002|1|7.5", 5),
    "bed2pos": ("p|chr1|1001|1002|+|7.5", "score"),
    "pos2bed keeps HOMER's header": (f"{HOMER}chr1|1000|1002|p|7.5|+", "score"),
    "and with numbers for names": (f"{HOMER}1|1000|1002|2000|1|+|7.5", 7),
    "MACS's header over narrowPeak": (f"#{MACS}chr1|1000|1002|p|5|.|7.5|3|2|1", "signalValue"),
    "MACS's header made a comment": (
        f"#{MACS}chr1|1001|1002|2|1001|3|2|7.5|1|p",
        "fold_enrichment",
    ),
    "gappedPeak": ("chr1|1000|1002|p|5|.|0|0|0|2|1,1|0,1|7.5|3.1|2", "signalValue"),
    "IDR": (
        "chr1|1000|1002|.|540|.|7.5|-1|-1|1|1.2|1.3|1000|1002|3.5|1|1000|1002|4.0|1",
        "signalValue",
    ),
    "IDR of broad peaks": (
        "chr1|1000|1002|.|540|.|3.0|-1|-1|5.00|7.5|1000|1002|3.5|1000|1002|4.0",
        "globalIDR",
    ),
    "UCSC's dump, after a bin": ("585|chr1|1000|1002|.|0|.|7.5|3.1|-1|1", "signalValue"),
    "FIMO": (
        "motif_id|sequence_name|start|stop|strand|score|matched_sequence\nm|chr1|1001|1002|+|7.5|GA",
        "score",
    ),
    "GFF": ("chr1|x|binding_site|1001|1002|7.5|.|.|ID=p", "score"),
    "samples named by numbers": ("chr|start|end|1|2\nchr1|1000|1002|3|7.5", "2"),
}


@pytest.mark.parametrize("kind", PEAKS)
def test_each_peak_file_covers_the_same_bases(tmp_path, kind):
    content, value = PEAKS[kind]
    path = save(tmp_path / "peaks.txt", tabs(content))
    assert bins(path) == [[0, 0, 1, 1]]
    assert bins(path, value=value) == [[0, 0, 7.5, 7.5]]


def test_idr_leaves_the_columns_it_did_not_rank_by_unassigned(tmp_path):
    line = PEAKS["IDR"][0].replace("7.5|-1", "-1|7.5")
    with pytest.raises(DimerError, match="no value was assigned"):
        bins(save(tmp_path / "idr.txt", tabs(line)), value="signalValue")


@given(names=st.lists(st.text(' "#;aé1', max_size=5), min_size=2, max_size=2))
def test_a_bigbed_is_read_whatever_its_names_hold(tmp_path, names):
    records = [
        ("chr1", 999 + 2 * at, 1000 + 2 * at, f"{name}\t5\t.\t{at + 1.5}\t3\t2\t0")
        for at, name in enumerate(names)
    ]
    path = tmp_path / "t.bb"
    pybigtools.open(str(path), "w").write({"chr1": 5000}, records, autosql=NARROW_PEAK)
    assert bins(path, value="signalValue") == [[0, 1.5, 0, 2.5]]


def test_a_bigbed_can_be_the_annotation(tmp_path):
    records = [("chr1", 100, 900, "a gene\t0\t+"), ("chr2", 2000, 2900, "B\t0\t-")]
    pybigtools.open(str(tmp_path / "g.bb"), "w").write({"chr1": 5000, "chr2": 5000}, records)
    assert read_genes(tmp_path / "g.bb").to_numpy().tolist() == [
        ["a gene", "chr1", *PLACES[0]],
        ["B", "chr2", *PLACES[1]],
    ]


@pytest.mark.parametrize("as_text", [False, True])
@pytest.mark.parametrize(("chrom", "value"), [("chrM", 1), ("MT", 2), ("chrMT", 2)])
def test_of_two_mitochondrial_sequences_the_genes_own_is_read(tmp_path, as_text, chrom, value):
    rows = [("chrM", 1000, 1002, 1), ("chrMT", 1000, 1002, 2)]
    sizes = {"chrM": 16571, "chrMT": 16569}
    path = save(tmp_path / "t.bg", rows) if as_text else bigwig(tmp_path / "t.bw", rows, sizes)
    other = bigwig(tmp_path / "u.bw", rows[:1], {"chrM": 16571})
    window = {"upstream": 0, "downstream": 2, "bin_size": 2}
    data = build_dataset(GENE.assign(chrom=chrom), {"t": path, "u": other}, **window)
    assert data.X.tolist() == [[[value], [1]]]


def test_one_based_settles_what_a_header_does_not(tmp_path):
    table = save(tmp_path / "t.tsv", tabs("chr|start|end\nchr1|1001|1002"))
    bed = save(tmp_path / "g.bed", tabs("chr1|1000|2000|g|0|+"))
    assert bins(table, bed) == [[0, 0, 0, 1]]
    assert bins(table, bed, one_based=True) == [[0, 0, 1, 1]]
    assert bins(table, read_genes(bed), one_based=True) == [[0, 0, 1, 1]]
    assert bins(table, one_based={"t": True}) == [[0, 0, 1, 1]]
    assert bins(table, bed, one_based={"t": True, "genes": True}) == [[0, 0, 0, 1]]
    assert read_genes(bed, one_based=True)["start"].tolist() == [999]
    with pytest.raises(DimerError, match=r"applies to no file.*'t': True"):
        bins(bed, save(tmp_path / "g.gff", gff("gene 1001 2000 + ID=g")), one_based=True)
    with pytest.raises(DimerError, match="bigWig file, which counts from 0"):
        bins(bigwig(tmp_path / "t.bw", [("chr1", 0, 1, 1)], {"chr1": 5000}), one_based={"t": True})


@pytest.mark.parametrize("header", ["Chr Start End", "CHR START END"])
def test_diffbind_s_bare_columns_are_asked_about_at_any_size(tmp_path, header):
    frame = pd.DataFrame([["chr1", 1001, 1002, 3.5, 4.5]], columns=[*header.split(), "a", "b"])
    frame.to_csv(path := tmp_path / "counts.csv", index=False)
    with pytest.raises(DimerError, match=r"DiffBind.*one_based="):
        bins(path)
    with pytest.raises(DimerError, match=r"DiffBind.*one_based="):
        bins(save(tmp_path / "t.bed", "chr1 5 9"), frame, anchor="center")
    assert bins(path, one_based={"t": True}) == [[0, 0, 1, 1]]


@pytest.mark.parametrize("name", ["name", "gene_id", "Geneid", "GeneID", "ensgene", "PeakID"])
@pytest.mark.parametrize("first", [0, 1])
def test_lengths_settle_the_counting_whatever_the_ids_are_called(tmp_path, name, first):
    frame = pd.DataFrame({name: ["A", "B"], "chr": "1", "start": [100 + first, 2000 + first]})
    frame = frame.assign(end=[900, 2900], strand=["+", "-"], length=[800.0, 900.0])
    frame.to_csv(tmp_path / "g.csv", index=False)
    for source in (frame, tmp_path / "g.csv"):
        assert read_genes(source)[["start", "end", "strand"]].to_numpy().tolist() == PLACES


def test_lengths_settle_the_counting_beside_exponents(tmp_path):
    path = save(tmp_path / "g.csv", "gene_id,chr,start,end,strand,length\nA,1,1e+02,900,+,800\n")
    assert read_genes(path)["start"].tolist() == [100]


def test_a_faulty_value_does_not_cost_narrowpeak_its_summits(tmp_path):
    peaks = save(tmp_path / "p", tabs("chr1|1000|1100|p|5|.|#DIV/0!|3.5|2.5|7"))
    assert build_dataset(peaks, {"t": peaks}, anchor="summit").info["tss"].tolist() == [1007]


def test_a_length_added_to_a_tool_s_own_columns_does_not_move_them():
    names = ["chromosome_name", "start_position", "end_position", "strand", "length"]
    assert read_genes(pd.DataFrame([["1", 101, 900, 1, 799]], columns=names))["start"][0] == 100


@pytest.mark.parametrize(
    "content",
    [
        PEAKS["MAnorm"][0],
        "chr|start|end|summit|M_value|A_value\nchr1|1001|1002|1002|7.5|3",
        "seqnames|start|end|peak\nchr1|1001|1002|1002",
        "chrom|start|end|summit_pos\nchr1|1000|1002|1001",
    ],
)
def test_a_summit_is_an_offset_or_a_position(tmp_path, content):
    peaks = save(tmp_path / "p.xls", tabs(content))
    assert bins(save(tmp_path / "t.bed", tabs("chr1|1001|1002")), peaks, anchor="summit") == [
        [0, 0, 1, 0]
    ]


def test_the_rows_of_an_unknown_table_show_how_it_counts_or_it_is_said(tmp_path):
    def first_start(start, width, header="Chr", **options):
        rows = [f"chr1|{start + 970 * n}|{start + 970 * n + width}|+" for n in range(25)]
        path = save(tmp_path / "t.tsv", tabs("\n".join([f"{header}|Start|End|Strand", *rows])))
        return read_genes(path, **options)["start"][0]

    assert first_start(101, 99) == first_start(100, 100) == first_start(100, 37, "chrom") == 100
    assert first_start(101, 99, one_based=False) == first_start(102, 37, one_based=True) == 101
    with pytest.raises(DimerError, match=r"count from 0.*one_based="):
        first_start(101, 37, "chr")


def test_one_based_settles_a_header_that_is_not_known(tmp_path):
    genes = save(tmp_path / "g.tsv", tabs("gene|on|way|from|to\ng|chr1|+|1001|2000"))
    bed = save(tmp_path / "t.bed", tabs("chr1|1000|1002"))
    assert bins(bed, genes, one_based=True) == [[0, 0, 1, 1]]


def test_single_bases_counted_from_one_do_not_become_zeros(tmp_path):
    path = save(tmp_path / "a.cov", tabs("chr1|1001|1001|100|3|0\nchr1|1002|1002|50|1|1"))
    with pytest.raises(DimerError, match=r"covers no base.*one_based="):
        bins(path)
    assert bins(path, value=4, one_based={"t": True}) == [[0, 0, 100, 50]]


@pytest.mark.parametrize("cell", ["1.34E+08", "1,34E+08", "1.34218e+08"])
@pytest.mark.parametrize("above", ["", "chr1\t5\t9\ta\t0\t+\n"])
def test_a_rounded_position_is_refused_by_name(tmp_path, cell, above):
    path = save(tmp_path / "t.bed", f"{above}chr1\t{cell}\t135000000\tb\t0\t+\n")
    for read in (read_genes, bins):
        with pytest.raises(DimerError, match=f"line {1 + bool(above)}: the start '1.*is rounded"):
            read(path)


def test_a_round_position_as_r_writes_it_is_exact(tmp_path):
    genes = read_genes(save(tmp_path / "g.bed", "chr1\t1e+05\t1.34e+08\ta\t0\t+\n"))
    np.testing.assert_array_equal(genes[["start", "end"]], [[100_000, 134_000_000]])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("chr1|12.000|13.000|a|0|+", "'12.000' seems to have a thousands mark"),
        ("chr|start|end|strand\nchr1|100|900|+\nTotal|100|900|", "line 3 is a row of totals"),
        ("A|chr1|101|900|1", "a header that names"),
        ("A|chr1|101|900|1\nB|chr1|101|900|-1", "a header that names"),
        ("gene|where|from|to|way\nA|chr1|100|900|+", "a header that names"),
        ("gene|chr|start|end|strand\nA|chr1|100|900|0\nB|chr1|100|900|1", "'0' for a strand"),
    ],
)
def test_what_could_be_read_in_two_ways_is_refused(tmp_path, content, message):
    with pytest.raises(DimerError, match=message):
        read_genes(save(tmp_path / "genes", tabs(content)))
