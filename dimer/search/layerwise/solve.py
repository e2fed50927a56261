"""The layerwise method: map the bound back from the top, with one LP for each layer.

Given rows A·h ≥ t on a layer's input, choose the box that comes closest to the baseline's
activations h_b while it holds the reference's, h_r, and every point in it meets the rows:

    minimise    Σ distance(h_b, [lo, hi])
    subject to  A⁺·lo + A⁻·hi ≥ t,   lo ≤ h_r ≤ hi

Only the edge that faces the baseline gains by moving, so each unit has one variable: a gate u
that puts this edge at h_b + u·(h_r − h_b). Inverting the activation turns the box into rows on the
layer below, and the last LP is on the input's own gates. The reference meets every row, so every
LP is feasible, and whatever meets the rows below meets those above. Where the target removes
inputs, reference and baseline change places.
"""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from dimer.network import Builder, Model
from dimer.network.backend import NumpyBackend
from dimer.problem.features import VERIFIED, Found, LastLP, has_feature
from dimer.problem.gates import EACH_INPUT
from dimer.problem.interpolation import Interpolation
from dimer.problem.problem import Batch, Problem
from dimer.search import local
from dimer.search.layerwise.chain import Box, Conditions, Stage, chain_of, refuse
from dimer.search.local.restore import restore
from dimer.search.local.steps import StepSolver, marginal_price
from dimer.search.settings import Settings
from dimer.solvers.packing import solve_packing
from dimer.solvers.records import put

# An edge that some row lets move less than this share of its way stays at the reference.
_PINNED = 1e-6


def solve(batch: Batch, settings: Settings) -> Found:
    """Confirmed features for a batch that is sorted by task and ε.

    The empty feature must fail the bound at each of those tasks and slacks.
    """
    model = batch.problem.backend.model
    if model.is_linear:
        # With no hidden layer there is nothing to map back, and the one LP is the exact one.
        return local.solve(batch, settings)
    if settings.mode == "cohort":
        refuse('reference="cohort" has many')
    stages = chain_of(model)
    mapped = Found.empty(batch.rows, batch.problem.size, VERIFIED)
    for task in np.unique(batch.task):
        rows = np.flatnonzero(batch.task == task)
        put(mapped, rows, _solve_task(batch.take(rows), stages, settings))

    gate = _confirmed(batch, mapped.gate, settings)
    known = np.nan_to_num(gate)
    price = marginal_price(batch.cost, known, batch.tangent(known).slope, 0.0)
    found = Found.of(gate, mapped.score, price)._replace(lps=mapped.lps)
    # The boxes hold the reference, so they can rule out all that the user's constraints allow.
    unmet = np.flatnonzero(~has_feature(found.status))
    if len(unmet):
        put(found, unmet, local.solve(batch.take(unmet), settings))
    return found


def _solve_task(batch: Batch, stages: list[Stage], settings: Settings) -> Found:
    """The last LP of each of one task's rows. Each pair meets the bound by itself."""
    problem = batch.problem
    cost = problem.relative_cost[batch.task[0]]
    pairs = range(problem.interpolation.pairs)
    by_pair = [_mapped_back(batch, stages, pair, settings) for pair in pairs]
    found = Found.empty(batch.rows, problem.size, VERIFIED)
    for row, conditions in enumerate(zip(*by_pair, strict=True)):
        matrix = sparse.vstack([each.matrix for each in conditions], format="csr")
        room = np.concatenate([each.room for each in conditions])
        gate, worth, lp = solve_packing(cost, matrix, room, problem.structure)
        found.gate[row] = gate
        found.score[row] = worth / cost
        if not (settings.skips_highs or problem.structure):
            found.lps[row] = LastLP(lp.rows, lp.need, gate.astype(np.float32), 1.0)
    return found


