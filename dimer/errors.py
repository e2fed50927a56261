"""What dimer raises and warns, and the checks that many arguments share."""

import os
import warnings
from collections.abc import Collection, Iterable
from importlib import import_module
from inspect import currentframe
from itertools import islice
from numbers import Integral, Real
from types import ModuleType
from typing import Any

PathLike = str | os.PathLike[str]


class DimerError(Exception):
    """Base of every error that dimer raises. The message names the cause and the remedy."""


class InputError(DimerError, ValueError):
    """An argument, or the content of a file, cannot be used."""


class FileError(DimerError, OSError):
    """A file cannot be opened or written."""


class MissingExtraError(DimerError, ImportError):
    """An optional dependency is not installed."""


class DimerWarning(UserWarning):
    """The call succeeded, but the user should know something about its result."""


def warn(message: str) -> None:
    """Issue a `DimerWarning` that points at the user's own line."""
    frame = currentframe()
    level = 1
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] == "dimer":
        frame = frame.f_back
        level += 1
    warnings.warn(message, DimerWarning, stacklevel=level)


def listing(values: Iterable[Any], most: int = 8) -> str:
    """The first few values, for a message."""
    head = [repr(v.item() if hasattr(v, "item") else v) for v in islice(values, most + 1)]
    return ", ".join(head[:most]) + (", …" if len(head) > most else "")


def check_choice(name: str, value: Any, choices: Collection[str]) -> None:
    """Refuse a string option that is not one of `choices`."""
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{name}={value!r} is not known. Use one of {listing(choices, 30)}.")


def check_count(name: str, value: Any, least: int = 1) -> None:
    """Refuse anything but a whole number of at least `least`."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name}={value!r} must be a whole number of {least} or more.")


def check_number(
    name: str, value: object, *, positive: bool = False, below: float = float("inf")
) -> None:
    """Refuse anything but a number from 0 (left out, if `positive`) up to `below`."""
    if not isinstance(value, Real) or not 0 <= float(value) < below or (positive and value == 0):
        least = "above 0" if positive else "of 0 or more"
        most = f" and below {below}" if below < float("inf") else ""
        raise InputError(f"{name}={value!r} must be a finite number {least}{most}.")


def require(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say which extra brings it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f"This needs {module}, which cannot be imported ({error}). "
            f"In dimer's checkout, run: pip install '.[{extra}]'"
        ) from error
