"""The containers that Keras saves into: JSON, HDF5, and a zip archive or folder of both."""

import io
import json
import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py

from dimer.errors import InputError, PathLike, listing
from dimer.files.storage import existing_file, open_hdf5, understanding
from dimer.formats.request import MAX_MODEL_BYTES, expansion_limit, is_zip

MAX_CONFIG_BYTES = 64 * 2**20
CONFIG = "config.json"
WEIGHTS = "model.weights.h5"


@dataclass(frozen=True)
class SavedConfig:
    """A parsed model config, with its version, backend and training where these are stated."""

    config: dict[str, Any]
    version: tuple[int, ...] | None
    backend: str | None
    training: dict[str, Any]


def text_of(value: Any) -> str:
    """An HDF5 attribute, which is bytes or str depending on the Python that wrote it."""
    return value.decode() if isinstance(value, bytes) else str(value)


def from_hdf5(file: h5py.File, name: PathLike) -> SavedConfig | None:
    """The architecture in a whole-model HDF5 file; None if it holds only weights."""
    if "model_config" not in file.attrs:
        return None
    stated = {k: text_of(file.attrs[k]) for k in ("keras_version", "backend") if k in file.attrs}
    stated["compile_config"] = json.loads(text_of(file.attrs.get("training_config", "{}")))
    return _parse(text_of(file.attrs["model_config"]), stated, name)


def read_architecture(path: PathLike) -> SavedConfig:
    """What `architecture=` names: a JSON file, or another Keras model file."""
    file = existing_file(path)
    with understanding(path):
        if is_zip(file):
            return _from_archive(file)
        if h5py.is_hdf5(file):
            with open_hdf5(file, path) as hdf5:
                found = from_hdf5(hdf5, path)
            if found is None:
                raise InputError(
                    f"architecture={str(path)!r} holds no Keras architecture. Give the file from "
                    "`model.to_json()`, or a whole model from `model.save(...)`."
                )
            return found
        with open(file, "rb") as text:
            return _parse(text.read(MAX_CONFIG_BYTES + 1), {}, path)


@contextmanager
def open_archive(path: Path) -> Iterator[tuple[SavedConfig, h5py.File]]:
    """The architecture and weights of a `.keras` archive, zipped or not."""
    architecture = _from_archive(path)
    with open_hdf5(io.BytesIO(_member(path, WEIGHTS, MAX_MODEL_BYTES)), path) as weights:
        yield architecture, weights


def _from_archive(path: Path) -> SavedConfig:
    config = _member(path, CONFIG, MAX_CONFIG_BYTES)
    return _parse(config, json.loads(_member(path, "metadata.json", MAX_CONFIG_BYTES)), path)


def _member(path: Path, member: str, most: int) -> bytes:
    if path.is_dir():
        with open(existing_file(path / member), "rb") as file:
            return file.read(min(most, (path / member).stat().st_size))
    with zipfile.ZipFile(path) as archive:
        if member not in archive.namelist():
            raise InputError(
                f"{path} is a zip archive of {listing(archive.namelist())}, without {member}. "
                "Give a file from Keras's `model.save('model.keras')`; unpack any other archive."
            )
        info = archive.getinfo(member)
        most = min(most, expansion_limit(path.stat().st_size))
        # Only these two methods stop unpacking at the size asked for.
        bounded = info.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
        if info.file_size > most or not bounded:
            raise InputError(
                f"{path}: {member} unpacks to {info.file_size:,} bytes; from this archive dimer "
                f"unpacks at most {most:,}, stored or deflated. Save the model again from Keras."
            )
        with archive.open(info) as file:
            return file.read(info.file_size)


def _parse(text: str | bytes, stated: dict[str, Any], name: PathLike) -> SavedConfig:
    if len(text) > MAX_CONFIG_BYTES:
        raise InputError(
            f"The architecture in {name} is over dimer's limit of {MAX_CONFIG_BYTES // 2**20} MiB. "
            "Check that it is the right file."
        )
    try:
        config = _loads(text)
        # `json.dump(model.to_json(), file)` is a common slip, and encodes it twice.
        config = _loads(config) if isinstance(config, str) else config
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"The architecture in {name} is not JSON that can be read ({error}). "
            "Write it again with `model.to_json()`; YAML is not read."
        ) from error
    if not isinstance(config, dict) or not config.keys() & {"class_name", "layers", "nodes"}:
        raise InputError(
            f"{name} is JSON, but not a Keras architecture. Write it with `model.to_json()`."
        )
    stated = config | stated
    version = tuple(map(int, re.findall(r"\d+", str(stated.get("keras_version", "")))[:3]))
    training = stated.get("compile_config") or {"loss": stated.get("loss")}
    return SavedConfig(config, version or None, stated.get("backend"), training)


def _loads(text: str | bytes) -> Any:
    return json.loads(text, object_hook=_plain, parse_float=_number)


def _number(text: str) -> float:
    """Lengths from R, or from a division, are written as 64.0."""
    value = float(text)
    return int(value) if value.is_integer() and abs(value) < 2**31 else value


def _plain(item: dict[str, Any]) -> Any:
    """Undo the wrappers in which Keras spells tuples, arrays and slices as JSON."""
    config = item.get("config")
    match item.get("class_name", item.get("type")):
        case "__tuple__" | "TensorShape" | "__numpy__" | "__tensor__" | "ndarray":
            holder = config if isinstance(config, dict) else item
            return holder.get("value", holder.get("items", config))
        case "__slice__":
            return config
        case "__ellipsis__":
            return ...
    if item.keys() == {"start", "stop", "step"}:
        return slice(item["start"], item["stop"], item["step"])
    return item
