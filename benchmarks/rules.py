"""Rules of sequences: whether they are the true ones, and what they cost beside a feature."""

import re
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import numpy as np
import pandas as pd

import dimer
from benchmarks import published
from dimer import genomics
from dimer.logic.enumeration import least_sets
from dimer.network.backend import NumpyBackend
from tests.logic import planted
from tests.logic.test_enumeration import any_of, brute_force

# How the hand-built nets are varied: their own options, and then the slack.
CASES = {
    "a number": ({}, 0.2),
    "a number, ε = 0.05": ({}, 0.05),
    "a number, ε = 0.4": ({}, 0.4),
    "a classifier": ({"classifier": True}, 0.2),
    "a number, weak sites count": ({"weak": 0.5}, 0.2),
}
_CORES = {"GATA": "GATAA", "TAL1": "CAG[AG]TG"}


class Cost(NamedTuple):
    value: Any
    seconds: float  # of the processor
    passes: int  # of the network; one with a gradient counts twice


def cost_of(call: Callable[[], Any]) -> Cost:
    passes = []

    def counting(name: str, weight: int) -> Any:
        method = getattr(NumpyBackend, name)

        def counted(backend: NumpyBackend, rows: np.ndarray) -> Any:
            passes.append(weight * len(rows))
            return method(backend, rows)

        return mock.patch.object(NumpyBackend, name, counted)

    with counting("forward_rows", 1), counting("linearize_rows", 2):
        start = time.process_time()
        value = call()
        return Cost(value, time.process_time() - start, sum(passes))


def beside_features(
    model: dimer.Model, dna: dimer.Dataset, epsilon: float = 0.2, database: Path | None = None
) -> tuple[dimer.Rules, dict[str, float]]:
    """The rules, and their cost over that of the same sequences' features."""
    options = {"epsilon": epsilon, "n_jobs": 1}
    dimer.rules(model, dna[:1], **options)
    features = cost_of(lambda: dimer.extract(model, dna, reference="example", **options))
    rules = cost_of(lambda: dimer.rules(model, dna, database=database, **options))
    ratios = {"time": rules.seconds / features.seconds, "passes": rules.passes / features.passes}
    return rules.value, {f"{name} ÷ feature's": ratio for name, ratio in ratios.items()}


def hand_built(count: int) -> pd.DataFrame:
    """A row for each case and logic. The sequences are simulated, with 200 bases each."""
    rows = []
    for case, (options, epsilon) in CASES.items():
        for name, logic in planted.LOGICS.items():
            dna, starts = planted.sequences(logic, count, 200, seed=7)
            rules, costs = beside_features(planted.network(logic, 200, **options), dna, epsilon)
            verdicts = pd.DataFrame(planted.verdicts(rules, logic, starts)).mean()
            shares = {
                "true sets": verdicts["sets"],
                "repressor found": verdicts["repressors"] if "R" in logic.planted else np.nan,
                "complete": verdicts["complete"],
            }
            rows.append({"net": case, "logic": name, **shares, **costs})
    return pd.DataFrame(rows)


def twelve_parts(count: int) -> Iterator[dict[str, Any]]:
    """Random rules among 12 parts, against all 4,096 subsets."""
    random = np.random.default_rng(0)
    for size in range(1, 5):
        trials = []
        equal = []
        for _ in range(count):
            sets = [random.choice(12, random.integers(1, 7), replace=False) for _ in range(size)]
            found = least_sets(12, any_of(sets))
            trials.append(found.trials / 2**12)
            equal.append(found.complete and found.sets == brute_force(12, any_of(sets)))
        shares = {"median share tried": np.median(trials), "greatest share tried": max(trials)}
        yield {"sets": size, "equal to brute force": np.mean(equal), **shares}


