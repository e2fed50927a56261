"""Models that real Keras writes, against Keras's own outputs and gradients."""

import keras
import numpy as np
import pytest
import torch
from keras import layers, ops

import dimer
from tests.formats.compare import assert_same
from tests.formats.keras_models import (
    ACTIVATIONS,
    FORMATS,
    functional,
    random_model,
    randomized,
    reloaded,
)

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")


@pytest.mark.parametrize("seed", range(24))
def test_random_architectures_match_in_each_format(seed, tmp_path):
    model = random_model(seed)
    for form in (FORMATS[seed % 4], FORMATS[(seed + 1) % 4]):
        assert_same(reloaded(model, tmp_path, form), model, seed=seed)


def test_every_activation_matches(tmp_path):
    names = [*ACTIVATIONS, "exponential", "soft_shrink", "softmax", "log_softmax"]
    model = functional(
        (9,), lambda x: ops.concatenate([layers.Activation(n)(3 * x) for n in names], 1)
    )
    assert_same(reloaded(model, tmp_path), model)


STACKS = {
    "own epsilon, global max": lambda: [
        layers.Conv1D(5, 3),
        layers.BatchNormalization(epsilon=0.3),
        layers.GlobalMaxPooling1D(),
    ],
    "same, even kernel, stride": lambda: [layers.Conv1D(3, 4, strides=2, padding="same")],
    "pool on odd length": lambda: [layers.MaxPooling1D(2), layers.AveragePooling1D(2)],
    "dilation and groups": lambda: [layers.Conv1D(6, 3, dilation_rate=2, groups=2)],
    "causal": lambda: [layers.Conv1D(3, 3, dilation_rate=2, padding="causal")],
    "dense on rank 3": lambda: [layers.Dense(3, layers.LeakyReLU(0.4)), layers.Softmax(axis=1)],
    "crop and pad": lambda: [layers.Cropping1D((2, 0)), layers.ZeroPadding1D((0, 3))],
    "crop and pad 2-D": lambda: [
        layers.Reshape((7, -1, 2)),
        layers.ZeroPadding2D(((1, 2), (3, 0))),
        layers.Cropping2D((1, 0), data_format="channels_first"),
        layers.UpSampling2D((1, 2)),
    ],
    "resizing": lambda: [layers.Reshape((7, 4, 1)), layers.Resizing(7, 4), layers.Resizing(3, 9)],
    "permute": lambda: [layers.Permute((2, 1)), layers.UpSampling1D(2), layers.Flatten()],
    "repeat": lambda: [layers.GlobalAveragePooling1D(), layers.RepeatVector(2)],
    "keepdims": lambda: [layers.GlobalMaxPooling1D("channels_first", keepdims=True)],
    "rescaling": lambda: [layers.Rescaling([1, 2, 3, 4], -1), layers.GaussianNoise(1)],
    "adapted": lambda: [layers.Normalization(), layers.Normalization(axis=None, invert=True)],
    "given moments": lambda: [
        layers.Normalization(1, mean=np.arange(7.0), variance=np.ones(7) * 4)
    ],
    "norms": lambda: [layers.LayerNormalization((1, 2)), layers.GroupNormalization(2)],
    "unit length": lambda: [layers.UnitNormalization(1)],
    "time distributed": lambda: [
        layers.TimeDistributed(layers.Dense(6, "tanh")),
        layers.Reshape((7, 3, 2)),
        layers.TimeDistributed(layers.Conv1D(2, 2)),
    ],
}


@pytest.mark.parametrize("name", STACKS)
def test_layers_match(name, tmp_path):
    model = randomized(keras.Sequential([keras.Input((7, 4)), *STACKS[name]()]))
    for layer in model.layers:
        if isinstance(layer, layers.Normalization):
            layer.finalize_state()
    for form in ("keras", "h5"):
        assert_same(reloaded(model, tmp_path, form), model)


def test_same_average_pooling_does_not_count_the_padding(tmp_path):
    model = functional((5, 1), layers.AveragePooling1D(4, strides=2, padding="same"))
    found = reloaded(model, tmp_path).predict(np.array([[1.0, 2, 3, 4, 5]]))
    assert found.ravel().tolist() == pytest.approx([2, 3.5, 4.5])


