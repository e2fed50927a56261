"""LPs of one row with a price on roughness, solved roughly and all at once.

    minimise  cost·x + smoothness·‖Dx‖₁   subject to  row·x ≥ need,  lower ≤ x ≤ upper

The primal-dual method of Chambolle and Pock needs only products with D and with the row.
"""

import numpy as np

from dimer.solvers.highs import Structure
from dimer.solvers.programs import Programs, Solution


def solve_smooth(
    programs: Programs, price: np.ndarray, structure: Structure, iterations: int
) -> Solution:
    """Approach each optimum from the middle of its box, given a rough guess (n,) at its price."""
    # Variables go down the first axis, where sparse products are fastest.
    arrays = (programs.cost, programs.rows[:, 0], programs.lower, programs.upper)
    cost, row, lower, upper = (np.ascontiguousarray(part.T, np.float32) for part in arrays)
    need = programs.need[:, 0]
    width = np.maximum((upper - lower).mean(axis=0) / 2, 1e-9)
    forward = structure.differences
    back = (structure.differences.T * structure.smoothness).tocsr()
    # The steps are as long as convergence allows, with x's in proportion to its box.
    pace = width / (structure.smoothness * np.diff(back.indptr).max())
    edge_pace = 0.35 / width
    price_pace = 0.3 / np.maximum(pace * np.einsum("gn,gn->n", row, row), 1e-30)
    price = np.where(price < programs.penalty, price, 0).astype(np.float32)
    most = np.minimum(programs.penalty, 1e30).astype(np.float32)

    x = np.where(lower == 0, 0, np.where(upper == 1, 1, (lower + upper) / 2)).astype(np.float32)
    pull = np.sign(forward @ x)
    for _ in range(iterations):
        moved = back @ pull
        moved += cost
        moved -= row * price
        moved *= -pace
        moved += x
        np.minimum(np.maximum(moved, lower, out=moved), upper, out=moved)
        ahead = 2 * moved - x
        x = moved
        missing = need - np.einsum("gn,gn->n", row, ahead)
        price = np.clip(price + price_pace * missing, 0, most).astype(np.float32)
        ahead *= edge_pace
        pull += forward @ ahead
        np.clip(pull, -1, 1, out=pull)
    return Solution(np.ascontiguousarray(x.T), price[:, None].astype(float))
