"""One number from a network's outputs: the ways to ask for it, and the layers that compute it."""

import math
from collections.abc import Mapping
from numbers import Integral
from typing import Any

import numpy as np

from dimer.errors import InputError, listing
from dimer.network.builder import Builder
from dimer.network.graph import Graph
from dimer.network.layers.layer import Shape
from dimer.network.layout import squeezed


def weights_of(where: Any, shape: Shape, names: list[Any]) -> np.ndarray:
    """What `Model.readout` is asked for, as a weight for each output."""
    try:
        weights = _weights(where, shape or (1,), names).reshape(shape)
    except InputError:
        raise
    except (IndexError, TypeError, ValueError) as error:
        named = f", with the names {listing(names, 20)}" if names else ""
        raise InputError(
            f"readout({where!r:.80}) does not fit the model's output, of shape {shape}{named} "
            f"({error}). Give an output's number or name, an index such as np.s_[..., 400:600], "
            "or weights of that shape."
        ) from error
    if not weights.any() or not np.isfinite(weights).all():
        raise InputError(
            f"readout({where!r:.80}) reads nothing from the output of shape {shape}. Give an "
            "index within that shape, or finite weights that are not all zero."
        )
    return weights


def is_window(where: Any) -> bool:
    """Whether an index takes a run of neighbouring outputs."""
    parts = where if isinstance(where, tuple) else (where,)
    return any(isinstance(part, slice | range) for part in parts)


def log_odds_weights(where: Any, classes: list[Any]) -> np.ndarray:
    """The weights of the logits (0, z). The one output is z, and so is the second class's."""
    if isinstance(where, Integral) and where in (0, 1):
        return np.array([0.0, 1.0])
    if np.isscalar(where) and where == classes[0]:
        return np.array([0.0, -1.0])
    if np.iterable(where) and not isinstance(where, str | Mapping) and len(list(where)) == 1:
        return np.r_[0.0, weights_of(where, (1,), [])]
    return weights_of(weights_of(where, (2,), classes) * [0, 1], (2,), [])


def _weights(where: Any, shape: Shape, names: list[Any]) -> np.ndarray:
    if isinstance(where, Mapping) or (hasattr(where, "keys") and set(where.keys()) <= set(names)):
        parts = (float(w) * _weights(key, shape, names) for key, w in where.items())
        return sum(parts, np.zeros(shape))
    if np.isscalar(where) and where in names:
        place = names.index(where)
        if isinstance(where, Integral) and where != place and 0 <= int(where) < len(names):
            raise InputError(
                f"readout({where}) may be output number {where}, or the class {where}, which is "
                f"output number {place}. Say which by its place: readout(({where},)) or "
                f"readout(({place},))."
            )
        return np.eye(1, len(names), place).reshape(shape)
    if where is None or isinstance(where, str | bool):
        raise ValueError("no output has that name")
    if isinstance(where, tuple) and len(where) > len(shape) and all(map(np.isscalar, where)):
        where = list(where)
    if np.iterable(where) and not isinstance(where, tuple | range):
        given = np.asarray(where)
        if given.dtype.kind in "UO":
            return _weights(dict.fromkeys(given.tolist(), 1), shape, names)
        if given.ndim and squeezed(given.shape) == squeezed(shape):
            return given.astype(float, casting="same_kind")
        if given.dtype.kind == "i" and given.min(initial=0) < 0 < given.max(initial=0):
            raise ValueError("it looks like a contrast, but lacks a weight for some outputs")
        where = given
    places = np.arange(math.prod(shape)).reshape(shape)[where]
    return np.bincount(np.ravel(places), minlength=math.prod(shape)).reshape(shape).astype(float)


def weighted_sum(graph: Graph, weights: np.ndarray) -> Graph:
    """The graph whose one output is the sum of this one's outputs times their weights.

    The outputs that count are taken first, which lets `prune` see what they depend on.
    """
    build = Builder(graph)
    x = build.reshape(graph.output, weights.shape)
    for axis, used in enumerate(map(np.unique, np.nonzero(np.atleast_1d(weights)))):
        if weights.ndim and len(used) < weights.shape[axis]:
            x = build.take(x, axis, used)
            weights = weights.take(used, axis)
    return build.graph(build.dense(build.flatten(x), weights.reshape(-1, 1), name="readout"))
