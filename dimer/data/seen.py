"""Which examples shaped a model or a feature, as far as their ids or values show it."""

from collections.abc import Iterable
from hashlib import blake2b
from typing import Any

import numpy as np

from dimer.data.dataset import Dataset
from dimer.data.stores.rows import chunks


def fingerprints(ids: Iterable[Any]) -> np.ndarray:
    """Eight bytes for each id. Model files hold these, so the hash must never change."""
    words = (str(name).encode(errors="replace") for name in ids)
    return np.frombuffer(b"".join(blake2b(word, digest_size=8).digest() for word in words), "<u8")


def checksums(data: Dataset) -> np.ndarray:
    """Eight bytes for each example's values, as float32. Result files hold these too."""
    weights = fingerprints(range(int(np.prod(data.X.shape[1:]))))
    sums = np.empty(len(data), np.uint64)
    for place, values in chunks(data.X):
        with np.errstate(over="ignore"):
            bits = np.ascontiguousarray(values, np.float32).view(np.uint32)
        sums[place] = np.einsum("nd,d->n", bits.reshape(len(bits), -1), weights)
    return sums


def has_row_numbers(data: Dataset) -> bool:
    """Whether the ids may be mere places in an array, which those of any other array share."""
    if data.ids.dtype.kind not in "iu":
        return False
    return data.whole_mean is not None or np.array_equal(data.ids, np.arange(len(data)))


def source_mean(data: Dataset) -> np.ndarray | None:
    """The mean of the array that these examples are, or are rows of. It tells arrays apart."""
    return data[:0].whole_mean


def record(data: Dataset, *others: Dataset) -> np.ndarray:
    """The fingerprints of these examples, and of the array whose rows the ids of `data` number."""
    named = [other for other in others if not has_row_numbers(other)]
    prints = [fingerprints(part.ids) for part in (data, *named)]
    return np.unique(np.concatenate(prints + [_source(data)] * has_row_numbers(data)))


def recorded(seen: np.ndarray | None, data: Dataset) -> np.ndarray:
    """Which examples a `record` is shown to hold."""
    if seen is None or (has_row_numbers(data) and not np.isin(_source(data), seen).any()):
        return np.zeros(len(data), bool)
    return np.isin(fingerprints(data.ids), seen)


def _source(data: Dataset) -> np.ndarray:
    mean = source_mean(data)
    return fingerprints([] if mean is None else [f"rows of {np.square(mean).sum():.9g}"])
