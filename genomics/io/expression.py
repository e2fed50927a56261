"""A table of expression: reading one, and finding its columns of genes and of levels."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from dimer.errors import InputError, PathLike, listing
from dimer.files import text
from dimer.files.cells import MISSING, by_plain_name, find_column, is_number, numbers, plain_name
from dimer.genomics.io import tools
from dimer.genomics.io.schemas import ExpressionSchema, check_schema
from dimer.genomics.io.tools import COMPARISONS, GALAXY, GENES, GROUPINGS, STAR, Tool
from dimer.genomics.names import as_names

# HTSeq and STAR count the reads that they gave to no gene as if those were genes.
_COUNTERS = re.compile(
    r"__\w+|no_feature|too_low_aQual|not_aligned|alignment_not_unique|ambiguous"
    r"|N_(?:unmapped|multimapping|noFeature|ambiguous)"
)
# What the tools call a gene's overall expression. The first name that a table has is used, and
# several columns that hold it, such as cuffdiff's two samples, are averaged.
_LEVELS = (
    ("baseMean",),
    ("logCPM",),
    ("AveExpr",),
    ("avgExpr",),
    ("mean_obs",),
    ("Max group mean",),
    ("Mean Counts",),
    ("value_1", "value_2"),
    ("pct.1", "pct.2"),
    ("pct_nz_group", "pct_nz_reference"),
)
_VERDICT = re.compile(
    r"|na|ns|no?t?|y(es)?|true|false|ok|low|high|pos(itive)?|neg(ative)?|stable|none|normal|other"
    r"|induced|repressed|(sig)?(up|down)(reg.*)?|(un|not?)changed?|(not?|non|in)?(sig.*|deg?|diff)"
)
_ROW_NAMES = "row names"
_SAMPLED_NAMES = 200
# A library is stranded where one strand has this share of the reads; unstranded, each has half.
_STRANDED = 0.8


@dataclass(frozen=True)
class ExpressionTable:
    """An expression table with its row names as columns, and what it is called in messages."""

    frame: pd.DataFrame
    source: str
    tool: Tool
    row_names: list[Any]
    # Filtering leaves numbers in a DataFrame's index, whereas a file's may be Entrez ids.
    numbered: bool
    # What the user has settled with `schema=`.
    given: ExpressionSchema
    _names: dict[Any, pd.Index] = field(default_factory=dict, init=False)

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
        found = self.find(name)
        if found is None:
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

    @property
    def shown_columns(self) -> list[Any]:
        """The columns, without row names that only number the rows."""
        is_count = self.numbered and _ROW_NAMES in self.frame and self.has_numbers(_ROW_NAMES)
        return [name for name in self.frame if not (is_count and name == _ROW_NAMES)]

    def names(self, column: Any) -> pd.Index:
        """A column as names, which are made once."""
        if column not in self._names:
            self._names[column] = as_names(self.frame[column])
        return self._names[column]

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


def read(
    source: PathLike | pd.DataFrame, schema: ExpressionSchema | str | None = None
) -> ExpressionTable:
    """A file or DataFrame, with the tool that the schema names, or else that its columns show."""
    check_schema(schema, ExpressionSchema, "expression")
    if isinstance(source, pd.DataFrame):
        frame = source
        name = "The table"
        numbered = True
    else:
        frame = text.read_table(source, _headless)
        name = str(source)
        numbered = frame.index.equals(pd.RangeIndex(len(frame)))
    if not frame.columns.is_unique:
        raise InputError("The table has several columns of one name. Give each its own.")
    index = _index_as_columns(frame)
    row_names = [*index, *(column for column in frame if text.ROW_NAMES.fullmatch(str(column)))]
    frame = pd.concat([index, frame.reset_index(drop=True)], axis=1)

    given = schema if isinstance(schema, ExpressionSchema) else ExpressionSchema()
    layout = schema if isinstance(schema, str) else given.layout
    tool = tools.by_header(frame.columns) if layout == "table" else tools.by_name(layout)
    table = ExpressionTable(frame, name, tool, row_names, numbered, given)
    if isinstance(schema, str):
        _check_layout(table, schema)
    return table


def _index_as_columns(frame: pd.DataFrame) -> pd.DataFrame:
    columns = {}
    for at, name in enumerate(frame.index.names):
        if name is None:
            name = _ROW_NAMES if at == frame.index.nlevels - 1 else f"level_{at}"
        if name not in frame:
            columns[name] = frame.index.get_level_values(at)
    return pd.DataFrame(columns)


def _check_layout(table: ExpressionTable, layout: str) -> None:
    """Refuse a named tool whose fold change or level is in no column's name."""
    own = table.tool.fold or table.tool.level
    # A name of one letter, as sleuth's b, is within too many others.
    is_within = len(own) > 1 and any(plain_name(own) in plain_name(name) for name in table.frame)
    if own and not is_within and table.find(own) is None:
        raise InputError(
            f"{table.source} has no column {own!r}, so it does not fit schema={layout!r}; it has "
            f"{table.columns}. read_schema(source) shows what the table seems to be."
        )


