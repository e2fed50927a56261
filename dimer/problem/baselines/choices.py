"""What stands in an input's place where its gate is shut."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from dimer.data.axes import Axes, has_named_columns, kind_of, shape_of
from dimer.data.columns import with_columns
from dimer.data.dataset import Dataset
from dimer.data.stores.h5ad import is_anndata
from dimer.errors import InputError, check_choice, listing
from dimer.problem.inputs import per_input
from dimer.problem.shuffling.shuffles import Places
from dimer.problem.shuffling.stream import drawn

NAMES = ("zero", "mean", "others", "shuffle", "matched")
# The name of one more, which only tracks with a control have.
OF_CONTROL = "control"


@dataclass(frozen=True, eq=False)
class Baselines:
    """K baselines for each reference.

    `stacks` has the shape (labels, K, D), or (1, K, D) where all labels share them. If the name is
    "paired", it has a stack for each example. If it is "shuffle", as in results of format version
    1, it holds the orders in which a reference's own inputs are taken.
    """

    name: str
    stacks: np.ndarray

    @property
    def count(self) -> int:
        """The number of baselines that a reference has, K."""
        return self.stacks.shape[1]

    def of(self, references: np.ndarray, label: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """The baselines (n or 1, K, D) of references (n, D), given their label and row numbers."""
        if self.name == "shuffle":
            return references[:, self.stacks[0]]
        owner = rows if self.name == "paired" else label
        return self.stacks if len(self.stacks) == 1 else self.stacks[owner]

    def take(self, labels: np.ndarray, rows: np.ndarray) -> "Baselines":
        """Those of some labels, which have these rows."""
        owners = rows if self.name == "paired" else labels
        return self if len(self.stacks) == 1 else replace(self, stacks=self.stacks[owners])

    @property
    def per_example(self) -> int:
        """How many pairs `of_cohort` makes of each example."""
        return 1 if self.name == "shuffle" else self.stacks.shape[1]

    def of_cohort(self, examples: np.ndarray, label: int, rows: Any) -> tuple[np.ndarray, ...]:
        """A cohort (n, D) as references and baselines, `per_example` rows for each in turn."""
        if self.name == "shuffle":
            # Many examples do the averaging, so one shuffle each is enough.
            orders = self.stacks[0, np.arange(len(examples)) % self.stacks.shape[1]]
            return examples, np.take_along_axis(examples, orders, axis=1)
        stacks = self.of(examples, np.array([label]), rows)
        if stacks.shape[1] == 1:
            return examples, stacks[:, 0]
        stacks = np.broadcast_to(stacks, (len(examples), *stacks.shape[1:]))
        return examples.repeat(stacks.shape[1], axis=0), stacks.reshape(-1, stacks.shape[2])


@dataclass(frozen=True, eq=False)
class Shuffles:
    """Each reference's own shuffles. They are not kept, since the seed gives them again.

    It answers as `Baselines` does, with the K shuffles on which features are measured.
    """

    places: Places
    seed: int
    count: int
    name = "shuffle"
    # In a cohort many examples do the averaging, so one shuffle each is enough.
    per_example = 1

    def of(self, references: np.ndarray, label: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """The shuffles (n, K, D) of references (n, D)."""
        return drawn(references[:, None], self.places, self.seed, np.zeros(self.count, int))

    def take(self, labels: np.ndarray, rows: np.ndarray) -> "Shuffles":
        """Those of some references, which are made alike."""
        return self

    def of_cohort(self, examples: np.ndarray, label: int, rows: Any) -> tuple[np.ndarray, ...]:
        """A cohort (n, D), and a shuffle of each example."""
        return examples, drawn(examples[None], self.places, self.seed, np.arange(len(examples)))[0]


def baseline_name(baseline: Any, axes: Axes) -> str:
    """The name of the baseline asked for, or of the one that suits the kind of data."""
    if baseline is None:
        if kind_of(axes) == "tracks" or has_named_columns(axes):
            return "mean"
        return "shuffle" if kind_of(axes) == "dna" else "zero"
    if isinstance(baseline, str):
        check_choice("baseline", baseline, (*NAMES, OF_CONTROL))
        return baseline
    return "array"


def from_means(name: str, means: np.ndarray, counts: np.ndarray, chosen: np.ndarray) -> Baselines:
    """The "mean" or "others" baseline of the chosen labels, from every label's mean and count."""
    if name == "mean":
        return Baselines(name, (counts @ means / counts.sum())[None, None])
    if len(counts) < 2:
        raise InputError(
            'baseline="others" is the mean of the other labels, but y has one label only. '
            "Include examples of the others, or choose another baseline."
        )
    # Adding up the others, where subtracting from the total would round, keeps zeros exact.
    shares = counts * (np.arange(len(counts)) != chosen[:, None])
    return Baselines(name, (shares / shares.sum(axis=1, keepdims=True) @ means)[:, None])


