"""What a gate covers, what it costs, and what shapes it."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from dimer.data.axes import Axes, kind_of, ordered_axes, shape_of
from dimer.errors import InputError, check_choice, check_count, check_number, listing, warn
from dimer.problem.inputs import on_any_axis, per_input, window
from dimer.solvers import Structure

DIRECTIONS = ("up", "down")
# The axis that tiles cut up, for each kind of data that has one.
TILED_AXES = {"dna": "position", "tracks": "offset"}


@dataclass(frozen=True, eq=False)
class Gates:
    """How `extract` may choose the gates.

    Parameters
    ----------
    cost : "area", "count", array or Series
        What an open gate costs: its inputs' distance from the baseline, 1, or the numbers given,
        which are one for each input or, with `groups`, one for each group: a dict by id, or an
        array if the ids count from 0.
    groups : axis name, list of axis names, array of ids, dict or Series, optional
        Inputs that share one gate: those at one place on the named axes, or those with one id. A
        dict or Series gives ids by column name, or lists each id's columns; an input without an
        id has a gate to itself.
        One-hot DNA is grouped by ``"position"`` unless this says otherwise.
    smoothness : float
        Prefer contiguous runs: each edge of a run costs this many average gates.
    whole : bool, optional
        Each gate is 0 or 1. By default that is so for DNA alone, where a fraction is no base.
    constraints : callable, optional
        From the cvxpy variable of all gates, shape (gates,), to a list of linear constraints. The
        gates are in the order of the flattened input, or of each group's first input.
    within : (start, stop), slice, list, boolean mask or dict, optional
        Search only this window, and leave the rest of the input as it is. A tuple is a span in the
        coordinates of the positions or offsets, without its stop, and a list holds single places.
        A dict names the axes: ``{"track": ["GATA1", "TAL1"], "offset": (-2000, 2000)}``.
    direction : {"up", "down"}, optional
        Only inputs above the baseline, or only those below it, may be in the feature. The side is
        that of the label's average, or of the single example, against the mean baseline. Inputs on
        the other side stay at the baseline, or in place for the necessary question, and ε counts
        from what the permitted inputs can do together. For the labels of a table with named
        columns, the default baseline of the sufficient question is then ``"matched"``.
    tile : int, optional
        One gate for each run of so many positions of a sequence, or of so many bins of each track.
        The last tile may be shorter. With ``groups="offset"``, all tracks share a tile's gate.

    Examples
    --------
    >>> fewest_tracks = Gates(cost="count", groups="track", whole=True)
    >>> markers = Gates(cost="count", whole=True, direction="up")
    >>> for_long_sequences = Gates(tile=128)
    >>> without_the_first_ten = Gates(constraints=lambda gate: [gate[:10] == 0])
    """

    cost: Any = "area"
    groups: Any = None
    smoothness: float = 0.0
    whole: bool | None = None
    constraints: Callable[[Any], Any] | None = None
    within: Any = None
    direction: str | None = None
    tile: int | None = None

    def __post_init__(self) -> None:
        if self.tile is not None:
            check_count("tile", self.tile)
        if self.direction is not None:
            check_choice("direction", self.direction, DIRECTIONS)
        if isinstance(self.cost, str):
            check_choice("cost", self.cost, ("area", "count"))
        check_number("smoothness", self.smoothness)
        if not isinstance(self.whole, bool | np.bool_ | None):
            raise InputError(f"whole={self.whole!r} must be True or False.")
        if self.constraints is not None and not callable(self.constraints):
            raise InputError(
                "constraints must be a function of the gate variable, such as "
                "`lambda gate: [gate[:10] == 0]`."
            )


@dataclass(frozen=True, eq=False)
class GateMap:
    """`Gates`, worked out for one set of axes with D inputs and G gates."""

    group: np.ndarray | None  # (D,): each input's gate; None where each has its own
    names: np.ndarray | None  # (G,): the user's group ids, if any
    prices: np.ndarray | None  # (G,): each gate's cost; None where it is the area
    within: np.ndarray | None = None  # (D,): the inputs that are searched; None for all
    direction: str | None = None
    removes: bool = False  # whether an open gate removes its input
    tile: int | None = None  # the positions or bins that share a gate

    def on_side(self, reference: np.ndarray, baseline: np.ndarray) -> np.ndarray:
        """Which inputs (n, D) lie in `direction`, for references (n, 1, D) and baselines (…, K, D).

        An input has one side for a whole task, so that a marker is the same gene in every cell.
        """
        change = reference[:, 0] - baseline.mean(axis=1)
        return change > 0 if self.direction == "up" else change < 0

    def one_sided(
        self, reference: np.ndarray, baseline: np.ndarray, permitted: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """References and baselines (…, P, D) that differ in the `permitted` inputs (…, D) alone.

        Every other input is where a shut gate leaves it, so no search can move it.
        """
        if permitted is None:
            return reference, baseline
        permitted = permitted[..., None, :]
        if self.removes:
            return reference, np.where(permitted, baseline, reference)
        return np.where(permitted, reference, baseline), baseline

    def gated(self, gate: np.ndarray, reference: np.ndarray, baseline: np.ndarray) -> np.ndarray:
        """The input that these gates give: what they keep, or what is left after their removal."""
        if self.removes:
            return reference + gate * (baseline - reference)
        return baseline + gate * (reference - baseline)

    def change(self, gate: np.ndarray, reference: np.ndarray, baseline: np.ndarray) -> np.ndarray:
        """What opening these gates does to each input."""
        if self.removes:
            return -gate * (reference - baseline)
        return gate * (reference - baseline)

    def check_baseline(self, name: str) -> None:
        """Refuse a direction where the baseline has no level for an input to be above."""
        if self.direction and name == "shuffle":
            raise InputError(
                f"direction={self.direction!r} needs a fixed baseline, but shuffles differ each "
                "time, and a base is neither above nor below them. Leave direction out, or for "
                'levels such as expression, pass baseline="mean" or "others".'
            )

    def confined(self, reference: np.ndarray, baseline: np.ndarray) -> np.ndarray:
        """The baseline, with the reference's own values outside the window."""
        return baseline if self.within is None else np.where(self.within, baseline, reference)

    def count(self, inputs: int) -> int:
        """The number of gates, G, for so many inputs."""
        return inputs if self.group is None else int(self.group.max()) + 1

    def to_inputs(self, values: np.ndarray) -> np.ndarray:
        """Each gate's value repeated at its inputs: (n, G) to (n, D)."""
        return values if self.group is None else values.take(self.group, axis=1)

    def to_gates(self, values: np.ndarray) -> np.ndarray:
        """The sum over each gate's inputs: (n, D) to (n, G)."""
        return values if self.group is None else summed(values, self.group, self.group.max() + 1)

    def cost(self, spread: np.ndarray) -> np.ndarray:
        """Each gate's cost (n, G), given each input's distance from the baseline (n, D)."""
        area = self.to_gates(spread)
        return area if self.prices is None else self.prices * (area > 0)


