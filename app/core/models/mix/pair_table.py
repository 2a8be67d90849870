"""Sums over pairs of items: in each shard, merged over the shards, and read for one history.

Strengths are integers, whose sum is the same in any order. So a merge that sums again only the rows
that changed gives the bits of a merge from scratch.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from app.core.events import Floats
from app.core.models.base import Shards, Weights
from app.core.models.links import ranges
from app.core.models.mix.part import TINY, Earlier
from app.core.rows import Indices

UNIT = 1024
# A strength rides in the low bits of its pair: a plain sort is several times faster than argsort.
_STRENGTH_BITS = 31
_STRONGEST = 2**_STRENGTH_BITS - 1
_CELLS_A_SORT = 2 ** (63 - _STRENGTH_BITS)
# Picking an item out costs about this many times as much as passing over it.
_SPARSE_SHARE = 8
_ENTRIES_A_MERGE = 1_000_000


class Table(NamedTuple):
    """Compressed sparse rows. `users` counts the people behind each pair, where that is needed."""

    offsets: Indices
    targets: NDArray[np.int32]
    strengths: NDArray[np.int32]
    users: NDArray[np.int32] | None = None

    def stored(self, name: str) -> Weights:
        arrays = {field: array for field, array in self._asdict().items() if array is not None}
        return {f"{name}_{field}": torch.from_numpy(array) for field, array in arrays.items()}

    @property
    def sums(self) -> list[NDArray[np.int32]]:
        return [self.strengths] if self.users is None else [self.strengths, self.users]

    def lengths(self, rows: Indices) -> Indices:
        return self.offsets[rows + 1] - self.offsets[rows]

    def entries(self, rows: Indices) -> Indices:
        return ranges(self.offsets[rows], self.lengths(rows))


def table_in(weights: Weights, name: str) -> Table | None:
    stored = [weights[key].numpy() for f in Table._fields if (key := f"{name}_{f}") in weights]
    return Table(*stored) if stored else None


def count_pairs(
    sources: Indices, targets: Indices, strengths: Floats, items: int, owners: Indices | None
) -> Table:
    """With `owners`, the table also counts each pair's distinct users."""
    every_cell = sources * items + targets
    units = np.rint(strengths * UNIT).astype(np.int64).clip(min=1)
    cells, totals = _summed(every_cell, units, items * items)
    users = None
    if owners is not None:
        # Sorted by cell and then by owner, so that each run is one user of one pair.
        stride = int(owners.max()) + 1
        distinct = _distinct(every_cell * stride + owners) // stride
        users = np.diff(np.flatnonzero(np.diff(distinct, prepend=-1, append=-1))).astype(np.int32)
    offsets = cells.searchsorted(np.arange(items + 1) * items)
    return Table(offsets, (cells % items).astype(np.int32), totals.astype(np.int32), users)


def merge_tables(
    name: str, shards: Shards, kept: int, fewest_users: int, earlier: Earlier | None
) -> Weights:
    """For each item, its `kept` strongest pairs in all shards together."""
    tables = [table_in(shards.weights(shard), name) for shard in range(len(shards.placed))]
    if not any(tables):
        return {}
    items = len(shards.item_ids)
    stale, pieces = np.arange(items), []
    if earlier and (old := table_in(earlier.merged, name)):
        moved = shards.moved_from(earlier.shards)
        changed = _changed_rows(name, shards, earlier.shards, moved)
        old_rows = np.flatnonzero((moved >= 0) & ~changed[moved])
        entries = old.entries(old_rows)
        targets = moved.astype(np.int32).take(old.targets.take(entries))
        sums = [column.take(entries) for column in old.sums]
        pieces.append((moved[old_rows], old.lengths(old_rows), [targets, *sums]))
        stale = np.flatnonzero(changed)
    present = [(table, shards.placed[shard]) for shard, table in enumerate(tables) if table]
    for rows in _blocks(present, stale, items):
        pieces.append((rows, *_merge_rows(present, rows, items, kept, fewest_users)))

    offsets = np.zeros(items + 1, np.int64)
    for rows, lengths, _ in pieces:
        offsets[rows + 1] = lengths
    offsets = offsets.cumsum()
    merged = Table(offsets, *(np.empty(offsets[-1], np.int32) for _ in pieces[0][2]))
    for rows, _, columns in pieces:
        entries = merged.entries(rows)
        for whole, piece in zip([merged.targets, *merged.sums], columns, strict=True):
            whole[entries] = piece
    return merged.stored(name)


class Pairs:
    """The merged pairs that start at some of one history's items."""

    def __init__(self, table: Table, sources: Indices) -> None:
        starts, stops = table.offsets[sources], table.offsets[sources + 1]
        spans = list(map(slice, starts.tolist(), stops.tolist())) or [slice(0)]
        self._lengths = stops - starts
        self.targets = np.concatenate([table.targets[s] for s in spans], dtype=np.int64)
        self.sums = [np.concatenate([c[s] for s in spans], dtype=np.float32) for c in table.sums]
        self.strengths = self.sums[0]

    def of_sources(self, values: Floats) -> Floats:
        """From one value for each source to one for each pair."""
        return values.repeat(self._lengths)

    def retrieve(self, retrieval: Floats, scores: Floats, seen: Indices, weight: float) -> Floats:
        """Add the pairs' scores up by target, so that the best unseen item gains `weight`.

        Returns the sums, over the catalogue.
        """
        totals = np.zeros(len(retrieval), np.float32)
        np.add.at(totals, self.targets, scores)
        totals[seen] = 0
        if len(self.targets) > len(totals) // _SPARSE_SHARE:
            retrieval += totals * (weight / max(float(totals.max()), TINY))
        else:
            sums = totals.take(self.targets)
            retrieval[self.targets] += sums * (weight / float(sums.max(initial=TINY)))
        return totals

    def to_shortlist(self, place_of: Indices, places: int) -> Floats:
        """The table's sums × sources × places."""
        sources = len(self._lengths)
        cells = place_of.take(self.targets)
        cells += np.arange(0, sources * (places + 1), places + 1).repeat(self._lengths)
        placed = np.zeros((len(self.sums), sources * (places + 1)), np.float32)
        for row, column in zip(placed, self.sums, strict=True):
            row[cells] = column
        return placed.reshape(len(placed), sources, places + 1)[..., :places]


