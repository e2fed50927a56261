"""The layouts in which tools write genes and peaks, and how to tell which one a table has."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from dimer.files.cells import is_number, plain_name

Cells = list[list[str]]

# The names that a column goes by, best first, where its layout does not say otherwise. `peak` is a
# summit's offset from 0, as in narrowPeak; `summit` is counted as the table counts its starts.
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
    "peak": "peak",
    "summit": "abs_summit summit summit_position summit_pos peak_summit",
}
NAMING = ("id", "symbol", "entrez", "locus_tag", "transcript")
_SIGNS = {"+": "+", "-": "-", "−": "-", "plus": "+", "minus": "-"}
STRANDS = _SIGNS | {"1": "+", "+1": "+", "1.0": "+", "-1": "-", "−1": "-", "-1.0": "-"}
NO_STRAND = (".", "*", "?", "", "0", "NA", "null")
_POSITION = re.compile(r"-?\d+(\.0*)?|\d([.,]\d+)?[eE]\+?\d\d?")
# The Table Browser's hg38.knownGene.txStart, and MGI's "13. Ensembl gene start".
_QUALIFIER = re.compile(r"^(#|X\.)?[A-Za-z]+\d+\.\w+\.(?=\w+$)|^X?\d+\.+ ?(?=[A-Za-z])")


@dataclass(frozen=True)
class Layout:
    """How one tool writes intervals. Those with `marks` have a header; those with `row` have none.

    `marks` lists sets of column names, any one of which gives the tool away. They are compared
    without case or punctuation; "^" marks the first column, in which punctuation counts.
    `row` is a pattern for the first row, a letter a cell (see `_letter`), `fits` a further test of
    the first rows, and `columns` the header that the tool leaves out.
    """

    tool: str
    one_based: bool | None
    roles: dict[str, str] = field(default_factory=dict)
    marks: tuple[str, ...] = ()
    row: str = ""
    columns: str = ""
    fits: Callable[[Cells], bool] | None = None
    strands: dict[str, str] = field(default_factory=STRANDS.copy)
    # Whether rows are genes, of which a name has one, and what names them unless labels decide.
    of_genes: bool = False
    by: str = "id"
    # Whether a gene's rows, or the items of its cells, are exons that add up to its span.
    in_parts: bool = False
    # Whether a column of lengths overrules `one_based`: the tool writes that column itself, or is
    # known only by what it calls its ids. Elsewhere a user may have added end - start.
    trusts_length: bool = False


def is_position(cell: str) -> bool:
    """Whether the cell can be a position, which R may write as 1e+05."""
    return bool(_POSITION.fullmatch(cell))


def _is_thick(rows: Cells) -> bool:
    """Whether columns 7 to 9 are BED's thickStart, thickEnd and colour, and not a peak's values."""

    def is_inside(row: list[str]) -> bool:
        edges = [row[at] for at in (1, 6, 7, 2)]
        return all(map(str.isdigit, edges)) and edges == sorted(edges, key=lambda e: (len(e), e))

    rows = [row for row in rows if len(row) > 8]
    return all(is_inside(row) or row[6:9] == ["0"] * 3 or row[8].count(",") == 2 for row in rows)


def _has_values(rows: Cells) -> bool:
    return not _is_thick(rows)


def begins_with_names(rows: Cells) -> bool:
    """Whether the first column holds names, and not chromosomes with their starts beside them."""
    first = [row[0] for row in rows]
    return len(set(first)) == len(first) and not re.fullmatch(r"(?i)chr[\dxyiv]+", first[0])


def _is_homer(rows: Cells) -> bool:
    if any(len(row) < 5 or row[4] not in ("+", "-", ".", "0", "1") for row in rows):
        return False
    # HOMER's 1 is Ensembl's -1.
    if {row[4] for row in rows} == {"1"}:
        return False
    # Where chromosomes are numbers, "1 100 200" in columns 2 to 4 could also be BED's.
    if not (numbered := [row[1] for row in rows if is_position(row[1])]):
        return True
    if any(row[5:6] in (["+"], ["-"], ["."]) for row in rows) or max(map(len, numbered)) > 2:
        return False
    # SAF repeats a gene's name for each exon, and then its chromosome too.
    starts = {(row[0], row[1]) for row in rows}
    return begins_with_names([[name] for name, _ in starts]) and all(map(_is_span, rows))


def _is_span(row: list[str]) -> bool:
    return all(map(str.isdecimal, row[2:4])) and int(row[2]) <= int(row[3])


def _is_binned(row: list[str]) -> bool:
    """Whether the row begins with the bin by which UCSC's database indexes its interval."""
    if len(row) < 4 or not _is_span(row) or not row[1].startswith("chr"):
        return False
    start, last = int(row[2]), int(row[3]) - 1
    levels = zip((585, 73, 9, 1), range(17, 27, 3), strict=True)
    bins = (first + (start >> bits) for first, bits in levels if start >> bits == last >> bits)
    return row[0] == str(next(bins, 0))