OPERATIONS = {
    "arithmetic": lambda x: (1 - 2 * x) / (ops.square(x) + 1) - np.arange(4, dtype="float32"),
    "flips": lambda x: ops.maximum(x, ops.flip(x, (1, 2))) + ops.flip(x, 1),
    "indexing": lambda x: x[..., 1:3, None, -1],
    "reductions": lambda x: ops.mean(x, 1) + ops.max(x, 1) * ops.sum(x, 1) - ops.min(x, -2),
    "moves": lambda x: ops.squeeze(ops.expand_dims(ops.transpose(x, (0, 2, 1)), 1), 1),
    "joins": lambda x: ops.stack(ops.split(ops.reshape(x, (-1, 2, 12)), 3, 2)[::-1], 1),
    "padding": lambda x: ops.pad(x, ((0, 0), (2, 1), (0, 0)), "reflect"),
    "functions": lambda x: ops.gelu(x) + ops.leaky_relu(x, 0.3) + ops.log1p(ops.abs(-x)) ** 3,
    "attention": lambda x: ops.softmax(x @ ops.transpose(x, (0, 2, 1))) @ ops.clip(x, -1, 1),
    "dot": lambda x: layers.Dot((1, 1))([x, layers.Softmax()(x[:, :, 0])]),
}


@pytest.mark.parametrize("name", OPERATIONS)
def test_operations_between_layers_match(name, tmp_path):
    model = functional((6, 4), OPERATIONS[name])
    for form in ("keras", "h5"):
        assert_same(reloaded(model, tmp_path, form), model)


@pytest.mark.parametrize("form", FORMATS)
@pytest.mark.parametrize("frozen", [False, True])
def test_nested_and_shared_layers_match(form, frozen, tmp_path):
    shared = layers.Dense(4, "tanh")
    stack = [layers.Dense(4, trainable=not frozen), layers.BatchNormalization(), shared]
    inner = keras.Sequential([keras.Input((6, 4)), *stack])
    twice = functional((6, 4), lambda x: layers.BatchNormalization()(layers.Dense(4)(inner(x))))
    model = functional((6, 4), lambda x: layers.Dense(2)(twice(shared(twice(shared(x))))))
    assert_same(reloaded(model, tmp_path, form), model)


def test_a_nested_model_can_give_several_outputs_and_the_last(tmp_path):
    fork = functional((4,), lambda x: [layers.Dense(4)(x), layers.Dense(4, "tanh")(x)])
    model = functional((4,), lambda x: fork(fork(x)[1])[0])
    assert_same(reloaded(model, tmp_path), model)


def test_layers_keep_their_keras_names(tmp_path):
    motifs = layers.Conv1D(3, 2, activation="relu", name="motifs")

    def body(x):
        both = layers.Maximum(name="either")([motifs(x), motifs(x[:, ::-1, ::-1])])
        return layers.Dense(2, "softmax", name="input")(layers.Flatten()(both))

    model = functional((6, 4), body)
    loaded = reloaded(model, tmp_path)
    assert loaded.layer_names == ["motifs", "motifs_2", "either", "input_2"]
    x = np.random.default_rng(0).normal(size=(2, 6, 4)).astype("float32")
    for name, strand in (("motifs", x), ("motifs_2", x[:, ::-1, ::-1].copy())):
        np.testing.assert_allclose(loaded.activations(x, name), motifs(strand).detach(), atol=1e-5)


@pytest.mark.parametrize("activation, units", [("softmax", 3), ("sigmoid", 1), ("sigmoid", 2)])
def test_a_mean_of_probabilities_is_not_taken_for_logits(activation, units, tmp_path):
    model = functional(
        (5,), lambda x: layers.Average()([layers.Dense(units, activation)(x) for _ in "ab"])
    )
    loaded = reloaded(model, tmp_path)
    assert loaded.head == activation + "s" * (units == 2)
    assert_same(loaded, model)


@pytest.mark.parametrize("form", ["keras", "h5"])
@pytest.mark.parametrize(
    "units, loss, head",
    [
        (3, "mse", "regression"),
        (3, keras.losses.CategoricalCrossentropy(from_logits=True), "logits"),
        (1, keras.losses.BinaryCrossentropy(from_logits=True), "logit"),
        (3, keras.losses.BinaryCrossentropy(from_logits=True), "regression"),
    ],
)
def test_the_loss_says_what_bare_outputs_mean(form, units, loss, head, tmp_path):
    model = functional((5,), layers.Dense(units))
    model.compile("adam", loss)
    assert reloaded(model, tmp_path, form).head == head


