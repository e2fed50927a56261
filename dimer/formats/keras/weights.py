"""Finds each layer's arrays in the three layouts of Keras weight files, without reading them."""

import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import PurePosixPath

import h5py

from dimer.errors import InputError, PathLike, listing
from dimer.formats.keras.config import Spec, snake_case
from dimer.formats.keras.files import text_of
from dimer.formats.keras.rules import weight_counts

_CHECKPOINT = "_layer_checkpoint_dependencies"
# Where a layer's arrays lie within its group, in their order. Some versions write an underscore.
_PROJECTIONS = ("query", "key", "value", "output")
_PARTS = ("", "/cell", *(f"/{mark}{name}_dense" for name in _PROJECTIONS for mark in ("", "_")))
_MISMATCH = "Check that the weights belong to this architecture."


def holds_weights(file: h5py.File) -> bool:
    """Whether an HDF5 file is laid out as Keras lays out weights."""
    marks = {"layer_names", "layer_names0", "nb_layers"}
    roots = {key.partition("\\")[0] for key in file}
    return bool(marks & set(_root(file).attrs) or roots & {"graph", "layers", "vars", _CHECKPOINT})


def _root(file: h5py.File) -> h5py.Group:
    return file.get("model_weights", file)


def attach_weights(model: Spec, file: h5py.File, name: PathLike) -> None:
    """Set `arrays` on each layer of the model."""
    root = _root(file)
    if "nb_layers" in root.attrs or "graph" in root:
        _deal(list(model.leaves()), list(_numbered(root)), name)
    elif layer_names := _names(root, "layer_names"):
        _attach_listed(model, root, layer_names, name)
    else:
        _attach_by_class(model, file, name)


def backend_of(file: h5py.File) -> str | None:
    """The backend that a weight file states, or that the names of its weights give away."""
    root = _root(file)
    if "backend" in root.attrs:
        return text_of(root.attrs["backend"])
    layers = _names(root, "layer_names")
    names = [name for layer in layers for name in _names(root[layer], "weight_names")]
    if any(re.search(r":\d+$", name) for name in names):
        return "tensorflow"
    # Keras 1 names a weight such as dense_1_W, to which only TensorFlow adds ":0".
    return "theano" if any(not re.match(r"param_\d|.*/", name) for name in names) else None


def _names(group: h5py.Group, key: str) -> list[str]:
    """A list of names, which Keras splits over key0, key1, … when it is long."""
    pieces = itertools.takewhile(group.attrs.__contains__, (f"{key}{n}" for n in itertools.count()))
    keys = [key] if key in group.attrs else pieces
    return [text_of(name) for piece in keys for name in group.attrs[piece]]


def _numbered(root: h5py.Group) -> Iterator[h5py.Dataset]:
    """Keras 0.3: every array in the order of the layers."""
    layers = (
        ["graph"] if "graph" in root else (f"layer_{n}" for n in range(root.attrs["nb_layers"]))
    )
    for group in map(root.__getitem__, layers):
        yield from (group[f"param_{n}"] for n in range(group.attrs["nb_params"]))


def _deal(
    layers: Sequence[Spec], arrays: list[h5py.Dataset], name: PathLike, by_role: bool = False
) -> None:
    """Share out arrays in order. `by_role` has all those that are trained before all others."""
    counts = [weight_counts(layer) for layer in layers]
    if sum(map(sum, counts)) != len(arrays):
        raise InputError(
            f"{name} has {len(arrays)} arrays for the layers {listing(s.name for s in layers)}, "
            f"which take {sum(map(sum, counts))}. {_MISMATCH}"
        )
    first = [
        trained * layer.config.get("trainable", True) if by_role else trained + fixed
        for layer, (trained, fixed) in zip(layers, counts, strict=True)
    ]
    supply = iter(arrays)
    for layer, count in zip(layers, first, strict=True):
        layer.arrays = list(itertools.islice(supply, count))
    for layer, count in zip(layers, counts, strict=True):
        layer.arrays += itertools.islice(supply, sum(count) - len(layer.arrays))


