"""A private copy of the user's module, and its instances that run in float32 or float64."""

import copy
import inspect
import math
import threading
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from typing import Any

import numpy as np
import torch
from joblib import wrap_non_picklable_objects
from torch.overrides import TorchFunctionMode

from dimer.errors import InputError, listing
from dimer.formats.torch.embedding import Feeder
from dimer.network.engine.torch_settings import own_settings
from dimer.network.layers.layer import Shape

_FLOATS = (torch.float64, torch.float32, torch.float16, torch.bfloat16)
_HALVES = (torch.float16, torch.bfloat16)
_COMPLEX = {torch.float64: torch.complex128, torch.float32: torch.complex64}
# A module is large from this many weights, or this many values in one input.
_MANY_WEIGHTS = 2**25
LONG_INPUT = 2**16


def mapped(function: Callable[[Any], Any], value: Any) -> Any:
    """A call's arguments, with `function` applied to each thing in their lists and dicts."""
    if type(value) in (list, tuple):
        return type(value)(mapped(function, item) for item in value)
    if type(value) is dict:
        return {key: mapped(function, item) for key, item in value.items()}
    return function(value)


def items_in(*arguments: Any) -> list[Any]:
    """All that stands in a call's lists and dicts."""
    items: list[Any] = []
    mapped(items.append, arguments)
    return items


class _Copying(TorchFunctionMode):
    """Lets `deepcopy` bring every tensor to a device, wherever in the module it is kept.

    A cached result, such as a normalized weight, would otherwise refuse to be copied.
    """

    def __init__(self, device: torch.device | None) -> None:
        super().__init__()
        self.device = device

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if getattr(func, "__name__", "") != "__deepcopy__":
            return func(*args, **(kwargs or {}))
        tensor = args[0]
        copied = func(*args) if tensor.is_leaf else tensor.detach().clone()
        return copied if self.device is None else copied.to(self.device)


class _Precision(TorchFunctionMode):
    """Keeps a module in one dtype although it calls ``.float()`` or makes tensors of another.

    The module is still shown its own dtype, so that ``finfo(x.dtype).eps`` keeps its value.
    """

    def __init__(self, running: torch.dtype, shown: torch.dtype) -> None:
        super().__init__()
        self.running = running
        self.shown = shown

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = getattr(func, "__name__", "")
        if name in ("float", "double") or (name == "type" and "FloatTensor" in str(args[1:])):
            return args[0].to(self.running)
        if name == "view" and isinstance(args[-1], torch.dtype) and args[-1] != args[0].dtype:
            # This reads the same bits as another dtype, so their width matters.
            bits = args[0].to(self.shown) if args[0].dtype == self.running else args[0]
            return self._cast(bits.view(args[-1]))
        if name == "rms_norm" and args[3:] in ((), (None,)) and (kwargs or {}).get("eps") is None:
            # Its default is the eps of the dtype that it runs in, which it asks for unseen.
            args = args[:3]
            kwargs = (kwargs or {}) | {"eps": torch.finfo(self.shown).eps}
        if name == "nan_to_num" and len(args) < 3:
            # So are its stand-ins for infinity.
            most = torch.finfo(self.shown).max
            given = kwargs or {}
            ends = {"posinf": most, "neginf": -most}
            kwargs = ends | {key: value for key, value in given.items() if value is not None}
        result = func(*mapped(self._cast, args), **mapped(self._cast, kwargs or {}))
        return self.shown if result is self.running else self._cast(result)

    def _cast(self, value: Any) -> Any:
        if isinstance(value, torch.dtype):
            return self._wanted(value)
        if torch.is_tensor(value) and value.dtype != self._wanted(value.dtype):
            return value.to(self._wanted(value.dtype))
        return value

    def _wanted(self, dtype: torch.dtype) -> torch.dtype:
        """Real stays real and complex stays complex. Integers and truth values are left alone."""
        if dtype in _FLOATS:
            return self.running
        return _COMPLEX[self.running] if dtype.is_complex else dtype


