"""Small files that stand for huge ones are refused, in little memory."""

import tracemalloc

import openpyxl
import pytest
from xopen import xopen

from dimer import DimerError
from dimer.files import decoding, expansion, text


def refusal(read, path):
    """The message, and the most bytes that Python held."""
    tracemalloc.start()
    try:
        with pytest.raises(DimerError) as caught:
            read(path)
        return str(caught.value), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("suffix", ["gz", "bz2", "xz", "zst"])
def test_a_compressed_file_may_unpack_only_so_far(tmp_path, monkeypatch, suffix):
    monkeypatch.setattr(expansion, "ALWAYS_ALLOWED", 2**16)
    with xopen(path := tmp_path / f"t.{suffix}", "wb", threads=0, compresslevel=6) as file:
        file.write(b"a\tb\n" + b"\t" * 2**24)
    for read in (text.read_table, lambda path: list(text.lines(path))):
        message, held = refusal(read, path)
        assert "unpacks to more than 250 times" in message
        assert held < 2**24


def test_many_lines_are_refused_below_that_ratio(tmp_path):
    with xopen(path := tmp_path / "t.gz", "wb", threads=0, compresslevel=6) as file:
        file.write(b"a\t1\n" * 2**22)
    message, held = refusal(text.read_table, path)
    assert "4 lines for each" in message and held < 2**21


def test_a_table_past_the_limit_is_refused_before_it_is_held(tmp_path, monkeypatch):
    monkeypatch.setattr(decoding, "MAX_TEXT", 2**23)
    (tmp_path / "t").write_bytes(b"a\t1\n" * 2**22)
    message, held = refusal(text.read_table, tmp_path / "t")
    assert "limit" in message and held < 2**21


def workbook(path, **cells):
    book = openpyxl.Workbook()
    for row in (["gene", "level"], ["Kit", 2.0], ["Hbb", "#DIV/0!"]):
        book.active.append(row)
    for place, value in cells.items():
        book.active[place] = value
        book.active[place].number_format = "0.00"
    book.save(path / "t.xlsx")
    return path / "t.xlsx"


def test_a_far_cell_is_named_unless_it_is_empty(tmp_path):
    message, held = refusal(text.read_table, workbook(tmp_path, XFD9000="x"))
    assert "the cell XFD9000" in message and held < 2**24
    table = text.read_table(workbook(tmp_path, XFD1048576=None))
    assert table.fillna(-1).to_dict("list") == {"gene": ["Kit", "Hbb"], "level": [2, -1]}


def test_one_long_text_in_many_cells_counts_each_time(tmp_path, monkeypatch):
    monkeypatch.setattr(expansion, "ALWAYS_ALLOWED", 2**16)
    path = workbook(tmp_path, **{f"A{row}": "x" * 30_000 for row in range(4, 400)})
    assert "unpacks to more than" in refusal(text.read_table, path)[0]
