"""Several models as one: their graphs side by side, and the layers that take their mean."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from dimer.data.alphabets import alphabet_of
from dimer.data.axes import Axes, kind_of, shape_of
from dimer.errors import InputError, listing
from dimer.network import INPUT, Builder, Graph, Model, heads
from dimer.network.engine.prune import prune
from dimer.network.layers.layer import Shape
from dimer.network.layout import fits, squeezed
from dimer.network.summary import OTHER_STRAND

# For each head of a member, that of the mean. A classifier's mean is one of probabilities.
_MEAN_HEADS = {
    **dict.fromkeys(("softmax", "log_softmax", "logits"), "softmax"),
    **dict.fromkeys(("sigmoid", "logit"), "sigmoid"),
    "sigmoids": "sigmoids",
    "regression": "regression",
    "track": "track",
}
_NUMBERS = ("regression", "track")
_COMPLEMENTS = {"A": "TU", "C": "G", "G": "C", "T": "A", "U": "A"}


class _Output(NamedTuple):
    """What a member gives to the mean. The fields are named as an error shows them."""

    head: str
    shape: Shape
    classes: list


def ensemble(models: Iterable[Model], both_strands: bool = False) -> Model:
    """The mean of several models, such as the folds of one architecture, as one model.

    For classifiers it is the mean of their probabilities, and for all others that of their
    outputs. Where a file leaves open whether its outputs are classes or tasks, they count as
    numbers, unless `load_model` was given their classes.

    Parameters
    ----------
    models : list of Model
        They take the same input, and have the same outputs in the same order.
    both_strands : bool
        Also run each model on the reverse complement of one-hot DNA. Unless a model's `input_axes`
        name the bases, their order must be one whose reverse is the complement, as in ACGT. The
        outputs must not depend on the strand, so a profile is refused.

    Returns
    -------
    Model
        It has every output of its members. Its layers are named ``"model0/conv"``,
        ``"model0_reverse/conv"`` and so on, and it can be saved if they all can.

    Examples
    --------
    >>> import dimer
    >>> build = dimer.network.Builder((2,))
    >>> folds = [Model(build.graph(build.dense("input", [[w], [1]]))) for w in (2, 4)]
    >>> ensemble(folds).predict([[1, 1]])
    array([[4.]])
    """
    members, axes = _with_one_input(_checked(models))
    output = _common_output(members)
    # A flat input, or one without its axes of length 1, is a reshape away from the fullest shape.
    shape = max((member.input_shape for member in members), key=lambda s: len(squeezed(s)))
    build = Builder(shape)
    strands = {"": INPUT}
    if both_strands:
        _check_strandless(members)
        strands[OTHER_STRAND] = _reverse_complement(build, axes)

    parts = []
    for number, member in enumerate(members):
        graph = prune(member._graph if output.head in _NUMBERS else member._logit_graph)
        for strand, x in strands.items():
            parts.append(_embedded(build, graph, x, f"model{number}{strand}/"))

    full_shape = members[0]._graph.output_shape
    mean = build.reshape(_mean(build, parts, output.head), full_shape)
    seen = [member.seen for member in members if member.seen is not None]
    return Model(
        build.graph(mean),
        classes=output.classes,
        head=output.head,
        input_axes=axes,
        seen=np.unique(np.concatenate(seen)) if seen else None,
        metrics=_guards(members),
    )


def _checked(models: Iterable[Model]) -> list[Model]:
    members = list(models) if isinstance(models, Iterable) else [models]
    strangers = {type(member).__name__ for member in members if not isinstance(member, Model)}
    if strangers or not members:
        raise InputError(
            f"ensemble needs a list of dimer models, but got {listing(strangers) or 'none'}. Open "
            "each with dimer.load_model, dimer.from_torch or dimer.from_sklearn."
        )
    return members


def _with_one_input(members: list[Model]) -> tuple[list[Model], Axes | None]:
    """The members, all laid out as the first that names its axes, and those axes."""
    axes = next((member.input_axes for member in members if member.input_axes), None)
    fitted = []
    for number, member in enumerate(members):
        try:
            fitted.append(member.for_axes(axes) if axes else member)
        except InputError as error:
            raise InputError(
                f"Model {number} does not take the input of the first model that names its axes, "
                f"called X here. {error}"
            ) from error
    shapes = dict.fromkeys(member.input_shape for member in fitted)
    if not all(fits(first, second) for first in shapes for second in shapes):
        raise InputError(
            f"The models take inputs of the shapes {listing(shapes)}, and an ensemble has one "
            "input. If only the order of the axes differs, name them for each model, as in "
            "model.replace(input_axes=['base', 'position'])."
        )
    return fitted, axes


def _output_of(member: Model) -> _Output:
    shape = squeezed(member._graph.output_shape)
    if member._undecided:
        return _Output("regression", shape, [])
    return _Output(_MEAN_HEADS[member.head], shape, member.classes)


def _common_output(members: list[Model]) -> _Output:
    first, *others = map(_output_of, members)
    for number, other in enumerate(others, 1):
        for field, wanted, found in zip(_Output._fields, first, other, strict=True):
            if found != wanted:
                raise InputError(
                    f"The outputs of models 0 and {number} differ in their {field}: "
                    f"{wanted!r:.200} and {found!r:.200}. Open all with the same classes= and "
                    "head=, or choose the same outputs of each with readout, task or restrict."
                )
    return first


def _guards(members: list[Model]) -> dict:
    """What `extract` is to know of trained members: their weakest signal and widest range."""
    metrics = [member.metrics for member in members]
    guards = {}
    if all("signal_p_value" in own for own in metrics):
        guards["signal_p_value"] = max(own["signal_p_value"] for own in metrics)
    if all("input_range" in own for own in metrics):
        ranges = [own["input_range"] for own in metrics]
        widest = {"low": min, "high": max, "faintest": min}
        guards["input_range"] = {key: end(r[key] for r in ranges) for key, end in widest.items()}
    return guards


def _check_strandless(members: list[Model]) -> None:
    for member in members:
        if member.head == "track" or (not member.classes and heads.is_profile(member._graph)):
            raise InputError(
                f"both_strands cannot tell how an output of shape {member._graph.output_shape} "
                "lies on the other strand: its positions turn round, and its tracks may swap. "
                "Give each model's readout of a number that is the same on both strands, such as "
                "the sum over a centred window."
            )


def _reverse_complement(build: Builder, axes: Axes | None) -> str:
    """Add the layers that give the input's other strand."""
    given = build.shape(INPUT)
    if axes is not None and kind_of(axes) == "dna":
        shape = shape_of(axes)
        base = list(axes).index("base")
        position = list(axes).index("position")
        complements = _complements(axes["base"])
    else:
        shape = squeezed(given)
        named = axes is not None and kind_of(axes) != "table"
        if named or len(shape) != 2 or shape.count(4) != 1:
            raise InputError(
                f"both_strands needs one-hot DNA, but the models take the shape {given}"
                f"{f' with the axes {listing(axes)}' if axes else ''}, which does not show where "
                "the bases are. If it is DNA, name its axes, as in model.replace(input_axes="
                "{'position': range(length), 'base': list('ACGT')})."
            )
        base = shape.index(4)
        position = 1 - base
        complements = [3, 2, 1, 0]
    x = build.reshape(INPUT, shape)
    x = build.take(x, position, slice(None, None, -1))
    return build.take(x, base, complements)


