"""The layouts in which tools write genes and peaks, a row for each."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from dimer.files.cells import is_number
from dimer.genomics.io import shapes
from dimer.genomics.io.shapes import (
    Rows,
    is_position,
    is_sign,
    is_sign_or_dot,
    is_word,
)

# For each field of a schema, the names that its column goes by, best first. Here and below, a space
# parts names, and their case and punctuation do not count.
ROLES = {
    "chrom": "chrom chr chromosome seqnames seqname seqid chromosome_name contig",
    "start": "start chromStart gene_start",
    "end": "end chromEnd gene_end stop",
    "strand": "strand orientation",
    "id": "name gene_id ensembl_gene_id id gene peak_id peak_name interval_id",
    "symbol": "symbol gene_name gene_symbol name2 external_gene_name hgnc_symbol mgi_symbol",
    "entrez": "entrez entrez_id entrez_gene_id entrezgene",
    "locus_tag": "locus_tag",
    "transcript": "transcript_id ensembl_transcript_id refseq_mrna tx_name",
    "length": "width length gene_length peak_length peak_width",
    "summit": "abs_summit summit summit_position summit_pos peak_summit",
    "summit_offset": "peak",
}
NAMING = ("id", "symbol", "entrez", "locus_tag", "transcript")
_SIGNS = {"+": "+", "-": "-", "−": "-", "plus": "+", "minus": "-"}
STRANDS = _SIGNS | {"1": "+", "+1": "+", "1.0": "+", "-1": "-", "−1": "-", "-1.0": "-"}
_HOMER_STRANDS = _SIGNS | {"0": "+", "1": "-"}
NO_STRAND = (".", "*", "?", "", "0", "NA", "null")


@dataclass(frozen=True, kw_only=True)
class Layout:
    """How one tool writes intervals."""

    name: str
    aliases: tuple[str, ...] = ()
    # None where the layout does not say.
    one_based: bool | None = True
    # Its own names for the columns of `ROLES`.
    roles: dict[str, str] = field(default_factory=dict)
    strands: dict[str, str] = field(default_factory=STRANDS.copy)
    # Whether rows are genes, of which a name has one, and what names them unless labels decide.
    of_genes: bool = False
    by: str = "id"
    # Whether a gene's rows, or the items of its cells, are exons that add up to its span.
    in_parts: bool = False
    # Whether a column of lengths overrules `one_based`: the tool writes that column itself, or is
    # known only by what it calls its ids. Elsewhere a user may have added end - start.
    trusts_length: bool = False

    # A layout with a header is known by having all the columns of any one of its `marks`.
    marks: tuple[str, ...] = ()
    # Its first column must also be this one, punctuation and all: Geneid is not gene_id.
    first_column: str = ""

    # A layout without a header has these columns. It is known by its first row: by the row's width,
    # and by a test for the `cells` of some columns. `fits` is a test of the first rows together.
    columns: str = ""
    min_width: int = 3
    max_width: int | None = None
    cells: Mapping[str, Callable[[str], bool]] = field(default_factory=dict)
    # A row of more than `min_width` cells must pass these too.
    cells_if_wider: Mapping[str, Callable[[str], bool]] = field(default_factory=dict)
    fits: Callable[[Rows], bool] | None = None


_BED6 = "chrom start end name score strand"
_BED12 = f"{_BED6} thickStart thickEnd itemRgb blockCount blockSizes blockStarts"
_VALUES = "signalValue pValue qValue"
_IDR = "localIDR globalIDR"
_REP1 = "rep1_start rep1_end rep1_signalValue"
_REP2 = "rep2_start rep2_end rep2_signalValue"
_PRED = "name chrom strand txStart txEnd"
_PRED_EXT = f"{_PRED} cdsStart cdsEnd exonCount exonStarts exonEnds score name2"
_UCSC_ROLES = {"start": "txStart", "end": "txEnd", "transcript": "name"}

_EDGE_CELLS: dict[str, Any] = {"start": is_position, "end": is_position}
_BLOCK_CELLS = _EDGE_CELLS | dict.fromkeys(["thickStart", "thickEnd", "blockCount"], is_position)
_VALUE_CELLS = _EDGE_CELLS | dict.fromkeys(_VALUES.split(), is_number)
_IDR_CELLS = _VALUE_CELLS | dict.fromkeys(f"{_IDR} {_REP1} {_REP2}".split(), is_number)
_PRED_CELLS = {"strand": is_sign, "txStart": is_position, "txEnd": is_position}
_BIN_CELLS = _PRED_CELLS | {"bin": is_position, "name": shapes.is_no_position}


def _ucsc(
    name: str, columns: str, cells: Mapping[str, Callable[[str], bool]], **more: Any
) -> Layout:
    """One of UCSC's tables of transcripts, which has at least all of these columns."""
    return Layout(
        name=name,
        one_based=False,
        roles=_UCSC_ROLES,
        of_genes=True,
        by="symbol",
        columns=columns,
        min_width=len(columns.split()),
        cells=cells,
        **more,
    )


