"""The numbers of a release's items: positions, in the order of their keys, and slots.

One item more or less moves the positions of all after it. Its slot stays while the process lives,
so the rows in memory name their targets by slot, and need no change. No result depends on slots.
"""

from functools import cached_property
from typing import Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from app.core.hashing import Keys
from app.core.rows import Indices

Slots = NDArray[np.int32]
Number = TypeVar("Number", np.int64, np.uint64)

BUCKET_BITS_TO_SPARE = 2
FEW_KEYS = 512


class Numbering:
    def __init__(self, keys: Keys) -> None:
        """`keys` are distinct and ascending."""
        self.keys = keys
        self.slot_of: Slots = np.arange(len(keys), dtype=np.int32)
        self.position_of: Indices = np.arange(len(keys))
        self._has_moved = False
        # Keys are uniform, so their first bits nearly always tell the position.
        bits = len(keys).bit_length() + BUCKET_BITS_TO_SPARE
        self._shift = np.uint64(64 - bits)
        self._first_of_bucket = np.zeros(2**bits, np.int32)
        self._first_of_bucket[self._buckets(keys)[::-1]] = self.slot_of[::-1]

    def find(self, keys: Keys) -> Indices:
        """Each key's position, or -1."""
        if not len(self.keys):
            return np.full(len(keys), -1)
        if len(keys) <= FEW_KEYS:
            return self._search(keys)
        positions = self._first_of_bucket.take(self._buckets(keys)).astype(np.int64)
        (missed,) = (self.keys.take(positions) != keys).nonzero()
        positions[missed] += 1
        missed = missed[self.keys.take(positions[missed], mode="clip") != keys[missed]]
        positions[missed] = self._search(keys[missed])
        return positions

    def positions(self, slots: Indices) -> Indices:
        return self.position_of.take(slots) if self._has_moved else slots

    def following(self, keys: Keys) -> Self:
        """Of these keys, in which those that are here keep their slots."""
        if np.array_equal(keys, self.keys):
            return self
        following = type(self)(keys)
        moved = following.find(self.keys)
        is_new = np.ones(len(keys) + 1, np.bool_)  # position -1 lands on the last
        is_new[moved] = False
        position_of = np.append(moved, -1).take(self.position_of)
        following.position_of = np.concatenate([position_of, np.flatnonzero(is_new[:-1])])
        slot_of = np.empty(len(keys) + 1, np.int32)
        slot_of[following.position_of] = np.arange(len(following.position_of), dtype=np.int32)
        following.slot_of, following._has_moved = slot_of[:-1], len(self.position_of) > 0
        return following

    @cached_property
    def key_of(self) -> Keys:
        """By slot. That of an item which has gone is arbitrary."""
        return self.keys.take(self.position_of)

    def _buckets(self, keys: Keys) -> Indices:
        return (keys >> self._shift).view(np.int64)

    def _search(self, keys: Keys) -> Indices:
        positions = self.keys.searchsorted(keys)
        positions[self.keys.take(positions, mode="clip") != keys] = -1
        return positions


def distinct(numbers: NDArray[Number]) -> NDArray[Number]:
    """Ascending. It sorts its argument, and is several times faster than `np.unique`."""
    numbers.sort()
    return numbers.compress(np.append(numbers[1:] != numbers[:-1], True)[: len(numbers)])
