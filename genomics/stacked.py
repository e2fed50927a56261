"""Which rows belong to a comparison, in a table that stacks several."""

import re
from collections.abc import Sequence
from difflib import SequenceMatcher
from typing import Any

import numpy as np
import pandas as pd

from dimer.errors import InputError, listing
from dimer.files.cells import plain_name, spelling
from dimer.genomics import expression
from dimer.genomics.expression import TOOLS, ExpressionTable
from dimer.genomics.names import as_names

_VERSUS = re.compile(r"[\W_](vs|versus)[\W_]|(?-i:[A-Z\d]vs[A-Z])", re.IGNORECASE)
# A column of any name parts comparisons if at least this share of rows repeat a gene across it.
_MANY_REPEATS = 0.2
# A column of more numbers than this measures something, and does not number groups.
_MOST_GROUPS = 30
# A slip is on two rows, or on this share of its comparison's, and spells it this nearly: NKK, NK.
_SLIP_ROWS, _SLIP_SHARE, _SLIP_LIKENESS = 2, 0.02, 0.75
# What tells the names of a series apart: T1 and T2, CD4+ and CD4-, A_vs_B and A_vs_C, TypeA.
_SERIAL = re.compile(r"[\d+-]|(?<![^\W\d_])[^\W\d_](?![^\W\d_])|(?<=[a-z])[A-Z](?![A-Za-z])")


def signs_of(
    table: ExpressionTable, genes: pd.Index, taken: list[Any], contrast: Any
) -> np.ndarray:
    """1 on the contrast's rows, -1 on those that compare the other way round, else 0.

    The columns in `taken` hold the genes and their figures, so they name no comparison.
    """
    keys = _keys(table, genes, taken)
    codes, known = _comparisons(table, keys, genes)
    if contrast is None and len(known) <= 1:
        return np.ones(len(genes))
    several = np.iterable(contrast) and not isinstance(contrast, str)
    wanted = tuple(map(str, contrast if several else [contrast]))
    signs = np.zeros(len(known))
    ends = tuple(map(plain_name, keys[:2]))
    if several and any(ends == tuple(map(plain_name, one.comparison)) for one in TOOLS):
        signs[_called(known, (*wanted[1::-1], *wanted[2:]))] = -1
    signs[_called(known, wanted) if contrast is not None else []] = 1
    if not signs.any():
        held = f"the comparisons {listing(map(_shown, known), 12)} (in {listing(keys)})"
        raise InputError(
            f"{table.source} holds {held if keys else 'no column of comparisons'}, and "
            f"contrast={contrast!r}. Name one that it has: comparisons are never pooled."
        )
    for chosen in np.flatnonzero(signs).tolist():
        if (slip := _slip(codes, known, chosen, genes)) is not None:
            row = (codes == slip).argmax()
            raise InputError(
                f"{table.source}, row {row + 1}: {genes[row]!r} has {_shown(known[slip])!r} in "
                f"{listing(keys)}, which seems to be a slip for {_shown(known[chosen])!r}. Correct "
                "it, or if it is a comparison of its own, remove its rows."
            )
    return signs[codes]


def _shown(name: tuple[str, ...]) -> Any:
    return name[0] if len(name) == 1 else name


def _called(known: list[tuple[str, ...]], name: tuple[str, ...]) -> list[int]:
    """The number of the comparison of this name, or else of the only one spelled like it."""
    if name in known:
        return [known.index(name)]
    plain = list(map(spelling, name))
    alike = [at for at, other in enumerate(known) if list(map(spelling, other)) == plain]
    return alike if len(alike) == 1 else []


