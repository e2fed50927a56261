"""From data and a mode to tasks: label averages, cohorts or single examples."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from dimer.data import seen
from dimer.data.alleles import is_variants
from dimer.data.axes import has_named_columns
from dimer.data.dataset import Dataset
from dimer.data.stores.rows import subset
from dimer.errors import InputError
from dimer.network import Model
from dimer.network.backend import NumpyBackend
from dimer.problem import variants
from dimer.problem.baselines.averages import label_means
from dimer.problem.baselines.choices import OF_CONTROL, Baselines, Shuffles
from dimer.problem.baselines.choosing import choose_baselines
from dimer.problem.gates import GateMap
from dimer.problem.labels import chosen_labels, class_numbers, control_label
from dimer.problem.problem import Pairs
from dimer.problem.shuffling.shuffled import Shuffled
from dimer.problem.shuffling.shuffles import expected, mean_shuffle

MODES = ("mean", "cohort", "example")


class Between(NamedTuple):
    """What the features of n tasks lie between."""

    reference: np.ndarray  # (n, D)
    baseline: np.ndarray  # (n, D): the mean of its baselines
    spread: np.ndarray  # (n, D): the mean distance between the two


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
    def gate_count(self) -> int:
        """The number of gates, G."""
        return self.gate_map.count(self.inputs)

    @property
    def in_tiles(self) -> bool:
        """Whether these are sequences in tiles, whose tables and figures show no single letter."""
        return self.gate_map.tile is not None and self.references.kind == "dna"

    @property
    def of_variants(self) -> bool:
        """Whether each reference is a variant's window, in which its allele always stays."""
        return is_variants(self.references)

    @cached_property
    def ids(self) -> pd.Index:
        """The id of each task's reference."""
        return pd.Index(self.references.ids)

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
        baselines = self._with_alleles(tasks, baselines, references)
        return references, self.gate_map.confined(references, baselines)

    def _with_alleles(self, tasks: np.ndarray, values: np.ndarray, at_alleles: Any) -> np.ndarray:
        """Values (n, K, D), with others in the place of any variant's reference allele."""
        if not self.of_variants:
            return values
        is_own = variants.alleles_of(self.references, tasks).is_own
        return np.where(is_own[:, None], at_alleles, values)

    def permitted(self, tasks: np.ndarray) -> np.ndarray | None:
        """Which inputs (n, D) lie in the gates' direction; None where they have none."""
        if not self.gate_map.direction:
            return None
        references, baselines = self.ends(tasks)
        return self.gate_map.on_side(references, baselines)

    def pairs(self, model: Model | None, tasks: np.ndarray) -> Pairs:
        """Each of these tasks' reference against each of its baselines."""
        if self.of_variants:
            raise InputError(
                "This needs one input for each baseline, and a variant has two. For a variant's "
                'LP, extract again with solver="highs", which keeps it.'
            )
        reference, baseline = self.ends(tasks)
        reference, baseline = self.gate_map.one_sided(reference, baseline, self.permitted(tasks))
        count = baseline.shape[1]
        label = class_numbers(model, self.labels[self.label_numbers(tasks)])
        return Pairs(label, reference, baseline, np.full(count, 1 / count), np.ones(count, bool))

    def block(self, model: Model, tasks: np.ndarray) -> Pairs | Shuffled:
        """What a method is given of these tasks: `pairs`, or what it needs to draw its own."""
        if isinstance(self.baselines, Baselines):
            return self.pairs(model, tasks)
        label = class_numbers(model, self.labels[self.label_numbers(tasks)])
        places = self.baselines.places
        count = self.baselines.count
        alleles = variants.alleles_of(self.references, tasks) if self.of_variants else None
        return Shuffled(label, self._flat(tasks), np.ones(1, bool), places, count, alleles)

    def between(self, tasks: np.ndarray) -> Between:
        """These tasks' references, their mean baselines, and the distance of the two."""
        references = self._flat(tasks)[:, 0]
        if isinstance(self.baselines, Shuffles):
            places = self.baselines.places
            mean = mean_shuffle(references, places, self.baselines.seed, self.baselines.count)
            mean = self._with_alleles(tasks, mean[:, None], references[:, None])[:, 0]
        else:
            mean = self.ends(tasks)[1].mean(axis=1)
        return Between(references, np.broadcast_to(mean, references.shape), self._spread(tasks))

    def costs(self, tasks: np.ndarray) -> np.ndarray:
        """Each gate's area (n, G) in these tasks."""
        return self.gate_map.cost(self._spread(tasks))

    def _spread(self, tasks: np.ndarray) -> np.ndarray:
        if self.spread is not None:
            return self.spread[tasks]
        if isinstance(self.baselines, Shuffles):
            distance = expected(self._flat(tasks)[:, 0], self.baselines.places).distance
            return self._with_alleles(tasks, distance[:, None], 0)[:, 0]
        return self.pairs(None, tasks).spread()

    def runs(self, most: int, drawn: bool = True) -> Iterator[np.ndarray]:
        """The task numbers in even runs, each with at most about `most` values in its pairs.

        Shuffles take no room unless they are `drawn`.
        """
        counted = drawn or isinstance(self.baselines, Baselines)
        each = self.inputs * (self.baselines.count if counted else 1)
        count = math.ceil(len(self) * each / most)
        # Few threads share an even number of runs best.
        if count > 1 and count % 2 == 1:
            count += 1
        return iter(np.array_split(np.arange(len(self)), min(count, len(self))))

    def take(self, tasks: np.ndarray) -> "Tasks":
        """Some of the tasks."""
        labels = np.unique(self.label_numbers(tasks))
        return replace(
            self,
            labels=self.labels[labels],
            references=examples_at(self.references, tasks),
            baselines=self.baselines.take(labels, tasks),
            counts=None if self.counts is None else self.counts[labels],
            errors=None if self.errors is None else self.errors[labels],
            spread=None if self.spread is None else self.spread[tasks],
        )


