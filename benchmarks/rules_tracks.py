"""Whether rules on tracks read planted logic right, give none for noise, and what they cost."""

import time
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd

import dimer
from benchmarks import regions
from dimer.training import split

CHANGED = ["induced", "repressed"]
FLIPPED = 0.05
# The share of the genes that is held out. A combination of tracks has few genes, so it is large.
HOLDOUT = 0.3
# The default net was tuned on the first five of these pairs, with seeds below the first here.
PAIRS = [
    ("erythroid, ±5 kb", "GATA1", "CTCF"),
    ("erythroid, ±5 kb", "TAL1", "GATA1"),
    ("erythroid, ±50 kb", "GATA1", "MYC"),
    ("dexamethasone, ±5 kb", "GR", "BRD4"),
    ("dexamethasone, ±50 kb", "GR", "MED1"),
    ("erythroid, ±5 kb", "MYC", "RAD21"),
    ("erythroid, ±50 kb", "TAL1", "MYC"),
]
FIRST_SEED = 100


def run(data: Path | None, quick: bool) -> dict[str, pd.DataFrame]:
    """Every table of this benchmark."""
    seeds = range(FIRST_SEED, FIRST_SEED + (2 if quick else 10))
    tables = {"The cost of rules on simulated tracks": costs(2000 if quick else 20_000)}
    if data is None:
        return tables
    return tables | {
        "Logic planted on real peaks: seeds that are read right": planted(data, seeds),
        "Rules of shuffled labels": shuffled(data, seeds),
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


def rules_of(genes: dimer.Dataset, seed: int, labels: list[str]) -> list[dimer.Rules]:
    """The default net's rules, without and with the unseen genes."""
    rest, unseen = split(genes, holdout=HOLDOUT, seed=seed)
    model = dimer.train(rest, holdout=unseen, seed=seed, progress=False)
    options = {"labels": labels, "seed": seed, "progress": False}
    return [dimer.rules(model, rest, test=test, **options) for test in (None, unseen)]


def planted(data: Path, seeds: range) -> pd.DataFrame:
    """A gene is "on" by whether it has a peak of two tracks. The rule's text must be exact."""
    rows = []
    for name, first, second in PAIRS:
        genes = studies(data)[name]
        has = dict(zip(genes.axes["track"], np.asarray(genes.X).any(axis=2).T, strict=True))
        # A rule names its tracks in the order of the data.
        pair = [track for track in has if track in (first, second)]
        truths = {
            "AND": (" and ".join(pair), has[first] & has[second]),
            "OR": (" or ".join(pair), has[first] | has[second]),
            "first alone": (first, has[first]),
        }
        row = {"peaks": name, "tracks": f"{first}, {second}"}
        for logic, (truth, is_on) in truths.items():
            right = np.zeros(2, int)
            for seed in seeds:
                flipped = np.random.default_rng(seed).random(len(genes)) < FLIPPED
                labelled = genes.replace(y=np.where(is_on ^ flipped, "on", "off"))
                right += [_text(rules, "on") == truth for rules in rules_of(labelled, seed, ["on"])]
            row[logic] = f"{right[0]} ({right[1]})"
        rows.append(row)
    return pd.DataFrame(rows)


def _text(rules: dimer.Rules, label: str) -> str:
    return rules.summary.set_index("label")["rule"][label]


def shuffled(data: Path, seeds: range) -> pd.DataFrame:
    """The runs in which any label has a rule."""
    rows = []
    for name, genes in studies(data).items():
        found = np.zeros(2, int)
        for seed in seeds:
            noise = genes.replace(y=np.random.default_rng(seed).permutation(genes.y))
            found += [
                rules.summary["rule"].ne("").any() for rules in rules_of(noise, seed, CHANGED)
            ]
        rows.append((name, len(seeds), *found))
    return pd.DataFrame(rows, columns=["data", "runs", "the net alone", "with test="])


def real(data: Path, seeds: range) -> pd.DataFrame:
    """The rules of the changed genes, each with its number of seeds."""
    rows = []
    for name, genes in studies(data).items():
        alone, tested = zip(*(rules_of(genes, seed, CHANGED) for seed in seeds), strict=True)
        confirmed = pd.concat(rules.sets for rules in tested).query("verdict == 'confirmed'")
        for label in CHANGED:
            texts = [_tally(_text(rules, label) for rules in runs) for runs in (alone, tested)]
            sets = confirmed["parts"][confirmed["label"] == label]
            sets = _tally(" and ".join(parts) or "the empty set" for parts in sets)
            rows.append((name, label, *texts, sets))
    columns = ["data", "label", "the net alone", "with test=", "confirmed sets"]
    return pd.DataFrame(rows, columns=columns)


def _tally(texts: Iterable[str]) -> str:
    counts = Counter(text or "none" for text in texts)
    return "; ".join(f"{text} ({count})" for text, count in counts.most_common()) or "none"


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
