"""Labels for genes, from differential-expression results or from expression levels."""

import re
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from dimer.data.control import CONTROL
from dimer.errors import InputError, PathLike, listing, warn
from dimer.genomics.io import expression
from dimer.genomics.io.comparisons import read_comparison
from dimer.genomics.io.schemas import ExpressionSchema
from dimer.genomics.names import OTHER_NAMES, UnmatchedError, as_names, match_genes, report_dropped
from dimer.genomics.tracks import controls

# A spreadsheet turns the symbols MARCH1 and SEPT2 into 1-Mar and 2-Sep, or into whole dates.
_DATE = re.compile(r"\d\d?[-. ]+(Feb|Mar|Apr|Sep|Oct|Nov|Dec)|\d{4}-\d\d-\d\d( 00:00:00)?")
# A control needs at least this many genes for each that changes.
_FEWEST_CONTROLS = 0.1
# A table of this many genes, with no adjusted p-value above this, was cut to its significant ones.
_MANY_GENES = 100
_LOOSEST_CUT = 0.1


def differential_labels(
    table: PathLike | pd.DataFrame,
    *,
    padj: float = 0.05,
    log2_fold_change: float = 1.0,
    induced: str = "positive",
    unchanged: bool | str = "matched",
    contrast: str | Sequence[str] | None = None,
    gene: str | None = None,
    columns: Sequence[str] | None = None,
    schema: ExpressionSchema | str | None = None,
) -> pd.Series:
    """Label genes as ``induced`` or ``repressed``, and as many ``unchanged`` as their control.

    Parameters
    ----------
    table : path or DataFrame
        A result of DESeq2, edgeR, limma, cuffdiff, Seurat, scanpy or the like.
    padj : float
        Genes need an adjusted p-value below this. A missing one never is.
    log2_fold_change : float
        Genes need at least this absolute log2 fold change.
    induced : {"positive", "negative"}
        The sign of an induced gene's log fold change.
    unchanged : "matched" or bool
        The control, among the genes that were tested and pass neither cut. By default each changed
        gene gets the one nearest to it in expression, where the table gives that, and else a random
        one. The same table always gives the same genes, and one that was cut to its significant
        genes gives none. True takes them all, and False none.
    contrast : str or (str, str), optional
        The comparison to use, where the table holds several: a cluster's or a contrast's name or,
        for cuffdiff, the samples (before, after).
    gene : str, optional
        The column that names genes; by default the row names or a column such as `gene_id`.
    columns : (str, str), optional
        The columns of log2 fold change and adjusted p-value, if their names are unusual.
    schema : str or ExpressionSchema, optional
        A tool's name, such as "presto", or a record as `read_schema` gives it, in place of what
        dimer would work out.

    Returns
    -------
    Series
        Indexed by gene, without the genes that get no label. A gene whose rows disagree is left
        out, and listed in ``attrs["dropped"]``. With ``attrs["levels"]``, the genes' expression,
        `build_dataset` keeps the control matched where the annotation lacks some of them.

    Examples
    --------
    >>> table = pd.DataFrame({"gene": ["Hbb", "Kit", "Actb"], "logFC": [5, -3, 0.1], "FDR": 0.01})
    >>> differential_labels(table).to_dict()
    {'Hbb': 'induced', 'Kit': 'repressed'}
    >>> differential_labels(table.assign(FDR=[0.01, 0.01, 0.9])).to_dict()
    {'Hbb': 'induced', 'Kit': 'repressed', 'Actb': 'unchanged'}
    """
    _check_padj(padj)
    if not (isinstance(log2_fold_change, Real) and log2_fold_change >= 0):
        raise InputError(f"log2_fold_change={log2_fold_change!r} must be 0 or more; see induced=.")
    matching = isinstance(unchanged, str) and unchanged == "matched"
    if not matching and not isinstance(unchanged, bool | np.bool_):
        raise InputError(f'unchanged={unchanged!r} must be "matched", True or False.')
    rows, source = read_comparison(
        table, induced, contrast, gene, columns, schema=schema, with_level=matching
    )
    fold = rows["fold"].to_numpy()
    adjusted = rows["adjusted"].to_numpy()
    changed = (adjusted < padj) & (abs(fold) >= log2_fold_change) & (fold != 0)
    labels = np.where(changed, np.where(fold > 0, "induced", "repressed"), "")
    # A large change that falls short of significance is no evidence of none.
    steady = (adjusted >= padj) & (abs(fold) < (log2_fold_change or 1))
    if matching:
        control = _matched_control(rows, changed, steady, source)
        labels = np.where(rows.index.isin(control), CONTROL, labels)
    elif unchanged and changed.any():
        if not steady.any():
            raise InputError(
                f"{source} has no unchanged gene: none has an adjusted p-value of {padj} or more "
                "with a small fold change. If it was cut to the significant genes, use the whole "
                "table."
            )
        labels = np.where(steady, CONTROL, labels)
    remedy = f"No gene passes padj={padj} and log2_fold_change={log2_fold_change}: loosen them"
    by_row = pd.Series(labels, rows.index)
    series = _finished("differential_labels", by_row, source, remedy, strays=rows.attrs["strays"])
    series.attrs[OTHER_NAMES] = rows.attrs[OTHER_NAMES]
    if matching and (series == CONTROL).any():
        levels = rows["level"].groupby(level=0, sort=False).mean()
        series.attrs["levels"] = levels.reindex(series.index).dropna().to_dict()
    return series


