"""Parses an ONNX file, and reads its arrays from inside it or from a file beside it."""

import math
import os
from pathlib import Path
from typing import Any

import numpy as np

from dimer.errors import InputError, require
from dimer.files.storage import existing_file
from dimer.formats.importer import Importer, Unsupported

# Protocol buffers cannot be larger; big models keep their weights in a second file.
MAX_FILE_BYTES = 2**31


class OnnxFile:
    """A parsed model, with the means to turn its parts into Python values."""

    def __init__(self, path: Path) -> None:
        self._onnx = require("onnx", "onnx")
        self.path = path
        self.size = path.stat().st_size
        if self.size > MAX_FILE_BYTES:
            raise InputError(f"{path} is over ONNX's limit of 2 GiB. Export it with external data.")
        model = self._onnx.load_model_from_string(path.read_bytes())
        versions = {entry.domain or "ai.onnx": entry.version for entry in model.opset_import}
        if not model.graph.output or not versions:
            raise InputError(
                f"{path} is damaged or cut short: it is no whole model. Copy it again."
            )
        self.graph = model.graph
        self.producer = model.producer_name
        self.opset: int = versions.get("ai.onnx", 1)
        beside = {self._data_file(t) for t in self.graph.initializer if t.external_data}
        self.size += sum(file.stat().st_size for file in beside)

    def attributes(self, node: Any, build: Importer) -> dict[str, Any]:
        """A node's attributes as numbers, text, lists, arrays and graphs."""

        def plain(value: Any) -> Any:
            if isinstance(value, list):
                return [plain(item) for item in value]
            if isinstance(value, self._onnx.TensorProto):
                return self.array(value, build)
            return value.decode() if isinstance(value, bytes) else value

        return {a.name: plain(self._onnx.helper.get_attribute_value(a)) for a in node.attribute}

    def array(self, tensor: Any, build: Importer) -> np.ndarray:
        """A stored tensor, once its declared size is known to be affordable."""
        dtype = number_type(tensor.data_type)
        build.afford(tensor.dims, dtype.itemsize)
        if tensor.data_location == self._onnx.TensorProto.EXTERNAL:
            array = self._external(tensor, dtype)
        else:
            array = self._onnx.numpy_helper.to_array(tensor)
        return array.astype(np.float32) if dtype.name.endswith("float16") else array

    def _external(self, tensor: Any, dtype: np.dtype) -> np.ndarray:
        file = self._data_file(tensor)
        count = math.prod(tensor.dims)
        offset = int(_entries(tensor).get("offset", 0))
        if min(offset, count) < 0 or offset + count * dtype.itemsize > file.stat().st_size:
            raise InputError(f"{file} ends before the weight {tensor.name!r} does. Copy it again.")
        return np.fromfile(file, dtype, count, offset=offset).reshape(tensor.dims)

    def _data_file(self, tensor: Any) -> Path:
        location = _entries(tensor).get("location", "")
        folder = Path(os.path.realpath(self.path.parent))
        file = Path(os.path.realpath(folder / location))
        if not file.is_relative_to(folder):
            raise InputError(
                f"{self.path} keeps the weight {tensor.name!r} in {location!r}, which leads "
                "outside its folder, and dimer does not follow it. Put a copy of the data beside "
                "the model."
            )
        if not file.is_file():
            raise InputError(
                f"{self.path} keeps its weights in {location!r}, which is not beside it. "
                "Copy that file too, under that name."
            )
        return existing_file(file)


def _entries(tensor: Any) -> dict[str, str]:
    return {entry.key: entry.value for entry in tensor.external_data}


def number_type(code: int) -> np.dtype:
    """The dtype for ONNX's type code, if it is an ordinary kind of number."""
    dtype = np.dtype(require("onnx", "onnx").helper.tensor_dtype_to_np_dtype(code))
    if dtype.name != "bfloat16" and (dtype.kind not in "biuf" or dtype.name.startswith("float8")):
        raise Unsupported(f"it holds {dtype.name} values", "Export the model in float32.")
    return dtype
