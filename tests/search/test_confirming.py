"""The test against shuffles keeps its promise, and the choice among candidates finds the least."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import dimer
from dimer.genomics import read_sequences
from dimer.network import Builder
from dimer.problem.targets import KeepLabel, LoseLabel
from dimer.search.sampled import betting, confirm
from dimer.search.sampled.candidates import Candidate
from dimer.search.sampled.selection import Selection, select
from tests.search.test_sampled import LENGTH, MOTIF, detector, extract, planted, positions, walked

RANDOM = np.random.default_rng(0)
# Each has a mean of 0, and none is below −1.
FAIR_GAMES = {
    "even": lambda size: RANDOM.uniform(-0.3, 0.3, size),
    "a rare whole loss": lambda size: np.where(RANDOM.random(size) < 1 / 101, -1, 0.01),
    "all or nothing": lambda size: RANDOM.choice([-1, 1], size),
    "a long upper tail": lambda size: RANDOM.exponential(size=size) - 1,
}


def ever_shown(values, risk):
    """For each row of values, whether any of its beginnings shows a mean above 0."""
    gained = betting.gains(values[..., None]).cumsum(axis=1)
    return betting.is_shown(gained, risk).any(axis=1)


@pytest.mark.parametrize("game", FAIR_GAMES)
def test_a_mean_of_zero_is_seldom_shown_however_often_one_looks(game):
    values = FAIR_GAMES[game]((1500, 600))
    assert 0 < ever_shown(values, 0.05).mean() <= 0.05
    assert ever_shown(values + 0.25, 0.05).mean() > 0.95


def test_the_risks_of_all_attempts_are_five_percent():
    assert sum(confirm.RISKS) == pytest.approx(0.05)


def repressed(word):
    """1 where the sequence has the motif and lacks this word, and else 0."""
    build = Builder((LENGTH, 4))
    kernel = np.zeros((len(MOTIF), 4, 2))
    kernel[:, :, 0] = read_sequences([MOTIF]).X[0]
    kernel[: len(word), :, 1] = read_sequences([word]).X[0]
    matches = build.conv("input", kernel, bias=[1.0 - len(MOTIF), 1.0 - len(word)])
    found = build.pool(build.activation(matches, "relu"), "max", (LENGTH - len(MOTIF) + 1,))
    output = build.activation(build.dense(build.reshape(found, (2,)), [[1.0], [-1.0]]), "relu")
    return dimer.Model(build.graph(output))


def test_a_background_too_rare_for_the_pilot_is_not_missed():
    # One shuffle in 90 makes the word, which is twice what ε allows.
    model, data = repressed("TGACTC"), planted(8)
    data = data[model.predict(data)[:, 0] == 1]
    result = extract(model, data, epsilon=0.005)
    random = np.random.default_rng(0)
    losses, of_the_motif = [], []
    for example, x in zip(data.ids, data.X, strict=True):
        fresh = walked(x, 1000, random)
        gate = result.gate(example=example)
        losses.append(1 - model.predict(np.where(gate > 0, x, fresh)).mean())
        fresh[:, 20:28] = x[20:28]
        of_the_motif.append(1 - model.predict(fresh).mean())
    assert np.mean(of_the_motif) > 0.008
    assert np.mean(losses) < 0.005
    assert result.summary.n_gates.min() < LENGTH - 2


def test_no_number_of_shuffles_shows_that_nothing_at_all_is_lost():
    result = extract(detector("number"), planted(1), epsilon=[0, 0.01])
    assert positions(result, epsilon=0) == list(range(1, LENGTH - 1))
    assert positions(result, epsilon=0.01) == list(range(20, 28))


def selected(spare, first, noise):
    """The candidate that is chosen, and the shuffles that each ran. Screenings are this far off."""
    ran = np.zeros(len(spare), int)

    def forecast(task, gate, count):
        number = int(gate.item())
        ran[number] = max(ran[number], count)
        return np.array([spare[number] + noise[number] * (count < 32)])

    candidates = [Candidate(np.atleast_1d, size) for size in range(len(spare))]
    selection = Selection(candidates, first)
    select({0: selection}, forecast, 32)
    return selection.chosen, ran


@settings(max_examples=100)
@given(st.integers(0, 2**16), st.integers(0, 39), st.floats(-60, 5), st.floats(0, 5))
def test_a_screening_chooses_no_feature(seed, first, lowest, wobble):
    spare, noise = wobble * np.random.default_rng(seed).normal(size=(2, 40))
    spare += lowest + 1.5 * np.arange(40)
    chosen, ran = selected(spare, first, noise)
    assert chosen is None or (spare[chosen] >= 0 and ran[chosen] == 32)
    assert chosen is not None or (spare[ran == 32] < 0).all()


@given(st.integers(0, 199), st.integers(0, 199), st.sampled_from([0.5, 3.0]))
def test_a_step_is_found_in_few_screenings_from_anywhere(step, first, height):
    spare = np.where(np.arange(200) < step, -40.0, height)
    chosen, ran = selected(spare, first, np.zeros(200))
    assert step <= chosen <= step + 2 * (height < 1)
    assert np.count_nonzero(ran) <= 24
    # The chosen one runs on all the shuffles, and so does one that fails, if the first ones do.
    assert np.flatnonzero(ran[step:] == 32).tolist() == [chosen - step]
    assert np.count_nonzero(ran[:step] == 32) <= (first < step)


def test_unlucky_screenings_do_not_hide_a_small_feature():
    # Small candidates pass, middling ones fail, and all look worse than they are at first.
    spare = np.r_[np.full(10, -20.0), np.full(10, 2.0), np.full(130, -20.0), np.full(50, 12.0)]
    chosen, _ = selected(spare, 10, np.full(200, -10.0))
    assert chosen == 10


@pytest.mark.parametrize(("kind", "label"), [(KeepLabel, 1), (LoseLabel, 0)])
def test_rivals_that_take_turns_are_judged_by_their_means(kind, label):
    # Class 0 has the highest mean probability, though it wins no pair.
    probability = np.random.default_rng(0).choice([[0.4, 0.58, 0.02], [0.4, 0.02, 0.58]], (500, 8))
    outputs = np.log(probability)
    target = kind(np.full(500, label), np.full(8, 1 / 8), np.ones(8, bool), outputs, outputs)
    surplus = target.surplus(np.arange(500), outputs, np.ones(500))
    assert surplus.mean(axis=(0, 2)).min() == pytest.approx(-0.1, abs=0.02)


def test_a_small_effect_gets_more_shuffles_before_it_is_called_none():
    # The effect is a fifth of the shuffles' deviation: 2.3 standard errors on 128, and 4.5 on 512.
    random = np.random.default_rng(3)
    weights = random.normal(size=(LENGTH * 4, 1))
    build = Builder((LENGTH, 4))
    model = dimer.Model(build.graph(build.dense(build.flatten("input"), weights)))
    data = planted(1)
    shuffles = model.predict(walked(data.X[0], 4000, random))[:, 0]
    # The weight of the motif's first base sets the effect.
    base = 20 * 4 + "ACGT".index(MOTIF[0])
    moved = 1 - walked(data.X[0], 4000, random).reshape(4000, -1)[:, base].mean()
    effect = model.predict(data)[0, 0] - shuffles.mean()
    weights[base] += (0.2 * shuffles.std() - effect) / moved
    model = dimer.Model(build.graph(build.dense(build.flatten("input"), weights)))
    statuses = [extract(model, data, seed=seed).summary.status.item() for seed in range(10)]
    assert statuses.count("verified") >= 8
