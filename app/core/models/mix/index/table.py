"""Sums over pairs of items. They are integers, so they can be added and taken away in any order."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from app.core.arrays import Array, Arrays
from app.core.models.links import ranges
from app.core.rows import Indices

SUMS = ("strengths", "users")
# The bits of a positive int64.
PACKABLE_BITS = 63
# Counting into this many cells is as quick as sorting one entry.
_CELLS_AN_ENTRY = 6


class Table(NamedTuple):
    """Compressed sparse rows, with a row's targets in the order of their keys.

    `sums` has the strengths and, where they are counted, the people behind each pair.
    """

    offsets: Indices
    targets: Array
    sums: Sequence[Array]

    def stored(self, name: str) -> dict[str, Array]:
        sums = {f"{name}_{field}": column for field, column in zip(SUMS, self.sums, strict=False)}
        return {f"{name}_offsets": self.offsets, f"{name}_targets": self.targets} | sums

    def lengths(self, rows: Indices) -> Indices:
        return self.offsets[rows + 1] - self.offsets[rows]

    def entries(self, rows: Indices) -> Indices:
        return ranges(self.offsets[rows], self.lengths(rows))


def table_in(arrays: Arrays, name: str) -> Table | None:
    if f"{name}_offsets" not in arrays:
        return None
    sums = [arrays[key] for field in SUMS if (key := f"{name}_{field}") in arrays]
    return Table(arrays[f"{name}_offsets"], arrays[f"{name}_targets"], sums)


def narrowest(numbers: Array) -> Array:
    """In the smallest unsigned type that holds them all."""
    return numbers.astype(np.min_scalar_type(numbers.max(initial=0)), copy=False)


def summed(
    cells: Indices, columns: Sequence[Array], *, few_runs: bool = False
) -> tuple[Indices, list[Indices], Indices]:
    """The distinct cells, ascending, each column's totals, and how often each cell occurs.

    It may overwrite `cells`. `few_runs` says that they are a few ascending runs, which merge fast.
    Only then may a column be below zero.
    """
    if not len(cells):
        return cells, [cells] * len(columns), cells
    greatest = int(cells.max())
    if greatest < _CELLS_AN_ENTRY * len(cells):
        occurrences = np.bincount(cells)
        (found,) = (occurrences > 0).nonzero()
        # Floats hold whole numbers exactly up to 2 ** 53.
        totals = [np.bincount(cells, column).take(found).astype(np.int64) for column in columns]
        return found, totals, occurrences.take(found)
    widths = [int(column.max()).bit_length() for column in columns]
    bits = greatest.bit_length() + sum(widths)
    if few_runs or bits > PACKABLE_BITS:
        order = cells.argsort(kind="stable" if few_runs else None)
        cells, columns = cells.take(order), [column.take(order) for column in columns]
    else:
        cells, columns = _sorted_in_one(cells, columns, widths, bits)
    (lasts,) = np.append(cells[1:] != cells[:-1], True).nonzero()
    totals = [_steps(column.cumsum(dtype=np.int64).take(lasts), 0) for column in columns]
    return cells.take(lasts).astype(np.int64, copy=False), totals, _steps(lasts, -1)


def _sorted_in_one(
    cells: Indices, columns: Sequence[Array], widths: list[int], bits: int
) -> tuple[Array, list[Array]]:
    """The columns ride in the low bits: a plain sort is several times faster than argsort."""
    packed = cells.astype(np.uint32) if bits <= 32 else cells
    for column, width in zip(columns, widths, strict=True):
        packed <<= width
        np.bitwise_or(packed, column, out=packed, dtype=packed.dtype, casting="unsafe")
    packed.sort()
    unpacked: list[Array] = []
    for width in reversed(widths):
        unpacked.insert(0, packed & (2**width - 1))
        packed >>= width
    return packed, unpacked


def _steps(numbers: Indices, start: int) -> Indices:
    steps = np.empty_like(numbers)
    steps[0] = numbers[0] - start
    np.subtract(numbers[1:], numbers[:-1], out=steps[1:])
    return steps