def _ucsc(tool: str, **how: Any) -> Layout:
    roles = {"start": "txStart", "end": "txEnd", "transcript": "name"}
    return Layout(tool, False, roles, of_genes=True, by="symbol", **how)


def _genes(tool: str, *marks: str, in_parts: bool = False, **roles: str) -> Layout:
    return Layout(tool, True, roles, marks, of_genes=True, in_parts=in_parts)


_BED6 = "chrom start end name score strand"
_BED12 = f"{_BED6} thickStart thickEnd itemRgb blockCount blockSizes blockStarts"
_VALUES = "signalValue pValue qValue"
_PRED = "name chrom strand txStart txEnd"
_EXTENDED = f"{_PRED} cdsStart cdsEnd exonCount exonStarts exonEnds score name2"
_HOMER = _SIGNS | {"0": "+", "1": "-"}
_HOMER_MARKS = ("cmd", "normalizedtagcount", "focusratioregionsize",
                "peakscore distancetotss", "parentfiles totalsubpeaks")  # fmt: skip

GFF = Layout("GTF or GFF", True, row="..[^ws]ww.[sd].", of_genes=True,
             columns="chrom source feature start end score strand frame attributes")  # fmt: skip
BED = Layout("BED", None, row=".ww", columns=_BED6)
ANY = Layout("a table", None, marks=("",), trusts_length=True)
# The first that fits is taken.
LAYOUTS = (
    Layout("HOMER", True, {"id": "cmd PeakID name"}, _HOMER_MARKS, strands=_HOMER),
    Layout("HOMER", True, {"id": "PeakID"}, ("^peakid strand",), strands=_HOMER,
           trusts_length=True),
    Layout("MACS", True, marks=("length foldenrichment", "length abssummit"), trusts_length=True),
    Layout("MAnorm", True, {"peak": "summit", "summit": ""}, ("mvalue avalue",)),
    Layout("DiffBind", True, marks=("conc",)),
    Layout("methylKit", True, marks=("methdiff", "numcs numts", "numcs1 numts1")),
    Layout("DSS or bsseq", True, marks=("areastat",), trusts_length=True),
    Layout("FIMO", True, {"chrom": "sequence_name"}, ("matchedsequence",)),
    _genes("TxDb", "txchrom", chrom="TXCHROM", start="TXSTART", end="TXEND", strand="TXSTRAND"),
    _ucsc("UCSC's Table Browser", marks=("txstart",)),
    Layout("featureCounts, or its SAF", True, marks=("^geneid chr", "geneid chr strand length"),
           of_genes=True, in_parts=True, trusts_length=True),
    _genes("BioMart", "chromosomescaffoldname", "genestartbp", "transcriptstartbp",
           chrom="Chromosome/scaffold_name Chromosome_name",
           start="Gene_start_bp Transcript_start_bp", end="Gene_end_bp Transcript_end_bp",
           id="Gene_stable_ID Gene_stable_ID_version Ensembl_Gene_ID",
           symbol="Gene_name Associated_Gene_Name HGNC_symbol MGI_symbol",
           entrez="NCBI_gene_formerly_Entrezgene_ID NCBI_gene_ID EntrezGene_ID",
           transcript="Transcript_stable_ID Transcript_stable_ID_version RefSeq_mRNA_ID"),
    _genes("biomaRt", "startposition", "chromosomename transcriptstart",
           start="start_position transcript_start", end="end_position transcript_end",
           id=f"ensembl_gene_id ensembl_gene_id_version {ROLES['id']}"),
    Layout("annotables", True, {"id": "ensgene"}, ("ensgene",), of_genes=True, trusts_length=True),
    _genes("NCBI's feature table", "genomicaccession assemblyunit",
           chrom="genomic_accession", id="locus_tag GeneID", entrez="GeneID"),
    _genes("NCBI Gene", "orgname startpositiononthegenomicaccession",
           chrom="genomic_nucleotide_accession.version", id="GeneID",
           start="start_position_on_the_genomic_accession",
           end="end_position_on_the_genomic_accession"),
    _genes("NCBI Datasets", "annotationgenomicrangestart",
           chrom="Annotation_Genomic_Range_Accession Chromosomes", id="NCBI_GeneID",
           start="Annotation_Genomic_Range_Start", end="Annotation_Genomic_Range_Stop"),
    _genes("NCBI's genome pages", "accession geneid locustag",
           chrom="Accession", start="Begin Start", id="Locus_tag GeneID", symbol="Symbol Locus",
           entrez="GeneID"),
    _genes("MANE", "manestatus", chrom="GRCh38_chr", start="chr_start", end="chr_end",
           strand="chr_strand", id="Ensembl_Gene", entrez="NCBI_GeneID",
           transcript="Ensembl_nuc RefSeq_nuc"),
    _genes("ensembldb", "geneseqstart",
           chrom="seq_name", start="gene_seq_start", end="gene_seq_end", strand="seq_strand"),
    _genes("StringTie", "reference coverage tpm", chrom="Reference"),
    _genes("MGI's markers", "genomecoordinatestart",
           start="genome_coordinate_start", end="genome_coordinate_end",
           id="MGI_Accession_ID MGI_Marker_Accession_ID", symbol="Marker_Symbol"),
    _genes("MGI's gene models", "mgiaccessionid ensemblgenestart",
           chrom="Ensembl_gene_chromosome", start="Ensembl_gene_start", end="Ensembl_gene_end",
           strand="Ensembl_gene_strand", symbol="marker_symbol"),
    _genes("Bakta", "sequenceid locustag", chrom="Sequence_Id", id="Locus_Tag", symbol="Gene"),
    _genes("GTF as a table", "seqname feature", "seqnames source type", "seqid source type",
           in_parts=True, id="gene_id ID Name", symbol="gene_name gene Name"),
    Layout("Bioconductor", True, marks=("seqnames", "genestrand distancetotss"),
           trusts_length=True),
    ANY,
    GFF,
    _ucsc("refGene", row="w[^w].sww.....w.", columns=f"bin {_EXTENDED}"),
    _ucsc("part of refGene", row="w[^w].sww.$", columns=f"bin {_PRED} name2"),
    _ucsc("genePred after a bin", row="w[^w].sww", columns=f"bin {_PRED}"),
    _ucsc("refFlat", row=".(?!ww)..sww", columns=f"geneName {_PRED}"),
    _ucsc("genePredExt", row="..sww.....w.", columns=_EXTENDED),
    _ucsc("part of genePredExt", row="..sww.$", columns=f"{_PRED} name2"),
    _ucsc("genePred or knownGene", row="..sww", columns=_PRED),
    Layout("SAF", True, row="..wws$", fits=_is_homer, in_parts=True,
           columns="name chrom start end strand"),
    Layout("HOMER", True, row="..ww", fits=_is_homer, strands=_HOMER,
           columns="name chrom start end strand score"),
    Layout("gappedPeak", False, row=".ww...ww.w..[wn]{3}$", columns=f"{_BED12} {_VALUES}"),
    Layout("IDR of broad peaks", False, row=".ww...[wn]{11}$", fits=_has_values,
           columns=f"{_BED6} {_VALUES} localIDR globalIDR"),
    Layout("IDR", False, row=".ww...[wn]{14}$", fits=_has_values,
           columns=f"{_BED6} {_VALUES} peak localIDR globalIDR"),
    Layout("narrowPeak", False, row=".ww(.{7}$|...[wn]{3}w)", fits=_has_values,
           columns=f"{_BED6} {_VALUES} peak"),
    Layout("broadPeak", False, row=".ww(.{6}$|...[wn]{3})", fits=_has_values,
           columns=f"{_BED6} {_VALUES}"),
    Layout("BED12", False, {"transcript": "name"}, row=".ww...ww.w..", columns=_BED12),
    Layout("BED4 with a strand", None, row=".wws(?!.s)", columns="chrom start end strand name"),
    Layout("BED5 with a strand", None, row=".ww.s(?!s)", columns="chrom start end name strand"),
    BED,
)  # fmt: skip


