"""The examples of tracks or of a table with some parts knocked out, as one label sees them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from dimer.errors import InputError
from dimer.logic.enumeration import Subset, as_matrix
from dimer.logic.labels.parts import PartMap
from dimer.logic.request import Request
from dimer.problem import odds
from dimer.problem.baselines.choices import Baselines
from dimer.problem.labels import class_numbers

_VALUES_AT_ONCE = 2**22
# The examples on which a model of one number is run without any part.
_OF_BASELINE = 256


class Answers(NamedTuple):
    """What the network says of some examples."""

    output: np.ndarray  # the label's log-odds, or the one number
    has_label: np.ndarray
    keeps: np.ndarray  # it has the label, and has lost at most ε


class Cohort:
    """Runs examples through the network with some parts alone, and judges them for one label.

    A model of one number gives no label. There, a group's span runs from its mean output to the
    farthest mean of another group, or the baseline's output. An example has the label on the
    group's half of that span, and ε is a share of the span.
    """

    def __init__(
        self, request: Request, parts: PartMap, baselines: Baselines, label: Any, whole: np.ndarray
    ) -> None:
        """`whole` (examples, O) has the outputs with every part. `baselines` are the label's."""
        self._request = request
        self._parts = parts
        self._baselines = baselines
        self._whole = whole
        self._number = class_numbers(request.backend.model, [label])
        self.is_own = np.asarray(request.data.y == label)
        # Any sample is the first examples in this order.
        self.order = np.random.default_rng(request.seed).permutation(len(whole))
        self.direction = 1.0
        if request.backend.model.is_number:
            own = whole[self.is_own, 0].mean()
            [empty] = self._outputs([frozenset()], [self.order[:_OF_BASELINE]])
            group_means = pd.Series(whole[:, 0]).groupby(request.data.y).mean()
            ends = np.append(group_means, empty.mean())
            far = ends[np.abs(ends - own).argmax()]
            self.direction = float(np.sign(own - far))
            self._middle = (own + far) / 2
            self._slack = request.epsilon * abs(own - far)

    def answers(self, subsets: Sequence[Subset], rows: Sequence[np.ndarray]) -> list[Answers]:
        """For each subset, the answers for its own rows with the other parts removed."""
        outputs = self._outputs(subsets, rows)
        return [self._judged(*pair) for pair in zip(outputs, rows, strict=True)]

    def _judged(self, outputs: np.ndarray, rows: np.ndarray) -> Answers:
        if self._request.backend.model.is_number:
            output = outputs[:, 0]
            has_label = self.direction * (output - self._middle) > 0
            within = self.direction * (self._whole[rows, 0] - output) <= self._slack
            return Answers(output, has_label, has_label & within)
        both = np.stack([outputs, self._whole[rows]])
        output, before = odds.log_odds(both, self._number.repeat(2)).value
        has_label = odds.lead(outputs[None], self._number).value[0] > 0
        lost = odds.cross_entropy(output) - odds.cross_entropy(before)
        # Float32 may round a lossless removal to a tiny loss.
        return Answers(output, has_label, has_label & (lost <= self._request.epsilon + 1e-5))

    def _outputs(self, subsets: Sequence[Subset], rows: Sequence[np.ndarray]) -> list[np.ndarray]:
        """Each subset's outputs (rows, O), as means over the baselines."""
        backend = self._request.backend
        sizes = [len(some) for some in rows]
        example = np.concatenate([np.zeros(0, int), *rows])
        subset = np.arange(len(subsets)).repeat(sizes)
        # The last column is that of the inputs in no part.
        is_kept = np.c_[as_matrix(subsets, len(self._parts.names)), np.ones(len(subsets), bool)]
        outputs = np.empty((len(example), self._whole.shape[1]))
        step = max(1, _VALUES_AT_ONCE // self._baselines.stacks[0].size)
        for start in range(0, len(example), step):
            some = slice(start, start + step)
            x = np.asarray(self._request.data.X[example[some]], np.float32)
            x = x.reshape(len(x), -1)
            baseline = self._baselines.of(x, np.zeros(1, int), example[some]).astype(np.float32)
            mask = is_kept[subset[some]].take(self._parts.owner, axis=1)
            inputs = np.where(mask[:, None], x[:, None], baseline)
            outputs[some] = backend.outputs(backend.to_device(inputs)).mean(axis=1)
        if not np.isfinite(outputs).all():
            raise InputError(
                "The network's output is not finite once parts are removed. Choose a baseline= "
                'that it can take, such as "mean".'
            )
        return np.split(outputs, np.cumsum(sizes))[:-1]
