"""One comparison out of a table of differential expression, which may hold several."""

import math
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from dimer.errors import InputError, PathLike, check_choice, listing
from dimer.files.cells import find_column, plain_name, spelling
from dimer.genomics.io import expression, stacked
from dimer.genomics.io.expression import ExpressionTable
from dimer.genomics.io.schemas import ExpressionSchema
from dimer.genomics.io.tools import GENES, TOOLS
from dimer.genomics.names import OTHER_NAMES, as_names

# These names are natural logarithms in the table of any tool that does not say otherwise.
_NATURAL = ["ln(fold_change)", "avg_logFC", "lnFC"]
_FOLDS = [tool.fold for tool in TOOLS if tool.fold not in ("", *_NATURAL) and not tool.natural]
_FOLDS += ["log2 ratio", "lfc", *_NATURAL]
_ADJUSTED = [tool.adjusted for tool in TOOLS if tool.adjusted]
_ADJUSTED += ["p.adjust", "adj.p.value", "FDR step up"]
_REMEDY = "columns=(log2 fold change, adjusted p-value)"
# Beside a known name, these words make a column something else: -log10(padj), abs_logFC, lfc_se.
_DERIVED = re.compile("abs|(neg|minus)?log|se|rank|unshrunk", re.IGNORECASE)
# A sign that touches a name is part of it, as in CD4+ and CD4-.
_AROUND_TAG = re.compile(r"^[\W_]+|(?:[^\w+-]|_|(?<![^\W_])[+-])+$")
# Of names that are numbered in a row, a tenth are another with a 1 after it.
_MANY_COPIES = 0.15
# Old cuffdiff writes the largest float for infinity.
_INFINITE = 1e300


def read_comparison(
    source: PathLike | pd.DataFrame,
    induced: str,
    contrast: Any,
    gene: str | None,
    columns: Sequence[str] | None,
    *,
    schema: ExpressionSchema | str | None = None,
    with_level: bool = False,
) -> tuple[pd.DataFrame, str]:
    """The comparison's rows, and the table's name for messages.

    They are indexed by gene. `fold` is the log2 fold change, positive where the gene is induced,
    and `adjusted` is NaN where the gene was not tested. `level` is its overall expression.
    ``attrs["strays"]`` lists the rows of other comparisons that may have been meant for this one.
    """
    check_choice("induced", induced, ("positive", "negative"))
    table = expression.read(source, schema)
    schema = _with_options(table, gene, columns)
    tag = _tag_of(table, schema, contrast)
    if tag is not None:
        # The contrast names columns, and so no rows.
        contrast = None
    schema = _completed(table, schema, tag)

    genes = table.names(schema.gene)
    fold = _log2_fold_changes(table, schema)
    adjusted = _adjusted_p_values(table, schema)
    signs, strays = stacked.select(table, genes, list(schema.comparison or ()), contrast)
    rows = signs != 0
    # rbind leaves the names of the first comparison as they were.
    is_first_of_several = rows[:1].all() and not rows[-1:].any()
    if schema.gene in table.row_names and not is_first_of_several:
        _check_unstacked(genes, table.source)
    if induced == "negative":
        signs = -signs
    chosen = pd.DataFrame(
        {"fold": fold[rows] * signs[rows], "adjusted": adjusted[rows]}, genes[rows]
    )
    if with_level:
        chosen["level"] = expression.expression_levels(table)[rows]
    chosen.attrs[OTHER_NAMES] = expression.other_names(table, schema.gene)
    chosen.attrs["strays"] = strays
    return chosen, table.source


def schema_of(table: ExpressionTable) -> ExpressionSchema:
    """All that the table settles. What a reader would ask about stays None."""
    schema = ExpressionSchema(layout=table.tool.name, columns=tuple(table.shown_columns))
    with suppress(InputError):
        return _completed(table, schema, None)
    # Comparisons side by side may each have their own column of genes.
    if not _folds(table) or len(_tagged(table.frame, GENES)) <= 1:
        with suppress(InputError):
            schema = schema.replace(gene=expression.gene_column(table))
            schema = schema.replace(level=expression.level_column(table, schema.gene))
    return schema


