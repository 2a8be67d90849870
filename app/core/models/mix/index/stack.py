"""Many tables as one, whose rows are gathered by one compiled loop.

numba takes no list of arrays of mixed types, so the loop is given their addresses.
"""

from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from typing import NamedTuple, Self

import numpy as np
from numba import carray

from app.core.arrays import Array
from app.core.compiled import (
    FloatGrid,
    IndexGrid,
    helper,
    long_kernel,
    pointer,
    prefetch_bytes,
    vector_helper,
)
from app.core.models.mix.index.table import LAYOUT, Table, narrowest, offsets_of
from app.core.rows import Indices

_NO_LAYOUT = bytes(LAYOUT.size)
# The processor finds the rest of a row by itself.
_ROWS_AHEAD, _ENTRIES_AHEAD = 2, 128


class Block(NamedTuple):
    """Rows end to end, in the types that the kernels take. `sums` is the table's sums × entries."""

    offsets: Indices
    targets: Indices
    sums: IndexGrid

    def narrowed(self) -> Table | None:
        """As it is held, if it has any pair."""
        if not len(self.targets):
            return None
        # The garbage collector stops visiting a tuple of arrays, but not a list.
        return Table(self.offsets, self.targets.astype(np.int32), tuple(map(narrowest, self.sums)))


class Addresses(NamedTuple):
    """Valid for as long as their stack lives."""

    layouts: IndexGrid
    starts: Indices
    width: int


class Stack:
    def __init__(self, tables: Sequence[Table | None], starts: Indices, width: int) -> None:
        """`starts` has the number of each table's first row, and the number of rows last."""
        # They keep the addresses valid.
        self._tables = tables
        self._starts, self._width = starts, width
        self._layouts = _layouts_of(tables)

    @classmethod
    def of(cls, tables: Sequence[Table], width: int) -> Self:
        return cls(tables, offsets_of(np.array([len(table) for table in tables], np.int64)), width)

    def __len__(self) -> int:
        return int(self._starts[-1])

    def then(self, tables: Sequence[Table]) -> "Stack":
        """With these tables' rows after its own."""
        both = Stack.of(tables, self._width)
        both._tables = [*self._tables, *tables]
        both._starts = np.concatenate([self._starts[:-1], len(self) + both._starts])
        both._layouts = np.concatenate([self._layouts, both._layouts])
        return both

    def replacing(self, tables: Mapping[int, Table | None], starts: Indices) -> Self:
        """With other tables at these numbers, at a cost that follows them."""
        changed, listed = copy(self), [*self._tables]
        for number, table in tables.items():
            listed[number] = table
        changed._tables, changed._starts, changed._layouts = listed, starts, self._layouts.copy()
        changed._layouts[[*tables]] = _layouts_of(tables.values())
        return changed

    def exact(self, rows: Indices) -> Block:
        """Row -1 is empty."""
        return Block(*_exact(self.addresses, rows))

    @property
    def addresses(self) -> Addresses:
        return Addresses(self._layouts, self._starts, self._width)


def _layouts_of(tables: Iterable[Table | None]) -> IndexGrid:
    layouts = b"".join([_NO_LAYOUT if table is None else table.layout for table in tables])
    return np.frombuffer(layouts, np.int64).reshape(-1, LAYOUT.size // 8).copy()


@vector_helper
def _copy(address: int, width: int, start: int, out: Array) -> None:
    first, count = pointer(address + start * width), len(out)
    if width == 1:
        bytes_ = carray(first, count, np.uint8)
        for at in range(count):
            out[at] = bytes_[at]
    elif width == 2:
        shorts = carray(first, count, np.uint16)
        for at in range(count):
            out[at] = shorts[at]
    elif width == 4:
        words = carray(first, count, np.uint32)
        for at in range(count):
            out[at] = words[at]
    elif width == 8:
        longs = carray(first, count, np.int64)
        for at in range(count):
            out[at] = longs[at]


@helper
def _locate(layouts: IndexGrid, starts: Indices, rows: Indices) -> tuple[Indices, IndexGrid]:
    """The gathered rows' offsets, and for each its table and its first entry there."""
    offsets, places = np.zeros(len(rows) + 1, np.int64), np.zeros((len(rows), 2), np.int64)
    for at, row in enumerate(rows):
        if row >= starts[-1]:
            raise IndexError("There is no such row.")
        low, high, length = 0, len(layouts), 0
        while high - low > 1:
            middle = (low + high) // 2
            low, high = (middle, high) if starts[middle] <= row else (low, middle)
        if row >= 0 and layouts[low, 0]:
            own = carray(pointer(layouts[low, 0] + 8 * (row - starts[low])), 2, np.int64)
            places[at, 0], places[at, 1], length = low, own[0], own[1] - own[0]
        offsets[at + 1] = offsets[at] + length
    return offsets, places


@vector_helper
def _fetch_ahead(layouts: IndexGrid, offsets: Indices, places: IndexGrid, row: int) -> None:
    table, first = places[row, 0], places[row, 1]
    entries = min(offsets[row + 1] - offsets[row], _ENTRIES_AHEAD)
    for column in range(1, layouts.shape[1] if entries else 0, 2):
        address, width = layouts[table, column], layouts[table, column + 1]
        prefetch_bytes(address + first * width, entries * width)


@helper
def _fill(layouts: IndexGrid, offsets: Indices, places: IndexGrid, sums: Array) -> Indices:
    targets = np.empty(offsets[-1], np.int64)
    for at in range(len(places)):
        if at + _ROWS_AHEAD < len(places):
            _fetch_ahead(layouts, offsets, places, at + _ROWS_AHEAD)
        start, stop, table, first = offsets[at], offsets[at + 1], places[at, 0], places[at, 1]
        if stop > start:
            _copy(layouts[table, 1], layouts[table, 2], first, targets[start:stop])
            for column in range(len(sums)):
                address, width = layouts[table, 3 + 2 * column], layouts[table, 4 + 2 * column]
                _copy(address, width, first, sums[column][start:stop])
    return targets


@long_kernel
def _exact(stack: Addresses, rows: Indices) -> tuple[Indices, Indices, IndexGrid]:
    offsets, places = _locate(stack.layouts, stack.starts, rows)
    sums = np.empty((stack.width, offsets[-1]), np.int64)
    return offsets, _fill(stack.layouts, offsets, places, sums), sums


@helper
def as_floats(stack: Addresses, rows: Indices) -> tuple[Indices, Indices, FloatGrid]:
    offsets, places = _locate(stack.layouts, stack.starts, rows)
    sums = np.empty((stack.width, offsets[-1]), np.float32)
    return offsets, _fill(stack.layouts, offsets, places, sums), sums
