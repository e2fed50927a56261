"""`extract`: check the arguments, pose the problems, solve them, and wrap the answer."""

import inspect
import math
from collections.abc import Iterator
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from dimer.api import diagnosis
from dimer.api.blocks import Running, check_n_jobs, solve_blocks
from dimer.api.statuses import warn_of_statuses
from dimer.data.alleles import is_variants
from dimer.data.dataset import Dataset, size_of_mean
from dimer.errors import InputError, PathLike, check_choice, check_count, listing
from dimer.network import Model
from dimer.network.backend import Backend, backend_for, device_for
from dimer.problem import variants
from dimer.problem.baselines.choices import Shuffles
from dimer.problem.baselines.choosing import baseline_for_question
from dimer.problem.cohorts import cohorts
from dimer.problem.features import FeatureTable
from dimer.problem.gates import Gates, gate_map_for
from dimer.problem.intake import take_in
from dimer.problem.labels import cuts_of, labelled
from dimer.problem.problem import pose
from dimer.problem.shuffling.shuffled import Shuffled
from dimer.problem.shuffling.stream import PILOTING
from dimer.problem.target import Target
from dimer.problem.targets import QUESTIONS, is_built_in, question_of, target_type
from dimer.problem.tasks import MODES, Tasks, plan
from dimer.result.result import Result
from dimer.search.blocks import Block
from dimer.search.sampled.sampler import Sampler
from dimer.search.settings import METHODS, Settings

GRID_POINTS = 20
# The tasks that choose the grid, and the most values in their references.
_GRID_TASKS = 64
_GRID_VALUES = 2**22
_GRID_SHUFFLES = 4
# The shuffles that confirm a feature grow as 1 / ε, so the default grid stops here.
_TIGHTEST_SHUFFLED = 0.01
MAX_EPSILONS = 10_000
# A block is the unit of parallel work and of checkpoints. Its size depends on the problem alone,
# so that the answer does not depend on `n_jobs`.
_BLOCK_VALUES = 2**20
# The multiply-adds of one pass. Small blocks keep all cores busy to the end of a job, but a large
# network is allowed more, as its weights must be read for several rows at once.
_BLOCK_WORK = 2**27
_MOST_BLOCK_WORK = 2**28
_BLOCK_ROWS = 32
_SHUFFLED_BLOCK_VALUES = 2**14
_DEVICE_BLOCK_VALUES = 2**21


