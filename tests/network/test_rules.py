import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from threadpoolctl import threadpool_info, threadpool_limits

from dimer import DimerError
from dimer.network import (
    ACTIVATIONS,
    INPUT,
    RULES,
    Builder,
    Graph,
    Layer,
    Model,
    activate,
    is_monotone,
    one_blas_thread,
    simplify,
)
from dimer.network.engine.program import Program
from dimer.network.engine.simplify import fused
from dimer.network.engine.threads import share_out
from dimer.network.layers.rules import INTERNAL
from tests.network.nets import STEPS, random_graph, random_rows

chains = st.lists(st.sampled_from(sorted(STEPS)), min_size=2, max_size=5)


def assert_gradient(graph):
    model = Model(graph)
    x, step = random_rows(model), random_rows(model, seed=1)
    x.flags.writeable = False
    logits, pullback = model.linearize(x)
    g = np.random.default_rng(2).normal(size=logits.shape)
    change = (model.forward(x + 1e-6 * step) - model.forward(x - 1e-6 * step)) / 2e-6
    for _ in range(2):
        found = (pullback(g) * step).sum(1)
        np.testing.assert_allclose(found, (change * g).sum(1), rtol=1e-4, atol=1e-5)
    narrow, pullback = model.linearize(x.astype(np.float32))
    assert narrow.dtype == pullback(g).dtype == np.float32
    np.testing.assert_allclose(narrow, logits, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("kind", [*(kind for kind in RULES if kind not in INTERNAL), *ACTIVATIONS])
def test_each_gradient_matches_finite_differences(kind):
    for seed in range(4):
        assert_gradient(random_graph([kind], seed))


@settings(max_examples=80)
@given(chains, st.integers(0, 999))
def test_gradient_of_any_graph_matches_finite_differences(kinds, seed):
    assert_gradient(random_graph(kinds, seed))


FOLDED = ["dense", "conv", "affine", "permute", "reshape", "take", "pad", "relu", "max_pool"]


@settings(max_examples=150)
@given(st.lists(st.sampled_from(FOLDED), min_size=1, max_size=5), st.integers(0, 999))
def test_simplifying_keeps_the_function(kinds, seed):
    graph = random_graph(kinds, seed)
    x = random_rows(graph)
    wanted, found = (Program(g, x.dtype).forward(x) for g in (graph, simplify(graph)))
    np.testing.assert_allclose(found, wanted, atol=1e-9)


def test_scaling_and_layout_fold_into_the_dense_layer():
    graph = simplify(random_graph(["affine", "permute", "affine"]))
    assert [layer.kind for layer in graph.layers] == ["reshape", "dense"]


def test_a_model_splits_after_its_scaled_and_reordered_inputs():
    random = np.random.default_rng(0)
    kernel = random.normal(size=(3, 4))
    build = Builder((3,))
    x = build.affine(build.take(INPUT, 0, [2, 0, 1]), [2, 3, 5], [1, 0, -1])
    x = build.activation(build.dense(x, kernel, np.ones(4)), "relu")
    dense, rest = Model(build.graph(x), head="regression").split
    rows = random.normal(size=(6, 3))
    wanted = (rows[:, [2, 0, 1]] * [2, 3, 5] + [1, 0, -1]) @ kernel + 1
    np.testing.assert_allclose(rows @ dense.weights["kernel"] + dense.weights["bias"], wanted)
    np.testing.assert_allclose(rest.forward(wanted), np.maximum(wanted, 0))


def test_batch_normalization_does_not_hide_a_scan():
    build = Builder((30, 4))
    x = build.batch_norm(build.conv(INPUT, np.ones((5, 4, 3))), np.ones(3), np.ones(3), epsilon=0)
    graph = build.graph(build.reduce(build.activation(x, "relu"), "max", [0]))
    assert [layer.kind for layer in fused(graph).layers] == ["scan", "activation", "reshape"]


@pytest.mark.parametrize("function", ACTIVATIONS)
def test_monotone_activations_never_fall(function):
    for seed in range(6):
        layer = random_graph([function], seed).layers[2]
        x = np.linspace(0.1 if function in ("log", "sqrt") else -4, 4, 400)
        assert is_monotone(layer) == bool((np.diff(activate(layer, x)) >= 0).all())


def output_of(build, x, values):
    return Model(build.graph(x), head="track").predict(np.reshape(values, (1, -1))).ravel().tolist()


def test_same_padding_puts_the_odd_cell_at_the_end():
    b = Builder((7, 1))
    x = b.conv(INPUT, np.reshape([1, 10], (2, 1, 1)), strides=2, padding="same")
    assert output_of(b, x, range(1, 8)) == [21, 43, 65, 7]


def test_pooling_an_odd_length():
    b, values = Builder((5, 1)), [-1, -2, -4, -3, -5]
    assert output_of(b, b.pool(INPUT, "max", 2), values) == [-1, -3]
    assert output_of(b, b.pool(INPUT, "max", 2, padding="same"), values) == [-1, -3, -5]
    assert output_of(b, b.pool(INPUT, "avg", 2, padding="same"), values) == [-1.5, -3.5, -5]


def test_locally_connected_layer_has_weights_for_each_place():
    b = Builder((3, 1))
    weights = {"kernel": np.reshape([1, 10, 100, 1000], (2, 2, 1, 1)), "bias": [[0.5], [0]]}
    assert output_of(b, b.add("local", INPUT, weights), [1, 2, 3]) == [21.5, 3200]


def test_first_of_equal_cells_takes_a_maximum_s_gradient():
    b = Builder((2, 2, 1))
    model = Model(b.graph(b.pool(INPUT, "max", 2)))
    assert model.linearize(np.array([[0.0, 1, 1, 1]]))[1]([[1]]).tolist() == [[0, 1, 0, 0]]


def test_results_do_not_depend_on_the_thread_count():
    model = Model(random_graph(["conv", "relu", "max_pool", "conv", "dense"]))
    x, results = random_rows(model, 20_000).astype(np.float32), []
    for threads in (1, 2, 3):
        with threadpool_limits(threads):
            logits, pullback = model.linearize(x)
            results.append(
                (logits.tobytes(), model.forward(x).tobytes(), pullback(logits).tobytes())
            )
    assert len(set(results)) == 1
    np.testing.assert_allclose(logits[-3:], model.forward(x[-3:]), atol=1e-4)


def test_blas_gets_its_threads_back_after_an_error():
    def counts():
        return [pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"]

    with threadpool_limits(2):
        before = counts()
        with one_blas_thread(), pytest.raises(ZeroDivisionError):
            share_out(lambda n: 1 / n, [3, 2, 1, 0])
        assert counts() == before


def layer(kind, weights=None, inputs=(INPUT,), **config):
    return Layer("odd", kind, inputs, weights or {}, config)


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (layer("lstm"), "none of 'dense'"),
        (layer("dense"), "needs 'kernel'"),
        (layer("dense", {"kernel": np.ones((3, 2))}), r"\(3, 2\).*\(9, 4\)"),
        (layer("dense", {"kernel": np.full((4, 2), np.nan)}), "NaN"),
        (layer("dense", {"kernel": np.ones((4, 2)), "bais": np.ones(2)}), "not 'bais'"),
        (layer("conv", {"kernel": np.ones((3, 4, 2))}, stride=2), "not 'stride'"),
        (layer("conv", {"kernel": np.ones((10, 4, 2))}), "larger than its input"),
        (layer("max_pool", window=2, strides=0), "strides"),
        (layer("max_pool", window=2, padding=2), "whole window"),
        (layer("activation", function="relu6"), "none of 'relu'"),
        (layer("reshape", shape=(5, -1)), "cannot become"),
        (layer("permute", order=(0, 0)), "each axis"),
        (layer("take", {"indices": [9]}, axis=0), "0 to 8"),
        (layer("add", inputs=(INPUT, "odd")), "no earlier layer"),
        (layer("pad", widths=10**6), "limit"),
        (layer("conv", {"kernel": np.ones((1, 4, 1))}, strides=10**12, padding=10**12), "limit"),
        (layer("max_pool", window=10**5, strides=1, padding=10**5 - 1), "limit"),
    ],
)
def test_bad_layer_is_refused_by_name(bad, message):
    with pytest.raises(DimerError, match=f"'odd'.*{message}"):
        Graph((9, 4), [bad])


def test_batch_axis_in_the_input_shape_is_refused():
    with pytest.raises(DimerError, match="no batch axis"):
        Graph((None, 4))
