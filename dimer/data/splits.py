"""Held-out data on chromosomes of its own, so that neighbouring genes cannot leak across."""

from collections.abc import Sequence
from numbers import Real

import numpy as np
import pandas as pd

from dimer.data.chromosomes import chromosome_key
from dimer.data.dataset import Dataset
from dimer.errors import InputError, check_count, listing


def split_by_chromosome(
    data: Dataset, test: float | str | Sequence[str] = 0.2, *, seed: int = 0
) -> tuple[Dataset, Dataset]:
    """Split a dataset into (train, test), which share no chromosome.

    Parameters
    ----------
    data : Dataset
        With `chrom` in its ``info``.
    test : float, or names of chromosomes
        The chromosomes to hold out, or the share of the examples to come close to.
    seed : int
        Chooses the chromosomes for a share.

    Returns
    -------
    train, test : Dataset

    Examples
    --------
    >>> from dimer.genomics import simulate_g1e
    >>> train, test = split_by_chromosome(simulate_g1e(100), ["chr1", "chr2"])
    >>> len(train), len(test)
    (80, 20)
    """
    codes, keys = _chromosomes(data, 2)
    if isinstance(test, Real):
        held = _share(np.bincount(codes), float(test), seed)
    else:
        names = [test] if isinstance(test, str) else np.ravel(test).tolist()
        held = keys.get_indexer([chromosome_key(name) for name in names])
        if (held < 0).any() or not 0 < len(set(held)) < len(keys):
            raise InputError(
                f"test={test!r} must name some, but not all, of the data's chromosomes: "
                f"{listing(pd.DataFrame(data.info)['chrom'].unique(), 25)}."
            )
    chosen = np.isin(codes, held)
    return data[~chosen], data[chosen]


def _share(sizes: np.ndarray, share: float, seed: int) -> list[int]:
    """Chromosomes in random order, each taken if it brings the total closer to the share."""
    if not 0 < share < 1:
        raise InputError(f"test={share:g} must lie between 0 and 1, or be a list such as ['chr1'].")
    check_count("seed", seed, 0)
    held: list[int] = []
    missing = share * sizes.sum()
    for code in np.random.default_rng(seed).permutation(len(sizes)):
        if abs(missing - sizes[code]) < abs(missing) and len(held) < len(sizes) - 1:
            held.append(code)
            missing -= sizes[code]
    return held or [int(sizes.argmin())]


def chromosome_folds(data: Dataset, n_folds: int = 5) -> list[tuple[Dataset, Dataset]]:
    """(train, test) pairs whose tests are whole chromosomes, about equal in size, and cover all.

    Parameters
    ----------
    data : Dataset
        With `chrom` in its ``info``.
    n_folds : int
        At least 2, and at most the number of chromosomes.

    Returns
    -------
    list of (Dataset, Dataset)
        For each fold, the examples to train on and those to test on.

    Examples
    --------
    >>> from dimer.genomics import simulate_g1e
    >>> [len(test) for train, test in chromosome_folds(simulate_g1e(100), 5)]
    [20, 20, 20, 20, 20]
    """
    check_count("n_folds", n_folds, 2)
    codes, _ = _chromosomes(data, n_folds)
    sizes = np.bincount(codes)
    folds = np.zeros(len(sizes), int)
    totals = np.zeros(n_folds, int)
    for code in np.argsort(-sizes, kind="stable"):
        folds[code] = totals.argmin()
        totals[folds[code]] += sizes[code]
    return [(data[folds[codes] != fold], data[folds[codes] == fold]) for fold in range(n_folds)]


def _chromosomes(data: Dataset, least: int) -> tuple[np.ndarray, pd.Index]:
    if not isinstance(data, Dataset) or data.info is None or "chrom" not in data.info:
        raise InputError(
            "Splitting by chromosome needs a Dataset with `chrom` in its info, as build_dataset "
            "and read_matrix give. Split other data with a mask: data[mask]."
        )
    codes, keys = pd.factorize(data.info["chrom"].map(chromosome_key).astype(object))
    if len(keys) < least:
        raise InputError(
            f"The data lies on {len(keys)} chromosome(s), and this split needs {least}. Use fewer "
            "folds, or split by position: data[data.info['tss'] < cut]."
        )
    return codes, keys
