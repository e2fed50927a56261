"""tangermeme: its DeepSHAP as a peer, and its shuffles as an independent test of features."""

import warnings

import numpy as np
import torch
from tangermeme.deep_lift_shap import deep_lift_shap
from tangermeme.ersatz import dinucleotide_shuffle

from benchmarks.dna_subjects import Subject
from dimer.problem.targets import target_type
from dimer.search.sampled import confirm
from dimer.search.statistics import estimate

SHUFFLES, TEST_SHUFFLES = 20, 256
_SCREENED = 16


def deepshap(subject: Subject, count: int | None = None, batch: int = 32) -> np.ndarray:
    """Each base's score, (sequences, positions)."""
    options = {"n_shuffles": SHUFFLES, "batch_size": batch, "device": "cpu", "random_state": 0}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return deep_lift_shap(subject.module, subject.X[:count], **options).sum(dim=1).numpy()


def _run(subject: Subject, x: torch.Tensor) -> np.ndarray:
    with torch.no_grad():
        return torch.cat([subject.module(part) for part in x.split(16)])[:, 0].double().numpy()


def holds(subject: Subject, number: int, gate: np.ndarray, epsilon: float) -> tuple[bool, bool]:
    """Whether gates (positions,) meet the bound on new shuffles: within two errors, and outright.

    Nothing of dimer's takes part, except in rebuilding a Keras model from PyTorch's layers.
    """
    reference = subject.X[[number]]
    others = dinucleotide_shuffle(reference, n=TEST_SHUFFLES, random_state=12345)[0]
    full, kept = (
        _run(subject, x)
        for x in (reference, torch.where(torch.tensor(gate > 0), reference, others))
    )
    if subject.model.is_number:
        effect = full - _run(subject, others)
        spare = (kept - full + epsilon * effect) * np.sign(effect.mean())
    else:
        spare = np.logaddexp(0, -full) + epsilon - np.logaddexp(0, -kept)
    labelled = subject.model.is_number or np.mean(np.tanh(kept / 2)) > 0
    error = spare.std(ddof=1) / TEST_SHUFFLES**0.5
    return labelled and spare.mean() >= -2 * error, labelled and spare.mean() >= 0


def shortest_prefixes(
    subject: Subject, number: int, score: np.ndarray, baselines: np.ndarray, epsilon: float
) -> tuple[int, int]:
    """The fewest top-ranked bases that pass dimer's confirmation, and that do so with no margin.

    `baselines` (P, 4, positions) are the shuffles that confirmed dimer's feature. Every length is
    tried up to 60, and then one in each 3%.
    """
    reference, others = subject.X[[number]], torch.tensor(baselines, dtype=torch.float32)

    def outputs(x: torch.Tensor) -> np.ndarray:
        values = _run(subject, x)[None, :, None]
        return values if subject.model.is_number else values * [0, 1]

    count, task, slack = len(others), np.zeros(1, int), np.array([epsilon])
    kind = target_type("sufficient", subject.model.is_number)
    ends = outputs(reference), outputs(others)
    target = kind(task + 1, np.full(count, 1 / count), np.ones(count, bool), *ends)
    screened = target.on_pairs(np.arange(_SCREENED))
    sign = np.sign(ends[0].mean() - ends[1].mean()) if subject.model.is_number else 1
    rank, bare, length = torch.tensor(np.argsort(np.argsort(-sign * score))), len(score), 1
    while length < len(score):
        x = torch.where(rank < length, reference, others)
        # Most prefixes are so far short that a few shuffles show it.
        mean, error, _ = estimate(
            screened.surplus(task, outputs(x[:_SCREENED]), slack), screened.weight
        )
        if (mean + 3 * error).min() >= 0:
            tried = outputs(x)
            if (target.surplus(task, tried, slack).mean(axis=2) >= 0).all():
                bare = min(bare, length)
            if confirm.spare(target, task, tried, epsilon)[0] >= 0:
                break
        length += max(1, length // 30)
    return min(length, len(score)), bare
