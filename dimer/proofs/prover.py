"""The proof for one feature: tighten the relaxation, give it to HiGHS, then lower the budget.

The area in hand is a budget, since only smaller features are of interest. Whatever is shown under
a budget B proves min(B, the relaxation's least area). A smaller B gives closer lines, so where the
whole area cannot be proved, B is lowered until it meets the rising bound.
"""

import sys

import numpy as np
from scipy import sparse, special

from dimer.problem.problem import Batch
from dimer.problem.target import Case
from dimer.proofs.circuit import Affine, Circuit
from dimer.proofs.clock import Deadline
from dimer.proofs.milp import Statement
from dimer.proofs.relaxation import ROUNDING, Goal, Relaxation
from dimer.proofs.tighten import Tightening
from dimer.search.local import steps, tuning
from dimer.search.local.restore import restore
from dimer.search.local.steps import KNAPSACK
from dimer.solvers import solve_programs
from dimer.solvers.highs import bound_below

# A feature is called optimal once no feature can be smaller by this share of its area.
GAP = 1e-3
# HiGHS gets programs up to these sizes. Beyond them the time is better spent on tightening.
_MOST_ENTRIES = 60_000
_MOST_UNITS = 1000
_MOST_BINARIES = 60
_MOST_TANGENTS = 12
_CVXPY_IMPORT_SECONDS = 2.0
# Tightening has stalled once this many rounds close less than this share of the gap.
_STALL_ROUNDS = 5
_STALL_SHARE = 0.05
_FIRST_DESCENT_ROUNDS = 128
_POLISH = steps.shrinking(tuning.WIDE_RADIUS, 0.01, 24)
# A feature is sought within this distance of HiGHS's point.
_NEAR = 1e-3
# That search aims at this margin, and takes at most this many tangents.
_INSIDE = 1e-6
_MOST_SIDES = 12


