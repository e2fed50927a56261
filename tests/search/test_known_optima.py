"""Problems solved on paper, crossed with every target, method and backend.

Each network computes one score s, which is 6 on the reference and 0 on the baseline. Every target
then comes down to a level that s must reach or fall to, so each problem needs two formulas alone.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pytest

import dimer
from dimer.genomics import read_sequences
from dimer.network import Builder
from dimer.problem.target import Target, Values

MOTIF = "GTCACGTG"


class LoseAtMost(Target):
    """The contributing page's target: the output falls by at most ε, in its own units."""

    is_linear = True

    def values(self, task, outputs):
        return Values(outputs[..., 0], np.ones_like(outputs))

    def limits(self, task, epsilon):
        return self.opened[task, :, 0] - epsilon[:, None]


class Question(NamedTuple):
    question: object
    classes: bool
    epsilon: float
    level: float  # what s must reach if inputs are kept, or fall to if they are removed


def _loss(odds):
    return np.log1p(np.exp(-odds))


# A classifier's log-odds are s − 3, so they are 3 on the reference and −3 on the baseline.
TARGETS = {
    "keep an effect": Question("sufficient", False, 0.15, 5.1),
    "lose an effect": Question("necessary", False, 0.15, 0.9),
    "keep a label": Question("sufficient", True, _loss(0.1) - _loss(3), 3.1),
    "lose a label": Question("necessary", True, _loss(0.1) - _loss(3), 2.9),
    "one from outside": Question(LoseAtMost, False, 1.5, 4.5),
}


class Problem(NamedTuple):
    score: Callable  # adds the layers that give s to a Builder
    shape: tuple
    data: Callable
    keeping: Callable  # the least area with which s reaches a level
    removing: Callable  # the least area whose removal brings s down to a level


def _tracks():
    axes = {"track": ["GATA1", "TAL1"], "offset": [0, 100]}
    return dimer.Dataset(np.ones((1, 2, 2)), axes=axes)


def _sum(build):
    """s = 3a + 2b + c, and the fourth input does nothing."""
    return build.activation(build.dense(build.flatten("input"), [[3], [2], [1], [0]]), "relu")


def _area_of_sum(gain):
    return np.interp(gain, [0, 3, 5, 6], [0, 1, 2, 3])


def _either(build):
    """s = max(6a, 4b)."""
    scaled = build.dense(build.flatten("input"), [[6, 0], [0, 4], [0, 0], [0, 0]])
    return build.flatten(build.pool(build.reshape(scaled, (2, 1)), "max", 2))


def _site(build):
    """s = 6 where the motif is whole, at the one place where it is read, and else 0."""
    weights = np.zeros((200, 4))
    weights[96:104] = 6 * read_sequences([MOTIF]).X[0]
    matches = build.dense(build.flatten("input"), weights.reshape(-1, 1), [-42.0])
    return build.activation(matches, "relu")


def _dna():
    # Every dinucleotide is as common as any other, so no two bases of the site are a worse choice.
    flank = "AACAGATCCGCTGGTT" * 12
    return read_sequences([flank[:96] + MOTIF + flank[96:]])


PROBLEMS = {
    "a sum": Problem(_sum, (2, 2), _tracks, _area_of_sum, lambda level: _area_of_sum(6 - level)),
    "either of two": Problem(
        _either, (2, 2), _tracks, lambda level: level / 6, lambda level: 2 - level / 6 - level / 4
    ),
    # A shuffle puts a base back one time in four, which every target here counts as too often.
    "a site in DNA": Problem(_site, (200, 4), _dna, lambda _: 8, lambda _: 2),
}


@pytest.mark.parametrize("device", [None, "cpu"], ids=["NumPy", "PyTorch"])
@pytest.mark.parametrize("method", ["joint", "layerwise"])
@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("problem", PROBLEMS)
def test_the_known_optimum_is_found(problem, target, method, device):
    if device:
        pytest.importorskip("torch")
    problem = PROBLEMS[problem]
    asked = TARGETS[target]
    build = Builder(problem.shape)
    output = problem.score(build)
    if asked.classes:
        output = build.softmax(build.dense(output, [[0, 1.0]], [0, -3.0]))
    data = problem.data()
    result = dimer.extract(
        dimer.Model(build.graph(output)),
        data,
        reference="example",
        epsilon=asked.epsilon,
        question=asked.question,
        baseline="zero" if data.kind == "tracks" else None,
        gates=dimer.Gates(cost="count"),
        method=method,
        device=device,
    )
    least = problem.removing if asked.question == "necessary" else problem.keeping
    assert result.summary.status.item() == "verified"
    assert result.summary.area.item() == pytest.approx(least(asked.level), rel=0.01)
    assert result.summary.area.item() >= least(asked.level) * (1 - 1e-6)


def test_a_target_from_outside_is_proved_and_posed_as_an_lp():
    build = Builder((2, 2))
    model = dimer.Model(build.graph(_sum(build)))
    result = dimer.extract(model, _tracks(), epsilon=1.5, question=LoseAtMost, baseline="zero")
    assert result.summary.value.item() == pytest.approx(4.5, rel=1e-3)
    assert result.lp().solve() == pytest.approx(1.75, rel=0.02)
    assert dimer.certify(model, result).lower_bound.item() == pytest.approx(1.75, rel=2e-3)


@pytest.mark.parametrize("problem", ["a sum", "a site in DNA"])
def test_a_bound_that_the_reference_itself_misses_gives_no_feature(problem):
    class AboveTheReference(LoseAtMost):
        def limits(self, task, epsilon):
            return super().limits(task, epsilon) + 1

    problem = PROBLEMS[problem]
    build = Builder(problem.shape)
    model = dimer.Model(build.graph(problem.score(build)))
    data = problem.data()
    baseline = "zero" if data.kind == "tracks" else None
    result = dimer.extract(model, data, epsilon=0.5, question=AboveTheReference, baseline=baseline)
    assert result.summary.status.item() == "reference_misclassified"


def test_a_target_may_keep_something_for_each_pair():
    class Cached(LoseAtMost):
        def __init__(self, *arguments):
            super().__init__(*arguments)
            self.slope = np.ones(self.opened.shape)

        def values(self, task, outputs):
            return Values(outputs[..., 0], self.slope[task])

    build = Builder((200, 4))
    model = dimer.Model(build.graph(_site(build)))
    assert dimer.extract(model, _dna(), epsilon=1.5, question=Cached).summary.n_gates.item() == 8


def test_a_tiny_gate_on_a_huge_input_is_a_feature():
    build = Builder((1,))
    model = dimer.Model(build.graph(build.activation(build.dense("input", [[1]]), "tanh")))
    summary = dimer.extract(model, [[1e13]], epsilon=0.1).summary
    assert summary.status.item() == "verified"
    assert summary.kept.item() >= 0.9