def plan(
    model: Model,
    data: Dataset,
    mode: str,
    labels: Any,
    baseline: Any,
    gate_map: GateMap,
    *,
    seed: int,
    effort: float,
    cap: int | None = None,
) -> tuple[Tasks, Baselines | Shuffles]:
    """The tasks that a call asks for, and the baselines of the data's examples. It has labels.

    `cap` is the user's limit on the inputs in one call of the network.
    """
    if is_variants(data):
        variants.check_choices(mode, baseline)
    codes, present = pd.factorize(data.y)
    chosen = chosen_labels(model, data, labels, mode)
    # Only figures of levels draw the averages' errors, and these cost as much as the averages.
    with_errors = mode != "example" and (data.kind == "tracks" or has_named_columns(data.axes))
    means, errors = label_means(data, codes, with_errors)
    backend = NumpyBackend(model, cap)
    baselines = choose_baselines(
        backend,
        data,
        mode,
        baseline,
        gate_map,
        means=means,
        chosen=chosen,
        seed=seed,
        effort=effort,
    )

    if mode == "example":
        rows = np.flatnonzero(np.isin(codes, chosen))
        references = examples_at(data, rows)
        of_references = baselines.take(np.arange(len(chosen)), rows)
    else:
        averages = means[chosen].reshape(-1, *data.X.shape[1:])
        references = Dataset(averages, present[chosen], axes=data.axes, attrs=data.attrs)
        of_references = _of_averages(baselines, codes, chosen)
    tasks = Tasks(
        mode=mode,
        labels=present[chosen],
        references=references,
        baselines=of_references,
        gate_map=gate_map,
        counts=np.bincount(codes)[chosen],
        errors=None if errors is None else errors[chosen],
        seen=data.ids,
    )
    if data.kind == "tracks":
        tasks = replace(tasks, checksums=seen.checksums(data), groups=present)
        control = control_label(present)
        if baselines.name == OF_CONTROL and errors is not None and control is not None:
            tasks = replace(tasks, control_error=errors[present.tolist().index(control)])
    return tasks, baselines


def examples_at(data: Dataset, rows: np.ndarray) -> Dataset:
    """Some of the examples. Unlike `data[rows]`, this makes no pass over X for its mean."""
    return data.replace(
        X=subset(data.X, rows),
        y=None if data.y is None else data.y[rows],
        ids=data.ids[rows],
        info=None if data.info is None else data.info.iloc[rows],
        dropped=None,
        whole_mean=None,
    )


def _of_averages(
    baselines: Baselines | Shuffles, codes: np.ndarray, chosen: np.ndarray
) -> Baselines | Shuffles:
    """The baselines of the chosen labels' averages. Paired ones are averaged too."""
    if isinstance(baselines, Shuffles) or baselines.name != "paired":
        return baselines
    stacks = [baselines.stacks[codes == code].mean(axis=0) for code in chosen]
    return Baselines("array", np.stack(stacks))
