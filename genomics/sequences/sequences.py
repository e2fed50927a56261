"""DNA or protein from FASTA files, strings or peaks, as one-hot datasets."""

import os
import re
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from dimer.data.alphabets import AMINO_ACIDS
from dimer.data.axes import BASES
from dimer.data.dataset import Dataset
from dimer.data.labels import is_continuous
from dimer.data.stores.letters import ONE_HOT
from dimer.errors import InputError, PathLike, check_count, listing
from dimer.files import text
from dimer.files.storage import MAX_ARRAY_BYTES
from dimer.genomics.io.schemas import IntervalSchema
from dimer.genomics.names import numbered
from dimer.genomics.sequences.genome import windows_of
from dimer.genomics.sequences.headers import places_of
from dimer.genomics.sequences.peak_names import as_peak_table, is_peak_name
from dimer.genomics.tracks.sites import read_peaks
from dimer.problem.shuffling import shuffles

_INTERVAL = re.compile(r"^\S+[\s,;]+\d+[\s,;]+\d+")
PEAK = "peak"
SHUFFLED = "shuffled"
_SHUFFLED_AT_ONCE = 2**19


class _Coding(NamedTuple):
    """How letters become one-hot rows."""

    kind: str  # "DNA" or "protein"
    columns: np.ndarray  # the letter of each column
    rows: np.ndarray  # (256, columns): the row of each ASCII code
    unknown: str  # the letter that pads
    foreign: re.Pattern[str]  # finds a character that no sequence of this kind has


_DNA = _Coding("DNA", BASES, ONE_HOT, "N", re.compile("[^ACGTUNRYSWKMBDHVacgtunryswkmbdhv]"))


def read_sequences(
    source: Any,
    labels: Any = None,
    *,
    genome: PathLike | None = None,
    length: int | None = None,
    alphabet: str = "dna",
    negatives: int = 0,
    one_based: bool | None = None,
    schema: IntervalSchema | str | None = None,
    seed: int = 0,
) -> Dataset:
    """One-hot encode DNA or protein as it is given, or DNA cut from a genome around peaks.

    Parameters
    ----------
    source : path, list or Series of str, or dict of label to either
        A FASTA file (or one sequence a line), plain or gzipped, or the sequences themselves.
        Case is ignored, U is T, and N and the other IUPAC codes are all zeros. With `genome`,
        peaks: a file such as BED or narrowPeak, a DataFrame, or names such as ``chr1:100-200``.
    labels : array or Series, shape (sequences,), optional
        A Series is joined to the names of the sequences or peaks.
    genome : path, optional
        A FASTA file, plain or compressed. Each sequence is centred on its peak's summit, or on its
        middle where it has none, and is read on the peak's strand.
    length : int, optional
        Crop each sequence around its centre, or pad it with N, to this length; for peaks, the
        bases to cut. Without it, the lengths must be equal.
    alphabet : str
        "dna"; "protein", for the columns ACDEFGHIKLMNPQRSTVWY; or the amino acids in the order of
        the network's columns. In protein, X pads, a letter without a column (such as X, B or U)
        is all zeros, and a final ``*`` is dropped.
    negatives : int
        Add this many shuffles of each sequence, which keep its dinucleotides, with the label
        ``shuffled``. Sequences without labels get the label ``peak``.
    one_based : bool, optional
        Whether a table of peaks counts from 1, where its layout does not show it.
    schema : str or IntervalSchema, optional
        The peaks' layout, such as "narrowPeak", or a record as `read_schema` gives it.
    seed : int
        For the shuffles.

    Returns
    -------
    Dataset
        X has the shape (sequences, positions, letters), for DNA in ACGT order. Ids are names; a
        repeated one gets ``#2``, ``#3``. For peaks, and where every header gives a place such as
        ``chr1:100-200(-)``, ``info`` has the ``chrom``, ``start``, ``end`` and ``strand`` of X.
        ``dropped`` lists the peaks off an end, on an unknown chromosome, or in a run of N.
        ``attrs["rna"]`` is true where the sequences have U and no T.

    Examples
    --------
    >>> read_sequences(["ACgtN", "TTTTT"], ["bound", "free"]).X[0].argmax(axis=1)[:4]
    array([0, 1, 2, 3])
    >>> _ = Path("genome.fa").write_text(">1\\nTTGACCGATAAGGCATCCTA\\n")
    >>> peaks = pd.DataFrame({"chrom": ["chr1"], "start": [6], "end": [12]})
    >>> data = read_sequences(peaks, genome="genome.fa", length=10, negatives=1)
    >>> data.y.tolist(), data.info.to_numpy()[0].tolist()
    (['peak', 'shuffled'], ['chr1', 4, 14, '+'])
    """
    negatives = int(negatives) if isinstance(negatives, bool) else negatives
    check_count("negatives", negatives, 0)
    check_count("seed", seed, 0)
    if genome is None and (one_based is not None or schema is not None):
        raise InputError("schema= or one_based= is for peaks, which need genome= too.")
    coding = _coding_of(alphabet)
    if genome is not None and coding is not _DNA:
        raise InputError(f"genome= gives DNA, and alphabet={alphabet!r} does not. Leave one out.")

    def read(part: Any) -> Any:
        if genome is None:
            return _records(part, coding)
        return read_peaks(as_peak_table(part), one_based=one_based, schema=schema)

    if isinstance(source, Mapping):
        if labels is not None or not source:
            raise InputError("Give a dict of label to sequences, or labels=, but not both.")
        parts = [read(part) for part in source.values()]
        labels = [
            label for label, part in zip(source, parts, strict=True) for _ in range(len(part))
        ]
        rows = pd.concat(parts)
    else:
        rows = read(source)
    if isinstance(labels, Mapping):
        labels = pd.Series(labels)
    if genome is None:
        data = _from_records(rows, labels, length, isinstance(source, pd.Series), coding)
    else:
        by_row = isinstance(source, pd.DataFrame | pd.Series) and isinstance(labels, pd.Series)
        if by_row and labels.index.equals(source.index):
            labels = labels.to_numpy()
        data = _from_peaks(rows, labels, genome, length)
    return with_shuffles(data, negatives, seed) if negatives else data


