"""The engine's short cuts for DNA and for max pooling, against sums written out."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dimer.network import INPUT, Builder, Model
from dimer.network.engine.program import Program
from dimer.network.engine.simplify import fused

ODDITIES = {
    "N": [0, 0, 0, 0],
    "quarters": [0.25] * 4,
    "two bases": [1, 0, 1, 0],
    "a base and more": [0, 1, 0, 0.5],
    "twice a base": [0, 0, 2, 0],
}


def dna(random, count, length, dtype=float):
    return np.eye(4, dtype=dtype)[random.integers(4, size=(count, length))]


@settings(max_examples=30)
@given(
    *(st.integers(1, 17), st.integers(1, 3), st.integers(1, 2), st.integers(0, 9)),
    *(st.sampled_from([3, 70, 110]), st.sampled_from(sorted(ODDITIES))),
)
def test_dna_is_scanned_as_any_input_is(width, stride, gap, pad, filters, oddity):
    random, build = np.random.default_rng(width), Builder((370, 4))
    kernel, bias = random.normal(size=(width, 4, filters)), random.normal(size=filters)
    x = dna(random, 3, 370)
    x[1, 17] = ODDITIES[oddity]
    padded, span = np.pad(x, ((0, 0), (pad, 1), (0, 0))), (width - 1) * gap + 1
    starts = range(0, padded.shape[1] - span + 1, stride)
    wanted = bias + np.stack(
        [np.tensordot(padded[:, n : n + span : gap], kernel) for n in starts], 1
    )
    y = build.conv(INPUT, kernel, bias, strides=stride, dilation=gap, padding=[(pad, 1)])
    y, wanted = build.pool(y, "max", len(starts)), wanted.max(axis=1, keepdims=True)
    model = Model(build.graph(y), head="track")
    np.testing.assert_allclose(model.predict(x), wanted, atol=1e-9)
    np.testing.assert_allclose(model.predict(x[:1].astype("f")), wanted[:1], atol=1e-4)


@settings(max_examples=40, deadline=None)
@given(st.data(), st.sampled_from(["valid", "same"]), st.booleans())
def test_a_scans_way_back_through_winners_is_the_whole_gradient(data, padding, tied):
    def between(low, high):
        return data.draw(st.integers(low, high))

    random = np.random.default_rng(0)
    channels = between(3, 5)
    build = Builder((between(30, 300), channels))
    kernel = random.integers(-3, 4, (between(1, 6), channels, 5))
    y = build.conv(INPUT, kernel, strides=between(1, 3), dilation=between(1, 2), padding=padding)
    graph = build.graph(build.reduce(build.activation(y, "relu"), "max", [0]))
    assert fused(graph).layers[0].kind == "scan"
    # Whole numbers add up exactly, so that equal windows tie on both sides.
    x = random.integers(0, 2 if tied else 9, (3, np.prod(graph.input_shape))).astype(float)
    x[0] = 1
    wanted, plain = Program(graph, x.dtype).linearize(x)
    found, quick = Program(fused(graph), x.dtype).linearize(x)
    g = random.normal(size=wanted.shape)
    np.testing.assert_array_equal(found, wanted)
    np.testing.assert_allclose(quick(g), plain(g), atol=1e-9)


@pytest.mark.parametrize("window", [(2, 1), (2, 2), (3, 2)])
def test_of_equal_cells_the_first_takes_the_gradient(window):
    build = Builder((6, 4, 3))
    model = Model(build.graph(build.pool(INPUT, "max", window)), head="track")
    y, pullback = model.linearize(np.ones((2, 72)))
    wanted = np.zeros((2, 6, 4, 3))
    wanted[:, :: window[0], :: window[1]] = 1
    np.testing.assert_array_equal(pullback(np.ones_like(y)), wanted.reshape(2, -1))


@pytest.mark.parametrize("filters", [7, 32])
def test_no_bit_of_a_motif_scan_depends_on_the_batch(filters):
    random, build = np.random.default_rng(0), Builder((101, 4))
    y = build.pool(build.conv(INPUT, random.normal(size=(15, 4, filters))), "max", 87)
    y = build.dense(build.flatten(build.activation(y, "relu")), random.normal(size=(filters, 19)))
    model = Model(
        build.graph(build.dense(build.activation(y, "tanh"), random.normal(size=(19, 3))))
    )
    assert Program(fused(model.graph), np.dtype("f")).is_rowwise
    x, g = dna(random, 45, 101, "f"), random.normal(size=(45, 3))
    x[::4, 50] = 0.25

    def bits(rows):
        y, pullback = model.linearize(x[rows].reshape(-1, 404))
        return np.c_[y, pullback(g[rows])]

    for rows in ([3], [4], [1, 2, 3], np.arange(44, 5, -1)):
        np.testing.assert_array_equal(bits(rows), bits(slice(None))[rows])


def test_a_long_average_keeps_its_digits():
    build = Builder((20_000, 2))
    model = Model(build.graph(build.pool(INPUT, "avg", 20_000)), head="track")
    assert model.predict(np.full((1, 20_000, 2), 0.1, "f")) == pytest.approx(0.1, rel=1e-6)
