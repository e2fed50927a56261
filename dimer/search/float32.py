"""Features that also hold in float32, whatever the scale of the data.

Inputs of 2000 ± 1 leave float32 three digits, so no fixed margin will do. The rounding is measured
at each feature, and where it is too large the feature is found again with a wider margin.
"""

from collections.abc import Callable

import numpy as np

from dimer.problem.features import OPTIMAL, VERIFIED, Found, has_feature
from dimer.problem.problem import Batch, Problem, pieces
from dimer.solvers.records import put

# A margin is to cover this many times the rounding that two trials show.
_SAFETY = 6
# Coarse rounding can hit the true value by luck, so a wide margin is measured at other gates too,
# which lie these shares of the way to half open.
_NEARBY = (0, 0.03, 0.07, 0.1, 0.17)
# A feature that is still unsafe after being found again this often gives way to the open end.
_MOST_ROUNDS = 4


def safe_in_float32(batch: Batch, found: Found, search: Callable[[Batch], Found]) -> np.ndarray:
    """Replace the unsafe features in `found` by those that `search` finds with a wider margin.

    Gives the network's outputs (n, P, O) for all the features.
    """
    problem = batch.problem
    outputs = problem.outputs(batch.task, found.gate)
    achieved = problem.target.achieved(batch.task, outputs).value
    searched = np.isin(found.status, (OPTIMAL, VERIFIED))
    unsafe = np.flatnonzero(searched & ~_holds(batch, found.gate, achieved, _SAFETY))
    if not len(unsafe):
        return outputs

    # Where the network is steep, as a square root is near 0, the new feature's rounding can be far
    # larger than the old one's. So it is measured again, with half the safety, since the margin was
    # made to fit the first measure and a second one differs from that by chance.
    doubtful = unsafe
    for _ in range(_MOST_ROUNDS):
        some = batch.take(doubtful)
        safer = _found_again(some, found.gate[doubtful], search)
        put(found, doubtful, safer)
        holds = _holds(some, safer.gate, problem.achieved(some.task, safer.gate), _SAFETY / 2)
        doubtful = doubtful[has_feature(safer.status) & ~holds & (safer.gate < 1).any(axis=1)]
        if not len(doubtful):
            break
    else:
        put(found, doubtful, _open_end(problem, len(doubtful)))
    outputs[unsafe] = problem.outputs(batch.task[unsafe], found.gate[unsafe])
    return outputs


def _holds(batch: Batch, gate: np.ndarray, achieved: np.ndarray, times: float) -> np.ndarray:
    """Whether each feature's margin and leeway cover so many times its rounding."""
    floor = batch.required - batch.problem.target.leeway(batch.task, batch.required)
    at_worst = achieved - times * _rounding(batch, gate, achieved)
    return ~(at_worst < floor).any(axis=1)


def _found_again(batch: Batch, gate: np.ndarray, search: Callable[[Batch], Found]) -> Found:
    problem = batch.problem
    rounding = np.zeros(batch.required.shape)
    for share in _NEARBY:
        near = gate + share * (0.5 - gate)
        rounding = np.maximum(rounding, _rounding(batch, near, problem.achieved(batch.task, near)))
    wider = batch._replace(required=batch.required + _SAFETY * rounding)
    safer = search(wider)
    # What is least under the wider margin is not least under the bound.
    safer.status[safer.status == OPTIMAL] = VERIFIED

    short = np.flatnonzero(~wider.meets(safer.gate))
    if len(short):
        put(safer, short, _open_end(problem, len(short)))
    return safer


def _open_end(problem: Problem, count: int) -> Found:
    """All gates open, for features of which nothing less can be vouched for."""
    ones = np.ones((count, problem.size))
    admitted = not problem.structure or problem.structure.admits(ones[0])
    opened = ones if admitted else np.full(ones.shape, np.nan)
    return Found.of(opened, ones, np.zeros(count))


def _rounding(batch: Batch, gate: np.ndarray, achieved: np.ndarray) -> np.ndarray:
    """How far what is achieved moves in float32, as the inputs' last bits are changed."""
    problem = batch.problem
    backend = problem.backend
    last_bits = np.random.default_rng(0).integers(-1, 2, (2, problem.interpolation.inputs))
    jitters = (1 + 2.0**-23 * last_bits).astype(np.float32)
    moved = np.zeros(achieved.shape)
    for part in pieces(problem.interpolation, batch.rows):
        task = batch.task[part]
        single = gate[part].astype(np.float32)
        x = problem.interpolation.of_tasks(task, single.dtype).features(single)
        for jitter in jitters:
            outputs = backend.outputs(backend.to_device(x * jitter))
            rounded = problem.target.achieved(task, outputs).value
            # A NaN is passed over: no margin helps a network that float32 cannot hold at all.
            moved[part] = np.fmax(moved[part], np.abs(rounded - achieved[part]))
    return moved
