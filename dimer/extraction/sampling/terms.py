"""The four targets pair by pair, as sampling needs them: for standard errors, and to steer by."""

import numpy as np

from dimer.extraction.odds import Rivalry, cross_entropy
from dimer.extraction.sampling.trials import Aim
from dimer.extraction.targets import KeepEffect, Target


def terms_of(
    target: Target, task: np.ndarray, outputs: np.ndarray, epsilon: np.ndarray
) -> np.ndarray:
    """Each pair's term (n, C, P) in each condition, which holds where their mean is 0 or more.

    A term holds the pair's own ends, so the error of the bound itself counts too. The first is in
    the units of ε.
    """
    opened, shut = (end[task] for end in (target.opened, target.shut))
    if isinstance(target, KeepEffect):
        gained = outputs - opened + epsilon[:, None, None] * (opened - shut)
        return gained.mT / target.effect[task, None, None]
    label, wanted = target.label[task], target.wanted
    new, old = Rivalry(outputs, label), Rivalry(opened, label)
    side = np.where(wanted != target.removes, 1, -1)

    def slack(before: np.ndarray, after: np.ndarray) -> np.ndarray:
        return cross_entropy(side * before) + epsilon[:, None] - cross_entropy(side * after)

    chances = np.exp(outputs - outputs.max(axis=2, keepdims=True), dtype=float)
    chances *= (wanted / chances.sum(axis=2))[..., None]
    means, lanes = target.weight @ chances, np.arange(len(task))
    means[lanes, label] = -1
    lead = chances[lanes, :, label] - chances[lanes, :, means.argmax(axis=1)]
    terms = [slack(old.odds, new.odds), -lead if target.removes else lead]
    if not wanted.all():
        terms.append(slack(*(np.where(wanted, each.odds, each.lead) for each in (old, new))))
    return np.stack(terms, axis=1)


def term_per_margin(target: Target, level: np.ndarray) -> np.ndarray:
    """How fast the first term's mean rises with the first standing, at these levels (n, C)."""
    if isinstance(target, KeepEffect):
        return np.ones(len(level))
    return np.exp(-cross_entropy(-level[:, 0]))


def mean_and_error(terms: np.ndarray, weight: np.ndarray) -> tuple[np.ndarray, ...]:
    """The weighted mean of terms (..., P), its standard error, and the skewness of that mean."""
    mean = np.sum(terms * weight, axis=-1)
    moved = (terms - mean[..., None]) * weight
    error = np.sqrt(np.sum(moved**2, axis=-1) * len(weight) / (len(weight) - 1))
    moved /= np.where(error > 0, error, 1)[..., None]
    return mean, error, np.vecdot(moved, moved**2)


def standard_error(target: Target, task: np.ndarray, outputs: np.ndarray) -> np.ndarray:
    """That of the share kept, or of how far the cross-entropy lies above the open end's; (n,)."""
    # The error of a ratio of means is that of the terms at the slack which they just meet.
    lost = 1 - target.standing(task, outputs)[0][:, 0]
    lost = lost if isinstance(target, KeepEffect) else np.zeros(len(task))
    return mean_and_error(terms_of(target, task, outputs, lost)[:, 0], target.weight)[1]


def aim_of(pilot: Target, sign: np.ndarray, epsilons: np.ndarray, wanted: np.ndarray) -> Aim:
    """What a search steers by, from a target on a few shuffles of its own.

    `sign` (T,) says which way a number is to move, and `wanted` (P,) describes a step's pairs.
    """
    task = np.arange(len(pilot.label))
    if isinstance(pilot, KeepEffect):
        opened, shut = (np.sum(end[..., 0] * pilot.weight, 1) for end in pilot.ends)
        opened, shut = (shut, opened) if pilot.removes else (opened, shut)
        # So few shuffles may show next to no effect, which their scatter then stands in for.
        size = np.maximum(np.abs(opened - shut), pilot.ends[1].std(axis=(1, 2)) / 4 + 1e-30)
        factor = (sign / size)[:, None] * np.ones(len(wanted))
        level = opened * sign / size - epsilons[:, None]
        return Aim(None, factor, level, np.ones(len(task)), pilot.removes)
    classes = pilot.opened.shape[2]
    level = np.stack([pilot.levels(task, np.full(len(task), each))[:, 0] for each in epsilons])
    # A loose bound leaves the label to be kept, which takes better odds than a guess.
    least = np.minimum(0 if pilot.removes else -np.log(classes - 1), pilot.best[:, 0])
    factor = np.where(wanted != pilot.removes, 1.0, -1.0) * np.ones((len(task), 1))
    reach = np.maximum(pilot.best[:, 0] - pilot.bare[:, 0], 0.5)
    own = 1.0 * (pilot.label[:, None] == np.arange(classes))
    return Aim(own, factor, np.maximum(level, least), reach, pilot.removes)
