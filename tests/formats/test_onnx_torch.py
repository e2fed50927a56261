"""What PyTorch's two exporters write, against PyTorch's own outputs and gradients."""

import pytest
import torch
from torch import nn
from torch.nn import functional

import dimer
from tests.formats.compare import assert_same
from tests.formats.torch_models import ACTIVATIONS, Function, export, random_module

pytestmark = pytest.mark.filterwarnings(
    "ignore::DeprecationWarning", "ignore::UserWarning:torch", "ignore::FutureWarning"
)


@pytest.mark.parametrize("seed", range(20))
def test_random_architectures_match(seed, tmp_path):
    module, shape = random_module(seed)
    options = {"dynamo": True} if seed < 2 else {"opset_version": (20, 17, 13)[seed % 3]}
    path = export(
        module, shape, tmp_path / "model.onnx", batch=(None, 1, None, 5)[seed % 4], **options
    )
    assert_same(dimer.load_model(path), module, seed=seed)


def _attention(x, norm, query):
    x = norm(x.transpose(1, 2))
    return (query(x) @ x.transpose(1, 2) / 2).softmax(-1) @ x


def cases():
    """Modules for inputs of shape (4, 9)."""
    torch.manual_seed(0)
    return [
        *(activation() for activation in ACTIVATIONS),
        Function(lambda x, f: torch.maximum(f(x), f(x.flip(1, 2))), nn.Conv1d(4, 2, 3)),
        Function(lambda x: x[:, 1, 2:8:2] - x[:, -1, :3].exp() * x[:, [0, 2]].amax(1)[:, 6:]),
        Function(lambda x: torch.cat(x.chunk(2, 2)[::-1], 2) + torch.stack(x.unbind(1)[::-1], 1)),
        Function(lambda x: x.unsqueeze(1).permute(0, 3, 1, 2).squeeze(2).repeat(1, 2, 1)),
        Function(lambda x: x.sum(2, keepdim=True).expand(-1, -1, 3).clamp(min=-1).pow(2)),
        Function(lambda x: functional.pad(functional.pad(x, (2, -1), value=3), (1, 2), "reflect")),
        Function(lambda x: functional.normalize(x, dim=1) / (1 + x.abs()).sqrt().log1p()),
        Function(lambda x: torch.cat([x, torch.ones(x.size(0), 1, 9)], 1)),
        Function(lambda x, f: f(x.view(-1, 36)).squeeze(1), nn.Linear(36, 1)),
        Function(lambda x, f: f(x.view(-1, 9)).relu().view(-1, 4, 2), nn.Linear(9, 2)),
        Function(_attention, nn.LayerNorm(4), nn.Linear(4, 4)),
        nn.Sequential(nn.Upsample(scale_factor=2), nn.AdaptiveMaxPool1d(1)),
        nn.utils.parametrizations.weight_norm(nn.Conv1d(4, 2, 3)),
    ]


@pytest.mark.parametrize("dynamo, batch", [(False, None), (False, 1), (True, None)])
def test_operations_match(dynamo, batch, tmp_path):
    def side_by_side(x, *parts):
        return torch.cat([part(x).reshape(x.size(0), -1) for part in parts], 1)

    module = Function(side_by_side, *cases())
    path = export(module, (4, 9), tmp_path / "model.onnx", dynamo=dynamo, batch=batch)
    assert_same(dimer.load_model(path), module)


@pytest.mark.parametrize("opset", [9, 11])
def test_old_opsets_match(opset, tmp_path):
    stack = [
        nn.ConstantPad1d(1, 2.0),
        nn.Conv1d(4, 3, 2),
        nn.Hardtanh(),
        nn.AvgPool1d(2, padding=1),
    ]
    tail = Function(lambda x, f: f(x[:, :2].view(x.size(0), -1)).log_softmax(1), nn.Linear(12, 3))
    module = nn.Sequential(*stack, tail)
    options = {"opset_version": opset, "keep_initializers_as_inputs": True}
    loaded = dimer.load_model(export(module, (4, 9), tmp_path / "model.onnx", **options))
    assert loaded.head == "log_softmax"
    assert_same(loaded, module)


@pytest.mark.parametrize(
    "module, message",
    [
        (Function(lambda x: x - x.mean(0)), r"ReduceMean.*mixes the examples"),
        (Function(lambda x: x / x.size(0)), "number of examples"),
        (Function(lambda x: x.reshape(-1, 9)), "reshaped.*mixes the examples"),
        (Function(lambda x: torch.where(x > 20, x, -x)), "Where"),
        (Function(torch.sin), "does not know the operator 'Sin'"),
    ],
)
def test_what_cannot_be_run_is_refused(module, message, tmp_path):
    with pytest.raises(dimer.DimerError, match=message):
        dimer.load_model(export(module, (4, 9), tmp_path / "model.onnx"))
