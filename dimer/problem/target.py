"""What a feature must achieve, as a function of the network's outputs.

A task has P pairs, each a reference with one baseline. A target gives each pair a *value*, from the
network's outputs on that pair's feature, and a *limit*, from the slack ε. The bound is

    achieved ≥ required,   which are the weighted means of the values and of the limits

and achieved − required is the *margin*. A new target needs `values` and `limits` alone. Every
search, the LPs, the confirmation, the proofs and the tables work through the methods of `Target`,
and none asks which target it has. A larger ε must never require more. The searches make further
targets of the same class, on fewer tasks or pairs, so a constructor keeps `Target`'s arguments.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import ClassVar, NamedTuple, Self

import numpy as np

from dimer.errors import InputError
from dimer.problem.features import TO_SEARCH

# How far float32 may move a cross-entropy or a share.
TOLERANCE = 1e-4
# Two float64 passes over one input differ by this much, relative to what is required.
_ROUNDING = 1e-13
# The margin of a feature on which the network overflows.
_HOPELESS = -1e30

# Gives the network's outputs (P, O) on P baselines and on their references. It runs the network.
EndOutputs = Callable[[], tuple[np.ndarray, np.ndarray]]


class Values(NamedTuple):
    """Some numbers, and their gradient by the network's outputs."""

    value: np.ndarray
    slope: np.ndarray


class Case(NamedTuple):
    """A condition on R linear functions of one pair's outputs, leads = matrix·outputs + offset.

    Each lead is at least `least`, and −log Σ exp(−leads) ≥ `level`.
    """

    matrix: np.ndarray  # (R, O)
    offset: np.ndarray  # (R,)
    level: float
    least: float


