"""Draw dexamethasone.png and erythroid.png in docs/images, from the public data in $DIMER_DATA."""

import os
import sys
from pathlib import Path

import dimer
from benchmarks.regions import EPSILON, WIDE, binding, dexamethasone

FOLDER = Path(__file__).resolve().parents[1] / "docs" / "images"


def main() -> None:
    if "DIMER_DATA" not in os.environ:
        sys.exit("Set DIMER_DATA to the folder of the public data that docs/genomics.md lists.")
    data = Path(os.environ["DIMER_DATA"])
    studies = {"dexamethasone": dexamethasone(data, *WIDE), "erythroid": binding(data, 50_000)}
    for name, genes in studies.items():
        rest, unseen = dimer.training.split(genes)
        result = dimer.extract(dimer.train(rest, holdout=unseen), rest, epsilon=EPSILON)
        result.plot(test=unseen).savefig(FOLDER / f"{name}.png", dpi=150)


if __name__ == "__main__":
    main()
