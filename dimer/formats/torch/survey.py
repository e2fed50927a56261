"""What one watched pass shows of a module: its output's meaning, its layers and its memory."""

import math
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.overrides import TorchFunctionMode

from dimer.formats.torch.copy import LONG_INPUT, Instance
from dimer.formats.torch.recording import Recording, is_dense, memory_of
from dimer.network.ending import Ending, Operation, ending_of, last_computing
from dimer.network.engine.torch_settings import own_settings
from dimer.network.layers.layer import Shape
from dimer.network.layout import squeezed

_SQUASHES = ("softmax", "log_softmax", "sigmoid")
_CHANNELS_FIRST = ("Conv", "Pool", "BatchNorm", "InstanceNorm", "GroupNorm")
# A long input fills the processor alone, and a search holds many arrays of its size for each row.
_VALUES_PER_LONG_INPUT = 32


class Layers(NamedTuple):
    """The submodules that run once, and an estimate of one example's multiply-adds."""

    shapes: dict[str, Shape]  # with the channels last
    channels_first: list[str]
    work: int


@dataclass(frozen=True)
class Survey:
    """A module's first pass.

    Attributes
    ----------
    inputs, outputs : array
        The random inputs, and their flat outputs.
    shape : tuple of int
        That of one example's output.
    squashed : int
        Which call of a softmax or sigmoid gives the output, counted from the last as 1; else 0.
        A module that fills a cache makes more calls the first time, so the first are no guide.
    values : int
        The floats that one example needs for its gradient.
    """

    inputs: np.ndarray
    outputs: np.ndarray
    shape: Shape
    has_gradient: bool
    ending: Ending
    squashed: int
    layers: Layers
    values: int


class Squashes(TorchFunctionMode):
    """Reports each softmax and sigmoid, whose input holds margins that its output rounds away."""

    def __init__(self, report: Callable[[str, torch.Tensor, torch.Tensor], None]) -> None:
        super().__init__()
        self._report = report

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        name = getattr(func, "__name__", "")
        if name in _SQUASHES and args:
            self._report(name, args[0], result)
        return result


class _Call(NamedTuple):
    """A call of an innermost submodule."""

    name: str
    part: torch.nn.Module
    # Of one example's output; None unless that depends on the input.
    shape: Shape | None


class _Tape:
    """Measures the tensors that autograd saves, other than weights. A large module's are let go."""

    def __init__(self, instance: Instance) -> None:
        self.bytes = 0
        self._keeps = not instance.source.is_large
        held = [*instance.module.parameters(), *instance.module.buffers()]
        self._counted = {memory_of(tensor) for tensor in held if is_dense(tensor)}

    def save(self, tensor: torch.Tensor) -> torch.Tensor | None:
        if is_dense(tensor) and memory_of(tensor) not in self._counted:
            self._counted.add(memory_of(tensor))
            self.bytes += tensor.untyped_storage().nbytes()
        return tensor.detach() if self._keeps else None


def output_proper(output: Any) -> Any:
    """The output of a recurrent or attention layer, without its state or weights."""
    return output[0] if isinstance(output, tuple) else output


def survey_of(instance: Instance, inputs: np.ndarray) -> Survey:
    """Run the module once, on two or more inputs, and watch it."""
    count = len(inputs)
    calls: list[_Call] = []
    squashes: list[tuple[str, Operation]] = []

    def note_call(name: str, part: torch.nn.Module, _: Any, output: Any) -> None:
        y = output_proper(output)
        varies = torch.is_tensor(y) and y.ndim > 1 and len(y) == count and y.requires_grad
        calls.append(_Call(name, part, tuple(y.shape[1:]) if varies else None))

    def note_squash(name: str, _: torch.Tensor, result: torch.Tensor) -> None:
        squashes.append((name, recording.operation(result)))

    with own_settings(instance.place, gradients=True):
        x = instance.tensor(inputs).requires_grad_().clone()
        tape = _Tape(instance)
        with ExitStack() as watchers:
            for name, part in _innermost(instance.module):
                watchers.enter_context(part.register_forward_hook(partial(note_call, name)))
            watchers.enter_context(torch.autograd.graph.saved_tensors_hooks(tape.save, lambda t: t))
            recording = watchers.enter_context(Recording(x))
            watchers.enter_context(Squashes(note_squash))
            y = instance(x)
        shape = tuple(y.shape[1:])
        output = recording.operation(y)
        ending = ending_of(output) if len(squeezed(shape)) <= 1 else Ending(along_positions=True)

    squashed = 0
    for number, (name, operation) in enumerate(reversed(squashes), 1):
        if name == ending.outputs and last_computing(operation) is last_computing(output):
            squashed = number
    size = inputs[0].size
    # The walk back takes about as much again as was saved.
    values = size + y[0].numel() + 2 * tape.bytes // (count * instance.dtype.itemsize)
    return Survey(
        inputs=inputs,
        outputs=y.numpy(force=True).reshape(count, -1),
        shape=shape,
        has_gradient=y.requires_grad,
        ending=ending,
        squashed=squashed,
        layers=_layers_of(calls, instance.source.weights),
        values=max(values, _VALUES_PER_LONG_INPUT * size) if size >= LONG_INPUT else values,
    )


def _innermost(module: torch.nn.Module) -> list[tuple[str, torch.nn.Module]]:
    """The submodules that count as layers, with their names."""
    found = []
    for name, part in module.named_modules():
        is_leaf = not any(part.children()) or isinstance(part, torch.nn.MultiheadAttention)
        if name and is_leaf and not isinstance(part, torch.jit.ScriptModule):
            found.append((name, part))
    return found


def _layers_of(calls: list[_Call], weights: int) -> Layers:
    counts = Counter(call.name for call in calls)
    shapes: dict[str, Shape] = {}
    channels_first = []
    work = weights
    previous_shape: Shape = ()
    is_first = False
    for name, part, shape in calls:
        if shape is None:
            continue
        own = sum(weight.numel() for weight in part.parameters())
        # An activation has the layout of the layer before it.
        inherits = is_first and shape == previous_shape and not own
        is_first = inherits or any(kind in type(part).__name__ for kind in _CHANNELS_FIRST)
        previous_shape = shape
        if is_first:
            shape = (*shape[1:], shape[0])
        work += own * (math.prod(shape[:-1]) - 1)
        if counts[name] == 1 and (own or shapes):
            shapes[name] = shape
            if is_first:
                channels_first.append(name)
    return Layers(shapes, channels_first, work)
