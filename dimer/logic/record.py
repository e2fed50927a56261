"""What one sequence or one label gives, before all are joined into `Rules`."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

# What each status of a rule means.
STATUSES = {
    "verified": "The network confirms each set.",
    "baseline_suffices": "No part is needed against this baseline, so there is no rule.",
    "reference_misclassified": "The network gives another label, so there is no rule.",
    "no_signal": "The model is not shown to beat chance, so the data may hold no signal.",
    "no_effect": "The two alleles have the same output, so there is no rule.",
    "no_set": "No set of these parts is enough, so there is no rule.",
}


class Rule(NamedTuple):
    """The rows of one sequence or label. Its tables lack `label` and `example`, and may be empty.

    Any further column of a table, and any figure, is passed on to the user.
    """

    label: Any
    example: Any  # None for a label
    text: str  # from `rule_text`
    complete: bool
    status: str  # one of STATUSES
    figures: dict[str, Any]  # further columns of the summary
    parts: pd.DataFrame  # part, alone, loss
    sets: pd.DataFrame  # parts, kept
    pairs: pd.DataFrame  # first, second, interaction, standard_error
    refuted: pd.DataFrame = pd.DataFrame()  # as `sets`, for those that unseen examples refute

    @staticmethod
    def missing(label: Any, example: Any, status: str, figures: dict[str, Any]) -> "Rule":
        """No rule, for the reason that the status gives."""
        complete = status == "baseline_suffices"
        empty = pd.DataFrame()
        return Rule(label, example, "", complete, status, figures, empty, empty, empty)


def set_table(sets: Iterable[Iterable[int]], names: Sequence[Any]) -> pd.DataFrame:
    """The column `parts` of the table `sets`, from sets of part numbers."""
    named = (tuple(names[part] for part in parts) for parts in sets)
    return pd.DataFrame({"parts": np.fromiter(named, object)})
