"""Building again the segments whose items changed."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np

from app.core.arrays import decode_ids
from app.core.models.mix.index.numbering import Numbering
from app.core.models.mix.index.pair_merge import PairMerge
from app.core.models.mix.index.segment import Row, Segment, segment_starts
from app.core.models.mix.index.shard import Changes, Shard
from app.core.models.mix.index.whole import NO_INDEX, Index
from app.core.rows import Indices

ENTRIES_AT_ONCE = 4_000_000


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
        self._tables: list[tuple[PairMerge, dict[int, Row], Indices]] = []

    def add(self, table: PairMerge, both: Numbering) -> None:
        rows: dict[int, Row] = {}
        stale = np.arange(len(self._was))
        if self._before is not NO_INDEX:
            rows, stale = table.amended(self._changes, self._before, both)
        self._is_changed[list(rows)] = self._is_changed[stale] = True
        self._tables.append((table, rows, stale))

    def built(self) -> list[Segment]:
        starts, old = segment_starts(self._numbering.keys), self._before.segments
        segments: list[Segment | None] = [None] * (len(starts) - 1)
        is_due = np.ones(len(segments), np.bool_)
        if len(old) == len(segments):
            segments[:] = old
            is_due = np.diff(starts) != np.diff(self._before.starts)
            is_due[starts.searchsorted(self._is_changed.nonzero()[0], "right") - 1] = True
        new_ids = self._new_ids()
        for batch in self._batches(is_due.nonzero()[0], starts):
            span = starts[batch[0]], starts[batch[-1] + 1]
            rows = {
                table.name: known
                | table.summed_again(self._shards, stale[slice(*stale.searchsorted(span))])
                for table, known, stale in self._tables
            }
            for number in batch:
                span_of_one = slice(*starts[number : number + 2].tolist())
                segments[number] = self._segment(span_of_one, rows, new_ids)
        return list(filter(None, segments))

    def _batches(self, due: Indices, starts: Indices) -> Iterator[list[int]]:
        """A few segments at a time, which bounds the memory."""
        load = np.zeros(len(starts) - 1)
        for table, _, stale in self._tables:
            entries = sum(shard.entries(table.name) for shard in self._shards)
            shares = self._sums[0, stale] / self._sums[0].sum()
            load += np.bincount(
                starts.searchsorted(stale, "right") - 1, entries * shares, len(load)
            )
        batch = load[due].cumsum() // ENTRIES_AT_ONCE
        for start, stop in pairwise([*np.flatnonzero(np.diff(batch, prepend=-1)), len(due)]):
            yield due[start:stop].tolist()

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

    def _segment(
        self, span: slice, changed: dict[str, dict[int, Row]], new_ids: dict[int, str]
    ) -> Segment:
        was, items = self._was[span], range(span.start, span.stop)
        old_items, was = (np.flatnonzero(was >= 0) + span.start).tolist(), was[was >= 0]
        old_ids = dict(zip(old_items, self._before.ids(was), strict=True))
        rows = {}
        for name, new in changed.items():
            old = dict(zip(old_items, self._before.rows(name, was), strict=True))
            rows[name] = [new.get(item) or old.get(item) for item in items]
        ids = [new_ids[item] if item in new_ids else old_ids[item] for item in items]
        return Segment.built(span, ids, self._sums, rows, self._numbering)
