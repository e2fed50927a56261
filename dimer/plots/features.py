"""References beside their features, drawn in the way that suits the data."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from dimer.data.axes import shape_of
from dimer.genomics.tracks.merging import keys_of, regions, with_tests
from dimer.plots import alleles, bars, images, letters, tracks
from dimer.plots.choice import Limits, choose
from dimer.plots.style import footnote

if TYPE_CHECKING:
    from dimer.result.result import Result

# For each kind of data: what draws it, and how many subjects and slacks stay legible.
_KINDS = {
    "image": (images.draw, Limits(subjects=10, slacks=6)),
    "tracks": (tracks.draw, Limits(subjects=4, slacks=3)),
    "dna": (letters.draw, Limits(subjects=4, slacks=3)),
    "table": (bars.draw, Limits(subjects=4, slacks=3)),
}


def plot_features(
    result: "Result",
    label: Any = None,
    epsilon: Any = None,
    example: Any = None,
    *,
    test: Any = None,
    gap: int = 0,
) -> Figure:
    """Draw each reference with its features.

    Images are shown as images, tracks as differences from the baseline with the feature shaded,
    DNA as letters or as a map of its tiles, variants as their two alleles, and anything else as
    bars of the largest inputs.

    Parameters
    ----------
    result : Result
    label, epsilon, example : one value or a list, optional
        By default as many as stay legible, with ε evenly spaced among the result's. The figure
        says what it leaves out.
    test : Dataset or DataFrame, optional
        For tracks: unseen genes on which to test the regions that are drawn, or the table that
        ``result.regions(test=…)`` gave. Only regions with q < 0.05 are then in colour.
    gap : int
        As in `regions`, for a Dataset.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> import dimer
    >>> from sklearn.linear_model import LogisticRegression
    >>> data = dimer.genomics.simulate_g1e(200)
    >>> model = dimer.from_sklearn(LogisticRegression(C=1e-3).fit(data.X.reshape(200, -1), data.y))
    >>> result = dimer.extract(model, data, epsilon=[0.05, 0.2])
    >>> plot_features(result, "induced").savefig("induced.pdf")
    """
    folded = images.folded_axes(result) if result.kind == "table" else None
    draw, most = _KINDS["image" if folded else result.kind]
    choice = choose(result, label, epsilon, example, most)
    if folded:
        inputs = np.arange(choice.reference[0].size).reshape(shape_of(folded))
        choice = choice.laid_out(folded, inputs)
        choice.notes.append(f"Flat inputs, drawn as {len(folded['row'])} × {len(folded['col'])}.")
    choice = replace(choice, regions=_regions(result, choice.rows, test, gap))
    if result.tasks.in_tiles:
        figure = bars.draw_tiles(choice)
    elif result.tasks.of_variants and result.info is not None:
        figure = alleles.draw(choice, result.info)
    else:
        figure = draw(choice)
    footnote(figure, choice.notes)
    return figure


def _regions(result: "Result", drawn: pd.DataFrame, test: Any, gap: int) -> pd.DataFrame | None:
    """The regions of the features that are drawn, where they have tests or edges to show."""
    averages = result.kind == "tracks" and result.mode != "example"
    if test is None and not (averages and result.axes["offset"].dtype.kind in "iuf"):
        return None
    part = result.select(**{key: drawn[key].unique().tolist() for key in keys_of(drawn)})
    return regions(part, gap=gap) if test is None else with_tests(part, test, gap)
