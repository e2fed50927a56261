"""Run the benchmarks and print their tables as Markdown: python -m benchmarks [NAME …]."""

import argparse
import os
import platform
import re
import sys
import time
import warnings
from importlib import import_module, metadata
from pathlib import Path

import pandas as pd

import dimer

# A benchmark is a module here that has `run(data, quick)`.
NAMES = [
    path.stem
    for path in sorted(Path(__file__).parent.glob("[!_]*.py"))
    if "\ndef run(" in path.read_text(encoding="utf-8")
]
PAGE = Path(__file__).parents[1] / "docs" / "benchmarks.md"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(NAMES)}")
    parser.add_argument("--quick", action="store_true", help="smaller cases, for a first look")
    parser.add_argument("--data", type=Path, help="the public data; by default $DIMER_DATA")
    parser.add_argument("--write", action="store_true", help="put the tables in the manual")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(NAMES):
        parser.error(f"{', '.join(unknown)}: choose among {', '.join(NAMES)}")
    beside = Path(__file__).parents[2] / "shared" / "data"
    data = arguments.data or Path(os.environ.get("DIMER_DATA", beside))
    if arguments.write and (arguments.quick or not data.is_dir()):
        parser.error("--write needs the public data and the full cases")

    versions = ", ".join(f"{name} {metadata.version(name)}" for name in ("numpy", "cvxpy", "torch"))
    print(f"{os.cpu_count()} cores, Python {platform.python_version()}, {versions}")
    if not data.is_dir():
        print("The public data is absent, so the cases that need it are left out.")
    warnings.simplefilter("ignore", dimer.DimerWarning)
    for name in arguments.names or NAMES:
        start, module = time.perf_counter(), import_module(f"benchmarks.{name}")
        for title, table in module.run(data if data.is_dir() else None, arguments.quick).items():
            print(f"\n### {title}\n\n{markdown(table)}", flush=True)
            if arguments.write:
                write(title, markdown(table))
        print(f"{name} took {time.perf_counter() - start:.0f} s", file=sys.stderr)


def write(title: str, table: str) -> None:
    """Replace the first table under this heading, if the manual's page has the heading."""
    above, heading, below = PAGE.read_text(encoding="utf-8").partition(f"### {title}\n")
    if not heading:
        return
    below = re.sub(r"(^\|.*\n)+", lambda _: table + "\n", below, count=1, flags=re.MULTILINE)
    PAGE.write_text(above + heading + below, encoding="utf-8")


def markdown(table: pd.DataFrame) -> str:
    """The table with three significant digits."""

    def cell(value: object) -> str:
        if not isinstance(value, float):
            return str(value)
        if pd.isna(value):
            return "–"
        return f"{value:,.0f}" if abs(value) >= 100 else f"{round(value, 3) + 0:.3g}"

    table = table.reset_index(drop=not any(table.index.names))
    names = [name.replace("_", " ") for name in table.columns]
    rows = [names, ["---"] * table.shape[1], *table.itertuples(index=False)]
    return "\n".join(f"| {' | '.join(map(cell, row))} |" for row in rows)


if __name__ == "__main__":
    main()
