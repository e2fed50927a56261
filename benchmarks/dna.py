"""Features of DNA: whether they hold, their size and cost beside DeepSHAP, and necessary sites."""

from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd

import dimer
from benchmarks import dna_peer, dna_subjects, same_test, subjects_trained
from benchmarks.dna_subjects import Subject
from benchmarks.measures import geometric_mean, in_turns, timed
from dimer import genomics
from dimer.network.backend import NumpyBackend, TorchBackend

EPSILON = 0.1
MOTIF, E_BOX = "GTCACGTGAC", "CACGTG"
_OPTIONS = {"epsilon": EPSILON, "reference": "example", "progress": False, "n_jobs": 1}


def run(data: Path | None, quick: bool) -> dict[str, pd.DataFrame]:
    tables = {}
    if data is not None:
        few, many = (2, 10) if quick else (10, 100)
        small = [dna_subjects.ctcf(data, many), dna_subjects.usf1(data, many)]
        subjects = [*small, dna_subjects.deepstarr(data, few), dna_subjects.bpnet(data, few)]
        compared, held = map(pd.DataFrame, zip(*map(_compared, subjects), strict=True))
        tables = {
            "Features of DNA against DeepSHAP": compared,
            "DNA features on shuffles that tangermeme made": held,
            "BPNet through PyTorch: work and transfers": _on_a_device(subjects[-1]),
        }
    return tables | {"Sequences with two sites": _two_sites(data, 10 if quick else 100)}


def _extract(model: dimer.Model, sequences: dimer.Dataset, **options: Any) -> dimer.Result:
    return dimer.extract(model, sequences, **_OPTIONS | options)


def _bases_first(result: dimer.Result, values: np.ndarray) -> np.ndarray:
    return values if next(iter(result.axes)) == "base" else values.mT


def _gates(result: dimer.Result) -> np.ndarray:
    """Each example's gates, (examples, positions)."""
    gates = np.array([result.gate(example=each) for each in result.summary.example])
    return _bases_first(result, gates)[:, 0]


@contextmanager
def _counted() -> Iterator[Counter]:
    """Count the inputs that the network is given, and the arrays that cross to or from it."""
    counts: Counter = Counter()

    def counting(backend: type, name: str, key: str) -> Any:
        method = getattr(backend, name)

        def call(self: Any, x: Any) -> Any:
            counts[key] += 1 if key in ("put", "get") else len(x)
            return method(self, x)

        return patch.object(backend, name, call)

    keys = {"forward_rows": "forward", "linearize_rows": "gradient"}
    keys |= {"to_device": "put", "to_host": "get"}
    with ExitStack() as patches:
        for backend in (NumpyBackend, TorchBackend):
            for name, key in keys.items():
                patches.enter_context(counting(backend, name, key))
        yield counts


