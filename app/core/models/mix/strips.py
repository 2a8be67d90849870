"""Factors side by side as one matrix, in which each has only some of the rows. None is copied."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from numba import carray

from app.core.compiled import FloatGrid, IndexGrid, helper, pointer, prefetch_bytes, vector_helper
from app.core.events import Floats
from app.core.models.mix.index.table import offsets_of
from app.core.products import CELL_BYTES, add_sums, addresses_of, steps_along
from app.core.rows import Indices


class Strip(NamedTuple):
    vectors: Floats
    # The matrix's row for each of them. Those beyond its last are left out.
    rows: Indices


class Strips(NamedTuple):
    """Valid for as long as the strips' vectors live."""

    # Strips × rows. It is 0 where the strip lacks the row.
    addresses: IndexGrid
    # Where each strip starts, and the end of the last.
    columns: Indices

    @classmethod
    def of(cls, strips: Sequence[Strip], height: int) -> Self:
        addresses = np.zeros((len(strips), height + 1), np.int64)
        for own, (vectors, rows) in zip(addresses, strips, strict=True):
            if vectors.dtype != np.float32 or not vectors.flags.c_contiguous:
                raise ValueError("A strip's vectors must be contiguous, and of single precision.")
            starts = vectors.ctypes.data + vectors.strides[0] * np.arange(len(vectors))
            own[np.minimum(rows, height)] = starts
        return cls(addresses, offsets_of(np.array([strip.vectors.shape[1] for strip in strips])))


@helper
def _filled(matrix: Strips, strip: int, first: int, beside: FloatGrid) -> tuple[Indices, Indices]:
    """The addresses of the strip's rows from `first` on, and of those that go with them."""
    own, others, count = np.empty(len(beside), np.int64), addresses_of(beside), 0
    for row in range(len(beside)):
        own[count], others[count] = matrix.addresses[strip, first + row], others[row]
        count += own[count] != 0
    return own[:count], others[:count]


@helper
def add_times(matrix: Strips, first: int, directions: FloatGrid, out: FloatGrid) -> None:
    """Its rows from `first` on, one for each of `out`, times the directions."""
    if directions.shape != (matrix.columns[-1], out.shape[1]):
        raise ValueError("The directions do not fit the matrix.")
    for strip in range(len(matrix.addresses)):
        part = directions[matrix.columns[strip] : matrix.columns[strip + 1]]
        lefts, outs = _filled(matrix, strip, first, out)
        for address in lefts:
            prefetch_bytes(address, CELL_BYTES * len(part))
        add_sums(lefts, steps_along(len(part)), addresses_of(part), outs, out.shape[1])


@helper
def add_transposed_times(matrix: Strips, first: int, basis: FloatGrid, out: FloatGrid) -> None:
    """The transpose of its rows from `first` on, one for each of the basis, times that."""
    if out.shape != (matrix.columns[-1], basis.shape[1]):
        raise ValueError("The basis does not fit the result.")
    for strip in range(len(matrix.addresses)):
        part = out[matrix.columns[strip] : matrix.columns[strip + 1]]
        steps, rights = _filled(matrix, strip, first, basis)
        add_sums(steps_along(len(part)), steps, rights, addresses_of(part), out.shape[1])


@vector_helper
def add_squared_lengths(matrix: Strips, first: int, out: Floats) -> None:
    """Of rows from `first` on that the matrix has."""
    for strip in range(len(matrix.addresses)):
        width = matrix.columns[strip + 1] - matrix.columns[strip]
        for row in range(len(out)):
            address = matrix.addresses[strip, first + row]
            if address:
                cells, total = carray(pointer(address), width, np.float32), np.float32(0)
                for at in range(width):
                    total += cells[at] * cells[at]
                out[row] += total
