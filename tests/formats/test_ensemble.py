"""An ensemble against its members, run by hand."""

import pickle

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit, logsumexp, softmax
from torch import nn

import dimer
from dimer import DimerError, Model, ensemble, from_torch
from dimer.network import Builder

X = np.eye(4)[np.random.default_rng(0).integers(4, size=(6, 12))]
OTHER_STRAND = X[:, ::-1, ::-1]
# The outputs, the last layer, the classes, and from the module's output to what is averaged.
HEADS = {
    "number": (1, nn.Identity(), None, np.asarray),
    "numbers": (3, nn.Identity(), None, np.asarray),
    "logits": (3, nn.Identity(), list("abc"), lambda y: softmax(y, 1)),
    "softmax": (3, nn.Softmax(1), list("abc"), np.asarray),
    "log_softmax": (3, nn.LogSoftmax(1), None, np.exp),
    "logit": (1, nn.Identity(), ["no", "yes"], expit),
    "sigmoid": (1, nn.Sigmoid(), None, np.asarray),
    "sigmoids": (3, nn.Sigmoid(), list("abc"), np.asarray),
}


def net(seed, outputs=1, last=None):
    torch.manual_seed(seed)
    parts = [nn.Flatten(), nn.Linear(48, 5), nn.Tanh(), nn.Linear(5, outputs)]
    parts[3].weight.data *= 8
    return nn.Sequential(*parts, last or nn.Identity()).double()


def run(module, x):
    return module(torch.tensor(x.copy())).detach().numpy()


def linear(shape, seed=0, outputs=1, **options):
    build = Builder(shape)
    kernel = np.random.default_rng(seed).normal(size=(np.prod(shape), outputs))
    return Model(build.graph(build.dense(build.flatten("input"), kernel)), **options)


def profile(seed):
    build = Builder((12, 4))
    return Model(build.graph(build.conv("input", np.random.default_rng(seed).random((3, 4, 2)))))


@pytest.mark.parametrize("natives", [(True, True), (False, False), (True, False)])
@pytest.mark.parametrize("head", HEADS)
def test_the_mean_over_members_and_strands_and_its_gradient(head, natives):
    outputs, last, classes, averaged = HEADS[head]
    nets = [net(seed, outputs, last) for seed in (0, 1)]
    members = [
        from_torch(m, (12, 4), classes, native=n) for m, n in zip(nets, natives, strict=True)
    ]
    model = pickle.loads(pickle.dumps(ensemble(members, both_strands=True)))
    wanted = np.mean([averaged(run(m, x)) for m in nets for x in (X, OTHER_STRAND)], axis=0)
    np.testing.assert_allclose(model.predict(X), wanted, atol=1e-12)
    assert (model.graph is not None) == all(natives)

    rng = np.random.default_rng(0)
    x = X.reshape(6, -1)
    y, pullback = model.linearize(x)
    step = rng.normal(size=x.shape)
    g = rng.normal(size=y.shape)
    change = (model.forward(x + 1e-6 * step) - model.forward(x - 1e-6 * step)) / 2e-6
    assert (pullback(g) * step).sum() == pytest.approx((change * g).sum(), rel=1e-5)
    on_device, pull = model.on("cpu").linearize(torch.tensor(x).float())
    np.testing.assert_allclose(on_device, y, atol=1e-4)
    np.testing.assert_allclose(pull(torch.tensor(g).float()), pullback(g), atol=1e-4)


@given(st.lists(st.floats(-900, 900), min_size=1, max_size=4))
def test_sure_members_keep_their_margin(logits):
    build = Builder((1,))
    members = [Model(build.graph(build.dense("input", [[z]])), head="logit") for z in logits]
    z = np.array(logits)
    wanted = logsumexp(-np.logaddexp(0, -z)) - logsumexp(-np.logaddexp(0, z))
    assert ensemble(members).logits([[1.0]])[0, 1] == pytest.approx(wanted, abs=1e-9)


def test_profiles_and_named_tasks_keep_every_output(tmp_path):
    members = [profile(0), profile(1)]
    ensemble(members).save(tmp_path / "folds.h5")
    model = dimer.load_model(tmp_path / "folds.h5")
    wanted = np.mean([member.predict(X) for member in members], axis=0)
    assert model.head == "track"
    np.testing.assert_allclose(model.predict(X), wanted)
    window = model.readout(np.s_[4:6, 1])
    np.testing.assert_allclose(window.predict(X)[:, 0], wanted[:, 4:6, 1].sum(1))
    assert window.work < model.work / 4

    tasks = [linear((12, 4), n, 2, head="regression", classes=["dev", "hk"]) for n in (0, 1)]
    of_readouts = ensemble([member.readout("hk") for member in tasks])
    np.testing.assert_allclose(ensemble(tasks).readout("hk").predict(X), of_readouts.predict(X))


