"""One form for the architectures of every Keras generation: a tree of `Spec`."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from dimer.errors import InputError
from dimer.formats.keras.legacy import from_flat, upgrade

MAX_NESTING = 32
_KERAS_MODULES = ("keras", "tf_keras", "tensorflow")
_INERT = re.compile(
    r"\w+_(initializer|regularizer|constraint)|init|name|trainable|dtype|autocast|cache_enabled"
    r"|batch_input_shape|input_(dim|length|dtype)|rank|lora_(rank|alpha)"
)


class Ref(NamedTuple):
    """One output of one call of a layer."""

    layer: str
    call: int = 0
    output: int = 0


class Call(NamedTuple):
    """The arguments of one use of a layer, with a `Ref` in the place of each tensor."""

    args: list[Any]
    kwargs: dict[str, Any]


@dataclass(eq=False)
class Spec:
    """A layer, or a model with its layers, under Keras 2's class names and config keys."""

    name: str
    kind: str
    config: dict[str, Any]
    saved_class: str = ""
    declared: bool = False
    # The settings that came with the declaration, and not from the file.
    given: dict[str, Any] = field(default_factory=dict)
    calls: list[Call] = field(default_factory=list)
    layers: list["Spec"] = field(default_factory=list)
    inputs: list[Ref] = field(default_factory=list)
    outputs: dict[str, Ref] = field(default_factory=dict)
    arrays: list[Any] = field(default_factory=list)

    def settings(self) -> dict[str, Any]:
        """The config without what is unset or cannot change the output."""
        return {k: v for k, v in self.config.items() if v is not None and not _INERT.fullmatch(k)}

    def leaves(self) -> Iterator["Spec"]:
        """The layers that are not containers, in saved order."""
        if not self.layers:
            yield self
        for layer in self.layers:
            yield from layer.leaves()


def snake_case(name: str) -> str:
    """A class name as Keras spells it in paths: `Conv2D` is conv2d, and `PReLU` is p_re_lu."""
    return re.sub(r"(?<=.)(?=[A-Z][a-z])|(?<=[a-z])(?=[A-Z])", "_", name).lower()


def substitute(value: Any, change: Callable[[Ref], Any]) -> Any:
    """Nested lists and dicts, with `change` applied to each `Ref`."""
    if isinstance(value, Ref):
        return change(value)
    if isinstance(value, dict):
        return {key: substitute(value[key], change) for key in sorted(value)}
    return [substitute(v, change) for v in value] if isinstance(value, list | tuple) else value


def refs_in(value: Any) -> list[Ref]:
    """Every `Ref` in nested lists and dicts, in Keras's order."""
    found: list[Ref] = []
    substitute(value, found.append)
    return found


def read_spec(saved: dict[str, Any], custom: Mapping[str, Any], depth: int = 0) -> Spec:
    """A saved layer or model. `custom` maps a class, or a layer's name, to a known class."""
    if depth > MAX_NESTING:
        raise InputError(f"Models are nested over {MAX_NESTING} deep, which is dimer's limit.")
    if "class_name" not in saved:
        saved = from_flat(saved)
    config = saved["config"]
    config = {"layers": config} if isinstance(config, list) else config
    saved_class = saved["class_name"]
    name = str(saved.get("name") or config.get("name") or snake_case(saved_class))
    kind, extra = _declaration(custom, name, saved_class)
    declared = kind is not None
    if kind is not None and saved_class == "Lambda":
        config = {key: value for key, value in config.items() if "input_shape" in key}
    kind, config = upgrade(kind or _own_class(saved), config | extra)
    saved_class = "Functional" if saved_class == "Model" else saved_class.rpartition(">")[2]
    spec = Spec(name, kind, config, saved_class, declared, extra)
    spec.calls = [_call(node) for node in saved.get("inbound_nodes", [])]
    if not declared and _is_operation(saved, kind):
        spec.kind = "Operation"
        spec.config = config | {"function": snake_case(kind)}
    if kind == "Sequential":
        built = saved.get("build_config") or {}
        _read_sequential(spec, built.get("input_shape"), custom, depth)
    elif kind == "Functional":
        _read_functional(spec, custom, depth)
    elif kind == "TimeDistributed":
        spec.layers = [read_spec(config.pop("layer"), custom, depth + 1)]
    elif kind == "Bidirectional":
        _read_bidirectional(spec, custom, depth)
    return spec