def deeplift(data: Path, count: int) -> tuple[dict[str, Any], pd.DataFrame]:
    """The test sequences that the published net's first task, GATA with TAL1, calls positive."""
    table = pd.read_table(data / "sequences/deeplift_sequences.simdata.gz", index_col=0)
    table = table.loc[pd.read_table(data / "sequences/deeplift_test_ids.txt.gz", header=None)[0]]
    stem = data / "models/dna_k21_deeplift"
    model = dimer.load_model(f"{stem}.h5", architecture=f"{stem}.json").readout(0)
    dna = genomics.read_sequences(table["sequence"].tolist())
    positive = np.flatnonzero(model.predict(dna)[:, 0] > 0)[:count]
    rules, costs = beside_features(model, dna[positive], database=_jaspar(data))

    verdicts = []
    for row, example in zip(positive, rules.summary["example"], strict=True):
        parts = rules.parts[(rules.parts["example"] == example) & (rules.parts["part"] != "rest")]
        sets = rules.sets["parts"][rules.sets["example"] == example]
        is_planted = {factor: np.zeros(len(parts), bool) for factor in _CORES}
        text = str(table["embeddings"].iloc[row])
        for start, factor, site in re.findall(r"pos-(\d+)_([A-Z0-9]+)_\w+-(\w+)", text):
            middle = int(start) + len(site) / 2
            is_planted[factor] |= (parts["from"] < middle) & (middle < parts["to"])
        # The random background has sites too, and the net cannot tell those from planted ones.
        is_site = [
            is_planted[name] | parts["pattern"].str.contains(_CORES[name]) for name in _CORES
        ]
        verdicts.append([_in_every_set(sets, parts, of) for of in (is_planted.values(), is_site)])
    shares = np.mean(verdicts, axis=0)
    figures = {"planted GATA and TAL1 in every set": shares[0], "planted or by chance": shares[1]}
    return _described("deeplift, first task", rules) | costs | figures, rules.partners().head(3)


def _in_every_set(sets: pd.Series, parts: pd.DataFrame, kinds: Iterable[Any]) -> bool:
    """Whether there are sets, and each has a part of each kind, which is a mask of the parts."""
    holds = [parts["part"][kind].isin(names).any() for kind in kinds for names in sets]
    return bool(holds) and all(holds)


def deepstarr(data: Path, count: int) -> tuple[dict[str, Any], pd.DataFrame]:
    enhancers = genomics.read_sequences(data / "sequence_models/deepstarr.enhancers.fa")[:count]
    model = published.deepstarr(data).readout("Dense_Dev")
    rules, costs = beside_features(model, enhancers, database=_jaspar(data))
    return _described("DeepSTARR", rules) | costs, rules.summary[["example", "rule", "opposed_by"]]


def _jaspar(data: Path) -> Path:
    return data / "motifs/JASPAR2026_CORE_vertebrates.meme"


def _described(name: str, rules: dimer.Rules) -> dict[str, Any]:
    count = len(rules.summary)
    return {
        "net": name,
        "sequences": count,
        "parts each": len(rules.parts) / count,
        "sets each": len(rules.sets) / count,
        "complete": rules.summary["complete"].mean(),
        "need the rest": (rules.parts["part"] == "rest").sum() / count,
    }


def run(data: Path | None, quick: bool) -> dict[str, pd.DataFrame]:
    each = hand_built(5 if quick else 30)
    tables = {
        f"Rules of hand-built nets, by {key}": each.groupby(key, sort=False).mean(numeric_only=True)
        for key in ("logic", "net")
    }
    tables["Rules among twelve parts"] = pd.DataFrame(twelve_parts(10 if quick else 100))
    if data is not None:
        of_deeplift, partners = deeplift(data, 30 if quick else 1000)
        of_deepstarr, enhancers = deepstarr(data, 2 if quick else 10)
        tables["Rules of published nets"] = pd.DataFrame([of_deeplift, of_deepstarr])
        tables["Partners in the deeplift net"] = partners.drop(columns="label")
        tables["Rules of DeepSTARR's enhancers"] = enhancers
    return tables
