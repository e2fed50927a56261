"""Variants as users give them, in a VCF, a table or ids, brought into one table."""

import os
import re
from collections.abc import Callable, Sequence
from contextlib import closing
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from dimer.data.alleles import EMPTY
from dimer.errors import InputError, PathLike, listing, warn
from dimer.files import cells, text
from dimer.files.header import BLANK
from dimer.genomics.names import as_names
from dimer.genomics.variants import vcf
from dimer.genomics.windows import MAX_POSITION

_ID = re.compile(
    r"(?P<chrom>[^\s,;]{1,100}?)[:_|-](?:g\.)?(?P<pos>\d{1,3}(?:,\d{3})+|\d+)[:_|/ -]?"
    r"(?P<ref>[A-Z]+|-)[:_|/>-](?P<alt>[A-Z]+|[ACGT]+(?:,[ACGT]+)+|[-*.]|<\S+>)(?:_b\d\d)?",
    re.IGNORECASE,
)
_MEANT_AS_ID = re.compile(r"rs\d+$|\S{1,100}(?:[_-]\d+[_-][A-Za-z]|:\d)")
_ALLELE = re.compile(r"[ACGTN]+(,[ACGTN]+)*|[-*]|<\S+>", re.IGNORECASE)
_FIRST_LINES = 20
_NO_POSITION = "is not a position. Write it as a whole number with all its digits, such as 1234567."
_CHROM = ("chrom", "chr", "chromosome", "seqnames", "seqname", "contig", "chr_name", "chr_id")
_POS = ("pos", "position", "bp", "base_pair_location", "chr_pos", "chr_position", "genpos")
_START = ("start", "chromStart", "start_position")
_END = ("end", "chromEnd", "end_position", "stop")
_NAME = ("id", "variant_id", "rsid", "snp", "snp_id", "variant", "marker_name", "name")
# The reference's column and the alternative's. The first pair that a table has counts.
_ALLELES = (
    ("ref", "alt"),
    ("reference", "alternative"),
    ("reference", "alternate"),
    ("ref_allele", "alt_allele"),
    ("reference_allele", "alternative_allele"),
    ("reference_allele", "alternate_allele"),
    ("reference_allele", "tumor_seq_allele2"),  # MAF
    ("allele0", "allele1"),  # REGENIE and BOLT-LMM
    ("allele1", "allele2"),  # variant-scorer
    ("a2", "a1"),  # plink
    ("other_allele", "effect_allele"),
    ("non_effect_allele", "effect_allele"),
    ("nea", "ea"),
)


def name_of(source: Any) -> str:
    """What a message calls the source."""
    if isinstance(source, str | os.PathLike):
        return str(source)
    return "The table" if isinstance(source, pd.DataFrame) else "The list"


def variant_table(source: Any, one_based: bool | None) -> pd.DataFrame:
    """`chrom`, `pos` from 1, `id`, `ref` and `alt`, with a row for each alternative allele."""
    name = name_of(source)
    rows = _rows(source, name)
    table = pd.DataFrame({key: _cells(rows[key]) for key in ("chrom", "id", "ref", "alt")})
    table.index = rows.index
    filled = (table[["chrom", "ref", "alt"]] != "").any(axis=1).to_numpy()
    if not filled.all():
        rows = rows[filled]
        table = table[filled].copy()
    if table.empty:
        raise InputError(f"{name} holds no variants.")
    _check_complete(table, name)
    table["id"] = table["id"].replace("", ".")
    for key in ("ref", "alt"):
        table[key] = each_distinct(table[key], _as_allele)
    table.insert(1, "pos", _first_bases(rows, table["ref"], one_based, name))
    if any("," in alt for alt in table["alt"].unique()):
        table["alt"] = each_distinct(table["alt"], lambda alt: alt.replace(" ", "").split(","))
        table = table.explode("alt")
    return table.reset_index(drop=True)


def each_distinct(
    column: pd.Series, function: Callable[[Any], Any], dtype: Any = object
) -> np.ndarray:
    """The function's value for each cell, computed once for equal cells."""
    codes, distinct = pd.factorize(column)
    return np.fromiter(map(function, distinct.tolist()), dtype, len(distinct))[codes]


