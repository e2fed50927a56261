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
from dimer.problem.tasks import model_for
from dimer.progress import progress_bar
from dimer.proofs.circuit import Circuit
from dimer.proofs.clock import Deadline, OutOfTime
from dimer.proofs.prover import GAP, Prover, cases_of
from dimer.proofs.rules import bounded_graph, circuit_of
from dimer.result import Sweep
from dimer.result.index import posed
from dimer.search.local import last_lp

# Less time than this proves little, so with many features some get it and the others none.
_LEAST_SECONDS = 0.1
_COMPARED_TASKS = 8
# Costs are cut down to this many times the area, which keeps a bound valid and the others in sight.
_DEAREST = 1e4


def certify(
    model: Model, result: Sweep, *, time_limit: float = 10.0, progress: bool | None = None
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

    ledger = _Ledger(model, result)
    bar = progress_bar(progress, "features", total=len(ledger.unproved()))
    # What overflows bounds nothing: infinite and NaN bounds are passed over.
    with bar, suppress(OutOfTime), one_blas_thread(), np.errstate(all="ignore"):
        if len(ledger.unproved()):
            _share_out(ledger, circuit_of(graph, deadline), deadline, bar)
    return ledger.table()


def _share_out(ledger: "_Ledger", network: Circuit, deadline: Deadline, bar: tqdm) -> None:
    """Give each feature an even share of the time left, and what is saved to those cut short."""
    rows, given = ledger.unproved(), np.zeros(ledger.bound.size)
    while len(rows):
        cut_short = []
        for done, row in enumerate(rows.tolist()):
            deadline.check()
            seconds = min(max(deadline.left / (len(rows) - done), _LEAST_SECONDS), deadline.left)
            # A proof starts afresh, so it needs well more time than it had to get further.
            if seconds > 1.5 * given[row] and not ledger.proved(row):
                share = Deadline(seconds)
                ledger.prove(row, network, share, deadline)
                bar.update(int(given[row] == 0))
                given[row] = seconds
                cut_short += [row] * (share.left < seconds / 4 and not ledger.proved(row))
        rows = np.array(cut_short, int)


class _Ledger:
    """The proved bound and the least confirmed area of each row of a result."""

    def __init__(self, model: Model, result: Sweep) -> None:
        self._model, self._sweep = model, result
        figures = result.found.figures
        self.area, self.least = figures["area"], figures["area"].copy()
        self.bound = self.area * (figures["status"] == features.OPTIMAL) * (1 - last_lp.GAP)
        self._gates = np.full(len(self.area), None)
        self._slacks = len(result.epsilons)

    def proved(self, row: int | slice) -> np.ndarray:
        return ~(self.bound[row] < self.least[row] * (1 - GAP))

    def unproved(self) -> np.ndarray:
        """The rows to work on, in an order of which any beginning is spread over the slacks."""
        rows = np.flatnonzero(~self.proved(slice(None)))
        tightness = self._slacks - 1 - rows % self._slacks
        spacing = np.where(tightness > 0, tightness & -tightness, 2 * self._slacks)
        return rows[np.argsort(-spacing, kind="stable")]

    def prove(self, row: int, network: Circuit, share: Deadline, deadline: Deadline) -> None:
        sweep, (task, place) = self._sweep, divmod(row, self._slacks)
        problem = posed(sweep, self._model, np.array([task]))
        capped = replace(problem, cost=np.minimum(problem.cost, _DEAREST * self.least[row]))
        batch, unit = capped.batch(np.zeros(1, int), sweep.epsilons[[place]]), capped.cost_unit[0]
        known = self.bound[row] / unit, self.least[row] / unit
        provers = [Prover(batch, case, *known) for case in cases_of(batch)]
        try:
            for done, prover in enumerate(provers):
                prover.area = min(each.area for each in provers)
                prover.run(network, Deadline(share.left / (len(provers) - done)), deadline)
        finally:
            # Solvers are told that a free gate costs a trifle, which is no part of the area.
            trifles = batch.cost[capped.cost == 0].sum()
            bound = (min(prover.bound for prover in provers) - trifles) * unit
            # A bound holds at every tighter ε, and a feature at every looser one.
            tighter, looser = slice(row - place, row + 1), slice(row, row - place + self._slacks)
            np.maximum(self.bound[tighter], bound, out=self.bound[tighter])
            for gate in (prover.gate for prover in provers if prover.gate is not None):
                if (area := problem.cost[0] @ gate) < self.least[row] * (1 - GAP / 10):
                    self._offer(looser, area, sweep.input_gates(np.array([task]), gate[None]))

    def _offer(self, rows: slice, area: float, gate: np.ndarray) -> None:
        for row in rows.start + np.flatnonzero(area < self.least[rows]):
            self.least[row], self._gates[row] = area, gate.reshape(shape_of(self._sweep.axes))

    def table(self) -> pd.DataFrame:
        bound = np.minimum(self.bound, self.least)
        # A result does not keep its gates' shape, which a smaller feature would have to have.
        smaller = (self.least < self.area) & (not self._sweep.settings.get("shaped"))
        columns = {
            "area": self.area,
            "lower_bound": bound,
            "ratio": np.divide(bound, self.area, out=np.ones(len(bound)), where=self.area != 0),
            "optimal": bound >= self.area * (1 - GAP),
            "smaller_area": np.where(smaller, self.least, np.nan),
            "smaller_gate": np.where(smaller, self._gates, np.array(None)),
        }
        return pd.DataFrame(self._sweep.keys(np.arange(len(bound))) | columns)


def _check_result(result: Sweep) -> None:
    if not isinstance(result, Sweep):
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
    if (count := baselines.count) > 1:
        raise InputError(
            "certify has no rule for a mean over several baselines, and "
            f'baseline="{baselines.name}" gave {count}. Extract with one, such as baseline="mean".'
        )


def _check_same_model(model: Model, result: Sweep) -> None:
    """Compare the models by what they compute, so that a saved and loaded one is the same."""
    known = result.model
    same = model.is_number == result.numeric and (known is None or known.classes == model.classes)
    tasks = np.unique(np.linspace(0, len(result.tasks) - 1, _COMPARED_TASKS, dtype=int))
    if same:
        problem = posed(result, model, tasks)
        name = "reference_output" if result.numeric else "reference_cross_entropy"
        measured = problem.target.figures(np.arange(len(tasks)), problem.target.opened)[name]
        recorded = result.found.figures[name][tasks * len(result.epsilons)]
        same = np.allclose(measured, recorded, 1e-6, 1e-300, True)
    if same and known is not None:
        task = np.arange(len(tasks)).repeat(2)
        gate = np.random.default_rng(0).random((len(task), problem.size))
        gate[::2] = gate[::2] > 0.8
        ours = problem.achieved(task, gate)
        theirs = replace(problem, backend=NumpyBackend(known)).achieved(task, gate)
        same = np.allclose(ours, theirs, 1e-6, 1e-6, True)
    if not same:
        raise InputError(
            "model is not the one that this result was made with: their classes or outputs differ. "
            "Pass that model, with the same restrict, task or readout, or result.model."
        )