def test_one_output_is_chosen_and_other_inputs_are_fixed(tmp_path):
    dna, extra = keras.Input((6, 4), name="dna"), keras.Input((3,), name="extra")
    joined = layers.Concatenate()([layers.Flatten()(dna), layers.Dense(2, "tanh")(extra)])
    outputs = [layers.LSTM(2, name="memory")(dna), layers.Dense(2, name="label")(joined)]
    model = randomized(keras.Model([dna, extra], outputs))
    with pytest.raises(dimer.DimerError, match=r"'memory', 'label'.*output="):
        reloaded(model, tmp_path)
    with pytest.raises(dimer.DimerError, match=r"'dna', 'extra'.*fixed_inputs="):
        reloaded(model, tmp_path, output="label")
    with pytest.raises(dimer.DimerError, match=r"shape \(2,\).*\(3,\)"):
        reloaded(model, tmp_path, output=1, fixed_inputs={"extra": [1, 2]})
    for form in ("keras", "h5"):
        loaded = reloaded(model, tmp_path, form, output=1, fixed_inputs={"extra": [1, 2, 3]})
        assert_same(loaded, lambda x: model([x, torch.tensor([[1.0, 2, 3]] * len(x))])[1])


def test_an_open_length_needs_input_shape(tmp_path):
    model = functional((None, 4), lambda x: layers.GlobalMaxPooling1D()(layers.Conv1D(2, 3)(x)))
    with pytest.raises(dimer.DimerError, match=r"\(None, 4\).*input_shape="):
        reloaded(model, tmp_path)
    with pytest.raises(dimer.DimerError, match="contradicts"):
        reloaded(model, tmp_path, input_shape=(4, 9))
    assert_same(reloaded(model, tmp_path, input_shape=(9, 4)), model)


def test_a_lambda_is_refused_until_it_is_declared(tmp_path):
    model = functional((4,), lambda x: layers.Dense(2)(layers.Lambda(lambda v: v / 8, name="f")(x)))
    for form in ("keras", "h5"):
        with pytest.raises(dimer.DimerError, match=r"'f' \(Lambda\).*never runs.*custom_layers"):
            reloaded(model, tmp_path, form)
        declared = {"f": ("Rescaling", {"scale": 1 / 8})}
        assert_same(reloaded(model, tmp_path, form, custom_layers=declared), model)


class Dense(layers.Dense):
    """A user's class with the name of Keras's."""


def relu(x):
    return ops.tanh(x)


def test_a_users_code_is_not_taken_for_keras_s_of_the_same_name(tmp_path):
    model = functional((4,), Dense(2, name="mine"))
    with pytest.raises(dimer.DimerError, match=r"'mine'.*does not know the class"):
        reloaded(model, tmp_path)
    assert_same(reloaded(model, tmp_path, custom_layers={"Dense": "Dense"}), model)
    model = functional((4,), layers.Dense(2, relu))
    with pytest.raises(dimer.DimerError, match="does not know its activation"):
        reloaded(model, tmp_path)
    assert_same(reloaded(model, tmp_path, custom_layers={"relu": "tanh"}), model)


@pytest.mark.parametrize(
    "body, message",
    [
        (lambda x: layers.Dropout(0.5, name="it")(x, training=True), "training=True"),
        (lambda x: layers.Dense(2, "sparsemax", name="it")(x), "sparsemax"),
        (lambda x: layers.RandomCrop(2, 2, name="it")(x[..., None]), "RandomCrop"),
        (lambda x: layers.UpSampling2D(interpolation="bilinear", name="it")(x[..., None]), "bilin"),
        (lambda x: layers.Softmax(axis=0, name="it")(x), "mixes the examples"),
    ],
)
def test_what_cannot_be_run_is_refused_by_name(body, message, tmp_path):
    with pytest.raises(dimer.DimerError, match=f"'it'.*{message}"):
        reloaded(functional((6, 4), body), tmp_path)


def test_the_way_round_for_an_unknown_recurrent_layer_works():
    model = functional(
        (6, 4), lambda x: layers.Dense(2, "softmax")(layers.RNN(layers.LSTMCell(3))(x))
    )
    x = np.random.default_rng(0).normal(size=(3, 6, 4)).astype("float32")
    loaded = dimer.from_torch(model, (6, 4))
    np.testing.assert_allclose(loaded.predict(x), model(x).detach(), atol=1e-5)
    assert loaded.head == "softmax"


def test_a_quantized_model_is_refused(tmp_path):
    model = functional((4,), layers.Dense(2, name="it"))
    model.quantize("int8")
    with pytest.raises(dimer.DimerError, match=r"'it'.*int8"):
        reloaded(model, tmp_path)