def _coding_of(alphabet: Any) -> _Coding:
    name = str(alphabet).upper()
    if name == "DNA":
        return _DNA
    letters = AMINO_ACIDS if name == "PROTEIN" else name
    if not set(letters) >= set(AMINO_ACIDS) or len(set(letters)) < len(letters):
        raise InputError(
            f"alphabet={alphabet!r:.60} is not known. Give 'dna', 'protein', or a letter for each "
            "of the network's columns, with every amino acid once."
        )
    characters = [chr(code).upper() for code in range(256)]
    rows = np.equal.outer(np.array(characters), list(letters)).astype(np.float32)
    foreign = re.compile(f"[^A-Za-z{re.escape(letters)}]")
    return _Coding("protein", np.array(list(letters), object), rows, "X", foreign)


def _encoded(
    sequences: Iterable[str], length: int, labels: Any, coding: _Coding, **columns: Any
) -> Dataset:
    X = coding.rows[np.frombuffer("".join(sequences).encode(), np.uint8).reshape(-1, length)]
    return Dataset(X, labels, axes={"position": None, "base": coding.columns}, **columns)


def _from_records(
    records: pd.Series, labels: Any, length: int | None, indexed: bool, coding: _Coding
) -> Dataset:
    sequences = records.tolist()
    named = records.index.dtype.kind not in "iu"
    sizes = np.array([len(sequence) for sequence in sequences])
    length = _common_length(sizes, records.index, length, coding)
    pad = coding.unknown
    shifts = (sizes - length) // 2
    fitted = (
        (pad * -shift + sequence[max(shift, 0) :])[:length].ljust(length, pad)
        for sequence, shift in zip(sequences, shifts.tolist(), strict=True)
    )
    # A list has no ids, so that a Series of labels is taken in order, whatever its index.
    ids = records.index if indexed and records.index.is_unique else None
    if named and not indexed:
        ids = numbered([(str(header).split() or ["unnamed"])[0] for header in records.index])
    info = _places(records.index, sizes, shifts, length) if named and coding is _DNA else None
    attrs = {"rna": True} if coding is _DNA and _is_rna(sequences) else None
    return _encoded(fitted, length, labels, coding, ids=ids, info=info, attrs=attrs)


