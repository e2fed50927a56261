"""Keras's recurrent and attention layers, against Keras's own outputs and gradients."""

import keras
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from keras import layers, ops

import dimer
from tests.formats import old_keras
from tests.formats.compare import assert_same, assert_same_on_torch
from tests.formats.keras_models import FORMATS, functional, randomized, reloaded

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")
SHAPE = (6, 4)


def joined(outputs):
    return ops.concatenate([layers.Flatten()(y) for y in keras.tree.flatten(outputs)], 1)


@st.composite
def recurrent_layers(draw):
    kind = draw(st.sampled_from([layers.LSTM, layers.GRU, layers.SimpleRNN]))
    flags = ["use_bias", "go_backwards", "return_sequences", "return_state"]
    flags += ["reset_after"] * (kind is layers.GRU)
    options = {flag: draw(st.booleans()) for flag in flags}
    options["activation"] = draw(st.sampled_from(["tanh", "tanh", "relu", "linear", "softsign"]))
    if kind is not layers.SimpleRNN:
        options["recurrent_activation"] = draw(st.sampled_from(["sigmoid", "hard_sigmoid"]))
    return kind(3, dropout=0.5, **options)


@settings(max_examples=30)
@given(layer=recurrent_layers(), form=st.sampled_from(FORMATS))
def test_any_recurrent_layer_matches(layer, form, tmp_path_factory):
    model = functional(SHAPE, lambda x: joined(layer(x)))
    loaded = reloaded(model, tmp_path_factory.mktemp("model"), form)
    assert_same(loaded, model)
    assert_same_on_torch(loaded)


@pytest.mark.parametrize("mode", ["concat", "sum", "mul", "ave", None])
@settings(max_examples=4)
@given(layer=recurrent_layers(), form=st.sampled_from(FORMATS))
def test_both_directions_match(mode, layer, form, tmp_path_factory):
    config = layer.get_config() | {"go_backwards": False}
    both = layers.Bidirectional(type(layer).from_config(config), mode)
    model = functional(SHAPE, lambda x: joined(both(x)))
    assert_same(reloaded(model, tmp_path_factory.mktemp("model"), form), model)


@pytest.mark.parametrize("form", ["keras", "h5"])
def test_a_nested_and_partly_frozen_model_with_its_own_backward_layer_matches(form, tmp_path):
    backward = layers.GRU(2, return_sequences=True, go_backwards=True)
    both = layers.Bidirectional(layers.LSTM(4, return_sequences=True), backward_layer=backward)
    trunk = keras.Sequential([keras.Input(SHAPE), both, layers.LSTM(4), layers.Dense(2)])
    model = functional(SHAPE, trunk)
    both.trainable = False
    assert_same(reloaded(model, tmp_path, form), model)


@settings(max_examples=15)
@given(
    options=st.fixed_dictionaries(
        {
            "num_heads": st.integers(1, 3),
            "key_dim": st.integers(1, 3),
            "value_dim": st.sampled_from([None, 5]),
            "output_shape": st.sampled_from([None, (3,), (2, 3)]),
            "use_bias": st.booleans(),
        }
    ),
    causal=st.booleans(),
    scores=st.booleans(),
    reads=st.sampled_from(["itself", "another", "two others"]),
    form=st.sampled_from(FORMATS),
)
def test_any_attention_matches(options, causal, scores, reads, form, tmp_path_factory):
    def body(x):
        layer = layers.MultiHeadAttention(**options)
        flags = {"use_causal_mask": causal, "return_attention_scores": scores}
        value = x if reads == "itself" else layers.Conv1D(3, 2)(x)
        if reads == "two others":
            return joined(layer(key=layers.Conv1D(2, 2)(x), query=x, value=value, **flags))
        return joined(layer(x, value, **flags))

    model = functional(SHAPE, body)
    loaded = reloaded(model, tmp_path_factory.mktemp("model"), form)
    assert_same(loaded, model)
    assert_same_on_torch(loaded)


def test_a_transformer_block_over_an_image_matches(tmp_path):
    def body(x):
        x = layers.LayerNormalization()(x + layers.MultiHeadAttention(2, 3, dropout=0.1)(x, x))
        x = layers.LayerNormalization()(x + layers.Dense(4)(layers.Dense(8, "gelu")(x)))
        return layers.Dense(2, "softmax")(layers.GlobalAveragePooling2D()(x))

    model = functional((3, 2, 4), body)
    assert_same(reloaded(model, tmp_path), model)


