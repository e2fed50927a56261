"""How well one unit's activation tells a label from the others."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from dimer.data.axes import as_column
from dimer.data.dataset import Dataset
from dimer.errors import check_count
from dimer.network import Model
from dimer.training.splits import classes_of, label_numbers, split
from dimer.units.responses import Units, by_unit, examples, to_sphere


def selectivity(
    model: Model,
    X: Any,
    y: Any = None,
    *,
    layer: str,
    unit: Any = None,
    holdout: Any = 0.25,
    controls: int = 1000,
    seed: int = 0,
) -> pd.DataFrame:
    """Score each unit as a detector of each label: "above the threshold" against all the others.

    Parameters
    ----------
    model : Model
    X : array, DataFrame or Dataset, shape (examples, ...)
    y : array, shape (examples,), optional
        Any labels; they need not be the model's classes.
    layer : str
    unit : int or list of int, optional
        By default the whole layer.
    holdout : float, list of str, boolean mask or Dataset
        The examples for the held-out columns, as in `dimer.training.split`.
    controls : int
        How many random filters, and how many templates, to try.
    seed : int

    Returns
    -------
    DataFrame
        One row for each ``unit`` (of the ``filter``) and ``label``. ``threshold`` is the best of
        all thresholds on all the examples, and ``accuracy`` what it gives; it is infinite where
        none beats a constant answer. The other columns choose on the examples that are not held
        out and score on the rest: ``held_out_accuracy``; ``best``, which marks each label's chosen
        unit; ``majority``, the constant answer; ``random_filter``, the best Gaussian filter on the
        input; and ``template``, the best cosine with one of the examples.

    Examples
    --------
    >>> from dimer.network import Builder
    >>> build = Builder((2,))
    >>> model = Model(build.graph(build.dense("input", np.eye(2), name="copy")))
    >>> X = np.random.default_rng(0).random((200, 2))
    >>> table = selectivity(model, X, X[:, 1] > 0.7, layer="copy")
    >>> table[table.accuracy == 1][["unit", "label", "best"]]
       unit  label  best
    3     1   True  True
    """
    check_count("controls", controls, 0)
    data = examples(X, y, model)
    units = Units(model, layer, unit, data)
    rest, held = split(data, holdout=holdout, seed=seed)
    classes = classes_of(rest)
    targets = np.concatenate([label_numbers(part, classes) for part in (rest, held)])
    scores = _scores(units.activations(rest, held), targets, len(rest), on_all=True)
    chosen = scores["fitted"].argmax(0)
    columns = {
        "unit": units.numbers[:, None],
        "filter": units.numbers[:, None] % units.shape[-1],
        "label": as_column(classes),
        "threshold": scores["threshold"],
        "accuracy": scores["accuracy"],
        "held_out_accuracy": scores["held_out"],
        "best": np.arange(len(units.numbers))[:, None] == chosen,
    }
    columns |= _controls(rest, held, targets, controls, seed)
    shape = (len(units.numbers), len(classes))
    return pd.DataFrame({name: np.broadcast_to(v, shape).ravel() for name, v in columns.items()})


def _scores(
    activations: Iterable[np.ndarray], targets: np.ndarray, fitted: int, on_all: bool
) -> dict[str, np.ndarray]:
    """Arrays (units, labels). The first `fitted` examples choose, and the others are held out.

    With `on_all`, thresholds are also chosen and scored on all examples, from the same sort.
    """
    small = targets.astype(np.min_scalar_type(targets.max()))
    found = []
    for values in activations:
        choosing = values if on_all else values[:, :fitted]
        order = choosing.argsort(axis=1)
        ranked = np.take_along_axis(values, order, axis=1)
        labels = small[order]
        row = {}
        if on_all:
            row["threshold"], row["accuracy"] = best_thresholds(ranked, labels)
            keep = np.flatnonzero(order < fitted)
            ranked = ranked.take(keep).reshape(len(values), -1)
            labels = labels.take(keep).reshape(len(values), -1)
        thresholds, row["fitted"] = best_thresholds(ranked, labels)
        row["held_out"] = _accuracy(values[:, fitted:], targets[fitted:], thresholds)
        found.append(row)
    scores = {}
    for name in found[0]:
        scores[name] = np.concatenate([row[name] for row in found])
    return scores


def best_thresholds(ranked: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Thresholds and accuracies (units, labels), from each unit's sorted values and their labels.

    A best threshold lies just under one of the label's own values. Under the j-th lowest of its m,
    with b values of any label below, m − j + b − j examples are right. So each value is tried
    once, for its own label, however many labels there are.
    """
    count, n = ranked.shape
    sizes = np.bincount(labels[0])
    below = np.zeros(ranked.shape, np.int32)
    below[:, 1:] = (ranked[:, 1:] > ranked[:, :-1]) * np.arange(1, n, dtype=np.int32)
    np.maximum.accumulate(below, axis=1, out=below)
    below = np.take_along_axis(below, labels.argsort(axis=1, kind="stable"), axis=1)
    thresholds = np.empty((count, len(sizes)))
    right = []
    each = np.arange(count)
    for label, own in enumerate(np.split(below, sizes.cumsum()[:-1], axis=1)):
        m = own.shape[1]
        j = (own - 2 * np.arange(m, dtype=np.int32)).argmax(axis=1)
        b = own[each, j]
        middle = np.where(b, (ranked[each, b].astype(float) + ranked[each, b - 1]) / 2, -np.inf)
        thresholds[:, label] = np.where(m + b - 2 * j > n - m, middle, np.inf)
        right.append(np.maximum(m + b - 2 * j, n - m))
    return thresholds, np.stack(right, axis=1) / n