def from_control(
    control: np.ndarray, means: np.ndarray, counts: np.ndarray, chosen: np.ndarray, own: np.ndarray
) -> Baselines:
    """The control's mean, for all the chosen labels but the control itself, which `own` marks.

    The control would not differ from its own mean, so it is set against the other labels.
    """
    stacks = control.reshape(1, 1, -1).copy()
    if own.any() and len(counts) > 1:
        stacks = stacks.repeat(len(chosen), axis=0)
        stacks[own] = from_means("others", means, counts, chosen[own]).stacks
    return Baselines(OF_CONTROL, stacks)


def from_array(baseline: Any, axes: Axes, examples: int, alone: bool) -> Baselines:
    """A number, one input, a stack of inputs, or a stack for each of the examples.

    `alone` says that each example gets a feature of its own.
    """
    shape = shape_of(axes)
    size = math.prod(shape)
    owners = 0
    if isinstance(baseline, pd.DataFrame) and len(shape) == 1:
        stack = [per_input("baseline", row, axes) for _, row in baseline.iterrows()]
    elif isinstance(baseline, dict | pd.Series):
        stack = [per_input("baseline", baseline, axes)]
    else:
        values = _as_array(baseline, axes)
        if _has_owners(values.shape, shape):
            owners = len(values)
            values = values.reshape(-1, *values.shape[2:])
        stacked = owners or (values.ndim > 1 and values.size > size and values[0].size == size)
        stack = [per_input("baseline", one, axes) for one in (values if stacked else [values])]
    if owners not in (0, 1, examples):
        raise InputError(
            f"baseline has stacks for {owners:,} examples, and X has {examples:,}. Give the shape "
            f"({examples} or 1, baselines, {', '.join(map(str, shape))})."
        )
    if alone and not owners and len(stack) == examples > 1:
        raise InputError(
            f"baseline has {examples:,} rows, as X has, so they could be paired or shared. For "
            "each example against its own row, pass baseline[:, None]. For each example against "
            "all the rows, pass baseline[None]. (Make an array of a table or Dataset first.)"
        )
    numbers = np.asarray(pd.to_numeric(np.ravel(stack), errors="coerce"), float)
    if not len(stack) or not np.isfinite(numbers).all():
        raise InputError(
            f"baseline holds {listing(np.ravel(stack)[~np.isfinite(numbers)], 3) or 'nothing'}. "
            f"Give a finite number for every input, or one of {listing(NAMES)}."
        )
    return Baselines("paired" if owners > 1 else "array", numbers.reshape(owners or 1, -1, size))


def is_paired(baseline: Any, axes: Axes, examples: int) -> bool:
    """Whether the baseline, as the user gave it, has a stack for each of so many examples."""
    named = isinstance(baseline, str | dict | Dataset) or is_anndata(baseline)
    return (
        not named and _has_owners(np.shape(baseline), shape_of(axes)) and len(baseline) == examples
    )


def _has_owners(given: tuple[int, ...], shape: tuple[int, ...]) -> bool:
    """Whether two axes come before one input's, which may have lost those of length 1."""
    whole_stack = given[1:] == shape
    return len(given) > 2 and not whole_stack and math.prod(given[2:]) == math.prod(shape)


def _as_array(baseline: Any, axes: Axes) -> np.ndarray:
    baseline = Dataset(baseline) if is_anndata(baseline) else baseline
    if isinstance(baseline, Dataset):
        baseline = with_columns(baseline, axes)
        if baseline.axes.keys() == axes.keys():
            baseline = baseline.transpose(*axes)
            for name in axes:
                if not np.array_equal(baseline.axes[name], axes[name]):
                    raise InputError(
                        f"baseline has the {name} {listing(baseline.axes[name])}, and X has "
                        f"{listing(axes[name])}. Build both alike."
                    )
        baseline = baseline.X
    try:
        return np.asarray(baseline, dtype=float)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"baseline must be one of {listing(NAMES)}, or numbers: {error}"
        ) from error
