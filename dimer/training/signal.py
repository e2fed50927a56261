"""Whether a net beats chance on examples that it never saw.

A net that is taught its labels' averages is sure of them even if the labels were shuffled, so only
unseen examples can tell signal from noise.
"""

from collections.abc import Callable, Iterator
from itertools import islice
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from dimer.data.dataset import Dataset
from dimer.data.skill import auc, rank_sums, ranks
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

    Each field has an entry for the whole model, and then one for each label if there are over two.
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

    Among more than two labels, one that is clear can carry another that is noise. So each is also
    tested against the rest.
    """

    def parts() -> Iterator[Evidence]:
        if len(held):
            yield evidence(model, held, rest)
        sample = rest
        if len(rest) > _MOST_EXAMPLES:
            sample = splits.by_example(rest, _MOST_EXAMPLES / len(rest), seed)[1]
        folds = splits.folds(sample, _FOLDS, seed)
        for fold in range(1, _FOLDS):
            before, unseen = sample[folds < fold], sample[folds == fold]
            if len(before) and len(unseen):
                yield evidence(fit(before), unseen, before)

    further = parts()
    if not (found := list(islice(further, 1))):
        return {"signal_p_value": 1.0, "signal_examples": 0}
    precise = bool(len(held)) & (found[0].variance > 0) & (found[0].variance < _PRECISE**2)
    p_values = _p_values(found) / np.where(precise, 1, _FIRST_SHARE)
    if (doubted := ~precise & (p_values >= _LEVEL)).any():
        found += further
        together = (_p_values(found) / (1 - _FIRST_SHARE)).clip(max=1)
        p_values[doubted] = np.minimum(p_values, together)[doubted]
    overall, *each = p_values.tolist()
    examples = sum(int(part.examples[0]) for part in found[: None if doubted[0] else 1])
    figures = {"signal_p_value": overall, "signal_examples": examples}
    return figures | ({"label_p_values": each} if each else {})


def evidence(model: "Model", data: Dataset, trained_on: Dataset) -> Evidence:
    """How far the ranks of the model's scores go with the labels: Mann-Whitney's or Spearman's."""
    count, logits, classes = len(data), model.logits(data), model.classes
    # Half a step is the correction for continuity, without which a handful of examples would pass.
    if not classes:
        step = 6 / max(1, count**3 - count)
        excess, variance = rank_sums(logits, step * ranks(np.asarray(data.y, float)[:, None]))
        return Evidence(excess - step / 2, variance[0], *np.array([[count], [len(trained_on)]]))
    truth = splits.label_numbers(data, classes)
    sizes = np.bincount(truth, minlength=len(classes))
    pairs = sizes * (count - sizes)
    areas, covariance = auc(logits, truth)
    excess, steps, tested = areas - 0.5, 1 / np.maximum(1, pairs), np.count_nonzero(pairs) or 1
    mean = excess.sum() / tested - steps.min() / 2
    tests = [(mean, covariance.sum() / tested**2, count, len(trained_on))]
    if len(classes) > 2:
        learned = np.bincount(splits.label_numbers(trained_on, classes), minlength=len(classes))
        tests += zip(excess - steps / 2, covariance.diagonal(), sizes, learned, strict=True)
    return Evidence(*np.array(tests).T)


def _p_values(parts: list[Evidence]) -> np.ndarray:
    """Stouffer's sums, in which a part counts by its size and by what its net could learn from."""
    from scipy.special import ndtr

    excess, variance, examples, trained_on = np.array(parts).swapaxes(0, 1)
    weights = np.sqrt(examples * np.sqrt(trained_on)) * (variance > _NO_VARIANCE)
    total = (weights * excess / np.sqrt(variance.clip(min=_NO_VARIANCE))).sum(axis=0)
    length = np.linalg.norm(weights, axis=0)
    return np.where(length > 0, ndtr(-total / np.where(length > 0, length, 1)), 1.0)
