"""`rules`: check the arguments, and find the rule of each sequence or label."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from dimer.api import diagnosis
from dimer.api.blocks import check_n_jobs, results_in_order
from dimer.api.extract import _block_values
from dimer.errors import InputError, PathLike, check_count, check_number
from dimer.logic.labels.find import label_rules
from dimer.logic.record import Rule
from dimer.logic.request import Request
from dimer.logic.rules import Rules, joined
from dimer.logic.sequences import naming
from dimer.logic.sequences.find import block_rules, chosen_parts
from dimer.network import Model
from dimer.network.backend import backend_for, device_for
from dimer.problem.gates import Gates, gate_map_for
from dimer.problem.intake import take_in
from dimer.problem.labels import chosen_labels, labelled
from dimer.problem.targets import target_type
from dimer.problem.tasks import plan
from dimer.progress import progress_bar
from dimer.search.settings import Settings


def rules(
    model: Model,
    X: Any,
    y: Any = None,
    *,
    epsilon: float = 0.2,
    labels: Any = None,
    parts: Any = None,
    baseline: Any = None,
    test: Any = None,
    database: PathLike | None = None,
    device: Any = None,
    seed: int = 0,
    require_signal: bool = True,
    batch_size: int | None = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> Rules:
    """Find the logic that the network uses, such as ``GATA1 and (TAL1 or LDB1)``.

    A part is a site in a sequence, a track, or a group of inputs. The rule lists all the least sets
    of parts that are enough, with the other parts removed. Each sequence gets a rule of its own,
    and tracks and tables get one for each label. Every figure is a knock-out that was run through
    the network.

    Parameters
    ----------
    model : Model
        A classifier, or a model of one number, as for `extract`.
    X : array, DataFrame, AnnData or Dataset, shape (examples, ...)
        For the Dataset of `genomics.read_variants`, a rule says which sites of the context the
        difference between the two alleles needs.
    y : array, shape (examples,), optional
        Labels, as for `extract`. Sequences without any are given the network's.
    epsilon : float
        The slack, as for `extract`: what a set may lose and still be enough.
    labels : list, optional
        The labels to find rules for; by default all in y but the control of tracks.
    parts : groups, int or Gates, optional
        Groups as `Gates` takes them, or the width of tiles; 32 parts at most. By default they are
        the tracks or columns, or the sites that the search finds in each sequence. With
        ``Gates(within=)``, sites are looked for in that window, and all outside it stays.
    baseline : optional
        What a removed part leaves, as for `extract`. By default sequences are shuffled, and tracks
        have no signal.
    test : Dataset, optional
        For tracks and tables, unseen examples with labels, on which each set is tried.
    database : path, optional
        For sequences, known motifs that name the sites, as for `genomics.motifs`.
    device : str, optional
        The PyTorch device that runs the network, such as "cuda".
    seed : int
        For shuffles and samples.
    require_signal : bool
        Give no rule (status `no_signal`) where the model is not shown to beat chance.
    batch_size : int, optional
        The most inputs in one call of the network. By default, as many as should fit in memory.
    n_jobs : int, optional
        Workers for sequences, as for `extract`. It does not change the result.
    progress : bool, optional
        Show a progress bar; by default in a terminal or notebook, after two seconds.

    Returns
    -------
    Rules

    Examples
    --------
    >>> import dimer
    >>> dna = dimer.genomics.read_sequences(["TCGTACCGTTAGCATGCAGATAAGCTTGACCGTATGCCAT"])
    >>> word = dimer.genomics.read_sequences(["GATAAG"]).X[0]
    >>> build = dimer.network.Builder((40, 4))
    >>> match = build.activation(build.conv("input", word[..., None], [-5.0]), "relu")
    >>> model = dimer.Model(build.graph(build.dense(build.flatten(match), np.ones((35, 1)))))
    >>> dimer.rules(model, dna).summary["rule"].tolist()
    ['GATAAG']
    """
    [model], given = take_in([model], X, y)
    check_number("epsilon", epsilon)
    check_count("seed", seed, 0)
    check_n_jobs(n_jobs)
    of_sequences = given.kind == "dna"
    _check_kind(of_sequences, test, database)
    if given.y is None and not (of_sequences or model.is_number):
        raise InputError(
            "Tracks and tables get a rule for each label, so they need y. Pass it, or a Dataset "
            "that has it; for the network's own labels, y=model.classify(X)."
        )
    device = device_for(model, device)
    backend = backend_for(model, device, batch_size)

    mode = "example" if of_sequences else "cohort"
    data = labelled(backend, given, mode, labels=labels)
    chosen = pd.unique(data.y)[chosen_labels(model, data, labels, mode)]
    request = Request(
        backend=backend,
        data=data,
        epsilon=float(epsilon),
        labels=labels,
        parts=_as_gates(parts),
        baseline=baseline,
        test=test,
        doubted=diagnosis.doubted_labels(backend, given, chosen, mode, require_signal),
        seed=int(seed),
        progress=progress,
    )
    if of_sequences:
        found, used = _sequence_rules(request, database, device, n_jobs)
    else:
        found, used = label_rules(request)
    kind = "sequences" if of_sequences else "labels"
    return joined(found, {"kind": kind, "epsilon": request.epsilon, "seed": request.seed} | used)


def _sequence_rules(
    request: Request, database: PathLike | None, device: str | None, n_jobs: int | None
) -> tuple[list[Rule], dict[str, Any]]:
    """The rule of each sequence, and the settings that were used."""
    model = request.backend.model
    data = request.data
    known = naming.motifs_for(data, database)
    gate_map, structure = gate_map_for(request.parts, data.axes)
    tasks, baselines = plan(
        model,
        data,
        "example",
        request.labels,
        request.baseline,
        gate_map,
        seed=request.seed,
        effort=1,
        cap=request.backend.cap,
    )
    parts = None
    if request.parts is not None and (request.parts.groups is not None or request.parts.tile):
        parts = chosen_parts(gate_map, tasks.inputs)
    settings = Settings(
        target=target_type("sufficient", model.is_number, tasks.of_variants),
        epsilons=np.array([request.epsilon]),
        gate_map=gate_map,
        structure=structure,
        mode="example",
        seed=request.seed,
        device=device,
        doubted=request.doubted,
        batch_size=request.backend.cap,
    )
    runs = list(tasks.runs(_block_values(model, tasks, settings), drawn=False))
    calls = (partial(block_rules, model, tasks.block(model, run), settings, parts) for run in runs)
    # Workers would each load the network onto the same device.
    if n_jobs is None and not request.backend.allows_threads:
        n_jobs = 1
    found = []
    with progress_bar(request.progress, "sequences", total=len(tasks)) as bar:
        for some in results_in_order(calls, len(runs), n_jobs):
            found += some
            bar.update(len(some))
    used = {"baseline": baselines.name, "unit": "output" if model.is_number else "log-odds"}
    return naming.named_rules(found, tasks.references, gate_map, known), used


def _check_kind(of_sequences: bool, test: Any, database: Any) -> None:
    if of_sequences and test is not None:
        raise InputError(
            "test= tries a label's sets on unseen genes, but X holds sequences, which get a rule "
            "each. Leave it out."
        )
    if database is not None and not of_sequences:
        raise InputError("database= names the sites of sequences, and X holds none. Leave it out.")


def _as_gates(parts: Any) -> Gates | None:
    if parts is None:
        return None
    if isinstance(parts, int | float | np.number):
        check_count("parts", parts)
        return Gates(tile=int(parts))
    if not isinstance(parts, Gates):
        return Gates(groups=parts)
    if parts.smoothness or parts.constraints or parts.direction:
        raise InputError(
            "A rule keeps or removes whole parts, so parts= can have no smoothness, constraints or "
            "direction. Give Gates with groups, tile or within alone."
        )
    return parts
