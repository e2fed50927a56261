"""Tiles on an input as long as Enformer's: whether they are right, the passes, and the memory.

The simulated network needs a promoter in the middle and an enhancer anywhere. Each sequence has two
enhancers, so the right feature is the promoter's tile with either enhancer's.
"""

import cProfile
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
from dimer.problem.shuffling.stream import Stream

LENGTH = 196_608
TILE = 128
BATCH_SIZE = 4
# Each ε and effort, and the sequences that it is tried on.
CASES = [(0.1, 1.0), (0.2, 1.0), (0.2, 0.5)]
SEQUENCES = 3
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


def explain(seed: int, epsilon: float, effort: float) -> dict[str, object]:
    """Open the module and explain one sequence. A process of its own shows its peak memory."""
    sequence, (promoter, first, second) = planted(seed)
    module = Gene().eval()
    extract = dimer.extract
    at_start = _peak_megabytes()
    module(torch.tensor(sequence).repeat(BATCH_SIZE, 1, 1).requires_grad_()).sum().backward()
    bare = _peak_megabytes() - at_start

    CALLS.clear()
    with cProfile.Profile(time.process_time) as profile:
        model = dimer.from_torch(module, sequence.shape, native=False)
        result = extract(
            model,
            sequence[None],
            epsilon=epsilon,
            gates=dimer.Gates(tile=TILE),
            effort=effort,
            batch_size=BATCH_SIZE,
        )
    seconds = {entry.code: entry.totaltime for entry in profile.getstats()}
    found = set(result.features["tile"])
    return {
        "ε": epsilon,
        "effort": effort,
        "right": found in (promoter | first, promoter | second),
        "passes": sum(CALLS),
        "CPU_seconds": seconds[extract.__code__],
        "share_spent_shuffling": seconds[Stream.draw.__code__] / seconds[extract.__code__],
        "added_MB": _peak_megabytes() - at_start,
        "bare_batch_MB": bare,
    }


def _peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def run(data: Path | None, quick: bool) -> dict[str, pd.DataFrame]:
    cases = CASES[:1] if quick else CASES * SEQUENCES
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        rows = [pool.submit(explain, seed, *case).result() for seed, case in enumerate(cases)]
    by_case = pd.DataFrame(rows).groupby(["ε", "effort"], sort=False)
    table = by_case.max()
    table["right"] = by_case["right"].agg(lambda right: f"{right.sum()} of {len(right)}")
    return {"Tiles of 196,608 bases": table}
