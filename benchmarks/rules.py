"""Rules of sequences: whether they are the true ones, and what they cost beside a feature."""

import re
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import numpy as np
import pandas as pd

import dimer
from benchmarks import published
from dimer import genomics
from dimer.logic.enumeration import as_matrix
from dimer.network.backend import NumpyBackend
from tests import variant_cases
from tests.logic import planted
from tests.logic.test_enumeration import any_of, brute_force

# Each hand-built logic is tried in these nets: their options, and then the slack.
NETS = [({}, 0.2), ({"classifier": True}, 0.2), ({"weak": 0.25}, 0.1)]
SEED = 2027
_CORES = {"GATA": "GATAA", "TAL1": "CAG[AG]TG"}

# A row for each sequence, in the columns of the benchmark's table.
Trials = pd.DataFrame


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
    model: dimer.Model, dna: dimer.Dataset, epsilon: float = 0.2
) -> tuple[dimer.Rules, Trials]:
    """The rules, and their cost over that of the same sequences' features."""
    options = {"epsilon": epsilon, "n_jobs": 1}
    dimer.rules(model, dna[:1], **options)
    features = cost_of(lambda: dimer.extract(model, dna, reference="example", **options))
    rules = cost_of(lambda: dimer.rules(model, dna, **options))
    columns = {
        "complete": rules.value.summary["complete"],
        "time ÷ feature's": rules.seconds / features.seconds,
        "passes ÷ feature's": rules.passes / features.passes,
    }
    return rules.value, pd.DataFrame(columns)


def hand_built(logic: planted.Logic, count: int) -> Iterator[Trials]:
    """Simulated sequences of 200 bases. Both the sets and the repressors must be the true ones."""
    for number, (options, epsilon) in enumerate(NETS):
        dna, starts = planted.sequences(logic, count, 200, seed=SEED + number)
        rules, trials = beside_features(planted.network(logic, 200, **options), dna, epsilon)
        verdicts = planted.verdicts(rules, logic, starts)
        yield trials.assign(right=[verdict.sets and verdict.repressors for verdict in verdicts])


def variants(count: int) -> Iterator[Trials]:
    """Simulated SNPs and indels. The one set must be the site and its partner."""
    for number, response in enumerate(variant_cases.RESPONSES):
        kinds = np.resize(variant_cases.KINDS, count)
        with tempfile.TemporaryDirectory() as folder:
            case = variant_cases.planted(Path(folder), kinds, 200, SEED + number)
            rules, trials = beside_features(variant_cases.enhancer(200, response), case.variants)
        right = []
        for row, (sets, parts) in enumerate(_by_sequence(rules)):
            used = parts[parts["part"].isin(sets.explode())]
            masks = as_matrix(map(range, used["from"], used["to"]), 200)
            words = np.array([case.site[row], case.partner[row], case.bystander[row]])
            touched = sorted((masks @ words.T).tolist())
            right.append(len(sets) == 1 and touched == [[False, True, False], [True, False, False]])
        yield trials.assign(right=right)


def twelve_parts(count: int) -> Iterator[Trials]:
    """Nets of one to four random sets among 12 bases, against all 4,096 subsets."""
    random = np.random.default_rng(SEED)
    dna = genomics.read_sequences(["ACGT" * 3])
    for size in np.resize([1, 2, 3, 4], count):
        sets = [random.choice(12, random.integers(1, 7), replace=False) for _ in range(size)]
        members = as_matrix(sets, 12).T.astype(float)
        build = dimer.network.Builder((12, 4))
        lacking = build.dense(build.flatten("input"), members.repeat(4, 0), 1 - members.sum(axis=0))
        model = dimer.Model(
            build.graph(build.reduce(build.activation(lacking, "relu"), "max", [0]))
        )
        cost = cost_of(partial(dimer.rules, model, dna, parts=1, baseline="zero"))
        truth = {tuple(f"{i}-{i + 1}" for i in parts) for parts in brute_force(12, any_of(sets))}
        columns = {
            "right": set(cost.value.sets["parts"]) == truth,
            "complete": cost.value.summary["complete"],
            "most subsets run": cost.passes / 2**12,
        }
        yield pd.DataFrame(columns)


def deeplift(data: Path, count: int) -> Trials:
    """Test sequences that the published net's first task, GATA with TAL1, calls positive."""
    table = pd.read_table(data / "sequences/deeplift_sequences.simdata.gz", index_col=0)
    table = table.loc[pd.read_table(data / "sequences/deeplift_test_ids.txt.gz", header=None)[0]]
    stem = data / "models/dna_k21_deeplift"
    model = dimer.load_model(f"{stem}.h5", architecture=f"{stem}.json").readout(0)
    dna = genomics.read_sequences(table["sequence"].tolist())
    positive = np.flatnonzero(model.predict(dna)[:, 0] > 0)[-count:]
    rules, trials = beside_features(model, dna[positive])

    right = []
    for row, (sets, parts) in zip(positive, _by_sequence(rules), strict=True):
        parts = parts[parts["part"] != "rest"]
        # The random background has sites too, and the net cannot tell those from planted ones.
        is_site = {factor: parts["pattern"].str.contains(core) for factor, core in _CORES.items()}
        text = str(table["embeddings"].iloc[row])
        for start, factor, site in re.findall(r"pos-(\d+)_([A-Z0-9]+)_\w+-(\w+)", text):
            middle = int(start) + len(site) / 2
            is_site[factor] |= (parts["from"] < middle) & (middle < parts["to"])
        holds = [parts["part"][of].isin(names).any() for of in is_site.values() for names in sets]
        right.append(bool(holds) and all(holds))
    return trials.assign(right=right)


def deepstarr(data: Path, count: int) -> Trials:
    """Real enhancers, whose true rules nobody knows."""
    enhancers = genomics.read_sequences(data / "sequence_models/deepstarr.enhancers.fa")[:count]
    return beside_features(published.deepstarr(data).readout("Dense_Dev"), enhancers)[1]


def _by_sequence(rules: dimer.Rules) -> Iterator[tuple[pd.Series, pd.DataFrame]]:
    """Each sequence's sets, and its rows of the table of parts."""
    for example in rules.summary["example"]:
        sets = rules.sets["parts"][rules.sets["example"] == example]
        yield sets, rules.parts[rules.parts["example"] == example]


def run(data: Path | None, quick: bool) -> dict[str, pd.DataFrame]:
    count = 5 if quick else 15
    cases = {name: pd.concat(hand_built(logic, count)) for name, logic in planted.LOGICS.items()}
    cases["variants"] = pd.concat(variants(count))
    cases["twelve parts"] = pd.concat(twelve_parts(8 if quick else 100))
    if data is not None:
        cases["deeplift"] = deeplift(data, 20 if quick else 150)
        cases["DeepSTARR"] = deepstarr(data, 2 if quick else 10)
    by_case = pd.concat(cases, names=["case"]).astype(float).groupby("case", sort=False)
    means = by_case.mean()
    table = pd.DataFrame(
        {
            "rules": by_case.size(),
            "right, %": 100 * means["right"],
            "complete, %": 100 * means["complete"],
            "time over a feature's": means["time ÷ feature's"],
            "passes over a feature's": means["passes ÷ feature's"],
            "most subsets run, %": 100 * by_case["most subsets run"].max(),
        }
    )
    return {"Rules of sequences": table.reset_index()}
