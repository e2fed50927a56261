"""Loops that Numba compiles, for steps too short and too many for NumPy's calls.

They let go of Python's lock, so that threads run side by side. They check no index, so the caller
must. Give each one C-ordered arrays in few dtypes, since every other mix is compiled anew.
"""

from collections.abc import Callable
from functools import cache, wraps
from types import FunctionType
from typing import Any, TypeVar, cast

Function = TypeVar("Function", bound=Callable[..., Any])


def compiled(function: Function) -> Function:
    """The function as machine code, made at its first call ever and then kept on disk.

    It may call plain functions of its own module, which are compiled with it.
    """

    @cache
    def loaded() -> Any:
        # Numba takes longer to import than a model takes to load and predict.
        import numba

        # Sums may be taken in any order, which lets them use the processor's vectors.
        options: Any = {"nogil": True, "error_model": "numpy", "fastmath": {"reassoc"}}
        for name in function.__code__.co_names:
            if isinstance(called := function.__globals__.get(name), FunctionType):
                numba.extending.register_jitable(**options)(called)
        try:
            return numba.njit(function, cache=True, **options)
        except RuntimeError:  # No folder may be written to, as in some containers.
            return numba.njit(function, **options)

    return cast(Function, wraps(function)(lambda *arguments: loaded()(*arguments)))
