import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import linprog

from dimer.solvers import (
    LP,
    Programs,
    Solution,
    Structure,
    approach,
    solve_by_pricing,
    solve_knapsack,
    solve_lp,
    solve_programs,
)
from dimer.solvers.smooth import solve_smooth


def _programs(seed, size, height, ties=False):
    random = np.random.default_rng(seed)
    cost, rows = random.uniform(0.1, 2, (4, size)), random.normal(size=(4, height, size))
    if ties:
        cost, rows = np.ceil(cost), rows.round()
    lower = random.random((4, size)) / 2
    upper = lower + random.choice([0, 0.2, 0.5], lower.shape)
    need = np.vecdot(rows, lower[:, None]) + random.normal(0.5, 1, (4, height)) * size / 10
    return Programs(cost, rows, need, lower, upper, random.choice([0.7, 5, 1e4], 4))


def _objective(programs, x):
    shortfall = np.maximum(programs.need - np.vecdot(programs.rows, x[:, None]), 0).max(axis=1)
    return np.vecdot(programs.cost, x) + programs.penalty * shortfall


@given(st.integers(0, 10**6), st.integers(1, 70), st.booleans())
def test_the_knapsack_equals_highs(seed, size, ties):
    programs = _programs(seed, size, 1, ties)
    sort, highs = solve_knapsack(programs), solve_programs(programs, np.ones(4))
    assert (sort.x >= programs.lower).all() and (sort.x <= programs.upper + 1e-15).all()
    np.testing.assert_allclose(
        _objective(programs, sort.x), _objective(programs, highs.x), rtol=1e-7
    )
    np.testing.assert_allclose(sort.prices, highs.prices, rtol=1e-6, atol=1e-9)

    single = solve_knapsack(Programs(*(part.astype(np.float32) for part in programs)))
    excess = _objective(programs, single.x) - _objective(programs, highs.x)
    assert (np.abs(excess) < 1e-3 + 1e-5 * programs.penalty).all()


@given(st.integers(0, 10**6), st.integers(2, 30), st.integers(1, 4))
def test_highs_is_optimal_and_its_prices_prove_it(seed, size, height):
    programs = _programs(seed, size, height)
    x, prices = solve_programs(programs, np.ones(4))
    np.testing.assert_allclose(programs.dual_bound(prices), _objective(programs, x), rtol=1e-6)
    cost, rows, need, lower, upper, penalty = (part[0] for part in programs)
    bounds = [*zip(lower, upper, strict=True), (0, None)]
    best = linprog(np.r_[cost, penalty], -np.c_[rows, np.ones(height)], -need, bounds=bounds)
    assert _objective(programs, x)[0] == pytest.approx(best.fun)


@given(st.integers(0, 10**6), st.integers(2, 200), st.integers(1, 4))
def test_pricing_reaches_the_optimum_over_all_variables_from_any_guess(seed, size, height):
    programs = _programs(seed, size, height)
    guess = Solution(programs.lower, np.random.default_rng(seed).random((4, height)))
    x, _ = solve_by_pricing(programs, guess, 1)
    best = solve_programs(programs, np.ones(4)).x
    np.testing.assert_allclose(_objective(programs, x), _objective(programs, best), rtol=1e-6)


@pytest.mark.parametrize("height", [2, 3, 4])
def test_blends_of_the_rows_approach_their_dual_values(height):
    gaps = []
    for seed in range(10):
        programs = _programs(seed, 300, height)._replace(penalty=np.full(4, 1e4))
        programs = programs._replace(need=np.vecdot(programs.rows, programs.lower[:, None]) + 3)
        least = _objective(programs, solve_programs(programs, np.ones(4)).x)
        guesses = [approach(programs, paces) for paces in (np.zeros(0), np.geomspace(1, 0.02, 16))]
        gaps.append([least - programs.dual_bound(guess.prices) for guess in guesses])
    even, blended = np.swapaxes(gaps, 0, 1)
    assert blended.min() > -1e-9
    assert blended.sum() < even.sum() / 10
    assert (blended.sum(axis=1) < even.sum(axis=1) / 2).all()


@pytest.mark.parametrize("binaries", [0, 299])
def test_a_time_limit_of_zero_gives_no_point(binaries):
    random = np.random.default_rng(0)
    lp = LP(random.random(300), random.random((40, 300)), np.full(40, 30.0), 0, 1, None, binaries)
    assert solve_lp(lp, time_limit=0).x is None


@settings(max_examples=8)
@given(st.integers(0, 10**6), st.integers(3, 30), st.sampled_from([0.1, 1.0]))
def test_smooth_steps_approach_the_optimum_of_highs(seed, size, smoothness):
    programs = _programs(seed, size, 1)._replace(penalty=np.full(4, 5.0))
    structure = Structure(size, np.array([range(size - 1), range(1, size)]), smoothness)
    exact, rough = (
        _objective(programs, x) + structure.roughness(x)
        for x, _ in (
            solve_programs(programs, np.ones(4), structure),
            solve_smooth(programs, np.ones(4), structure, 2000),
        )
    )
    np.testing.assert_allclose(rough, exact, rtol=0.01)
