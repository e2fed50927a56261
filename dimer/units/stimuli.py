"""What excites a unit: the best examples, the best of all inputs, and the least that is enough."""

import math
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from dimer.data.dataset import Dataset
from dimer.errors import InputError, check_count, check_number, listing, warn
from dimer.network import ACTIVATIONS, Builder, Model, is_monotone
from dimer.units.responses import Units, examples, to_sphere

_SMALLEST_STEP = 1e-4
_LARGEST_STEP = 1e6
_CANDIDATES = 16
_RELU = {"function": "relu", **ACTIVATIONS["relu"].defaults}


def top_stimuli(
    model: Model, X: Any, y: Any = None, *, layer: str, unit: Any = None, top: int = 10
) -> pd.DataFrame:
    """The `top` examples that each unit responds to most.

    Parameters
    ----------
    model : Model
    X : array, DataFrame or Dataset, shape (examples, ...)
    y : array, shape (examples,), optional
        Labels, to list beside the examples.
    layer : str
        One of ``model.layer_names``.
    unit : int or list of int, optional
        By default the whole layer.
    top : int
        The number of examples for each unit.

    Returns
    -------
    DataFrame
        ``unit``, ``rank`` (from 1), ``example`` (its id), ``activation`` and, with y, ``label``.

    Examples
    --------
    >>> build = Builder((2,))
    >>> model = Model(build.graph(build.dense("input", [[1], [-1]], name="gap")))
    >>> top_stimuli(model, [[0, 1], [5, 2], [2, 1]], layer="gap", top=2)
       unit  rank  example  activation
    0     0     1        1         3.0
    1     0     2        2         1.0
    """
    data = examples(X, y, model)
    units = Units(model, layer, unit, data)
    rows, values = strongest(units, data, top)
    table = {
        "unit": units.numbers.repeat(rows.shape[1]),
        "rank": np.tile(np.arange(rows.shape[1]) + 1, len(rows)),
        "example": data.ids[rows.ravel()],
        "activation": values.ravel(),
    }
    if data.y is not None:
        table["label"] = data.y[rows.ravel()]
    return pd.DataFrame(table)


def strongest(units: Units, data: Dataset, top: int) -> tuple[np.ndarray, np.ndarray]:
    """Each unit's best row numbers and their activations, both (units, top), best first."""
    check_count("top", top)
    top = min(top, len(data))
    rows = []
    activations = []
    for values in units.activations(data):
        best = np.sort((-values).argpartition(top - 1, axis=1)[:, :top], axis=1)
        order = (-np.take_along_axis(values, best, axis=1)).argsort(axis=1, kind="stable")
        rows.append(np.take_along_axis(best, order, axis=1))
        activations.append(np.take_along_axis(values, rows[-1], axis=1))
    return np.concatenate(rows), np.concatenate(activations)


