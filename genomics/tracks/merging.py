"""A result's kept bins merged into regions."""

from typing import Any

import numpy as np
import pandas as pd

from dimer.data.axes import kind_of
from dimer.errors import InputError, check_count, listing, warn
from dimer.genomics.tracks.compared import against, bin_size
from dimer.genomics.tracks.directions import UNCLEAR, with_unclear
from dimer.genomics.tracks.edges import with_edges
from dimer.genomics.tracks.evidence import LEVEL, tested

_KEYS = ("label", "epsilon", "example")


def regions(
    result: Any,
    *,
    label: Any = None,
    epsilon: Any = None,
    example: Any = None,
    gap: int = 0,
    test: Any = None,
) -> pd.DataFrame:
    """Merge the neighbouring bins of a feature on each track, and test them on unseen genes.

    Parameters
    ----------
    result : Result
        Of data with the axes `track` and `offset`.
    label, epsilon, example : optional
        As in `Result.select`; by default all.
    gap : int
        Also merge across up to this many bases that are not kept.
    test : Dataset, optional
        Labelled genes that shaped neither the feature nor the model. Any that did are refused,
        where their ids or values show it.

    Returns
    -------
    DataFrame
        `label`, `epsilon`, (`example`,) `track`, the offsets [`from`, `to`), `direction`
        (``enriched``, ``depleted``, or ``unclear`` where a label's genes do not differ beyond
        sampling error), what that is `against`, `area`, and `share` of the feature's area. Each
        feature's largest region comes first. A label's region could as well start anywhere from
        `from_low` to `from_high`, and end from `to_low` to `to_high`. For the necessary question,
        `inputs` says that they are ``removed``.

        With `test`, each label's genes are set `against` the control, or without one against the
        other labels. That gives the `difference` in the region's mean signal, its 95% interval
        `ci_low` to `ci_high`, a one-sided `p_value`, and Benjamini and Hochberg's `q_value` over
        all the rows. A region with q < 0.05 is never ``unclear``.

    Examples
    --------
    >>> import dimer
    >>> from sklearn.linear_model import LogisticRegression
    >>> data, unseen = dimer.genomics.split_by_chromosome(dimer.genomics.simulate_g1e(1250))
    >>> fitted = LogisticRegression(C=1e-3).fit(data.X.reshape(len(data), -1), data.y)
    >>> result = dimer.extract(dimer.from_sklearn(fitted), data, epsilon=0.1)
    >>> largest = regions(result, label="repressed", test=unseen).iloc[0]
    >>> largest["direction"], bool(largest["q_value"] < 0.05)
    ('depleted', True)
    """
    check_count("gap", gap, 0)
    bins = kept_bins(chosen(result, "tracks", label, epsilon, example))
    table, _ = merged(bins, ["track", "direction"], gap)
    order = np.lexsort((-table["area"], feature_numbers(table)))
    columns = [*keys_of(table), "track", "from", "to", "direction", "area", "share"]
    table = table[columns].iloc[order].reset_index(drop=True)
    sides = {name: against(result, name) for name in result.labels.tolist()}
    place = columns.index("direction") + 1
    table.insert(place, "against", table["label"].astype(object).map(sides))
    table = with_edges(table, result)
    if result.question == "necessary":
        table["inputs"] = "removed"
    if test is not None:
        table = tested(table, result, test)
    return with_unclear(table, result)


def with_tests(result: Any, test: Any, gap: int) -> pd.DataFrame:
    """A result's tested regions, from a Dataset to test on or from a table that `regions` gave."""
    if not isinstance(test, pd.DataFrame) or result.kind != "tracks":
        return regions(result, test=test, gap=gap)
    keys = keys_of(result.summary)
    needed = [*keys, "track", "from", "to", "direction", "against", "share", "q_value"]
    if not set(needed) <= set(test):
        raise InputError(
            f"test must be a Dataset, or a table with the columns {listing(needed, 10)}. Pass what "
            "result.regions(test=unseen) returns."
        )
    features = pd.MultiIndex.from_frame(result.summary[keys])
    return test[pd.MultiIndex.from_frame(test[keys]).isin(features)]


def passing(result: Any, test: Any, gap: int) -> pd.DataFrame:
    """The regions that pass their test."""
    table = with_tests(result, test, gap)
    return table[table["q_value"] < LEVEL].reset_index(drop=True)


