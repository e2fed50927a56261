"""A layer, and the form of the rule that says what a kind of layer computes."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any

import numpy as np

INPUT = "input"
# Marks the name of a step that is only a part of one of the user's layers.
PART = "~"

Shape = tuple[int, ...]
# From the gradient of a layer's output to those of its inputs. It never writes to its argument.
Pullback = Callable[[np.ndarray], Sequence[np.ndarray]]
# From batches of a layer's inputs to its output and pullback. It never writes to its arguments.
Step = Callable[..., tuple[np.ndarray, Pullback]]


@dataclass(frozen=True, eq=False)
class Layer:
    """One step of a network. Shapes and axis numbers leave out the batch axis.

    Parameters
    ----------
    name : str
    kind : str
        A kind from docs/model-file.md, which lists the weights and settings of each.
    inputs : tuple of str
        The names of the layers that it reads.
    weights : dict of name to array, optional
    config : dict of name to setting, optional

    Examples
    --------
    >>> Layer("pool", "max_pool", ("input",), config={"window": 2}).inputs
    ('input',)
    """

    name: str
    kind: str
    inputs: tuple[str, ...]
    weights: Mapping[str, np.ndarray] = field(default_factory=dict)
    config: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Rule:
    """What one kind of layer computes.

    Attributes
    ----------
    complete
        From a layer and its inputs' shapes to its weights and config, with every default filled
        in, and its output's shape. Raises ValueError if they do not fit together.
    prepare
        From a complete layer, its inputs' shapes and a dtype to the step that runs it.
    linear
        Whether the output is affine in the inputs.
    merges
        Whether the layer takes any number of inputs rather than one.
    shares
        Whether examples may share a matrix product. BLAS rounds a row by where it lies in that.
    """

    complete: Callable[..., tuple[dict[str, np.ndarray], dict[str, Any], Shape]]
    prepare: Callable[[Layer, Sequence[Shape], np.dtype], Step]
    linear: bool = False
    merges: bool = False
    shares: bool = False


def expect(condition: Any, problem: str) -> None:
    """Refuse a layer. The graph adds its name."""
    if not condition:
        raise ValueError(problem)


def whole_numbers(name: str, values: Any, count: int | None = None, least: int = 1) -> Shape:
    """A checked tuple of whole numbers; one number stands for `count` equal ones."""
    values = tuple(values) if np.ndim(values) else (values,) * (1 if count is None else count)
    expect(
        all(isinstance(v, Integral) and int(v) >= least for v in values)
        and count in (None, len(values)),
        f"{name} is {values}, not {count or 'a list of'} whole numbers of {least} or more",
    )
    return tuple(map(int, values))


def pairs(name: str, values: Any, count: int) -> tuple[Shape, ...]:
    """A checked (before, after) for each of `count` axes; one number stands for both."""
    values = values if isinstance(values, Sequence | np.ndarray) else (values,) * count
    expect(len(values) == count, f"{name} is {values}, not {count} pairs (before, after)")
    return tuple(whole_numbers(name, pair, 2, least=0) for pair in values)


def axis_of(axis: Any, shape: Shape) -> int:
    """A checked axis number, counted from the front."""
    expect(
        isinstance(axis, Integral) and -len(shape) <= int(axis) < len(shape),
        f"the shape {shape} has no axis {axis!r}",
    )
    return int(axis) % len(shape)


def fitted(layer: Layer, name: str, shape: Shape, default: float | None = None) -> np.ndarray:
    """The layer's weight of this name, which must broadcast to `shape`."""
    value = layer.weights[name] if default is None else layer.weights.get(name, np.float32(default))
    sizes = zip(value.shape[::-1], shape[::-1], strict=False)
    expect(
        value.ndim <= len(shape) and all(size in (1, wanted) for size, wanted in sizes),
        f"its {name} has the shape {value.shape}, which does not fit {shape}",
    )
    return np.asarray(value)


def bias_of(layer: Layer, shape: Shape) -> np.ndarray:
    """The layer's bias at its full shape; zero if it has none."""
    return np.broadcast_to(fitted(layer, "bias", shape, 0), shape)
