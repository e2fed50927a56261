"""Other people's trained models, against the outputs that their frameworks gave."""

import numpy as np
import pytest

import dimer

WITH_JSON = [
    "dna_k03_dragonn.h5",
    "dna_k12_th_deeplift.h5",
    "dna_k21_deeplift.h5",
    "dna_k21_kipoi_tal1.hdf5",
    "mnist_k10_th_same.h5",
]
WHOLE = [
    "mnist_k12_tf_allconv.h5",
    "mnist_k20_theano_chfirst.h5",
    "mnist_k21_allconv.h5",
    "mnist_k21_chfirst_misnamed.weights.h5",
    "mnist_k22_chfirst_flatten.h5",
    "mnist_k22_lstm.h5",
    "mnist_k22_mlp_noshape.h5",
    "mnist_k3_cnn.keras",
    "mnist_k3_mlp_logits.h5",
    "mnist_k3_nested_augment.keras",
    "mnist_tf1_zeropad.h5",
    "mnist_tf210_residual_tfop.h5",
    "mnist_tf213_mlp_sigmoid.keras",
    "mnist_tf28_bn_depthwise.h5",
    "signal_k21_coda.h5",
    "onnx_dianna_binary.onnx",
    "onnx_vnncomp_256x2.onnx",
]


@pytest.fixture
def models(real_data):
    return real_data / "models"


def check(path, **options):
    stored = np.load(next(path.parent.glob(path.name.partition(".")[0] + ".*.npz")))
    model = dimer.load_model(path, **options)
    np.testing.assert_allclose(model.predict(stored["x"]), stored["y"], atol=1e-4, rtol=0)
    return model


@pytest.mark.parametrize("name", WHOLE)
def test_a_whole_model_gives_its_stored_outputs(models, name):
    check(models / name)


@pytest.mark.parametrize("name", WITH_JSON)
def test_weights_with_their_json_give_the_stored_outputs(models, name):
    check(models / name, architecture=(models / name).with_suffix(".json"))


def test_bare_weights_take_their_architecture_from_another_model(models):
    path = models / "mnist_k3_mlp_bare.weights.h5"
    with pytest.raises(dimer.DimerError, match="architecture="):
        dimer.load_model(path)
    assert check(path, architecture=models / "mnist_k3_mlp_logits.h5").head == "logits"


def test_a_custom_layer_is_refused_until_it_is_declared(models):
    path = models / "dna_k21_mmsplice_acceptor_custom.h5"
    with pytest.raises(dimer.DimerError, match=r"'convSpliceSite'.*custom_layers=\{'ConvDNA'"):
        dimer.load_model(path)
    check(path, custom_layers={"ConvDNA": "Conv1D"})


def test_a_second_input_is_refused_until_it_is_fixed(models):
    path = models / "dna_k20_xpresso_two_inputs.h5"
    with pytest.raises(dimer.DimerError, match=r"'halflife'.*fixed_inputs="):
        dimer.load_model(path)
    assert check(path, fixed_inputs={"halflife": 0}).head == "regression"


@pytest.mark.parametrize("name", ["mnist_k22_mlp_noshape.h5", "onnx_vnncomp_256x2.onnx"])
def test_a_loaded_model_confirms_the_features_extracted_from_it(real_data, models, name):
    model = dimer.load_model(models / name)
    digits = dimer.datasets.mnist([0, 3], path=real_data / "mnist", split="test")
    result = dimer.extract(model, digits, epsilon=0.1, progress=False)
    assert set(result.summary["status"]) <= {"verified", "optimal"}
    features = np.stack([result.array(label, 0.1) for label in (0, 3)])
    assert model.classify(features).tolist() == [0, 3]