def plain_names(header: Sequence[Any]) -> list[str]:
    """Names of columns as the layouts give them. HOMER writes its command into the first."""
    names = (_QUALIFIER.sub("", str(name)) for name in header)
    return ["cmd" if re.search(r"(?i)[\W_]cmd[\W_]", n) else plain_name(n) for n in names]


def columns_of(layout: Layout, header: Sequence[Any], role: str) -> list[int]:
    """The places of the columns that can have this role, best first."""
    names = plain_names(header)
    wanted = map(plain_name, layout.roles.get(role, ROLES[role]).split())
    return [names.index(name) for name in wanted if name in names]


def places_of(layout: Layout, header: Sequence[Any]) -> dict[str, int]:
    """The column of each role that the header has."""
    return {role: found[0] for role in ROLES if (found := columns_of(layout, header, role))}


def by_header(header: Sequence[Any]) -> Layout | None:
    """The layout that has this header, if it names a chromosome, a start and an end."""
    names = {*plain_names(header), *[f"^{name}".lower() for name in header if name != ""][:1]}
    for layout in LAYOUTS:
        marked = any(names.issuperset(marks.split()) for marks in layout.marks)
        if marked and all(columns_of(layout, header, role) for role in ("start", "end", "chrom")):
            return layout
    return None


def by_rows(rows: Cells) -> Layout | None:
    """The layout without a header whose first rows are like these."""
    if all(map(_is_binned, rows)) and (rest := by_rows([row[1:] for row in rows])):
        return replace(rest, one_based=False, columns=f"bin {rest.columns}")
    letters = "".join(map(_letter, rows[0]))
    for layout in LAYOUTS:
        if layout.row and re.match(layout.row, letters) and (not layout.fits or layout.fits(rows)):
            return layout
    return None


def _letter(cell: str) -> str:
    """w for a whole number, n for another, s for a strand's sign, d for a dot, t for text."""
    if is_number(cell):
        return "w" if is_position(cell) else "n"
    return "s" if cell in ("+", "-", "−") else "d" if cell in (".", "?") else "t"
