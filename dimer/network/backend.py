"""Where a search runs the network: in NumPy, or on one of PyTorch's devices.

A search holds inputs of the shape (tasks, pairs, D) on the backend's device. The network's outputs
are few, so they always come back to the host, where the target judges them in float64.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from importlib.util import find_spec
from typing import Any

import numpy as np
from array_api_compat import array_namespace

from dimer.errors import check_count
from dimer.network.engine.threads import even_parts
from dimer.network.model import Model
from dimer.progress import count_passes

# A NumPy array, or a torch tensor on any device.
Array = Any
# From the slope of something by the network's outputs to its gradient by the inputs.
Pullback = Callable[[Array], Array]

# The floats that one piece of work may hold. A processor is fastest with few, a GPU with many.
_PROCESSOR_ROOM = 2**24
_ACCELERATOR_ROOM = 2**31
# A GPU's free memory is divided by this, since gradients and PyTorch's workspaces need room too.
_BYTES_PER_VALUE = 16
# A pair whose slope is below this share of the mean adds nothing that matters to a gradient.
_NEGLIGIBLE = 1e-4


class Backend(ABC):
    """A model, and the place where it runs.

    Attributes
    ----------
    model : Model
    room : int
        The floats that one piece of work may hold.
    cap : int or None
        The user's own limit on `batch_size`.
    batch_size : int
        The most inputs in one call of the network: as many as fit in memory, up to `cap`.
    allows_threads : bool
        Whether several of dimer's threads may run the network at once.
    """

    model: Model
    room: int
    cap: int | None
    batch_size: int
    allows_threads: bool

    def exact(self) -> "NumpyBackend":
        """The backend for this model that takes float64 on the host."""
        return NumpyBackend(self.model, self.cap)

    @property
    def isolates_tasks(self) -> bool:
        """Whether each task needs calls of its own, for no other task to change its last bits."""
        return False

    @abstractmethod
    def to_device(self, values: np.ndarray) -> Array:
        """An array of the host's, where the network is."""

    @abstractmethod
    def to_host(self, values: Array) -> np.ndarray:
        """The inverse of `to_device`."""

    @abstractmethod
    def forward_rows(self, rows: Array) -> Array:
        """The outputs (n, O) of at most `batch_size` inputs (n, D)."""

    @abstractmethod
    def linearize_rows(self, rows: Array) -> tuple[Array, Pullback]:
        """As `forward_rows`, with the function that takes a slope (n, O) to a gradient (n, D)."""

    def outputs(self, x: Array) -> np.ndarray:
        """The outputs (n, P, O) of any number of inputs (n, P, D)."""
        rows = x.reshape(-1, x.shape[2])
        parts = []
        for part in self._batches(len(rows)):
            parts.append(self.forward_rows(rows[part]))
            count_passes(len(parts[-1]))
        outputs = self.to_host(array_namespace(x).concat(parts))
        return outputs.astype(float).reshape(*x.shape[:2], -1)

    def linearize(self, x: Array) -> tuple[np.ndarray, Pullback]:
        """As `outputs`, with the function that takes a slope (n, P, O) to a gradient like x."""
        rows = x.reshape(-1, x.shape[2])
        if len(rows) > self.batch_size and self.model.is_number:
            return self._linearize_number(x)
        if len(rows) > self.batch_size:
            return self.outputs(x), lambda slope: self._in_batches(rows, slope).reshape(x.shape)
        outputs, pullback = self.linearize_rows(rows)
        count_passes(len(rows))
        outputs = self.to_host(outputs).astype(float).reshape(*x.shape[:2], -1)

        def gradient(slope: np.ndarray) -> Array:
            return pullback(self.to_device(slope.reshape(len(rows), -1))).reshape(x.shape)

        return outputs, gradient

    def _linearize_number(self, x: Array) -> tuple[np.ndarray, Pullback]:
        """`linearize` in batches, in one pass: any slope only scales one output's gradient."""
        xp = array_namespace(x)
        rows = x.reshape(-1, x.shape[2])
        outputs = np.empty((len(rows), 1))
        of_output = xp.empty_like(rows)
        for part in self._batches(len(rows)):
            values, pullback = self.linearize_rows(rows[part])
            count_passes(len(values))
            outputs[part] = self.to_host(values)
            of_output[part] = pullback(xp.ones_like(values))
            # The pullback holds a batch's activations.
            del pullback

        def gradient(slope: np.ndarray) -> Array:
            return of_output.reshape(x.shape) * xp.astype(self.to_device(slope), x.dtype)

        return outputs.reshape(*x.shape[:2], 1), gradient

    def _in_batches(self, rows: Array, slope: np.ndarray) -> Array:
        """The gradient of more inputs than fit at once, for which they are run again.

        The network is sure of most of a cohort's examples, so most are skipped.
        """
        slope = slope.reshape(len(rows), -1)
        strength = np.abs(slope).sum(axis=1)
        needed = np.flatnonzero(strength > _NEGLIGIBLE * strength.mean())
        gradient = array_namespace(rows).zeros_like(rows)
        for part in self._batches(len(needed)):
            chosen = self.to_device(needed[part])
            _, pullback = self.linearize_rows(rows[chosen])
            gradient[chosen] = pullback(self.to_device(slope[needed[part]]))
            count_passes(len(chosen))
            del pullback
        return gradient

    def _batches(self, count: int) -> list[slice]:
        return even_parts(count, self.batch_size, shared=False)


