"""Matrix products for kernels, on rows wherever they lie.

BLAS needs the rows copied side by side first, and its bits depend on their alignment. Here each
cell is one sum in a fixed order. The right factor and the result are `padded`.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils, codegen
from numba.extending import intrinsic

from app.core.compiled import FloatGrid, StoredGrid, helper
from app.core.rows import Indices

CELL_BYTES = 4
COLUMNS_MULTIPLE = 48
# A tile of the result fills three quarters of the vector registers.
_LANES, _TILE_ROWS = (16, 8) if "+avx512f" in codegen.get_host_cpu_features() else (8, 4)
_TILE_VECTORS = 3
_TILE_BYTES = CELL_BYTES * _LANES * _TILE_VECTORS


def padded_width(columns: int) -> int:
    return columns + -columns % COLUMNS_MULTIPLE


def padded(cells: FloatGrid) -> FloatGrid:
    wider = aligned_zeros(len(cells), padded_width(cells.shape[1]))
    wider[:, : cells.shape[1]] = cells
    return wider


def aligned_zeros(rows: int, columns: int) -> FloatGrid:
    """No vector of a padded row then straddles two cache lines."""
    cells = np.zeros(rows * columns + _LANES, np.float32)
    first = -cells.ctypes.data // CELL_BYTES % _LANES
    return cells[first : first + rows * columns].reshape(rows, columns)


@intrinsic
def _add_tile(_: Any, lefts: Any, steps: Any, rights: Any, outs: Any, first: Any, at: Any) -> Any:
    """In LLVM's own terms, since numba would not keep the sums in registers."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        *arrays, first, at = arguments
        lefts, steps, rights, outs = (
            context.make_array(kind)(context, builder, array)
            for kind, array in zip(signature.args, arrays, strict=False)
        )
        cell, number = ir.FloatType(), first.type
        vector = ir.VectorType(cell, _LANES)
        kind = ir.FunctionType(vector, [vector] * 3)
        fused = cgutils.get_or_insert_function(builder.module, kind, f"llvm.fmuladd.v{_LANES}f32")

        def entry(array: Any, place: Any) -> Any:
            return builder.load(builder.gep(array.data, [place]))

        def vectors_at(address: Any) -> list[Any]:
            start = builder.inttoptr(builder.add(address, at), vector.as_pointer())
            return [builder.gep(start, [number(n)]) for n in range(_TILE_VECTORS)]

        def spread(address: Any) -> Any:
            value = builder.load(builder.inttoptr(address, cell.as_pointer()))
            one = builder.insert_element(vector(None), value, number(0))
            return builder.shuffle_vector(one, one, ir.VectorType(ir.IntType(32), _LANES)(None))

        # The last row stands in for those after it, and is given the same result several times.
        last = builder.sub(lefts.nitems, number(1))
        rows = [builder.add(first, number(n)) for n in range(_TILE_ROWS)]
        rows = [builder.select(builder.icmp_signed("<", row, last), row, last) for row in rows]
        starts = [entry(lefts, row) for row in rows]
        sums = [
            cgutils.alloca_once_value(builder, vector(None))
            for _ in range(_TILE_ROWS * _TILE_VECTORS)
        ]
        with cgutils.for_range(builder, steps.nitems) as loop:
            step, totals = entry(steps, loop.index), iter(sums)
            factors = [builder.load(p, align=1) for p in vectors_at(entry(rights, loop.index))]
            for start in starts:
                left = spread(builder.add(start, step))
                for right, total in zip(factors, totals, strict=False):
                    builder.store(builder.call(fused, [left, right, builder.load(total)]), total)
            body = builder.block
        _forbid_unrolling(body)
        places = [place for row in rows for place in vectors_at(entry(outs, row))]
        results = [
            builder.fadd(builder.load(place, align=1), builder.load(total))
            for place, total in zip(places, sums, strict=True)
        ]
        for place, result in zip(places, results, strict=True):
            builder.store(result, place, align=1)

    return types.void(lefts, steps, rights, outs, types.int64, types.int64), generate


def _forbid_unrolling(body: Any) -> None:
    """Unrolled, the sums no longer fit the registers. A loop's metadata must start with itself."""
    module = body.module
    loop = ir.MDValue(module, [], name=str(len(module.metadata)))
    loop.operands = loop, module.add_metadata(["llvm.loop.unroll.disable"])
    body.terminator.set_metadata("llvm.loop", loop)


@helper
def add_sums(lefts: Indices, steps: Indices, rights: Indices, outs: Indices, columns: int) -> None:
    """All but `steps` are addresses, which their owners must keep valid.

    The row at `outs[i]` gains the cell at `lefts[i] + steps[k]` times the row at `rights[k]`.
    """
    if len(lefts) != len(outs) or len(steps) != len(rights) or columns % COLUMNS_MULTIPLE:
        raise ValueError("The factors do not fit each other, or are not padded.")
    for at in range(0, CELL_BYTES * columns, _TILE_BYTES):
        for first in range(0, len(lefts), _TILE_ROWS):
            _add_tile(lefts, steps, rights, outs, first, at)


@helper
def addresses_of(cells: StoredGrid) -> Indices:
    return np.int64(cells.ctypes.data) + cells.strides[0] * np.arange(len(cells))


@helper
def steps_along(columns: int) -> Indices:
    return CELL_BYTES * np.arange(columns)


@helper
def add_product(left: StoredGrid, right: FloatGrid, out: FloatGrid) -> None:
    """Of as many of the left's columns as the right has rows."""
    if len(right) > left.shape[1] or right.shape[1] != out.shape[1]:
        raise ValueError("The factors do not fit each other.")
    steps = steps_along(len(right))
    add_sums(addresses_of(left), steps, addresses_of(right), addresses_of(out), out.shape[1])


@helper
def add_transposed_product(left: FloatGrid, right: FloatGrid, out: FloatGrid) -> None:
    if right.shape[1] != out.shape[1]:
        raise ValueError("The factors do not fit each other.")
    columns = steps_along(left.shape[1])
    add_sums(columns, addresses_of(left), addresses_of(right), addresses_of(out), out.shape[1])