def _compared(subject: Subject) -> tuple[dict, dict]:
    """One network's row in each of the first two tables."""
    with _counted() as counts:
        other = _extract(subject.model, subject.sequences, seed=1)
    # The first call compiles tangermeme's shuffle. Then it gets the best of its batch sizes.
    dna_peer.deepshap(subject, 1)
    few = max(1, len(subject.sequences) // 10)
    batch = min(
        (4, 10, 32, 200), key=lambda n: timed(lambda: dna_peer.deepshap(subject, few, n), 0.5)[0]
    )
    calls = [
        lambda: _extract(subject.model, subject.sequences),
        lambda: dna_peer.deepshap(subject, None, batch),
        lambda: _extract(subject.model, subject.sequences, device="cpu"),
    ]
    (seconds, peer_seconds, by_torch), (result, scores, _) = in_turns(calls)

    count = len(scores)
    gates = _gates(result)
    others = _gates(other)
    found = np.flatnonzero(result.summary.status == "verified")
    held = np.array([dna_peer.holds(subject, n, gates[n], EPSILON) for n in found])
    peers = [_peer_sizes(subject, n, scores[n]) for n in found]
    shared = (gates * others)[found].sum(axis=1) / np.maximum(gates, others)[found].sum(axis=1)
    compared = {
        "network": subject.name,
        "sequences": len(found),
        "hold, %": 100 * held[:, 0].mean(),
        "dimer's bases": geometric_mean(gates[found].sum(axis=1)),
        "DeepSHAP's bases": geometric_mean([each.confirmed for each in peers]),
        "DeepSHAP's, with no margin": geometric_mean([each.on_average for each in peers]),
        "dimer, ms": 1e3 * seconds / count,
        "DeepSHAP's scores, ms": 1e3 * peer_seconds / count,
        "dimer's time over DeepSHAP's": seconds / peer_seconds,
    }
    details = {
        "network": subject.name,
        "hold outright, %": 100 * held[:, 1].mean(),
        "overlap of two seeds (Jaccard)": shared.mean(),
        "passes forward and back": counts["gradient"] / count,
        "forward only": counts["forward"] / count,
        'time over DeepSHAP, with device="cpu"': by_torch / peer_seconds,
    }
    return compared, details


def _peer_sizes(subject: Subject, number: int, score: np.ndarray) -> same_test.Sizes:
    """DeepSHAP's scores sum to the effect, so their sum says which end of the ranking counts."""
    sign = np.sign(score.sum()) if subject.model.is_number else 1
    order = np.argsort(-sign * score)
    return same_test.against(order, subject.model, subject.sequences[[number]], **_OPTIONS)


def _on_a_device(subject: Subject) -> pd.DataFrame:
    """The path that a GPU takes, on the processor, and with all sequences in one batch as there."""
    rows, sequences = [], subject.sequences[:4]
    for effort in (0.5, 1):
        with _counted() as counts, patch("dimer.api.extract._block_values", lambda *_: 2**30):
            _extract(subject.model, sequences, device="cpu", effort=effort)
        rows.append(
            {
                "effort": effort,
                "sequences in the batch": len(sequences),
                "passes forward and back, each": counts["gradient"] / len(sequences),
                "forward only, each": counts["forward"] / len(sequences),
                "copies to the device, in all": counts["put"],
                "copies back, in all": counts["get"],
            }
        )
    return pd.DataFrame(rows)


def _two_sites(data: Path | None, count: int) -> pd.DataFrame:
    random = np.random.default_rng(0)
    letters = random.choice(list("ACGT"), (count, 101))
    for row in letters:
        for start in (random.integers(1, 41), random.integers(51, 91)):
            row[start : start + len(MOTIF)] = list(MOTIF)
    network = dimer.train(genomics.simulate_sequences(motif=MOTIF))
    cases = [("simulated, two planted copies", network, "bound", map("".join, letters), MOTIF, 0)]
    if data is not None:
        peaks = subjects_trained.usf1_data(data)
        texts = map("".join, np.array(list("ACGT"))[peaks[peaks.y == 1].X.argmax(axis=2)])
        # USF1 also reads the two bases on each side of its core.
        cases += [
            ("USF1 peaks with two CACGTG", subjects_trained.usf1_model(data), 1, texts, E_BOX, 2)
        ]
    rows = []
    for name, model, label, texts, motif, flank in cases:
        twice = [text for text in texts if text.count(motif) == 2]
        starts = np.array([[text.index(motif), text.rindex(motif)] for text in twice])
        distance = np.arange(101) - starts[..., None]
        sites = (distance >= -flank) & (distance < len(motif) + flank)
        for question in ("necessary", "sufficient"):
            sequences = genomics.read_sequences(twice, [label] * len(twice))
            gates = np.nan_to_num(_gates(_extract(model, sequences, question=question)))
            rows.append(
                {
                    "sequences": name,
                    "n": len(twice),
                    "question": question,
                    "bases": gates.sum(axis=1).mean(),
                    "both sites hit, %": 100
                    * (sites * gates[:, None]).any(axis=2).all(axis=1).mean(),
                    "gates on the sites, %": 100 * gates[sites.any(axis=1)].sum() / gates.sum(),
                }
            )
    return pd.DataFrame(rows)
