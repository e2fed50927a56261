"""Reads an ONNX graph onto dimer's own layers. Whatever does not depend on the input is folded."""

from collections import ChainMap
from collections.abc import Callable, Iterable, MutableMapping
from typing import Any

from dimer.errors import InputError
from dimer.formats import tensors
from dimer.formats.importer import BATCH, Importer, Unsupported, refusing
from dimer.formats.onnx import arrays, batches, idioms, layers, sequences
from dimer.formats.onnx.file import OnnxFile, number_type
from dimer.formats.request import Request, expansion_limit
from dimer.network import Model
from dimer.network.heads import imported_head

MAX_NODES = 100_000
_RULES = layers.RULES | arrays.RULES | idioms.RULES | sequences.RULES
_EARLIER = layers.EARLIER | arrays.EARLIER
_WAY_ROUND = (
    "Give dimer the model that was exported instead: its Keras file, or its PyTorch module "
    "through dimer.from_torch(module, input_shape)."
)
# ONNX's type codes for float32, float16, float64 and bfloat16.
_FLOATS = (1, 10, 11, 16)


def read_onnx(request: Request) -> Model:
    """The model in an ONNX file."""
    request.refuse(because="not a Keras file")
    file = OnnxFile(request.path)
    graph = file.graph
    if len(graph.node) > MAX_NODES:
        raise InputError(f"{request.path} has over {MAX_NODES:,} nodes, which is dimer's limit.")
    # A converted classifier also outputs its labels, which are not numbers to explain.
    outputs = [o.name for o in graph.output if o.type.tensor_type.elem_type in (0, *_FLOATS)]
    inner = {name: name for node in graph.node for name in node.output}
    inner |= {node.name: node.output[0] for node in graph.node if node.name and node.output}

    def read(names: list[str]) -> Model:
        ends = [name if name in outputs else inner.get(name, name) for name in names]
        build, values = _inputs(file, request, _needed(graph, ends)[1])
        xs = dict(zip(names, _run(file, build, graph, ends, values), strict=True))
        for name in (name for name, x in xs.items() if not isinstance(x, str)):
            raise InputError(f"The output {name!r} does not depend on the input. Choose another.")
        if len(xs) > 1:
            return build.tasks(xs, request.classes)
        classes = _stored_classes(file, build) if request.classes is None else request.classes
        # skl2onnx gives this name to the output of a regressor, and of nothing that classifies.
        is_regressor = (file.producer, names) == ("skl2onnx", ["variable"])
        layers = build.finish(xs[names[0]])
        head = "regression" if is_regressor else imported_head(layers, classes)
        return Model(layers, classes=classes, head=head)

    return request.model_of(outputs or [o.name for o in graph.output], list(inner), read)


def _needed(graph: Any, outputs: Iterable[str]) -> tuple[list[Any], set[str]]:
    """The nodes that lead to these outputs, in order, and every name that they read."""
    names = set(outputs)
    nodes = []
    for node in reversed(graph.node):
        if not names.isdisjoint(node.output):
            nodes.append(node)
            names.update(filter(None, node.input))
            for branch in (a.g for a in node.attribute if a.HasField("g")):
                names |= _needed(branch, [o.name for o in branch.output])[1]
    return nodes[::-1], names


def _inputs(file: OnnxFile, request: Request, used: set[str]) -> tuple[Importer, dict[str, Any]]:
    # Old files list their weights among the inputs.
    weights = {tensor.name for tensor in file.graph.initializer}
    types = {i.name: i.type.tensor_type for i in file.graph.input if i.name not in weights}
    shapes = {name: _lengths(kind) for name, kind in types.items()}
    stated = {name: shape and shape[1:] for name, shape in shapes.items()}
    free = request.free_input(list(types), [name for name in types if name in used])
    if stated[free] == []:
        raise InputError(
            f"The input {free!r} has the shape {tuple(shapes[free] or ())}, with no batch axis. "
            "Export the model with a batch of examples as its input."
        )
    _check_real(file, free, types[free].elem_type)
    batch = (shapes[free] or [None])[0] or BATCH
    return request.start(free, stated, budget=expansion_limit(file.size), batch=batch)


