"""Features that also hold in float32, whatever the scale of the data.

Inputs of 2000 ± 1 leave float32 three digits, so no fixed margin will do. The rounding is measured
at each feature, and where it is too large the feature is found again with a wider margin.
"""

from collections.abc import Callable

import numpy as np

from dimer.problem.features import OPTIMAL, VERIFIED, Found
from dimer.problem.problem import Batch, pieces
from dimer.solvers.records import put

# A margin is to cover this many times the rounding that two trials show.
_SAFETY = 6
# Coarse rounding can hit the true value by luck, so a wide margin is measured at other gates too,
# which lie these shares of the way to half open.
_NEARBY = (0, 0.03, 0.07, 0.1, 0.17)


def safe_in_float32(batch: Batch, found: Found, search: Callable[[Batch], Found]) -> np.ndarray:
    """Replace the unsafe features in `found` by those that `search` finds with a wider margin.

    Gives the network's outputs (n, P, O) for all the features.
    """
    problem = batch.problem
    outputs = problem.outputs(batch.task, found.gate)
    achieved = problem.target.achieved(batch.task, outputs).value
    floor = batch.required - problem.target.leeway(batch.task, batch.required)
    at_worst = achieved - _SAFETY * _rounding(batch, found.gate, achieved)
    searched = np.isin(found.status, (OPTIMAL, VERIFIED))
    unsafe = np.flatnonzero(searched & (at_worst < floor).any(axis=1))
    if len(unsafe):
        safer = _found_again(batch.take(unsafe), found.gate[unsafe], search)
        put(found, unsafe, safer)
        outputs[unsafe] = problem.outputs(batch.task[unsafe], safer.gate)
    return outputs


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

    # Where no gates reach that margin, nothing less than the open end can be vouched for.
    short = np.flatnonzero(~wider.meets(safer.gate))
    if len(short):
        ones = np.ones((len(short), problem.size))
        admitted = not problem.structure or problem.structure.admits(ones[0])
        opened = ones if admitted else np.full(ones.shape, np.nan)
        put(safer, short, Found.of(opened, ones, np.zeros(len(short))))
    return safer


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
            moved[part] = np.fmax(moved[part], np.abs(rounded - achieved[part]))
    return moved
