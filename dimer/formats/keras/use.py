"""One use of a Keras layer, as its rule sees it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import h5py
import numpy as np

from dimer.errors import listing, warn
from dimer.formats.importer import Importer, Unsupported, only
from dimer.formats.keras.config import Spec

_MISMATCH = "Check input_shape=, and that the weights belong to this architecture."


@dataclass(frozen=True)
class Use:
    """A layer with its inputs, and the settings of the Keras that trained it."""

    build: Importer
    spec: Spec
    inputs: Sequence[str]
    version: tuple[int, ...]
    backend: str | None
    custom: Mapping[str, Any]
    channels_first: bool

    @property
    def x(self) -> str:
        """The layer's one input."""
        if len(self.inputs) != 1:
            raise Unsupported(f"it has {len(self.inputs)} inputs")
        return self.inputs[0]

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of that input, for one example."""
        return self.build.shape(self.x)

    def honoured(self, settings: Mapping[str, Any], unknown: Sequence[str]) -> dict[str, Any]:
        """A declared layer's settings, less those of its own class that the declaration voids."""
        if unknown:
            kind = self.spec.config["function"] if self.spec.kind == "Operation" else self.spec.kind
            if self.spec.saved_class == "Lambda" or not self.spec.given.keys().isdisjoint(unknown):
                raise Unsupported(
                    f"it is declared as {kind}, which has no setting {listing(unknown)}",
                    "Correct its settings in custom_layers=.",
                )
            warn(
                f"The layer {self.spec.name!r} is run as {kind}, which ignores {listing(unknown)}."
            )
        return {key: value for key, value in settings.items() if key not in unknown}

    def image(self, data_format: str) -> tuple[bool, tuple[int, ...], int]:
        """For a class such as Conv2D: whether channels are first, the lengths, the channels."""
        only("data_format", data_format, "channels_first", "channels_last")
        if len(self.shape) != int(self.spec.kind[-2]) + 1:
            raise Unsupported(f"its input has the shape {self.shape}", _MISMATCH)
        if data_format == "channels_first":
            return True, self.shape[1:], self.shape[0]
        return False, self.shape[:-1], self.shape[-1]

    def weights(self, *shapes: Sequence[int] | None) -> list[Any]:
        """The layer's arrays, which must have these shapes. None stands for an absent one."""
        wanted = [tuple(shape) for shape in shapes if shape is not None]
        stored = [array.shape for array in self.spec.arrays]
        if stored != wanted:
            raise Unsupported(
                f"the file has weights of the shapes {stored} for it, but on an input of shape "
                f"{self.shape} it takes {wanted}",
                _MISMATCH,
            )
        # A shared layer is read once.
        self.spec.arrays[:] = map(self._read, self.spec.arrays)
        arrays = iter(self.spec.arrays)
        return [None if shape is None else next(arrays) for shape in shapes]

    def _read(self, array: Any) -> np.ndarray:
        if not isinstance(array, h5py.Dataset):
            return array
        if array.dtype.kind not in "iuf":
            raise Unsupported(f"its weights are stored as {array.dtype}", "Save them as float32.")
        self.build.afford(array.shape, max(array.dtype.itemsize, 4))
        return np.asarray(array[()])