class Prover:
    """Bounds on the least area of one batch, in its `cost_unit`, that hold at every moment.

    They are for the features that meet one `case` of the target.

    Attributes
    ----------
    bound : float
        No feature has less area.
    area : float
        The least area that the network has confirmed.
    gate : array, shape (K,), or None
        The gates of that area, if they are not those given.
    """

    def __init__(self, batch: Batch, case: Case, bound: float, area: float) -> None:
        self._batch = batch
        self._case = case
        self.bound = bound
        self.area = area
        self.gate: np.ndarray | None = None

    @property
    def proved(self) -> bool:
        return self.bound >= self.area * (1 - GAP)

    def run(self, network: Circuit, share: Deadline, deadline: Deadline) -> None:
        """Work for a `share` of the time. The first round may go on until the `deadline`."""
        circuit, goal = goal_of(network, self._batch, self._case)
        root = Tightening(Relaxation(circuit, goal, self.area, deadline))
        root.survey()
        self._advance(root)
        parts = 3 if _is_small(circuit) else 10
        self._tighten(root, Deadline(share.left / parts))
        if not self.proved and share.left > 0:
            self._polish(root.point[: circuit.inputs])
        for exact in (False, True):
            if not self.proved and _suits_highs(root.relaxation, exact, share):
                self._solve(root, exact, Deadline(share.left / 2))

        # The first descent goes on from the root, and later ones from a copy of it, more slowly.
        saved = root.branch(self.area)
        trial = root
        rounds = _FIRST_DESCENT_ROUNDS
        while not self.proved and share.left > 0:
            reached = self.bound
            self._descend(trial, rounds, share)
            if self.bound - reached < GAP * self.area / 10 and rounds > _FIRST_DESCENT_ROUNDS:
                return
            trial = saved.branch((2 * self.bound + self.area) / 3)
            rounds *= 2

    def _advance(self, tightening: Tightening) -> None:
        try:
            tightening.advance()
        finally:
            self.bound = max(self.bound, tightening.bound)

    def _tighten(self, root: Tightening, share: Deadline) -> None:
        """Rounds under the whole budget, until they stall."""
        gaps = [np.inf] * _STALL_ROUNDS
        while not self.proved and share.left > 0:
            self._advance(root)
            if root.gap > (1 - _STALL_SHARE) * gaps[-_STALL_ROUNDS] and root.rounds > 8:
                return
            gaps.append(root.gap)

    def _descend(self, trial: Tightening, rounds: int, share: Deadline) -> None:
        """Lower the budget just fast enough to meet the bound as the rounds or the time run out."""
        relaxation = trial.relaxation
        last = trial.rounds + rounds
        while not self.proved and relaxation.budget > self.bound and share.left > 0:
            before = self.bound
            left = share.left
            self._advance(trial)
            # The gap must shrink by the share that this round took of the rounds or the time left.
            share_of_rounds = 1 / max(last - trial.rounds, 1)
            share_of_time = (left - share.left) / max(left, 1e-9)
            pace = max(share_of_rounds, share_of_time)
            due = min(1.5 * pace, 1) * (relaxation.budget - before)
            gained = self.bound - before
            relaxation.budget -= max(due - gained, 0)
        if not self.proved and share.left > 0:
            self._polish(trial.point[: relaxation.circuit.inputs])

    def _solve(self, root: Tightening, exact: bool, share: Deadline) -> None:
        """HiGHS's LP or MILP, with tangents added until its solution meets the log-sum-exp."""
        statement = Statement(root.relaxation, exact)
        goal = root.relaxation.goal
        tuned = root.multipliers.log_gamma[: len(goal.leads.offset), 0].astype(float)
        shares = [special.softmax(-goal.leads.at(root.point)), special.softmax(tuned)]
        for _ in range(_MOST_TANGENTS):
            program = statement.program(np.array(shares))
            bound, x = bound_below(program, share.left, GAP / 2)
            # Where the feature in hand meets this case, a bound above it is the solver's error.
            if bound <= self.area * (1 + GAP) or len(cases_of(self._batch)) > 1:
                self.bound = max(self.bound, min(bound, self.area))
            if x is None or self.proved:
                return
            self._settle(x[: len(goal.cost)])
            leads = goal.leads.at(statement.values(x))
            if self.proved or share.left <= 0 or -special.logsumexp(-leads) > goal.level - 1e-6:
                return
            shares.append(special.softmax(-leads))

    def _polish(self, gate: np.ndarray) -> None:
        """Look for a smaller feature near a relaxed one."""
        batch = self._batch
        start = steps.point_at(batch, np.clip(np.nan_to_num(gate), 0, 1)[None], KNAPSACK)
        best, _ = steps.descend(batch, start, _POLISH, KNAPSACK)
        self._offer(restore(batch, best.gate, KNAPSACK)[0])

    def _settle(self, gate: np.ndarray) -> None:
        """Look for a feature right at HiGHS's point, which may miss the bound by its tolerance."""
        batch = self._batch
        gate = np.clip(gate, 0, 1)[None]
        self._offer(restore(batch, gate, KNAPSACK)[0])
        # That point is a vertex, so it lies on kinks, and a way in may take a tangent of each side.
        sides: list[steps.Cuts] = []
        near = gate
        while not self.proved and len(sides) < _MOST_SIDES:
            tangent = batch.tangent(near)
            if tangent.margin[0] >= 0:
                self._offer(near)
                return
            sides.append(steps.gaining(near, tangent.slope, _INSIDE - tangent.margin))
            cuts = steps.joined_cuts(*sides)
            program = steps.programs_around(batch.cost, gate, cuts, _NEAR, _NEAR)
            near = solve_programs(program, np.ones(1)).x

    def _offer(self, gate: np.ndarray) -> None:
        """Keep these gates (1, G) if they are smaller, and the network confirms them."""
        batch = self._batch
        area = np.vecdot(batch.cost, gate)[0]
        if area < self.area and batch.meets(gate)[0]:
            self.area = area
            self.gate = gate[0]


def cases_of(batch: Batch) -> list[Case]:
    """The conditions of which every feature of this batch meets one."""
    return batch.problem.target.cases(batch.task[0], batch.required[0])


def goal_of(network: Circuit, batch: Batch, case: Case) -> tuple[Circuit, Goal]:
    """The circuit on one batch's gates, and what is asked of it."""
    circuit = network.gated(Affine(*batch.problem.interpolation.matrix(batch.task[0], 0)))
    matrix = case.matrix
    offset = case.offset
    leads = circuit.logits.then(sparse.csr_array(matrix)).scaled(1, offset)
    size = np.abs(matrix).max() * np.abs(circuit.logits.offset).max() + np.abs(offset).max()
    room = ROUNDING * (1 + abs(case.level) + size)
    return circuit, Goal(batch.cost[0], leads, case.level - room, case.least - room)


def _is_small(circuit: Circuit) -> bool:
    return circuit.entries <= _MOST_ENTRIES and circuit.size - circuit.inputs <= _MOST_UNITS


def _suits_highs(relaxation: Relaxation, exact: bool, share: Deadline) -> bool:
    if not _is_small(relaxation.circuit):
        return False
    seconds_needed = 0.1 if "cvxpy" in sys.modules else _CVXPY_IMPORT_SECONDS
    if share.left <= seconds_needed:
        return False
    return not exact or 0 < relaxation.open_kinks().sum() <= _MOST_BINARIES
