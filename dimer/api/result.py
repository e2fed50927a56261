"""What `extract` returns: a sweep, with its ways out to figures and to the genome."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from dimer import genomics
from dimer.errors import PathLike
from dimer.files import storage
from dimer.result import Sweep, file

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Result(Sweep):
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
        `shaped` by smoothness, whole values or constraints.
    """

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
        return Result(*file.read(source))
