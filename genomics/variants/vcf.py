"""The first five columns of a VCF or BCF file.

dimer opens the file itself, so that a name is never taken for an address. Text is parsed by pandas:
htslib refuses a byte-order mark or a short header, and can crash on a line with spaces.
"""

import csv
import io
import math
import os
import re
from collections.abc import Iterator

import pandas as pd

from dimer.errors import InputError, PathLike, require
from dimer.files import text
from dimer.files.decoding import unpacking
from dimer.files.header import BLANK
from dimer.files.storage import existing_file, understanding

COLUMNS = ["chrom", "pos", "id", "ref", "alt"]
# Group 1 parts the cells. A spreadsheet may have put another separator, and quotes.
HEADER = re.compile(
    r'^[ "]*#?CHROM[ "]*([\t,; ])[ "]*POS[ "]*\1[ "]*ID[ "]*\1[ "]*REF[ "]*\1[ "]*ALT\b.*\n?',
    re.MULTILINE | re.IGNORECASE,
)
# bgzip marks each block with "BC", and ends the file with an empty one.
_BGZIP = re.compile(rb"\x1f\x8b\x08\x04.{8}BC", re.DOTALL)
_LAST_BLOCK = b"BC\x02\x00\x1b\x00\x03" + bytes(9)


def is_bcf(path: PathLike) -> bool:
    """Whether the file's content is BCF, whatever its name."""
    source = existing_file(path)
    with (
        understanding(path),
        open(os.open(source, os.O_RDONLY), "rb") as raw,
        unpacking(raw, source, path) as file,
    ):
        return file.read(4) == b"BCF\2"


def read_bcf(path: PathLike) -> pd.DataFrame:
    """A row for each record, with its alternative alleles parted by commas."""
    pysam = require("pysam", "bcf")
    _check_whole(path)
    # Given an open file without a name, htslib looks for no index and follows no address.
    with (
        understanding(path),
        open(os.open(existing_file(path), os.O_RDONLY), "rb") as raw,
        pysam.VariantFile(raw, drop_samples=True) as file,
    ):
        rows = [(r.chrom, r.pos, r.id or ".", r.ref, ",".join(r.alts or ".")) for r in file]
    return pd.DataFrame(rows, pd.RangeIndex(1, len(rows) + 1, name="record"), COLUMNS)


def read_vcf(path: PathLike) -> pd.DataFrame:
    """A row for each record, indexed by its line."""
    _check_whole(path)
    with understanding(path):
        parts = list(_records(path))
    if not parts:
        raise InputError(
            f"{path} begins as a VCF, but lacks the line '#CHROM POS ID REF ALT …' above its "
            "variants. Put that line back, or export the file again."
        )
    return pd.concat(parts).rename_axis("line")


def _records(path: PathLike) -> Iterator[pd.DataFrame]:
    """The records, a block at a time, since the genotypes beside them may fill many gigabytes."""
    separator = ""
    block = ""
    for line, block in text.blocks(path, math.inf):
        if not separator:
            header = HEADER.search(block)
            if header is None:
                continue
            separator = header[1]
            line += block.count("\n", 0, header.end())
            block = block[header.end() :]
        yield _parsed(block, separator, line)
    if separator and not block.endswith("\n"):
        _check_last_line(block, separator, path)


def _parsed(block: str, separator: str, line: int) -> pd.DataFrame:
    rows = pd.read_csv(
        io.StringIO(separator.join(COLUMNS) + "\n" + block),
        sep=separator,
        usecols=COLUMNS,
        index_col=False,
        dtype=object,
        na_filter=False,
        skip_blank_lines=False,
        skipinitialspace=True,
        # Among tabs a quote means nothing, and a stray one must not swallow the lines after it.
        quoting=csv.QUOTE_NONE if separator == "\t" else csv.QUOTE_MINIMAL,
    )
    rows.index += line
    # Files that were joined with cat have a header in the middle.
    comments = [name for name in rows["chrom"].unique() if name.lstrip(BLANK).startswith("#")]
    rows = rows[~rows["chrom"].isin(comments)]
    # Numbers take far less memory. Anything else stays as it is written, to be judged later.
    is_plain = all(cell.isdecimal() and len(cell) < 16 for cell in rows["pos"].tolist())
    return rows.astype({"pos": "int64"}) if is_plain else rows


def _check_last_line(block: str, separator: str, path: PathLike) -> None:
    """A line that ends inside its last allele would pass for another variant."""
    lines = [line for line in block.rsplit("\n", 2)[-2:] if not line.startswith("#")]
    cells = [line.count(separator) + 1 for line in lines]
    if len(cells) == 2 and cells[1] <= len(COLUMNS) < cells[0] and lines[1].strip(BLANK):
        raise InputError(f"{path} is cut short inside its last line. Copy or download it again.")


def _check_whole(path: PathLike) -> None:
    """A bgzipped file that is cut between two blocks unpacks without an error."""
    with open(existing_file(path), "rb") as file:
        if not _BGZIP.match(file.read(16)):
            return
        file.seek(-len(_LAST_BLOCK), os.SEEK_END)
        if file.read() != _LAST_BLOCK:
            raise InputError(
                f"{path} is cut short: it lacks bgzip's last block. Copy or download it again."
            )
