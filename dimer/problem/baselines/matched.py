"""The baseline for marker genes: the other labels, matched in the genes that the label lacks.

The mean of all cells has the commonest type, which then needs no marker. The mean of the other
types expresses their genes, and the markers of a faint type cannot outweigh those. So these genes
are moved towards the label's own levels, until its markers decide the matter.
"""

import numpy as np
import pandas as pd

from dimer.data.axes import has_named_columns
from dimer.data.dataset import Dataset
from dimer.errors import InputError
from dimer.network import Model
from dimer.network.backend import NumpyBackend
from dimer.problem import odds
from dimer.problem.baselines.choices import Baselines, from_means
from dimer.problem.gates import GateMap

_HALVINGS = 12


def suits_matched(model: Model, data: Dataset) -> bool:
    """Whether this is the default baseline of gates that have a direction."""
    return not model.is_number and has_named_columns(data.axes) and len(pd.unique(data.y)) > 1


def matched_baselines(
    backend: NumpyBackend,
    gate_map: GateMap,
    means: np.ndarray,
    counts: np.ndarray,
    chosen: np.ndarray,
    classes: np.ndarray,
) -> Baselines:
    """A baseline for each chosen label, from all labels' means and the chosen ones' classes.

    Inputs on the wrong side are moved the least that lets the label, with all its markers, win by
    as much as it loses without them. About half of the markers' effect is then needed to win, so
    no gene that is mere noise can tip the balance.
    """
    if backend.model.is_number or not gate_map.direction:
        raise InputError(
            'baseline="matched" is for marker genes, and needs a classifier and '
            'Gates(direction=…). Give those, or use baseline="others".'
        )
    own = means[chosen]
    others = from_means("others", means, counts, chosen).stacks[:, 0]
    # A type that is known by what it lacks can claim the mixture of all others, but none of them.
    for row in np.flatnonzero(_leads(backend, others, classes) > 0):
        rivals = np.delete(means, chosen[row], axis=0)
        leads = _leads(backend, rivals, classes[row].repeat(len(rivals)))
        others[row] = rivals[np.where(leads < 0, leads, -np.inf).argmax()]
    others = gate_map.confined(own, others)
    permitted = gate_map.on_side(own[:, None], others[:, None])

    def moved(share: np.ndarray) -> np.ndarray:
        return np.where(permitted, others, others + share[:, None] * (own - others))

    def is_enough(share: np.ndarray) -> np.ndarray:
        baseline = moved(share)
        with_markers = np.where(permitted, own, baseline)
        return _leads(backend, with_markers, classes) + _leads(backend, baseline, classes) >= 0

    too_little = np.zeros(len(chosen))
    enough = np.where(is_enough(too_little), 0.0, 1 - 2.0**-_HALVINGS)
    for _ in range(_HALVINGS):
        middle = (too_little + enough) / 2
        works = is_enough(middle)
        too_little = np.where(works, too_little, middle)
        enough = np.where(works, middle, enough)
    return Baselines("matched", moved(enough)[:, None])


def _leads(backend: NumpyBackend, inputs: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """How far the logit of each input's class is above the best other one."""
    return odds.lead(backend.outputs(inputs[:, None]), classes).value[:, 0]
