"""The half of `Builder` that keeps the graph, and adds the layers that only move values.

A value is the name of a layer. Shapes and axis numbers leave out the batch axis. The engine keeps
channels last, so a channels-first layer is run between two permutations. Permutations are carried
past the layers that follow until they cancel, so the named layers have their channels last.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from dimer.network.graph import Graph
from dimer.network.layers.layer import INPUT, PART, Layer, Shape

Operand = str | np.ndarray | float


class ShapeBuilder:
    """Names layers, and reshapes, permutes, pads, crops and joins them. Use it as `Builder`."""

    def __init__(self, start: Sequence[int] | Graph) -> None:
        """Start from an input shape, or from the layers of a graph."""
        if isinstance(start, Graph):
            self._graph = Graph(start.input_shape, start.layers)
        else:
            self._graph = Graph(start)
        self._layers = {layer.name: layer for layer in self._graph.layers}

    def shape(self, x: str) -> Shape:
        """One example's shape at x.

        Parameters
        ----------
        x : str

        Returns
        -------
        tuple of int

        Examples
        --------
        >>> from dimer.network import Builder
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
        >>> from dimer.network import Builder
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
        **config
            The settings of this kind of layer.

        Returns
        -------
        str

        Examples
        --------
        >>> from dimer.network import Builder
        >>> build = Builder((20, 4))
        >>> build.shape(build.add("max_pool", "input", window=5))
        (4, 4)
        """
        stem = name or f"{PART}{kind}_{len(self._layers)}"
        unique = stem
        count = 1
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

        Returns
        -------
        str

        Examples
        --------
        >>> from dimer.network import Builder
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
        order : list of int
        name : str, optional

        Returns
        -------
        str

        Examples
        --------
        >>> from dimer.network import Builder
        >>> build = Builder((20, 4))
        >>> build.shape(build.permute("input", [1, 0]))
        (4, 20)
        """
        source, before = self._beneath(x)
        identity = list(range(len(before)))
        if sorted(order) != identity:
            return self.add("permute", x, order=order, name=name)
        joined = [before[axis] for axis in order]
        if joined == identity:
            return source
        return self.add("permute", source, order=joined, name=name)

    def move_axis(self, x: str, source: int, target: int) -> str:
        """Move one axis, as `numpy.moveaxis` does.

        Parameters
        ----------
        x : str
        source, target : int
            The axis's place before and after.

        Returns
        -------
        str

        Examples
        --------
        >>> from dimer.network import Builder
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
        shape : tuple of int
            One length may be -1.
        name : str, optional

        Returns
        -------
        str

        Examples
        --------
        >>> from dimer.network import Builder
        >>> build = Builder((20, 4))
        >>> build.shape(build.reshape("input", (-1, 8)))
        (10, 8)
        """
        if tuple(shape) == self.shape(x):
            return x
        return self.add("reshape", x, shape=shape, name=name)

    def flatten(self, x: str, *, name: str | None = None) -> str:
        """All of an example's values on one axis.

        Parameters
        ----------
        x : str
        name : str, optional

        Returns
        -------
        str

        Examples
        --------
        >>> from dimer.network import Builder
        >>> build = Builder((20, 4))
        >>> build.shape(build.flatten("input"))
        (80,)
        """
        return self.reshape(x, [math.prod(self.shape(x))], name=name)

    def pad(self, x: str, widths: Any, value: float = 0.0, *, name: str | None = None) -> str:
        """Add a constant value at the ends of the axes.

        Parameters
        ----------
        x : str
        widths : list of pairs
            (before, after) for each axis.
        value : float
        name : str, optional

        Returns
        -------
        str

        Examples
        --------
        >>> from dimer.network import Builder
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
        axis : int
        indices : list of int, or slice
        name : str, optional

        Returns
        -------
        str

        Examples
        --------
        >>> from dimer.network import Builder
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
        axis : int
        times : int
            How often each value stands in the result.
        name : str, optional

        Returns
        -------
        str

        Examples
        --------
        >>> from dimer.network import Builder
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

        Returns
        -------
        str

        Examples
        --------
        >>> from dimer.network import Builder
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

        Returns
        -------
        str

        Examples
        --------
        >>> from dimer.network import Builder
        >>> build = Builder((20, 4))
        >>> build.shape(build.concatenate(["input", np.zeros((20, 2))]))
        (20, 6)
        """
        layers, order = self._aligned(xs)
        return self.permute(self.add("concatenate", layers, name=name, axis=order[axis]), order)
