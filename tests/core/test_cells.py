"""Single cells as they come: unlabelled, with all genes, in zarr, and with doses for labels."""

import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import dimer
from dimer import Dataset, DimerError, DimerWarning
from dimer.data.labels import is_continuous
from dimer.data.stores import rows
from tests.nets import Net

pytest.importorskip("anndata")
from tests.core.test_anndata import FORMS, TABLE, TYPES, anndata, cells, check

pytestmark = pytest.mark.filterwarnings("ignore:.*[zZ]arr")


def write_zarr(adata, path, version=2):
    with anndata.settings.override(allow_write_nullable_strings=True, zarr_write_format=version):
        adata.write_zarr(path)


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize("form", FORMS)
def test_a_zarr_store_gives_what_the_anndata_gives(tmp_path, form, version):
    write_zarr(cells(form), path := tmp_path / "cells.zarr", version)
    for lazy in (False, True):
        check(dimer.load_dataset(path, "type", lazy=lazy))


def test_a_store_that_is_saved_again_is_not_read_on(tmp_path):
    write_zarr(cells(), path := tmp_path / "cells.zarr")
    data = dimer.load_dataset(path, lazy=True)
    write_zarr(cells()[::-1].copy(), path)
    with pytest.raises(DimerError, match="has changed"):
        data.X[:]


@pytest.mark.parametrize(
    ("array", "change", "message"),
    [
        ("X", {"filters": [{"id": "pickle"}]}, "pickle"),
        ("obs/depth", {"compressor": {"id": "base64"}}, "codec 'base64'"),
        ("obs/depth", {"shape": [10**9]}, "far more values"),
        ("X", {"shape": [5, 3]}, "a row for each obs"),
    ],
)
def test_a_store_is_not_trusted(tmp_path, array, change, message):
    write_zarr(cells(), path := tmp_path / "cells.zarr")
    metadata = path / array / ".zarray"
    metadata.write_text(json.dumps(json.loads(metadata.read_text()) | change))
    with pytest.raises(DimerError, match=message):
        dimer.load_dataset(path)


def test_a_file_compressed_by_a_plugin_opens_in_a_fresh_process(tmp_path):
    hdf5plugin = pytest.importorskip("hdf5plugin")
    adata = anndata.AnnData(np.ones((50, 40)))
    with anndata.settings.override(allow_write_nullable_strings=True):
        adata.write_h5ad(tmp_path / "cells.h5ad", compression=hdf5plugin.FILTERS["zstd"])
    code = "import sys, dimer; assert dimer.load_dataset(sys.argv[1]).X.sum() == 2000"
    subprocess.run([sys.executable, "-c", code, tmp_path / "cells.h5ad"], check=True)


@pytest.mark.parametrize("dtype", ["category", "Int64", object])
def test_cells_without_a_label_are_left_out_and_listed(dtype):
    adata = cells(sparse.csr_matrix)
    adata.obs["cluster"] = pd.Series([3, None, 7, None], adata.obs_names, "Int64").astype(dtype)
    for y in ("cluster", adata.obs["cluster"][::-1]):
        with pytest.warns(DimerWarning, match="2 of 4 examples have no label"):
            data = Dataset(adata, y)
        assert (data.ids.tolist(), data.dropped["name"].tolist()) == (["a", "c"], ["b", "d"])
        assert (str(data.y.tolist()), data.info["depth"].tolist()) == ("[3, 7]", [1, 3])
        np.testing.assert_array_equal(data.X, TABLE.iloc[::2])
    with pytest.raises(DimerError, match="missing for all 4"):
        Dataset(adata, [None] * 4)


@pytest.mark.parametrize("form", ["table", "sparse", "on disk"])
def test_a_model_takes_its_genes_from_among_others(form, monkeypatch, tmp_path):
    genes = ["MS4A1", "NKG7"]
    net = Net([(np.array([[0.0, 1], [1, 0]]), np.array([0, 1.0]))])
    model = net.model(classes=["NK", "T"], input_axes={"feature": genes})
    monkeypatch.setattr(rows, "IN_MEMORY_BYTES", 0)
    X = TABLE if form == "table" else cells(sparse.csr_matrix)
    if form == "on disk":
        write_zarr(X, tmp_path / "cells.zarr")
        X = dimer.load_dataset(tmp_path / "cells.zarr", lazy=True)
    np.testing.assert_allclose(model.logits(X), net.logits(TABLE[genes]))
    for reference in ("mean", "example"):
        options = {"epsilon": 0.01, "reference": reference, "baseline": TABLE.mean()}
        expected = dimer.extract(model, TABLE[genes[::-1]], TYPES, **options)
        found = dimer.extract(model, X, TYPES, **options)
        pd.testing.assert_frame_equal(found.features, expected.features)
        pd.testing.assert_frame_equal(found.summary, expected.summary)
        tried = [found.evaluate(model, each, TYPES, baseline=1) for each in (X, TABLE[genes[::-1]])]
        pd.testing.assert_frame_equal(*tried)
    with pytest.raises(DimerError, match="Missing: 'MS4A1'"):
        dimer.extract(model, TABLE[["NKG7", "CD3E"]], TYPES)
    with pytest.raises(DimerError, match="More than once in X: 'NKG7'"):
        dimer.extract(model, TABLE[["NKG7", "CD3E", "MS4A1", "NKG7"]], TYPES)


@pytest.mark.parametrize("groups", [[0.1, 0.5, 2.5], list(range(0, 75, 3))])
def test_a_categorical_column_of_numbers_names_groups(groups, tmp_path):
    doses = np.repeat(groups, 2)
    data = Dataset(1.0 + doses[:, None], "dose", info=pd.DataFrame({"dose": pd.Categorical(doses)}))
    data[::-1].save(tmp_path / "data.h5")
    data = dimer.load_dataset(tmp_path / "data.h5")
    assert not is_continuous(data.y) and data.y.dtype == doses.dtype
    model = Net([(np.ones((1, 1)), np.zeros(1))]).model()
    assert dimer.extract(model, data, epsilon=0.1).labels.tolist() == groups
    assert dimer.extract(model, data.X, doses[::-1], epsilon=0.1).labels.tolist() == ["high", "low"]
