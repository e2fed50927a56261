"""What users say about single inputs, by position or by name: a value for each, or a window."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from dimer.data.axes import Axes, as_column, has_named_columns, ordered_axes, shape_of
from dimer.errors import InputError, check_choice, listing
from dimer.network.layout import fits


def per_input(name: str, values: Any, axes: Axes) -> np.ndarray:
    """One value for each input, flat. A dict or Series is matched to one axis by name."""
    shape = shape_of(axes)
    if isinstance(values, Mapping | pd.Series):
        values = _along_an_axis(name, pd.Series(values), axes)
    values = as_column(values)
    if fits(values.shape, shape):
        return values.ravel()
    # Broadcasting from fewer axes would have to guess which ones are meant.
    if values.ndim == 0 or (
        values.ndim == len(shape)
        and all(given in (1, length) for given, length in zip(values.shape, shape, strict=True))
    ):
        return np.broadcast_to(values, shape).ravel()
    raise InputError(
        f"{name} has the shape {values.shape}, but one input has the shape {shape} "
        f"({', '.join(axes)}). Give one value for each input, in that order."
    )


def on_any_axis(names: pd.Index, axes: Axes) -> np.ndarray:
    """Whether each name is a coordinate of some axis."""
    return names.isin(np.concatenate([values.astype(object) for values in axes.values()]))


def _along_an_axis(name: str, series: pd.Series, axes: Axes) -> np.ndarray:
    matches = [axis for axis in axes if series.index.isin(axes[axis]).all()]
    if not matches and has_named_columns(axes):
        # Values for all genes serve a model that reads some of them.
        matches = [axis for axis in axes if pd.Index(axes[axis]).isin(series.index).all()]
    if len(matches) == 1 and series.index.is_unique:
        shape = [-1 if axis == matches[0] else 1 for axis in axes]
        return series.reindex(axes[matches[0]]).to_numpy().reshape(shape)
    if series.index.equals(pd.RangeIndex(len(series))):
        return series.to_numpy()
    odd = series.index[~on_any_axis(series.index, axes) | series.index.duplicated()]
    raise InputError(
        f"{name} must name places on one axis of X ({', '.join(axes)}), each once, but it names "
        f"{listing(odd if len(odd) else series.index)}. Correct the names, or give an array."
    )


def window(within: Any, axes: Axes) -> np.ndarray | None:
    """Whether each input is searched."""
    if within is None:
        return None
    if not isinstance(within, Mapping):
        ordered = [list(axes)[axis] for axis in ordered_axes(axes)]
        along = ordered if len(ordered) == 1 else list(axes)
        is_mask = not isinstance(within, slice | range | tuple) and np.ndim(within) > 0
        if is_mask and np.asarray(within).dtype == bool and np.size(within) > len(axes[along[0]]):
            return _some(per_input("within", within, axes), within)
        if len(along) > 1:
            raise InputError(
                f"within={within!r:.100} does not say which axis it is on. Give a dict, such as "
                f"{{{along[0]!r}: (start, stop)}}, or a boolean mask in the shape of one input."
            )
        within = {along[0]: within}
    inside = np.ones(shape_of(axes), bool)
    for name, places in within.items():
        check_choice("within", name, axes)
        shape = [-1 if axis == name else 1 for axis in axes]
        inside &= _among(axes[name], places).reshape(shape)
    return _some(inside.ravel(), within)


def _among(coordinates: np.ndarray, places: Any) -> np.ndarray:
    """Which coordinates are in a half-open span, in a mask, or in a list of any length."""
    has_numbers = coordinates.dtype.kind in "iuf"
    if has_numbers and isinstance(places, tuple) and len(places) == 2:
        places = slice(*places)
    if has_numbers and isinstance(places, slice):
        start = -np.inf if places.start is None else places.start
        stop = np.inf if places.stop is None else places.stop
        if places.step is None and isinstance(start, Real) and isinstance(stop, Real):
            return (coordinates >= start) & (coordinates < stop)
    listed = as_column(places).ravel()
    if listed.dtype == bool and len(listed) == len(coordinates):
        return listed
    if listed.dtype == bool or not pd.Index(listed).isin(coordinates).all():
        raise InputError(
            f"within got {places!r:.100} for an axis of {listing(coordinates, 4)}. Give "
            "a span as the tuple (start, stop), a boolean mask along it, or a list of coordinates."
        )
    return pd.Index(coordinates).isin(listed)


def _some(inside: np.ndarray, within: Any) -> np.ndarray:
    if not inside.any():
        raise InputError(
            f"within={within!r:.100} holds no input. Give it in the axis's own coordinates, with "
            "the start below the stop."
        )
    return inside
