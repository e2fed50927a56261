"""The parts of tracks and tables, which examples have them, and what their removal does."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from dimer.data.axes import Axes, shape_of
from dimer.data.dataset import Dataset
from dimer.data.stores.rows import chunks
from dimer.errors import InputError
from dimer.genomics.background import background_levels
from dimer.logic.enumeration import MAX_PARTS, Subset, as_matrix
from dimer.logic.request import Request
from dimer.problem import odds
from dimer.problem.baselines.choices import Baselines
from dimer.problem.gates import GateMap, Gates, gate_map_for
from dimer.problem.inputs import on_any_axis
from dimer.problem.labels import class_numbers

_VALUES_AT_ONCE = 2**22


class Parts(NamedTuple):
    """Groups of inputs that are removed together."""

    names: list[Any]
    owner: np.ndarray  # (D,): each input's part; −1 for one in none, which is never removed
    gate_map: GateMap

    def reduced(self, operation: np.ufunc, values: np.ndarray) -> np.ndarray:
        """The sum or the maximum of each part's values: (n, D) to (n, parts)."""
        order = np.argsort(self.owner, kind="stable")[(self.owner < 0).sum() :]
        starts = np.searchsorted(self.owner[order], np.arange(len(self.names)))
        return operation.reduceat(values.take(order, axis=1), starts, axis=1)


def parts_of(gates: Gates | None, data: Dataset) -> Parts:
    """The user's parts, or else the tracks or columns."""
    gates = gates or Gates()
    if gates.direction:
        raise InputError("A rule removes whole parts, so it takes no direction=. Leave that out.")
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
        return Parts(gate_map.names[used].tolist(), owner, gate_map)
    return Parts([_place(owner == part, data) for part in range(len(used))], owner, gate_map)


def _names_places(groups: Any, axes: Axes) -> bool:
    """Whether the groups are a list of some columns or tracks, by name."""
    if not isinstance(groups, list | tuple | pd.Index) or not len(groups):
        return False
    if not all(isinstance(name, str) for name in groups) or set(groups) <= axes.keys():
        return False
    # A list with a name for every input may hold the ids of groups.
    is_known = on_any_axis(pd.Index(groups), axes)
    return is_known.any() and len(set(groups)) == len(groups)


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


class Presence:
    """Which parts an example has: those that differ from the baseline as the label's mean does.

    Against a baseline of zero, that is any signal at all.
    """

    def __init__(self, parts: Parts, data: Dataset, baseline: np.ndarray, side: np.ndarray) -> None:
        self._parts = parts
        self._baseline = baseline.astype(np.float32)
        self._side = side.astype(np.float32)
        total, height = self._measured(data)
        self._background = background_levels(height, total <= 0)
        self.of_data = (total > 0) & (height > self._background)

    def of(self, data: Dataset) -> np.ndarray:
        """Whether each of these other examples has each part; shape (examples, parts)."""
        total, height = self._measured(data)
        return (total > 0) & (height > self._background)

    def _measured(self, data: Dataset) -> tuple[np.ndarray, np.ndarray]:
        totals = []
        heights = []
        for _, values in chunks(data.X):
            change = (values.reshape(len(values), -1) - self._baseline) * self._side
            totals.append(self._parts.reduced(np.add, change))
            heights.append(self._parts.reduced(np.maximum, change))
        return np.concatenate(totals), np.concatenate(heights)


class Answers(NamedTuple):
    """What the network says of some examples."""

    output: np.ndarray  # the label's log-odds, or the one number
    has_label: np.ndarray
    keeps: np.ndarray  # it has the label, and has lost at most ε


class Cohort:
    """Runs examples through the network with some parts alone, and judges them for one label.

    A model of one number gives no label. There, a group's span runs from its mean output to the
    farthest mean of another group, or the baseline's output. An example has the label on the
    group's half of that span, and ε is a share of the span.
    """

    def __init__(
        self, request: Request, parts: Parts, baselines: Baselines, label: Any, whole: np.ndarray
    ) -> None:
        """`whole` (examples, O) has the outputs with every part. `baselines` are the label's."""
        self._request = request
        self._parts = parts
        self._baselines = baselines
        self._whole = whole
        self._number = class_numbers(request.backend.model, [label])
        self.is_own = np.asarray(request.data.y == label)
        # Any sample is the first examples in this order.
        self.order = np.random.default_rng(request.seed).permutation(len(whole))
        self.direction = 1.0
        if request.backend.model.is_number:
            own = whole[self.is_own, 0].mean()
            [empty] = self._outputs([frozenset()], [self.order[:256]])
            ends = np.append(pd.Series(whole[:, 0]).groupby(request.data.y).mean(), empty.mean())
            far = ends[np.abs(ends - own).argmax()]
            self.direction = float(np.sign(own - far))
            self._middle = (own + far) / 2
            self._slack = request.epsilon * abs(own - far)

    def answers(self, subsets: Sequence[Subset], rows: Sequence[np.ndarray]) -> list[Answers]:
        """For each subset, the answers for its own rows with the other parts removed."""
        outputs = self._outputs(subsets, rows)
        return [self._judged(*pair) for pair in zip(outputs, rows, strict=True)]

    def _judged(self, outputs: np.ndarray, rows: np.ndarray) -> Answers:
        if self._request.backend.model.is_number:
            output = outputs[:, 0]
            has_label = self.direction * (output - self._middle) > 0
            within = self.direction * (self._whole[rows, 0] - output) <= self._slack
            return Answers(output, has_label, has_label & within)
        both = np.stack([outputs, self._whole[rows]])
        output, before = odds.log_odds(both, self._number.repeat(2)).value
        has_label = odds.lead(outputs[None], self._number).value[0] > 0
        lost = odds.cross_entropy(output) - odds.cross_entropy(before)
        # Float32 may round a lossless removal to a tiny loss.
        return Answers(output, has_label, has_label & (lost <= self._request.epsilon + 1e-5))

    def _outputs(self, subsets: Sequence[Subset], rows: Sequence[np.ndarray]) -> list[np.ndarray]:
        """Each subset's outputs (rows, O), as means over the baselines."""
        backend = self._request.backend
        sizes = [len(some) for some in rows]
        example = np.concatenate([np.zeros(0, int), *rows])
        subset = np.arange(len(subsets)).repeat(sizes)
        # The last column is that of the inputs in no part.
        is_kept = np.c_[as_matrix(subsets, len(self._parts.names)), np.ones(len(subsets), bool)]
        outputs = np.empty((len(example), self._whole.shape[1]))
        step = max(1, _VALUES_AT_ONCE // self._baselines.stacks[0].size)
        for start in range(0, len(example), step):
            some = slice(start, start + step)
            x = np.asarray(self._request.data.X[example[some]], np.float32)
            x = x.reshape(len(x), -1)
            baseline = self._baselines.of(x, np.zeros(1, int), example[some]).astype(np.float32)
            mask = is_kept[subset[some]].take(self._parts.owner, axis=1)
            inputs = np.where(mask[:, None], x[:, None], baseline)
            outputs[some] = backend.outputs(backend.to_device(inputs)).mean(axis=1)
        if not np.isfinite(outputs).all():
            raise InputError(
                "The network's output is not finite once parts are removed. Choose a baseline= "
                'that it can take, such as "mean".'
            )
        return np.split(outputs, np.cumsum(sizes))[:-1]
