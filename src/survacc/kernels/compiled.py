"""How kernels are compiled."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba
import numpy as np

Function = TypeVar("Function", bound=Callable[..., Any])
_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}


def kernel(function: Function) -> Function:
    """Compile on first call, release the GIL, divide as numpy does, and cache on disk."""
    dispatcher = numba.njit(**_OPTIONS)(function)
    # numba refuses to cache when neither the install nor the home directory is writable.
    with suppress(RuntimeError):
        dispatcher.enable_caching()
    return cast(Function, dispatcher)


def read_only(values: np.ndarray) -> np.ndarray:
    """One array type, and so one compilation, whether or not polars owns the memory."""
    view = np.ascontiguousarray(values).view()
    view.flags.writeable = False
    return view


def inner(function: Function) -> Function:
    """A function that only kernels may call, and that neither makes nor returns an array.

    It compiles sooner without a way in from Python. Counting references to its arrays would cost
    more than the step of a sweep.
    """
    options = {"no_cpython_wrapper": True, "forceinline": True, "_nrt": False}
    return cast(Function, numba.njit(**_OPTIONS, **options)(function))


@inner
def span(start: int, stop: int) -> Iterable[Any]:
    """A range of unsigned indices, which spare numba its test for negative ones at every access."""
    return range(np.uint64(start), np.uint64(stop))
