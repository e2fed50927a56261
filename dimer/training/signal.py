"""Whether a net beats chance on examples that it never saw.

A net that is taught its labels' averages is sure of them even if the labels were shuffled, so only
unseen examples can tell signal from noise.
"""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from dimer.data.control import CONTROL, has_control
from dimer.data.dataset import Dataset
from dimer.data.skill import auc, duels, rank_sums, ranks, rivals
from dimer.training import splits

if TYPE_CHECKING:
    from dimer.network import Model

_FOLDS = 4
_MOST_EXAMPLES = 4000
# Held-out examples suffice alone if a chance AUC on them strays from 0.5 by less than this.
_PRECISE = 0.015
# The first part may end the test, and for that it gets this share of the error rate.
_FIRST_SHARE = 0.1
_LEVEL = 0.05
# Up to rounding, all scores of such a part are tied, or it lacks the label.
_NO_VARIANCE = 1e-20


class Evidence(NamedTuple):
    """One part's AUC − 0.5, or half its rank correlation, and how that varies under shuffles.

    Each field has an entry for the whole model. With over two labels, a square table follows, row
    by row: each label against each other one, and on the diagonal against all the rest.
    """

    excess: np.ndarray
    variance: np.ndarray
    examples: np.ndarray
    trained_on: np.ndarray


def signal_test(
    model: "Model", rest: Dataset, held: Dataset, fit: Callable[[Dataset], "Model"], seed: int
) -> dict[str, Any]:
    """A one-sided rank test of `model`, which `fit` made of `rest`, on `held`.

    Where those are few and leave doubt, `rest` is cross-validated too. Each fold is predicted by a
    net that saw only the folds before it. If folds trained each other, they would share their luck,
    and shuffled labels would pass about twice as often as they should.

    Among more than two labels, one that is clear can carry another that is noise, and two halves of
    one cell type both differ from the rest. So a label must also be told from each of its rivals.
    Its p-value is the largest of those tests, which needs no correction for their number.
    """
    opponents = _opponents(model, rest, held)
    needed = np.r_[True, opponents.ravel()]
    sample = splits.at_most(rest, _MOST_EXAMPLES, seed)
    further = _cross_validated(sample, splits.folds(sample, _FOLDS, seed), fit)
    first = evidence(model, held, rest) if len(held) else next(further, None)
    if first is None:
        return {"signal_p_value": 1.0, "signal_examples": 0}

    found = [first]
    precise = (first.variance > _NO_VARIANCE) & (first.variance < _PRECISE**2)
    if not len(held):
        # The first part is then a fold, whose net is not the model itself.
        precise[:] = False
    p_values = _p_values(found) / np.where(precise, 1, _FIRST_SHARE)
    doubted = needed & ~precise & (p_values >= _LEVEL)
    if doubted.any():
        found += further
        together = _p_values(found)
        untested = doubted & ~_weights(found).any(axis=0)
        if untested.any():
            # A label that lies on one chromosome is never both learned and tested in such folds.
            spread = list(_cross_validated(sample, splits.sampled_folds(sample, _FOLDS, seed), fit))
            together[untested] = _p_values(spread or found)[untested]
        together = (together / (1 - _FIRST_SHARE)).clip(max=1)
        p_values[doubted] = np.minimum(p_values, together)[doubted]

    used = found if doubted[0] else [first]
    examples = sum(int(part.examples[0]) for part in used)
    figures = {"signal_p_value": float(p_values[0]), "signal_examples": examples}
    if not opponents.size:
        return figures
    return figures | _of_labels(model.classes, p_values[1:].reshape(opponents.shape), opponents)


def _opponents(model: "Model", rest: Dataset, held: Dataset) -> np.ndarray:
    """Which tests of the square table count. With two labels or none, there is no table."""
    classes = model.classes
    if len(classes) <= 2:
        return np.zeros((0, 0), bool)
    truth = np.concatenate([splits.label_numbers(part, classes) for part in (rest, held)])
    control = classes.index(CONTROL) if has_control(rest) else None
    opponents = rivals(np.bincount(truth, minlength=len(classes)), control)
    # The control itself, and a label whose rivals are all too rare, are set against the rest.
    np.fill_diagonal(opponents, ~opponents.any(axis=1))
    return opponents


