"""A label's standing among the logits, with its gradient.

Cross-entropy underflows where a network is sure, so it is kept as log-odds:

    odds = log(p / (1 − p)) with p = exp(−CE),    CE ≤ CE(reference) + ε  ⇔  odds ≥ level
    lead = log(p_label / p_best_rival),           the label is kept       ⇔  lead > 0

Over several pairs, CE is their weighted mean, and so are the probabilities in `lead`.
"""

import numpy as np

from dimer.compiled import compiled

# Beyond these log-odds, CE equals exp(−odds) to the last bit.
_SURE = 37.0
_TINY = np.finfo(float).tiny


def cross_entropy(odds: np.ndarray) -> np.ndarray:
    """The cross-entropy at these log-odds."""
    return np.logaddexp(0, -odds)


def odds_level(best_odds: np.ndarray, epsilon: np.ndarray) -> np.ndarray:
    """The log-odds at which CE is ε higher than at `best_odds`."""
    with np.errstate(divide="ignore"):
        allowed = np.logaddexp(_log_cross_entropy(best_odds), np.log(epsilon))
    return np.minimum(odds_from(allowed), best_odds)


class Rivalry:
    """Each pair's `odds` and `lead` (n, P), for logits (n, P, classes) and class numbers (n,).

    `odds_slope` and `lead_slope` are their gradients by the logits.
    """

    def __init__(self, logits: np.ndarray, label: np.ndarray) -> None:
        values, slopes = np.empty((2, *logits.shape[:2])), np.zeros((2, *logits.shape))
        _compare(logits.astype(float, order="C"), label.astype(np.int64), values, slopes)
        (self.odds, self.lead), (self.odds_slope, self.lead_slope) = values, slopes

    def mean_odds(self, weight: np.ndarray, wanted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The log-odds of the mean CE, which is that of "not this label" where it is not wanted."""
        if len(weight) == 1:
            odds, slope = self.odds[:, 0], self.odds_slope
            return (odds, slope) if wanted[0] else (-odds, -slope)
        mean, pull = pooled(self.odds, weight, wanted)
        return mean, self.odds_slope * pull[..., None]

    def mean_lead(self, weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The lead of the label's mean probability over the best rival's, and its gradient."""
        if len(weight) == 1:
            return self.lead[:, 0], self.lead_slope
        mine, rest = (np.exp(-cross_entropy(side * self.odds))[..., None] for side in (1, -1))
        own = self.lead_slope[:, :1] > 0
        softmax = np.where(own, mine, -self.odds_slope * rest)
        weighted = softmax * (weight / weight.sum())[:, None]
        means = np.maximum(weighted.sum(axis=1, keepdims=True), _TINY)
        rival = np.arange(own.shape[2]) == np.where(own, -1, means).argmax(axis=2)[..., None]
        direction = own * 1.0 - rival
        slope = weighted / means * direction
        slope -= softmax * slope.sum(axis=2, keepdims=True)
        return (np.log(means) * direction).sum(axis=(1, 2)), slope


@compiled
def _compare(logits: np.ndarray, label: np.ndarray, values: np.ndarray, slopes: np.ndarray) -> None:
    for n, own in enumerate(label):
        for p in range(logits.shape[1]):
            logit, shares, rival, total = logits[n, p], slopes[0, n, p], 1 if own == 0 else 0, 0.0
            for c in range(len(logit)):
                rival = c if c != own and logit[c] > logit[rival] else rival
            for c in range(len(logit)):
                shares[c] = 0 if c == own else np.exp(logit[c] - logit[rival])
                total += shares[c]
            for c in range(len(logit)):
                shares[c] /= -total
            shares[own], slopes[1, n, p, own], slopes[1, n, p, rival] = 1, 1, -1
            # A rival that is NaN leaves no lead.
            lead = np.nan if np.isnan(total) else logit[own] - logit[rival]
            values[0, n, p], values[1, n, p] = lead - np.log(total), lead


def pooled(odds: np.ndarray, weight: np.ndarray, wanted: np.ndarray) -> tuple[np.ndarray, ...]:
    """The log-odds of the pairs' mean CE, and its derivative by each pair's log-odds (n, P)."""
    sign = np.where(wanted, 1.0, -1.0)
    right = sign * odds
    terms = np.log(weight) + _log_cross_entropy(right)
    top = terms.max(axis=1)
    mean = odds_from(top + np.log(np.exp(terms - top[:, None]).sum(axis=1)))
    return mean, sign * weight * np.exp(cross_entropy(-mean)[:, None] - cross_entropy(-right))


def _log_cross_entropy(odds: np.ndarray) -> np.ndarray:
    return np.where(odds > _SURE, -odds, np.log(cross_entropy(np.minimum(odds, _SURE))))


def odds_from(log_cross_entropy: np.ndarray) -> np.ndarray:
    """The log-odds at which the cross-entropy has this logarithm."""
    value = np.exp(np.maximum(log_cross_entropy, -_SURE))
    return np.where(
        log_cross_entropy < -_SURE, -log_cross_entropy, -value - np.log(-np.expm1(-value))
    )
