"""Names and coordinates for the axes of one input, and the kind of data that they imply."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from dimer.data.alphabets import WIDTHS, letter_share
from dimer.data.stores.rows import Rows, check_open, chunks
from dimer.errors import InputError, listing

Axes = dict[str, np.ndarray]

BASES = np.array(list("ACGT"), dtype=object)
# Along these axes, neighbours mean nothing.
UNORDERED = ("track", "base", "channel")
# The axes that a filter slides along. The others are its channels.
_SPATIAL = {"tracks": ("offset",), "dna": ("position",), "image": ("row", "col"), "table": ()}
# An axis of one of these names would hide a column of the result's tables.
_RESERVED = "label epsilon example group value reference baseline gate score area".split()  # noqa: SIM905


def shape_of(axes: Axes) -> tuple[int, ...]:
    """The shape of one input."""
    return tuple(len(coordinates) for coordinates in axes.values())


def kind_of(axes: Axes) -> str:
    """One of "dna", which is any sequence of letters, "tracks", "image" and "table"."""
    kinds = {"dna": {"position", "base"}, "tracks": {"track", "offset"}, "image": {"row", "col"}}
    return next((kind for kind, names in kinds.items() if names <= axes.keys()), "table")


def has_named_columns(axes: Axes) -> bool:
    """Whether the data is a table whose columns have names, such as genes, and not just numbers."""
    names = (name for column in axes.values() if column.dtype == object for name in column)
    return kind_of(axes) == "table" and any(isinstance(name, str | tuple) for name in names)


def ordered_axes(axes: Axes) -> list[int]:
    """The axes along which inputs have neighbours: those with numbers for coordinates."""
    return [
        number
        for number, (name, coordinates) in enumerate(axes.items())
        if name not in UNORDERED and coordinates.dtype.kind in "iuf" and len(coordinates) > 1
    ]


def spatial_axes(axes: Axes, *, needed: bool = False) -> list[int]:
    """The numbers of the axes that a filter slides along."""
    numbers = [list(axes).index(name) for name in _SPATIAL[kind_of(axes)]]
    if needed and not numbers:
        raise InputError(
            f"Convolutions, local filters and shifts need places, but the axes {list(axes)} are "
            "those of a table. If X has places, name them with Dataset(X, y, axes=[…]): track and "
            "offset, position and base, or row and col."
        )
    return numbers


def coordinates_of(axes: Axes, inputs: np.ndarray) -> dict[str, np.ndarray]:
    """The coordinates of flat input numbers, one column an axis."""
    places = np.unravel_index(inputs, shape_of(axes))
    return {name: axes[name][place] for name, place in zip(axes, places, strict=True)}


def make_axes(X: Rows, given: Mapping[str, Any] | Sequence[str] | None) -> Axes:
    """Checked axes for the examples X, from names, from names with coordinates, or from X alone."""
    shape = X.shape[1:]
    if given is None:
        given = _default_names(X)
    named = given if isinstance(given, Mapping) else dict.fromkeys(given)
    if isinstance(given, str) or len(named) != len(shape):
        raise InputError(
            f"axes names {listing(named)}, but one example has the shape {shape}. "
            "Give a list or dict with one distinct name for each axis after the first."
        )
    axes = {}
    for (name, coordinates), length in zip(named.items(), shape, strict=True):
        if not isinstance(name, str) or name in _RESERVED:
            raise InputError(f"An axis cannot be called {name!r}. Choose another name.")
        if coordinates is None:
            coordinates = BASES if name == "base" and length == 4 else np.arange(length)
        axes[name] = as_column(coordinates)
        if axes[name].shape != (length,):
            raise InputError(
                f"The axis {name!r} has length {length} in X, but its coordinates have the shape "
                f"{axes[name].shape}. Give one coordinate for each place along it."
            )
    return axes


def with_letters_of(axes: Axes, known: Axes | None) -> Axes:
    """A plain array's axes, with the letters of a model or result that names them."""
    if known is None or kind_of(axes) != "dna" or kind_of(known) != "dna":
        return axes
    return axes | {"base": known["base"]} if len(axes["base"]) == len(known["base"]) else axes


def one_or_several(values: Any) -> np.ndarray:
    """A single label or id, or any list of them, as a column."""
    import pandas as pd

    return as_column(list(values) if pd.api.types.is_list_like(values) else [values])


def as_column(values: Any) -> np.ndarray:
    """Labels, ids or coordinates as an array of numbers, or else of Python objects."""
    check_open(values)
    column = np.asarray(values)
    if column.dtype.kind in "biuf":
        return column
    if column.dtype.kind in "Mm":
        # NumPy would turn nanoseconds into bare integers.
        import pandas as pd

        return pd.Index(column.ravel()).to_numpy(dtype=object).reshape(column.shape)
    column = np.array(values if isinstance(values, list | tuple) else column, object)
    # h5py gives text as bytes.
    if any(issubclass(kind, bytes) for kind in set(map(type, column.flat))):
        return np.fromiter(map(_as_text, column.flat), object, column.size).reshape(column.shape)
    return column


def _as_text(value: Any) -> Any:
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else value


def _default_names(X: Rows) -> list[str]:
    shape = X.shape[1:]
    long = [axis for axis, length in enumerate(shape) if length > 1]
    names = {}
    if len(long) == 2:
        letters = _letter_axis(X, long)
        if letters is not None:
            names = {axis: "base" if axis == letters else "position" for axis in long}
        else:
            names = dict(zip(long, ("row", "col"), strict=True))
    elif len(long) == 3 and min(shape[long[0]], shape[long[2]]) <= 4:
        last = shape[long[2]] <= shape[long[0]]
        order = ("row", "col", "channel") if last else ("channel", "row", "col")
        names = dict(zip(long, order, strict=True))
    elif len(long) <= 1:
        names = {long[0] if long else 0: "feature"}
    spare = [axis for axis in range(len(shape)) if axis not in names]
    if len(spare) == 1 and "channel" not in names.values():
        names[spare[0]] = "channel"
    return [names.get(axis, f"axis_{axis}") for axis in range(len(shape))]


def _letter_axis(X: Rows, long: list[int]) -> int | None:
    """Which of two axes holds the letters, if the first examples are one-hot sequences."""
    candidates = [axis for axis in reversed(long) if X.shape[1 + axis] in WIDTHS]
    if not candidates or not len(X):
        return None
    _, sample = next(chunks(X))
    sample = sample[:256].reshape(-1, *(X.shape[1 + axis] for axis in long))
    shares = {axis: letter_share(sample if axis == long[1] else sample.mT) for axis in candidates}
    best = max(candidates, key=shares.__getitem__)
    return best if shares[best] else None
