"""A release's segments and pools together. The combiner's file lists them by their digests."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, count, repeat

import numpy as np

from app.core.arrays import Array
from app.core.hashing import NO_KEYS, Keys, keys_of
from app.core.models.mix.index.numbering import Numbering
from app.core.models.mix.index.pool import Pool
from app.core.models.mix.index.segment import Segment, segment_starts
from app.core.models.mix.index.stack import Stack
from app.core.rows import Indices

DIGEST_BYTES = 32
# A dict finds an id sooner than its key does, but is made anew when an item comes or goes.
MOST_ITEMS_BY_ID = 16_384
# A fact whose name starts so stands for a table, and gives its number of sums.
TABLE = "table_"


@dataclass(frozen=True, eq=False)
class Index:
    """Immutable. `pools` are served, and `group_pools` are what they were made from, if others.

    `sums` has a column for each item, and its first row counts the item's users.
    """

    numbering: Numbering
    sums: Indices
    segments: Sequence[Segment]
    pools: Sequence[Pool]
    group_pools: Sequence[Pool]
    facts: dict[str, int]
    # Of the segments and then of the pools.
    digests: Sequence[bytes]
    # The position at which each segment starts, and the end of the last.
    starts: Indices
    # Each table's rows by position. Their targets are slots.
    stacks: Mapping[str, Stack]
    # Of the items in order, and the other way round. A large catalogue has neither.
    listed_ids: Sequence[str]
    position_of: Mapping[str, int]
    # As `stacks`, the pairs that come next. No file has them, so only the merging process does.
    spares: Mapping[str, Stack] = field(default_factory=dict)

    def following(
        self,
        numbering: Numbering,
        sums: Indices,
        segment_count: int,
        changed: Mapping[int, Segment],
        all_pools: tuple[Sequence[Pool], Sequence[Pool]],
        facts: dict[str, int],
    ) -> "Index":
        """The next release, at a cost that follows the changed segments."""
        is_laid_alike = segment_count == len(self.segments)
        segments = [*self.segments] if is_laid_alike else [changed[0]] * segment_count
        digests = [*self.digests[:segment_count]] if is_laid_alike else [b""] * segment_count
        for number, segment in changed.items():
            segments[number], digests[number] = segment, segment.digest
        digests += [pool.digest for pool in chain(*all_pools)]
        starts, stacks = segment_starts(numbering.keys, segment_count), {}
        for name, width in tables_in(facts).items():
            if is_laid_alike and self.tables.get(name) == width:
                tables = {number: segment.tables.get(name) for number, segment in changed.items()}
                stacks[name] = self.stacks[name].replacing(tables, starts)
            else:
                stacks[name] = Stack([each.tables.get(name) for each in segments], starts, width)
        by_id = self.listed_ids, self.position_of
        if numbering is not self.numbering or not self._has_ids_of(changed):
            is_small = len(numbering.keys) <= MOST_ITEMS_BY_ID
            ids = [*chain.from_iterable(segment.ids for segment in segments)] if is_small else []
            by_id = ids, dict(zip(ids, count()))
        return Index(numbering, sums, segments, *all_pools, facts, digests, starts, stacks, *by_id)

    def root(self) -> dict[str, Array]:
        digests = np.frombuffer(b"".join(self.digests), np.uint8)
        return {
            "piece_digests": digests.reshape(-1, DIGEST_BYTES).copy(),
            "layout": np.array([len(self.segments), len(self.pools)]),
            **{f"fact_{name}": np.array([value]) for name, value in self.facts.items()},
        }

    def kept_and_spare(self, name: str) -> tuple[Stack, Stack]:
        none = Stack([None], self.starts[[0, -1]], self.tables[name])
        return self.stacks[name], self.spares.get(name, none)

    @property
    def all_pools(self) -> list[Pool]:
        return [*self.pools, *self.group_pools]

    @cached_property
    def tables(self) -> dict[str, int]:
        """How many sums each has."""
        return tables_in(self.facts)

    @property
    def keys(self) -> Keys:
        return self.numbering.keys

    @property
    def counts(self) -> Indices:
        counts: Indices = self.sums[0]
        return counts

    def __len__(self) -> int:
        return len(self.keys)

    def locate(self, item_ids: Iterable[str]) -> Indices:
        if self.listed_ids:
            return np.fromiter(map(self.position_of.get, item_ids, repeat(-1)), np.int64)
        return self.numbering.find(keys_of(item_ids))

    def ids(self, positions: Indices) -> list[str]:
        if self.listed_ids:
            return list(map(self.listed_ids.__getitem__, positions.tolist()))
        return [self.segments[number].ids[item] for number, item in self._places(positions)]

    def _has_ids_of(self, changed: Mapping[int, Segment]) -> bool:
        """Of two ids with one key, one may have taken the other's place."""
        return not self.listed_ids or all(
            number < len(self.segments)
            and segment.encoded_ids.tobytes() == self.segments[number].encoded_ids.tobytes()
            for number, segment in changed.items()
        )

    def _places(self, positions: Indices) -> Iterable[tuple[int, int]]:
        numbers = self.starts.searchsorted(positions, "right") - 1
        return zip(numbers.tolist(), (positions - self.starts[numbers]).tolist(), strict=True)


NO_INDEX = Index(
    Numbering(NO_KEYS), np.zeros((1, 0), np.int64), [], [], [], {}, [], np.zeros(1, int), {}, [], {}
)


def tables_in(facts: dict[str, int]) -> dict[str, int]:
    return {name.removeprefix(TABLE): n for name, n in facts.items() if name.startswith(TABLE)}
