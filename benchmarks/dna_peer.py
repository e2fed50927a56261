"""tangermeme: its DeepSHAP as a peer, and its shuffles as an independent test of features."""

import warnings

import numpy as np
import torch
from tangermeme.deep_lift_shap import deep_lift_shap
from tangermeme.ersatz import dinucleotide_shuffle

from benchmarks.dna_subjects import Subject

SHUFFLES = 20
TEST_SHUFFLES = 256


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
