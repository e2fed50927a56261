"""A peak's summit, which tools give as a position or as an offset from the peak's start."""

import numpy as np
import pandas as pd

from dimer.errors import InputError
from dimer.genomics.io import intervals
from dimer.genomics.io.intervals import Table


def summits_of(rows: pd.DataFrame, table: Table) -> np.ndarray:
    """Each row's summit as a 0-based position, or -1 where it has none.

    The column is read in the way that puts every summit within its peak. Where both ways do, as
    near a chromosome's start, the schema's field says which it is.
    """
    start = rows["start"].to_numpy()
    end = rows["end"].to_numpy()
    if "summit" not in rows and "summit_offset" not in rows:
        # MACS's summits.bed has a base a line.
        return np.where((end - start == 1).all(), start, -1)
    role = "summit" if "summit" in rows else "summit_offset"
    values = intervals.positions(rows[role], table)
    given = values >= 0
    as_position = values - table.one_based
    as_offset = start + values
    if role == "summit":
        # MACS 1.4 calls a peak's first base 1.
        readings = [as_position, as_offset - table.one_based]
    elif table.has_header:
        readings = [as_offset, as_position]
    else:
        # narrowPeak's specification allows only an offset.
        readings = [as_offset]
    outside = [given & ((summits < start) | (summits > end)) for summits in readings]
    best = int(np.argmin([wrong.sum() for wrong in outside]))
    if outside[best].any():
        row = outside[best].argmax()
        raise InputError(
            f"{intervals.place(table, rows.index[row])}: the summit {rows[role].iloc[row]} lies "
            "outside its peak. Check that column, or pass anchor='center'."
        )
    return np.where(given, readings[best], -1).astype(np.int64)
