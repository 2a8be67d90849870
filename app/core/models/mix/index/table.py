"""Sums over pairs of items. They are integers, so they can be added and taken away in any order."""

import struct
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from app.core.arrays import Array, Arrays
from app.core.models.links import ranges
from app.core.rows import Indices
from app.core.sorting import stable_order

SUMS = ("strengths", "users")
# The address of the offsets, then the address and the bytes an entry of each column.
LAYOUT = struct.Struct(f"{1 + 2 * (1 + len(SUMS))}q")


@dataclass(frozen=True, eq=False)
class Table:
    """Compressed sparse rows, with a row's targets in the order of their keys.

    `sums` has the strengths and, where they are counted, the people behind each pair. The arrays
    are contiguous. A column below zero is of int64.
    """

    offsets: Indices
    targets: Array
    sums: Sequence[Array]

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def stored(self, name: str) -> dict[str, Array]:
        sums = {f"{name}_{field}": column for field, column in zip(SUMS, self.sums, strict=False)}
        return {f"{name}_offsets": self.offsets, f"{name}_targets": self.targets} | sums

    def lengths(self, rows: Indices) -> Indices:
        return self.offsets[rows + 1] - self.offsets[rows]

    def with_targets(self, targets: Array) -> "Table":
        return Table(self.offsets, targets, self.sums)

    def of_rows(self, rows: Indices) -> "Table":
        """A copy of these ascending rows."""
        lengths = self.lengths(rows)
        if len(rows) and rows[-1] - rows[0] == len(rows) - 1:
            span = slice(self.offsets[rows[0]], self.offsets[rows[-1] + 1])
            targets, *sums = (column[span].copy() for column in (self.targets, *self.sums))
        else:
            entries = ranges(self.offsets[rows], lengths)
            targets, *sums = (column.take(entries) for column in (self.targets, *self.sums))
        return Table(offsets_of(lengths), targets, sums)

    @cached_property
    def layout(self) -> bytes:
        """Where it lies in memory, for as long as it lives."""
        numbers = [self.offsets.ctypes.data]
        for column in (self.targets, *self.sums):
            if not column.flags.c_contiguous or len(column) != self.offsets[-1]:
                raise ValueError("A table's columns must be contiguous, and as long as its rows.")
            numbers += [column.ctypes.data, column.itemsize]
        return LAYOUT.pack(*numbers, *[0, 0] * (len(SUMS) - len(self.sums)))


def table_in(arrays: Arrays, name: str) -> Table | None:
    if f"{name}_offsets" not in arrays:
        return None
    sums = [arrays[key] for field in SUMS if (key := f"{name}_{field}") in arrays]
    return Table(arrays[f"{name}_offsets"], arrays[f"{name}_targets"], sums)


def joined(tables: Sequence[Table]) -> Table:
    """One or more, end to end."""
    lengths = np.concatenate([np.diff(table.offsets) for table in tables])
    targets, *sums = map(np.concatenate, zip(*((t.targets, *t.sums) for t in tables), strict=True))
    return Table(offsets_of(lengths), targets, sums)


def offsets_of(lengths: Array) -> Indices:
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


def blocks(loads: Array, most: int) -> list[tuple[int, int]]:
    """The starts and stops of runs whose loads add up to about `most`."""
    firsts = np.flatnonzero(np.diff(loads.cumsum() // most, prepend=-1))
    return list(pairwise([*firsts.tolist(), len(loads)]))


def narrowest(numbers: Array) -> Array:
    """A copy, in the smallest unsigned type that holds them all."""
    return numbers.astype(np.min_scalar_type(numbers.max(initial=0)))


def summed(cells: Indices, values: Array) -> tuple[Indices, Indices]:
    """The distinct cells, ascending, and their totals."""
    order = stable_order(cells)
    cells = cells.take(order)
    (starts,) = np.append(True, cells[1:] != cells[:-1])[: len(cells)].nonzero()
    return cells.take(starts), np.add.reduceat(values.take(order), starts, dtype=np.int64)
