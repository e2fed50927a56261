"""The clock and the bound that dimer and its peers are all held to."""

import time
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from scipy.special import logsumexp

import dimer

Value = TypeVar("Value")


def timed(call: Callable[[], Value], budget: float = 2.0) -> tuple[float, Value]:
    """The median seconds of up to 41 calls, as many as fit the budget, and the result."""
    times: list[float] = []
    while len(times) < 41 and sum(times) < budget:
        start = time.perf_counter()
        value = call()
        times.append(time.perf_counter() - start)
    return sorted(times)[(len(times) - 1) // 2], value


def in_turns(calls: list[Callable[[], Any]], budget: float = 20.0) -> tuple[np.ndarray, tuple]:
    """As `timed`, for calls that take turns, so that a busy spell of the machine slows them all."""
    rounds, start = [], time.perf_counter()
    while len(rounds) < 5 and time.perf_counter() - start < budget:
        seconds, values = zip(*(timed(call, 0.4) for call in calls), strict=True)
        rounds.append(seconds)
    return np.median(rounds, axis=0), values


def log_odds(logits: np.ndarray, label: int) -> np.ndarray:
    """The label's log-odds, which order inputs as its probability does but never saturate."""
    rivals = np.delete(logits, label, axis=-1)
    best = rivals.max(axis=-1, keepdims=True)
    return logits[..., label] - best[..., 0] - np.log(np.exp(rivals - best).sum(axis=-1))


def shortest_prefixes(
    model: dimer.Model,
    label: int,
    reference: np.ndarray,
    baselines: np.ndarray,
    ranking: np.ndarray,
    epsilons: np.ndarray,
) -> np.ndarray:
    """How many of the ranked groups of inputs (groups, members) meet dimer's bound at each ε."""
    rank = np.full(len(reference), -1)
    rank[ranking] = np.arange(len(ranking))[:, None]
    kept = rank < np.arange(len(ranking) + 1)[:, None, None]
    x = np.where(kept, reference, baselines).astype(np.float32)
    logits = model.forward(x.reshape(-1, x.shape[2])).reshape(*x.shape[:2], -1).astype(float)
    log_p = logits - logsumexp(logits, axis=2, keepdims=True)
    loss = -log_p[..., label].mean(axis=1)
    labelled = np.exp(log_p).mean(axis=1).argmax(axis=1) == label
    return (labelled & (loss <= loss[-1] + epsilons[:, None])).argmax(axis=1)


def geometric_mean(ratios: np.ndarray) -> float:
    return float(np.exp(np.log(ratios).mean()))
