"""What the caller asked `load_model` for, and the limits that every reader keeps."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np

from dimer.errors import InputError, PathLike, listing
from dimer.formats.importer import Importer
from dimer.network import INPUT, Graph, Model
from dimer.network.layout import fits

MAX_MODEL_BYTES = 8 * 2**30
# Trained weights hardly compress, so a file that grows this much when read is no model.
MAX_EXPANSION = 100


def expansion_limit(stored: int) -> int:
    """The most bytes that a file of this size may be unpacked to."""
    return min(64 * 2**20 + MAX_EXPANSION * stored, MAX_MODEL_BYTES)


def starts(pattern: bytes) -> Callable[[Path], bool]:
    """The test of whether a file's first bytes match a regular expression."""

    def matches(path: Path) -> bool:
        with open(path, "rb") as file:
            return bool(re.match(pattern, file.read(64), re.DOTALL))

    return matches


is_zip = starts(rb"PK\x03\x04")


@dataclass(frozen=True)
class Request:
    """The arguments of `load_model`."""

    path: Path
    classes: Any = None
    architecture: PathLike | None = None
    input_shape: Sequence[int] | None = None
    output: str | int | Sequence[str | int] | None = None
    fixed_inputs: Mapping[str, Any] | None = None
    custom_layers: Mapping[str, Any] | None = None
    backend: str | None = None

    def refuse(self, *options: str, because: str) -> None:
        """Refuse Keras's own options, and these others that the format has no use for."""
        for option in ("architecture", "custom_layers", "backend", *options):
            if getattr(self, option) is not None:
                raise InputError(f"{self.path} is {because}, so {option}= does not apply. Drop it.")

    def model_of(
        self, outputs: Sequence[str], inner: Sequence[str], read: Callable[[list[str]], Model]
    ) -> Model:
        """What `read` makes of the outputs asked for, which may also be inner layers.

        If none is asked for, they open together where they are tasks of one number each.
        """
        has = f"{self.path} has the output(s) {listing(outputs, 20)}"
        choose = "Choose one with output=, by name or number."
        if self.output is None and len(outputs) > 1:
            try:
                return read(list(outputs))
            except InputError as error:
                raise InputError(f"{has}, which do not open together. {error} {choose}") from None
        names = []
        for key in np.ravel(np.array(0 if self.output is None else self.output, object)):
            if isinstance(key, Integral) and -len(outputs) <= int(key) < len(outputs):
                names.append(outputs[int(key)])
            elif isinstance(key, str) and (key in outputs or key in inner):
                names.append(key)
            else:
                raise InputError(f"{has}, and output={key!r} is not in it. {choose}")
        return read(names or [outputs[0]])

    def free_input(self, inputs: Sequence[str], needed: Sequence[str]) -> str:
        """The one input, of those that the output needs, that is not held fixed."""
        fixed = self.fixed_inputs or {}
        unknown = [name for name in fixed if name not in inputs]
        if unknown:
            raise InputError(
                f"fixed_inputs names {listing(unknown)}, but the inputs of {self.path} are "
                f"{listing(inputs, 20)}. Use those names."
            )
        free = [name for name in needed if name not in fixed]
        if len(free) != 1:
            raise InputError(
                f"{self.path} takes the input(s) {listing(needed, 20)}, and dimer explains one. "
                "Hold each of the others at one example's value with fixed_inputs={name: value}."
            )
        return free[0]

    def shape_of_input(self, name: str, stated: Sequence[int | None] | None) -> tuple[int, ...]:
        """One example's shape: the file's, with `input_shape=` for what it leaves open."""
        if self.input_shape is None:
            if stated is None or None in stated:
                shape = "no shape" if stated is None else f"the open shape {tuple(stated)}"
                raise InputError(
                    f"{self.path} gives {shape} for its input {name!r}. "
                    "Give one example's shape, with no batch axis, as input_shape=."
                )
            return Graph(stated).input_shape  # type: ignore[arg-type]
        given = Graph(self.input_shape).input_shape
        if stated is not None and None not in stated and fits(given, tuple(stated)):  # type: ignore
            return tuple(stated)  # type: ignore[arg-type]
        if not _agrees(stated, given):
            raise InputError(
                f"input_shape={given} contradicts the shape {tuple(stated or ())} that "
                f"{self.path} gives its input {name!r}. Leave input_shape out, or fill in only "
                "the open lengths."
            )
        return given

    def start(
        self, free: str, stated: Mapping[str, Any], **options: Any
    ) -> tuple[Importer, dict[str, Any]]:
        """A builder for the free input, and the value of that and of each fixed one."""
        build = Importer(self.shape_of_input(free, stated[free]), **options)
        values = {free: INPUT}
        for name in self.fixed_inputs or {}:
            build.begin(name)
            values[name] = build.constant(self._fixed_value(name, stated[name]))
        return build, values

    def _fixed_value(self, name: str, stated: Sequence[int | None] | None) -> np.ndarray:
        """The value of a fixed input, in one example's shape. A number fills that shape."""
        value = np.asarray((self.fixed_inputs or {})[name])
        if stated is not None and value.shape[:1] == (1,) and value.ndim == len(stated) + 1:
            value = value[0]
        if value.ndim == 0 and stated is not None and None not in stated:
            value = np.broadcast_to(value, Graph(stated).input_shape)  # type: ignore[arg-type]
        if value.dtype.kind not in "biuf" or not _agrees(stated, value.shape):
            raise InputError(
                f"fixed_inputs[{name!r}] holds {value.dtype} in the shape {value.shape}. Give "
                f"numbers in one example's shape, {tuple(stated or ())}."
            )
        return value


def _agrees(stated: Sequence[int | None] | None, shape: Sequence[int]) -> bool:
    if stated is None:
        return True
    pairs = zip(stated, shape, strict=False)
    return len(stated) == len(shape) and all(a in (None, b) for a, b in pairs)
