"""Which rows belong to a comparison, in a table that stacks several."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from dimer.errors import InputError, listing
from dimer.files.cells import plain_name, spelling
from dimer.genomics.io.expression import ExpressionTable
from dimer.genomics.io.tools import COMPARISONS, GROUPINGS, TOOLS
from dimer.genomics.names import as_names

# A comparison's name has a part for each column that tells comparisons apart.
Name = tuple[str, ...]

_VERSUS = re.compile(r"[\W_](vs|versus)[\W_]|(?-i:[A-Z\d]vs[A-Z])", re.IGNORECASE)
# A column of any name parts comparisons if at least this share of rows repeat a gene across it.
_MANY_REPEATS = 0.2
# A column of more numbers than this measures something, and does not number groups.
_MOST_GROUPS = 30
_MOST_LISTED = 40
# A comparison with at most this share of the chosen one's rows may be a few of them, misnamed.
_TINY = 0.1


class Selection(NamedTuple):
    """What a contrast chooses among a table's rows."""

    signs: np.ndarray  # 1 on its rows, -1 on those that compare the other way round, else 0
    strays: list[tuple[str, str]]  # (gene, reason) for the rows that may have been meant too


@dataclass(frozen=True)
class _Groups:
    """A table's comparisons: their `names`, and for each row the number of its own."""

    names: list[Name]
    codes: np.ndarray

    def __str__(self) -> str:
        sizes = np.bincount(self.codes)
        shown = []
        for name, size in zip(self.names[:_MOST_LISTED], sizes, strict=False):
            rows = "1 row" if size == 1 else f"{size:,} rows"
            shown.append(f"{name[0] if len(name) == 1 else name!r} ({rows})")
        if len(self.names) > _MOST_LISTED:
            shown.append("…")
        return ", ".join(shown)

    def called(self, name: Name) -> list[int]:
        """The number of the comparison of this name, or else of the only one spelled like it."""
        if name in self.names:
            return [self.names.index(name)]
        alike = [at for at, other in enumerate(self.names) if _spelled(other) == _spelled(name)]
        return alike if len(alike) == 1 else []


def select(table: ExpressionTable, genes: pd.Index, keys: list[Any], contrast: Any) -> Selection:
    """The contrast's rows. The columns in `keys` say which comparison a row is of."""
    if not keys:
        if contrast is not None:
            raise _not_held(table, "no column of comparisons", contrast)
        return Selection(np.ones(len(genes)), [])
    groups = _groups(table, keys, genes)
    if contrast is None and len(groups.names) <= 1:
        return Selection(np.ones(len(genes)), [])

    signs = np.zeros(len(groups.names))
    if np.iterable(contrast) and not isinstance(contrast, str):
        wanted = tuple(map(str, contrast))
        if len(wanted) > 1 and _are_before_and_after(keys[:2]):
            signs[groups.called((wanted[1], wanted[0], *wanted[2:]))] = -1
        signs[groups.called(wanted)] = 1
    elif contrast is not None:
        signs[groups.called((str(contrast),))] = 1
    if not signs.any():
        raise _not_held(table, f"the comparisons {groups}, in {listing(keys)}", contrast)
    _check_no_blank(table, groups, signs, genes)
    return Selection(signs[groups.codes], _strays(groups, signs, genes))


def _strays(groups: _Groups, signs: np.ndarray, genes: pd.Index) -> list[tuple[str, str]]:
    """The rows of each tiny comparison that has only genes which the chosen one lacks.

    A mistyped name leaves such rows, but so can a cluster with few markers. They are reported,
    and never taken for the chosen comparison's.
    """
    chosen = signs[groups.codes] != 0
    sizes = np.bincount(groups.codes)
    shared = np.bincount(groups.codes, genes.isin(genes[chosen]))
    is_stray = (sizes <= max(1, _TINY * chosen.sum())) & (sizes < chosen.sum()) & (shared == 0)
    strays = []
    for row in np.flatnonzero(is_stray[groups.codes]):
        name = listing(groups.names[groups.codes[row]])
        strays.append((genes[row], f"under the tiny comparison {name}"))
    return strays


def _not_held(table: ExpressionTable, held: str, contrast: Any) -> InputError:
    return InputError(
        f"{table.source} holds {held}, and contrast={contrast!r}. Name one that it has: "
        "comparisons are never pooled."
    )


