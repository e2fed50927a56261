"""Walks a Keras architecture from one output back to its inputs, and builds what it needs."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter
from typing import Any

from dimer.errors import InputError, listing
from dimer.formats import tensors
from dimer.formats.importer import Unsupported, apply, unknown_settings
from dimer.formats.keras import activations, layers, ops, sequences
from dimer.formats.keras.config import Call, Ref, Spec, refs_in, substitute
from dimer.formats.keras.rules import refusing_layer, rule_for, weight_counts
from dimer.formats.keras.use import Use

# Nested models that are each called twice double the work at every level.
MAX_CALLS = 20_000
_Node = tuple[str, int]


def needed(model: Spec, outputs: Iterable[Ref]) -> list[_Node]:
    """The calls that lead to these outputs, each after those it depends on."""
    specs = {layer.name: layer for layer in model.layers}
    parents: dict[_Node, list[_Node]] = {}
    waiting = [(ref.layer, ref.call) for ref in outputs]
    while waiting:
        name, number = node = waiting.pop()
        if node in parents:
            continue
        layer = specs.get(name)
        if layer is None or not 0 <= number < max(len(layer.calls), layer.kind == "InputLayer"):
            raise InputError(
                f"The architecture uses call {number} of the layer {name!r}, which it does not "
                "hold. Save the model again."
            )
        parents[node] = [(ref.layer, ref.call) for ref in refs_in(layer.calls[number : number + 1])]
        waiting += parents[node]
    try:
        return list(TopologicalSorter(dict(reversed(parents.items()))).static_order())
    except CycleError as error:
        raise InputError(
            f"The layers {listing(name for name, _ in error.args[1])} form a loop. "
            "Save the model again."
        ) from None


class Walker:
    """Builds the layers of a model, and of the models nested in it."""

    def __init__(self, start: Use) -> None:
        self._start = start
        self._build = start.build
        self._calls = 0

    def run(
        self, model: Spec, inputs: Mapping[str, str], outputs: list[Ref], prefix: str = ""
    ) -> tuple[Any, ...]:
        """The values of `outputs`, given those of the input layers."""
        specs = {layer.name: layer for layer in model.layers}
        values: dict[_Node, tuple[Any, ...]] = {(name, 0): (x,) for name, x in inputs.items()}

        def value(ref: Ref) -> Any:
            return values[ref.layer, ref.call][ref.output]

        for name, number in needed(model, outputs):
            if (name, number) not in values:
                with refusing_layer(specs[name], prefix):
                    call = specs[name].calls[number]
                    xs = [value(ref) for ref in refs_in(call.args)]
                    call = Call(*substitute(call, value))
                    values[name, number] = self._call(specs[name], xs, call, prefix)
        return tuple(map(value, outputs))

    def _call(self, spec: Spec, xs: list[Any], call: Call, prefix: str) -> tuple[Any, ...]:
        self._calls += 1 + len(spec.layers)
        if self._calls > MAX_CALLS:
            raise Unsupported(
                f"the model passes dimer's limit of {MAX_CALLS:,} layer calls",
                "Check that the file is not damaged.",
            )
        self._build.begin(prefix + spec.name)
        use = replace(self._start, spec=spec, inputs=xs)
        _check_policy(spec)
        if spec.kind == "Operation" and spec.declared:
            _check_keywords(spec, call)
            _check_operands(use, call)
            result = ops.operate_as_declared(use)
        elif spec.kind in ops.KINDS:
            result = ops.operate(use, call)
        elif spec.kind == "Functional":
            _check_keywords(spec, call)
            inputs = dict(zip((ref.layer for ref in spec.inputs), xs, strict=True))
            return self.run(spec, inputs, list(spec.outputs.values()), f"{prefix}{spec.name}/")
        elif spec.kind == "TimeDistributed":
            return (self._distribute(use, call, prefix),)
        elif spec.kind == "Bidirectional":
            result = self._both_directions(use, call, prefix)
        elif spec.kind == "MultiHeadAttention":
            result = _attention(use, call)
        else:
            result = _layer(use, call)
        results = result if isinstance(result, tuple) else (result,)
        # The name goes to a layer's first output. The pieces of a split are all its parts.
        self._build.end(result if spec.kind in ops.KINDS else results[0])
        return results

    def _both_directions(self, use: Use, call: Call, prefix: str) -> tuple[str, ...]:
        name = prefix + use.spec.name
        _check_keywords(use.spec, call)
        call = Call(call.args, {})
        sides = [self._call(side, list(use.inputs), call, f"{name}/") for side in use.spec.layers]
        self._build.begin(name)
        return apply(sequences.join_directions, use, *sides, settings=use.spec.settings())

    def _distribute(self, use: Use, call: Call, prefix: str) -> str:
        inner = replace(use.spec.layers[0], name=use.spec.name)
        if inner.kind in ("Dense", "Activation", "Dropout"):
            return self._call(inner, [use.x], call, prefix)[0]
        steps = []
        for step in range(use.shape[0]):
            (x,) = self._call(inner, [tensors.take(self._build, use.x, 1, step)], call, prefix)
            steps.append(tensors.expand_dims(self._build, x, 1))
        return self._build.concatenate(steps, 0)


def _attention(use: Use, call: Call) -> Any:
    """Its inputs may come by place or by name, and two of its settings come with the call."""
    names = ("query", "value", "key")
    # Up to Keras 2, the first argument is saved as a list.
    args = [arg[0] if isinstance(arg, list) and len(arg) == 1 else arg for arg in call.args]
    if _count_operands(args[3:]):
        raise Unsupported("it is given a mask, or other arguments by place after its key")
    given = dict(zip(names, args, strict=False)) | call.kwargs
    inputs = [x for x in [given.pop(name, None) for name in names] if x is not None]
    if not all(isinstance(x, str) for x in inputs):
        raise Unsupported("it is given a constant in the place of a layer's output")
    flags = {key: given.pop(key, None) for key in ("use_causal_mask", "return_attention_scores")}
    return _layer(replace(use, inputs=inputs), Call(inputs, given), **flags)


def _layer(use: Use, call: Call, **from_call: Any) -> Any:
    spec = use.spec
    rule = rule_for(use.spec)
    settings = use.spec.settings()
    _check_keywords(spec, call)
    _check_operands(use, call)
    if spec.declared:
        settings = use.honoured(settings, unknown_settings(rule, settings))
    if not any(weight_counts(spec)) and spec.arrays and rule is not layers.training_only:
        use.weights()
    args = (use, use.x) if spec.kind in activations.LAYERS else (use,)
    return apply(rule, *args, settings=settings | from_call)


def _check_operands(use: Use, call: Call) -> None:
    if len(use.inputs) != _count_operands(call.args):
        raise Unsupported("it is given a constant in the place of a layer's output")


def _count_operands(value: Any) -> int:
    if isinstance(value, list | dict):
        return sum(map(_count_operands, value.values() if isinstance(value, dict) else value))
    return value is not None


def _check_keywords(spec: Spec, call: Call) -> None:
    for key, value in call.kwargs.items():
        if key == "training" and value and not spec.declared and _acts_on_training(spec):
            raise Unsupported(
                "it is called with training=True, so its output is random or depends on the batch",
                "To run it as at inference, declare it as what it is: "
                f"custom_layers={{{spec.name!r}: {spec.saved_class!r}}}.",
            )
        if key != "training" and _count_operands(value):
            raise Unsupported(f"it is called with the argument {key!r}")


def _acts_on_training(spec: Spec) -> bool:
    return any(
        re.search("Dropout|Noise|Random|Batch", leaf.kind)
        or leaf.config.get("dropout")
        or leaf.config.get("recurrent_dropout")
        for leaf in spec.leaves()
    )


def _check_policy(spec: Spec) -> None:
    policy = spec.config.get("dtype")
    if isinstance(policy, dict):
        policy = policy["config"].get("name") or policy["config"].get("mode")
    # Half precision is only rounding: dimer runs such a layer in the precision of its data.
    real = not policy or re.fullmatch(r"(mixed_)?b?float(16|32|64)|_infer\w*", policy)
    if not real and spec.kind not in ops.KINDS:
        raise Unsupported(f"it computes in {policy}", "Save the model unquantized, in float32.")
