"""What a net is asked to fit: single examples, and the averages that `extract` asks it about."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import nn

from dimer.data.dataset import Dataset
from dimer.data.stores.rows import Rows, chunks
from dimer.training.splits import label_numbers, strata


class _Kind(NamedTuple):
    """One kind of average in a step."""

    examples: int  # how many examples one average stands for
    per_step: int
    weight: float  # of them all in the loss, beside 1 for the single examples


_AVERAGES = (_Kind(examples=8, per_step=24, weight=0.3), _Kind(examples=64, per_step=8, weight=0.1))
# The examples of a batch that give an average its noise.
_DRAWN = 8
# The weight of the mean of all examples, the default baseline, which should favour no label.
_NEUTRAL = 0.02
# Label smoothing for the averages. A net that may be certain of an average is soon certain of
# nearly any part of it, and its features are then tiny and differ with the seed.
_SMOOTHING = 0.05


class Batch(NamedTuple):
    """The rows of one step."""

    x: torch.Tensor
    targets: torch.Tensor  # probabilities (n, classes), or numbers (n, 1)
    weights: torch.Tensor  # (n,): each row's weight in the loss


@dataclass(frozen=True)
class Labelled:
    """Examples with what the net should say of them."""

    X: Rows
    groups: np.ndarray  # each example's class, or its quarter of a continuous y
    numbers: np.ndarray | None  # a continuous y, as z-scores
    weights: np.ndarray  # of each group

    @classmethod
    def of_classes(cls, data: Dataset, classes: list[Any], balance: bool) -> "Labelled":
        groups = label_numbers(data, classes)
        counts = np.bincount(groups, minlength=len(classes))
        even = len(data) / np.maximum(1, counts * np.count_nonzero(counts))
        return cls(data.X, groups, None, np.where(balance, even, 1).astype(np.float32))

    @classmethod
    def of_numbers(cls, data: Dataset, mean: float, spread: float) -> "Labelled":
        y = np.asarray(data.y, float)
        groups = strata(y, continuous=True)
        weights = np.ones(groups.max(initial=0) + 1, np.float32)
        return cls(data.X, groups, ((y - mean) / spread).astype(np.float32), weights)

    def targets(self, rows: np.ndarray) -> torch.Tensor:
        """These examples' probabilities (n, classes) or numbers (n, 1)."""
        if self.numbers is not None:
            return torch.from_numpy(self.numbers[rows, None])
        return nn.functional.one_hot(torch.from_numpy(self.groups[rows]), len(self.weights)).float()

    def batch(self, rows: np.ndarray, x: torch.Tensor) -> Batch:
        """These examples, whose values are x."""
        weights = torch.from_numpy(self.weights[self.groups[rows]] / len(rows))
        return Batch(x, self.targets(rows), weights)

    def loss(self, outputs: torch.Tensor, batch: Batch) -> torch.Tensor:
        """The weighted sum of the cross-entropies, or of half the squared errors."""
        if self.numbers is not None:
            return (outputs - batch.targets).square()[:, 0] @ batch.weights / 2
        return nn.functional.cross_entropy(outputs, batch.targets, reduction="none") @ batch.weights


class Averages:
    """Draws averages of examples that share a label.

    Peaks are sparse, so a label's average is like no gene, and a net that has seen only genes
    answers for it at random. An average of k examples is made as the label's mean, plus the mean
    deviation of a few examples of the batch, scaled to the spread that k would have. That needs no
    further reading, however large k is.
    """

    def __init__(self, examples: Labelled, emphasis: float = 1.0) -> None:
        self.groups = examples.groups
        counts = np.bincount(self.groups)
        sizes = counts.clip(min=1)[:, None]
        self.present = torch.from_numpy(np.flatnonzero(counts))

        # Each group's mean input and mean target, and the target that its averages are given.
        sums = _group_sums(examples, len(counts))
        if examples.numbers is None:
            targets = np.eye(len(counts), len(examples.weights))
            smoothed = (1 - _SMOOTHING) * targets + _SMOOTHING / len(examples.weights)
        else:
            targets = np.bincount(self.groups, examples.numbers)[:, None] / sizes
            smoothed = targets
        self.mean_inputs = _tensor(sums / sizes)
        self.mean_targets = _tensor(targets)
        self.smoothed_targets = _tensor(smoothed)

        prior = counts * examples.weights[: len(counts)]
        self.overall_input = _tensor(sums.sum(0) / counts.sum())
        self.overall_target = _tensor(prior @ targets / prior.sum())

        # One scale and one weight for each average of a step. The overall mean comes last.
        repeats = [kind.per_step for kind in _AVERAGES]
        scales = np.repeat([(_DRAWN / kind.examples) ** 0.5 for kind in _AVERAGES], repeats)
        weights = np.repeat([kind.weight / kind.per_step for kind in _AVERAGES], repeats)
        weights[-repeats[-1] :] *= emphasis
        self.scales = _tensor(scales)[:, None]
        self.weights = _tensor(np.append(weights, _NEUTRAL))

    def join(self, rows: np.ndarray, batch: Batch) -> Batch:
        """The batch of these rows, with new averages after it."""
        own = torch.from_numpy(self.groups[rows])
        # The groups take turns, from a random first one.
        first = torch.randint(len(self.present), ())
        groups = self.present[(torch.arange(len(self.scales)) + first) % len(self.present)]
        # A label that the batch lacks borrows the deviations of the others.
        chances = (groups[:, None] == own).float() + 1e-9
        drawn = torch.multinomial(chances, _DRAWN, replacement=True)

        def deviations(values: torch.Tensor, means: torch.Tensor) -> torch.Tensor:
            drawn_mean = nn.functional.embedding_bag(drawn, values, mode="mean")
            expected = nn.functional.embedding_bag(own[drawn], means, mode="mean")
            return drawn_mean.sub_(expected).mul_(self.scales)

        flat = batch.x.flatten(1)
        inputs = deviations(flat, self.mean_inputs).add_(self.mean_inputs[groups])
        targets = deviations(batch.targets, self.mean_targets).add_(self.smoothed_targets[groups])
        return Batch(
            x=torch.cat([flat, inputs, self.overall_input[None]]).view(-1, *batch.x.shape[1:]),
            targets=torch.cat([batch.targets, targets, self.overall_target[None]]),
            weights=torch.cat([batch.weights, self.weights]),
        )


def _group_sums(examples: Labelled, count: int) -> np.ndarray:
    """The sum of each group's flat inputs; shape (count, inputs)."""
    sums = np.zeros((count, *examples.X.shape[1:]))
    for place, values in chunks(examples.X):
        groups = examples.groups[place]
        for group in np.unique(groups):
            sums[group] += values[groups == group].sum(axis=0, dtype=float)
    return sums.reshape(count, -1)


def _tensor(values: np.ndarray) -> torch.Tensor:
    return torch.tensor(values, dtype=torch.float32)
