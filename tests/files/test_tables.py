"""Numbers and row names that could be misread, and tables as dimer writes them."""

import io
import os

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dimer import Dataset, DimerError
from dimer.cli import inputs
from dimer.files import pipes, rendering, text
from dimer.files.cells import numbers
from tests.files.test_bytes import feed
from tests.genomics.files import save


@pytest.mark.parametrize(("above", "separator"), [(0, ";"), (300, ";"), (0, "\t")])
def test_points_among_decimal_commas_mark_thousands(tmp_path, above, separator):
    rows = "x;1;1;1\n" * above + "A;0,5;950;1.234,5\nB;0,25;1.200;2.000.000\n"
    content = f"gene;share;count;size\n{rows}".replace(";", separator)
    table = text.read_table(save(tmp_path / "t.csv", content))
    values = [numbers(table[name], "t")[-2:].tolist() for name in ("share", "count", "size")]
    assert values == [[0.5, 0.25], [950, 1200], [1234.5, 2e6]]


@pytest.mark.parametrize(
    "content",
    [
        "gene;count\nA;950\nB;1.200\n",
        "gene\tcount\nA\t950\nB\t1.200\nC\t1.111\n",
        "gene\tshare\tcount\nA\t0,5\t950\nB\t0,25\t1.200\n",
        "gene;share;p;count\nA;0,5;1.5e-3;950\nB;0,25;0.5;1.200\n",
    ],
)
def test_a_point_that_may_mark_thousands_is_not_guessed(tmp_path, content):
    with pytest.raises(DimerError, match=r"'1\.200' in the column 'count'"):
        text.read_table(save(tmp_path / "t.csv", content))


@pytest.mark.parametrize("rows", ["A;0.125;1\nB;1.200;2\n", "A;3.000;1\nB;1.200;2\n"])
def test_three_decimals_stay_decimals(tmp_path, rows):
    assert text.read_table(save(tmp_path / "t.csv", "gene;a;b\n" + rows))["a"][1] == 1.2


@pytest.mark.parametrize(
    ("header", "row"),
    [("Unnamed: 0", "{n}"), (",Unnamed: 0.1,Unnamed: 0", "9{n},8{n},{n}"), ("X", "{n}")],
)
def test_row_numbers_are_no_input(tmp_path, header, row):
    rows = "".join(f"{row.format(n=n)},{n}.5,a\n" for n in (1, 2, 3))
    path = save(tmp_path / "t.csv", f"{header},Kit,label\n{rows}")
    data = inputs.read_data([str(path)], inputs.Reading())
    assert data.X.tolist() == [[1.5], [2.5], [3.5]] and data.ids.tolist() == [1, 2, 3]
    with pytest.raises(DimerError, match=r"'Unnamed: 0'.*index_col=0"):
        Dataset(pd.DataFrame({"Unnamed: 0": [0, 1], "Kit": [1, 2]}))


def test_the_command_line_reads_workbooks_h5ad_and_named_pipes(tmp_path):
    table = pd.DataFrame({"Kit": [1.5, 2], "type": ["NK", "T"]}, ["a", "b"])
    table.to_excel(tmp_path / "t.xlsx")
    anndata = pytest.importorskip("anndata")
    with anndata.settings.override(allow_write_nullable_strings=True):
        anndata.AnnData(table[["Kit"]], table[["type"]]).write_h5ad(tmp_path / "t.h5ad")
    os.mkfifo(tmp_path / "pipe")
    for name in ("t.xlsx", "t.h5ad", "pipe", "pipe"):
        if name == "pipe":
            table["Kit"] += 1
            feed(tmp_path / name, table.to_csv().encode())
        sources, how = [str(tmp_path / name)], inputs.Reading(label_column="type")
        with pipes.read_once():
            inputs.check_reading(sources, how)
            data = inputs.read_data(sources, how)
        assert (list(data.ids), list(data.y)) == (["a", "b"], ["NK", "T"])
        np.testing.assert_array_equal(data.X, table[["Kit"]])


def test_a_large_npy_that_is_copied_over_is_noticed(tmp_path, monkeypatch):
    monkeypatch.setattr(inputs, "IN_MEMORY_BYTES", 0)
    np.save(path := tmp_path / "X.npy", np.eye(100))
    data = inputs.read_data([str(path)], inputs.Reading())
    np.testing.assert_array_equal(data.X[[3, 1]], np.eye(100)[[3, 1]])
    np.save(path, np.eye(2))
    with pytest.raises(DimerError, match="has changed"):
        data.X[:]


def test_a_slip_in_a_label_makes_no_class(tmp_path):
    genotypes = ["AA", "Aa", "aa"] * 3
    path = save(tmp_path / "y.csv", "\n".join(["label", *genotypes]))
    assert inputs.read_labels(path).tolist() == genotypes
    with pytest.raises(DimerError, match=r"row 4: the label 'Up\.' .* for 'up'"):
        inputs.read_labels(save(path, "label\nup\nup\ndown\nUp.\n"))


def test_a_track_is_named_without_its_endings():
    files = ["a/GATA1.bed.xz", "TAL1.rep1.BW", "x=y.bed", "plain"]
    assert list(inputs.named_files(files)) == ["GATA1", "TAL1.rep1", "x", "plain"]


@given(st.lists(st.tuples(st.floats(), st.floats(width=32), st.integers(-(2**63), 2**63 - 1))))
def test_numbers_are_written_exactly(rows):
    kinds = {"a": "float64", "b": "float32", "c": "int64"}
    frame = pd.DataFrame(rows, columns=list(kinds)).astype(kinds).assign(d=0.1, e=np.nan)
    written = io.StringIO("".join(rendering.as_lines(frame, "\t")))
    back = pd.read_csv(written, sep="\t", dtype=object).astype(dict(frame.dtypes))
    pd.testing.assert_frame_equal(back, frame, check_exact=True)


@pytest.mark.parametrize("name", ["t.csv", "t.tsv.xz", "t.csv.bz2"])
def test_other_values_are_written_as_pandas_writes_them(tmp_path, monkeypatch, name):
    monkeypatch.setattr(rendering, "_CELLS_A_PIECE", 1)
    kinds = {
        "text": ['say "a,b"', None, "null\tnil"],
        "flag": [True, False, True],
        "count": pd.array([1, None, 3], "Int64"),
        "kind": pd.Categorical(["a", "b", None]),
        "day": pd.to_datetime(["2024-01-02", None, "2024-01-03"]),
        "pair": [(1, "a"), 2, np.nan],
        "level": [0.5, np.nan, 3],
    }
    frame = pd.concat([pd.DataFrame(kinds)] * 400, ignore_index=True)
    for table in (frame, frame[["level"]]):
        text.write_table(table, tmp_path / name)
        expected = table.to_csv(sep="," if "csv" in name else "\t", index=False)
        assert "".join(block for _, block in text.blocks(tmp_path / name)) == expected


def test_parquet_keeps_types_and_text_as_they_are(tmp_path):
    pytest.importorskip("pyarrow")
    frame = pd.DataFrame({"gene": ["=Kit", "Hbb"], "area": [0.1, np.nan], 3: [1, "a"]})
    text.write_table(frame.set_index("gene"), tmp_path / "t.Parquet")
    expected = frame.rename(columns=str).assign(**{"3": ["1", "a"]})
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "t.Parquet"), expected)
