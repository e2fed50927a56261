"""How each tool lays out its table of expression, and the reading of one."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from dimer.errors import InputError, PathLike, listing
from dimer.files import text
from dimer.files.cells import MISSING, by_plain_name, find_column, is_number, numbers, plain_name
from dimer.genomics.names import as_names


@dataclass(frozen=True)
class Tool:
    """A tool's names for its columns. Case, spaces and punctuation do not count."""

    name: str
    marks: tuple[str, ...] = ()  # together, these columns give the tool away
    gene: str = ""  # "" where the row names are the genes
    fold: str = ""
    adjusted: str = ""
    natural: bool = False  # the fold change is a natural logarithm
    comparison: tuple[str, ...] = ()  # what a row compares; two columns are (before, after)
    level: str = ""  # of several measures of one sample, the one to use
    other: tuple[str, ...] = ()  # neither samples nor comparisons, whatever they look like


# fmt: off
_CUFFDIFF: dict[str, Any] = {
    "gene": "gene_id", "adjusted": "q_value", "comparison": ("sample_1", "sample_2")
}
_SEURAT: dict[str, Any] = {"gene": "gene", "adjusted": "p_val_adj", "comparison": ("cluster",)}
GALAXY = ("GeneID", "Base mean", "log2(FC)", "StdErr", "Wald-Stats", "P-value", "P-adj")
STAR = ("gene_id", "unstranded", "stranded_first", "stranded_second")

