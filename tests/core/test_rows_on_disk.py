"""Rows that are left on disk come back as they are in memory, however they are chosen."""

import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from dimer.data.stores import rows

X = np.arange(120.0).reshape(40, 3) % 7


@pytest.mark.parametrize("packed", [False, True])
@given(chosen=st.lists(st.integers(0, 39)))
def test_reads_that_bridge_gaps_give_only_the_chosen_rows(tmp_path, monkeypatch, packed, chosen):
    for name, size in {"CHUNK_VALUES": 30, "_WORTH_A_READ": 6, "_WORTH_A_SPARSE_READ": 9}.items():
        monkeypatch.setattr(rows, name, size)
    with h5py.File(tmp_path / "X.h5", "w") as file:
        if packed:
            io = pytest.importorskip("anndata").io
            io.write_elem(file, "X", sparse.csr_matrix(X))
        source = io.sparse_dataset(file["X"]) if packed else file.create_dataset("X", data=X)
        np.testing.assert_array_equal(rows.StoredRows(source)[np.array(chosen, int)], X[chosen])
