"""What one sequence or one label gives, before all are joined into `Rules`."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

# What each status of a rule means.
STATUSES = {
    "verified": "The network confirms each set.",
    "baseline_suffices": (
        "No part is needed, so there is no rule. The baseline is enough, with any inputs that "
        "parts= leaves in place."
    ),
    "reference_misclassified": "The network gives another label, so there is no rule.",
    "no_signal": "The model is not shown to beat chance, so the data may hold no signal.",
    "no_effect": "The two alleles have the same output, so there is no rule.",
    "no_set": "No set of these parts is enough, so there is no rule.",
}

# A DataFrame or, since those are slow to make by the thousand, its columns.
Table = Any


class Rule(NamedTuple):
    """The rows of one sequence or label. Its tables lack `label` and `example`, and may be None.

    Any further column of a table, and any figure, is passed on to the user.
    """

    label: Any
    example: Any  # None for a label
    text: str  # from `rule_text`
    complete: bool
    status: str  # one of STATUSES
    figures: dict[str, Any]  # further columns of the summary
    parts: Table  # part, alone, loss
    sets: Table  # parts, kept
    pairs: Table  # first, second, interaction, standard_error
    refuted: Table = None  # as `sets`, for those that unseen examples refute

    @staticmethod
    def missing(label: Any, example: Any, status: str, figures: dict[str, Any]) -> "Rule":
        """No rule, for the reason that the status gives."""
        complete = status == "baseline_suffices"
        return Rule(label, example, "", complete, status, figures, None, None, None)


def named_sets(sets: Iterable[Iterable[int]], names: Sequence[Any]) -> np.ndarray:
    """The column `parts` of the table `sets`, from sets of part numbers."""
    return np.fromiter((tuple(names[part] for part in parts) for parts in sets), object)
