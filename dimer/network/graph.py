"""A checked network: layers in an order in which they can run, with their shapes."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from dimer.errors import InputError, listing
from dimer.network.layers.layer import INPUT, Layer, Shape, expect, whole_numbers
from dimer.network.layers.rules import INTERNAL, RULES
from dimer.network.layers.windows import Windows

MAX_LAYERS = 10_000
MAX_AXES = 8
# For one example: the values that all layers hold together, and the multiply-adds.
MAX_VALUES = 2**28
MAX_WORK = 2**40


class Graph:
    """A network with one input, named "input", and one output, its last layer.

    Parameters
    ----------
    input_shape : tuple of int
        One example's shape.
    layers : iterable of Layer
        Each after its inputs. They are checked, and their defaults are filled in.

    Examples
    --------
    >>> graph = Graph((3,), [Layer("out", "dense", ("input",), {"kernel": np.ones((3, 2))})])
    >>> graph.shapes["out"], graph.work
    ((2,), 6)
    """

    def __init__(self, input_shape: Sequence[int], layers: Iterable[Layer] = ()) -> None:
        try:
            self.input_shape = whole_numbers("The input shape", input_shape)
            _check_size(self.input_shape)
        except ValueError as error:
            raise InputError(f"{error}. Give one example's shape, with no batch axis.") from error
        self.layers: list[Layer] = []
        self.shapes: dict[str, Shape] = {INPUT: self.input_shape}
        self.work = 0
        self.values = math.prod(self.input_shape)
        for layer in layers:
            self.append(layer)

    def append(self, layer: Layer) -> Layer:
        """Check a layer and add it. This is for building: a model's graph must not change.

        Parameters
        ----------
        layer : Layer

        Returns
        -------
        Layer
            With its defaults filled in.

        Examples
        --------
        >>> Graph((3,)).append(Layer("p", "softmax", ("input",))).config
        {'axis': 0, 'log': False}
        """
        try:
            layer, shape = _completed(layer, self.shapes)
            _check_size(shape)
            values, work = _cost(layer, self.shapes[layer.inputs[0]], shape)
            for what, total, limit in (
                ("layers", len(self.layers) + 1, MAX_LAYERS),
                ("values for one example", self.values + values, MAX_VALUES),
                ("multiply-adds for one example", self.work + work, MAX_WORK),
            ):
                expect(total <= limit, f"it passes dimer's limit of {limit:,} {what}")
        except (KeyError, TypeError, ValueError, OverflowError) as error:
            problem = f"it needs {error}" if isinstance(error, KeyError) else error
            raise InputError(
                f"The layer {layer.name!r} ({layer.kind}) cannot be run: {problem}. "
                "Check the model's input shape, and that its weights belong to its architecture."
            ) from error
        self.layers.append(layer)
        self.shapes[layer.name] = shape
        self.values += values
        self.work += work
        return layer

    @property
    def output(self) -> str:
        """The name of the last layer."""
        return self.layers[-1].name if self.layers else INPUT

    @property
    def output_shape(self) -> Shape:
        return self.shapes[self.output]

    def input_shapes(self, layer: Layer) -> list[Shape]:
        """The shapes of a layer's inputs."""
        return [self.shapes[name] for name in layer.inputs]

    def last_reads(self) -> dict[str, list[str]]:
        """For each layer's name, the inputs that no later layer reads, and that can be freed."""
        last_reader = {name: layer.name for layer in self.layers for name in layer.inputs}
        reads: dict[str, list[str]] = {layer.name: [] for layer in self.layers}
        for name, reader in last_reader.items():
            reads[reader].append(name)
        return reads

    def until(self, name: str) -> "Graph":
        """The graph whose output is this layer, without the layers that do not lead to it.

        Parameters
        ----------
        name : str

        Returns
        -------
        Graph

        Examples
        --------
        >>> Graph((3,), [Layer("p", "softmax", ("input",))]).until("input").layers
        []
        """
        needed = {name}
        for layer in reversed(self.layers):
            if layer.name in needed:
                needed.update(layer.inputs)
        return Graph(self.input_shape, (layer for layer in self.layers if layer.name in needed))


def _check_size(shape: Shape) -> None:
    expect(len(shape) <= MAX_AXES, f"the shape {shape} has more than {MAX_AXES} axes")
    expect(
        0 < math.prod(shape) <= MAX_VALUES,
        f"the shape {shape} is empty or passes dimer's limit of {MAX_VALUES:,} values",
    )


def _completed(layer: Layer, shapes: Mapping[str, Shape]) -> tuple[Layer, Shape]:
    kinds = (kind for kind in RULES if kind not in INTERNAL)
    if layer.kind not in RULES:
        raise ValueError(f"its kind is none of {listing(kinds, 30)}")
    rule = RULES[layer.kind]
    inputs = tuple(map(str, layer.inputs))
    expect(isinstance(layer.name, str) and layer.name not in shapes, "its name is taken")
    expect(len(inputs) == 1 or (inputs and rule.merges), f"it has {len(inputs)} inputs")
    for name in inputs:
        expect(name in shapes, f"its input {name!r} is no earlier layer")
    given = {name: _numbers(name, value) for name, value in layer.weights.items()}
    weights, config, shape = rule.complete(
        replace(layer, weights=given), *(shapes[name] for name in inputs)
    )
    unknown = sorted((given.keys() - weights.keys()) | (layer.config.keys() - config.keys()))
    if unknown:
        raise ValueError(f"it takes {listing([*weights, *config])} but not {listing(unknown)}")
    return Layer(layer.name, layer.kind, inputs, weights, config), tuple(shape)


def _numbers(name: str, value: np.ndarray) -> np.ndarray:
    """A weight that nobody can change. Graphs share it, and its giver's array is left alone."""
    value = np.asarray(value)
    expect(value.dtype.kind in "biuf", f"its {name} holds {value.dtype}, not numbers")
    expect(np.isfinite(value).all(), f"its {name} holds NaN or infinity")
    owner = value if value.base is None else value.base
    frozen = isinstance(owner, np.ndarray) and owner.flags.owndata and not owner.flags.writeable
    dtype = value.dtype if value.dtype == np.float32 else np.dtype(float)
    value = value.astype(dtype, copy=not frozen)
    value.flags.writeable = False
    return value


def _cost(layer: Layer, before: Shape, after: Shape) -> tuple[int, int]:
    """The values that a layer holds for one example, and its multiply-adds."""
    size = math.prod(after)
    if layer.kind in ("dense", "matmul"):
        return size, size * before[-1]
    if layer.kind == "recurrent":
        # Each block of a cell keeps its input, its value and a state for the way back.
        blocks = len(layer.weights["kernel"])
        return 3 * blocks * size, blocks * size * (before[-1] + after[-1])
    if "strides" not in layer.config:
        return size, 0
    windows = Windows.of(layer, before)
    cells = math.prod(windows.window)
    patches = math.prod(windows.output) * cells * before[-1]
    expect(
        max(patches, math.prod(windows.padded) * before[-1]) <= MAX_VALUES,
        f"its windows pass dimer's limit of {MAX_VALUES:,} values for one example",
    )
    size = math.prod(windows.output) * after[-1]
    return size, size * cells * (layer.weights["kernel"].shape[-2] if layer.weights else 1)
