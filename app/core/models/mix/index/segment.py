"""The items whose keys start with the same bits, with all that is summed for each: one file."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from math import isqrt
from typing import Self

import numpy as np

from app.core.arrays import Array, Arrays, decode_ids, digest_piece
from app.core.hashing import Keys
from app.core.models.mix.index.numbering import Numbering
from app.core.models.mix.index.stack import Block
from app.core.models.mix.index.table import Table, narrowest, table_in
from app.core.rows import Indices

# Up to here, one file is written sooner than the many that an erasure would touch.
ITEMS_OF_A_LONE_SEGMENT = 4096
# Each segment adds to every release, and each item to its segment, so they cost least near a root.
SEGMENTS_BY_ROOT = 16
MOST_SEGMENTS = 8192


@dataclass(frozen=True, eq=False)
class Segment:
    """`sums` has a column for each item, and the tables' targets are slots."""

    keys: Keys
    encoded_ids: Array
    sums: Indices
    tables: Mapping[str, Table]
    digest: bytes = b""

    @classmethod
    def built(
        cls,
        span: slice,
        encoded_ids: Array,
        sums: Indices,
        rows: Mapping[str, Block],
        numbering: Numbering,
    ) -> tuple[Self, Arrays]:
        """With its stored form."""
        tables = {name: table for name, block in rows.items() if (table := block.narrowed())}
        segment = cls(numbering.keys[span].copy(), encoded_ids, sums[:, span].copy(), tables)
        stored = segment.stored(numbering)
        return replace(segment, digest=digest_piece(stored)), stored

    @classmethod
    def read(
        cls, arrays: Arrays, digest: bytes, names: Collection[str], numbering: Numbering
    ) -> Self:
        """Raises `UnknownItemError` if a pair leads to an item that `numbering` lacks.

        It keeps copies. A decoded array comes with two objects that the garbage collector visits,
        and those of a large index would stall every request for a fifth of a second.
        """
        tables = {}
        for name in names:
            if table := table_in(arrays, name):
                if table.targets.dtype == arrays["keys"].dtype:
                    slots = numbering.slots_of(table.targets)
                else:
                    slots = numbering.slots_of(arrays["keys"]).take(table.targets)
                sums = tuple(column.copy() for column in table.sums)
                tables[name] = Table(table.offsets.copy(), slots, sums)
        keys, encoded_ids, by_item = (arrays[name].copy() for name in ("keys", "item_ids", "sums"))
        return cls(keys, encoded_ids, by_item, tables, digest)

    def stored(self, numbering: Numbering) -> Arrays:
        """Targets go by key, so that the file stays right when other segments' items change.

        A lone segment names them by position, in a quarter of the bytes.
        """
        is_lone = len(numbering.keys) <= ITEMS_OF_A_LONE_SEGMENT
        names = narrowest(numbering.position_of.clip(min=0)) if is_lone else numbering.key_of
        arrays = {"keys": self.keys, "item_ids": self.encoded_ids, "sums": self.sums}
        for name, table in self.tables.items():
            arrays |= table.with_targets(names.take(table.targets)).stored(name)
        return arrays

    @cached_property
    def ids(self) -> tuple[str, ...]:
        return decode_ids(self.encoded_ids)


def segments_for(items: int) -> int:
    """A power of two."""
    wanted = SEGMENTS_BY_ROOT * isqrt(items) if items > ITEMS_OF_A_LONE_SEGMENT else 1
    return 1 << (min(wanted, MOST_SEGMENTS).bit_length() - 1)


def segment_starts(keys: Keys, segments: int) -> Indices:
    """The position at which each segment starts, and the end of the last."""
    bits = segments.bit_length() - 1
    firsts = np.arange(1, 2**bits, dtype=np.uint64) << np.uint64(64 - bits)
    return np.concatenate([[0], keys.searchsorted(firsts), [len(keys)]])
