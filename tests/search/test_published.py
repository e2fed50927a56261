"""Published sequence models give features in a few lines, which their own framework confirms."""

import json

import numpy as np
import pytest

import dimer
from dimer import genomics

torch = pytest.importorskip("torch")
ersatz = pytest.importorskip("tangermeme.ersatz")


def check(result, network, sequence, most):
    """`network` takes (n, 4, positions) to n numbers, and `sequence` is laid out likewise."""
    row, gate = result.summary.iloc[0], result.gate()
    assert row.status == "verified"
    assert 5 < row.n_gates < most
    kept = torch.tensor(gate if gate.shape == sequence.shape else gate.T) == 1
    reference = torch.tensor(np.array(sequence))[None]
    others = ersatz.dinucleotide_shuffle(reference, n=48, random_state=0)[0]
    with torch.no_grad():
        full, none, some = map(network, (reference, others, torch.where(kept, reference, others)))
    assert row.reference_output == pytest.approx(full.item(), rel=1e-4)
    spare = (some - full + row.epsilon * (full - none)) / (full - none).mean()
    assert spare.mean() > -2 * spare.std() / len(spare) ** 0.5


@pytest.mark.parametrize("task", ["Dense_Dev", "Dense_Hk"])
def test_deepstarr_in_keras(real_data, task, monkeypatch):
    folder = real_data / "sequence_models"
    weights, layers = folder / "deepstarr.model.h5", folder / "deepstarr.model.json"
    model = dimer.load_model(weights, architecture=layers).readout(task)
    enhancers = genomics.read_sequences(folder / "deepstarr.enhancers.fa")
    enhancer = enhancers[[model.predict(enhancers).argmax()]]
    result = dimer.extract(model, enhancer, epsilon=0.1)

    # Keras 3 does not open this architecture as a whole, but it builds each of its layers.
    monkeypatch.setenv("KERAS_BACKEND", "torch")
    keras = pytest.importorskip("keras")
    first, *others = json.loads(layers.read_text())["config"]["layers"]
    made = {first["name"]: (start := keras.Input((249, 4)))}
    for layer in others:
        kind = getattr(keras.layers, layer["class_name"])
        config = {key: value for key, value in layer["config"].items() if "initializer" not in key}
        made[layer["name"]] = kind(**config)(made[layer["inbound_nodes"][0][0][0]])
    original = keras.Model(start, [made["Dense_Dev"], made["Dense_Hk"]])
    original.load_weights(weights)
    check(result, lambda x: original(x.mT)[task == "Dense_Hk"][:, 0], enhancer.X[0].T, 125)


@pytest.mark.parametrize(("output", "where"), [(1, 0), (0, np.s_[:, 450:550])])
def test_bpnet_in_pytorch(real_data, output, where):
    from benchmarks.published import bpnet_module

    module = bpnet_module(real_data)
    model = dimer.from_torch(module, (4, 2114), output=output).readout(where)
    bases = np.random.default_rng(0).integers(4, size=(1, 2114))
    sequence = np.eye(4, dtype=np.float32)[bases].mT.copy()
    peak = genomics.read_sequences(real_data / "formats/G1E_ER4_CTCF_peaks.fasta", length=100)
    sequence[0, :, 1007:1107] = peak.X[0].T
    result = dimer.extract(model, sequence, epsilon=0.2, effort=0.5)

    def network(x):
        values = module(x)[output]
        return values[:, 0] if output else values[:, :, 450:550].sum(dim=(1, 2))

    check(result, network, sequence[0], 300)


def test_xpresso_in_keras(real_data, monkeypatch):
    path = real_data / "models" / "dna_k20_xpresso_two_inputs.h5"
    model = dimer.load_model(path, fixed_inputs={"halflife": 0})
    # A simulated promoter: a CpG island around the start site, which lies at 7,000.
    random = np.random.default_rng(0)
    bases = random.choice(4, (1, 10_500), p=[0.29, 0.21, 0.21, 0.29])
    bases[0, 6800:7300] = random.choice(4, 500, p=[0.15, 0.35, 0.35, 0.15])
    promoter = np.eye(4, dtype=np.float32)[bases]
    result = dimer.extract(model, promoter, epsilon=0.2)

    monkeypatch.setenv("KERAS_BACKEND", "torch")
    original = pytest.importorskip("keras").models.load_model(path, compile=False)
    width = original.inputs[1].shape[1]
    check(result, lambda x: original([x.mT, torch.zeros(len(x), width)])[:, 0], promoter[0].T, 300)
