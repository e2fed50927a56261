"""What a search hands back, and the compact form in which results keep it."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

STATUSES = {
    "optimal": "The network confirms the feature, and no smaller one exists.",
    "verified": "The network confirms the feature.",
    "baseline_suffices": "There is nothing to lose against this baseline, so the feature is empty.",
    "reference_misclassified": "The network gives the reference another label: no feature.",
    "constraints_unmet": "No gates were found that meet both the bound and the constraints.",
    "no_signal": "The model is not shown to beat chance, so the data may hold no signal.",
    "no_effect": "Both alleles give the same output: no feature. Try another output or model.",
}
# Stored results hold these numbers, so a new status goes at the end.
OPTIMAL, VERIFIED, BASELINE_SUFFICES, MISCLASSIFIED, CONSTRAINTS_UNMET, NO_SIGNAL = range(6)
NO_EFFECT = 6
# A feature that the two ends do not settle goes to a search, and keeps this status unless that
# search gives it another.
TO_SEARCH = VERIFIED
# The figures that every result has, whatever its target. They open the summary.
FIGURES = ("status", "area", "area_fraction", "n_features", "n_gates")


def has_feature(status: np.ndarray) -> np.ndarray:
    """Whether each status comes with a feature, if only an empty one."""
    return status <= BASELINE_SUFFICES


class LastLP(NamedTuple):
    """What a feature's last LP holds beside the costs:  rows·m ≥ need,  |m − centre| ≤ radius."""

    rows: Any  # (R, K), dense or sparse
    need: np.ndarray  # (R,)
    centre: np.ndarray  # (K,)
    radius: float  # NaN where it is worked out only once the LP is asked for
    gates: np.ndarray | None = None  # (K,): their numbers, unless they are all the gates


class Found(NamedTuple):
    """The gates that a search has found for n features."""

    gate: np.ndarray  # (n, K)
    score: np.ndarray  # (n, K): gain per unit of cost, 1 at the margin
    price: np.ndarray  # (n,): the area that one more unit of margin would cost
    status: np.ndarray  # (n,)
    lps: np.ndarray  # (n,): a LastLP, or None

    @staticmethod
    def empty(count: int, gates: int, status: Any) -> "Found":
        """Features with every gate shut."""
        shape = (count, gates)
        statuses = np.full(count, status)
        return Found(np.zeros(shape), np.zeros(shape), np.zeros(count), statuses, no_lps(count))

    @staticmethod
    def of(gate: np.ndarray, score: np.ndarray, price: np.ndarray) -> "Found":
        """Confirmed features. A row of NaN says that the user's constraints admitted none."""
        status = np.where(np.isnan(gate[:, 0]), CONSTRAINTS_UNMET, VERIFIED)
        return Found(np.nan_to_num(gate), score, price, status, no_lps(len(gate)))


def no_lps(count: int) -> np.ndarray:
    """A place for the last LP of each of so many features."""
    return np.full(count, None)


class FeatureTable(NamedTuple):
    """The summary's numbers for n features, and a list of their open gates."""

    figures: dict[str, np.ndarray]  # each (n,)
    number: np.ndarray  # the open gates' numbers, figures["n_gates"] of them for each feature
    gate: np.ndarray
    score: np.ndarray
    lps: np.ndarray  # (n,): a LastLP, or None

    @property
    def present(self) -> np.ndarray:
        """Whether there is a feature, if only an empty one; shape (n,)."""
        return has_feature(self.figures["status"])

    def entries(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each open gate of these features: which of `rows` it is in, and its place."""
        return ragged(self.figures["n_gates"], rows)

    def gates(self, rows: np.ndarray, size: int) -> np.ndarray:
        """The gates (n, size) of these features; NaN where there is none."""
        owner, entry = self.entries(rows)
        gates = np.zeros((len(rows), size))
        gates[owner, self.number[entry]] = self.gate[entry]
        gates[~self.present[rows]] = np.nan
        return gates

    def take(self, rows: np.ndarray) -> "FeatureTable":
        """Some of the features."""
        _, kept = self.entries(rows)
        return FeatureTable(
            figures={name: values[rows] for name, values in self.figures.items()},
            number=self.number[kept],
            gate=self.gate[kept],
            score=self.score[kept],
            lps=self.lps[rows],
        )

    @staticmethod
    def joined(parts: Sequence["FeatureTable"]) -> "FeatureTable":
        """The features of several tables, one after another."""
        names = parts[0].figures
        return FeatureTable(
            figures={name: np.concatenate([p.figures[name] for p in parts]) for name in names},
            number=np.concatenate([part.number for part in parts]),
            gate=np.concatenate([part.gate for part in parts]),
            score=np.concatenate([part.score for part in parts]),
            lps=np.concatenate([part.lps for part in parts]),
        )


def ragged(lengths: np.ndarray, chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The items of some of many lists laid end to end: which of `chosen` owns each, and where."""
    counts = lengths[chosen]
    owner = np.arange(len(chosen)).repeat(counts)
    shift = lengths.cumsum()[chosen] - counts.cumsum()
    return owner, np.arange(len(owner)) + shift[owner]
