"""Builds a graph in the terms that frameworks use, for every importer.

A value is the name of a layer. Shapes and axis numbers leave out the batch axis. The engine keeps
channels last, so a channels-first layer is run between two permutations. Permutations are carried
past the layers that follow until they cancel, so the named layers have their channels last.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from dimer.errors import InputError, check_choice
from dimer.network.graph import Graph
from dimer.network.layers.layer import INPUT, PART, Layer, Shape
from dimer.network.layers.padding import Padding, Sizes, explicit

Operand = str | np.ndarray | float

_OPERATIONS = ("add", "subtract", "multiply", "divide", "average", "maximum", "minimum")


class Builder:
    """Adds layers to a graph. Each method returns the name of its result.

    `name` is the user's name for a layer; without one, a layer counts as part of another and is
    left out of `Model.layer_names`.

    Parameters
    ----------
    start : tuple of int, or Graph
        One example's shape, or a graph whose layers are to be built on.

    Examples
    --------
    >>> build = Builder((4, 20))
    >>> x = build.conv("input", np.ones((5, 4, 8)), padding="same", channels_first=True)
    >>> x = build.activation(x, "relu", name="motifs")
    >>> build.shape(x), build.graph(x).shapes["motifs"]
    ((8, 20), (20, 8))
    """

    def __init__(self, start: Sequence[int] | Graph) -> None:
        """Start from an input shape, or from the layers of a graph."""
        known = isinstance(start, Graph)
        self._graph = Graph(start.input_shape, start.layers) if known else Graph(start)  # type: ignore
        self._layers = {layer.name: layer for layer in self._graph.layers}

    def shape(self, x: str) -> Shape:
        """One example's shape at x.

        Parameters
        ----------
        x : str
            The layer to read.

        Returns
        -------
        tuple of int

        Examples
        --------
        >>> build = Builder((20, 4))
        >>> build.shape("input")
        (20, 4)
        """
        return self._graph.shapes[x]

    def graph(self, output: str) -> Graph:
        """The finished graph, without the layers that do not lead to `output`.

        Parameters
        ----------
        output : str
            The last layer.

        Returns
        -------
        Graph

        Examples
        --------
        >>> build = Builder((20, 4))
        >>> build.graph(build.flatten("input")).output_shape
        (80,)
        """
        return self._graph.until(output)

    def add(
        self,
        kind: str,
        inputs: str | Sequence[str],
        weights: Mapping[str, Any] | None = None,
        *,
        name: str | None = None,
        **config: Any,
    ) -> str:
        """Add a layer of any kind as it is given. Weights and settings of None are left out.

        Parameters
        ----------
        kind : str
            A kind from docs/model-file.md, which lists the weights and settings of each.
        inputs : str or list of str
            The layers to read.
        weights : dict of name to array, optional
        name : str, optional
            The layer's name.
        **config
            The settings of this kind of layer.

        Returns
        -------
        str
            The name of the result.

        Examples
        --------
        >>> build = Builder((20, 4))
        >>> build.shape(build.add("max_pool", "input", window=5))
        (4, 4)
        """
        unique = name or f"{PART}{kind}_{len(self._layers)}"
        count = 1
        stem = unique
        while unique in self._graph.shapes:
            count += 1
            unique = f"{stem}_{count}"
        inputs = (inputs,) if isinstance(inputs, str) else tuple(inputs)
        weights = {key: value for key, value in (weights or {}).items() if value is not None}
        config = {key: value for key, value in config.items() if value is not None}
        self._layers[unique] = self._graph.append(Layer(unique, kind, inputs, weights, config))
        return unique

    def source(self, x: str) -> str:
        """The layer that computed the values of x, beneath any change of shape.

        Parameters
        ----------
        x : str
            The layer to read.

        Returns
        -------
        str

        Examples
        --------
        >>> build = Builder((20, 4))
        >>> build.source(build.flatten("input"))
        'input'
        """
        while x != INPUT and self._layers[x].kind in ("permute", "reshape"):
            x = self._layers[x].inputs[0]
        return x

    def _beneath(self, x: str) -> tuple[str, Shape]:
        """The layer of which x is a permutation, and that permutation."""
        layer = self._layers.get(x)
        if layer is not None and layer.kind == "permute":
            return layer.inputs[0], layer.config["order"]
        return x, tuple(range(len(self.shape(x))))

    def _unpermuted(self, weight: Any, order: Shape) -> np.ndarray | None:
        """A weight that broadcasts against a permuted layer, for the layer beneath."""
        if weight is None or np.ndim(weight) > len(order):
            return weight
        return np.array(weight, ndmin=len(order)).transpose(np.argsort(order))

    def permute(self, x: str, order: Sequence[int], *, name: str | None = None) -> str:
        """Axis i of the result is axis ``order[i]`` of x.

        Parameters
        ----------
        x : str
            The layer to read.
        order : list of int
        name : str, optional
            The layer's name.

        Returns
        -------
        str
            The name of the result.

        Examples
        --------
        >>> build = Builder((20, 4))
        >>> build.shape(build.permute("input", [1, 0]))
        (4, 20)
        """
        source, before = self._beneath(x)
        identity = list(range(len(before)))
        if sorted(order) != identity:
            return self.add("permute", x, order=order, name=name)
        joined = [before[axis] for axis in order]
        return (
            source if joined == identity else self.add("permute", source, order=joined, name=name)
        )

    def move_axis(self, x: str, source: int, target: int) -> str:
        """Move one axis, as `numpy.moveaxis` does.

        Parameters
        ----------
        x : str
            The layer to read.
        source, target : int
            The axis's place before and after.

        Returns
        -------
        str
            The name of the result.

        Examples
        --------
        >>> build = Builder((2, 3, 4))
        >>> build.shape(build.move_axis("input", 0, -1))
        (3, 4, 2)
        """
        order = list(range(len(self.shape(x))))
        order.insert(target % len(order), order.pop(source))
        return self.permute(x, order)

    def reshape(self, x: str, shape: Sequence[int], *, name: str | None = None) -> str:
        """The same values, in the same order, in another shape.

        Parameters
        ----------
        x : str
            The layer to read.
        shape : tuple of int
            One length may be -1.
        name : str, optional
            The layer's name.

        Returns
        -------
        str
            The name of the result.

        Examples
        --------
        >>> build = Builder((20, 4))
        >>> build.shape(build.reshape("input", (-1, 8)))
        (10, 8)
        """
        return (
            x if tuple(shape) == self.shape(x) else self.add("reshape", x, shape=shape, name=name)
        )

    def flatten(self, x: str, *, name: str | None = None) -> str:
        """All of an example's values on one axis.

        Parameters
        ----------
        x : str
            The layer to read.
        name : str, optional
            The layer's name.

        Returns
        -------
        str
            The name of the result.

        Examples
        --------
        >>> build = Builder((20, 4))
        >>> build.shape(build.flatten("input"))
        (80,)
        """
        return self.reshape(x, [math.prod(self.shape(x))], name=name)

    def dense(self, x: str, kernel: Any, bias: Any = None, *, name: str | None = None) -> str:
        """``x @ kernel + bias`` on the last axis.

        Parameters
        ----------
        x : str
            The layer to read.
        kernel : array, shape (inputs, units)
        bias : array, shape (units,), optional
        name : str, optional
            The layer's name.

        Returns
        -------
        str
            The name of the result.

        Examples
        --------
        >>> from dimer import Model
        >>> build = Builder((2,))
        >>> x = build.dense("input", [[3], [2]], [-4])
        >>> Model(build.graph(x)).predict([[1, 2]])
        array([[3.]])
        """
        return self.add("dense", x, {"kernel": kernel, "bias": bias}, name=name)

    def conv(
        self,
        x: str,
        kernel: Any,
        bias: Any = None,
        *,
        strides: Sizes = 1,
        padding: Padding = "valid",
        dilation: Sizes = 1,
        groups: int = 1,
        channels_first: bool = False,
        name: str | None = None,
    ) -> str:
        """A convolution as the frameworks compute it, without flipping the kernel.

        Parameters
        ----------
        x : str
            The layer to read.
        kernel : array, shape (*window, channels / groups, filters)
            It has this layout wherever the channels of x are.
        bias : array, shape (filters,), optional
        strides, dilation : int, or one for each spatial axis
        padding : "valid", "same", "same_lower", "causal", int or list
            A list has a number, or a pair (before, after), for each spatial axis.
        groups : int
            The number of groups of channels that are convolved apart.
        channels_first : bool
            Whether x, and so the result, has its channels on the first axis.
        name : str, optional
            The layer's name.

        Returns
        -------
        str
            The name of the result.

        Examples
        --------
        >>> build = Builder((20, 4))
        >>> build.shape(build.conv("input", np.ones((5, 4, 8))))
        (16, 8)
        """
        x = self.move_axis(x, 0, -1) if channels_first else x
        pads = explicit(padding, self.shape(x)[:-1], np.shape(kernel)[:-2], strides, dilation)
        config = {"strides": strides, "padding": pads, "dilation": dilation, "groups": groups}
        x = self.add("conv", x, {"kernel": kernel, "bias": bias}, name=name, **config)
        return self.move_axis(x, -1, 0) if channels_first else x

    def pool(
        self,
        x: str,
        function: str,
        window: Sizes,
        *,
        strides: Sizes | None = None,
        padding: Padding = "valid",
        dilation: Sizes = 1,
        ceil: bool = False,
        count_padding: bool = False,
        channels_first: bool = False,
        name: str | None = None,
    ) -> str:
        """The maximum or the average of each window.

        Parameters
        ----------
        x : str
            The layer to read.
        function : {"max", "avg"}
        window, strides, dilation : int, or one for each spatial axis
            By default the strides are the window.
        padding : "valid", "same", "same_lower", "causal", int or list
            A list has a number, or a pair (before, after), for each spatial axis.
        ceil : bool
            Keep a last window that hangs over the end.
        count_padding : bool
            Count the padding as zeros in an average.
        channels_first : bool
            Whether x, and so the result, has its channels on the first axis.
        name : str, optional
            The layer's name.

        Returns
        -------
        str
            The name of the result.

        Examples
        --------
        >>> build = Builder((20, 4))
        >>> build.shape(build.pool("input", "max", 3, ceil=True))
        (7, 4)
        """
        x = self.move_axis(x, 0, -1) if channels_first else x
        size = self.shape(x)[:-1]
        strides = window if strides is None else strides
        given = explicit(padding, size, window, strides, dilation)
        pads = explicit(given, size, window, strides, dilation, ceil)
        if count_padding and np.any(given):
            x = self.pad(x, [*given, (0, 0)])
            pads = np.subtract(pads, given).tolist()
        config = {"window": window, "strides": strides, "padding": pads, "dilation": dilation}
        x = self.add(f"{function}_pool", x, name=name, weights=None, **config)
        return self.move_axis(x, -1, 0) if channels_first else x

    def reduce(
        self,
        x: str,
        function: str,
        axes: Sequence[int],
        *,
        keepdims: bool = False,
        name: str | None = None,
    ) -> str:
        """The "max", "avg" or "sum" over some axes, which is what global pooling is.

        Parameters
        ----------
        x : str
            The layer to read.
        function : {"max", "avg", "sum"}
        axes : list of int
        keepdims : bool
            Keep those axes, with the length 1.
        name : str, optional
            The layer's name.

        Returns
        -------
        str
            The name of the result.

        Examples
        --------
        >>> build = Builder((20, 4))
        >>> build.shape(build.reduce("input", "max", [0]))
        (4,)
        """
        shape = self.shape(x)
        axes = sorted({range(len(shape))[axis] for axis in axes})
        kept = [axis for axis in range(len(shape)) if axis not in axes]
        count = math.prod(shape[axis] for axis in axes)
        x = self.reshape(self.permute(x, axes + kept), [count, math.prod(shape) // count])
        if function == "sum":
            x = self.affine(self.pool(x, "avg", count), count, name=name)
        else:
            x = self.pool(x, function, count, name=name)
        ones = [1 if axis in axes else n for axis, n in enumerate(shape)]
        return self.reshape(x, ones if keepdims else [shape[axis] for axis in kept])

    def activation(self, x: str, function: str, *, name: str | None = None, **settings: Any) -> str:
        """A function from `ACTIVATIONS`, with its settings.

        Parameters
        ----------
        x : str
            The layer to read.
        function : str
            Such as "relu" or "sigmoid".
        name : str, optional
            The layer's name.
        **settings
            That function's settings, which docs/model-file.md lists.

        Returns
        -------
        str
            The name of the result.

        Examples
        --------
        >>> from dimer import Model
        >>> build = Builder((2,))
        >>> x = build.activation("input", "relu", slope=0.5)
        >>> Model(build.graph(x)).predict([[-2, 3]])
        array([[-1.,  3.]])
        """
        x, order = self._beneath(x)
        layer = self._layers.get(x)
        if function == "log" and layer and layer.kind == "softmax" and not layer.config["log"]:
            x = self.add("softmax", layer.inputs, name=name, axis=layer.config["axis"], log=True)
        else:
            x = self.add("activation", x, name=name, function=function, **settings)
        return self.permute(x, order)

    def softplus(self, x: str, beta: float = 1.0) -> str:
        """``log(1 + exp(beta · x)) / beta``. With a beta of −1 it is the log of the sigmoid.

        Parameters
        ----------
        x : str
            The layer to read.
        beta : float

        Returns
        -------
        str
            The name of the result.

        Examples
        --------
        >>> from dimer import Model
        >>> build = Builder((1,))
        >>> x = build.softplus("input")
        >>> Model(build.graph(x)).predict([[0]])
        array([[0.69314718]])
        """
        if beta == 1:
            return self.activation(x, "softplus")
        return self.affine(self.softplus(self.affine(x, beta)), 1 / beta)

    def softmax(self, x: str, axis: int = -1, *, log: bool = False, name: str | None = None) -> str:
        """Probabilities that sum to 1 along an axis.

        Parameters
        ----------
        x : str
            The layer to read.
        axis : int
        log : bool
            Give the logarithms of the probabilities.
        name : str, optional
            The layer's name.

        Returns
        -------
        str
            The name of the result.

        Examples
        --------
        >>> from dimer import Model
        >>> build = Builder((2,))
        >>> x = build.softmax("input")
        >>> Model(build.graph(x)).predict([[3, 3]])
        array([[0.5, 0.5]])
        """
        x, order = self._beneath(x)
        return self.permute(self.add("softmax", x, name=name, axis=order[axis], log=log), order)

    def prelu(self, x: str, slope: Any, *, name: str | None = None) -> str:
        """x where it is positive, and else ``slope * x``.

        Parameters
        ----------
        x : str
            The layer to read.
        slope : array
            It broadcasts against x as in NumPy.
        name : str, optional
            The layer's name.

        Returns
        -------
        str
            The name of the result.

        Examples
        --------
        >>> from dimer import Model
        >>> build = Builder((2,))
        >>> x = build.prelu("input", [0.5, 0.25])
        >>> Model(build.graph(x)).predict([[-4, -4]])
        array([[-2., -1.]])
        """
        x, order = self._beneath(x)
        weights = {"slope": self._unpermuted(slope, order)}
        return self.permute(self.add("prelu", x, weights, name=name), order)

    def affine(
        self, x: str, scale: Any = None, shift: Any = None, *, name: str | None = None
    ) -> str:
        """``x * scale + shift``, which broadcast against x as in NumPy.

        Parameters
        ----------
        x : str
            The layer to read.
        scale, shift : array or number, optional
            By default 1 and 0.
        name : str, optional
            The layer's name.

        Returns
        -------
        str
            The name of the result.

        Examples
        --------
        >>> from dimer import Model
        >>> build = Builder((2,))
        >>> x = build.affine("input", [2, 3], 1)
        >>> Model(build.graph(x)).predict([[1, 1]])
        array([[3., 4.]])
        """
        x, order = self._beneath(x)
        weights = {"scale": self._unpermuted(scale, order), "shift": self._unpermuted(shift, order)}
        return self.permute(self.add("affine", x, weights, name=name), order)

    def batch_norm(
        self,
        x: str,
        mean: Any,
        variance: Any,
        gamma: Any = None,
        beta: Any = None,
        *,
        epsilon: float,
        axis: Sizes = -1,
        name: str | None = None,
    ) -> str:
        """Normalization by stored statistics, with one value for each place on `axis`.

        Parameters
        ----------
        x : str
            The layer to read.
        mean, variance : array
        gamma, beta : array, optional
            The scale and shift that follow.
        epsilon : float
            It is added to the variance.
        axis : int or list of int
        name : str, optional
            The layer's name.

        Returns
        -------
        str
            The name of the result.

        Examples
        --------
        >>> from dimer import Model
        >>> build = Builder((1,))
        >>> x = build.batch_norm("input", np.array([1]), np.array([4]), epsilon=0)
        >>> Model(build.graph(x)).predict([[5]])
        array([[2.]])
        """
        shape = self.shape(x)
        axes = [range(len(shape))[a] for a in np.atleast_1d(axis)]
        along = [n if a in axes else 1 for a, n in enumerate(shape)]
        with np.errstate(all="ignore"):  # The graph refuses what is not finite, by name.
            scale = (1 if gamma is None else gamma) / np.sqrt(np.asarray(variance, float) + epsilon)
            shift = (0 if beta is None else beta) - mean * scale
        if scale.size != math.prod(along):
            raise InputError(
                f"The layer {name!r} has {scale.size} means, but its input has the shape {shape}. "
                "Check the model's input shape."
            )
        return self.affine(x, scale.reshape(along), shift.reshape(along), name=name)

    def layer_norm(
        self,
        x: str,
        axes: Sequence[int],
        gamma: Any = None,
        beta: Any = None,
        *,
        epsilon: float,
        name: str | None = None,
    ) -> str:
        """Normalization by each example's own mean and variance over some axes.

        Parameters
        ----------
        x : str
            The layer to read.
        axes : list of int
        gamma, beta : array, optional
            The scale and shift that follow. They broadcast against x.
        epsilon : float
            It is added to the variance.
        name : str, optional
            The layer's name.

        Returns
        -------
        str
            The name of the result.

        Examples
        --------
        >>> from dimer import Model
        >>> build = Builder((2,))
        >>> x = build.layer_norm("input", [0], epsilon=0)
        >>> Model(build.graph(x)).predict([[1, 5]])
        array([[-1.,  1.]])
        """
        x = self.add("layer_norm", x, axes=axes, epsilon=epsilon)
        return self.affine(x, gamma, beta, name=name)

    def pad(self, x: str, widths: Any, value: float = 0.0, *, name: str | None = None) -> str:
        """Add a constant value at the ends of the axes.

        Parameters
        ----------
        x : str
            The layer to read.
        widths : list of pairs
            (before, after) for each axis.
        value : float
        name : str, optional
            The layer's name.

        Returns
        -------
        str
            The name of the result.

        Examples
        --------
        >>> build = Builder((20, 4))
        >>> build.shape(build.pad("input", [(2, 3), (0, 0)]))
        (25, 4)
        """
        source, order = self._beneath(x)
        if len(widths) != len(order):
            return self.add("pad", x, name=name, widths=widths, value=value)
        widths = [widths[axis] for axis in np.argsort(order)]
        return self.permute(self.add("pad", source, name=name, widths=widths, value=value), order)

    def take(self, x: str, axis: int, indices: Any, *, name: str | None = None) -> str:
        """Keep these places, a list or a slice, along an axis: to crop, reverse or repeat.

        Parameters
        ----------
        x : str
            The layer to read.
        axis : int
        indices : list of int, or slice
        name : str, optional
            The layer's name.

        Returns
        -------
        str
            The name of the result.

        Examples
        --------
        >>> build = Builder((20, 4))
        >>> build.shape(build.take("input", 0, slice(5, 15)))
        (10, 4)
        """
        if isinstance(indices, slice):
            indices = np.arange(self.shape(x)[axis])[indices]
        x, order = self._beneath(x)
        x = self.add("take", x, {"indices": indices}, name=name, axis=order[axis])
        return self.permute(x, order)

    def repeat(self, x: str, axis: int, times: int, *, name: str | None = None) -> str:
        """Upsample along an axis, as `numpy.repeat`.

        Parameters
        ----------
        x : str
            The layer to read.
        axis : int
        times : int
            How often each value stands in the result.
        name : str, optional
            The layer's name.

        Returns
        -------
        str
            The name of the result.

        Examples
        --------
        >>> build = Builder((20, 4))
        >>> build.shape(build.repeat("input", 0, 2))
        (40, 4)
        """
        shape = self.shape(x)
        axis = range(len(self.shape(x)))[axis]
        # The graph refuses an absurd size before the indices are made.
        Graph([*shape[:axis], shape[axis] * times, *shape[axis + 1 :]])
        return self.take(x, axis, np.arange(shape[axis] * times) // times, name=name)

    def constant(self, value: Any, *, name: str | None = None) -> str:
        """The same value, in one example's shape, for every example.

        Parameters
        ----------
        value : array
        name : str, optional
            The layer's name.

        Returns
        -------
        str
            The name of the result.

        Examples
        --------
        >>> build = Builder((20, 4))
        >>> build.shape(build.constant(np.zeros((20, 2))))
        (20, 2)
        """
        return self.add("constant", INPUT, {"value": value}, name=name)

    def _aligned(self, values: Sequence[Operand]) -> tuple[list[str], Shape]:
        """Layers with equally many axes, beneath one permutation, and that permutation."""
        xs = [x if isinstance(x, str) else self.constant(x) for x in values]
        rank = max(len(self.shape(x)) for x in xs)
        xs = [self.reshape(x, (1,) * (rank - len(self.shape(x))) + self.shape(x)) for x in xs]
        order = self._beneath(xs[0])[1]
        return [self.permute(x, np.argsort(order).tolist()) for x in xs], order

    def concatenate(self, xs: Sequence[Operand], axis: int = -1, *, name: str | None = None) -> str:
        """Join layers and constant arrays.

        Parameters
        ----------
        xs : list of str, arrays or numbers
            Layers, and constants in one example's shape.
        axis : int
        name : str, optional
            The layer's name.

        Returns
        -------
        str
            The name of the result.

        Examples
        --------
        >>> build = Builder((20, 4))
        >>> build.shape(build.concatenate(["input", np.zeros((20, 2))]))
        (20, 6)
        """
        layers, order = self._aligned(xs)
        return self.permute(self.add("concatenate", layers, name=name, axis=order[axis]), order)

    def merge(self, operation: str, xs: Sequence[Operand], *, name: str | None = None) -> str:
        """Add, subtract, multiply, divide, average, maximum or minimum of layers and constants.

        Parameters
        ----------
        operation : {"add", "subtract", "multiply", "divide", "average", "maximum", "minimum"}
        xs : list of str, arrays or numbers
            Layers, and constants in one example's shape. Subtraction and division take two.
        name : str, optional
            The layer's name.

        Returns
        -------
        str
            The name of the result.

        Examples
        --------
        >>> from dimer import Model
        >>> build = Builder((2,))
        >>> x = build.merge("multiply", ["input", "input"])
        >>> Model(build.graph(x)).predict([[2, 3]])
        array([[4., 9.]])
        """
        check_choice("operation", operation, _OPERATIONS)
        if operation == "divide":
            top, x = xs
            x = self.activation(x, "reciprocal") if isinstance(x, str) else 1 / np.asarray(x, float)
            return self.merge("multiply", [top, x], name=name)
        factors = {
            "add": [1.0] * len(xs),
            "subtract": [1.0, -1.0],
            "average": [1 / len(xs)] * len(xs),
        }.get(operation)
        if len(xs) == 2 and isinstance(xs[0], str) != isinstance(xs[1], str):
            side = 0 if isinstance(xs[0], str) else 1
            x = str(xs[side])
            c = np.asarray(xs[1 - side], float)
            if np.broadcast_shapes(c.shape, self.shape(x)) == self.shape(x):
                if factors:
                    return self.affine(x, factors[side], factors[1 - side] * c, name=name)
                if operation == "multiply":
                    return self.affine(x, c, name=name)
                if c.size == 1:
                    limit = {"low" if operation == "maximum" else "high": c.item()}
                    return self.activation(x, "clip", name=name, **limit)
        layers, order = self._aligned(xs)
        x = self.add("add" if factors else operation, layers, name=name, factors=factors)
        return self.permute(x, order)
