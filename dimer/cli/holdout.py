"""Which genes shape the features of tracks, and which are kept back to test their regions."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from dimer.data import seen
from dimer.data.dataset import Dataset, is_continuous
from dimer.training.splits import strata

if TYPE_CHECKING:
    from dimer.network import Model

# With fewer genes of a label than this, no region could pass, and they do more good in the average.
_FEWEST = 5


class Division(NamedTuple):
    """The genes to extract from, those to test on, and a sentence that says so."""

    shaping: Dataset
    test: Dataset | None
    note: str


def divide(
    model: "Model", data: Dataset, test: Dataset | None, options: Mapping[str, Any]
) -> Division:
    """Without `test`, the genes that the model never saw are kept back, if there are enough."""
    if test is not None:
        return Division(
            data, test, f"The regions are tested on the {len(test):,} examples of --test."
        )
    by_example = data.y is None or options.get("reference") == "example"
    if data.kind != "tracks" or by_example or options.get("test") is False:
        return Division(data, None, "")
    trained_on = seen.recorded(model.seen, data)
    groups = strata(np.asarray(data.y), continuous=is_continuous(data.y))
    seen_counts = np.bincount(groups[trained_on], minlength=groups.max() + 1)
    unseen_counts = np.bincount(groups[~trained_on], minlength=groups.max() + 1)
    if not groups.any() or min(seen_counts.min(), unseen_counts.min()) < _FEWEST:
        note = "The regions are untested. Give genes that the model never saw as --test."
        return Division(data, None, note)
    note = (
        f"The features come from the {trained_on.sum():,} examples that the model was trained on, "
        f"and their regions are tested on the other {(~trained_on).sum():,}."
    )
    return Division(data[trained_on], data[~trained_on], note)