def _lengths(kind: Any) -> list[int | None] | None:
    if not kind.HasField("shape"):
        return None
    return [axis.dim_value if axis.dim_value > 0 else None for axis in kind.shape.dim]


def _check_real(file: OnnxFile, name: str, code: int) -> None:
    """An integer input is usable only if it is made real at once, as pixels are."""
    readers = {node.op_type for node in file.graph.node if name in node.input}
    with refusing(f"The input {name!r}", "Export the model with a float32, one-hot input."):
        if code not in _FLOATS and not readers <= {"Cast", "Shape"}:
            raise Unsupported(f"it takes {number_type(code)} values, of which no part can be kept")


def _run(
    file: OnnxFile, build: Importer, graph: Any, outputs: list[str], known: MutableMapping[str, Any]
) -> tuple[Any, ...]:
    nodes, names = _needed(graph, outputs)
    values = ChainMap({}, known)
    for tensor in (tensor for tensor in graph.initializer if tensor.name in names):
        with refusing(f"The weight {tensor.name!r}", "Export the model again."):
            values[tensor.name] = file.array(tensor, build)
    for node in nodes:
        name = node.name or node.output[0]
        with refusing(f"The node {name!r} ({node.op_type})", _WAY_ROUND):
            build.begin(name)
            results = _node(file, build, node, values)
            build.end(results[-1])
            made = zip(node.output, results, strict=False)
            values.update((key, value) for key, value in made if value is not None)
    # A branch hands its values on as they are.
    reader = "" if graph is file.graph else "Identity"
    with refusing("The output", _WAY_ROUND):
        return tuple(_value(values, name, reader) for name in outputs)


def _value(values: MutableMapping[str, Any], name: str, reader: str) -> Any:
    if name not in values:
        raise Unsupported(f"it needs {name!r}, which is missing or is a side output of a node")
    value = values[name]
    if isinstance(value, idioms.PENDING) and reader not in value.readers:
        raise Unsupported(value.problem)
    return value


def _node(
    file: OnnxFile, build: Importer, node: Any, values: MutableMapping[str, Any]
) -> tuple[Any, ...]:
    own = node.domain in ("", "ai.onnx")
    operator = node.op_type if own else f"{node.domain}.{node.op_type}"
    rule = None if operator == "If" else _rule(operator, file.opset)
    inputs = [_value(values, name, operator) if name else None for name in node.input]
    attributes = file.attributes(node, build)
    if rule is None:
        branch = attributes["then_branch" if tensors.known(*inputs).item() else "else_branch"]
        return _run(file, build, branch, [o.name for o in branch.output], values)
    if operator == "Split":
        attributes.setdefault("num_outputs", len(node.output))
    if operator == "BatchNormalization" and len(node.output) > 1:
        attributes["training_mode"] = 1
    # A hint about memory, in the earliest opsets.
    attributes.pop("consumed_inputs", None)
    result = batches.run(operator, rule, build, inputs, attributes)
    return result if type(result) is tuple else (result,)


def _rule(operator: str, opset: int) -> Callable[..., Any]:
    if operator in _EARLIER and opset < _EARLIER[operator][0]:
        return _EARLIER[operator][1]
    if operator in _RULES:
        return _RULES[operator]
    if operator in ("Loop", "Scan"):
        raise Unsupported("it is a loop, and dimer reads only those of LSTM, GRU and RNN")
    if "Quant" in operator or operator.startswith("QLinear") or operator.endswith("Integer"):
        raise Unsupported("it is quantized", "Export the model in float32.")
    raise Unsupported(f"dimer does not know the operator {operator!r}")


def _stored_classes(file: OnnxFile, build: Importer) -> list[Any] | None:
    """The labels of a converted scikit-learn classifier."""
    weights = {tensor.name: tensor for tensor in file.graph.initializer}
    for node in (node for node in file.graph.node if node.domain == "ai.onnx.ml"):
        for key, labels in file.attributes(node, build).items():
            if key.startswith("classlabels_"):
                return labels
        if node.op_type == "ArrayFeatureExtractor" and node.input[0] in weights:
            tensor = weights[node.input[0]]
            return [s.decode() for s in tensor.string_data] or file.array(tensor, build).tolist()
    return None
