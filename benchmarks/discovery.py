"""From a model to motifs and their sites, beside DeepSHAP followed by modisco-lite."""

import os
import re
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch

import dimer
from benchmarks.twins import torch_twin
from dimer import genomics
from dimer.genomics.sequences.databases import read_motifs
from dimer.genomics.sequences.scanning import likeness

EPSILON = 0.1
SIMULATED = ("MA0080.7 Spi1", "MA0148.5 FOXA1", "MA0506.3 Nrf1")
# The defaults of modisco's command line lose most sites of short sequences. The second setting
# found the most planted sites of the five that were tried.
MODISCO = {
    "defaults": {"sliding_window_size": 20, "flank_size": 5, "target_seqlet_fdr": 0.05},
    "tuned": {
        "sliding_window_size": 10,
        "flank_size": 3,
        "trim_to_window_size": 15,
        "initial_flank_to_add": 2,
        "min_passing_windows_frac": 0.15,
        "max_passing_windows_frac": 0.3,
    },
}
# A motif stands for a factor from this correlation on.
_SAME = 0.7


class Case(NamedTuple):
    name: str
    model: dimer.Model  # of one number
    data: dimer.Dataset
    matrices: dict[str, np.ndarray]
    planted: pd.DataFrame | None = None  # each site's factor, row and middle


class Motif(NamedTuple):
    matrix: np.ndarray  # (width, 4)
    row: np.ndarray
    first: np.ndarray  # the position of each site's first column
    step: np.ndarray  # −1 on the minus strand


def run(data: Path | None, quick: bool) -> dict[str, pd.DataFrame]:
    if data is None:
        return {}
    rows = [row for case in cases(data, 300 if quick else 2000) for row in compare(case)]
    return {"From a model to motifs": pd.DataFrame(rows)}


def cases(data: Path, count: int) -> Iterator[Case]:
    jaspar = read_motifs(data / "motifs/JASPAR2026_CORE_vertebrates.meme").matrices
    ctcf = genomics.read_sequences(data / "sequences/CTCF.100bp.fa.gz", negatives=1)
    yield _peaks("MA0139.2 CTCF", ctcf, jaspar, count)
    usf1 = pd.read_table(data / "sequences/USF1_AC.seq.gz")["seq"].tolist()
    yield _peaks("MA0093.4 USF1", genomics.read_sequences(usf1, negatives=1), jaspar, count)
    yield _simulated({name: jaspar[name] for name in SIMULATED}, count)
    yield _deeplift(data, count)


