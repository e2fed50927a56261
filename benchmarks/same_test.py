"""Put a peer's choice of bases to the very test that confirmed dimer's feature."""

from collections.abc import Iterable
from importlib import import_module
from typing import Any, NamedTuple
from unittest.mock import patch

import numpy as np

import dimer
from dimer.search.sampled import tuning

# The package's `solve` is the function, and this is its module.
solve = import_module("dimer.search.sampled.solve")


class Sizes(NamedTuple):
    """The bases of dimer's feature, and the fewest of the peer's that will do."""

    result: dimer.Result
    confirmed: int  # that pass the test
    on_average: int  # that meet the bound on the pilot shuffles, with no margin for error


def against(
    order: np.ndarray, model: dimer.Model, sequence: dimer.Dataset, **options: Any
) -> Sizes:
    """Find one sequence's feature, and try ever more of its positions in the peer's order.

    Every number of them is tried up to 60, and then one in each 3%. The peer gets as many attempts
    as it needs, each at the risk of dimer's first.
    """
    with patch.object(solve, "_confirmed", wraps=solve._confirmed) as spy:
        result = dimer.extract(model, sequence, **options)
    _, test, pilot, _ = spy.call_args.args
    task = np.zeros(1, int)
    few = round(tuning.SCREENED_SHARE * pilot.count)
    epsilon = np.array([options["epsilon"]])
    place_in_line = np.argsort(order)

    on_average = len(order)
    for length in _lengths(len(order)):
        gate = (place_in_line < length)[None].astype(float)
        # Most lengths are so far short that a few shuffles show it.
        screened = pilot.target.on_pairs(np.arange(few))
        surplus = screened.surplus(task, pilot.outputs(task, gate, few), epsilon)
        error = surplus.std(axis=2, ddof=1) / few**0.5
        if (surplus.mean(axis=2) + 3 * error).min() < 0:
            continue
        outputs = pilot.outputs(task, gate)
        if pilot.target.surplus(task, outputs, epsilon).mean(axis=2).min() >= 0:
            on_average = min(on_average, length)
        if test.forecast(task, outputs)[0] >= 0 and test.passes(task, gate, outputs)[0]:
            return Sizes(result, length, on_average)
    return Sizes(result, len(order), on_average)


def _lengths(most: int) -> Iterable[int]:
    length = 1
    while length < most:
        yield length
        length += max(1, length // 30)
