"""Whether a feature's regions tell the labels apart in genes that did not shape them."""

from typing import Any

import numpy as np
import pandas as pd

from dimer.data.dataset import Dataset
from dimer.errors import InputError, listing
from dimer.genomics.tracks.compared import (
    bins_of,
    by_track,
    control_of,
    labels_of,
    matching,
    named,
    signs_of,
)
from dimer.genomics.tracks.leaks import check_unseen
from dimer.problem.labels import control_label

# A region passes where its q is below this.
LEVEL = 0.05
MAX_VALUES = 2**27
_FEWEST_PERMUTATIONS = 1999
_MOST_PERMUTATIONS = 9999
# Between those two counts, as many permutations are drawn as take this many random numbers.
_DRAWS = 2**24
_AT_ONCE = 2**21
_TINY = np.finfo(float).tiny


def tested(table: pd.DataFrame, result: Any, test: Any) -> pd.DataFrame:
    """The table of regions with `difference`, `ci_low`, `ci_high`, `p_value` and `q_value`."""
    from scipy.stats import false_discovery_control

    check_labelled(test)
    test = matching(result, test, "test")
    check_unseen(result, test)
    labels = labels_of(result, test)
    loci = loci_of(test)
    columns = np.full((len(table), 4), np.nan)
    against = np.empty(len(table), object)
    for label, rows in table.groupby("label", sort=False, observed=True).indices.items():
        own = labels == label
        rest = _other_side(result, labels, label)
        against[rows] = named(pd.unique(labels[rest]))
        used = own | rest
        regions = table.iloc[rows][["track", "from", "to", "direction"]]
        distinct = regions.drop_duplicates()
        sign = signs_of(distinct)
        means = _region_means(result, test, distinct)
        figures = _compared(means[used], own[used], sign, loci[used])
        place_in_distinct = regions.groupby(list(regions), sort=False, observed=True).ngroup()
        columns[rows] = figures[place_in_distinct]
    names = ("difference", "ci_low", "ci_high", "p_value")
    table = table.assign(against=against, **dict(zip(names, columns.T, strict=True)))
    return table.assign(q_value=false_discovery_control(columns[:, 3]))


def check_labelled(test: Any) -> None:
    """Refuse what cannot serve as `test`."""
    if not isinstance(test, Dataset) or test.y is None:
        raise InputError(
            "test= takes a Dataset of other genes with their labels, such as the second part of "
            "dimer.training.split(data)."
        )


def _other_side(result: Any, labels: np.ndarray, label: Any) -> np.ndarray:
    """Which of the test's genes a label is set against: the control, or else all the others."""
    control = control_of(result) or control_label(pd.unique(labels))
    own = labels == label
    rest = ~own if control in (None, label) else labels == control
    if control not in (None, label) and min(own.sum(), rest.sum()) < 2:
        raise InputError(
            f"test has {own.sum():,} examples of the label {label!r} and {rest.sum():,} of its "
            f"control, {control!r}. Give at least two of each; to compare labels with each other, "
            'extract with baseline="others" and leave the control out of test.'
        )
    if min(own.sum(), rest.sum()) < 2:
        raise InputError(
            f"test has {own.sum():,} examples of the label {label!r} and {rest.sum():,} of "
            f"others ({listing(pd.unique(labels[rest]), 4)}). Give at least two of each."
        )
    return rest


def _region_means(result: Any, test: Dataset, regions: pd.DataFrame) -> np.ndarray:
    """Each gene's mean in each region; (genes, regions)."""
    if len(test) * len(regions) > MAX_VALUES:
        raise InputError(
            f"That would be {len(regions):,} regions in each of {len(test):,} genes, and the limit "
            f"is {MAX_VALUES:,} in all. Choose one epsilon, or fewer examples."
        )
    track, first, stop = bins_of(regions, result)
    means = np.empty((len(test), len(regions)))
    for place, values in by_track(test):
        sums = np.pad(values.cumsum(axis=2, dtype=float), ((0, 0), (0, 0), (1, 0)))
        means[place] = (sums[:, track, stop] - sums[:, track, first]) / (stop - first)
    return means


