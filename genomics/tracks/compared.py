"""A dataset's own genes, set beside a result."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from dimer.data.axes import Axes
from dimer.data.control import CONTROL
from dimer.data.dataset import Dataset, finite_chunks
from dimer.errors import InputError, listing
from dimer.problem.baselines.choices import OF_CONTROL
from dimer.problem.labels import control_label, groups_of

_MOST_NAMED = 3


def matching(result: Any, data: Dataset, name: str) -> Dataset:
    """The data in the result's layout, once it is known to hold the same tracks and bins."""
    if data.axes.keys() != result.axes.keys():
        raise InputError(
            f"{name} has the axes {listing(data.axes)}, and the result {listing(result.axes)}. "
            "Build both alike."
        )
    data = data.transpose(*result.axes)
    for number, (axis, wanted) in enumerate(result.axes.items(), 1):
        if np.array_equal(data.axes[axis], wanted):
            continue
        own = pd.Index(data.axes[axis])
        if not own.is_unique or len(own) != len(wanted) or not own.isin(wanted).all():
            raise InputError(
                f"{name} has the {axis} {listing(own, 6)}, and the result {listing(wanted, 6)}. "
                "Build both from the same tracks, window and bins."
            )
        X = np.take(data.X, own.get_indexer(wanted), axis=number)
        data = data.replace(X=X, axes=data.axes | {axis: wanted})
    for key in ("origin", "bin_size"):
        both = {each.attrs[key] for each in (data, result) if key in each.attrs}
        if len(both) > 1:
            raise InputError(
                f"{name} and the result differ in {key}: {listing(both)}. Build both alike."
            )
    return data


def labels_of(result: Any, data: Dataset) -> np.ndarray:
    """Each example's label; a continuous y is cut where the result's own was."""
    y = np.asarray(data.y)
    return (groups_of(y, result.settings.get("cuts")) if result.numeric else y).astype(object)


def control_of(result: Any) -> str | None:
    """The label whose mean was the result's baseline, if it was a control's."""
    if result.settings["baseline"] != OF_CONTROL:
        return None
    groups = result.tasks.groups
    return control_label(() if groups is None else groups) or CONTROL


def against(result: Any, label: Any) -> str:
    """What a label's feature is enriched or depleted against: what its baseline stands for."""
    name = result.settings["baseline"]
    control = control_of(result)
    if control is not None and control != label:
        return control
    if name in ("mean", "others", OF_CONTROL):
        groups = () if result.tasks.groups is None else result.tasks.groups
        return named([group for group in groups if group != label])
    return {"zero": "zero", "shuffle": "shuffles"}.get(name, "given baseline")


def difference_error(result: Any, label: Any) -> np.ndarray:
    """The standard error of a label's average less its baseline, of which a control has its own."""
    error = np.nan_to_num(result.reference_error(label))
    if result.tasks.control_error is None or label == control_of(result):
        return error
    return np.hypot(error, result.tasks.control_error.reshape(error.shape))


def signs_of(regions: pd.DataFrame) -> np.ndarray:
    """1 for each enriched region, and -1 for each depleted one."""
    return np.where(regions["direction"] == "enriched", 1, -1)


def named(labels: Any) -> str:
    """The other side of a comparison, by its labels' names where they are known and few."""
    if not 0 < len(labels) <= _MOST_NAMED:
        return "other labels"
    return "+".join(sorted(map(str, labels)))


def bin_size(result: Any) -> Any:
    """The offsets that one bin covers."""
    steps = np.diff(np.unique(result.axes["offset"]))
    return result.attrs.get("bin_size") or (steps.min() if len(steps) else 1)


class Bins(NamedTuple):
    """Where regions lie in what `as_tracks` gives: each one's track, and its bins [first, stop)."""

    track: np.ndarray
    first: np.ndarray
    stop: np.ndarray


def bins_of(regions: pd.DataFrame, result: Any) -> Bins:
    """The bins of a table's regions."""
    offsets = np.sort(result.axes["offset"])
    return Bins(
        track=pd.Index(result.axes["track"]).get_indexer(regions["track"]),
        first=np.searchsorted(offsets, regions["from"]),
        stop=np.searchsorted(offsets, regions["to"]),
    )


def as_tracks(values: np.ndarray, axes: Axes) -> np.ndarray:
    """Inputs (n, …) as (n, tracks, bins), with the offsets rising and any other axis averaged."""
    places = [list(axes).index(name) + 1 for name in ("track", "offset")]
    values = np.moveaxis(values, places, (1, 2))[:, :, np.argsort(axes["offset"])]
    return values.mean(axis=tuple(range(3, values.ndim))) if values.ndim > 3 else values


def by_track(data: Dataset) -> Iterator[tuple[slice, np.ndarray]]:
    """Walk over the genes in pieces of bounded size, each as `as_tracks` gives it."""
    for place, values in finite_chunks(data):
        yield place, as_tracks(values, data.axes)
