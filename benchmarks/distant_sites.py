"""Sites that count only together, and backgrounds that are rare but costly."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from tangermeme.ersatz import dinucleotide_shuffle
from torch import nn

import dimer
from benchmarks import same_test, splice_sites
from dimer import genomics

EPSILON = 0.1
_OPTIONS = {"reference": "example", "progress": False}
_SPLICE_WIDTH = 2048
_WORDS = ("GTCACGTGAC", "CAGATAAGGC", "TGACTCATCG")
_PLANTED_LENGTH = 6000
# From each word's best match, which is 10 at most, to the output.
_LOGIC = {
    "one threshold": lambda match: torch.relu(torch.relu(match - 9).sum(1) - 2),
    "saturated": lambda match: (2 * (match - 9)).clamp(0, 1).amin(1),
    "a product of sigmoids": lambda match: torch.sigmoid(20 * (match - 9.5)).prod(1),
}
_ACTIVATOR = "CAGATAAG"
_FRESH_SHUFFLES = 16_000


def run(data: Path | None, quick: bool) -> dict[str, pd.DataFrame]:
    count = 5 if quick else 40
    together = [_planted(name, count) for name in _LOGIC]
    if splice_sites.is_at_hand():
        together = [_splice(kind, 1 if quick else 6) for kind in ("donor", "acceptor")] + together
    cases = [("TGACTC", 0.02), ("TGACTCA", 0.005), ("TGACTCAC", 0.002), ("TGACTCACG", 0.002)]
    return {
        "Sites that count only together": pd.DataFrame(together),
        "Rare and costly backgrounds": pd.DataFrame(_rare(*case, count) for case in cases),
    }


def _splice(kind: str, count: int) -> dict:
    """So many sites of one kind, spread evenly over those that SpliceAI calls."""
    # With more than one base to score, the network gives probabilities along them.
    length = 2 * splice_sites.FLANK + 2
    model = splice_sites.spliceai(length).readout((0, splice_sites.KINDS.index(kind)))
    sites = splice_sites.sites(_SPLICE_WIDTH).query("kind == @kind")
    sequences = splice_sites.padded(sites.bases.tolist(), length)
    called = np.flatnonzero(model.predict(sequences)[:, 0] > 0.5)
    chosen = called[np.linspace(0, len(called) - 1, count).round().astype(int)]
    # Each beginning of this order is a window that is centred on the site.
    outwards = np.argsort(np.abs(np.arange(length) - splice_sites.FLANK - 0.25))

    bases = []
    windows = []
    for number in chosen:
        sequence = sequences[[number]]
        sizes = same_test.against(outwards, model, sequence, epsilon=EPSILON, **_OPTIONS)
        bases.append(sizes.result.summary.n_gates.item())
        windows.append(min(sizes.confirmed, _SPLICE_WIDTH))
    return {
        "network": f"SpliceAI, {kind}s",
        "sequences": count,
        "median bases": np.median(bases),
        "most bases": max(bases),
        "least centred window, median": np.median(windows),
        "larger than that window": np.count_nonzero(np.greater(bases, windows)),
    }


class _Matches(nn.Module):
    """A function of the best match of each of some words, which have one length."""

    def __init__(self, words: tuple[str, ...], logic: Callable) -> None:
        super().__init__()
        self.logic = logic
        self.register_buffer("words", torch.tensor(np.array(genomics.read_sequences(words).X)).mT)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.logic(nn.functional.conv1d(x.mT, self.words).amax(2))[:, None]


def _planted(logic: str, count: int) -> dict:
    """Random sequences with the three words, each at a random place in its own fifth of them."""
    random = np.random.default_rng(1)
    letters = random.choice(list("ACGT"), (count, _PLANTED_LENGTH))
    sites = np.zeros(letters.shape, bool)
    fifth = _PLANTED_LENGTH // 5
    for row in range(count):
        for place, word in enumerate(_WORDS):
            start = 2 * place * fifth + random.integers(1, fifth - len(word))
            letters[row, start : start + len(word)] = list(word)
            sites[row, start : start + len(word)] = True
    model = dimer.from_torch(_Matches(_WORDS, _LOGIC[logic]).eval(), (_PLANTED_LENGTH, 4))
    sequences = genomics.read_sequences(["".join(row) for row in letters])
    result = dimer.extract(model, sequences, epsilon=EPSILON, **_OPTIONS)
    kept = np.array([result.gate(example=row)[:, 0] > 0 for row in range(count)])
    # A whole sequence would hold the sites too.
    is_tight = kept.sum(axis=1) <= 2 * sites.sum(axis=1)
    return {
        "network": f"three planted sites, {logic}",
        "sequences": count,
        "median bases": np.median(kept.sum(axis=1)),
        "most bases": kept.sum(axis=1).max(),
        "all sites found, %": 100 * np.mean((kept >= sites).all(axis=1) & is_tight),
    }


def _rare(repressor: str, epsilon: float, count: int) -> dict:
    """A net that gives 1 for the activator without the repressor, which shuffles make by chance."""
    words = (_ACTIVATOR.ljust(10, "N"), repressor.ljust(10, "N"))

    def logic(match: torch.Tensor) -> torch.Tensor:
        is_active = torch.relu(match[:, 0] - len(_ACTIVATOR) + 1)
        return torch.relu(is_active - torch.relu(match[:, 1] - len(repressor) + 1))

    module = _Matches(words, logic).eval()
    letters = np.random.default_rng(2).choice(list("ACGT"), (count, 100))
    letters[:, 40:48] = list(_ACTIVATOR)
    texts = [text for text in map("".join, letters) if repressor not in text]
    sequences = genomics.read_sequences(texts)
    model = dimer.from_torch(module, (100, 4))
    result = dimer.extract(model, sequences, epsilon=epsilon, **_OPTIONS)

    def misses(x: torch.Tensor, others: torch.Tensor, kept: np.ndarray) -> bool:
        lost = 1 - module(torch.where(torch.tensor(kept > 0), x, others))
        return bool(lost.mean() > epsilon * (1 - module(others)).mean())

    site_alone = (np.arange(100) >= 40)[:, None] & (np.arange(100) < 48)[:, None]
    missed = []
    for number in np.flatnonzero(result.summary.status == "verified"):
        x = torch.tensor(np.array(sequences.X[[number]]))
        others = dinucleotide_shuffle(x.mT, n=_FRESH_SHUFFLES, random_state=1)[0].mT
        gate = result.gate(example=number)
        missed.append((misses(x, others, gate), misses(x, others, site_alone)))
    return {
        "repressor": repressor,
        "ε": epsilon,
        "verified features": len(missed),
        "median bases": result.summary.n_gates.median(),
        "miss their bound, %": 100 * np.mean(missed, axis=0)[0],
        "the activator alone would miss it, %": 100 * np.mean(missed, axis=0)[1],
    }
