"""`Gates(tile=)`: the gates, and the tables, files and figures that speak of them."""

import h5py
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import dimer
from dimer.errors import InputError
from dimer.problem.gates import gate_map_for

WORDS = ("GATAAGGC", "CAGCTGTT")


def both_words(length):
    """A network that gives 1 where a sequence has both words, and else 0."""
    build = dimer.network.Builder((length, 4))
    kernel = np.moveaxis(dimer.genomics.read_sequences(list(WORDS)).X, 0, -1)
    matches = build.activation(build.conv("input", kernel, [-7.0, -7.0]), "relu")
    counts = build.dense(build.flatten(matches), np.tile(np.eye(2), (length - 7, 1)))
    both = build.activation(build.dense(counts, [[1], [1]], [-1.0]), "relu")
    return dimer.Model(build.graph(both), head="regression")


@pytest.fixture(scope="module")
def planted():
    """210 bases in tiles of 20. One word spans the tiles 1 and 2, and one is in the short last."""
    letters = np.random.default_rng(0).choice(list("ACGT"), 210)
    letters[36:44] = list(WORDS[0])
    letters[201:209] = list(WORDS[1])
    text = "".join(letters)
    data = dimer.genomics.read_sequences([text])
    place = {"chrom": ["chr2"], "start": [1000], "end": [1210], "strand": ["+"]}
    data = data.replace(info=pd.DataFrame(place, index=data.ids))
    return text, dimer.extract(both_words(210), data, epsilon=0.1, gates=dimer.Gates(tile=20))


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.integers(1, 40), st.integers(1, 50), st.booleans())
def test_positions_share_a_gate_if_they_share_a_tile(length, tile, bases_first):
    axes = {"position": np.arange(length), "base": np.array(list("ACGT"), object)}
    expected = np.repeat(np.arange(length) // tile, 4).reshape(length, 4)
    if bases_first:
        axes = dict(reversed(axes.items()))
        expected = expected.T
    gate_map, _ = gate_map_for(dimer.Gates(tile=tile), axes)
    assert gate_map.group.tolist() == expected.ravel().tolist()


def test_tables_have_a_row_for_each_tile(planted):
    _, result = planted
    assert result.summary[["n_features", "n_gates"]].values.tolist() == [[3, 3]]
    rows = [[1, 20, 40], [2, 40, 60], [10, 200, 210]]
    assert result.features[["tile", "position", "to"]].values.tolist() == rows
    assert result.rollup()[["tile", "position", "to"]].values.tolist() == rows
    assert result.features["area"].sum() == pytest.approx(result.summary["area"][0])
    runs = result.runs()[["from", "to", "tiles", "start", "end"]]
    assert runs.values.tolist() == [[20, 60, 2, 1020, 1060], [200, 210, 1, 1200, 1210]]
    assert result.matrix().iloc[0].to_dict() == {
        start: start in (20, 40, 200) for start in range(0, 210, 20)
    }
    assert "in tiles of 20" in repr(result)
    assert repr(result).endswith(" 20-60 200-210")


def test_files_are_in_tiles(planted, tmp_path):
    text, result = planted
    result.save(tmp_path / "result.h5")
    loaded = dimer.load_result(tmp_path / "result.h5")
    pd.testing.assert_frame_equal(loaded.features, result.features)
    pd.testing.assert_frame_equal(loaded.summary, result.summary)
    with h5py.File(tmp_path / "result.h5") as file:
        assert file.attrs["version"] == 3

    loaded.write_bed(tmp_path / "tiles.bed")
    lines = [line.split() for line in (tmp_path / "tiles.bed").read_text().splitlines()]
    assert [line[:3] for line in lines] == [["chr2", "1020", "1060"], ["chr2", "1200", "1210"]]
    assert lines[0][3].endswith("|tiles=2")
    loaded.write_fasta(tmp_path / "tiles.fa")
    assert (tmp_path / "tiles.fa").read_text().splitlines()[1::2] == [text[20:60], text[200:]]
    [path] = loaded.write_bedgraph(tmp_path / "tiles.bedGraph")
    assert path.read_text().splitlines()[-1].split() == ["chr2", "1200", "1210", "1"]


def test_figures_are_in_tiles(planted):
    pyplot = pytest.importorskip("matplotlib.pyplot")
    _, result = planted
    [panel] = result.plot().axes
    assert [text.get_text() for text in panel.texts] == ["20–60", "200–210"]
    assert "3 of 11 tiles" in panel.get_title("left")
    [image] = result.plot_matrix().axes[1].images
    assert np.flatnonzero(image.get_array().filled(0)).tolist() == [1, 2, 10]
    pyplot.close("all")


@pytest.mark.parametrize(
    ("groups", "expected"),
    [(None, [[0, 0, 1, 1, 0], [0, 0, 0, 0, 0]]), ("offset", [[0, 0, 1, 1, 0]] * 2)],
)
def test_tracks_are_cut_along_their_offsets(groups, expected):
    build = dimer.network.Builder((2, 5))
    model = dimer.Model(build.graph(build.dense(build.flatten("input"), np.eye(10)[:, [3]])))
    axes = {"track": ["GATA1", "TAL1"], "offset": [-100, -50, 0, 50, 100]}
    gates = dimer.Gates(tile=2, groups=groups)
    data = dimer.Dataset(np.ones((1, 2, 5)), axes=axes)
    result = dimer.extract(model, data, epsilon=0, baseline="zero", gates=gates)
    assert result.gate().round(6).tolist() == expected
    assert set(result.features["tile"]) == {1}
    assert result.regions()[["from", "to"]].values.tolist()[0] == [0, 100]


def test_what_has_no_tiles_is_refused(planted):
    _, result = planted
    with pytest.raises(InputError, match="tile=0"):
        dimer.Gates(tile=0)
    with pytest.raises(InputError, match="needs sequences or tracks"):
        gate_map_for(dimer.Gates(tile=2), {"feature": np.arange(4)})
    with pytest.raises(InputError, match="Leave one of them out"):
        gate_map_for(dimer.Gates(tile=2, groups="base"), result.axes)
    with pytest.raises(InputError, match="no single change"):
        result.matrix(values="change")


def test_a_search_that_uses_its_shuffles_again_finds_the_same_tiles(planted, monkeypatch):
    text, result = planted
    monkeypatch.setattr("dimer.search.sampled.tuning.SHUFFLED_VALUES", 1)
    data = dimer.genomics.read_sequences([text])
    again = dimer.extract(result.model, data, epsilon=0.1, gates=dimer.Gates(tile=20))
    assert again.features["tile"].tolist() == [1, 2, 10]