def _cells(column: pd.Series) -> np.ndarray:
    """Each cell as text, without spaces or quotes around it."""
    if pd.api.types.infer_dtype(column, skipna=False) != "string" or column.hasnans:
        column = pd.Series(as_names(column))
    return each_distinct(column, lambda cell: cell.strip().strip('"'))


def _as_allele(cell: str) -> str:
    """Bases in upper case. Anything else stays as it is written, to be reported."""
    return cell.upper() if re.fullmatch("[A-Za-z, ]+", cell) else cell


def _place(rows: pd.DataFrame, at: int, name: str) -> str:
    return f"{name}, {rows.index.name} {rows.index[at]}"


def _check_complete(table: pd.DataFrame, name: str) -> None:
    for key, word in (
        ("chrom", "chromosome"),
        ("ref", "reference allele"),
        ("alt", "other allele"),
    ):
        empty = (table[key] == "").to_numpy()
        if empty.any():
            raise InputError(
                f"{_place(table, int(empty.argmax()), name)}: the {word} is missing. Complete or "
                "remove the row, part its cells as the header's are, and write an allele of no "
                "bases as '-'."
            )


def _first_bases(
    rows: pd.DataFrame, ref: pd.Series, one_based: bool | None, name: str
) -> np.ndarray:
    """Where each reference allele begins, counted from 1."""
    start = _positions(rows, "pos", name)
    inserted = (ref == EMPTY).to_numpy()
    if "end" not in rows:
        _refuse_unplaced(rows, inserted, name)
        return start + (one_based is False)
    spans = _positions(rows, "end", name) - start
    if one_based is None:
        # As in BED, an interval that counts from 0 is as long as its allele.
        sizes = each_distinct(ref, len, int)
        one_based = bool((spans == sizes)[~inserted].sum() <= (spans == sizes - 1)[~inserted].sum())
    # An insertion's end less its start is 1 in MAF, 0 in ANNOVAR and BED, and −1 in Ensembl.
    is_placed = abs(spans) <= 1 if one_based else spans == 0
    _refuse_unplaced(rows, inserted & ~is_placed, name)
    if not one_based:
        return start + 1
    # MAF and ANNOVAR start at the base before an insertion. Ensembl starts after it.
    return start + (inserted & (spans >= 0))


def _refuse_unplaced(rows: pd.DataFrame, unplaced: np.ndarray, name: str) -> None:
    """Such an insertion has no reference base, so the genome cannot show a wrong guess."""
    if unplaced.any():
        raise InputError(
            f"{_place(rows, int(unplaced.argmax()), name)}: the reference allele '-' does not say "
            "whether the insertion goes before its position or after it, and formats differ "
            f"({unplaced.sum():,} in all). Begin both alleles with the base before it, as a VCF "
            "does, or give the columns start and end as MAF, ANNOVAR or Ensembl's VEP has them."
        )


def _positions(rows: pd.DataFrame, key: str, name: str) -> np.ndarray:
    column = rows[key]
    if not pd.api.types.is_numeric_dtype(column):
        column = pd.Series([_whole_number(str(cell)) for cell in column.tolist()], dtype=float)
    values = column.to_numpy(dtype=float, na_value=np.nan)
    wrong = ~((values >= 0) & (values < MAX_POSITION) & (values == values.round()))
    if wrong.any():
        at = int(wrong.argmax())
        cell = listing([rows[key].iloc[at]])
        raise InputError(f"{_place(rows, at, name)}: {cell:.60} {_NO_POSITION}")
    return values.astype(np.int64)


def _whole_number(cell: str) -> float:
    """NaN unless the cell is surely a whole number, with or without marks between its thousands."""
    if cell.isdecimal():
        return float(cell)
    cell = cell.strip(' "')
    if re.fullmatch(r"\d{1,3}([,.' \u00a0\u202f]\d{3})+", cell):
        return float(re.sub(r"\D", "", cell))
    return float(cell.replace(",", ".")) if _is_exact(cell) else np.nan