def _attach_listed(model: Spec, root: h5py.Group, layer_names: list[str], name: PathLike) -> None:
    """Keras 1 and 2: lists of layers and of their weights. Names decide, or else the order."""
    listed = {key: _weight_names(root[key]) for key in layer_names}
    stored = {key: names for key, names in listed.items() if names}
    by_name = {layer.name: layer for layer in model.layers}
    if stored.keys() <= by_name.keys():
        layers = [by_name[key] for key in stored]
    else:
        layers = [layer for layer in model.layers if _weighted(layer)]
    if len(layers) != len(stored):
        raise InputError(
            f"{name} has weights for {len(stored)} layers ({listing(stored)}), but the "
            f"architecture has {len(layers)} ({listing(s.name for s in layers)}). {_MISMATCH}"
        )
    for layer, (key, names) in zip(layers, stored.items(), strict=True):
        arrays = [root[key][weight] for weight in names]
        if layer.layers:
            _attach_nested(layer, names, arrays, name)
        else:
            layer.arrays = arrays


def _weight_names(group: h5py.Group) -> list[str]:
    """Without the random generators' states that some tf.keras versions list as weights."""
    names = _names(group, "weight_names")
    return [n for n in names if group[n].dtype.kind == "f" or not re.search("StateVar|Variable", n)]


def _weighted(layer: Spec) -> list[Spec]:
    return [leaf for leaf in layer.leaves() if any(weight_counts(leaf))]


def _attach_nested(model: Spec, names: list[str], arrays: list, name: PathLike) -> None:
    """A nested model has one list. Its order depends on what was frozen, so names come first."""
    owned = defaultdict(list)
    for weight, array in zip(names, arrays, strict=True):
        owned[weight.rpartition("/")[0].rpartition("/")[2]].append(array)
    layers = _weighted(model)
    wanted = {layer.name: sum(weight_counts(layer)) for layer in layers}
    if len(wanted) == len(layers) and wanted == {key: len(own) for key, own in owned.items()}:
        for layer in layers:
            layer.arrays = owned[layer.name]
    else:
        _deal(layers, arrays, name, by_role=True)


def _attach_by_class(model: Spec, file: h5py.File, name: PathLike) -> None:
    """Keras 3 and `.keras`: layers/<class><counter>/vars/<n>, in the order of the config."""
    paths = _paths(file)
    stored: dict[str, dict[int, h5py.Dataset]] = defaultdict(dict)
    for path, spelled in paths.items():
        match = re.fullmatch(r"(.+)/vars/(\d+)", path)
        if match:
            stored[match[1]][int(match[2])] = file[spelled]
    holding = {str(group) for path in stored for group in PurePosixPath(path, "vars").parents}
    container = _CHECKPOINT if _CHECKPOINT in holding else "layers"
    seen: dict[tuple[str, str], Spec] = {}
    leaves: set[str] = set()

    def visit(layer: Spec, path: str) -> None:
        if not layer.layers:
            leaves.add(path)
            # A layer that several nested models share is stored where it is first met.
            first = seen.setdefault((layer.name, layer.kind), layer)
            groups = [stored[path + part] for part in _PARTS if path + part in stored]
            arrays = [own[n] for own in groups for n in sorted(own)]
            layer.arrays = arrays or first.arrays
        elif layer.kind == "Bidirectional":
            visit(layer.layers[0], f"{path}/forward_layer")
            visit(layer.layers[1], f"{path}/backward_layer")
        elif layer.kind == "TimeDistributed":
            visit(layer.layers[0], f"{path}/layer")
        else:
            counts: Counter[str] = Counter()
            for inner in layer.layers:
                stem = snake_case(inner.saved_class)
                base = f"{path}/{container}/{stem}".lstrip("/")
                group = f"{base}_{counts[stem]}" if counts[stem] else base
                counts[stem] += 1
                # tf.keras 2.12 and 2.13 skip a number after a layer with weights; 2.14 does not.
                if container == _CHECKPOINT and group in holding:
                    counts[stem] += f"{base}_{counts[stem]}/vars" not in paths
                visit(inner, group)

    visit(model, "")
    for path in stored:
        groups = map(str, PurePosixPath(path, "vars").parents)
        if path.startswith(f"{container}/") and leaves.isdisjoint(groups):
            raise InputError(
                f"{name} has weights under {path!r}, which is no layer of the architecture. "
                + _MISMATCH
            )


def _paths(file: h5py.File) -> dict[str, str]:
    """Every path, and its spelling in the file: some versions use backslashes on Windows."""
    spelled: list[str] = []
    file.visit(spelled.append)
    return {path.replace("\\", "/"): path for path in spelled}
