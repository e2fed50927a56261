"""Converts a PyTorch module by watching the calls of one forward pass."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import torch
from torch.overrides import TorchFunctionMode
from torch.utils.weak import WeakIdKeyDictionary

from dimer.formats.importer import Importer
from dimer.formats.probes import probes
from dimer.formats.torch.copy import Copy, Instance, items_in, mapped
from dimer.formats.torch.ops import OPERATIONS, RESHAPES
from dimer.formats.torch.survey import Survey
from dimer.formats.torch.trial import same
from dimer.network import INPUT, Graph
from dimer.network.engine.program import Program
from dimer.network.engine.torch_settings import own_settings

# Calls whose result does not depend on the values of their arguments.
_INQUIRIES = (
    *("__get__", "__len__", "size", "dim", "numel", "is_floating_point", "is_contiguous"),
    *("zeros_like", "ones_like", "full_like", "new_zeros", "new_ones", "new_full", "new_tensor"),
)


class NotConvertible(Exception):
    """The module does something that no native layer does."""


@dataclass
class _Refused:
    """Stands for a tensor that no layer gives. That matters only if the output depends on it."""

    reason: str


class _Trace(TorchFunctionMode):
    """Adds a layer for each call on a tensor that depends on the input."""

    def __init__(self, x: torch.Tensor) -> None:
        super().__init__()
        self.build = Importer(tuple(x.shape[1:]), batch=len(x))
        # Each tensor's version and layer, for as long as the module itself holds the tensor.
        self.known: Any = WeakIdKeyDictionary({x: (x._version, INPUT)})
        self.dtype = x.dtype
        self.made = {INPUT}
        self.inside: list[str] = []
        self.last: str | None = None

    def value(self, item: Any) -> Any:
        """An argument in the builder's terms."""
        if not torch.is_tensor(item):
            return item
        if item not in self.known:
            if item.layout != torch.strided or item.is_quantized or item.is_complex():
                return _Refused("dimer has no layer for its sparse, quantized or complex tensors")
            array = item.numpy(force=True)
            with np.errstate(over="ignore"):
                narrow = array.astype(np.float32)
            return narrow if array.dtype == float and np.array_equal(narrow, array) else array
        version, name = self.known[item]
        if version != item._version:
            raise NotConvertible("it changes a tensor in place through a view")
        return name

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = getattr(func, "__name__", str(func))
        kwargs = kwargs or {}
        if not any(torch.is_tensor(item) and item in self.known for item in items_in(args, kwargs)):
            return func(*args, **kwargs)
        values, options = mapped(self.value, (args, kwargs))
        if name in ("conv1d", "conv2d", "conv3d"):  # Only the result's shape matters here.
            narrow = mapped(lambda v: v.float() if torch.is_tensor(v) else v, (args, kwargs))
            result = func(*narrow[0], **narrow[1]).to(self.dtype)
        else:
            result = func(*args, **kwargs)
        target = kwargs.get("out", args[0] if args else None)
        in_place = result is target and result not in self.known
        if in_place and getattr(result, "_base", None) is not None:
            raise NotConvertible("it changes a tensor in place through a view")
        if name in _INQUIRIES and not (name == "__get__" and torch.is_tensor(result)):
            return result
        name = func.__self__.__name__ if name == "__get__" else name.strip("_")
        outputs = result if isinstance(result, tuple) else (result,)
        where = f" in {self.inside[-1]!r}" if self.inside else ""
        refusals = [value for value in items_in(values, options) if isinstance(value, _Refused)]
        if refusals:
            refusal = refusals[0]
        else:
            refusal = _Refused(f"dimer has no layer for this use of {name}{where}")
        if not all(map(torch.is_tensor, outputs)):
            raise NotConvertible(refusal.reason)
        # What is not recorded stays refused, as do the indices that come with a maximum.
        for y in outputs:
            self.known[y] = y._version, refusal
        if not refusals:
            with suppress(Exception):
                self._record(name, values, options, outputs)
        return result

    def _record(self, name: str, values: Any, options: Any, outputs: tuple) -> None:
        for unused in ("inplace", "dtype", "_stacklevel"):
            options.pop(unused, None)
        if name in RESHAPES:
            made = self.build.reshape(values[0], tuple(outputs[0].shape[1:]))
        else:
            made = OPERATIONS[name](self.build, *values, **options)
        for tensor, x in zip(outputs, [made] if isinstance(made, str) else made, strict=False):
            if (
                tensor.shape != (self.build.batch, *self.build.shape(x))
                or not tensor.is_floating_point()
            ):
                raise ValueError(f"its result is {tensor.dtype} of shape {tuple(tensor.shape)}")
            self.known[tensor] = tensor._version, x
            source = self.build.source(x)
            if source not in self.made:
                self.made.add(source)
                self.last = source
                if not self.inside:
                    self.build.names[source] = name

    def watch(self, name: str, part: torch.nn.Module) -> None:
        """Give the last layer that this submodule makes its name."""

        def enter(*_: Any) -> None:
            self.inside.append(name)
            self.last = None

        def leave(*_: Any) -> None:
            self.inside.pop()
            if self.last:
                self.build.names.setdefault(self.last, name)

        part.register_forward_pre_hook(enter)
        part.register_forward_hook(leave)


