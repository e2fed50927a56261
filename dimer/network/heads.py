"""What a network's outputs mean, and where its logits are."""

import math
from typing import Any

import numpy as np

from dimer.data.axes import as_column
from dimer.errors import InputError
from dimer.network.builder import Builder
from dimer.network.ending import ending_of_graph
from dimer.network.engine.program import Program
from dimer.network.graph import Graph
from dimer.network.layers.layer import Layer, Shape
from dimer.network.layers.rules import EXTERNAL
from dimer.network.layout import squeezed

CLASSIFIERS = ("softmax", "log_softmax", "logits", "sigmoid", "logit")
HEADS = (*CLASSIFIERS, "sigmoids", "regression", "track")
# Given in the place of a head, for several bare outputs that may be class scores or tasks.
UNDECIDED = "undecided"
MAX_CLASSES = 2**17
_PROBABILITIES = ("softmax", "sigmoid", "sigmoids")
# The least probability whose logarithm is taken. Its reciprocal must fit in a float32.
_FLOOR = 1e-30


def last_layer(graph: Graph) -> Layer:
    """The last layer that computes: after it, the outputs only change their shape."""
    for layer in reversed(graph.layers):
        rearranges = layer.kind == "permute" and len(squeezed(graph.shapes[layer.name])) <= 1
        if layer.kind != "reshape" and not rearranges:
            return layer
    raise InputError("The model has no layer that computes anything. Give a trained network.")


def _squash(layer: Layer, shape: Shape) -> str | None:
    """The head, if this last layer turns a vector of logits into probabilities."""
    size = math.prod(shape)
    if layer.kind == "softmax" and shape[layer.config["axis"]] == size > 1:
        return "log_softmax" if layer.config["log"] else "softmax"
    if layer.config.get("function") == "sigmoid" and math.prod(shape[:-1]) == 1:
        return "sigmoid" if size == 1 else "sigmoids"
    return None


def head_of(graph: Graph, classes: Any = None) -> str:
    """The head that the last operations imply. Named classes settle what those leave open."""
    layer = last_layer(graph)
    shape = graph.shapes[layer.name]
    size = math.prod(shape)
    named = 0 if classes is None else np.size(classes)
    if size > MAX_CLASSES or len(squeezed(graph.output_shape)) > 1:
        return "track"
    if math.prod(shape[:-1]) > 1 and not _squash(layer, shape):
        return "track"
    ending = ending_of_graph(graph)
    if ending.along_positions and not named:
        return "track"
    if ending.outputs == "sigmoid":
        return "sigmoid" if size == 1 else "sigmoids"
    if ending.outputs == "number":
        return "regression"
    if ending.outputs != "bare":
        return ending.outputs
    if size > 1:
        return "logits"
    return "logit" if named == 2 else "regression"


def imported_head(graph: Graph, classes: Any) -> str | None:
    """The head to give a framework's model, if its source says nothing of its outputs."""
    return UNDECIDED if head_of(graph, classes) == "logits" else None


def contradicts(outputs: np.ndarray, head: str) -> bool:
    """Whether outputs, (examples, outputs), disprove a head. They can never prove one."""
    if head not in (*_PROBABILITIES, "log_softmax"):
        return False
    with np.errstate(all="ignore"):
        p = np.exp(outputs) if head == "log_softmax" else outputs
        if np.any((p < 0) | (p > 1 + 1e-4)):
            return True
        return "softmax" in head and bool(np.any(np.abs(p.sum(1) - 1) > 1e-3))


def check_head(graph: Graph, head: str) -> None:
    """Refuse a stated head that the graph cannot have."""
    if not _fits(graph, head):
        raise InputError(
            f"The head is given as {head!r}, but the model ends in {last_layer(graph).name!r} "
            f"with {math.prod(graph.output_shape)} output(s), which makes it "
            f"{head_of(graph)!r}. Leave the head out."
        )


def _fits(graph: Graph, head: str) -> bool:
    last = last_layer(graph)
    size = math.prod(graph.output_shape)
    if head in ("regression", "track"):
        return True
    if size > MAX_CLASSES or (size == 1) != (head in ("sigmoid", "logit")):
        return False
    if head in ("logit", "logits"):
        return True
    squash = _squash(last, graph.shapes[last.name])
    if squash:
        return head == squash
    if last.kind == EXTERNAL:
        return not contradicts(last.config["module"].sample_outputs, head)
    x = np.random.default_rng(0).random((4, math.prod(graph.input_shape))) * [[1], [1], [3], [30]]
    with np.errstate(all="ignore"):
        return not contradicts(Program(graph, x.dtype).forward(x), head)


