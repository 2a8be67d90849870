"""Adding up each row's entries by target, and keeping the strongest. Nothing is sorted.

A row's totals lie in an array over the catalogue. Two levels of bits mark those in use, and reading
the bits off gives the targets in order.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from app.core.compiled import IndexGrid, helper, long_kernel, vector_helper
from app.core.models.mix.index.stack import Block, Stack
from app.core.models.mix.index.table import SUMS, Table, blocks, joined, narrowest, offsets_of
from app.core.rows import Indices

# Few enough to stay in the processor's cache.
ENTRIES_AT_ONCE = 32_768


class Cut(NamedTuple):
    """Which pairs stay in a row. Of equal strengths, the earlier target wins."""

    kept: int
    fewest_users: int = 0
    # Whether the sums are changes, of which all but zeros stay.
    signed: bool = False


EVERY_PAIR = Cut(2**31)
EVERY_CHANGE = Cut(2**31, signed=True)


class Part(NamedTuple):
    # The row of the result to which each of the table's rows is added.
    rows: Indices
    table: Table


class RowSums:
    """For one thread."""

    def __init__(self, catalogue: int, width: int) -> None:
        self._width = width
        self._totals = np.zeros((catalogue, width), np.int64)
        self._marks = np.zeros(catalogue // 64 + 1, np.int64)
        self._marked_words = np.zeros(catalogue // 64**2 + 1, np.int64)

    def of_block(self, block: Block, cut: Cut) -> Table:
        scratch = self._totals, self._marks, self._marked_words
        fewest = cut.fewest_users if self._width == len(SUMS) else 0
        offsets, found = _sum_rows(*block, *scratch, cut.kept, fewest, cut.signed)
        targets, *sums = found[:, : offsets[-1]]
        return Table(offsets, narrowest(targets), sums if cut.signed else [*map(narrowest, sums)])

    def of_parts(self, parts: Sequence[Part], rows: int, cut: Cut) -> Table:
        stack = Stack.of([part.table for part in parts], self._width)
        nothing = np.zeros(0, np.int64)
        row_of_run = np.concatenate([nothing, *(part.rows for part in parts)])
        lengths = np.concatenate([nothing, *(np.diff(part.table.offsets) for part in parts)])
        runs, firsts = row_of_run.argsort(), offsets_of(np.bincount(row_of_run, minlength=rows))
        tables = []
        for start, stop in blocks(np.bincount(row_of_run, lengths, rows), ENTRIES_AT_ONCE) or [
            (0, 0)
        ]:
            block = stack.exact(runs[firsts[start] : firsts[stop]])
            offsets = block.offsets.take(firsts[start : stop + 1] - firsts[start])
            tables.append(self.of_block(block._replace(offsets=offsets), cut))
        return joined(tables)


@vector_helper
def _count_above(strengths: Indices, bar: int) -> int:
    count = 0
    for at in range(len(strengths)):
        count += strengths[at] > bar
    return count


@helper
def _keep_strongest(found: IndexGrid, start: int, stop: int, kept: int) -> None:
    """Move them to the front of the row, in their order."""
    strengths, low, high = found[1][start:stop], 0, 1
    while _count_above(strengths, high) >= kept:
        low, high = high, 4 * high
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if _count_above(strengths, middle) >= kept else (low, middle)
    ties = kept - _count_above(strengths, high)
    for at in range(start, stop):
        is_tie = found[1, at] == high
        stays = (found[1, at] > high) | (is_tie & (ties > 0))
        for column in range(len(found)):
            found[column, start] = found[column, at]
        start, ties = start + stays, ties - is_tie


@long_kernel
def _sum_rows(
    offsets: Indices,
    targets: Indices,
    sums: IndexGrid,
    totals: IndexGrid,
    marks: Indices,
    marked_words: Indices,
    kept: int,
    fewest_users: int,
    signed: bool,
) -> tuple[Indices, IndexGrid]:
    """The new offsets, and the targets above their sums, with room to spare."""
    has_users = len(sums) > 1
    ends, found = (
        np.zeros(len(offsets), np.int64),
        np.empty((1 + len(sums), len(targets)), np.int64),
    )
    for row in range(len(offsets) - 1):
        for entry in range(offsets[row], offsets[row + 1]):
            target = targets[entry]
            totals[target, 0] += sums[0, entry]
            if has_users:
                totals[target, 1] += sums[1, entry]
            marks[target >> 6] |= 1 << (target & 63)
            marked_words[target >> 12] |= 1 << (target >> 6 & 63)
        end = ends[row]
        for high in range(len(marked_words) if offsets[row + 1] > offsets[row] else 0):
            words, marked_words[high] = marked_words[high], 0
            while words:
                word = 64 * high + trailing_zeros(words)
                words &= words - 1
                bits, marks[word] = marks[word], 0
                while bits:
                    target = 64 * word + trailing_zeros(bits)
                    bits &= bits - 1
                    strength, users = totals[target, 0], 0
                    found[0, end], found[1, end], totals[target, 0] = target, strength, 0
                    if has_users:
                        users = found[2, end] = totals[target, 1]
                        totals[target, 1] = 0
                    if signed:
                        end += (strength | users) != 0
                    else:
                        end += (strength > 0) & (users >= fewest_users)
        if end - ends[row] > kept:
            _keep_strongest(found, ends[row], end, kept)
        ends[row + 1] = min(end, ends[row] + kept)
    return ends, found
