"""Decorators for compiled functions. numba is slow to import, so it loads on the first call."""

import hashlib
import threading
from collections.abc import Callable, Iterable, Iterator
from functools import partial, update_wrapper
from types import CodeType, ModuleType
from typing import Any, TypeVar, cast

import numpy as np

Function = TypeVar("Function", bound=Callable[..., Any])

_building = threading.RLock()


class Compiled(partial[Any]):
    """A function that is handed to numba when Python or a kernel first uses it.

    It is a `partial` because a `__call__` in Python would take as long as a short kernel does.
    """

    def __init__(self, function: Callable[..., Any], kind: str) -> None:
        update_wrapper(self, function)
        self.function, self.kind = function, kind
        self._built: Any = None
        # Kept here, as a thread may still be inside it when `_build` replaces it.
        self._first_call = lambda *arguments: self._build()(*arguments)
        self._pass_calls_to(self._first_call)

    def __reduce__(self) -> str:
        return self.function.__qualname__

    def _pass_calls_to(self, target: Callable[..., Any]) -> None:
        self.__setstate__((target, (), {}, vars(self)))  # type: ignore[attr-defined]

    @property
    def _numba_type_(self) -> Any:
        from survacc.numerics import numba_internals

        return numba_internals.type_of(self._build())

    def _build(self) -> Any:
        from survacc.numerics import numba_internals

        with _building:
            if self._built is None:
                source = hashlib.sha256(b"\0".join(self._source(set()))).hexdigest()
                self._built = numba_internals.build(self.function, self.kind, source)
                self._pass_calls_to(self._built)
        return self._built

    def _source(self, seen: set["Compiled"]) -> Iterator[bytes]:
        """All that goes into the machine code: its own code, and each global that this reads."""
        seen.add(self)
        yield f"{self.kind} {self.function.__defaults__!r}".encode()
        codes = [self.function.__code__]
        for code in codes:
            codes += [each for each in code.co_consts if isinstance(each, CodeType)]
            constants = [each for each in code.co_consts if not isinstance(each, CodeType)]
            yield code.co_code + repr((code.co_names, code.co_argcount, constants)).encode()
            for value in map(self.function.__globals__.get, code.co_names):
                if isinstance(value, Compiled):
                    yield value.function.__qualname__.encode()
                    yield from () if value in seen else value._source(seen)
                elif isinstance(value, np.ndarray):
                    yield f"{value.dtype} {value.shape}".encode() + value.tobytes()
                elif isinstance(value, ModuleType):
                    # What a kernel reads through one of our modules would escape this list.
                    assert not value.__name__.startswith("survacc"), "import the name itself"
                    yield value.__name__.encode()
                else:
                    yield repr(value).encode()


def kernel(function: Function) -> Function:
    """Compile on first call, release the GIL, divide as numpy does, and cache on disk."""
    return cast(Function, Compiled(function, "kernel"))


def inner(function: Function) -> Function:
    """A function that only kernels may call, and that neither makes nor returns an array.

    It compiles sooner without a way in from Python. Counting references to its arrays would cost
    more than the step of a sweep.
    """
    return cast(Function, Compiled(function, "inner"))


def vector_sum(function: Function) -> Function:
    """An `inner` function that may reorder its sums, which lets it use vector instructions."""
    return cast(Function, Compiled(function, "vector_sum"))


def _instruction(function: Function) -> Function:
    """A processor instruction, which `numba_internals` generates under the same name."""
    return cast(Function, Compiled(function, "instruction"))


@_instruction
def prefetch(array: np.ndarray, index: Any) -> None:
    """Ask the processor to fetch `array[index]` into its cache."""


@_instruction
def add_to_node(tree: np.ndarray, node: int, step: int, weight: float) -> None:
    """`tree[node : node + 16] += weight * tree[step : step + 16]`, as vector instructions."""


@_instruction
def add_to_line(values: np.ndarray, target: int, source: int) -> None:
    """`values[target : target + 8] += values[source : source + 8]`, as vector instructions."""


@inner
def span(start: int, stop: int) -> Iterable[Any]:
    """A range of unsigned indices, which spare numba its test for negative ones at every access."""
    return range(np.uint64(start), np.uint64(stop))


AHEAD = 32


@inner
def upcoming(positions: np.ndarray, i: Any) -> Any:
    """The position that a loop, now at `positions[i]`, will reach shortly."""
    ahead: Any = np.int64(i) + AHEAD
    return positions[np.uint64(min(ahead, len(positions) - 1))]


@inner
def fetch_ahead(values: np.ndarray, positions: np.ndarray, i: int) -> None:
    """Ask for memory before it is needed, which halves the time of scattered reads and writes."""
    prefetch(values, upcoming(positions, i))


def read_only(values: np.ndarray) -> np.ndarray:
    """One array type, and so one compilation, whether or not polars owns the memory."""
    flags = values.flags
    if flags.c_contiguous and not flags.writeable:
        return values
    view = values.view() if flags.c_contiguous else values.copy()
    view.setflags(write=False)
    return view