def _is_figure(cell: str) -> bool:
    return cells.is_number(cell) or _whole_number(cell) >= 0


def _is_exact(cell: str) -> bool:
    return bool(re.fullmatch(r"\d+([.,]\d+)?([eE]\+\d\d?)?", cell)) and not cells.is_rounded(cell)


def _rows(source: Any, name: str) -> pd.DataFrame:
    """The columns of a VCF, and perhaps `end`, as they are written. The index is for messages."""
    if isinstance(source, str) and _is_one_id(source):
        source = [source]
    if isinstance(source, str | os.PathLike):
        return _from_file(source)
    if isinstance(source, pd.DataFrame):
        return _from_table(source, name)
    if np.iterable(source) and not isinstance(source, bytes | dict):
        return _from_ids(_numbered(pd.Series(list(source), dtype=object), "item"), name)
    raise InputError(
        f"Expected a VCF, a table or ids such as chr1:123:A:G, not a {type(source).__name__}."
    )


def _is_one_id(source: str) -> bool:
    """Whether the text is meant as a variant, and not as a file's name."""
    meant = _ID.fullmatch(source.strip()) or re.fullmatch(r"rs\d+|\w+:\d[^/\\]*", source)
    return bool(meant) and not os.path.exists(source)


def _numbered(rows: Any, unit: str) -> Any:
    return rows.set_axis(pd.RangeIndex(1, len(rows) + 1, name=unit))


def _from_file(path: PathLike) -> pd.DataFrame:
    if vcf.is_bcf(path):
        return vcf.read_bcf(path)
    with closing(text.lines(path, np.inf)) as lines:  # type: ignore[type-var]
        first = [line.strip(BLANK) for _, line in islice(lines, _FIRST_LINES)]
    if any(line.startswith("##fileformat=VCF") for line in first) or _has_vcf_header(first):
        return vcf.read_vcf(path)
    plain = [line for line in first if line and not line.startswith("#")]
    if any(_ID.fullmatch(line) or re.fullmatch(r"rs\d+", line) for line in plain):
        return _from_ids(_listed_ids(path), str(path))
    rows = _from_table(text.read_table(path, _headless), str(path))
    if rows["pos"].dtype.kind == "f":
        _check_digits(path, set(rows["pos"]))
    return rows


def _check_digits(path: PathLike, positions: set[float]) -> None:
    """Refuse a position that a spreadsheet has rounded, which only the file's text shows."""
    for number, line in text.lines(path):
        for cell in re.findall(r"\b\d(?:[.,]\d+)?[eE]\+\d+", line):
            if cells.is_rounded(cell) and float(cell.replace(",", ".")) in positions:
                raise InputError(f"{path}, line {number}: {cell!r} {_NO_POSITION}")


def _has_vcf_header(lines: list[str]) -> bool:
    """Whether the lines begin a VCF that lacks its first line, as plink's .pvar does."""
    if len(lines) == _FIRST_LINES and all(line.startswith("##") for line in lines):
        return True
    return any(line.startswith("#") and vcf.HEADER.match(line) for line in lines)


def _listed_ids(path: PathLike) -> pd.Series:
    """The lines of a file of ids, without comments and without a heading."""
    lines = pd.Series({number: line.strip(BLANK) for number, line in text.lines(path)})
    lines = lines[(lines != "") & ~lines.str.startswith("#")].rename_axis("line")
    above = next(n for n, line in enumerate(lines) if _ID.search(line) or _MEANT_AS_ID.match(line))
    if above > 1:
        warn(f"{path}: {listing(lines.iloc[:above].str[:60], 3)} are passed over, as headings.")
    return lines.iloc[above:]


def _from_ids(ids: pd.Series, name: str) -> pd.DataFrame:
    rows = []
    for number, given in ids.items():
        found = _ID.fullmatch(str(given).strip())
        if found is None:
            raise InputError(
                f"{name}, {ids.index.name} {number}: {given!r:.60} is not a variant such as "
                "chr1:123:A:G. Give its chromosome, position, reference allele and other allele; "
                "dimer does not look up names such as rs123."
            )
        rows.append((found["chrom"], found["pos"], found[0], found["ref"], found["alt"]))
    return pd.DataFrame(rows, ids.index, vcf.COLUMNS, dtype=object)


