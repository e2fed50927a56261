"""The same result from any number of workers, from disk, and after a kill."""

import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest

import dimer
from dimer.api import blocks
from dimer.api import extract as api
from tests.nets import labelled, quietly, random_net

OPTIONS = {"epsilon": [0.02, 0.2], "reference": "example"}


@pytest.fixture(scope="module")
def case():
    net = random_net(9, [20, 10, 3])
    return net.model(), *labelled(net, 9, 96)


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(api, "_BLOCK_VALUES", 160)


@pytest.fixture
def solved(monkeypatch):
    """The blocks that are solved in this process."""
    calls, solve = [], blocks.solve_block
    monkeypatch.setattr(blocks, "solve_block", lambda *a: calls.append(a) or solve(*a))
    return calls


def _assert_same(one, other):
    pd.testing.assert_frame_equal(one.summary, other.summary, check_exact=True)
    pd.testing.assert_frame_equal(one.features, other.features, check_exact=True)


@pytest.mark.parametrize("reference", ["mean", "cohort", "example"])
def test_any_n_jobs_gives_the_same_result(case, reference):
    options = {"epsilon": np.geomspace(0.01, 0.3, 4), "reference": reference}
    _assert_same(quietly(*case, **options), quietly(*case, **options, n_jobs=2))


def test_dask_gives_the_same_result_though_a_worker_is_killed(case, tmp_path):
    from distributed import Client, LocalCluster

    cluster = LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    )
    with cluster, Client(cluster) as client:
        victim, done_at_kill = next(iter(client.run(os.getpid).values())), []

        def kill_midway():
            deadline = time.monotonic() + 120
            while len(list(tmp_path.glob("*.h5"))) < 3 and time.monotonic() < deadline:
                time.sleep(0.002)
            os.kill(victim, signal.SIGKILL)
            done_at_kill.append(len(list(tmp_path.glob("*.h5"))))

        killer = threading.Thread(target=kill_midway)
        killer.start()
        with joblib.parallel_config(backend="dask"):
            result = quietly(*case, **OPTIONS, checkpoint=tmp_path)
        killer.join()
    assert 3 <= done_at_kill[0] < 24
    _assert_same(result, quietly(*case, **OPTIONS))


@pytest.mark.parametrize("reference", ["mean", "cohort", "example"])
def test_data_left_on_disk_gives_the_same_result(case, tmp_path, reference):
    model, X, y = case
    dimer.Dataset(X, y).save(tmp_path / "data.h5")
    on_disk = dimer.load_dataset(tmp_path / "data.h5", lazy=True)
    assert not isinstance(on_disk.X, np.ndarray)
    options = {"epsilon": 0.1, "reference": reference, "baseline": "mean"}
    _assert_same(quietly(model, on_disk, **options), quietly(*case, **options))


KILLED_AT_THE_SIXTH_BLOCK = """
import itertools, os, signal, sys
import dimer
from dimer.api import extract as api
from dimer.api import blocks

api._BLOCK_VALUES = 160
count = itertools.count()
solve = blocks.solve_block
kill = lambda: os.kill(os.getpid(), signal.SIGKILL)
blocks.solve_block = lambda *a: solve(*a) if next(count) < 5 else kill()
os.chdir(sys.argv[1])
model, data = dimer.load_model("model.h5"), dimer.load_dataset("data.h5")
dimer.extract(model, data, epsilon=[0.02, 0.2], reference="example", checkpoint="run")
"""


def test_a_killed_run_resumes(case, tmp_path, solved):
    model, X, y = case
    model.save(tmp_path / "model.h5")
    dimer.Dataset(X, y).save(tmp_path / "data.h5")
    command = [sys.executable, "-c", KILLED_AT_THE_SIXTH_BLOCK, str(tmp_path)]
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2]), "NCPUS": "1"}
    assert subprocess.run(command, env=environment).returncode == -signal.SIGKILL
    kept = sorted((tmp_path / "run").iterdir())
    assert len(kept) == 5
    kept[0].write_bytes(kept[0].read_bytes()[:500])

    model = dimer.load_model(tmp_path / "model.h5")
    resumed = quietly(model, X, y, **OPTIONS, checkpoint=tmp_path / "run")
    assert len(solved) == 24 - 4
    _assert_same(resumed, quietly(*case, **OPTIONS))


