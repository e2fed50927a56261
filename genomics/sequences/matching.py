"""The known motifs that are nearest to a matrix, by Tomtom."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from dimer.errors import require

# Tomtom takes its null distribution from the database's own columns, which a small one has too few
# of. It is made up to this many matrices with random ones, which are never reported.
_FEWEST_MATRICES = 50
_RANDOM_WIDTH = 12


class Database:
    """Known matrices (width, 4) by name, to be matched on one strand or on both."""

    def __init__(self, matrices: dict[str, np.ndarray], both_strands: bool) -> None:
        self._tomtom = require("memelite", "motifs").tomtom
        self.matrices = matrices
        self.both_strands = both_strands
        lacking = max(_FEWEST_MATRICES - len(matrices), 0)
        made_up = np.random.default_rng(0).dirichlet([0.3] * 4, (lacking, _RANDOM_WIDTH))
        self._targets = [matrix.T for matrix in (*matrices.values(), *made_up)]

    def nearest(self, matrices: Sequence[np.ndarray], most: int) -> pd.DataFrame:
        """For each `query` (width, 4), the `match` and `p_value` of the `most` best."""
        if not matrices:
            return pd.DataFrame({"query": [], "match": np.zeros(0, object), "p_value": []})
        queries = [matrix.T for matrix in matrices]
        found = self._tomtom(queries, self._targets, reverse_complement=self.both_strands)
        p_values = found[0][:, : len(self.matrices)].clip(0, 1)
        scores = found[1][:, : len(self.matrices)]
        # The best p-values are rounded to 0 alike.
        best = np.lexsort((-scores, p_values))[:, :most]
        columns = {
            "query": np.arange(len(best)).repeat(best.shape[1]),
            "match": np.array(list(self.matrices), object)[best].ravel(),
            "p_value": np.take_along_axis(p_values, best, axis=1).ravel(),
        }
        return pd.DataFrame(columns)
