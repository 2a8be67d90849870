"""Loops that numpy has no call for. numba compiles them on import, and keeps the result on disk.

A kernel is compiled again when its module changes, or any module from which it has a function or a
class. So it reads no constant of any other. Indices are checked, and floats add in written order.
"""

import inspect
import logging
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import Annotated, Any, TypeVar, get_type_hints

import numba
import numpy as np
from llvmlite import ir
from numba.core.cgutils import get_or_insert_function
from numba.extending import intrinsic
from numpy.typing import NDArray

Function = TypeVar("Function", bound=Callable[..., Any])

FloatGrid = Annotated[NDArray[np.float32], "2 dimensions"]
StoredGrid = Annotated[NDArray[np.float32], "2 dimensions, perhaps in a mapped file"]
IndexGrid = Annotated[NDArray[np.int64], "2 dimensions"]
Int32s = NDArray[np.int32]
# For helpers. Single precision stays so only among its kind.
Real = float | np.float32

# Arrays are contiguous and, but for one type, writable. Named tuples of these are taken too.
_TYPES: dict[object, object] = {
    bool: numba.boolean,
    int: numba.int64,
    float: numba.float64,
    FloatGrid: numba.float32[:, ::1],
    StoredGrid: numba.types.Array(numba.float32, 2, "C", readonly=True),
    IndexGrid: numba.int64[:, ::1],
    Int32s: numba.int32[::1],
    NDArray[np.bool_]: numba.boolean[::1],
    NDArray[np.int64]: numba.int64[::1],
    NDArray[np.uint64]: numba.uint64[::1],
    NDArray[np.float32]: numba.float32[::1],
}
_OPTIONS = {"error_model": "numpy", "boundscheck": True, "no_cfunc_wrapper": True}


def kernel(function: Function) -> Function:
    """For its annotated types. It keeps the GIL, which a request would wait long to get back."""
    return _compiled(function)


def long_kernel(function: Function) -> Function:
    """Lets other threads run meanwhile."""
    return _compiled(function, nogil=True)


def helper(function: Function) -> Function:
    """For kernels to call, with any types."""
    compiled: Function = numba.njit(function, **_OPTIONS)
    return compiled


def vector_helper(function: Function) -> Function:
    """A helper for a hot loop: unchecked, and adding in an order that suits the processor."""
    # Inlined, or each slice that it is given would have its references counted.
    compiled: Function = numba.njit(
        function,
        fastmath={"reassoc", "contract"},
        boundscheck=False,
        forceinline=True,
        no_cfunc_wrapper=True,
    )
    return compiled


@intrinsic
def pointer(_: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], context.get_value_type(numba.types.voidptr))

    return numba.types.voidptr(address), generate


@intrinsic
def _prefetch(_: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        untyped, number = context.get_value_type(numba.types.voidptr), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [untyped, number, number, number])
        call = get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        # For reading, into the second-level cache, as data.
        builder.call(call, [builder.inttoptr(arguments[0], untyped), *map(number, (0, 2, 1))])

    return numba.types.void(address), generate


@vector_helper
def prefetch_bytes(address: int, count: int) -> None:
    """Starts to load them, so that several loads wait side by side. Any address is safe."""
    for line in range(address, address + count, 64):
        _prefetch(line)


@vector_helper
def prefetch_entry(values: NDArray[Any], place: int) -> None:
    _prefetch(np.int64(values.ctypes.data) + values.itemsize * np.int64(place))


@helper
def taken(values: NDArray[Any], places: NDArray[np.int64]) -> NDArray[Any]:
    """`values[places]`, which takes numba a second to compile wherever it stands."""
    found = np.empty(len(places), values.dtype)
    for at, place in enumerate(places):
        found[at] = values[place]
    return found


def _compiled(function: Function, **options: bool) -> Function:
    # numba finds its result by this name, and would itself notice a change to one file alone.
    function.__qualname__ += "_" + _digest_of_sources(function)
    dispatcher = numba.njit(function, **_OPTIONS, **options)
    # With no folder to write to, every start compiles again.
    with suppress(RuntimeError):
        dispatcher.enable_caching()
    dispatcher.compile(_types_in(function))
    dispatcher.disable_compile()
    if dispatcher.stats.cache_misses:
        _explain_the_wait()
    compiled: Function = dispatcher
    return compiled


def _types_in(annotated: Any) -> tuple[Any, ...]:
    hints = get_type_hints(annotated, include_extras=True)
    return tuple(
        _TYPES.get(hint) or numba.types.BaseTuple.from_types(_types_in(hint), hint)
        for name, hint in hints.items()
        if name != "return"
    )


def _digest_of_sources(function: Callable[..., Any]) -> str:
    package = function.__module__.partition(".")[0]
    modules = [sys.modules[function.__module__]]
    for module in modules:
        # What a package holds depends on what has been imported so far.
        if hasattr(module, "__path__"):
            continue
        for other in filter(None, map(inspect.getmodule, vars(module).values())):
            if other.__name__.partition(".")[0] == package and other not in modules:
                modules.append(other)
    return sha256(b"".join(Path(inspect.getfile(m)).read_bytes() for m in modules)).hexdigest()[:8]


@cache
def _explain_the_wait() -> None:
    logging.getLogger(__name__).warning(
        "Compiling the model's loops, which takes a minute or two after an install or an upgrade."
    )