def _is_rna(sequences: list[str]) -> bool:
    if any("T" in sequence or "t" in sequence for sequence in sequences):
        return False
    return any("U" in sequence or "u" in sequence for sequence in sequences)


def _from_peaks(peaks: pd.DataFrame, labels: Any, genome: PathLike, length: int | None) -> Dataset:
    widths = peaks["width"]
    # Summits have a width of 1, which nobody wants as a length.
    if length is None and not 1 < widths.min() == widths.max():
        raise InputError(
            f"The peaks are {widths.min():,} to {widths.max():,} bases wide. Pass length= with the "
            "number of bases to cut around each, which is the network's input."
        )
    length = _checked_length(int(widths.min()) if length is None else length, len(peaks))
    peaks = peaks.set_axis(pd.Index(numbered(peaks.index), dtype=object))
    table = windows_of(peaks, genome, length)
    found = (table["reason"] == "").to_numpy()
    if labels is not None and not isinstance(labels, pd.Series):
        # Labels in order count the peaks that are left out.
        labels = pd.Series(Dataset(np.zeros((len(peaks), 1)), labels).y, peaks.index)
    sequences = _checked(table["sequence"][found], str(genome), _DNA)
    dropped = pd.DataFrame({"name": table.index[~found], "reason": table["reason"].values[~found]})
    info = table.loc[found, ["chrom", "start", "end", "strand"]]
    return _encoded(sequences, length, labels, _DNA, ids=info.index, info=info, dropped=dropped)


