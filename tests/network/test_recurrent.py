"""A recurrent layer and attention through the whole library, on nets solved on paper."""

import numpy as np
import pytest

import dimer
from dimer.network import Builder

SEQUENCE = "TCGTACCGTTAGCATGCAGATAAGCTTGACCGTATGCCAT"


def remembering(build, x):
    """An LSTM whose gates are always open, so its cell adds up the tanh of its inputs."""
    kernel = np.reshape([0, 0, 0, 1], (4, 1, 1))
    weights = {"kernel": kernel, "recurrent_kernel": 0 * kernel, "bias": 3 - 3 * kernel[:, 0]}
    x = build.add("recurrent", x, weights, cell="lstm", gate="hard_sigmoid", name="it")
    return build.take(x, 0, [build.shape(x)[0] - 1])


def attending(build, x):
    """The mean of the inputs, weighted by their own softmax."""
    weights = build.softmax(build.permute(build.affine(x, 10.0), [1, 0]))
    return build.add("matmul", [weights, x], name="it")


def word_finder(pooling):
    word = dimer.genomics.read_sequences(["GATAAG"]).X[0]
    build = Builder((40, 4))
    matches = build.activation(build.conv("input", word[..., None], [-5.0]), "relu")
    x = build.dense(build.flatten(pooling(build, matches)), [[10.0]])
    return dimer.Model(build.graph(x))


def test_open_gates_add_up_the_inputs():
    build = Builder((3, 1))
    model = dimer.Model(build.graph(build.flatten(remembering(build, "input"))))
    x = np.array([[[0.1], [-0.5], [0.9]]])
    np.testing.assert_allclose(model.predict(x), [[np.tanh(np.tanh(x).sum())]])


@pytest.mark.parametrize("pooling", [remembering, attending])
@pytest.mark.parametrize("options", [{}, {"device": "cpu"}, {"baseline": "zero"}])
def test_a_saved_model_gives_the_word_that_it_looks_for(pooling, options, tmp_path):
    word_finder(pooling).save(tmp_path / "model.h5")
    model = dimer.load_model(tmp_path / "model.h5")
    assert model.fingerprint == word_finder(pooling).fingerprint
    dna = dimer.genomics.read_sequences([SEQUENCE])
    result = dimer.extract(model, dna, epsilon=0.01, progress=False, **options)
    assert result.runs()["sequence"].tolist() == ["GATAAG"]


def test_worker_processes_find_the_same_features():
    dna = dimer.genomics.read_sequences([SEQUENCE, SEQUENCE[5:] + SEQUENCE[:5]])
    result = dimer.extract(word_finder(remembering), dna, epsilon=0.01, n_jobs=2, progress=False)
    assert result.runs()["sequence"].tolist() == ["GATAAG"] * 2


@pytest.mark.parametrize("pooling, kind", [(remembering, "recurrent"), (attending, "softmax")])
def test_the_proofs_refuse_them_by_name(pooling, kind):
    model = word_finder(pooling)
    dna = dimer.genomics.read_sequences([SEQUENCE])
    options = {"epsilon": 0.1, "baseline": "zero", "progress": False}
    with pytest.raises(dimer.DimerError, match=rf"layer '.*' \({kind}\)"):
        dimer.extract(model, dna, method="layerwise", **options)
    result = dimer.extract(model, dna, **options)
    with pytest.raises(dimer.DimerError, match=rf"layer '.*' \({kind}\)"):
        dimer.certify(model, result)


@pytest.mark.parametrize(
    "change, message",
    [
        ({"cell": "mgu"}, "its cell 'mgu' is none of"),
        ({"cell": "gru"}, r"kernel has the shape \(4, 2, 3\), not \(3, 2, 3\)"),
        ({"state": "gate"}, "its state 'gate'"),
        ({"gate": {"function": "sigmoid", "slope": 2}}, "its gate takes only"),
    ],
)
def test_a_faulty_recurrent_layer_is_refused(change, message):
    weights = {"kernel": np.ones((4, 2, 3)), "recurrent_kernel": np.ones((4, 3, 3))}
    with pytest.raises(dimer.DimerError, match=message):
        Builder((5, 2)).add("recurrent", "input", weights, **{"cell": "lstm", **change})
