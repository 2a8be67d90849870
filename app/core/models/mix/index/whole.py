"""A release's segments and pools together. The combiner's file lists them by their digests."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, count, repeat
from typing import Self

import numpy as np

from app.core.arrays import Array, Arrays
from app.core.hashing import NO_KEYS, Keys, keys_of
from app.core.models.mix.index.numbering import Numbering
from app.core.models.mix.index.pool import Pool
from app.core.models.mix.index.segment import Segment, segment_starts
from app.core.models.mix.index.stack import Stack
from app.core.rows import Indices

DIGEST_BYTES = 32
# A dict finds an id sooner than its key does, but each release makes its own.
MOST_ITEMS_BY_ID = 16_384
# A fact whose name starts so stands for a table, and gives its number of sums.
TABLE = "table_"
# Segments beyond this are fetched twice, for their keys and then for their rows.
BYTES_HELD_WHILE_READING = 128 * 2**20

# A piece's number and digest -> its arrays.
Fetch = Callable[[int, bytes], Arrays]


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

    @classmethod
    def read(cls, root: Arrays, fetch: Fetch, previous: "Index", *, serving: bool) -> Self:
        """`previous` lends the pieces that have not changed."""
        digests = piece_digests(root)
        facts = {name[5:]: int(root[name][0]) for name in sorted(root) if name.startswith("fact_")}
        segments, served = map(int, root["layout"].cumsum())
        numbering, loaded = _read_segments(digests[:segments], _tables(facts), fetch, previous)
        held = {pool.digest: pool for pool in (*previous.pools, *previous.group_pools)}
        pools = [
            held.get(digest) or Pool.read(fetch(number, digest), numbering, digest)
            for number, digest in enumerate(
                digests[segments : served if serving else None], segments
            )
        ]
        sums = np.concatenate([segment.sums for segment in loaded], axis=1)
        served -= segments
        return cls(numbering, sums, loaded, pools[:served], pools[served:], facts)

    def root(self) -> dict[str, Array]:
        digests = np.frombuffer(b"".join(piece.digest for piece in self.pieces), np.uint8)
        return {
            "piece_digests": digests.reshape(-1, DIGEST_BYTES).copy(),
            "layout": np.array([len(self.segments), len(self.pools)]),
            **{f"fact_{name}": np.array([value]) for name, value in self.facts.items()},
        }

    @cached_property
    def pieces(self) -> Sequence[Segment | Pool]:
        return [*self.segments, *self.pools, *self.group_pools]

    def stored_piece(self, number: int) -> Arrays:
        piece = self.pieces[number]
        return piece.stored() if isinstance(piece, Pool) else piece.stored(self.numbering)

    @cached_property
    def tables(self) -> dict[str, int]:
        """How many sums each has."""
        return _tables(self.facts)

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
        if len(self) <= MOST_ITEMS_BY_ID:
            return np.fromiter(map(self._position_of.get, item_ids, repeat(-1)), np.int64)
        return self.numbering.find(keys_of(item_ids))

    def ids(self, positions: Indices) -> list[str]:
        if len(self) <= MOST_ITEMS_BY_ID:
            return list(map(self._ids.__getitem__, positions.tolist()))
        return [self.segments[number].ids[item] for number, item in self._places(positions)]

    def stack(self, name: str) -> Stack:
        """A table's rows by position. Their targets are slots."""
        return self._stacks[name]

    @cached_property
    def _stacks(self) -> dict[str, Stack]:
        return {
            name: Stack([segment.tables.get(name) for segment in self.segments], self.starts, width)
            for name, width in self.tables.items()
        }

    @cached_property
    def starts(self) -> Indices:
        return segment_starts(self.keys, len(self.segments))

    @cached_property
    def _ids(self) -> list[str]:
        return list(chain.from_iterable(segment.ids for segment in self.segments))

    @cached_property
    def _position_of(self) -> dict[str, int]:
        return dict(zip(self._ids, count()))

    def _places(self, positions: Indices) -> Iterable[tuple[int, int]]:
        numbers = self.starts.searchsorted(positions, "right") - 1
        return zip(numbers.tolist(), (positions - self.starts[numbers]).tolist(), strict=True)


NO_INDEX = Index(Numbering(NO_KEYS), np.zeros((1, 0), np.int64), [], [], [], {})


def piece_digests(root: Arrays) -> list[bytes]:
    digests: list[bytes] = root["piece_digests"].view(f"V{DIGEST_BYTES}").ravel().tolist()
    return digests


def _tables(facts: dict[str, int]) -> dict[str, int]:
    return {name.removeprefix(TABLE): n for name, n in facts.items() if name.startswith(TABLE)}


def _read_segments(
    digests: list[bytes], tables: Iterable[str], fetch: Fetch, previous: Index
) -> tuple[Numbering, list[Segment]]:
    """Rows can be given their slots only once every item's key is known."""
    held = {segment.digest: segment for segment in previous.segments}
    keys, fetched, room = [], {}, BYTES_HELD_WHILE_READING
    for number, digest in enumerate(digests):
        if digest in held:
            keys.append(held[digest].keys)
            continue
        arrays = fetch(number, digest)
        keys.append(arrays["keys"])
        if (room := room - sum(array.nbytes for array in arrays.values())) > 0:
            fetched[number] = arrays
    numbering, names = previous.numbering.following(np.concatenate(keys)), list(tables)
    return numbering, [
        held.get(digest)
        or Segment.read(fetched.pop(number, {}) or fetch(number, digest), digest, names, numbering)
        for number, digest in enumerate(digests)
    ]
