"""What a network's last operations make of its outputs: probabilities, numbers or bare scores.

Only the operations are read, never the network's output on some input: a number can be small on
random inputs and large on real ones. A graph's layers and a PyTorch module's calls are both
described as `Operation`s, so that one set of rules serves both.
"""

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from graphlib import TopologicalSorter
from itertools import product

import numpy as np

from dimer.network.graph import Graph
from dimer.network.layers.layer import INPUT, Layer, Shape
from dimer.network.layers.rules import EXTERNAL, RULES
from dimer.network.layout import squeezed

_ROUNDING = 1e-6
# Probabilities are often clipped a little way short of 0 and 1.
_CLIPPING = 1e-2


class Role(Enum):
    """What an operation does, as far as the head is concerned."""

    SOFTMAX = auto()
    LOG_SOFTMAX = auto()
    SIGMOID = auto()
    WEIGHTS = auto()  # a convolution or a dense layer
    CONSTANT = auto()
    RESHAPE = auto()  # keeps the values in their order
    MOVE = auto()  # picks, joins or pools values
    ARITHMETIC = auto()  # a sum, difference, product, maximum or minimum
    MONOTONE = auto()  # exp, log or a clip
    ACTIVATION = auto()  # any other function of one value, or a quotient
    ELEMENTWISE = auto()  # anything else that leaves values in their places, as normalization does
    OTHER = auto()


SQUASHES = (Role.SOFTMAX, Role.LOG_SOFTMAX, Role.SIGMOID)
RUNNABLE = (Role.CONSTANT, Role.RESHAPE, Role.MOVE, Role.ARITHMETIC, Role.MONOTONE)
_OPAQUE = (Role.WEIGHTS, Role.OTHER)


@dataclass(frozen=True, eq=False, repr=False)
class Operation:
    """One step of a network. Its shape and axes count the batch axis."""

    role: Role
    shape: Shape
    inputs: Sequence["Operation"] = ()
    # The step on float64 arrays, if its role is `RUNNABLE`.
    run: Callable[..., np.ndarray] = np.asarray
    # The axis of a softmax, or those along which the same weights are applied again.
    axes: Shape = ()


@dataclass(frozen=True)
class Ending:
    """What a flat output is.

    Attributes
    ----------
    outputs : str
        "softmax" or "log_softmax" if they are probabilities that sum to 1, "sigmoid" if they are
        separate probabilities, "number" after any other activation, and else "bare".
    along_positions : bool
        Whether they belong to different positions of a convolution, as a profile's do.
    """

    outputs: str = "bare"
    along_positions: bool = False


@dataclass(frozen=True)
class _Range:
    """The least and the most that each value can be, and one value between them."""

    low: np.ndarray
    high: np.ndarray
    inner: np.ndarray


def last_computing(operation: Operation) -> Operation:
    """The operation beneath any change of shape."""
    while operation.role is Role.RESHAPE:
        operation = operation.inputs[0]
    return operation


def ending_of(output: Operation) -> Ending:
    """Read the operations that lead to an output of the shape (examples, ...)."""
    last = last_computing(output)
    with np.errstate(all="ignore"):
        bounds = _range_of(output)
        along_positions = _along_positions(output)
        if bounds is not None:
            outputs = _meaning(bounds)
        else:
            outputs = "number" if last.role in (Role.MONOTONE, Role.ACTIVATION) else "bare"
    if last.role in (Role.SOFTMAX, Role.LOG_SOFTMAX) and "softmax" not in outputs:
        # The output holds several softmaxes, such as one for each strand or position.
        along_positions = math.prod(output.shape[1:]) > 1
    return Ending(outputs, along_positions)


def _meaning(bounds: _Range) -> str:
    low = bounds.low[0]
    high = bounds.high[0]
    inner = bounds.inner[0]
    never_negative = np.all(low >= -_ROUNDING)
    if inner.size > 1 and never_negative and abs(inner.sum() - 1) <= _ROUNDING:
        return "softmax"
    if inner.size > 1 and abs(np.exp(inner).sum() - 1) <= _ROUNDING:
        return "log_softmax"
    within = never_negative and np.all(high <= 1 + _ROUNDING)
    # Half a sigmoid lies between 0 and 1 too, but is a number on a scale of its own.
    spans = np.all(low <= _CLIPPING) and np.all(high >= 1 - _CLIPPING)
    return "sigmoid" if within and spans else "number"


def _in_order(output: Operation, stops: Collection[Role]) -> list[Operation]:
    """The operations from the last ones with these roles to the output, each after its inputs."""
    inputs: dict[Operation, Sequence[Operation]] = {}
    waiting = [output]
    while waiting:
        operation = waiting.pop()
        if operation not in inputs:
            inputs[operation] = () if operation.role in stops else operation.inputs
            waiting += inputs[operation]
    return list(TopologicalSorter(inputs).static_order())


def _range_of(output: Operation) -> _Range | None:
    """The output's range, if it is made of softmaxes and sigmoids with no weights after them."""
    operations = _in_order(output, (*SQUASHES, *_OPAQUE))
    if any(operation.role in _OPAQUE for operation in operations):
        return None
    random = np.random.default_rng(0)
    ranges: dict[Operation, _Range] = {}
    squashes: dict[tuple[object, ...], _Range] = {}
    for operation in operations:
        if operation.role in SQUASHES:
            # The same function of the same scores may be computed twice, as in (1 - p, p).
            key = (operation.role, operation.axes, *operation.inputs)
            ranges[operation] = squashes.setdefault(key, _range_of_squash(operation, random))
        else:
            ranges[operation] = _range_after(operation, [ranges[x] for x in operation.inputs])
    return ranges[output]