def _check_no_blank(
    table: ExpressionTable, groups: _Groups, signs: np.ndarray, genes: pd.Index
) -> None:
    """Refuse a row that names no comparison, if the chosen one lacks its gene."""
    is_blank = np.array([not any(name) for name in groups.names])
    lost = is_blank[groups.codes] & ~genes.isin(genes[signs[groups.codes] != 0])
    if lost.any():
        raise InputError(
            f"{table.source}, row {lost.argmax() + 1}: {genes[lost.argmax()]!r} is of no "
            f"comparison. The table holds {groups}. Fill in that cell, or remove the row."
        )


def _are_before_and_after(keys: list[Any]) -> bool:
    names = list(map(plain_name, keys))
    return any(names == list(map(plain_name, tool.comparison)) for tool in TOOLS)


def _spelled(name: Name) -> Name:
    return tuple(map(spelling, name))


def _groups(table: ExpressionTable, keys: list[Any], genes: pd.Index) -> _Groups:
    """Spellings of one name are one comparison, unless a gene stands under both."""
    parts = pd.DataFrame({at: as_names(table.frame[key]) for at, key in enumerate(keys)})
    codes = parts.groupby(list(parts), sort=False).ngroup().to_numpy()
    names = list(parts.drop_duplicates().itertuples(index=False, name=None))
    merged = np.arange(len(names))
    first: dict[Name, int] = {}
    for at, name in enumerate(names):
        other = first.setdefault(_spelled(name), at)
        if other != at and not genes[codes == at].isin(genes[codes == other]).any():
            merged[at] = other
    kept, merged = np.unique(merged, return_inverse=True)
    return _Groups([names[at] for at in kept], merged[codes])


def comparison_columns(table: ExpressionTable, genes: pd.Index, taken: list[Any]) -> list[Any]:
    """The columns that together say which comparison a row is of.

    The columns in `taken` hold the genes and their figures, so they name no comparison.
    """
    free = [name for name in table.frame if name not in taken and not _is_measure(table, name)]

    def among(names: Sequence[str]) -> list[Any]:
        return [found for found in table.among(*names) if found in free]

    def n_groups(columns: list[Any]) -> int:
        return len(table.frame[columns].drop_duplicates()) if columns else 1

    # Some columns are known by their names, or by values such as A_vs_B.
    pairs = [among(tool.comparison) for tool in TOOLS]
    keys = next((pair for pair in pairs if len(pair) == 2), [])
    sure = among(table.tool.comparison) + among(COMPARISONS)
    sure += [name for name in free if all(map(_VERSUS.search, as_names(table.frame[name][:20])))]
    for name in sure:
        if n_groups([*keys, name]) > n_groups(keys):
            keys.append(name)

    # Any other column is known by what it does: it tells a gene's rows apart, with few values.
    codes, distinct = pd.factorize(genes)
    is_named = ~distinct.isin(["", "-", "NA"])
    rows = table.frame[list(dict.fromkeys(keys + free))].set_axis(codes)[is_named[codes]]
    repeats = _repeats(rows, keys)
    groupings = among(GROUPINGS)
    for name in groupings + free:
        if repeats == 0:
            break
        if table.is_verdict(name):
            continue
        parted = repeats - _repeats(rows, [*keys, name])
        if name in groupings:
            is_key = 2 * parted >= repeats
        else:
            parts_most = parted >= max(_MANY_REPEATS * len(rows), 0.9 * repeats)
            is_key = parts_most and n_groups([name]) <= max(2, is_named.sum() / 2)
        if is_key:
            keys.append(name)
            repeats -= parted

    # A table of one comparison may still name it.
    constant = sure + [name for name in groupings if n_groups([name]) == 1]
    return keys or constant[:1]


def _repeats(rows: pd.DataFrame, keys: list[Any]) -> int:
    """How many rows repeat a gene, which is their index, within one comparison."""
    columns = [rows.index, *(rows[key].array for key in keys)]
    return int(pd.DataFrame(dict(enumerate(columns))).duplicated().sum())


def _is_measure(table: ExpressionTable, column: Any) -> bool:
    """Whether a column holds a figure for each gene, such as a level, and not a group's number."""
    if column in table.among(*table.tool.comparison) or not table.has_numbers(column):
        return False
    if column in table.among(*table.tool.other):
        return True
    cells = table.frame[column]
    if column in table.among(*COMPARISONS, *GROUPINGS):
        return cells.nunique() > max(2, len(cells) / 2)
    return cells.dtype.kind not in "iu" or cells.nunique() > min(_MOST_GROUPS, len(cells) / 2)
