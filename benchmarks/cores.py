"""Jobs on one core and on all of them without being asked; and what a fresh process pays first."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd

import dimer
from dimer.network import Builder
from dimer.network.engine.threads import allowed_cores


def run(data: Path | None, quick: bool) -> dict[str, pd.DataFrame]:
    start = _in_a_fresh_process([20, 20])
    calls = ["the first in a process", "any later one"]
    rows = []
    for examples in (500, 4_000) if quick else (800, 8_000, 80_000):
        # The cores are granted as a scheduler grants them, and the two runs take turns.
        grants = [str(cores) for cores in (1, allowed_cores())] * (1 if quick else 3)
        seconds = [_in_a_fresh_process([examples], SLURM_CPUS_PER_TASK=n) for n in grants]
        one, every = np.median(np.reshape(seconds, (-1, 2)), axis=0)
        figures = {"one core, s": one, "all cores, s": every, "times faster": one / every}
        rows.append({"examples": examples, "cores": allowed_cores()} | figures)
    return {
        "Starting up": pd.DataFrame({"call": calls, "seconds": start}),
        "All cores against one": pd.DataFrame(rows),
    }


def _in_a_fresh_process(sizes: list[int], **variables: str) -> list[float]:
    command = [sys.executable, "-m", "benchmarks.cores", *map(str, sizes)]
    return json.loads(subprocess.check_output(command, env=os.environ | variables))


def _seconds(examples: int) -> float:
    """A feature for each row of simulated data, on a random dense net."""
    random, build = np.random.default_rng(0), Builder((300,))
    x = "input"
    for shape in ((300, 256), (256, 64)):
        x = build.activation(build.dense(x, random.normal(size=shape) / shape[0] ** 0.5), "relu")
    model = dimer.Model(build.graph(build.dense(x, random.normal(size=(64, 2)))))
    X, extract = random.normal(size=(examples, 300)).astype(np.float32), dimer.extract
    start = time.perf_counter()
    extract(model, X, epsilon=0.1, reference="example", progress=False)
    return time.perf_counter() - start


if __name__ == "__main__":
    print([_seconds(int(size)) for size in sys.argv[1:]])
