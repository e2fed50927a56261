import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dimer import DimerError, DimerWarning
from dimer.files import text
from dimer.genomics import build_dataset
from tests.genomics.files import bigwig, count_bases, genes_frame, save, track_file

SIZES = {"chr1": 300, "chr2": 200}
KINDS = ["bigWig", "bedGraph", "bigBed", "BED", "narrowPeak", "broadPeak", "MACS"]
GENE = genes_frame(("g", "chr1", 1000, 2000, "+"))
VALUES = st.integers(-40, 400).map(lambda n: n / 4)


def bins(path, genes=GENE, **options):
    options = {"upstream": 100, "downstream": 100, "bin_size": 100} | options
    return build_dataset(genes, {"t": path}, **options).X[:, 0]


@st.composite
def intervals(draw, overlapping):
    rows = []
    for chrom, size in SIZES.items():
        places = st.integers(0, size)
        if overlapping:
            pair = st.sets(places, min_size=2, max_size=2).map(sorted)
            spans = draw(st.lists(pair, min_size=1, max_size=10))
        else:
            cuts = sorted(draw(st.sets(places, min_size=2, max_size=20)))
            spans = [cuts[at : at + 2] for at in range(len(cuts) - 1) if at % 3 < 2]
        rows += [(chrom, start, end, draw(VALUES)) for start, end in spans]
    return draw(st.permutations(rows))


@pytest.mark.parametrize("kind", KINDS)
@given(data=st.data())
def test_bins_equal_a_base_by_base_count(tmp_path, kind, data):
    peaks = kind not in ("bigWig", "bedGraph")
    rows = data.draw(intervals(overlapping=peaks))
    place = st.tuples(st.sampled_from(list(SIZES)), st.integers(0, 190), st.sampled_from("+-"))
    places = data.draw(st.lists(place, min_size=1, max_size=5))
    genes = genes_frame(*((f"g{n}", c, at, at + 10, s) for n, (c, at, s) in enumerate(places)))
    size, count = data.draw(st.integers(1, 40)), data.draw(st.integers(1, 9))
    upstream = data.draw(st.integers(0, size * count))
    window = {"upstream": upstream, "downstream": size * count - upstream, "bin_size": size}
    path, value = track_file(tmp_path, kind, rows, SIZES)
    if peaks and data.draw(st.booleans()):
        rows, value = [(*row[:3], 1) for row in rows], None
    found = bins(path, genes, value=value, **window)
    np.testing.assert_allclose(found, count_bases(rows, genes, **window), rtol=1e-6, atol=1e-9)


@pytest.mark.parametrize("kind", KINDS)
def test_an_impulse_at_the_tss_gives_the_same_row_on_both_strands(tmp_path, kind):
    genes = genes_frame(("plus", "chr1", 50, 90, "+"), ("minus", "chr2", 50, 90, "-"))
    path, value = track_file(tmp_path, kind, [("chr1", 50, 51, 3), ("chr2", 89, 90, 3)], SIZES)
    found = bins(path, genes, upstream=2, downstream=3, bin_size=1, value=value)
    assert found.tolist() == [[0, 0, 3, 0, 0]] * 2


@pytest.mark.parametrize("kind", KINDS)
def test_windows_at_and_over_the_chromosome_ends_are_kept(tmp_path, kind):
    places = [("flush", 200, "+"), ("right", 250, "+"), ("left", 25, "+"), ("back", 24, "-")]
    genes = genes_frame(*((name, "chr1", at, at + 1, strand) for name, at, strand in places))
    path, value = track_file(tmp_path, kind, [("chr1", 0, 300, 4)], SIZES)
    assert bins(path, genes, value=value).tolist() == [[4, 4], [4, 2], [1, 4], [4, 1]]


def test_a_bin_is_the_mean_over_all_its_bases_and_ignores_zoom_levels(tmp_path):
    far = [("chr1", start, start + 5, 1.0) for start in range(10_000, 900_000, 10)]
    rows = [("chr1", 899, 900, 1e6), ("chr1", 1030, 1050, 5.0), ("chr1", 1100, 1101, 1e6), *far]
    path = bigwig(tmp_path / "t.bw", rows, {"chr1": 10**6})
    assert bins(path).tolist() == [[0, 1]]
    genes = genes_frame(("g", "chr1", 1101, 2000, "+"))
    assert bins(path, genes, upstream=0, downstream=8000, bin_size=8000).tolist() == [[0]]


