"""One comparison out of a table of differential expression, which may hold several."""

import math
import re
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from dimer.errors import InputError, PathLike, check_choice, listing
from dimer.files.cells import find_column, plain_name, spelling
from dimer.genomics import expression
from dimer.genomics.expression import TOOLS, ExpressionTable
from dimer.genomics.names import OTHER_NAMES, as_names
from dimer.genomics.stacked import signs_of

# These names are natural logarithms in the table of any tool that does not say otherwise.
_NATURAL = ["ln(fold_change)", "avg_logFC", "lnFC"]
_FOLDS = [tool.fold for tool in TOOLS if tool.fold not in ("", *_NATURAL) and not tool.natural]
_FOLDS += ["log2 ratio", "lfc", *_NATURAL]
_ADJUSTED = [tool.adjusted for tool in TOOLS if tool.adjusted]
_ADJUSTED += ["qval", "p.adjust", "adj.p.value", "FDR step up"]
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
) -> tuple[pd.DataFrame, str]:
    """The comparison's rows, and the table's name for messages.

    They are indexed by gene. `fold` is the log2 fold change, positive where the gene is induced,
    and `adjusted` is NaN where the gene was not tested.
    """
    check_choice("induced", induced, ("positive", "negative"))
    if columns is not None and (isinstance(columns, str) or len(columns) != 2):
        raise InputError(f"columns={columns!r} must name the fold change and the adjusted p-value.")
    table = expression.read(source)
    if columns is None:
        names, contrast = _columns(table, contrast)
    else:
        names = [table.column(name, _REMEDY) for name in columns]
    fold, adjusted = map(table.numbers, names)
    if (wrong := (adjusted < 0) | (adjusted > 1)).any():
        raise InputError(
            f"{table.source}, row {wrong.argmax() + 1}: {adjusted[wrong][0]:g} in the column "
            f"{names[1]!r} is not a probability. Check that column, or pass {_REMEDY}."
        )
    fold = np.where(abs(fold) > _INFINITE, np.copysign(np.inf, fold), fold)
    if _is_natural(table, names[0]):
        fold = fold / math.log(2)
    if table.tool.name.startswith("cuffdiff") and (status := table.find("status")):
        adjusted = np.where(as_names(table.frame[status]).str.upper() == "OK", adjusted, np.nan)
    column = expression.gene_column(table, _own_genes(table, names) if gene is None else gene)
    genes = as_names(table.frame[column])
    signs = signs_of(table, genes, [column, *names], contrast)
    rows = signs != 0
    if column in table.row_names and (rows[-1:].any() or not rows[:1].all()):
        _check_unstacked(genes, table.source)
    fold = fold[rows] * signs[rows] * (1 if induced == "positive" else -1)
    chosen = pd.DataFrame({"fold": fold, "adjusted": adjusted[rows]}, genes[rows])
    chosen.attrs[OTHER_NAMES] = expression.other_names(table, column)
    return chosen, table.source


def _is_natural(table: ExpressionTable, column: Any) -> bool:
    """Whether a column of fold changes holds natural logarithms."""
    if "log2" in plain_name(column):
        return False
    if table.tool.fold and _tagged([column], [table.tool.fold]):
        return table.tool.natural
    return bool(_tagged([column], _NATURAL))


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
    """The columns that have a known name in theirs, by the rest: "A_vs_B" for A_vs_B_padj."""
    plain = list(dict.fromkeys(map(plain_name, known)))
    spelled = (r"[\W_]*".join(name) for name in sorted(plain, key=len, reverse=True))
    pattern = re.compile(rf"(?<![^\W_])(?:{'|'.join(spelled)})(?![^\W_])", re.IGNORECASE)
    found = []
    for column in columns:
        if match := pattern.search(name := str(column).replace("₂", "2")):
            rest = name[: match.start()].removesuffix("-") + name[match.end() :].removeprefix("-")
            tag = _AROUND_TAG.sub("", rest)
            if not _DERIVED.fullmatch(re.sub(r"[\W\d_]", "", tag)):
                found.append((plain.index(plain_name(match[0])), tag, column))
    # Of two columns with one tag, the name that comes first among the known ones wins.
    best = {tag: column for _, tag, column in sorted(found, key=lambda one: one[0])[::-1]}
    return {tag: best[tag] for _, tag, _ in found}


def _columns(table: ExpressionTable, contrast: Any) -> tuple[list[Any], Any]:
    """The columns of fold change and adjusted p-value, and `contrast` unless it chose those."""
    # A column in base 2 that the user has added comes before the tool's natural logarithm.
    own = [table.tool.fold] if table.tool.fold else []
    folds = _tagged(table.frame, _FOLDS + own if table.tool.natural else own + _FOLDS)
    adjusted = _tagged(table.frame, [table.tool.adjusted or _ADJUSTED[0], *_ADJUSTED])
    for found, known in ((folds, _FOLDS), (adjusted, _ADJUSTED)):
        if not found:
            raise table.lacking(list(dict.fromkeys(known)), _REMEDY)
    pairs = {tag: [column, adjusted[tag]] for tag, column in folds.items() if tag in adjusted}
    tags = [tag for tag in pairs if tag]
    alike = [tag for tag in tags if contrast is not None and spelling(tag) == spelling(contrast)]
    if len(alike) == 1 or str(contrast) in alike:
        return pairs[alike[0] if len(alike) == 1 else str(contrast)], None
    # A fold change and a p-value that are both left over are a comparison with a mistyped name.
    if len(pairs) == 1 and ("" in pairs or 1 in (len(folds), len(adjusted))):
        return next(iter(pairs.values())), contrast
    if not pairs and len(adjusted) == 1 and (len(folds) == 1 or "" in folds):
        return [folds.get("", next(iter(folds.values()))), *adjusted.values()], contrast
    remedy = f"contrast= one of {listing(tags)}, or " if tags else ""
    raise InputError(
        f"{table.source} holds several comparisons side by side, in {listing(folds.values())} "
        f"with {listing(adjusted.values())}. Pass {remedy}{_REMEDY}."
    )


def _own_genes(table: ExpressionTable, names: list[Any]) -> Any:
    """Where each comparison is sorted by itself, as in scanpy's wide tables, its own genes."""
    tags = [*_tagged(names[:1], _FOLDS), str(names[0]).rpartition("_")[0]]
    genes = _tagged(table.frame, [*expression.GENES, "n"])
    own = find_column(genes, *(tag for tag in tags if plain_name(tag)))
    return None if own is None or table.has_numbers(genes[own]) else genes[own]
