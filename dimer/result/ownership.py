"""A result's own copies of what the caller could change afterwards."""

from copy import deepcopy
from dataclasses import replace

from dimer.data.stores.rows import StoredRows
from dimer.problem.tasks import Tasks


def owned(tasks: Tasks) -> Tasks:
    """The same tasks, sharing no array with the data or the `Gates` that they were made of.

    Choosing rows has already copied dense examples, with their labels, ids and `info`.
    """
    references = tasks.references
    X = references.X.detached() if isinstance(references.X, StoredRows) else references.X
    references = references.replace(
        X=X, axes=deepcopy(references.axes), attrs=deepcopy(references.attrs)
    )
    seen = None if tasks.seen is None else tasks.seen.copy()
    return replace(tasks, references=references, gate_map=deepcopy(tasks.gate_map), seen=seen)