@pytest.mark.parametrize("shape", [(4, 12), (4, 1, 12), (1, 12, 4)])
def test_the_bases_may_lie_on_any_axis(shape):
    member = linear(shape)
    both = [x if shape[-1] == 4 else x.swapaxes(1, 2) for x in (X, OTHER_STRAND)]
    wanted = np.mean([member.predict(x) for x in both], axis=0)
    np.testing.assert_allclose(ensemble([member], True).predict(both[0]), wanted)


@given(st.permutations("ACGTN"))
def test_named_bases_may_have_any_order(letters):
    def spelled(text):
        return np.eye(5)[[[letters.index(letter) for letter in text]]]

    member = linear((5, 5), input_axes={"position": range(5), "base": letters})
    wanted = (member.predict(spelled("GGNAC")) + member.predict(spelled("GTNCC"))) / 2
    np.testing.assert_allclose(ensemble([member], True).predict(spelled("GGNAC")), wanted)


def test_members_with_named_axes_are_laid_out_alike():
    first = linear((12, 4), 0, input_axes=["position", "base"])
    second = linear((4, 12), 1, input_axes=["base", "position"])
    wanted = (first.predict(X) + second.predict(X.swapaxes(1, 2))) / 2
    np.testing.assert_allclose(ensemble([first, second]).predict(X), wanted)


def test_each_member_has_its_own_layers_and_weights_in_the_fingerprint():
    members = [from_torch(net(seed), (12, 4), native=False) for seed in range(3)]
    model = ensemble(members[:2], both_strands=True)
    found = model.activations(X, "model1_reverse/2")
    np.testing.assert_allclose(found, run(net(1)[:3], OTHER_STRAND))
    assert model.fingerprint != ensemble(members[::2], both_strands=True).fingerprint
    assert model.work >= 4 * members[0].work


def test_what_trained_members_saw_guards_the_ensemble():
    members = []
    for number, p_value in enumerate([0.001, 0.003]):
        extent = {"low": 0, "high": 1 + number, "faintest": 1}
        metrics = {"signal_p_value": p_value, "input_range": extent}
        members.append(linear((3,), metrics=metrics, seen=np.uint64([number, 7])))
    model = ensemble(members)
    assert model.seen.tolist() == [0, 1, 7]
    assert model.metrics["signal_p_value"] == 0.003
    assert model.metrics["input_range"]["high"] == 2


def counter(word):
    build = Builder((60, 4))
    kernel = dimer.genomics.read_sequences([word]).X[0, :, :, None]
    matches = build.activation(build.conv("input", kernel, [1.0 - len(word)]), "relu")
    return Model(build.graph(build.reduce(matches, "max", [0])))


def test_extract_keeps_each_members_site_on_either_strand():
    text = "TCGTACCGTTCTTATCTGCATGCGTTGACCGTATGCCATTGCACGTCATTCGACTAGCAT"
    model = ensemble([counter("CAGATAAG"), counter("TTGCACGT")], both_strands=True)
    result = dimer.extract(model, dimer.genomics.read_sequences([text]), epsilon=0.1)
    assert result.runs(min_length=3)["sequence"].tolist() == ["CTTATCTG", "TTGCACGT"]


PROTEIN = {"position": range(3), "base": list("ACDEFGHIKLMNPQRSTVWY")}


@pytest.mark.parametrize(
    ("members", "both_strands", "message"),
    [
        ([], False, "got none"),
        (["fold0.h5"], False, "load_model"),
        ([linear((12, 4)), linear((4, 12))], False, "input_axes"),
        ([linear((3,), input_axes={"gene": list(g)}) for g in ("abc", "abd")], False, "Model 1"),
        ([linear((3,)), linear((3,), head="logit")], False, "head: 'regression' and 'sigmoid'"),
        ([linear((3,), outputs=n) for n in (2, 3)], False, "shape"),
        ([linear((3,), outputs=2, classes=list(c)) for c in ("ab", "ba")], False, "classes"),
        ([profile(0)], True, "readout"),
        ([linear((48,))], True, "name its axes"),
        ([linear((4, 4))], True, "name its axes"),
        ([linear((4, 9), input_axes=["track", "offset"])], True, "needs one-hot DNA"),
        ([linear((3, 20), input_axes=PROTEIN)], True, "needs DNA"),
    ],
)
def test_members_that_do_not_fit_are_refused(members, both_strands, message):
    with pytest.raises(DimerError, match=message):
        ensemble(members, both_strands)


@pytest.mark.parametrize("native", [True, False])
@pytest.mark.parametrize("both_strands", [True, False])
def test_the_summary_counts_each_members_weights_once(native, both_strands):
    modules = [
        nn.Sequential(nn.Flatten(), nn.Linear(24, width), nn.ReLU(), nn.Linear(width, 1))
        for width in (3, 5)
    ]
    model = ensemble([from_torch(m, (6, 4), native=native) for m in modules], both_strands)
    count = sum(weight.numel() for module in modules for weight in module.parameters())
    title, _, *rows = repr(model).splitlines()
    assert title == f"Model with {count} weights"
    names = [row.split()[0] for row in rows]
    assert len(set(names)) == len(names) and set(model.layer_names) <= set(names)