def _read_bidirectional(spec: Spec, custom: Mapping[str, Any], depth: int) -> None:
    """Unless the backward layer is saved too, it is the forward one turned round."""
    saved = spec.config.pop("layer")
    own = spec.config.pop("backward_layer", None)
    forward = read_spec(saved, custom, depth + 1)
    backward = read_spec(own or saved, custom, depth + 1)
    if not own:
        backward.config["go_backwards"] = not forward.config.get("go_backwards")
    for side, layer in (("forward_", forward), ("backward_", backward)):
        layer.name = side + layer.name.removeprefix(side)
        if not spec.config.get("trainable", True):
            layer.config["trainable"] = False
    spec.layers = [forward, backward]


def _is_operation(saved: dict[str, Any], kind: str) -> bool:
    """Keras 3 saves `a + b` under the class name of the layer Add, without a layer's config."""
    recent = any("args" in node for node in saved.get("inbound_nodes", []))
    layer_keys = {"trainable", "layers", "function"}
    return recent and kind.isidentifier() and layer_keys.isdisjoint(saved["config"])


def _declaration(custom: Mapping[str, Any], name: str, kind: str) -> tuple[str | None, dict]:
    known = custom.get(name, custom.get(kind, custom.get(kind.rpartition(">")[2])))
    return (known, {}) if known is None or isinstance(known, str) else (known[0], dict(known[1]))


def _own_class(saved: dict[str, Any]) -> str:
    """The class, spelled so that a user's own `Dense` cannot be taken for Keras's."""
    kind = saved["class_name"]
    module = saved.get("module", "keras")
    if module and module.partition(".")[0] in _KERAS_MODULES:
        return kind
    return f"{module}.{kind}" if module else saved.get("registered_name") or kind


def _read_sequential(spec: Spec, built: Any, custom: Mapping[str, Any], depth: int) -> None:
    """Wire a list of layers as a graph. A leading Merge (Keras 0.3 and 1) holds further lists."""
    names: set[str] = set()

    def add(layer: Spec, sources: list[Ref]) -> Ref:
        stem = layer.name
        number = len(names)
        while layer.name in names:
            layer.name = f"{stem}_{number}"
            number = number + 1
        names.add(layer.name)
        layer.calls = [Call([sources], {})] if sources else []
        spec.layers.append(layer)
        return Ref(layer.name)

    def chain(entries: Any, depth: int) -> Ref:
        entries = entries["layers"] if isinstance(entries, dict) else entries
        first, *rest = (read_spec(entry, custom, depth + 1) for entry in entries)
        if first.saved_class == "Merge":
            branches = entries[0]["config"]["layers"]
            if any(branch["class_name"] != "Sequential" for branch in branches):
                raise InputError(
                    f"The layer {first.name!r} merges something other than Sequential models, "
                    "which dimer does not read. Rebuild it as a functional model."
                )
            last = add(first, [chain(branch["config"], depth + 1) for branch in branches])
        else:
            if first.kind != "InputLayer":
                shape = _stated_shape(first) or spec.config.get("build_input_shape") or built
                rest.insert(0, first)
                first = Spec(f"{first.name}_input", "InputLayer", {"batch_input_shape": shape})
            last = add(first, [])
            spec.inputs.append(last)
        for layer in rest:
            last = add(layer, [last])
        return last

    last = chain(spec.config["layers"], depth)
    spec.outputs = {last.layer: last}
    spec.kind = "Functional"


