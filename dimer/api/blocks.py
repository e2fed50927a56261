"""Solve blocks of tasks: on this process's threads, and in workers where a job is long."""

import math
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from itertools import islice
from multiprocessing import parent_process
from numbers import Integral
from pathlib import Path
from typing import Any, NamedTuple

import joblib
import numpy as np
from tqdm import tqdm

from dimer.api.checkpoint import Checkpoint
from dimer.errors import InputError, PathLike
from dimer.network import Model
from dimer.network.backend import backend_for
from dimer.network.engine.threads import allowed_cores, share_out
from dimer.problem.features import FeatureTable
from dimer.progress import progress_bar
from dimer.search.blocks import Block, solve_block
from dimer.search.local.tuning import THREADS
from dimer.search.settings import Settings
from dimer.workers import explaining_lost_workers

# About what workers take to start, what any process takes to load the solvers, and a quick block.
_START_SECONDS = 1.5
_LOAD_SECONDS = 0.7
_BLOCK_SECONDS = 0.1
_WATCH_SECONDS = 0.1
# A block takes about this share of its time on threads where no other contends for Python's lock.
_UNSHARED = 0.85
# `results_in_order` waits while its workers start, so it starts them only for more work than this.
_LONG_SECONDS = 10.0

Solved = Iterator[tuple[int, FeatureTable]]


class Job(NamedTuple):
    """All that decides a block's features, beside the block itself."""

    model: Model
    settings: Settings

    def run(self, number: int, block: Block) -> tuple[int, FeatureTable]:
        return number, solve_block(self.model, block, self.settings)


class Running(NamedTuple):
    """The arguments of `extract` that say how a job is run. They change no feature."""

    n_jobs: int | None
    progress: bool | None
    checkpoint: PathLike | None


def check_n_jobs(n_jobs: Any) -> None:
    """Refuse what is no number of workers."""
    if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
        raise InputError(f"n_jobs={n_jobs!r} must be a number of workers, or -1 for all cores.")


def _may_start_workers(n_jobs: int | None) -> bool:
    """Whether dimer chooses the workers: the user has set none, and this process is no worker."""
    _, configured = joblib.parallel.get_active_backend()
    return n_jobs is None and configured is None and parent_process() is None


def results_in_order(
    calls: Iterator[Callable[[], Any]], count: int, n_jobs: int | None
) -> Iterator[Any]:
    """The results of so many calls. By default they begin here, and a long job goes to workers."""
    if _may_start_workers(n_jobs):
        start = time.perf_counter()
        for done, call in enumerate(calls, 1):
            yield call()
            seconds_left = (time.perf_counter() - start) / done * (count - done)
            workers = min(allowed_cores(), count - done)
            if workers > 1 and seconds_left > _LONG_SECONDS:
                n_jobs = workers
                break
    backend, _ = joblib.parallel.get_active_backend()
    form = "generator" if backend.supports_return_generator else "list"
    with explaining_lost_workers():
        yield from joblib.Parallel(n_jobs, return_as=form)(joblib.delayed(call)() for call in calls)


def solve_blocks(
    model: Model, settings: Settings, blocks: Iterable[Block], count: int, running: Running
) -> FeatureTable:
    """The features of so many blocks, which are made when needed."""
    n_jobs, progress, checkpoint = running
    job = Job(model, settings)
    store = None if checkpoint is None else Checkpoint(checkpoint, model, settings)
    alone = count == 1 or not backend_for(model, settings.device).allows_threads
    threads = 1 if alone else min(count, THREADS, allowed_cores())
    backend, _ = joblib.parallel.get_active_backend()

    bar = progress_bar(progress, "features", total=job.settings.feature_count)
    explaining = explaining_lost_workers("With checkpoint=, the next run keeps what is done.")
    with bar, explaining, closing(_Queue(blocks, store, bar)) as queue:
        solved: Solved = iter(())
        if joblib.effective_n_jobs(n_jobs) > 1:
            solved = _in_workers(job, queue, n_jobs, backend)
        elif (
            _may_start_workers(n_jobs) and count > threads > 1 and backend.supports_return_generator
        ):
            with ThreadPoolExecutor(1) as watcher:
                handed = watcher.submit(_hand_over, job, queue, count, threads, backend)
                _on_threads(job, queue, threads)
            solved = handed.result()
        else:
            _on_threads(job, queue, threads)
        for number, features in solved:
            queue.keep(number, features)
    return FeatureTable.joined([queue.parts[number] for number in range(count)])