def _headless(rows: list[list[str]]) -> list[str] | None:
    """The columns of Galaxy's DESeq2, STAR and HTSeq, which write no header."""
    first = rows[0]
    width = len(rows[0])
    if not first[0] or find_column(first[:1], *GENES):
        return None
    if _is_deseq2(rows):
        # Galaxy's "Annotate DESeq2" appends a place and a symbol.
        more = ["Chromosome", "Start", "End", "Strand", "Feature type", "Gene name"]
        if width != len(GALAXY) + len(more):
            more = [f"column {number + 1}" for number in range(len(GALAXY), width)]
        return [*GALAXY, *more]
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
    table = pd.DataFrame(values, columns=list(GALAXY[1:]), dtype=float)
    mean = table["Base mean"]
    fold = table["log2(FC)"]
    error = table["StdErr"]
    p = table["P-value"]
    adjusted = table["P-adj"]
    sound = (mean >= 0) & (error >= 0) & (p >= 0) & (p <= adjusted) & (adjusted <= 1)
    # A table of seven small counts could pass so far.
    return bool(sound.all() and ((fold % 1 != 0) | (adjusted % 1 != 0)).any())


def is_counter(genes: pd.Index) -> np.ndarray:
    """Which rows are a counting tool's tallies, and no genes."""
    return np.array([bool(_COUNTERS.fullmatch(name)) for name in genes], bool)


def gene_column(table: ExpressionTable, gene: Any = None) -> Any:
    """The column that names the genes: never one of row numbers, groups or verdicts."""
    if gene is None:
        gene = table.given.gene
    if gene is not None:
        return table.column(gene, "gene=")
    groups = table.among(*COMPARISONS, *GROUPINGS, *table.tool.comparison)
    named = table.among(table.tool.gene or GENES[0], *GENES)
    named = [name for name in named if not _counts_rows(table.frame[name])]
    words = [name for name in table.frame if name not in groups and _may_name(table, name)]
    own = [name for name in reversed(table.row_names) if name not in groups and name not in words]
    numeric = [name for name in own if _may_be_entrez(table, name)]
    sizes = {name: table.frame[name].nunique() for name in {*named, *words, *numeric}}
    # Groups are few where genes are many.
    words = [name for name in words if 2 * sizes[name] > max(sizes.values())]
    row_names = [name for name in reversed(table.row_names) if name in words]
    if row_names and not (named and _made_from(table, row_names[0], named[0])):
        return row_names[0]
    choices = named + words + numeric
    if choices:
        return choices[0]
    raise InputError(
        f"{table.source} has no row names or column of genes among {table.columns}. Name that "
        "column with gene=, or if the index holds the ids, use table.rename_axis('gene')."
    )


def level_column(table: ExpressionTable, gene: Any) -> Any:
    """The schema's column of levels, the tool's own measure, or else the one column of numbers."""
    if table.given.level is not None:
        return table.given.level
    if table.tool.name == "STAR":
        is_gene = ~is_counter(table.names(gene))
        reads = {name: table.numbers(name)[is_gene].sum() for name in table.among(*STAR[2:])}
        for strand, count in reads.items():
            if count > _STRANDED * sum(reads.values()):
                return strand
    if table.tool.level:
        return table.column(table.tool.level, "column=")
    others = [gene, *table.row_names, *table.among(*table.tool.other, *GENES)]
    samples = [name for name in table.frame if name not in others and table.has_numbers(name)]
    if len(samples) != 1:
        raise InputError(
            f"{table.source} has {len(samples)} columns of numbers among {table.columns}. Pass "
            "column= the sample's name, or a list of replicates to average."
        )
    return samples[0]


def expression_levels(table: ExpressionTable) -> np.ndarray:
    """Each row's overall expression, in the table's own unit; NaN where it gives none."""
    for names in _LEVELS:
        known = tuple(plain_name(name) for name in names)
        # A comparison's name may stand before or after it, but "pvalue_1" is no level.
        columns = [name for name in table.frame if plain_name(name).startswith(known)]
        if len(names) == 1:
            columns += [name for name in table.frame if plain_name(name).endswith(known)]
        numbers = {name: table.numbers(name) for name in columns if table.has_numbers(name)}
        if numbers:
            return pd.DataFrame(numbers).mean(axis=1).to_numpy()
    return np.full(len(table.frame), np.nan)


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
    pairs = zip(table.names(row_names), table.names(genes), strict=True)
    return all(gene and gene in name for name, gene in pairs)
