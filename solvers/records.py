"""Named tuples of arrays that share their first axis, handled as one."""

from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np

Arrays = TypeVar("Arrays", bound=tuple[Any, ...])


def put(whole: tuple[np.ndarray, ...], rows: np.ndarray, part: tuple[np.ndarray, ...]) -> None:
    """Write each array of `part` into these rows of its fellow in `whole`."""
    for target, values in zip(whole, part, strict=True):
        target[rows] = values


def pick(whole: Arrays, rows: np.ndarray | slice | int) -> Arrays:
    """These rows of each array of a named tuple."""
    return type(whole)(*(values[rows] for values in whole))


def stack(parts: Sequence[Arrays]) -> Arrays:
    """Named tuples of arrays, joined along their rows."""
    if len(parts) == 1:
        return parts[0]
    return type(parts[0])(*map(np.concatenate, zip(*parts, strict=True)))