def _distinct(numbers: Indices) -> Indices:
    numbers.sort()
    return numbers.compress(np.append(numbers[1:] != numbers[:-1], True))


def _summed(cells: Indices, strengths: Indices, cell_count: int) -> tuple[Indices, Indices]:
    """The distinct cells, ascending, and their totals."""
    if not len(cells):
        return cells, strengths
    if cell_count <= _CELLS_A_SORT:
        packed = (cells << _STRENGTH_BITS) | strengths
        packed.sort()
        cells, strengths = packed >> _STRENGTH_BITS, packed & _STRONGEST
    else:
        order = cells.argsort()
        cells, strengths = cells[order], strengths[order]
    (lasts,) = np.append(cells[1:] != cells[:-1], True).nonzero()
    totals = np.diff(strengths.cumsum().take(lasts), prepend=0)
    return cells.take(lasts), totals.clip(max=_STRONGEST)


def _blocks(tables: list[tuple[Table, Indices]], rows: Indices, items: int) -> Iterator[Indices]:
    """A few rows at a time, which bounds the memory."""
    sizes = np.zeros(items, np.int64)
    for table, placed in tables:
        sizes[placed] += np.diff(table.offsets)
    block = sizes[rows].cumsum() // _ENTRIES_A_MERGE
    for start, stop in pairwise([*np.flatnonzero(np.diff(block, prepend=-1)), len(rows)]):
        yield rows[start:stop]


def _merge_rows(
    tables: list[tuple[Table, Indices]], rows: Indices, items: int, kept: int, fewest_users: int
) -> tuple[Indices, list[NDArray[np.int32]]]:
    """The rows' lengths, and their targets and sums end to end."""
    cell_parts, sum_parts = [], []
    for table, placed in tables:
        local = placed.searchsorted(rows).clip(max=len(placed) - 1)
        (held,) = (placed[local] == rows).nonzero()
        entries = table.entries(local[held])
        cells = placed.take(table.targets.take(entries))
        cells += (held * items).repeat(table.lengths(local[held]))
        cell_parts.append(cells)
        sum_parts.append([column.take(entries) for column in table.sums])
    every_cell, sums = np.concatenate(cell_parts), []
    for parts in zip(*sum_parts, strict=True):
        cells, column = _summed(every_cell, np.concatenate(parts), len(rows) * items)
        sums.append(column)
    if fewest_users > 1:
        shared = sums[1] >= fewest_users
        cells, sums = cells[shared], [column[shared] for column in sums]

    starts = cells.searchsorted(np.arange(len(rows) + 1) * items)
    lengths = np.diff(starts)
    firsts = (np.arange(len(rows)) * items).repeat(lengths)
    keep = np.ones(len(cells), np.bool_)
    # Of equal strengths the earlier target stays, whatever else is in the catalogue.
    ranks = ((_STRONGEST - sums[0]) << _STRENGTH_BITS) | (cells - firsts)
    for row in np.flatnonzero(lengths > kept).tolist():
        span = slice(starts[row], starts[row + 1])
        keep[span] = ranks[span] <= np.partition(ranks[span], kept - 1)[kept - 1]
    return lengths.clip(max=kept), [c[keep].astype(np.int32) for c in (cells - firsts, *sums)]


def _changed_rows(name: str, shards: Shards, earlier: Shards, moved: Indices) -> NDArray[np.bool_]:
    """Over the catalogue: the items whose pairs differ in some shard, and the new items."""
    changed = np.ones(len(shards.item_ids) + 1, np.bool_)  # position -1 lands on the last
    changed[moved] = False
    for shard, (placed, was_placed) in enumerate(zip(shards.placed, earlier.placed, strict=True)):
        if shards.weights(shard) is earlier.weights(shard):
            continue
        was_placed = moved[was_placed]
        differs = np.zeros_like(changed)
        differs[placed] = differs[was_placed] = True
        new, old = table_in(shards.weights(shard), name), table_in(earlier.weights(shard), name)
        if new and old:
            _, rows, old_rows = np.intersect1d(placed, was_placed, return_indices=True)
            alike = new.lengths(rows) == old.lengths(old_rows)
            rows, old_rows = rows[alike], old_rows[alike]
            ours, theirs = new.entries(rows), old.entries(old_rows)
            unlike = placed.take(new.targets.take(ours)) != was_placed.take(old.targets[theirs])
            for column, old_column in zip(new.sums, old.sums, strict=True):
                unlike |= column.take(ours) != old_column.take(theirs)
            differs[placed[rows]] = False
            differs[placed[new.offsets.searchsorted(ours[unlike], "right") - 1]] = True
        if new or old:
            changed |= differs
    return changed[:-1]