def _range_of_squash(operation: Operation, random: np.random.Generator) -> _Range:
    """The inner value is arbitrary, so what sums to 1 there does so on every input."""
    low = np.zeros(operation.shape)
    high = np.ones(operation.shape)
    inner = random.uniform(0.1, 0.9, operation.shape)
    if operation.role is not Role.SIGMOID:
        inner /= inner.sum(operation.axes, keepdims=True)
    if operation.role is Role.LOG_SOFTMAX:
        return _Range(np.log(low), np.log(high), np.log(inner))
    return _Range(low, high, inner)


def _range_after(operation: Operation, inputs: list[_Range]) -> _Range:
    if operation.role not in RUNNABLE:
        unknown = np.broadcast_to(np.nan, operation.shape)
        return _Range(unknown, unknown, unknown)
    # Each of these operations is monotone in each input, so its extremes lie at their ends.
    ends = [(x.low, x.high) for x in inputs]
    corners = product(*ends) if len(inputs) <= 2 else zip(*ends, strict=True)
    values = [operation.run(*corner) for corner in corners]
    inner = operation.run(*[x.inner for x in inputs])
    return _Range(np.min(values, axis=0), np.max(values, axis=0), inner)


def _along_positions(output: Operation) -> bool:
    """Number the positions at the last weights, and see if the outputs have different numbers."""
    if math.prod(output.shape[1:]) == 1:
        return False
    numbers: dict[Operation, np.ndarray] = {}
    for operation in _in_order(output, _OPAQUE):
        found = _positions_after(operation, numbers)
        if found is not None and _differ(found):
            numbers[operation] = found
    return output in numbers and _differ(numbers[output][0])


def _positions_after(
    operation: Operation, numbers: dict[Operation, np.ndarray]
) -> np.ndarray | None:
    if operation.role is Role.WEIGHTS:
        lengths = [n if axis in operation.axes else 1 for axis, n in enumerate(operation.shape)]
        places = np.arange(math.prod(lengths), dtype=float).reshape(lengths)
        return np.broadcast_to(places, operation.shape)
    numbered = [numbers[x] for x in operation.inputs if x in numbers]
    if not numbered or operation.role is Role.OTHER:
        return None
    if operation.role in (Role.RESHAPE, Role.MOVE):
        return operation.run(*[numbers.get(x, np.zeros(x.shape)) for x in operation.inputs])
    return np.broadcast_to(numbered[0], operation.shape)


def _differ(positions: np.ndarray) -> bool:
    return positions.size > 0 and bool(np.ptp(positions) > 1e-3)


def ending_of_graph(graph: Graph) -> Ending:
    """`ending_of` for a graph's layers."""
    operations = {INPUT: Operation(Role.OTHER, (1, *graph.input_shape))}
    endings = {}
    reciprocals = {x.name for x in graph.layers if x.config.get("function") == "reciprocal"}
    for layer in graph.layers:
        inputs = [operations[name] for name in layer.inputs]
        operations[layer.name] = _operation(graph, layer, inputs)
        if layer.kind == "multiply" and not reciprocals.isdisjoint(layer.inputs):
            operations[layer.name] = replace(operations[layer.name], role=Role.ACTIVATION)
        if layer.kind == EXTERNAL:
            endings[operations[layer.name]] = layer.config["module"].ending
    output = operations[graph.output]
    return endings.get(last_computing(output)) or ending_of(output)


def _operation(graph: Graph, layer: Layer, inputs: list[Operation]) -> Operation:
    shape = (1, *graph.shapes[layer.name])
    if layer.kind == "constant":
        return Operation(Role.CONSTANT, shape, run=lambda: layer.weights["value"][None])
    if layer.kind == EXTERNAL:
        along_positions = layer.config["module"].ending.along_positions
        return Operation(Role.WEIGHTS, shape, axes=(1,) if along_positions else ())
    if "kernel" in layer.weights:
        return Operation(Role.WEIGHTS, shape, axes=tuple(range(1, len(shape) - 1)))
    if layer.kind == "softmax":
        role = Role.LOG_SOFTMAX if layer.config["log"] else Role.SOFTMAX
        return Operation(role, shape, inputs, axes=(layer.config["axis"] + 1,))

    def run(*values: np.ndarray) -> np.ndarray:
        step = RULES[layer.kind].prepare(layer, graph.input_shapes(layer), np.dtype(float))
        return step(*[np.ascontiguousarray(x, float) for x in values])[0]

    return Operation(_role(graph, layer), shape, inputs, run)


def _role(graph: Graph, layer: Layer) -> Role:
    if layer.kind == "activation":
        return _ROLES.get(layer.config["function"], Role.ACTIVATION)
    if layer.kind == "permute" and len(squeezed(graph.shapes[layer.name])) <= 1:
        return Role.RESHAPE
    if len(layer.inputs) > 2 and min(layer.config.get("factors", [0])) < 0:
        return Role.ELEMENTWISE
    return _ROLES.get(layer.kind, Role.OTHER)


# By a layer's kind, or an activation's function.
_ROLES = {
    "reshape": Role.RESHAPE,
    "prelu": Role.ACTIVATION,
    "layer_norm": Role.ELEMENTWISE,
    **dict.fromkeys(("sigmoid", "hard_sigmoid"), Role.SIGMOID),
    **dict.fromkeys(("exponential", "log", "clip"), Role.MONOTONE),
    **dict.fromkeys(("affine", "add", "multiply", "maximum", "minimum"), Role.ARITHMETIC),
    **dict.fromkeys(("permute", "pad", "take", "concatenate", "max_pool", "avg_pool"), Role.MOVE),
}
