"""Linear programs, and nothing of networks.

`LP` is one sparse program, which `solve_lp` states in cvxpy and hands to HiGHS. A `Batch` is many
small dense ones: `solve_batch` joins them into an `LP`, and `solve_knapsack` solves those with one
row exactly, and sooner.
"""

from dimer.solvers.batch import Batch, Solution, solve_batch, solve_by_pricing
from dimer.solvers.highs import LP, Shaping, solve_lp
from dimer.solvers.knapsack import approach, solve_knapsack, spend

__all__ = [
    "LP",
    "Batch",
    "Shaping",
    "Solution",
    "approach",
    "solve_batch",
    "solve_by_pricing",
    "solve_knapsack",
    "solve_lp",
    "spend",
]