def _of_labels(classes: list[Any], p_values: np.ndarray, opponents: np.ndarray) -> dict[str, Any]:
    """Each label's p-value, and the labels that fail, each with its nearest rival."""
    p_values = np.where(opponents, p_values, -1)
    confused = []
    for label, rival in enumerate(p_values.argmax(axis=1)):
        if rival != label and p_values[label, rival] >= _LEVEL:
            confused.append([classes[label], classes[rival]])
    return {"label_p_values": p_values.max(axis=1).tolist(), "confused_labels": confused}


def _cross_validated(
    data: Dataset, folds: np.ndarray, fit: Callable[[Dataset], "Model"]
) -> Iterator[Evidence]:
    """The evidence of each fold, from a net that saw the folds before it."""
    for fold in range(1, _FOLDS):
        before = data[folds < fold]
        unseen = data[folds == fold]
        if len(before) and len(unseen):
            yield evidence(fit(before), unseen, before)


def evidence(model: "Model", data: Dataset, trained_on: Dataset) -> Evidence:
    """How far the ranks of the model's scores go with the labels: Mann-Whitney's or Spearman's.

    Each excess loses half of its smallest step. That is the correction for continuity, without
    which a handful of examples would pass.
    """
    if model.classes:
        return _of_classes(model.logits(data), model.classes, data, trained_on)
    count = len(data)
    step = 6 / max(1, count**3 - count)
    scaled_ranks = step * ranks(np.asarray(data.y, float)[:, None])
    excess, variance = rank_sums(model.logits(data), scaled_ranks)
    return Evidence(excess - step / 2, variance[0], np.array([count]), np.array([len(trained_on)]))


def _of_classes(
    logits: np.ndarray, classes: list[Any], data: Dataset, trained_on: Dataset
) -> Evidence:
    truth = splits.label_numbers(data, classes)
    sizes = np.bincount(truth, minlength=len(classes))
    pairs = sizes * (len(data) - sizes)
    areas, covariance = auc(logits, truth)
    excess = areas - 0.5
    steps = 1 / np.maximum(1, pairs)
    tested = np.count_nonzero(pairs) or 1
    whole = Evidence(
        excess=np.array([excess.sum() / tested - steps.min() / 2]),
        variance=np.array([covariance.sum() / tested**2]),
        examples=np.array([len(data)]),
        trained_on=np.array([len(trained_on)]),
    )
    if len(classes) == 2:
        return whole

    learned = np.bincount(splits.label_numbers(trained_on, classes), minlength=len(classes))
    pairwise = duels(logits, truth)
    pairwise_excess = pairwise.excess - 0.5 / np.maximum(1, np.outer(sizes, sizes))
    np.fill_diagonal(pairwise_excess, excess - steps / 2)
    np.fill_diagonal(pairwise.variance, covariance.diagonal())
    # Of two labels, the rarer one limits what can be learned and shown.
    return Evidence(
        excess=np.append(whole.excess, pairwise_excess),
        variance=np.append(whole.variance, pairwise.variance),
        examples=np.append(whole.examples, np.minimum.outer(sizes, sizes)),
        trained_on=np.append(whole.trained_on, np.minimum.outer(learned, learned)),
    )


def _weights(parts: list[Evidence]) -> np.ndarray:
    """A part counts by its size and by what its net could learn from; shape (parts, tests)."""
    weights = []
    for part in parts:
        weight = np.sqrt(part.examples * np.sqrt(part.trained_on))
        weights.append(np.where(part.variance > _NO_VARIANCE, weight, 0))
    return np.array(weights)


def _p_values(parts: list[Evidence]) -> np.ndarray:
    """Stouffer's weighted sums of the parts' z-scores, as p-values."""
    from scipy.special import ndtr

    excess = np.array([part.excess for part in parts])
    variance = np.array([part.variance for part in parts])
    weights = _weights(parts)
    total = (weights * excess / np.sqrt(variance.clip(min=_NO_VARIANCE))).sum(axis=0)
    length = np.linalg.norm(weights, axis=0)
    return np.where(length > 0, ndtr(-total / np.where(length > 0, length, 1)), 1.0)
