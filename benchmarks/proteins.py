"""ESM-2's log-probability of a masked residue: does the feature hold the residues that it binds?

The peer is greedy deletion. It shuffles away one residue at a time, each time the one that costs
least, and keeps the smallest of those sets that is still enough. Both are judged on new shuffles.
This needs the package transformers, which downloads the model.
"""

from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch

import dimer
from dimer.data.alphabets import AMINO_ACIDS

MODEL = "facebook/esm2_t6_8M_UR50D"
EPSILON = 0.2
# The shuffles on which the peer orders its deletions, those on which it stops, and the judge's.
ORDERING = 8
STOPPING = 64
JUDGING = 256


class Protein(NamedTuple):
    """A masked residue, and its partners at a metal or in a disulphide. Places count from 1."""

    name: str
    sequence: str
    masked: int
    partners: tuple[int, ...]


PROTEINS = [
    Protein("Zif268 finger 1", "MASEDLKPYACPVESCDRRFSRSDELTRHIRIHTGQKPAAGSE", 33, (11, 16, 29)),
    Protein("Sp1 finger 3", "KKFACPECPKRFMRSDHLSKHIKTHQNKK", 25, (5, 8, 21)),
    Protein("HIV-1 zinc knuckle", "VKCFNCGKEGHTARNCRAPRKKG", 16, (3, 6, 11)),
    Protein("factor IX EGF domain", "DGDQCESNPCLNGGSCKDDINSYECWCPFGFEGKNCEL", 36, (27,)),
    Protein("GATA1 finger 2", "GTQCTNCQTTTTTLWRRNASGDPVCNACGLYYKLHQ", 28, (4, 7, 25)),
]


class Masked(torch.nn.Module):
    """The log-probability of one token at one place, which is masked."""

    def __init__(self, language_model: Any, place: int, token: int, mask: int) -> None:
        super().__init__()
        self.language_model = language_model
        self.place = place
        self.token = token
        self.mask = mask

    def forward(self, ids: torch.Tensor) -> torch.Tensor:
        PASSES.append(len(ids))
        ids = ids.clone()
        ids[:, self.place] = self.mask
        return self.language_model(ids).logits[:, self.place].log_softmax(1)[:, self.token]


# The inputs of each call. dimer runs copies of the module, so the count is kept outside it.
PASSES: list[int] = []


class Shuffles:
    """Runs the module itself on some shuffles, with the kept residues put back."""

    def __init__(self, module: Masked, ids: np.ndarray, count: int, seed: int) -> None:
        self._module = module
        self._ids = ids
        self._shuffles = np.tile(ids, (count, 1))
        inner = self._shuffles[:, 1:-1]
        self._shuffles[:, 1:-1] = np.random.default_rng(seed).permuted(inner, axis=1)
        self._baseline = self.output(np.zeros(len(ids) - 2, bool))
        self._effect = self._mean(ids[None]) - self._baseline

    def _mean(self, ids: np.ndarray) -> float:
        with torch.no_grad():
            outputs = [self._module(part) for part in torch.from_numpy(ids).split(32)]
        return torch.cat(outputs).mean().item()

    def output(self, kept: np.ndarray) -> float:
        return self._mean(np.where(np.pad(kept, 1), self._ids, self._shuffles))

    def share(self, kept: np.ndarray) -> float:
        """The share of the whole sequence's effect that these residues keep."""
        return (self.output(kept) - self._baseline) / self._effect


def greedy_deletion(module: Masked, ids: np.ndarray) -> np.ndarray:
    """Whether each residue is kept."""
    ordering = Shuffles(module, ids, ORDERING, seed=1)
    places = np.arange(len(ids) - 2)
    sets = [places != module.place - 1]
    while sets[-1].sum() > 1:
        smaller = [sets[-1] & (places != place) for place in np.flatnonzero(sets[-1])]
        sets.append(max(smaller, key=ordering.output))
    stopping = Shuffles(module, ids, STOPPING, seed=2)
    return next(kept for kept in reversed(sets) if stopping.share(kept) >= 1 - EPSILON)


def by_dimer(module: Masked, tokenizer: Any, sequence: str) -> np.ndarray:
    """Whether each residue is kept."""
    model = dimer.from_torch(module, (len(sequence),), tokens=tokenizer)
    X = np.array(list(sequence))[None, :, None] == np.array(list(AMINO_ACIDS))
    result = dimer.extract(model, X, epsilon=EPSILON, n_jobs=1)
    return result.gate().max(axis=1) > 0


def rows_of(protein: Protein, language_model: Any, tokenizer: Any) -> list[dict[str, Any]]:
    ids = np.array(tokenizer(protein.sequence)["input_ids"])
    # After the start token, a residue's place from 1 is its token's from 0.
    module = Masked(language_model, protein.masked, ids[protein.masked], tokenizer.mask_token_id)
    judge = Shuffles(module, ids, JUDGING, seed=3)
    methods = {
        "dimer": lambda: by_dimer(module, tokenizer, protein.sequence),
        "greedy deletion": lambda: greedy_deletion(module, ids),
    }
    rows = []
    for method, find in methods.items():
        PASSES.clear()
        kept = find()
        passes = sum(PASSES)
        letters = np.where(kept, list(protein.sequence), ".")
        letters[protein.masked - 1] = "?"
        partners = kept[np.subtract(protein.partners, 1)]
        rows.append(
            {
                "protein": protein.name,
                "method": method,
                "residues": f"{kept.sum()} of {len(kept)}",
                "partners_kept": f"{partners.sum()} of {len(partners)}",
                "effect_kept": judge.share(kept),
                "passes": passes,
                "feature": f"`{''.join(letters)}`",
            }
        )
    return rows


def run(data: Path | None, quick: bool) -> dict[str, pd.DataFrame]:
    if find_spec("transformers") is None:
        return {}
    from transformers import AutoModelForMaskedLM, AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    language_model = AutoModelForMaskedLM.from_pretrained(MODEL).eval()
    rows = []
    for protein in PROTEINS[:1] if quick else PROTEINS:
        rows += rows_of(protein, language_model, tokenizer)
    return {"A masked residue in ESM-2": pd.DataFrame(rows)}