def _stated_shape(first: Spec) -> Any:
    if first.kind == "Functional":
        first = next(layer for layer in first.layers if layer.name == first.inputs[0].layer)
    return first.config.get("batch_input_shape")


def _read_functional(spec: Spec, custom: Mapping[str, Any], depth: int) -> None:
    spec.layers = [read_spec(entry, custom, depth + 1) for entry in spec.config["layers"]]
    if len({layer.name for layer in spec.layers}) < len(spec.layers):
        raise InputError(f"Two layers of {spec.name!r} share a name. Save the model again.")
    spec.inputs = refs_in(_with_refs(spec.config["input_layers"]))
    outputs = _with_refs(spec.config["output_layers"])
    if isinstance(outputs, dict) and all(isinstance(ref, Ref) for ref in outputs.values()):
        spec.outputs = {key: outputs[key] for key in sorted(outputs)}
    else:
        for number, ref in enumerate(refs_in(outputs)):
            spec.outputs[f"{ref.layer}_{number}" if ref.layer in spec.outputs else ref.layer] = ref
    _count_calls_from_zero(spec)


def _count_calls_from_zero(spec: Spec) -> None:
    """Renumber the calls of nested models.

    Keras counts a nested model's own construction as its call 0 in some versions, and in others
    only in the list of outputs. Every saved call is used, which shows where counting starts.
    """
    inner: dict[str, set[int]] = defaultdict(set)
    outer: dict[str, set[int]] = defaultdict(set)
    for calls, holder in ((inner, [layer.calls for layer in spec.layers]), (outer, spec.outputs)):
        for ref in refs_in(holder):
            calls[ref.layer].add(ref.call)
    shifts = {}
    for model in (layer for layer in spec.layers if layer.kind == "Functional"):
        used = inner[model.name]
        final = outer[model.name]
        starts = [(1, 1), (0, 0)] if model.saved_class == "Sequential" else [(1, 1), (0, 1), (0, 0)]
        for a, b in starts:
            if {n - a for n in used} | {n - b for n in final} == set(range(len(model.calls))):
                shifts[model.name] = (a, b)
                break
        else:
            raise InputError(
                f"The calls of the nested model {model.name!r} do not match their uses. "
                "Save the model again, or export it to ONNX."
            )

    def shifted(ref: Ref, side: int = 0) -> Ref:
        return ref._replace(call=ref.call - shifts.get(ref.layer, (0, 0))[side])

    for layer in spec.layers if shifts else []:
        layer.calls = [Call(*substitute(call, shifted)) for call in layer.calls]
    spec.outputs = {name: shifted(ref, 1) for name, ref in spec.outputs.items()}


def _call(node: Any) -> Call:
    if isinstance(node, dict) and "args" in node:
        return Call(_with_refs(node["args"]), _with_refs(node.get("kwargs", {})))
    # Up to Keras 2, each tensor of the first argument carries a copy of the keywords.
    entry = node
    while not _is_entry(entry):
        entry = next(iter(entry.values() if isinstance(entry, dict) else entry))
    return Call([_with_refs(node)], _with_refs(entry[3]) if len(entry) > 3 else {})


def _is_entry(value: Any) -> bool:
    if isinstance(value, str):
        raise InputError(f"The architecture has {value!r} where a connection belongs.")
    listed = isinstance(value, list) and len(value) in (3, 4)
    return listed and isinstance(value[0], str) and isinstance(value[1], int)


def _with_refs(value: Any) -> Any:
    if isinstance(value, dict):
        if value.get("class_name") == "__keras_tensor__":
            return Ref(*value["config"]["keras_history"])
        return {key: _with_refs(item) for key, item in value.items()}
    if not isinstance(value, list):
        return value
    if _is_entry(value):
        return value[2] if value[0] == "_CONSTANT_VALUE" else Ref(*value[:3])
    return [_with_refs(item) for item in value]