def extract(
    model: Model,
    X: Any,
    y: Any = None,
    *,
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
) -> Result:
    """Find, for each label and slack ε, the input of least area that the network still accepts.

    A feature is baseline + gate × (reference − baseline), with each gate between 0 and 1. It is
    accepted if its label is the most probable and its cross-entropy is at most the reference's
    plus ε; for a model of one number, if at most the share ε of the reference's effect is lost.
    Every feature returned has been confirmed by running it through the network. Against shuffles,
    the promise is that with 95% confidence a verified feature meets its bound on average over all
    shuffles, where no single shuffle counts as losing more than the whole effect.

    Parameters
    ----------
    model : Model
        From `load_model`, `from_torch`, `from_sklearn` or `train`: a classifier, or a model of
        one number, such as `Model.readout` gives.
    X : array, DataFrame, AnnData or Dataset, shape (examples, ...)
        For the Dataset of `genomics.read_variants`, a feature is the least context in which the
        two alleles still differ by all but the share ε of what they do in the genome.
    y : array, shape (examples,), optional
        Labels, from `model.classes`. A Dataset brings its own. Single examples without any are
        given the network's. For one number they name groups, and a continuous y gives the groups
        "high" and "low", its top and bottom quarters.
    epsilon : number or list, optional
        The slacks. By default 20 that span the useful range for this model.
    labels : list, optional
        The labels to find features for; by default all in y but the control of tracks. Of
        variants, the label whose log-odds are compared: by default the second of two classes, and
        else the most probable for the reference allele.
    question : {"sufficient", "necessary"} or a subclass of Target
        The least that must be kept to keep the label or the effect, or removed to lose it. A class
        states a bound of your own; see `dimer.problem.target`.
    reference : {"mean", "cohort", "example"}, optional
        One feature for each label's average; one gate for each label that tells its examples from
        the others'; or one feature for each example. By default "mean", or "example" for one
        number without y, and for variants.
    baseline : {"zero", "mean", "control", "others", "matched", "shuffle"}, number or array
        What a shut gate leaves: by default the control's mean for genomic tracks that have one; the
        mean for other tracks and for tables with named columns ("others" to remove a label's
        average or cohort); shuffles for one-hot DNA; and else zero. An array is one input, a stack
        of them to average over, or a stack for each example: (examples, baselines, *input).
    gates : Gates, optional
        Costs, groups, tiles, smoothness, whole gates and constraints.
    method : {"joint", "layerwise"}
        Map the bound back through all layers at once, or one layer at a time, which is looser.
    solver : {"auto", "highs"}
        With "highs" even the LPs of one row go through HiGHS, except against shuffles.
    effort : float
        Scales the joint search's steps and starts, trading time for area. Against shuffles, more
        effort also plans a longer test, which a smaller feature can pass. The promise is the same.
    cohort_size : int, optional
        The most examples on each side of a cohort; by default 5,000, or what fits in memory.
    require_signal : bool
        Give no features (status `no_signal`) where the model is not shown to beat chance.
    device : str, optional
        The PyTorch device that runs the search, such as "cuda". By default it is the module's own
        for a model that autograd runs, and else the processor, without PyTorch.
    batch_size : int, optional
        The most inputs in one call of the network. By default, as many as should fit in memory.
    n_jobs : int, optional
        Workers, as in joblib, whose active backend is used. By default a long job starts one for
        each core that it is allowed. It does not change the result.
    checkpoint : path, optional
        A folder for finished blocks. The same call, run again, resumes from it.
    progress : bool, optional
        Show a progress bar; by default in a terminal or notebook, after two seconds.
    seed : int
        For random starts, shuffles and samples.

    Returns
    -------
    Result

    Examples
    --------
    >>> import dimer
    >>> from sklearn.linear_model import LogisticRegression
    >>> digits = dimer.datasets.mnist([4, 9])
    >>> fitted = LogisticRegression().fit(digits.X.reshape(1000, -1), digits.y)
    >>> model = dimer.from_sklearn(fitted)
    >>> result = dimer.extract(model, digits, epsilon=[0.05, 0.2], baseline="others")
    >>> result.summary.status.tolist()
    ['optimal', 'optimal', 'optimal', 'optimal']
    >>> result.array(4, 0.05).shape
    (28, 28)
    """
    # 1. Read and check the arguments.
    [model], given = take_in([model], X, y)
    mode = default_mode(model, given) if reference is None else reference
    _check_choices(mode, question, method, solver, effort, seed)
    check_n_jobs(n_jobs)
    if cohort_size is not None:
        check_count("cohort_size", cohort_size)
    epsilons = None if epsilon is None else _checked_epsilons(epsilon)
    target = target_type(question, model.is_number, is_variants(given))
    if is_variants(given):
        variants.check_choices(mode, baseline, method)
    device = device_for(model, device)
    backend = backend_for(model, device, batch_size)

    # 2. Plan the tasks: each is a reference with its baselines.
    data = labelled(backend, given, mode, labels=labels)
    gate_map, structure = gate_map_for(gates, data.axes, removes=target.removes)
    if baseline is None:
        baseline = baseline_for_question(model, data, mode, target, gate_map)
    tasks, baselines = plan(
        model, data, mode, labels, baseline, gate_map, seed=seed, effort=effort, cap=backend.cap
    )
    if epsilons is None:
        epsilons = _grid(backend, tasks, target)

    # 3. Find the labels for which the model does not beat chance.
    doubted = diagnosis.doubted_labels(backend, given, tasks.labels, mode, require_signal)

    # 4. Search, a block of tasks at a time.
    settings = Settings(
        target=target,
        epsilons=epsilons,
        gate_map=gate_map,
        structure=structure,
        mode=mode,
        method=method,
        solver=solver,
        effort=float(effort),
        seed=int(seed),
        device=device,
        doubted=doubted,
        feature_count=len(tasks) * len(epsilons),
        batch_size=backend.cap,
    )
    running = Running(n_jobs, progress, checkpoint)
    if mode == "cohort":
        drawn = cohorts(model, data, tasks, baselines, target.contrasts, cohort_size, seed)
        tasks, found = _solve_cohorts(model, settings, tasks, drawn, running)
    else:
        found = _solve_tasks(model, settings, tasks, running)

    # 5. Wrap the answer, and warn of features that are empty or missing.
    used = _settings_used(model, settings, baselines.name, given.y)
    if tasks.of_variants:
        used["numeric"] = bool(model.is_number)
    if data.kind == "tracks" and baselines.name == "mean":
        used["mean_size"] = size_of_mean(data) if baseline is None else len(data)
    constraints = structure and structure.constraints
    result = Result(tasks, epsilons, found, model, used, constraints=constraints, target=target)
    warn_of_statuses(result)
    return result


def _solve_tasks(model: Model, settings: Settings, tasks: Tasks, running: Running) -> FeatureTable:
    """The features of label averages or of single examples."""
    runs = list(tasks.runs(_block_values(model, tasks, settings), drawn=False))
    blocks = (tasks.block(model, run) for run in runs)
    return solve_blocks(model, settings, blocks, len(runs), running)