def _mapped_back(
    batch: Batch, stages: list[Stage], pair: int, settings: Settings
) -> Iterator[Conditions]:
    """For each of one task's rows in turn, conditions on the gates that imply one pair's bound."""
    task = batch.task[0]
    to_inputs, shut = batch.problem.interpolation.matrix(task, pair)
    # Each stage's input at the open end, and how much higher it is there than at the shut end.
    ends = np.stack([shut + to_inputs.sum(axis=1), shut])
    opened = []
    change = []
    for stage in stages:
        opened.append(ends[0])
        change.append(ends[0] - ends[1])
        ends = stage(ends)

    # The linear stages at the top are merged into the target's leads.
    top = len(stages)
    leads = sparse.csr_array(batch.problem.target.leads(task))
    while stages[top - 1].matrix is not None:
        top -= 1
        leads = leads @ stages[top].matrix
    change.append(ends[0] - ends[1])

    for gate in _top_gates(batch, pair, leads.toarray(), change[top], settings):
        conditions = _box_at(gate, leads, change[top]).as_rows()
        for number in reversed(range(top)):
            stage = stages[number]
            if stage.matrix is not None:
                conditions = Conditions(conditions.matrix @ stage.matrix, conditions.room)
            else:
                box = conditions.as_box() or _closest_box(conditions, change[number + 1])
                conditions = stage.invert(box, opened[number]).as_rows()
        yield Conditions(conditions.matrix @ to_inputs, conditions.room)


def _top_gates(
    batch: Batch, pair: int, leads: np.ndarray, change: np.ndarray, settings: Settings
) -> np.ndarray:
    """The last hidden layer's gates in each of one task's rows.

    In a box, the least of each lead is linear in the gates. So this is the same target's problem
    for a network of one layer, whose outputs have those leads.
    """
    task = batch.task[0]
    target = batch.problem.target.on_pairs(np.array([pair]))
    units = len(change)
    at_stake = np.maximum(leads * change, 0)
    kernel = np.linalg.pinv(target.leads(task)) @ at_stake
    build = Builder((units,))
    model = Model(build.graph(build.dense("input", kernel.T, target.opened[task, 0])))
    # The input is u − 1, so that the outputs at the open end are kept to the last bit.
    ones = np.ones((1, 1, units))
    interpolation = Interpolation(-ones, ones, EACH_INPUT)
    cost = np.where(at_stake.any(axis=0), np.abs(change), 0)
    costs = np.broadcast_to(cost, (len(target.label), units))
    problem = Problem(NumpyBackend(model), interpolation, costs, target)

    # What one pair requires, raised by as much as the batch's own margin has been widened.
    widened = batch.required - batch.problem.target.required(batch.task, batch.epsilon)
    required = target.required(batch.task, batch.epsilon) + widened
    required = np.minimum(required, target.at_open()[batch.task])
    top = Batch(problem, batch.task, batch.epsilon, required)
    gate = np.zeros((batch.rows, units))
    short = np.flatnonzero(~top.meets(gate))
    if len(short):
        gate[short] = local.solve(top.take(short), settings).gate
    return gate


def _closest_box(conditions: Conditions, change: np.ndarray) -> Box:
    """The LP of one hidden layer, whose units are `change` higher on the reference."""
    matrix = conditions.matrix
    stakes = np.maximum(matrix.data * change[matrix.indices], 0)
    pinning = stakes * _PINNED > conditions.room.repeat(np.diff(matrix.indptr))
    gate = np.zeros(len(change))
    gate[matrix.indices[pinning]] = 1
    free = np.flatnonzero((gate == 0) & (change != 0))
    if len(free):
        at_stake = sparse.csr_array((stakes, matrix.indices, matrix.indptr), matrix.shape)
        cost = np.abs(change[free])
        gate[free] = solve_packing(cost / cost.mean(), at_stake[:, free], conditions.room)[0]
    return _box_at(gate, matrix, change)


def _box_at(gate: np.ndarray, matrix: sparse.csr_array, change: np.ndarray) -> Box:
    """The box that these gates give. An edge that no row leans on is left off."""
    box = Box(down=np.full(len(change), np.inf), up=np.full(len(change), np.inf))
    for edge, sign in ((box.down, 1), (box.up, -1)):
        leaned_on = matrix.indices[sign * matrix.data > 0]
        edge[leaned_on] = np.maximum(sign * change * (1 - gate), 0)[leaned_on]
    return box


def _confirmed(batch: Batch, gate: np.ndarray, settings: Settings) -> np.ndarray:
    """The gates, mended where the solver's tolerance left them just outside the bound."""
    structure = batch.problem.structure
    missed = np.flatnonzero(~np.isnan(gate[:, 0]) & ~batch.meets(np.nan_to_num(gate)))
    if not len(missed):
        return gate
    if structure and structure.whole:
        gate[missed] = 1 if structure.admits(np.ones(gate.shape[1])) else np.nan
    else:
        solver = StepSolver(settings.solver == "highs", structure)
        gate[missed] = restore(batch.take(missed), gate[missed], solver)[0]
    return gate
