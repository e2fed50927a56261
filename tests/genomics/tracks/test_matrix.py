import json

import pytest

from dimer import DimerError
from dimer.genomics import read_matrix
from tests.genomics.files import save

HEADER = {
    "sample_labels": ["GATA1", "TAL1"],
    "sample_boundaries": [0, 3, 6],
    "group_labels": ["up", "down"],
    "group_boundaries": [0, 1, 2],
    "upstream": [10, 10],
    "downstream": [20, 20],
    "body": [0, 0],
    "bin size": [10, 10],
    "ref point": ["TSS", "TSS"],
}
ROWS = [
    ("chr1", 100, 200, "Kit", ".", "+", 1, 2, 3, 4, "nan", 6),
    ("chr2", 100, 200, "Myc", ".", "-", 0, 0, 0, 0, 0, -1.5),
]


def matrix(folder, rows=ROWS, **changes):
    return save(folder / "m.gz", [["@" + json.dumps(HEADER | changes)], *rows])


def test_samples_become_tracks_and_groups_labels(tmp_path):
    data = read_matrix(matrix(tmp_path))
    assert data.X.tolist() == [[[1, 2, 3], [4, 0, 6]], [[0, 0, 0], [0, 0, -1.5]]]
    assert data.axes["track"].tolist() == ["GATA1", "TAL1"]
    assert data.axes["offset"].tolist() == [-10, 0, 10]
    assert data.y.tolist() == ["up", "down"]
    assert data.attrs["origin"] == "TSS"
    assert data.info["tss"].to_dict() == {"Kit": 100, "Myc": 199}


def test_labels_can_be_given(tmp_path):
    data = read_matrix(matrix(tmp_path), {"Myc": "repressed"})
    assert (data.ids.tolist(), data.y.tolist()) == (["Myc"], ["repressed"])
    assert data.dropped.to_numpy().tolist() == [["Kit", "no label"]]


def test_scaled_regions_have_no_reference_point(tmp_path):
    data = read_matrix(matrix(tmp_path, body=[10, 10], downstream=[10, 10]))
    assert "tss" not in data.info
    assert data.attrs["body"] == 10


def test_a_metagene_matrix_has_no_places_on_the_genome(tmp_path):
    data = read_matrix(matrix(tmp_path, [ROWS[0], ("chr2", "100,150", "120,200", *ROWS[1][3:])]))
    assert "tss" not in data.info
    assert data.attrs["spliced"]
    assert data.info.loc["Myc", ["start", "end"]].tolist() == [100, 200]


@pytest.mark.parametrize(
    ("rows", "changes", "message"),
    [
        (ROWS[:1], {}, "1 of 2 regions"),
        ([ROWS[0], ROWS[1][:-1]], {}, "line 3"),
        (ROWS, {"bin size": [10, 5]}, "differ in 'bin size'"),
        (ROWS, {"sample_boundaries": [0, 2, 6]}, "do not fit"),
        (ROWS, {"group_boundaries": [0, 1, 10**12]}, "GiB"),
        (ROWS, {"group_boundaries": [0, 10**12, 2]}, "damaged"),
    ],
)
def test_a_matrix_that_contradicts_its_header_is_refused(tmp_path, rows, changes, message):
    with pytest.raises(DimerError, match=message):
        read_matrix(matrix(tmp_path, rows, **changes))
