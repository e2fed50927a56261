"""Cohorts: the many examples that share one label's gates."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from dimer.data.control import CONTROL, has_control, is_control
from dimer.data.dataset import Dataset
from dimer.errors import InputError, listing
from dimer.network import Model
from dimer.problem.baselines.choices import Baselines, Shuffles
from dimer.problem.labels import class_numbers
from dimer.problem.problem import Pairs
from dimer.problem.shuffling.shuffled import Shuffled
from dimer.problem.target import balanced_weights
from dimer.problem.tasks import Tasks

COHORT_SIZE = 5000
_COHORT_VALUES = 2**25
# Setting every label against all other examples takes quadratic time, so past this many labels
# the others are sampled.
_EXACT_LABELS = 20
_FEWEST_OTHERS = 200


def most_others(examples: int, labels: int) -> int:
    """How many of the other labels' examples each label is set against."""
    return max(_FEWEST_OTHERS, _EXACT_LABELS * examples // labels)


def cohorts(
    model: Model,
    data: Dataset,
    tasks: Tasks,
    baselines: Baselines | Shuffles,
    contrasts: bool,
    size: int | None,
    seed: int,
) -> Iterator[Pairs | Shuffled]:
    """For each label, its examples; and if the target `contrasts` them, the other side's."""
    codes, present = pd.factorize(data.y)
    if contrasts and len(present) < 2:
        raise InputError(
            f"A cohort is fitted against the other labels, but y holds only {listing(present)}. "
            "Include examples of the others, and choose with labels=."
        )
    affordable = _COHORT_VALUES // (2 * baselines.per_example * tasks.inputs)
    own_size = size or int(np.clip(affordable, 16, COHORT_SIZE))
    other_size = size or min(own_size, most_others(len(data), len(present)))
    # A model without that class cannot be asked to give it to the control.
    controlled = has_control(data) and CONTROL in model.classes
    for task, code in enumerate(pd.Index(present).get_indexer(tasks.labels)):
        own = codes == code
        # In random order, so that any stride through them is a fair sample.
        random = np.random.default_rng(seed)
        rows = random.permutation(np.flatnonzero(own))[:own_size]
        if contrasts:
            rest = is_control(data.y) if controlled and present[code] != CONTROL else ~own
            others = random.permutation(np.flatnonzero(rest))[:other_size]
            rows = np.concatenate([rows, others])
        examples = np.asarray(data.X[rows], float).reshape(len(rows), -1)
        label = class_numbers(model, tasks.labels[[task]])
        if isinstance(baselines, Shuffles):
            yield Shuffled.cohort(label, examples, own[rows], baselines.places, baselines.count)
            continue
        reference, baseline = baselines.of_cohort(examples, task, rows)
        baseline = tasks.gate_map.confined(reference, baseline)
        permitted = tasks.permitted(np.array([task]))
        reference, baseline = tasks.gate_map.one_sided(reference[None], baseline[None], permitted)
        wanted = own[rows].repeat(baselines.per_example)
        yield Pairs(label, reference, baseline, balanced_weights(wanted), wanted)
