"""The items whose keys start with the same bits, with all that is summed for each: one file."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from app.core.arrays import Array, Arrays, decode_ids, digest_arrays, encode_ids
from app.core.hashing import Keys
from app.core.models.mix.index.numbering import Numbering
from app.core.models.mix.index.table import Table, narrowest, table_in
from app.core.rows import Indices

# Up to here, one file is written sooner than the many that an erasure would touch.
ITEMS_OF_A_LONE_SEGMENT = 4096
ITEMS_A_SEGMENT = 32
MOST_SEGMENTS = 8192

# One item's targets, by slot, and their sums.
Row = Sequence[Array]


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
        ids: Sequence[str],
        sums: Indices,
        rows: Mapping[str, Sequence[Row | None]],
        numbering: Numbering,
    ) -> Self:
        tables = {name: table for name, own in rows.items() if (table := _joined(own))}
        segment = cls(numbering.keys[span].copy(), encode_ids(ids), sums[:, span].copy(), tables)
        return replace(segment, digest=digest_arrays(segment.stored(numbering)))

    @classmethod
    def read(
        cls, arrays: Arrays, digest: bytes, names: Collection[str], numbering: Numbering
    ) -> Self:
        is_lone, tables = len(numbering.keys) <= ITEMS_OF_A_LONE_SEGMENT, {}
        for name in names:
            if table := table_in(arrays, name):
                targets = table.targets if is_lone else numbering.find(table.targets)
                tables[name] = table._replace(targets=numbering.slot_of.take(targets))
        return cls(arrays["keys"], arrays["item_ids"], arrays["sums"], tables, digest)

    def stored(self, numbering: Numbering) -> Arrays:
        """Targets go by key, so that the file stays right when other segments' items change.

        A lone segment names them by position, in a quarter of the bytes.
        """
        is_lone = len(numbering.keys) <= ITEMS_OF_A_LONE_SEGMENT
        names = narrowest(numbering.position_of.clip(min=0)) if is_lone else numbering.key_of
        arrays = {"keys": self.keys, "item_ids": self.encoded_ids, "sums": self.sums}
        for name, table in self.tables.items():
            arrays |= table._replace(targets=names.take(table.targets)).stored(name)
        return arrays

    @cached_property
    def ids(self) -> tuple[str, ...]:
        return decode_ids(self.encoded_ids)

    def all_rows(self, name: str) -> list[Row | None]:
        """Made once. For a large catalogue, they would take more memory than the table."""
        if name not in self._rows:
            self._rows[name] = [self.row(name, item) for item in range(len(self.keys))]
        return self._rows[name]

    @cached_property
    def _rows(self) -> dict[str, list[Row | None]]:
        return {}

    def row(self, name: str, item: int) -> Row | None:
        if (table := self.tables.get(name)) is None:
            return None
        offsets, targets, sums = table
        span = slice(offsets.item(item), offsets.item(item + 1))
        # Spelt out, because every request comes here for each item that it reads.
        if len(sums) == 1:
            return targets[span], sums[0][span]
        return targets[span], sums[0][span], sums[1][span]


def segment_starts(keys: Keys) -> Indices:
    """The position at which each segment starts, and the end of the last."""
    wanted = len(keys) // ITEMS_A_SEGMENT if len(keys) > ITEMS_OF_A_LONE_SEGMENT else 1
    bits = min(wanted, MOST_SEGMENTS).bit_length() - 1
    firsts = np.arange(1, 2**bits, dtype=np.uint64) << np.uint64(64 - bits)
    return np.concatenate([[0], keys.searchsorted(firsts), [len(keys)]])


def _joined(rows: Sequence[Row | None]) -> Table | None:
    offsets = np.cumsum([0, *(len(row[0]) if row else 0 for row in rows)])
    if not offsets[-1]:
        return None
    targets, *sums = map(np.concatenate, zip(*filter(None, rows), strict=True))
    return Table(offsets, targets, list(map(narrowest, sums)))