def _matched_control(
    rows: pd.DataFrame, changed: np.ndarray, steady: np.ndarray, source: str
) -> pd.Index:
    """The names of the control's genes. Only genes that will keep their label take part."""
    kinds = np.select([changed & (rows["fold"] > 0), changed, steady], ["up", "down", CONTROL], "")
    genes = _one_label_each(pd.Series(kinds, rows.index))
    levels = rows["level"].groupby(level=0, sort=False).mean().reindex(genes.index)
    is_candidate = genes.to_numpy() == CONTROL
    candidates = levels[is_candidate]
    partners = levels[~is_candidate]
    was_cut = len(rows) >= _MANY_GENES and rows["adjusted"].max() <= _LOOSEST_CUT
    if len(candidates) and (was_cut or len(candidates) < _FEWEST_CONTROLS * len(partners)):
        warn(
            f"{source} seems cut to its significant genes, so its {len(candidates):,} others are "
            "no fair control and get no label. Give the whole table, or pass unchanged=True to "
            "take them."
        )
        return pd.Index([])
    return controls.matched(partners, candidates)


def fold_change_labels(
    table: PathLike | pd.DataFrame,
    *,
    padj: float | None = None,
    induced: str = "positive",
    contrast: str | Sequence[str] | None = None,
    gene: str | None = None,
    columns: Sequence[str] | None = None,
    schema: ExpressionSchema | str | None = None,
) -> pd.Series:
    """Each tested gene's log2 fold change, as labels for a regression. Induced genes are high.

    Parameters
    ----------
    table, induced, contrast, gene, columns, schema
        As in `differential_labels`.
    padj : float, optional
        Keep only the genes with an adjusted p-value below this.

    Returns
    -------
    Series
        Indexed by gene; the mean, where a gene has several rows. Genes that were not tested, or
        whose change is infinite, are listed in ``attrs["dropped"]``.

    Examples
    --------
    >>> table = pd.DataFrame({"gene": ["Hbb", "Kit"], "logFC": [-5, 3], "FDR": 0.01})
    >>> fold_change_labels(table, induced="negative").to_dict()
    {'Hbb': 5.0, 'Kit': -3.0}
    """
    if padj is not None:
        _check_padj(padj)
    rows, source = read_comparison(table, induced, contrast, gene, columns, schema=schema)
    tested = rows.notna().all(axis=1).to_numpy()
    finite = np.isfinite(rows["fold"].to_numpy())
    kept = tested & finite & (padj is None or rows["adjusted"].to_numpy() < padj)
    folds = rows["fold"][kept].groupby(level=0, sort=False).mean()
    reasons = {"not tested": ~tested, "an infinite fold change": tested & ~finite}
    lost = ~rows.index.isin(folds.index)
    dropped = [(name, why) for why, mask in reasons.items() for name in rows.index[mask & lost]]
    remedy = "No gene was tested" if padj is None else f"No gene passes padj={padj}: loosen it"
    series = _finished("fold_change_labels", folds, source, remedy, dropped, rows.attrs["strays"])
    series.attrs[OTHER_NAMES] = rows.attrs[OTHER_NAMES]
    return series


def _check_padj(padj: Any) -> None:
    if not (isinstance(padj, Real) and 0 < float(padj) <= 1):
        raise InputError(f"padj={padj!r} must be above 0 and at most 1.")


def expression_labels(
    table: PathLike | pd.DataFrame | pd.Series,
    column: str | Sequence[str] | None = None,
    *,
    quantile: float | tuple[float, float] = 0.5,
    threshold: float | tuple[float, float] | None = None,
    gene: str | None = None,
    schema: ExpressionSchema | str | None = None,
) -> pd.Series:
    """Label genes as ``expressed`` (above a cut) or ``silent`` (at or below it).

    Parameters
    ----------
    table : path, DataFrame or Series
        A column for each sample, or the output of featureCounts, HTSeq, STAR, Salmon or the like.
    column : str or list of str, optional
        The sample, or replicates to average. By default the only column of numbers, or `TPM`.
    quantile : float or (float, float)
        Where to cut; by default at the median. With two, the genes between get no label.
    threshold : float or (float, float), optional
        The same in the table's own units, instead of `quantile`.
    gene : str, optional
        The column that names genes; by default the row names or a column such as `gene_id`.
    schema : str or ExpressionSchema, optional
        A tool's name, such as "presto", or a record as `read_schema` gives it, in place of what
        dimer would work out.

    Returns
    -------
    Series
        Indexed by gene. Genes without a level are listed in ``attrs["dropped"]``.

    Examples
    --------
    >>> expression_labels(pd.Series({"Hbb": 900.0, "Kit": 0.2}), threshold=1).to_dict()
    {'Hbb': 'expressed', 'Kit': 'silent'}
    """
    if isinstance(table, pd.Series):
        table = pd.DataFrame({"gene": table.index, "level": table.array})
        gene = "gene"
    read = expression.read(table, schema)
    naming = expression.gene_column(read, gene)
    source = read.source
    genes = as_names(read.frame[naming])
    real = ~expression.is_counter(genes)
    if column is None:
        column = expression.level_column(read, naming)
    names = list(column) if isinstance(column, list | tuple) else [column]
    found = [read.column(name, "column=") for name in names or [None]]
    genes = genes[real]
    levels = np.mean([read.numbers(name) for name in found], axis=0)[real]
    low, high = _cuts(levels[np.isfinite(levels)], quantile, threshold, source)
    labels = np.select([levels > high, levels <= low], ["expressed", "silent"], "")
    missing = [(name, "no expression level") for name in genes[np.isnan(levels)]]
    remedy = "No gene lies beyond the cuts: move them"
    series = _finished("expression_labels", pd.Series(labels, genes), source, remedy, missing)
    series.attrs[OTHER_NAMES] = expression.other_names(read, naming)
    return series


