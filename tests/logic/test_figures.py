"""The figures of rules, by what a reader sees in them."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib import pyplot

import dimer
from dimer.errors import DimerWarning, InputError
from dimer.plots.rules import _spread
from tests.figure_text import ODD, written
from tests.logic import peaks, planted


@pytest.fixture(autouse=True)
def _closed():
    yield
    pyplot.close("all")


def test_a_labels_figure_shows_its_sets_and_what_unseen_genes_say():
    names = [*ODD, "C"]
    genes = peaks.labelled(["AB"], peaks.peaks(300, names))
    unseen = peaks.labelled(["AB"], peaks.peaks(300, names, seed=1))
    rules = dimer.rules(peaks.network(["A"], 3), genes, test=unseen)
    figure = rules.plot(label="on")
    text = written(figure)
    assert all(word in text for word in (*ODD, "confirmed", "refuted"))
    assert f"n = {rules.refuted['unseen'][0]}" in text
    dots = [line for line in figure.axes[-1].lines if line.get_marker() == "o"]
    assert [line.get_xydata().tolist() for line in dots] == [[[0, 0], [0, 1]], [[1, 0]]]
    with pytest.raises(InputError, match="Choose among 'off', 'on'"):
        rules.plot(label="up")
    with pytest.raises(InputError, match="choose with label="):
        rules.plot("g0_1")


def test_no_rule_is_said_in_words():
    genes = peaks.labelled(["A"], peaks.peaks(300, 3))
    with pytest.warns(DimerWarning, match="near chance"):
        rules = dimer.rules(peaks.network(["B"], 3), genes)
    assert "No rule: the model is not shown" in written(rules.plot())


def test_a_sequences_figure_has_its_sites_and_an_arc_for_each_relation():
    logic = planted.LOGICS["all at once"]
    rules = dimer.rules(planted.network(logic), planted.sequences(logic, 7)[0])
    assert "The first 6 of 7" in written(rules.plot())
    figure = rules.plot(6)
    [panel] = figure.axes
    sites = rules.parts.query("example == 6").sort_values("from")
    assert [bar.get_x() for bar in panel.patches] == sites["from"].tolist()
    middles = dict(zip(sites["part"], (sites["from"] + sites["to"]) / 2, strict=True))
    pairs = rules.pairs.query("example == 6 and relation == 'stand in'")
    expected = {(middles[row.first], middles[row.second]) for row in pairs.itertuples()}
    dashed = [line.get_xdata() for line in panel.lines if line.get_linestyle() == "--"]
    assert {(x.min(), x.max()) for x in dashed} == expected and len(expected) == 2
    assert "works against" in written(figure)


@given(st.lists(st.floats(0, 1), min_size=1, max_size=12), st.floats(0.01, 1))
def test_names_never_overlap(places, room):
    room = min(room, 1 / len(places))
    spread = _spread(np.sort(places), room)
    assert (np.diff([-room / 2, *spread, 1 + room / 2]) > room - 1e-9).all()
