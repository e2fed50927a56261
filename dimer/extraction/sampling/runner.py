"""The network where the sampled search runs it: in NumPy, or on a PyTorch device."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from importlib.util import find_spec
from itertools import starmap
from typing import Any, cast

import numpy as np
from array_api_compat import array_namespace

from dimer.extraction.sampling.draws import Array
from dimer.network import Model
from dimer.network.engine.threads import even_parts

# The floats that one call may hold. A processor is fastest with few, and a GPU with many.
_PROCESSOR_VALUES, _ACCELERATOR_VALUES = 2**24, 2**31
# A quarter of the free memory, in floats: gradients and PyTorch's workspaces need room too.
_BYTES_PER_VALUE = 16
# Building inputs holds about this many arrays of their size.
_COPIES = 8
# NumPy builds them fastest within a core's cache, but its threads need some rows to share.
_CACHED_VALUES, _LEAST_ROWS = 2**18, 32


def device_for(model: Model, device: Any) -> str | None:
    """The checked name of the PyTorch device for a search, or None where NumPy runs it."""
    if device is None:
        return None if model.device == "cpu" else model.device
    if str(device) == "cpu" and find_spec("torch") is None:
        return None
    return str(model.on(device).device)


def on_device(model: Model, device: str | None) -> Any:
    """The model for a search on the host, whose steps in float32 run on this device."""
    return model if device is None else _Lent(model, Runner(model, device), model.on(device))


@dataclass(frozen=True, eq=False)
class _Lent:
    """A model whose passes in float32 go to a device and back. Float64 stays where it was."""

    model: Model
    runner: "Runner"
    engine: Any

    def __getattr__(self, name: str) -> Any:
        return getattr(self.model, name)

    def forward(self, x: np.ndarray, layer: str | None = None) -> np.ndarray:
        if layer or x.dtype != np.float32 or not len(x):
            return self.model.forward(x, layer)
        return self.runner.get(self.runner.forward(self.runner.put(x[None])))[0]

    def linearize(self, x: np.ndarray, layer: str | None = None) -> tuple[np.ndarray, Any]:
        if layer or x.dtype != np.float32:
            return self.model.linearize(x, layer)
        put, get = self.runner.put, self.runner.get
        outputs, pullback = self.engine.linearize(put(x))
        return get(outputs), lambda pull: get(pullback(put(pull)))


class Runner:
    """Runs inputs of the shape (tasks, draws, D), in pieces that fit in memory.

    Attributes
    ----------
    room : int
        The floats that a piece of work may hold.
    rows_to_build : int
        How many inputs are best put together at once.
    """

    def __init__(self, model: Model, device: str | None, dtype: type = np.float32) -> None:
        self.model, self._dtype = model, dtype
        self._engine = cast(Any, model if device is None else model.on(device))
        self._device = None if device is None else self._engine.device
        self.room, size = _room(self._device), math.prod(model.input_shape)
        if device is None:
            # A search magnifies the last bit. So unless other rows cannot change that, each task
            # has calls of its own.
            self._apart = not model.is_rowwise
            self._rows = model.batch_size
            self.rows_to_build = max(_CACHED_VALUES // size, _LEAST_ROWS)
        else:
            self._apart, self._rows = False, max(1, self.room // self._engine.values)
            self.rows_to_build = max(1, self.room // (_COPIES * size))

    def put(self, values: np.ndarray) -> Array:
        """An array of the host's, where the network is."""
        values = np.asarray(values, self._dtype if values.dtype.kind == "f" else None)
        if self._device is None:
            return values
        import torch

        return torch.from_numpy(values.copy()).to(self._device)

    def get(self, values: Array) -> np.ndarray:
        """The inverse of `put`. It waits for the device, so no step of a search calls it."""
        return values if self._device is None else values.cpu().numpy()

    def forward(self, x: Array) -> Array:
        """The outputs, (tasks, draws, outputs)."""
        parts = [self._engine.forward(rows) for _, rows in self._calls(x)]
        return array_namespace(x).concat(parts).reshape(*x.shape[:2], -1)

    def gradient(
        self, x: Array, measure: Callable[[Array, slice], tuple[Array, Array]]
    ) -> tuple[Array, Array]:
        """A value for each input, (tasks, draws), and its gradient, in the shape of x.

        From the outputs of some rows of the flattened x, `measure` gives their values, and the
        gradient of those by the outputs.
        """

        def run(piece: slice, rows: Array) -> tuple[Array, Array]:
            outputs, pullback = self._engine.linearize(rows)
            value, pull = measure(outputs, piece)
            return value, pullback(pull)

        xp, (values, gradients) = (
            array_namespace(x),
            zip(*starmap(run, self._calls(x)), strict=True),
        )
        return xp.concat(values).reshape(x.shape[:2]), xp.concat(gradients).reshape(x.shape)

    def _calls(self, x: Array) -> Iterator[tuple[slice, Array]]:
        rows = x.reshape(-1, x.shape[2])
        together = x.shape[1] if self._apart else len(rows)
        for first in range(0, len(rows), together):
            for piece in even_parts(together, self._rows, shared=False):
                place = slice(first + piece.start, first + piece.stop)
                yield place, rows[place]


def _room(device: Any) -> int:
    if device is None or device.type == "cpu":
        return _PROCESSOR_VALUES
    if device.type != "cuda":
        return _ACCELERATOR_VALUES // 8
    import torch

    spare = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    return min(
        _ACCELERATOR_VALUES, (torch.cuda.mem_get_info(device)[0] + spare) // _BYTES_PER_VALUE
    )
