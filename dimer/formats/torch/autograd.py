"""Any differentiable PyTorch module as one layer of a graph, with autograd for its gradient."""

import math
import threading
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch.overrides import TorchFunctionMode

from dimer.errors import InputError
from dimer.formats.torch.copy import Copy, Instance
from dimer.formats.torch.recording import Recording
from dimer.network import INPUT, Builder, Graph
from dimer.network.ending import Ending, ending_of, last_computing
from dimer.network.engine.torch_settings import own_settings
from dimer.network.layers.layer import Shape, Step
from dimer.network.layers.rules import EXTERNAL
from dimer.network.layout import squeezed

_SQUASHES = ("softmax", "log_softmax", "sigmoid")
_CHANNELS_FIRST = ("Conv", "Pool", "BatchNorm", "InstanceNorm", "GroupNorm")


@dataclass(frozen=True)
class _Call:
    """A call of a softmax or sigmoid."""

    name: str
    given: Any
    result: Any


class _Squashes(TorchFunctionMode):
    """Notes each softmax and sigmoid, whose input holds the margins that its output rounds away."""

    def __init__(self) -> None:
        super().__init__()
        self.calls: list[_Call] = []

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        name = getattr(func, "__name__", "")
        if name in _SQUASHES and args:
            self.calls.append(_Call(name, args[0], result))
        return result


