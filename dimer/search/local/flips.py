"""A tabu search that makes confirmed whole gates cheaper, by flipping one gate at a time.

A row shuts a gate while it costs as much as its best so far, and else opens one. The slope picks a
few flips, and the network says which of them trades area for margin best. A flipped gate may not
flip back for a few steps.
"""

import numpy as np

from dimer.problem.problem import Batch
from dimer.search.local import tuning
from dimer.search.local.steps import StepSolver
from dimer.solvers import Structure

# An objective is lower than another only below this share of it, which rounding cannot explain.
_LOWER = 1 - 1e-6


def improved_by_flips(
    batch: Batch, best: np.ndarray, price: np.ndarray, solver: StepSolver, patience: int
) -> np.ndarray:
    """The cheapest confirmed gates found from these, until `patience` steps bring no gain."""
    assert solver.structure
    least = solver.objective(batch.cost, best)
    give_up_at = np.full(batch.rows, patience)
    # The rows that are still flipping, with their gates and bans.
    active = np.arange(batch.rows)
    gate = best.astype(np.float32)
    banned_until = np.zeros(gate.shape, np.int32)
    step = 0
    while len(active):
        step += 1
        some = batch.take(active)
        each = np.arange(len(active))
        allowed = banned_until < step
        flip, wins = _best_flips(some, gate, allowed, least[active], price[active], solver)
        gate[each, flip] = 1 - gate[each, flip]
        # The length of a ban varies, so that flips run in no circle.
        banned_until[each, flip] = step + 1 + step % 3

        objective = solver.objective(some.cost, gate)
        rows = np.flatnonzero(wins & (objective < least[active]))
        if len(rows):
            rows = rows[_are_confirmed(some.take(rows), gate[rows], solver.structure)]
            best[active[rows]] = gate[rows]
            least[active[rows]] = objective[rows]
            give_up_at[active[rows]] = step + patience

        going = give_up_at[active] > step
        active = active[going]
        gate = gate[going]
        banned_until = banned_until[going]
    return best


def _best_flips(
    batch: Batch,
    gate: np.ndarray,
    allowed: np.ndarray,
    least: np.ndarray,
    price: np.ndarray,
    solver: StepSolver,
) -> tuple[np.ndarray, np.ndarray]:
    """The gate that each row should flip, and whether that meets the bound below `least`."""
    assert solver.structure
    each = np.arange(batch.rows)
    tried = min(tuning.FLIPS_TRIED, batch.problem.size)
    objective = solver.objective(batch.cost, gate)
    change = 1 - 2 * gate
    rise = change * batch.cost_like(gate) + _added_roughness(gate, solver.structure)
    shutting = objective >= least * _LOWER
    allowed = allowed & ((change < 0) == shutting[:, None])
    worth = change * batch.tangent(gate).slope * price[:, None].astype(np.float32) - rise
    flips = np.argpartition(np.where(allowed, -worth, np.inf), tried - 1, axis=1)[:, :tried].T

    trials = np.tile(gate, (tried, 1, 1))
    trials[np.arange(tried)[:, None], each, flips] += change[each, flips]
    achieved = batch.problem.achieved(np.tile(batch.task, tried), np.concatenate(trials))
    margin = batch.margin(achieved.reshape(tried, batch.rows, -1))
    objectives = objective + rise[each, flips]

    # A flip that gives a new best wins over any other.
    wins = (margin >= 0) & (objectives < least * _LOWER)
    eligible = allowed[each, flips] & (wins | ~wins.any(axis=0))
    choice = np.where(eligible, objectives - price * margin, np.inf).argmin(axis=0)
    return flips[choice, each], wins[choice, each]


def _are_confirmed(batch: Batch, gate: np.ndarray, structure: Structure) -> np.ndarray:
    """Whether the network in float64 and the user's constraints both accept each row's gates."""
    confirmed = batch.meets(gate)
    for row in np.flatnonzero(confirmed):
        confirmed[row] = structure.admits(gate[row].astype(float))
    return confirmed


def _added_roughness(gate: np.ndarray, structure: Structure) -> np.ndarray | float:
    """What flipping each whole gate adds to the price of roughness."""
    if structure.neighbours is None:
        return 0.0
    touches = abs(structure.differences)
    alike = 1 - 2 * np.abs(structure.differences @ gate.T)
    return structure.smoothness * (touches.T @ alike).T
