"""The features of one call, and how to find one by its label, slack and example."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from dimer.data.axes import as_column
from dimer.errors import InputError, listing
from dimer.network import Model
from dimer.network.backend import NumpyBackend
from dimer.problem.features import FeatureTable
from dimer.problem.problem import Problem, pose
from dimer.problem.targets import target_type
from dimer.problem.tasks import Tasks

_VALUES_AT_ONCE = 2**21


class Between(NamedTuple):
    """What the features of n tasks lie between."""

    reference: np.ndarray  # (n, D)
    baseline: np.ndarray  # (n, D): the mean of its baselines
    spread: np.ndarray  # (n, D): the mean distance between the two


class Index:
    """A feature for each task and ε. Row number = task × len(epsilons) + the place of ε."""

    def __init__(
        self, tasks: Tasks, epsilons: np.ndarray, found: FeatureTable, question: str
    ) -> None:
        self.tasks, self.epsilons, self.found, self.question = tasks, epsilons, found, question
        self.numeric = "kept" in found.figures
        self.target = target_type(question, self.numeric)

    @cached_property
    def size(self) -> int:
        """The number of gates."""
        group = self.tasks.gate_map.group
        return self.tasks.inputs if group is None else int(group.max()) + 1

    @cached_property
    def _ids(self) -> pd.Index:
        return pd.Index(self.tasks.references.ids)

    def rows_of(self, tasks: np.ndarray, places: np.ndarray | None = None) -> np.ndarray:
        """The rows of these tasks, at the ε with these places or at all."""
        places = np.arange(len(self.epsilons)) if places is None else places
        return (tasks[:, None] * len(self.epsilons) + places).ravel()

    def keys(self, rows: np.ndarray) -> dict[str, Any]:
        """The columns that say which feature each of these rows is."""
        task, place = np.divmod(rows, len(self.epsilons))
        keys = {"label": pd.Index(self.tasks.references.y)[task], "epsilon": self.epsilons[place]}
        return keys | ({"example": self._ids[task]} if self.tasks.mode == "example" else {})

    def gates(self, rows: np.ndarray) -> np.ndarray:
        """The gates (n, G) of these rows; NaN where there is no feature."""
        return self.found.gates(rows, self.size)

    def input_gates(self, tasks: np.ndarray, gates: np.ndarray) -> np.ndarray:
        """The gates (n, G) of n tasks, or of one, as a gate for each input (n, D).

        An input on the wrong side of the baseline stays shut, even in a group that is open.
        """
        gates = self.tasks.gate_map.to_inputs(gates)
        permitted = self.tasks.permitted(tasks)
        return gates if permitted is None else gates * permitted

    def gated(self, gate: np.ndarray, reference: np.ndarray, baseline: np.ndarray) -> np.ndarray:
        """The input that these gates give: what they keep, or what is left after their removal."""
        if self.question == "necessary":
            return reference + gate * (baseline - reference)
        return baseline + gate * (reference - baseline)

    def ends(self, tasks: np.ndarray) -> Between:
        """The references and baselines of these tasks."""
        return Between(*self.tasks.means(tasks))

    def blocks(self, drawn: bool = False) -> Iterator[tuple[np.ndarray, Between]]:
        """Walk over the tasks in runs of bounded size, which leave room for shuffles if `drawn`."""
        for tasks in self.tasks.runs(_VALUES_AT_ONCE, drawn):
            yield tasks, self.ends(tasks)

    def places(self, epsilon: Any) -> np.ndarray:
        """The places of one ε or several; of all, for None."""
        if epsilon is None:
            return np.arange(len(self.epsilons))
        asked = np.asarray(pd.to_numeric(_several(epsilon), errors="coerce"), float)
        places = np.abs(self.epsilons - asked[:, None]).argmin(axis=1)
        if not len(asked) or not np.isclose(self.epsilons[places], asked, 1e-6, 0).all():
            raise InputError(
                f"epsilon={epsilon!r} is not in this result, which has "
                f"{listing(self.epsilons, 25)}. Choose among those, or extract again."
            )
        return np.unique(places)

    def tasks_of(self, label: Any, example: Any) -> np.ndarray:
        """The tasks of one label or several, and of one example or several; of all, for None."""
        tasks = np.arange(len(self.tasks))
        if example is not None:
            if self.tasks.mode != "example":
                raise InputError(
                    f'example={example!r} needs a result of reference="example", and this one is '
                    f'of reference="{self.tasks.mode}". Leave example out.'
                )
            tasks = _looked_up("example", example, self._ids)
        if label is not None:
            wanted = _looked_up("label", label, pd.Index(self.tasks.labels))
            tasks = tasks[np.isin(self.tasks.label_numbers(tasks), wanted)]
        if not len(tasks):
            raise InputError(
                f"The example {example!r} does not have the label {label!r} in this result. "
                "Its label is in `summary`."
            )
        return tasks

    def one_task(self, label: Any, example: Any) -> np.ndarray:
        """Like `tasks_of`, where exactly one is meant."""
        tasks = self.tasks_of(label, example)
        if len(tasks) > 1:
            name = "example" if self.tasks.mode == "example" else "label"
            values = self.keys(tasks * len(self.epsilons))[name]
            raise InputError(f"Say which feature with {name}=, one of {listing(values)}.")
        return tasks

    def one_place(self, epsilon: Any) -> np.ndarray:
        """Like `places`, where exactly one is meant."""
        if len(places := self.places(epsilon)) > 1:
            raise InputError(f"Say which slack with epsilon=, one of {listing(self.epsilons, 25)}.")
        return places


def posed(sweep: Index, model: Model, tasks: np.ndarray) -> Problem:
    """The problem that these tasks' features solve, without the structure of their gates."""
    pairs = sweep.tasks.pairs(model, tasks)
    return pose(NumpyBackend(model), sweep.target, pairs, sweep.tasks.gate_map)


def _several(values: Any) -> np.ndarray:
    return as_column(list(values) if pd.api.types.is_list_like(values) else [values])


def _looked_up(name: str, values: Any, known: pd.Index) -> np.ndarray:
    # Ids from a MultiIndex are tuples, and one of those is not a list of ids.
    asked = [values] if isinstance(values, tuple) and values in known else _several(values).tolist()
    places = known.get_indexer(asked)
    if not len(asked) or (places < 0).any():
        absent = [value for value, place in zip(asked, places, strict=True) if place < 0]
        raise InputError(
            f"This result has no {name} {listing(absent) or '[]'}. It has {listing(known)}."
        )
    return pd.unique(places)
