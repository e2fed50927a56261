"""The features of one call, as arrays and tables."""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from dimer.data.axes import Axes, kind_of, shape_of
from dimer.errors import InputError, PathLike, check_choice, listing
from dimer.files import storage
from dimer.network import Model
from dimer.problem.features import STATUSES, FeatureTable
from dimer.problem.tasks import Tasks
from dimer.result import evaluation, file, hidden, tables
from dimer.result.index import Index
from dimer.result.lp import last_lp
from dimer.result.ownership import owned

if TYPE_CHECKING:
    import cvxpy

_SHOWN = "label epsilon example status area area_fraction n_features probability output kept"


class Sweep(Index):
    """All of `dimer.Result` that does not depend on figures or on the genome."""

    def __init__(
        self,
        tasks: Tasks,
        epsilons: np.ndarray,
        found: FeatureTable,
        model: Model | None,
        settings: dict[str, Any],
        constraints: Any = None,
    ) -> None:
        tasks = owned(tasks)
        super().__init__(tasks, epsilons, found, settings.get("question", "sufficient"))
        self.model, self._constraints = model, constraints
        self.settings = {"constrained": constraints is not None} | settings
        self.mode, self.labels, self.seen = tasks.mode, tasks.labels, tasks.seen
        self.axes: Axes = tasks.references.axes
        self.attrs, self.info = tasks.references.attrs, tasks.references.info
        self.kind = kind_of(self.axes)
        self.counts = None if tasks.counts is None else pd.Series(tasks.counts, tasks.labels)

    def __getstate__(self) -> dict[str, Any]:
        # The user's function is seldom one that can be pickled, and is not saved either.
        return vars(self) | {"_constraints": None}

    @cached_property
    def summary(self) -> pd.DataFrame:
        """One row for each feature: its status, size and standing with the network."""
        return tables.summary(self)

    @cached_property
    def features(self) -> pd.DataFrame:
        """One row for each kept input, with its coordinates in the data."""
        return tables.features(self)

    @cached_property
    def hidden(self) -> pd.DataFrame:
        """One row for each feature and hidden unit; see `hidden_in` for single layers."""
        return self.hidden_in(hidden.layers_that_fit(self, self._model()))

    def hidden_in(self, layers: str | Sequence[str]) -> pd.DataFrame:
        """The units of these layers: activations on the feature, reference and baseline."""
        layers = [layers] if isinstance(layers, str) else list(layers)
        for layer in layers:
            check_choice("layers", layer, self._model().layer_names)
        return hidden.table(self, self._model(), layers)

    def _model(self) -> Model:
        if self.model is None:
            raise InputError(
                "This result was saved without its model, which ran through PyTorch. "
                "Set `result.model = model` first."
            )
        return self.model

    def array(self, label: Any = None, epsilon: Any = None, example: Any = None) -> np.ndarray:
        """The feature, baseline + gate × (reference − baseline), in the shape of one input.

        For the necessary question it is the input after the removal. It is NaN where the status
        says that there is none. Over several baselines it is their mean, and for a cohort the gate
        is applied to the label's average.
        """
        ends = self.reference(label, example), self.baseline(label, example)
        return self.gated(self.gate(label, epsilon, example), *ends)

    def gate(self, label: Any = None, epsilon: Any = None, example: Any = None) -> np.ndarray:
        """Each input's gate, from 0 to 1, in the shape of one input."""
        task = self.one_task(label, example)
        row = self.rows_of(task, self.one_place(epsilon))
        return self.input_gates(task, self.gates(row)).reshape(shape_of(self.axes))

    def reference(self, label: Any = None, example: Any = None) -> np.ndarray:
        """The label's average, or the example, in the shape of one input."""
        references = self.tasks.references.X
        return np.array(references[self.one_task(label, example)][0], float)

    def reference_error(self, label: Any = None) -> np.ndarray | None:
        """The standard error of a label's average, for tracks and named tables; else None."""
        if self.tasks.errors is None:
            return None
        return self.tasks.errors[self.one_task(label, None)].reshape(shape_of(self.axes))

    def baseline(self, label: Any = None, example: Any = None) -> np.ndarray:
        """The mean baseline, in the shape of one input; for shuffles, that of `baselines`."""
        mean = self.ends(self.one_task(label, example)).baseline
        return mean.reshape(shape_of(self.axes)).copy()

    def baselines(self, label: Any = None, example: Any = None) -> np.ndarray:
        """The baselines on which the features were confirmed; shape (baselines, *input shape)."""
        _, baselines = self.tasks.ends(self.one_task(label, example))
        return baselines.reshape(-1, *shape_of(self.axes)).copy()

    def select(self, label: Any = None, epsilon: Any = None, example: Any = None) -> Self:
        """A result with only some labels, slacks and examples; each is one value or a list."""
        tasks, places = self.tasks_of(label, example), self.places(epsilon)
        found = self.found.take(self.rows_of(tasks, places))
        parts = self.tasks.take(tasks), self.epsilons[places], found
        return type(self)(*parts, self.model, self.settings, self._constraints)

    def matrix(self, epsilon: Any = None, *, values: str = "gate") -> pd.DataFrame:
        """The features at one ε: a row for each example (or label), a column for each input.

        `values` is "gate", "value", "change" (what the gate does to the input) or "area".
        """
        return tables.matrix(self.select(epsilon=self.epsilons[self.one_place(epsilon)]), values)

    def rollup(self) -> pd.DataFrame:
        """For each label and ε, how often each input is kept among the `n` examples' features."""
        return tables.frequencies([self], by_label=True)

    def evaluate(
        self, model: Model, X: Any = None, y: Any = None, *, baseline: Any = None, seed: int = 0
    ) -> pd.DataFrame:
        """Try the gates where they were not fitted, beside a random gate of equal area.

        A label's gate is tried on other examples, X. An example's own gate is tried on new
        baselines: fresh shuffles, the mean of X, or `baseline`, which is as in `extract`. An
        example that is among those baselines is tried on the others alone.

        Returns
        -------
        DataFrame
            Four rows for each feature: `gate` is "feature" or "random", and `inputs` says whether
            what it covers is "kept" alone or "removed". `own_share` is the share of the label's
            examples that then have the label, `other_share` that of all others; `cross_entropy`
            and `other_cross_entropy` are the two sides' means. For one number they are `output`
            and `kept`, the share of the effect. Single examples have `holds`: whether the bound
            that the feature was found for is met there.
        """
        return evaluation.evaluate(self, model, X, y, baseline, self.settings, seed)

    def lp(self, label: Any = None, epsilon: Any = None, example: Any = None) -> "cvxpy.Problem":
        """The feature's last linear program, over all gates and in the units of `area`.

        Its one variable is `gate`, from 0 to 1. The first constraint holds the tangents of the
        bound. Beyond one layer, two more keep the gates where those tangents can be trusted.

        Examples
        --------
        >>> import cvxpy, dimer
        >>> build = dimer.network.Builder((3,))
        >>> model = dimer.Model(build.graph(build.dense("input", [[3], [2], [1]])))
        >>> problem = dimer.extract(model, [[1, 1, 1]], epsilon=1 / 3).lp()
        >>> gate = problem.var_dict["gate"]
        >>> without = cvxpy.Problem(problem.objective, [*problem.constraints, gate[1] == 0])
        >>> round(float(problem.solve()), 3), round(float(without.solve()), 3)
        (1.5, 2.0)
        """
        row = self.rows_of(self.one_task(label, example), self.one_place(epsilon))[0]
        return last_lp(self, row, self._model, self.settings, self._constraints)

    def save(self, path: PathLike) -> None:
        """Write the result as HDF5, whole or not at all. `dimer.load_result` opens it."""
        with storage.writing(path, "result") as target:
            file.write(target, self, self.model, self.settings)

    def _heading(self) -> list[str]:
        what = {"mean": "label average", "cohort": "cohort", "example": "example"}[self.mode]
        count = len(self.tasks)
        noun = "Inputs to be removed from" if self.question == "necessary" else "Features of"
        lines = [
            f"{noun} {count:,} {what}{'s' * (count != 1)} at ε = {listing(self.epsilons, 4)} "
            f"(baseline {self.settings['baseline']}, method {self.settings['method']})"
        ]
        counts = np.bincount(self.found.figures["status"], minlength=len(STATUSES))
        statuses = zip(counts, STATUSES.items(), strict=True)
        return lines + [f"{n:,} {name}: {meaning}" for n, (name, meaning) in statuses if n]

    def _shown(self) -> pd.DataFrame:
        return self.summary[[name for name in _SHOWN.split() if name in self.summary]]

    def __repr__(self) -> str:
        table = self._shown().to_string(index=False, max_rows=40, float_format="{:.4g}".format)
        return "\n".join([*self._heading(), "", table])

    def _repr_html_(self) -> str:
        table = self._shown().to_html(index=False, max_rows=20, float_format="{:.4g}".format)
        return f"<p>{'<br>'.join(self._heading())}</p>{table}"