def _accuracy(values: np.ndarray, targets: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
    if not len(targets):
        return np.full(thresholds.shape, np.nan)
    values = values.astype(float)
    right = [
        np.count_nonzero((values > threshold[:, None]) == (targets == label), axis=1)
        for label, threshold in enumerate(thresholds.T)
    ]
    return np.stack(right, axis=1) / len(targets)


def _controls(
    rest: Dataset, held: Dataset, targets: np.ndarray, count: int, seed: int
) -> dict[str, np.ndarray]:
    """Each label's held-out accuracy from detectors that no training made."""
    n = len(rest)
    random = np.random.default_rng(seed)

    def best(filters: np.ndarray, cosine: bool) -> np.ndarray:
        def respond(x: np.ndarray) -> np.ndarray:
            return (to_sphere(x) if cosine else x) @ filters.T

        found = by_unit(respond, len(filters), np.arange(len(filters)), rest, held)
        scores = _scores(found, targets, n, on_all=False)
        return np.take_along_axis(scores["held_out"], scores["fitted"].argmax(0)[None], axis=0)

    constant = np.where(np.bincount(targets[:n]) > n / 2, -np.inf, np.inf)[None]
    columns = {"majority": _accuracy(np.zeros((1, len(held))), targets[n:], constant)}
    if not count or not len(held):
        return columns | dict.fromkeys(("random_filter", "template"), np.array(np.nan))
    templates = rest.X[random.choice(n, min(n, count), replace=False)].astype(np.float32)
    gaussian = random.standard_normal((count, templates[0].size), np.float32)
    columns["random_filter"] = best(gaussian, cosine=False)
    columns["template"] = best(templates.reshape(len(templates), -1), cosine=True)
    return columns


def histograms(
    model: Model, X: Any, y: Any = None, *, layer: str, unit: Any = None, bins: int = 30
) -> pd.DataFrame:
    """Count each label's examples by a unit's activation, in equal bins over that unit's range.

    Parameters
    ----------
    model : Model
    X : array, DataFrame or Dataset, shape (examples, ...)
    y : array, shape (examples,), optional
        Any labels; they need not be the model's classes.
    layer : str
        One of ``model.layer_names``.
    unit : int or list of int, optional
        By default the whole layer.
    bins : int
        The number of bins for each unit.

    Returns
    -------
    DataFrame
        ``unit``, ``label`` ("all" if there are none), the bin's ``left`` and ``right``, ``count``.

    Examples
    --------
    >>> from dimer.network import Builder
    >>> build = Builder((1,))
    >>> model = Model(build.graph(build.dense("input", [[2]], name="twice")))
    >>> histograms(model, [[0], [1], [4]], layer="twice", bins=2)
       unit label  left  right  count
    0     0   all   0.0    4.0      2
    1     0   all   4.0    8.0      1
    """
    check_count("bins", bins)
    data = examples(X, y, model)
    units = Units(model, layer, unit, data)
    y = as_column(["all"] * len(data)) if data.y is None else data.y
    targets, labels = pd.factorize(y, sort=True)
    cells = len(labels) * bins
    counts = []
    edges = []
    for values in units.activations(data):
        low = values.min(axis=1, keepdims=True).astype(float)
        high = values.max(axis=1, keepdims=True).astype(float)
        width = np.where(high > low, high - low, 1) / bins
        cell = np.minimum(((values - low) / width).astype(np.intp), bins - 1)
        cell += targets * bins
        cell += np.arange(len(values))[:, None] * cells
        counts.append(np.bincount(cell.ravel(), minlength=len(values) * cells))
        edges.append(low + width * np.arange(bins + 1))
    edge = np.concatenate(edges)[:, None]
    shape = (len(units.numbers), len(labels), bins)
    return pd.DataFrame(
        {
            "unit": units.numbers.repeat(cells),
            "label": pd.Index(labels)[np.tile(np.arange(cells) // bins, shape[0])],
            "left": np.broadcast_to(edge[..., :-1], shape).ravel(),
            "right": np.broadcast_to(edge[..., 1:], shape).ravel(),
            "count": np.concatenate(counts),
        }
    )