# A gate for each input, at the cost of its area.
EACH_INPUT = GateMap(group=None, names=None, prices=None)


def summed(values: np.ndarray, group: np.ndarray, size: int) -> np.ndarray:
    """Values (n, D) added up by their group, which is (D,) or (n, D); shape (n, size)."""
    places = (group + size * np.arange(len(values))[:, None]).ravel()
    sums = np.bincount(places, values.ravel(), len(values) * size)
    return sums.reshape(len(values), size).astype(values.dtype, copy=False)


def gate_map_for(
    gates: Gates | None, axes: Axes, removes: bool = False
) -> tuple[GateMap, Structure | None]:
    """The gates for inputs with these axes, and what they ask of a solver beyond a box."""
    gates = Gates() if gates is None else gates
    if not isinstance(gates, Gates):
        raise InputError(f"gates must be a dimer.Gates(…), not a {type(gates).__name__}.")
    groups = "position" if gates.groups is None and kind_of(axes) == "dna" else gates.groups
    tile = None if gates.tile is None else int(gates.tile)
    group, names = _grouping(groups, axes) if tile is None else (_tiles(tile, groups, axes), None)
    size = int(group.max()) + 1
    # Groups that are places on an axis need no ids beside their coordinates.
    ids = names if _axis_names(groups, axes) is None else None
    cost = gates.cost if ids is None or size == len(group) else _by_id(gates.cost, ids)
    prices = _prices(cost, axes, group, names)
    within = window(gates.within, axes)
    shared = group if size < len(group) else None
    gate_map = GateMap(shared, ids, prices, within, gates.direction, removes, tile)
    whole = kind_of(axes) == "dna" if gates.whole is None else bool(gates.whole)
    if not (gates.smoothness or whole or gates.constraints):
        return gate_map, None
    pairs = neighbours(gate_map, axes) if gates.smoothness else None
    structure = Structure(size, pairs, float(gates.smoothness), whole, gates.constraints)
    structure.matrices()
    return gate_map, structure


def _axis_names(groups: Any, axes: Axes) -> list[str] | None:
    if isinstance(groups, str):
        check_choice("groups", groups, axes)
        return [groups]
    listed = isinstance(groups, list | tuple) and all(isinstance(g, str) for g in groups)
    if listed and len(groups) == 1:
        return _axis_names(groups[0], axes)
    return list(groups) if listed and groups and set(groups) <= axes.keys() else None


