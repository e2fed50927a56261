"""A native model as a PyTorch module, for the peers that hook into one."""

from collections.abc import Callable

import torch
from torch import nn

from dimer.network import INPUT, Graph, Layer, Model
from dimer.network.engine.device import function_of, pad
from dimer.network.engine.prune import prune

_ACTIVATIONS = {"relu": nn.ReLU, "sigmoid": nn.Sigmoid, "tanh": nn.Tanh}


def torch_twin(model: Model) -> nn.Module:
    """A float32 module from flat rows (n, inputs) to the model's logits.

    Each activation and max pooling is a module of its own, as DeepLIFT's hooks need.
    """
    assert model.logit_graph is not None
    return _Twin(prune(model.logit_graph)).eval()


class _Twin(nn.Module):
    def __init__(self, graph: Graph) -> None:
        super().__init__()
        self.graph, self.steps = graph, [_step(layer, graph) for layer in graph.layers]
        self.parts = nn.ModuleList(step for step in self.steps if isinstance(step, nn.Module))
        # The peers read a module's device and dtype from its first parameter.
        self.anchor = nn.Parameter(torch.zeros(1), requires_grad=False)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        values = {INPUT: x.reshape(-1, *self.graph.input_shape)}
        for layer, step in zip(self.graph.layers, self.steps, strict=True):
            values[layer.name] = step(*[values[name] for name in layer.inputs])
        return values[self.graph.output]


def _step(layer: Layer, graph: Graph) -> Callable[..., torch.Tensor]:
    if layer.kind == "activation":
        assert not layer.config.get("slope") and not layer.config.get("cap")
        return _ACTIVATIONS[layer.config["function"]]()
    if layer.kind == "max_pool":
        return _MaxPool(**layer.config)
    return function_of(layer, graph.input_shapes(layer), torch.device("cpu"))


class _MaxPool(nn.Module):
    def __init__(self, window: tuple, strides: tuple, padding: tuple, dilation: tuple) -> None:
        super().__init__()
        self.widths = [*padding, (0, 0)]
        self.inner = getattr(nn, f"MaxPool{len(window)}d")(window, strides, 0, dilation)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.inner(pad(x, self.widths, -torch.inf).movedim(-1, 1)).movedim(1, -1)
