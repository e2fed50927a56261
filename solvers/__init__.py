"""Linear programs, and nothing of networks.

`LP` is one sparse program, which `solve_lp` states in cvxpy and hands to HiGHS. `Programs` are many
small dense ones: `solve_programs` joins them into an `LP`, and `solve_knapsack` solves those with
one row exactly, and sooner.
"""

from dimer.solvers.highs import LP, Structure, solve_lp
from dimer.solvers.knapsack import approach, solve_knapsack, spend
from dimer.solvers.programs import Programs, Solution, solve_by_pricing, solve_programs

__all__ = [
    "LP",
    "Programs",
    "Solution",
    "Structure",
    "approach",
    "solve_by_pricing",
    "solve_knapsack",
    "solve_lp",
    "solve_programs",
    "spend",
]
