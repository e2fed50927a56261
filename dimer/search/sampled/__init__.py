"""The search against shuffles, where the bound is a mean over more baselines than can be run.

1. `ranking` tries random sets of gates on new shuffles, and learns what each gate is worth.
2. `candidates` cuts features of growing area from that ranking.
3. `confirm` tests some of them on other shuffles, and keeps the least that passes.

`sampler` draws the shuffles and runs the network on them. Only step 3 decides whether a feature
meets its bound.
"""

from dimer.search.sampled.solve import solve

__all__ = ["solve"]