def _solve_cohorts(
    model: Model, settings: Settings, tasks: Tasks, drawn: Iterator[Block], running: Running
) -> tuple[Tasks, FeatureTable]:
    """The features of cohorts, each a block. Of their examples, the tasks keep only the spread."""
    spreads = []

    def blocks() -> Iterator[Block]:
        for cohort in drawn:
            spreads.append(cohort.spread())
            yield cohort

    found = solve_blocks(model, settings, blocks(), len(tasks), running)
    return replace(tasks, spread=np.concatenate(spreads)), found


def _settings_used(
    model: Model, settings: Settings, baseline: str, y: np.ndarray | None
) -> dict[str, Any]:
    """What `Result.settings` records of a call, as plain values that a file can hold."""
    used = {
        "mode": settings.mode,
        "question": question_of(settings.target),
        "method": settings.method,
        "solver": settings.solver,
        "effort": settings.effort,
        "seed": settings.seed,
        "device": settings.device,
        "baseline": baseline,
        "shaped": settings.structure is not None,
        "smoothness": settings.structure.smoothness if settings.structure else 0.0,
        "cuts": cuts_of(y) if model.is_number else None,
    }
    if settings.batch_size is not None:
        used["batch_size"] = settings.batch_size
    if not is_built_in(settings.target, model.is_number):
        used["target"] = settings.target.__name__
        used["numeric"] = bool(model.is_number)
    return used


def _block_values(model: Model, tasks: Tasks, settings: Settings) -> int:
    """About how many values a block's references and fixed baselines are to hold."""
    work = max(1, model.work)
    afforded = np.clip(_BLOCK_ROWS, _BLOCK_WORK / work, _MOST_BLOCK_WORK / work) * tasks.inputs
    slacks = len(settings.epsilons)
    if not isinstance(tasks.baselines, Shuffles):
        constrained = settings.structure and settings.structure.constraints
        shares = 16 * slacks if constrained else slacks
        return max(1, int(min(_BLOCK_VALUES, afforded) / shares))
    # An accelerator is only kept busy by hundreds of sequences at once.
    on_processor = settings.device in (None, "cpu")
    values = min(_SHUFFLED_BLOCK_VALUES, afforded) if on_processor else _DEVICE_BLOCK_VALUES
    # Slacks share most of their work.
    return max(1, int(values / math.sqrt(slacks)))


def default_mode(model: Model, data: Dataset) -> str:
    """What `reference` is where it is not given."""
    return "example" if is_variants(data) or (data.y is None and model.is_number) else "mean"


def _check_choices(
    mode: Any, question: Any, method: Any, solver: Any, effort: Any, seed: Any
) -> None:
    check_choice("reference", mode, MODES)
    if not (isinstance(question, type) and issubclass(question, Target)):
        check_choice("question", question, QUESTIONS)
    elif inspect.isabstract(question):
        lacking = listing(sorted(question.__abstractmethods__))
        raise InputError(f"question={question.__name__} lacks the methods {lacking}. Define them.")
    check_choice("method", method, METHODS)
    check_choice("solver", solver, ("auto", "highs"))
    check_count("seed", seed, 0)
    if not isinstance(effort, Real) or not 0.1 <= float(effort) <= 100:
        raise InputError(f"effort={effort!r} must be a number from 0.1 to 100.")


def _checked_epsilons(epsilon: Any) -> np.ndarray:
    items = list(epsilon) if pd.api.types.is_list_like(epsilon) else [np.asarray(epsilon)[()]]
    sound = all(isinstance(item, Real) and 0 <= float(item) < math.inf for item in items)
    if not sound or not 0 < len(items) <= MAX_EPSILONS:
        raise InputError(
            f"epsilon={epsilon!r:.200} must be a finite number of 0 or more, or a list of 1 to "
            f"{MAX_EPSILONS:,} such."
        )
    return np.unique(np.array(items, float))


def _grid(backend: Backend, tasks: Tasks, target: type[Target]) -> np.ndarray:
    """Slacks that span the target's useful range, judged on a sample of the tasks."""
    count = np.clip(_GRID_VALUES // tasks.inputs, 2, _GRID_TASKS)
    sample = np.unique(np.linspace(0, len(tasks) - 1, count, dtype=int))
    block = tasks.block(backend.model, sample)
    with np.errstate(over="ignore", invalid="ignore"):
        if isinstance(block, Shuffled):
            settings = Settings(target, np.zeros(0), tasks.gate_map, seed=-1)
            sampler = Sampler(backend.exact(), block, settings, exact=True)
            rows = np.zeros(_GRID_SHUFFLES, int)
            posed = sampler.target(sampler.draw(PILOTING, rows), rows)
        else:
            posed = pose(backend.exact(), target, block, tasks.gate_map).target
        bottom, top = posed.slack_range(cohort=tasks.mode == "cohort")
    if isinstance(block, Shuffled):
        bottom = max(bottom, min(_TIGHTEST_SHUFFLED, top / 2))
    return np.array([float(f"{value:.2g}") for value in np.geomspace(bottom, top, GRID_POINTS)])
