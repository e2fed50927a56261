"""Whether a feature's regions tell the labels apart in genes that did not shape them."""

from typing import Any

import numpy as np
import pandas as pd

from dimer.data import seen
from dimer.data.dataset import Dataset
from dimer.errors import InputError, listing
from dimer.genomics.compared import by_track, labels_of, matching

MAX_VALUES = 2**27
_PERMUTATIONS = 1999, 9999
# Between those two counts, as many permutations are drawn as take this many random numbers.
_DRAWS = 2**24
_AT_ONCE = 2**21


def tested(table: pd.DataFrame, result: Any, test: Any) -> pd.DataFrame:
    """The table of regions with `difference`, `ci_low`, `ci_high`, `p_value` and `q_value`."""
    from scipy.stats import false_discovery_control

    if not isinstance(test, Dataset) or test.y is None:
        raise InputError(
            "test= takes a Dataset of other genes with their labels, such as the second part of "
            "dimer.training.split(data)."
        )
    test = matching(result, test, "test")
    _check_unseen(result, test)
    labels, loci = labels_of(result, test), _loci(result, test)
    columns = np.full((len(table), 4), np.nan)
    for label, rows in table.groupby("label", sort=False, observed=True).indices.items():
        own = labels == label
        if min(own.sum(), (~own).sum()) < 2:
            raise InputError(
                f"test has {own.sum():,} examples of the label {label!r} and {(~own).sum():,} of "
                f"others ({listing(pd.unique(labels[~own]), 4)}). Give at least two of each."
            )
        regions = table.iloc[rows][["track", "from", "to", "direction"]]
        distinct = regions.drop_duplicates()
        sign = np.where(distinct["direction"] == "enriched", 1, -1)
        figures = _compared(_region_means(result, test, distinct), own, sign, loci)
        columns[rows] = figures[regions.groupby(list(regions), sort=False, observed=True).ngroup()]
    names = ("difference", "ci_low", "ci_high", "p_value")
    table = table.assign(**dict(zip(names, columns.T, strict=True)))
    return table.assign(q_value=false_discovery_control(columns[:, 3]))


def _check_unseen(result: Any, test: Dataset) -> None:
    shaped = {
        "the feature": _extracted_from(result, test),
        "the model": seen.recorded(result.model and result.model.seen, test),
    }
    for what, mask in shaped.items():
        if mask.any():
            raise InputError(
                f"{mask.sum():,} of the {len(test):,} examples to test on shaped {what} "
                f"({listing(test.ids[mask], 3)}), so they would confirm even noise. Set some aside "
                "first, with `rest, unseen = dimer.training.split(data)`: train on the rest, "
                "extract from the rest, and test on the unseen."
            )


def _extracted_from(result: Any, test: Dataset) -> np.ndarray:
    """Which of the examples were passed to `extract`, as far as their ids show it."""
    if (ids := result.seen) is None:
        ids = result.summary["example"] if result.mode == "example" else []
    shared = pd.Index(test.ids).isin(ids)
    if shared.any() and seen.has_row_numbers(test) and not _is_of_source(result, test):
        return np.zeros(len(test), bool)
    return shared


def _is_of_source(result: Any, test: Dataset) -> bool:
    """Whether the result shows that it was made from the array whose rows `test` numbers."""
    references, baseline = result.tasks.references, result.ends(np.zeros(1, int)).baseline
    source = np.asarray(seen.source_mean(test)).ravel()
    if np.allclose(baseline[0], source, rtol=1e-6, atol=0):
        return True
    if result.mode == "example":
        rows = pd.Index(references.ids).get_indexer(test.ids)
        return np.array_equal(references.X[rows[rows >= 0]], test.X[rows >= 0])
    if np.allclose(np.average(references.X, 0, result.counts).ravel(), source, rtol=1e-6, atol=0):
        return True
    own = labels_of(result, test) == references.y[0]
    return bool(own.any()) and np.allclose(test.X[own].mean(0, float), references.X[0], 1e-5, 0)


