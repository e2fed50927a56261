"""`certify`: check the arguments, share the time among the features, and make the table."""

from contextlib import suppress
from dataclasses import replace
from numbers import Real

import numpy as np
import pandas as pd
from tqdm import tqdm

from dimer.data.axes import shape_of
from dimer.errors import InputError
from dimer.network import Model, one_blas_thread
from dimer.network.backend import NumpyBackend
from dimer.problem import features
from dimer.problem.intake import model_for
from dimer.progress import progress_bar
from dimer.proofs.circuit import Circuit
from dimer.proofs.clock import Deadline, OutOfTime
from dimer.proofs.prover import GAP, Prover, cases_of
from dimer.proofs.rules import bounded_graph, circuit_of
from dimer.result import lookup
from dimer.result.lookup import posed
from dimer.result.result import Result
from dimer.search.local import last_lp

# Less time than this proves little, so with many features some get it and the others none.
_LEAST_SECONDS = 0.1
_COMPARED_TASKS = 8
# Costs are capped at this many times the area. A lower cost keeps a lower bound valid, and without
# the cap the other costs would fall below the solvers' tolerances.
_COST_CAP = 1e4


def certify(
    model: Model, result: Result, *, time_limit: float = 10.0, progress: bool | None = None
) -> pd.DataFrame:
    """Prove, for each feature, an area below which no feature meets the same bound.

    Parameters
    ----------
    model : Model
        The one that `result` was made with.
    result : Result
        Of label averages or single examples, with one baseline each. It is left as it is.
    time_limit : float
        Seconds for the whole call, shared among the features. The bounds hold at any limit, and
        rise with it. `result.select` gives a few features all the time.
    progress : bool, optional
        Show a progress bar; by default in a terminal or notebook, after two seconds.

    Returns
    -------
    DataFrame
        One row for each row of `result.summary`, with its `label`, `epsilon`, `example` and `area`:

        - `lower_bound`: the proved area, and `ratio`, its share of `area`;
        - `optimal`: whether no feature is smaller by more than 0.1%;
        - `smaller_area`, `smaller_gate`: a smaller feature that turned up and that the network
          confirms, with its gates in the shape of one input; else NaN and None.

    Examples
    --------
    >>> import dimer
    >>> from sklearn.neural_network import MLPClassifier
    >>> digits = dimer.datasets.mnist([4, 9])
    >>> network = MLPClassifier([8], tol=0.01, random_state=0)
    >>> model = dimer.from_sklearn(network.fit(digits.X.reshape(1000, -1), digits.y))
    >>> result = dimer.extract(model, digits, epsilon=0.1)
    >>> bool((dimer.certify(model, result).ratio > 0.99).all())
    True
    """
    if isinstance(time_limit, bool) or not isinstance(time_limit, Real) or not time_limit >= 0:
        raise InputError(f"time_limit={time_limit!r} must be a number of seconds, 0 or more.")
    deadline = Deadline(float(time_limit))
    _check_result(result)
    model = model_for(model, result.axes)
    graph = bounded_graph(model)
    _check_same_model(model, result)

    bounds = _AreaBounds(model, result)
    bar = progress_bar(progress, "features", total=len(bounds.unproved()))
    # What overflows bounds nothing: infinite and NaN bounds are passed over.
    with bar, suppress(OutOfTime), one_blas_thread(), np.errstate(all="ignore"):
        if len(bounds.unproved()):
            _share_time(bounds, circuit_of(graph, deadline), deadline, bar)
    return bounds.table()


def _share_time(bounds: "_AreaBounds", network: Circuit, deadline: Deadline, bar: tqdm) -> None:
    """Give each feature an even share of the time left, and what is saved to those cut short."""
    rows = bounds.unproved().tolist()
    seconds_given = np.zeros(len(bounds.area))
    while rows:
        cut_short = []
        for done, row in enumerate(rows):
            deadline.check()
            even_share = deadline.left / (len(rows) - done)
            seconds = min(max(even_share, _LEAST_SECONDS), deadline.left)
            # A proof starts afresh, so it needs well more time than it had to get further.
            if seconds <= 1.5 * seconds_given[row] or bounds.proved(row):
                continue
            share = Deadline(seconds)
            bounds.prove(row, network, share, deadline)
            if seconds_given[row] == 0:
                bar.update()
            seconds_given[row] = seconds
            if share.left < seconds / 4 and not bounds.proved(row):
                cut_short.append(row)
        rows = cut_short


