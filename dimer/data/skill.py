"""How well a model's outputs go with the labels, and how far chance alone would take them."""

import numpy as np
import pandas as pd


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
    counts, right = np.bincount(truth), np.bincount(truth, logits.argmax(axis=1) == truth)
    return (right[counts > 0] / counts[counts > 0]).mean()


def rank_sums(scores: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each column's Σ weight · rank less its mean under shuffles, and their covariance there."""
    order = ranks(scores)
    order, weights = order - order.mean(axis=0), weights - weights.mean(axis=0)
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
