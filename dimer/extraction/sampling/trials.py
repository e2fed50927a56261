"""What the search does at each step: put gates on new shuffles, and run the network there."""

from typing import NamedTuple

import numpy as np
from array_api_compat import array_namespace

from dimer.extraction.gates import Wiring
from dimer.extraction.sampling.draws import Array
from dimer.extraction.sampling.runner import Runner
from dimer.extraction.sampling.search import Course, Trial
from dimer.extraction.sampling.shuffles import take
from dimer.extraction.sampling.stream import SEARCHING, Hand, Stream

# Far below any logit, and still a number when two of them are subtracted.
_NEVER = -1e30
# Beyond these log-odds float32 cannot tell a cross-entropy from zero.
_SUREST = 80.0
# A bound that is met exactly, as with ε = 0, is to count as met in float32 too.
_ROUNDING = 1e-5


class Aim(NamedTuple):
    """A target's first column, as a value of each pair that any device can work out.

    For classes the value is the label's log-odds, and for one number it is that number. It only
    steers the search: the target itself judges the features.
    """

    own: np.ndarray | None  # (T, O): 1 at the label; None for a number
    factor: np.ndarray  # (T, P): what turns the value of a step's pairs into a gain
    level: np.ndarray  # (stages, T)
    reach: np.ndarray  # (T,): what opening every gate gains
    removes: bool


class Switches:
    """A `Wiring` on a device: from gates to inputs and back."""

    def __init__(self, wiring: Wiring, runner: Runner) -> None:
        self._group = None if wiring.group is None else runner.put(wiring.group)
        if wiring.group is not None:
            self._sorted = runner.put(np.argsort(wiring.group, kind="stable"))
            self._ends = runner.put(np.r_[0, np.bincount(wiring.group).cumsum()])

    def to_inputs(self, gate: Array) -> Array:
        """(..., G) to (..., D)."""
        return gate if self._group is None else take(gate, self._group, -1)

    def to_gates(self, values: Array) -> Array:
        """The sum over each gate's inputs. The array API has no scatter, so it is a running sum."""
        if self._group is None:
            return values
        running = array_namespace(values).cumulative_sum(
            take(values, self._sorted, -1), axis=-1, include_initial=True
        )
        running = take(running, self._ends, -1)
        return running[..., 1:] - running[..., :-1]


class Trials:
    """Tries gates on a stream's pairs, each of which is used once.

    `usual` (T, R, D) is each reference's mean shuffle. A cohort's references come in `turns`.
    """

    def __init__(
        self,
        runner: Runner,
        stream: Stream,
        switches: Switches,
        usual: np.ndarray,
        turns: np.ndarray,
        aim: Aim,
        course: Course,
    ) -> None:
        self._runner, self._stream, self._switches, self._turns = runner, stream, switches, turns
        self._usual = runner.put(usual.reshape(-1, usual.shape[2]))
        self._removes, self._draws = aim.removes, course.draws
        self._own = None if aim.own is None else runner.put(aim.own.repeat(course.draws, axis=0))
        self._factor, self._level, self._reach = map(runner.put, aim[1:4])
        # Shuffles are made for many steps at once, since a path takes a step for each base.
        values = course.draws * len(aim.reach) * usual.shape[2]
        self._pool = int(np.clip(runner.room // values, 1, sum(course.stages)))
        self._step, self._hand = 0, Hand(None, None)

    def __call__(self, gate: Array, stage: int) -> Trial:
        xp, hand = array_namespace(gate), self._next()
        reference, shuffle = self._stream.pairs(hand)
        kept = self._switches.to_inputs(1 - gate if self._removes else gate)
        change = reference - shuffle
        value, gradient = self._runner.gradient(shuffle + kept * change, self._measure)
        # Where the reference stands, the network has not seen the shuffle, whose mean is known.
        gradient *= xp.where(kept == 1, reference - self._usual[hand.row], change)
        value, pull = value * self._factor, -self._factor if self._removes else self._factor
        level = self._level[stage]
        if self._own is None:
            standing = xp.mean(value, axis=1)
        else:
            value = xp.clip(value, -_SUREST, _SUREST)
            loss = xp.mean(xp.logaddexp(xp.zeros_like(value), -value), axis=1)
            standing = -xp.log(xp.expm1(loss))
            # The mean cross-entropy rests on the backgrounds where the network doubts.
            pull = pull * (1 - xp.tanh((value - level[:, None]) / 2))
        margin = (standing - level) / self._reach
        slope = self._switches.to_gates(gradient) * pull[..., None]
        return Trial(slope, xp.where(xp.isfinite(margin), margin + _ROUNDING, -1))

    def _next(self) -> Hand:
        place = self._step % self._pool * self._draws
        if not place:
            numbers = self._step * self._draws + np.arange(self._pool * self._draws)
            rows = self._turns[numbers % len(self._turns)]
            self._hand = self._stream.deal(SEARCHING + numbers, rows, self._runner.room)
        self._step += 1
        return self._hand.part(slice(place, place + self._draws))

    def _measure(self, outputs: Array, rows: slice) -> tuple[Array, Array]:
        xp = array_namespace(outputs)
        if self._own is None:
            return outputs[:, 0], xp.ones_like(outputs)
        own = self._own[rows]
        rivals = outputs + _NEVER * own
        best = xp.max(rivals, axis=1, keepdims=True)
        shares = xp.exp(rivals - best)
        total = xp.sum(shares, axis=1, keepdims=True)
        return xp.sum(own * outputs, axis=1) - (best + xp.log(total))[:, 0], own - shares / total