def with_shuffles(data: Dataset, count: int, seed: int = 0) -> Dataset:
    """The data, and then `count` shuffles of each of its sequences."""
    check_count("negatives", count)
    if data.kind != "dna" or list(data.axes) != ["position", "base"] or data.X.shape[2] != 4:
        raise InputError("negatives= is for DNA, with the axes position and base. Leave it out.")
    if is_continuous(data.y):
        raise InputError("negatives= adds a class, and these labels are numbers. Leave one out.")
    X = np.asarray(data.X)
    size = len(data)
    length = data.X.shape[1]
    _checked_length(length, size * (1 + count))
    stacked = np.empty((1 + count, *X.shape), X.dtype)
    stacked[0] = X
    places = shuffles.Places.of(data.axes)
    # `extract` counts its shuffles from 0 upward, and must not confirm on those that a net learnt.
    numbers = -1 - np.arange(count)[None]
    step = max(1, _SHUFFLED_AT_ONCE // (length * count))
    for first in range(0, size, step):
        part = X[first : first + step]
        deck = shuffles.deck_of(part.reshape(len(part), -1), places, seed)
        orders = shuffles.orders(deck, numbers, deck.spelled).swapaxes(0, 1)
        stacked[1:, first : first + step] = part[np.arange(len(part))[:, None], orders]
    labels = [PEAK] * size if data.y is None else data.y.tolist()
    ids = [*map(str, data.ids), *(f"{name}:{SHUFFLED}" for name in data.ids.tolist() * count)]
    info = data.info
    if info is not None:
        # A shuffle has no place, but keeps its chromosome, so as to be held out with its peak.
        info = pd.concat([info, *[info.assign(start=-1, end=-1)] * count])
    y = labels + [SHUFFLED] * (size * count)
    return data.replace(X=stacked.reshape(-1, length, 4), y=y, ids=numbered(ids), info=info)


def _records(source: Any, coding: _Coding) -> pd.Series:
    """Checked sequences, indexed by their headers if they have any."""
    if (
        isinstance(source, str)
        and source
        and not (coding.foreign.search(source) or os.path.exists(source))
    ):
        raise InputError(f"{source[:20]!r} is not a file. For one sequence, pass [sequence].")
    if isinstance(source, str | os.PathLike):
        records = _fasta(source)
        name = str(source)
    elif isinstance(source, pd.Series):
        records = source
        name = "The Series"
    elif np.iterable(source) and not isinstance(source, pd.DataFrame | bytes):
        records = pd.Series(list(source), dtype=object)
        name = "The list"
    else:
        raise InputError(
            f"Expected a FASTA file or a list of str, not a {type(source).__name__}. A table of "
            "peaks needs genome=."
        )
    if coding is not _DNA:
        records = records.replace(r"\*$", "", regex=True)
    return _checked(records, name, coding)


def _checked(records: pd.Series, name: str, coding: _Coding) -> pd.Series:
    if records.empty:
        raise InputError(f"{name} holds no sequences.")
    for key, sequence in records.items():
        if not isinstance(sequence, str) or not sequence:
            raise InputError(f"{name}: the sequence {key!r} is empty or not text. Leave it out.")
        if wrong := coding.foreign.search(sequence):
            if is_peak_name(sequence):
                raise InputError(
                    f"{name} holds places, such as {sequence!r}, and not sequences. To cut those "
                    "from a genome, pass genome= with its FASTA file."
                )
            other = (
                " For protein, pass alphabet='protein'." if wrong[0].upper() in AMINO_ACIDS else ""
            )
            raise InputError(
                f"{name}: the sequence {key!r} has {wrong[0]!r} at position {wrong.start()}, which "
                f"is not {coding.kind}. Give FASTA, with unknown letters as {coding.unknown} and "
                f"no alignment gaps.{other}"
            )
    return records


def _fasta(path: PathLike) -> pd.Series:
    headers: list[str] = []
    pieces: list[list[str]] = []
    bare: list[str] = []
    for number, line in text.lines(path):
        line = line.strip()
        if not headers and _INTERVAL.match(line):
            raise InputError(
                f"{path} holds places, as on line {number}, and not sequences. To cut those from a "
                "genome, pass genome= with its FASTA file."
            )
        if line[0] == ">":
            if bare:
                raise InputError(
                    f"{path} has text above its first header, on line {number}. Remove it, or "
                    "give it a header that begins with '>'."
                )
            headers.append(line[1:].strip())
            pieces.append([])
        elif line[0] not in ";#":
            (pieces[-1] if pieces else bare).append("".join(line.split()))
    return pd.Series(bare or ["".join(p) for p in pieces], index=headers or None, dtype=object)


def _common_length(sizes: np.ndarray, names: pd.Index, length: int | None, coding: _Coding) -> int:
    if length is None and sizes.min() < sizes.max():
        short = listing(names[[sizes.argmin()]])
        long = listing(names[[sizes.argmax()]])
        raise InputError(
            f"The sequences differ in length, from {sizes.min():,} ({short}) to {sizes.max():,} "
            f"({long}), and a network takes one length. Pass length={sizes.min()} to crop each "
            f"around its centre; a larger one pads with {coding.unknown}."
        )
    return _checked_length(int(sizes[0]) if length is None else length, len(sizes), coding)


def _checked_length(length: int, count: int, coding: _Coding = _DNA) -> int:
    check_count("length", length)
    if count * int(length) * coding.rows[0].nbytes > MAX_ARRAY_BYTES:
        raise InputError(
            f"{count:,} sequences of {length:,} letters pass dimer's limit of "
            f"{MAX_ARRAY_BYTES // 2**30} GiB. Read fewer at once, or pass a smaller length=."
        )
    return int(length)


def _places(
    headers: pd.Index, sizes: np.ndarray, shifts: np.ndarray, length: int
) -> pd.DataFrame | None:
    """Where each row of X lies, once it is cropped or padded, if every header gives a place."""
    places = places_of(headers, sizes)
    if places is None:
        return None
    minus = places["strand"] == "-"
    start = np.where(minus, places["end"] - shifts - length, places["start"] + shifts)
    return places.assign(start=start, end=start + length)
