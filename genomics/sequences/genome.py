"""The DNA around peaks, cut from a genome that is never held in memory."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import groupby
from operator import itemgetter

import numpy as np
import pandas as pd
from pyfaidx import Faidx, FastaIndexingError, IndexRecord

from dimer.data.chromosomes import chromosome_key
from dimer.errors import InputError, PathLike, listing, warn
from dimer.files.decoding import as_text, suffix_of
from dimer.files.storage import existing_file, understanding
from dimer.genomics import assemblies
from dimer.genomics.windows import on_genome

_BLOCK = 2**22
_HEADER = re.compile(r"^>[ \t]*(\S*).*", re.MULTILINE)
_ONE_HEADER = re.compile(rb"\s*>[ \t]*(\S*)(?:[ \t\r][^\n]*)?\n")
_LONGEST_HEADER = 2**16
_COMPLEMENT = str.maketrans("ACGTU", "TGCAA")

# The sorted starts of the windows, for each chromosome's key.
Starts = Mapping[str, list[int]]
# Each record's length, and the windows that fit in it, by its name and their start.
Cuts = tuple[dict[str, int], dict[tuple[str, int], str]]


def windows_of(peaks: pd.DataFrame, genome: PathLike, length: int) -> pd.DataFrame:
    """Each peak's `chrom`, `start`, `end`, `strand` and `sequence`, or the `reason` it has none.

    The peak's `position` is the base number ``length // 2`` of its sequence, on either strand.
    """
    minus = (peaks["strand"] == "-").to_numpy()
    low = -(length // 2)
    start, end = on_genome(peaks["position"].to_numpy(np.int64), minus, low, low + length)
    keys = {chrom: chromosome_key(chrom) for chrom in peaks["chrom"].unique()}
    starts = defaultdict(set)
    for chrom, first in zip(peaks["chrom"], start.tolist(), strict=True):
        starts[keys[chrom]].update([first] if first >= 0 else [])
    sizes, texts = _cut(genome, {key: sorted(own) for key, own in starts.items()}, length)

    by_key = {chromosome_key(name): name for name in reversed(sizes)}
    records = {chrom: chrom if chrom in sizes else by_key.get(key) for chrom, key in keys.items()}
    rows = []
    for chrom, first, backward in zip(peaks["chrom"], start.tolist(), minus, strict=True):
        sequence = texts.get((records[chrom] or "", first), "").upper()
        if records[chrom] is None:
            rows.append(("", "chromosome not in the genome"))
        elif not sequence:
            rows.append(("", "off the chromosome's end"))
        else:
            reason = "" if sequence.strip("N") else "only N"
            rows.append((sequence.translate(_COMPLEMENT)[::-1] if backward else sequence, reason))
    table = peaks[["chrom"]].assign(start=start, end=end, strand=np.where(minus, "-", "+"))
    table[["sequence", "reason"]] = np.array(rows, object)
    _check_fit(table, {chrom: sizes[name] for chrom, name in records.items() if name}, genome)
    _report(table, sizes, genome)
    return table


def _check_fit(table: pd.DataFrame, sizes: dict[str, int], genome: PathLike) -> None:
    """Peaks of another assembly mostly land on the genome, and would give the wrong DNA."""
    beyond = assemblies.overruns(table.groupby("chrom")["start"].max().to_dict(), sizes)
    known = assemblies.having({chromosome_key(chrom): size for chrom, size in sizes.items()})
    if len(beyond) > 1 and known:
        raise InputError(
            f"Peaks lie far past the ends of {listing(beyond, 4)} in {genome}, which is "
            f"{known[0]}, so they are of another assembly. Give their own genome, or convert them "
            "with liftOver."
        )


def _report(table: pd.DataFrame, sizes: dict[str, int], genome: PathLike) -> None:
    reasons = table["reason"][table["reason"] != ""]
    counts = ", ".join(f"{reason} ({n:,})" for reason, n in reasons.value_counts().items())
    if len(reasons) == len(table):
        raise InputError(
            f"No peak has a sequence in {genome}: {counts}. The peaks lie on "
            f"{listing(table['chrom'].unique(), 4)}, and the genome has {listing(sizes, 4)}. Check "
            "the genome's assembly, and the length."
        )
    if len(reasons):
        warn(f"{len(reasons):,} of {len(table):,} peaks are left out: {counts}. See `dropped`.")


def _cut(genome: PathLike, starts: Starts, length: int) -> Cuts:
    if not isinstance(genome, str | os.PathLike):
        raise InputError(f"genome is a {type(genome).__name__}. Give the path of a FASTA file.")
    if suffix_of(genome) == ".2bit":
        raise InputError(f"{genome} is not FASTA. Convert it with UCSC's twoBitToFa.")
    source = existing_file(genome)
    with understanding(genome):
        return _indexed(source, starts, length) or _streamed(genome, source, starts, length)


def _indexed(genome: PathLike, starts: Starts, length: int) -> Cuts | None:
    """By the index beside a plain file, if there is one that was made of this file.

    None is ever written: the folder may be shared or read-only, and one pass takes less time.
    """
    index = f"{genome}.fai"
    plain = os.fspath(genome).lower().endswith(suffix_of(genome))
    if not plain or not os.path.isfile(index) or os.path.getmtime(index) < os.path.getmtime(genome):
        return None
    try:
        fasta = Faidx(genome, as_raw=True, build_index=False, rebuild=False)
    except (FastaIndexingError, ValueError, ZeroDivisionError):
        return None
    with fasta:
        if not _describes(fasta.index, genome):
            return None
        sizes = {name: record.rlen for name, record in fasta.index.items()}
        texts = {
            (name, start): fasta.fetch(name, start + 1, start + length)
            for name, size in sizes.items()
            for start in starts.get(chromosome_key(name), ())
            if start + length <= size
        }
    return (sizes, texts) if all(len(text) == length for text in texts.values()) else None


def _describes(index: Mapping[str, IndexRecord], genome: PathLike) -> bool:
    """Whether each record lies where the index says, under its name, in lines of that length.

    A date does not show it: a copy is new, whichever file it was made for.
    """
    end = 0
    with open(genome, "rb") as file:
        for name, record in sorted(index.items(), key=lambda item: item[1].offset):
            if not 0 < record.offset - end <= _LONGEST_HEADER:
                return False
            file.seek(end)
            header = _ONE_HEADER.fullmatch(file.read(record.offset - end))
            if header is None or header[1] != name.encode():
                return False
            bases = min(record.lenc, record.rlen)
            first_line = file.readline(min(record.lenb, _LONGEST_HEADER))
            if len(first_line.rstrip()) != min(bases, _LONGEST_HEADER):
                return False
            end = record.offset
            if bases > 0:
                lines, column = divmod(record.rlen - 1, record.lenc)
                end += lines * record.lenb + column + 1
                file.seek(end - 1)
                if not file.read(1).strip():
                    return False
        file.seek(end)
        return bool(index) and not file.read(_LONGEST_HEADER).strip()


def _streamed(genome: PathLike, source: PathLike, starts: Starts, length: int) -> Cuts:
    """In one pass, whatever the compression and the lengths of the lines."""
    sizes = {}
    texts = {}
    for (_, name), pieces in groupby(_pieces(genome, source), itemgetter(0, 1)):
        if name in sizes:
            raise InputError(f"{genome} has several sequences called {name!r}. Keep one of them.")
        waiting = starts.get(chromosome_key(name), [])[::-1]
        held = ""
        size = 0
        for _, _, piece in pieces:
            size += len(piece)
            held = held[-length:] + piece if waiting else ""
            while waiting and waiting[-1] + length <= size:
                at = waiting[-1] - size + len(held)
                texts[name, waiting.pop()] = held[at : at + length]
        sizes[name] = size
    return sizes, texts


def _pieces(genome: PathLike, source: PathLike) -> Iterator[tuple[int, str, str]]:
    """A FASTA file's bases in pieces, each with its record's number and name."""
    number = 0
    name = ""
    with as_text(source, 2**16) as file:
        # Not by lines, since a whole chromosome may be one.
        while block := file.read(_BLOCK):
            if block.rfind(">") > block.rfind("\n"):
                block += file.readline(_BLOCK)
            parts = _HEADER.split(block) if ">" in block else [block]
            for place, part in enumerate(parts):
                if place % 2:
                    number += 1
                    name = part
                elif number:
                    yield number, name, part.replace("\n", "").replace(" ", "").replace("\t", "")
                elif re.search(r"^[ \t]*[^\s;#]", part, re.MULTILINE):
                    raise InputError(
                        f"{genome} does not begin with a header such as >chr1. Give the genome as "
                        "FASTA, and the peaks as the first argument."
                    )
