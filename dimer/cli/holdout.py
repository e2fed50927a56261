"""Which examples shape a label's features or rules, and which are kept back to test them."""

from typing import TYPE_CHECKING, NamedTuple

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
    model: "Model", data: Dataset, test: Dataset | None, is_tested: bool, found: str, pieces: str
) -> Division:
    """Without `test`, the genes that the model never saw are kept back, if there are enough.

    The note says what is `found`, such as "features", and which of its `pieces` are tested.
    """
    if test is not None:
        note = f"The {pieces} are tested on the {len(test):,} examples of --test."
        return Division(data, test, note)
    if not is_tested or data.y is None:
        return Division(data, None, "")
    trained_on = seen.recorded(model.seen, data)
    groups = strata(np.asarray(data.y), continuous=is_continuous(data.y))
    seen_counts = np.bincount(groups[trained_on], minlength=groups.max() + 1)
    unseen_counts = np.bincount(groups[~trained_on], minlength=groups.max() + 1)
    if not groups.any() or min(seen_counts.min(), unseen_counts.min()) < _FEWEST:
        note = f"The {pieces} are untested. Give examples that the model never saw as --test."
        return Division(data, None, note)
    note = (
        f"The {found} come from the {trained_on.sum():,} examples that the model was trained on, "
        f"and their {pieces} are tested on the other {(~trained_on).sum():,}."
    )
    return Division(data[trained_on], data[~trained_on], note)
