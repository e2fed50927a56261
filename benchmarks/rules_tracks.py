"""Whether rules on tracks read planted logic right, give none for noise, and what they cost."""

import time
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd

import dimer
from benchmarks import regions
from dimer.training import split

FLIPPED = 0.05
# The share of the genes that is held out. A combination of tracks has few genes, so it is large.
HOLDOUT = 0.3


def run(data: Path | None, quick: bool) -> dict[str, pd.DataFrame]:
    """Every table of this benchmark."""
    seeds = 2 if quick else 10
    tables = {"The cost of rules on simulated tracks": costs(2000 if quick else 20_000)}
    if data is None:
        return tables
    return tables | {
        "Logic planted on real peaks: seeds that are read right": planted(data, seeds),
        "Rules of shuffled labels": shuffled(data, 4 * seeds),
        "Rules of real labels": real(data, seeds),
    }


def studies(data: Path) -> dict[str, dimer.Dataset]:
    """The real tracks with their real labels."""
    return {
        "erythroid, ±5 kb": regions.binding(data, 5000),
        "erythroid, ±50 kb": regions.binding(data, 50_000),
        "dexamethasone, ±5 kb": regions.dexamethasone(data, *regions.DEFAULT),
        "dexamethasone, ±50 kb": regions.dexamethasone(data, *regions.WIDE),
    }


def rules_of(genes: dimer.Dataset, seed: int) -> tuple[dimer.Rules, dimer.Rules]:
    """The default net's rules, without and with the unseen genes."""
    rest, unseen = split(genes, holdout=HOLDOUT, seed=seed)
    model = dimer.train(rest, holdout=unseen, seed=seed, progress=False)
    options = {"seed": seed, "progress": False}
    return dimer.rules(model, rest, **options), dimer.rules(model, rest, test=unseen, **options)


def planted(data: Path, seeds: int) -> pd.DataFrame:
    """A gene is "on" by whether it has a peak of two tracks. The rule's text must be exact."""
    cases = [
        ("erythroid, ±5 kb", "GATA1", "CTCF"),
        ("erythroid, ±5 kb", "GATA1", "TAL1"),
        ("erythroid, ±50 kb", "GATA1", "MYC"),
        ("dexamethasone, ±5 kb", "GR", "BRD4"),
        ("dexamethasone, ±50 kb", "GR", "MED1"),
    ]
    rows = []
    for name, first, second in cases:
        genes = studies(data)[name]
        has = dict(zip(genes.axes["track"], np.asarray(genes.X).any(axis=2).T, strict=True))
        truths = {
            f"{first} and {second}": has[first] & has[second],
            f"{first} or {second}": has[first] | has[second],
            first: has[first],
        }
        for truth, is_on in truths.items():
            right = np.zeros(2, int)
            for seed in range(seeds):
                flipped = np.random.default_rng(seed).random(len(genes)) < FLIPPED
                labelled = genes.replace(y=np.where(is_on ^ flipped, "on", "off"))
                right += [_text(rules, "on") == truth for rules in rules_of(labelled, seed)]
            rows.append((name, truth, 100 * is_on.mean(), seeds, *right))
    columns = ["peaks", "planted", "genes on, %", "seeds", "the net alone", "with test="]
    return pd.DataFrame(rows, columns=columns)


def _text(rules: dimer.Rules, label: str) -> str:
    return rules.summary.set_index("label")["rule"][label]


def shuffled(data: Path, runs: int) -> pd.DataFrame:
    """The runs in which any label has a rule."""
    genes = regions.binding(data, 5000)
    found = np.zeros(2, int)
    for seed in range(runs):
        noise = genes.replace(y=np.random.default_rng(seed).permutation(genes.y))
        found += [(rules.summary["rule"] != "").any() for rules in rules_of(noise, seed)]
    return pd.DataFrame([(runs, *found)], columns=["runs", "the net alone", "with test="])


def real(data: Path, seeds: int) -> pd.DataFrame:
    """The rules of the changed genes, each with its number of seeds."""
    rows = []
    for name, genes in studies(data).items():
        both = zip(*(rules_of(genes, seed) for seed in range(seeds)), strict=True)
        for tested, runs in zip(("no", "yes"), both, strict=True):
            for label in ("induced", "repressed"):
                counts = Counter(_text(rules, label) or "none" for rules in runs).most_common()
                rows.append((name, label, tested, "; ".join(f"{r} ({n})" for r, n in counts)))
    return pd.DataFrame(rows, columns=["data", "label", "test=", "rules (seeds)"])


def costs(genes: int) -> pd.DataFrame:
    """CPU time, beside that of training the net. The truth is `t0 and (t1 or t2)`."""
    rows = []
    for tracks, frequency in ((5, 0.3), (12, 0.3), (12, 0.6), (12, 0.9)):
        random = np.random.default_rng(0)
        has = random.random((genes, tracks)) < frequency
        places = random.integers(0, 46, (genes, tracks, 1))
        X = has[..., None] & (np.arange(50) >= places) & (np.arange(50) < places + 4)
        is_on = has[:, 0] & (has[:, 1] | has[:, 2])
        y = np.where(is_on ^ (random.random(genes) < FLIPPED), "on", "off")
        axes = {"track": [f"t{number}" for number in range(tracks)], "offset": np.arange(50)}
        rest, unseen = split(dimer.Dataset(X.astype(np.float32), y, axes=axes))
        start = time.process_time()
        model = dimer.train(rest, holdout=unseen, progress=False)
        trained = time.process_time()
        rules = dimer.rules(model, rest, test=unseen, progress=False)
        seconds = time.process_time() - trained
        ratio = seconds / (trained - start)
        rows.append((genes, tracks, 100 * frequency, _text(rules, "on"), seconds, ratio))
    columns = ["genes", "tracks", "genes with a track, %", "rule", "seconds", "times training"]
    return pd.DataFrame(rows, columns=columns)
