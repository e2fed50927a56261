"""Networks of DNA that are built by hand around a known rule, and sequences with planted sites."""

import re
from collections.abc import Callable
from itertools import combinations
from typing import NamedTuple

import numpy as np

import dimer

WORDS = {"A": "AGATAAGC", "B": "CAGCTGTT", "C": "TGACTCAG", "D": "CCACGTGG", "R": "GGTTTCCA"}


class Logic(NamedTuple):
    """A net's output from whether it sees each word, and the sites that its sequences have."""

    # Takes `times`, `most` and `add`, which work on layers and numbers, and each word's presence.
    output: Callable
    planted: str

    def of(self, present):
        """The output on paper, with these planted sites."""
        words = {word: float(word in present) for word in WORDS}
        return self.output(_times, max, _add, words)


def _times(*factors):
    return float(np.prod(factors))


def _add(*terms):
    return sum(terms)


LOGICS = {
    "and": Logic(lambda times, most, add, w: times(w["A"], w["B"]), "AB"),
    "or": Logic(lambda times, most, add, w: most(w["A"], w["B"]), "AB"),
    "and of three": Logic(lambda times, most, add, w: times(w["A"], w["B"], w["C"]), "ABC"),
    "nested": Logic(lambda times, most, add, w: times(w["A"], most(w["B"], w["C"])), "ABC"),
    "or of ands": Logic(
        lambda times, most, add, w: most(times(w["A"], w["B"]), times(w["C"], w["D"])), "ABCD"
    ),
    "spare copy": Logic(lambda times, most, add, w: times(w["A"], w["B"]), "ABB"),
    "many copies": Logic(lambda times, most, add, w: times(w["A"], w["B"]), "AABBBB"),
    "repressor": Logic(
        lambda times, most, add, w: times(w["A"], w["B"], add(times(w["R"], -0.4), 1.0)), "ABR"
    ),
    "all at once": Logic(
        lambda times, most, add, w: times(
            w["A"], most(w["B"], w["C"]), add(times(w["R"], -0.4), 1.0)
        ),
        "AABCR",
    ),
}


def network(logic, length=120, *, classifier=False, weak=0.0):
    """The logic as a net. A word with one wrong base is present by the share `weak`."""
    build = dimer.network.Builder((length, 4))
    words = {}
    for name, word in WORDS.items():
        kernel = dimer.genomics.read_sequences([word]).X[0][..., None] * (1 - weak)
        match = build.conv("input", kernel, [1 - len(word) * (1 - weak)])
        words[name] = build.reduce(build.activation(match, "relu"), "max", [0])

    def merging(operation):
        return lambda *layers: build.merge(operation, layers)

    output = logic.output(merging("multiply"), merging("maximum"), merging("add"), words)
    if not classifier:
        return dimer.Model(build.graph(build.dense(output, [[3.0]], [1.0])))
    logits = build.dense(output, [[0.0, 14.0]], [0.0, -5.0])
    return dimer.Model(build.graph(logits), classes=["silent", "active"])


def sequences(logic, count, length=120, *, gap=5, seed=0):
    """Random sequences with the logic's sites at least `gap` apart, and each one's starts."""
    rng = np.random.default_rng(seed)
    width = len(WORDS["A"])
    texts = []
    starts = []
    while len(texts) < count:
        places = rng.integers(0, length - width + 1, len(logic.planted))
        if np.diff(np.sort(places)).min() < width + gap:
            continue
        letters = rng.choice(list("ACGT"), length)
        for name, place in zip(logic.planted, places, strict=True):
            letters[place : place + width] = list(WORDS[name])
        text = "".join(letters)
        counts = {name: len(re.findall(f"(?={word})", text)) for name, word in WORDS.items()}
        if all(count == logic.planted.count(name) for name, count in counts.items()):
            texts.append(text)
            starts.append(places)
    return dimer.genomics.read_sequences(texts), np.array(starts)


def true_sets(logic):
    """The least sets of planted sites that reach the whole sequence's output, by brute force."""
    sites = range(len(logic.planted))
    least = []
    for subset in (set(s) for size in sites for s in combinations(sites, size + 1)):
        reaches = logic.of([logic.planted[site] for site in subset]) >= logic.of(logic.planted)
        if reaches and not any(other <= subset for other in least):
            least.append(frozenset(subset))
    return set(least)


class Verdict(NamedTuple):
    """Whether a sequence's rule is the planted one."""

    sets: bool
    repressors: bool
    complete: bool


def verdicts(rules, logic, starts):
    """Each part counts as the planted site that holds its middle, or as a false one."""
    width = len(WORDS["A"])
    repressors = {site for site, word in enumerate(logic.planted) if word == "R"}
    for row, places in zip(rules.summary.itertuples(), starts, strict=True):
        parts = rules.parts[rules.parts["example"] == row.example]
        site = {}
        for name, middle in zip(parts["part"], (parts["from"] + parts["to"]) / 2, strict=True):
            holders = np.flatnonzero((places < middle) & (middle < places + width))
            site[name] = int(holders[0]) if len(holders) else name
        sets = rules.sets[rules.sets["example"] == row.example]["parts"]
        found = {frozenset(site[name] for name in names) for names in sets}
        lowering = {site[name] for name in parts["part"][parts["loss"] < -1e-9]}
        is_true = found == true_sets(logic) and len(sets) == len(found)
        yield Verdict(is_true, lowering == repressors, row.complete)