# The first whose marks a table has is taken for its writer. Authors rename columns, so a table is
# also searched for the names of all the others.
TOOLS = (
    Tool("Illumina's DESeq2", ("baseMean", "control", "comparison"), "", "log2FoldChange", "padj",
         other=("control", "comparison")),
    Tool("DESeq2", ("baseMean", "padj"), "", "log2FoldChange", "padj"),
    Tool("edgeR", ("logCPM", "FDR"), "", "logFC", "FDR"),
    Tool("limma", ("AveExpr", "adj.P.Val"), "", "logFC", "adj.P.Val"),
    Tool("cuffdiff", ("sample_1", "log2(fold_change)"), fold="log2(fold_change)", **_CUFFDIFF),
    Tool("cuffdiff 1.0", ("sample_1", "ln(fold_change)"), fold="ln(fold_change)", natural=True,
         **_CUFFDIFF),
    Tool("Illumina's RNA Amplicon", ("Control Group", "Comparison Group"), "Gene Name",
         "Log2(Fold Change)", "Q-value", comparison=("Control Group", "Comparison Group")),
    Tool("Illumina's Targeted RNA", ("Sample Name 1", "Sample Name 2"), "Gene Name",
         "log2(Fold Change)", "Q-value", comparison=("Sample Name 1", "Sample Name 2")),
    Tool("Galaxy's DESeq2", ("Wald-Stats",), "GeneID", "log2(FC)", "P-adj"),
    Tool("Libra", ("avg_logFC", "de_family"), "gene", "avg_logFC", "p_val_adj"),
    *(Tool("presto", ("logFC", mark), "feature", "logFC", "padj", natural=True,
           comparison=("group",)) for mark in ("auc", "pct_in", "avgExpr")),
    *(Tool("sleuth", ("b", mark), "target_id", "b", "qval", natural=True)
      for mark in ("se_b", "mean_obs", "qval")),
    Tool("NEBULA", ("logFC_(Intercept)",), "gene", "logFC", natural=True),
    Tool("Seurat", ("avg_log2FC",), fold="avg_log2FC", **_SEURAT),
    Tool("Seurat 3", ("avg_logFC",), fold="avg_logFC", natural=True, **_SEURAT),
    Tool("scanpy", ("logfoldchanges",), "names", "logfoldchanges", "pvals_adj",
         comparison=("group",)),
    Tool("Cell Ranger", ("Feature ID", "Feature Name"), "Feature ID", "Log2 fold change",
         "Adjusted p value"),
    Tool("CLC Genomics", ("Max group mean",), "Name", "Log₂ fold change", "FDR p-value"),
    Tool("edgeR with Holm or Bonferroni", ("logCPM", "FWER"), "", "logFC", "FWER"),
    Tool("DESeq2's lfcShrink with s-values", ("lfcSE", "svalue"), "", "log2FoldChange", "svalue"),
    Tool("featureCounts", ("Geneid", "Chr", "Length"), "Geneid",
         other=("Chr", "Start", "End", "Strand", "Length")),
    Tool("GDC's STAR counts", ("tpm_unstranded",), "gene_id", level="tpm_unstranded"),
    Tool("STAR", STAR, "gene_id", level="unstranded"),
    Tool("Cufflinks", ("FPKM", "FPKM_status"), "tracking_id", level="FPKM"),
    Tool("RSEM's isoforms", ("TPM", "IsoPct"), "transcript_id", level="TPM"),
    Tool("Salmon, kallisto, RSEM or StringTie", ("TPM",), level="TPM"),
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
# HTSeq and STAR count the reads that they gave to no gene as if those were genes.
_COUNTERS = re.compile(
    r"__\w+|no_feature|too_low_aQual|not_aligned|alignment_not_unique|ambiguous"
    r"|N_(?:unmapped|multimapping|noFeature|ambiguous)"
)
_VERDICT = re.compile(
    r"|na|ns|no?t?|y(es)?|true|false|ok|low|high|pos(itive)?|neg(ative)?|stable|none|normal|other"
    r"|induced|repressed|(sig)?(up|down)(reg.*)?|(un|not?)changed?|(not?|non|in)?(sig.*|deg?|diff)"
)
# fmt: on
_ROW_NAMES = "row names"
_SAMPLED_NAMES = 200


@dataclass(frozen=True)
class ExpressionTable:
    """An expression table with its row names as columns, and what it is called in messages."""

    frame: pd.DataFrame
    source: str
    tool: Tool
    row_names: list[Any]
    # Filtering leaves numbers in a DataFrame's index, whereas a file's may be Entrez ids.
    numbered: bool

    @cached_property
    def _by_plain_name(self) -> dict[str, Any]:
        return by_plain_name(self.frame)

    def find(self, name: Any) -> Any:
        """The column of this name, however it is spelled; else None."""
        return name if name in self.frame else self._by_plain_name.get(plain_name(name))

    def among(self, *names: str) -> list[Any]:
        """The columns that have these names, in their order."""
        return [found for found in dict.fromkeys(map(self.find, names)) if found is not None]

    def column(self, name: Any, remedy: str) -> Any:
        """The column that the user named."""
        if (found := self.find(name)) is None:
            raise self.lacking([name], remedy)
        return found

    def lacking(self, names: Sequence[Any], remedy: str) -> InputError:
        """The error for a column that is not there."""
        return InputError(
            f"{self.source} has no column {listing(names, 3)}; it has {self.columns}. Name the "
            f"right one with {remedy}."
        )

    @property
    def columns(self) -> str:
        """The columns, for a message."""
        return listing((name for name in self.frame if name != _ROW_NAMES), 15)

    def numbers(self, column: Any) -> np.ndarray:
        """A column as floats."""
        return numbers(self.frame[column], self.source)

    def has_numbers(self, column: Any) -> bool:
        """Whether a column is meant as numbers: one mistyped cell makes it text."""
        cells = self.frame[column]
        if pd.api.types.is_numeric_dtype(cells):
            return not pd.api.types.is_bool_dtype(cells)
        top = [cell for cell in as_names(cells.iloc[:50]) if cell not in MISSING]
        return 2 * sum(map(is_number, top)) >= max(1, len(top))

    def is_verdict(self, column: Any) -> bool:
        """Whether a column only says up, down, significant and the like."""
        distinct = as_names(self.frame[column].drop_duplicates().iloc[:10])
        return all(_VERDICT.fullmatch(plain_name(value)) for value in distinct)


def read(table: PathLike | pd.DataFrame) -> ExpressionTable:
    """A file or DataFrame, with the tool that its columns show."""
    given = isinstance(table, pd.DataFrame)
    frame = table if isinstance(table, pd.DataFrame) else text.read_table(table, _headless)
    if not frame.columns.is_unique:
        raise InputError("The table has several columns of one name. Give each its own.")
    levels = {}
    for at, name in enumerate(frame.index.names):
        if name is None:
            name = _ROW_NAMES if at == frame.index.nlevels - 1 else f"level_{at}"
        if name not in frame:
            levels[name] = frame.index.get_level_values(at)
    numbered = given or frame.index.equals(pd.RangeIndex(len(frame)))
    row_names = [*levels, *(name for name in frame if text.ROW_NAMES.fullmatch(str(name)))]
    frame = pd.concat([pd.DataFrame(levels), frame.reset_index(drop=True)], axis=1)
    present = set(map(plain_name, frame.columns))
    known = (one for one in TOOLS if present.issuperset(map(plain_name, one.marks)))
    source = "The table" if given else str(table)
    return ExpressionTable(frame, source, next(known, Tool("")), row_names, numbered)


def _headless(rows: list[list[str]]) -> list[str] | None:
    """The columns of Galaxy's DESeq2, STAR and HTSeq, which write no header."""
    first, width = rows[0], len(rows[0])
    if not first[0] or find_column(first[:1], *GENES):
        return None
    if _is_deseq2(rows):
        # Galaxy's "Annotate DESeq2" appends a place and a symbol.
        more = ["Chromosome", "Start", "End", "Strand", "Feature type", "Gene name"]
        return [*GALAXY, *(more if width == 13 else (f"column {n + 1}" for n in range(7, width)))]
    if width < 2 or not is_number(first[-1]):
        return None
    if width == 4 and any(row[:1] == ["N_noFeature"] for row in rows):
        return list(STAR)
    counted = any(_COUNTERS.fullmatch(row[0]) for row in rows if row)
    if counted or width == 2 or re.match(r"ENS[A-Z]*\d{9}", first[0]):
        return ["gene_id", *(f"column {number + 1}" for number in range(1, width))]
    return None


def _is_deseq2(rows: list[list[str]]) -> bool:
    """Whether seven columns begin every row as DESeq2's would. limma's seven do not."""
    cells = [cell for cell in rows[0][1:7] if cell not in MISSING]
    if len(rows[0]) < 7 or not all(map(is_number, cells)):
        return False
    full = [row[1:7] for row in rows if len(row) >= 7 and all(map(is_number, row[1:7]))]
    values = [[float(c.replace(",", ".").replace("−", "-")) for c in row] for row in full]
    mean, fold, error, _, p, adjusted = np.reshape(values, (-1, 6)).T
    sound = (mean >= 0) & (error >= 0) & (p >= 0) & (p <= adjusted) & (adjusted <= 1)
    # A table of seven small counts could pass so far.
    return bool(sound.all() and ((fold % 1 != 0) | (adjusted % 1 != 0)).any())


def is_counter(genes: pd.Index) -> np.ndarray:
    """Which rows are a counting tool's tallies, and no genes."""
    return np.array([bool(_COUNTERS.fullmatch(name)) for name in genes], bool)


def gene_column(table: ExpressionTable, gene: Any = None) -> Any:
    """The column that names the genes: never one of row numbers, groups or verdicts."""
    if gene is not None:
        return table.column(gene, "gene=")
    groups = table.among(*COMPARISONS, *GROUPINGS, *table.tool.comparison)
    named = table.among(table.tool.gene or GENES[0], *GENES)
    named = [name for name in named if not _counts_rows(table.frame[name])]
    words = [name for name in table.frame if name not in groups and _may_name(table, name)]
    own = [name for name in reversed(table.row_names) if name not in groups and name not in words]
    numeric = [name for name in own if _may_be_entrez(table, name)]
    sizes = {name: table.frame[name].nunique() for name in (*named, *words, *numeric)}
    # Groups are few where genes are many.
    words = [name for name in words if 2 * sizes[name] > max(sizes.values())]
    row_names = [name for name in reversed(table.row_names) if name in words]
    if row_names and not (named and _made_from(table, row_names[0], named[0])):
        return row_names[0]
    if choices := [*named, *words, *numeric]:
        return choices[0]
    raise InputError(
        f"{table.source} has no row names or column of genes among {table.columns}. Name that "
        "column with gene=, or if the index holds the ids, use table.rename_axis('gene')."
    )


def other_names(table: ExpressionTable, used: Any) -> dict[Any, list[str]]:
    """A sample of each other column that could name the genes, to propose if `used` names none."""
    step = max(1, len(table.frame) // _SAMPLED_NAMES)
    named = table.among(*GENES)
    samples = {}
    for column in table.frame:
        if column != used and (column in named or _may_name(table, column)):
            samples[column] = as_names(table.frame[column].iloc[::step]).tolist()
    return samples


def _counts_rows(column: pd.Series) -> bool:
    """Whether a column could be the rows' numbers, in any order."""
    if plain_name(column.name).startswith(("entrez", "geneid")):
        return False
    if not all(name.isdigit() for name in as_names(column.iloc[:1])):
        return False
    values = pd.to_numeric(column.astype(object), errors="coerce")
    return bool(values.notna().all() and values.max() <= len(values))


def _may_name(table: ExpressionTable, column: Any) -> bool:
    """Whether a column is text of the kind that names are: no figures, verdicts or sentences."""
    if table.has_numbers(column) or table.is_verdict(column):
        return False
    top = as_names(table.frame[column].iloc[:50])
    return column in table.row_names or 2 * sum(" " in name for name in top) <= len(top)


def _may_be_entrez(table: ExpressionTable, column: Any) -> bool:
    unnamed = column == _ROW_NAMES and table.numbered
    return not unnamed and table.has_numbers(column) and not _counts_rows(table.frame[column])


def _made_from(table: ExpressionTable, row_names: Any, genes: Any) -> bool:
    """Whether the row names only tell repeats of a gene apart, as R's Kit.1 and Kit1 do."""
    pairs = zip(*(as_names(table.frame[name]) for name in (row_names, genes)), strict=True)
    return all(gene and gene in name for name, gene in pairs)
