"""How often each input is kept when the data, the starts or the model change."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from dimer.api.diagnosis import judged
from dimer.api.extract import default_mode, extract
from dimer.data.control import has_control
from dimer.data.dataset import Dataset
from dimer.data.stores.rows import subset
from dimer.errors import (
    DimerWarning,
    InputError,
    PathLike,
    check_choice,
    check_count,
    listing,
    warn,
)
from dimer.network import Model
from dimer.network.backend import backend_for, device_for
from dimer.problem.baselines.choices import is_paired
from dimer.problem.features import STATUSES
from dimer.problem.gates import Gates
from dimer.problem.intake import take_in
from dimer.problem.labels import labelled
from dimer.problem.target import Target
from dimer.progress import progress_bar
from dimer.result import tables
from dimer.result.result import Result


def stability(
    model: Model | Sequence[Model],
    X: Any,
    y: Any = None,
    *,
    over: str | None = None,
    n: int = 20,
    epsilon: Any = None,
    labels: Any = None,
    question: str | type[Target] = "sufficient",
    reference: str | None = None,
    baseline: Any = None,
    gates: Gates | None = None,
    method: str = "joint",
    solver: str = "auto",
    effort: float = 1.0,
    cohort_size: int | None = None,
    require_signal: bool = True,
    device: Any = None,
    batch_size: int | None = None,
    n_jobs: int | None = None,
    checkpoint: PathLike | None = None,
    progress: bool | None = None,
    seed: int = 0,
) -> pd.DataFrame:
    """Run `extract` many times, and count how often each input is kept.

    Parameters
    ----------
    model : Model, or list of models
    X, y
        As for `extract`.
    over : {"bootstrap", "starts", "models"}, optional
        What changes between runs: the examples, drawn again within each label; the seed of the
        search's random starts and of shuffles; or the model. By default the model if there are
        several, the starts for single examples, and else the examples.
    n : int
        The number of bootstrap samples or of seeds.
    epsilon : number or list, optional
        By default all runs use the first one's grid.
    labels, question, reference, baseline, gates, method, solver, effort, cohort_size
        As for `extract`. A bootstrap draws the control again too, and so its mean.
    require_signal, device, batch_size, n_jobs, checkpoint, progress, seed
        As for `extract`.

    Returns
    -------
    DataFrame
        One row for each feature and input that was ever kept, with its `frequency`, `mean_gate`
        and `mean_change` over the `n` runs. A run without a feature counts as a miss.

    Examples
    --------
    >>> import dimer
    >>> from sklearn.linear_model import LogisticRegression
    >>> digits = dimer.datasets.mnist([4, 9])
    >>> fitted = LogisticRegression().fit(digits.X.reshape(1000, -1), digits.y)
    >>> table = dimer.stability(dimer.from_sklearn(fitted), digits, epsilon=0.05, n=5)
    >>> float(table.frequency.max())
    1.0
    """
    listed = model if isinstance(model, list | tuple) else [model]
    if not listed:
        raise InputError("model is an empty list. Give a model, or two or more to compare.")
    models, data = take_in(listed, X, y)
    mode = reference or default_mode(models[0], data)
    over = _checked_over(over, len(models), mode)
    check_count("n", n, 2)
    check_count("seed", seed, 0)
    backends = [backend_for(each, device_for(each, device), batch_size) for each in models]

    # All runs must explain the same label, whatever each model makes of the example.
    grouped = labelled(backends[0], data, mode, labels=labels)
    random = np.random.default_rng(seed)
    results = []
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", DimerWarning)
        if require_signal:
            models = [judged(backend, data, mode) for backend in backends]
        runs = models if over == "models" else models * n
        for run, each in enumerate(progress_bar(progress, "runs", runs)):
            sample = grouped
            sample_baseline = baseline
            if over == "bootstrap":
                sample, sample_baseline = _redrawn(grouped, baseline, random)
            result = extract(
                each,
                sample,
                epsilon=epsilon,
                labels=labels,
                question=question,
                reference=mode,
                baseline=sample_baseline,
                gates=gates,
                method=method,
                solver=solver,
                effort=effort,
                cohort_size=cohort_size,
                require_signal=require_signal,
                device=device,
                batch_size=batch_size,
                n_jobs=n_jobs,
                checkpoint=checkpoint,
                progress=False,
                seed=seed + run if over == "starts" else seed,
            )
            epsilon = result.epsilons
            labels = result.labels
            results.append(result)
    _warn_once(results, caught)
    return tables.frequencies(results, by_label=False)


def _checked_over(over: str | None, models: int, mode: str) -> str:
    """What changes between the runs of so many models."""
    if not over:
        if models > 1:
            return "models"
        return "starts" if mode == "example" else "bootstrap"
    check_choice("over", over, ("bootstrap", "starts", "models"))
    if (over == "models") != (models > 1):
        raise InputError(
            f"over={over!r} got {models} models. Give a list of two or more for "
            '"models", and one model otherwise.'
        )
    if over == "bootstrap" and mode == "example":
        raise InputError('An example\'s feature has no sample to redraw. Use over="starts".')
    return over


def _redrawn(data: Dataset, baseline: Any, random: np.random.Generator) -> tuple[Dataset, Any]:
    """A bootstrap sample in which each label keeps its number of examples, and its baseline."""
    rows = np.arange(len(data))
    for own in pd.Series(rows).groupby(data.y, sort=False).indices.values():
        rows[own] = random.choice(own, len(own))
    if baseline is None and not has_control(data):
        # A control that a slice only remembers cannot be drawn again.
        baseline = data.control_mean
    paired = is_paired(baseline, data.axes, len(data))
    sample = Dataset(subset(data.X, rows), data.y, axes=data.axes, whole_mean=data.whole_mean)
    return sample, np.asarray(baseline)[rows] if paired else baseline


def _warn_once(results: Sequence[Result], caught: list[warnings.WarningMessage]) -> None:
    """One warning for all the runs: how many had no feature, and what they warned of."""
    ours = [str(w.message) for w in caught if issubclass(w.category, DimerWarning)]
    for other in caught:
        if not issubclass(other.category, DimerWarning):
            warnings.warn_explicit(other.message, other.category, other.filename, other.lineno)
    status = np.array([result.found.figures["status"] for result in results])
    missed = ~np.array([result.found.present for result in results])
    notes = ours[:1]
    unstable = missed.any(axis=0)
    if results[0].mode == "example":
        # A model gets the same examples wrong in every run, and that is no instability.
        unstable &= ~missed.all(axis=0)
    if unstable.any():
        why = listing(np.array(list(STATUSES))[np.unique(status[missed])])
        count = f"{missed.any(axis=1).sum()} of {len(results)} runs"
        notes.insert(0, f"In {count} a feature was missing ({why}), which counts as a miss.")
    if notes:
        warn(" ".join(notes))