def _region_means(result: Any, test: Dataset, regions: pd.DataFrame) -> np.ndarray:
    """Each gene's mean in each region; (genes, regions)."""
    if len(test) * len(regions) > MAX_VALUES:
        raise InputError(
            f"That would be {len(regions):,} regions in each of {len(test):,} genes, and the limit "
            f"is {MAX_VALUES:,} in all. Choose one epsilon, or fewer examples."
        )
    track = pd.Index(result.axes["track"]).get_indexer(regions["track"])
    low, high = (
        np.searchsorted(np.sort(result.axes["offset"]), regions[e]) for e in ("from", "to")
    )
    means = np.empty((len(test), len(regions)))
    for place, values in by_track(test):
        sums = np.pad(values.cumsum(axis=2, dtype=float), ((0, 0), (0, 0), (1, 0)))
        means[place] = (sums[:, track, high] - sums[:, track, low]) / (high - low)
    return means


def _loci(result: Any, test: Dataset) -> np.ndarray:
    """A number for each gene, which it shares with the genes whose windows overlap its own."""
    if test.info is None or not {"chrom", "tss"} <= set(test.info):
        return np.arange(len(test))
    chrom, site = pd.factorize(test.info["chrom"])[0], test.info["tss"].to_numpy()
    order = np.lexsort((site, chrom))
    apart = (np.diff(chrom[order]) != 0) | (np.diff(site[order]) > np.ptp(result.axes["offset"]))
    return np.append(0, apart.cumsum())[np.argsort(order)]


def _compared(values: np.ndarray, own: np.ndarray, sign: np.ndarray, loci: np.ndarray) -> Any:
    """For each column: the difference of the two sides' means, its 95% interval, and p."""
    from scipy.stats import t

    sides = values[own], values[~own]
    difference = sides[0].mean(axis=0) - sides[1].mean(axis=0)
    parts = np.array([side.var(axis=0, ddof=1) / len(side) for side in sides])
    variance, tiny = parts.sum(axis=0), np.finfo(float).tiny
    shares = parts / (variance + tiny)
    freedom = 1 / (1 / np.array([own.sum() - 1, (~own).sum() - 1]) @ shares**2).clip(min=1e-9)

    # Neighbours see the same peaks and often share a label, so they are less than two witnesses.
    contrast = np.where(own, 1 / own.sum(), -1 / (~own).sum())
    residuals = values - np.where(own[:, None], *(side.mean(axis=0) for side in sides))
    residuals *= contrast[:, None]
    together = np.square(pd.DataFrame(residuals).groupby(loci).sum().to_numpy()).sum(axis=0)
    widening = np.sqrt(np.maximum(1, together / (np.square(residuals).sum(axis=0) + tiny)))

    reach = t.ppf(0.975, freedom) * np.sqrt(variance) * widening
    p_value = _permuted(sign * (values - values[0]), contrast, sign * difference / widening)
    return np.column_stack([difference, difference - reach, difference + reach, p_value])


def _permuted(values: np.ndarray, contrast: np.ndarray, observed: np.ndarray) -> np.ndarray:
    """How often shuffled labels give each column a difference as large as the one observed.

    A t-test will not do: where few genes have a peak and the labels are unequal in size, it finds
    differences in noise several times as often as it says.
    """
    from scipy.stats import norm, pearson3, skew

    count, random = len(values), np.random.default_rng(0)
    total, step = (
        int(np.clip(_DRAWS // count, *_PERMUTATIONS)),
        max(1, _AT_ONCE // max(values.shape)),
    )
    spread = values.std(axis=0) * np.sqrt(np.square(contrast).sum() * count / (count - 1))
    reached = np.zeros(values.shape[1])
    for start in range(0, total, step):
        shuffles = random.permuted(np.tile(contrast, (min(step, total - start), 1)), axis=1)
        reached += (shuffles @ values >= observed - 1e-9 * spread).sum(axis=0)
    p_value = np.where(spread > 0, (1 + reached) / (1 + total), 1)
    # Beyond every shuffle, the tail is continued from the exact first three moments of them all.
    if (far := (reached == 0) & (spread > 0)).any():
        z = observed[far] / spread[far]
        lean = skew(values[:, far]) * skew(contrast) * np.sqrt(count - 1) / (count - 2)
        tail = np.maximum(norm.sf(z), pearson3.sf(z, lean.clip(min=0)))
        p_value[far] = np.minimum(p_value[far], tail)
    return p_value