class _Queue:
    """Hands the unsolved blocks to any thread that asks, and keeps their features."""

    def __init__(self, blocks: Iterable[Any], store: Checkpoint | None, bar: tqdm) -> None:
        self._blocks = enumerate(blocks)
        self._store = store
        self._bar = bar
        self._lock = threading.RLock()
        self._paths: dict[int, Path] = {}
        self.parts: dict[int, FeatureTable] = {}
        # The blocks that were handed out, and those that were read from the checkpoint.
        self.taken = 0
        self.read = 0
        # Set once this process is to begin no further block.
        self.leaving = threading.Event()

    def close(self) -> None:
        """Hand out no more blocks, even to workers that outlive an error or Ctrl-C."""
        self._blocks = enumerate(())

    def take(self) -> tuple[int, Block] | None:
        with self._lock:
            for number, pairs in self._blocks:
                if self._store:
                    path = self._store.path_for(pairs)
                    features = self._store.read(path)
                    if features is not None:
                        self.keep(number, features)
                        self.read += 1
                        continue
                    self._paths[number] = path
                self.taken += 1
                return number, pairs
        return None

    def keep(self, number: int, features: FeatureTable) -> None:
        with self._lock:
            if self._store and number in self._paths:
                self._store.write(self._paths[number], features)
            self.parts[number] = features
            self._bar.update(len(features.lps))


def _on_threads(job: Job, queue: _Queue, threads: int) -> None:
    def work(_: int) -> None:
        try:
            while not queue.leaving.is_set():
                taken = queue.take()
                if taken is None:
                    break
                number, block = taken
                _, features = job.run(number, block)
                queue.keep(number, features)
        finally:
            queue.leaving.set()

    share_out(work, range(threads))


def _hand_over(job: Job, queue: _Queue, count: int, threads: int, backend: Any) -> Solved:
    """Watch the threads, and once workers would finish sooner, start those.

    The threads go on until the workers are up, so that no core waits for them.
    """
    clock = time.perf_counter()
    work = time.process_time()
    while not queue.leaving.wait(_WATCH_SECONDS):
        seconds = time.perf_counter() - clock
        core_seconds = time.process_time() - work
        # The share that a checkpoint held so far, it will hold of the rest.
        left = (count - queue.taken - queue.read) * queue.taken / max(queue.taken + queue.read, 1)
        workers = _workers_that_pay(queue.taken, left, threads, seconds, core_seconds)
        if workers > 0:
            parallel = joblib.Parallel(workers, backend)
            parallel(joblib.delayed(_wake)() for _ in range(workers))
            if queue.leaving.is_set():
                break
            queue.leaving.set()
            return _in_workers(job, queue, workers, backend)
    return iter(())


def _workers_that_pay(
    taken: int, left: float, threads: int, seconds: float, core_seconds: float
) -> int:
    """How many workers to start for the blocks left, given the time of those taken; 0 for none."""
    workers = min(allowed_cores(), math.ceil(left))
    if workers < threads:
        return 0
    # The solvers load on one core, which says nothing of the pace. Blocks in hand count as done.
    seconds -= _LOAD_SECONDS
    core_seconds -= _LOAD_SECONDS
    each = max(core_seconds / taken, _BLOCK_SECONDS)
    busy = np.clip(core_seconds / seconds, 1, allowed_cores()) if seconds > 0 else threads
    in_workers = _START_SECONDS + _UNSHARED * each * math.ceil(left / workers)
    return workers if in_workers < each * left / busy else 0


def _wake() -> None:
    """To find this function, a worker must import dimer."""


def _in_workers(job: Job, queue: _Queue, n_jobs: int | None, backend: Any) -> Solved:
    # Dask scatters large arguments to one worker, and loses them with it. What the function itself
    # holds stays with the scheduler, which hands it to another worker.
    calls = (
        joblib.delayed(joblib.wrap_non_picklable_objects(partial(job.run, number, block), False))()
        for number, block in iter(queue.take, None)
    )
    if backend.supports_return_generator:
        return joblib.Parallel(n_jobs, backend, return_as="generator_unordered")(calls)

    def in_rounds() -> Solved:
        with joblib.Parallel(n_jobs) as parallel:
            while True:
                some = list(islice(calls, 8 * joblib.effective_n_jobs(n_jobs)))
                if not some:
                    return
                yield from parallel(some)

    return in_rounds()