def _cuts(levels: np.ndarray, quantile: Any, threshold: Any, source: str) -> tuple[float, float]:
    name, given = ("quantile", quantile) if threshold is None else ("threshold", threshold)
    cuts = list(given) if isinstance(given, list | tuple) else [given, given]
    sound = len(cuts) == 2 and all(isinstance(cut, Real) for cut in cuts) and cuts[0] <= cuts[1]
    if not sound or (threshold is None and not 0 <= cuts[0] <= cuts[1] <= 1):
        raise InputError(
            f"{name}={given!r} must be a number or (low, high); quantiles lie in 0 to 1."
        )
    if not len(levels):
        raise InputError(f"{source} has no expression levels in that column. Choose another.")
    low, high = np.quantile(levels, cuts) if threshold is None else cuts
    return low, high


def _finished(
    reader: str,
    labels: pd.Series,
    source: str,
    remedy: str,
    dropped: Sequence[Any] = (),
    strays: Sequence[Any] = (),
) -> pd.Series:
    """One label for each gene, with a warning of the `dropped` rows and of other comparisons'."""
    series = _one_label_each(labels, dropped)
    if series.empty and "dropped" in series.attrs:
        remedy = f"The genes have {series.attrs['dropped'][0][1]}: check gene="
    if series.empty:
        raise InputError(f"{source} gives no labels. {remedy}.")
    if strays:
        series.attrs["dropped"] = [*series.attrs.get("dropped", []), *strays]
    report_dropped(series, source, reader)
    return series


def _one_label_each(labels: pd.Series, dropped: Sequence[Any] = ()) -> pd.Series:
    """Labels indexed by distinct names, without blanks and genes whose rows disagree."""
    rows = pd.DataFrame({"gene": as_names(labels.index), "label": labels.to_numpy()})
    blank = rows["label"].isna() | rows["label"].isin([""])
    nameless = rows["gene"].isin(["", "-"])
    dropped = [*dropped, *((name, "no gene name") for name in rows["gene"][nameless & ~blank])]
    dates = np.array([bool(_DATE.fullmatch(name)) for name in rows["gene"]], bool)
    dropped += [(name, "a date for a name") for name in rows["gene"][dates & ~blank]]
    rows = rows[~nameless & ~dates].drop_duplicates()
    torn = rows["gene"].duplicated(keep=False)
    dropped += [(name, "rows that disagree") for name in rows["gene"][torn].unique()]
    series = rows[~torn & ~blank[rows.index]].set_index("gene")["label"]
    if dropped:
        series.attrs["dropped"] = dropped
    return series


def checked_labels(labels: Any) -> pd.Series:
    """A caller's labels, with one for each gene."""
    if not isinstance(labels, pd.Series | Mapping):
        raise InputError(
            f"labels is a {type(labels).__name__}. Give a Series indexed by gene, such as "
            "differential_labels(table) returns."
        )
    labels = labels if isinstance(labels, pd.Series) else pd.Series(labels)
    series = _one_label_each(labels, labels.attrs.get("dropped", ()))
    if "levels" in labels.attrs:
        series.attrs["levels"] = labels.attrs["levels"]
    return series


def join_labels(names: pd.Index, labels: pd.Series) -> tuple[np.ndarray, np.ndarray, list[Any]]:
    """Which names have a label, those labels, and (name, reason) for what either side loses."""
    places = match_genes(names, labels.index)
    found = places >= 0
    if not found.any():
        raise UnmatchedError(
            f"No label names a gene. The labels have {listing(labels.index, 4)} and the genes "
            f"{listing(names, 4)}. Use one kind of name on both sides: choose the table's column "
            "of ids or of symbols with gene=.",
            names,
        )
    dropped = list(labels.attrs.get("dropped", []))
    told = {name for name, _ in dropped}
    dropped += [(name, "no label") for name in names[~found] if name not in told]
    dropped += [(name, "not in the annotation") for name in labels.index.delete(places[found])]
    return found, labels.to_numpy()[places[found]], dropped
