"""dimer: the smallest input that a trained network is shown to accept, for each label."""

from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

__version__ = "0.5.0"

# In a checkout, solvers/ and genomics/ lie beside this package; installing moves them inside it.
if not (Path(__file__).parent / "solvers").is_dir():
    __path__.append(str(Path(__file__).parent.parent))

# Names are imported on first use, so that a script pays only for what it calls.
_HOMES = {
    "Dataset": "data.dataset",
    "DimerError": "errors",
    "DimerWarning": "errors",
    "Gates": "problem.gates",
    "Model": "network",
    "Result": "result.result",
    "Rules": "logic.rules",
    "certify": "proofs",
    "ensemble": "formats.ensemble",
    "extract": "api.extract",
    "from_sklearn": "formats.sklearn",
    "from_torch": "formats.torch.module",
    "load_dataset": "data.loading",
    "load_model": "formats",
    "load_result": "result.result",
    "load_rules": "logic.rules",
    "rules": "api.rules",
    "stability": "api.stability",
    "train": "training",
}
_MODULES = ("datasets", "genomics", "network", "plots", "training", "units")
__all__ = [*_HOMES, *_MODULES]

if TYPE_CHECKING:
    from dimer import datasets, genomics, network, plots, training, units
    from dimer.api.extract import extract
    from dimer.api.rules import rules
    from dimer.api.stability import stability
    from dimer.data.dataset import Dataset
    from dimer.data.loading import load_dataset
    from dimer.errors import DimerError, DimerWarning
    from dimer.formats import load_model
    from dimer.formats.ensemble import ensemble
    from dimer.formats.sklearn import from_sklearn
    from dimer.formats.torch.module import from_torch
    from dimer.logic.rules import Rules, load_rules
    from dimer.network import Model
    from dimer.problem.gates import Gates
    from dimer.proofs import certify
    from dimer.result.result import Result, load_result
    from dimer.training import train


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"dimer.{_HOMES[name]}"), name)
    if name in _MODULES:
        return import_module(f"dimer.{name}")
    raise AttributeError(f"module 'dimer' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