@dataclass(frozen=True, eq=False)
class Autograd:
    """A module up to its logits, or up to the submodule named `layer`."""

    copy: Copy
    shape: Shape
    # Which call of a softmax or sigmoid gives the output, counted from the last as 1; else 0.
    # A module that fills a cache makes more calls the first time, so the first ones are no guide.
    squashed: int
    ending: Ending
    # What the module gave on random inputs, against which a stated head is checked.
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
        outputs = self.copy.at(np.float64).predict(self.copy.sample(2))
        outputs = outputs.ravel()[:: 1 + math.prod(self.shape) // 8]
        arrays = [_as_array(value) for value in state if torch.is_tensor(value)]
        return [
            self.layer,
            self.copy.output,
            *self.copy.fixed.values(),
            *arrays,
            np.char.mod("%.5g", outputs),
        ]

    def until(self, layer: str) -> "Autograd":
        return replace(self, layer=layer, shape=self.layer_shapes[layer])

    def on(self, device: torch.device) -> Callable[[torch.Tensor], torch.Tensor]:
        """The layer as a function of float32 tensors on a device."""
        return self._function(self.copy.at(np.float32, device))

    def _function(self, instance: Instance) -> Callable[[torch.Tensor], torch.Tensor]:
        lock = threading.Lock()
        seen = []
        if self.layer is not None:
            part = instance.module.get_submodule(self.layer)
            part.register_forward_hook(lambda _, x, y: seen.append(_first(y).clone()))

        def output(x: torch.Tensor) -> torch.Tensor:
            if self.layer is not None:
                instance(x)
                return seen.pop().movedim(1, -1 if self.layer in self.channels_first else 1)
            if not self.squashed:
                return instance(x)
            with _Squashes() as squashes:
                instance(x)
            return squashes.calls[-self.squashed].given

        def function(x: torch.Tensor) -> torch.Tensor:
            # Many modules squeeze away the batch axis of a lone example, or write to their input.
            rows = torch.cat([x, x]) if len(x) == 1 else x.clone()
            with lock:
                y = output(rows)
            return y.to(x.dtype).reshape(len(rows), *self.shape)[: len(x)]

        return function

    def prepare(self, dtype: np.dtype) -> Step:
        instance = self.copy.at(dtype)
        function = self._function(instance)

        def step(x: np.ndarray) -> Any:
            with own_settings(instance.place, gradients=True):
                leaf = instance.tensor(x).requires_grad_()
                try:
                    y = function(leaf)
                except RuntimeError as error:
                    raise InputError(
                        f"The module fails on {dtype} inputs of shape {x.shape} ({error}). dimer "
                        "runs it in float32 and in float64, so it must work in both."
                    ) from error

            def back(g: np.ndarray) -> Any:
                with own_settings(instance.place):
                    pull = instance.tensor(g)
                    (gradient,) = torch.autograd.grad(y, leaf, pull, retain_graph=True)
                return (gradient.cpu().numpy(),)

            return y.numpy(force=True), back

        return step


def _as_array(tensor: torch.Tensor) -> np.ndarray:
    """A weight's exact values, in a dtype and layout that NumPy has."""
    tensor = tensor.dequantize() if tensor.is_quantized else tensor.to_dense()
    if tensor.is_floating_point() and tensor.element_size() < 4:
        tensor = tensor.float()
    return tensor.numpy(force=True)


def _first(output: Any) -> Any:
    """The output proper of a recurrent or attention layer."""
    return output[0] if isinstance(output, tuple) else output


def autograd_graph(copy: Copy) -> Graph:
    """The graph that runs the module. One forward pass shows its layers and its ending."""
    instance = copy.at(copy.dtype)
    calls = _watch_submodules(instance.module)
    with own_settings(instance.place, gradients=True):
        x = instance.tensor(copy.sample(3)).requires_grad_().clone()
        with Recording(x) as recording, _Squashes() as squashes:
            y = instance(x)
        if not y.requires_grad:
            raise InputError(
                "The module's output has no gradient with respect to its input. Remove any "
                "detach(), no_grad or rounding to integers from its forward method."
            )
        shape = tuple(y.shape[1:])
        flat = len(squeezed(shape)) <= 1
        output = recording.operation(y)
        ending = ending_of(output) if flat else Ending(along_positions=True)
    # A final softmax or sigmoid becomes a layer of the graph, so that the logits stay whole.
    squashed = 0
    for number, call in enumerate(reversed(squashes.calls), 1):
        is_last = last_computing(recording.operation(call.result)) is last_computing(output)
        if is_last and call.name == ending.outputs:
            squashed = number
    module = Autograd(
        copy=copy,
        shape=(y[0].numel(),) if flat else shape,
        squashed=squashed,
        ending=ending,
        sample_outputs=y.numpy(force=True).reshape(len(y), -1),
        **_survey(copy, calls),
    )
    build = Builder(copy.input_shape)
    last = build.add(EXTERNAL, INPUT, name=type(copy.module).__name__, module=module)
    if squashed and ending.outputs == "sigmoid":
        last = build.activation(last, "sigmoid")
    elif squashed:
        last = build.softmax(last, log=ending.outputs == "log_softmax")
    return build.graph(build.reshape(last, shape))


def _watch_submodules(module: torch.nn.Module) -> list[tuple[str, Any, Any]]:
    """A list that each call of an innermost submodule joins, with its name and output."""
    calls: list[tuple[str, Any, Any]] = []
    for name, part in module.named_modules():
        leaf = not any(part.children()) or isinstance(part, torch.nn.MultiheadAttention)
        if name and leaf and not isinstance(part, torch.jit.ScriptModule):
            part.register_forward_hook(
                lambda m, x, y, name=name: calls.append((name, m, _first(y)))
            )
    return calls


def _survey(copy: Copy, calls: list[tuple[str, Any, Any]]) -> dict[str, Any]:
    """The submodules that run once, those with channels first, and estimates of the cost."""
    counts = Counter(name for name, _, _ in calls)
    shapes: dict[str, Shape] = {}
    before: Shape = ()
    firsts = []
    first = False
    weights = sum(weight.numel() for weight in copy.module.parameters())
    work = weights
    values = math.prod(copy.input_shape)
    for name, part, y in calls:
        if not torch.is_tensor(y) or y.ndim < 2 or len(y) != 3 or not y.requires_grad:
            continue
        shape = tuple(y.shape[1:])
        own = sum(weight.numel() for weight in part.parameters())
        inherited = first and shape == before and not own
        first = inherited or any(k in type(part).__name__ for k in _CHANNELS_FIRST)
        before = shape
        shape = (*shape[1:], shape[0]) if first else shape
        work += own * (math.prod(shape[:-1]) - 1)
        values += 8 * math.prod(shape)  # Autograd keeps more than the outputs: gates, for one.
        if counts[name] == 1 and (own or shapes):
            shapes[name] = shape
            if first:
                firsts.append(name)
    return {
        "layer_shapes": shapes,
        "channels_first": firsts,
        "weights": weights,
        "work": work,
        "values": values,
    }
