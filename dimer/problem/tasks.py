"""From data and a mode to tasks: label averages, cohorts or single examples."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from dimer.data import seen
from dimer.data.axes import Axes, as_column, has_named_columns
from dimer.data.control import CONTROL, has_control, is_control
from dimer.data.dataset import Dataset, finite_chunks, is_continuous
from dimer.data.labels import is_categorical
from dimer.errors import InputError, listing
from dimer.network import Model
from dimer.problem.baselines import choices
from dimer.problem.baselines.alleles import check_unshifted
from dimer.problem.baselines.averages import label_means
from dimer.problem.baselines.choices import Baselines, Shuffles
from dimer.problem.baselines.matched import matched_baselines
from dimer.problem.gates import GateMap
from dimer.problem.problem import Pairs
from dimer.problem.shuffling.shuffled import Shuffled, shuffles_for
from dimer.problem.shuffling.shuffles import Places, expected, mean_shuffle
from dimer.problem.target import balanced_weights

MODES = ("mean", "cohort", "example")
# The groups of a continuous y, and the one group where a model of one number is given no y.
QUARTERS, EVERYONE = ("high", "low", "middle"), "all"
COHORT_SIZE = 5000
_COHORT_VALUES = 2**25
# Setting every label against all other examples takes quadratic time, so past this many labels
# the others are sampled.
_EXACT_LABELS, _FEWEST_OTHERS = 20, 200


@dataclass(frozen=True, eq=False)
class Tasks:
    """What each gate vector is for: all that is needed, beside the gates, to rebuild a feature."""

    mode: str
    labels: np.ndarray  # those asked for, in order
    references: Dataset  # one row a task: a label's average, or an example
    baselines: Baselines | Shuffles
    gate_map: GateMap
    counts: np.ndarray | None = None  # (labels,): the examples that have each
    errors: np.ndarray | None = None  # (labels, D): the standard error of each average
    seen: np.ndarray | None = None  # the ids of all examples that were given
    spread: np.ndarray | None = None  # (tasks, D), for cohorts, whose examples are not kept
    checksums: np.ndarray | None = None  # for tracks, those of the examples in `seen`
    groups: np.ndarray | None = None  # for tracks, all labels that were given
    control_error: np.ndarray | None = None  # (D,): that of a baseline that is the control's mean

    def __len__(self) -> int:
        return len(self.references)

    @property
    def inputs(self) -> int:
        """The number of values in one input, D."""
        return math.prod(self.references.X.shape[1:])

    @cached_property
    def _label_numbers(self) -> np.ndarray:
        return pd.Index(self.labels).get_indexer(self.references.y)

    def label_numbers(self, tasks: Any) -> np.ndarray:
        """The place of each task's label in `labels`."""
        return self._label_numbers[tasks]

    def _flat(self, tasks: np.ndarray) -> np.ndarray:
        return np.asarray(self.references.X[tasks], float).reshape(len(tasks), 1, -1)

    def ends(self, tasks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """These tasks' references (n, 1, D) and baselines (n or 1, K, D), in float64."""
        references = self._flat(tasks)
        baselines = self.baselines.of(references[:, 0], self.label_numbers(tasks), tasks)
        return references, self.gate_map.confined(references, baselines)

    def permitted(self, tasks: np.ndarray) -> np.ndarray | None:
        """Which inputs (n, D) lie in the gates' direction; None where they have none."""
        return self.gate_map.on_side(*self.ends(tasks)) if self.gate_map.direction else None

    def pairs(self, model: Model | None, tasks: np.ndarray) -> Pairs:
        """Each of these tasks' reference against each of its baselines."""
        reference, baseline = self.gate_map.one_sided(*self.ends(tasks), self.permitted(tasks))
        count = baseline.shape[1]
        label = class_numbers(model, self.labels[self.label_numbers(tasks)])
        return Pairs(label, reference, baseline, np.full(count, 1 / count), np.ones(count, bool))

    def block(self, model: Model, tasks: np.ndarray) -> Pairs | Shuffled:
        """What a method is given of these tasks: `pairs`, or what it needs to draw its own."""
        if isinstance(self.baselines, Baselines):
            return self.pairs(model, tasks)
        label = class_numbers(model, self.labels[self.label_numbers(tasks)])
        places, count = self.baselines.places, self.baselines.count
        return Shuffled(label, self._flat(tasks), np.ones(1, bool), places, count)

    def means(self, tasks: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """These tasks' references, their mean baselines, and `spread`; each (n, D)."""
        references = self._flat(tasks)[:, 0]
        if isinstance(self.baselines, Shuffles):
            places = self.baselines.places
            mean = mean_shuffle(references, places, self.baselines.seed, self.baselines.count)
            _, spread = expected(references, places)
        else:
            mean, spread = self.ends(tasks)[1].mean(axis=1), self.pairs(None, tasks).spread()
        spread = spread if self.spread is None else self.spread[tasks]
        return references, np.broadcast_to(mean, references.shape), spread

    def runs(self, most: int, drawn: bool = True) -> Iterator[np.ndarray]:
        """The task numbers in even runs, each with at most about `most` values in its pairs.

        Shuffles take no room unless they are `drawn`.
        """
        counted = drawn or isinstance(self.baselines, Baselines)
        each = self.inputs * (self.baselines.count if counted else 1)
        count = math.ceil(len(self) * each / most)
        # Few threads share an even number of runs best.
        count = min(len(self), count + count % 2 * (count > 1))
        return iter(np.array_split(np.arange(len(self)), count))

    def take(self, tasks: np.ndarray) -> "Tasks":
        """Some of the tasks."""
        labels = np.unique(self.label_numbers(tasks))
        return replace(
            self,
            labels=self.labels[labels],
            references=self.references[tasks].replace(whole_mean=None),
            baselines=self.baselines.take(labels, tasks),
            counts=None if self.counts is None else self.counts[labels],
            errors=None if self.errors is None else self.errors[labels],
            spread=None if self.spread is None else self.spread[tasks],
        )


def model_for(model: Any, axes: Axes) -> Model:
    """What the user gave as a model, checked, and taking inputs laid out as `axes`."""
    if not isinstance(model, Model):
        raise InputError(
            f"model is a {type(model).__name__}, not a dimer model. Make one with dimer.load_model "
            "(from a saved file), dimer.from_torch or dimer.from_sklearn."
        )
    if not model.is_number:
        model.check_classifier()
    return model.for_axes(axes)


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
    return [low, above] if y.min() == low else [below, high if y.max() == high else above]


def groups_of(y: np.ndarray, cuts: list[float] | None = None) -> np.ndarray:
    """Labels as they are; a continuous y as "high", "low" and "middle", at its cuts or these."""
    cuts = cuts if cuts and y.dtype.kind in "iuf" else cuts_of(y)
    if cuts is None:
        return y
    return as_column(QUARTERS)[np.where(y >= cuts[1], 0, np.where(y <= cuts[0], 1, 2))]


def labelled(
    model: Model, data: Dataset, mode: str, cuts: list[float] | None = None, dtype: type = float
) -> Dataset:
    """The data with the label, or for a model of one number the group, of every example."""
    if not len(data):
        raise InputError(f"X has the shape {data.X.shape}, with no examples. Give at least one.")
    if model.is_number:
        return data.replace(
            y=np.full(len(data), EVERYONE) if data.y is None else groups_of(data.y, cuts)
        )
    if data.y is None and mode != "example":
        raise InputError(
            f'reference="{mode}" needs the labels. Pass y, or a Dataset that has them; for the '
            "network's own, y=model.classify(X)."
        )
    if data.y is None:
        return data.replace(
            y=as_column(model.classes)[outputs_of(model, data, dtype).argmax(axis=1)]
        )
    return data


def outputs_of(model: Model, data: Dataset, dtype: type = float) -> np.ndarray:
    """The logits, or the one number, of each example."""
    chunks = (values.reshape(len(values), -1) for _, values in finite_chunks(data))
    return np.concatenate([model.forward(np.asarray(x, dtype)) for x in chunks])


def plan(
    model: Model,
    data: Dataset,
    mode: str,
    labels: Any,
    baseline: Any,
    gate_map: GateMap,
    seed: int,
    effort: float = 1.0,
) -> tuple[Tasks, Baselines | Shuffles]:
    """The tasks that a call asks for, and the baselines of the data's examples. It has labels."""
    assert data.y is not None
    codes, present = pd.factorize(data.y)
    chosen = _chosen_labels(model, present, labels, mode, has_control(data))
    counts = np.bincount(codes)
    if baseline is None:
        name = default_baseline(data, mode)
    else:
        name = choices.baseline_name(baseline, data.axes)
    gate_map.check_baseline(name)
    known = data.whole_mean if baseline is None and name == "mean" else None
    pooled = name in ("mean", "others") and known is None
    # Only figures of levels draw the averages' errors, and these cost as much as the averages.
    with_errors = mode != "example" and (data.kind == "tracks" or has_named_columns(data.axes))
    means, errors = label_means(data, codes, with_errors)

    baselines: Baselines | Shuffles
    control_error = None
    if known is not None:
        baselines = Baselines(name, known.reshape(1, 1, -1).copy())
    elif name == choices.OF_CONTROL:
        label = control_label(present) if data.kind == "tracks" else None
        is_own = np.asarray(present, object) == label
        remembers = mode == "example" and baseline is None and label == CONTROL
        control = _control_mean(data, means[is_own], remembers)
        baselines = choices.from_control(control, means, counts, chosen, is_own[chosen])
        if errors is not None and is_own.any():
            control_error = errors[is_own][0]
    elif pooled:
        if baseline is None:
            _check_mean_is_sound(model, present, len(data), mode)
        baselines = choices.from_means(name, means, counts, chosen)
    elif name == "shuffle":
        baselines = Shuffles(
            Places.of(data.axes, gate_map.within), seed, shuffles_for(model, effort)
        )
    elif name == "matched":
        classes = class_numbers(model, present[chosen])
        baselines = matched_baselines(model, gate_map, means, counts, chosen, classes)
    elif name == "zero":
        baselines = Baselines(name, np.zeros((1, 1, means.shape[1])))
    else:
        baselines = choices.from_array(baseline, data.axes, len(data), mode == "example")
        check_unshifted(data, baselines.stacks)

    if mode == "example":
        rows = np.flatnonzero(np.isin(codes, chosen))
        references = data[rows].replace(dropped=None, whole_mean=None)
        own = baselines.take(np.arange(len(chosen)), rows)
    else:
        averages, own = means[chosen].reshape(-1, *data.X.shape[1:]), baselines
        references = Dataset(averages, present[chosen], axes=data.axes, attrs=data.attrs)
        if isinstance(own, Baselines) and own.name == "paired":
            own = Baselines(
                "array", np.stack([own.stacks[codes == c].mean(axis=0) for c in chosen])
            )
    errors = None if errors is None else errors[chosen]
    tasks = Tasks(
        mode, present[chosen], references, own, gate_map, counts[chosen], errors, data.ids
    )
    if data.kind == "tracks":
        tasks = replace(
            tasks, checksums=seen.checksums(data), groups=present, control_error=control_error
        )
    return tasks, baselines


def control_label(labels: Any) -> str | None:
    """The control among the labels of tracks: the unchanged genes, or a continuous y's middle."""
    present = set(labels)
    if CONTROL in present:
        return CONTROL
    return "middle" if present == set(QUARTERS) else None


def default_baseline(data: Dataset, mode: str) -> str:
    """The name of the baseline that suits this data, which has labels."""
    if data.kind == "tracks":
        label = control_label(pd.unique(data.y))
        # The middle half depends on the cuts, so a slice does not remember it for its examples.
        suits = label == CONTROL or (label is not None and mode != "example")
        if suits or data.control_mean is not None:
            return choices.OF_CONTROL
    return choices.baseline_name(None, data.axes)


def _control_mean(data: Dataset, own: np.ndarray, remembers: bool) -> np.ndarray:
    """The mean of the data's `own` control (1 or 0, D), or of the one that a slice remembers.

    A single example's baseline must not depend on its company, so it prefers the remembered one.
    Averages prefer their own, since the remembered one holds the genes that are to test them.
    """
    if data.control_mean is not None and (remembers or not len(own)):
        return data.control_mean
    if not len(own):
        raise InputError(
            f'baseline="control" is the mean of the genes labelled {CONTROL!r}, and needs genomic '
            "tracks that have some. Get them from differential_labels, or choose another baseline."
        )
    return own[0]


def _check_mean_is_sound(model: Model, present: np.ndarray, examples: int, mode: str) -> None:
    """Refuse a default baseline that would be the very thing that is to be explained."""
    mixed = model.is_number and mode == "example" and present[0] == EVERYONE and examples > 1
    if len(present) == 1 and not mixed:
        held = "one example" if examples == 1 else f"only examples of {listing(present)}"
        raise InputError(
            f"The default baseline for this kind of data is the mean of all examples, but X holds "
            f"{held}. Pass baseline=, such as the mean of the full data (full.mean(axis=0)) or "
            '"zero"; or slice a dimer.Dataset of the full data, which remembers its mean.'
        )


def _chosen_labels(
    model: Model, present: np.ndarray, labels: Any, mode: str, controlled: bool
) -> np.ndarray:
    """The places in `present` of the labels asked for.

    By default they are all but a control, in the model's order.
    """
    if labels is None and controlled and len(present) > 1:
        changed = np.flatnonzero(~is_control(present))
        return changed[_chosen_labels(model, present[changed], None, mode, False)]
    if labels is None and model.is_number:
        order = np.array(sorted(range(len(present)), key=lambda n: _sort_key(present[n])))
        # The middle half has no average worth explaining, but each of its examples has a feature.
        quartered = set(present.tolist()) <= set(QUARTERS) and mode != "example"
        return order[present[order] != "middle"] if quartered and len(order) > 1 else order
    if labels is None:
        classes = set(model.classes)
        shared = [label for label in present.tolist() if label in classes]
        if 1 < len(shared) == len(model.classes) < len(present):
            raise InputError(
                f"y has the labels {listing(present, 12)}, but the model's classes= are only "
                f"{listing(shared)}. Leave the other examples out, or pass labels={shared!r:.200}."
            )
        return np.argsort(class_numbers(model, present))
    asked = pd.unique(as_column(list(labels) if pd.api.types.is_list_like(labels) else [labels]))
    numbers = class_numbers(model, asked)
    known = {label: place for place, label in enumerate(present.tolist())}
    absent = [label for label in asked.tolist() if label not in known]
    if absent or not len(numbers):
        raise InputError(
            f"labels=[{listing(asked)}] must name labels that have examples, but y has none of "
            f"[{listing(absent)}]; it holds {listing(present)}. Choose among those."
        )
    return np.array([known[label] for label in asked.tolist()])


def _sort_key(label: Any) -> tuple[str, Any]:
    return type(label).__name__, label


def most_others(examples: int, labels: int) -> int:
    """How many of the other labels' examples each label is set against."""
    return max(_FEWEST_OTHERS, _EXACT_LABELS * examples // labels)


def cohorts(
    model: Model,
    data: Dataset,
    tasks: Tasks,
    baselines: Baselines | Shuffles,
    contrasts: bool,
    size: int | None,
    seed: int,
) -> Iterator[Pairs | Shuffled]:
    """For each label, its examples; and if the target `contrasts` them, the other side's."""
    codes, present = pd.factorize(data.y)
    if contrasts and len(present) < 2:
        raise InputError(
            f"A cohort is fitted against the other labels, but y holds only {listing(present)}. "
            "Include examples of the others, and choose with labels=."
        )
    others = size or most_others(len(data), len(present))
    affordable = _COHORT_VALUES // (2 * baselines.per_example * tasks.inputs)
    size = size or int(np.clip(affordable, 16, COHORT_SIZE))
    # A model without that class cannot be asked to give it to the control.
    controlled = has_control(data) and CONTROL in model.classes
    for task, code in enumerate(pd.Index(present).get_indexer(tasks.labels)):
        own, random = codes == code, np.random.default_rng(seed)
        rest = is_control(data.y) if controlled and present[code] != CONTROL else ~own
        # In random order, so that any stride through them is a fair sample.
        first, second = (random.permutation(np.flatnonzero(side))[:size] for side in (own, rest))
        rows = np.r_[first, second[: others * contrasts]]
        examples = np.asarray(data.X[rows], float).reshape(len(rows), -1)
        label = class_numbers(model, tasks.labels[[task]])
        if isinstance(baselines, Shuffles):
            yield Shuffled.cohort(label, examples, own[rows], baselines.places, baselines.count)
            continue
        reference, baseline = baselines.of_cohort(examples, task, rows)
        baseline = tasks.gate_map.confined(reference, baseline)
        ends = tasks.gate_map.one_sided(
            reference[None], baseline[None], tasks.permitted(np.r_[task])
        )
        wanted = own[rows].repeat(baselines.per_example)
        yield Pairs(label, *ends, balanced_weights(wanted), wanted)
