"""Proofs of how small a feature can be.

`rules` turns a model into a `circuit`; a `relaxation` encloses its units in lines; `dual` bounds
anything linear over that; `tighten` and `milp` improve the bounds; `prover` spends the time.
"""

from dimer.proofs.certificate import certify

__all__ = ["certify"]
