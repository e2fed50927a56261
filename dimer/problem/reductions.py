"""Reductions that make a problem cheaper: to the gates that count, or to some of its pairs."""

import math
from dataclasses import replace

import numpy as np

from dimer.problem.features import Found
from dimer.problem.problem import Batch, Problem

# Leaving gates out costs a scatter and a gather, which pays below this share of live gates.
_COMPACT_BELOW = 0.75
# A sample without the few hard pairs is far surer than all, and is asked for only this much more.
_MOST_SURER = 3.0


def compacted(problem: Problem) -> Problem:
    """The problem without the gates that change nothing, where there are many such."""
    if problem.structure and problem.structure.couples_gates:
        return problem
    live = problem.interpolation.changed_inputs() > 0
    count = max(1, live.sum(axis=1).max())
    if count > _COMPACT_BELOW * problem.size:
        return problem
    # Each task's live gates come first, and dead ones pad them to one length.
    kept = np.argsort(~live, axis=1, kind="stable")[:, :count]
    return replace(
        problem,
        interpolation=replace(problem.interpolation, kept=kept),
        cost=np.take_along_axis(problem.cost, kept, axis=1),
        structure=problem.structure and replace(problem.structure, size=count),
    )


def expanded(batch: Batch, found: Found) -> Found:
    """What was found for a batch of a `compacted` problem, with all the gates again."""
    interpolation = batch.problem.interpolation
    if interpolation.kept is None:
        return found
    lps = found.lps.copy()
    for row in np.flatnonzero(lps):
        lps[row] = lps[row]._replace(gates=interpolation.kept[batch.task[row]])
    of_rows = replace(interpolation, kept=interpolation.kept[batch.task])
    gate = of_rows.among_all(found.gate)
    score = of_rows.among_all(found.score)
    return found._replace(gate=gate, score=score, lps=lps)


def subsampled(batch: Batch, most: int, turn: int = 0) -> Batch:
    """The batch on at most so many pairs, evenly from the label's own and from the others.

    Costs stay as they are. Each turn takes the next pairs, so that all are used in time.
    """
    problem = batch.problem
    wanted = problem.target.wanted
    if len(wanted) <= most:
        return batch
    sides = [np.flatnonzero(side) for side in (wanted, ~wanted) if side.any()]
    chosen = []
    for side in sides:
        stride = math.ceil(len(side) * len(sides) / most)
        chosen.append(side[turn % stride :: stride])
    pairs = np.concatenate(chosen)
    smaller = replace(
        problem,
        interpolation=problem.interpolation.on_pairs(pairs),
        target=problem.target.on_pairs(pairs),
    )
    sample = smaller.batch(batch.task, batch.epsilon)
    return sample._replace(required=np.minimum(sample.required, batch.required + _MOST_SURER))