def _from_table(table: pd.DataFrame, name: str) -> pd.DataFrame:
    if table.index.dtype.kind not in "iu" or table.index.name is not None:
        table = table.reset_index(allow_duplicates=True)
    table = _numbered(table, "row")
    found = {key: _column(table, names, name) for key, names in (("chrom", _CHROM), ("pos", _POS))}
    end = _column(table, _END, name)
    if found["pos"] is None:
        found["pos"] = _column(table, _START, name)
        if end is not None:
            found["end"] = end
    pairs = ([cells.find_column(table.columns, key) for key in pair] for pair in _ALLELES)
    found["ref"], found["alt"] = next((pair for pair in pairs if None not in pair), (None, None))
    if None not in found.values():
        label = cells.find_column(table.columns, *_NAME)
        rows = pd.DataFrame({key: table[column] for key, column in found.items()})
        return rows.assign(id="." if label is None else table[label])

    spelled = [key for key in table if len(table) and _ID.fullmatch(str(table[key].iloc[0]))]
    if len(spelled) == 1:
        return _from_ids(table[spelled[0]], name)
    missing = [key for key, column in found.items() if column is None]
    raise InputError(
        f"{name} has the columns {listing(table.columns)}, and none that is plainly "
        f"{' or '.join(missing)}. Name its columns chrom, pos, ref and alt, or give one column of "
        "ids such as chr1:123:A:G."
    )


def _column(table: pd.DataFrame, names: tuple[str, ...], name: str) -> Any:
    """The one column that has any of these names, or None. Several must agree."""
    plain = set(map(cells.plain_name, names))
    places = [at for at, column in enumerate(table.columns) if cells.plain_name(column) in plain]
    if any(not table.iloc[:, at].equals(table.iloc[:, places[0]]) for at in places[1:]):
        raise InputError(
            f"{name} has the columns {listing(table.columns[places])}, which differ, and each "
            f"could be {names[0]}. Keep one of them."
        )
    return table.columns[places[0]] if places else None


def _headless(rows: list[list[str]]) -> list[str] | None:
    """The columns of a table without a header, by where its two alleles stand."""
    width = len(rows[0])
    rows = [row for row in rows if len(row) == width]
    alleles = [_is_usual(_ALLELE.fullmatch, column) for column in zip(*rows, strict=True)]
    numbers = [_is_usual(_is_figure, column) for column in zip(*rows, strict=True)]
    at = next((n for n in range(2, min(5, width - 1)) if alleles[n] and alleles[n + 1]), 0)
    if not at:
        return _padded([], width) if any(map(_ID.fullmatch, rows[0])) else None
    if not any(map(cells.is_number, rows[0][1:at])) and not _ALLELE.fullmatch(rows[0][at]):
        return None
    if at == 2 and numbers[1]:
        return _padded(["chrom", "pos", "ref", "alt", "id"], width)  # variant-scorer
    if at == 3 and numbers[1] and _is_usual(_is_interval, rows):
        return _padded(["chrom", "start", "end", "ref", "alt", "id"], width)  # BED and ANNOVAR
    if at == 3 and numbers[1]:
        return _padded(vcf.COLUMNS, width)
    if at == 3 and numbers[2]:
        return _padded(["chrom", "id", "pos", "ref", "alt"], width)
    if at == 4 and numbers[3] and width == 6:
        return ["chrom", "id", "cm", "pos", "a1", "a2"]  # plink's .bim
    return None


def _is_usual(test: Callable[[Any], Any], values: Sequence[Any]) -> bool:
    return 2 * sum(bool(test(value)) for value in values) > len(values)


def _padded(names: list[str], width: int) -> list[str]:
    return [*names, *(f"column {n + 1}" for n in range(len(names), width))][:width]


def _is_interval(row: list[str]) -> bool:
    """Whether the third cell is an end, and not an id that is a number, as ClinVar's are."""
    return -1 <= _whole_number(row[2]) - _whole_number(row[1]) <= len(row[3])
