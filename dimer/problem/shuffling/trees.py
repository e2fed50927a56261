"""The trees that decide by which edge a shuffle of DNA leaves each base for the last time."""

from functools import cache
from itertools import product

import numpy as np

# Four bases have this many trees that lead to a given root.
TREES = 16
# A tree is drawn with a random integer of this many bits.
TREE_BITS = 48


@cache
def _parents() -> np.ndarray:
    """For each root and each of its trees, the parent of each base: (4, 16, 4)."""
    candidates = np.array(list(product(range(4), repeat=4)))
    # In a tree, three steps from any base lead to the root, which is its own parent.
    reached = candidates
    for _ in range(2):
        reached = np.take_along_axis(candidates, reached, axis=1)
    return np.stack([candidates[(reached == root).all(axis=1)] for root in range(4)])


@cache
def trees_with_edge() -> np.ndarray:
    """For each root and edge (from, to), the trees that hold the edge, as bits: (4, 4, 4)."""
    holds = _parents()[..., None] == np.arange(4)
    holds &= ~np.eye(4, dtype=bool)
    return np.einsum("rtab,t->rab", holds, 2 ** np.arange(TREES))


def thresholds(edges: np.ndarray, root: np.ndarray) -> np.ndarray:
    """The trees' cumulative chances (m, 15) in m stretches, from their edge counts (m, 4, 4)."""
    edges = edges.astype(float)
    stretch = np.arange(len(root))
    # The root needs no last exit, and nor does a base that is absent: each has one way to the root.
    is_absent = edges.sum(axis=2) == 0
    is_root = np.arange(4) == root[:, None]
    edges[stretch, :, root] = np.where(is_absent | is_root, 1, edges[stretch, :, root])

    ways_to_parent = edges[stretch[:, None, None], np.arange(4), _parents()[root]]
    cumulative = ways_to_parent.prod(axis=2).cumsum(axis=1)
    chances = cumulative[:, :-1] / cumulative[:, -1:]
    return (chances * 2**TREE_BITS).astype(np.int64)
