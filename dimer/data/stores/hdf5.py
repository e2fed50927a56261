"""How a dataset is laid out in an HDF5 group."""

from dataclasses import replace
from typing import Any

import h5py
import pandas as pd

from dimer.data.arguments import as_mean
from dimer.data.labels import is_categorical
from dimer.data.means import Mean
from dimer.data.stores.rows import read_rows, write_rows
from dimer.files import storage
from dimer.files.values import dumps, loads


def write_dataset(group: h5py.Group, data: Any, whole: Mean | None) -> None:
    """Store a Dataset, with the mean of the `whole` that it was sliced from."""
    write_rows(group, "X", data.X)
    storage.write_column(group, "ids", data.ids)
    if data.y is not None:
        y = pd.Categorical(data.y) if is_categorical(data.y) else data.y
        storage.write_column(group, "y", y)
    storage.write_columns(group, "axes", data.axes)
    if data.info is not None:
        storage.write_columns(group, "info", data.info)
    if data.dropped is not None:
        storage.write_columns(group, "dropped", data.dropped)
    if whole is not None:
        _write_mean(group, whole)
    group.attrs["attrs"] = dumps(data.attrs)


def _write_mean(group: h5py.Group, whole: Mean) -> None:
    if whole.value() is None:
        return
    group["whole_mean"] = whole.value()
    if whole.size is not None:
        group["whole_mean"].attrs["size"] = whole.size
    if whole.control() is not None:
        group["control_mean"] = whole.control()


def read_arguments(group: h5py.Group, lazy: bool | None) -> dict[str, Any]:
    """What to give Dataset's constructor. Only X has to be stored."""
    arguments: dict[str, Any] = {"X": read_rows(group["X"], lazy)}
    for name in ("y", "ids"):
        if name in group:
            arguments[name] = storage.read_column(group[name])
    if "axes" in group:
        arguments["axes"] = storage.read_columns(group["axes"])
    for name in ("info", "dropped"):
        if name in group:
            arguments[name] = pd.DataFrame(storage.read_columns(group[name]))
    arguments["attrs"] = loads(group.attrs.get("attrs", "{}"))
    return arguments


def read_mean(group: h5py.Group, shape: tuple[int, ...]) -> Mean | None:
    """The mean of the dataset that a stored one, with inputs of this shape, was sliced from."""
    if "whole_mean" not in group:
        return None
    stored = group["whole_mean"]
    mean = as_mean(storage.read_array(stored), shape)
    if "size" in stored.attrs:
        mean = replace(mean, size=int(stored.attrs["size"]))
    if "control_mean" in group:
        control = storage.read_array(group["control_mean"]).reshape(shape)
        mean = mean.with_control(control.astype(float))
    return mean
