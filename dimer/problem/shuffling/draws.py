"""Random numbers that are a function of a key and a count, the same in NumPy and on any device.

A generator's numbers depend on how many were drawn before, and so on the other sequences in a
batch. These do not: each sequence has a key, and its k-th shuffle is a hash of that key and k.
"""

import hashlib

import numpy as np

from dimer.network.backend import Array

# SplitMix64's constants, as signed integers, since torch has little arithmetic on unsigned ones.
_STRIDE, _FIRST, _SECOND = (
    number - 2**64 for number in (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB)
)


def keys_of(rows: np.ndarray, seed: int) -> np.ndarray:
    """A key (n,) for each of n inputs, from the seed and that input's values alone."""
    # Adding zero turns −0 into 0.
    values = np.ascontiguousarray(rows, "<f4") + np.float32(0)
    digests = (hashlib.sha256(b"%d:%b" % (seed, row.tobytes())).digest()[:8] for row in values)
    return np.frombuffer(b"".join(digests), "<i8").astype(np.int64)


def branch(keys: Array, counts: Array | int) -> Array:
    """A new int64 key for each key and count, which broadcast. Its high bits are the best."""
    mixed = keys + counts
    mixed *= _STRIDE
    for shift, factor in ((32, _FIRST), (29, _SECOND)):
        mixed ^= mixed >> shift
        mixed *= factor
    return mixed


def integers(keys: Array, counts: Array | int, bits: int) -> Array:
    """Integers drawn evenly from 0 to 2**bits − 1, for each key and count."""
    drawn = branch(keys, counts)
    drawn >>= 64 - bits
    drawn &= 2**bits - 1
    return drawn
