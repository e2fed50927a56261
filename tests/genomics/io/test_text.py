import gzip

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dimer import DimerError
from dimer.files import text
from dimer.files.cells import is_rounded, numbers
from tests.genomics.files import save

CLEAN = "gene,level,change\nNA,1200.5,-2\nKit,0.25,NA\n"


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", "   "),
        CLEAN.replace(",", " , "),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace("\n", ",\n") + ",,,\n",
        CLEAN.replace("\n", "\n \n"),
        "Results, second try\n\n" + CLEAN,
        "Results,,\n,,\n" + CLEAN,
        "# made by, a, tool\n# version 2\n" + CLEAN + "# done\n",
        "# a note\n#" + CLEAN,
        '"gene","level","change"\n"NA","1200.5","-2"\n"Kit","2.5E-1",""',
    ],
)
def test_a_table_as_people_save_it(tmp_path, content):
    table = text.read_table(save(tmp_path / "t.csv", content))
    assert list(table) == ["gene", "level", "change"]
    assert table["gene"].tolist() == ["NA", "Kit"]
    values = [numbers(table[name], "t") for name in ("level", "change")]
    np.testing.assert_array_equal(values, [[1200.5, 0.25], [-2, np.nan]])


@pytest.mark.parametrize("header", ["0\t1", "\t0\t1", '""\t"0"\t"1"'])
def test_row_names_become_the_index_and_keep_their_zeros(tmp_path, header):
    table = text.read_table(save(tmp_path / "t.gz", f"{header}\n007\t1.5\t2\n010\t3\t4\n"))
    assert table.to_dict("index") == {"007": {"0": 1.5, "1": 2}, "010": {"0": 3, "1": 4}}


def test_a_short_header_stays_over_its_columns_when_lines_end_in_a_separator(tmp_path):
    table = text.read_table(save(tmp_path / "t", "colon\tstomach\t\nKit\t1\t2\t\nMyc\t3\t4\t\n"))
    assert table["stomach"].to_dict() == {"Kit": 2, "Myc": 4}


@pytest.mark.parametrize("title", ["", "Report,\n,\n", "Values,\n"])
def test_a_title_above_a_table_of_text(tmp_path, title):
    table = text.read_table(save(tmp_path / "t", f"{title}gene,label\nKit,down\nHbb,up\n"))
    assert table.to_dict("list") == {"gene": ["Kit", "Hbb"], "label": ["down", "up"]}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "empty"),
        (b"gene,level\n", "no rows"),
        (b"Kit,1.5\nMyc,2\n", "line 1: expected a header"),
        (b"gene,a,b\nKit,1,2\nHbb,3,4\n\nMyc,3\n", "line 5: 2 cells"),
        (b"gene,a,b\nKit,1,2\nHbb,3,4\nMyc,3,4,5\n", "line 4: 4 cells"),
        (b"gene,a,a\nKit,1,2\n", "several columns called 'a'"),
        (b"gene,a\nKit,1\nTotal,1\n", "totals"),
        (b"gene,a\nK\x81t,1\n", "UTF-8"),
        (CLEAN.encode("utf-16-le"), "UTF-8"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-9], "cut short"),
    ],
)
def test_a_doubtful_table_is_refused_with_its_cause(tmp_path, content, message):
    (tmp_path / "t.csv").write_bytes(content)
    with pytest.raises(DimerError, match=message):
        text.read_table(tmp_path / "t.csv")


def test_a_comma_that_may_mark_thousands_is_not_guessed(tmp_path):
    table = text.read_table(save(tmp_path / "t.tsv", "gene\tcount\nKit\t7\nHbb\t1,234\n"))
    with pytest.raises(DimerError, match="row 2: '1,234' in the column 'count'"):
        numbers(table["count"], "t")


def test_limits_on_lines_and_size(tmp_path, monkeypatch):
    path = save(tmp_path / "t.gz", "A" * 500)
    with pytest.raises(DimerError, match="limit"):
        list(text.blocks(path, limit=100))
    monkeypatch.setattr(text, "_BLOCK", 10)
    monkeypatch.setattr(text, "MAX_LINE", 100)
    with pytest.raises(DimerError, match="line of more than 100"):
        list(text.blocks(path))


NAMES = st.text("=+-@'\"$#,;\t\n aé", min_size=1, max_size=6).map(lambda name: name.strip() + "x")


@pytest.mark.parametrize("name", ["t.csv", "t.tsv", "t.CSV.gz"])
@given(names=st.lists(NAMES, min_size=1, max_size=4))
def test_text_survives_and_no_cell_is_a_formula(tmp_path, name, names):
    frame = pd.DataFrame({"name": names, "=strand": "-", "value": -1.5})
    text.write_table(frame, tmp_path / name)
    assert text.read_table(tmp_path / name).to_dict("list") == frame.to_dict("list")
    raw = pd.read_csv(tmp_path / name, sep="\t" if "tsv" in name else ",", keep_default_na=False)
    assert not any(cell[0] in "=+-@" for cell in [*raw["name"], *raw.columns])


def test_an_index_is_written_only_if_it_says_something(tmp_path):
    frame = pd.DataFrame({"a": [1, 2]}, index=[5, 3])
    for index, expected in [(frame.index, "a\n1\n2\n"), (["x", "y"], ",a\nx,1\ny,2\n")]:
        text.write_table(frame.set_axis(index), tmp_path / "t.csv")
        assert (tmp_path / "t.csv").read_text() == expected


def test_a_failed_write_leaves_the_earlier_file(tmp_path):
    path = save(tmp_path / "t.txt", "earlier")
    with pytest.raises(KeyError), text.writing_text(path) as file:
        file.write("later")
        raise KeyError
    assert [found.read_text() for found in tmp_path.iterdir()] == ["earlier"]


def test_positions_that_lost_their_digits():
    assert all(map(is_rounded, ["1.34E+08", "1,34E+08", "1E+08", "1.34218e+08", "1.00E+05"]))
    exact = ["1e+05", "1.34e+08", "134000000", "1.34217728E+08", "1.340000000000e+08", "1.34E8"]
    assert not any(map(is_rounded, exact))
