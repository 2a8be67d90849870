"""Loops that numpy has no call for. numba compiles them on import, and keeps the result on disk.

It notices a change only to a kernel's own file. So a kernel calls no function and reads no constant
of another module. Indices are checked, and floats are added in the order written.
"""

import logging
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Annotated, Any, TypeVar, get_type_hints

import numba
import numpy as np
from numpy.typing import NDArray

Function = TypeVar("Function", bound=Callable[..., Any])

FloatGrid = Annotated[NDArray[np.float32], "2 dimensions"]
StoredGrid = Annotated[NDArray[np.float32], "2 dimensions, perhaps in a mapped file"]
IndexGrid = Annotated[NDArray[np.int64], "2 dimensions"]
Int32s = NDArray[np.int32]
# For helpers. Single precision stays so only among its kind.
Real = float | np.float32

# Arrays are contiguous and, but for one type, writable.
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
_OPTIONS = {"error_model": "numpy", "boundscheck": True}


def kernel(function: Function) -> Function:
    """For its annotated types. It keeps the GIL, which a request would wait long to get back."""
    return _compiled(function)


def long_kernel(function: Function) -> Function:
    """Lets other threads run meanwhile."""
    return _compiled(function, nogil=True)


def helper(function: Function) -> Function:
    """For kernels of the same file to call, with any types."""
    compiled: Function = numba.njit(function, **_OPTIONS)
    return compiled


def vector_helper(function: Function) -> Function:
    """A helper for a hot loop: unchecked, and adding in an order that suits the processor."""
    # Inlined, or each slice that it is given would have its references counted.
    compiled: Function = numba.njit(
        function, fastmath={"reassoc", "contract"}, boundscheck=False, forceinline=True
    )
    return compiled


def _compiled(function: Function, **options: bool) -> Function:
    hints = get_type_hints(function, include_extras=True)
    signature = tuple(_TYPES[hint] for name, hint in hints.items() if name != "return")
    dispatcher = numba.njit(function, **_OPTIONS, **options)
    # With no folder to write to, every start compiles again.
    with suppress(RuntimeError):
        dispatcher.enable_caching()
    dispatcher.compile(signature)
    dispatcher.disable_compile()
    if dispatcher.stats.cache_misses:
        _explain_the_wait()
    compiled: Function = dispatcher
    return compiled


@cache
def _explain_the_wait() -> None:
    logging.getLogger(__name__).warning(
        "Compiling the model's loops, which takes up to a minute after an install or an upgrade."
    )
