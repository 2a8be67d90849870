"""Factors side by side as one matrix, in which each has only some of the rows."""

from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from app.core.compiled import FloatGrid, StoredGrid, long_kernel, vector_helper
from app.core.events import Floats
from app.core.rows import Indices

# With more of the cells filled, multiplying the zeros costs less than stepping round them.
MOST_FILLED_SHARE = 0.5
_ALIGNMENT = 64


class Strip(NamedTuple):
    vectors: Floats
    # The matrix's row for each of them.
    rows: Indices

    def within(self, start: int, stop: int) -> tuple[Tensor, Indices]:
        """A copy, since BLAS may round differently on another alignment, and its rows."""
        (kept,) = ((self.rows >= start) & (self.rows < stop)).nonzero()
        own = torch.empty(len(kept), self.vectors.shape[1])
        self.vectors.take(kept, axis=0, out=own.numpy(), mode="clip")
        return own, self.rows[kept] - start


class Dense:
    """The rows from `start` on, one for each of `scale`, and multiplied by it."""

    def __init__(self, strips: Sequence[Strip], start: int, scale: Floats) -> None:
        widths = [strip.vectors.shape[1] for strip in strips]
        self._cells = large_zeros(len(scale), sum(widths))
        for (vectors, rows), column in zip(strips, accumulate(widths, initial=0), strict=False):
            add_rows(vectors, rows - start, scale, self._cells.numpy(), column)

    def times(self, directions: Tensor) -> Tensor:
        return self._cells @ directions

    def transposed_times(self, basis: Tensor) -> Tensor:
        return self._cells.T @ basis

    def squared_lengths(self) -> Tensor:
        return squared_lengths(self._cells)


class Sparse:
    """As `Dense`, at a cost that follows the filled cells."""

    def __init__(self, strips: Sequence[Strip], start: int, scale: Floats) -> None:
        self._strips = [strip.within(start, start + len(scale)) for strip in strips]
        self._ones = np.ones_like(scale)
        for cells, rows in self._strips:
            cells.mul_(torch.from_numpy(scale[rows, None]))

    def times(self, directions: Tensor) -> Tensor:
        total = torch.zeros(len(self._ones), directions.shape[1])
        parts = directions.split([cells.shape[1] for cells, _ in self._strips])
        for (cells, rows), part in zip(self._strips, parts, strict=True):
            add_rows((cells @ part).numpy(), rows, self._ones, total.numpy(), 0)
        return total

    def transposed_times(self, basis: Tensor) -> Tensor:
        return torch.cat(
            [
                cells.T @ basis.index_select(0, torch.from_numpy(rows))
                for cells, rows in self._strips
            ]
        )

    def squared_lengths(self) -> Tensor:
        total = torch.zeros(len(self._ones), 1)
        for cells, rows in self._strips:
            total.numpy()[rows] += squared_lengths(cells).numpy()
        return total


def form_for(strips: Sequence[Strip], height: int) -> type[Dense | Sparse]:
    """For the first rows."""
    filled = sum(np.count_nonzero(rows < height) * vectors.shape[1] for vectors, rows in strips)
    cells = height * sum(vectors.shape[1] for vectors, _ in strips)
    return Dense if filled > MOST_FILLED_SHARE * cells else Sparse


def large_zeros(rows: int, columns: int) -> Tensor:
    """Aligned as torch would, but made by numpy, whose huge pages cost far less to touch."""
    cells = np.zeros(rows * columns + _ALIGNMENT, np.float32)
    first = -cells.ctypes.data % _ALIGNMENT // cells.itemsize
    return torch.from_numpy(cells[first : first + rows * columns].reshape(rows, columns))


def squared_lengths(cells: Tensor) -> Tensor:
    squares: Tensor = torch.linalg.vector_norm(cells, dim=1, keepdim=True).square()
    return squares


@vector_helper
def add_times(total: Floats, weight: float, vector: Floats) -> None:
    for at in range(min(len(total), len(vector))):
        total[at] += weight * vector[at]


@long_kernel
def add_rows(vectors: StoredGrid, rows: Indices, scale: Floats, to: FloatGrid, column: int) -> None:
    """Scaled, and from this column on. Rows that `to` lacks are left out."""
    for own, row in enumerate(rows):
        if 0 <= row < len(to):
            add_times(to[row][column:], scale[row], vectors[own])
