"""An index from its files, at a cost that follows what has changed since an earlier one."""

from collections.abc import Callable, Collection, Mapping
from itertools import compress, count
from operator import ne

import numpy as np

from app.core.arrays import Array, Arrays
from app.core.models.mix.index.numbering import Numbering, UnknownItemError
from app.core.models.mix.index.pool import Pool
from app.core.models.mix.index.segment import Segment
from app.core.models.mix.index.whole import DIGEST_BYTES, Index, tables_in

# Of the segments that name new items, those beyond this are fetched twice.
BYTES_HELD_WHILE_READING = 128 * 2**20

# A piece's number and digest -> its arrays.
Fetch = Callable[[int, bytes], Arrays]


def read_index(root: Arrays, fetch: Fetch, previous: Index, *, serving: bool) -> Index:
    """`previous` lends the pieces that have not changed."""
    digests = piece_digests(root)
    facts = {name[5:]: int(root[name][0]) for name in sorted(root) if name.startswith("fact_")}
    segments, served = map(int, root["layout"].cumsum())
    numbering, changed = _read_segments(digests[:segments], tables_in(facts), fetch, previous)
    held = {pool.digest: pool for pool in (*previous.pools, *previous.group_pools)}
    pools = [
        held.get(digest) or Pool.read(fetch(number, digest), numbering, digest)
        for number, digest in enumerate(digests[segments : served if serving else None], segments)
    ]
    sums = _spliced(previous, previous.sums, {n: s.sums for n, s in changed.items()}, segments)
    served -= segments
    return previous.following(
        numbering, sums, segments, changed, (pools[:served], pools[served:]), facts
    )


def piece_digests(root: Arrays) -> list[bytes]:
    digests: list[bytes] = root["piece_digests"].view(f"V{DIGEST_BYTES}").ravel().tolist()
    return digests


def _read_segments(
    digests: list[bytes], tables: Collection[str], fetch: Fetch, previous: Index
) -> tuple[Numbering, dict[int, Segment]]:
    """Those that `previous` lacks. One that names a new item waits until every key is known."""
    held = previous.digests[: len(previous.segments)]
    if len(held) != len(digests):
        held = [b""] * len(digests)
    keys, read, waiting, room = {}, {}, {}, BYTES_HELD_WHILE_READING
    for number in compress(count(), map(ne, digests, held)):
        arrays = fetch(number, digests[number])
        keys[number] = arrays["keys"]
        try:
            read[number] = Segment.read(arrays, digests[number], tables, previous.numbering)
        except UnknownItemError:
            room -= sum(array.nbytes for array in arrays.values())
            waiting[number] = arrays if room > 0 else None
    numbering = previous.numbering.following(_spliced(previous, previous.keys, keys, len(digests)))
    # Those that are held come first, so that the others can have their memory.
    for number in list(waiting):
        arrays = waiting.pop(number) or fetch(number, digests[number])
        read[number] = Segment.read(arrays, digests[number], tables, numbering)
    return numbering, dict(sorted(read.items()))


def _spliced(previous: Index, by_item: Array, changed: Mapping[int, Array], segments: int) -> Array:
    """An array of `previous`, in which these ascending segments' items have other entries."""
    if len(changed) == segments:
        return np.concatenate([*changed.values()], axis=-1)
    parts, starts, done = [], previous.starts, 0
    for number, own in changed.items():
        parts += [by_item[..., starts[done] : starts[number]], own]
        done = number + 1
    return np.concatenate([*parts, by_item[..., starts[done] :]], axis=-1)
