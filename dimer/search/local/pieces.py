"""Working through a batch in pieces that stay in the cache, on several threads."""

from collections.abc import Callable
from typing import TypeVar

from dimer.network.engine.threads import even_parts, share_out
from dimer.problem.problem import Batch
from dimer.search.local import tuning
from dimer.solvers.records import stack

Record = TypeVar("Record", bound=tuple)


def in_pieces(function: Callable[[Batch, slice], Record], batch: Batch) -> Record:
    """What the function gives for each piece of the batch and its rows, joined into one record."""
    most = max(tuning.PIECE_ROWS, tuning.PIECE_VALUES // batch.problem.size)
    parts = even_parts(batch.rows, most, shared=batch.rows > most)
    threads = tuning.THREADS if batch.problem.backend.allows_threads else 1
    return stack(share_out(lambda part: function(batch.take(part), part), parts, threads))
