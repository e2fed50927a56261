"""A 20-point sweep of label averages, against SIS and Captum's rankings."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import dimer
from benchmarks import rankings, sis
from benchmarks.measures import geometric_mean, timed
from benchmarks.subjects_digits import dense_case, published_case
from benchmarks.twins import torch_twin

EPSILONS = np.geomspace(1e-3, 0.5, 20)
DENSE = [((3, 5), (16,)), ((7, 9), (128, 64)), ((2, 8), (512, 256)), (None, (128, 64))]
PUBLISHED_DENSE = ["mnist_k3_mlp_logits.h5", "mnist_tf213_mlp_sigmoid.keras"]
PUBLISHED_CONVOLUTIONAL = [
    "mnist_tf1_zeropad.h5",
    "mnist_k3_cnn.keras",
    "mnist_k21_chfirst_misnamed.weights.h5",
    "mnist_tf28_bn_depthwise.h5",
]


def run(data: Path | None, quick: bool) -> dict[str, pd.DataFrame]:
    cases = [(*dense_case(data, *net), None) for net in DENSE[: 2 if quick else None]]
    if data is not None:
        files = PUBLISHED_CONVOLUTIONAL[:1] if quick else PUBLISHED_DENSE + PUBLISHED_CONVOLUTIONAL
        # SIS takes up to a minute a label on these, so two labels stand for the ten.
        cases += [(*published_case(data, file), [2, 6]) for file in files]
    speed, whole, area = zip(*(_compare(*case) for case in cases), strict=True)
    return {
        "Label averages against SIS": pd.DataFrame(speed),
        "Label averages against SIS, with whole gates": pd.DataFrame(whole),
        "Area that attribution rankings need, over dimer's": pd.DataFrame(area),
        "Effort": pd.DataFrame([_effort(*case) for case in cases[1 :: 1 if quick else 3]]),
    }


def _effort(name: str, model: dimer.Model, digits: dimer.Dataset, labels: list[int] | None) -> dict:
    options = {"epsilon": EPSILONS, "labels": labels, "progress": False}
    (seconds, usual), (longer, better) = (
        timed(lambda e=effort: dimer.extract(model, digits, effort=e, **options).summary.area)
        for effort in (1, 10)
    )
    saved = 1 - geometric_mean((better / usual).dropna())
    return {
        "network": name,
        "times as long at effort=10": longer / seconds,
        "area saved, %": 100 * saved,
    }


def _compare(
    name: str, model: dimer.Model, digits: dimer.Dataset, labels: list[int] | None
) -> tuple[dict, dict, dict]:
    sweep = partial(dimer.extract, model, digits, epsilon=EPSILONS, labels=labels, progress=False)
    result = sweep()
    ours = result.summary.area.to_numpy().reshape(len(result.labels), -1)
    numbers, found = np.array([model.class_index(label) for label in result.labels]), ours > 0

    def subsets(**options: Any) -> np.ndarray:
        means = np.array([digits.X[digits.y == label].mean(axis=0) for label in result.labels])
        return sis.subset_sizes(model, numbers, means, EPSILONS, **options)

    by_area, by_pixels = sis.contest(model, sweep, subsets)
    ranked = [_ranked_areas(model, n, result.reference(model.classes[n])) for n in numbers]
    table = {method: np.array([areas[method] for areas in ranked]) for method in ranked[0]}
    ratios = {method: geometric_mean(areas[found] / ours[found]) for method, areas in table.items()}
    named = {"network": name}
    return named | {"labels": len(numbers)} | by_area, named | by_pixels, named | ratios


def _ranked_areas(model: dimer.Model, label: int, mean: np.ndarray) -> dict[str, np.ndarray]:
    """Each method's area at each ε. The peer gets the better of its two targets at every point."""
    twin, live = torch_twin(model), np.flatnonzero(mean)
    zero = np.zeros((1, len(mean)))
    scores = {m: rankings.attributions(twin, m, label, mean, zero) for m in rankings.METHODS}

    def least(options: list[np.ndarray]) -> np.ndarray:
        orders = (live[np.argsort(-score[live])] for score in options)
        return np.min(
            [sis.prefix_sizes(model, label, mean, o, EPSILONS)[0] for o in orders], axis=0
        )

    areas = {method: least(options) for method, options in scores.items()}
    per_area = [score / np.where(mean > 0, mean, 1) for each in scores.values() for score in each]
    best = np.min(list(areas.values()), axis=0)
    return areas | {
        "the better of both": best,
        "best, re-ranked by score per area": least(per_area),
    }
