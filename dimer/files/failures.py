"""What the system and other libraries raise over a file, as dimer's own errors."""

from collections.abc import Iterator
from contextlib import contextmanager

from dimer.errors import DimerError, FileError


@contextmanager
def trying_to(deed: str, remedy: str) -> Iterator[None]:
    """Report an `OSError` as a `FileError` that begins "Cannot <deed>"."""
    try:
        yield
    except DimerError:
        raise
    except OSError as error:
        raise FileError(f"Cannot {deed}: {error.strerror or error}. {remedy}") from error
