"""What to tell the user when a worker process is killed."""

from collections.abc import Iterator
from concurrent.futures import BrokenExecutor
from contextlib import contextmanager

from dimer.errors import DimerError


@contextmanager
def explaining_lost_workers(advice: str = "") -> Iterator[None]:
    """Turn a pool's error for a dead worker into one with the likely cause, and this `advice`."""
    try:
        yield
    except Exception as error:
        # Dask's error is known by its name, since Dask need not be installed.
        if not isinstance(error, BrokenExecutor) and type(error).__name__ != "KilledWorker":
            raise
        raise DimerError(
            "A worker process ended before it had finished. Most often the system or the "
            "cluster's scheduler killed it for using too much memory. Ask for more memory, or use "
            f"fewer workers, such as n_jobs=1. {advice}".strip()
        ) from error