def _with_options(
    table: ExpressionTable, gene: str | None, columns: Sequence[str] | None
) -> ExpressionSchema:
    """The user's schema, overruled by `gene=` and `columns=`."""
    schema = table.given
    if gene is not None:
        schema = schema.replace(gene=gene)
    if columns is None:
        return schema
    if isinstance(columns, str) or len(columns) != 2:
        raise InputError(f"columns={columns!r} must name the fold change and the adjusted p-value.")
    if schema.fold_change not in (None, columns[0]):
        schema = schema.replace(log_base=None)
    return schema.replace(fold_change=columns[0], adjusted_p=columns[1])


def _completed(
    table: ExpressionTable, schema: ExpressionSchema, tag: str | None
) -> ExpressionSchema:
    """The schema with every field that a comparison needs. `tag` picks a pair of columns."""
    folds = _folds(table)
    adjusted = _adjusted(table)
    if schema.fold_change is not None:
        folds = {"": table.column(schema.fold_change, _REMEDY)}
    if schema.adjusted_p is not None:
        adjusted = {"": table.column(schema.adjusted_p, _REMEDY)}
    if tag is None:
        fold, p_value = _only_pair(table, folds, adjusted)
    else:
        fold = folds[tag]
        p_value = adjusted[tag]

    gene = _own_genes(table, fold) if schema.gene is None else schema.gene
    gene = expression.gene_column(table, gene)
    if schema.comparison is None:
        keys = stacked.comparison_columns(table, table.names(gene), [gene, fold, p_value])
    else:
        keys = [table.column(name, "the schema's comparison") for name in schema.comparison]
    return schema.replace(
        gene=gene,
        fold_change=fold,
        adjusted_p=p_value,
        log_base=schema.log_base or _log_base(table, fold),
        comparison=tuple(keys),
    )


def _log2_fold_changes(table: ExpressionTable, schema: ExpressionSchema) -> np.ndarray:
    fold = table.numbers(schema.fold_change)
    fold = np.where(abs(fold) > _INFINITE, np.copysign(np.inf, fold), fold)
    return fold * math.log2(schema.log_base or 2)


def _adjusted_p_values(table: ExpressionTable, schema: ExpressionSchema) -> np.ndarray:
    adjusted = table.numbers(schema.adjusted_p)
    wrong = (adjusted < 0) | (adjusted > 1)
    if wrong.any():
        raise InputError(
            f"{table.source}, row {wrong.argmax() + 1}: {adjusted[wrong][0]:g} in the column "
            f"{schema.adjusted_p!r} is not a probability. Check that column, or pass {_REMEDY}."
        )
    status = table.find(table.tool.status) if table.tool.status else None
    if status is None:
        return adjusted
    return np.where(as_names(table.frame[status]).str.upper() == "OK", adjusted, np.nan)


def _log_base(table: ExpressionTable, column: Any) -> float:
    if "log2" in plain_name(column):
        return 2
    if table.tool.fold and _tagged([column], [table.tool.fold]):
        is_natural = table.tool.natural
    else:
        is_natural = bool(_tagged([column], _NATURAL))
    return math.e if is_natural else 2


def _check_unstacked(genes: pd.Index, source: str) -> None:
    """Stacking tables, R's rbind renames the second Sox1 to Sox11, which is another gene."""
    copied = genes[(genes + "1").isin(genes)]
    if len(copied) >= max(10, _MANY_COPIES * len(genes)):
        raise InputError(
            f"{source} has both {copied[0]!r} and {copied[0] + '1'!r}, of {len(copied):,} such "
            "pairs, as where R's rbind has stacked several comparisons. Give one comparison's "
            "table, or copy the row names to a column before stacking."
        )


