"""Warnings about features that are empty or missing, with what to try."""

import numpy as np

from dimer.errors import listing, warn
from dimer.problem.baselines.choices import NAMES
from dimer.problem.features import BASELINE_SUFFICES, CONSTRAINTS_UNMET, MISCLASSIFIED, NO_EFFECT
from dimer.result.result import Result

_SIDES = {None: None, "up": "above", "down": "below"}


def warn_of_statuses(result: Result) -> None:
    """One warning for each status that leaves features empty or missing."""
    side = _SIDES[result.tasks.gate_map.direction]
    who = _who_has(result, BASELINE_SUFFICES)
    if who:
        why = result.target.why_empty(who, side)
        warn(f"{why} (status baseline_suffices). {_remedy_for_empty(result, side)}")

    who = _who_has(result, MISCLASSIFIED)
    # Any real model gets some examples wrong, and the summary says which.
    if who and result.mode != "example":
        warn(result.target.why_missing(who, side, cohort=result.mode == "cohort"))

    # Most variants do nothing, and the summary says which.
    if (result.found.figures["status"] == NO_EFFECT).all():
        warn(
            "No variant changes the model's output by more than rounding, so there are no features "
            "(status no_effect). Check that the output covers the middle of the window, or find "
            "variants that matter with genomics.variant_effects."
        )

    who = _who_has(result, CONSTRAINTS_UNMET)
    if who:
        warn(
            f"No gates were found for {who} that meet both the bound and your constraints "
            "(status constraints_unmet). Loosen the constraints, or raise ε."
        )


def _who_has(result: Result, status: int) -> str:
    """The labels or examples that have this status at some ε, in words; empty if none has."""
    rows = np.flatnonzero(result.found.figures["status"] == status)
    tasks = np.unique(rows // len(result.epsilons))
    if not len(tasks):
        return ""
    labels = result.labels[np.unique(result.tasks.label_numbers(tasks))]
    who = f"{'labels' if len(labels) > 1 else 'label'} {listing(labels)}"
    if result.mode != "example":
        return who
    if result.tasks.of_variants:
        return f"{len(tasks):,} of {len(result.tasks):,} variants"
    return f"{len(tasks):,} {'examples' if len(tasks) > 1 else 'example'} of {who}"


def _remedy_for_empty(result: Result, side: str | None) -> str:
    used = result.tasks.baselines.name
    if result.tasks.of_variants:
        return "Their features are empty. For the context that adds the rest, try a smaller ε."
    if result.target.needs_other_label:
        remedy = 'Use a baseline that has another label, such as baseline="others".'
    else:
        others = [name for name in NAMES if name not in (used, "matched")]
        remedy = f"Try a smaller ε, or another baseline: {listing(others)}."
        if used == "mean" and len(result.labels) == 1:
            remedy += (
                " If X holds only this label, so does its mean: pass all examples' mean instead."
            )
    if side is not None:
        remedy += f" Only inputs {side} the baseline count here: try it without direction."
    return remedy
