"""The table of hidden units keeps to its limit."""

import numpy as np
import pandas as pd
import pytest

import dimer
from tests.nets import labelled, quietly, random_net


def test_a_table_past_the_limit_leaves_out_the_widest_layer_and_says_so(monkeypatch):
    net = random_net(8, [12, 20, 5, 3], scale=3)
    result = quietly(net.model((12,)), *labelled(net, 8, 30), epsilon=0.1, reference="example")
    whole = result.select().hidden
    assert whole.unit[:26].tolist() == [*range(20), *range(5), 0]
    monkeypatch.setattr("dimer.result.hidden.MAX_ROWS", len(whole) - 1)
    with pytest.warns(dimer.DimerWarning, match="leaves out the widest: 'hidden_1'"):
        rest = result.hidden
    pd.testing.assert_frame_equal(rest, whole.query("layer == 'hidden_2'").reset_index(drop=True))
    wide = whole.query("layer == 'hidden_1'")
    np.testing.assert_array_equal(result.hidden_in("hidden_1").activation, wide.activation)

    monkeypatch.setattr("dimer.result.hidden.MAX_ROWS", len(rest) - 1)
    with pytest.raises(dimer.DimerError, match="Narrow it"):
        _ = result.select().hidden