def optimal_stimulus(
    model: Model,
    *,
    layer: str,
    unit: Any = None,
    radius: float = 1.0,
    starts: int = 2,
    steps: int = 100,
    seed: int = 0,
) -> np.ndarray:
    """The input of a given Euclidean length that excites a unit most.

    It is found by gradient ascent on the sphere, so beyond one linear layer it is a local best.

    Parameters
    ----------
    model : Model
    layer : str
    unit : int or list of int, optional
        By default the whole layer.
    radius : float
        The input's length, in the data's units. Deep units may need that of a real example.
    starts, steps : int
        The random starts for each unit, and the most steps from each.
    seed : int

    Returns
    -------
    array
        Of the model's input shape for one unit, and (units, *input shape) for several.

    Examples
    --------
    >>> build = Builder((2,))
    >>> model = Model(build.graph(build.dense("input", [[3], [-4]], name="unit")))
    >>> optimal_stimulus(model, layer="unit", unit=0).round(3)
    array([ 0.6, -0.8])
    """
    check_number("radius", radius, positive=True)
    check_count("starts", starts)
    check_count("steps", steps)
    check_count("seed", seed, 0)
    units = Units(model, layer, unit)
    radius = float(radius)
    # A ReLU or sigmoid has the same best input as what it is given, but flat parts on the way.
    graph = model.until(layer)
    for last in graph.layers[:0:-1]:
        if last.kind != "activation" or not is_monotone(last):
            break
        graph = graph.until(last.inputs[0])
    net = Model(graph, head="regression")
    # Each unit starts from its best among the same random points, where it is seldom silent.
    shape = (_CANDIDATES * starts, math.prod(model.input_shape))
    points = to_sphere(np.random.default_rng(seed).standard_normal(shape, np.float32), radius)
    merits = net.forward(points, graph.output)
    found = []
    flat = []
    size = max(1, net.batch_size // (4 * starts))
    for group in np.split(units.numbers, range(size, len(units.numbers), size)):
        x = points[(-merits[:, group]).argsort(axis=0)[:starts].T.ravel()]
        value, moved = _ascend(net, graph.output, group.repeat(starts), x, radius, steps)
        best = value.reshape(-1, starts).argmax(axis=1)
        found.append(x[np.arange(len(group)) * starts + best])
        flat += group[~moved.reshape(-1, starts).any(axis=1)].tolist()
    if flat:
        warn(
            f"The units {listing(flat)} of {layer!r} have no gradient at any start, so their "
            "stimuli are noise. Raise radius towards the length of a real example, or starts."
        )
    leading = np.shape(units.numbers if unit is None else unit)
    stimuli = to_sphere(np.concatenate(found).astype(float), radius)
    return stimuli.reshape(*leading, *model.input_shape)


def _ascend(
    net: Model, layer: str, units: np.ndarray, x: np.ndarray, radius: float, steps: int
) -> tuple[np.ndarray, np.ndarray]:
    """Raise unit i at row i of x, in place. Gives the activations, and which had a gradient."""

    def probe(points: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        values, pullback = net.linearize(points, layer)
        own = np.arange(len(rows)), units[rows]
        pick = np.zeros_like(values)
        pick[own] = 1
        return values[own], to_sphere(pullback(pick), radius)

    value, direction = probe(x, np.arange(len(x)))
    moved = np.abs(direction).max(axis=1) > 0
    # A long step lands on the gradient's own direction, which is the answer for a linear unit.
    step = np.where(moved, _LARGEST_STEP, 0).astype(x.dtype)
    for _ in range(steps):
        unsettled = np.abs(direction - x).max(axis=1) > 1e-6 * radius
        rows = np.flatnonzero((step > _SMALLEST_STEP) & unsettled)
        if not len(rows):
            break
        trial = to_sphere(x[rows] + step[rows, None] * direction[rows], radius)
        reached, onward = probe(trial, rows)
        rose = reached > value[rows]
        kept = rows[rose]
        x[kept] = trial[rose]
        value[kept] = reached[rose]
        direction[kept] = onward[rose]
        step[kept] = np.minimum(2 * step[kept], _LARGEST_STEP)
        step[rows[~rose]] = np.minimum(step[rows[~rose]], 2) / 4
    return value, moved


def unit_model(
    model: Model, *, layer: str, unit: int, threshold: float, scale: float = 1.0
) -> Model:
    """A classifier whose classes are "off" and "on": whether one unit is above a threshold.

    It is an ordinary model, cut at the unit, so `dimer.extract` finds the least input that turns
    the unit on. The logit of "on" is ``(activation − threshold) / scale``; under a ReLU it goes on
    falling below zero, which gives the search a gradient and changes no label.

    Parameters
    ----------
    model : Model
    layer : str
        One of ``model.layer_names``.
    unit : int
        Its place in the layer's flattened output.
    threshold : float
        The activation above which the unit is on, such as one from `selectivity`.
    scale : float
        The rise in activation that raises the logit of "on" by 1.

    Returns
    -------
    Model

    Examples
    --------
    >>> build = Builder((2,))
    >>> model = Model(build.graph(build.dense("input", np.eye(2), name="copy")))
    >>> view = unit_model(model, layer="copy", unit=1, threshold=0.5)
    >>> view.classify([[9, 0], [0, 1]]).tolist()
    ['off', 'on']
    """
    check_count("unit", unit, 0)
    check_number("scale", scale, positive=True)
    if not isinstance(threshold, Real) or not math.isfinite(threshold):
        raise InputError(
            f"threshold={threshold!r} must be a finite number. In a selectivity table, an infinite "
            "one means that the unit does not detect that label: choose another row."
        )
    width = Units(model, layer, unit).width
    graph = model.until(layer)
    last = graph.layers[-1]
    passes = last.config == _RELU and float(threshold) >= 0
    kernel = np.zeros((width, 2))
    kernel[unit, 1] = 1 / scale
    build = Builder(graph)
    x = build.flatten(last.inputs[0] if passes else last.name)
    x = build.dense(x, kernel, [0, -float(threshold) / scale], name="unit")
    return Model(build.graph(x), classes=["off", "on"], input_axes=model.input_axes)