def is_profile(graph: Graph) -> bool:
    """Whether the outputs lie along positions, whatever head was stated."""
    return len(squeezed(graph.output_shape)) > 1 or ending_of_graph(graph).along_positions


def task_logits(graph: Graph) -> Graph:
    """The flat logits of a regression or track whose outputs are taken for separate tasks."""
    outputs = ending_of_graph(graph).outputs
    if outputs not in ("sigmoid", "bare"):
        raise InputError(
            f"task takes an output for a logit, but the last layer, {last_layer(graph).name!r}, "
            "gives numbers that have passed an activation. Explain one of them with "
            "model.readout(where)."
        )
    return logit_graph(graph, "sigmoids" if outputs == "sigmoid" else "logits")


def logit_graph(graph: Graph, head: str) -> Graph:
    """The graph up to its flat logits; those of one sigmoid are (0, z)."""
    last = last_layer(graph)
    build = Builder(graph)

    def log(p: str) -> str:
        return build.activation(build.activation(p, "clip", low=_FLOOR), "log")

    x = last.name
    if head == _squash(last, graph.shapes[x]):
        x = last.inputs[0]
    elif head == "softmax":
        x = log(x)
    elif head in _PROBABILITIES:
        x = build.merge("subtract", [log(x), log(build.affine(x, -1.0, 1.0))])
    logits = build.graph(build.flatten(x))
    return _mixed(logits, np.array([[0.0, 1.0]])) if head in ("sigmoid", "logit") else logits


def chosen(graph: Graph, places: list[int]) -> Graph:
    """The graph of some of these flat outputs."""
    return _mixed(graph, np.equal.outer(range(graph.output_shape[0]), places))


def _mixed(graph: Graph, matrix: np.ndarray) -> Graph:
    """The graph whose flat outputs are multiplied by a matrix, within its last layer if dense."""
    last = graph.layers[-1] if graph.layers else None
    if last is None or last.kind != "dense":
        build = Builder(graph)
        return build.graph(build.dense(graph.output, matrix))
    weights = {name: (value @ matrix).astype(value.dtype) for name, value in last.weights.items()}
    folded = Layer(last.name, "dense", last.inputs, weights)
    return Graph(graph.input_shape, [*graph.layers[:-1], folded])


def refusal(graph: Graph, head: str) -> str:
    """Why labels cannot be extracted from a model with this head, and the way round."""
    name = last_layer(graph).name
    shape = graph.output_shape
    size = math.prod(shape)
    if head == "sigmoids":
        return (
            f"The last layer, {name!r}, has {size} separate sigmoids. Choose one of them with "
            "model.task(i), which has the classes 0 and 1, or its logit with model.readout(i)."
        )
    if head == UNDECIDED:
        return (
            f"The last layer, {name!r}, gives {size} bare outputs, which may be the scores of "
            "classes or separate tasks. If they are tasks, choose one with model.readout(i). If "
            "they are classes, name them with classes=[…] when you open the model, or give each "
            f"example's class, from 0 to {size - 1}, as y."
        )
    if head == "track":
        return (
            f"The last layer, {name!r}, gives a track of shape {shape}, not classes. Choose one "
            "number with model.readout(where): a position, or a window such as "
            "np.s_[..., 400:600], which is summed. If the outputs are classes after all, say so "
            "with head='softmax' or head='logits' when you open the model."
        )
    remedy = (
        "Its number is explained as it is, like any model.readout(where). If it is a logit, name "
        "the two classes: classes=[negative, positive]"
        if size == 1
        else f"Choose one number from its {size} outputs with model.readout(where): a number, a "
        "name or weights. If they are class scores, use model.replace(head='logits'), or "
        "head='softmax' for probabilities"
    )
    return f"The last layer, {name!r}, is a regression head and gives no classes. {remedy}."


def checked_classes(classes: Any, head: str, outputs: int) -> list[Any]:
    """A label for each class or task. A classifier's are 0, 1, … by default."""
    count = 2 if head in ("sigmoid", "logit") else outputs
    if classes is None or np.size(classes) == 0:
        return [] if head in ("regression", "track") else list(range(count))
    labels = as_column(classes).tolist() if np.ndim(classes) == 1 else []
    labels = [label.item() if isinstance(label, np.generic) else label for label in labels]
    if head == "regression" and (outputs, len(labels)) == (1, 2):
        raise InputError(
            f"classes={classes!r} would make a classifier of a regression, with a threshold at 0. "
            "Leave classes out: extract explains the number itself, as it does model.readout(…). "
            "If the output is a logit after all, use model.replace(head='logit', classes=[…])."
        )
    if len(labels) != count or len(set(labels)) != count:
        raise InputError(
            f"classes={classes!r} does not fit the model's {head} head. Give a list of {count} "
            "distinct labels, in the order of its outputs."
        )
    return labels
