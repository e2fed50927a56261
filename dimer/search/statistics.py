"""The sampling error of a mean over shuffles. It verifies no feature; `sampled.confirm` does."""

from typing import NamedTuple

import numpy as np

from dimer.problem.target import Target

# A mean is taken to be above 0 with this many standard errors to spare.
ERRORS = 3.0


class Estimate(NamedTuple):
    """Weighted means over the pairs."""

    mean: np.ndarray
    error: np.ndarray  # the standard error
    skew: np.ndarray  # the skewness of the mean

    def spare(self) -> np.ndarray:
        """What each mean has to spare beyond its sampling error. It passes from 0 on."""
        # The first term of the Edgeworth series for a studentized mean, where it asks for more.
        errors = ERRORS + np.maximum(-self.skew, 0) * (2 * ERRORS**2 + 1) / 6
        return np.fmax(self.mean - errors * self.error, -1e30)


def estimate(values: np.ndarray, weight: np.ndarray) -> Estimate:
    """The mean of values (..., P) with these weights (P,)."""
    mean = np.sum(values * weight, axis=-1)
    moved = (values - mean[..., None]) * weight
    error = np.sqrt(np.sum(moved**2, axis=-1) * len(weight) / (len(weight) - 1))
    moved /= np.where(error > 0, error, 1)[..., None]
    return Estimate(mean, error, np.vecdot(moved, moved**2))


def standard_error(target: Target, task: np.ndarray, outputs: np.ndarray) -> np.ndarray:
    """The standard error (n,) of the slack that each feature just meets."""
    tight = target.surplus(task, outputs, np.zeros(len(task)))[:, 0]
    per_slack = target.surplus(task, outputs, np.ones(len(task)))[:, 0] - tight
    rate = target.mean(per_slack)
    just_met = np.divide(-target.mean(tight), rate, out=np.zeros(len(task)), where=rate != 0)
    return estimate(tight + just_met[:, None] * per_slack, target.weight).error
