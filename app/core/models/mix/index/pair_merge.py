"""Each item's strongest pairs in all shards together, from scratch or from an earlier release.

A changed shard is compared with its old self, and the difference is added to the merged rows. A row
is summed again only if a pair that was cut from it might now belong. Both ways give the same bits.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from app.core.arrays import Array
from app.core.items import Mask
from app.core.models.mix.index.numbering import Numbering, distinct
from app.core.models.mix.index.segment import Row
from app.core.models.mix.index.shard import Shard
from app.core.models.mix.index.table import Table, narrowest, summed, table_in
from app.core.models.mix.index.whole import Index
from app.core.rows import Indices

_TARGET_BITS = 28
_TARGET = 2**_TARGET_BITS - 1


class Cells(NamedTuple):
    """A cell is a source in its high bits and a target in its low ones."""

    cells: Indices
    sums: Sequence[Indices]

    def where(self, chosen: Mask) -> "Cells":
        (kept,) = chosen.nonzero()
        return Cells(self.cells.take(kept), [column.take(kept) for column in self.sums])

    @property
    def ranks(self) -> Indices:
        """Higher is better. Of equal strengths, the earlier key wins."""
        ranks: Indices = (self.sums[0] << _TARGET_BITS) - (self.cells & _TARGET)
        return ranks


@dataclass(frozen=True)
class PairMerge:
    name: str
    # How many sums a pair has.
    width: int
    kept: int
    fewest_users: int
    numbering: Numbering

    def summed_again(self, shards: Sequence[Shard], items: Indices) -> dict[int, Row]:
        """The rows of these ascending positions, by position."""
        keys, parts = self.numbering.keys[items], []
        # With no unused bits between source and target, a small catalogue needs no sorting.
        bits = len(self.numbering.keys).bit_length()
        for shard in shards if len(items) else ():
            if not shard.has_table(self.name):
                continue
            local = shard.keys.searchsorted(keys)
            (held,) = (shard.keys.take(local, mode="clip") == keys).nonzero()
            if len(held) and (table := table_in(shard.open(), self.name)):
                parts.append(_cells(table, shard, local[held], held << bits, self.numbering))
        cells, sums = self._total(parts, few_runs=False)
        cells = (cells >> bits << _TARGET_BITS) | (cells & (2**bits - 1))
        return self._rows(Cells(cells, sums), items)

    def amended(
        self, changes: Iterable[tuple[Shard, Shard]], earlier: Index, both: Numbering
    ) -> tuple[dict[int, Row], Indices]:
        """The changed rows that follow from the old ones, and the items to be summed again.

        `both` numbers the items of the earlier release and of this one together.
        """
        change = self._change([self._change(self._difference(*pair, both)) for pair in changes])
        items = distinct(change.cells >> _TARGET_BITS)
        old = self._earlier_rows(earlier, items, both)
        is_stale = self._in_doubt(old, change, items)

        now = self.numbering.find(both.keys[items])
        follows = ~is_stale & (now >= 0)
        total = self._total([old, change], few_runs=True)
        rows = items.searchsorted(total.cells >> _TARGET_BITS)
        # A pair that was cut from its row comes out at nothing or less.
        stays = follows[rows] & (total.sums[0] > 0)
        total, rows = total.where(stays), (follows.cumsum() - 1)[rows[stays]]
        targets = self.numbering.find(both.keys.take(total.cells & _TARGET))
        total = Cells((rows << _TARGET_BITS) | targets, total.sums)
        return self._rows(total, now[follows]), now[is_stale & (now >= 0)]

    def _change(self, parts: list[Cells]) -> Cells:
        total = self._total(parts, few_runs=True)
        return total.where(np.any([column != 0 for column in total.sums], axis=0))

    def _difference(self, old: Shard, new: Shard, both: Numbering) -> list[Cells]:
        """The rows that differ: the new ones, and the old ones below zero."""
        ours, theirs = table_in(new.open(), self.name), table_in(old.open(), self.name)
        placed, was_placed = both.find(new.keys), both.find(old.keys)
        differs, differed = np.ones(len(placed), np.bool_), np.ones(len(was_placed), np.bool_)
        if ours and theirs:
            moved = placed.searchsorted(was_placed).clip(max=len(placed) - 1)
            moved[placed[moved] != was_placed] = -1
            (old_rows,) = (moved >= 0).nonzero()
            old_rows = old_rows[theirs.lengths(old_rows) == ours.lengths(moved[old_rows])]
            old_rows = old_rows[_alike(ours, moved[old_rows], theirs, old_rows, moved)]
            differs[moved[old_rows]] = differed[old_rows] = False
        parts = []
        if ours:
            parts.append(
                _cells(ours, new, differs.nonzero()[0], placed[differs] << _TARGET_BITS, both)
            )
        if theirs:
            gone = _cells(
                theirs, old, differed.nonzero()[0], was_placed[differed] << _TARGET_BITS, both
            )
            parts.append(Cells(gone.cells, [-column.astype(np.int64) for column in gone.sums]))
        return parts

    def _earlier_rows(self, earlier: Index, items: Indices, both: Numbering) -> Cells:
        was = earlier.numbering.find(both.keys[items])
        lengths, targets, sums = earlier.gathered(self.name, was[was >= 0], np.int64)
        sources = items[was >= 0].repeat(lengths)
        return Cells((sources << _TARGET_BITS) | both.find(earlier.keys.take(targets)), sums)

    def _in_doubt(self, old: Cells, change: Cells, items: Indices) -> Mask:
        """For each item, whether its new row depends on a pair that the old one does not show."""
        starts = old.cells.searchsorted(np.append(items, _TARGET) << _TARGET_BITS)
        is_full = np.diff(starts) >= self.kept
        ranks = np.append(old.ranks, np.iinfo(np.int64).max)
        weakest = np.minimum.reduceat(ranks, starts)[:-1]
        rows = items.searchsorted(change.cells >> _TARGET_BITS)
        at = old.cells.searchsorted(change.cells)
        shown = np.append(old.cells, -1)[at] == change.cells
        rises = np.any([column > 0 for column in change.sums], axis=0)
        doubts = ~shown & rises & (is_full[rows] | (self.fewest_users > 1))
        (own,) = (shown & is_full[rows]).nonzero()
        after = Cells(
            change.cells[own],
            [a[at[own]] + b[own] for a, b in zip(old.sums, change.sums, strict=True)],
        )
        doubts[own] = after.ranks < weakest[rows[own]]
        if self.fewest_users > 1:
            doubts[own] |= after.sums[1] < self.fewest_users
        return np.bincount(rows[doubts], minlength=len(items)) > 0

    def _total(self, parts: list[Cells], *, few_runs: bool) -> Cells:
        nothing = np.zeros(0, np.int64)
        columns = [
            np.concatenate([part.sums[column] for part in parts] or [nothing])
            for column in range(self.width)
        ]
        cells, totals, _ = summed(
            np.concatenate([nothing, *(p.cells for p in parts)]), columns, few_runs=few_runs
        )
        return Cells(cells, totals)

    def _rows(self, total: Cells, items: Indices) -> dict[int, Row]:
        """From cells whose sources count through `items`."""
        if self.fewest_users > 1:
            total = total.where(total.sums[1] >= self.fewest_users)
        starts = total.cells.searchsorted(np.arange(len(items) + 1) << _TARGET_BITS)
        lengths = np.diff(starts)
        if lengths.max(initial=0) > self.kept:
            ranks, weakest = total.ranks, np.full(len(items), np.iinfo(np.int64).min)
            for row in np.flatnonzero(lengths > self.kept).tolist():
                own = ranks[starts[row] : starts[row + 1]]
                weakest[row] = np.partition(own, -self.kept)[-self.kept]
            total = total.where(ranks >= weakest.repeat(lengths))
        columns = [self.numbering.slot_of.take(total.cells & _TARGET), *map(narrowest, total.sums)]
        ends = pairwise([0, *lengths.clip(max=self.kept).cumsum().tolist()])
        return {
            item: [column[start:stop] for column in columns]
            for item, (start, stop) in zip(items.tolist(), ends, strict=True)
        }


def _cells(table: Table, shard: Shard, rows: Indices, sources: Indices, by: Numbering) -> Cells:
    """`sources` has the high bits of each row's cells."""
    entries = table.entries(rows)
    targets = table.targets.take(entries)
    if len(targets) > len(shard.keys):
        cells = by.find(shard.keys).take(targets)
    else:
        cells = by.find(shard.keys.take(targets))
    cells |= sources.repeat(table.lengths(rows))
    return Cells(cells, [column.take(entries) for column in table.sums])


def _alike(ours: Table, rows: Indices, theirs: Table, old_rows: Indices, moved: Indices) -> Mask:
    """For rows of equal lengths, whether they are equal. `moved` renumbers their targets."""

    def columns(table: Table, chosen: Indices) -> list[Array]:
        is_chosen = np.zeros(len(table.offsets) - 1, np.bool_)
        is_chosen[chosen] = True
        entries = is_chosen.repeat(np.diff(table.offsets))
        return [column[entries] for column in (table.targets, *table.sums)]

    new, old = columns(ours, rows), columns(theirs, old_rows)
    old[0] = moved.astype(np.int32).take(old[0])
    unlike = np.flatnonzero(np.any([a != b for a, b in zip(new, old, strict=True)], axis=0))
    alike = np.ones(len(rows), np.bool_)
    alike[ours.lengths(rows).cumsum().searchsorted(unlike, "right")] = False
    return alike
