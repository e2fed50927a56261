"""The layouts in which tools write expression and its changes, a row for each."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from dimer.errors import InputError, listing
from dimer.files.cells import plain_name


@dataclass(frozen=True, kw_only=True)
class Tool:
    """A tool's names for its columns. Case, spaces and punctuation do not count."""

    name: str
    aliases: tuple[str, ...] = ()
    # A table is the tool's if it has all the columns of `marks`, and one of `any_of`.
    marks: tuple[str, ...] = ()
    any_of: tuple[str, ...] = ()
    # "" where the row names are the genes.
    gene: str = ""
    fold: str = ""
    adjusted: str = ""
    # Whether the fold change is a natural logarithm.
    natural: bool = False
    # What a row compares. Two columns are (before, after).
    comparison: tuple[str, ...] = ()
    # A column that says "OK" for the genes that were tested.
    status: str = ""
    # Of several measures of one sample, the one to use.
    level: str = ""
    # Neither samples nor comparisons, whatever they look like.
    other: tuple[str, ...] = ()


# fmt: off
GALAXY = ("GeneID", "Base mean", "log2(FC)", "StdErr", "Wald-Stats", "P-value", "P-adj")
STAR = ("gene_id", "unstranded", "stranded_first", "stranded_second")

# The first that fits is taken. Authors rename columns, so a table is also searched for the names
# of all the others.
TOOLS = (
    Tool(name="Illumina's DESeq2", marks=("baseMean", "control", "comparison"),
         fold="log2FoldChange", adjusted="padj", other=("control", "comparison")),
    Tool(name="DESeq2", marks=("baseMean", "padj"), fold="log2FoldChange", adjusted="padj"),
    Tool(name="edgeR", marks=("logCPM", "FDR"), fold="logFC", adjusted="FDR"),
    Tool(name="limma", marks=("AveExpr", "adj.P.Val"), fold="logFC", adjusted="adj.P.Val"),
    Tool(name="cuffdiff", marks=("sample_1", "log2(fold_change)"), gene="gene_id",
         fold="log2(fold_change)", adjusted="q_value",
         comparison=("sample_1", "sample_2"), status="status"),
    Tool(name="cuffdiff 1.0", marks=("sample_1", "ln(fold_change)"), gene="gene_id",
         fold="ln(fold_change)", adjusted="q_value", natural=True,
         comparison=("sample_1", "sample_2"), status="status"),
    Tool(name="Illumina's RNA Amplicon", marks=("Control Group", "Comparison Group"),
         gene="Gene Name", fold="Log2(Fold Change)", adjusted="Q-value",
         comparison=("Control Group", "Comparison Group")),
    Tool(name="Illumina's Targeted RNA", marks=("Sample Name 1", "Sample Name 2"),
         gene="Gene Name", fold="log2(Fold Change)", adjusted="Q-value",
         comparison=("Sample Name 1", "Sample Name 2")),
    Tool(name="Galaxy's DESeq2", marks=("Wald-Stats",), gene="GeneID",
         fold="log2(FC)", adjusted="P-adj"),
    # Libra gives this name to the log2 fold changes of edgeR, DESeq2, limma and Seurat.
    Tool(name="Libra", marks=("avg_logFC", "de_family"), gene="gene",
         fold="avg_logFC", adjusted="p_val_adj"),
    # presto subtracts the means of what it is given, and Seurat's values are natural logarithms.
    Tool(name="presto", marks=("logFC",), any_of=("auc", "pct_in", "avgExpr"), gene="feature",
         fold="logFC", adjusted="padj", natural=True, comparison=("group",)),
    Tool(name="sleuth", marks=("b",), any_of=("se_b", "mean_obs", "qval"), gene="target_id",
         fold="b", adjusted="qval", natural=True),
    Tool(name="NEBULA", marks=("logFC_(Intercept)",), gene="gene", fold="logFC", natural=True),
    Tool(name="Seurat", marks=("avg_log2FC",), gene="gene",
         fold="avg_log2FC", adjusted="p_val_adj", comparison=("cluster",)),
    Tool(name="Seurat 3", marks=("avg_logFC",), gene="gene",
         fold="avg_logFC", adjusted="p_val_adj", natural=True, comparison=("cluster",)),
    Tool(name="scanpy", marks=("logfoldchanges",), gene="names",
         fold="logfoldchanges", adjusted="pvals_adj", comparison=("group",)),
    Tool(name="Cell Ranger", marks=("Feature ID", "Feature Name"), gene="Feature ID",
         fold="Log2 fold change", adjusted="Adjusted p value"),
    Tool(name="CLC Genomics", marks=("Max group mean",), gene="Name",
         fold="Log₂ fold change", adjusted="FDR p-value"),
    Tool(name="edgeR with FWER", marks=("logCPM", "FWER"), fold="logFC", adjusted="FWER"),
    Tool(name="DESeq2 with s-values", marks=("lfcSE", "svalue"),
         fold="log2FoldChange", adjusted="svalue"),
    Tool(name="featureCounts", marks=("Geneid", "Chr", "Length"), gene="Geneid",
         other=("Chr", "Start", "End", "Strand", "Length")),
    Tool(name="GDC's STAR counts", marks=("tpm_unstranded",), gene="gene_id",
         level="tpm_unstranded"),
    Tool(name="STAR", marks=STAR, gene="gene_id", level="unstranded"),
    Tool(name="Cufflinks", marks=("FPKM", "FPKM_status"), gene="tracking_id", level="FPKM"),
    Tool(name="RSEM's isoforms", marks=("TPM", "IsoPct"), gene="transcript_id", level="TPM"),
    Tool(name="TPM", aliases=("Salmon", "kallisto", "RSEM", "StringTie"), marks=("TPM",),
         level="TPM"),
    Tool(name="table"),
)
GENES = ("gene_id", "test_id", "ensembl_gene_id", "ensembl_id", "ensembl", "gene", "genes",
         "gene_name", "symbol", "gene_symbol", "external_gene_name", "mgi_symbol", "hgnc_symbol",
         "tracking_id", "target_id", "entrez_id", "entrezgene_id", "entrez", "feature_id",
         "feature", "names", "id", "name")
# Columns that say which comparison a row is of.
COMPARISONS = ("contrast", "comparison", "coef", "cluster_id", "cell_type", "tissue", "time_point",
               "seurat_clusters", "leiden", "louvain", "sampleA", "sampleB")
# These may instead sort the genes of one comparison, so it takes a gene that repeats to tell.
GROUPINGS = ("cluster", "group", "condition", "ident")
# fmt: on


def by_header(header: Iterable[Any]) -> Tool:
    """The tool that writes these columns; for any others, "table"."""
    present = set(map(plain_name, header))
    return next(tool for tool in TOOLS if _is_marked(tool, present))


def _is_marked(tool: Tool, present: set[str]) -> bool:
    if tool.any_of and present.isdisjoint(map(plain_name, tool.any_of)):
        return False
    return present.issuperset(map(plain_name, tool.marks))


def by_name(name: str) -> Tool:
    """The tool that the user named."""
    for tool in TOOLS:
        if plain_name(name) in map(plain_name, (tool.name, *tool.aliases)):
            return tool
    known = listing((tool.name for tool in TOOLS), len(TOOLS))
    raise InputError(f"{name!r} is no layout of expression. Use one of {known}.")
