"""How the ranking's steps go from wide blocks and long strides to single gates and short ones."""

import math
from typing import NamedTuple

import numpy as np

from dimer.search.sampled import tuning


class Step(NamedTuple):
    """How one step draws its gates, and how far it moves the budget."""

    width: int  # so many neighbours share their luck and their scores
    sharpness: float  # a gate at x times the budget is drawn open with the odds x ** −sharpness
    stride: float  # the logarithm of the budget moves by about this much
    fractions: bool  # whether the best fractions are tried, in place of draws of 0 and 1


def refinement(steps: int, whole: bool) -> list[Step]:
    """Steps among single gates, whose draws come ever nearer to the best ones."""
    progress = np.arange(1, steps + 1) / steps
    rise = tuning.LAST_SHARPNESS / tuning.FIRST_SHARPNESS
    sharpnesses = tuning.FIRST_SHARPNESS * rise ** (progress**2)
    return [Step(1, sharpness, tuning.STRIDE, not whole) for sharpness in sharpnesses.tolist()]


def descent(steps: int, gates: int, whole: bool) -> list[Step]:
    """The same, but the first steps draw blocks of whole gates, and take long strides."""
    coarse_steps = round(tuning.COARSE_SHARE * steps)
    widest = min(max(gates / tuning.FEWEST_BLOCKS, 1), tuning.WIDEST)
    # The strides fall evenly, so the first is twice their mean.
    longest = min(2 * tuning.REACH * math.log(gates) / coarse_steps, 1.5)
    schedule = refinement(steps, whole)
    for number in range(coarse_steps):
        left = 1 - number / coarse_steps
        width = round(widest**left)
        stride = max(longest * left, tuning.STRIDE)
        schedule[number] = Step(width, schedule[number].sharpness, stride, fractions=False)
    return schedule
