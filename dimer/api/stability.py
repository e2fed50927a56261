"""How often each input is kept when the data, the starts or the model change."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from dimer.api.diagnosis import judged
from dimer.api.extract import default_mode, extract
from dimer.data.columns import with_columns
from dimer.data.control import has_control
from dimer.data.dataset import Dataset, as_dataset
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
from dimer.problem.baselines.choices import is_paired
from dimer.problem.features import STATUSES
from dimer.problem.gates import Gates
from dimer.problem.tasks import labelled, model_for
from dimer.progress import progress_bar
from dimer.result import Sweep, tables


def stability(
    model: Model | Sequence[Model],
    X: Any,
    y: Any = None,
    *,
    over: str | None = None,
    n: int = 20,
    epsilon: Any = None,
    labels: Any = None,
    question: str = "sufficient",
    reference: str | None = None,
    baseline: Any = None,
    gates: Gates | None = None,
    method: str = "joint",
    solver: str = "auto",
    effort: float = 1.0,
    cohort_size: int | None = None,
    require_signal: bool = True,
    device: Any = None,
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
    require_signal, device, n_jobs, checkpoint, progress, seed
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
    data = as_dataset(X, y, getattr(next(iter(listed), None), "input_axes", None))
    data = with_columns(data, *(getattr(each, "input_axes", None) for each in listed))
    models = [model_for(each, data.axes) for each in listed]
    for each in models:
        each.check_labels(data.y)
    if not models:
        raise InputError("model is an empty list. Give a model, or two or more to compare.")
    mode = reference or default_mode(models[0], data.y)
    over = over or ("models" if len(models) > 1 else "starts" if mode == "example" else "bootstrap")
    check_choice("over", over, ("bootstrap", "starts", "models"))
    check_count("n", n, 2)
    check_count("seed", seed, 0)
    if (over == "models") != (len(models) > 1):
        raise InputError(
            f"over={over!r} got {len(models)} models. Give a list of two or more for "
            '"models", and one model otherwise.'
        )
    if over == "bootstrap" and mode == "example":
        raise InputError('An example\'s feature has no sample to redraw. Use over="starts".')

    # All runs must explain the same label, whatever each model makes of the example.
    grouped, random, sweeps = labelled(models[0], data, mode), np.random.default_rng(seed), []
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", DimerWarning)
        if require_signal:
            models = [judged(each, data, mode) for each in models]
        runs = models * (1 if over == "models" else n)
        for run, each in enumerate(progress_bar(progress, "runs", runs)):
            sample, sample_baseline = grouped, baseline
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
                n_jobs=n_jobs,
                checkpoint=checkpoint,
                progress=False,
                seed=seed + run if over == "starts" else seed,
            )
            epsilon = result.epsilons
            labels = result.labels
            sweeps.append(result)
    _warn_once(sweeps, caught)
    return tables.frequencies(sweeps, by_label=False)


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


def _warn_once(sweeps: Sequence[Sweep], caught: list[warnings.WarningMessage]) -> None:
    """One warning for all the runs: how many had no feature, and what they warned of."""
    ours = [str(w.message) for w in caught if issubclass(w.category, DimerWarning)]
    for other in caught:
        if not issubclass(other.category, DimerWarning):
            warnings.warn_explicit(other.message, other.category, other.filename, other.lineno)
    status = np.array([sweep.found.figures["status"] for sweep in sweeps])
    missed = ~np.array([sweep.found.present for sweep in sweeps])
    notes = ours[:1]
    # A model gets the same examples wrong in every run, and that is no instability.
    if (missed.any(axis=0) & (~missed.all(axis=0) | (sweeps[0].mode != "example"))).any():
        why = listing(np.array(list(STATUSES))[np.unique(status[missed])])
        count = f"{missed.any(axis=1).sum()} of {len(sweeps)} runs"
        notes.insert(0, f"In {count} a feature was missing ({why}), which counts as a miss.")
    if notes:
        warn(" ".join(notes))
