"""Sites that count only together are found, whatever their slopes say."""

import numpy as np
import pytest

import dimer
from dimer.genomics import read_sequences
from dimer.search.sampled.scores import smoothed

torch = pytest.importorskip("torch")
LENGTH, WORDS = 1500, ("GTCACGTGAC", "CAGATAAGGC", "TGACTCATCG")
STARTS = (70, 800, 1420)
# From each word's best match, which is 10 at most, to the output.
LOGIC = {
    "one threshold": lambda match: torch.relu(torch.relu(match - 9).sum(1) - 2),
    "saturated": lambda match: (2 * (match - 9)).clamp(0, 1).amin(1),
    "sigmoids": lambda match: torch.sigmoid(20 * (match - 9.5)).prod(1),
    "slopes of the wrong sign": lambda match: (
        (match[:, 0] > 9.5) * (1.5 - 0.05 * match[:, 0]) * torch.relu(match[:, 1:] - 9).prod(1)
    ),
}


class Together(torch.nn.Module):
    def __init__(self, logic):
        super().__init__()
        self.logic = logic
        self.register_buffer("words", torch.tensor(np.array(read_sequences(WORDS).X)).mT)

    def forward(self, x):
        match = torch.nn.functional.conv1d(x.mT, self.words).amax(2)
        return self.logic(match)[:, None]


@pytest.mark.parametrize("logic", LOGIC)
def test_three_distant_sites_are_all_kept_and_little_else(logic):
    letters = np.random.default_rng(0).choice(list("ACGT"), (3, LENGTH))
    sites = np.zeros(LENGTH, bool)
    for start, word in zip(STARTS, WORDS, strict=True):
        letters[:, start : start + len(word)] = list(word)
        sites[start : start + len(word)] = True
    model = dimer.from_torch(Together(LOGIC[logic]).eval(), (LENGTH, 4))
    result = dimer.extract(model, read_sequences(["".join(row) for row in letters]), epsilon=0.1)
    for example in range(3):
        assert result.gate(example=example)[sites].all()
    assert result.summary.n_gates.max() <= 1.5 * sites.sum()


def test_tiles_hold_one_of_two_enhancers_though_the_promoter_barely_reaches_its_second_tile():
    def logic(match):
        sites = torch.sigmoid(4 * (match - 9.5))
        return 10 * sites[:, 0] * sites[:, 1:].amax(1)

    letters = np.random.default_rng(0).choice(list("ACGT"), (8, LENGTH))
    for start, word in zip((751, 105, 1305), WORDS, strict=True):
        letters[:, start : start + len(word)] = list(word)
    model = dimer.from_torch(Together(logic).eval(), (LENGTH, 4))
    dna = read_sequences(["".join(row) for row in letters])
    result = dimer.extract(model, dna, epsilon=0.2, gates=dimer.Gates(tile=20))
    for _, tiles in result.features.groupby("example")["tile"]:
        assert set(tiles) in ({5, 37, 38}, {37, 38, 65})


class Guarded(torch.nn.Module):
    """A saturated site. The base beside it could be better, but a G there would shut the site."""

    def __init__(self):
        super().__init__()
        self.register_buffer("word", torch.tensor(np.array(read_sequences(WORDS[:1]).X)).mT)

    def forward(self, x):
        match = torch.nn.functional.conv1d(x.mT, self.word)[:, 0, 70]
        is_better = x[:, 65, 1] + x[:, 65, 3]
        is_g = torch.relu(2 * x[:, 65, 2] - 1)
        return 5 * torch.sigmoid(8 * (match - 9.75) + 2 * is_better - 9 * is_g)[:, None]


def test_a_base_that_keeps_a_repressor_out_is_kept_though_its_slope_is_negative():
    letters = np.random.default_rng(0).choice(list("ACGT"), (6, 600))
    letters[:, 70:80] = list(WORDS[0])
    letters[:, 65] = "A"
    model = dimer.from_torch(Guarded().eval(), (600, 4))
    result = dimer.extract(model, read_sequences(["".join(row) for row in letters]), epsilon=0.05)
    assert result.summary.n_gates.max() <= 15


@pytest.mark.parametrize("width", [2, 3, 6, 9])
def test_smoothing_is_a_triangle_around_each_gate(width):
    values = np.zeros((1, 41))
    values[0, 20] = 1
    box = np.ones(width // 2 + 1) / (width // 2 + 1)
    triangle = np.convolve(values[0], np.convolve(box, box), "same")
    assert smoothed(values, width)[0] == pytest.approx(triangle)
