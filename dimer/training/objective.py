"""What a net is asked to fit: single examples, and the averages that `extract` asks it about."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import nn

from dimer.data.dataset import Dataset
from dimer.data.stores.rows import Rows, chunks
from dimer.training.splits import label_numbers, strata

# For each kind of average in a step: the examples that it stands for, how many there are of it,
# and its weight in the loss, beside 1 for the single examples.
_AVERAGES = ((8, 24, 0.3), (64, 8, 0.1))
_DRAWN = 8
# The weight of the mean of all examples, the default baseline, which should favour no label.
_NEUTRAL = 0.02
# An average's label is this much in doubt. A net that may be certain of an average is soon certain
# of nearly any part of it, and its features are then tiny and differ with the seed.
_DOUBT = 0.05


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

    def wanted(self, rows: np.ndarray) -> tuple[torch.Tensor, torch.Tensor]:
        """These examples' probabilities (n, classes) or numbers (n, 1), and shares of the loss."""
        groups = self.groups[rows]
        shares = torch.from_numpy(self.weights[groups] / len(rows))
        if self.numbers is not None:
            return torch.from_numpy(self.numbers[rows, None]), shares
        return nn.functional.one_hot(torch.from_numpy(groups), len(self.weights)).float(), shares

    def loss(self, outputs: torch.Tensor, wanted: torch.Tensor, shares: torch.Tensor) -> Any:
        """Cross-entropy, or half the squared error, summed by these shares."""
        if self.numbers is not None:
            return (outputs - wanted).square()[:, 0] @ shares / 2
        return nn.functional.cross_entropy(outputs, wanted, reduction="none") @ shares


class Averages:
    """Draws averages of examples that share a label.

    Peaks are sparse, so a label's average is like no gene, and a net that has seen only genes
    answers for it at random. An average of k examples is made as the label's mean, plus the mean
    departure of a few examples of the batch, scaled to the spread that k would have. That needs no
    further reading, however large k is.
    """

    def __init__(self, examples: Labelled) -> None:
        self.groups, counts = examples.groups, np.bincount(examples.groups)
        self.present = torch.from_numpy(np.flatnonzero(counts))
        sums = np.zeros((len(counts), *examples.X.shape[1:]))
        for place, values in chunks(examples.X):
            for group in np.unique(self.groups[place]):
                sums[group] += values[self.groups[place] == group].sum(axis=0, dtype=float)
        sums, sizes = sums.reshape(len(counts), -1), counts.clip(min=1)[:, None]
        if examples.numbers is None:
            own = np.eye(len(counts), len(examples.weights))
            taught = (1 - _DOUBT) * own + _DOUBT / len(examples.weights)
        else:
            own = taught = np.bincount(self.groups, examples.numbers)[:, None] / sizes
        prior = counts * examples.weights[: len(counts)]
        arrays = sums / sizes, own, taught, sums.sum(0) / counts.sum(), prior @ own / prior.sum()
        self.means, self.own, self.taught, self.middle, self.neutral = (
            torch.tensor(array, dtype=torch.float32) for array in arrays
        )
        kinds = [((_DRAWN / k) ** 0.5, share / n) for k, n, share in _AVERAGES for _ in range(n)]
        scales, shares = zip(*kinds, strict=True)
        self.scales = torch.tensor(scales, dtype=torch.float32)[:, None]
        self.shares = torch.tensor([*shares, _NEUTRAL], dtype=torch.float32)

    def join(
        self, rows: np.ndarray, x: torch.Tensor, wanted: torch.Tensor, shares: torch.Tensor
    ) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        """A batch, with new averages after it."""
        own, count = torch.from_numpy(self.groups[rows]), len(self.present)
        groups = self.present[(torch.arange(len(self.scales)) + torch.randint(count, ())) % count]
        # A label that the batch lacks borrows the departures of the others.
        drawn = torch.multinomial((groups[:, None] == own).float() + 1e-9, _DRAWN, replacement=True)

        def departures(values: torch.Tensor, means: torch.Tensor) -> torch.Tensor:
            mean_of = partial(nn.functional.embedding_bag, mode="mean")
            return mean_of(drawn, values).sub_(mean_of(own[drawn], means)).mul_(self.scales)

        inputs = departures(x.flatten(1), self.means).add_(self.means[groups])
        outputs = departures(wanted, self.own).add_(self.taught[groups])
        return (
            torch.cat([x.flatten(1), inputs, self.middle[None]]).view(-1, *x.shape[1:]),
            torch.cat([wanted, outputs, self.neutral[None]]),
            torch.cat([shares, self.shares]),
        )
