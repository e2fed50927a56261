"""A label's place among the logits, with its gradient.

Cross-entropy (CE) underflows where a network is sure, so it is kept as log-odds:

    odds = log(p / (1 − p)),  where p = exp(−CE) is the label's probability
    lead = log(p / p of the best rival),  which is above 0 where the label is the most probable

Logits have the shape (n, P, classes), and `label` (n,) holds class numbers.
"""

import numpy as np

from dimer.problem.target import Values

# Beyond these log-odds, CE equals exp(−odds) to the last bit.
_SURE = 37.0
_TINY = np.finfo(float).tiny


def cross_entropy(odds: np.ndarray) -> np.ndarray:
    """The cross-entropy at these log-odds."""
    return np.logaddexp(0, -odds)


def relaxed(odds: np.ndarray, epsilon: np.ndarray | float) -> np.ndarray:
    """The log-odds at which the cross-entropy is ε higher than at these."""
    with np.errstate(divide="ignore"):
        allowed = np.logaddexp(_log_cross_entropy(odds), np.log(epsilon))
    return np.minimum(_odds_from(allowed), odds)


def log_odds(logits: np.ndarray, label: np.ndarray) -> Values:
    """Each pair's log-odds (n, P), and their slope."""
    own = _is_own(logits, label)
    rivals = np.where(own, -np.inf, logits)
    best = rivals.max(axis=2, keepdims=True)
    shares = np.exp(rivals - best)
    total = shares.sum(axis=2, keepdims=True)
    own_logit = logits[np.arange(len(label)), :, label]
    return Values(own_logit - (best + np.log(total))[..., 0], own - shares / total)


def lead(logits: np.ndarray, label: np.ndarray) -> Values:
    """Each pair's lead (n, P), and its slope."""
    slope = _label_against_best_rival(logits, label)
    return Values(np.vecdot(slope, logits), slope)


def pooled(odds: Values, weight: np.ndarray) -> Values:
    """The log-odds (n,) of the pairs' mean cross-entropy, and their slope."""
    if len(weight) == 1:
        return Values(odds.value[:, 0], odds.slope)
    mean = pooled_odds(odds.value, weight)
    share = weight * np.exp(cross_entropy(-mean)[:, None] - cross_entropy(-odds.value))
    return Values(mean, odds.slope * share[..., None])


def pooled_odds(odds: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """The value of `pooled` alone."""
    if len(weight) == 1:
        return odds[:, 0]
    terms = np.log(weight) + _log_cross_entropy(odds)
    largest = terms.max(axis=1)
    return _odds_from(largest + np.log(np.exp(terms - largest[:, None]).sum(axis=1)))


def pooled_lead(logits: np.ndarray, label: np.ndarray, weight: np.ndarray) -> Values:
    """The lead (n,) of the label's mean probability over the best rival's, and its slope."""
    if len(weight) == 1:
        return pooled(lead(logits, label), weight)
    probability = _softmax(logits)
    weighted = probability * (weight / weight.sum())[:, None]
    means = np.maximum(weighted.sum(axis=1, keepdims=True), _TINY)
    direction = _label_against_best_rival(means, label)
    slope = weighted / means * direction
    slope -= probability * slope.sum(axis=2, keepdims=True)
    return Values(np.vecdot(np.log(means), direction)[:, 0], slope)


def leads_over_rivals(logits: np.ndarray, label: np.ndarray) -> np.ndarray:
    """Each pair's probability of the label, less that of each rival; shape (n, rivals, P)."""
    probability = _softmax(logits).mT
    own = label[:, None] == np.arange(logits.shape[2])
    rivals = probability[~own].reshape(len(logits), logits.shape[2] - 1, logits.shape[1])
    return probability[own][:, None] - rivals


def lead_of_a_rival(logits: np.ndarray, label: np.ndarray) -> np.ndarray:
    """Each pair's probability of the best rival so far, less that of the label; (n, 1, P).

    The rival is chosen on the pairs before, so that no pair can choose one that suits it.
    """
    leads = -leads_over_rivals(logits, label)
    best = (leads.cumsum(axis=2) - leads).argmax(axis=1, keepdims=True)
    return np.take_along_axis(leads, best, axis=1)


def _is_own(logits: np.ndarray, label: np.ndarray) -> np.ndarray:
    return label[:, None, None] == np.arange(logits.shape[2])


def _label_against_best_rival(scores: np.ndarray, label: np.ndarray) -> np.ndarray:
    """1 at the label, −1 at the rival with the highest score, and 0 elsewhere."""
    own = _is_own(scores, label)
    rival = np.where(own, -np.inf, scores).argmax(axis=2, keepdims=True)
    return np.subtract(own, rival == np.arange(scores.shape[2]), dtype=float)


def _softmax(logits: np.ndarray) -> np.ndarray:
    shares = np.exp(logits - logits.max(axis=2, keepdims=True))
    return shares / shares.sum(axis=2, keepdims=True)


def _log_cross_entropy(odds: np.ndarray) -> np.ndarray:
    return np.where(odds > _SURE, -odds, np.log(cross_entropy(np.minimum(odds, _SURE))))


def _odds_from(log_cross_entropy: np.ndarray) -> np.ndarray:
    loss = np.exp(np.maximum(log_cross_entropy, -_SURE))
    odds = -loss - np.log(-np.expm1(-loss))
    return np.where(log_cross_entropy < -_SURE, -log_cross_entropy, odds)
