"""Setting examples aside."""

from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from dimer.data.columns import with_columns
from dimer.data.dataset import Dataset, as_dataset
from dimer.data.labels import is_categorical, is_continuous
from dimer.data.splits import chromosome_folds, split_by_chromosome
from dimer.data.stores.h5ad import is_anndata
from dimer.errors import InputError, check_count, check_number, listing

HOLDOUT = 0.15
_FEW_CLASSES = 20
_LONE = 0.1


def split(
    data: Any, y: Any = None, *, holdout: Any = HOLDOUT, seed: int = 0
) -> tuple[Dataset, Dataset]:
    """The examples to learn from and those held out, as `train` divides them.

    Parameters
    ----------
    data : Dataset, array or DataFrame, shape (examples, ...)
    y : array, shape (examples,), optional
        Labels, if `data` has none.
    holdout : float, list of str, boolean mask or Dataset
        A share: of whole chromosomes where ``data.info`` has ``chrom``, one stretch if there is
        only one, and else of each label's examples. Or the chromosomes to hold out, a mask of the
        examples, or a Dataset; any of its examples that are also in `data` are taken out of that.
    seed : int
        Chooses the chromosomes, the stretch or the examples for a share.

    Returns
    -------
    rest, held : Dataset
        The examples to learn from, and those held out.

    Examples
    --------
    >>> rest, held = split(np.zeros((40, 3)), np.arange(40) % 2, holdout=0.25)
    >>> len(rest), len(held)
    (30, 10)
    """
    data = as_dataset(data, y)
    if is_anndata(holdout):
        holdout = as_dataset(holdout, y if isinstance(y, str) else None)
    check_count("seed", seed, 0)
    if isinstance(holdout, Dataset):
        if holdout.y is None and data.y is not None:
            raise InputError("The Dataset given as holdout has no labels. Give it y.")
        holdout = laid_out_like(holdout, data)
        return _without(data, holdout), holdout
    if isinstance(holdout, Real):
        check_number("holdout", holdout, below=1)
        if not holdout or _chromosomes(data) < 2:
            return _within_chromosome(data, float(holdout), seed)
    elif np.asarray(holdout).dtype == bool:
        mask = holdout if isinstance(holdout, pd.Series) else np.asarray(holdout)
        return data[~mask], data[mask]
    elif not isinstance(holdout, str) and np.ndim(holdout) != 1:
        raise InputError(
            f"holdout={holdout!r} must be a share (0 for none), chromosomes, a mask or a Dataset."
        )
    return split_by_chromosome(data, test=holdout, seed=seed)


