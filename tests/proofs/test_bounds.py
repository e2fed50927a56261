"""The parts of a proof, against the network itself and against independent optima."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, sparse

import dimer
from benchmarks.big_m import solve_big_m
from dimer.network.backend import NumpyBackend
from dimer.problem.problem import pose
from dimer.problem.targets import KeepLabel
from dimer.proofs import curves
from dimer.proofs.clock import Deadline
from dimer.proofs.milp import Statement
from dimer.proofs.prover import Prover, cases_of, goal_of
from dimer.proofs.relaxation import Relaxation
from dimer.proofs.rules import BOUND_RULES, bounded_graph, circuit_of
from dimer.proofs.tighten import Tightening
from dimer.solvers import LP, spend
from dimer.solvers.highs import bound_below
from tests.proofs import nets

NEVER = Deadline(np.inf)


def posed(kind, seed, classes=2, epsilon=0.1, sharpness=3.0, **options):
    """The batch of one example whose baseline is not enough, its network, and the area found."""
    for attempt in itertools.count(100 * seed):
        model, X, y = nets.random_case(kind, attempt, classes, sharpness, examples=1)
        result = nets.extract(model, X, y, epsilon=epsilon, **options)
        if result.summary.area[0] > 0:
            break
    pairs = result.tasks.pairs(result.model, np.zeros(1, int))
    problem = pose(NumpyBackend(result.model), KeepLabel, pairs, result.tasks.gate_map)
    batch = problem.batch(np.zeros(1, int), result.epsilons)
    network = circuit_of(bounded_graph(result.model), NEVER)
    return batch, network, result.summary.area[0] / problem.cost_unit[0]


def accepted(batch, gates):
    return gates[batch.take(np.zeros(len(gates), int)).meets(gates)]


def tightened(batch, network, budget, rounds=8):
    tightening = Tightening(Relaxation(*goal_of(network, batch, *cases_of(batch)), budget, NEVER))
    tightening.survey()
    for _ in range(rounds):
        tightening.advance()
    return tightening


@pytest.mark.parametrize("kind", nets.BODIES)
def test_a_circuit_computes_what_its_model_does(kind):
    model, X, _ = nets.random_case(kind, 0, classes=3)
    circuit = circuit_of(bounded_graph(model), NEVER)
    logits = [circuit.logits.at(circuit.at(x.ravel())) for x in X]
    np.testing.assert_allclose(logits, model.logits(X), rtol=1e-9, atol=1e-9)


def test_every_nonlinear_rule_is_among_the_random_nets():
    layers = [x for kind in nets.BODIES for x in nets.random_case(kind, 0)[0].graph.layers]
    used = {layer.config.get("function", layer.kind) for layer in layers}
    assert BOUND_RULES.keys() - used == {"local"}


@pytest.mark.parametrize("kind", nets.BODIES)
@settings(max_examples=2)
@given(st.integers(0, 10_000), st.sampled_from([2, 4]), st.sampled_from([0.0, 0.1, 10.0]))
def test_no_accepted_gates_on_a_grid_escape_the_relaxation(kind, seed, classes, epsilon):
    gates = dimer.Gates(groups=np.arange(12) % 3)
    batch, network, found = posed(kind, seed, classes, epsilon, gates=gates, baseline=0.1)
    grid = accepted(batch, np.array(list(itertools.product(np.linspace(0, 1, 21), repeat=3))))
    areas = grid @ batch.cost[0]
    budget = 1.3 * areas.min()
    tightening = tightened(batch, network, budget)
    relaxation, least = tightening.relaxation, min(areas.min(), found)
    assert tightening.bound <= least * (1 + 1e-9)

    for gate in grid[areas <= budget][:20]:
        v = relaxation.circuit.at(gate)
        assert (relaxation.least - 1e-9 <= v).all() and (v <= relaxation.most + 1e-9).all()
        for units, cuts in zip(relaxation.circuit.layers, relaxation.cuts, strict=True):
            assert not cuts or (np.maximum(units.z.at(v), 0) <= cuts[0].at(v) + 1e-9).all()

    shares = np.full((1, classes - 1), 1 / (classes - 1))
    for statement in (Statement(relaxation, exact) for exact in (False, True)):
        bound = bound_below(statement.program(shares), 5)[0]
        assert -1e-5 < bound <= least * (1 + 1e-9)


@settings(max_examples=20)
@given(
    st.sampled_from(list(nets.BODIES)),
    st.integers(0, 10_000),
    st.sampled_from([2, 3]),
    st.sampled_from([3.0, 800.0]),
    st.sampled_from([1.0, 1.5]),
)
def test_no_bound_passes_a_confirmed_feature(kind, seed, classes, sharpness, spare):
    batch, network, found = posed(kind, seed, classes, sharpness=sharpness)
    assert tightened(batch, network, found * spare * 1.001, 12).bound <= found * (1 + 1e-9)


@settings(max_examples=10)
@given(st.sampled_from(["shallow", "relu", "deep"]), st.integers(0, 10_000))
def test_the_proof_meets_an_independent_milp(kind, seed):
    batch, network, _ = posed(kind, seed)
    problem = batch.problem
    exact = solve_big_m(
        problem.backend.model, problem.interpolation.change, problem.target.label[0], 0.1, gap=1e-7
    ).area
    # From the whole reference and with no search, nothing but the proof holds the bound down.
    prover = Prover(batch, *cases_of(batch), 0, batch.cost.sum())
    prover._polish = lambda gate, search=True: None
    prover._descend = lambda *arguments: None
    prover.run(network, NEVER, NEVER)
    assert exact * 0.999 <= prover.bound * problem.cost_unit[0] <= exact * (1 + 1e-6)


@pytest.mark.parametrize(
    "curve", [curves.TANH, curves.SOFTSIGN, curves.SOFTPLUS, curves.elu(0.5), curves.elu(1.7)]
)
def test_lines_touch_a_curve_and_never_cross_it(curve):
    random = np.random.default_rng(0)
    low, high = np.sort(random.normal(size=(2, 300)) * random.choice([0.1, 3, 800], 300), axis=0)
    slope = random.choice([0, 1e-9, 1, *random.random(9) * 2 - 0.2], 300)
    z = np.linspace(low, high, 2001)
    for side in (1, -1):
        intercept, touch = curve.line(slope, side, low, high)
        assert (side * (slope * z + intercept - curve.value(z)) >= -1e-10).all()
        np.testing.assert_allclose(slope * touch + intercept, curve.value(touch), atol=1e-10)


@pytest.mark.parametrize("budget", [0.01, 3, 100])
def test_spending_a_budget_matches_an_lp(budget):
    random = np.random.default_rng(0)
    gain, cost = random.normal(size=(4, 20)).round(1), random.random(20) + 0.1
    exact = [-optimize.linprog(-row, [cost], [budget], bounds=(0, 1)).fun for row in gain]
    x, most = spend(gain, cost, budget)
    np.testing.assert_allclose([most, np.vecdot(gain, x)], [exact, exact], rtol=1e-9)


def test_a_program_stopped_at_once_proves_nothing_false():
    random = np.random.default_rng(0)
    cost, rows = random.random(40), sparse.csr_array(random.random((10, 40)))
    program = LP(cost, rows, np.full(10, 5.0), np.zeros(40), np.ones(40), np.arange(10) < 2)
    exact = optimize.linprog(cost, -rows[2:], [-5] * 8, rows[:2], [5] * 2, bounds=(0, 1)).fun
    assert bound_below(program, 10)[0] == pytest.approx(exact, rel=1e-9)
    assert all(program.dual_bound(prices) <= exact for prices in random.normal(size=(50, 10)))
    for binaries in (0, 20):
        bound, x = bound_below(program._replace(binaries=binaries), 0)
        assert bound <= exact and x is None
