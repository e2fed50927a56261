"""Least sets, their text and their effects, against brute force and sums worked out on paper."""

from itertools import combinations, product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dimer import DimerError
from dimer.logic import enumeration
from dimer.logic.effects import effects_beside_each, interactions, single_effects
from dimer.logic.enumeration import as_matrix, least_sets
from dimer.logic.text import rule_text, text_with_blockers


def brute_force(count, enough):
    subsets = [s for size in range(count + 1) for s in combinations(range(count), size)]
    least = []
    for subset, passes in zip(subsets, enough(as_matrix(subsets, count)), strict=True):
        if passes and not any(set(other) <= set(subset) for other in least):
            least.append(subset)
    return least


def any_of(sets):
    return lambda kept: np.any([kept[:, list(parts)].all(axis=1) for parts in sets], axis=0)


def from_table(table):
    return lambda kept: table[kept @ 2 ** np.arange(kept.shape[1])]


def families(count, most):
    return st.lists(st.sets(st.integers(0, count - 1), min_size=1, max_size=6), max_size=most)


@given(families(12, 4).filter(len))
def test_up_to_four_sets_of_twelve_parts_take_a_tenth_of_the_subsets(sets):
    asked = []

    def enough(kept):
        asked.extend(row.tobytes() for row in kept)
        return any_of(sets)(kept)

    found = least_sets(12, enough)
    assert found.complete and found.sets == brute_force(12, any_of(sets))
    assert found.trials == len(asked) == len(set(asked)) <= 2**12 / 10


def test_the_rule_with_the_most_failing_sets_stays_within_that():
    sets = [(0, 1, 2), (3, 4, 5), (6, 7, 8), (9, 10, 11)]
    found = least_sets(12, any_of(sets))
    assert (found.sets, found.complete) == (sets, True) and found.trials <= 2**12 / 10


@given(st.lists(st.integers(-3, 6), min_size=1, max_size=9), st.integers(1, 12))
def test_a_sum_with_repressors_equals_brute_force(weights, level):
    def enough(kept):
        return kept @ weights >= level

    lowering = np.flatnonzero(np.less(weights, 0))
    for given_as in ("opposing", "repressors"):
        found = least_sets(len(weights), enough, **{given_as: lowering})
        assert found.complete and found.sets == brute_force(len(weights), enough)


def test_a_part_that_undoes_one_set_and_serves_another_is_found_out():
    def enough(kept):
        return np.where(kept[:, 7], kept[:, 3:6].all(axis=1), kept[:, :3].all(axis=1))

    assert least_sets(8, enough)[:3] == ([(0, 1, 2), (3, 4, 5, 7)], True, (7,))


@given(st.integers(0, 6), st.integers(0, 2**32), st.sampled_from([0.05, 0.3]))
def test_complete_keeps_its_promise_for_any_function(count, seed, share):
    enough = from_table(np.random.default_rng(seed).random(2**count) < share)
    truth = brute_force(count, enough)
    assert least_sets(count, enough, opposing=range(count))[:2] == (truth, True)

    found = least_sets(count, enough)
    assert found.complete and enough(as_matrix(found.sets, count)).all()
    assert count > 4 or found.sets == truth
    # A set can be missed only where a part that was not seen to oppose undoes it.
    others = [part for part in range(count) if part not in found.opposing]
    added = as_matrix([s for n in range(count + 1) for s in combinations(others, n)], count)
    for missed in set(truth) - set(found.sets):
        assert not enough(as_matrix([missed], count) | added).all()


def test_past_the_budget_the_sets_are_true_but_incomplete():
    found = least_sets(12, lambda kept: kept.sum(axis=1) >= 6, budget=60)
    assert not found.complete and found.trials < 400
    assert found.sets and {len(parts) for parts in found.sets} == {6}


def test_a_solver_that_fails_proves_nothing(monkeypatch):
    solve = enumeration.solve_lp
    monkeypatch.setattr(enumeration, "solve_lp", lambda lp, **_: solve(lp, time_limit=0.0))
    assert not least_sets(9, any_of([(0, 1, 2), (3, 4, 5), (6, 7, 8)])).complete


def test_too_many_parts_are_refused_before_any_trial():
    with pytest.raises(DimerError, match=r"33 parts.*32 at most"):
        least_sets(33, None)


@pytest.mark.parametrize(
    ("sets", "text"),
    [
        ("", ""),
        ("A", "A"),
        ("A B", "A or B"),
        ("AB AC", "A and (B or C)"),
        ("AC BC", "C and (A or B)"),
        ("AC AD BC BD", "(A or B) and (C or D)"),
        ("AB C", "C or (A and B)"),
        ("AB ACD ACE", "A and (B or (C and (D or E)))"),
        ("AB AC BC", "(A and (B or C)) or (B and C)"),
    ],
)
def test_the_text_says_once_what_sets_share(sets, text):
    assert rule_text(sets.split(), "ABCDE") == text


@given(families(6, 8).filter(len))
def test_the_text_is_true_of_just_the_subsets_that_hold_a_set(family):
    sets = brute_force(6, any_of(family))
    text = rule_text([["ABCDEF"[part] for part in parts] for parts in sets], "ABCDEF")
    for kept in product([False, True], repeat=6):
        assert eval(text, dict(zip("ABCDEF", kept, strict=True))) == any_of(sets)(np.array([kept]))


@given(families(6, 4).filter(len), st.data())
def test_the_text_with_blockers_is_true_where_a_set_is_there_and_not_blocked(family, data):
    def least(family):
        return [frozenset(parts) for parts in brute_force(6, any_of(family))] if family else []

    sets = least(family)
    unless = [least(data.draw(families(6, 2))) for _ in sets]
    text = text_with_blockers(sets, unless, "ABCDEF")
    for kept in product([False, True], repeat=6):
        there = set(np.flatnonzero(kept))
        is_blocked = [any(blocker <= there for blocker in blockers) for blockers in unless]
        holds = any(s <= there and not no for s, no in zip(sets, is_blocked, strict=True))
        assert eval(text, dict(zip("ABCDEF", kept, strict=True))) == holds


def test_effects_of_a_polynomial():
    scale = np.array([1.0, 3.0])

    def kept(subsets):
        a, b, r = subsets.T[:, :, None]
        return 5 + a + 2.0 * b + scale * a * b - 4.0 * r

    assert single_effects(kept, 3).value.tolist() == [1, 2, -4]
    assert np.transpose(interactions(kept, 3)).tolist() == [[2, 1], [0, 0], [0, 0]]
    assert effects_beside_each(kept, 3).value.tolist() == [[1, 3, 1], [4, 2, 2], [-4, -4, -4]]
