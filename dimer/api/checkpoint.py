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
from dimer.problem.features import FeatureTable
from dimer.problem.problem import Pairs
from dimer.problem.shuffling.shuffled import Shuffled
from dimer.result.file import read_features, write_features
from dimer.search.settings import Settings

_PROBED_ROWS = 256


class Checkpoint:
    """A folder with a file for each solved block, named by a hash of all that decides it."""

    def __init__(self, folder: PathLike, model: Model, settings: Settings) -> None:
        self._folder, self._model = Path(folder), model
        # The user's constraints are a function, which is known by the matrices that it makes.
        structure = settings.structure
        matrices = structure and structure.matrices()
        settings = settings._replace(structure=structure and replace(structure, constraints=None))
        self._key = joblib.hash((__version__, model.fingerprint, settings, matrices), "sha1")
        with trying_to(f"make the checkpoint folder {folder}", "Give another path."):
            self._folder.mkdir(parents=True, exist_ok=True)

    def path_for(self, pairs: Pairs | Shuffled) -> Path:
        # A module's code is no part of its fingerprint, but shows in its outputs on this data.
        rows = pairs.reference.reshape(-1, pairs.reference.shape[-1])[:_PROBED_ROWS]
        outputs = None if self._model.graph else self._model.forward(rows.astype(float))
        seen = None if outputs is None else outputs.astype(np.float32)
        return self._folder / f"{joblib.hash((self._key, pairs, seen), 'sha1')}.h5"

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
