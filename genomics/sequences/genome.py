"""The DNA around peaks and variants, cut from a genome that is never held in memory."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import groupby
from operator import itemgetter

import numpy as np
import pandas as pd
from pyfaidx import Faidx, FastaIndexingError, IndexRecord

from dimer.data.chromosomes import chromosome_key
from dimer.data.stores.letters import Letters
from dimer.errors import InputError, PathLike, listing, warn
from dimer.files.decoding import as_text, suffix_of
from dimer.files.storage import existing_file, understanding
from dimer.genomics import assemblies
from dimer.genomics.windows import on_genome

_BLOCK = 2**22
# Beginning a read takes as long as passing over this many bases.
_WORTH_A_READ = 2**13
_HEADER = re.compile(r"^>[ \t]*(\S*).*", re.MULTILINE)
_ONE_HEADER = re.compile(rb"\s*>[ \t]*(\S*)(?:[ \t\r][^\n]*)?\n")
_LONGEST_HEADER = 2**16
_COMPLEMENT = str.maketrans("ACGTU", "TGCAA")


@dataclass(frozen=True)
class Excerpt:
    """The bases of some intervals, in upper case. Those that the genome lacks are 0."""

    letters: Letters
    starts: np.ndarray  # where each interval begins among the letters
    sizes: dict[str, int]  # the length of each of the genome's records
    records: dict[str, str]  # the record that each of the intervals' chromosomes stands for

    def lacks(self, chrom: pd.Series, start: np.ndarray, end: np.ndarray) -> np.ndarray:
        """Why the genome does not hold all of each interval, or ""."""
        sizes = chrom.map({name: self.sizes[record] for name, record in self.records.items()})
        reasons = np.full(len(chrom), "", object)
        reasons[(start < 0) | (end > sizes.to_numpy(float))] = "off the chromosome's end"
        reasons[sizes.isna().to_numpy()] = "chromosome not in the genome"
        return reasons

    @property
    def assembly(self) -> str | None:
        """The genome's name, if the chromosomes in use have the lengths of a usual one."""
        sizes = {chromosome_key(name): self.sizes[name] for name in self.records.values()}
        return next(iter(assemblies.having(sizes)), None)


@dataclass(frozen=True)
class _Spans:
    """A chromosome's intervals, merged and sorted, and where each begins among the letters."""

    starts: np.ndarray
    ends: np.ndarray
    places: np.ndarray


class _Collector:
    """Takes the wanted bases from a genome's records, as they pass."""

    def __init__(self, spans: dict[str, _Spans], size: int) -> None:
        self.letters = Letters(size)
        self.sizes: dict[str, int] = {}
        self.records: dict[str, str] = {}
        self._spans = spans
        self._by_key = defaultdict(list)
        for chrom in spans:
            self._by_key[chromosome_key(chrom)].append(chrom)

    def claim(self, name: str) -> list[_Spans]:
        """What is wanted of a record. One of the very name takes over from another spelling."""
        alike = self._by_key.get(chromosome_key(name), [])
        chroms = [chrom for chrom in alike if chrom == name or chrom not in self.records]
        self.records.update(dict.fromkeys(chroms, name))
        return [self._spans[chrom] for chrom in chroms]

    def take(self, spans: _Spans, start: int, bases: str) -> None:
        """Keep what the spans hold of the bases from `start` on."""
        end = start + len(bases)
        inside = slice(spans.ends.searchsorted(start, "right"), spans.starts.searchsorted(end))
        low = np.maximum(spans.starts[inside], start)
        high = np.minimum(spans.ends[inside], end)
        if len(low):
            cuts = zip((low - start).tolist(), (high - start).tolist(), strict=True)
            kept = "".join(bases[first:stop] for first, stop in cuts)
            place = spans.places[inside][0] + low[0] - spans.starts[inside][0]
            self.letters.write(int(place), kept.encode("ascii", "replace").upper())


def excerpt_of(genome: PathLike, chrom: pd.Series, start: np.ndarray, end: np.ndarray) -> Excerpt:
    """The intervals [start, end) of a FASTA file. Bases that they share are kept once."""
    if not isinstance(genome, str | os.PathLike):
        raise InputError(f"genome is a {type(genome).__name__}. Give the path of a FASTA file.")
    if suffix_of(genome) == ".2bit":
        raise InputError(f"{genome} is not FASTA. Convert it with UCSC's twoBitToFa.")
    source = existing_file(genome)

    spans = {}
    starts = np.zeros(len(chrom), np.int64)
    size = 0
    for name, rows in chrom.groupby(chrom.to_numpy(), sort=False).indices.items():
        low, high = _merged(start[rows], end[rows])
        edges = size + np.append(0, np.cumsum(high - low))
        spans[name] = _Spans(low, high, edges[:-1])
        span = low.searchsorted(start[rows], "right") - 1
        starts[rows] = edges[span] + start[rows] - low[span]
        size = int(edges[-1])

    found = _Collector(spans, size)
    with understanding(genome):
        if not _indexed(source, found):
            found = _Collector(spans, size)
            _streamed(genome, source, found)
    return Excerpt(found.letters, starts, found.sizes, found.records)