class NumpyBackend(Backend):
    """dimer's own engine, which runs float32 inputs in float32 and float64 inputs in float64."""

    def __init__(self, model: Model, cap: int | None = None) -> None:
        self.model = model
        self.room = _PROCESSOR_ROOM
        self.cap = cap
        self.batch_size = _capped(model.batch_size, cap)
        # A user's own module may keep state, and PyTorch has threads of its own.
        self.allows_threads = model.graph is not None

    @property
    def isolates_tasks(self) -> bool:
        return not self.model.is_rowwise

    def to_device(self, values: np.ndarray) -> np.ndarray:
        return values

    def to_host(self, values: np.ndarray) -> np.ndarray:
        return values

    def forward_rows(self, rows: np.ndarray) -> np.ndarray:
        return self.model.forward(rows)

    def linearize_rows(self, rows: np.ndarray) -> tuple[np.ndarray, Pullback]:
        return self.model.linearize(rows)


class TorchBackend(Backend):
    """PyTorch's kernels on one device, in float32."""

    def __init__(self, model: Model, device: str, cap: int | None = None) -> None:
        self.model = model
        self._engine = model.on(device)
        self.room = _room_on(self._engine.device)
        self.cap = cap
        self.batch_size = _capped(self.room // self._engine.values, cap)
        self.allows_threads = False

    def to_device(self, values: np.ndarray) -> Array:
        import torch

        dtype = np.float32 if values.dtype.kind == "f" else values.dtype
        return torch.from_numpy(np.array(values, dtype, order="C")).to(self._engine.device)

    def to_host(self, values: Array) -> np.ndarray:
        return values.cpu().numpy()

    def forward_rows(self, rows: Array) -> Array:
        return self._engine.forward(rows)

    def linearize_rows(self, rows: Array) -> tuple[Array, Pullback]:
        return self._engine.linearize(rows)


def device_for(model: Model, device: Any) -> str | None:
    """The checked name of the PyTorch device that a user asks for, or None for NumPy."""
    if device is None:
        return None if model.device == "cpu" else model.device
    if str(device) == "cpu" and find_spec("torch") is None:
        return None
    return str(model.on(device).device)


def backend_for(model: Model, device: str | None, batch_size: Any = None) -> Backend:
    """The backend on a device that `device_for` has named, with the user's `batch_size`."""
    if batch_size is not None:
        check_count("batch_size", batch_size)
        batch_size = int(batch_size)
    if device is None:
        return NumpyBackend(model, batch_size)
    return TorchBackend(model, device, batch_size)


def _capped(fitting: int, cap: int | None) -> int:
    return max(1, min(fitting, cap or fitting))


def _room_on(device: Any) -> int:
    if device.type == "cpu":
        return _PROCESSOR_ROOM
    if device.type != "cuda":
        # Only CUDA says how much of its memory is free.
        return _ACCELERATOR_ROOM // 8
    import torch

    free, _ = torch.cuda.mem_get_info(device)
    cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    return min(_ACCELERATOR_ROOM, (free + cached) // _BYTES_PER_VALUE)