def old_file(folder, kind, arrays, version, **config):
    entry = old_keras.layer(kind, "it", **config)
    architecture = old_keras.sequential(SHAPE, entry)
    return dimer.load_model(
        old_keras.write_h5(folder / "old.h5", architecture, {"it": arrays}, version=version)
    )


@keras.saving.register_keras_serializable("tests")
def old_hard_sigmoid(x):
    return ops.clip(0.2 * x + 0.5, 0, 1)


@pytest.mark.parametrize("layout", ["cpu", "gpu"])
@pytest.mark.parametrize("kind, stored, joint", [("LSTM", "icfo", "ifco"), ("GRU", "zrh", "zrh")])
def test_keras_1_keeps_each_gate_apart_and_has_its_own_hard_sigmoid(
    kind, stored, joint, layout, tmp_path
):
    options = {"reset_after": False} if kind == "GRU" else {}
    layer = getattr(layers, kind)(3, recurrent_activation=old_hard_sigmoid, **options)
    model = functional(SHAPE, layers.Bidirectional(layer))
    arrays = weights = model.get_weights()
    if layout == "cpu":
        arrays = [
            np.split(weight, len(joint), -1)[joint.index(gate)]
            for side in (weights[:3], weights[3:])
            for gate in stored
            for weight in side
        ]
    config = {"output_dim": 3, "inner_init": "orthogonal", "inner_activation": "hard_sigmoid"}
    config |= {"consume_less": layout, "dropout_W": 0.2, "dropout_U": 0.0, "input_dim": 4}
    inner = old_keras.layer(kind, "inner", **config)
    loaded = old_file(tmp_path, "Bidirectional", arrays, "1.2.2", layer=inner, merge_mode="concat")
    assert_same(loaded, model)


@pytest.mark.parametrize("kind, order", [("LSTM", [0, 1, 2, 3]), ("GRU", [1, 0, 2])])
def test_cudnn_weights_are_those_of_pytorch_in_the_shapes_of_keras(kind, order, tmp_path):
    torch.manual_seed(0)
    module = getattr(torch.nn, kind)(4, 3, batch_first=True)
    *kernels, bias, hidden_bias = (
        weight.detach().numpy().reshape(len(order), -1)[order] for weight in module.parameters()
    )
    arrays = [np.hstack(kernel.reshape(len(order), -1, 3)) for kernel in kernels]
    arrays.append(np.ravel([bias, hidden_bias]))
    loaded = old_file(tmp_path, f"CuDNN{kind}", arrays, "2.2.4", units=3, return_sequences=True)
    assert_same(loaded, lambda x: module(x)[0])


@pytest.mark.parametrize(
    "body, message",
    [
        (lambda x: layers.LSTM(2, stateful=True, name="it")(x), "stateful"),
        (lambda x: layers.GRU(4, name="it")(x, initial_state=x[:, 0]), "initial_state"),
        (lambda x: layers.GRU(2, name="it")(x, mask=x[:, :, 0]), "mask"),
        (lambda x: keras.Sequential([layers.Masking(name="it"), layers.GRU(2)])(x), "masking"),
        (lambda x: layers.LSTM(2, "softmax", name="it")(x), "activation"),
        (lambda x: layers.RNN(layers.GRUCell(2), name="it")(x), "reads only 'LSTM'"),
        (
            lambda x: layers.Bidirectional(layers.GRU(2, dropout=0.5), name="it")(x, training=True),
            "training=True",
        ),
        (
            lambda x: layers.MultiHeadAttention(1, 2, name="it")(x, x, attention_mask=x[..., :1]),
            "attention_mask",
        ),
        (
            lambda x: layers.MultiHeadAttention(1, 2, attention_axes=2, name="it")(
                *[x[..., None]] * 2
            ),
            "attention_axes",
        ),
    ],
)
def test_what_would_give_another_output_is_refused_by_name(body, message, tmp_path):
    x = keras.Input(SHAPE, batch_size=2)
    with pytest.raises(dimer.DimerError, match=f"it'.*{message}"):
        reloaded(randomized(keras.Model(x, body(x))), tmp_path)
