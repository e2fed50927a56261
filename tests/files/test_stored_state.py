"""What is stored comes back as it went in, and what is being read cannot change unseen."""

import datetime
import os
import shutil
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest

import dimer
from dimer import Dataset, DimerError
from dimer.data.stores import rows
from dimer.files import guard
from dimer.network import Builder

X = np.arange(3000.0).reshape(3, 1000)


@pytest.fixture
def files(tmp_path):
    for name, values in {"a": X, "b": -X, "short": X[:1, :2]}.items():
        Dataset(values).save(tmp_path / name)
        os.utime(tmp_path / name, (1e9, 1e9))
    return tmp_path


@pytest.mark.parametrize("copy", [shutil.copyfile, shutil.copy2])
@pytest.mark.parametrize("other", ["b", "short"])
def test_copying_over_a_file_that_is_being_read_is_an_error(files, copy, other):
    with h5py.File(files / "a") as file:
        live = [dimer.load_dataset(files / "a", lazy=True)[1:], Dataset(file["X"])]
        copy(files / other, files / "a")
        for data in live:
            with pytest.raises(DimerError, match="a has changed since it was opened"):
                data.X[:]
        new = dimer.load_dataset(files / "a", lazy=True)
        np.testing.assert_array_equal(new.X, dimer.load_dataset(files / other).X)


def test_a_result_is_guarded_as_well(files, monkeypatch):
    monkeypatch.setattr(rows, "IN_MEMORY_BYTES", 0)
    build = Builder((2,))
    model = dimer.Model(build.graph(build.dense("input", np.eye(2))))
    for name, scale in (("a", 3), ("b", 5)):
        result = dimer.extract(model, scale * np.eye(2), [0, 1], reference="example", epsilon=0.1)
        result.save(files / name)
    live = dimer.load_result(files / "a")
    shutil.copyfile(files / "b", files / "a")
    with pytest.raises(DimerError, match="has changed"):
        _ = live.features


def test_renaming_and_permissions_change_nothing(files):
    data = dimer.load_dataset(files / "a", lazy=True)
    os.chmod(files / "a", 0o400)
    os.replace(files / "b", files / "a")
    np.testing.assert_array_equal(data.X, X)


def test_opening_reads_little_of_a_large_file(tmp_path, monkeypatch):
    Dataset(np.ones((4, 250_000)), list("abab")).save(tmp_path / "data.h5")
    sizes, real = [], guard.Watch.read_into
    monkeypatch.setattr(guard.Watch, "read_into", lambda *a: sizes.append(len(a[1])) or real(*a))
    with dimer.files.storage.open_hdf5(tmp_path / "data.h5", "data.h5") as file:
        assert file["y"].asstr()[1] == "b"
    assert 0 < sum(sizes) < 100_000


LEAKING = """
import ctypes, sys, h5py
from dimer.files.storage import open_hdf5

ctypes.pythonapi.Py_IncRef(ctypes.py_object(open_hdf5(sys.argv[1], "a")["X"]))
with h5py.File(sys.argv[2], "r+"):
    print("open", flush=True)
    input()
"""


def test_a_locked_file_is_called_locked_and_an_open_one_does_not_crash_the_exit(files):
    command = [sys.executable, "-c", LEAKING, files / "a", files / "b"]
    options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, cwd=Path(__file__).parents[2], **options) as writer:
        assert writer.stdout.readline() == b"open\n"
        with pytest.raises(DimerError, match="b is locked: another program"):
            dimer.load_dataset(files / "b")
        writer.communicate(b"\n")
    assert writer.returncode == 0


def test_dates_categories_and_missing_values_come_back(tmp_path):
    days = pd.to_datetime(["2024-03-30 12:00:00.000000001", None, "2024-04-01"], format="ISO8601")
    info = pd.DataFrame(
        {
            "day": days,
            "second": days.as_unit("s"),
            "zoned": days.tz_localize("Europe/Oslo"),
            "age": days - days[0],
            "month": days.to_period("M"),
            "count": pd.array([2**60 + 1, None, 3], "Int64"),
            "share": pd.array([0.5, None, 3], "Float32"),
            "flag": pd.array([True, None, False], "boolean"),
            "none": pd.array([None] * 3, "Int8"),
            "note": pd.array(["<NA>", None, "b"], "string"),
            "text": ["a", np.nan, "b"],
            "stage": pd.Categorical(["late", None, "early"], ["early", "mid", "late"], True),
            "bin": pd.cut([1, 5, 9], [0, 4, 10]),
            "mixed": [pd.NA, datetime.date(2024, 1, 2), b"\xff"],
            "others": [pd.NaT, datetime.timedelta(-1, 5), datetime.datetime(2024, 1, 2, 3)],
        }
    )
    ids, attrs = np.array(days.fillna(pd.Timestamp(0))), {"made": days[0], "lot": [pd.NA]}
    data = Dataset(X, pd.cut([1, 5, 9], [0, 4, 10]), ids=ids, info=info, attrs=attrs)
    data.save(tmp_path / "data.h5")
    loaded = dimer.load_dataset(tmp_path / "data.h5")
    pd.testing.assert_frame_equal(loaded.info.reset_index(drop=True), info, check_exact=True)
    assert loaded.ids.tolist() == [days[0], pd.Timestamp(0), days[2]]
    assert loaded.y[0] == pd.Interval(0, 4) and loaded.attrs == attrs


@pytest.mark.parametrize("kind", [h5py.string_dtype(), "S8"])
def test_text_from_h5py_is_text(tmp_path, kind):
    with h5py.File(tmp_path / "mine.h5", "w") as file:
        file["X"], file["y"] = np.eye(2), np.array([b"T", "γδ".encode()], kind)
        for y in (file["y"], file["y"][:], list(file["y"]), pd.Series(file["y"][:], file["y"][:])):
            data = Dataset(file["X"], y, ids=file["y"], axes={"feature": file["y"]})
            assert list(data.y) == list(data.ids) == list(data.axes["feature"]) == ["T", "γδ"]


def test_a_closed_file_is_called_closed(files):
    with h5py.File(files / "a") as file:
        array, ids = file["X"], file["ids"]
        data = Dataset(array)
    for use in (lambda: data[:1].X[0], lambda: Dataset(array), lambda: Dataset(X, ids)):
        with pytest.raises(DimerError, match="has been closed"):
            use()
