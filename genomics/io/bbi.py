"""bigWig and bigBed files, through pybigtools."""

import os
import re
import struct
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from typing import IO, Any

import numpy as np

from dimer.errors import PathLike, require
from dimer.files.storage import existing_file, understanding
from dimer.genomics.windows import Window, bin_means, sequence_key, standing_for

_SIGNATURES = {0x888FFC26: "bigWig", 0x8789F2EB: "bigBed"}
_MAX_BLOCK = 2**28
_MAX_DEPTH = 64
_TEXT_A_BLOCK = 2**22
_PROBED = 50
_MOST_TILES = 10_000
_RECORD = re.compile(rb"(.{12})([^\0]*)\0", re.DOTALL)


@dataclass(frozen=True)
class _Structure:
    """A file's byte order, its chromosomes' names by number, and each block's offset and size."""

    order: str
    is_compressed: bool
    names: dict[int, bytes]
    blocks: np.ndarray


def bbi_kind(path: PathLike) -> str | None:
    """Whether the file is "bigWig" or "bigBed", whatever its suffix; None for any other."""
    with open(existing_file(path), "rb") as file:
        mark = file.read(4)
    return _SIGNATURES.get(int.from_bytes(mark, "little")) or _SIGNATURES.get(int.from_bytes(mark))


@contextmanager
def _reading(path: PathLike) -> Iterator[Any]:
    pybigtools = require("pybigtools", "bigwig")
    # Given a name, pybigtools would go by its suffix, or take it for a URL.
    with open(path, "rb") as file, understanding(path):
        try:
            yield pybigtools.open(file)
        except BaseException as error:
            # A panic in Rust arrives as a BaseException whose class cannot be imported.
            if type(error).__name__ == "PanicException":
                raise ValueError(str(error)) from error
            raise


def chromosome_sizes(path: PathLike) -> dict[str, int]:
    """The lengths that the file's header gives, once the file is known to be safe to read."""
    with open(path, "rb") as file, understanding(path):
        _structure(file)
    with _reading(path) as reader:
        return dict(reader.chroms())


def _structure(file: IO[bytes]) -> _Structure:
    """What the header and the two trees say.

    Sizes that the file cannot back are refused: pybigtools would allocate them, and abort Python.
    """
    size = os.fstat(file.fileno()).st_size
    header = file.read(56)
    order = "<" if int.from_bytes(header[:4], "little") in _SIGNATURES else ">"
    names_at, index_at, buffer_size = struct.unpack(f"{order}8xQ8xQ20xI", header)
    file.seek(names_at)
    key_size, n_names = struct.unpack(f"{order}8xI4xQ", file.read(24))
    if buffer_size > _MAX_BLOCK or max(key_size, 1) * max(n_names, 1) > size:
        raise ValueError("its header declares sizes that the file cannot hold")
    names: dict[int, bytes] = {}
    for leaf in _leaves(file, names_at + 32, order, key_size, 1, size):
        # A chromosome's number and length are two halves of the value.
        numbers = leaf["at"][:, 0].copy().view(f"{order}u4")[::2]
        names |= dict(zip(numbers.tolist(), leaf["key"].tolist(), strict=True))
    leaves = [leaf["at"] for leaf in _leaves(file, index_at + 48, order, 16, 2, size)]
    blocks = np.concatenate([np.zeros((0, 2), np.uint64), *leaves])
    if (blocks.sum(axis=1, dtype=float) > size).any() or blocks[:, 1].sum(dtype=float) > size:
        raise ValueError("its index points beyond its end")
    return _Structure(order, buffer_size > 0, names, blocks[np.argsort(blocks[:, 0])])


def _leaves(
    file: IO[bytes], root: int, order: str, key_size: int, n_values: int, budget: int
) -> Iterator[np.ndarray]:
    """The keys and 64-bit values in each leaf of the tree of chromosomes, or of data blocks."""
    nodes = [(root, 0)]
    while nodes:
        place, depth = nodes.pop()
        file.seek(place)
        is_leaf, count = struct.unpack(f"{order}BxH", file.read(4))
        # An inner node's one value is its child's place.
        width = n_values if is_leaf else 1
        item = np.dtype([("key", f"S{key_size}"), ("at", f"{order}u8", (width,))])
        # A sound tree's nodes are read once each, so together they fit in the file.
        budget -= 4 + count * item.itemsize
        if budget < 0 or depth > _MAX_DEPTH:
            raise ValueError("its index is not a tree")
        values = np.frombuffer(file.read(count * item.itemsize), item, count)
        if is_leaf:
            yield values
        else:
            nodes += [(child, depth + 1) for child in values["at"][:, 0].tolist()]