def test_a_checkpoint_serves_only_the_same_call(case, tmp_path, solved):
    model, X, y = case
    same = {"model": model, "X": X, "y": y, "epsilon": 0.1, "labels": [0], "checkpoint": tmp_path}
    changes = [
        {},
        {"X": X * 1.01},
        {"epsilon": 0.2},
        {"seed": 1},
        {"baseline": "mean"},
        {"model": model.restrict([0, 1])},
        {"gates": dimer.Gates(cost="count")},
        {"gates": dimer.Gates(constraints=lambda gate: [gate[0] == 0])},
        {"gates": dimer.Gates(constraints=lambda gate: [gate[1] == 0])},
    ]
    for number, change in enumerate(changes, 1):
        quietly(**same | change)
        quietly(**same | change)
        assert len(solved) == number


def test_a_checkpoint_tells_modules_apart_by_what_they_do_to_the_data(tmp_path, solved):
    import torch

    class Capped(torch.nn.Module):
        def __init__(self, cap):
            super().__init__()
            self.cap = cap

        def forward(self, x):
            return x.clamp(max=self.cap).sum(dim=1, keepdim=True)

    for cap, total in ((900, 1), (900, 1), (600, 2)):
        model = dimer.from_torch(Capped(cap), (2,), native=False)
        quietly(model, [[800.0, 1]], epsilon=0.1, checkpoint=tmp_path)
        assert len(solved) == total


def test_a_long_job_starts_workers_unasked_and_a_short_one_does_not(case, monkeypatch):
    started, run = [], blocks._in_workers
    monkeypatch.setattr(blocks, "_in_workers", lambda *a: started.append(a[2]) or run(*a))
    monkeypatch.setattr(blocks, "allowed_cores", lambda: 2)
    monkeypatch.setattr(blocks, "_START_SECONDS", 1e6)
    short = quietly(*case, **OPTIONS)
    monkeypatch.setattr(blocks, "_START_SECONDS", -1e6)
    with joblib.parallel_config(n_jobs=1):
        quietly(*case, **OPTIONS)
    assert not started
    # The threads would be done before any worker is up, so they wait for one.
    solve, sent = blocks.solve_block, threading.Event()
    monkeypatch.setattr(blocks, "solve_block", lambda *a: sent.wait(120) and solve(*a))
    monkeypatch.setattr(
        blocks, "_in_workers", lambda *a: sent.set() or started.append(a[2]) or run(*a)
    )
    _assert_same(quietly(*case, **OPTIONS), short)
    assert started == [2]


@pytest.mark.parametrize(
    ("cores", "left", "seconds", "core_seconds", "workers"),
    [
        (16, 100, 0.1, 0.1, 16),  # So many blocks that no timing is waited for.
        (16, 10, 0.8, 0.8, 0),  # The time went into loading.
        (16, 4, 2.0, 5.0, 0),
        (16, 7, 4.0, 10.0, 7),  # A few slow cohorts.
        (2, 20, 2.0, 3.3, 0),  # Two threads keep two cores busy.
        (2, 200, 2.0, 3.3, 2),
    ],
)
def test_workers_start_where_they_pay(monkeypatch, cores, left, seconds, core_seconds, workers):
    monkeypatch.setattr(blocks, "allowed_cores", lambda: cores)
    assert blocks._workers_that_pay(3, left, min(3, cores), seconds, core_seconds) == workers


def test_joblibs_multiprocessing_backend(case):
    options = OPTIONS | {"gates": dimer.Gates(cost="count")}
    with joblib.parallel_config(backend="multiprocessing"):
        _assert_same(quietly(*case, **options, n_jobs=2), quietly(*case, **options, n_jobs=1))


@pytest.mark.parametrize(
    "limits",
    [
        {"SLURM_CPUS_PER_TASK": "1", "SLURM_CPUS_ON_NODE": "8"},
        {"SLURM_CPUS_ON_NODE": "1"},
        {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "8"},
        {"OMP_NUM_THREADS": "1,4", "MKL_NUM_THREADS": "8", "OPENBLAS_NUM_THREADS": "8"},
    ],
    ids=" ".join,
)
def test_a_schedulers_grant_limits_the_cores(limits):
    code = "from dimer.network.engine.threads import allowed_cores; print(allowed_cores())"
    unlimited = {k: v for k, v in os.environ.items() if not k.endswith("_NUM_THREADS")}
    printed = subprocess.check_output([sys.executable, "-c", code], env=unlimited | limits)
    assert printed.strip() == b"1"


def test_a_killed_worker_is_explained(case):
    parent = os.getpid()

    def dies_in_a_worker(gate):
        if os.getpid() != parent:
            os.kill(os.getpid(), signal.SIGKILL)
        return [gate[0] <= 1]

    gates = dimer.Gates(constraints=dies_in_a_worker)
    with pytest.raises(dimer.DimerError, match=r"too much memory.*n_jobs=1"):
        quietly(*case, **OPTIONS, gates=gates, n_jobs=2)
