"""What `extract` returns. Each method hands its work to a module of functions."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from dimer.data.axes import Axes, kind_of, shape_of
from dimer.errors import InputError, PathLike
from dimer.files import storage
from dimer.network import Model
from dimer.problem.features import FeatureTable
from dimer.problem.target import Target
from dimer.problem.targets import question_of, target_type
from dimer.problem.tasks import Tasks
from dimer.result import evaluation, file, hidden, lookup, printing, tables
from dimer.result.lp import last_lp
from dimer.result.ownership import owned

if TYPE_CHECKING:
    import cvxpy
    from matplotlib.figure import Figure


class Result:
    """A feature for each label, or each example, and each ε. Made by `dimer.extract`.

    Wherever a method takes `label`, `epsilon` or `example`, one that the result has only one of
    can be left out.

    Attributes
    ----------
    mode : "mean", "cohort" or "example"
    question : "sufficient" or "necessary"
        Whether an open gate keeps its input or removes it.
    numeric : bool
        Whether the model gives one number, and not classes.
    labels, epsilons : arrays
        The labels in the order asked for, and the slacks in rising order.
    axes, attrs, info
        As in the dataset; `info` only for examples.
    counts : Series or None
        The number of examples that have each label.
    seen : array or None
        The ids of all examples that `extract` was given.
    model : Model or None
        The model, taking inputs laid out as `axes`. A saved result holds it, unless it runs
        through PyTorch.
    settings : dict
        The `baseline`, `method`, `solver`, `effort` and `seed` used, and whether the gates were
        `shaped` by smoothness, whole values or constraints. For a target of your own, `target` is
        the name of its class.
    tasks, found
        What each feature is for, and its gates and figures. `dimer.result.lookup` reads them.
    """

    def __init__(
        self,
        tasks: Tasks,
        epsilons: np.ndarray,
        found: FeatureTable,
        model: Model | None,
        settings: dict[str, Any],
        *,
        constraints: Any = None,
        target: type[Target] | None = None,
    ) -> None:
        self.tasks = owned(tasks)
        self.epsilons = epsilons
        self.found = found
        self.model = model
        self.settings: dict[str, Any] = {"constrained": constraints is not None} | settings
        self.question: str = settings["question"]
        # Only a result of variants or of the user's own target says so in its settings.
        self.numeric: bool = settings.get("numeric", "kept" in found.figures)
        self.mode = tasks.mode
        self.labels = tasks.labels
        self.counts = None if tasks.counts is None else pd.Series(tasks.counts, tasks.labels)
        self.seen = self.tasks.seen
        self.axes: Axes = self.tasks.references.axes
        self.attrs = self.tasks.references.attrs
        self.info = self.tasks.references.info
        self.kind = kind_of(self.axes)
        self._constraints = constraints
        self._target = target
        if "target" not in settings:
            self._target = target_type(self.question, self.numeric, tasks.of_variants)

    def __getstate__(self) -> dict[str, Any]:
        # The user's function is seldom one that can be pickled, and is not saved either.
        return vars(self) | {"_constraints": None}

    def __repr__(self) -> str:
        return printing.as_text(self)

    def _repr_html_(self) -> str:
        return printing.as_html(self)

    @property
    def target(self) -> type[Target]:
        """The class of the bound that the features meet.

        A file holds no code. So if you passed your own class as `question`, set this to it again
        after `load_result`.

        Returns
        -------
        subclass of Target

        Examples
        --------
        >>> import dimer
        >>> build = dimer.network.Builder((3,))
        >>> model = dimer.Model(build.graph(build.dense("input", [[3], [2], [1]])))
        >>> result = dimer.extract(model, [[1, 1, 1]], epsilon=1 / 3)
        >>> result.target.__name__
        'KeepEffect'
        """
        if self._target is None:
            name = self.settings["target"]
            raise InputError(
                f"These features meet your own target {name}, and a file holds no code. "
                f"Set `result.target = {name}` first."
            )
        return self._target

    @target.setter
    def target(self, target: type[Target]) -> None:
        name = self.settings.get("target") or self.target.__name__
        is_target = isinstance(target, type) and issubclass(target, Target)
        if not (is_target and target.__name__ == name and question_of(target) == self.question):
            raise InputError(
                f"These features meet the target {name}, and {target!r} is not that class. "
                "For another target, extract again."
            )
        self._target = target

    # ---- Tables

    @property
    def keys(self) -> pd.DataFrame:
        """One row for each feature, in the order of `summary`. Other tables begin with its columns.

        Returns
        -------
        DataFrame
            `label`, `epsilon` and, for single examples, `example`.

        Examples
        --------
        >>> import dimer
        >>> build = dimer.network.Builder((3,))
        >>> model = dimer.Model(build.graph(build.dense("input", [[3], [2], [1]])))
        >>> result = dimer.extract(model, [[1, 1, 1], [1, 2, 3]], epsilon=[0.1, 0.5])
        >>> result.keys[["example", "epsilon"]].values.tolist()
        [[0.0, 0.1], [0.0, 0.5], [1.0, 0.1], [1.0, 0.5]]
        """
        return tables.keys(self)

    @cached_property
    def summary(self) -> pd.DataFrame:
        """One row for each feature: its status, its size, and what the network makes of it.

        Returns
        -------
        DataFrame

        Examples
        --------
        >>> import dimer
        >>> build = dimer.network.Builder((3,))
        >>> model = dimer.Model(build.graph(build.dense("input", [[3], [2], [1]])))
        >>> result = dimer.extract(model, [[1, 1, 1]], epsilon=1 / 3)
        >>> result.summary.area.round(3).tolist()
        [1.5]
        """
        return tables.summary(self)

    @cached_property
    def features(self) -> pd.DataFrame:
        """One row for each kept input, or tile of a sequence, with its coordinates in the data.

        Returns
        -------
        DataFrame

        Examples
        --------
        >>> import dimer
        >>> build = dimer.network.Builder((3,))
        >>> model = dimer.Model(build.graph(build.dense("input", [[3], [2], [1]])))
        >>> result = dimer.extract(model, [[1, 1, 1]], epsilon=1 / 3)
        >>> result.features.gate.round(3).tolist()
        [1.0, 0.5]
        """
        return tables.features(self)

    @cached_property
    def hidden(self) -> pd.DataFrame:
        """One row for each feature and hidden unit; see `hidden_in` for single layers.

        Returns
        -------
        DataFrame

        Examples
        --------
        >>> import dimer
        >>> build = dimer.network.Builder((3,))
        >>> units = build.dense("input", [[3, 0], [2, 0], [0, 1]], name="units")
        >>> model = dimer.Model(build.graph(build.dense(units, [[1], [1]], name="sum")))
        >>> result = dimer.extract(model, [[1, 1, 1]], epsilon=1 / 3)
        >>> result.hidden.reference.tolist()
        [5.0, 1.0]
        """
        return hidden.table(self, hidden.layers_that_fit(self))

    def hidden_in(self, layers: str | Sequence[str]) -> pd.DataFrame:
        """The units of these layers: activations on the feature, reference and baseline.

        Parameters
        ----------
        layers : str or list of str
            From `model.layer_names`.

        Returns
        -------
        DataFrame
            One row for each feature, layer and unit.

        Examples
        --------
        >>> import dimer
        >>> build = dimer.network.Builder((3,))
        >>> units = build.dense("input", [[3, 0], [2, 0], [0, 1]], name="units")
        >>> model = dimer.Model(build.graph(build.dense(units, [[1], [1]], name="sum")))
        >>> result = dimer.extract(model, [[1, 1, 1]], epsilon=1 / 3)
        >>> result.hidden_in("units").activation.round(3).tolist()
        [4.0, 0.0]
        """
        return hidden.table(self, layers)

    def matrix(self, epsilon: Any = None, *, values: str = "gate") -> pd.DataFrame:
        """The features at one ε: a row for each example (or label), a column for each input.

        Parameters
        ----------
        epsilon : number, optional
            It can be left out where the result has only one.
        values : {"gate", "value", "change", "area"}
            What the cells hold. The change is what the gate does to the input.

        Returns
        -------
        DataFrame
            A row is NaN where there is no feature.

        Examples
        --------
        >>> import dimer
        >>> build = dimer.network.Builder((3,))
        >>> model = dimer.Model(build.graph(build.dense("input", [[3], [2], [1]])))
        >>> result = dimer.extract(model, [[1, 1, 1]], epsilon=1 / 3)
        >>> result.matrix().round(3).values.tolist()
        [[1.0, 0.5, 0.0]]
        """
        place = lookup.one_place(self, epsilon)
        return tables.matrix(self.select(epsilon=self.epsilons[place]), values)

    def rollup(self) -> pd.DataFrame:
        """For each label and ε, how often each input is kept among the `n` examples' features.

        Returns
        -------
        DataFrame
            A row for each input that is ever kept: its `frequency`, `mean_gate` and `mean_change`.

        Examples
        --------
        >>> import dimer
        >>> build = dimer.network.Builder((3,))
        >>> model = dimer.Model(build.graph(build.dense("input", [[3], [2], [1]])))
        >>> result = dimer.extract(model, [[1, 1, 1], [1, 2, 3]], epsilon=[0.1, 0.5])
        >>> result.select(epsilon=0.1).rollup().frequency.tolist()
        [1.0, 1.0, 1.0]
        """
        return tables.frequencies([self], by_label=True)

    # ---- Arrays and parts

    def array(self, label: Any = None, epsilon: Any = None, example: Any = None) -> np.ndarray:
        """The feature, baseline + gate × (reference − baseline), in the shape of one input.

        For the necessary question it is the input after the removal. Over several baselines it is
        their mean, and for a cohort the gate is applied to the label's average.

        Parameters
        ----------
        label, epsilon, example : optional
            Which feature. One that the result has only one of can be left out.

        Returns
        -------
        array
            NaN where the status says that there is no feature.

        Examples
        --------
        >>> import dimer
        >>> build = dimer.network.Builder((3,))
        >>> model = dimer.Model(build.graph(build.dense("input", [[3], [2], [1]])))
        >>> result = dimer.extract(model, [[1, 1, 1], [1, 2, 3]], epsilon=[0.1, 0.5])
        >>> result.array(epsilon=0.5, example=1).round(3).tolist()
        [1.0, 1.0, 0.0]
        """
        reference = self.reference(label, example)
        baseline = self.baseline(label, example)
        return self.tasks.gate_map.gated(self.gate(label, epsilon, example), reference, baseline)

    def gate(self, label: Any = None, epsilon: Any = None, example: Any = None) -> np.ndarray:
        """Each input's gate, from 0 to 1, in the shape of one input.

        Parameters
        ----------
        label, epsilon, example : optional
            Which feature. One that the result has only one of can be left out.

        Returns
        -------
        array
            NaN where the status says that there is no feature.

        Examples
        --------
        >>> import dimer
        >>> build = dimer.network.Builder((3,))
        >>> model = dimer.Model(build.graph(build.dense("input", [[3], [2], [1]])))
        >>> result = dimer.extract(model, [[1, 1, 1], [1, 2, 3]], epsilon=[0.1, 0.5])
        >>> result.gate(epsilon=0.5, example=1).round(3).tolist()
        [1.0, 0.5, 0.0]
        """
        task = lookup.one_task(self, label, example)
        row = lookup.rows_of(self, task, lookup.one_place(self, epsilon))
        return lookup.input_gates(self, task, lookup.gates(self, row)).reshape(shape_of(self.axes))

    def reference(self, label: Any = None, example: Any = None) -> np.ndarray:
        """The label's average, or the example, in the shape of one input.

        Parameters
        ----------
        label, example : optional
            Whose. One that the result has only one of can be left out.

        Returns
        -------
        array

        Examples
        --------
        >>> import dimer
        >>> build = dimer.network.Builder((3,))
        >>> model = dimer.Model(build.graph(build.dense("input", [[3], [2], [1]])))
        >>> result = dimer.extract(model, [[1, 1, 1], [1, 2, 3]], epsilon=[0.1, 0.5])
        >>> result.reference(example=1).tolist()
        [1.0, 2.0, 3.0]
        """
        task = lookup.one_task(self, label, example)
        return np.array(self.tasks.references.X[task][0], float)

    def reference_error(self, label: Any = None) -> np.ndarray | None:
        """The standard error of a label's average, for tracks and named tables; else None.

        Parameters
        ----------
        label : optional
            It can be left out where the result has only one.

        Returns
        -------
        array of one input's shape, or None

        Examples
        --------
        >>> import dimer
        >>> build = dimer.network.Builder((3,))
        >>> model = dimer.Model(build.graph(build.dense("input", [[3], [2], [1]])))
        >>> X = pd.DataFrame([[1, 1, 1], [1, 3, 5]], columns=["Gata1", "Tal1", "Klf1"])
        >>> result = dimer.extract(model, X, ["on", "on"], epsilon=0.1, baseline="zero")
        >>> result.reference_error("on").tolist()
        [0.0, 1.0, 2.0]
        """
        if self.tasks.errors is None:
            return None
        return self.tasks.errors[lookup.one_task(self, label, None)].reshape(shape_of(self.axes))

    def baseline(self, label: Any = None, example: Any = None) -> np.ndarray:
        """The mean baseline, in the shape of one input; for shuffles, that of `baselines`.

        Parameters
        ----------
        label, example : optional
            Whose. One that the result has only one of can be left out.

        Returns
        -------
        array

        Examples
        --------
        >>> import dimer
        >>> build = dimer.network.Builder((3,))
        >>> model = dimer.Model(build.graph(build.dense("input", [[3], [2], [1]])))
        >>> result = dimer.extract(model, [[4, 4, 4]], epsilon=0.1, baseline=[[0] * 3, [2] * 3])
        >>> result.baseline().tolist()
        [1.0, 1.0, 1.0]
        """
        mean = self.tasks.between(lookup.one_task(self, label, example)).baseline
        return mean.reshape(shape_of(self.axes)).copy()

    def baselines(self, label: Any = None, example: Any = None) -> np.ndarray:
        """The baselines on which the summary was measured. Further shuffles confirm a feature.

        Parameters
        ----------
        label, example : optional
            Whose. One that the result has only one of can be left out.

        Returns
        -------
        array, shape (baselines, *input shape)

        Examples
        --------
        >>> import dimer
        >>> build = dimer.network.Builder((3,))
        >>> model = dimer.Model(build.graph(build.dense("input", [[3], [2], [1]])))
        >>> result = dimer.extract(model, [[4, 4, 4]], epsilon=0.1, baseline=[[0] * 3, [2] * 3])
        >>> result.baselines().shape
        (2, 3)
        """
        _, baselines = self.tasks.ends(lookup.one_task(self, label, example))
        return baselines.reshape(-1, *shape_of(self.axes)).copy()

    def select(self, label: Any = None, epsilon: Any = None, example: Any = None) -> Self:
        """A result with only some labels, slacks and examples.

        Parameters
        ----------
        label, epsilon, example : one value or a list, optional
            By default all.

        Returns
        -------
        Result

        Examples
        --------
        >>> import dimer
        >>> build = dimer.network.Builder((3,))
        >>> model = dimer.Model(build.graph(build.dense("input", [[3], [2], [1]])))
        >>> result = dimer.extract(model, [[1, 1, 1], [1, 2, 3]], epsilon=[0.1, 0.5])
        >>> len(result.select(epsilon=0.1, example=[1]).summary)
        1
        """
        tasks = lookup.tasks_of(self, label, example)
        places = lookup.places(self, epsilon)
        return type(self)(
            self.tasks.take(tasks),
            self.epsilons[places],
            self.found.take(lookup.rows_of(self, tasks, places)),
            self.model,
            self.settings,
            constraints=self._constraints,
            target=self._target,
        )

    # ---- Further questions, and the file

    def evaluate(
        self,
        model: Model,
        X: Any = None,
        y: Any = None,
        *,
        baseline: Any = None,
        batch_size: int | None = None,
        seed: int = 0,
    ) -> pd.DataFrame:
        """Try the gates where they were not fitted, beside a random gate of equal area.

        A label's gate is tried on other examples, X. An example's own gate is tried on new
        baselines: fresh shuffles, the mean of X, or `baseline`. An example that is among those
        baselines is tried on the others alone.

        Parameters
        ----------
        model : Model
            The one that the features were extracted with, or another of the same kind.
        X, y : optional
            As for `extract`. A label's gate needs them.
        baseline : optional
            As for `extract`; by default the result's own, or for single examples one like it.
        batch_size : int, optional
            As for `extract`; by default the one that it was given.
        seed : int
            For the random gates, shuffles and samples.

        Returns
        -------
        DataFrame
            Four rows for each feature: `gate` is "feature" or "random", and `inputs` says whether
            what it covers is "kept" alone or "removed". `own_share` is the share of the label's
            examples that then have the label, `other_share` that of all others; `cross_entropy`
            and `other_cross_entropy` are the two sides' means. For one number they are `output`
            and `kept`, the share of the effect. Single examples have `holds`: whether the bound
            that the feature was found for is met there.

        Examples
        --------
        >>> import dimer
        >>> build = dimer.network.Builder((3,))
        >>> model = dimer.Model(build.graph(build.dense("input", [[3], [2], [1]])))
        >>> result = dimer.extract(model, [[1, 1, 1]], epsilon=1 / 3)
        >>> trials = result.evaluate(model, baseline=[0, 0, 1])
        >>> trials.loc[0, ["gate", "inputs", "holds"]].to_dict()
        {'gate': 'feature', 'inputs': 'kept', 'holds': True}
        """
        return evaluation.evaluate(self, model, X, y, baseline, seed, batch_size)

    def lp(self, label: Any = None, epsilon: Any = None, example: Any = None) -> "cvxpy.Problem":
        """The feature's last linear program, over all gates and in the units of `area`.

        Parameters
        ----------
        label, epsilon, example : optional
            Which feature. One that the result has only one of can be left out.

        Returns
        -------
        cvxpy.Problem
            Its one variable is `gate`, from 0 to 1. The first constraint holds the tangents of the
            bound. Beyond one layer, two more keep the gates where those tangents can be trusted.

        Examples
        --------
        >>> import dimer
        >>> build = dimer.network.Builder((3,))
        >>> model = dimer.Model(build.graph(build.dense("input", [[3], [2], [1]])))
        >>> problem = dimer.extract(model, [[1, 1, 1]], epsilon=1 / 3).lp()
        >>> import cvxpy
        >>> gate = problem.var_dict["gate"]
        >>> without = cvxpy.Problem(problem.objective, [*problem.constraints, gate[1] == 0])
        >>> round(float(problem.solve()), 3), round(float(without.solve()), 3)
        (1.5, 2.0)
        """
        task = lookup.one_task(self, label, example)
        [row] = lookup.rows_of(self, task, lookup.one_place(self, epsilon))
        return last_lp(self, row, self._constraints)

    def save(self, path: PathLike) -> None:
        """Write the result as HDF5, whole or not at all. `dimer.load_result` opens it.

        Parameters
        ----------
        path : path

        Returns
        -------
        None

        Examples
        --------
        >>> import dimer
        >>> build = dimer.network.Builder((3,))
        >>> model = dimer.Model(build.graph(build.dense("input", [[3], [2], [1]])))
        >>> result = dimer.extract(model, [[1, 1, 1]], epsilon=1 / 3)
        >>> result.save("result.h5")
        >>> dimer.load_result("result.h5").mode
        'example'
        """
        with storage.writing(path, "result") as group:
            file.write(group, self)

    # ---- The genome and figures, whose modules are imported on first use

    def regions(
        self,
        *,
        label: Any = None,
        epsilon: Any = None,
        example: Any = None,
        gap: int = 0,
        test: Any = None,
    ) -> pd.DataFrame:
        """Merge the kept bins of genomic tracks into regions, and test them on unseen genes.

        Parameters
        ----------
        label, epsilon, example : one value or a list, optional
            By default all.
        gap : int
            Also merge across up to this many bases that are not kept.
        test : Dataset, optional
            Labelled genes that shaped neither the feature nor the model.

        Returns
        -------
        DataFrame
            A row for each region; `dimer.genomics.regions` describes the columns.

        Examples
        --------
        >>> import dimer
        >>> from sklearn.linear_model import LogisticRegression
        >>> data = dimer.genomics.simulate_g1e(800, unchanged=True)
        >>> rest, unseen = dimer.genomics.split_by_chromosome(data)
        >>> fitted = LogisticRegression(C=1e-3).fit(rest.X.reshape(len(rest), -1), rest.y)
        >>> result = dimer.extract(dimer.from_sklearn(fitted), rest, epsilon=0.1)
        >>> largest = result.regions(label="repressed", test=unseen).iloc[0]
        >>> largest[["track", "direction", "against"]].tolist()
        ['TAL1', 'depleted', 'unchanged']
        """
        from dimer import genomics

        return genomics.regions(
            self, label=label, epsilon=epsilon, example=example, gap=gap, test=test
        )

    def runs(
        self,
        *,
        label: Any = None,
        epsilon: Any = None,
        example: Any = None,
        gap: int | None = None,
        min_length: int = 1,
    ) -> pd.DataFrame:
        """The sites that the features keep of DNA.

        Parameters
        ----------
        label, epsilon, example : one value or a list, optional
            By default all.
        gap : int, optional
            Bridge up to this many positions that are not kept, and write N for them. By default
            sites are spelled whole.
        min_length : int
            Leave out shorter ones.

        Returns
        -------
        DataFrame
            A row for each site; `dimer.genomics.runs` describes the columns.

        Examples
        --------
        >>> import dimer
        >>> from sklearn.linear_model import LogisticRegression
        >>> data = dimer.genomics.simulate_sequences(400, 6, motif="GATAAG")
        >>> model = dimer.from_sklearn(LogisticRegression().fit(data.X.reshape(400, -1), data.y))
        >>> result = dimer.extract(model, data, epsilon=0, labels=["bound"], baseline="mean")
        >>> result.runs()["sequence"].tolist()
        ['GATAAG']
        """
        from dimer import genomics

        return genomics.runs(
            self, label=label, epsilon=epsilon, example=example, gap=gap, min_length=min_length
        )

    def write_bed(
        self,
        path: PathLike,
        genes: Any = None,
        *,
        label: Any = None,
        epsilon: Any = None,
        example: Any = None,
        gap: int | None = None,
        test: Any = None,
    ) -> None:
        """Write the regions or sites at their places on the genome, as `genomics.write_bed` does.

        Parameters
        ----------
        path : path
            A file of regions holds one ε. With ``{epsilon}`` in the path, each gets its own.
        genes : Dataset, path or DataFrame, optional
            Where to place a label's feature: at a Dataset's genes of that label, or at all genes of
            an annotation. Single examples lie at their own places.
        label, epsilon, example : one value or a list, optional
            By default all.
        gap : int, optional
            As in `regions` and `runs`.
        test : Dataset or DataFrame, optional
            For tracks: unseen genes, or the table that ``regions(test=…)`` gave. Only regions with
            q < 0.05 are then written, each with its q.

        Returns
        -------
        None

        Examples
        --------
        >>> import dimer
        >>> from sklearn.linear_model import LogisticRegression
        >>> data = dimer.genomics.simulate_g1e(800, unchanged=True)
        >>> rest, unseen = dimer.genomics.split_by_chromosome(data)
        >>> fitted = LogisticRegression(C=1e-3).fit(rest.X.reshape(len(rest), -1), rest.y)
        >>> result = dimer.extract(dimer.from_sklearn(fitted), rest, epsilon=0.1)
        >>> result.write_bed("induced.bed", data, label="induced", test=unseen)
        >>> Path("induced.bed").read_text().split()[3]
        'sim...|induced|0.1|...|enriched|against=unchanged|q=...'
        """
        from dimer import genomics

        genomics.write_bed(
            self, path, genes, label=label, epsilon=epsilon, example=example, gap=gap, test=test
        )

    def write_bedgraph(
        self,
        path: PathLike,
        genes: Any = None,
        *,
        label: Any = None,
        epsilon: Any = None,
        example: Any = None,
        track: Any = None,
        value: str = "change",
        gap: int = 0,
        test: Any = None,
    ) -> list[Path]:
        """Write the features as signal tracks, as `genomics.write_bedgraph` does.

        Parameters
        ----------
        path : path
            With ``{track}``, ``{epsilon}`` or ``{label}`` in it, where that makes several files.
        genes : Dataset, path or DataFrame, optional
            Where to place a label's feature: at a Dataset's genes of that label, or at all genes of
            an annotation. Single examples lie at their own places.
        label, epsilon, example, track : optional
            By default all.
        value : {"change", "value", "gate", "score", "q_value"}
            The feature minus the baseline, a column of `features`, or −log10 of the region's q.
        gap : int
            As in `regions`, for the test.
        test : Dataset or DataFrame, optional
            For tracks: unseen genes, or the table that ``regions(test=…)`` gave. Only regions with
            q < 0.05 are then written.

        Returns
        -------
        list of Path
            The files written.

        Examples
        --------
        >>> import dimer
        >>> from sklearn.linear_model import LogisticRegression
        >>> data = dimer.genomics.simulate_g1e(800, unchanged=True)
        >>> rest, unseen = dimer.genomics.split_by_chromosome(data)
        >>> fitted = LogisticRegression(C=1e-3).fit(rest.X.reshape(len(rest), -1), rest.y)
        >>> result = dimer.extract(dimer.from_sklearn(fitted), rest, epsilon=0.1)
        >>> result.write_bedgraph("{track}.bedGraph", data, test=unseen)[0].name
        'GATA1.bedGraph'
        """
        from dimer import genomics

        return genomics.write_bedgraph(
            self,
            path,
            genes,
            label=label,
            epsilon=epsilon,
            example=example,
            track=track,
            value=value,
            gap=gap,
            test=test,
        )

    def write_fasta(
        self,
        path: PathLike,
        *,
        label: Any = None,
        epsilon: Any = None,
        example: Any = None,
        gap: int | None = None,
        min_length: int = 1,
    ) -> None:
        """Write the `runs` of DNA as FASTA, for tools that find or compare motifs.

        Parameters
        ----------
        path : path
        label, epsilon, example, gap, min_length : optional
            As in `runs`.

        Returns
        -------
        None

        Examples
        --------
        >>> import dimer
        >>> from sklearn.linear_model import LogisticRegression
        >>> data = dimer.genomics.simulate_sequences(400, 6, motif="GATAAG")
        >>> model = dimer.from_sklearn(LogisticRegression().fit(data.X.reshape(400, -1), data.y))
        >>> result = dimer.extract(model, data, epsilon=0, labels=["bound"], baseline="mean")
        >>> result.write_fasta("runs.fa")
        >>> Path("runs.fa").read_text().split()
        ['>bound|0.0|0-6', 'GATAAG']
        """
        from dimer import genomics

        genomics.write_fasta(
            self,
            path,
            label=label,
            epsilon=epsilon,
            example=example,
            gap=gap,
            min_length=min_length,
        )

    def plot(
        self,
        label: Any = None,
        epsilon: Any = None,
        example: Any = None,
        *,
        test: Any = None,
        gap: int = 0,
    ) -> "Figure":
        """Draw the reference beside its features, in the way that suits the data.

        Parameters
        ----------
        label, epsilon, example : one value or a list, optional
            By default as many as stay legible. The figure says what it leaves out.
        test : Dataset or DataFrame, optional
            For tracks: unseen genes, or the table that ``regions(test=…)`` gave. Only regions with
            q < 0.05 are then in colour.
        gap : int
            As in `regions`.

        Returns
        -------
        matplotlib.figure.Figure

        Examples
        --------
        >>> import dimer
        >>> from sklearn.linear_model import LogisticRegression
        >>> data = dimer.genomics.simulate_g1e(800, unchanged=True)
        >>> rest, unseen = dimer.genomics.split_by_chromosome(data)
        >>> fitted = LogisticRegression(C=1e-3).fit(rest.X.reshape(len(rest), -1), rest.y)
        >>> result = dimer.extract(dimer.from_sklearn(fitted), rest, epsilon=0.1)
        >>> result.plot(test=unseen).savefig("features.pdf")
        """
        from dimer.plots import plot_features

        return plot_features(self, label, epsilon, example, test=test, gap=gap)

    def plot_sweep(self, certificate: pd.DataFrame | None = None) -> "Figure":
        """Draw area against ε.

        Parameters
        ----------
        certificate : DataFrame, optional
            From `dimer.certify`. A band then reaches from each area down to the proved bound.

        Returns
        -------
        matplotlib.figure.Figure

        Examples
        --------
        >>> import dimer
        >>> build = dimer.network.Builder((3,))
        >>> model = dimer.Model(build.graph(build.dense("input", [[3], [2], [1]])))
        >>> result = dimer.extract(model, [[1, 1, 1], [1, 2, 3]], epsilon=[0.1, 0.5])
        >>> result.plot_sweep().savefig("sweep.svg")
        """
        from dimer.plots import plot_sweep

        return plot_sweep(self, certificate)

    def plot_matrix(self, epsilon: Any = None) -> "Figure":
        """Draw `matrix` as a heat map, with each label's roll-up.

        Parameters
        ----------
        epsilon : number, optional
            By default the middle one.

        Returns
        -------
        matplotlib.figure.Figure

        Examples
        --------
        >>> import dimer
        >>> build = dimer.network.Builder((3,))
        >>> model = dimer.Model(build.graph(build.dense("input", [[3], [2], [1]])))
        >>> result = dimer.extract(model, [[1, 1, 1], [1, 2, 3]], epsilon=[0.1, 0.5])
        >>> result.plot_matrix(0.1).savefig("matrix.png")
        """
        from dimer.plots import plot_matrix

        return plot_matrix(self, epsilon)


def load_result(path: PathLike) -> Result:
    """Open a result that `Result.save` wrote.

    Parameters
    ----------
    path : path

    Returns
    -------
    Result

    Examples
    --------
    >>> import dimer
    >>> build = dimer.network.Builder((3,))
    >>> model = dimer.Model(build.graph(build.dense("input", [[3], [2], [1]])))
    >>> result = dimer.extract(model, [[1, 1, 1], [1, 2, 3]], epsilon=[0.1, 0.5])
    >>> result.save("result.h5")
    >>> load_result("result.h5").epsilons.tolist()
    [0.1, 0.5]
    """
    # The file closes by itself once nothing refers to it, which examples left on disk do.
    source = storage.open_hdf5(storage.existing_file(path), path)
    with storage.understanding(path):
        storage.check_format(source, "result", path)
        stored = file.read(source)
        return Result(stored.tasks, stored.epsilons, stored.found, stored.model, stored.settings)
