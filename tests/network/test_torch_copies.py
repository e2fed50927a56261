"""A model computes what its module does, whatever the module holds and the caller has set."""

import copy
from contextlib import contextmanager

import numpy as np
import pytest
import torch
from torch import nn

from dimer import DimerError, from_torch
from dimer.network.engine.torch_settings import own_settings
from tests.network.test_torch import Custom

X = torch.randn((3, 4), generator=torch.Generator().manual_seed(0))
CPU = torch.device("cpu")


def assert_gives(model, wanted):
    for dtype in (np.float64, np.float32, np.float64):
        found = model.predict(X.numpy().astype(dtype))
        np.testing.assert_allclose(found, wanted.detach(), atol=1e-5)
    assert model.fingerprint


def holding(how, value, forward):
    net = Custom(forward)
    if how == "buffer":
        net.register_buffer("held", value)
    else:
        net.held = nn.Parameter(value) if how == "parameter" else value
    return net


@pytest.mark.parametrize("how", ["buffer", "parameter", "attribute"])
def test_complex_tensors_stay_complex(how):
    def forward(s, x):
        spectrum = torch.fft.fft(x) @ s.held.conj() + x.to(torch.complex64) * s.held[0]
        return spectrum.imag

    net = holding(how, torch.randn(4, 4, dtype=torch.complex64), forward)
    assert_gives(from_torch(net, (4,)), net(X))


@pytest.mark.parametrize(
    ("value", "forward"),
    [
        (torch.tensor(1e9 + 0.5, dtype=float), lambda s, x: (x.double() + s.held).sin().float()),
        (torch.tensor(2**40 + 1), lambda s, x: x * (s.held % 2)),
        (torch.ones(4).view(torch.int32), lambda s, x: x * s.held.view(torch.float32)),
        (torch.eye(4).flip(0).to_sparse(), lambda s, x: torch.sparse.mm(s.held, x.T).T),
        (torch.full((4,), 0.3).bfloat16(), lambda s, x: x * s.held.float()),
    ],
    ids=["float64", "int64", "bits", "sparse", "bfloat16"],
)
def test_no_cast_changes_what_a_module_holds(value, forward):
    net = holding("buffer", value, forward)
    net.weight = nn.Parameter(torch.ones(1))
    assert_gives(from_torch(net, (4,)), net(X))


def in_an_attribute(s, x):
    if s.table is None:
        s.table = torch.arange(16.0).view(4, 4).sigmoid().to(x)
    return (x.sin() @ s.table).softmax(1)


def in_a_dict(s, x):
    if 4 not in s.tables:
        s.tables[4] = [s.mix.weight * 2]
    return x @ s.tables[4][0]


def in_a_buffer(s, x):
    if not hasattr(s, "late"):
        s.register_buffer("late", torch.eye(4, dtype=x.dtype).flip(0))
    return x @ s.late


@pytest.mark.parametrize("native", [None, False])
@pytest.mark.parametrize("used", [None, torch.enable_grad, torch.inference_mode])
@pytest.mark.parametrize("forward", [in_an_attribute, in_a_dict, in_a_buffer])
def test_a_module_may_fill_a_cache(forward, used, native):
    net = Custom(forward, table=None, tables={}, mix=nn.Linear(4, 4))
    wanted = copy.deepcopy(net)(X)
    if used:
        with used():
            net(X)
    model = from_torch(net, (4,), native=native)
    assert_gives(model, wanted)
    assert np.isfinite(model.linearize(X.numpy())[1](np.ones((3, 4)))).all()


@pytest.mark.parametrize("first", [lambda x: torch.randn(4), lambda x: x.detach().mean(0)])
def test_a_module_that_its_first_call_would_change_is_refused(first):
    def forward(s, x):
        s.shift = first(x) if s.shift is None else s.shift
        return x - s.shift

    net = Custom(forward, shift=None)
    with pytest.raises(DimerError, match="Call it once on your own data"):
        from_torch(net, (4,))
    wanted = net(X)
    assert_gives(from_torch(net, (4,)), wanted)


def test_a_module_opens_in_three_calls_of_its_own_precision():
    seen = []

    def forward(s, x):
        seen.append(s.out.weight.detach().numpy().dtype)
        return s.out(x).softmax(1)

    from_torch(Custom(forward, out=nn.Linear(4, 2)), (4,), head="softmax", native=False)
    assert seen == [np.float32] * 3


@contextmanager
def default_dtype(dtype):
    torch.set_default_dtype(dtype)
    try:
        yield
        assert torch.get_default_dtype() == dtype
    finally:
        torch.set_default_dtype(torch.float32)


@contextmanager
def rounded_products():
    torch.set_float32_matmul_precision("medium")
    try:
        yield
        assert torch.get_float32_matmul_precision() == "medium"
    finally:
        torch.set_float32_matmul_precision("highest")


SETTINGS = {
    "autocast": lambda: torch.autocast("cpu", torch.bfloat16),
    "float64": lambda: default_dtype(torch.float64),
    "float16": lambda: default_dtype(torch.float16),
    "rounded products": rounded_products,
    "no_grad": torch.no_grad,
    "inference_mode": torch.inference_mode,
}


@pytest.mark.parametrize("native", [True, False])
@pytest.mark.parametrize("name", SETTINGS)
def test_the_callers_settings_change_no_bit(name, native):
    net = Custom(lambda s, x: s.out(x * torch.linspace(0.1, 1, 4)).tanh(), out=nn.Linear(4, 4))

    def results():
        model = from_torch(net, (4,), native=native)
        y, pullback = model.linearize(X.numpy())
        on_device, pull = model.on("cpu").linearize(X)
        return [y, pullback(y), on_device, pull(on_device), model.on("cpu").forward(X)]

    wanted = results()
    with SETTINGS[name]():
        found = results()
    for a, b in zip(found, wanted, strict=True):
        np.testing.assert_array_equal(a, b, strict=True)


def test_tf32_is_off_until_the_last_call_ends():
    backends = torch.backends
    with rounded_products():
        with own_settings(CPU):
            with own_settings(CPU):
                pass
            assert not backends.cudnn.allow_tf32 and not backends.cuda.matmul.allow_tf32
        assert backends.cudnn.allow_tf32 and backends.cuda.matmul.allow_tf32


@pytest.mark.skipif(not hasattr(torch.backends, "fp32_precision"), reason="needs PyTorch 2.9")
def test_tf32_is_off_under_the_newer_switches_too():
    matmul = torch.backends.cuda.matmul
    before = matmul.fp32_precision
    matmul.fp32_precision = "tf32"
    try:
        with own_settings(CPU):
            assert matmul.fp32_precision == "ieee"
            assert torch.backends.cudnn.conv.fp32_precision != "tf32"
        assert matmul.fp32_precision == "tf32"
    finally:
        matmul.fp32_precision = before
