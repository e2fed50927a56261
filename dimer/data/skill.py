"""How well a model's outputs go with the labels, and how far chance alone would take them."""

from typing import NamedTuple

import numpy as np
import pandas as pd

# A label with fewer examples than this is no rival of one that has over twice as many. Nothing
# could be shown to differ from it, and so it would take the features of all other labels away.
_FEWEST_RIVALS = 20


def ranks(values: np.ndarray) -> np.ndarray:
    """Ranks from 1 down each column; ties share their mean."""
    return pd.DataFrame(values).rank().to_numpy().reshape(values.shape)


def class_scores(logits: np.ndarray) -> np.ndarray:
    """What ranks the examples for each class, from logits (examples, classes)."""
    logits = logits.astype(float)
    if logits.shape[1] == 2:
        # The margin ranks examples whose probabilities both round to 1.
        return logits - logits[:, ::-1]
    return logits - np.logaddexp.reduce(logits, axis=1, keepdims=True)


def balanced_accuracy(logits: np.ndarray, truth: np.ndarray) -> float:
    """The mean of each label's accuracy. `truth` holds class numbers."""
    counts = np.bincount(truth)
    right = np.bincount(truth, logits.argmax(axis=1) == truth)
    return (right[counts > 0] / counts[counts > 0]).mean()


def rank_sums(scores: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each column's Σ weight · rank less its mean under shuffles, and their covariance there."""
    order = ranks(scores)
    order = order - order.mean(axis=0)
    weights = weights - weights.mean(axis=0)
    covariance = (order.T @ order) * (weights.T @ weights) / max(1, len(order) - 1)
    return (order * weights).sum(axis=0), covariance


def auc(logits: np.ndarray, truth: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each class's AUC against the rest, and their covariance if the labels were shuffled.

    A class that has no examples, or all of them, gets 0.5 and no variance.
    """
    own = truth[:, None] == np.arange(logits.shape[1])
    pairs = own.sum(axis=0) * (~own).sum(axis=0)
    excess, covariance = rank_sums(class_scores(logits), own / np.where(pairs, pairs, np.inf))
    return 0.5 + excess, covariance


class Duels(NamedTuple):
    """How well each class is told from each other one; every field is (classes, classes)."""

    excess: np.ndarray  # the AUC among the two classes' examples, less 0.5
    variance: np.ndarray  # of that AUC, if those examples' labels were shuffled


def duels(logits: np.ndarray, truth: np.ndarray) -> Duels:
    """Mann and Whitney's statistic for every two classes, on the difference of their logits.

    Two classes of which one has no examples get no excess and no variance.
    """
    count = logits.shape[1]
    # Each example takes part in a duel with every class, scored for the lower class number.
    own = truth[:, None]
    rival = np.arange(count)
    sign = np.sign(rival - own)
    lead = np.take_along_axis(logits, own, axis=1).astype(float) - logits
    duel = np.minimum(own, rival) * count + np.maximum(own, rival)
    order = pd.Series((sign * lead).ravel()).groupby(duel.ravel()).rank().to_numpy()

    sizes = np.bincount(truth, minlength=count)
    together = sizes[:, None] + sizes
    centred = order - (together[truth].ravel() + 1) / 2
    sums = np.bincount(duel.ravel(), centred * (sign > 0).ravel(), count**2)
    squares = np.bincount(duel.ravel(), centred**2 * (sign != 0).ravel(), count**2)

    pairs = np.outer(sizes, sizes)
    pairs = np.where(pairs > 0, pairs, np.inf)
    excess = sums.reshape(count, count) / pairs
    variance = squares.reshape(count, count) / pairs / np.maximum(1, together * (together - 1))
    return Duels(excess + excess.T, variance + variance.T)


def rivals(sizes: np.ndarray, control: int | None) -> np.ndarray:
    """Which classes (columns) each class (rows) must be told from, given their numbers of examples.

    That is the control alone where there is one, and else every class that is not too rare.
    """
    others = ~np.eye(len(sizes), dtype=bool)
    if control is not None:
        return others & (np.arange(len(sizes)) == control)
    too_rare = (sizes < _FEWEST_RIVALS) & (2 * sizes < sizes[:, None])
    return others & ~too_rare
