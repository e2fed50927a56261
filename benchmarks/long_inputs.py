"""Tiles on an input as long as Enformer's: whether they are right, the passes, and the memory.

The simulated network needs a promoter in the middle and an enhancer anywhere. Each sequence has two
enhancers, so the right feature is the promoter's tile with either enhancer's.
"""

import resource
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from torch import nn

import dimer

LENGTH = 196_608
TILE = 128
PROMOTER = "GGGCGCTATAAAAGGC"
ENHANCERS = ("AGATAAGGCCAGCTGT", "TGACTCATGGAATTCC")
# The inputs in each call of the module. It lies outside, since dimer works on a copy of the module.
CALLS: list[int] = []


class Gene(nn.Module):
    """From (4, bases) to expression: the promoter's strength times the best enhancer's."""

    def __init__(self) -> None:
        super().__init__()
        words = dimer.genomics.read_sequences([PROMOTER, *ENHANCERS]).X
        self.scan = nn.Conv1d(4, 3, len(PROMOTER))
        self.scan.weight.data = 4 * torch.tensor(words, dtype=torch.float32).mT.contiguous()
        self.scan.bias.data.fill_(-4 * (len(PROMOTER) - 0.5))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        CALLS.append(len(x))
        sites = torch.sigmoid(self.scan(x))
        middle = x.shape[2] // 2
        promoter = sites[:, 0, middle - 1000 : middle + 1000].amax(1)
        enhancer = sites[:, 1:].amax((1, 2))
        return (10 * promoter * enhancer)[:, None]


def planted(seed: int) -> tuple[np.ndarray, list[set[int]]]:
    """A random sequence (4, bases) with the three sites, and the tiles that each touches."""
    random = np.random.default_rng(seed)
    sequence = np.eye(4, dtype=np.float32)[random.integers(4, size=LENGTH)]
    starts = [
        LENGTH // 2 + random.integers(-300, 300),
        random.integers(1000, 80_000),
        random.integers(110_000, 195_000),
    ]
    tiles = []
    words = dimer.genomics.read_sequences([PROMOTER, *ENHANCERS]).X
    for start, word in zip(starts, words, strict=True):
        sequence[start : start + len(word)] = word
        tiles.append({start // TILE, (start + len(word) - 1) // TILE})
    return np.ascontiguousarray(sequence.T), tiles


def explain(seed: int, batch_size: int | None, epsilon: float) -> dict[str, object]:
    """Open the module and explain one sequence. A process of its own shows its peak memory."""
    sequence, (promoter, first, second) = planted(seed)
    module = Gene().eval()
    at_start = _peak_megabytes()
    batch = torch.tensor(sequence).repeat(batch_size or 1, 1, 1).requires_grad_()
    module(batch).sum().backward()
    bare = _peak_megabytes() - at_start
    del batch

    CALLS.clear()
    clock = time.process_time()
    model = dimer.from_torch(module, sequence.shape, native=False)
    opening = sum(CALLS)
    CALLS.clear()
    gates = dimer.Gates(tile=TILE)
    result = dimer.extract(
        model, sequence[None], epsilon=epsilon, gates=gates, batch_size=batch_size
    )
    found = set(result.features["tile"])
    return {
        "epsilon": epsilon,
        "batch_size": batch_size or "–",
        "tiles": len(found),
        "right": found in (promoter | first, promoter | second),
        "passes_to_open": opening,
        "passes_in_all": opening + sum(CALLS),
        "largest_call": max(CALLS),
        "CPU_seconds": time.process_time() - clock,
        "added_MB": _peak_megabytes() - at_start,
        "bare_batch_MB": bare if batch_size else np.nan,
    }


def _peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def run(data: Path | None, quick: bool) -> dict[str, pd.DataFrame]:
    cases = (
        [(4, 0.1)] if quick else [(2, 0.1), (4, 0.1), (8, 0.1), (None, 0.1), (4, 0.2), (4, 0.05)]
    )
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        rows = [pool.submit(explain, seed, *case).result() for seed, case in enumerate(cases)]
    return {"Tiles of 196,608 bases": pd.DataFrame(rows)}
