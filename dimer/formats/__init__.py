"""Opens trained models: from a file, by its content, or from a live framework object."""

import os
import zipfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from dimer.errors import InputError, PathLike, check_choice
from dimer.files import storage
from dimer.formats.keras.reader import read_archive, read_hdf5
from dimer.formats.onnx.reader import read_onnx
from dimer.formats.request import Request, is_zip, starts
from dimer.network import Graph, Model
from dimer.network.layout import adapted

_PICKLED = (
    "was saved by torch.save, pickle or joblib. Opening such a file can run any code, so dimer "
    "does not. If you trust it, load it yourself and pass the result to "
    "dimer.from_torch(module, input_shape) or dimer.from_sklearn(estimator)."
)


def load_model(
    path: PathLike,
    *,
    classes: Any = None,
    head: str | None = None,
    architecture: PathLike | None = None,
    input_shape: Sequence[int] | None = None,
    output: str | int | Sequence[str | int] | None = None,
    fixed_inputs: Mapping[str, Any] | None = None,
    custom_layers: Mapping[str, Any] | None = None,
    backend: str | None = None,
) -> Model:
    """Open a Keras, ONNX or dimer model, without a deep-learning framework.

    The content decides the format, not the suffix. Nothing in the file is executed. A layer or
    setting that dimer cannot compute exactly is refused by name.

    Parameters
    ----------
    path : path
    classes : sequence, optional
        One label for each output, in order; two for a single sigmoid. By default 0, 1, ….
    head : str, optional
        What the outputs mean, where the last operations do not show it: "logits", "logit",
        "softmax", "log_softmax", "sigmoid", "sigmoids", "regression" or "track".
    architecture : path, optional
        For Keras weights alone: the file from ``model.to_json()``, or a whole model's file.
    input_shape : tuple of int, optional
        One example's shape, where the file leaves it open.
    output : str, int or list, optional
        Which of several outputs to keep, or the name of an inner layer to end at. Outputs of one
        number each open together, as tasks that `Model.readout` chooses from by name.
    fixed_inputs : dict, optional
        For a model with several inputs: one example's value, or a number, for all but one of them.
    custom_layers : dict, optional
        From a custom class, a layer's name or a custom activation to the Keras layer or operation
        that does the same: ``{"ConvDNA": "Conv1D"}``, or with settings
        ``{"f": ("logsumexp", {"axis": -1, "keepdims": True})}``.
    backend : {"tensorflow", "theano"}, optional
        What trained an old Keras model, if the file does not show it. Theano flips kernels.

    Returns
    -------
    Model

    Examples
    --------
    >>> from dimer.network import Builder
    >>> import tempfile
    >>> build = Builder((2,))
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     Model(build.graph(build.dense("input", [[1, 0], [0, 2]]))).save(f"{folder}/model.h5")
    ...     model = load_model(f"{folder}/model.h5", classes=["repressed", "induced"])
    >>> model.classify([[3, 2]]).tolist()
    ['induced']
    """
    _check_options(fixed_inputs, custom_layers, backend)
    is_folder = isinstance(path, str | os.PathLike) and os.path.isdir(path)
    file = Path(path) if is_folder else storage.existing_file(path)
    request = Request(
        path=file,
        classes=classes if head is None else None,
        architecture=architecture,
        input_shape=input_shape,
        output=output,
        fixed_inputs=fixed_inputs,
        custom_layers=custom_layers,
        backend=backend,
    )
    # A weight that overflows is refused by its layer's name, not warned of.
    with storage.understanding(path), np.errstate(all="ignore"):
        reader = next(reader for matches, reader in _FORMATS if matches(file))
        if isinstance(reader, str):
            raise InputError(f"{path} {reader}")
        model = reader(request)
    if head is not None:
        model = _with_head(model, head, classes)
    return model if input_shape is None else _taking(model, Graph(input_shape).input_shape)


def _with_head(model: Model, head: str, classes: Any) -> Model:
    """The model under the user's head. It keeps the names of its outputs, if they still fit."""
    two_for_one = ("sigmoid", "logit")
    named = model.classes != list(range(len(model.classes)))
    if classes is None and named and (head in two_for_one) == (model.head in two_for_one):
        classes = model.classes
    return model.replace(head=head, classes=classes)