def _complements(names: np.ndarray) -> list[int]:
    """The column of each column's complement. One for N or a gap is its own."""
    alphabet = alphabet_of(names)
    letters = alphabet.letters
    if not alphabet.is_nucleic or set(letters) - set("ACGTUNX"):
        raise InputError(
            f"both_strands needs DNA, but the models' letters are {listing(names, 26)}. Leave it "
            "out, or name the bases in the model's input_axes."
        )
    columns = list(range(len(letters)))
    for column in alphabet.definite:
        partners = _COMPLEMENTS[letters[column]]
        columns[column] = next(letters.index(letter) for letter in partners if letter in letters)
    return columns


def _embedded(build: Builder, graph: Graph, x: str, prefix: str) -> str:
    """Add a member's layers, which read x, and give its output with no axis of length 1."""
    names = {INPUT: build.reshape(x, graph.input_shape)}
    for layer in graph.layers:
        inputs = [names[name] for name in layer.inputs]
        name = prefix + layer.name
        names[layer.name] = build.add(layer.kind, inputs, layer.weights, name=name, **layer.config)
    return build.reshape(names[graph.output], squeezed(graph.output_shape) or (1,))


def _mean(build: Builder, parts: list[str], head: str) -> str:
    """The mean of numbers, or that of the probabilities for which these are the logits.

    Probabilities are averaged as logarithms, so that a sure model keeps its margin and its slope.
    """
    if head in _NUMBERS:
        return build.merge("average", parts, name="mean")
    if head == "softmax":
        logits = _log_of_mean(build, [build.softmax(z, log=True) for z in parts])
        return build.softmax(logits, name="mean")
    if head == "sigmoid":
        # The logits of one sigmoid are (0, z).
        parts = [build.take(z, 0, [1]) for z in parts]
    log_yes = _log_of_mean(build, [build.softplus(z, -1) for z in parts])
    log_no = _log_of_mean(build, [build.affine(build.softplus(z), -1) for z in parts])
    return build.activation(build.merge("subtract", [log_yes, log_no]), "sigmoid", name="mean")


def _log_of_mean(build: Builder, logs: list[str]) -> str:
    """The logarithm of the mean of some values, from their logarithms."""
    largest = build.merge("maximum", logs)
    ratios = [build.activation(build.merge("subtract", [x, largest]), "exponential") for x in logs]
    return build.merge("add", [largest, build.activation(build.merge("average", ratios), "log")])