def _peaks(factor: str, data: dimer.Dataset, jaspar: dict, count: int) -> Case:
    """The default net, trained on up to 10,000 peaks and their shuffles, and other peaks."""
    pairs = np.random.default_rng(0).permutation(len(data) // 2)
    taught = pairs[count : count + 10_000]
    model = dimer.train(data[np.r_[taught, taught + len(pairs)]], progress=False)
    log_odds = model.readout({"peak": 1, "shuffled": -1})
    unseen = dimer.Dataset(data.X[pairs[:count]])
    return Case(f"{factor.split()[1]} peaks", log_odds, unseen, {factor: jaspar[factor]})


def _simulated(matrices: dict[str, np.ndarray], count: int) -> Case:
    """Each factor has a site in half of the sequences, and the net learns to count them."""
    random, total, length = np.random.default_rng(0), count + 10_000, 100
    letters, free, sites = (
        random.integers(0, 4, (total, length)),
        np.ones((total, length), bool),
        [],
    )
    for factor, matrix in matrices.items():
        for row in np.flatnonzero(random.random(total) < 0.5):
            site = (random.random((len(matrix), 1)) > matrix.cumsum(axis=1)[:, :3]).sum(axis=1)
            room = np.lib.stride_tricks.sliding_window_view(free[row], len(site)).all(axis=1)
            at = random.choice(np.flatnonzero(room)) + np.arange(len(site))
            letters[row, at], free[row, at] = site if random.random() < 0.5 else 3 - site[::-1], 0
            sites.append((factor, row, at.mean()))
    planted = pd.DataFrame(sites, columns=["factor", "row", "middle"])
    X = np.eye(4, dtype=np.float32)[letters]
    y = np.bincount(planted["row"], minlength=total) + random.normal(0, 0.1, total)
    model = dimer.train(X[count:], y[count:], progress=False)
    name = "simulated Spi1, FOXA1, Nrf1"
    return Case(name, model, dimer.Dataset(X[:count]), matrices, planted[planted["row"] < count])


def _deeplift(data: Path, count: int) -> Case:
    """A published net that looks for GATA with TAL1, in sequences with 1 to 3 sites of each."""
    table = pd.read_table(data / "sequences/deeplift_sequences.simdata.gz").query("task1 == 1")
    sites = [
        (factor, row, int(start) + (len(site) - 1) / 2, site)
        for row, text in enumerate(table["embeddings"][:count])
        for start, factor, site in re.findall(r"pos-(\d+)_([A-Z0-9]+)_\w+-(\w+)", text)
    ]
    planted = pd.DataFrame(sites, columns=["factor", "row", "middle", "site"])
    matrices = {
        factor: genomics.read_sequences(own.tolist()).X.mean(axis=0)
        for factor, own in planted.groupby("factor")["site"]
    }
    stem = data / "models/dna_k21_deeplift"
    model = dimer.load_model(f"{stem}.h5", architecture=f"{stem}.json").readout(0)
    sequences = genomics.read_sequences(table["sequence"].tolist()[:count])
    return Case("simulated GATA, TAL1", model, sequences, matrices, planted)


def compare(case: Case) -> Iterator[dict[str, Any]]:
    for name, effort in (("dimer", 1), ("dimer, effort=0.25", 0.25)):
        yield _row(case, name, *_cpu(partial(_dimer, case, effort)))
    seconds, scores = _cpu(partial(_deep_shap, case))
    # modisco-lite compiles its kernels on first use, which is not counted.
    _modisco(case.data.X[:200], scores[:200], MODISCO["tuned"])
    for name, options in MODISCO.items():
        more, found = _cpu(partial(_modisco, case.data.X, scores, options))
        yield _row(case, f"DeepSHAP, modisco ({name})", seconds + more, found)


def _cpu(call: Callable[[], Any]) -> tuple[float, Any]:
    """The processor time of a call, with that of the processes that it forks."""
    start, value = sum(os.times()[:4]), call()
    return sum(os.times()[:4]) - start, value


def _dimer(case: Case, effort: float) -> list[Motif]:
    options = {"epsilon": EPSILON, "effort": effort, "n_jobs": 1, "progress": False}
    found = genomics.motifs(dimer.extract(case.model, case.data, **options))
    motifs = []
    for name, sites in found.sites.groupby("motif", sort=False):
        matrix, step = found.matrices[name].to_numpy(), np.where(sites["strand"] == "-", -1, 1)
        # A site that hangs over an end of its sequence is listed without that part.
        low = np.where(sites["from"] == 0, sites["to"] - len(matrix), sites["from"])
        first = np.where(step < 0, low + len(matrix) - 1, low)
        motifs.append(Motif(matrix, sites["example"].to_numpy(), first, step))
    return motifs


class _BasesFirst(torch.nn.Module):
    def __init__(self, model: dimer.Model) -> None:
        super().__init__()
        self.twin = torch_twin(model)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.twin(x.transpose(1, 2).reshape(len(x), -1))


def _deep_shap(case: Case) -> np.ndarray:
    """Hypothetical contributions (n, positions, 4) against 20 shuffles, as modisco takes them."""
    from tangermeme.deep_lift_shap import deep_lift_shap

    X = torch.from_numpy(case.data.X).transpose(1, 2).contiguous()
    options = {"hypothetical": True, "device": "cpu", "batch_size": 160, "random_state": 0}
    return deep_lift_shap(_BasesFirst(case.model), X, **options).transpose(1, 2).numpy()


def _modisco(X: np.ndarray, scores: np.ndarray, options: dict[str, Any]) -> list[Motif]:
    from modiscolite.tfmodisco import TFMoDISco

    arrays = (np.ascontiguousarray(values, np.float32) for values in (X, scores))
    rising, falling = TFMoDISco(*arrays, n_leiden_runs=2, **options)
    motifs = []
    for pattern in [*(rising or ()), *(falling or ())]:
        sites = [
            (s.example_idx, *((s.end - 1, -1) if s.is_revcomp else (s.start, 1)))
            for s in pattern.seqlets
        ]
        motifs.append(Motif(pattern.sequence, *np.array(sites).T))
    return sorted(motifs, key=lambda motif: -len(motif.row))


def aligned(known: np.ndarray, matrix: np.ndarray) -> tuple[float, float]:
    """The best correlation over all of a known matrix's columns, and its middle in the other."""
    padded = np.pad(matrix, ((len(known), len(known)), (0, 0)), constant_values=0.25)
    _, offset, flipped = likeness(padded, known)
    known = known[::-1, ::-1] if flipped else known
    correlation = np.corrcoef(known.ravel(), padded[offset : offset + len(known)].ravel())[0, 1]
    return correlation, offset - len(known) + (len(known) - 1) / 2


def _row(case: Case, method: str, seconds: float, found: list[Motif]) -> dict[str, Any]:
    """A factor's correlation is its largest motif's. A site is right within 3 bases."""
    correlations, called = {}, [pd.DataFrame({"factor": [], "row": [], "at": []})]
    for motif in found:
        fits = {factor: aligned(known, motif.matrix) for factor, known in case.matrices.items()}
        factor = max(fits, key=fits.__getitem__)
        if fits[factor][0] >= _SAME:
            correlations.setdefault(factor, fits[factor][0])
            at = motif.first + motif.step * fits[factor][1]
            called.append(pd.DataFrame({"factor": factor, "row": motif.row, "at": at}))
    sites = pd.concat(called, ignore_index=True).astype({"factor": object, "row": int})
    precision = recall = np.nan
    if case.planted is not None:
        pairs = sites.reset_index(names="called").merge(case.planted.reset_index(names="planted"))
        pairs = pairs[(pairs["at"] - pairs["middle"]).abs() <= 3]
        precision = pairs["called"].nunique() / max(len(sites), 1)
        recall = pairs["planted"].nunique() / len(case.planted)
    return {
        "case": case.name,
        "method": method,
        "CPU seconds": seconds,
        "motifs": len(found),
        "correlation": min(correlations.get(factor, 0.0) for factor in case.matrices),
        "sites": len(sites),
        "precision": precision,
        "recall": recall,
    }