def bigwig_means(
    path: PathLike, chroms: np.ndarray, lefts: np.ndarray, window: Window
) -> np.ndarray:
    """Bin means of the windows that begin at `lefts` on the sequences with these keys."""
    means = np.zeros((len(lefts), window.n_bins), np.float32)
    width = window.width
    n_bins = window.n_bins
    awkward = np.zeros(len(lefts), bool)
    with _reading(path) as reader:
        known = {sequence_key(name): (name, size) for name, size in reader.chroms().items()}
        for key in ("m", "mt"):
            if standing_for(key, known) in known:
                known[key] = known[standing_for(key, known)]
        for row, (key, left) in enumerate(zip(chroms, lefts.tolist(), strict=True)):
            name, size = known.get(key, (None, 0))
            if left >= 0 and left + width <= size:
                # Without exact, bins come from zoom levels, which smear signal across their edges.
                means[row] = reader.values(
                    name, left, left + width, n_bins, exact=True, uncovered=0.0, fillna=None
                )
            else:
                awkward[row] = name is not None
        # pybigtools blanks a whole bin if part of it hangs over an end, or holds a stored NaN.
        for row in np.flatnonzero(awkward | np.isnan(means).any(axis=1)).tolist():
            name, size = known[chroms[row]]
            span = np.clip([lefts[row], lefts[row] + width], 0, size).tolist()
            records = np.array(list(reader.records(name, *span)), float).reshape(-1, 3)
            starts, ends, values = records[~np.isnan(records[:, 2])].T
            with np.errstate(invalid="ignore"):
                means[row] = bin_means(starts, ends, values, lefts[[row]], window)[0]
    return means


def bigwig_counts(path: PathLike, names: list[str], tile: int) -> dict[str, int]:
    """In how many stretches of this length each chromosome has signal; just 1 if all have some."""
    with _reading(path) as reader:
        if all(any(row[2] for row in islice(reader.records(name), _PROBED)) for name in names):
            return dict.fromkeys(names, 1)
        counts = {}
        sizes = reader.chroms()
        for name in names:
            bins = min(-(-sizes[name] // tile), _MOST_TILES)
            means = reader.values(name, 0, sizes[name], bins, exact=False, fillna=0)
            counts[name] = int(np.count_nonzero(means))
        return counts


def bigbed_fields(path: PathLike) -> list[str]:
    """The columns' names, from the file's autoSql declaration."""
    with _reading(path) as reader:
        return re.findall(r"(\w+)\s*;", re.sub(r'"[^"]*"', "", reader.sql()))


def bigbed_blocks(path: PathLike, size: int = _TEXT_A_BLOCK) -> Iterator[tuple[int, str]]:
    """The records as lines of BED, in pieces of about `size` bytes, each with its first's number.

    pybigtools parts a record at any space, so a name with a space, or none, would shift its values.
    """
    with open(path, "rb") as file, understanding(path):
        structure = _structure(file)
        first = 1
        length = 0
        lines = []
        for count, (offset, extent) in enumerate(structure.blocks.tolist(), 1):
            file.seek(offset)
            block = file.read(extent)
            is_whole = True
            if structure.is_compressed:
                unpacker = zlib.decompressobj()
                block = unpacker.decompress(block, _MAX_BLOCK)
                is_whole = unpacker.eof
            if not is_whole or not block.endswith(b"\0"):
                raise ValueError("a block of records is incomplete")
            heads, rests = zip(*_RECORD.findall(block), strict=True)
            places = struct.iter_unpack(f"{structure.order}III", b"".join(heads))
            lines += [
                b"%b\t%d\t%d\t%b\n" % (structure.names[chrom], start, end, rest)
                for (chrom, start, end), rest in zip(places, rests, strict=True)
            ]
            length += len(block)
            if length >= size or count == len(structure.blocks):
                yield first, b"".join(lines).decode(errors="replace").replace("\r", " ")
                first = first + len(lines)
                length = 0
                lines = []
