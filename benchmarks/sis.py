"""Sufficient Input Subsets, after Carter, Mueller, Jain and Gifford (AISTATS 2019).

Backward selection masks, again and again, the input whose loss leaves the label most probable. The
subset is then the fewest of the last inputs to go that meet the bound, so one selection serves
every ε. To be fair to it: all candidates of a step are one float32 batch on all cores, inputs that
equal the mask are never tried, and only the first subset is sought.

As published, SIS only calls the network. Given the weights of a first dense layer, it can subtract
one input's share from that layer's outputs instead. That form, which is ours, is timed too.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np

import dimer
from benchmarks.measures import geometric_mean, in_turns, log_odds, shortest_prefixes
from dimer.network.engine.threads import allowed_cores, one_blas_thread


def backward_selection(
    model: dimer.Model, label: int, reference: np.ndarray, with_weights: bool = False
) -> np.ndarray:
    """The inputs that are not zero, from the last to be masked to the first."""
    current = reference.astype(np.float32)
    remaining, order = np.flatnonzero(current), []
    if with_weights:
        layer, model = model.split
        shares = current[:, None] * layer.weights["kernel"].astype(np.float32)
        total = shares.sum(axis=0) + layer.weights["bias"].astype(np.float32)
    while len(remaining):
        if with_weights:
            candidates = total - shares[remaining]
        else:
            candidates = np.tile(current, (len(remaining), 1))
            candidates[np.arange(len(remaining)), remaining] = 0
        best = log_odds(model.forward(candidates), label).argmax()
        total = candidates[best]
        current[remaining[best]] = 0
        order.append(remaining[best])
        remaining = np.delete(remaining, best)
    return np.array(order[::-1])


def prefix_sizes(
    model: dimer.Model, label: int, reference: np.ndarray, order: np.ndarray, epsilons: np.ndarray
) -> np.ndarray:
    """The area and the pixels (2, ε) of the shortest sufficient prefix of `order`, against zero."""
    zero = np.zeros((1, len(reference)))
    counts = shortest_prefixes(model, label, reference, zero, order[:, None], epsilons)
    return np.stack([np.r_[0, np.abs(reference[order]).cumsum()][counts], counts])


def subset_sizes(
    model: dimer.Model,
    labels: np.ndarray,
    references: np.ndarray,
    epsilons: np.ndarray,
    with_weights: bool = False,
    threads: int | None = None,
) -> np.ndarray:
    """The area and the pixels of each flat reference's subset at each ε; shape (2, features)."""

    def one(label: int, reference: np.ndarray) -> np.ndarray:
        order = backward_selection(model, label, reference, with_weights)
        return prefix_sizes(model, label, reference, order, epsilons)

    # A dense net's batches are too small for the engine to share out, so references are.
    with ThreadPoolExecutor(threads or allowed_cores()) as pool, one_blas_thread():
        return np.hstack(list(pool.map(one, labels, references)))


def contest(
    model: dimer.Model, extract: Callable[..., dimer.Result], subsets: Callable[..., np.ndarray]
) -> tuple[dict, dict]:
    """dimer's default against SIS by area; and like for like, with whole gates, by pixels."""
    whole = dimer.Gates(cost="count", whole=True)
    calls = [lambda: extract().summary, lambda: extract(gates=whole).summary.area.to_numpy()]
    summary, pixels = (call() for call in calls)  # Both sides are timed with their code loaded.
    # Calls this short can lose more to Python's lock than a second thread gains.
    threads = (1, None) if model.split else ()
    calls += [subsets, *(partial(subsets, with_weights=True, threads=n) for n in threads)]
    (seconds, whole_seconds, sis_seconds, *shorter), (_, _, (areas, counts), *_) = in_turns(calls)
    found = summary.area.to_numpy() > 0
    ratios = (areas / summary.area)[found]
    by_area = {
        "dimer, s": seconds,
        "SIS, s": sis_seconds,
        "times faster": sis_seconds / seconds,
        "than SIS given the weights": min(shorter, default=np.nan) / seconds,
        "SIS's area over dimer's": geometric_mean(ratios),
        "SIS smaller in, %": 100 * np.mean(ratios < 1),
        "SIS's pixels over dimer's": geometric_mean((counts / summary.n_features)[found]),
    }
    by_pixels = {
        "times faster": sis_seconds / whole_seconds,
        "SIS's pixels over dimer's": geometric_mean(counts[found] / pixels[found]),
        "SIS has fewer in, %": 100 * np.mean(counts[found] < pixels[found]),
        "dimer has fewer in, %": 100 * np.mean(counts[found] > pixels[found]),
    }
    return by_area, by_pixels
