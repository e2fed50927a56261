"""How a unit's response changes when its best stimuli are moved, scaled or turned."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from dimer.data.axes import Axes, shape_of, spatial_axes
from dimer.data.dataset import Dataset
from dimer.errors import InputError, check_choice
from dimer.network import Model
from dimer.units.responses import Units, examples, flat_pieces
from dimer.units.stimuli import strongest


class _Trial(NamedTuple):
    """One transform, by one amount."""

    name: str
    amount: float


def invariance(
    model: Model,
    X: Any,
    *,
    layer: str,
    unit: Any = None,
    transforms: Any = None,
    top: int = 10,
) -> pd.DataFrame:
    """Each unit's mean response to its own top stimuli, as they are distorted.

    Parameters
    ----------
    model : Model
    X : array or Dataset, shape (examples, ...)
        Images, tracks or DNA, among which the top stimuli are sought.
    layer : str
    unit : int or list of int, optional
        By default the whole layer.
    transforms : str, list of str, or dict of str to amounts, optional
        For images, "shift_row" and "shift_col" (pixels), "scale" (a factor) and "rotation"
        (degrees, anticlockwise). For tracks and DNA, "shift" (bases, downstream). By default all,
        over a range that suits the input. Values are interpolated, and zeros come in at the edge.
    top : int
        The number of stimuli for each unit.

    Returns
    -------
    DataFrame
        ``unit``, ``transform``, ``amount``, ``activation``, and ``relative``: the activation over
        that of the undistorted stimuli, where that is positive.

    Examples
    --------
    >>> from dimer.network import Builder
    >>> build = Builder((1, 4))
    >>> model = Model(build.graph(build.dense("input", [[0], [4], [1], [0]], name="site")))
    >>> peak = Dataset([[[0, 1, 0, 0]]], axes={"track": ["a"], "offset": [0, 50, 100, 150]})
    >>> invariance(model, peak, layer="site", transforms={"shift": [-50, 0, 50]}).relative.tolist()
    [0.0, 1.0, 0.25]
    """
    data = examples(X, model=model)
    units = Units(model, layer, unit, data)
    trials = _trials(transforms, data.axes)
    rows, original = strongest(units, data, top)
    needed, places = np.unique(rows.ravel(), return_inverse=True)
    stimuli = data[needed]
    places = places.reshape(rows.shape)
    curves = np.stack([_response(units, stimuli, places, trial) for trial in trials], axis=1)
    original = original.mean(axis=1, keepdims=True, dtype=float)
    names = [trial.name for trial in trials]
    amounts = [trial.amount for trial in trials]
    return pd.DataFrame(
        {
            "unit": units.numbers.repeat(len(trials)),
            "transform": np.tile(names, len(curves)),
            "amount": np.tile(amounts, len(curves)),
            "activation": curves.ravel(),
            "relative": (curves / np.where(original > 0, original, np.nan)).ravel(),
        }
    )


def _response(units: Units, stimuli: Dataset, places: np.ndarray, trial: _Trial) -> np.ndarray:
    """Each unit's mean activation on its own rows, `places`, of the distorted stimuli."""
    matrix = distortion(stimuli.axes, trial.name, trial.amount)
    total = np.zeros(len(places))
    for piece, x in flat_pieces(stimuli, units.width):
        values = units.respond(np.ascontiguousarray(x @ matrix.astype(x.dtype).T))
        own, rank = np.nonzero((places >= piece.start) & (places < piece.stop))
        picked = values[places[own, rank] - piece.start, units.numbers[own]]
        total += np.bincount(own, picked, minlength=len(total))
    return total / places.shape[1]


def _trials(transforms: Any, axes: Axes) -> list[_Trial]:
    usual = _usual_amounts(axes)
    transforms = usual if transforms is None else transforms
    trials = []
    if not isinstance(transforms, Mapping | list | tuple):
        transforms = [transforms]
    for name in transforms:
        check_choice("transforms", name, usual)
        given = transforms[name] if isinstance(transforms, Mapping) else usual[name]
        amounts = np.asarray(pd.to_numeric(np.ravel(given), errors="coerce"), float)
        if not np.isfinite(amounts).all() or (name == "scale" and (amounts <= 0).any()):
            raise InputError(f"The amounts of {name}, {given!r}, must be finite; scales above 0.")
        trials += [_Trial(name, amount) for amount in amounts.tolist()]
    if not trials:
        raise InputError("transforms is empty. Leave it out for all that suit the data.")
    return trials


def _usual_amounts(axes: Axes) -> dict[str, np.ndarray]:
    lengths = [shape_of(axes)[axis] for axis in spatial_axes(axes, needed=True)]
    nine = np.arange(-4, 5)
    shifts = [nine * max(1, round(length / 16)) for length in lengths]
    if len(lengths) == 1:
        return {"shift": shifts[0] * abs(_spacing(axes))}
    scales = 2 ** (nine / 5)
    angles = nine * 15
    return {"shift_row": shifts[0], "shift_col": shifts[1], "scale": scales, "rotation": angles}


def _spacing(axes: Axes) -> float:
    """The distance between neighbouring bins."""
    coordinates = list(axes.values())[spatial_axes(axes)[0]]
    numbered = coordinates.dtype.kind in "iuf" and len(coordinates) > 1
    return float(np.median(np.diff(coordinates.astype(float)))) if numbered else 1.0


def distortion(axes: Axes, name: str, amount: float) -> Any:
    """The sparse matrix that distorts a flat input, by linear interpolation."""
    from scipy.sparse import csr_array

    shape = shape_of(axes)
    spatial = spatial_axes(axes)
    grid = np.indices(shape).reshape(len(shape), -1)
    ends = np.array(shape)[spatial, None] - 1
    # Where each place of the result comes from, measured from the centre.
    source = grid[spatial] - ends / 2
    if name == "rotation":
        cos = math.cos(math.radians(amount))
        sin = math.sin(math.radians(amount))
        source = np.array([[cos, sin], [-sin, cos]]) @ source
    elif name == "scale":
        source /= amount
    elif name == "shift":
        source[0] -= amount / _spacing(axes)
    elif name == "shift_row":
        source[0] -= amount
    else:
        source[1] -= amount
    source = np.clip(source + ends / 2, -1, ends + 1)
    matrix = csr_array((grid.shape[1],) * 2)
    for corner in np.ndindex((2,) * len(spatial)):
        near = np.floor(source).astype(int) + np.array(corner)[:, None]
        grid[spatial] = near
        weight = (1 - np.abs(source - near)).prod(axis=0)
        rows = np.flatnonzero(((near >= 0) & (near <= ends)).all(axis=0))
        columns = np.ravel_multi_index(tuple(grid[:, rows]), shape)
        matrix += csr_array((weight[rows], (rows, columns)), shape=matrix.shape)
    return matrix