def _grouping(groups: Any, axes: Axes) -> tuple[np.ndarray, np.ndarray | None]:
    """Each input's gate, numbered in order of first appearance, and the gates' names."""
    shape = shape_of(axes)
    if groups is None:
        return np.arange(math.prod(shape)), None
    named = _axis_names(groups, axes)
    if named is not None:
        kept = [length if name in named else 1 for name, length in zip(axes, shape, strict=True)]
        group = np.broadcast_to(np.arange(math.prod(kept)).reshape(kept), shape).ravel()
        return group, axes[named[0]] if len(named) == 1 else None
    if isinstance(groups, Mapping | pd.Series):
        groups = _memberships(pd.Series(groups, dtype=object), axes)
    ids = per_input("groups", groups, axes)
    codes = pd.factorize(ids)[0]
    group = pd.factorize(np.where(codes < 0, -1 - np.arange(len(ids)), codes))[0]
    return group, ids[np.unique(group, return_index=True)[1]]


def _tiles(tile: int, groups: Any, axes: Axes) -> np.ndarray:
    """Each input's gate: that of its tile, and of its place on the axes that `groups` names."""
    along = TILED_AXES.get(kind_of(axes))
    if along is None:
        raise InputError(
            f"tile={tile} needs sequences or tracks, but X has the axes {listing(axes)}. Name them "
            "with Dataset(X, axes=[…]): position and base, or track and offset. For other data, "
            "give each input the id of its group, as groups=."
        )
    named = list(axes) if groups is None else _axis_names(groups, axes)
    if named is None or (along == "position" and named != [along]):
        raise InputError(
            f"tile={tile} and groups= both say which inputs share a gate. Leave one of them out."
        )
    steps = dict.fromkeys(named, 1) | {along: tile}
    places = []
    for name, length in zip(axes, shape_of(axes), strict=True):
        places.append(np.arange(length) // min(steps.get(name, length), length))
    return np.ravel_multi_index(np.ix_(*places), [place[-1] + 1 for place in places]).ravel()


def _memberships(given: pd.Series, axes: Axes) -> pd.Series:
    """Each member's group, given either way round. Gene sets often name genes that X lacks."""
    if given.map(pd.api.types.is_list_like).any():
        members = given.explode().dropna()
        given = pd.Series(members.index, members.to_numpy())
    known = on_any_axis(given.index, axes)
    if pd.api.types.is_numeric_dtype(given.index) or not known.any():
        return given
    if not known.all():
        warn(
            f"groups names {(~known).sum():,} inputs that X lacks: {listing(given.index[~known])}."
        )
    given = given[known & ~pd.MultiIndex.from_arrays([given.index, given]).duplicated()]
    shared = given.index.duplicated()
    if shared.any():
        raise InputError(
            f"groups puts {listing(given.index[shared].unique())} in several groups, but an input "
            "has one gate. Keep each in one group, or give the overlap a group of its own."
        )
    return given


def _by_id(cost: Any, ids: np.ndarray) -> Any:
    """An array with a cost for each group, in the order of the gates."""
    if isinstance(cost, str | Mapping | pd.Series) or np.shape(cost) != ids.shape:
        return cost
    if set(ids.tolist()) == set(range(len(ids))):
        return np.asarray(cost)[ids.astype(int)]
    if not pd.Index(ids).is_monotonic_increasing:
        raise InputError(
            f"cost is an array, and the groups {listing(ids)} have no evident order. Give a dict "
            "from each group's id to its cost."
        )
    return cost


def _prices(
    cost: Any, axes: Axes, group: np.ndarray, names: np.ndarray | None
) -> np.ndarray | None:
    size = int(group.max()) + 1
    if isinstance(cost, str):
        return np.ones(size) if cost == "count" else None
    by_name = isinstance(cost, Mapping | pd.Series)
    if by_name and names is not None and pd.Series(cost).index.isin(names).all():
        values = per_input("cost", cost, {"group": names})
        owner = np.arange(size)
    elif not by_name and np.shape(cost) == (size,):
        values = np.asarray(cost)
        owner = np.arange(size)
    else:
        values = per_input("cost", cost, axes)
        owner = group
    numbers = np.asarray(pd.to_numeric(values, errors="coerce"), float)
    bad = ~np.isfinite(numbers) | (numbers < 0)
    if bad.any():
        raise InputError(
            f"cost holds {listing(values[bad], 3)} (first at number {bad.argmax()}). Give a finite "
            "cost of 0 or more for every input, or for every group."
        )
    return np.bincount(owner, numbers)


def neighbours(gate_map: GateMap, axes: Axes) -> np.ndarray:
    """The pairs of gates that touch along an ordered axis, or else along the last one."""
    group = np.arange(math.prod(shape_of(axes))) if gate_map.group is None else gate_map.group
    grid = group.reshape(shape_of(axes))
    lines = [np.moveaxis(grid, axis, 0) for axis in ordered_axes(axes) or [-1]]
    pairs = np.hstack([np.stack([line[:-1].ravel(), line[1:].ravel()]) for line in lines])
    pairs = np.unique(np.sort(pairs[:, pairs[0] != pairs[1]], axis=0), axis=1)
    if not pairs.size:
        raise InputError(
            "smoothness needs gates that lie side by side, and these groups leave none. "
            "Leave out smoothness or groups."
        )
    return pairs