def _merged(start: np.ndarray, end: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The starts and ends of the stretches that intervals cover, in order."""
    order = np.argsort(start, kind="stable")
    start = start[order]
    reach = np.maximum.accumulate(end[order])
    gaps = np.flatnonzero(start[1:] > reach[:-1])
    return start[np.append(0, gaps + 1)], reach[np.append(gaps, -1)]


def windows_of(peaks: pd.DataFrame, genome: PathLike, length: int) -> pd.DataFrame:
    """Each peak's `chrom`, `start`, `end`, `strand` and `sequence`, or the `reason` it has none.

    The peak's `position` is the base number ``length // 2`` of its sequence, on either strand.
    """
    minus = (peaks["strand"] == "-").to_numpy()
    low = -(length // 2)
    start, end = on_genome(peaks["position"].to_numpy(np.int64), minus, low, low + length)
    excerpt = excerpt_of(genome, peaks["chrom"], start, end)
    reasons = excerpt.lacks(peaks["chrom"], start, end)
    texts = excerpt.letters.spelled(excerpt.starts, np.where(reasons == "", length, 0))
    rows = []
    for sequence, reason, backward in zip(texts, reasons, minus, strict=True):
        if not reason and not sequence.strip("N"):
            reason = "only N"
        rows.append((sequence.translate(_COMPLEMENT)[::-1] if backward else sequence, reason))
    table = peaks[["chrom"]].assign(start=start, end=end, strand=np.where(minus, "-", "+"))
    table[["sequence", "reason"]] = np.array(rows, object)
    _check_fit(table, excerpt, genome)
    _report(table, excerpt.sizes, genome)
    return table


def _check_fit(table: pd.DataFrame, excerpt: Excerpt, genome: PathLike) -> None:
    """Peaks of another assembly mostly land on the genome, and would give the wrong DNA."""
    sizes = {chrom: excerpt.sizes[name] for chrom, name in excerpt.records.items()}
    beyond = assemblies.overruns(table.groupby("chrom")["start"].max().to_dict(), sizes)
    if len(beyond) > 1 and excerpt.assembly:
        raise InputError(
            f"Peaks lie far past the ends of {listing(beyond, 4)} in {genome}, which is "
            f"{excerpt.assembly}, so they are of another assembly. Give their own genome, or "
            "convert them with liftOver."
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


def _indexed(genome: PathLike, found: _Collector) -> bool:
    """Read by the index beside a plain file, if there is one that was made of this file.

    None is ever written: the folder may be shared or read-only, and one pass takes less time.
    """
    index = f"{genome}.fai"
    plain = os.fspath(genome).lower().endswith(suffix_of(genome))
    if not plain or not os.path.isfile(index) or os.path.getmtime(index) < os.path.getmtime(genome):
        return False
    try:
        fasta = Faidx(genome, as_raw=True, build_index=False, rebuild=False)
    except (FastaIndexingError, ValueError, ZeroDivisionError):
        return False
    with fasta:
        if not _describes(fasta.index, genome):
            return False
        for name, record in fasta.index.items():
            found.sizes[name] = record.rlen
            for spans in found.claim(name):
                for start, end in _reads(spans, record.rlen):
                    bases = fasta.fetch(name, start + 1, end)
                    if len(bases) != end - start:
                        return False
                    found.take(spans, start, bases)
    return True


def _reads(spans: _Spans, size: int) -> Iterator[tuple[int, int]]:
    """The pieces in which to read the spans from a record of this size."""
    starts, ends = _merged(spans.starts, spans.ends + _WORTH_A_READ)
    for start, end in zip(starts.tolist(), (ends - _WORTH_A_READ).tolist(), strict=True):
        for first in range(max(start, 0), min(end, size), _BLOCK):
            yield first, min(first + _BLOCK, end, size)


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


def _streamed(genome: PathLike, source: PathLike, found: _Collector) -> None:
    """Read in one pass, whatever the compression and the lengths of the lines."""
    for (_, name), pieces in groupby(_pieces(genome, source), itemgetter(0, 1)):
        if name in found.sizes:
            raise InputError(f"{genome} has several sequences called {name!r}. Keep one of them.")
        wanted = found.claim(name)
        size = 0
        for _, _, piece in pieces:
            for spans in wanted:
                found.take(spans, size, piece)
            size += len(piece)
        found.sizes[name] = size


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
                        "FASTA, and the peaks or variants as the first argument."
                    )
