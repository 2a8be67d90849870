"""Each item's strongest pairs in all shards together, from scratch or from an earlier release.

A changed shard is compared with its old self, and the difference is added to the merged rows. Spare
pairs, the strongest of those that were cut, take the place of any that fall. A row is summed again
only if a pair beyond those might now belong. Both ways give the same bits.
"""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from app.core.compiled import IndexGrid, long_kernel
from app.core.hashing import Keys
from app.core.items import Mask
from app.core.models.mix.index.numbering import Numbering, distinct
from app.core.models.mix.index.row_sums import EVERY_CHANGE, EVERY_PAIR, Cut, Part, RowSums
from app.core.models.mix.index.shard import Changes, Shard
from app.core.models.mix.index.stack import Stack
from app.core.models.mix.index.table import Table, table_in
from app.core.models.mix.index.whole import Index
from app.core.rows import Indices

# A shorter stretch of rows is taken away and added again sooner than it is compared.
FEWEST_ENTRIES_COMPARED = 256


class PairMerge:
    """Its results name their targets by slot, and have two rows an item: kept and spare pairs."""

    def __init__(self, name: str, width: int, cut: Cut, numbering: Numbering) -> None:
        """`width` is how many sums a pair has."""
        self.name, self.width = name, width
        self._cut, self._numbering = cut, numbering
        self._placed: dict[Shard, Indices] = {}

    def summed_again(self, shards: Sequence[Shard], items: Indices) -> Table:
        """The rows of these ascending positions."""
        keys, parts = self._numbering.keys[items], []
        for shard in shards if len(items) else ():
            if shard.has_table(self.name):
                rows, local = _common(keys, shard.keys)
                if len(rows) and (table := table_in(shard.open(), self.name)):
                    parts.append(Part(rows, self._by_position(table.of_rows(local), shard)))
        sums = RowSums(len(self._numbering.keys), self.width)
        total = sums.of_parts(parts, len(items), self._cut)
        return total.with_targets(self._numbering.slot_of.take(total.targets))

    def amended(self, changes: Changes, earlier: Index, both: Numbering) -> tuple[Part, Indices]:
        """The changed rows that follow from the old ones, and the items to be summed again.

        `both` numbers the items of the earlier release and of this one together.
        """
        sums = RowSums(len(both.keys), self.width)
        by_shard = [self._total(self._difference(*pair, both), sums) for pair in changes]
        items, change = by_shard[0] if len(by_shard) == 1 else self._total(by_shard, sums)
        was, each = earlier.numbering.find(both.keys[items]), np.arange(len(items))
        known = [
            Part(each, Table(offsets, both.positions(slots), [*totals]))
            for offsets, slots, totals in (s.exact(was) for s in earlier.kept_and_spare(self.name))
        ]
        old, changed = (
            Stack.of([table], self.width).exact(each)
            for table in (sums.of_parts(known, len(items), EVERY_PAIR), change)
        )
        is_stale = _drop_fallen(*old, *changed, self._cut.kept, self._cut.fewest_users)

        now = self._numbering.find(both.keys[items])
        (follows,) = (~is_stale & (now >= 0)).nonzero()
        tables = (Table(old.offsets, old.targets, [*old.sums]), change)
        parts = [Part(np.arange(len(follows)), table.of_rows(follows)) for table in tables]
        # A pair that was cut from its row comes out at nothing or less.
        total = sums.of_parts(parts, len(follows), self._cut)
        slots = self._numbering.slots(self._numbering.find(both.keys.take(total.targets)))
        return Part(now[follows], total.with_targets(slots)), now[is_stale & (now >= 0)]

    def _by_position(self, table: Table, shard: Shard) -> Table:
        if shard not in self._placed:
            if len(table.targets) < len(shard.keys) // 8:
                return table.with_targets(self._numbering.find(shard.keys.take(table.targets)))
            self._placed[shard] = self._numbering.find(shard.keys).astype(np.int32)
        return table.with_targets(self._placed[shard].take(table.targets))

    def _total(self, parts: Sequence[Part], sums: RowSums) -> Part:
        """The rows that these changes leave changed."""
        items = distinct(np.concatenate([np.zeros(0, np.int64), *(part.rows for part in parts)]))
        numbered = [Part(items.searchsorted(part.rows), part.table) for part in parts]
        total = sums.of_parts(numbered, len(items), EVERY_CHANGE)
        (changed,) = np.diff(total.offsets).nonzero()
        return Part(items[changed], total.of_rows(changed))

    def _difference(self, old: Shard, new: Shard, both: Numbering) -> list[Part]:
        """The rows that may differ: the new ones, and the old ones below zero."""
        ours, theirs = table_in(new.open(), self.name), table_in(old.open(), self.name)
        differs, differed = np.ones(len(new.keys), np.bool_), np.ones(len(old.keys), np.bool_)
        if ours and theirs:
            moved = Numbering(new.keys).find(old.keys)
            alike = _alike(ours, theirs, moved)
            differs[moved[alike]] = differed[alike] = False
        parts = []
        for sign, shard, table, chosen in ((1, new, ours, differs), (-1, old, theirs, differed)):
            if table:
                placed, rows = both.find(shard.keys), table.of_rows(chosen.nonzero()[0])
                sums = [sign * column.astype(np.int64) for column in rows.sums]
                parts.append(
                    Part(placed[chosen], Table(rows.offsets, placed.take(rows.targets), sums))
                )
        return parts


