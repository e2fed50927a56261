"""The parts of tracks and tables, and which examples have them."""

import math
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from dimer.data.axes import Axes, shape_of
from dimer.data.dataset import Dataset
from dimer.data.stores.rows import chunks
from dimer.errors import InputError
from dimer.genomics.background import background_levels
from dimer.logic.enumeration import MAX_PARTS
from dimer.problem.gates import GateMap, Gates, gate_map_for
from dimer.problem.inputs import on_any_axis


class PartMap(NamedTuple):
    """Which inputs make up each part, and are removed together."""

    names: list[Any]
    owner: np.ndarray  # (D,): each input's part; −1 for one in none, which is never removed
    gate_map: GateMap

    def reduced(self, operation: np.ufunc, values: np.ndarray) -> np.ndarray:
        """The sum or the maximum of each part's values: (n, D) to (n, parts)."""
        order = np.argsort(self.owner, kind="stable")
        order = order[self.owner[order] >= 0]
        starts = np.searchsorted(self.owner[order], np.arange(len(self.names)))
        return operation.reduceat(values.take(order, axis=1), starts, axis=1)


def part_map_for(gates: Gates | None, data: Dataset) -> PartMap:
    """The user's parts, or else the tracks or columns."""
    gates = gates or Gates()
    if gates.groups is None and gates.tile is None and data.kind == "tracks":
        gates = replace(gates, groups="track")
    if _names_places(gates.groups, data.axes):
        gates = replace(gates, groups={name: [name] for name in gates.groups})
    gate_map, _ = gate_map_for(gates, data.axes)
    inputs = math.prod(data.X.shape[1:])
    gate = np.arange(inputs) if gate_map.group is None else gate_map.group
    inside = np.ones(inputs, bool) if gate_map.within is None else gate_map.within
    if gate_map.names is not None:
        inside = inside & ~pd.isna(gate_map.names)[gate]
    owner = np.full(inputs, -1)
    owner[inside], used = pd.factorize(gate[inside])
    if not 0 < len(used) <= MAX_PARTS:
        raise InputError(
            f"There are {len(used):,} parts, and a rule takes 1 to {MAX_PARTS}. Choose some with "
            'parts=["GATA1", "TAL1"], or join them into sets with parts={"heme": ["ALAS2", '
            '"FECH"], …}. To learn which of many inputs matter, use dimer.extract.'
        )
    if gate_map.names is not None:
        return PartMap(gate_map.names[used].tolist(), owner, gate_map)
    return PartMap([_place(owner == part, data) for part in range(len(used))], owner, gate_map)


def _names_places(groups: Any, axes: Axes) -> bool:
    """Whether the groups are a list of some columns or tracks, by name."""
    # A Series with an index of names maps each of those to its group.
    is_column = isinstance(groups, pd.Series) and pd.api.types.is_integer_dtype(groups.index)
    if not (is_column or isinstance(groups, list | tuple | np.ndarray | pd.Index)):
        return False
    if not len(groups):
        return False
    if not all(isinstance(name, str) for name in groups) or set(groups) <= axes.keys():
        return False
    # A list with a name for every input may hold the ids of groups.
    is_known = on_any_axis(pd.Index(groups), axes)
    return bool(is_known.any()) and len(set(groups)) == len(groups)


def _place(inside: np.ndarray, data: Dataset) -> Any:
    """The name of a part without an id: its column, or its place, as in "GATA1 -2000..0"."""
    places = np.nonzero(inside.reshape(shape_of(data.axes)))
    words = []
    for (axis, values), place in zip(data.axes.items(), places, strict=True):
        own = values[np.unique(place)].tolist()
        if len(own) == len(values) > 1:
            continue
        if axis == "offset" and len(values) > 1:
            words.append(f"{min(own)}..{max(own) + np.diff(np.sort(values)).min()}")
        else:
            words.append(own[0] if len(own) == 1 else f"{own[0]}..{own[-1]}")
    return words[0] if len(words) == 1 else " ".join(map(str, words)) or "all"


def having(has: np.ndarray, subset: Iterable[int]) -> np.ndarray:
    """Which examples have all these parts, given which each one has, (examples, parts)."""
    return np.asarray(has[:, list(subset)].all(axis=1))


class Presence:
    """Which parts an example has: those that differ from the baseline as the label's mean does.

    Against a baseline of zero, that is any signal at all.
    """

    def __init__(
        self, parts: PartMap, data: Dataset, baseline: np.ndarray, side: np.ndarray
    ) -> None:
        self._parts = parts
        self._baseline = baseline.astype(np.float32)
        self._side = side.astype(np.float32)
        total, height = self._measured(data)
        self._background = background_levels(height, total <= 0)
        self.of_data = self._is_present(total, height)

    def of(self, data: Dataset) -> np.ndarray:
        """Whether each of these other examples has each part; shape (examples, parts)."""
        return self._is_present(*self._measured(data))

    def _is_present(self, total: np.ndarray, height: np.ndarray) -> np.ndarray:
        return (total > 0) & (height > self._background)

    def _measured(self, data: Dataset) -> tuple[np.ndarray, np.ndarray]:
        """The sum and the maximum of each part's change from the baseline, each (n, parts)."""
        totals = []
        heights = []
        for _, values in chunks(data.X):
            change = (values.reshape(len(values), -1) - self._baseline) * self._side
            totals.append(self._parts.reduced(np.add, change))
            heights.append(self._parts.reduced(np.maximum, change))
        return np.concatenate(totals), np.concatenate(heights)
