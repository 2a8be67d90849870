"""Building again the segments whose items changed."""

from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from functools import partial
from itertools import chain

import numpy as np

from app.core.arrays import Array, Arrays, decode_ids, encode_ids
from app.core.models.mix.index.numbering import Numbering
from app.core.models.mix.index.pair_merge import PairMerge
from app.core.models.mix.index.segment import Segment, segment_starts, segments_for
from app.core.models.mix.index.shard import Changes, Shard
from app.core.models.mix.index.stack import Block, Stack
from app.core.models.mix.index.table import Table, blocks
from app.core.models.mix.index.whole import NO_INDEX, Index
from app.core.rows import Indices

ENTRIES_AT_ONCE = 24_000_000
ENTRIES_OF_A_SHARD = 80_000
SHARES_OF_A_LONE_BATCH = 4

# Is given a piece's number, its digest and its stored form, on any thread.
TakePiece = Callable[[int, bytes, Arrays], None]


class _Rows:
    """One table's rows for the new release: old ones, amended ones, and stale ones to sum again."""

    def __init__(self, merge: PairMerge, before: Index, was: Indices) -> None:
        self.merge, self.stale, self._before = merge, np.arange(len(was)), before
        self._stacks, self._row_of = [Stack.of([], merge.width)] * 2, was.copy()
        # By segment.
        self._spares: dict[int, Table | None] = {}

    def amend(self, changes: Changes, both: Numbering) -> Indices:
        """Returns the items that changed."""
        (items, table), self.stale = self.merge.amended(changes, self._before, both)
        self._row_of[items] = len(self._before) + 2 * np.arange(len(items))
        self._stacks = [s.then([table]) for s in self._before.kept_and_spare(self.merge.name)]
        return np.concatenate([items, self.stale])

    def within(self, shards: Sequence[Shard], start: int, stop: int) -> list[Stack]:
        """What `gather` needs for these positions."""
        stale = self.stale[slice(*self.stale.searchsorted([start, stop]))]
        self._row_of[stale] = len(self._stacks[0]) + 2 * np.arange(len(stale))
        table = self.merge.summed_again(shards, stale)
        return [stack.then([table]) for stack in self._stacks]

    def gather(self, stacks: Sequence[Stack], segment: int, span: slice) -> Block:
        """The segment's kept pairs. Its spare ones are set aside."""
        (kept, spare), rows = stacks, self._row_of[span]
        self._spares[segment] = spare.exact(rows + (rows >= len(self._before))).narrowed()
        return kept.exact(rows)

    def spares(self, starts: Indices) -> Stack:
        earlier = self._before.spares.get(self.merge.name)
        if earlier and len(starts) == len(self._before.starts):
            return earlier.replacing(self._spares, starts)
        return Stack([*map(self._spares.get, range(len(starts) - 1))], starts, self.merge.width)


class SegmentMerge:
    def __init__(
        self,
        shards: Sequence[Shard],
        changes: Changes,
        before: Index,
        numbering: Numbering,
        sums: Indices,
    ) -> None:
        self._shards, self._changes, self._before = shards, changes, before
        self._numbering, self._sums = numbering, sums
        same_items = numbering is before.numbering
        self._was = np.arange(len(before)) if same_items else before.numbering.find(numbering.keys)
        self._is_changed = np.ones(len(self._was), np.bool_)
        if len(before) and len(sums) == len(before.sums):
            old = before.sums if same_items else before.sums.take(self._was, axis=1)
            self._is_changed = (sums != old).any(axis=0) | (self._was < 0)
        self._tables: list[_Rows] = []

    def add(self, merge: PairMerge, both: Numbering) -> None:
        self._tables.append(rows := _Rows(merge, self._before, self._was))
        if self._before is not NO_INDEX:
            self._is_changed[rows.amend(self._changes, both)] = True

    def built(self, threads: Executor, take: TakePiece) -> tuple[int, dict[int, Segment]]:
        """How many segments there are, and the changed ones."""
        keys, old = self._numbering.keys, self._before.segments
        starts = segment_starts(keys, segments_for(len(keys)))
        is_due = np.ones(len(starts) - 1, np.bool_)
        if is_laid_alike := len(old) == len(is_due):
            is_due = np.diff(starts) != np.diff(self._before.starts)
            is_due[starts.searchsorted(self._is_changed.nonzero()[0], "right") - 1] = True
        new_ids, (due,) = self._new_ids(), is_due.nonzero()

        def stacks_for(numbers: Indices) -> list[tuple[_Rows, list[Stack]]]:
            ends = starts[numbers[0]], starts[numbers[-1] + 1]
            return [(rows, rows.within(self._shards, *ends)) for rows in self._tables]

        def build(stacks: list[tuple[_Rows, list[Stack]]], numbers: Indices) -> list[Segment]:
            built = []
            for number in numbers.tolist():
                span = slice(*starts[number : number + 2].tolist())
                gathered = {r.merge.name: r.gather(own, number, span) for r, own in stacks}
                ids = self._encoded_ids(span, old[number] if is_laid_alike else None, new_ids)
                segment, stored = Segment.built(span, ids, self._sums, gathered, self._numbering)
                take(number, segment.digest, stored)
                built.append(segment)
            return built

        # A few segments at a time, which bounds the memory. Each batch opens every shard.
        most = min(ENTRIES_OF_A_SHARD * len(self._shards), ENTRIES_AT_ONCE)
        batches = [due[first:stop] for first, stop in blocks(self._loads(starts)[due], most)]
        if len(batches) == 1:
            shares = np.array_split(due, SHARES_OF_A_LONE_BATCH)
            built = threads.map(partial(build, stacks_for(due)), shares)
        else:
            built = threads.map(lambda numbers: build(stacks_for(numbers), numbers), batches)
        return len(is_due), dict(zip(due.tolist(), chain.from_iterable(built), strict=True))

    def spares(self, starts: Indices) -> dict[str, Stack]:
        """Once they are built."""
        return {rows.merge.name: rows.spares(starts) for rows in self._tables}

    def _loads(self, starts: Indices) -> Array:
        """For each segment, about how many of the shards' entries must be read."""
        loads = np.zeros(len(starts) - 1)
        for rows in (rows for rows in self._tables if len(rows.stale)):
            entries = sum(shard.entries(rows.merge.name) for shard in self._shards)
            shares = self._sums[0, rows.stale] / self._sums[0].sum()
            segments = starts.searchsorted(rows.stale, "right") - 1
            loads += np.bincount(segments, entries * shares, len(loads))
        return loads

    def _new_ids(self) -> dict[int, str]:
        lacking = self._was < 0
        ids: dict[int, str] = {}
        for _, shard in self._changes:
            placed = self._numbering.find(shard.keys)
            if len(own := lacking[placed].nonzero()[0]):
                listed = decode_ids(shard.open()["item_ids"])
                ids.update(
                    zip(placed[own].tolist(), (listed[i] for i in own.tolist()), strict=True)
                )
                lacking[placed] = False
        return ids

    def _encoded_ids(self, span: slice, old: Segment | None, new_ids: dict[int, str]) -> Array:
        if old and np.array_equal(old.keys, self._numbering.keys[span]):
            return old.encoded_ids
        was = self._was[span]
        old_ids = iter(self._before.ids(was[was >= 0]))
        items = range(span.start, span.stop)
        return encode_ids(new_ids[item] if item in new_ids else next(old_ids) for item in items)
