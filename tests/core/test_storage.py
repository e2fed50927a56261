"""Saving never costs the earlier file, and files of format version 1 keep opening."""

import errno
import os
import resource
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest

import dimer
from dimer.network import Builder

FIXTURES = Path(__file__).parent / "version_1"
LOADERS = {"model": dimer.load_model, "dataset": dimer.load_dataset, "result": dimer.load_result}

KILLED_WHILE_SAVING = """
import os, signal, sys
import numpy as np
from dimer.files import storage
from dimer import Dataset

storage.write_columns = lambda *_: os.kill(os.getpid(), signal.SIGKILL)
Dataset(np.ones((1000, 100))).save(sys.argv[1])
"""


def test_a_kill_while_saving_leaves_the_earlier_file(tmp_path):
    dimer.Dataset(np.eye(2)).save(path := tmp_path / "data.h5")
    command = [sys.executable, "-c", KILLED_WHILE_SAVING, path]
    assert subprocess.run(command, cwd=Path(__file__).parents[2]).returncode == -signal.SIGKILL
    np.testing.assert_array_equal(dimer.load_dataset(path).X, np.eye(2))


@pytest.fixture
def little_room():
    """Writing past 3,000 bytes fails, as it would on a full disk."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)

    def during(call):
        resource.setrlimit(resource.RLIMIT_FSIZE, (3000, before[1]))
        try:
            call()
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, before)

    return during


@pytest.mark.parametrize("kind", LOADERS)
def test_a_full_disk_leaves_the_earlier_file(tmp_path, little_room, kind):
    thing, path = LOADERS[kind](FIXTURES / f"{kind}.h5"), tmp_path / "file.h5"
    path.write_bytes(b"earlier")
    with pytest.raises(dimer.DimerError, match=f"{os.strerror(errno.EFBIG)}.*unchanged"):
        little_room(lambda: thing.save(path))
    assert path.read_bytes() == b"earlier" and list(tmp_path.iterdir()) == [path]


def test_a_missing_folder_is_named(tmp_path):
    build = Builder((1,))
    with pytest.raises(dimer.DimerError, match=r"nowhere.*folder exists"):
        dimer.Model(build.graph(build.dense("input", [[1, 2]]))).save(tmp_path / "nowhere/model.h5")


@pytest.mark.parametrize("kind", LOADERS)
def test_a_newer_version_is_refused(tmp_path, kind):
    path = shutil.copyfile(FIXTURES / f"{kind}.h5", tmp_path / "file.h5")
    with h5py.File(path, "r+") as file:
        file.attrs["version"] = 4
    with pytest.raises(dimer.DimerError, match=r"format version 4.*Upgrade dimer"):
        LOADERS[kind](path)


def test_a_file_of_another_kind_names_its_loader():
    with pytest.raises(dimer.DimerError, match="load_dataset"):
        dimer.load_result(FIXTURES / "dataset.h5")


def test_a_heap_on_which_hdf5_would_hang_is_refused(tmp_path):
    dimer.Dataset(np.ones((2, 3)), ["a", "b"]).save(path := tmp_path / "data.h5")
    content = bytearray(path.read_bytes())
    # The first text now claims 2 KiB, which leads into the heap's unused zeros.
    content[content.index(b"GCOL") + 25] = 8
    path.write_bytes(content)
    with pytest.raises(dimer.DimerError, match="damaged"):
        dimer.load_dataset(path)
