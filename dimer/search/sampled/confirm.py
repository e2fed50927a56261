"""The test that decides whether a feature meets its bound, on shuffles that nothing else has seen.

Each condition of a target is a mean over all shuffles that must be 0 or more. The test draws new
shuffles until `betting` shows that of every condition, or until it is unlikely to do so soon. Where
the bound's own end depends on the shuffle, that end is run on the same one, so its error counts.

A feature that misses its bound passes with a chance of 4% at most. If it fails, a larger one gets
another attempt, on other shuffles and at a smaller risk. The risks of all attempts sum to 5%.

The *pilot* shuffles, on which the target was made, choose the features, set the unit of the bets,
and say when to give up. They are no part of the evidence.
"""

import numpy as np

from dimer.problem.shuffling.shuffled import is_cheap
from dimer.problem.shuffling.stream import TESTING, Orders
from dimer.problem.target import Target
from dimer.search.sampled import betting, tuning
from dimer.search.sampled.sampler import Sampler

RISKS = (0.04, 0.005, 0.002, 0.001, 0.001, 0.0005, 0.0005)
# No test is planned to take more shuffles than this.
MOST_PLANNED = 2**17
# Each attempt counts its shuffles from a multiple of this number, which no test reaches.
_NUMBERS = 2**24


class Test:
    """The test of some tasks' features at one ε. `number` gives each test shuffles of its own.

    Attributes
    ----------
    whole : array, shape (T, C)
        The whole effect in each condition: the root mean square, over the pilot shuffles, of what
        is lost with every gate shut.
    planned : array, shape (T,)
        The shuffles within which a feature is chosen to pass.
    """

    def __init__(self, sampler: Sampler, target: Target, epsilon: float, number: int = 0) -> None:
        self._sampler = sampler
        self._target = target
        self._epsilon = epsilon
        self._number = number

        every = np.arange(len(target.label))
        at_open = self._surplus(target, every, target.opened)
        at_shut = self._surplus(target, every, target.shut)
        slack = np.vecdot(at_open, target.weight)
        whole = np.sqrt(np.vecdot((at_open - at_shut) ** 2, target.weight))
        self.whole = np.fmax(np.fmax(whole, slack), 1e-30)
        self._slack = slack / self.whole
        self.planned = self._plan()

        # A label's sufficient feature is set against the reference alone.
        level = against(target, np.arange(len(target.weight)), target.on_references)
        unmoved = self._surplus(level, every, target.opened) == at_open
        self._needs_ends = ~unmoved.all(axis=(1, 2))

    def _plan(self) -> np.ndarray:
        """More shuffles for a tight ε: twice what a feature that loses nothing would need."""
        cheap = is_cheap(self._sampler.backend.model)
        usual = tuning.CHEAP_PLANNED if cheap else tuning.PLANNED
        usual = max(usual * self._sampler.settings.effort**0.5, len(self._target.weight))
        gain = np.fmax(self._slack, 1e-30).min(axis=1)
        tight = 2 * betting.lacking(0.0, RISKS[0])[0] / gain
        # Beyond the limit, only a feature that does better than the reference can pass.
        return np.where(tight > MOST_PLANNED, usual, np.maximum(usual, tight))

    def forecast(self, task: np.ndarray, outputs: np.ndarray) -> np.ndarray:
        """What features have to spare (n,), going by their outputs on the first pilot shuffles.

        From 0 on, a feature should pass within the planned shuffles. Where the values scatter too
        widely for that, it is enough to keep most of the slack and to pass in the most shuffles.
        The unit is the least margin with which any feature passes as planned, times `NEAR_ENOUGH`.
        """
        target = self._target.on_pairs(np.arange(outputs.shape[1]))
        values = self._scaled(target, task, outputs)
        rate = _rate(values, target.weight)
        wanted = betting.lacking(0.0, RISKS[0]) / self.planned[task, None, None]
        as_planned = ((rate - wanted) / betting.BETS).max(axis=2)
        at_length = ((rate - wanted / tuning.LONGEST) / betting.BETS).max(axis=2)
        kept = np.vecdot(values, target.weight) - tuning.KEPT_SLACK * self._slack[task]
        spare = np.maximum(as_planned, np.minimum(at_length, kept)).min(axis=1)
        return spare / (tuning.NEAR_ENOUGH * wanted[:, 0, 0])

    def passes(
        self, task: np.ndarray, gate: np.ndarray, piloted: np.ndarray, attempt: int = 0
    ) -> np.ndarray:
        """Whether these tasks' gates (n, G) pass. `piloted` are their outputs on the pilot."""
        count = len(self._target.weight)
        risk = RISKS[attempt]
        first = TESTING + (self._number * len(RISKS) + attempt) * _NUMBERS
        random = np.random.default_rng([self._sampler.settings.seed, first])
        on_pilot = _rate(self._scaled(self._target, task, piloted), self._target.weight)
        gained_on_pilot = count * on_pilot
        foreseen = _shuffles_to_go(betting.lacking(np.zeros(on_pilot.shape), risk), on_pilot)
        planned = self.planned[task]
        patience = tuning.PATIENCE * np.clip(foreseen, planned, tuning.LONGEST * planned)
        gained = np.zeros(gained_on_pilot.shape)
        passed = np.zeros(len(task), bool)
        going = np.arange(len(task))
        done = 0
        while len(going):
            # Shuffles are made many at once, and run a few at a time.
            distinct = np.unique(task[going])
            sampler = for_tasks(self._sampler, distinct)
            pairs = random.choice(count, 2 * count, p=self._target.weight)
            orders = sampler.draw(first + done, sampler.tasks.all_rows()[pairs])
            for some in np.array_split(np.arange(2 * count), tuning.LOOKS):
                if not len(going):
                    break
                part = orders.part(slice(some[0], some[-1] + 1))
                own = np.searchsorted(distinct, task[going])
                values = self._values(sampler, part, pairs[some], own, task[going], gate[going])
                gained[going] += betting.gains(values)
                done += len(some)

                passed[going] = betting.is_shown(gained[going], risk).all(axis=1)
                rate = (gained_on_pilot + gained) / (count + done)
                still = _shuffles_to_go(betting.lacking(gained, risk), rate)
                hopeful = np.maximum(still, done / 2) <= patience
                going = going[~passed[going] & hopeful[going]]
        return passed

    def _values(
        self,
        sampler: Sampler,
        orders: Orders,
        pairs: np.ndarray,
        own: np.ndarray,
        task: np.ndarray,
        gate: np.ndarray,
    ) -> np.ndarray:
        """The values (n, C, pairs) to bet on. `own` are the tasks' numbers in this sampler."""
        on_baselines = self._target.on_baselines[:, pairs]
        paired = self._needs_ends[task]
        if paired.any():
            distinct, first = np.unique(task[paired], return_index=True)
            plain = np.full((len(distinct), gate.shape[1]), float(self._target.removes))
            on_baselines[distinct] = sampler.outputs(orders, own[paired][first], plain)
        target = against(self._target, pairs, on_baselines)
        outputs = sampler.outputs(orders, own, gate)
        return self._scaled(target, task, outputs)

    def _scaled(self, target: Target, task: np.ndarray, outputs: np.ndarray) -> np.ndarray:
        return self._surplus(target, task, outputs) / self.whole[task, :, None]

    def _surplus(self, target: Target, task: np.ndarray, outputs: np.ndarray) -> np.ndarray:
        return target.surplus(task, outputs, np.full(len(task), self._epsilon))


def for_tasks(sampler: Sampler, tasks: np.ndarray) -> Sampler:
    """The sampler of some of the tasks, which are distinct and in order."""
    if len(tasks) == len(sampler.cost):
        return sampler
    return Sampler(sampler.backend, sampler.tasks.take(tasks), sampler.settings)


def against(target: Target, pairs: np.ndarray, on_baselines: np.ndarray) -> Target:
    """The target on the references of these pairs, with other baselines."""
    other = target.on_pairs(pairs)
    if target.removes:
        other.opened = on_baselines
    else:
        other.shut = on_baselines
    return other


def _rate(values: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """What each bet gains for a shuffle (n, C, bets), from values (n, C, P) with these weights."""
    return np.vecdot(betting.gains(values[..., None]).mT, weight)


def _shuffles_to_go(lacking: np.ndarray, rate: np.ndarray) -> np.ndarray:
    """How many more shuffles (n,) the best bet needs in the worst condition, at these rates."""
    return (np.maximum(lacking, 0) / np.fmax(rate, 1e-30)).min(axis=2).max(axis=1)