def _taking(model: Model, shape: tuple[int, ...]) -> Model:
    """The model for inputs that differ from the file's only by flattening or axes of length 1."""
    if shape == model.input_shape or model.graph is None:
        return model
    axes = {str(axis): np.arange(length) for axis, length in enumerate(shape)}
    return model.replace(graph=adapted(model.graph, None, axes))


def _check_options(fixed_inputs: Any, custom_layers: Any, backend: Any) -> None:
    for name, value in (("fixed_inputs", fixed_inputs), ("custom_layers", custom_layers)):
        if not isinstance(value, Mapping | None):
            raise InputError(f"{name} is a {type(value).__name__}. Give a dict, keyed by name.")
    for name, known in (custom_layers or {}).items():
        match known:
            case str() | (str(), Mapping()):
                continue
        raise InputError(
            f"custom_layers[{name!r}] is {known!r}. Give the name of a Keras class or operation, "
            "such as 'Conv1D', or that name with settings, such as ('sum', {'axis': 2})."
        )
    if backend is not None:
        check_choice("backend", backend, ("tensorflow", "theano"))


def _read_hdf5(request: Request) -> Model:
    with storage.open_hdf5(request.path, request.path) as file:
        if storage.stored_kind(file) is None:
            return read_hdf5(file, request)
        storage.check_format(file, "model", request.path)
        model = Model.read(file, request.path)
    request.refuse("fixed_inputs", "output", because="in dimer's own format")
    request.shape_of_input("input", model.input_shape)
    return model if request.classes is None else model.replace(classes=request.classes)


def _is_torch_archive(path: Path) -> bool:
    with zipfile.ZipFile(path) as archive:
        return any(name.endswith((".pkl", "/archive_format")) for name in archive.namelist())


# The first test that a path passes gives its reader, or the reason why there is none.
_FORMATS: list[tuple[Callable[[Path], Any], Callable[[Request], Model] | str]] = [
    (lambda path: (path / "model.weights.h5").is_file(), read_archive),
    (
        lambda path: path.name == "saved_model.pb" or (path / "saved_model.pb").is_file(),
        "is a TensorFlow SavedModel, which is a program. Save the model with "
        "`model.save('model.keras')`, or convert it to ONNX with tf2onnx.",
    ),
    (Path.is_dir, "is a folder. Give the path of the model's file."),
    (lambda path: is_zip(path) and _is_torch_archive(path), _PICKLED),
    # HDF5 may begin at byte 512, 1,024, …, and so may the weights within an archive.
    (is_zip, read_archive),
    (h5py.is_hdf5, _read_hdf5),
    (starts(rb"\x08[\x01-\x1f][\x12\x1a\x22\x28\x32\x3a\x42]"), read_onnx),
    (starts(rb"\x80[\x02-\x05]|\x78[\x01\x5e\x9c\xda]|c(copy_reg|sklearn)"), _PICKLED),
    (starts(rb"\x1f\x8b|BZh|\xfd7zXZ"), "is compressed. Unpack it, and give the model inside."),
    (
        starts(rb"version https://git-lfs|/annex/objects/"),
        "is a Git LFS or git-annex pointer, not the model. Fetch it with `git lfs pull` or "
        "`git annex get`.",
    ),
    (
        starts(rb'.{8}\{"'),
        "holds safetensors weights but no architecture. Load them into their module, and pass "
        "that to dimer.from_torch(module, input_shape).",
    ),
    (
        starts(rb"(\xef\xbb\xbf)?\s*\{"),
        "is JSON, and holds no weights. Give the weight file as the path, and this one as "
        "architecture=.",
    ),
    (starts(rb"\s*<"), "is a web page, not a model. Download the raw file again."),
    (starts(rb"\Z"), "is empty. Copy or save it again."),
    (
        lambda path: True,
        "is not a Keras, ONNX or dimer model. Save the model in one of those formats, or pass it "
        "to dimer.from_torch or dimer.from_sklearn.",
    ),
]
