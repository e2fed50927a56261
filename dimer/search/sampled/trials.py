"""One step of the ranking: put gates on new shuffles, and take the target's slope there."""

from collections.abc import Iterator
from itertools import cycle
from typing import NamedTuple

import numpy as np
from array_api_compat import array_namespace

from dimer.network.backend import Array
from dimer.problem.shuffling.stream import SEARCHING, Orders
from dimer.problem.target import Target, tightest
from dimer.search.sampled import tuning
from dimer.search.sampled.sampler import Sampler


class Trial(NamedTuple):
    """What T tasks' gates gave on P pairs."""

    margin: np.ndarray  # (T,)
    values: np.ndarray  # (T, P): each pair's own value
    slope: Array  # (T, P, G), on the device: of the margin, if all pairs were like this one


def new_shuffles(sampler: Sampler, draws: int, steps: int) -> Iterator[Orders]:
    """The pairs of each step in turn. A cohort's examples take turns.

    A very long sequence is slow to shuffle, so its first shuffles come round again.
    """
    _, references, inputs = sampler.tasks.reference.shape
    afforded = max(tuning.FEWEST_NEW_STEPS, tuning.SHUFFLED_VALUES // (draws * inputs))
    if references == 1 and afforded < steps:
        return cycle(_shuffles_by_step(sampler, draws, afforded))
    return _shuffles_by_step(sampler, draws, steps)


def _shuffles_by_step(sampler: Sampler, draws: int, steps: int) -> Iterator[Orders]:
    """Shuffles are made for many steps at once, since making one takes a call for each base."""
    turns = sampler.tasks.turns()
    values = draws * len(sampler.cost) * sampler.tasks.reference.shape[2]
    at_once = int(np.clip(sampler.backend.room // values, 1, steps))
    for first in range(0, steps * draws, at_once * draws):
        numbers = np.arange(first, min(first + at_once * draws, steps * draws))
        orders = sampler.draw(SEARCHING + first, turns[numbers % len(turns)])
        for step in range(len(numbers) // draws):
            yield orders.part(slice(step * draws, (step + 1) * draws))


def try_gates(
    sampler: Sampler, target: Target, required: np.ndarray, orders: Orders, gate: Array
) -> Trial:
    """Run each task's gates (T, P or 1, G) on these pairs."""
    xp = array_namespace(gate)
    reference = sampler.stream.references(orders)
    x = sampler.stream.shuffles(orders)
    kept = sampler.to_inputs(1 - gate if target.removes else gate)
    change = reference - x
    x += kept * change

    margins = []
    values = []
    gradients = []
    for part in sampler.together(len(x), x.shape[1]):
        outputs, pullback = sampler.linearize(part, x[part])
        task = np.arange(part.start, part.stop)
        least = tightest(target.achieved(task, outputs), required[part])
        margins.append(least.value)
        values.append(target.values(task, outputs).value)
        gradients.append(pullback(least.slope))

    # Where the reference stands, the network has not seen the shuffle, whose mean is known.
    change = xp.where(kept == 1, reference - sampler.mean_shuffle[orders.row], change)
    slope = sampler.to_gates(xp.concat(gradients) * change)
    slope = xp.where(xp.isfinite(slope), slope, 0) * x.shape[1]
    slope = -slope if target.removes else slope
    return Trial(np.concatenate(margins), np.concatenate(values), slope)
