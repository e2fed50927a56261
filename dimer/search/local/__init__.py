"""The local search, `method="joint"`: sequential linear programming from several starts.

The network's gradient gives a tangent of the bound, and an LP finds the least area that meets that
tangent within a trust radius. Repeating this with a shrinking radius leads to a local optimum.

1. `multistart` runs a few such steps from several starts, and picks a promising point for each row.
2. `refine` takes more steps from there, until they promise no further saving.
3. `last_lp` has HiGHS solve one LP with several tangents, which can see the corner of a ReLU.
4. `restore` opens gates a little further until the network itself confirms the feature.

`steps` has the step that all of them take. `minibatch` comes between 1 and 2 for large cohorts, and
`structured` replaces 2 to 4 where gates are whole, smooth or constrained.
"""

from dimer.search.local.solve import solve

__all__ = ["solve"]
