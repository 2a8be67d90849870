"""Adding up each row's entries by target, and keeping the strongest. Nothing is sorted.

A row's totals lie in an array over the catalogue. Two levels of bits mark those in use, and reading
the bits off gives the targets in order.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from app.core.compiled import IndexGrid, long_kernel, vector_helper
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
    # If above 0, each row is followed by one with as many of the pairs that come next.
    spare: int = 0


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
        self._marks = np.zeros(catalogue // 64 + 1, np.int64)
        self._totals = np.zeros((64 * len(self._marks), width), np.int64)
        self._marked_words = np.zeros(catalogue // 64**2 + 1, np.int64)

    def of_block(self, block: Block, cut: Cut) -> Table:
        scratch = self._totals, self._marks, self._marked_words
        fewest = cut.fewest_users if self._width == len(SUMS) else 0
        offsets, found = _sum_rows(*block, *scratch, cut._replace(fewest_users=fewest))
        targets, *sums = found[:, : offsets[-1]]
        return Table(offsets, narrowest(targets), sums if cut.signed else [*map(narrowest, sums)])

    def of_parts(self, parts: Sequence[Part], rows: int, cut: Cut) -> Table:
        stack = Stack.of([part.table for part in parts], self._width)
        nothing = np.zeros(0, np.int64)
        row_of_run = np.concatenate([nothing, *(part.rows for part in parts)])
        lengths = np.concatenate([nothing, *(np.diff(part.table.offsets) for part in parts)])
        runs, firsts = row_of_run.argsort(), offsets_of(np.bincount(row_of_run, minlength=rows))
        loads, tables = np.bincount(row_of_run, lengths, rows), []
        for start, stop in blocks(loads, ENTRIES_AT_ONCE) or [(0, 0)]:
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


@vector_helper
def _keep_strongest(
    targets: Indices, strengths: Indices, users: Indices, kept: int, aside: IndexGrid
) -> None:
    """Move them to the front, in their order. If `aside` has room for the others, they follow."""
    low, high = 0, 1
    while _count_above(strengths, high) >= kept:
        low, high = high, 4 * high
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if _count_above(strengths, middle) >= kept else (low, middle)
    ties, end = kept - _count_above(strengths, high), 0
    others = len(strengths) - kept if len(strengths) - kept <= len(aside) else 0
    for at in range(len(strengths)):
        if strengths[at] > high or (strengths[at] == high and ties > 0):
            ties -= strengths[at] == high
            targets[end], strengths[end], users[end] = targets[at], strengths[at], users[at]
            end += 1
        elif others:
            aside[at - end, 0], aside[at - end, 1] = targets[at], strengths[at]
            aside[at - end, 2] = users[at]
    for at in range(others):
        targets[end + at], strengths[end + at] = aside[at, 0], aside[at, 1]
        users[end + at] = aside[at, 2]


@vector_helper
def _add_up(targets: Indices, sums: Indices, totals: IndexGrid, column: int) -> None:
    for at in range(len(targets)):
        totals[np.uint64(targets[at]), column] += sums[at]


@vector_helper
def _mark(targets: Indices, catalogue: int, marks: Indices, marked_words: Indices) -> None:
    """Every target may be used unchecked after this."""
    lowest = highest = 0
    for at in range(len(targets)):
        lowest, highest = min(lowest, targets[at]), max(highest, targets[at])
    if lowest < 0 or highest >= catalogue:
        raise IndexError("A pair leads out of the catalogue.")
    if len(targets) > catalogue:
        for word in range(len(marks)):
            marks[word] = -1
            marked_words[word >> 6] |= 1 << (word & 63)
        return
    for at in range(len(targets)):
        marks[np.uint64(targets[at] >> 6)] |= 1 << (targets[at] & 63)
        marked_words[np.uint64(targets[at] >> 12)] |= 1 << (targets[at] >> 6 & 63)


@vector_helper
def _read_off(
    totals: IndexGrid,
    marks: Indices,
    marked_words: Indices,
    targets: Indices,
    strengths: Indices,
    users: Indices,
    fewest_users: int,
    signed: bool,
) -> int:
    """Clears the marks and the totals. The outputs need room for one more than it returns.

    Where no users are counted, `users` is `strengths`.
    """
    end, last = np.uint64(0), totals.shape[1] - 1
    for high in range(len(marked_words)):
        words, marked_words[high] = marked_words[high], 0
        while words:
            word = 64 * high + trailing_zeros(words)
            words &= words - 1
            bits, marks[word] = marks[word], 0
            while bits:
                target = np.uint64(64 * word + trailing_zeros(bits))
                bits &= bits - 1
                strength, behind = totals[target, 0], totals[target, last]
                targets[end], strengths[end], users[end] = target, strength, behind
                totals[target, 0] = totals[target, last] = 0
                stays = (strength > 0) & (behind >= fewest_users)
                end += np.uint64((strength | behind) != 0 if signed else stays)
    return int(end)


@long_kernel
def _sum_rows(
    offsets: Indices,
    targets: Indices,
    sums: IndexGrid,
    totals: IndexGrid,
    marks: Indices,
    marked_words: Indices,
    cut: Cut,
) -> tuple[Indices, IndexGrid]:
    """The new offsets, and the targets above their sums, with room to spare."""
    if sums.shape != (totals.shape[1], len(targets)):
        raise ValueError("The sums do not fit the targets.")
    kept, fewest_users, signed, spare = cut
    step, aside = 1 + (spare > 0), np.empty((spare, 3), np.int64)
    ends = np.zeros(step * (len(offsets) - 1) + 1, np.int64)
    found = np.empty((1 + len(sums), len(targets) + 1), np.int64)
    for row in range(len(offsets) - 1):
        start, stop, end, count = offsets[row], offsets[row + 1], ends[step * row], 0
        if stop > start:
            _mark(targets[start:stop], len(totals), marks, marked_words)
            for column in range(len(sums)):
                _add_up(targets[start:stop], sums[column][start:stop], totals, column)
            own, strengths, users = found[0][end:], found[1][end:], found[-1][end:]
            count = _read_off(
                totals, marks, marked_words, own, strengths, users, fewest_users, signed
            )
            if count > kept + spare:
                _keep_strongest(own, strengths[:count], users, kept + spare, aside)
                count = kept + spare
            if count > kept:
                _keep_strongest(own, strengths[:count], users, kept, aside)
        ends[step * row + 1] = end + min(count, kept)
        ends[step * (row + 1)] = end + count
    return ends, found
