"""Text files and tables as people save them."""

import csv
import io
import math
import os
import re
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from itertools import islice
from typing import IO, Any

import pandas as pd
from xopen import xopen

from dimer.errors import InputError, PathLike, listing, require
from dimer.files import cells, header, rendering
from dimer.files.decoding import SAVE_AS_TEXT, as_text, suffix_of
from dimer.files.expansion import MAX_RATIO, MAX_STREAMED_RATIO, MAX_TEXT, check_size
from dimer.files.storage import replacing, understanding

MAX_LINE = 2**26
_BLOCK = 2**22
_SAMPLE_LINES = 200
_COMPRESSING = {".gz": "gz", ".bz2": "bz2", ".xz": "xz", ".zst": "zst"}
_MARKED_ABROAD = re.compile(r"[-\d.]+,[-+\deE]+|[-\d]+(?:\.\d{3}){2,}")
_ESCAPED = re.compile(f"^'(?={cells.FORMULA})")
_EMPTY_ROW = re.compile(rb'\n[,;\t "]*+(?:\n|\Z)')
_PANDAS_UNNAMED = re.compile(r"Unnamed: \d+")
# What pandas and readr call a column of row names that they were not told of.
ROW_NAMES = re.compile(r"|Unnamed: 0(\.\d+)?|\.\.\.1")


def blocks(
    path: PathLike, limit: float = MAX_TEXT, *, judged: float = _BLOCK
) -> Iterator[tuple[int, str]]:
    """A file's text in pieces of whole lines, each with its first line's number."""
    line = 1
    size = 0
    ratio = MAX_STREAMED_RATIO if limit > MAX_TEXT else MAX_RATIO
    with understanding(path), as_text(path, judged, ratio) as file:
        while block := _next_block(file, path):
            size += len(block)
            check_size(size, limit, path)
            yield line, block
            line += block.count("\n")


def lines(path: PathLike, limit: float = MAX_TEXT) -> Iterator[tuple[int, str]]:
    """The lines that are not blank, each with its number."""
    for first, block in blocks(path, limit):
        yield from _lines_in(block, first)


def _lines_in(block: str, first: int = 1) -> Iterator[tuple[int, str]]:
    for match in re.finditer(r"(\n*)([^\n]*)", block):
        first += len(match[1])
        if match[2].strip():
            yield first, match[2]


def _next_block(file: IO[str], path: PathLike) -> str:
    block = file.read(_BLOCK)
    rest = file.readline(MAX_LINE)
    block += rest
    if "\0" in block:
        raise InputError(f"{path} is not text: it holds NUL bytes. {SAVE_AS_TEXT}")
    if len(rest) == MAX_LINE:
        raise InputError(f"{path} has a line of more than {MAX_LINE:,} characters, dimer's limit.")
    # macOS stores an accent apart from its letter, and names must compare equal either way.
    return unicodedata.normalize("NFC", block)


def read_table(path: PathLike, headless: header.Headless | None = None) -> pd.DataFrame:
    """Read a table with a header: text, plain or compressed, or the one sheet of an .xlsx.

    Cells may be parted by tabs, semicolons, commas or spaces. Titles above the header and empty
    rows are passed over, and a decimal comma is read where it cannot mark thousands. A column of
    numbers has NaN for ``NA`` and empty cells; any other column is text as written, so a gene
    called ``NA`` keeps its name. A column without a name, as R and pandas write it, is the index.

    Parameters
    ----------
    path : path
    headless : callable, optional
        Given the first rows and the last, the columns' names if the table has no header, else None.

    Returns
    -------
    DataFrame

    Examples
    --------
    >>> from pathlib import Path
    >>> _ = Path("levels.csv").write_text("Levels\\n\\ngene;TPM\\nNA;1,5\\nKit;NA\\n")
    >>> read_table("levels.csv").to_dict("list")
    {'gene': ['NA', 'Kit'], 'TPM': [1.5, nan]}
    """
    # A table's first accent can come late, so all of it is judged.
    content = "".join(block for _, block in blocks(path, judged=math.inf))
    end = len(content.rstrip(header.BLANK))
    last = content[content.rfind("\n", 0, end) + 1 :].partition("\n")[0]
    first = islice(_lines_in(content), _SAMPLE_LINES)
    found = header.find(first, last, headless, path)
    names = [_unescaped(name) for name in found.names]
    text = content.split("\n", found.line)[found.line :]
    with understanding(path):
        body = _body("".join(text), found.separator, len(names), found.line, path)
        frame = _parse(body, found.separator, names, found.sample, path)
    frame.columns = pd.Index(names)
    return _tidy(frame, path)


