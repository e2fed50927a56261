"""Evidence that a mean is above 0, from a bet on each new value (Waudby-Smith and Ramdas).

Start with a wealth of 1, and multiply it by 1 + bet × value for each value in turn. If no value is
below −1 / bet and their mean is 0 or less, the game is at best fair. By Ville's inequality, the
wealth then reaches 1 / risk with a chance of `risk` at most, however long one plays. So the test
may stop as soon as it is clear, and it assumes nothing of how the values are spread.

Values are in units of the whole effect, and no bet is above 1. A value below −1 takes more of the
wealth than one of −1 does, so the test holds for the mean in which such values count as −1.

A large bet gains fastest from steady values, and a small one from scattered values. So the wealth
is shared out among several bets.
"""

import numpy as np

BETS = np.array([1, 0.6, 0.3, 0.15, 0.06, 0.02])
_LOG_SHARES = np.log([0.55, 0.2, 0.11, 0.07, 0.04, 0.03])
# The logarithm of a wealth that is lost.
_RUIN = -700.0


def gains(values: np.ndarray) -> np.ndarray:
    """How much each bet's log wealth grows over values (..., n); shape (..., bets)."""
    factors = 1 + BETS[:, None] * values[..., None, :]
    return np.log(np.fmax(factors, np.exp(_RUIN))).sum(axis=-1)


def is_shown(gained: np.ndarray, risk: float) -> np.ndarray:
    """Whether these `gains` (..., bets) show that the mean is above 0."""
    return np.logaddexp.reduce(gained + _LOG_SHARES, axis=-1) >= -np.log(risk)


def lacking(gained: np.ndarray | float, risk: float) -> np.ndarray:
    """What each bet would still have to gain, to show that alone; shape (..., bets)."""
    return -np.log(risk) - _LOG_SHARES - gained