def _tagged(columns: Iterable[Any], known: Sequence[str]) -> dict[str, Any]:
    """The columns that have a known name in theirs, by their tag: "A_vs_B" for A_vs_B_padj.

    Of two columns with one tag, the name that comes first among the known ones wins.
    """
    plain = list(dict.fromkeys(map(plain_name, known)))
    spelled = [r"[\W_]*".join(name) for name in sorted(plain, key=len, reverse=True)]
    pattern = re.compile(rf"(?<![^\W_])(?:{'|'.join(spelled)})(?![^\W_])", re.IGNORECASE)
    best = {}
    ranks: dict[str, int] = {}
    for column in columns:
        name = str(column).replace("₂", "2")
        match = pattern.search(name)
        if match is None:
            continue
        rest = name[: match.start()].removesuffix("-") + name[match.end() :].removeprefix("-")
        tag = _AROUND_TAG.sub("", rest)
        rank = plain.index(plain_name(match[0]))
        is_derived = _DERIVED.fullmatch(re.sub(r"[\W\d_]", "", tag))
        if not is_derived and rank < ranks.get(tag, len(plain)):
            best[tag] = column
            ranks[tag] = rank
    return best


def _folds(table: ExpressionTable) -> dict[str, Any]:
    """The columns of fold changes, by their tags."""
    if not table.tool.fold:
        return _tagged(table.frame, _FOLDS)
    if table.tool.natural:
        # A column in base 2 that the user has added comes before the tool's natural logarithm.
        return _tagged(table.frame, [*_FOLDS, table.tool.fold])
    return _tagged(table.frame, [table.tool.fold, *_FOLDS])


def _adjusted(table: ExpressionTable) -> dict[str, Any]:
    """The columns of adjusted p-values, by their tags."""
    return _tagged(table.frame, [table.tool.adjusted or _ADJUSTED[0], *_ADJUSTED])


def _tag_of(table: ExpressionTable, schema: ExpressionSchema, contrast: Any) -> str | None:
    """The tag of the two columns that `contrast` names, if it names columns that are still open."""
    if contrast is None or schema.fold_change is not None or schema.adjusted_p is not None:
        return None
    tags = _folds(table).keys() & _adjusted(table).keys()
    alike = [tag for tag in tags if tag and spelling(tag) == spelling(contrast)]
    if str(contrast) in alike:
        return str(contrast)
    return alike[0] if len(alike) == 1 else None


def _only_pair(
    table: ExpressionTable, folds: dict[str, Any], adjusted: dict[str, Any]
) -> tuple[Any, Any]:
    """The columns of fold change and adjusted p-value, of a table that has one such pair."""
    if not folds:
        raise table.lacking(list(dict.fromkeys(_FOLDS)), _REMEDY)
    if not adjusted:
        raise table.lacking(list(dict.fromkeys(_ADJUSTED)), _REMEDY)
    shared = [tag for tag in folds if tag in adjusted]
    # Where both kinds have a column left over, those two are another comparison.
    if len(shared) == 1 and (shared == [""] or len(folds) == 1 or len(adjusted) == 1):
        return folds[shared[0]], adjusted[shared[0]]
    if not shared and len(adjusted) == 1 and (len(folds) == 1 or "" in folds):
        fold = folds[""] if "" in folds else next(iter(folds.values()))
        return fold, next(iter(adjusted.values()))
    tags = [tag for tag in shared if tag]
    remedy = f"contrast= one of {listing(tags)}, or " if tags else ""
    raise InputError(
        f"{table.source} holds several comparisons side by side, in {listing(folds.values())} "
        f"with {listing(adjusted.values())}. Pass {remedy}{_REMEDY}."
    )


def _own_genes(table: ExpressionTable, fold: Any) -> Any:
    """Where each comparison is sorted by itself, as in scanpy's wide tables, its own genes."""
    tags = [*_tagged([fold], _FOLDS), str(fold).rpartition("_")[0]]
    genes = _tagged(table.frame, [*GENES, "n"])
    own = find_column(genes, *(tag for tag in tags if plain_name(tag)))
    if own is None or table.has_numbers(genes[own]):
        return None
    return genes[own]
