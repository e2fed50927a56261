"""A trained network with its classes: what every loader returns and every analysis takes."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import h5py
import numpy as np

from dimer.data.axes import Axes, as_column
from dimer.data.stores.rows import chunks
from dimer.errors import InputError, PathLike, check_choice, listing, require, warn
from dimer.files import storage
from dimer.network import file, heads, layout, views
from dimer.network.engine.program import Linearized, Program
from dimer.network.engine.prune import prune
from dimer.network.engine.simplify import fused, simplify, split_at_dense
from dimer.network.graph import Graph
from dimer.network.layers.layer import PART, Layer, Shape
from dimer.network.layers.rules import EXTERNAL, RULES
from dimer.network.summary import describe, digest, submodule_name

if TYPE_CHECKING:
    from dimer.network.engine.device import Engine

# The values that `linearize` may hold for its pullback.
_BATCH_VALUES = 2**26
_RECORD = ("classes", "input_axes", "history", "metrics", "seen")
_MOVES = ("reshape", "permute", "pad", "take", "constant")


class _Same:
    """The default of an argument that is to stay as it is."""

    def __repr__(self) -> str:
        return "same"


_SAME: Any = _Same()


class Model:
    """A trained network with its classes.

    Parameters
    ----------
    graph : Graph
    classes : sequence, optional
        One label for each output, in order; two for a single sigmoid or logit. By default 0, 1, ….
    head : str, optional
        What the outputs mean, if the last layer does not show it: "logits", "logit" (one output
        before its sigmoid), "regression" or "track". "undecided" reads several bare outputs as
        logits, which `extract` accepts only once `classes` or its `y` says that they are.
    input_axes : list of names, or dict of name to coordinates, optional
        The layout of the training data. Data with the same names is brought into this order.
    history : DataFrame, optional
    metrics : dict, optional
    seen : uint64 array, optional
        The record of training, which is saved with the model. `seen` holds a fingerprint of each
        example's id that shaped the weights.

    Examples
    --------
    >>> build = dimer.network.Builder((2,))
    >>> graph = build.graph(build.dense("input", [[1, 0, 0], [0, 1, 2]], name="scores"))
    >>> model = Model(graph, classes=["a", "b", "c"])
    >>> model.logits([[3, 1]])
    array([[3., 1., 2.]])
    >>> model.restrict(["b", "c"]).classify([[3, 1]]).tolist()
    ['c']
    """

    def __init__(
        self,
        graph: Graph,
        *,
        classes: Any = None,
        head: str | None = None,
        input_axes: Mapping[str, Any] | Sequence[str] | None = None,
        history: Any = None,
        metrics: Mapping[str, Any] | None = None,
        seen: np.ndarray | None = None,
    ) -> None:
        graph = graph.until(graph.output)
        self._graph = graph
        self._undecided = head == heads.UNDECIDED and (classes is None or np.size(classes) == 0)
        if head == heads.UNDECIDED:
            head = "logits"
        self.head = heads.head_of(graph, classes) if head is None else head
        # Only a head that was guessed may be overruled by naming two classes.
        self._guessed = head is None and self.head == "regression"
        if head is not None:
            check_choice("head", head, heads.HEADS)
            heads.check_head(graph, head)
        self.classes = heads.checked_classes(classes, self.head, math.prod(graph.output_shape))
        self.input_axes = None
        if input_axes is not None:
            self.input_axes = layout.checked_axes(input_axes, graph.input_shape)
        self.history = history
        self.seen = seen
        self.metrics = dict(metrics or {})

    def __getstate__(self) -> dict[str, Any]:
        # What is cached stays behind, so that a model pickles and hashes the same after use.
        kept = ("_graph", "_guessed", "_undecided", "head", *_RECORD)
        return {name: getattr(self, name) for name in kept}

    def _arguments(self) -> dict[str, Any]:
        """What the constructor makes this model from."""
        arguments = {key: getattr(self, key) for key in _RECORD}
        arguments["graph"] = self._graph
        arguments["head"] = None if self._guessed else self.head
        if self._undecided:
            arguments.update(head=heads.UNDECIDED, classes=[])
        return arguments

    def __repr__(self) -> str:
        text = describe(self._graph, self.head, self.classes, self.input_axes)
        if self._undecided:
            text += "\nThe outputs may be tasks instead: name classes=, or choose a readout."
        return text

    def replace(
        self,
        *,
        graph: Graph = _SAME,
        classes: Any = _SAME,
        head: str | None = _SAME,
        input_axes: Mapping[str, Any] | Sequence[str] | None = _SAME,
        history: Any = _SAME,
        metrics: Mapping[str, Any] | None = _SAME,
        seen: np.ndarray | None = _SAME,
    ) -> "Model":
        """A model like this one, with some of the constructor's arguments changed.

        Parameters
        ----------
        graph, classes, head, input_axes, history, metrics, seen : optional
            As for `Model`. A new head drops the classes, unless they are given again.

        Returns
        -------
        Model

        Examples
        --------
        >>> build = dimer.network.Builder((2,))
        >>> model = Model(build.graph(build.dense("input", [[1, 0, 0], [0, 1, 2]])))
        >>> model.replace(head="regression", classes=["liver", "heart", "lung"]).head
        'regression'
        """
        given = {
            "graph": graph,
            "classes": classes,
            "head": head,
            "input_axes": input_axes,
            "history": history,
            "metrics": metrics,
            "seen": seen,
        }
        arguments = self._arguments()
        if head is not _SAME:
            arguments["classes"] = None
        arguments.update({key: value for key, value in given.items() if value is not _SAME})
        return Model(**arguments)

    @cached_property
    def _modules(self) -> list[Any]:
        """The modules that autograd runs: one, or several in an ensemble, or none."""
        return [layer.config["module"] for layer in self._graph.layers if layer.kind == EXTERNAL]

    @cached_property
    def _submodules(self) -> dict[str, tuple[Layer, str]]:
        """For each submodule's name here, the layer that runs its module and its name in that."""
        found = {}
        for layer in self._graph.layers:
            if layer.kind == EXTERNAL:
                for name in layer.config["module"].layer_shapes:
                    found[submodule_name(layer, name)] = (layer, name)
        return found

    @cached_property
    def _logit_graph(self) -> Graph:
        return heads.logit_graph(self._graph, self.head)

    @cached_property
    def _pruned(self) -> Graph:
        return prune(self._logit_graph)

    @property
    def _values(self) -> int:
        """The floats that `linearize` holds for each row."""
        return self._pruned.values + sum(module.values for module in self._modules)

    @property
    def graph(self) -> Graph | None:
        """The layers as they were saved; None for a model that autograd runs."""
        return None if self._modules else self._graph

    @property
    def logit_graph(self) -> Graph | None:
        """The graph whose last layer gives `forward`'s logits; None if autograd runs the model."""
        return None if self._modules else self._logit_graph

    @property
    def input_shape(self) -> Shape:
        """One example's shape."""
        return self._graph.input_shape

    @property
    def layer_names(self) -> list[str]:
        """The layers that compute, from the first hidden one to the output."""
        if self._modules:
            return list(self._submodules)
        layers = self._graph.layers
        first = next((n for n, layer in enumerate(layers) if "kernel" in layer.weights), 0)
        computing = [layer.name for layer in layers[first:] if layer.kind not in _MOVES]
        return [name for name in computing if PART not in name] or computing

    @property
    def is_linear(self) -> bool:
        """Whether the logits are affine in the input."""
        return all(RULES[layer.kind].linear for layer in self._logit_graph.layers)

    @property
    def is_rowwise(self) -> bool:
        """Whether no bit of a row's result in `forward` or `linearize` depends on other rows."""
        return self._program(None, np.dtype(np.float32)).is_rowwise

    @property
    def is_number(self) -> bool:
        """Whether the output is one number that is no class score, as a readout's is."""
        return self.head not in heads.CLASSIFIERS and math.prod(self._graph.output_shape) == 1

    @property
    def device(self) -> str:
        """Where the module lies, if autograd runs it; else "cpu"."""
        devices = (str(module.copy.device) for module in self._modules)
        return next((device for device in devices if device != "cpu"), "cpu")

    @cached_property
    def fingerprint(self) -> str:
        """A digest of what the model computes, the same in every process and after any use."""
        return digest(self._graph, self.head, self.classes, self.input_axes)

    @property
    def work(self) -> int:
        """The multiply-adds of one example's forward pass."""
        return self._pruned.work + sum(module.work for module in self._modules)

    @cached_property
    def batch_size(self) -> int:
        """The most rows to give `linearize` at once, for its memory to stay bounded."""
        return max(1, _BATCH_VALUES // self._values)

    @cached_property
    def split(self) -> tuple[Layer, "Model"] | None:
        """A dense layer that alone reads the whole input, and the model from it to the logits."""
        parts = None if self._modules else split_at_dense(self._pruned)
        if parts is None or all(layer.kind in _MOVES for layer in parts.rest.layers):
            return None
        return parts.dense, Model(parts.rest, head="regression")

    def until(self, layer: str) -> Graph:
        """The graph whose output is this layer's.

        Parameters
        ----------
        layer : str
            One of `layer_names`.

        Returns
        -------
        Graph

        Examples
        --------
        >>> build = dimer.network.Builder((2,))
        >>> graph = build.graph(build.dense("input", np.eye(2), name="scores"))
        >>> model = Model(graph, classes=["a", "b"])
        >>> model.until("scores").output_shape
        (2,)
        """
        if isinstance(layer, str) and layer in self._submodules:
            at, name = self._submodules[layer]
            front = self._graph.until(at.inputs[0])
            front.append(replace(at, config={"module": at.config["module"].until(name)}))
            return front
        if not isinstance(layer, str) or layer not in self._graph.shapes:
            raise InputError(
                f"layer={layer!r} is not in the model. Use one of {listing(self.layer_names, 30)}."
            )
        return self._graph.until(layer)

    @cached_property
    def _programs(self) -> dict[Any, Any]:
        return {}

    def _program(self, layer: str | None, dtype: np.dtype) -> Program:
        if (layer, dtype) not in self._programs:
            graph = self._pruned if layer is None else prune(self.until(layer))
            self._programs[layer, dtype] = Program(fused(graph), dtype)
        return self._programs[layer, dtype]

    def on(self, device: Any) -> "Engine":
        """`forward` and `linearize` for float32 tensors on a PyTorch device, such as "cuda".

        Parameters
        ----------
        device : str or torch.device

        Returns
        -------
        Engine
            Its inputs and outputs stay on that device.

        Examples
        --------
        >>> import torch
        >>> build = dimer.network.Builder((2,))
        >>> model = Model(build.graph(build.dense("input", [[1, 0, 0], [0, 1, 2]])))
        >>> model.on("cpu").forward(torch.tensor([[3.0, 1.0]]))
        tensor([[3., 1., 2.]])
        """
        require("torch", "torch")
        from dimer.network.engine.device import Engine, checked_device

        device = checked_device(device)
        if device not in self._programs:
            self._programs[device] = Engine(simplify(self._pruned), device, self._values)
        return self._programs[device]

    def forward(self, x: np.ndarray, layer: str | None = None) -> np.ndarray:
        """The logits, or a layer's flat output, for flat float rows (n, inputs). Unchecked.

        Parameters
        ----------
        x : float32 or float64 array, shape (examples, inputs)
            It is computed in its own precision.
        layer : str, optional
            One of `layer_names`. By default the model runs up to its logits.

        Returns
        -------
        array, shape (examples, outputs)

        Examples
        --------
        >>> build = dimer.network.Builder((2,))
        >>> model = Model(build.graph(build.dense("input", [[1, 0, 0], [0, 1, 2]])))
        >>> model.forward(np.array([[3.0, 1.0]]))
        array([[3., 1., 2.]])
        """
        return self._program(layer, x.dtype).forward(x)

    def linearize(self, x: np.ndarray, layer: str | None = None) -> Linearized:
        """As `forward`, with the function that takes a gradient (n, outputs) to (n, inputs).

        That function may be called many times. Leave x unchanged until the last of them.

        Parameters
        ----------
        x : float32 or float64 array, shape (examples, inputs)
            It is computed in its own precision.
        layer : str, optional
            One of `layer_names`. By default the model runs up to its logits.

        Returns
        -------
        outputs : array, shape (examples, outputs)
        pullback : function

        Examples
        --------
        >>> build = dimer.network.Builder((2,))
        >>> model = Model(build.graph(build.dense("input", [[1, 0, 0], [0, 1, 2]])))
        >>> outputs, pullback = model.linearize(np.array([[3.0, 1.0]]))
        >>> pullback(np.array([[0.0, 0.0, 1.0]]))
        array([[0., 2.]])
        """
        return self._program(layer, x.dtype).linearize(x)

    def _run(self, X: Any, layer: str | None) -> np.ndarray:
        if self.input_axes is None and layout.is_plain(X, self.input_shape):
            model = self
            pieces = chunks(X)
        else:
            # A plain array is spared this import, which loads pandas.
            from dimer.data.dataset import as_dataset, finite_chunks

            data = as_dataset(X, like=self.input_axes)
            model = self.for_axes(data.axes)
            pieces = finite_chunks(data)
            X = data.X
        dtype = np.dtype(np.float32 if X.dtype == np.float32 else np.float64)
        empty = model.forward(np.empty((0, math.prod(X.shape[1:])), dtype), layer)
        result = np.empty((len(X), empty.shape[1]), dtype)
        for place, x in pieces:
            result[place] = model.forward(np.asarray(x, dtype).reshape(len(x), -1), layer)
        return result

    def predict(self, X: Any) -> np.ndarray:
        """What the saved model outputs, (examples, *outputs), for an array, DataFrame or Dataset.

        float32 data is run in float32, and all other data in float64.

        Parameters
        ----------
        X : array, DataFrame, AnnData or Dataset, shape (examples, ...)

        Returns
        -------
        array, shape (examples, *outputs)

        Examples
        --------
        >>> build = dimer.network.Builder((2,))
        >>> model = Model(build.graph(build.dense("input", [[1, 0, 0], [0, 1, 2]])))
        >>> model.predict([[3, 1]])
        array([[3., 1., 2.]])
        """
        return self._run(X, self._graph.output).reshape(-1, *self._graph.output_shape)

    def logits(self, X: Any) -> np.ndarray:
        """Scores whose softmax is the class probabilities, (examples, classes).

        One sigmoid of z gives (0, z). Several sigmoids give the value before each.

        Parameters
        ----------
        X : array, DataFrame, AnnData or Dataset, shape (examples, ...)

        Returns
        -------
        array, shape (examples, classes)
            A regression or track gives its outputs, flattened.

        Examples
        --------
        >>> build = dimer.network.Builder((2,))
        >>> model = Model(build.graph(build.dense("input", [[1, 0, 0], [0, 1, 2]])))
        >>> model.task(2).logits([[3, 1]])
        array([[0., 2.]])
        """
        return self._run(X, None)

    def classify(self, X: Any) -> np.ndarray:
        """Each example's most probable label, (examples,).

        Parameters
        ----------
        X : array, DataFrame, AnnData or Dataset, shape (examples, ...)

        Returns
        -------
        array, shape (examples,)
            Labels from `classes`.

        Examples
        --------
        >>> build = dimer.network.Builder((2,))
        >>> model = Model(build.graph(build.dense("input", [[1, 0, 0], [0, 1, 2]])))
        >>> model.classify([[3, 1], [0, 1]]).tolist()
        [0, 2]
        """
        self.check_classifier()
        return as_column(self.classes)[self.logits(X).argmax(axis=1)]

    def activations(self, X: Any, layer: str) -> np.ndarray:
        """A layer's output, (examples, *its shape). A native layer has its filters last.

        Parameters
        ----------
        X : array, DataFrame, AnnData or Dataset, shape (examples, ...)
        layer : str
            One of `layer_names`.

        Returns
        -------
        array, shape (examples, *the layer's shape)

        Examples
        --------
        >>> build = dimer.network.Builder((2,))
        >>> model = Model(build.graph(build.dense("input", [[1, 0, 0], [0, 1, 2]], name="z")))
        >>> model.activations([[3, 1]], "z")
        array([[3., 1., 2.]])
        """
        shape = self.until(layer).output_shape
        return self._run(X, layer).reshape(-1, *shape)

    def check_classifier(self) -> None:
        """Refuse a model whose outputs are not one set of classes, naming the way round.

        Examples
        --------
        >>> build = dimer.network.Builder((2,))
        >>> graph = build.graph(build.dense("input", np.eye(2), name="scores"))
        >>> model = Model(graph, classes=["a", "b"])
        >>> model.check_classifier()
        """
        if self.head not in heads.CLASSIFIERS:
            raise InputError(heads.refusal(self._graph, self.head))

    def check_labels(self, y: Any) -> None:
        """Refuse bare outputs that may be classes or tasks, unless y holds those classes.

        Parameters
        ----------
        y : array or None
            The examples' labels.

        Examples
        --------
        >>> build = dimer.network.Builder((2,))
        >>> graph = build.graph(build.dense("input", np.eye(2), name="scores"))
        >>> model = Model(graph, classes=["a", "b"])
        >>> model.check_labels(np.array(["a", "b"]))
        """
        if not self._undecided:
            return
        if y is None or not set(np.ravel(y).tolist()) <= set(self.classes):
            raise InputError(heads.refusal(self._graph, heads.UNDECIDED))

    def class_index(self, label: Any) -> int:
        """The place of a label among the classes.

        Parameters
        ----------
        label : one of `classes`

        Returns
        -------
        int

        Examples
        --------
        >>> build = dimer.network.Builder((2,))
        >>> graph = build.graph(build.dense("input", np.eye(2), name="scores"))
        >>> model = Model(graph, classes=["a", "b"])
        >>> model.class_index("b")
        1
        """
        if np.ndim(label) or label not in self.classes:
            raise InputError(
                f"The label {listing([label])} is none of the model's classes, "
                f"{listing(self.classes, 12)}. Name the model's outputs in their order with "
                "classes=[…] when you load it, or give the labels as those classes."
            )
        return self.classes.index(label)

    def for_axes(self, axes: Axes) -> "Model":
        """The model that takes inputs laid out as `axes`. Only names reorder anything.

        Parameters
        ----------
        axes : dict
            As in a Dataset.

        Returns
        -------
        Model

        Examples
        --------
        >>> build = dimer.network.Builder((2,))
        >>> graph = build.graph(build.dense("input", np.eye(2), name="scores"))
        >>> model = Model(graph, classes=["a", "b"])
        >>> model.for_axes(dimer.Dataset(np.ones((3, 2))).axes).input_shape
        (2,)
        """
        graph = layout.adapted(self._graph, self.input_axes, axes)
        return self if graph is self._graph else self.replace(graph=graph, input_axes=axes)

    def restrict(self, classes: Sequence[Any]) -> "Model":
        """The model with a softmax over these classes alone.

        Parameters
        ----------
        classes : sequence
            Two or more of the model's classes, in the order wanted.

        Returns
        -------
        Model

        Examples
        --------
        >>> build = dimer.network.Builder((2,))
        >>> model = Model(build.graph(build.dense("input", [[1, 0, 0], [0, 1, 2]])))
        >>> model.restrict([1, 2]).classify([[3, 1]]).tolist()
        [2]
        """
        self.check_classifier()
        places = [self.class_index(label) for label in classes] if np.ndim(classes) else []
        if len(set(places)) < max(2, len(places)):
            raise InputError(f"restrict got {classes!r}. Give two or more distinct classes.")
        graph = views.softmax_over(self._logit_graph, places)
        kept = [self.classes[place] for place in places]
        return self._view(graph, "softmax", kept)

    def task(self, task: Any) -> "Model":
        """One of several sigmoids or logits, by name or number, with the classes 0 and 1.

        Parameters
        ----------
        task : int or label
            An output's number, or its name in `classes`.

        Returns
        -------
        Model
            It ends in one sigmoid.

        Examples
        --------
        >>> build = dimer.network.Builder((2,))
        >>> model = Model(build.graph(build.dense("input", [[1, 0, 0], [0, 1, 2]])))
        >>> model.task(2).predict([[3, 0]])
        array([[0.5]])
        """
        number = views.task_number(task, self._graph, self.head, self.classes)
        graph = views.task_graph(self._graph, self.head, number)
        if self.head == "regression" and not self._guessed:
            warn(
                "task takes this output for a logit, with the threshold at 0. Unless it was "
                "trained as one, explain the number itself with model.readout(…)."
            )
        return self._view(graph, "sigmoid")

    def readout(self, where: Any) -> "Model":
        """The model whose output is one number: a task, a window of a profile, or a contrast.

        On a classifier it reads the logits, and on a profile what `predict` gives. Only what the
        number depends on is computed.

        Parameters
        ----------
        where
            An output's number or name; an index into one example's output, such as
            ``np.s_[:, 400:600]``, whose values are summed; or weights, as an array of the
            output's shape or as a dict from names to numbers.

        Returns
        -------
        Model
            A regression with one output.

        Examples
        --------
        >>> build = dimer.network.Builder((2,))
        >>> graph = build.graph(build.dense("input", [[1, 0], [0, 2]]))
        >>> tasks = Model(graph, head="regression", classes=["dev", "hk"])
        >>> tasks.readout("hk").predict([[3, 1]]), tasks.readout([1, -1]).predict([[3, 1]])
        (array([[2.]]), array([[1.]]))
        """
        graph = views.readout_graph(self._graph, self.head, self.classes, where)
        return self._view(graph, "regression")

    def _view(self, graph: Graph, head: str, classes: Any = None) -> "Model":
        """Another head on these weights. Of the metrics, those that guard `extract` still hold."""
        kept = ("signal_p_value", "confused_labels", "input_range")
        metrics = {key: value for key, value in self.metrics.items() if key in kept}
        return self.replace(graph=graph, head=head, classes=classes, metrics=metrics)

    def save(self, path: PathLike) -> None:
        """Write the model as HDF5, whole or not at all. `dimer.load_model` opens it.

        Parameters
        ----------
        path : path
            A file that is already there is replaced.

        Returns
        -------
        None

        Examples
        --------
        >>> from dimer import load_model
        >>> build = dimer.network.Builder((2,))
        >>> model = Model(build.graph(build.dense("input", [[1, 0, 0], [0, 1, 2]])))
        >>> model.save("model.h5")
        >>> load_model("model.h5").classes
        [0, 1, 2]
        """
        with storage.writing(path, "model") as group:
            self.write(group)

    def write(self, group: h5py.Group) -> None:
        """Write the model into an open HDF5 group.

        Parameters
        ----------
        group : h5py.Group

        Examples
        --------
        >>> build = dimer.network.Builder((2,))
        >>> graph = build.graph(build.dense("input", np.eye(2), name="scores"))
        >>> model = Model(graph, classes=["a", "b"])
        >>> with h5py.File("both.h5", "w") as both:
        ...     model.write(both.create_group("first"))
        """
        if self._modules:
            raise InputError(
                "This model is run by PyTorch's autograd, so dimer cannot save it. Convert it "
                "with dimer.from_torch(…, native=True), or keep the module with torch.save."
            )
        file.write(group, **self._arguments())

    @classmethod
    def read(cls, group: h5py.Group, name: PathLike = "The model") -> "Model":
        """The inverse of `write`. `name` is what an error calls the model.

        Parameters
        ----------
        group : h5py.Group
        name : str

        Returns
        -------
        Model

        Examples
        --------
        >>> build = dimer.network.Builder((2,))
        >>> graph = build.graph(build.dense("input", np.eye(2), name="scores"))
        >>> model = Model(graph, classes=["a", "b"])
        >>> with h5py.File("both.h5", "w") as both:
        ...     model.write(both.create_group("first"))
        ...     Model.read(both["first"]).class_index("a")
        0
        """
        return cls(**file.read(group, name))