class Copy:
    """A module's frozen copy in evaluation mode, with each tensor in the dtype that it came in.

    The copy itself is never run, so no cache that a run fills reaches the next `Instance`.

    Attributes
    ----------
    feeder : Feeder or None
        What makes token ids of one-hot input, for a module that takes those.
    is_large : bool
        Whether passes and memory are to be spared. A large module is never widened to float64.
    dtype : numpy.dtype
        The precision in which the module is tried.
    takes_one : bool
        Whether it runs a lone example rightly. Many modules squeeze away that batch axis.
    """

    def __init__(
        self, module: Any, input_shape: Shape, output: Any, fixed: Mapping, feeder: Feeder | None
    ) -> None:
        self.input_shape = input_shape
        self.output = output
        self.feeder = feeder
        self.weights = sum(weight.numel() for weight in module.parameters())
        self.is_large = self.weights >= _MANY_WEIGHTS or math.prod(input_shape) >= LONG_INPUT
        tensors = [*module.parameters(), *module.buffers()]
        self.device = tensors[0].device if tensors else torch.device("cpu")
        self.own_dtype = next((t.dtype for t in tensors if t.dtype in _FLOATS), torch.float32)
        self.has_halves = any(t.dtype in _HALVES for t in tensors)
        self.keyword, self.fixed = _arguments(module, fixed)
        with own_settings(self.device), _Copying(None):
            self.module = copy.deepcopy(module).eval()
        for weight in self.module.parameters():
            weight.requires_grad_(False)
        self.dtype = np.dtype(np.float64 if self.own_dtype == torch.float64 else np.float32)
        self.takes_one = False
        self._shared: dict[tuple[np.dtype, torch.device], Instance] = {}

    def __getstate__(self) -> dict[str, Any]:
        # A class from a notebook or a function cannot be pickled by name.
        module = wrap_non_picklable_objects(self.module, keep_wrapper=False)
        return vars(self) | {"module": module, "_shared": {}}

    def fresh(self, dtype: Any, device: torch.device | None = None) -> "Instance":
        """A new instance in this dtype, on the module's own device unless another is named."""
        return Instance(self, np.dtype(dtype), device or self.device)

    def shared(self, dtype: Any, device: torch.device | None = None) -> "Instance":
        """The one instance that runs inputs of this dtype there, for every view of the model."""
        is_spared = self.is_large and dtype == np.float64
        key = (self.dtype if is_spared else np.dtype(dtype), device or self.device)
        if key not in self._shared:
            self._shared[key] = self.fresh(*key)
        return self._shared[key]

    def sample(self, count: int) -> np.ndarray:
        """Random inputs to try the module on."""
        if self.feeder:
            return self.feeder.sample(count, self.input_shape[0])
        return np.random.default_rng(count).random((count, *self.input_shape))


class Instance:
    """A module in one dtype on one device, as a function from one tensor to one tensor."""

    def __init__(self, source: Copy, dtype: np.dtype, device: torch.device) -> None:
        self.source = source
        self.dtype = dtype
        # A module may keep state during a call, and so do the hooks that watch it.
        self.lock = threading.Lock()
        self._running = getattr(torch, dtype.name)
        # Apple's GPUs have no float64.
        self.place = torch.device("cpu") if (device.type, dtype) == ("mps", float) else device
        self._moved = self.place != source.device
        # A float32 module runs just as it is, with any part that its author kept in float64.
        as_it_is = self._running == source.own_dtype == torch.float32 and not source.has_halves
        self._converted = self._moved or not as_it_is
        # Weights are only read, so a large module's instances share them where they can.
        shares = source.is_large and not self._converted
        shared = {id(weight): weight for weight in source.module.parameters() if shares}
        with own_settings(self.place):
            with _Copying(self.place if self._moved else None):
                self.module = copy.deepcopy(source.module, shared)
            if not as_it_is:
                # Unlike `to(dtype)`, these leave complex tensors complex.
                self.module = self.module.double() if dtype == np.float64 else self.module.float()
            self.module.to(self.place)
            self._constants = {
                key: self.tensor(value) if isinstance(value, np.ndarray) else value
                for key, value in source.fixed.items()
            }
        for part in self.module.modules():
            if isinstance(part, torch.nn.RNNBase):
                # cuDNN gives a recurrent layer's gradient in training mode only.
                part.training = True
                part.dropout = 0.0

    def tensor(self, x: np.ndarray) -> torch.Tensor:
        """A copy of x where the module lies. Floats take the module's dtype."""
        dtype = x.dtype
        if x.dtype.kind == "f":
            dtype = self.dtype
        elif x.dtype.kind == "c":
            dtype = np.promote_types(self.dtype, np.complex64)
        return torch.from_numpy(np.array(x, dtype, order="C")).to(self.place)

    def batch(self, x: torch.Tensor) -> torch.Tensor:
        """A copy of x that the module may write to, with a lone example twice if it needs that."""
        return torch.cat([x, x]) if len(x) == 1 and not self.source.takes_one else x.clone()

    def __call__(self, x: torch.Tensor) -> torch.Tensor:
        """The chosen output. Call this within `own_settings`."""
        count = len(x)
        options = {
            key: value.repeat(count, *[1] * value.ndim) if torch.is_tensor(value) else value
            for key, value in self._constants.items()
        }
        with ExitStack() as modes:
            if self.source.feeder:
                x = modes.enter_context(self.source.feeder.feeding(self.module, x))
            args: tuple[torch.Tensor, ...] = (x,)
            if self.source.keyword:
                args = ()
                options[self.source.keyword] = x
            if self._moved:  # The tensors that the module makes must follow it.
                modes.enter_context(self.place)
            if self._converted:
                modes.enter_context(_Precision(self._running, self.source.own_dtype))
            y = _chosen(self.module(*args, **options), self.source.output, count)
        return y.to(self._running)

    def predict(self, x: np.ndarray) -> np.ndarray:
        """The flat outputs, computed as they are when a gradient is wanted."""
        with self.lock, own_settings(self.place, gradients=True):
            rows = self.batch(self.tensor(x).requires_grad_())
            return self(rows).numpy(force=True).reshape(len(rows), -1)[: len(x)]