class Target(ABC):
    """The bound of T tasks, each with P pairs, for a network with O outputs.

    Attributes
    ----------
    label : array, shape (T,)
        Each task's class number, where the model has classes.
    weight : array, shape (P,)
        The pairs' weights, which sum to 1.
    wanted : array, shape (P,)
        Whether the pair is one of the label's own. Only a cohort has others.
    opened, shut : arrays, shape (T, P, O)
        The network's outputs with every gate open, and with every gate shut.
    """

    # Whether an open gate removes its input, so that the open end is the baseline.
    removes: ClassVar[bool] = False
    # Whether a cohort also holds the other labels' examples.
    contrasts: ClassVar[bool] = False
    # Whether the bound can be met only where the baseline has another label than the reference.
    needs_other_label: ClassVar[bool] = False
    # The columns in which `evaluate` reports on a trial of some gates.
    trial_columns: ClassVar[tuple[str, ...]] = ("value",)

    def __init__(
        self,
        label: np.ndarray,
        weight: np.ndarray,
        wanted: np.ndarray,
        opened: np.ndarray,
        shut: np.ndarray,
    ) -> None:
        shape = (len(label), len(weight), opened.shape[2])
        self.label = label
        self.weight = weight
        self.wanted = wanted
        self.opened = np.broadcast_to(opened, shape)
        self.shut = np.broadcast_to(shut, shape)

    # ---- What every target defines

    @abstractmethod
    def values(self, task: np.ndarray, outputs: np.ndarray) -> Values:
        """Each pair's value (n, P) and its slope (n, P, O), for the outputs of n features."""

    @abstractmethod
    def limits(self, task: np.ndarray, epsilon: np.ndarray) -> np.ndarray:
        """What each pair's value is set against at these slacks (n,); shape (n, P or 1)."""

    # ---- The bound. A target with C conditions, or with another kind of mean, replaces all three.

    def achieved(self, task: np.ndarray, outputs: np.ndarray) -> Values:
        """What each feature achieves (n, C), and the slopes of that (C, n, P, O)."""
        pairs = self.values(task, outputs)
        mean = self.mean(pairs.value)
        slope = pairs.slope * self.weight[:, None]
        return Values(mean[:, None], slope[None])

    def required(self, task: np.ndarray, epsilon: np.ndarray) -> np.ndarray:
        """What each slack asks a feature to achieve; shape (n, C)."""
        limits = np.broadcast_to(self.limits(task, epsilon), (len(task), len(self.weight)))
        return self.mean(limits)[:, None]

    def surplus(self, task: np.ndarray, outputs: np.ndarray, epsilon: np.ndarray) -> np.ndarray:
        """Each pair's part (n, C, P) in each condition, which holds if their mean is 0 or more."""
        return (self.values(task, outputs).value - self.limits(task, epsilon))[:, None]

    # ---- What a target may add

    def statuses(self) -> np.ndarray:
        """The status (T,) of each task that the two ends decide; TO_SEARCH for the others."""
        return np.full(len(self.label), TO_SEARCH)

    def difference(self) -> np.ndarray:
        """Numbers (T, P) whose mean is above 0 only where the ends differ enough to explain."""
        return np.ones(self.opened.shape[:2])

    def figures(self, task: np.ndarray, outputs: np.ndarray) -> dict[str, np.ndarray]:
        """The summary's columns for features with these outputs, which are NaN for no feature."""
        return {
            "value": self.mean(self.values(task, outputs).value),
            "reference_value": self.mean(self.values(task, self.on_references[task]).value),
        }

    def slack_range(self, cohort: bool) -> tuple[float, float]:
        """The ends of the default sweep of ε: for these tasks, or for cohorts that they average."""
        return 0.01, 0.5

    def leeway(self, task: np.ndarray, required: np.ndarray) -> np.ndarray:
        """How far below what is required a feature may fall in float32; shape (n, C)."""
        # No feature is truer than the output itself, of which float32 keeps six digits or more.
        return np.maximum(TOLERANCE, 2e-6 * np.abs(self.at_open()[task]))

    @property
    def is_linear(self) -> bool:
        """Whether the margin is affine in the outputs. Proofs and the layerwise method need it."""
        return False

    @property
    def is_concave(self) -> bool:
        """Whether every tangent of the margin, by the outputs, lies above it."""
        return self.is_linear

    def leads(self, task: int) -> np.ndarray:
        """Linear functions (R, O) of one pair's outputs. No margin falls when one of them rises."""
        if not self.is_linear:
            raise InputError(
                f"The target {type(self).__name__} is not linear in the network's outputs, so it "
                'suits neither certify nor method="layerwise". If it is, set is_linear = True.'
            )
        return self.values(np.array([task]), self.opened[[task]]).slope[0, :1]

    def cases(self, task: int, required: np.ndarray) -> list[Case]:
        """For a single pair: conditions of which every feature that meets the bound meets one."""
        matrix = self.leads(task)
        offset = self.at_open()[task] - matrix @ self.opened[task, 0]
        return [Case(matrix, offset, required[0], required[0])]

    # ---- What `evaluate` reports. A target with other `trial_columns` replaces the first two.

    def trial_figures(self, task: np.ndarray, outputs: np.ndarray) -> list[np.ndarray]:
        """The `trial_columns`, each (n,), of n trials against these tasks' own baselines."""
        return [self.mean(self.values(task, outputs).value)]

    @classmethod
    def example_figures(
        cls, label: int, wanted: np.ndarray, outputs: np.ndarray, ends: EndOutputs
    ) -> np.ndarray:
        """Figures (F, P) for a trial of one label's gates on P examples, given its outputs (P, O).

        `wanted` (P,) marks the label's own examples. By default each example is a task of its own.
        """
        on_baselines, on_references = ends()
        opened = on_baselines if cls.removes else on_references
        shut = on_references if cls.removes else on_baselines
        labels = np.full(len(outputs), label)
        each = cls(labels, np.ones(1), np.ones(1, bool), opened[:, None], shut[:, None])
        return each.values(np.arange(len(outputs)), outputs[:, None]).value.T

    @classmethod
    def from_example_means(cls, means: np.ndarray) -> np.ndarray:
        """The `trial_columns` (columns, …) from the means (F, …) of `example_figures`."""
        return means

    # ---- What warnings say. `side` is "above" or "below" where the gates have a direction.

    @classmethod
    def why_empty(cls, who: str, side: str | None) -> str:
        """Why these labels or examples have the status baseline_suffices."""
        return f"The baseline alone meets the bound for {who}, so the feature is empty"

    @classmethod
    def why_missing(cls, who: str, side: str | None, cohort: bool) -> str:
        """Why these labels have the status reference_misclassified, and what to try."""
        if side is not None:
            return (
                f"The inputs {side} the baseline are together not enough for {who}, so there is no "
                "feature (status reference_misclassified). Try the other direction, or none."
            )
        if cohort:
            return (
                f"On average the network gives the examples of {who} another label, so there is no "
                'feature. Check the model, or use reference="example".'
            )
        return (
            f"The network gives the average of {who} another label, so there is no feature. That "
            'is usual with DNA and weak models: use reference="cohort" or reference="example".'
        )

    # ---- What follows from those

    @property
    def on_references(self) -> np.ndarray:
        """The network's outputs (T, P, O) for the references."""
        return self.shut if self.removes else self.opened

    @property
    def on_baselines(self) -> np.ndarray:
        """The network's outputs (T, P, O) for the baselines."""
        return self.opened if self.removes else self.shut

    def mean(self, of_pairs: np.ndarray) -> np.ndarray:
        """The weighted mean over the pairs, from (n, P) to (n,)."""
        # In a matrix product, a row's last bit would depend on the other rows.
        return np.vecdot(np.ascontiguousarray(of_pairs), self.weight)

    def at_open(self) -> np.ndarray:
        """What each task achieves with every gate open; shape (T, C)."""
        return self.achieved(np.arange(len(self.label)), self.opened).value

    def at_shut(self) -> np.ndarray:
        """What each task achieves with every gate shut; shape (T, C)."""
        return self.achieved(np.arange(len(self.label)), self.shut).value

    def on_pairs(self, pairs: np.ndarray) -> Self:
        """The same target on some of the pairs."""
        wanted = self.wanted[pairs]
        opened = self.opened[:, pairs]
        shut = self.shut[:, pairs]
        return type(self)(self.label, balanced_weights(wanted), wanted, opened, shut)

    def of_tasks(self, task: np.ndarray) -> Self:
        """The same target for some of the tasks."""
        opened = self.opened[task]
        shut = self.shut[task]
        return type(self)(self.label[task], self.weight, self.wanted, opened, shut)


def balanced_weights(wanted: np.ndarray) -> np.ndarray:
    """Weights that sum to 1, and give a label's own pairs as much say as the others."""
    each = 1 / np.where(wanted, wanted.sum(), (~wanted).sum())
    return each / each.sum()


def margins(achieved: np.ndarray, required: np.ndarray) -> np.ndarray:
    """The margin in each condition, which is negative where the condition fails."""
    return np.fmax(achieved - required + _ROUNDING * np.abs(required), _HOPELESS)


def tightest(achieved: Values, required: np.ndarray) -> Values:
    """Each feature's least margin (n,), and its slope (n, P, O)."""
    each = margins(achieved.value, required)
    feature = np.arange(len(each))
    condition = each.argmin(axis=1)
    slope = achieved.slope[condition, feature]
    # Pairs of which the network is sure give subnormal numbers, which slow the arithmetic manyfold.
    size = np.abs(slope)
    slope = slope * (size > 1e-12 * size.max(axis=(1, 2), keepdims=True))
    return Values(each[feature, condition], slope)
