"""Area against slack."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from dimer.errors import InputError, listing
from dimer.genomics.tracks.merging import keys_of
from dimer.plots import style
from dimer.plots.notes import provenance, verb_of

if TYPE_CHECKING:
    from dimer.result.result import Result

MOST_LABELS = 10
_MOST_BANDS = 4
_MARKERS = "osD^vPX<>*"


def plot_sweep(result: "Result", certificate: pd.DataFrame | None = None) -> Figure:
    """Draw each label's area against ε.

    Examples, and labels too many to name, are summed up by their median and quartiles.

    Parameters
    ----------
    result : Result
    certificate : DataFrame, optional
        From `dimer.certify`. A band then reaches from each area found down to the bound proved,
        and the least area lies within it.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> import dimer
    >>> from sklearn.linear_model import LogisticRegression
    >>> data = dimer.genomics.simulate_g1e(200)
    >>> model = dimer.from_sklearn(LogisticRegression(C=1e-3).fit(data.X.reshape(200, -1), data.y))
    >>> plot_sweep(dimer.extract(model, data)).savefig("sweep.svg")
    """
    table = _with_bounds(result.summary, certificate)
    many = len(result.labels) > MOST_LABELS
    pooled = many or result.mode == "example"
    spread = many or (pooled and len(result.labels) <= _MOST_BANDS)
    groups = [(f"{len(result.labels):,} labels", table)] if many else _by_label(result, table)
    figure, grid = style.new_figure(size=(5.6, 3.4))
    panel = grid[0, 0]
    handles = []
    names = []
    for number, (name, rows) in enumerate(groups):
        colour = style.COLOURS[number % len(style.COLOURS)]
        handles.append(_curve(panel, rows, colour, _MARKERS[number], spread))
        names.append(f"{name} (no feature)" if rows["area"].isna().all() else name)
    if "lower_bound" in table:
        handles += panel.plot([], [], color=style.MUTED, linewidth=1, linestyle="--")
        names.append("proved bound")
    style.legend(panel, handles, names, loc="upper left", bbox_to_anchor=(1, 1))
    _scale(panel, result.epsilons)
    panel.set_xlabel(_slack_name(table, verb_of(result)))
    panel.set_ylabel("area removed" if verb_of(result) == "removed" else "area")
    top = max(panel.dataLim.y1, 0) or 1
    panel.set_ylim(0, 1.05 * top)
    panel.grid(axis="y", color="#EEEEEE")
    panel.set_axisbelow(True)
    style.footnote(figure, _notes(result, table, pooled, spread))
    return figure


def _slack_name(summary: pd.DataFrame, verb: str) -> str:
    """What to call ε. The summary has a column for the quantity that it bounds."""
    if "cross_entropy" in summary:
        return "slack ε (cross-entropy)"
    if "kept" not in summary:
        return "slack ε"
    if verb == "removed":
        return "slack ε (share of the effect left)"
    return "slack ε (share of the effect lost)"


def _with_bounds(summary: pd.DataFrame, certificate: Any) -> pd.DataFrame:
    if certificate is None:
        return summary
    keys = keys_of(summary)
    needed = [*keys, "lower_bound"]
    if not isinstance(certificate, pd.DataFrame) or not set(needed) <= set(certificate):
        raise InputError(
            f"certificate must be a table with the columns {listing(needed)}. Pass what "
            "dimer.certify(model, result) returns."
        )
    bounds = certificate.drop_duplicates(keys).set_index(keys)["lower_bound"]
    places = bounds.index.get_indexer(pd.MultiIndex.from_frame(summary[keys]))
    if (places < 0).all():
        raise InputError("certificate has none of this result's features. Certify this result.")
    return summary.assign(lower_bound=np.where(places < 0, np.nan, bounds.to_numpy()[places]))


def _by_label(result: "Result", table: pd.DataFrame) -> list[tuple[str, pd.DataFrame]]:
    numbers = pd.Index(result.labels).get_indexer(table["label"])
    return [(style.plain(label, 28), table[numbers == n]) for n, label in enumerate(result.labels)]


def _curve(panel: Any, rows: pd.DataFrame, colour: str, marker: str, spread: bool) -> Any:
    areas = rows.groupby("epsilon")["area"]
    if "lower_bound" in rows:
        # Both edges of the band are medians over the same features: those that were certified.
        certified = rows.dropna(subset="lower_bound").groupby("epsilon")
        bound = certified["lower_bound"].median()
        panel.plot(bound, color=colour, linewidth=1, linestyle="--", marker="_", clip_on=False)
        _band(panel, bound, certified["area"].median(), colour)
    elif spread:
        _band(panel, areas.quantile(0.25), areas.quantile(0.75), colour)
    middle = areas.quantile(0.5)
    marker = marker if len(middle) <= 50 else ""
    options = {"markersize": 3.5, "linewidth": 1.4, "clip_on": False, "in_layout": False}
    return panel.plot(middle, color=colour, marker=marker, **options)[0]


def _band(panel: Any, low: pd.Series, high: pd.Series, colour: str) -> None:
    if len(low) == 1:
        panel.vlines(low.index, low, high, color=colour, alpha=0.25, linewidth=6)
    else:
        panel.fill_between(low.index, low, high, color=colour, alpha=0.18, linewidth=0)


def _scale(panel: Any, epsilons: np.ndarray) -> None:
    """Logarithmic where the slacks span decades, with a linear step from 0 if that is one."""
    positive = epsilons[epsilons > 0]
    if len(positive) > 1 and positive[-1] >= 20 * positive[0]:
        if epsilons[0] > 0:
            panel.set_xscale("log")
        else:
            panel.set_xscale("symlog", linthresh=10 ** np.floor(np.log10(positive[0])))
        panel.xaxis.set_major_formatter("{x:g}")
    # Lines without a feature have no extent, so the limits come from the slacks.
    panel.update_datalim(np.c_[epsilons, np.zeros(len(epsilons))])
    panel.autoscale_view()
    if len(epsilons) == 1:
        panel.set_xticks(epsilons)
    if epsilons[0] == 0:
        panel.set_xlim(left=0)


def _notes(result: "Result", table: pd.DataFrame, pooled: bool, spread: bool) -> list[str]:
    notes = provenance(result)
    if pooled:
        what = "examples" if result.mode == "example" else "labels"
        band = " and quartiles" if spread and "lower_bound" not in table else ""
        notes.append(f"Median{band} of {len(table) // len(result.epsilons):,} {what}.")
    missing = table["status"][table["area"].isna()].value_counts()
    return notes + [
        f"Left out: {count:,} of {len(table):,} features, {status}."
        for status, count in missing.items()
    ]