def _comparisons(
    table: ExpressionTable, keys: list[Any], genes: pd.Index
) -> tuple[np.ndarray, list[tuple[str, ...]]]:
    """Each row's number among the comparisons, and their names, with a part for each key.

    Spellings of one name are one comparison, unless a gene stands under both.
    """
    if not keys:
        return np.zeros(len(genes), int), []
    parts = pd.DataFrame({at: as_names(table.frame[key]) for at, key in enumerate(keys)})
    codes = parts.groupby(list(parts), sort=False).ngroup().to_numpy()
    names = list(parts.drop_duplicates().itertuples(index=False, name=None))
    merged = np.arange(len(names))
    first: dict[tuple[str, ...], int] = {}
    for at, name in enumerate(names):
        other = first.setdefault(tuple(map(spelling, name)), at)
        if other != at and not genes[codes == at].isin(genes[codes == other]).any():
            merged[at] = other
    kept, merged = np.unique(merged, return_inverse=True)
    return merged[codes], [names[at] for at in kept]


def _slip(
    codes: np.ndarray, known: list[tuple[str, ...]], chosen: int, genes: pd.Index
) -> int | None:
    """A comparison whose rows seem to be the chosen one's, under a blank or mistyped name."""
    own, sizes = np.flatnonzero(codes == chosen), np.bincount(codes)
    few = max(_SLIP_ROWS, _SLIP_SHARE * len(own))
    # Where the table is sorted by comparison, a slip breaks a run, whatever it is called.
    inside = set(codes[own[0] : own[-1]])
    is_run = np.ptp(own) + 1 - len(own) <= min(few, len(own) / 5) and len(inside) < len(known)
    stems = [spelling(_SERIAL.sub("", " ".join(name))) for name in known]
    for other in np.setdiff1d(codes, codes[genes.isin(genes[own])]):
        likeness = SequenceMatcher(None, stems[chosen], stems[other]).ratio()
        like = _SLIP_LIKENESS <= likeness < 1 or (is_run and other in inside)
        blank = all(
            its in ("", mine) for mine, its in zip(known[chosen], known[other], strict=True)
        )
        if blank or (like and sizes[other] <= min(few, len(own))):
            return other
    return None


def _keys(table: ExpressionTable, genes: pd.Index, taken: list[Any]) -> list[Any]:
    """The columns that together say which comparison a row is of."""
    free = [name for name in table.frame if name not in taken and not _is_measure(table, name)]

    def among(names: Sequence[str]) -> list[Any]:
        return [found for found in table.among(*names) if found in free]

    def size(columns: list[Any]) -> int:
        return len(table.frame[columns].drop_duplicates()) if columns else 1

    keys = next((pair for one in TOOLS if len(pair := among(one.comparison)) == 2), [])
    sure = [*among(table.tool.comparison), *among(expression.COMPARISONS)]
    sure += [name for name in free if all(map(_VERSUS.search, as_names(table.frame[name][:20])))]
    for name in sure:
        keys += [name] * (size([*keys, name]) > size(keys))
    # Any other column is known by what it does: it tells a gene's rows apart, with few values.
    rows = table.frame.set_axis(genes)[~genes.isin(["", "-", "NA"])]
    groupings = among(expression.GROUPINGS)
    for name in [*groupings, *free]:
        if (before := _repeats(rows, keys)) == 0:
            break
        parted = 0 if table.is_verdict(name) else before - _repeats(rows, [*keys, name])
        if name in groupings:
            keys += [name] * (2 * parted >= before)
        elif parted >= max(_MANY_REPEATS * len(rows), 0.9 * before):
            keys += [name] * (size([name]) <= max(2, rows.index.nunique() / 2))
    return keys or [*sure, *(name for name in groupings if size([name]) == 1)][:1]


def _repeats(rows: pd.DataFrame, keys: list[Any]) -> int:
    """How many rows repeat a gene within one comparison."""
    return int(pd.MultiIndex.from_arrays([rows.index, *(rows[k] for k in keys)]).duplicated().sum())


def _is_measure(table: ExpressionTable, column: Any) -> bool:
    """Whether a column holds a figure for each gene, such as a level, and not a group's number."""
    if column in table.among(*table.tool.comparison) or not table.has_numbers(column):
        return False
    if column in table.among(*table.tool.other):
        return True
    cells = table.frame[column]
    if column in table.among(*expression.COMPARISONS, *expression.GROUPINGS):
        return cells.nunique() > max(2, len(cells) / 2)
    return cells.dtype.kind not in "iu" or cells.nunique() > min(_MOST_GROUPS, len(cells) / 2)
