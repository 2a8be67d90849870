"""An index from its files, at a cost that follows what has changed since an earlier one."""

from collections.abc import Callable, Collection, Iterable, Mapping
from itertools import compress, count
from operator import ne
from typing import TypeVar

import numpy as np

from app.core.arrays import Array, Arrays
from app.core.hashing import NO_KEYS, Keys
from app.core.models.mix.index.numbering import UnknownItemError
from app.core.models.mix.index.pool import Pool
from app.core.models.mix.index.segment import Segment
from app.core.models.mix.index.whole import DIGEST_BYTES, Index, tables_in

Held = TypeVar("Held")

# Of the segments that name new items, those beyond this are fetched twice.
BYTES_HELD_WHILE_READING = 128 * 2**20

# Pieces' digests by number -> the arrays of each in turn.
Fetch = Callable[[Mapping[int, bytes]], Iterable[Arrays]]


class Reading:
    """Of the index after `previous`, which lends the pieces that have not changed.

    An erasure can delete a piece before its turn. What was read by then counts for the next
    release, or a large index would never be read to its end.
    """

    def __init__(self, previous: Index) -> None:
        self._previous = previous
        # It only grows, so that the slots in every piece stay right.
        self._known = previous.numbering
        # By digest.
        self._keys: dict[bytes, Keys] = {}
        self._segments: dict[bytes, Segment] = {}
        self._pools = {pool.digest: pool for pool in previous.all_pools}

    def index(self, root: Arrays, fetch: Fetch, *, serving: bool) -> Index:
        previous, digests = self._previous, piece_digests(root)
        facts = {name[5:]: int(root[name][0]) for name in sorted(root) if name.startswith("fact_")}
        segments, served = map(int, root["layout"].cumsum())
        due, of_pools = self._lacking(digests[:segments]), digests[segments:]
        self._keys = _only(due.values(), self._keys)
        self._segments = _only(due.values(), self._segments)
        self._pools = _only(of_pools, self._pools)
        changed = self._read_segments(due, tables_in(facts), fetch)
        served -= segments
        wanted = dict(enumerate(of_pools[: served if serving else None], segments))
        pools = self._read_pools(wanted, fetch)
        keys = _spliced(previous, previous.keys, {n: s.keys for n, s in changed.items()}, segments)
        sums = _spliced(previous, previous.sums, {n: s.sums for n, s in changed.items()}, segments)
        all_pools = pools[:served], pools[served:]
        return previous.following(
            self._known.following(keys), sums, segments, changed, all_pools, facts
        )

    def _lacking(self, digests: list[bytes]) -> dict[int, bytes]:
        held = self._previous.digests[: len(self._previous.segments)]
        if len(held) != len(digests):
            return dict(enumerate(digests))
        return {number: digests[number] for number in compress(count(), map(ne, digests, held))}

    def _read_segments(
        self, due: Mapping[int, bytes], tables: Collection[str], fetch: Fetch
    ) -> dict[int, Segment]:
        """One that names a new item waits until every key is known."""
        waiting: dict[bytes, Arrays] = {}
        room = BYTES_HELD_WHILE_READING
        for digest, arrays in _fetched(due, self._keys, fetch):
            self._keys[digest] = arrays["keys"]
            try:
                self._segments[digest] = Segment.read(arrays, digest, tables, self._known)
            except UnknownItemError:
                if (room := room - sum(array.nbytes for array in arrays.values())) > 0:
                    waiting[digest] = arrays
        keys = np.concatenate([NO_KEYS, *map(self._keys.__getitem__, due.values())])
        self._known = self._known.including(keys)
        # Those that are held come first, so that the others can have their memory.
        for digest in list(waiting):
            self._segments[digest] = Segment.read(waiting.pop(digest), digest, tables, self._known)
        for digest, arrays in _fetched(due, self._segments, fetch):
            self._segments[digest] = Segment.read(arrays, digest, tables, self._known)
        return {number: self._segments[digest] for number, digest in due.items()}

    def _read_pools(self, wanted: Mapping[int, bytes], fetch: Fetch) -> list[Pool]:
        for digest, arrays in _fetched(wanted, self._pools, fetch):
            self._pools[digest] = Pool.read(arrays, self._known, digest)
        return [self._pools[digest] for digest in wanted.values()]


def piece_digests(root: Arrays) -> list[bytes]:
    digests: list[bytes] = root["piece_digests"].view(f"V{DIGEST_BYTES}").ravel().tolist()
    return digests


def _fetched(
    wanted: Mapping[int, bytes], held: Collection[bytes], fetch: Fetch
) -> Iterable[tuple[bytes, Arrays]]:
    """Those that are not held. Pieces with one digest, such as empty ones, are fetched once."""
    numbers = {digest: number for number, digest in wanted.items() if digest not in held}
    return zip(numbers, fetch({n: digest for digest, n in numbers.items()}), strict=True)


def _only(digests: Collection[bytes], held: Mapping[bytes, Held]) -> dict[bytes, Held]:
    """Any other may hold what has been erased since."""
    return {digest: held[digest] for digest in digests if digest in held}


def _spliced(previous: Index, by_item: Array, changed: Mapping[int, Array], segments: int) -> Array:
    """An array of `previous`, in which these ascending segments' items have other entries."""
    if len(changed) == segments:
        return np.concatenate([*changed.values()], axis=-1)
    parts, starts, done = [], previous.starts, 0
    for number, own in changed.items():
        parts += [by_item[..., starts[done] : starts[number]], own]
        done = number + 1
    return np.concatenate([*parts, by_item[..., starts[done] :]], axis=-1)
