"""Builds a graph in the terms that frameworks use, for every importer: the layers that compute."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from dimer.errors import InputError, check_choice
from dimer.network.layers.padding import Padding, Sizes, explicit
from dimer.network.shape_builder import Operand, ShapeBuilder

_OPERATIONS = ("add", "subtract", "multiply", "divide", "average", "maximum", "minimum")


class Builder(ShapeBuilder):
    """Adds layers to a graph.

    Each method reads the layer named `x`, and returns the name of its result. `name` is the user's
    name for a layer; without one, a layer counts as part of another and is left out of
    `Model.layer_names`.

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

    def dense(self, x: str, kernel: Any, bias: Any = None, *, name: str | None = None) -> str:
        """``x @ kernel + bias`` on the last axis.

        Parameters
        ----------
        x : str
        kernel : array, shape (inputs, units)
        bias : array, shape (units,), optional
        name : str, optional

        Returns
        -------
        str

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

        Returns
        -------
        str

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

        Returns
        -------
        str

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
        function : {"max", "avg", "sum"}
        axes : list of int
        keepdims : bool
            Keep those axes, with the length 1.
        name : str, optional

        Returns
        -------
        str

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
        function : str
            Such as "relu" or "sigmoid".
        name : str, optional
        **settings
            That function's settings, which docs/model-file.md lists.

        Returns
        -------
        str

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
        beta : float

        Returns
        -------
        str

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
        axis : int
        log : bool
            Give the logarithms of the probabilities.
        name : str, optional

        Returns
        -------
        str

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
        slope : array
            It broadcasts against x as in NumPy.
        name : str, optional

        Returns
        -------
        str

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
        scale, shift : array or number, optional
            By default 1 and 0.
        name : str, optional

        Returns
        -------
        str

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
        mean, variance : array
        gamma, beta : array, optional
            The scale and shift that follow.
        epsilon : float
            It is added to the variance.
        axis : int or list of int
        name : str, optional

        Returns
        -------
        str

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
        axes : list of int
        gamma, beta : array, optional
            The scale and shift that follow. They broadcast against x.
        epsilon : float
            It is added to the variance.
        name : str, optional

        Returns
        -------
        str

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

    def merge(self, operation: str, xs: Sequence[Operand], *, name: str | None = None) -> str:
        """Add, subtract, multiply, divide, average, maximum or minimum of layers and constants.

        Parameters
        ----------
        operation : {"add", "subtract", "multiply", "divide", "average", "maximum", "minimum"}
        xs : list of str, arrays or numbers
            Layers, and constants in one example's shape. Subtraction and division take two.
        name : str, optional

        Returns
        -------
        str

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
            result = self._merge_constant(operation, xs, factors, name)
            if result is not None:
                return result
        layers, order = self._aligned(xs)
        x = self.add("add" if factors else operation, layers, name=name, factors=factors)
        return self.permute(x, order)

    def _merge_constant(
        self, operation: str, xs: Sequence[Operand], factors: list[float] | None, name: str | None
    ) -> str | None:
        """A layer and a constant merged by an affine layer or a clip; None if neither can do it."""
        side = 0 if isinstance(xs[0], str) else 1
        x = str(xs[side])
        constant = np.asarray(xs[1 - side], float)
        if np.broadcast_shapes(constant.shape, self.shape(x)) != self.shape(x):
            return None
        if factors:
            return self.affine(x, factors[side], factors[1 - side] * constant, name=name)
        if operation == "multiply":
            return self.affine(x, constant, name=name)
        if constant.size > 1:
            return None
        if operation == "maximum":
            return self.activation(x, "clip", name=name, low=constant.item())
        return self.activation(x, "clip", name=name, high=constant.item())
