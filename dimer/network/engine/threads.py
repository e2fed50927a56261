"""Using several cores without changing a bit of the result.

BLAS sums in an order that depends on its thread count. So it is held at one thread, and the
threads that it would have used each take whole chunks of rows, cut at fixed places. That count is
what OMP_NUM_THREADS, threadpoolctl and joblib's workers set, so no core is asked for twice.
"""

import math
import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack
from contextvars import ContextVar
from functools import cache
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Value = TypeVar("Value")

# Slurm, Grid Engine, LSF and PBS say here what a job was granted, and do not always enforce it.
# OpenMP's limit is read too, since BLAS ignores it once it has a limit of its own.
_LIMITS = (
    "SLURM_CPUS_PER_TASK",
    "SLURM_CPUS_ON_NODE",
    "NSLOTS",
    "LSB_DJOB_NUMPROC",
    "NCPUS",
    "PBS_NUM_PPN",
    "OMP_NUM_THREADS",
)


@cache
def _libraries() -> list[Any]:
    return ThreadpoolController().select(user_api="blas").lib_controllers


class _Hold:
    """Holds BLAS at one thread from the first entry, on any thread, to the last exit."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.depth = 0
        self.counts: list[int] = []
        # The threads at work beside the caller's own.
        self.helpers = 0

    def __enter__(self) -> None:
        with self.lock:
            if not self.depth:
                self.counts = [library.get_num_threads() for library in _libraries()]
                self._set([1] * len(self.counts))
            self.depth += 1

    def __exit__(self, *_: object) -> None:
        with self.lock:
            self.depth -= 1
            if not self.depth:
                self._set(self.counts)

    def _set(self, counts: list[int]) -> None:
        for library, count, own in zip(_libraries(), counts, self.counts, strict=True):
            if own > 1:
                library.set_num_threads(count)
                # Newer threadpoolctl would else obey no thread but this one.
                if hasattr(library, "clear_controlling_thread"):
                    library.clear_controlling_thread()


_HOLD = _Hold()


def one_blas_thread() -> AbstractContextManager[None]:
    """A cheap, re-entrant context in which matrix products do not depend on the thread count.

    Returns
    -------
    context manager

    Examples
    --------
    >>> import numpy as np
    >>> with one_blas_thread():
    ...     np.ones(3) @ np.ones((3, 2))
    array([3., 3.])
    """
    return _HOLD


def allowed_cores() -> int:
    """The cores that this process may use: by its affinity, its scheduler and BLAS's own limit."""
    with _HOLD:
        return min([_granted_cores(), *_HOLD.counts])


@cache
def _granted_cores() -> int:
    from joblib import cpu_count

    cores = cpu_count()
    for name in _LIMITS:
        # OpenMP takes a list, with a number for each level of nesting.
        limit = os.environ.get(name, "").partition(",")[0].strip()
        if limit.isdecimal() and int(limit) > 0:
            cores = min(cores, int(limit))
    return cores


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(os.cpu_count(), thread_name_prefix="dimer")


def _forget_threads() -> None:
    _pool.cache_clear()
    _HOLD.lock = threading.Lock()
    _HOLD.helpers = 0


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_threads)


def even_parts(count: int, most: int, shared: bool) -> list[slice]:
    """Nearly equal runs of at most so many rows; in an even number, if they are worth sharing.

    They owe nothing to the number of cores, since where rows are cut changes the last bits.
    """
    parts = math.ceil(count / most)
    if shared and parts % 2:
        parts += 1
    parts = min(count, parts)
    return [slice(n * count // parts, (n + 1) * count // parts) for n in range(parts)]


# For a helper: the signs that whoever it works for, at any remove, has given up.
_ABANDONED: ContextVar[tuple[threading.Event, ...]] = ContextVar("abandoned", default=())


def stop_if_abandoned() -> None:
    """End a helper's item once its caller has met an error or Ctrl-C."""
    if any(sign.is_set() for sign in _ABANDONED.get()):
        raise CancelledError


def share_out(
    function: Callable[[Item], Value], items: Sequence[Item], most: int = 2**16
) -> list[Value]:
    """``[function(item) for item in items]``, on the cores that are free, or `most` of them."""
    wanted = min(len(items), most) - 1
    if wanted < 1:
        with _HOLD:
            return [function(item) for item in items]
    results: list[Any] = [None] * len(items)
    waiting = list(enumerate(items))[::-1]
    signs = (*_ABANDONED.get(), threading.Event())

    def work() -> None:
        try:
            while True:
                try:
                    number, item = waiting.pop()
                except IndexError:
                    return
                results[number] = function(item)
        finally:
            waiting.clear()  # After an error, the other threads begin no other item.

    def help_out() -> None:
        _ABANDONED.set(signs)
        try:
            work()
        finally:
            _enlist(-1)

    with _HOLD, ExitStack() as at_end:
        at_end.callback(signs[-1].set)
        count = _enlist(wanted, allowed_cores() - 1)
        helpers = [_pool().submit(help_out) for _ in range(count)]
        work()
        started = [helper for helper in helpers if not helper.cancel()]
        # While this thread waits, its core is free for what the others share out.
        _enlist(len(started) - count - 1)
        at_end.callback(_enlist, 1)
        for helper in started:
            helper.result()
    return results


def _enlist(change: int, most: int = 2**16) -> int:
    """Count so many more helpers, as far as `most` allows, and give the change."""
    with _HOLD.lock:
        change = min(change, max(0, most - _HOLD.helpers))
        _HOLD.helpers += change
    return change