def _without(data: Dataset, held: Dataset) -> Dataset:
    """The data less any held-out examples: those of the same ids, if the values agree too."""
    places = pd.Index(data.ids).get_indexer(held.ids)
    shared = np.flatnonzero(places >= 0)
    sample = shared[:: max(1, len(shared) // 256)]
    if not len(shared) or not np.array_equal(data.X[places[sample]], held.X[sample]):
        return data
    return data[~np.isin(np.arange(len(data)), places)]


def _within_chromosome(data: Dataset, share: float, seed: int) -> tuple[Dataset, Dataset]:
    """The rest and one stretch, since neighbours share signal; or a sample, if none has a place."""
    ranks = _genome_ranks(data) if share else None
    if ranks is None:
        return by_example(data, share, seed)
    size = min(round(share * len(data)), len(data) - 1)
    first = np.random.default_rng(seed).integers(len(data) - size + 1)
    mask = (ranks >= first) & (ranks < first + size)
    return data[~mask], data[mask]


def _chromosomes(data: Dataset) -> int:
    return data.info["chrom"].nunique() if data.info is not None and "chrom" in data.info else 0


def _genome_ranks(data: Dataset) -> np.ndarray | None:
    """Each example's place in the order of the genome, if all have one. A shuffle has none."""
    if data.info is None or not _chromosomes(data):
        return None
    chromosomes, _ = pd.factorize(data.info["chrom"])
    for name in ("tss", "start"):
        if name in data.info:
            places = pd.to_numeric(data.info[name], errors="coerce")
            if places.ge(0).all():
                return np.lexsort((places, chromosomes)).argsort()
    return None


def by_example(data: Dataset, share: float, seed: int) -> tuple[Dataset, Dataset]:
    """The rest, and a random share of each label that leaves it at least one example."""
    if not share:
        return data, data[:0]
    groups = _shuffled_strata(data, seed)
    sizes = groups.transform("size")
    held = groups.cumcount() < np.minimum((sizes * share).round(), sizes - 1)
    mask = held.sort_index().to_numpy()
    return data[~mask], data[mask]


def at_most(data: Dataset, count: int, seed: int) -> Dataset:
    """A sample of so many examples, in which the rarest labels keep all of theirs."""
    if len(data) <= count:
        return data
    turn = _shuffled_strata(data, seed).cumcount().sort_index().to_numpy()
    return data[np.sort(np.argsort(turn, kind="stable")[:count])]


def folds(data: Dataset, count: int, seed: int) -> np.ndarray:
    """Each example's fold: whole chromosomes if there are enough, else stretches, else samples."""
    order = np.random.default_rng(seed).permutation(count)
    if _chromosomes(data) >= 2 * count:
        ids = pd.Index(data.ids)
        numbers = np.empty(len(data), int)
        for number, (_, fold) in zip(order, chromosome_folds(data, count), strict=True):
            numbers[ids.get_indexer(fold.ids)] = number
        return numbers
    ranks = _genome_ranks(data)
    if ranks is not None:
        return order[ranks * count // len(data)]
    return sampled_folds(data, count, seed)


def sampled_folds(data: Dataset, count: int, seed: int) -> np.ndarray:
    """Each example's fold, with every label spread evenly over the folds."""
    return _shuffled_strata(data, seed).cumcount().sort_index().to_numpy() % count


def strata(y: np.ndarray, *, continuous: bool) -> np.ndarray:
    """A number for each example's label, or for its quarter of a continuous y."""
    if not (continuous and len(y)):
        return pd.factorize(y)[0]
    y = np.asarray(y, float)
    return np.searchsorted(np.quantile(y, [0.25, 0.5, 0.75]), y)


def _shuffled_strata(data: Dataset, seed: int) -> Any:
    y = np.zeros(len(data)) if data.y is None else data.y
    labels = pd.Series(strata(y, continuous=is_continuous(y)))
    return labels.sample(frac=1, random_state=np.random.default_rng(seed)).groupby(labels)


def label_numbers(data: Dataset, classes: Any) -> np.ndarray:
    """Each example's place among the classes."""
    numbers = pd.Index(classes).get_indexer(data.y)
    if (numbers < 0).any():
        raise InputError(
            f"The labels {listing(pd.unique(np.asarray(data.y)[numbers < 0]))} occur only among "
            "the held-out examples. Choose another holdout, or leave those examples out."
        )
    return numbers


def classes_of(data: Dataset) -> list[Any]:
    """The distinct labels, sorted; at least two."""
    if data.y is None:
        raise InputError("There are no labels. Pass y, or a Dataset that has them.")
    classes = sorted(pd.unique(data.y).tolist(), key=lambda label: (isinstance(label, str), label))
    if len(classes) < 2:
        raise InputError(
            f"The examples that are not held out have the labels [{listing(classes)}]. "
            "Give examples of two labels or more."
        )
    # Numbered clusters have several examples each, while counts have a tail of lone values.
    numbers = not isinstance(classes[-1], str)
    lone = (pd.Series(data.y).value_counts() == 1).mean()
    fractional = any(isinstance(label, float) and not label.is_integer() for label in classes)
    measured = not is_categorical(data.y) and (fractional or (numbers and lone > _LONE))
    if len(classes) > _FEW_CLASSES and (measured or len(classes) > len(data) / 2):
        raise InputError(
            f"y has {len(classes):,} distinct values ({listing(classes, 3)}), so it looks like "
            "measurements or ids. Give class labels, such as y > np.median(y). For a regression, "
            "dimer.train takes y as floats, such as np.log1p(counts)."
        )
    return classes


def laid_out_like(other: Dataset, data: Dataset) -> Dataset:
    """More examples of the same inputs, with their axes in the order of `data`."""
    if not len(other):
        raise InputError("The further Dataset has no examples. Give some, or leave it out.")
    other = with_columns(other, data.axes)
    if other.axes.keys() == data.axes.keys() and list(other.axes) != list(data.axes):
        other = other.transpose(*data.axes)
    same = list(other.axes) == list(data.axes) and all(
        np.array_equal(other.axes[name], data.axes[name]) for name in data.axes
    )
    if not same:
        raise InputError(
            f"These examples differ in their axes or coordinates:\n{other!r}\nand\n{data!r}\n"
            "Build both alike."
        )
    return other
