"""All that touches numba's private parts: its options, its cache and three instructions."""

import gc
import hashlib
import inspect
import os
import pickle
import sys
import uuid
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import caching, cgutils, serialize
from numba.core.registry import cpu_target
from numba.extending import intrinsic

_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
# A kernel that calls none of these needs no counts of references, which slow down compiling and
# calls. Any other way to make an array then fails to compile.
_ALLOCATORS = frozenset({"empty", "empty_like", "zeros", "ones", "full", "array", "copy"})
_INNER = {"no_cpython_wrapper": True}
_KINDS: dict[str, dict[str, Any]] = {
    "kernel": {},
    "inner": {**_INNER, "forceinline": True},
    "vector_sum": {**_INNER, "fastmath": {"reassoc", "contract"}},
}
# Until a large block has been freed, glibc gives memory back after every call, and fetching it
# again takes a small job as long as its work.
np.empty(30_000_000, np.uint8)

_TOOLS = inspect.getsource(sys.modules[__name__]), numba.__version__, sys.version


def build(function: Callable[..., Any], kind: str, source: str) -> Any:
    """numba's form of a function. `source` is a hash of all the code and constants it uses."""
    if numba.config.DISABLE_JIT:
        raise RuntimeError(
            "survacc cannot run with NUMBA_DISABLE_JIT=1: its loops use processor instructions "
            "that exist only in compiled code. Unset that variable."
        )
    if kind == "instruction":
        return intrinsic(globals()[f"_{function.__name__}"])
    allocates = kind == "kernel" and not _ALLOCATORS.isdisjoint(function.__code__.co_names)
    dispatcher = numba.njit(**_OPTIONS, **_KINDS[kind], _nrt=allocates)(function)
    if kind == "kernel":
        # numba calls this only for what its cache lacks.
        dispatcher._compiler.compile = partial(_compile, dispatcher._compiler.compile)
        # numba raises this if no directory is writable.
        with suppress(RuntimeError):
            stored = caching.FunctionCache(function)
            name = f"{function.__module__.rpartition('.')[2]}.{function.__name__}"
            stored._cache_file = _CacheFiles(Path(stored.cache_path), name, _digest(source, _TOOLS))
            dispatcher._cache = stored
            stored._guard_against_spurious_io_errors = lambda: suppress(OSError)
    return dispatcher


def _compile(compile: Callable[..., Any], *signature: Any) -> Any:
    _announce()
    # Looking for garbage among the compiler's many small objects would add a quarter to its time.
    was_collecting = gc.isenabled()
    gc.disable()
    try:
        return compile(*signature)
    finally:
        if was_collecting:
            gc.enable()


@cache
def _announce() -> None:
    if sys.stderr is not None and sys.stderr.isatty():
        print("survacc is compiling, which takes some seconds and is done once.", file=sys.stderr)


def type_of(built: Any) -> Any:
    cpu_target.typing_context.refresh()
    return cpu_target.typing_context.resolve_value_type(built)


class _CacheFiles:
    """A file for each compiled signature, named by all that went into it, with a checksum.

    numba's own index looks at the kernel's file alone, so it would serve old code after an
    upgrade. Two processes that write it at once can also mix up their signatures.
    """

    def __init__(self, folder: Path, name: str, version: str) -> None:
        self._folder, self._name, self._version = folder, name, version

    def load(self, key: Any) -> Any:
        path = self._path(key)
        content = path.read_bytes()
        checksum, data = content[:32], content[32:]
        return pickle.loads(data) if checksum == _checksum(path, data) else None

    def save(self, key: Any, compiled: Any) -> None:
        path, data = self._path(key), serialize.dumps(compiled)
        unfinished = path.with_name(f"{path.name}.{uuid.uuid4().hex[:8]}")
        unfinished.write_bytes(_checksum(path, data) + data)
        os.replace(unfinished, path)
        for other in self._folder.glob(f"{self._name}-*"):
            if self._version not in other.name:
                other.unlink()

    def _path(self, key: Any) -> Path:
        return self._folder / f"{self._name}-{self._version}-{_digest(key)}.nbc"


def _digest(*parts: Any) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:20]


def _checksum(path: Path, data: bytes) -> bytes:
    return hashlib.sha256(path.name.encode() + data).digest()


def _address(context: Any, builder: Any, array_type: Any, array: Any, index: Any) -> Any:
    return builder.gep(context.make_array(array_type)(context, builder, array).data, [index])


def _prefetch(_: Any, array: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        flag = ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, flag, flag, flag])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        address = builder.bitcast(_address(context, builder, array, *arguments), kind.args[0])
        builder.call(function, [address, flag(1), flag(3), flag(1)])

    return types.void(array, types.int64), generate


def _add_to_node(_: Any, tree: Any, node: Any, step: Any, weight: Any) -> Any:
    """numba would unroll the loop into scalar additions, which take three times as long."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        lane, sums = ir.IntType(32), ir.VectorType(context.get_data_type(tree.dtype), 16)
        target, source = (
            builder.bitcast(_address(context, builder, tree, arguments[0], at), sums.as_pointer())
            for at in arguments[1:3]
        )
        first = builder.insert_element(ir.Constant(sums, None), arguments[3], lane(0))
        weights = builder.shuffle_vector(first, first, ir.Constant(ir.VectorType(lane, 16), None))
        before, steps = (builder.load(at, align=4, typ=sums) for at in (target, source))
        if isinstance(tree.dtype, types.Integer):
            total = builder.add(before, builder.mul(weights, steps))
        else:
            # The steps are 0, 1 or 2, so fusing the product with the sum changes no bit.
            addend = builder.fmul(weights, steps, flags=["contract"])
            total = builder.fadd(before, addend, flags=["contract"])
        builder.store(total, target, align=4)

    return types.void(tree, types.int64, types.int64, tree.dtype), generate


def _add_to_line(_: Any, values: Any, target: Any, source: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        line = ir.VectorType(context.get_data_type(values.dtype), 8)
        places = [
            builder.bitcast(_address(context, builder, values, arguments[0], at), line.as_pointer())
            for at in arguments[1:]
        ]
        total = builder.fadd(*(builder.load(at, align=8, typ=line) for at in places))
        builder.store(total, places[0], align=8)

    return types.void(values, types.int64, types.int64), generate
