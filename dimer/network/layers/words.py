"""A motif scan's convolution of one-hot DNA, looked up a word at a time.

A few bases can spell only so many words, so what each word adds to every filter is worked out once.
A window of 15 bases then takes three look-ups, in the place of 60 multiply-adds.
"""

from functools import cached_property

import numpy as np

from dimer.network.layers.windows import Windows

# Four bases, and the blank of N and of padding.
_BASES = 4
_LETTERS = 5
# Shorter words save nothing, and the tables must stay in a core's cache.
_SIZES = (3, 4, 5)
_TABLE_VALUES = 2**17


class Words:
    """The words in a convolution's windows, and the filters' scores for them."""

    def __init__(self, windows: Windows, kernel: np.ndarray) -> None:
        self._windows = windows
        self._kernel = kernel
        width, channels, filters = kernel.shape
        suits = channels == _BASES and windows.dilation == (1,)
        fitting = (n for n in _SIZES if _BASES**n * width / n * filters <= _TABLE_VALUES)
        self._size = max(fitting, default=0) if suits else 0

    def readable(self, x: np.ndarray) -> np.ndarray:
        """Which examples can be looked up: those with a single 1 or nothing at each place."""
        if not self._size:
            return np.zeros(len(x), bool)
        ones = _flags(x == 1)
        nonzero = _flags(x != 0)
        not_zero_or_one = ones ^ nonzero
        several_ones = ones & (ones - 1)
        return ~(not_zero_or_one | several_ones).any(axis=1)

    def scores(self, x: np.ndarray) -> np.ndarray:
        """The convolution of readable examples, (places, n, filters)."""
        windows = self._windows
        size = self._size
        letters = np.zeros((len(x), windows.padded[0] + size), np.float32)
        # The product's top byte is 1 for the first base, and so on to 4.
        letters[windows.inside] = _flags(x == 1) * np.uint32(0x01020304) >> 24
        numbers = np.convolve(letters.ravel(), _LETTERS ** np.arange(size, dtype=np.float32))
        words = numbers[size - 1 :].astype(np.intp).reshape(letters.shape)

        def looked_up(number: int) -> np.ndarray:
            chosen = words[:, number * size :: windows.strides[0]][:, : windows.output[0]]
            return self._tables[number].take(chosen.T, axis=0)

        total = looked_up(0)
        for number in range(1, len(self._tables)):
            total += looked_up(number)
        return total

    @cached_property
    def _tables(self) -> list[np.ndarray]:
        """For each word of a window, its scores (spellings, filters)."""
        lettered = np.pad(self._kernel, ((0, -len(self._kernel) % self._size), (1, 0), (0, 0)))
        tables = []
        for word in np.split(lettered, len(lettered) // self._size):
            table, *others = word
            for letters in others:
                table = (table[:, None] + letters).reshape(-1, letters.shape[1])
            tables.append(np.ascontiguousarray(table))
        return tables


def _flags(channels: np.ndarray) -> np.ndarray:
    """Each place's four truth values as the bytes of one integer."""
    return np.ascontiguousarray(channels).view("<u4")[..., 0]
