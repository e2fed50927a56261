"""Each example's label or group, and the labels that a call asks for."""

from typing import Any

import numpy as np
import pandas as pd

from dimer.data.alleles import is_variants
from dimer.data.axes import as_column, one_or_several
from dimer.data.control import CONTROL, has_control, is_control
from dimer.data.dataset import Dataset, finite_chunks, is_continuous
from dimer.data.labels import is_categorical
from dimer.errors import InputError, listing
from dimer.network import Model
from dimer.network.backend import Backend

# The groups of a continuous y.
QUARTERS = ("high", "low", "middle")
# The one group where a model of one number is given no y.
EVERYONE = "all"


def class_numbers(model: Model | None, labels: Any) -> np.ndarray:
    """The model's output number for each label; 0 for one number, whose labels are groups."""
    if model is None or model.is_number:
        return np.zeros(len(labels), int)
    codes, distinct = pd.factorize(as_column(labels))
    return np.array([model.class_index(label) for label in distinct.tolist()], int)[codes]


def cuts_of(y: np.ndarray | None) -> list[float] | None:
    """The most that is "low" and the least that is "high", if y is continuous: its quartiles."""
    if y is None or is_categorical(y):
        return None
    if not is_continuous(y.astype(float) if y.dtype.kind in "iu" else y):
        return None
    low, high = np.quantile(y.astype(float), [0.25, 0.75]).tolist()
    if low < high:
        return [low, high]
    # Half the values tie, as zeros do. They are a group only where no value lies beyond them.
    below, above = np.nextafter(low, [-np.inf, np.inf]).tolist()
    if y.min() == low:
        return [low, above]
    if y.max() == high:
        return [below, high]
    return [below, above]


def groups_of(y: np.ndarray, cuts: list[float] | None = None) -> np.ndarray:
    """Labels as they are; a continuous y as "high", "low" and "middle", at its cuts or these."""
    if not cuts or y.dtype.kind not in "iuf":
        cuts = cuts_of(y)
    if cuts is None:
        return y
    low, high = cuts
    return as_column(QUARTERS)[np.select([y >= high, y <= low], [0, 1], default=2)]


def labelled(
    backend: Backend, data: Dataset, mode: str, cuts: list[float] | None = None, labels: Any = None
) -> Dataset:
    """The data with the label, or for a model of one number the group, of every example.

    Variants without y all get the one label in `labels`; else, of two classes, the second.
    """
    model = backend.model
    if not len(data):
        raise InputError(f"X has the shape {data.X.shape}, with no examples. Give at least one.")
    if model.is_number:
        groups = np.full(len(data), EVERYONE) if data.y is None else groups_of(data.y, cuts)
        return data.replace(y=groups)
    if data.y is not None:
        return data
    if is_variants(data):
        asked = model.classes[1:] if labels is None else one_or_several(labels)
        if len(asked) == 1:
            return data.replace(y=as_column(asked).repeat(len(data)))
    if mode != "example":
        raise InputError(
            f'reference="{mode}" needs the labels. Pass y, or a Dataset that has them; for the '
            "network's own, y=model.classify(X). For a feature of each example, pass "
            'reference="example".'
        )
    most_probable = outputs_of(backend, data).argmax(axis=1)
    return data.replace(y=as_column(model.classes)[most_probable])


def outputs_of(backend: Backend, data: Dataset, dtype: type = float) -> np.ndarray:
    """The logits, or the one number, of each example; shape (examples, O)."""
    outputs = []
    for _, values in finite_chunks(data):
        inputs: np.ndarray = np.asarray(values, dtype).reshape(len(values), 1, -1)
        outputs.append(backend.outputs(backend.to_device(inputs))[:, 0])
    return np.concatenate(outputs)


def control_label(labels: Any) -> str | None:
    """The control among the labels of tracks: the unchanged genes, or a continuous y's middle."""
    present = set(labels)
    if CONTROL in present:
        return CONTROL
    return "middle" if present == set(QUARTERS) else None


def chosen_labels(model: Model, data: Dataset, labels: Any, mode: str) -> np.ndarray:
    """The places of the labels asked for, among the data's labels in order of first appearance.

    By default they are all but a control, in the model's order.
    """
    _, present = pd.factorize(data.y)
    if labels is not None:
        return _asked_for(model, present, labels)
    places = np.arange(len(present))
    if has_control(data) and len(present) > 1:
        places = places[~is_control(present)]
    if model.is_number:
        return places[_in_order_of_groups(present[places], mode)]
    return places[_in_order_of_classes(model, present[places])]


def _in_order_of_groups(present: np.ndarray, mode: str) -> np.ndarray:
    keys = [(type(group).__name__, group) for group in present]
    order = np.array(sorted(range(len(present)), key=keys.__getitem__))
    # The middle half has no average worth explaining, but each of its examples has a feature.
    if set(present.tolist()) <= set(QUARTERS) and mode != "example" and len(order) > 1:
        return order[present[order] != "middle"]
    return order


def _in_order_of_classes(model: Model, present: np.ndarray) -> np.ndarray:
    classes = set(model.classes)
    shared = [label for label in present.tolist() if label in classes]
    if 1 < len(shared) == len(model.classes) < len(present):
        raise InputError(
            f"y has the labels {listing(present, 12)}, but the model's classes= are only "
            f"{listing(shared)}. Leave the other examples out, or pass labels={shared!r:.200}."
        )
    return np.argsort(class_numbers(model, present))


def _asked_for(model: Model, present: np.ndarray, labels: Any) -> np.ndarray:
    asked = pd.unique(one_or_several(labels))
    numbers = class_numbers(model, asked)
    known = {label: place for place, label in enumerate(present.tolist())}
    absent = [label for label in asked.tolist() if label not in known]
    if absent or not len(numbers):
        raise InputError(
            f"labels=[{listing(asked)}] must name labels that have examples, but y has none of "
            f"[{listing(absent)}]; it holds {listing(present)}. Choose among those."
        )
    return np.array([known[label] for label in asked.tolist()])
