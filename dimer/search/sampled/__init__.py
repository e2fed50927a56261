"""The search against shuffles, where the bound is a mean over more baselines than can be run.

1. `ranking` goes down from the whole sequence, and learns what each gate is worth, its `scores`.
2. `candidates` cuts features of growing area from that ranking.
3. `selection` chooses the least that should pass, on a few pilot shuffles.
4. `confirm` tests it on new shuffles, by `betting`.

`sampler` draws the shuffles and runs the network on them. Only step 4 decides whether a feature
meets its bound.
"""

from dimer.search.sampled.solve import solve

__all__ = ["solve"]
