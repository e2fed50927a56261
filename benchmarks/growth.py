"""Time and memory at a usual size and at ten times that: of `extract`, and of other calls."""

import ctypes
import json
import subprocess
import sys
import time
import tracemalloc
import warnings
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd

import dimer
from benchmarks.calls import CALLS, USUAL, Call, subject
from benchmarks.measures import timed

# For each case: what grows, its usual size, and what else differs.
CASES = {
    "inputs": ("inputs", 5000, {}),
    "hidden units": ("hidden", 200, {}),
    "layers": ("depth", 3, {}),
    "labels": ("classes", 100, {"slacks": 3, "examples": 2000}),
    "slacks": ("slacks", 20, {}),
    "single examples": ("examples", 1000, {"inputs": 300, "slacks": 1, "reference": "example"}),
    "examples in a cohort": ("examples", 1000, {"inputs": 300, "slacks": 1, "reference": "cohort"}),
}


def run(data: Path | None, quick: bool) -> dict[str, pd.DataFrame]:
    rows = []
    for name, (key, size, others) in list(CASES.items())[: 2 if quick else None]:
        small, large = (_in_process(USUAL | others | {key: n}) for n in (size, 10 * size))
        rows.append(
            {
                "ten times the": name,
                "from": size,
                "s at ten times": large["seconds"],
                "growth in time": large["seconds"] / small["seconds"],
                "working MB": large["working"],
                "growth in memory": large["working"] / small["working"],
                "whole process, MB": large["peak"],
            }
        )
    starts = {
        code: timed(lambda c=code: subprocess.run([sys.executable, "-c", c], check=True))[0]
        for code in ("import numpy", "import dimer", "from dimer import extract, load_model")
    }
    return {
        "Ten times the size": pd.DataFrame(rows),
        "Other calls at ten times the size": _of_calls(quick),
        "A fresh process": pd.DataFrame({"code": [f"`{c}`" for c in starts], "s": starts.values()}),
    }


def _in_process(case: dict) -> dict[str, float]:
    command = [sys.executable, "-m", "benchmarks.growth", json.dumps(case)]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def _of_calls(quick: bool) -> pd.DataFrame:
    rows = []
    for name, key, size, ready in CALLS[:: 5 if quick else 1]:
        small, _ = _quickest(ready(**{key: size}))
        large, megabytes = _quickest(ready(**{key: 10 * size}), budget=2)
        rows.append((name, key.replace("classes", "labels"), size, large, large / small, megabytes))
    columns = ["call", "ten times the", "from", "s at ten times", "growth in time", "MB"]
    return pd.DataFrame(rows, columns=columns)


def _quickest(call: Call, budget: float = np.inf) -> tuple[float, float]:
    """The quickest of three runs, which leaves out imports; of fewer, past a budget of seconds."""
    runs = [_spent(call)]
    while len(runs) < 3 and sum(seconds for seconds, _ in runs) < budget:
        runs.append(_spent(call))
    return min(runs)


def _spent(call: Call) -> tuple[float, float]:
    """A call's CPU seconds, and the most megabytes that it adds to the process."""
    with suppress(OSError):
        # Linux takes back what earlier calls freed, and forgets the peak so far.
        ctypes.CDLL("libc.so.6").malloc_trim(0)
        Path("/proc/self/clear_refs").write_text("5")
    start, before = time.process_time(), _peak()
    call()
    return time.process_time() - start, _peak() - before


def _peak() -> float:
    status = Path("/proc/self/status")
    return (
        int(status.read_text().split("VmHWM:")[1].split()[0]) / 1024 if status.exists() else np.nan
    )


def _measure(case: dict) -> dict[str, float]:
    model, X, y = subject(case)
    options = {"reference": case.get("reference", "mean"), "baseline": "mean", "progress": False}
    epsilon = np.geomspace(0.1, 0.001, case["slacks"])
    dimer.extract(*subject(USUAL), epsilon=0.1, progress=False)
    start = time.perf_counter()
    dimer.extract(model, X, y, epsilon=epsilon, **options)
    seconds = time.perf_counter() - start
    peak = _peak()

    # Working memory is the most held at once, less what the result keeps.
    tracemalloc.start()
    result = dimer.extract(model, X, y, epsilon=epsilon, **options)
    kept, most = tracemalloc.get_traced_memory()
    assert result.summary.area.max() > 0
    return {"seconds": seconds, "working": (most - kept) / 2**20, "peak": peak}


if __name__ == "__main__":
    warnings.simplefilter("ignore", dimer.DimerWarning)
    print(json.dumps(_measure(json.loads(sys.argv[1]))))