def converted(original: Copy, survey: Survey) -> Graph:
    """The module as native layers, checked against it on other inputs than it was traced on."""
    if any(isinstance(part, torch.jit.ScriptModule) for part in original.module.modules()):
        raise NotConvertible("it is TorchScript")
    if original.feeder:
        raise NotConvertible("it takes token ids")
    if original.is_large:
        # No pass is made for the check alone. The survey's inputs are dense, so these are sparse.
        x = (original.sample(2) > 0.75).astype(original.dtype)
        graph, y = _traced(original.fresh(original.dtype), x)
        rows = np.concatenate([x, survey.inputs], dtype=x.dtype).reshape(4, -1)
        with np.errstate(all="ignore"):
            found = Program(graph, x.dtype).forward(rows)
        is_right = same(found, np.concatenate([y, survey.outputs]), roughly=True)
    else:
        graph, _ = _traced(original.fresh(np.float64), original.sample(3))
        is_right = _agrees_on_probes(graph, original)
    if not is_right:
        raise NotConvertible("the converted layers do not give the module's output")
    return graph


def _agrees_on_probes(graph: Graph, original: Copy) -> bool:
    @cache
    def both(dtype: type) -> tuple[Program, Instance]:
        return Program(graph, np.dtype(dtype)), original.fresh(dtype)

    def agrees(x: np.ndarray, dtype: type) -> bool:
        program, module = both(dtype)
        with np.errstate(all="ignore"):
            found = program.forward(x.reshape(len(x), -1).astype(dtype))
        wanted = module.predict(x)
        return same(found, wanted) and (dtype is np.float64 or bool(np.isfinite(wanted).all()))

    # Two at a time spare memory on long sequences; many modules lose the batch axis of just one.
    # In float64 PyTorch convolves ten times slower, so that only settles what float32 leaves open.
    pairs = probes(graph).reshape(-1, 2, *graph.input_shape)
    return all(agrees(x, np.float32) or agrees(x, np.float64) for x in pairs)


def _traced(instance: Instance, inputs: np.ndarray) -> tuple[Graph, np.ndarray]:
    """The layers of one forward pass, and its flat outputs."""
    with own_settings(instance.place):
        x = instance.tensor(inputs)
        trace = _Trace(x)
        for name, part in instance.module.named_modules():
            if name and not set(dict(part.named_children())) - {"parametrizations"}:
                trace.watch(name, part)
        with trace:
            y = instance(x)
    output = trace.value(y)
    if isinstance(output, _Refused):
        raise NotConvertible(output.reason)
    if not isinstance(output, str):
        raise NotConvertible("its output is not computed from its input by PyTorch")
    return trace.build.finish(output), y.numpy(force=True).reshape(len(y), -1)