def _body(text: str, separator: str, width: int, above: int, path: PathLike) -> bytes:
    """The rows that hold anything, once each is known to have every cell."""
    text = text.rstrip("\n")
    body = text.encode()
    if separator != " " and _is_sound(body, separator.encode(), width):
        return body
    physical = [(line.strip() if separator == " " else line) + "\n" for line in text.split("\n")]
    reader = csv.reader(physical, delimiter=separator, skipinitialspace=True)
    kept = []
    done = 0
    for row in reader:
        raw = physical[done : reader.line_num]
        done = reader.line_num
        if not any(map(str.strip, row)) or (len(row) != width and row[0].startswith("#")):
            continue
        if len(row) != width and (len(row) < width or "".join(row[width:]).strip()):
            raise InputError(
                f"{path}, line {above + done}: {len(row)} cells ({listing(row, 3)}) under a header "
                f"of {width}. Complete or remove the line, and quote text that holds {separator!r}."
            )
        kept += raw
    if not kept:
        raise InputError(f"{path} has no rows below its header. Export the table again.")
    return "".join(kept).encode()


def _is_sound(body: bytes, separator: bytes, width: int) -> bool:
    """Whether each line is a full row, as in most tables. It is far quicker than parting cells."""
    others = bytes(set(range(256)) - set(b'\n"' + separator))
    # Quotes that pair up within a cell hide no separator and no line's end.
    skeleton = body.translate(None, others).replace(b'""', b"") + b"\n"
    row = separator * (width - 1) + b"\n"
    is_regular = len(skeleton) % len(row) == 0 and skeleton == row * (len(skeleton) // len(row))
    return is_regular and not _EMPTY_ROW.search(b"\n" + body)


def _parse(
    body: bytes, separator: str, names: list[str], sample: list[Any], path: PathLike
) -> pd.DataFrame:
    def read(columns: Any, **options: Any) -> pd.DataFrame:
        return pd.read_csv(
            io.BytesIO(body),
            sep=separator,
            header=None,
            usecols=columns,
            skipinitialspace=True,
            keep_default_na=False,
            low_memory=False,
            **options,
        )

    top = [(column, cell) for row in sample for column, cell in enumerate(row[: len(names)])]
    decimal = "," if cells.has_decimal_comma([cell for _, cell in top]) else "."
    frame = read(range(len(names)), na_values=cells.MISSING, decimal=decimal)
    padded = {column for column, cell in top if re.fullmatch(r"0\d+", cell)}
    words = [c for c, kind in frame.dtypes.items() if kind.kind not in "iuf" or c in padded]
    # pandas has made NaN of a gene called NA, a number of 007, and a boolean of TRUE.
    changed = [c for c in words if not _is_text(frame[c])]
    if changed:
        frame[changed] = read(changed, dtype=str, na_filter=False)
    abroad = decimal == "," or separator == ";"
    for column in words:
        codes, distinct = pd.factorize(frame[column])
        plain_cells = [_unescaped(cell.strip()) for cell in distinct.tolist()]
        frame[column] = pd.Index(plain_cells, distinct.dtype)[codes]
        abroad = abroad or any(map(_MARKED_ABROAD.fullmatch, plain_cells))
    if (abroad or cells.may_hide_thousands(frame)) and re.search(rb"\.\d{3}(?![\deE])", body):
        written = read(range(len(names)), dtype=str, na_filter=False).apply(lambda c: c.str.strip())
        pointed = cells.pointed_thousands(written.set_axis(names, axis=1), separator == ";", path)
        for at in map(names.index, pointed):
            plain = written[at].str.replace(".", "").str.replace(",", ".")
            frame[at] = cells.numbers(plain, path)
    return frame


def _unescaped(cell: str) -> str:
    """Without the apostrophe that keeps a spreadsheet from running it."""
    return _ESCAPED.sub("", cell) if cell.startswith("'") else cell


def _is_text(column: pd.Series) -> bool:
    return pd.api.types.infer_dtype(column) == "string" and not column.hasnans


def _tidy(frame: pd.DataFrame, path: PathLike) -> pd.DataFrame:
    """Without unnamed empty columns, and with the row names as the index."""
    names = frame.columns
    unnamed = [at for at, name in enumerate(names) if not name or _PANDAS_UNNAMED.fullmatch(name)]
    spare = {at for at in unnamed if frame.iloc[:, at].isna().all()}
    row_names = [at for at, name in enumerate(names) if ROW_NAMES.fullmatch(name)]
    row_names = [at for at in row_names if at not in spare]
    # Each trip through pandas puts new row numbers in front of the first row names.
    if len(set(names[row_names])) == len(row_names):
        spare |= {at for at in row_names[:-1] if frame.dtypes.iloc[at].kind in "iu"}
    if spare:
        frame = frame.iloc[:, [at for at in range(len(names)) if at not in spare]]
    repeats = frame.columns.duplicated()
    if repeats.any():
        raise InputError(
            f"{path} has several columns called {listing(frame.columns[repeats].unique())}. Give "
            "it one header row, with a name of its own for each column."
        )
    if frame.size and cells.plain_name(frame.iat[-1, 0]) in cells.TOTALS:
        raise InputError(f"{path} ends in a row of totals ({frame.iat[-1, 0]!r}). Remove that row.")
    first = next((names[at] for at in row_names if at not in spare), None)
    return frame if first is None else frame.set_index(first).rename_axis(None)


@contextmanager
def writing_text(path: PathLike) -> Iterator[IO[str]]:
    """A UTF-8 file, compressed as its name's ending says, that is written whole or not at all."""
    packing = _COMPRESSING.get(os.path.splitext(str(path))[1].lower())
    with (
        replacing(path) as raw,
        xopen(raw, "wb", threads=0, format=packing) if packing else nullcontext(raw) as target,
    ):
        file = io.TextIOWrapper(target, encoding="utf-8", newline="")
        yield file
        file.detach()


def write_table(frame: pd.DataFrame, path: PathLike) -> None:
    """Write a table, whole or not at all: CSV or Parquet if its name says so, else with tabs.

    The index is written unless it only numbers the rows. In CSV and with tabs, text that a
    spreadsheet would run as a formula gets a leading apostrophe, which `read_table` takes off.

    Parameters
    ----------
    frame : DataFrame
    path : path
        A name that ends in .gz, .bz2, .xz or .zst gives compressed text.

    Returns
    -------
    None

    Examples
    --------
    >>> write_table(pd.DataFrame({"gene": ["=Kit"], "area": [1.5]}), "areas.csv")
    >>> from pathlib import Path
    >>> Path("areas.csv").read_text()
    "gene,area\\n'=Kit,1.5\\n"
    """
    if any(frame.index.names) or frame.index.dtype.kind not in "iu":
        unnamed = frame.index.names == [None]
        frame = frame.reset_index(names="" if unnamed else None, allow_duplicates=True)
    if suffix_of(path) == ".parquet":
        require("pyarrow", "parquet")
        with replacing(path) as raw:
            rendering.for_parquet(frame).to_parquet(raw, engine="pyarrow", index=False)
        return
    with writing_text(path) as file:
        file.writelines(rendering.as_lines(frame, "," if suffix_of(path) == ".csv" else "\t"))
