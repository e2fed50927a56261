"""Which genes shape the features of tracks, and which are kept back to test their regions."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from dimer.data import seen
from dimer.data.dataset import Dataset, is_continuous
from dimer.training.splits import strata

if TYPE_CHECKING:
    from dimer.network import Model

# With fewer genes of a label than this, no region could pass, and they do more good in the average.
_FEWEST = 5


def divide(
    model: "Model", data: Dataset, test: Dataset | None, options: Mapping[str, Any]
) -> tuple[Dataset, Dataset | None, str]:
    """The genes to extract from, those to test on, and a sentence that says so."""
    if test is not None:
        return data, test, f"The regions are tested on the {len(test):,} examples of --test."
    by_example = data.y is None or options.get("reference") == "example"
    if data.kind != "tracks" or by_example or options.get("test") is False:
        return data, None, ""
    shaped = seen.recorded(model.seen, data)
    groups = strata(np.asarray(data.y), continuous=is_continuous(data.y))
    counts = (np.bincount(groups[side], minlength=groups.max() + 1) for side in (shaped, ~shaped))
    if not groups.any() or min(count.min() for count in counts) < _FEWEST:
        note = "The regions are untested. Give genes that the model never saw as --test."
        return data, None, note
    note = (
        f"The features come from the {shaped.sum():,} examples that the model was trained on, and "
        f"their regions are tested on the other {(~shaped).sum():,}."
    )
    return data[shaped], data[~shaped], note
