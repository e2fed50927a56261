"""Solved blocks on disk, from which a job that was cut short goes on."""

from dataclasses import replace
from pathlib import Path

import joblib
import numpy as np

from dimer import __version__
from dimer.errors import DimerError, PathLike
from dimer.files import storage
from dimer.files.failures import trying_to
from dimer.network import Model
from dimer.network.backend import NumpyBackend
from dimer.problem.features import FeatureTable
from dimer.problem.problem import Pairs
from dimer.problem.shuffling.shuffled import Shuffled
from dimer.problem.targets import is_built_in
from dimer.result.file import read_features, write_features
from dimer.search.settings import Settings

_PROBED_ROWS = 256
_PROBED_DISTANCES = np.geomspace(1e-3, 1e3, 13)


class Checkpoint:
    """A folder with a file for each solved block, named by a hash of all that decides it."""

    def __init__(self, folder: PathLike, model: Model, settings: Settings) -> None:
        self._folder = Path(folder)
        self._model = model
        self._settings = settings
        # The user's constraints are a function, which is known by the matrices that it makes.
        structure = settings.structure
        matrices = structure and structure.matrices()
        plain = settings._asdict() | {
            "structure": structure and replace(structure, constraints=None),
            "target": settings.target.__name__,
            # A job that ran out of memory goes on with smaller batches.
            "batch_size": None,
        }
        self._key = joblib.hash((__version__, model.fingerprint, plain, matrices), "sha1")
        with trying_to(f"make the checkpoint folder {folder}", "Give another path."):
            self._folder.mkdir(parents=True, exist_ok=True)

    def path_for(self, block: Pairs | Shuffled) -> Path:
        """The file of a block, whether or not it has been solved."""
        return self._folder / f"{joblib.hash((self._key, block, self._probe(block)), 'sha1')}.h5"

    def _probe(self, block: Pairs | Shuffled) -> list[np.ndarray]:
        """What the user's own code, in a module or a target, does to this block's references.

        Code is no part of the key, so this is what tells one version of it from the next.
        """
        built_in = is_built_in(self._settings.target, self._model.is_number)
        if self._model.graph and built_in:
            return []
        rows = block.reference.reshape(-1, block.reference.shape[-1])[:_PROBED_ROWS]
        backend = NumpyBackend(self._model, self._settings.batch_size)
        outputs = backend.outputs(rows.astype(float)[None])[0]
        with np.errstate(all="ignore"):
            answers = [] if built_in else _target_answers(self._settings, block.label, outputs)
            return [np.asarray(values, np.float32) for values in (outputs, *answers)]

    def read(self, path: Path) -> FeatureTable | None:
        """The block, or None where it is missing or damaged and must be solved again."""
        try:
            with storage.open_hdf5(path, path) as file, storage.understanding(path):
                return read_features(file)
        except DimerError:
            return None

    def write(self, path: Path, features: FeatureTable) -> None:
        with storage.writing(path, "checkpoint") as file:
            write_features(file, features)


def _target_answers(settings: Settings, label: np.ndarray, outputs: np.ndarray) -> list[np.ndarray]:
    """What a target makes of these outputs (n, O), against others at small and large distances."""
    opened = outputs.repeat(len(_PROBED_DISTANCES), axis=0)[:, None]
    distance = np.tile(_PROBED_DISTANCES, len(outputs))[:, None, None]
    shut = opened + distance * np.random.default_rng(0).normal(size=opened.shape)
    halfway = (opened + shut) / 2
    task = np.arange(len(opened))
    labels = np.resize(label, len(task))
    target = settings.target(labels, np.ones(1), np.ones(1, bool), opened, shut)
    answers = [target.statuses(), target.achieved(task, halfway).value]
    answers.extend(target.figures(task, halfway).values())
    for epsilon in settings.epsilons:
        answers.append(target.required(task, np.full(len(task), epsilon)))
    return answers
