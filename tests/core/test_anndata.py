"""An AnnData, in memory or in a file, gives what the same DataFrame gives."""

import h5py
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import dimer
from dimer import Dataset, DimerError
from dimer.data.stores import rows
from dimer.network import Builder

anndata = pytest.importorskip("anndata")

GENES, TYPES = ["NKG7", "CD3E", "MS4A1"], ["NK", "T", "NK", "T"]
TABLE = pd.DataFrame(
    np.array([[5, 0, 0], [0, 4, 1], [3, 1, 0], [0, 6, 0]], "float32"), list("abcd"), GENES
)
FORMS = [np.array, sparse.csr_matrix, sparse.csc_array]


def cells(form=np.array):
    obs = pd.DataFrame({"type": pd.Categorical(TYPES), "depth": [1, 2, 3, 4]}, TABLE.index)
    return anndata.AnnData(form(TABLE.to_numpy()), obs, pd.DataFrame(index=GENES))


def write(adata, path):
    with anndata.settings.override(allow_write_nullable_strings=True):
        adata.write_h5ad(path, compression="gzip")


def check(data):
    np.testing.assert_array_equal(data.X, TABLE)
    np.testing.assert_array_equal(data[[3, 0]].X[:], TABLE.iloc[[3, 0]])
    assert (list(data.y), list(data.ids)) == (TYPES, list("abcd"))
    assert list(data.axes["feature"]) == GENES and list(data.info["depth"]) == [1, 2, 3, 4]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("large", [False, True])
def test_in_memory_backed_and_from_a_file(tmp_path, monkeypatch, form, large):
    if large:
        monkeypatch.setattr(rows, "IN_MEMORY_BYTES", 0)
    write(cells(form), path := tmp_path / "cells.h5ad")
    check(Dataset(cells(form), "type"))
    check(Dataset(cells(form)[::-1][::-1], cells().obs["type"][::-1]))
    check(Dataset(backed := anndata.read_h5ad(path, backed="r"), "type"))
    backed.file.close()
    check(data := dimer.load_dataset(path, "type", lazy=large))
    assert isinstance(data.X, np.ndarray) != large
    data.save(tmp_path / "data.h5")
    check(dimer.load_dataset(tmp_path / "data.h5"))


@pytest.mark.parametrize("reference", ["mean", "example"])
def test_features_are_those_of_the_table(monkeypatch, reference):
    build = Builder((3,))
    graph = build.graph(build.dense("input", np.eye(3)[:, :2]))
    model = dimer.Model(graph, classes=["NK", "T"])
    expected = dimer.extract(model, TABLE, TYPES, epsilon=0.01, reference=reference).features
    monkeypatch.setattr(rows, "IN_MEMORY_BYTES", 0)
    adata = cells(sparse.csr_matrix)
    found = dimer.extract(model, adata, "type", epsilon=0.01, reference=reference).features
    pd.testing.assert_frame_equal(found, expected)
    assert "NKG7" in found.query("label == 'NK'")["feature"].tolist()
    np.testing.assert_allclose(model.predict(adata), model.predict(TABLE), atol=1e-6)


def test_bad_cells_are_named(tmp_path):
    with pytest.raises(DimerError, match=r"y='kind'.*'type', 'depth'"):
        Dataset(cells(), "kind")
    with pytest.raises(DimerError, match=r"no X.*'counts'"):
        Dataset(anndata.AnnData(obs=cells().obs, var=cells().var, layers={"counts": TABLE}))
    write(cells(sparse.csr_matrix), path := tmp_path / "cells.h5ad")
    with h5py.File(path, "r+") as file:
        file["X/indices"][0] = 10**9
    for lazy in (False, True):
        with pytest.raises(DimerError, match="damaged"):
            dimer.load_dataset(path, lazy=lazy).X[:]


def test_a_file_in_the_layout_of_anndata_0_6(tmp_path):
    with h5py.File(tmp_path / "old.h5ad", "w") as file:
        file["X"] = np.eye(2, dtype=np.float32)
        file["obs"] = np.array([(b"c1", 1), (b"c2", 0)], [("index", "S2"), ("type", "i1")])
        file["var"] = np.array([(b"GNLY",), (b"CD3E",)], [("index", "S4")])
        file["uns/type_categories"] = np.array([b"T", b"NK"])
    data = dimer.load_dataset(tmp_path / "old.h5ad", "type")
    assert (data.ids.tolist(), data.y.tolist()) == (["c1", "c2"], ["NK", "T"])
    assert (data.axes["feature"].tolist(), data.X.tolist()) == (["GNLY", "CD3E"], [[1, 0], [0, 1]])


def test_an_array_that_its_file_does_not_hold_is_refused_unread(tmp_path):
    anndata.AnnData(TABLE).write_h5ad(tmp_path / "cells.h5ad")
    with h5py.File(tmp_path / "cells.h5ad", "a") as file:
        del file["var"]
        hollow = file.create_dataset("var", (2**27,), "f4", chunks=(2**20,))
        hollow.attrs.update({"encoding-type": "array", "encoding-version": "0.2.0"})
    with pytest.raises(DimerError, match="far more than its file holds"):
        dimer.load_dataset(tmp_path / "cells.h5ad")