def _common(keys: Keys, others: Keys) -> tuple[Indices, Indices]:
    """Where the keys that both ascending arrays have are in each."""
    first, stop = others.searchsorted(keys[0]), others.searchsorted(keys[-1], "right")
    if stop - first < len(keys):
        own, theirs = keys.searchsorted(others[first:stop]), np.arange(first, stop)
    else:
        own, theirs = np.arange(len(keys)), others.searchsorted(keys)
    shared = keys.take(own) == others.take(theirs, mode="clip")
    return own[shared], theirs[shared]


def _alike(ours: Table, theirs: Table, moved: Indices) -> Indices:
    """Rows of theirs that equal ours. `moved` has our number for each of their items, or -1."""
    (rows,) = (moved >= 0).nonzero()
    rows = rows[theirs.lengths(rows) == ours.lengths(moved[rows])]
    starts, our_starts = theirs.offsets[rows], ours.offsets[moved[rows]]
    stops = theirs.offsets[rows + 1]
    breaks = (starts[1:] != stops[:-1]) | (np.diff(our_starts - starts) != 0)
    is_alike = np.zeros(len(rows), np.bool_)
    has_moved, ours_for = not np.array_equal(moved, np.arange(len(moved))), moved.astype(np.int32)
    for first, stop in pairwise([0, *(np.flatnonzero(breaks) + 1).tolist(), len(rows)]):
        if stop > first and (length := stops[stop - 1] - starts[first]) >= FEWEST_ENTRIES_COMPARED:
            targets, *sums = (c[starts[first] :][:length] for c in (theirs.targets, *theirs.sums))
            # By stretch, which stays in the processor's cache.
            targets = ours_for.take(targets) if has_moved else targets
            unlike = np.zeros(length, np.bool_)
            for new, old in zip((ours.targets, *ours.sums), (targets, *sums), strict=True):
                unlike |= new[our_starts[first] :][:length] != old
            is_alike[first:stop] = True
            is_alike[stops.searchsorted(starts[first] + unlike.nonzero()[0], "right")] = False
    alike: Indices = rows[is_alike]
    return alike


@long_kernel
def _drop_fallen(
    offsets: Indices,
    targets: Indices,
    sums: IndexGrid,
    change_offsets: Indices,
    change_targets: Indices,
    changes: IndexGrid,
    kept: int,
    fewest_users: int,
) -> Mask:
    """Zeroes the pairs that fall among those unknown. Returns the rows that depend on such."""
    doubts = np.zeros(len(offsets) - 1, np.bool_)
    for row in range(len(doubts)):
        at, stop = offsets[row], offsets[row + 1]
        is_full, weakest, left = stop - at >= kept, at, stop - at
        for entry in range(at, stop):
            if sums[0, entry] <= sums[0, weakest]:
                weakest = entry
        bar = sums[0, weakest] if is_full else 0
        for change in range(change_offsets[row], change_offsets[row + 1]):
            while at < stop and targets[at] < change_targets[change]:
                at += 1
            if at == stop or targets[at] != change_targets[change]:
                rises = changes[0, change] > 0 or changes[-1, change] > 0
                doubts[row] |= rises and (is_full or fewest_users > 1)
            elif is_full:
                lead = sums[0, at] + changes[0, change] - bar
                is_rare = fewest_users > 1 and sums[1, at] + changes[1, change] < fewest_users
                if lead < 0 or (lead == 0 and at > weakest) or is_rare:
                    sums[0, at], left = -changes[0, change], left - 1
        doubts[row] |= is_full and left < kept
    return doubts
