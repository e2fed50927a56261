"""Two short runs from data to features, which need no deep-learning framework and no network."""

import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import dimer
from dimer.cli.printing import largest_regions
from dimer.errors import require

# A result, and the further tables to write with it.
Outcome = tuple["dimer.Result", dict[str, Any]]


def mnist(folder: Path) -> Outcome:
    """What tells a handwritten 4 from a 9, for a small net trained on real digits."""
    digits = dimer.datasets.mnist([4, 9])
    print(f"Data: {len(digits):,} handwritten 4s and 9s from MNIST.")
    train = digits[:800]
    model = _trained(train, digits[800:], folder, hidden_layer_sizes=(64,), alpha=1, max_iter=60)
    result = dimer.extract(model, train, epsilon=[0.001, 0.01, 0.05, 0.2, 0.5])
    print(f"\n{result!r}")
    return result, {}


def g1e(folder: Path) -> Outcome:
    """Which binding marks induced and repressed genes, in a simulation whose answer is known."""
    genes = dimer.genomics.simulate_g1e(6000, unchanged=True)
    print(f"Data: {len(genes):,} SIMULATED genes on six tracks. No value is from an experiment.")
    train, test = dimer.genomics.split_by_chromosome(genes)
    model = _trained(train, test, folder, hidden_layer_sizes=(16,), alpha=30, max_iter=30)
    result = dimer.extract(model, train, epsilon=[0.01, 0.05, 0.2])
    print(f"\n{result!r}")

    regions = result.regions(gap=300, test=test)
    print(f"\n{largest_regions(regions, 0.05)}")
    print("\nPlanted by the simulation (against the unchanged genes):")
    for site in genes.attrs["planted"]:
        print("  {label}: {track} {direction} from {from:+,} to {to:+,}".format(**site))
    planted = dimer.genomics.planted(genes).ravel()
    area = np.nansum([result.matrix(e, values="area") for e in result.epsilons], axis=(0, 1))
    print(
        f"{area[planted].sum() / area.sum():.0%} of the features' area lies on those bins, "
        f"which are {planted.mean():.1%} of all."
    )
    return result, {"regions": regions}


def _trained(
    train: "dimer.Dataset", test: "dimer.Dataset", folder: Path, **settings: Any
) -> "dimer.Model":
    """A scikit-learn net, saved as HDF5 beside its training data and loaded again."""
    networks = require("sklearn.neural_network", "demo")
    net = networks.MLPClassifier(random_state=0, **settings)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", require("sklearn.exceptions", "demo").ConvergenceWarning)
        net.fit(np.reshape(train.X, (len(train), -1)), train.y)
    train.save(folder / "data.h5")
    dimer.from_sklearn(net).save(folder / "model.h5")
    model = dimer.load_model(folder / "model.h5")
    accuracy = np.mean(model.classify(test) == test.y)
    print(
        f"Model: one hidden layer of {net.hidden_layer_sizes[0]} units, right on {accuracy:.1%} of "
        f"{len(test):,} held-out examples."
    )
    return model


DEMOS: dict[str, Callable[[Path], Outcome]] = {"mnist": mnist, "g1e": g1e}
