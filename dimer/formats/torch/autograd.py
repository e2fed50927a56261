"""Any differentiable PyTorch module as one layer of a graph, with autograd for its gradient."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from dimer.errors import InputError
from dimer.formats.torch.copy import Copy, Instance
from dimer.formats.torch.survey import Squashes, Survey, output_proper
from dimer.network import INPUT, Builder, Graph
from dimer.network.ending import Ending
from dimer.network.engine.torch_settings import own_settings
from dimer.network.layers.layer import Shape, Step
from dimer.network.layers.rules import EXTERNAL
from dimer.network.layout import squeezed


@dataclass(frozen=True, eq=False)
class Autograd:
    """A module up to its logits, or up to the submodule named `layer`."""

    copy: Copy
    shape: Shape
    # These are as in `Survey`.
    squashed: int
    ending: Ending
    sample_outputs: np.ndarray
    layer_shapes: dict[str, Shape]
    channels_first: list[str]
    weights: int
    work: int
    values: int
    layer: str | None = None

    def fingerprint(self) -> list[Any]:
        """What tells this module from others. Its outputs stand for its code."""
        state = self.copy.module.state_dict().values()
        if self.copy.is_large:
            outputs = self.sample_outputs
        else:
            outputs = self.copy.shared(np.float64).predict(self.copy.sample(2))
        # Only the digits that no machine rounds differently count.
        digits = "%.5g" if outputs.dtype == np.float64 else "%.2g"
        return [
            self.layer,
            self.copy.output,
            *([self.copy.feeder.vocabulary] if self.copy.feeder else []),
            *self.copy.fixed.values(),
            *[_as_array(value) for value in state if torch.is_tensor(value)],
            np.char.mod(digits, outputs.ravel()[:: 1 + math.prod(self.shape) // 8]),
        ]

    def until(self, layer: str) -> "Autograd":
        return replace(self, layer=layer, shape=self.layer_shapes[layer])

    def on(self, device: torch.device) -> Callable[[torch.Tensor], torch.Tensor]:
        """The layer as a function of float32 tensors on a device."""
        return self._function(self.copy.shared(np.float32, device))

    def _function(self, instance: Instance) -> Callable[[torch.Tensor], torch.Tensor]:
        def function(x: torch.Tensor) -> torch.Tensor:
            rows = instance.batch(x)
            with instance.lock:
                y = self._output(instance, rows)
            return y.to(x.dtype).reshape(len(rows), *self.shape)[: len(x)]

        return function

    def _output(self, instance: Instance, x: torch.Tensor) -> torch.Tensor:
        seen = []
        if self.layer is not None:
            part = instance.module.get_submodule(self.layer)
            with part.register_forward_hook(lambda _, x, y: seen.append(output_proper(y).clone())):
                instance(x)
            if self.layer in self.channels_first:
                return seen[-1].reshape(len(x), self.shape[-1], -1).mT
            return seen[-1]
        if not self.squashed:
            return instance(x)
        with Squashes(lambda name, given, result: seen.append(given)):
            instance(x)
        return seen[-self.squashed]

    def prepare(self, dtype: np.dtype) -> Step:
        instance = self.copy.shared(dtype)
        function = self._function(instance)

        def step(x: np.ndarray) -> Any:
            with own_settings(instance.place, gradients=True):
                leaf = instance.tensor(x).requires_grad_()
                try:
                    y = function(leaf)
                except RuntimeError as error:
                    raise InputError(
                        f"The module fails on {instance.dtype} inputs of shape {x.shape} "
                        f"({error}). dimer runs a small module in float32 and in float64, so it "
                        "must work in both."
                    ) from error

            def back(g: np.ndarray) -> Any:
                with own_settings(instance.place):
                    pull = instance.tensor(g)
                    (gradient,) = torch.autograd.grad(y, leaf, pull, retain_graph=True)
                return (gradient.cpu().numpy().astype(dtype, copy=False),)

            return y.numpy(force=True).astype(dtype, copy=False), back

        return step


def _as_array(tensor: torch.Tensor) -> np.ndarray:
    """A weight's exact values, in a dtype and layout that NumPy has."""
    tensor = tensor.dequantize() if tensor.is_quantized else tensor.to_dense()
    if tensor.is_floating_point() and tensor.element_size() < 4:
        tensor = tensor.float()
    return tensor.numpy(force=True)


def autograd_graph(copy: Copy, survey: Survey) -> Graph:
    """The graph that runs the module."""
    if not survey.has_gradient:
        raise InputError(
            "The module's output has no gradient with respect to its input. Remove any "
            "detach(), no_grad or rounding to integers from its forward method."
        )
    is_flat = len(squeezed(survey.shape)) <= 1
    module = Autograd(
        copy=copy,
        shape=(math.prod(survey.shape),) if is_flat else survey.shape,
        squashed=survey.squashed,
        ending=survey.ending,
        sample_outputs=survey.outputs,
        layer_shapes=survey.layers.shapes,
        channels_first=survey.layers.channels_first,
        weights=copy.weights,
        work=survey.layers.work,
        values=survey.values,
    )
    build = Builder(copy.input_shape)
    last = build.add(EXTERNAL, INPUT, name=type(copy.module).__name__, module=module)
    # A final softmax or sigmoid becomes a layer of the graph, so that the logits stay whole.
    if survey.squashed and survey.ending.outputs == "sigmoid":
        last = build.activation(last, "sigmoid")
    elif survey.squashed:
        last = build.softmax(last, log=survey.ending.outputs == "log_softmax")
    return build.graph(build.reshape(last, survey.shape))