def loci_of(test: Dataset) -> np.ndarray:
    """A number for each gene, which it shares with the genes whose windows overlap its own."""
    if test.kind != "tracks" or test.info is None or not {"chrom", "tss"} <= set(test.info):
        return np.arange(len(test))
    chrom = pd.factorize(test.info["chrom"])[0]
    site = test.info["tss"].to_numpy()
    order = np.lexsort((site, chrom))
    window = np.ptp(test.axes["offset"])
    apart = (np.diff(chrom[order]) != 0) | (np.diff(site[order]) > window)
    return np.append(0, apart.cumsum())[np.argsort(order)]


def _compared(values: np.ndarray, own: np.ndarray, sign: np.ndarray, loci: np.ndarray) -> Any:
    """For each column: the difference of the two sides' means, its 95% interval, and p."""
    from scipy.stats import t

    ours = values[own]
    theirs = values[~own]
    difference = ours.mean(axis=0) - theirs.mean(axis=0)

    # Welch's variance of the difference, and Satterthwaite's degrees of freedom.
    our_part = ours.var(axis=0, ddof=1) / len(ours)
    their_part = theirs.var(axis=0, ddof=1) / len(theirs)
    variance = our_part + their_part
    our_share = our_part / (variance + _TINY)
    their_share = their_part / (variance + _TINY)
    inverse = our_share**2 / (len(ours) - 1) + their_share**2 / (len(theirs) - 1)
    freedom = 1 / inverse.clip(min=1e-9)

    # The difference is the sum of each gene's value times its weight in this contrast.
    contrast = np.where(own, 1 / len(ours), -1 / len(theirs))
    residuals = values - np.where(own[:, None], ours.mean(axis=0), theirs.mean(axis=0))
    widening = _widening(residuals * contrast[:, None], loci)

    reach = t.ppf(0.975, freedom) * np.sqrt(variance) * widening
    p_value = _permuted(sign * (values - values[0]), contrast, sign * difference / widening)
    return np.column_stack([difference, difference - reach, difference + reach, p_value])


def _widening(residuals: np.ndarray, loci: np.ndarray) -> np.ndarray:
    """Each column's cluster-robust standard error over its plain one, and at least 1.

    Neighbours see the same peaks and often share a label, so they count for less than two genes.
    """
    by_locus = pd.DataFrame(residuals).groupby(loci).sum().to_numpy()
    clustered = np.square(by_locus).sum(axis=0)
    independent = np.square(residuals).sum(axis=0)
    return np.sqrt(np.maximum(1, clustered / (independent + _TINY)))


def _permuted(values: np.ndarray, contrast: np.ndarray, observed: np.ndarray) -> np.ndarray:
    """How often shuffled labels give each column a difference as large as the one observed.

    A t-test will not do: where few genes have a peak and the labels are unequal in size, it finds
    differences in noise several times as often as it says.
    """
    from scipy.stats import norm, pearson3, skew

    count = len(values)
    random = np.random.default_rng(0)
    total = int(np.clip(_DRAWS // count, _FEWEST_PERMUTATIONS, _MOST_PERMUTATIONS))
    step = max(1, _AT_ONCE // max(values.shape))
    spread = values.std(axis=0) * np.sqrt(np.square(contrast).sum() * count / (count - 1))
    reached = np.zeros(values.shape[1])
    for start in range(0, total, step):
        shuffles = random.permuted(np.tile(contrast, (min(step, total - start), 1)), axis=1)
        reached += (shuffles @ values >= observed - 1e-9 * spread).sum(axis=0)
    p_value = np.where(spread > 0, (1 + reached) / (1 + total), 1)
    # Beyond every shuffle, the tail is continued from the exact first three moments of them all.
    far = (reached == 0) & (spread > 0)
    if far.any():
        z = observed[far] / spread[far]
        skewness = skew(values[:, far]) * skew(contrast) * np.sqrt(count - 1) / (count - 2)
        tail = np.maximum(norm.sf(z), pearson3.sf(z, skewness.clip(min=0)))
        p_value[far] = np.minimum(p_value[far], tail)
    return p_value