def _arguments(module: Any, fixed: Any) -> tuple[str | None, dict[Any, Any]]:
    """The free input's name, if it is not the first, and the fixed ones by theirs."""
    if not len(fixed):
        return None, {}
    if hasattr(module.forward, "schema"):  # TorchScript
        names = [argument.name for argument in module.forward.schema.arguments[1:]]
    else:
        parameters = inspect.signature(module.forward).parameters.values()
        names = [p.name for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
    given = fixed.items() if isinstance(fixed, Mapping) else enumerate(fixed, 1)
    places = dict(enumerate(names))
    values = {places.get(key, key): _constant(value) for key, value in given}
    free = [name for name in names if name not in values]
    if (names and not free) or not all(isinstance(key, str) for key in values):
        raise InputError(
            f"fixed_inputs holds {listing(values)}, but the module's forward takes "
            f"{listing(names)}. Name all of those but the one to explain."
        )
    return (free[0] if free[:1] != names[:1] else None), values


def _constant(value: Any) -> Any:
    """An array of its own for an input; a setting, such as a number or None, as it is."""
    if torch.is_tensor(value):
        value = (value.double() if value.is_floating_point() else value).numpy(force=True)
    if isinstance(value, list | tuple):
        return np.array(value, complex if np.iscomplexobj(value) else float)
    return np.array(value) if hasattr(value, "__array__") else value


def _chosen(y: Any, output: Any, count: int) -> torch.Tensor:
    """The tensor that `output` asks for, of what the module returned."""
    if isinstance(output, list | tuple):
        return torch.cat([_chosen(y, key, count).reshape(count, -1) for key in output], 1)
    parts = dict(enumerate(y)) if isinstance(y, list | tuple) else {0: y}
    named = y._asdict() if hasattr(y, "_asdict") else y
    if not torch.is_tensor(y) and (isinstance(named, Mapping) or hasattr(y, "__dict__")):
        parts = dict(named if isinstance(named, Mapping) else vars(y))
    if output is None and (len(parts) == 1 or "logits" in parts):
        output = "logits" if "logits" in parts else 0
    places = {n - end: key for n, key in enumerate(parts) for end in (0, len(parts))}
    key = output if output in parts else places.get(output)
    if key is None:
        shown = ", ".join(f"{key!r} ({_described(part)})" for key, part in parts.items())
        asked = "" if output is None else f", and no {output!r}"
        raise InputError(
            f"For {count} examples the module returns {type(y).__name__}, with {shown}{asked}. "
            "Choose one with output=, by name or number."
        )
    y = parts[key]
    if count == 1 and torch.is_tensor(y):
        y = y.reshape(1, -1)  # A last squeeze may have taken the batch axis.
    if not torch.is_tensor(y) or not y.is_floating_point() or y.shape[:1] != (count,):
        raise InputError(
            f"For {count} examples the module returns {_described(y)}. Wrap it so that it returns "
            "a tensor of floats, with the examples on its first axis."
        )
    return y


def _described(y: Any) -> str:
    return f"{y.dtype} of shape {tuple(y.shape)}" if torch.is_tensor(y) else type(y).__name__