class _AreaBounds:
    """What is known of the least area in each row of a result.

    `area` is what the search found, `lower` what is proved, and `upper` the least area that the
    network has confirmed. The rows of one task are adjacent, from the tightest ε to the loosest.
    """

    def __init__(self, model: Model, result: Result) -> None:
        self._model = model
        self._result = result
        self._slacks = len(result.epsilons)
        figures = result.found.figures
        self.area = figures["area"]
        self.upper = self.area.copy()
        # A row without a feature has the area NaN, and so has NaN for both bounds.
        share_proved = np.where(figures["status"] == features.OPTIMAL, 1 - last_lp.GAP, 0)
        self.lower = self.area * share_proved
        self._smaller_gates = np.full(len(self.area), None)

    def proved(self, row: int | slice) -> np.ndarray:
        """Whether nothing is left to prove, as in a row without a feature."""
        return ~(self.lower[row] < self.upper[row] * (1 - GAP))

    def unproved(self) -> np.ndarray:
        """The rows to work on, in an order of which any beginning is spread over the slacks."""
        rows = np.flatnonzero(~self.proved(slice(None)))
        tightness = self._slacks - 1 - rows % self._slacks
        # The loosest ε comes first. Each of the others comes by the greatest power of 2 that
        # divides its distance from there, as in a bisection.
        power_of_two = tightness & -tightness
        priority = np.where(tightness > 0, power_of_two, 2 * self._slacks)
        return rows[np.argsort(-priority, kind="stable")]

    def prove(self, row: int, network: Circuit, share: Deadline, deadline: Deadline) -> None:
        """Work on one row, and keep what was shown even if the time runs out."""
        task, place = divmod(row, self._slacks)
        problem = posed(self._result, self._model, np.array([task]))
        capped = replace(problem, cost=np.minimum(problem.cost, _COST_CAP * self.upper[row]))
        batch = capped.batch(np.zeros(1, int), self._result.epsilons[[place]])
        unit = capped.cost_unit[0]
        lower = self.lower[row] / unit
        upper = self.upper[row] / unit
        provers = [Prover(batch, case, lower, upper) for case in cases_of(batch)]
        try:
            for done, prover in enumerate(provers):
                prover.area = min(each.area for each in provers)
                prover.run(network, Deadline(share.left / (len(provers) - done)), deadline)
        finally:
            # Solvers are given a tiny cost for each free gate, which is no part of the area.
            added_cost = batch.cost[capped.cost == 0].sum()
            least_bound = min(prover.bound for prover in provers)
            self._keep_bound(row, (least_bound - added_cost) * unit)
            for prover in provers:
                if prover.gate is not None:
                    self._keep_feature(row, problem.cost[0] @ prover.gate, prover.gate)

    def _keep_bound(self, row: int, bound: float) -> None:
        """A bound also holds at every tighter ε."""
        tighter = slice(row - row % self._slacks, row + 1)
        self.lower[tighter] = np.maximum(self.lower[tighter], bound)

    def _keep_feature(self, row: int, area: float, gate: np.ndarray) -> None:
        """A feature is also one at every looser ε."""
        if not area < self.upper[row] * (1 - GAP / 10):
            return
        task = row // self._slacks
        input_gates = lookup.input_gates(self._result, np.array([task]), gate[None])
        for looser in range(row, (task + 1) * self._slacks):
            if area < self.upper[looser]:
                self.upper[looser] = area
                self._smaller_gates[looser] = input_gates.reshape(shape_of(self._result.axes))

    def table(self) -> pd.DataFrame:
        """What `certify` returns."""
        bound = np.minimum(self.lower, self.upper)
        smaller = self.upper < self.area
        if self._result.settings.get("shaped"):
            # The proofs ignore whole gates, smoothness and constraints, which a feature must meet.
            smaller[:] = False
        columns = {
            "area": self.area,
            "lower_bound": bound,
            "ratio": np.divide(bound, self.area, out=np.ones(len(bound)), where=self.area != 0),
            "optimal": bound >= self.area * (1 - GAP),
            "smaller_area": np.where(smaller, self.upper, np.nan),
            "smaller_gate": np.where(smaller, self._smaller_gates, np.array(None)),
        }
        return pd.DataFrame(lookup.key_columns(self._result, np.arange(len(bound))) | columns)


def _check_result(result: Result) -> None:
    if not isinstance(result, Result):
        raise InputError(
            f"result is a {type(result).__name__}. Call certify(model, result) with what "
            "dimer.extract or dimer.load_result gives."
        )
    if result.mode == "cohort":
        raise InputError(
            'certify has no rule for reference="cohort", whose bound is a mean over many inputs. '
            'Extract with reference="mean" or "example".'
        )
    baselines = result.tasks.baselines
    count = baselines.count
    if count > 1:
        raise InputError(
            "certify has no rule for a mean over several baselines, and "
            f'baseline="{baselines.name}" gave {count}. Extract with one, such as baseline="mean".'
        )


def _check_same_model(model: Model, result: Result) -> None:
    if not _is_same_model(model, result):
        raise InputError(
            "model is not the one that this result was made with: their classes or outputs differ. "
            "Pass that model, with the same restrict, task or readout, or result.model."
        )


def _is_same_model(model: Model, result: Result) -> bool:
    """Compare the models by what they compute, so that a saved and loaded one is the same."""
    if model.is_number != result.numeric:
        return False
    if result.model is not None and result.model.classes != model.classes:
        return False

    # The summary's columns on the references do not depend on the gates.
    tasks = np.unique(np.linspace(0, len(result.tasks) - 1, _COMPARED_TASKS, dtype=int))
    problem = posed(result, model, tasks)
    measured = problem.target.figures(np.arange(len(tasks)), problem.target.opened)
    for name, values in measured.items():
        if name.startswith("reference_"):
            recorded = result.found.figures[name][tasks * len(result.epsilons)]
            if not np.allclose(values, recorded, rtol=1e-6, atol=1e-300, equal_nan=True):
                return False
    if result.model is None:
        return True

    # Each task is tried with one sparse gate and one dense gate.
    task = np.arange(len(tasks)).repeat(2)
    gate = np.random.default_rng(0).random((len(task), problem.size))
    gate[::2] = gate[::2] > 0.8
    given = problem.achieved(task, gate)
    stored = replace(problem, backend=NumpyBackend(result.model)).achieved(task, gate)
    return np.allclose(given, stored, rtol=1e-6, atol=1e-6, equal_nan=True)
