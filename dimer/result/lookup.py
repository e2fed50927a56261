"""How to find a result's features by their label, slack and example, and what lies behind them.

A result has a feature for each task and ε. Its row number is task × len(epsilons) + the place of ε.
"""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from dimer.data.axes import one_or_several
from dimer.errors import InputError, listing
from dimer.network import Model
from dimer.network.backend import NumpyBackend
from dimer.problem.problem import Problem, pose
from dimer.problem.tasks import Between

if TYPE_CHECKING:
    from dimer.result.result import Result

VALUES_AT_ONCE = 2**21


# ---- From what the user names to tasks, places of ε and rows


def places(result: "Result", epsilon: Any) -> np.ndarray:
    """The places of one ε or several; of all, for None."""
    if epsilon is None:
        return np.arange(len(result.epsilons))
    asked = np.asarray(pd.to_numeric(one_or_several(epsilon), errors="coerce"), float)
    nearest = np.abs(result.epsilons - asked[:, None]).argmin(axis=1)
    if not len(asked) or not np.isclose(result.epsilons[nearest], asked, 1e-6, 0).all():
        raise InputError(
            f"epsilon={epsilon!r} is not in this result, which has "
            f"{listing(result.epsilons, 25)}. Choose among those, or extract again."
        )
    return np.unique(nearest)


def tasks_of(result: "Result", label: Any, example: Any) -> np.ndarray:
    """The tasks of one label or several, and of one example or several; of all, for None."""
    tasks = np.arange(len(result.tasks))
    if example is not None:
        if result.mode != "example":
            raise InputError(
                f'example={example!r} needs a result of reference="example", and this one is '
                f'of reference="{result.mode}". Leave example out.'
            )
        tasks = _looked_up("example", example, result.tasks.ids)
    if label is not None:
        wanted = _looked_up("label", label, pd.Index(result.labels))
        tasks = tasks[np.isin(result.tasks.label_numbers(tasks), wanted)]
    if not len(tasks):
        raise InputError(
            f"The example {example!r} does not have the label {label!r} in this result. "
            "Its label is in `summary`."
        )
    return tasks


def one_task(result: "Result", label: Any, example: Any) -> np.ndarray:
    """Like `tasks_of`, where exactly one is meant."""
    tasks = tasks_of(result, label, example)
    if len(tasks) > 1:
        name = task_key(result)
        values = key_columns(result, tasks * len(result.epsilons))[name]
        raise InputError(f"Say which feature with {name}=, one of {listing(values)}.")
    return tasks


def one_place(result: "Result", epsilon: Any) -> np.ndarray:
    """Like `places`, where exactly one is meant."""
    found = places(result, epsilon)
    if len(found) > 1:
        raise InputError(f"Say which slack with epsilon=, one of {listing(result.epsilons, 25)}.")
    return found


def rows_of(result: "Result", tasks: np.ndarray, at: np.ndarray | None = None) -> np.ndarray:
    """The rows of these tasks: `at` these places of ε, or at all."""
    if at is None:
        at = np.arange(len(result.epsilons))
    return (tasks[:, None] * len(result.epsilons) + at).ravel()


def task_key(result: "Result") -> str:
    """The key that tells the result's tasks apart."""
    return "example" if result.mode == "example" else "label"


def key_columns(result: "Result", rows: np.ndarray) -> dict[str, pd.Index]:
    """These rows of `result.keys`, as the first columns of another table."""
    return {str(name): pd.Index(column)[rows] for name, column in result.keys.items()}


def _looked_up(name: str, values: Any, known: pd.Index) -> np.ndarray:
    # Ids from a MultiIndex are tuples, and one of those is not a list of ids.
    is_one_id = isinstance(values, tuple) and values in known
    asked = [values] if is_one_id else one_or_several(values).tolist()
    found = known.get_indexer(asked)
    if not len(asked) or (found < 0).any():
        absent = [value for value, place in zip(asked, found, strict=True) if place < 0]
        raise InputError(
            f"This result has no {name} {listing(absent) or '[]'}. It has {listing(known)}."
        )
    return pd.unique(found)


# ---- From tasks and rows to arrays


def gates(result: "Result", rows: np.ndarray) -> np.ndarray:
    """The gates (n, G) of these rows; NaN where there is no feature."""
    return result.found.gates(rows, result.tasks.gate_count)


def input_gates(result: "Result", tasks: np.ndarray, gate: np.ndarray) -> np.ndarray:
    """The gates (n, G) of n tasks, or of one, as a gate for each input (n, D).

    An input on the wrong side of the baseline stays shut, even in a group that is open.
    """
    gate = result.tasks.gate_map.to_inputs(gate)
    permitted = result.tasks.permitted(tasks)
    return gate if permitted is None else gate * permitted


def blocks(result: "Result") -> Iterator[tuple[np.ndarray, Between]]:
    """Walk over the tasks in runs of bounded size."""
    for tasks in result.tasks.runs(VALUES_AT_ONCE, drawn=False):
        yield tasks, result.tasks.between(tasks)


# ---- What needs the network


def model_of(result: "Result") -> Model:
    """The result's model, which a file may lack."""
    if result.model is None:
        raise InputError(
            "This result was saved without its model, which ran through PyTorch. "
            "Set `result.model = model` first."
        )
    return result.model


def posed(result: "Result", model: Model, tasks: np.ndarray) -> Problem:
    """The problem that these tasks' features solve, without the structure of their gates."""
    pairs = result.tasks.pairs(model, tasks)
    backend = NumpyBackend(model, result.settings.get("batch_size"))
    return pose(backend, result.target, pairs, result.tasks.gate_map)
