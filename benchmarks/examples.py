"""A feature for each example against SIS, and cohort gates on unseen examples."""

from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import dimer
from benchmarks import sis, subjects_trained
from benchmarks.measures import geometric_mean, timed
from benchmarks.subjects_digits import dense_case, flat_digits, published_case

EPSILON = 0.1


def run(data: Path | None, quick: bool) -> dict[str, pd.DataFrame]:
    share = 4 if quick else 1
    cases = [(*dense_case(data, digits, (128, 64)), 1000 // share) for digits in ((7, 9), None)]
    if data is not None:
        cases.append((*published_case(data, "mnist_k3_mlp_logits.h5"), 400 // share))
        for file in ("mnist_tf1_zeropad.h5", "mnist_k3_cnn.keras"):
            cases.append((*published_case(data, file), 40 // share))
    by_area, by_pixels = zip(*(_compare(*case) for case in cases), strict=True)
    tables = {
        "Single examples against SIS": pd.DataFrame(by_area),
        "Single examples against SIS, with whole gates": pd.DataFrame(by_pixels),
        "Smooth gates": pd.DataFrame([_smooth(*case[:3], 32 // share) for case in cases[::3]]),
        "Cohort gates on unseen digits": pd.DataFrame(
            [_cohort(data, digits) for digits in ((4, 9), (3, 8), None)[: 1 if quick else None]]
        ),
    }
    if data is not None and not quick:
        tables["Every stomach gene"] = pd.DataFrame([_all_genes(data)])
    return tables


def _compare(name: str, model: dimer.Model, digits: dimer.Dataset, count: int) -> list[dict]:
    digits = digits[model.classify(digits) == digits.y][:count]
    options = {"epsilon": EPSILON, "reference": "example", "progress": False}
    numbers = np.array([model.class_index(label) for label in digits.y])
    rows = sis.contest(
        model,
        partial(dimer.extract, model, digits, **options),
        partial(sis.subset_sizes, model, numbers, digits.X, np.array([EPSILON])),
    )
    return [{"network": name, "examples": len(digits)} | row for row in rows]


def _smooth(name: str, model: dimer.Model, digits: dimer.Dataset, count: int) -> dict:
    """Smooth gates by default, against every step solved exactly by HiGHS."""
    images = dimer.Dataset(digits.X[:count].reshape(-1, 28, 28))
    options = {"epsilon": EPSILON, "reference": "example", "progress": False}

    def objectives(solver: str) -> np.ndarray:
        gates = dimer.Gates(smoothness=0.5)
        result = dimer.extract(model, images, gates=gates, solver=solver, **options)
        gate = np.array([result.gate(example=n) for n in range(count)])
        edges = sum(np.abs(np.diff(gate, axis=axis)).sum(axis=(1, 2)) for axis in (1, 2))
        average = images.X.sum(axis=(1, 2)) / np.count_nonzero(images.X, axis=(1, 2))
        return result.summary.area.to_numpy() + 0.5 * average * edges

    (seconds, ours), (longer, exact) = (timed(partial(objectives, s)) for s in ("auto", "highs"))
    return {
        "network": name,
        "ms each": 1e3 * seconds / count,
        "times faster": longer / seconds,
        "objective over HiGHS's": geometric_mean(ours[exact > 0] / exact[exact > 0]),
    }


def _cohort(data: Path | None, digits: tuple[int, ...] | None) -> dict:
    name, model, unseen = dense_case(data, digits, (128, 64))
    training = flat_digits(data, digits, "train")
    options = {"epsilon": EPSILON, "reference": "cohort", "progress": False}
    seconds, result = timed(lambda: dimer.extract(model, training, **options))
    table = result.evaluate(model, unseen).query("inputs == 'kept'")
    shares = 100 * table.groupby("gate")[["own_share", "other_share"]].mean()
    return {
        "network": name,
        "s a label": seconds / len(result.labels),
        "area kept, %": 100 * result.summary.area_fraction.mean(),
        "own keep the label, %": shares.own_share["feature"],
        "others gain it, %": shares.other_share["feature"],
        "random gate: own, %": shares.own_share["random"],
        "random gate: others, %": shares.other_share["random"],
    }


def _all_genes(data: Path) -> dict:
    model, genes = subjects_trained.stomach_model(data), subjects_trained.stomach_data(data)
    options = {"epsilon": EPSILON, "reference": "example", "progress": False}
    seconds, result = timed(lambda: dimer.extract(model, genes, **options))
    counts = result.summary.status.value_counts()
    median = result.summary.query("area > 0").n_features.median()
    return {"genes": len(genes), "s": seconds, "median bins kept of 300": median, **counts}
