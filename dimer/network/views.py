"""Other heads on the same weights: the graphs of `Model.restrict`, `task` and `readout`."""

import math
from numbers import Integral
from typing import Any

import numpy as np

from dimer.errors import InputError
from dimer.network import heads, readout
from dimer.network.builder import Builder
from dimer.network.graph import Graph


def softmax_over(logits: Graph, places: list[int]) -> Graph:
    """The graph that ends in a softmax over some of these logits."""
    chosen = heads.chosen(logits, places)
    build = Builder(chosen)
    return build.graph(build.softmax(chosen.output))


def task_number(task: Any, graph: Graph, head: str, classes: list[Any]) -> int:
    """The output that a user means by its name or number."""
    if head in ("softmax", "log_softmax"):
        raise InputError(
            "task chooses one of several sigmoids, but this model ends in a softmax. "
            "Use restrict([…]) to choose among its classes."
        )
    count = math.prod(graph.output_shape)
    if count > 1 and not np.ndim(task) and task in classes:
        return classes.index(task)
    if not isinstance(task, Integral) or not 0 <= int(task) < count:
        raise InputError(f"task={task!r} is not an output. Use a number from 0 to {count - 1}.")
    return int(task)


def task_graph(graph: Graph, head: str, number: int) -> Graph:
    """The graph that ends in the sigmoid of one output's logit."""
    if head in ("regression", "track"):
        logits = heads.task_logits(graph)
    else:
        logits = heads.logit_graph(graph, head)
    if head in ("sigmoid", "logit"):
        number = 1  # The logits of one sigmoid are (0, z).
    logit = heads.chosen(logits, [number])
    build = Builder(logit)
    return build.graph(build.activation(logit.output, "sigmoid"))


def readout_graph(graph: Graph, head: str, classes: list[Any], where: Any) -> Graph:
    """The graph whose one output is the number that `where` asks for."""
    if head in ("sigmoid", "logit"):
        weights = readout.log_odds_weights(where, classes)
        return readout.weighted_sum(heads.logit_graph(graph, head), weights)
    source = heads.logit_graph(graph, head) if _reads_logits(graph, head, classes, where) else graph
    return readout.weighted_sum(source, readout.weights_of(where, graph.output_shape, classes))


def _reads_logits(graph: Graph, head: str, classes: list[Any], where: Any) -> bool:
    """Whether a readout of several outputs is taken before their softmax or sigmoids."""
    if head in ("regression", "track"):
        return False
    named = classes != list(range(len(classes)))
    if named or head == "logits":
        return True
    # Earlier releases saved some profiles with a classifier's head.
    if heads.is_profile(graph):
        return False
    if readout.is_window(where):
        raise InputError(
            f"readout({where!r}) asks for a window, but the model's {head} head may be "
            "over positions or over classes. For the sum of what predict gives there, use "
            "model.replace(head='track').readout(…). For the sum of the logits, name the "
            "outputs with classes=, or give weights."
        )
    return True
