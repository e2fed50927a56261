"""Reads a Keras model of any generation, with h5py alone."""

import json
import re
from typing import Any

import h5py
import numpy as np

from dimer.errors import InputError
from dimer.files.storage import understanding
from dimer.formats.importer import Importer
from dimer.formats.keras import files, weights
from dimer.formats.keras.config import Ref, Spec, read_spec
from dimer.formats.keras.files import SavedConfig
from dimer.formats.keras.graph import Walker, needed
from dimer.formats.keras.rules import RULES, THROUGH_TORCH, resolve_declaration
from dimer.formats.keras.use import Use
from dimer.formats.request import Request, expansion_limit
from dimer.network import Graph, Model
from dimer.network.heads import head_of, imported_head, last_layer

_REGRESSION = (
    r"mean_?(squared|absolute)|(?<![a-z])(r?mse|mae|msle|mape|r2)(?![a-z])|huber|log_?cosh"
    r"|poisson|pearson|spearman|r2score|r_?square|cosine|tweedie"
)
_CLASSIFICATION = r"entropy|hinge|accuracy|\bacc\b|\bauc\b"
_ONE_OF_SEVERAL = r"categorical|softmax_cross_entropy"


def read_hdf5(file: h5py.File, request: Request) -> Model:
    """A whole model or, with `architecture=`, weights alone."""
    if not weights.holds_weights(file):
        raise InputError(
            f"{request.path} is HDF5, but holds neither Keras weights nor a dimer model. "
            "Give a file from `model.save(...)` or `model.save_weights(...)`."
        )
    return _read(files.from_hdf5(file, request.path), file, request)


def read_archive(request: Request) -> Model:
    """A `.keras` archive."""
    with files.open_archive(request.path) as (architecture, file):
        return _read(architecture, file, request)


def _read(architecture: SavedConfig | None, file: h5py.File, request: Request) -> Model:
    training = architecture.training if architecture else {}
    if request.architecture is not None:
        architecture = files.read_architecture(request.architecture)
        training = training if training.get("loss") else architecture.training
    if architecture is None:
        raise InputError(
            f"{request.path} holds weights but no architecture. Give the file from "
            "`model.to_json()`, or a whole model with the same layers, as architecture=."
        )
    custom = request.custom_layers or {}
    with understanding(request.architecture or request.path):
        model = read_spec(architecture.config, custom)
    if model.kind != "Functional":
        raise InputError(
            f"The architecture is one {model.kind} layer. Give that of a whole model."
            if model.kind in RULES
            else f"The model is of the class {model.saved_class!r}. The arithmetic of such a "
            f"subclass is code, which is not in the file. Export it to ONNX, or {THROUGH_TORCH}."
        )
    for layer in model.leaves():
        resolve_declaration(layer)
    weights.attach_weights(model, file, request.path)
    version = architecture.version or _implied_version(architecture.config)
    layouts = {layer.config.get("data_format") for layer in model.leaves()} - {None}
    backend = request.backend or _backend(architecture, file, layouts, version)

    def read(names: list[str]) -> Model:
        outputs = [model.outputs.get(name, Ref(name)) for name in names]
        used = {layer for layer, _ in needed(model, outputs)}
        build, inputs = _inputs(model, used, request, expansion_limit(file.id.get_filesize()))
        start = Use(build, model, (), version, backend, custom, layouts == {"channels_first"})
        xs = Walker(start).run(model, inputs, outputs)
        if len(xs) > 1:
            return build.tasks(dict(zip(names, xs, strict=True)), request.classes)
        graph = build.finish(xs[0])
        loss = _stated(training.get("loss"), model, names[0])
        metrics = _stated(training.get("metrics"), model, names[0])
        head = _head(graph, loss, metrics) or imported_head(graph, request.classes)
        return Model(graph, classes=request.classes, head=head)

    return request.model_of(list(model.outputs), [layer.name for layer in model.layers], read)


def _implied_version(config: dict[str, Any]) -> tuple[int, ...]:
    """The generation of an architecture that does not state it: before 1.0.4, or Keras 3's JSON."""
    if "class_name" not in config:
        return (0, 3)
    text = json.dumps(config, default=str)
    if re.search('"(batch_shape|DTypePolicy|FloatDTypePolicy|__keras_tensor__)"', text):
        return (3,)
    if not re.search('"(output_dim|nb_filter)"', text) or '"embeddings_initializer"' in text:
        return (2, 4)
    return (1, 2) if '"gamma_regularizer"' in text else (1, 0, 3)


def _backend(
    architecture: SavedConfig, file: h5py.File, layouts: set[Any], version: tuple[int, ...]
) -> str | None:
    """The backend whose conventions the weights follow; None if nothing shows it."""
    found = weights.backend_of(file) or architecture.backend
    if found:
        return found
    if version >= (2,):
        return "tensorflow"
    # Theano was the default while weights had no names, and kept its channels first.
    return None if "channels_last" in layouts else "theano"


def _inputs(
    model: Spec, used: set[str], request: Request, budget: int
) -> tuple[Importer, dict[str, str]]:
    """A builder for the one free input, and the value of each input that is used."""
    layers = {layer.name: layer for layer in model.layers}
    shapes = {ref.layer: layers[ref.layer].config.get("batch_input_shape") for ref in model.inputs}
    stated = {name: shape and shape[1:] for name, shape in shapes.items()}
    free = request.free_input(list(stated), [name for name in stated if name in used])
    if request.input_shape is None and stated[free] is None:
        stated[free] = _flat_input(model)
    return request.start(free, stated, budget=budget)


def _flat_input(model: Spec) -> list[int] | None:
    """The input of a plain stack of Dense layers, whose first kernel gives it away."""
    layers = [layer for layer in model.leaves() if layer.kind not in ("InputLayer", "Dropout")]
    if layers[0].kind == "Flatten" and layers[0].config.get("data_format") != "channels_first":
        layers = layers[1:]
    plain = all(re.search("Dense|Activation|ReLU|ELU|Softmax|Batch", s.kind) for s in layers)
    if plain and layers and layers[0].kind == "Dense" and layers[0].arrays:
        return [layers[0].arrays[0].shape[0]]
    return None


def _stated(setting: Any, model: Spec, output: str) -> str:
    """The loss or the metrics that this output was trained with, as lower-case text."""
    if output not in model.outputs:
        return ""
    if isinstance(setting, list) and len(setting) == len(model.outputs):
        setting = setting[list(model.outputs).index(output)]
    elif isinstance(setting, dict) and "class_name" not in setting:
        setting = setting.get(output)
    return json.dumps(setting, default=str).lower()


def _head(graph: Graph, loss: str, metrics: str) -> str | None:
    """What the training says of bare outputs, which the layers alone leave open."""
    implied = head_of(graph)
    if implied not in ("logits", "regression"):
        return None
    bare = last_layer(graph).kind not in ("activation", "prelu")
    if bare and re.search("binary_?(focal_?)?crossentropy", loss) and '"from_logits": true' in loss:
        # Several such outputs are separate tasks, which one softmax would misread.
        return "logit" if np.prod(graph.output_shape) == 1 else "regression"
    # The metrics speak where the loss is the author's own.
    measured = re.search(_REGRESSION, metrics) and not re.search(_CLASSIFICATION, loss + metrics)
    if measured or re.search(_REGRESSION, loss):
        return "regression"
    # Keras's plain "accuracy" is reported for regressions too, so it shows nothing.
    return "logits" if implied == "logits" and re.search(_ONE_OF_SEVERAL, loss + metrics) else None
