"""What the Keras and ONNX readers share: naming layers, refusing them, and calling their rules."""

import inspect
import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from typing import Any

from dimer.errors import DimerError, InputError
from dimer.network import Builder, Graph, Layer, Model
from dimer.network.layers.layer import INPUT, PART

# Stands for the number of examples wherever a file computes with shapes. It is a prime larger than
# usual lengths, so what is made from it can be recognised.
BATCH = 1_000_003


class Unsupported(Exception):
    """A layer that dimer cannot run exactly. The reader adds its name and the usual way round."""

    def __init__(self, problem: str, remedy: str | None = None) -> None:
        super().__init__(problem)
        self.remedy = remedy


@contextmanager
def refusing(what: str, remedy: str) -> Iterator[None]:
    """Report whatever goes wrong in one layer under that layer's name."""
    try:
        yield
    except Unsupported as error:
        raise InputError(f"{what} cannot be run: {error}. {error.remedy or remedy}") from None
    except DimerError:
        raise
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        raise InputError(
            f"{what} cannot be run: its settings do not fit its input ({error}). "
            "Check the model's input shape, or save the model again."
        ) from error


@cache
def _keywords(rule: Callable[..., Any]) -> set[str] | None:
    parameters = inspect.signature(rule).parameters.values()
    if any(p.kind is p.VAR_KEYWORD for p in parameters):
        return None
    return {p.name for p in parameters if p.kind in (p.KEYWORD_ONLY, p.POSITIONAL_OR_KEYWORD)}


def unknown_settings(rule: Callable[..., Any], settings: Mapping[str, Any]) -> list[str]:
    """A rule's parameters are the settings that it honours; these are the others."""
    known = _keywords(rule)
    return [] if known is None else [key for key in settings if key not in known]


def apply(rule: Callable[..., Any], *args: Any, settings: Mapping[str, Any]) -> Any:
    """Call a rule, refusing any setting that it does not honour."""
    unknown = unknown_settings(rule, settings)
    if unknown:
        shown = ", ".join(f"{key}={settings[key]!r:.60}" for key in unknown[:5])
        raise Unsupported(f"dimer does not know its setting {shown}")
    return rule(*args, **settings)


def only(name: str, value: Any, *allowed: Any) -> None:
    """Refuse a known setting whose value dimer does not implement."""
    if value not in allowed:
        raise Unsupported(f"dimer does not implement {name}={value!r}")


def _numbered(stem: str, uses: Counter[str]) -> str:
    """A name that `uses` does not hold yet: conv, then conv_2."""
    name = stem
    while uses[name]:
        uses[stem] += 1
        name = f"{stem}_{uses[stem]}"
    uses[name] += 1
    return name


class Importer(Builder):
    """A builder that names its layers after the file's, and bounds what it may allocate."""

    def __init__(
        self, input_shape: Sequence[int], *, budget: float = math.inf, batch: int = BATCH
    ) -> None:
        super().__init__(input_shape)
        self.batch = batch
        self._budget = budget
        self._current = ""
        self._parts: list[str] = []
        self.names: dict[str, str] = {}
        self._uses: Counter[str] = Counter()

    def add(self, kind: str, *args: Any, name: str | None = None, **config: Any) -> str:
        name = _numbered(f"{self._current}{PART}{kind}", self._uses)
        self._parts.append(super().add(kind, *args, name=name, **config))
        return self._parts[-1]

    def layer(self, x: str) -> Layer:
        """The layer that gives x."""
        return self._layers.get(x) or Layer(INPUT, INPUT, ())

    def begin(self, name: str) -> None:
        """What is added from here on is part of the file's layer of this name."""
        self._current = name
        self._parts = []

    def end(self, result: Any) -> None:
        """Give that layer's name to the last of its parts that computes something."""
        if not isinstance(result, str) or result not in self._parts:
            return
        part = result
        while part in self._parts and self._layers[part].kind in ("permute", "reshape"):
            part = self._layers[part].inputs[0]
        self.names[part if part in self._parts else result] = self._current

    def tasks(self, outputs: Mapping[str, str], classes: Any) -> Model:
        """The model of several named outputs, each of one number."""
        xs = list(outputs.values())
        if any(math.prod(self.shape(x)) > 1 for x in xs):
            raise InputError("Only outputs of one number each can be joined.")
        ends = [self.layer(self.source(x)) for x in xs]
        sigmoids = {end.config.get("function") == "sigmoid" for end in ends}
        if len(sigmoids) > 1:
            raise InputError("Probabilities cannot be joined with other numbers.")
        self.begin("tasks")
        # One sigmoid after the join leaves the logits whole.
        xs = [end.inputs[0] for end in ends] if True in sigmoids else xs
        x = self.concatenate([self.flatten(x) for x in xs])
        x, head = (self.activation(x, "sigmoid"), None) if True in sigmoids else (x, "regression")
        self.end(x)
        names = list(outputs) if classes is None else classes
        return Model(self.finish(x), classes=names, head=head)

    def finish(self, output: str) -> Graph:
        """The graph that leads to `output`. A layer used again is numbered: conv, conv_2."""
        graph = self.graph(output)
        uses: Counter[str] = Counter()
        names = {part: _numbered(self.names.get(part, part), uses) for part in graph.shapes}
        layers = []
        for layer in graph.layers:
            inputs = tuple(names[x] for x in layer.inputs)
            layers.append(replace(layer, name=names[layer.name], inputs=inputs))
        return Graph(graph.input_shape, layers)

    def afford(self, shape: Sequence[int], itemsize: int = 8) -> None:
        """Count an array against the budget, before it is read or computed."""
        self._budget -= math.prod(abs(int(n)) for n in shape) * itemsize
        if self._budget < 0:
            raise Unsupported(
                f"it needs {tuple(map(int, shape))} values, far more than its file holds",
                "The file is damaged: copy or save it again.",
            )
