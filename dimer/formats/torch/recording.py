"""Records a module's operations in one forward pass, for `dimer.network.ending` to read.

They are watched in PyTorch's dispatcher, which TorchScript goes through too. No activation is kept.
"""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch.multiprocessing.reductions import StorageWeakRef
from torch.utils._python_dispatch import TorchDispatchMode

from dimer.formats.torch.copy import items_in, mapped
from dimer.network.ending import RUNNABLE, Operation, Role

_NAMES = {
    Role.SOFTMAX: "softmax safe_softmax",
    Role.LOG_SOFTMAX: "log_softmax",
    Role.SIGMOID: "sigmoid hardsigmoid",
    Role.WEIGHTS: "convolution mm addmm bmm mv addmv",
    Role.CONSTANT: "zeros_like ones_like full_like empty_like new_zeros new_ones new_full",
    Role.RESHAPE: "view unsafe_view reshape_alias squeeze unsqueeze clone alias detach to_copy",
    Role.MOVE: "select slice index index_select flip roll permute transpose t expand repeat cat "
    "stack split split_with_sizes unbind constant_pad_nd mean sum max min amax amin logsumexp "
    "avg_pool2d max_pool2d max_pool2d_with_indices adaptive_avg_pool2d adaptive_max_pool2d",
    Role.ARITHMETIC: "add sub rsub neg mul div maximum minimum logaddexp",
    Role.MONOTONE: "exp log clamp clamp_min clamp_max hardtanh",
    Role.ACTIVATION: "gelu elu leaky_relu softplus hardswish mish prelu_kernel log_sigmoid_forward",
    Role.ELEMENTWISE: "native_batch_norm cudnn_batch_norm native_layer_norm masked_fill nan_to_num",
}
_ROLES = {name: role for role, names in _NAMES.items() for name in names.split()}


@dataclass(frozen=True)
class _Input:
    """Stands in a recorded call for a tensor that depends on the module's input."""

    number: int


class Recording(TorchDispatchMode):
    """Knows the operation that made each tensor which depends on x."""

    def __init__(self, x: torch.Tensor) -> None:
        super().__init__()
        self._examples = len(x)
        # For each block of memory, the operations that made the tensors which view it.
        self._made: dict[StorageWeakRef, dict[Any, Operation]] = {memory_of(x): {}}
        self._handler = self._record
        if "torch._dynamo" in sys.modules:
            # Within a compiled module, PyTorch would compile the recording too.
            self._handler = torch.compiler.disable(self._record)

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        # Otherwise PyTorch imports its compiler, which takes seconds.
        return False

    def operation(self, tensor: torch.Tensor) -> Operation:
        """The operation that gave this tensor its values."""
        unknown = Operation(Role.OTHER, tuple(tensor.shape))
        if not is_dense(tensor):
            return unknown
        return self._made.get(memory_of(tensor), {}).get(_view(tensor), unknown)

    def _varies(self, value: Any) -> bool:
        if not torch.is_tensor(value):
            return False
        return value.requires_grad or not is_dense(value) or memory_of(value) in self._made

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return self._handler(func, args, kwargs or {})

    def _record(self, func: Any, args: Any, kwargs: Any) -> Any:
        name = func.overloadpacket.__name__.strip("_")
        varying = [value for value in items_in(args, kwargs) if self._varies(value)]
        role = self._role(func, name, args, varying)
        if not varying or role is Role.CONSTANT:
            return func(*args, **kwargs)
        inputs = [self.operation(tensor) for tensor in varying]
        call = self._call(func, args, kwargs) if role in RUNNABLE else None
        axes = self._axes(role, name, args)
        result = func(*args, **kwargs)
        for number, y in enumerate(items_in(result)):
            if not torch.is_tensor(y) or not is_dense(y):
                continue
            views = self._made.setdefault(memory_of(y), {})
            if func._schema.is_mutable:
                views.clear()
            # A second output of a normalization holds statistics, and one of a maximum indices.
            if y.is_floating_point() and (number == 0 or role is Role.MOVE):
                shape = tuple(y.shape)
                views[_view(y)] = _operation(role, name, shape, inputs, _runner(call, number), axes)
        return result

    def _role(self, func: Any, name: str, args: Any, varying: list[torch.Tensor]) -> Role:
        role = _ROLES.get(name)
        if role is None and torch.Tag.pointwise in func.tags:
            alone = sum(map(torch.is_tensor, args)) == 1
            return Role.ACTIVATION if alone else Role.ELEMENTWISE
        if role in (Role.RESHAPE, Role.MOVE) and not all(x.is_floating_point() for x in varying):
            return Role.OTHER
        if name == "div" and (self._varies(args[1]) or "mode" in func.__name__):
            return Role.ACTIVATION
        return role or Role.OTHER

    def _axes(self, role: Role, name: str, args: Any) -> tuple[int, ...]:
        if role in (Role.SOFTMAX, Role.LOG_SOFTMAX):
            return (args[1],)
        if role is not Role.WEIGHTS:
            return ()
        if name == "convolution":
            return tuple(range(2, args[0].ndim))
        # A dense layer at each position is a product with a row for each example and position.
        rows, weights = args[-2:]
        if self._varies(weights) or (rows.ndim == 2 and len(rows) == self._examples):
            return ()
        return (rows.ndim - 2,)

    def _call(self, func: Any, args: Any, kwargs: Any) -> Callable[..., Any]:
        """The same call, as a function of arrays in the place of the tensors that vary."""
        places: list[_Input] = []

        def kept(value: Any) -> Any:
            if self._varies(value):
                places.append(_Input(len(places)))
                return places[-1]
            return value.clone() if torch.is_tensor(value) and func._schema.is_mutable else value

        arguments = mapped(kept, (args, kwargs))

        def call(*arrays: np.ndarray) -> Any:
            def given(value: Any) -> Any:
                if isinstance(value, _Input):
                    return torch.from_numpy(np.array(arrays[value.number], float, order="C"))
                if torch.is_tensor(value) and value.is_floating_point():
                    return value.to("cpu", torch.float64, copy=True)
                return value.cpu() if torch.is_tensor(value) else value

            values, options = mapped(given, arguments)
            return func(*values, **options)

        return call


def _runner(call: Any, number: int) -> Callable[..., np.ndarray]:
    return lambda *arrays: items_in(call(*arrays))[number].numpy()


def _operation(
    role: Role,
    name: str,
    shape: tuple[int, ...],
    inputs: list[Operation],
    run: Callable[..., np.ndarray],
    axes: tuple[int, ...],
) -> Operation:
    takes_all = name in ("select", "slice") and np.prod(shape) == np.prod(inputs[0].shape)
    if role is Role.RESHAPE or (role is Role.MOVE and takes_all):
        return Operation(Role.RESHAPE, shape, inputs, lambda x: x.reshape(shape))
    return Operation(role, shape, inputs, run, axes)


def is_dense(tensor: torch.Tensor) -> bool:
    return tensor.layout == torch.strided and not tensor.is_nested


def memory_of(tensor: torch.Tensor) -> StorageWeakRef:
    return StorageWeakRef(tensor.untyped_storage())


def _view(tensor: torch.Tensor) -> tuple[Any, ...]:
    return tensor.storage_offset(), tuple(tensor.shape), tensor.stride()