def clear_regions(result: Any, gap: int) -> pd.DataFrame:
    """The regions that have a direction, with a warning if that leaves nothing of a feature."""
    table = regions(result, gap=gap)
    is_clear = table["direction"] != UNCLEAR
    lost = ~is_clear.groupby(feature_numbers(table)).transform("any")
    if lost.any():
        warn(
            f"No region of {listing(table['label'][lost].unique())} is written: its genes differ "
            "from the baseline by no more than sampling error. regions() lists them as 'unclear'."
        )
    return table[is_clear].reset_index(drop=True)


def chosen(result: Any, kind: str | None, label: Any, epsilon: Any, example: Any) -> Any:
    """The selected part of a result, once it is known to be of tracks or DNA as needed."""
    if not hasattr(result, "select"):
        raise InputError(f"Expected what dimer.extract returns, not a {type(result).__name__}.")
    axes = {"tracks": "track and offset", "dna": "position and base"}
    wanted = [kind] if kind else list(axes)
    if kind_of(result.axes) not in wanted:
        raise InputError(
            f"This needs data with the axes {', or '.join(axes[k] for k in wanted)}, but the "
            f"result has {listing(result.axes)}. Use regions for tracks and runs for DNA; name an "
            "array's axes with dimer.Dataset(X, y, axes=…)."
        )
    given = zip(_KEYS, (label, epsilon, example), strict=True)
    choice = {key: value for key, value in given if value is not None}
    return result.select(**choice) if choice else result


def keys_of(table: pd.DataFrame) -> list[str]:
    """The columns that tell a table's features apart."""
    return [key for key in _KEYS if key in table]


def feature_numbers(table: pd.DataFrame) -> np.ndarray:
    """A number for each row's feature."""
    return table.groupby(keys_of(table), sort=False, observed=True).ngroup().to_numpy()


def coordinates(result: Any, axis: str) -> np.ndarray:
    """Those of an axis, once they are known to be numbers."""
    if result.axes[axis].dtype.kind not in "iuf":
        raise InputError(f"The axis {axis!r} holds {listing(result.axes[axis], 3)}: give numbers.")
    return result.axes[axis]


def kept_bins(result: Any) -> pd.DataFrame:
    """`features`, with the offsets [`from`, `to`) and the `direction` of each bin."""
    coordinates(result, "offset")
    bins = result.features.rename(columns={"offset": "from"})
    # A gate that the solver's tolerance left ajar would count as a region, and be tested as one.
    widest = bins["gate"].groupby(feature_numbers(bins)).transform("max")
    bins = bins[bins["gate"] > 1e-6 * widest].reset_index(drop=True)
    direction = np.where(bins["reference"] > bins["baseline"], "enriched", "depleted")
    return bins.assign(to=bins["from"] + bin_size(result), direction=direction)


def changes(*columns: np.ndarray) -> np.ndarray:
    """The rows at which any of the columns differs from the row before, and the first row."""
    changed = np.ones(len(columns[0]), bool)
    changed[1:] = np.any([column[1:] != column[:-1] for column in columns], axis=0)
    return changed


def merged(pieces: pd.DataFrame, alike: list[str], gap: int) -> tuple[pd.DataFrame, np.ndarray]:
    """Neighbours of one feature that agree in `alike` as one row, and each piece's row there."""
    feature = feature_numbers(pieces)
    codes = [pd.factorize(pieces[column])[0] for column in alike]
    order = np.lexsort((pieces["from"], *codes[:1], feature))
    low = pieces["from"].to_numpy()[order]
    high = pieces["to"].to_numpy()[order]
    area = pieces["area"].to_numpy()[order]
    new = changes(feature[order], *(code[order] for code in codes))
    new[1:] |= low[1:] > high[:-1] + gap
    firsts = np.flatnonzero(new)
    table = pieces[[*keys_of(pieces), *alike, "from"]].iloc[order[firsts]].reset_index(drop=True)
    table["to"] = np.maximum.reduceat(high, firsts)
    table["area"] = np.add.reduceat(area, firsts)
    totals = np.bincount(feature[order], area)[feature[order[firsts]]]
    table["share"] = table["area"] / np.where(totals > 0, totals, 1)
    row = np.empty(len(order), int)
    row[order] = np.cumsum(new) - 1
    return table, row
