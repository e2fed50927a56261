"""A problem's ends as sparse matrices, for the methods that work on the network's own."""

import numpy as np
from scipy import sparse

from dimer.extraction.ends import Ends


def gate_matrices(ends: Ends, task: int) -> list[tuple[sparse.csr_array, np.ndarray]]:
    """For each pair of a task, the matrix (D, K) and shut end (D,) that give its feature."""
    tasks, inputs = np.array([task]), np.arange(ends.inputs)
    shut, changes = ends.features(tasks, np.zeros((1, ends.size)))[0], ends.change[task]
    places = (inputs, inputs if ends.group is None else ends.group[0])
    matrices = (sparse.csr_array((c, places), (ends.inputs, ends.size)) for c in changes)
    return list(zip(matrices, shut, strict=True))
