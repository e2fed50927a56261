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

from dimer.extraction.ends import Ends
from dimer.extraction.features import Features, LastLP, Settings
from dimer.extraction.joint import solve_joint
from dimer.extraction.layerwise_chain import Box, Conditions, Stage, chain_of, refuse
from dimer.extraction.matrices import gate_matrices
from dimer.extraction.problem import Lanes, Problem
from dimer.extraction.steps import Solver, land, marginal_price
from dimer.network import Builder, Model
from dimer.solvers.packing import solve_packing

# An edge that some row lets move less than this share of its way stays at the reference.
_PINNED = 1e-6


def solve_layerwise(lanes: Lanes, settings: Settings) -> Features:
    """Confirmed features for lanes that are sorted by task and ε, none of which is met by zero."""
    problem = lanes.problem
    if problem.model.is_linear:
        # With no hidden layer there is nothing to map back, and the one LP is the exact one.
        return solve_joint(lanes, settings)
    if settings.mode == "cohort":
        refuse('reference="cohort" has many')
    stages = chain_of(problem.model)
    solutions = [
        solution
        for task in np.unique(lanes.task)
        for solution in _solve_task(lanes.take(lanes.task == task), stages, settings)
    ]
    gates, worths, lps = zip(*solutions, strict=True)
    gate = _confirmed(lanes, np.stack(gates), settings)
    known = np.nan_to_num(gate)
    price = marginal_price(lanes.cost, known, lanes.tangent(known).slope, 0.0)
    features = Features.of(gate, np.stack(worths) / lanes.cost, price, lps=lps)
    # The boxes hold the reference, so they can rule out all that the user's constraints allow.
    if len(unmet := np.flatnonzero(~features.present)):
        features = features.updated(unmet, solve_joint(lanes.take(unmet), settings))
    return features


def _solve_task(
    lanes: Lanes, stages: list[Stage], settings: Settings
) -> Iterator[tuple[np.ndarray, np.ndarray, LastLP | None]]:
    """The gates of one task's lanes, their worth and their LP. Each pair meets the bound alone."""
    problem, task = lanes.problem, lanes.task[0]
    by_pair = [
        _map_back(lanes, stages, pair, to_inputs, shut, settings)
        for pair, (to_inputs, shut) in enumerate(gate_matrices(problem.ends, task))
    ]
    for on_gates in zip(*by_pair, strict=True):
        matrix = sparse.vstack([rows.matrix for rows in on_gates], format="csr")
        slack = np.concatenate([rows.slack for rows in on_gates])
        gate, worth, lp = solve_packing(problem.unit_cost[task], matrix, slack, problem.shaping)
        last = LastLP(lp.rows, lp.need, np.nan_to_num(gate).astype(np.float32), 1.0)
        yield gate, worth, None if settings.in_bulk or problem.shaping else last


def _map_back(
    lanes: Lanes,
    stages: list[Stage],
    pair: int,
    to_inputs: sparse.csr_array,
    shut: np.ndarray,
    settings: Settings,
) -> Iterator[Conditions]:
    """For each lane in turn, rows on the gates that imply its bound for one pair."""
    values = [np.stack([shut + to_inputs.sum(axis=1), shut])]
    for stage in stages:
        values.append(stage(values[-1]))
    top, leads = len(stages), sparse.csr_array(lanes.problem.target.leads(lanes.task[0]).matrix)
    while (matrix := stages[top - 1].matrix) is not None:
        top, leads = top - 1, leads @ matrix

    change = values[top][0] - values[top][1]
    for gate in _top_gates(lanes, pair, leads.toarray(), change, settings):
        rows = _box_at(gate, leads, change).as_rows()
        for below in reversed(range(top)):
            if (matrix := stages[below].matrix) is not None:
                rows = Conditions(rows.matrix @ matrix, rows.slack)
                continue
            box = rows.as_box() or _closest_box(rows, np.subtract(*values[below + 1]))
            rows = stages[below].invert(box, values[below][0]).as_rows()
        rows = Conditions(rows.matrix @ to_inputs, rows.slack)
        yield rows


def _top_gates(
    lanes: Lanes, pair: int, leads: np.ndarray, change: np.ndarray, settings: Settings
) -> np.ndarray:
    """The last hidden layer's gates in each lane.

    In a box, the least of each lead is linear in the gates. So this is the same target's problem
    for a one-layer network, whose outputs have those leads.
    """
    task, target = lanes.task[0], lanes.problem.target.on_pairs(np.array([pair]), np.ones(1))
    at_stake, size = np.maximum(leads * change, 0), len(change)
    kernel = np.linalg.pinv(target.leads(task).matrix) @ at_stake
    build = Builder((size,))
    # The input is u − 1, so that the outputs at the open end are kept to the last bit.
    model = Model(build.graph(build.dense("input", kernel.T, target.opened[task, 0])))
    cost = np.where(at_stake.any(axis=0), np.abs(change), 0)
    ends = Ends(np.full((1, 1, size), -1.0), np.ones((1, 1, size)), None, size)
    problem = Problem(model, ends, np.broadcast_to(cost, (len(target.label), size)), target)
    # One pair's levels, raised by as much as the lanes' own have been.
    raised = lanes.level - lanes.problem.target.levels(lanes.task, lanes.epsilon)
    level = np.minimum(target.levels(lanes.task, lanes.epsilon) + raised, target.best[lanes.task])
    top, gate = lanes._replace(problem=problem, level=level), np.zeros((len(level), size))
    if len(short := np.flatnonzero(~top.meets(gate))):
        gate[short] = solve_joint(top.take(short), settings).gates(np.arange(len(short)), size)
    return gate


def _closest_box(rows: Conditions, change: np.ndarray) -> Box:
    """The LP of one hidden layer, whose units are `change` higher on the reference."""
    matrix = rows.matrix
    stakes = np.maximum(matrix.data * change[matrix.indices], 0)
    pinning = stakes * _PINNED > rows.slack.repeat(np.diff(matrix.indptr))
    gate = np.zeros(len(change))
    gate[matrix.indices[pinning]] = 1
    if len(free := np.flatnonzero((gate == 0) & (change != 0))):
        at_stake = sparse.csr_array((stakes, matrix.indices, matrix.indptr), matrix.shape)
        cost = np.abs(change[free])
        gate[free] = solve_packing(cost / cost.mean(), at_stake[:, free], rows.slack)[0]
    return _box_at(gate, matrix, change)


def _box_at(gate: np.ndarray, matrix: sparse.csr_array, change: np.ndarray) -> Box:
    """The box that these gates give. An edge that no row leans on is left off."""
    box = Box(*np.full((2, len(change)), np.inf))
    for edge, sign in zip(box, (1, -1), strict=True):
        leaned_on = matrix.indices[sign * matrix.data > 0]
        edge[leaned_on] = np.maximum(sign * change * (1 - gate), 0)[leaned_on]
    return box


def _confirmed(lanes: Lanes, gate: np.ndarray, settings: Settings) -> np.ndarray:
    """The gates, mended where the solver's tolerance left them just outside the bound."""
    shaping = lanes.problem.shaping
    missed = np.flatnonzero(~np.isnan(gate[:, 0]) & ~lanes.meets(np.nan_to_num(gate)))
    if len(missed) and shaping and shaping.whole:
        gate[missed] = 1 if shaping.admits(np.ones(gate.shape[1])) else np.nan
    elif len(missed):
        solver = Solver(settings.solver == "highs", shaping)
        gate[missed] = land(lanes.take(missed), gate[missed], solver)[0]
    return gate