@pytest.mark.parametrize("kind", ["bigWig", "bedGraph"])
def test_nan_is_no_data_and_infinity_is_refused(tmp_path, kind):
    rows = [("chr1", 1000, 1050, 2.0), ("chr1", 1050, 1060, np.nan)]
    assert bins(track_file(tmp_path, kind, rows, {"chr1": 5000})[0]).tolist() == [[0, 1]]
    path, _ = track_file(tmp_path, kind, [("chr1", 1000, 1050, np.inf)], {"chr1": 5000})
    with pytest.raises(DimerError, match="infinite"):
        bins(path)


@pytest.mark.parametrize(
    "content",
    [
        "\ufeffchr1\t950\t1020\r\n\r\n",
        "chr1  950 1020\n   \n# a note\ntrack name=more\nchr1 5 9\n",
        'Peaks of replicate 1\n\n"End";"Chr";"Start"\n1020;"chr1";950\n;;\n',
        "chr1\t9.5e+02\t1020.0\n",
        'chr1\t950\t1000\t"odd\nchr1\t1000\t1020\tquote\n',
        "chr1\t950\t1020\nchr1\t960\t970\tlonger\t0\t+\n",
        "chr1\t950\t1020\nchr1\t1050\t1050\n",
        '"seqnames" "start" "end" "width"\n"1" "1" 951 1020 70\n',
        "chr\tstart\tend\tlength\tpileup\tfold_enrichment\tname\nchr1\t951\t1020\t70\t3\t2\tbroad\n",
    ],
)
def test_peaks_as_people_save_them(tmp_path, content):
    found = bins(save(tmp_path / "peaks.txt", content), value="presence")
    np.testing.assert_allclose(found, [[0.5, 0.2]])


@pytest.mark.parametrize("first", ["NA", "0", "0,0"])
def test_signal_is_recognised_without_a_suffix(tmp_path, first):
    path = save(tmp_path / "signal.txt", [("chr1", 900, 950, first), ("chr1", 1000, 1020, 5)])
    assert bins(path).tolist() == [[0, 1]]


def test_a_bed_with_a_fourth_column_of_numbers_must_be_told_apart(tmp_path):
    path = save(tmp_path / "t.bed", [("chr1", 1000, 1050, 8)])
    with pytest.raises(DimerError, match=r"value=4.*value='presence'"):
        bins(path)
    assert bins(path, value=4).tolist() == [[0, 4]]
    assert bins(path, value={"t": "presence"}).tolist() == [[0, 0.5]]


def test_the_format_comes_from_the_content(tmp_path):
    path = bigwig(tmp_path / "t.bw", [("chr1", 1000, 1050, 8.0)], {"chr1": 5000})
    assert bins(path.rename(tmp_path / "download.dat")).tolist() == [[0, 4]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no line with a chromosome"),
        ("chr1\t1\t5\t1\n\n#\nchr1\t9\t7\t1\n", "line 4.*not an interval"),
        ("chr1\t1\t5\t1\nchr1\t-3\t7\t1\n", "line 2.*not an interval"),
        ("chr1\t1\t5\t1\nchr1\t7", "line 2.*not an interval"),
        ("chr1\t1\t5\t1\nchr1\t7\t9", "line 2.*empty"),
        ("chr1\t1\t5\t1\nchr1\t7\t9\thigh\n", "line 2: 'high'"),
        ("chr1\tx\t5\t1.5\nchr1\t7\t9\t1\n", "line 1"),
        ("chr1\t1000\t1050\t1\nchr1\t1040\t1060\t2\n", "overlap"),
        ("fixedStep chrom=chr1 start=1 step=1\n1\n", "wigToBigWig"),
        ("scaffold_9\t1\t5\t1\n", "'chr1'.*'scaffold_9'"),
    ],
)
def test_a_bad_bedgraph_is_refused_with_its_cause(tmp_path, content, message):
    with pytest.raises(DimerError, match=message):
        bins(save(tmp_path / "t.bedGraph", content))