# fmt: off
ANY = Layout(name="table", one_based=None, marks=("",), trusts_length=True)
GFF = Layout(name="GFF", aliases=("GTF", "GFF3"), of_genes=True, min_width=8,
             columns="chrom source feature start end score strand frame attributes",
             cells=_EDGE_CELLS | {"feature": is_word, "strand": is_sign_or_dot})
BED = Layout(name="BED", aliases=("BED3", "BED4", "BED5", "BED6"), one_based=None,
             columns=_BED6, cells=_EDGE_CELLS)
# Its rows look like BED's, so it is known by its suffix or its track line.
BEDGRAPH = Layout(name="bedGraph", one_based=False, columns="chrom start end value",
                  cells=_EDGE_CELLS)

# In each of the two lists, the first that fits is taken.
WITH_HEADER = (
    Layout(name="HOMER", strands=_HOMER_STRANDS, roles={"id": "cmd PeakID name"},
           marks=("cmd", "Normalized_Tag_Count", "focus_ratio/region_size",
                  "Peak_Score Distance_to_TSS", "Parent_files Total_subpeaks")),
    Layout(name="HOMER's peak ids", first_column="PeakID", marks=("strand",),
           strands=_HOMER_STRANDS, roles={"id": "PeakID"}, trusts_length=True),
    Layout(name="MACS", aliases=("MACS2", "MACS3"),
           marks=("length fold_enrichment", "length abs_summit"), trusts_length=True),
    Layout(name="MAnorm", marks=("M_value A_value",),
           roles={"summit_offset": "summit", "summit": ""}),
    Layout(name="DiffBind", marks=("Conc",)),
    Layout(name="methylKit", marks=("meth.diff", "numCs numTs", "numCs1 numTs1")),
    Layout(name="DSS", aliases=("bsseq",), marks=("areaStat",), trusts_length=True),
    Layout(name="FIMO", marks=("matched_sequence",), roles={"chrom": "sequence_name"}),
    Layout(name="TxDb", of_genes=True, marks=("TXCHROM",),
           roles={"chrom": "TXCHROM", "start": "TXSTART", "end": "TXEND", "strand": "TXSTRAND"}),
    Layout(name="UCSC Table Browser", one_based=False, of_genes=True, by="symbol",
           marks=("txStart",), roles=_UCSC_ROLES),
    Layout(name="featureCounts", of_genes=True, in_parts=True, trusts_length=True,
           marks=("Geneid Chr Strand Length",)),
    Layout(name="SAF", of_genes=True, in_parts=True, trusts_length=True,
           first_column="GeneID", marks=("Chr",)),
    Layout(name="BioMart", of_genes=True,
           marks=("Chromosome/scaffold_name", "Gene_start_bp", "Transcript_start_bp"),
           roles={"chrom": "Chromosome/scaffold_name Chromosome_name",
                  "start": "Gene_start_bp Transcript_start_bp",
                  "end": "Gene_end_bp Transcript_end_bp",
                  "id": "Gene_stable_ID Gene_stable_ID_version Ensembl_Gene_ID",
                  "symbol": "Gene_name Associated_Gene_Name HGNC_symbol MGI_symbol",
                  "entrez": "NCBI_gene_formerly_Entrezgene_ID NCBI_gene_ID EntrezGene_ID",
                  "transcript": "Transcript_stable_ID Transcript_stable_ID_version "
                                "RefSeq_mRNA_ID"}),
    Layout(name="R's biomaRt", of_genes=True,
           marks=("start_position", "chromosome_name transcript_start"),
           roles={"start": "start_position transcript_start",
                  "end": "end_position transcript_end",
                  "id": f"ensembl_gene_id ensembl_gene_id_version {ROLES['id']}"}),
    Layout(name="annotables", of_genes=True, marks=("ensgene",), roles={"id": "ensgene"},
           trusts_length=True),
    Layout(name="NCBI features", of_genes=True, marks=("genomic_accession assembly_unit",),
           roles={"chrom": "genomic_accession", "id": "locus_tag GeneID", "entrez": "GeneID"}),
    Layout(name="NCBI Gene", of_genes=True,
           marks=("Org_name start_position_on_the_genomic_accession",),
           roles={"chrom": "genomic_nucleotide_accession.version", "id": "GeneID",
                  "start": "start_position_on_the_genomic_accession",
                  "end": "end_position_on_the_genomic_accession"}),
    Layout(name="NCBI Datasets", of_genes=True, marks=("Annotation_Genomic_Range_Start",),
           roles={"chrom": "Annotation_Genomic_Range_Accession Chromosomes", "id": "NCBI_GeneID",
                  "start": "Annotation_Genomic_Range_Start",
                  "end": "Annotation_Genomic_Range_Stop"}),
    Layout(name="NCBI genome", of_genes=True, marks=("Accession GeneID Locus_tag",),
           roles={"chrom": "Accession", "start": "Begin Start", "id": "Locus_tag GeneID",
                  "symbol": "Symbol Locus", "entrez": "GeneID"}),
    Layout(name="MANE", of_genes=True, marks=("MANE_status",),
           roles={"chrom": "GRCh38_chr", "start": "chr_start", "end": "chr_end",
                  "strand": "chr_strand", "id": "Ensembl_Gene", "entrez": "NCBI_GeneID",
                  "transcript": "Ensembl_nuc RefSeq_nuc"}),
    Layout(name="ensembldb", of_genes=True, marks=("gene_seq_start",),
           roles={"chrom": "seq_name", "start": "gene_seq_start", "end": "gene_seq_end",
                  "strand": "seq_strand"}),
    Layout(name="StringTie", of_genes=True, marks=("Reference Coverage TPM",),
           roles={"chrom": "Reference"}),
    Layout(name="MGI markers", of_genes=True, marks=("genome_coordinate_start",),
           roles={"start": "genome_coordinate_start", "end": "genome_coordinate_end",
                  "id": "MGI_Accession_ID MGI_Marker_Accession_ID", "symbol": "Marker_Symbol"}),
    Layout(name="MGI gene models", of_genes=True, marks=("MGI_accession_id Ensembl_gene_start",),
           roles={"chrom": "Ensembl_gene_chromosome", "start": "Ensembl_gene_start",
                  "end": "Ensembl_gene_end", "strand": "Ensembl_gene_strand",
                  "symbol": "marker_symbol"}),
    Layout(name="Bakta", of_genes=True, marks=("Sequence_Id Locus_Tag",),
           roles={"chrom": "Sequence_Id", "id": "Locus_Tag", "symbol": "Gene"}),
    Layout(name="GTF as a table", of_genes=True, in_parts=True,
           marks=("seqname feature", "seqnames source type", "seqid source type"),
           roles={"id": "gene_id ID Name", "symbol": "gene_name gene Name"}),
    Layout(name="Bioconductor", aliases=("ChIPseeker",),
           marks=("seqnames", "geneStrand distanceToTSS"), trusts_length=True),
    ANY,
)
WITHOUT_HEADER = (
    GFF,
    _ucsc("refGene", f"bin {_PRED_EXT}", _BIN_CELLS | {"score": is_position}),
    _ucsc("part of refGene", f"bin {_PRED} name2", _BIN_CELLS, max_width=7),
    _ucsc("genePred after a bin", f"bin {_PRED}", _BIN_CELLS),
    _ucsc("refFlat", f"geneName {_PRED}", _PRED_CELLS, fits=shapes.is_not_bed),
    _ucsc("genePredExt", _PRED_EXT, _PRED_CELLS | {"score": is_position}),
    _ucsc("part of genePredExt", f"{_PRED} name2", _PRED_CELLS, max_width=6),
    _ucsc("genePred", _PRED, _PRED_CELLS, aliases=("knownGene",)),
    Layout(name="SAF without a header", in_parts=True, columns="name chrom start end strand",
           min_width=5, max_width=5, cells=_EDGE_CELLS | {"strand": is_sign},
           fits=shapes.has_name_before_place),
    Layout(name="HOMER's positions", strands=_HOMER_STRANDS,
           columns="name chrom start end strand score",
           min_width=4, cells=_EDGE_CELLS, fits=shapes.has_name_before_place),
    Layout(name="gappedPeak", one_based=False, columns=f"{_BED12} {_VALUES}",
           min_width=15, max_width=15, cells=_BLOCK_CELLS | _VALUE_CELLS),
    Layout(name="IDR of broad peaks", one_based=False,
           columns=f"{_BED6} {_VALUES} {_IDR} {_REP1} {_REP2}",
           min_width=17, max_width=17, cells=_IDR_CELLS, fits=shapes.has_values),
    Layout(name="IDR", one_based=False,
           columns=f"{_BED6} {_VALUES} peak {_IDR} {_REP1} rep1_summit {_REP2} rep2_summit",
           min_width=20, max_width=20, cells=_IDR_CELLS, fits=shapes.has_values),
    Layout(name="narrowPeak", one_based=False, columns=f"{_BED6} {_VALUES} peak",
           min_width=10, cells=_EDGE_CELLS, cells_if_wider=_VALUE_CELLS | {"peak": is_position},
           fits=shapes.has_values),
    Layout(name="broadPeak", one_based=False, columns=f"{_BED6} {_VALUES}",
           min_width=9, cells=_EDGE_CELLS, cells_if_wider=_VALUE_CELLS, fits=shapes.has_values),
    Layout(name="BED12", one_based=False, roles={"transcript": "name"}, columns=_BED12,
           min_width=12, cells=_BLOCK_CELLS),
    Layout(name="BED with the strand in column 4", one_based=None,
           columns="chrom start end strand name",
           min_width=4, cells=_EDGE_CELLS | {"strand": is_sign}, fits=shapes.lacks_bed_strand),
    Layout(name="BED with the strand in column 5", one_based=None,
           columns="chrom start end name strand",
           min_width=5, cells=_EDGE_CELLS | {"strand": is_sign}, fits=shapes.lacks_bed_strand),
    BED,
)
# fmt: on
LAYOUTS = (*WITH_HEADER, *WITHOUT_HEADER, BEDGRAPH)
