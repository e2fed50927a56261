"""Which baseline a call gets, and its values for the data at hand."""

from typing import Any

import numpy as np
import pandas as pd

from dimer.data.control import CONTROL
from dimer.data.dataset import Dataset
from dimer.errors import InputError, listing
from dimer.network import Model
from dimer.network.backend import NumpyBackend
from dimer.problem.baselines import choices
from dimer.problem.baselines.alleles import check_unshifted
from dimer.problem.baselines.choices import Baselines, Shuffles
from dimer.problem.baselines.matched import matched_baselines, suits_matched
from dimer.problem.gates import GateMap
from dimer.problem.labels import EVERYONE, class_numbers, control_label
from dimer.problem.shuffling.shuffled import shuffles_for
from dimer.problem.shuffling.shuffles import Places
from dimer.problem.target import Target


def baseline_for_question(
    model: Model, data: Dataset, mode: str, target: type[Target], gate_map: GateMap
) -> str | None:
    """The baseline that the target or the gates call for, in place of the data's default."""
    if mode == "example":
        return None
    # The mean has one of the labels itself, which no removal could then lose.
    has_others = len(pd.unique(data.y)) > 1
    if target.needs_other_label and has_others and default_baseline(data, mode) == "mean":
        return "others"
    if gate_map.direction and suits_matched(model, data):
        return "matched"
    return None


def default_baseline(data: Dataset, mode: str) -> str:
    """The name of the baseline that suits this data, which has labels."""
    if data.kind == "tracks":
        label = control_label(pd.unique(data.y))
        # The middle half depends on the cuts, so a slice does not remember it for its examples.
        suits = label == CONTROL or (label is not None and mode != "example")
        if suits or data.control_mean is not None:
            return choices.OF_CONTROL
    return choices.baseline_name(None, data.axes)


def choose_baselines(
    backend: NumpyBackend,
    data: Dataset,
    mode: str,
    baseline: Any,
    gate_map: GateMap,
    *,
    means: np.ndarray,
    chosen: np.ndarray,
    seed: int,
    effort: float = 1.0,
) -> Baselines | Shuffles:
    """The baselines of the data's examples, for `baseline` as the user gave it.

    `means` (labels, D) is each label's average, and `chosen` the places of those asked for.
    """
    model = backend.model
    codes, present = pd.factorize(data.y)
    counts = np.bincount(codes)
    by_default = baseline is None
    name = (
        default_baseline(data, mode) if by_default else choices.baseline_name(baseline, data.axes)
    )
    gate_map.check_baseline(name)

    if name == "mean" and by_default:
        if data.whole_mean is not None:
            return Baselines(name, data.whole_mean.reshape(1, 1, -1).copy())
        _check_mean_is_sound(model, present, len(data), mode)
    if name in ("mean", "others"):
        return choices.from_means(name, means, counts, chosen)
    if name == choices.OF_CONTROL:
        label = control_label(present) if data.kind == "tracks" else None
        is_own = np.asarray(present, object) == label
        remembers = mode == "example" and by_default and label == CONTROL
        control = _control_mean(data, means[is_own], remembers)
        return choices.from_control(control, means, counts, chosen, is_own[chosen])
    if name == "shuffle":
        return Shuffles(Places.of(data.axes, gate_map.within), seed, shuffles_for(model, effort))
    if name == "matched":
        classes = class_numbers(model, present[chosen])
        return matched_baselines(backend, gate_map, means, counts, chosen, classes)
    if name == "zero":
        return Baselines(name, np.zeros((1, 1, means.shape[1])))
    baselines = choices.from_array(baseline, data.axes, len(data), alone=mode == "example")
    check_unshifted(data, baselines.stacks)
    return baselines


def _control_mean(data: Dataset, own: np.ndarray, remembers: bool) -> np.ndarray:
    """The mean of the data's `own` control (1 or 0, D), or of the one that a slice remembers.

    A single example's baseline must not depend on its company, so it prefers the remembered one.
    Averages prefer their own, since the remembered one holds the genes that are to test them.
    """
    if data.control_mean is not None and (remembers or not len(own)):
        return data.control_mean
    if not len(own):
        raise InputError(
            f'baseline="control" is the mean of the genes labelled {CONTROL!r}, and needs genomic '
            "tracks that have some. Get them from differential_labels, or choose another baseline."
        )
    return own[0]


def _check_mean_is_sound(model: Model, present: np.ndarray, examples: int, mode: str) -> None:
    """Refuse a default baseline that would be the very thing that is to be explained."""
    mixed = model.is_number and mode == "example" and present[0] == EVERYONE and examples > 1
    if len(present) == 1 and not mixed:
        held = "one example" if examples == 1 else f"only examples of {listing(present)}"
        raise InputError(
            f"The default baseline for this kind of data is the mean of all examples, but X holds "
            f"{held}. Pass baseline=, such as the mean of the full data (full.mean(axis=0)) or "
            '"zero"; or slice a dimer.Dataset of the full data, which remembers its mean.'
        )