def test_an_unknown_value_column_lists_the_known(tmp_path):
    path, _ = track_file(tmp_path, "narrowPeak", [("chr1", 0, 9, 1)], SIZES)
    with pytest.raises(DimerError, match=r"'height'.*'signalValue'"):
        bins(path, value="height")
    bed12 = ("chr1", 0, 9, "a", 0, "+", 2, 7, 0, 1, "9,", "0,")
    with pytest.raises(DimerError, match="no column of values called 'signalValue'"):
        bins(save(tmp_path / "t.bed", [bed12]), value="signalValue")


def test_reading_in_pieces_changes_neither_bins_nor_line_numbers(tmp_path, monkeypatch):
    rows = [("chr1", start, start + 3, start % 7) for start in range(850, 1150, 4)]
    monkeypatch.setattr(text, "_BLOCK", 50)
    path = save(tmp_path / "t.bg", [*[["# a long preamble"]] * 9, *rows])
    np.testing.assert_allclose(bins(path), count_bases(rows, GENE, 100, 100, 100), rtol=1e-6)
    with pytest.raises(DimerError, match=f"line {len(rows) + 1}:"):
        bins(save(path, [*rows, ("chr1", 9, 3, 1)]))


@pytest.mark.parametrize("kind", ["bigWig", "bigBed", "bedGraph"])
@pytest.mark.parametrize("names", [(["1", "MT"], ["chr1", "chrM"]), (["chr2", "Chr1"], ["2", "1"])])
def test_chromosomes_match_across_spellings(tmp_path, kind, names):
    genes = genes_frame(*((f"g{name}", name, 100, 150, "+") for name in names[0]))
    rows = [(name, 100, 200, number + 1) for number, name in enumerate(names[1])]
    path, value = track_file(tmp_path, kind, rows, dict.fromkeys(names[1], 300))
    assert bins(path, genes, value=value).tolist() == [[0, 1], [0, 2]]


def test_a_partial_peak_file_does_not_give_zeros_in_silence(tmp_path):
    genes = genes_frame(("a", "chr1", 100, 150, "+"), ("b", "chr2", 100, 150, "+"))
    path = save(tmp_path / "t.bed", [("chr1", 100, 200)])
    with pytest.warns(DimerWarning, match="nothing on 'chr2'"):
        assert bins(path, genes).tolist() == [[0, 1], [0, 0]]
    assert len(bins(path, genes, absent="drop")) == 1
    assert len(bins(path, genes, absent="zero")) == 2


@pytest.mark.parametrize("kind", ["bigWig", "bigBed", "bedGraph"])
def test_a_file_cut_short_is_refused(tmp_path, kind):
    rows = [("chr1", start, start + 3, start % 7) for start in range(0, 4000, 4)]
    path, _ = track_file(tmp_path, kind, rows, {"chr1": 5000})
    whole = path.read_bytes()
    for size in (5, 70, len(whole) // 3):
        path.write_bytes(whole[:size])
        with pytest.raises(DimerError, match="cut short"):
            bins(path)


@pytest.mark.parametrize("kind", ["bigWig", "bigBed"])
def test_sizes_that_would_abort_pybigtools_are_refused(tmp_path, kind):
    path, _ = track_file(tmp_path, kind, [("chr1", 1000, 1050, 1)], {"chr1": 5000})
    whole = path.read_bytes()
    names, index = (int.from_bytes(whole[at : at + 8], "little") for at in (8, 24))
    loop = b"\0\0\1\0" + bytes(16) + (index + 48).to_bytes(8, "little")
    buffer_size, key_size, block_size, root = 55, names + 11, index + 48 + 4 + 28, index + 48
    for at, patch in [(buffer_size, b"~"), (key_size, b"~"), (block_size, b"~"), (root, loop)]:
        path.write_bytes(whole[:at] + patch + whole[at + len(patch) :])
        with pytest.raises(DimerError, match="damaged"):
            bins(path)


@pytest.mark.parametrize(
    ("line", "value", "message"),
    [
        ("chr1 1000 1050 x 0 . 1000 1050 0", "signalValue", "no column of values"),
        ("chr1 1000 1050 x 0 . 7.5 -1 -1 20", "pValue", "no value was assigned"),
    ],
)
def test_a_column_that_holds_no_signal_is_refused(tmp_path, line, value, message):
    with pytest.raises(DimerError, match=message):
        bins(save(tmp_path / "peaks", line + "\n"), value=value)
